"""Start Warp without a word, and choose the device."""

import functools
import os
import sys

import warp as wp

from sdfkit.errors import SdfkitError

if wp.config.log_level == wp.LOG_INFO:  # Warp's default, which prints a banner and a line for each module
    wp.config.log_level = wp.LOG_WARNING


@functools.cache
def start_warp() -> None:
    """Initialise Warp. Its native code writes "no CUDA driver" straight to descriptor 2, so that is muted."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        wp.init()
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def choose_device(device: str | wp.Device | None) -> wp.Device:
    """The device of that name; for None, the first GPU if there is one, and otherwise the CPU."""
    start_warp()
    if device is None:
        return wp.get_preferred_device()
    if str(device).startswith("cuda") and not wp.is_cuda_available():
        raise SdfkitError(f"device '{device}' was asked for, but there is no CUDA GPU with a driver; use device 'cpu'")
    try:
        return wp.get_device(device)
    except (ValueError, RuntimeError):
        present = ", ".join(f"'{each}'" for each in wp.get_devices())
        raise SdfkitError(f"there is no device '{device}'; choose from {present}") from None
