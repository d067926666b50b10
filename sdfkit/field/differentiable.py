"""Give distances their derivative under `wp.Tape`.

The query itself is not recorded, since Warp would differentiate its search loops wrongly. What the tape records is
the first-order expansion `d + n . (p - p0)` at `p0 = p`: its value is the distance, and its derivative the normal.
"""

from typing import Any

import warp as wp

from sdfkit.compute.kernel_cache import load_kernel

wp.set_module_options({"enable_backward": True})


@wp.kernel
def _expand(
    distances: wp.array[float],
    normals: wp.array[wp.vec3],
    points: wp.array[Any],
    constants: wp.array[Any],
    distances_out: wp.array[float],
) -> None:
    i = wp.tid()
    distances_out[i] = distances[i] + wp.dot(normals[i], wp.vec3(points[i] - constants[i]))


for _vector in (wp.vec3, wp.vec3d):  # declared here, so that the module is compiled once
    wp.overload(_expand, {"points": wp.array[_vector], "constants": wp.array[_vector]})


def differentiable(distances: Any, points: Any, normals: Any) -> Any:
    """A copy of `distances` that requires gradients, and whose derivative by `points` is `normals`."""
    device = points.device
    results = wp.empty(len(points), dtype=float, device=device, requires_grad=True)
    if len(points):
        constants = wp.array(
            ptr=points.ptr, dtype=points.dtype, shape=points.shape, strides=points.strides, device=device
        )
        load_kernel(_expand, device)
        wp.launch(_expand, len(points), [distances, normals, points, constants], [results], device=device)
    return results
