"""Settle the samples on which the rays disagree, by the winding number."""

import math
from typing import Any

import warp as wp

from sdfkit.baking.signs import Bits, Signs, has_bit, single_bit
from sdfkit.compute.lanes import KERNEL_OPTIONS, LANES, Lanes, corner, cube_packet, shape_of, unravel
from sdfkit.compute.primitives import reduce_sum
from sdfkit.compute.workers import Workers
from sdfkit.eikonal.band import BRICK, BRICK_RADIUS, packet_in_brick
from sdfkit.mesh.closest import none_within, search
from sdfkit.mesh.tree import Tree, TreeData
from sdfkit.mesh.winding import WindingData, build_winding, winding_packet

wp.set_module_options(KERNEL_OPTIONS)

# Away from the triangles the winding number is smooth. If at all corners of a brick it is further than this from one
# half, and on the same side, then they speak for the brick.
_DECISIVE = 0.2


@wp.func
def _verdict_of_corners(tree: TreeData, winding: WindingData, first: wp.vec3i) -> int:
    """1 if the whole brick is inside, 0 if it is outside, and -1 if its samples must be asked."""
    corners = cube_packet(first, BRICK - 1)
    if wp.max(search(tree, corners, none_within(BRICK_RADIUS)).facet) >= 0:
        return -1
    numbers = wp.abs(winding_packet(winding, corners))
    return wp.where(wp.min(numbers) > 0.5 + _DECISIVE, 1, wp.where(wp.max(numbers) < 0.5 - _DECISIVE, 0, -1))


@wp.kernel
def _settle_bricks(
    start: int,
    tree: TreeData,
    winding: WindingData,
    shape: wp.vec3i,
    mixed: wp.array[int],
    split: wp.array[Bits],
    signs: Signs,
    counts_out: wp.array[wp.float64],
) -> None:
    slot = start + wp.tid()
    first = unravel(mixed[slot], shape_of(signs.slots)) * BRICK
    doubts = split[slot]
    count = int(0)
    verdict = int(0)
    for index in range(BRICK * BRICK * BRICK // LANES):
        offset = packet_in_brick(index)
        asked = int(0)
        for lane in range(LANES):
            at = offset + corner(lane)
            asked += wp.where(has_bit(doubts[at[0]], at[1] * BRICK + at[2]) and wp.max(first + at - shape) < 0, 1, 0)
        if asked == 0:
            continue
        if count == 0:
            verdict = _verdict_of_corners(tree, winding, first)
        count += asked
        numbers = Lanes(float(verdict))
        if verdict < 0:
            numbers = winding_packet(winding, cube_packet(first + offset, 1))
        for lane in range(LANES):
            at = offset + corner(lane)
            bit = single_bit(at[1] * BRICK + at[2]) & doubts[at[0]]
            word = signs.bits[slot, at[0]]
            signs.bits[slot, at[0]] = wp.where(wp.abs(numbers[lane]) > 0.5, word | bit, word & ~bit)
    counts_out[slot] = wp.float64(count)


def settle(workers: Workers, boundary: Tree, shape: tuple[int, ...], mixed: Any, split: Any, signs: Signs) -> float:
    """Correct `signs` where `split` has a bit set, in the bricks `mixed`. Returns the share of such samples."""
    counts = workers.empty(len(split), wp.float64)
    arguments = (boundary.data, build_winding(workers, boundary), wp.vec3i(*shape), mixed, split, signs, counts)
    workers.run(_settle_bricks, len(split), *arguments, grain=4)
    return float(reduce_sum(workers, counts).numpy()[0]) / math.prod(shape)
