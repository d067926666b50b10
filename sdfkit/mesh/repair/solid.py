"""What a mesh means: the boundary of a solid, and sheets."""

from dataclasses import dataclass

from sdfkit.mesh.defect import Defect
from sdfkit.mesh.tree import Tree


@dataclass(frozen=True)
class Solid:
    """What a mesh means. At least one of `boundary` and `sheets` is not None."""

    boundary: Tree | None  # the solid's true surface, wound outward
    sheets: Tree | None  # triangles that bound no solid and are not buried in one
    sealed: bool  # `boundary` has no gap that matters, so the divergence theorem gives the mass
    defects: list[Defect]
    warnings: list[str]
