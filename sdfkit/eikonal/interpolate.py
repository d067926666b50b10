"""Distances at the samples, from the closest points of nodes that lie two voxels apart, at `2 k - 0.5`.

Let `o` run from a node's closest point to the node, and `e` from the node to a sample. Over the eight nodes around the
sample, the trilinear mean of `o . (o + e)` is exact wherever the squared distance is quadratic: near one face, edge or
vertex. Across the medial axis it is not, so it is held between two bounds. The least `|o + e|**2` is one from above,
and above a plane that exceeds the truth by `TO_CORNER_SQ` at most.
"""

from typing import TYPE_CHECKING, Any

import warp as wp

from sdfkit.compute.lanes import LANES, Lanes, larger, smaller
from sdfkit.eikonal.band import BRICK, Brick

TO_CORNER_SQ = 0.75  # from a sample to the nearest node, squared

if TYPE_CHECKING:
    Bounds = Any
else:
    Bounds = wp.types.matrix((2, LANES), float)  # for the samples of a cell: the mean, and the bound from above


@wp.func
def _step(lane: int, k: int, bit: int) -> float:
    """From corner `k` of a cell to the sample `lane` in it, along the axis of `bit`."""
    return float((lane >> bit) & 1) + 0.5 - float(2 * ((k >> bit) & 1))


@wp.func
def _add(known: Bounds, offsets: wp.array3d[wp.vec4], cell: wp.vec3i, k: int) -> Bounds:
    o = offsets[cell[0] + (k >> 2), cell[1] + ((k >> 1) & 1), cell[2] + (k & 1)]
    bounds = Bounds()
    for lane in range(LANES):
        ex = _step(lane, k, 2)
        ey = _step(lane, k, 1)
        ez = _step(lane, k, 0)
        weight = (1.0 - 0.5 * wp.abs(ex)) * (1.0 - 0.5 * wp.abs(ey)) * (1.0 - 0.5 * wp.abs(ez))
        term = o[3] + o[0] * ex + o[1] * ey + o[2] * ez
        bounds[0, lane] = known[0, lane] + weight * term
        bounds[1, lane] = smaller(known[1, lane], 2.0 * term + ((ex * ex + ey * ey + ez * ez) - o[3]))
    return bounds


@wp.func
def interpolate_brick(offsets: wp.array3d[wp.vec4], first: wp.vec3i) -> Brick:
    """Squared distances in the brick that starts at sample `first`. `offsets` holds each node's `o` and `o . o`."""
    squares = Brick()
    nothing = Bounds()
    nothing[1] = Lanes(1.0e30)
    for index in range(BRICK * BRICK * BRICK // LANES):
        x = index >> 4
        y = (index >> 2) & 3
        z = index & 3
        cell = wp.vec3i((first[0] >> 1) + x, (first[1] >> 1) + y, (first[2] >> 1) + z)
        # Written out, so that the steps and weights are constants. `wp.static` would do it too, but makes Warp
        # translate the module again in every process, which takes half a second.
        bounds = _add(_add(nothing, offsets, cell, 0), offsets, cell, 1)
        bounds = _add(_add(bounds, offsets, cell, 2), offsets, cell, 3)
        bounds = _add(_add(bounds, offsets, cell, 4), offsets, cell, 5)
        bounds = _add(_add(bounds, offsets, cell, 6), offsets, cell, 7)
        values = Lanes()
        for lane in range(LANES):
            values[lane] = smaller(larger(bounds[0, lane], bounds[1, lane] - TO_CORNER_SQ), bounds[1, lane])
        for lane in range(LANES):
            squares[(2 * x + (lane >> 2)) * BRICK + 2 * y + ((lane >> 1) & 1), 2 * z + (lane & 1)] = values[lane]
    return squares
