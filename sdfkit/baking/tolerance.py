"""Choose the voxel size for a tolerance: bake, measure the surface error, and refine."""

import math
from collections.abc import Callable

from sdfkit.baking.pipeline import Pass

# A trilinear look-up of exact distances errs by at most the way from a cell's centre to its corners. This allows for
# the sparse layout's rounding too.
_WORST_ERROR = 3.0**0.5 / 2 + 0.005  # voxels
_MARGIN = 1.15  # on a measured error, for the peaks between the points at which it was read
_AIM = 0.85  # of what would just pass: errors at creases vary with their place in the grid


def refine(bake_at: Callable[[float], Pass], coarsest: float, tolerance: float) -> Pass:
    """The first pass, from the voxel size `coarsest` down, whose error is within `tolerance`."""
    certain = tolerance / _WORST_ERROR
    result = bake_at(coarsest)
    order = (
        2.0  # the error falls with the square of the voxel size on a smooth surface, and in step with it at a crease
    )
    while result.error * _MARGIN > tolerance and result.plan.voxel_size > certain:
        size, error = result.plan.voxel_size, result.error
        del result  # before the next, larger one is made
        result = bake_at(max(size * (_AIM * tolerance / (error * _MARGIN)) ** (1 / order), certain))
        if result.error > 0:
            order = min(max(math.log(error / result.error) / math.log(size / result.plan.voxel_size), 1.0), 2.0)
    return result
