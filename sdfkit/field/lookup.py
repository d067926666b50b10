"""The samples of either layout on a device, and trilinear look-ups within their grid.

Points are in voxels from the grid's first sample; values are in mesh units. These functions are compiled into users'
kernels too, with any module options. An index is always clamped as an integer, so that not even NaN reads out of
bounds, and every array is indexed by axis, because Warp then finds the offset in 64 bits.
"""

import warp as wp

from sdfkit.compute.workers import Workers
from sdfkit.field.layouts import BRICK, Dense, Samples


@wp.struct
class Grid:
    values: wp.array3d[float]  # every sample, or the coarse grid
    slots: wp.array3d[int]  # empty in the dense layout
    bricks: wp.array4d[wp.int16]
    step: float
    last: wp.vec3i  # the index of the last sample


@wp.struct
class Cell:
    """A cube within which the field is trilinear: one voxel, or a block without a brick."""

    near: wp.vec4  # the values on the face of lower x, at (y, z) = 00, 01, 10, 11
    far: wp.vec4
    lower: wp.vec3i
    side: float  # voxels


def upload(workers: Workers, samples: Samples) -> Grid:
    """`samples` on the device. Where they lie there already, it shares their memory."""
    grid = Grid()
    grid.last = wp.vec3i(*(int(n) - 1 for n in samples.shape))
    if isinstance(samples, Dense):
        grid.values = workers.array(samples.values, wp.float32)
        grid.slots = workers.empty((0, 0, 0), wp.int32)  # `wp.Tape` fails on a member that was never set
        grid.bricks = workers.empty((0, 0, 0, 0), wp.int16)
    else:
        grid.values = workers.array(samples.coarse, wp.float32)
        grid.slots = workers.array(samples.slots, wp.int32)
        grid.bricks = workers.array(samples.bricks, wp.int16)
        grid.step = float(samples.step)
    return grid


@wp.func(inline=True)
def _face(values: wp.array3d[float], i: int, j: int, k: int) -> wp.vec4:
    return wp.vec4(values[i, j, k], values[i, j, k + 1], values[i, j + 1, k], values[i, j + 1, k + 1])


@wp.func
def _brick_face(bricks: wp.array4d[wp.int16], slot: int, i: int, j: int, k: int) -> wp.vec4:
    return wp.vec4(
        float(bricks[slot, i, j, k]),
        float(bricks[slot, i, j, k + 1]),
        float(bricks[slot, i, j + 1, k]),
        float(bricks[slot, i, j + 1, k + 1]),
    )


@wp.func(inline=True)
def cell_at(grid: Grid, index: wp.vec3i) -> Cell:
    """The cell that holds the voxel whose lowest sample is `index`, or the nearest voxel to that."""
    i = wp.max(wp.min(index[0], grid.last[0] - 1), 0)  # in this order the compiler sees that none is negative
    j = wp.max(wp.min(index[1], grid.last[1] - 1), 0)
    k = wp.max(wp.min(index[2], grid.last[2] - 1), 0)
    if grid.slots.shape[0] == 0:
        return Cell(_face(grid.values, i, j, k), _face(grid.values, i + 1, j, k), wp.vec3i(i, j, k), 1.0)
    a = i // BRICK
    b = j // BRICK
    c = k // BRICK
    slot = grid.slots[a, b, c]
    if slot < 0:
        lower = wp.vec3i(a, b, c) * BRICK
        return Cell(_face(grid.values, a, b, c), _face(grid.values, a + 1, b, c), lower, float(BRICK))
    near = _brick_face(grid.bricks, slot, i % BRICK, j % BRICK, k % BRICK) * grid.step
    far = _brick_face(grid.bricks, slot, i % BRICK + 1, j % BRICK, k % BRICK) * grid.step
    return Cell(near, far, wp.vec3i(i, j, k), 1.0)


@wp.func(inline=True)
def cell_around(grid: Grid, p: wp.vec3) -> Cell:
    return cell_at(grid, wp.vec3i(int(p[0]), int(p[1]), int(p[2])))


@wp.func
def place_in(cell: Cell, p: wp.vec3) -> wp.vec3:
    """From 0 to 1 along each axis of the cell."""
    return (p - wp.vec3(cell.lower)) / cell.side


@wp.func
def _bilinear(face: wp.vec4, y: float, z: float) -> float:
    return wp.lerp(wp.lerp(face[0], face[1], z), wp.lerp(face[2], face[3], z), y)


@wp.func
def value_in(cell: Cell, place: wp.vec3) -> float:
    return _bilinear(cell.near * (1.0 - place[0]) + cell.far * place[0], place[1], place[2])


@wp.func
def slope_in(cell: Cell, place: wp.vec3) -> wp.vec3:
    """The change of the value for each voxel along each axis."""
    face = cell.near * (1.0 - place[0]) + cell.far * place[0]
    x = _bilinear(cell.far - cell.near, place[1], place[2])
    y = wp.lerp(face[2] - face[0], face[3] - face[1], place[2])
    z = wp.lerp(face[1] - face[0], face[3] - face[2], place[1])
    return wp.vec3(x, y, z) / cell.side


@wp.func
def value_at(grid: Grid, p: wp.vec3) -> float:
    cell = cell_around(grid, p)
    return value_in(cell, place_in(cell, p))


@wp.func
def sample_at(grid: Grid, i: int, j: int, k: int) -> float:
    """Sample (i, j, k). One on a face between blocks is always read from the same side."""
    if grid.slots.shape[0] == 0:
        return grid.values[i, j, k]
    a = wp.min(i, grid.last[0] - 1) // BRICK
    b = wp.min(j, grid.last[1] - 1) // BRICK
    c = wp.min(k, grid.last[2] - 1) // BRICK
    slot = grid.slots[a, b, c]
    if slot < 0:
        return value_at(grid, wp.vec3(float(i), float(j), float(k)))
    return float(grid.bricks[slot, i - a * BRICK, j - b * BRICK, k - c * BRICK]) * grid.step
