"""Run each case on each device, and print a table that can be pasted into a bug report."""

import platform
import time
from importlib.metadata import version

import numpy as np
import warp as wp

import sdfkit
from sdfkit_cli.check.cases import CASES, Case, Values
from sdfkit_cli.terminal import say

_ROW = "  {:<16}{:>11}{:>11}{:>13}{:>13}  {:<18}"


def _versions() -> str:
    driver = wp.get_cuda_driver_version()
    cuda = "no CUDA driver" if driver is None else "CUDA driver {}.{}".format(*driver)
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    return f"sdfkit {version('sdfkit')}, Warp {wp.__version__}, {cuda}, {system}"


def _largest_difference(found: Values, other: Values) -> float:
    return float(np.abs(found - other).max()) if found.shape == other.shape else np.inf


def _check(case: Case, device: str, on_cpu: dict[str, Values]) -> bool:
    """Print the row of a case, and say whether it passed. The CPU comes first, and leaves its results in `on_cpu`."""
    seconds = []
    try:
        for _ in range(2):  # the first run may compile kernels
            began = time.perf_counter()
            found, expected = case.run(device)
            seconds.append(f"{time.perf_counter() - began:.2f} s")
    except Exception as error:  # whatever a device does wrong belongs in the report, and the other cases still run
        say(f"  {case.name:<16}", ("FAILED", "bold red"), f": {type(error).__name__}: {error}")
        return False
    differences = [_largest_difference(found, expected)]
    if device == "cpu":
        on_cpu[case.name] = found
    elif case.name in on_cpu:
        differences.append(_largest_difference(found, on_cpu[case.name]))
    passed = all(each <= case.tolerance for each in differences)  # NaN fails
    from_theory, from_cpu, *_ = *(f"{each:.4f}" for each in differences), "-"
    row = _ROW.format(case.name, *seconds, from_theory, from_cpu, f"{case.tolerance:g} {case.unit}")
    say(row, ("agrees", "green") if passed else ("DIFFERS", "bold red"))
    return passed


def check_devices() -> bool:
    """Whether every case agrees with theory on every device, and each GPU with the CPU."""
    sdfkit.World(device="cpu")  # starts Warp without its banner
    say(_versions())
    say("A first run compiles the kernels, which takes a few minutes for each device.")
    on_cpu: dict[str, Values] = {}
    failed = []
    for device in wp.get_devices():
        say("")
        say((f"{device}: {device.name}", "bold"))
        say((_ROW.format("", "first run", "second run", "from theory", "from the CPU", "tolerance").rstrip(), "dim"))
        failed += [f"{case.name} on {device}" for case in CASES if not _check(case, str(device), on_cpu)]
    say("")
    if failed:
        say((f"Failed: {', '.join(failed)}.", "bold red"))
    else:
        say("All results agree." + ("" if len(wp.get_devices()) > 1 else " No GPU was found, so only the CPU was run."))
    return not failed
