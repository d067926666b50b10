"""Device functions that walk from a point to the nearest point of the zero surface. All lengths are in voxels."""

import warp as wp

from sdfkit.field.lookup import Grid, cell_around, place_in, slope_in, value_in

_DESCENTS = 8  # steps along the surface; each takes two look-ups
_SETTLED = 0.02  # voxels: a shorter step is not worth its look-ups
_CREASE = 0.3  # the sine of the angle between two normals that tells of an edge between them
_FLAT = 1.0e-6  # a slope below this is rounding noise, and has no direction


@wp.struct
class Foot:
    """A point close to the surface."""

    point: wp.vec3
    normal: wp.vec3
    height: float  # the field's value there


@wp.func
def clamp_to(grid: Grid, p: wp.vec3) -> wp.vec3:
    return wp.min(wp.max(p, wp.vec3(0.0)), wp.vec3(grid.last))


@wp.func
def unit(vector: wp.vec3, otherwise: wp.vec3) -> wp.vec3:
    length = wp.length(vector)
    if length > _FLAT:
        return vector / length
    return otherwise


@wp.func
def read(grid: Grid, voxel_size: float, p: wp.vec3) -> Foot:
    """The value and the unit gradient at a point within the grid."""
    cell = cell_around(grid, p)
    place = place_in(cell, p)
    slope = slope_in(cell, place) / voxel_size
    if wp.length_sq(slope) <= _FLAT * _FLAT:  # on a ridge the two sides cancel: take one of them
        slope = slope_in(cell, wp.vec3(0.0)) / voxel_size
    return Foot(p, unit(slope, wp.vec3(0.0, 0.0, 1.0)), value_in(cell, place) / voxel_size)


@wp.func(inline=False)
def probe(grid: Grid, voxel_size: float, p: wp.vec3) -> Foot:
    """`read` at the nearest point of the grid. Searches call it from many places: copies would be slow to compile."""
    return read(grid, voxel_size, clamp_to(grid, p))


@wp.func
def below(foot: Foot) -> wp.vec3:
    """Where the surface is, going by one look-up."""
    return foot.point - foot.normal * foot.height


@wp.func
def drop(grid: Grid, voxel_size: float, foot: Foot) -> Foot:
    """One Newton step towards the surface."""
    return probe(grid, voxel_size, below(foot))


@wp.func
def way_through(foot: Foot, p: wp.vec3) -> float:
    """The length of the way from `p` to the surface through `foot`. The true distance is no longer."""
    return wp.length(p - foot.point) + wp.abs(foot.height)


@wp.func
def _pull(foot: Foot, p: wp.vec3, crease: wp.vec3) -> wp.vec3:
    """The part of the way to `p` that runs along `crease`, or if that is zero, along the surface."""
    offset = p - foot.point
    if wp.length_sq(crease) > 0.0:
        return crease * wp.dot(offset, crease)
    return offset - foot.normal * wp.dot(offset, foot.normal)


@wp.func
def descend(grid: Grid, voxel_size: float, p: wp.vec3, start: Foot, stride: float) -> Foot:
    """Slide along the surface to where it is nearest to `p`. The first step is no longer than `stride`.

    Steepest descent alone zigzags across an edge, so a step that turns the normal is followed by one along the edge.
    """
    best = Foot(start.point, start.normal, start.height)
    crease = wp.vec3(0.0)
    longest = wp.vec2(stride)  # the next step down the slope, and the next along a crease
    steps = int(0)
    while steps < _DESCENTS:  # not `for`, which users' modules would unroll
        steps += 1
        kind = wp.where(wp.length_sq(crease) > 0.0, 1, 0)
        pull = _pull(best, p, crease)
        remaining = wp.length(pull)
        length = wp.min(remaining, longest[kind])
        if length < _SETTLED:
            if kind == 0:
                break
            crease = wp.vec3(0.0)
            continue
        heading = pull / remaining
        trial = drop(grid, voxel_size, probe(grid, voxel_size, best.point + heading * length))
        turn = wp.cross(best.normal, trial.normal)
        # How much of the pull the step used up tells the curvature, and so the right length for the next one.
        new_pull = _pull(trial, p, crease)
        rate = length / wp.max(remaining - wp.dot(new_pull, heading), _FLAT)
        if way_through(trial, p) < way_through(best, p):
            best = trial
            longest[kind] = wp.min(wp.length(new_pull) * rate, 2.0 * length)
        else:
            longest[kind] = wp.clamp(remaining * rate, 0.2 * length, 0.5 * length)
        crease = wp.vec3(0.0)
        if kind == 0 and wp.length(turn) > _CREASE:
            crease = wp.normalize(turn)
    return best
