"""What is to be baked, in voxels: a solid, a shell around sheets, or their union."""

from dataclasses import dataclass

from sdfkit.baking.signs import Signs
from sdfkit.mesh.tree import Tree


@dataclass(frozen=True)
class Body:
    boundary: Tree | None
    signs: "Signs | None"  # of the solid inside `boundary`
    sheets: Tree | None
    radius: float  # of the shell: half its thickness
