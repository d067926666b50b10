"""The surface cloud and the mass of a field's solid, which are found in voxels and scaled to the mesh's units."""

from typing import Any

from sdfkit.compute.workers import Workers
from sdfkit.field.cloud import Surface, sample_cloud
from sdfkit.field.mass import Mass, mass_of
from sdfkit.mesh.batches import Floats


def measure_solid(
    workers: Workers, triangles: Any, origin: Floats, voxel_size: float, points: int, seed: int
) -> tuple[Surface, Mass]:
    """`triangles` bound the solid, and are in voxels from `origin`."""
    cloud, mass = sample_cloud(workers, triangles, points, seed), mass_of(workers, triangles)
    return (
        Surface(origin + voxel_size * cloud.points, cloud.normals.copy(), voxel_size**2 * cloud.areas),
        Mass(voxel_size**3 * mass.volume, origin + voxel_size * mass.center, voxel_size**5 * mass.inertia),
    )
