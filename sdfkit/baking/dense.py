"""The dense layout: the eikonal solve on the whole grid, with the vote's signs."""

from typing import Any

import numpy as np
import warp as wp

from sdfkit.baking.body import Body
from sdfkit.baking.plan import Plan
from sdfkit.baking.signs import OUTSIDE, Signs, inside_bits, row_signs
from sdfkit.compute.lanes import KERNEL_OPTIONS, multiply_row, shape_of, unravel
from sdfkit.compute.workers import Workers
from sdfkit.eikonal.band import BAND, BRICK
from sdfkit.eikonal.solve import unsigned_distances
from sdfkit.field.layouts import Dense

wp.set_module_options(KERNEL_OPTIONS)


@wp.kernel
def _negate_inside(start: int, signs: Signs, values: wp.array3d[float]) -> None:
    brick = unravel(start + wp.tid(), shape_of(signs.slots))
    if signs.slots[brick[0], brick[1], brick[2]] == OUTSIDE:
        return
    bits = inside_bits(signs, brick)
    first = brick * BRICK
    for x in range(wp.min(BRICK, values.shape[0] - first[0])):
        for y in range(wp.min(BRICK, values.shape[1] - first[1])):
            multiply_row(values, first[0] + x, first[1] + y, first[2], row_signs(bits[x], y))


def bake_dense(workers: Workers, body: Body, plan: Plan, solver: str) -> Dense:
    values: Any = None
    if body.boundary is not None and body.signs is not None:
        solid = unsigned_distances(workers, body.boundary, plan.shape, solver, plan.voxel_size)
        workers.run(_negate_inside, body.signs.slots.size, body.signs, solid, grain=256)
        values = solid.numpy()
    if body.sheets is not None:
        shell = unsigned_distances(
            workers, body.sheets, plan.shape, solver, plan.voxel_size, BAND + body.radius
        ).numpy()
        shell -= body.radius * plan.voxel_size
        values = shell if values is None else np.minimum(values, shell, out=values)
    return Dense(values)
