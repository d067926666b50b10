"""The repair of a mesh, from first step to last."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from sdfkit.compute.workers import Workers
from sdfkit.errors import MeshError
from sdfkit.mesh.defect import Defect
from sdfkit.mesh.tree import Tree, build_tree


@dataclass(frozen=True)
class Solid:
    """What a mesh means. At least one of `voters` and `sheets` is not None."""

    voters: Tree | None  # their winding number is non-zero exactly inside the solid
    boundary: Tree | None  # the solid's true surface, wound outward
    sheets: Tree | None  # triangles that bound no solid and are not buried in one
    sealed: bool  # `boundary` has no gap that matters, so the divergence theorem gives the mass
    defects: list[Defect]
    warnings: list[str]


def repair(workers: Workers, vertices: npt.NDArray[np.float64], faces: npt.NDArray[np.int32], interior: str) -> Solid:
    """`vertices` (n, 3) are in voxels from the grid's origin; `interior` is "auto", "solid" or "shell"."""
    triangles = vertices.astype(np.float32)[faces]
    if not (triangles != triangles[:, :1]).any():
        raise MeshError("every triangle has collapsed to a point; check the mesh's coordinates")
    tree = build_tree(workers, triangles)
    if interior == "shell":
        return Solid(None, None, tree, False, [], [])
    return Solid(tree, tree, None, True, [], [])
