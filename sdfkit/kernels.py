"""Device functions for your own Warp kernels.

    @wp.kernel
    def push_out(data: sdfkit.kernels.FieldData, positions: wp.array[wp.vec3]):
        i = wp.tid()
        d, normal = sdfkit.kernels.sample(data, positions[i])
        positions[i] -= normal * wp.min(d, 0.0)

    wp.launch(push_out, dim=len(positions), inputs=[field.to_warp(positions.device), positions])

Points are in the field's own frame and units, within its grid or outside it.
"""

import warp as wp

from sdfkit.field.data import FieldData
from sdfkit.field.data import evaluate as _evaluate
from sdfkit.field.data import to_voxels as _to_voxels

__all__ = ["FieldData", "distance", "sample"]


@wp.func
def _look_up(data: FieldData, p: wp.vec3) -> wp.vec4:
    foot = _evaluate(data, _to_voxels(data, p))
    return wp.vec4(foot.normal[0], foot.normal[1], foot.normal[2], foot.height * data.voxel_size)


@wp.func_grad(_look_up)
def _look_up_backward(data: FieldData, p: wp.vec3, adjoint: wp.vec4) -> None:
    """Warp would differentiate the search outside the grid, and get its loops wrong without a word."""
    wp.adjoint[p] += _evaluate(data, _to_voxels(data, p)).normal * adjoint[3]


@wp.func
def distance(data: FieldData, p: wp.vec3) -> float:
    """The signed distance at `p`. Under `wp.Tape` its derivative by `p` is the unit normal."""
    return _look_up(data, p)[3]


@wp.func
def sample(data: FieldData, p: wp.vec3) -> tuple[float, wp.vec3]:
    """The signed distance and the unit normal at `p`, in one look-up. Under `wp.Tape` the normal is a constant."""
    found = _look_up(data, p)
    return found[3], wp.vec3(found[0], found[1], found[2])
