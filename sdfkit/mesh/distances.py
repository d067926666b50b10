"""Exact distances from an array of points to the triangles of a tree."""

from typing import Any

import warp as wp

from sdfkit.compute.lanes import KERNEL_OPTIONS, LANES, gather_packet
from sdfkit.compute.workers import Workers
from sdfkit.mesh.closest import none_within, search
from sdfkit.mesh.tree import Tree, TreeData

wp.set_module_options(KERNEL_OPTIONS)


@wp.kernel
def _search_points(
    start: int, tree: TreeData, points: wp.array[wp.vec3], limit: float, distances_out: wp.array[float]
) -> None:
    first = (start + wp.tid()) * LANES
    squares = search(tree, gather_packet(points, first), none_within(limit)).distance_sq
    for lane in range(LANES):
        if first + lane < points.shape[0]:
            distances_out[first + lane] = wp.sqrt(squares[lane])


def distances_to(workers: Workers, tree: Tree, points: Any, limit: float = wp.inf) -> Any:
    """The distance of each point, or `limit` if that is less. It is fastest if points in a row are neighbours."""
    distances = workers.empty(len(points), wp.float32)
    workers.run(_search_points, -(-len(points) // LANES), tree.data, points, limit, distances, grain=32)
    return distances
