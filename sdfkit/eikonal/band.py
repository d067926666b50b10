"""Exact distances near the surface, one brick of 8 x 8 x 8 samples at a time.

Each triangle visits the rows of samples that lie within the band's width of its box, a whole row in one go. That is
several times cheaper than a search from each sample, which must find out first that most triangles do not matter.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import warp as wp

from sdfkit.compute.lanes import LANES, corner, larger, smaller, store_row
from sdfkit.mesh.facet import facet_distance_sq
from sdfkit.mesh.tree import Stack, TreeData, lower_corner, overlaps, upper_corner

BAND = 3.0  # voxels
WIDEST_BAND = 16.0  # beyond it, a search from each sample is cheaper than a visit from each triangle
_ON_SURFACE = 1.0e-4  # a smaller distance is float32's rounding, with no meaningful sign, and is stored as 0
BRICK = LANES
BRICK_RADIUS = 3.5 * 3.0**0.5  # from a brick's centre to its furthest sample

if TYPE_CHECKING:
    Brick = Any
else:
    Brick = wp.types.matrix((BRICK * BRICK, BRICK), float)  # sample (x, y, z) is at [x * BRICK + y, z]


def bricks_in(shape: tuple[int, ...]) -> npt.NDArray[np.int64]:
    """How many bricks cover a grid, along each axis."""
    return -(-np.array(shape, np.int64) // BRICK)


@wp.func
def packet_in_brick(index: int) -> wp.vec3i:
    """The first sample of each of a brick's 64 cubes of 2 x 2 x 2, in Morton order."""
    return (corner(index >> 3) * 2 + corner(index & 7)) * 2


@wp.func
def store_brick(squares: Brick, first: wp.vec3i, scale: float, values_out: wp.array3d[float]) -> None:
    """Write `scale` times the distance to each sample of the brick that the grid has."""
    for x in range(wp.min(BRICK, values_out.shape[0] - first[0])):
        for y in range(wp.min(BRICK, values_out.shape[1] - first[1])):
            row = squares[x * BRICK + y]
            for z in range(LANES):
                row[z] = wp.sqrt(wp.where(row[z] < _ON_SURFACE * _ON_SURFACE, 0.0, row[z])) * scale
            store_row(values_out, first[0] + x, first[1] + y, first[2], row)


@wp.func
def band_of_brick(tree: TreeData, first: wp.vec3i, width: float) -> Brick:
    """Squared distances in the brick that starts at sample `first`: exact below `width`, and `width` beyond it."""
    squares = Brick(width * width)
    base = wp.vec3(first)
    lower = base - wp.vec3(width)
    upper = base + wp.vec3(float(BRICK - 1) + width)
    stack = Stack()
    depth = int(1)
    while depth > 0:
        depth -= 1
        node = tree.nodes[stack[depth]]
        if not overlaps(node, lower, upper):
            continue
        if node.count < 0:
            stack[depth] = node.first + 1
            stack[depth + 1] = node.first
            depth += 2
            continue
        for index in range(node.first, node.first + node.count):
            low = lower_corner(tree.triangles[index]) - base
            high = upper_corner(tree.triangles[index]) - base
            gap_z = larger(larger(low[2] - float(BRICK - 1), -high[2]), 0.0)
            if gap_z >= width:
                continue
            facet = tree.facets[index]
            if facet.base > float(BRICK):  # the box of a large triangle is mostly far from it
                from_centre = facet_distance_sq(facet, base[0] + 3.5, base[1] + 3.5, base[2] + 3.5)
                if from_centre > (width + BRICK_RADIUS) * (width + BRICK_RADIUS):
                    continue
            reach = wp.sqrt(width * width - gap_z * gap_z)
            x = int(larger(low[0] - reach + 1.0, 0.0))
            end_x = int(smaller(high[0] + reach + 1.0, float(BRICK)))
            first_y = int(larger(low[1] - reach + 1.0, 0.0))
            end_y = int(smaller(high[1] + reach + 1.0, float(BRICK)))
            while x < end_x:
                y = int(first_y)
                while y < end_y:
                    row = x * BRICK + y
                    for z in range(LANES):
                        square = facet_distance_sq(facet, base[0] + float(x), base[1] + float(y), base[2] + float(z))
                        # Compared as integers, which sort alike: LLVM makes the float form a slow masked store.
                        least = wp.min(wp.cast(square, wp.int32), wp.cast(squares[row, z], wp.int32))
                        squares[row, z] = wp.cast(least, wp.float32)
                    y += 1
                x += 1
    return squares
