"""The bunny in the sparse layout, beside OpenVDB's narrow-band `meshToLevelSet` at the same voxel size.

OpenVDB is not on PyPI. It runs under another Python that has it: OPENVDB_PYTHON, or by default the system's, for
which Debian's package is python3-openvdb.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from common import THREE, arrays, bake_alone, table

PEER = """
import sys, time, numpy
try:
    import openvdb
except ImportError:
    import pyopenvdb as openvdb  # its name up to version 11
mesh = numpy.load(sys.argv[1])
points, triangles = mesh["vertices"].astype("float32"), mesh["faces"]
transform = openvdb.createLinearTransform(voxelSize=float(sys.argv[2]))
began = time.perf_counter()
grid = openvdb.FloatGrid.createLevelSetFromPolygons(points, triangles=triangles, transform=transform, halfWidth=3.0)
print(time.perf_counter() - began, grid.memUsage())
"""


def with_openvdb(vertices: np.ndarray, faces: np.ndarray, voxel_size: float) -> list[object]:
    python = os.environ.get("OPENVDB_PYTHON", "/usr/bin/python3")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "mesh.npz"
        np.savez(path, vertices=vertices, faces=faces)
        done = subprocess.run([python, "-c", PEER, path, repr(voxel_size)], capture_output=True, text=True, check=False)
    if done.returncode:
        return [f"failed: {done.stderr.strip().splitlines()[-1]}", ""]
    seconds, nbytes = map(float, done.stdout.split())
    return [seconds, f"{nbytes / 1e6:.0f}"]


def row(resolution: int) -> list[object]:
    mesh = arrays(THREE[0])
    ours = bake_alone(mesh, resolution=resolution, layout="sparse")
    sizes = f"{ours['nbytes'] / 1e6:.0f}", f"{ours['nbytes'] / (4 * ours['samples']):.1%}", ours["peak"] / 1e9
    return [resolution, ours["seconds"], *sizes, *with_openvdb(*mesh, ours["voxel_size"])]


if __name__ == "__main__":
    columns = ["Resolution", "sdfkit (s)", "Size (MB)", "Of dense", "Peak memory (GB)", "OpenVDB (s)", "Its size (MB)"]
    table("The sparse bunny", columns, map(row, (1024, 2048)))
