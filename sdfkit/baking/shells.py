"""Shells: the sheets that give a solid's thin walls a least thickness, and the error of a shell's surface."""

import numpy as np
import numpy.typing as npt
import warp as wp

from sdfkit.baking.body import Body
from sdfkit.baking.walls import wall_thicknesses
from sdfkit.compute.lanes import KERNEL_OPTIONS, LANES, Lanes, gather_packet
from sdfkit.compute.workers import Workers
from sdfkit.mesh.batches import Floats, area_vectors
from sdfkit.mesh.closest import none_within, search
from sdfkit.mesh.repair.arrays import centroids, norm, unit
from sdfkit.mesh.tree import Tree, TreeData

wp.set_module_options(KERNEL_OPTIONS)

_MOST_PROBES = 100_000  # triangles


def _bisect(triangles: Floats, longest: float) -> Floats:
    """Halve each triangle's longest edge until none is longer than `longest`."""
    done = [triangles[:0]]
    while len(triangles):
        lengths = norm(np.roll(triangles, -1, axis=1) - triangles)
        long = lengths.max(axis=1) > longest
        done.append(triangles[~long])
        order = (lengths[long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(triangles[long], order[:, :, None], axis=1).transpose(1, 0, 2)
        triangles = np.concatenate([np.stack([a, (a + b) / 2, c], axis=1), np.stack([(a + b) / 2, b, c], axis=1)])
    return np.concatenate(done)


def cores_to_grow(workers: Workers, boundary: Tree, lost: Floats, thickness: float) -> Floats:
    """Triangles halfway through every wall thinner than `thickness`, and the `lost` ones that are on no such wall."""

    def pieces_of(triangles: Floats) -> tuple[Floats, Floats, Floats]:
        pieces = _bisect(triangles.astype(np.float64), max(thickness, 2.0))
        normals = unit(area_vectors(pieces))
        return pieces, normals, wall_thicknesses(workers, boundary, centroids(pieces), normals, thickness)

    pieces, normals, walls = pieces_of(boundary.data.triangles.numpy())
    thin = walls < thickness
    middles = np.maximum(pieces[thin] - (normals[thin] * walls[thin, None] / 2)[:, None], 0.0)
    specks, _, walls = pieces_of(lost)
    return np.concatenate([middles, specks[walls >= thickness]])


@wp.kernel
def _search_points(start: int, tree: TreeData, points: wp.array[wp.vec3], squares_out: wp.array[Lanes]) -> None:
    i = start + wp.tid()
    squares_out[i] = search(tree, gather_packet(points, i * LANES), none_within(wp.inf)).distance_sq


def shell_error(workers: Workers, body: Body, surface: npt.NDArray[np.float32]) -> float:
    """In voxels: how far the triangles of the field's zero `surface` are from the body's true one, at most."""
    some = surface[:: len(surface) // _MOST_PROBES + 1]
    points = workers.array(np.stack([some[:, 0], centroids(some)], axis=1).reshape(-1, 3), wp.vec3)
    errors = np.full(len(points), np.inf)
    for tree, radius in ((body.boundary, 0.0), (body.sheets, body.radius)):
        if tree is not None:
            squares = workers.empty(-(-len(points) // LANES), Lanes)
            workers.run(_search_points, len(squares), tree.data, points, squares, grain=32)
            errors = np.minimum(errors, np.abs(np.sqrt(squares.numpy().reshape(-1)[: len(points)]) - radius))
    return float(errors.max(initial=0.0))
