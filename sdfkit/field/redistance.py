"""Turn any level set into true distances."""

import math

import numpy as np

from sdfkit.compute.memory import require_memory
from sdfkit.compute.workers import Workers
from sdfkit.eikonal.solve import unsigned_distances
from sdfkit.errors import FieldError
from sdfkit.field.contour import zero_surface
from sdfkit.field.densify import densify
from sdfkit.field.layouts import Dense, Samples
from sdfkit.mesh.tree import build_tree

_BYTES_PER_SAMPLE = 24  # what a dense bake may take


def redistance(workers: Workers, samples: Samples, voxel_size: float) -> Dense:
    """The distances to the zero surface of `samples`, with their signs."""
    require_memory(_BYTES_PER_SAMPLE * math.prod(samples.shape), "redistancing this field", "use a coarser grid")
    vertices, faces = zero_surface(workers, samples)
    # Where the solid runs out of the grid, the faces that close it are not part of the level set.
    within = np.all((vertices >= 0) & (vertices <= np.subtract(samples.shape, 1)), axis=1)
    triangles = vertices.astype(np.float32)[faces[within[faces].all(axis=1)]]
    if len(triangles) == 0:
        raise FieldError("cannot redistance a field that has no surface: its values must be of both signs")
    values = unsigned_distances(workers, build_tree(workers, triangles), samples.shape, solver="sweep").numpy()
    old = samples.values if isinstance(samples, Dense) else densify(samples)
    for plane, signs in zip(values, old, strict=True):
        # The floor keeps a sample's sign where rounding put a vertex on it.
        np.multiply(np.maximum(plane, 1e-6), np.sign(signs) * voxel_size, out=plane)
    return Dense(values)
