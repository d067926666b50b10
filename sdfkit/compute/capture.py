"""Step out of a graph capture that the user has begun.

A capture defers launches until the graph is replayed. Work whose result the host reads, or that is cached for later
calls, must run at once instead. Warp pauses captures for its own conditional nodes; those functions are not public.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import warp as wp
from warp._src import context

from sdfkit.errors import SdfkitError


def is_capturing(device: wp.Device) -> bool:
    """Whether a launch from this thread would be recorded. `Device.is_capturing` answers for all threads on a CPU."""
    if device.is_cuda:
        return bool(device.stream.is_capturing)
    return bool(device.is_capturing and context.runtime.core.wp_apic_get_recording_state())


def keep_for_graphs(arguments: tuple[object, ...]) -> None:
    """Keep a launch's arguments alive with any CUDA graph that is being captured. Warp does so only on the CPU."""
    for graph in list(context.runtime.captures.values()):
        vars(graph).setdefault("sdfkit_arguments", []).append(arguments)


@contextmanager
def outside_capture(device: wp.Device) -> Iterator[None]:
    """Run launches at once, on `device` and on the host's CPU."""
    with ExitStack() as paused:
        for each in (wp.get_device("cpu"), device):
            if not is_capturing(each):
                continue
            if each.is_cuda and not (each.stream in each.captures and wp.is_conditional_graph_supported()):
                raise SdfkitError(
                    f"this cannot be done while a graph is captured on '{each}' by another library, or with a driver "
                    "before CUDA 12.4; bake the field, and call field.to_warp(device), before the capture begins"
                )
            paused.callback(context.capture_resume, context.capture_pause(each), each)
        yield
