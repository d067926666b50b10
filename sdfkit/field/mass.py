"""Volume, centre of mass and inertia of the solid inside a closed surface."""

from dataclasses import dataclass

import numpy as np

from sdfkit.mesh.batches import Floats, batches, cross


@dataclass(frozen=True, eq=False)
class Mass:
    """At unit density."""

    volume: float
    center: Floats  # (3,)
    inertia: Floats  # (3, 3), about the centre


def mass_of(triangles: Floats) -> Mass:
    """Exact for (n, 3, 3) triangles that are closed and wound outward. Without volume, the inertia is zero.

    Each triangle spans a signed tetrahedron with one apex. With corners a, b, c from that apex, s = a + b + c and
    D = det(a, b, c), its volume is D / 6, its first moment D s / 24, and its second D (aa' + bb' + cc' + ss') / 120.
    """
    # An apex amid the triangles keeps the terms as small as the solid, however far that is from the origin.
    some = triangles[:: len(triangles) // 64 + 1]
    apex = some.mean(axis=(0, 1), dtype=np.float64) if len(some) else np.zeros(3)
    volume, first, second = 0.0, np.zeros(3), np.zeros((3, 3))
    for corners in batches(triangles):
        corners -= apex[:, None]
        a, b, c = corners
        determinants = np.einsum("in,in->n", a, cross(b, c))
        sums = a + b + c
        volume += float(determinants.sum()) / 6
        first += np.einsum("in,n->i", sums, determinants) / 24
        for vectors in (a, b, c, sums):
            second += np.einsum("in,jn->ij", vectors * determinants, vectors) / 120
    if volume <= 0:
        return Mass(0.0, apex, np.zeros((3, 3)))
    offset = first / volume
    second = (second + second.T) / 2 - volume * np.outer(offset, offset)
    return Mass(volume, apex + offset, np.trace(second) * np.eye(3) - second)
