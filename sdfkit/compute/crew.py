"""How the threads of a recorded program share the items of a stage, with no return to Python.

A stage is a kernel of this form, on either kind of device:

    span = first_span(job, wp.tid(), count, grain)
    while span[0] < span[1]:
        ...  # items span[0] to span[1]
        span = next_span(job, span)

On a GPU that is a grid-stride loop. On the CPU one thread leads: it runs every stage, and posts the large ones on a
board. Helpers replay the same program, and take chunks of whichever stage is posted. Each thread starts on its own
share, which is still in its cache, and then takes from the others'. The leader waits only for chunks that were taken,
so a helper that the system has put aside delays nothing.

A helper may reach a stage early, and waits in `first_span`. What earlier stages write must be read after that call.
"""

import ctypes
import sys

import warp as wp

# The board. Words that different threads write are a pair of cache lines apart.
LINE = 32
POST, STAGE, COUNT, GRAIN = range(4)  # POST counts up, and is odd while a stage is open
INSIDE = LINE  # helpers in the open stage
ALIVE, THREADS = 2 * LINE, 2 * LINE + 1
WIDEST = 3 * LINE  # the most threads that any stage had work for
SHARES = 4 * LINE  # a line for each thread: its next chunk, its last, and the post that it saw last

_CHUNKS_PER_THREAD = 16
_SPINS = 256  # a few microseconds of waiting, after which a thread offers its core to others


@wp.struct
class Job:
    board: wp.array[int]
    rank: int  # 0 for the leader
    stage: int
    width: int  # the threads of a GPU launch; 0 on the CPU
    give_way: wp.uint64  # the address of the system's function that yields the core


def give_way_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


_PRELUDE = f"""
    typedef void (*Call)();
    int* b = job.board.data;
    int* mine = b + {SHARES} + {LINE} * job.rank;
    auto load = [](int* p) {{ return __atomic_load_n(p, __ATOMIC_SEQ_CST); }};
    auto add = [](int* p, int n) {{ return __atomic_fetch_add(p, n, __ATOMIC_SEQ_CST); }};
    auto linger = [&](unsigned turn) {{
        if (turn % {_SPINS} == 0) ((Call)job.give_way)();
#if defined(__x86_64__)
        __builtin_ia32_pause();
#endif
    }};
    auto await_post = [&]() {{
        for (unsigned turn = 1; load(b + {ALIVE}); ++turn) {{
            const int post = load(b + {POST});
            if ((post & 1) && post != mine[2]) return post;
            linger(turn);
        }}
        return 0;
    }};
"""


def _on_cpu(code: str, otherwise: str) -> str:
    return f"\n#if defined(__CUDA_ARCH__)\n{otherwise}\n#else\n{_PRELUDE}{code}\n#endif\n"


@wp.func_native(
    _on_cpu(
        f"""
    if (job.rank > 0) {{
        const int post = await_post();
        if (post == 0 || load(b + {STAGE}) != job.stage) return 0;
        add(b + {INSIDE}, 1);
        if (load(b + {POST}) == post) {{ mine[2] = post; return 1; }}
        add(b + {INSIDE}, -1);
        return 0;
    }}
    const int threads = b[{THREADS}], worth = count / grain;
    if (worth > b[{WIDEST}]) b[{WIDEST}] = worth;
    if (threads < 2 || worth < 2) return 0;
    const int least = count / (threads * {_CHUNKS_PER_THREAD});
    const int size = least > grain ? least : grain, chunks = (count - 1) / size + 1;
    for (int t = 0; t < threads; ++t) {{
        b[{SHARES} + {LINE} * t] = t * chunks / threads;
        b[{SHARES} + {LINE} * t + 1] = (t + 1) * chunks / threads;
    }}
    b[{COUNT}] = count;
    b[{GRAIN}] = size;
    __atomic_store_n(b + {STAGE}, job.stage, __ATOMIC_RELAXED);
    add(b + {POST}, 1);
    return 1;
""",
        "return 0;",
    )
)
def _join(job: Job, count: int, grain: int) -> int:
    """1 if the stage is shared, and this thread is now in it."""
    return 0


@wp.func_native(
    _on_cpu(
        f"""
    const int threads = b[{THREADS}], count = b[{COUNT}], size = b[{GRAIN}];
    for (int t = 0; t < threads; ++t) {{
        int* share = b + {SHARES} + {LINE} * ((job.rank + t) % threads);
        if (load(share) >= share[1]) continue;
        const int chunk = add(share, 1), first = chunk * size;
        if (chunk < share[1]) return wp::vec3i(first, count - first < size ? count : first + size, -1);
    }}
    if (job.rank > 0) {{
        add(b + {INSIDE}, -1);
    }} else {{
        add(b + {POST}, 1);
        for (unsigned turn = 1; load(b + {INSIDE}); ++turn) linger(turn);
    }}
    return wp::vec3i(0, 0, 0);
""",
        "return wp::vec3i(0, 0, 0);",
    )
)
def _take(job: Job) -> wp.vec3i:
    """A chunk. If none is left, a helper leaves the stage, and the leader closes it and waits for the helpers."""


@wp.func_native(_on_cpu("await_post();", ""))
def await_post(job: Job) -> None:
    """Hold a helper until there is work, or the program has ended."""


@wp.func
def first_span(job: Job, thread: int, count: int, grain: int) -> wp.vec3i:
    """`grain` is the least number of items that is worth handing to another core: a few microseconds of work."""
    if job.width > 0:
        return wp.vec3i(thread, wp.min(thread + 1, count), count)
    if _join(job, count, grain) != 0:
        return _take(job)
    return wp.vec3i(0, wp.where(job.rank == 0, count, 0), 0)


@wp.func
def next_span(job: Job, span: wp.vec3i) -> wp.vec3i:
    if span[2] < 0:
        return _take(job)
    if span[2] - span[0] > job.width and job.width > 0:
        return wp.vec3i(span[0] + job.width, span[1] + job.width, span[2])
    return wp.vec3i(0)
