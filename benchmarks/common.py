"""What the benchmarks share."""

import ctypes
import math
import os
import platform
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import sdfkit

ROOT = Path(__file__).resolve().parent.parent
MESHES = Path(os.environ.get("SDFKIT_MESHES", ROOT.parent / "shared" / "meshes"))
THREE = ("stanford-bunny.obj", "fandisk.obj", "rocker-arm.obj")

warnings.simplefilter("ignore", sdfkit.SdfkitWarning)


def arrays(name: str, subdivisions: int = 0) -> tuple[np.ndarray, np.ndarray]:
    if not (MESHES / name).is_file():
        raise SystemExit(f"skipped: {MESHES / name} is absent; set SDFKIT_MESHES to a folder that has it")
    mesh = sdfkit.read_mesh(MESHES / name)
    for _ in range(subdivisions):
        mesh = mesh.subdivide()
    return np.array(mesh.vertices), np.array(mesh.faces, np.int32)


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median of the seconds that `work` takes, and its last result."""
    seconds = []
    for _ in range(repeats):
        result = None
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds)), result


def _bake_alone(mesh: tuple[np.ndarray, np.ndarray], repeats: int, options: dict[str, Any]) -> dict[str, Any]:
    sdfkit.bake(arrays(THREE[0]), resolution=32, device="cpu", layout="sparse")  # imports and loads the kernels
    sdfkit.bake(arrays(THREE[0]), resolution=32, device="cpu")
    ctypes.CDLL(None).malloc_trim(0)  # or the bake would reuse what those freed, and seem to take nothing
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = psutil.Process().memory_info().rss
    seconds, field = timed(lambda: sdfkit.bake(mesh, device="cpu", **options), repeats)
    peak = 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    figures = {"samples": math.prod(field.shape), "nbytes": field.nbytes, "voxel_size": field.voxel_size}
    return {"seconds": seconds, "peak": peak, "added": peak - before, **figures}


def bake_alone(mesh: tuple[np.ndarray, np.ndarray], repeats: int = 1, **options: Any) -> dict[str, Any]:
    """Bake on the CPU in a process of its own, so that its peak memory can be read (on Linux)."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_bake_alone, mesh, repeats, options).result()


def table(title: str, columns: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    columns = list(columns)
    print(f"\n## {title} ({platform.machine()}, {os.cpu_count()} cores)\n")
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|", flush=True)
    for row in rows:
        print(
            "| "
            + " | ".join(f"{cell:.3g}" if isinstance(cell, float | np.floating) else str(cell) for cell in row)
            + " |",
            flush=True,
        )
