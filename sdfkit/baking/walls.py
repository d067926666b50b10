"""Find walls, gaps and parts that are too thin for the grid, by rays along the surface's normals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import warp as wp

from sdfkit.baking.signs import Signs, is_inside
from sdfkit.compute.lanes import KERNEL_OPTIONS, LANES, corner, unravel
from sdfkit.compute.workers import Workers
from sdfkit.field.cloud import sample_cloud
from sdfkit.mesh.facet import facet_distance_sq
from sdfkit.mesh.tree import Stack, Tree, TreeData, meets_ray, nearer_child

wp.set_module_options(KERNEL_OPTIONS)

# Every sharp edge is thin if one goes close enough to it. Two faces make a wall, or a gap, only if the cosine between
# their normals is below this: they are then within 26 degrees of parallel.
_FACING = -0.9
_TOUCHING = 2.0e-3  # voxels: a hit so near is the ray's own triangle, or a neighbour in the same plane
_RAYS = 2048  # spread over the surface by area
_FEW = 4  # rays: so few find a fold in a scan, or the tip of a wedge
_LOST = 3  # voxels: a piece of surface is lost if no sample this near is inside, or none is outside

Floats = npt.NDArray[np.float64]


@dataclass(frozen=True)
class Thin:
    share: float  # of the surface; 0 if it is too little to tell
    width: float  # all but that little is at least this wide


@dataclass(frozen=True)
class Walls:
    """Lengths are in voxels; inf stands for "none found"."""

    thinnest: float
    thin: Thin  # walls under a voxel
    narrow: Thin  # gaps under a voxel
    lost: float  # the thickness of the pieces that left no trace in the signs


@wp.func
def _cast(tree: TreeData, origin: wp.vec3, direction: wp.vec3, limit: float) -> wp.vec2:
    """The distance to the first triangle, or inf past `limit`; and the cosine between its normal and the ray."""
    inverse = wp.vec3()
    for axis in range(3):
        inverse[axis] = 1.0 / wp.where(wp.abs(direction[axis]) < 1.0e-12, 1.0e-12, direction[axis])
    best = wp.vec2(limit, 0.0)
    stack = Stack()
    depth = int(1)
    while depth > 0:
        depth -= 1
        node = tree.nodes[stack[depth]]
        if not meets_ray(node, origin, inverse, _TOUCHING, best[0]):
            continue
        if node.count < 0:
            stack[depth + 1] = nearer_child(node, origin)
            stack[depth] = stack[depth + 1] ^ 1
            depth += 2
            continue
        for index in range(node.first, node.first + node.count):
            facet = tree.facets[index]
            cosine = wp.dot(facet.normal, direction)
            distance = wp.dot(facet.origin - origin, facet.normal) / cosine
            if distance > _TOUCHING and distance < best[0]:
                hit = origin + direction * distance
                if facet_distance_sq(facet, hit[0], hit[1], hit[2]) < _TOUCHING * _TOUCHING:
                    best = wp.vec2(distance, cosine)
    return wp.vec2(wp.where(best[0] < limit, best[0], wp.inf), best[1])


@wp.kernel
def _cast_rays(
    start: int,
    tree: TreeData,
    origins: wp.array[wp.vec3],
    directions: wp.array[wp.vec3],
    limit: float,
    hits_out: wp.array[wp.vec2],
) -> None:
    i = start + wp.tid()
    hits_out[i] = _cast(tree, origins[i], directions[i], limit)


@wp.func
def _has_both_signs(signs: Signs, shape: wp.vec3i, first: wp.vec3i, side: int) -> bool:
    seen = int(0)
    for number in range(side * side * side):
        sample = first + unravel(number, wp.vec3i(side))
        if wp.min(sample) < 0 or wp.max(sample - shape) >= 0:
            seen |= 1
        else:
            seen |= wp.where(is_inside(signs, sample), 2, 1)
        if seen == 3:
            return True
    return False


@wp.kernel
def _find_lost(start: int, tree: TreeData, signs: Signs, shape: wp.vec3i, lost_out: wp.array[bool]) -> None:
    i = start + wp.tid()
    triangle = tree.triangles[i]
    centre = (triangle[0] + triangle[1] + triangle[2]) / 3.0
    cell = wp.vec3i(int(centre[0]), int(centre[1]), int(centre[2]))
    seen = int(0)
    for lane in range(LANES):
        seen |= wp.where(is_inside(signs, wp.min(cell + corner(lane), shape - wp.vec3i(1))), 2, 1)
    lost_out[i] = seen != 3 and not _has_both_signs(signs, shape, cell - wp.vec3i(_LOST - 1), 2 * _LOST)


def _hits(workers: Workers, tree: Tree, origins: Floats, directions: Floats, limit: float) -> Floats:
    hits = workers.empty(len(origins), wp.vec2)
    rays = workers.array(origins, wp.vec3), workers.array(directions, wp.vec3)
    workers.run(_cast_rays, len(origins), tree.data, *rays, limit, hits, grain=128)
    return hits.numpy().reshape(-1, 2)


def wall_thicknesses(workers: Workers, tree: Tree, points: Floats, normals: Floats, limit: float = np.inf) -> Floats:
    """From each point of the surface to the far side of its wall; inf if it has none within `limit`."""
    distances, cosines = _hits(workers, tree, points, -normals, limit).T
    return np.where(-cosines < _FACING, distances, np.inf)


def lost_triangles(workers: Workers, boundary: Tree, signs: Signs, shape: tuple[int, ...]) -> npt.NDArray[Any]:
    """Those with no change of sign near them. Rays that are spread by area would miss a small part."""
    lost = workers.empty(len(boundary.order), wp.bool)
    workers.run(_find_lost, len(lost), boundary.data, signs, wp.vec3i(*shape), lost)
    return boundary.data.triangles.numpy()[lost.numpy()]


def _thin(widths: Floats) -> Thin:
    under = np.sort(widths[widths < 1.0])
    return Thin(len(under) / len(widths), float(under[_FEW])) if len(under) > _FEW else Thin(0.0, np.inf)


def measure_walls(workers: Workers, boundary: Tree, signs: Signs, shape: tuple[int, ...]) -> Walls:
    cloud = sample_cloud(boundary.data.triangles.numpy(), _RAYS, 0)
    walls = wall_thicknesses(workers, boundary, cloud.points, cloud.normals)
    distances, cosines = _hits(workers, boundary, cloud.points, cloud.normals, 1.0).T
    gaps = np.where(cosines < _FACING, distances, np.inf)

    traces = sample_cloud(lost_triangles(workers, boundary, signs, shape), _RAYS, 0)
    inwards, outwards = (_hits(workers, boundary, traces.points, way * traces.normals, 1.0)[:, 0] for way in (-1, 1))
    across = np.minimum(inwards, outwards)
    # A piece may taper to nothing, so its thickness is taken as that of its thinner quarter.
    lost = float(np.quantile(np.minimum(across, 1.0), 0.25)) if len(across) else np.inf
    thinnest = min(walls.min(initial=np.inf), lost if (inwards <= outwards).any() else np.inf)
    return Walls(float(thinnest), _thin(walls), _thin(gaps), lost)
