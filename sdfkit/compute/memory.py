"""Refuse work that cannot fit in memory, before any is taken."""

from contextlib import suppress
from pathlib import Path

import psutil

from sdfkit.errors import FieldError

# In a container psutil sees the host's memory. These hold the container's own limit (cgroup 2, then 1).
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class DeviceMemoryError(FieldError):
    """A GPU has too little free memory. The same work may fit on the CPU."""


def free_memory() -> int:
    """The bytes that this process can still take."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            room.append(int(path.read_text()) - used.rss)
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(cap - used.vms)
    return max(min(room), 0)


def require_memory(nbytes: float, what: str, advice: str) -> None:
    """Raise FieldError unless `nbytes` are free. `what` is the subject of the message, and `advice` its end."""
    free = free_memory()
    if nbytes > free:
        raise FieldError(f"{what} needs {nbytes / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB are free; {advice}")
