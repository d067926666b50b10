"""The surface cloud: points spread evenly over triangles."""

from dataclasses import dataclass

import numpy as np

from sdfkit.mesh.batches import Floats, area_vectors

_GOLDEN = (5**0.5 - 1) / 2  # its multiples fill the unit interval more evenly than any other number's


@dataclass(frozen=True, eq=False)
class Surface:
    """Points on the surface of the solid, uniform by area."""

    points: Floats  # (n, 3)
    normals: Floats  # (n, 3), unit and outward
    areas: Floats  # (n,): what each point stands for; they sum to the area of the surface


def sample_cloud(triangles: Floats, count: int, seed: int) -> Surface:
    """`count` points on (n, 3, 3) triangles that are wound outward; none if they have no area.

    Each point is drawn from its own equal stretch of the cumulative area. Where neighbours in the array are
    neighbours in space, that leaves far smaller gaps and clumps than independent draws.
    """
    vectors = area_vectors(triangles if count else triangles[:0])
    areas = np.sqrt(np.einsum("ni,ni->n", vectors, vectors))
    ends = np.concatenate([[0.0], np.cumsum(areas)])
    total = ends[-1]
    if total == 0:
        return Surface(np.empty((0, 3)), np.empty((0, 3)), np.empty(0))

    random = np.random.default_rng(seed)
    numbers = np.arange(count)
    marks = np.minimum((numbers + random.random(count)) * (total / count), np.nextafter(total, 0))
    chosen = np.searchsorted(ends, marks, side="right") - 1  # never a triangle without area
    # The mark's place within its triangle is one coordinate, so that a large triangle is covered evenly too.
    along = np.sqrt((marks - ends[chosen]) / (ends[chosen + 1] - ends[chosen]))
    across = (numbers * _GOLDEN + random.random()) % 1.0

    a, b, c = np.asarray(triangles[chosen], np.float64).transpose(1, 2, 0)
    u, v = b - a, c - a
    points = a + along * ((1 - across) * u + across * v)
    normals = np.ascontiguousarray(vectors[chosen] / areas[chosen, None])
    return Surface(points.T.copy(), normals, np.full(count, total / count))
