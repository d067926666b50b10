"""Unsigned distances on a whole grid: the exact band, and one of three solvers for the rest."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import warp as wp

from sdfkit.compute.workers import Workers
from sdfkit.mesh.tree import Tree


@dataclass(frozen=True)
class Solver:
    module: str  # imported on use, and so compiled on use
    function: str  # (workers, tree, scale, values_out)
    bytes_per_sample: float  # at its peak, with the result


SOLVERS = {
    "sweep": Solver("sweep", "sweep", 8.0),
    "fmm": Solver("marching", "march", 52.0),
    "exact": Solver("exact", "exact", 4.0),
}


def unsigned_distances(
    workers: Workers, tree: Tree, shape: tuple[int, ...], solver: str = "sweep", scale: float = 1.0
) -> Any:
    """A Warp array of `scale` times the distance from each sample to the triangles, which lie within the grid."""
    chosen = SOLVERS[solver]
    values = workers.empty(shape, wp.float32)
    getattr(import_module(f"sdfkit.eikonal.{chosen.module}"), chosen.function)(workers, tree, scale, values)
    return values
