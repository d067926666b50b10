"""Fast sweeping that carries closest triangles instead of distances, from coarse grids to fine ones.

Level `s` has nodes `s` voxels apart, at `s * (k - 0.5) + 0.5`, so that each cell of it holds eight nodes of level
`s / 2`, well inside. Those eight are one packet. They start from the closest triangles of the cell's corners, then
six sweeps, up and down each axis, offer every packet the triangles of the packet before it. Lines do not touch each
other, so they run in parallel and in any order. Near the surface a search of the tree gives the boundary condition.

The samples themselves are level 1. They are interpolated from the closest points of level 2; see `interpolate.py`.
"""

from typing import Any

import numpy as np
import numpy.typing as npt
import warp as wp

from sdfkit.compute.lanes import KERNEL_OPTIONS, LANES, Lanes, Packet, corner, larger, shape_of, unravel
from sdfkit.compute.workers import Workers
from sdfkit.eikonal.band import BRICK, BRICK_RADIUS, band_of_brick, bricks_in, store_brick
from sdfkit.eikonal.interpolate import TO_CORNER_SQ, interpolate_brick
from sdfkit.mesh.closest import Closest, none_within, search, try_facet
from sdfkit.mesh.facet import facet_offset
from sdfkit.mesh.tree import Tree, TreeData

wp.set_module_options(KERNEL_OPTIONS)

_SPACINGS = (32, 16, 8, 4, 2)
# With the triangle of its cell's nearest corner, a node errs by about `TO_CORNER_SQ * s**2 / (2 * distance)`.
# So packets nearer than `TO_CORNER_SQ * s**2` are searched, which leaves the sweeps half a voxel on every level.
# `_FAR` times further out, sweeps are worth their time only at a ridge: where the nodes lie more than `_RIDGE` voxels
# higher than their cell's corners would put them above a plane. The medial axis is one, and can hide a triangle.
_FAR = 4.0
_RIDGE = 0.025
# A brick whose middle is this far beyond the band has no sample in it. Level 2 errs by far less than 2 voxels.
_CLEAR = BRICK_RADIUS + 2.0


@wp.func
def _nodes_in(cell: wp.vec3i, spacing: float) -> Packet:
    packet = Packet()
    for lane in range(LANES):
        packet[0, lane] = (float(2 * cell[0] + (lane >> 2)) - 0.5) * spacing + 0.5
        packet[1, lane] = (float(2 * cell[1] + ((lane >> 1) & 1)) - 0.5) * spacing + 0.5
        packet[2, lane] = (float(2 * cell[2] + (lane & 1)) - 0.5) * spacing + 0.5
    return packet


@wp.kernel
def _inherit(
    start: int,
    tree: TreeData,
    spacing: float,
    coarser: wp.array3d[Closest],
    level_out: wp.array3d[Closest],
    settled_out: wp.array3d[bool],
) -> None:
    cell = unravel(start + wp.tid(), shape_of(level_out))
    packet = _nodes_in(cell, spacing)
    best = none_within(wp.inf)
    corners_sq = float(0.0)
    if coarser.shape[0] > 0:
        for k in range(LANES):
            node = cell + corner(k)
            lane = 4 * (node[0] & 1) + 2 * (node[1] & 1) + (node[2] & 1)
            parent = coarser[node[0] >> 1, node[1] >> 1, node[2] >> 1]
            best = try_facet(tree, parent.facet[lane], packet, best)
            corners_sq += parent.distance_sq[lane] / float(LANES)
    near = TO_CORNER_SQ * spacing * spacing
    nodes_sq = wp.dot(best.distance_sq, Lanes(1.0 / float(LANES)))
    settled = nodes_sq > _FAR * _FAR * near * near and nodes_sq + near - corners_sq < 2.0 * _RIDGE * wp.sqrt(nodes_sq)
    if coarser.shape[0] == 0 or wp.min(best.distance_sq) < near * near:
        best = search(tree, packet, best)
        settled = True
    level_out[cell[0], cell[1], cell[2]] = best
    settled_out[cell[0], cell[1], cell[2]] = settled


@wp.kernel
def _sweep_lines(
    start: int, tree: TreeData, spacing: float, axis: int, settled: wp.array3d[bool], level: wp.array3d[Closest]
) -> None:
    lines = shape_of(level)
    count = lines[axis]
    lines[axis] = 1
    first = unravel(start + wp.tid(), lines)
    along = corner(4 >> axis)
    # The lanes of a face differ in the two bits that do not belong to the axis.
    one = wp.where(axis == 2, 2, 1)
    other = wp.where(axis == 0, 2, 4)
    for step in range(1, 2 * count - 1):
        rising = step < count
        cell = first + along * wp.where(rising, step, 2 * count - 2 - step)
        if not settled[cell[0], cell[1], cell[2]]:
            last = cell - along * wp.where(rising, 1, -1)
            face = wp.where(rising, 4 >> axis, 0)
            packet = _nodes_in(cell, spacing)
            best = level[cell[0], cell[1], cell[2]]
            for k in range(4):
                lane = face + (k & 1) * one + (k >> 1) * other
                best = try_facet(tree, level[last[0], last[1], last[2]].facet[lane], packet, best)
            level[cell[0], cell[1], cell[2]] = best


@wp.kernel
def _find_offsets(start: int, tree: TreeData, level: wp.array3d[Closest], offsets_out: wp.array3d[wp.vec4]) -> None:
    cell = unravel(start + wp.tid(), shape_of(level))
    facets = level[cell[0], cell[1], cell[2]].facet
    for lane in range(LANES):
        node = cell * 2 + corner(lane)
        offset = facet_offset(tree.facets[facets[lane]], wp.vec3(node) * 2.0 - wp.vec3(0.5))
        offsets_out[node[0], node[1], node[2]] = wp.vec4(offset[0], offset[1], offset[2], wp.length_sq(offset))


def _sweep_levels(workers: Workers, tree: Tree, bricks: npt.NDArray[np.int64]) -> Any:
    """For each node of level 2 around that many bricks: the vector from its closest point, and its squared length."""
    level = workers.empty((0, 0, 0), Closest)
    for spacing in _SPACINGS:
        cells = bricks * BRICK // 2
        for _ in range(spacing.bit_length() - 1):
            cells = cells // 2 + 1
        coarser, level = level, workers.empty(tuple(cells), Closest)
        settled = workers.empty(tuple(cells), wp.bool)
        workers.run(_inherit, level.size, tree.data, float(spacing), coarser, level, settled, grain=32)
        for axis in range(3 if coarser.size else 0):
            lines = level.size // cells[axis]
            workers.run(_sweep_lines, lines, tree.data, float(spacing), axis, settled, level, grain=64)
    offsets = workers.empty(tuple(2 * cells), wp.vec4)
    workers.run(_find_offsets, level.size, tree.data, level, offsets)
    return offsets


@wp.kernel
def _fill_bricks(
    start: int,
    tree: TreeData,
    bricks: wp.vec3i,
    offsets: wp.array3d[wp.vec4],
    width: float,
    scale: float,
    out: wp.array3d[float],
) -> None:
    first = unravel(start + wp.tid(), bricks) * BRICK
    squares = interpolate_brick(offsets, first)
    middle_sq = offsets[(first[0] >> 1) + 2, (first[1] >> 1) + 2, (first[2] >> 1) + 2][3]
    if middle_sq < (width + _CLEAR) * (width + _CLEAR):
        band = band_of_brick(tree, first, width)
        for row in range(BRICK * BRICK):
            for z in range(LANES):
                exact = band[row, z]
                squares[row, z] = wp.where(exact < width * width, exact, larger(squares[row, z], width * width))
    store_brick(squares, first, scale, out)


def sweep(workers: Workers, tree: Tree, width: float, scale: float, values_out: Any) -> None:
    bricks = bricks_in(values_out.shape)
    offsets = _sweep_levels(workers, tree, bricks)
    workers.run(_fill_bricks, bricks.prod(), tree.data, wp.vec3i(*bricks), offsets, width, scale, values_out, grain=16)
