"""Measure the surface error: how far from zero the field reads on the true surface."""

import numpy as np
import warp as wp

from sdfkit.baking.body import Body
from sdfkit.compute.lanes import KERNEL_OPTIONS, larger
from sdfkit.compute.workers import Workers
from sdfkit.field.layouts import Samples
from sdfkit.field.lookup import Grid, upload, value_at
from sdfkit.mesh.facet import Facet

wp.set_module_options(KERNEL_OPTIONS)


@wp.func
def _range_along(grid: Grid, first: wp.vec3, way: wp.vec3, length: float, spacing: float, known: wp.vec2) -> wp.vec2:
    """Widen `known`, the greatest depth and height, by points from `first` up to but not at the other end."""
    count = int(length / spacing) + 1
    depth = float(known[0])
    height = float(known[1])
    for k in range(count):
        value = value_at(grid, first + way * (length * float(k) / float(count)))
        depth = larger(depth, -value)
        height = larger(height, value)
    return wp.vec2(depth, height)


@wp.kernel
def _read_facets(
    start: int, grid: Grid, facets: wp.array[Facet], spacing: float, ranges_out: wp.array[wp.vec2]
) -> None:
    """Edges get twice the points that rows across the face get: errors peak on creases."""
    i = start + wp.tid()
    facet = facets[i]
    end = facet.origin + facet.u * facet.base
    left = facet.u * facet.left[0] + facet.v * facet.left[1]
    right = facet.v * facet.right[1] - facet.u * facet.right[0]
    apex = facet.origin + left * facet.left[2]
    known = _range_along(grid, facet.origin, facet.u, facet.base, 0.5 * spacing, wp.vec2())
    known = _range_along(grid, end, right, facet.right[2], 0.5 * spacing, known)
    known = _range_along(grid, apex, -left, facet.left[2], 0.5 * spacing, known)
    rows = int(facet.left[1] * facet.left[2] / spacing) + 1
    for row in range(1, rows):
        up = float(row) / float(rows)
        known = _range_along(grid, wp.lerp(facet.origin, apex, up), facet.u, facet.base * (1.0 - up), spacing, known)
    ranges_out[i] = known


def solid_error(workers: Workers, samples: Samples, body: Body, spacing: float) -> float:
    """In mesh units, over all corners of the boundary and points `spacing` voxels apart on its faces."""
    if body.boundary is None:
        return 0.0
    facets = body.boundary.data.facets
    ranges = workers.empty(len(facets), wp.vec2)
    workers.run(_read_facets, len(facets), upload(workers, samples), facets, spacing, ranges, grain=256)
    # Where a shell covers the solid, its triangles are rightly read as inside.
    return float(np.max(ranges.numpy() if body.sheets is None else ranges.numpy()[:, 1]))
