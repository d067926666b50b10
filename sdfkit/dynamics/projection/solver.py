"""Solves all contacts of a substep together, by Jacobi iterations with Nesterov's momentum.

Each mover's mass is split among its contacts, which averages their corrections and keeps momentum.
One loop serves all solves in turn. VELOCITY finds the impulses after which no contact closes further than its gap; with
ropes or cloth it is cut into slices. PUSH then moves what still overlaps, and leaves velocities alone, so that it adds
no energy: all contacts together, and then those of each rank. If there were impacts, STOP completes them, and BOUNCE
gives them their rebound, with no more than that share of the impulse: in a jam, the speeds alone would add energy.
"""

import warp as wp

from sdfkit.collide.touches import Touch
from sdfkit.compute.atomics import raise_peak
from sdfkit.compute.crew import Job, first_span, next_span
from sdfkit.compute.lanes import KERNEL_OPTIONS, larger, natural, packed, smaller
from sdfkit.dynamics.projection.clock import ITERATING, PULLING
from sdfkit.dynamics.projection.ends import mobility_of, motion_at, spread
from sdfkit.dynamics.projection.state import BOUNCING, RESIDUAL, SLOP, TIE, State, substep_of

wp.set_module_options(KERNEL_OPTIONS)

COUNT, WARM, VELOCITY, PUSH, STOP, BOUNCE = range(6)
_STILL = 1.0e-5  # of a contact's size: the solve ends early if none would move further in a substep
_CLEAR = 0.2 * SLOP  # and the same for overlaps
_FASTEST_PUSH = 0.5  # of its size in a substep
_RANK_ITERATIONS = 2
_ROLLING_STEP = 0.3  # a twist and friction fight over a ball's spin, and with both at full step they overshoot


@wp.struct
class Turn:
    mode: int
    iteration: int
    last: int  # of its solve
    slice: int
    rank: int  # 0 for all
    momentum: float
    seconds: float  # of a slice
    pace: float  # the same in a whole step. One that is cut short must not be stiffer, or it would jolt.


@wp.kernel
def begin(cell: wp.array[State], turn_out: wp.array[Turn]) -> None:
    settings = cell[0].settings[0]
    seconds = float(substep_of(settings, cell[0].clock[0])) / float(settings.slices)
    usual = float(cell[0].clock[0].natural) / float(settings.substeps * settings.slices)
    turn_out[0] = Turn(COUNT, 0, 0, 0, 0, 0.0, seconds, larger(seconds, usual))
    cell[0].entry_count[0] = cell[0].count[0] * settings.width


@wp.kernel
def start(flags: wp.array[int]) -> None:
    flags[ITERATING] = 1
    flags[PULLING] = 0


@wp.kernel
def advance(cell: wp.array[State], turns: wp.array[Turn], flags: wp.array[int]) -> None:
    settings = cell[0].settings[0]
    peaks = cell[0].peaks
    turn = turns[0]
    converged = peaks[RESIDUAL] < wp.where(turn.mode == PUSH, _CLEAR, _STILL)
    idle = turn.mode == PUSH and turn.iteration == 0 and turn.rank == 0 and converged
    peaks[RESIDUAL] = 0.0
    mode = int(turn.mode)
    turn.iteration += 1
    if mode == COUNT:
        mode = wp.where(turn.rank == 0, WARM, PUSH)
    elif mode == WARM:
        mode = VELOCITY
    elif turn.last != 0 or idle:
        if mode == VELOCITY:
            turn.slice += 1
            mode = wp.where(turn.slice < settings.slices, WARM, PUSH)
        elif mode == PUSH and turn.rank + 1 < settings.ranks and not idle:
            turn.rank += 1
            mode = COUNT
        elif mode == PUSH and peaks[BOUNCING] > 0.0:
            mode = STOP
        elif mode == STOP:
            mode = BOUNCE
        else:
            flags[ITERATING] = 0
    if mode != turn.mode:
        turn.iteration = 0
        converged = False
    most = wp.where(mode == VELOCITY, settings.slice_iterations, settings.iterations)
    most = wp.where(mode == PUSH and turn.rank > 0, _RANK_ITERATIONS, most)
    turn.mode = mode
    turn.last = wp.where(converged or turn.iteration + 1 >= most, 1, 0)
    turn.momentum = wp.where(turn.last != 0, 0.0, float(wp.max(turn.iteration - 1, 0)) / float(turn.iteration + 2))
    turns[0] = turn
    flags[PULLING] = wp.where(mode == WARM and flags[ITERATING] != 0, 1, 0)


@wp.func(inline=True)
def _mobility(state: State, k: int) -> tuple[wp.mat33, float]:
    touch = state.contacts[k].touch
    shares = state.contacts[k].shares / state.contacts[k].urgency
    first, first_turning = mobility_of(state, touch.first, touch.first_arm)
    second, second_turning = mobility_of(state, touch.second, touch.second_arm)
    return first * shares[0] + second * shares[1], first_turning * shares[0] + second_turning * shares[1]


@wp.func
def _over(x: float) -> float:
    return wp.where(x > 0.0, 1.0 / x, 0.0)


@wp.func(inline=True)
def _weigh(state: State, k: int, relaxation: float) -> None:
    mobility, turning = _mobility(state, k)
    normal = state.contacts[k].touch.normal
    coupling = mobility * normal
    along = wp.dot(coupling, normal)
    trace = wp.trace(mobility) - along  # of the part across the normal, whose larger eigenvalue follows
    squares = wp.ddot(mobility / trace, mobility / trace) - (
        2.0 * wp.length_sq(coupling / trace) - (along / trace) ** 2.0
    )
    across = 0.5 * trace * (1.0 + wp.sqrt(larger(2.0 * squares - 1.0, 0.0)))
    state.contacts[k].masses = wp.vec3(_over(along), _over(across), _ROLLING_STEP * _over(turning)) * relaxation
    state.contacts[k].coupling = coupling


@wp.func
def _within(vector: wp.vec3, limit: float) -> wp.vec3:
    squared = wp.length_sq(vector)
    return vector * wp.where(squared > limit * limit, limit / wp.sqrt(squared), 1.0)


@wp.func(inline=True)
def _gap_now(state: State, k: int) -> float:
    touch = state.contacts[k].touch
    moved, _turned = motion_at(state, touch, True)
    return touch.gap + wp.dot(moved, touch.normal)


@wp.func(inline=True)
def _slip_of_tie(state: State, touch: Touch) -> wp.vec3:
    moved, turned = motion_at(state, touch, True)
    return moved - wp.cross(turned, wp.cross(turned, touch.second_arm)) * 0.5


@wp.func(inline=True)
def _impel(state: State, k: int, turn: Turn, width: int) -> float:
    """Returns the residual."""
    contact = state.contacts[k]
    touch = contact.touch
    normal = touch.normal
    velocity, spin = motion_at(state, touch, False)
    if touch.feature == TIE and turn.mode == VELOCITY:
        velocity += _slip_of_tie(state, touch) * (turn.seconds / (turn.pace * turn.pace))
    before = wp.dot(contact.impulse, normal)
    pressure = before + contact.masses[0] * (contact.floor - wp.dot(velocity, normal))
    if turn.mode == BOUNCE:
        pressure = larger(pressure, smaller(pressure + contact.masses[0] * contact.rebound, contact.most))
    pressure = wp.where(touch.feature == TIE, pressure, larger(pressure, 0.0))
    velocity += contact.coupling * (pressure - before)
    rub = contact.impulse - normal * before - (velocity - normal * wp.dot(velocity, normal)) * contact.masses[1]
    feasible = normal * pressure + _within(rub, wp.where(touch.feature == TIE, wp.inf, contact.friction * pressure))
    impulse = feasible + (feasible - contact.feasible) * turn.momentum
    twist = wp.vec3(contact.twist)
    if contact.rolling > 0.0:
        twist = _within(twist - spin * contact.masses[2], contact.rolling * pressure)
        state.contacts[k].twist = twist
    spread(state, k, width, touch, contact.shares, impulse - contact.impulse, twist - contact.twist)
    state.contacts[k].impulse = impulse
    state.contacts[k].feasible = feasible
    if turn.last != 0:
        state.contacts[k].total = contact.total + impulse - contact.counted
        state.contacts[k].total_twist = contact.total_twist + twist - contact.counted_twist
        state.contacts[k].counted = impulse
        state.contacts[k].counted_twist = twist
        if turn.mode == VELOCITY and touch.feature != TIE:  # with a bond's feedback, a tie's memory would run away
            state.contacts[k].kept = contact.kept + (impulse - contact.kept * turn.seconds) / turn.pace
            state.contacts[k].kept_twist = contact.kept_twist + (twist - contact.kept_twist * turn.seconds) / turn.pace
    return wp.length_sq((feasible - contact.impulse) * (wp.dot(contact.coupling, normal) * turn.seconds / touch.size))


@wp.func(inline=True)
def _push(state: State, k: int, turn: Turn, width: int) -> float:
    contact = state.contacts[k]
    touch = contact.touch
    gap = _gap_now(state, k)
    push = wp.vec3(contact.push)  # as felt, as is feasible, and the gap that it aims for
    mass = contact.masses[0]
    if turn.iteration == 0 and turn.rank == 0:
        slop = SLOP * touch.size
        push[2] = wp.where(gap < -2.0 * slop, smaller(-slop, gap + _FASTEST_PUSH * touch.size), smaller(gap, -slop))
        if contact.rebound > 0.0 and wp.dot(contact.total, touch.normal) > 0.0:
            raise_peak(state.peaks, BOUNCING, 1.0)
    if turn.rank > 0:
        if turn.iteration == 0:
            push = wp.vec3(0.0, 0.0, push[2])
        mass = 0.0
        if contact.rank == turn.rank and gap < push[2]:
            mobility, _turning = _mobility(state, k)
            mass = _over(wp.dot(mobility * touch.normal, touch.normal))
    feasible = larger(push[0] + wp.where(touch.feature == TIE, 0.0, mass) * (push[2] - gap), 0.0)
    felt = feasible + (feasible - push[1]) * turn.momentum
    spread(state, k, width, touch, contact.shares, touch.normal * (felt - push[0]), wp.vec3(0.0))
    state.contacts[k].push = wp.vec3(felt, feasible, push[2])
    residual = (feasible - push[0]) * wp.dot(contact.coupling, touch.normal) / touch.size
    return residual * residual


@wp.func(inline=True)
def _open(state: State, k: int, turn: Turn, width: int, relaxation: float) -> None:
    """COUNT or WARM."""
    contact = state.contacts[k]
    touch = contact.touch
    if turn.mode == COUNT:
        counts = wp.vec2(wp.where(contact.shares[0] > 0.0, 1.0, 0.0), wp.where(contact.shares[1] > 0.0, -1.0, 0.0))
        urgency = wp.where(turn.rank == 0 or turn.rank == contact.rank, contact.urgency, 0.0)
        spread(state, k, width, touch, counts, wp.vec3(urgency, 0.0, 0.0), wp.vec3(0.0))
        return
    gap = float(touch.gap)
    if turn.slice == 0:
        _weigh(state, k, relaxation)
    else:
        gap = _gap_now(state, k)
    state.contacts[k].floor = wp.where(touch.feature == TIE, 0.0, -larger(gap, 0.0) / turn.seconds)
    state.contacts[k].counted = wp.vec3(0.0)
    state.contacts[k].counted_twist = wp.vec3(0.0)
    impulse = contact.kept * turn.seconds
    twist = contact.kept_twist * turn.seconds
    state.contacts[k].impulse = impulse
    state.contacts[k].feasible = impulse
    state.contacts[k].twist = twist
    spread(state, k, width, touch, contact.shares, impulse, twist)


@wp.func(inline=True)
def _aim(state: State, k: int, turn: Turn, slices: int) -> None:
    """STOP or BOUNCE."""
    contact = state.contacts[k]
    pressure = wp.dot(contact.total, contact.touch.normal)
    if turn.mode == STOP:
        free = larger(_gap_now(state, k), 0.0) / (turn.seconds * float(slices))
        state.contacts[k].floor = wp.where(pressure > 0.0, 0.0, -free)
    elif contact.floor == 0.0 and contact.rebound > 0.0:
        restitution = contact.rebound / contact.approach
        state.contacts[k].most = wp.dot(contact.impulse, contact.touch.normal) + pressure * restitution


@wp.kernel
def solve_contacts(job: Job, cell: wp.array[State], turns: wp.array[Turn]) -> None:
    state = cell[0]
    packed(state.contacts)
    packed(state.movers)
    packed(state.pushes)
    span = first_span(job, wp.tid(), state.count[0], 128)
    turn = turns[0]
    settings = state.settings[0]
    while span[0] < span[1]:
        worst = float(0.0)
        index = int(span[0])
        while index < span[1]:
            k = natural(index)
            index += 1
            if turn.mode == PUSH:
                worst = larger(worst, _push(state, k, turn, settings.width))
            elif turn.mode <= WARM:
                _open(state, k, turn, settings.width, settings.relaxation)
            else:
                if turn.mode >= STOP and turn.iteration == 0:
                    _aim(state, k, turn, settings.slices)
                worst = larger(worst, _impel(state, k, turn, settings.width))
        raise_peak(state.peaks, RESIDUAL, wp.sqrt(worst))
        span = next_span(job, span)


@wp.kernel
def solve_movers(job: Job, cell: wp.array[State], turns: wp.array[Turn]) -> None:
    state = cell[0]
    packed(state.movers)
    packed(state.pushes)
    packed(state.entries)
    packed(state.firsts)
    bodies = state.bodies.shape[0]
    span = first_span(job, wp.tid(), state.movers.shape[0], 256)
    turn = turns[0]
    gravity = wp.vec3(state.settings[0].gravity)
    drifts = turn.mode == VELOCITY and turn.last != 0
    while span[0] < span[1]:
        index = int(span[0])
        while index < span[1]:
            m = natural(index)
            index += 1
            entry = natural(state.firsts[m])
            end = state.firsts[natural(m + 1)]
            if entry == end and turn.mode != WARM and not drifts:
                continue
            mover = state.movers[m]
            if mover.inverse_mass > 0.0:
                force = wp.vec3(0.0)
                torque = wp.vec3(0.0)
                while entry < end:
                    push = state.pushes[natural(state.entries[entry])]
                    force += push.force
                    torque += push.torque
                    entry += 1
                change = force * mover.inverse_mass
                turning = torque * mover.turnability
                if m < bodies:
                    turning = state.inertias[bodies - 1 - m].inverse * torque
                if turn.mode == COUNT:
                    mover.load = force[0]
                elif turn.mode == PUSH:
                    mover.shift += change
                    mover.turn += turning
                else:
                    mover.velocity += change
                    mover.spin += turning
                if turn.mode != COUNT and wp.length_sq(change) + wp.length_sq(turning) > 0.0:
                    mover.pushed = 1
                if turn.mode == WARM and m < bodies:
                    mover.velocity += wp.vec3(state.inertias[bodies - 1 - m].acceleration) * turn.seconds
                    mover.spin += state.inertias[bodies - 1 - m].angular_acceleration * turn.seconds
                elif turn.mode == WARM:
                    mover.velocity += gravity * turn.seconds
            if drifts:
                mover.shift += mover.velocity * turn.seconds
                mover.turn += mover.spin * turn.seconds
            state.movers[m] = mover
        span = next_span(job, span)
