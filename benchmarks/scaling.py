"""How the time and the memory of a dense bake on the CPU grow with samples and triangles, and fall with threads."""

import os
from collections.abc import Iterator

import numpy as np
import trimesh

from common import THREE, arrays, bake_alone, table


def torus(sections: int) -> tuple[np.ndarray, np.ndarray]:
    mesh = trimesh.creation.torus(1.0, 0.5, sections, sections)
    return np.array(mesh.vertices), np.array(mesh.faces)


def rows() -> Iterator[list[object]]:
    bunny = arrays(THREE[0])
    cases = [("Bunny", bunny, resolution, None) for resolution in (128, 256, 552)]
    cases += [("Bunny", bunny, 256, threads) for threads in {1} - {os.cpu_count()}]
    cases += [("Torus", torus(sections), 256, None) for sections in (160, 506, 1600)]
    for name, mesh, resolution, threads in cases:
        repeats = 5 if len(mesh[1]) < 10**6 and resolution <= 256 else 1
        done = bake_alone(mesh, repeats, resolution=resolution, layout="dense", threads=threads)
        counts = f"{len(mesh[1]):,}", f"{done['samples']:,}", threads or os.cpu_count()
        yield [name, *counts, done["seconds"], f"{done['added'] / 1e6:.0f}", f"{done['added'] / done['samples']:.1f}"]


if __name__ == "__main__":
    columns = ["Mesh", "Triangles", "Samples", "Threads", "Time (s)", "Memory beyond start-up (MB)", "Bytes a sample"]
    table("Scaling", columns, rows())
