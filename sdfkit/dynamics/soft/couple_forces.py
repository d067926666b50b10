"""Forces between two bodies, where the points of each one's cloud lie in the other's shape.

A point of area a at depth d carries a pressure that grows as d^3, scaled so that the couple stores the energy
U = 0.476 E* sqrt(sum of a d^4). That is Hertz's law for a ball, and within 3% of Sneddon's for a cone and 16% of
a flat punch's. It does not depend on the number of points, and its forces derive from an energy, so they add none.

In these terms a couple is one linear spring, pressed by s = (sum of a d^4 / A)^(1/4), where A is the area of a
typical contact. A point bears the share ds/dd of its force and of its dashpot, and has its own friction.
"""

import math

import warp as wp

from sdfkit.collide.couples import SECOND, Couple, CoupleData, is_ball, is_due, surface_speed, thickness_of
from sdfkit.collide.points import has_crossed
from sdfkit.collide.space import Pose, in_frame, offset_from, velocity_at
from sdfkit.compute.atomics import raise_peak
from sdfkit.compute.crew import Job, first_span, next_span
from sdfkit.compute.lanes import KERNEL_OPTIONS, join, larger, larger4, natural, packed, smaller, xyz
from sdfkit.dynamics.soft.history import HistoryData, forget, note
from sdfkit.dynamics.soft.law import (
    CHOSEN,
    HERTZ,
    Bulk,
    Meeting,
    ball_force,
    dashpot,
    grip_of,
    keep_firmness,
    linear_spring,
    overlap_in_step,
    push_and_rub,
    resist_rolling,
    settling_torque,
)
from sdfkit.dynamics.soft.peaks import publish, worst_of
from sdfkit.dynamics.soft.state import BODY_CLOSING, SPOTS_DUE, Load, State, inverse_mass_along, mix_of
from sdfkit.dynamics.soft.wall_forces import curvature_radius, meet_shape
from sdfkit.dynamics.state import Record
from sdfkit.shapes.distance import MESH, measure_inline

wp.set_module_options(KERNEL_OPTIONS)

PUNCH = 2 * (8 / 15) / math.sqrt(2 * math.pi / 5)  # a couple's stiffness is this times E* sqrt(A)
_TRUST = 0.8  # of the gap that a field reads: a point is not looked at again until it may have gone so far
_SHALLOWEST = 1.0e-8  # of the thickness: float32 holds the fourth power of no less


@wp.struct
class Touch:
    """A point of a couple that overlaps."""

    meeting: Meeting
    place: wp.vec3  # from the centre of the first body's bounds
    weight: float  # a d^3, in units of the typical area and the thickness
    previous: int  # the spot that touched before it, or -1


@wp.struct
class Touches:
    touches: wp.array[Touch]  # one for each spot


@wp.struct
class _Outcome:
    """Torques are about the centre of the first body's bounds."""

    force: wp.vec3
    torque: wp.vec3
    stiffness: float
    firmness: float
    worst: wp.vec4


@wp.struct
class _Patch:
    last: int  # of the spots that touch, or -1
    fourth: float  # the sum of a d^4
    third: float
    force: wp.vec3  # of the pressure, in the units of `third`
    torque: wp.vec3
    closing: float  # the mean, in the same units
    fastest: float  # closing speed of any point


@wp.func(inline=True)
def _push_ball(state: State, data: CoupleData, history: HistoryData, couple: Couple, offset: wp.vec3d) -> _Outcome:
    beat = state.beat[0]
    a = state.poses[couple.first]
    b = state.poses[couple.second]
    one = state.inertias[couple.first]
    other = state.inertias[couple.second]
    mix = mix_of(state, one.surface, other.surface)
    relative = a.velocity - velocity_at(b, wp.vec3(offset))
    outcome = _Outcome()
    worst = wp.vec4(0.0)
    for k in range(couple.begin, couple.end):
        meeting = meet_shape(data.shapes, b, beat, offset, a.radius, relative, data.spots, k)
        worst[0] = larger(worst[0], meeting.closing / a.radius)
        if meeting.share == 0.0:
            forget(history, beat, k)
            continue
        lever = meeting.normal * (0.5 * meeting.depth - a.radius)
        meeting.velocity = relative + wp.cross(a.spin - b.spin, lever)
        arm = wp.vec3(offset) + other.arm + lever
        inverse_mass = one.inverse_mass + inverse_mass_along(other, meeting.normal, wp.cross(arm, meeting.normal))
        radius = curvature_radius(data.shapes, b, a.radius)
        bulk = Bulk(1.0 / inverse_mass, radius, a.radius, wp.inf)
        answer = ball_force(mix, beat, beat.bodies, meeting, bulk, history.springs[k])
        outcome.force += answer.force
        outcome.torque += wp.cross(lever, answer.force)
        outcome.torque += resist_rolling(
            mix, beat, history.rolls, k, a.spin - b.spin, smaller(radius, a.radius), answer.grip
        )
        outcome.stiffness += answer.stiffness
        share = meeting.depth / a.radius
        worst = worst_of(worst, mix, answer, inverse_mass, share)
        if beat.dt > 0.0:
            history.springs[k] = answer.memory
        else:
            point = a.center + wp.vec3d(lever)
            note(
                state,
                Record(
                    point, -1 - couple.first, -1 - couple.second, k, meeting.normal, answer.force, meeting.depth, share
                ),
            )
    outcome.worst = worst
    return outcome


@wp.func
def _typical_area(data: CoupleData, a: Pose, b: Pose) -> float:
    return smaller(data.shapes[a.shape].patch_area, data.shapes[b.shape].patch_area)


@wp.func(inline=True)
def _find_patch(
    state: State, data: CoupleData, history: HistoryData, touches: wp.array[Touch], couple: Couple, offset: wp.vec3d
) -> _Patch:
    """Sample the points that are due, and chain those that overlap."""
    beat = state.beat[0]
    a = state.poses[couple.first]
    b = state.poses[couple.second]
    relative = a.velocity - velocity_at(b, wp.vec3(offset))
    per_thickness = 1.0 / thickness_of(data.shapes, a, b)
    patch = _Patch()
    patch.last = -1
    k = natural(couple.begin)
    for side in range(2):
        while k < couple.end and data.spots[k].mark > couple.odometer:
            k += 1
        if k == couple.end or (side == 0 and data.spots[k].feature >= SECOND):
            continue
        own = state.poses[wp.where(side == 0, couple.first, couple.second)]
        other = state.poses[wp.where(side == 0, couple.second, couple.first)]
        own_rotation = wp.mat33(own.rotation)
        other_rotation = wp.mat33(other.rotation)
        turn = wp.transpose(other_rotation) * own_rotation
        shift = in_frame(data.shapes, other, offset * wp.float64(1 - 2 * side))
        origin = wp.vec3(offset) * float(-side)
        first_point = data.shapes[own.shape].first_point - side * SECOND
        on_mesh = data.shapes[other.shape].kind == MESH
        # The two clouds are one sample of the contact, so the finer one counts for more.
        scale = 1.0 / _typical_area(data, a, b)
        coarseness = data.shapes[other.shape].point_area
        if coarseness > 0.0:
            scale *= coarseness / (coarseness + data.shapes[own.shape].point_area)

        while k < couple.end and (side == 1 or data.spots[k].feature < SECOND):
            spot = natural(k)
            k += 1
            if data.spots[spot].mark > couple.odometer:
                continue
            point = data.points[natural(first_point + data.spots[spot].feature)]
            p = xyz(point)
            found = measure_inline(data.shapes, other.shape, turn * p + shift)
            if on_mesh and has_crossed(data.shapes, own.shape, p, join(xyz(found) * turn, found[3])):
                found = -found
            normal = other_rotation * xyz(found) * float(1 - 2 * side)
            place = own_rotation * p + origin
            velocity = relative + wp.cross(a.spin - b.spin, place)
            closing = -wp.dot(velocity, normal)
            patch.fastest = larger(patch.fastest, closing)
            step = overlap_in_step(-found[3], closing, beat.dt)
            if step[0] > 0.0 and step[0] < 1.0 and not on_mesh:
                # A point that skims past an edge never gets as deep as its normal foretells: look where it would be.
                ahead = velocity * (float(1 - 2 * side) * (step[1] + found[3]) / closing)
                there = measure_inline(data.shapes, other.shape, turn * p + shift + ahead * other_rotation)
                if -there[3] < 0.5 * step[1]:
                    normal = other_rotation * xyz(there) * float(1 - 2 * side)
                    closing = -wp.dot(velocity, normal)
                    step[1] = larger(-there[3], 0.0)
            depth = step[1] * per_thickness
            if depth < _SHALLOWEST:
                forget(history, beat, spot)
                if beat.dt > 0.0:
                    data.spots[spot].mark = couple.odometer + _TRUST * found[3] - wp.abs(closing) * beat.dt
                continue
            weight = point[3] * scale * depth * depth * depth
            touches[spot] = Touch(Meeting(normal, velocity, closing, step[0], step[1]), place, weight, patch.last)
            patch.last = spot
            patch.fourth += weight * depth
            patch.third += weight
            patch.force += normal * weight
            patch.torque += wp.cross(place, normal) * weight
            patch.closing += closing * weight
    return patch


@wp.func(inline=True)
def _push_patch(
    state: State, data: CoupleData, history: HistoryData, touches: wp.array[Touch], couple: Couple, offset: wp.vec3d
) -> _Outcome:
    beat = state.beat[0]
    a = state.poses[couple.first]
    b = state.poses[couple.second]
    thickness = thickness_of(data.shapes, a, b)
    patch = _find_patch(state, data, history, touches, couple, offset)
    outcome = _Outcome()
    worst = wp.vec4(patch.fastest / thickness, 0.0, 0.0, 0.0)
    if patch.last < 0:
        outcome.worst = worst
        return outcome

    one = state.inertias[couple.first]
    other = state.inertias[couple.second]
    mix = mix_of(state, one.surface, other.surface)
    pressed = wp.sqrt(wp.sqrt(larger(patch.fourth, 1.0e-37)))
    per_weight = 1.0 / (pressed * pressed * pressed)
    spread = patch.third * per_weight  # the sum of the shares: 1 for a typical contact, and more for a broad one
    depth = pressed * thickness
    closing = patch.closing / patch.third
    firmness = float(1.0)
    spring = linear_spring(mix.stiffness, depth, wp.inf)
    if mix.kind == HERTZ:
        spring = linear_spring(PUNCH * mix.stiffness * wp.sqrt(_typical_area(data, a, b)), depth, wp.inf)
    elif mix.kind == CHOSEN:
        firmness = keep_firmness(beat.bodies, couple.firmness, depth, thickness, spread * patch.fastest * beat.span)
        stiffness = wp.abs(firmness) / (one.inverse_mass + other.inverse_mass)
        spring = linear_spring(stiffness, depth, beat.bodies.hardening * thickness)

    along = patch.force / patch.third
    about = patch.torque / patch.third
    inverse_mass = inverse_mass_along(one, along, about + wp.cross(one.arm, along))
    inverse_mass += inverse_mass_along(other, along, about + wp.cross(other.arm + wp.vec3(offset), along))
    inverse_mass = larger(inverse_mass, one.inverse_mass + other.inverse_mass)  # in a groove the normals cancel
    damping = dashpot(mix, spring.damped, 1.0 / inverse_mass, beat.dt * spread)

    secants = float(0.0)
    k = int(patch.last)
    while k >= 0:
        k = natural(k)
        touch = touches[k]
        share = touch.weight * per_weight
        secant = spring.force * share / touch.meeting.depth
        secants += secant
        shear = secant * mix.shear
        force, stretch, push = push_and_rub(
            mix, beat, touch.meeting, spring.force * share, shear, damping * share, history.springs[k]
        )
        grip = grip_of(shear, damping * share, push, history.springs[k])
        outcome.force += force
        outcome.torque += wp.cross(touch.place, force)
        outcome.torque += resist_rolling(mix, beat, history.rolls, k, a.spin - b.spin, thickness, grip)
        sunk = 0.5 * touch.meeting.depth / thickness
        worst[2] = larger(worst[2], sunk)
        if beat.dt > 0.0:
            history.springs[k] = join(stretch, 1.0)
        else:
            point = a.center + wp.vec3d(touch.place)
            normal = touch.meeting.normal
            note(
                state, Record(point, -1 - couple.first, -1 - couple.second, k, normal, force, touch.meeting.depth, sunk)
            )
        k = touch.previous

    # An impact needs its full number of steps. A contact at rest needs only stability, which its bodies see to.
    stiffness = spring.tangent * spread * spread
    if closing * closing * spread * spread > 0.1 * stiffness * inverse_mass * depth * depth:
        worst[1] = stiffness * inverse_mass
    if mix.kind == CHOSEN and firmness > 0.0:
        worst[3] = worst[2]
        load = wp.length(outcome.force)
        outcome.torque += settling_torque(
            a.spin - b.spin, load, damping, 1.0 / inverse_mass, thickness, 2.0 * worst[2] * thickness
        )
    outcome.stiffness = larger(stiffness, 3.0 * secants)
    outcome.firmness = firmness
    outcome.worst = worst
    return outcome


@wp.kernel
def push_couples(
    job: Job,
    cell: wp.array[State],
    couple_cell: wp.array[CoupleData],
    history_cell: wp.array[HistoryData],
    touch_cell: wp.array[Touches],
) -> None:
    state = cell[0]
    data = couple_cell[0]
    history = history_cell[0]
    packed(data.spots)
    packed(data.points)
    packed(data.couples)
    packed(data.shapes)
    packed(state.poses)
    packed(state.inertias)
    packed(state.couple_loads)
    packed(history.springs)
    span = first_span(job, wp.tid(), data.links.size[0], 8)
    beat = state.beat[0]
    while span[0] < span[1]:
        worst = wp.vec4(0.0)
        for k in range(span[0], span[1]):
            couple = data.couples[k]
            a = state.poses[couple.first]
            b = state.poses[couple.second]
            offset = offset_from(state.period[0], b, a.center)
            speed = surface_speed(a, b, wp.vec3(offset))
            couple.odometer += speed * beat.span
            outcome = _Outcome()
            if couple.begin < couple.end:
                if is_ball(data.shapes, a):
                    outcome = _push_ball(state, data, history, couple, offset)
                else:
                    outcome = _push_patch(state, data, history, touch_cell[0].touches, couple, offset)
                worst = larger4(worst, outcome.worst)
            arm = state.inertias[couple.first].arm
            other_arm = state.inertias[couple.second].arm + wp.vec3(offset)
            force = outcome.force
            state.couple_loads[2 * k] = Load(force, outcome.torque + wp.cross(arm, force), outcome.stiffness)
            state.couple_loads[2 * k + 1] = Load(
                -force, -outcome.torque - wp.cross(other_arm, force), outcome.stiffness
            )
            if beat.dt > 0.0:
                couple.firmness = outcome.firmness
                couple.age += 1.0
                data.couples[k] = couple
                if is_due(couple, speed * data.step[0], thickness_of(data.shapes, a, b), 1.0):
                    raise_peak(state.peaks, SPOTS_DUE, 1.0)
        publish(state.peaks, BODY_CLOSING, worst)
        span = next_span(job, span)
