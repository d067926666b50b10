"""Put surface where the sign changes with no triangle near: across a gap that repair could not close.

Without it the field would jump there, from the distance to the gap's rim to minus that. The closure is one square
for each pair of neighbouring samples, halfway between them, so it is right to half a voxel.
"""

import numpy as np
import numpy.typing as npt
import warp as wp

from sdfkit.baking.signs import Signs, is_inside
from sdfkit.compute.lanes import KERNEL_OPTIONS, LANES, Packet, corner, shape_of, unravel
from sdfkit.compute.workers import Workers
from sdfkit.eikonal.band import BRICK
from sdfkit.mesh.closest import none_within, search
from sdfkit.mesh.tree import Tree, TreeData

wp.set_module_options(KERNEL_OPTIONS)

# Where a triangle passes between two neighbouring samples, their distances add up to a voxel at most. A little more
# is allowed, so that a crack narrower than a voxel is left as it is.
_LARGEST_STEP = 1.4


@wp.kernel
def _find_jumps(
    start: int, tree: TreeData, signs: Signs, shape: wp.vec3i, places: wp.array[int], jumps_out: wp.array[wp.vec4i]
) -> None:
    """A jump is a sample, and an axis times two, plus one if the sample is inside."""
    index = start + wp.tid()
    bricks = shape_of(signs.slots)
    brick = unravel(index, bricks)
    slot = signs.slots[brick[0], brick[1], brick[2]]
    even = slot < 0
    for axis in range(3):
        beyond = wp.min(brick + corner(4 >> axis), bricks - wp.vec3i(1))
        even = even and signs.slots[beyond[0], beyond[1], beyond[2]] == slot
    if even:
        return
    at = places[index]
    for number in range(BRICK * BRICK * BRICK):
        sample = brick * BRICK + wp.vec3i(number >> 6, (number >> 3) & 7, number & 7)
        inside = is_inside(signs, sample)
        changes = int(0)
        for axis in range(3):
            other = sample + corner(4 >> axis)
            if wp.max(other - shape) < 0:
                changes |= wp.where(is_inside(signs, other) != inside, 1 << axis, 0)
        if changes == 0:
            continue
        packet = Packet()  # lane 0 is the sample, and lane `axis + 1` its neighbour
        for lane in range(LANES):
            for axis in range(3):
                packet[axis, lane] = float(sample[axis] + wp.where(lane == axis + 1, 1, 0))
        squares = search(tree, packet, none_within(_LARGEST_STEP)).distance_sq
        for axis in range(3):
            if (changes >> axis) & 1 == 1 and wp.sqrt(squares[0]) + wp.sqrt(squares[axis + 1]) >= _LARGEST_STEP:
                if jumps_out.shape[0] > 0:
                    jumps_out[at] = wp.vec4i(sample[0], sample[1], sample[2], 2 * axis + wp.where(inside, 1, 0))
                at += 1
    places[index] = at


def find_closures(workers: Workers, boundary: Tree, signs: Signs, shape: tuple[int, ...]) -> npt.NDArray[np.float32]:
    """Triangles (n, 3, 3), wound outward: two for each square voxel of closure."""
    arguments = (boundary.data, signs, wp.vec3i(*shape))
    jumps = workers.gather(_find_jumps, signs.slots.size, *arguments, dtype=wp.vec4i, grain=64).reshape(-1, 4)
    axes, inside = np.divmod(jumps[:, 3], 2)
    outward, u, v = (np.eye(3)[(axes + k) % 3] / 2 for k in range(3))
    centres = jumps[:, :3] + outward
    v[inside == 0] *= -1
    a, b, c, d = centres - u - v, centres + u - v, centres + u + v, centres - u + v
    return np.maximum(np.stack([a, b, c, a, c, d], axis=1).reshape(-1, 3, 3), 0).astype(np.float32)
