"""Keep graph captures apart: step out of one that the user has begun, and hide sdfkit's own from other threads.

A capture defers launches until the graph is replayed. Work whose result the host reads, or that is cached for later
calls, must run at once instead. Warp pauses captures for its own conditional nodes; those functions are not public.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import warp as wp
from warp._src import context

from sdfkit.errors import SdfkitError

_RECORDING = threading.Lock()  # the threads of a process share a GPU's stream
_CPU_CAPTURE = ("_apic_capture", "_apic_graph")  # the attributes in which Warp's runtime holds it
_thread = threading.local()  # `state` has those attributes while this thread is in `private_capture`


def is_capturing(device: wp.Device) -> bool:
    """Whether a launch from this thread would be recorded. `Device.is_capturing` answers for all threads on a CPU."""
    if device.is_cuda:
        return bool(device.stream.is_capturing)
    return bool(device.is_capturing and context.runtime.core.wp_apic_get_recording_state())


def keep_for_graphs(arguments: tuple[object, ...]) -> None:
    """Keep a launch's arguments alive with any CUDA graph that is being captured. Warp does so only on the CPU."""
    for graph in list(context.runtime.captures.values()):
        vars(graph).setdefault("sdfkit_arguments", []).append(arguments)


def outside_capture(device: wp.Device) -> AbstractContextManager[None]:
    """Run launches at once, on `device` and on the host's CPU. With no capture it costs a microsecond or two."""
    cpu = context.runtime.cpu_device
    return _paused(cpu, device) if is_capturing(device) or (device is not cpu and is_capturing(cpu)) else nullcontext()


@contextmanager
def _paused(*devices: wp.Device) -> Iterator[None]:
    with ExitStack() as paused:
        for each in devices:
            if not is_capturing(each):
                continue
            if each.is_cuda and not (each.stream in each.captures and wp.is_conditional_graph_supported()):
                raise SdfkitError(
                    f"this cannot be done while a graph is captured on '{each}' by another library, or with a driver "
                    "before CUDA 12.4; bake the field, and call field.to_warp(device), before the capture begins"
                )
            paused.callback(context.capture_resume, context.capture_pause(each), each)
        yield


def _redirected(name: str) -> property:
    def state(runtime: Any) -> dict[str, Any]:
        return getattr(_thread, "state", None) or vars(runtime)

    return property(lambda runtime: state(runtime)[name], lambda runtime, value: state(runtime).update({name: value}))


@contextmanager
def private_capture(device: wp.Device) -> Iterator[Any]:
    """A `wp.ScopedCapture` that on the CPU does not disturb other threads.

    Warp's native code records a CPU graph for one thread, but its Python layer holds the capture for the process. It
    would refuse to replay another thread's graph, and record that thread's conditionals. So its attributes become
    properties, which differ from the plain ones only for a thread that is within this block.
    """
    with _RECORDING:
        for name in _CPU_CAPTURE:
            if not hasattr(context.Runtime, name):
                setattr(context.Runtime, name, _redirected(name))
        _thread.state = dict.fromkeys(_CPU_CAPTURE)
        try:
            with wp.ScopedCapture(device, force_module_load=False) as capture:
                yield capture
        finally:
            _thread.state = None
