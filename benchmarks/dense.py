"""A whole default bake from arrays, dense at 256, beside MeshLib and Open3D on the same grid and the same cores."""

import numpy as np
import open3d
import warp as wp
from meshlib import mrmeshnumpy, mrmeshpy

import sdfkit
from common import THREE, arrays, table, timed

RESOLUTION = 256


def with_meshlib(vertices: np.ndarray, faces: np.ndarray, field: sdfkit.Field) -> mrmeshpy.SimpleVolumeMinMax:
    parameters = mrmeshpy.MeshToDistanceVolumeParams()
    parameters.vol.origin = mrmeshpy.Vector3f(*(field.origin - field.voxel_size / 2))  # it samples voxels' centres
    parameters.vol.voxelSize = mrmeshpy.Vector3f(*[field.voxel_size] * 3)
    parameters.vol.dimensions = mrmeshpy.Vector3i(*field.shape)
    return mrmeshpy.meshToDistanceVolume(mrmeshnumpy.meshFromFacesVerts(faces, vertices), parameters)


def with_open3d(vertices: np.ndarray, faces: np.ndarray, points: np.ndarray) -> np.ndarray:
    scene = open3d.t.geometry.RaycastingScene()
    scene.add_triangles(vertices.astype(np.float32), faces.astype(np.uint32))
    return scene.compute_signed_distance(points).numpy()


def row(name: str, devices: list[str]) -> list[object]:
    vertices, faces = arrays(name)
    ours = []
    for device in devices:
        field = sdfkit.bake((vertices, faces), resolution=RESOLUTION, device=device)  # compiles, if need be
        ours.append(timed(lambda on=device: sdfkit.bake((vertices, faces), resolution=RESOLUTION, device=on), 9)[0])
    points = (field.origin + field.voxel_size * np.moveaxis(np.indices(field.shape), 0, -1)).astype(np.float32)
    meshlib_seconds, volume = timed(lambda: with_meshlib(vertices, faces, field))
    open3d_seconds, values = timed(lambda: with_open3d(vertices, faces, points))
    # That all three did the same work. Signs are left out: the peers have no closures for the bunny's holes.
    differences = [
        np.abs(np.abs(theirs) - np.abs(field.to_dense())).mean() / field.voxel_size
        for theirs in (mrmeshnumpy.getNumpy3Darray(volume), values)
    ]
    factor = min(meshlib_seconds, open3d_seconds) / ours[0]
    return [name, f"{values.size:,}", *ours, meshlib_seconds, open3d_seconds, f"{factor:.0f}", max(differences)]


if __name__ == "__main__":
    sdfkit.bake(arrays(THREE[1]), resolution=32)  # starts Warp
    present = [str(device) for device in wp.get_devices()]
    ours = [f"sdfkit on {device} (s)" for device in present]
    columns = ["Mesh", "Samples", *ours, "MeshLib (s)", "Open3D (s)", "Times faster", "Mean difference (voxels)"]
    table(f"Dense at {RESOLUTION}", columns, (row(name, present) for name in THREE))
