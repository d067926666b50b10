"""Two other ways to bake on a GPU. Each starts from the mesh's arrays on the host, at the voxel size of a field."""

import numpy as np
import warp as wp

import sdfkit

wp.set_module_options({"enable_backward": False})


@wp.kernel
def _query_each_sample(mesh: wp.uint64, origin: wp.vec3, voxel_size: float, values: wp.array3d[float]):
    i, j, k = wp.tid()
    p = origin + voxel_size * wp.vec3(float(i), float(j), float(k))
    hit = wp.mesh_query_point_sign_winding_number(mesh, p, 1.0e30)
    values[i, j, k] = hit.sign * wp.length(p - wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v))


def with_mesh_queries(vertices: np.ndarray, faces: np.ndarray, like: sdfkit.Field, device: str) -> wp.array:
    """The dense grid of `like`, from one of Warp's mesh queries for each sample, signed by the winding number."""
    points, indices = wp.array(vertices, wp.vec3, device=device), wp.array(faces.ravel(), int, device=device)
    mesh = wp.Mesh(points, indices, support_winding_number=True)
    values = wp.empty(like.shape, float, device=device)
    wp.launch(_query_each_sample, like.shape, [mesh.id, wp.vec3(*like.origin), like.voxel_size, values], device=device)
    wp.synchronize_device(device)  # before the mesh is freed
    return values


def with_newton(vertices: np.ndarray, faces: np.ndarray, like: sdfkit.Field, device: str) -> object:
    """Newton's sparse field, with a narrow band as wide as the reach of `like`. It needs CUDA."""
    import newton

    mesh = newton.Mesh(vertices, faces.ravel(), compute_inertia=False)
    return mesh.build_sdf(
        device=device,
        target_voxel_size=like.voxel_size,
        margin=like.reach,
        narrow_band_range=(-like.reach, like.reach),
        edge_lower_angle_threshold_rad=-1.0,  # leaves its contact edges unsimplified, which saves it time
    )
