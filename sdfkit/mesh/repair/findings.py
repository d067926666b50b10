"""What the steps of a repair have to tell."""

from dataclasses import dataclass, field
from typing import SupportsInt

from sdfkit.mesh.defect import Defect


@dataclass
class Findings:
    warnings: list[str] = field(default_factory=list)
    _counts: dict[tuple[str, str], int] = field(default_factory=dict)

    def note(self, kind: str, count: SupportsInt, action: str) -> None:
        if int(count):
            self._counts[kind, action] = self._counts.get((kind, action), 0) + int(count)

    def copy(self) -> "Findings":
        """For an attempt that may be given up."""
        return Findings(list(self.warnings), dict(self._counts))

    @property
    def defects(self) -> list[Defect]:
        return [Defect(kind, count, action) for (kind, action), count in self._counts.items()]
