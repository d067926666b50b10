"""What was wrong with a mesh, as the report tells it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Defect:
    """One kind of fault that was found in the mesh."""

    kind: str  # in the plural: "holes", "reversed faces"
    count: int
    action: str  # what was done about them: "closed"
