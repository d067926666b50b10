"""Forces between particles. Each pair is worked out once, by the particle that lists it.

Pairs go through in packets: those that may touch are picked and gathered, the law runs across them in vector
instructions, and the results are scattered. On a GPU a packet is one pair, held in registers.
"""

import functools
from typing import Any

import warp as wp

from sdfkit.collide.links import LinkData
from sdfkit.collide.space import separation
from sdfkit.compute.crew import Job, first_span, next_span
from sdfkit.compute.lanes import KERNEL_OPTIONS, join, natural, packed, smaller, xyz
from sdfkit.compute.packets import packets
from sdfkit.dynamics.soft.history import HistoryData, note
from sdfkit.dynamics.soft.law import Bulk, Meeting, Mix, ball_force, overlap_in_step, resist_rolling
from sdfkit.dynamics.soft.peaks import publish, worst_of
from sdfkit.dynamics.soft.state import GRAIN_CLOSING, State, Wrench, mix_of
from sdfkit.dynamics.state import Record

SIMD_PACKET = 64
SEVERAL = -1  # in place of the kind of the one mix that all pairs have

# The groups of a packet, with what they hold before the law and after it.
_REL = 0  # the relative velocity and the inverse mass; then the force
_A, _B = 1, 2  # the spin and the radius of each; then its torque
_MEMORY = 3
_GAP = 4  # the offset, and the squared reach less its square; then the normal and the depth
_MIX = 5  # its stiffness, shear, damping and friction; then the grip
_GROUPS = 6


@wp.func(inline=True)
def _raise(bits: int, value: float) -> int:
    """Floats from zero up are ordered as their bits are, and the compiler vectorises only a maximum of integers."""
    return wp.max(bits, wp.cast(value, int))


@wp.func(inline=True)
def _roll_and_note(
    state: State, links: LinkData, history: HistoryData, k: int, touch: wp.vec4, force: wp.vec3, grip: wp.vec4
) -> wp.vec3:
    """The rolling torque on the first of a pair, and its record in a pass that only looks."""
    beat = state.beat[0]
    a = state.grains[natural(links.owners[k])]
    b = state.grains[natural(links.partners[k])]
    if beat.dt == 0.0:
        point = a.position - wp.vec3d(xyz(touch) * (a.radius - 0.5 * touch[3]))
        share = touch[3] / smaller(a.radius, b.radius)
        note(state, Record(point, links.owners[k], links.partners[k], k, xyz(touch), force, touch[3], share))
    arm = a.radius * b.radius / (a.radius + b.radius)
    return resist_rolling(mix_of(state, a.surface, b.surface), beat, history.rolls, k, a.spin - b.spin, arm, grip)


@functools.cache
def pair_kernel(lanes: int, kind: int = SEVERAL) -> Any:
    """Where all particles have one surface, the laws of the other kinds are left out."""
    packet = packets(lanes, _GROUPS)
    Quads, Columns, Ints = packet.Quads, packet.Columns, wp.types.vector(lanes, int)
    to_columns, to_quads, triple, last, put = packet.to_columns, packet.to_quads, packet.triple, packet.last, packet.put
    several = kind == SEVERAL
    module = wp.get_module(f"{__name__}_{lanes}_{'several' if several else kind}")
    wp.set_module_options(KERNEL_OPTIONS, module)

    @wp.kernel(module=module)
    def push_pairs(
        job: Job, cell: wp.array[State], link_cell: wp.array[LinkData], history_cell: wp.array[HistoryData]
    ) -> None:
        state = cell[0]
        links = link_cell[0]
        history = history_cell[0]
        span = first_span(job, wp.tid(), state.grains.shape[0], 256)
        beat = state.beat[0]
        period = state.period[0]
        packed(state.grains)
        packed(state.own_loads)
        packed(state.pair_loads)
        packed(links.owners)
        packed(links.partners)
        packed(history.springs)
        only = mix_of(state, state.grains[0].surface, state.grains[0].surface)
        unusual = beat.dt == 0.0 or (history.rolls.shape[0] > 0 and (several or only.rolling > 0.0))
        picks = Ints()
        kinds = Ints()
        quads = Quads()
        columns = Columns()
        while span[0] < span[1]:
            closest = int(0)
            pace = int(0)
            deepest = int(0)
            crush = int(0)
            for row in range(span[0], span[1]):
                state.own_loads[natural(row)] = Wrench()
            k = natural(links.starts[span[0]])
            end = links.starts[span[1]]
            while k < end:
                # With no branch to mispredict, a pair that is far apart is picked, and then written over.
                count = int(0)
                while k < end and count < lanes:
                    one = state.grains[natural(links.owners[k])]
                    two = state.grains[natural(links.partners[k])]
                    limit = wp.float64(one.radius + two.radius + beat.notice)
                    near = wp.where(wp.length_sq(separation(period, one.position, two.position)) < limit * limit, 1, 0)
                    picks[natural(count)] = k
                    count += near | wp.where(wp.cast(history.springs[k][3], int) != 0, 1, 0)
                    state.pair_loads[k] = Wrench()
                    k += 1

                m = int(0)
                while m < count:
                    pick = natural(picks[m])
                    a = state.grains[natural(links.owners[pick])]
                    b = state.grains[natural(links.partners[pick])]
                    offset = separation(period, a.position, b.position)
                    reach = wp.float64(a.radius + b.radius)  # steel rests on a millionth of its radius
                    quads[_REL * lanes + m] = join(a.velocity, a.inverse_mass) + join(-b.velocity, b.inverse_mass)
                    quads[_A * lanes + m] = join(a.spin, a.radius)
                    quads[_B * lanes + m] = join(b.spin, b.radius)
                    quads[_MEMORY * lanes + m] = history.springs[pick]
                    quads[_GAP * lanes + m] = join(wp.vec3(offset), float(reach * reach - wp.length_sq(offset)))
                    if several:
                        own = mix_of(state, a.surface, b.surface)
                        quads[_MIX * lanes + m] = wp.vec4(own.stiffness, own.shear, own.damping, own.friction)
                        kinds[m] = own.kind
                    m += 1
                to_columns(quads, columns, wp.where(several, _GROUPS, _MIX))

                for n in range(lanes):
                    mix = Mix(kind, only.stiffness, only.shear, only.damping, only.friction, 0.0)
                    if wp.static(several):
                        numbers = triple(columns, _MIX, n)
                        mix = Mix(kinds[n], numbers[0], numbers[1], numbers[2], last(columns, _MIX, n), 0.0)
                    relative = triple(columns, _REL, n)
                    inverse_mass = last(columns, _REL, n)
                    radius_a = last(columns, _A, n)
                    radius_b = last(columns, _B, n)
                    size = smaller(radius_a, radius_b)

                    drift = relative * (0.5 * beat.dt)
                    apart = triple(columns, _GAP, n)
                    excess = last(columns, _GAP, n) - wp.dot(drift, 2.0 * apart + drift)
                    apart += drift
                    apart += wp.vec3(0.0, 0.0, wp.where(wp.length_sq(apart) < 1.0e-36, 1.0e-18, 0.0))  # in one place
                    distance = wp.length(apart)
                    normal = apart * (1.0 / distance)
                    closing = -wp.dot(relative, normal)
                    step = overlap_in_step(excess / (radius_a + radius_b + distance), closing, beat.dt)
                    lever_a = radius_a - 0.5 * step[1]
                    lever_b = radius_b - 0.5 * step[1]
                    spins = triple(columns, _A, n) * lever_a + triple(columns, _B, n) * lever_b
                    meeting = Meeting(normal, relative + wp.cross(normal, spins), closing, step[0], step[1])
                    bulk = Bulk(1.0 / inverse_mass, radius_a * radius_b / (radius_a + radius_b), size, wp.inf)
                    memory = join(triple(columns, _MEMORY, n), last(columns, _MEMORY, n))
                    answer = ball_force(mix, beat, beat.particles, meeting, bulk, memory)

                    twist = wp.cross(answer.force, normal)
                    touches = wp.where(step[0] > 0.0, 1.0, 0.0)
                    put(columns, _REL, n, answer.force, 0.0)
                    put(columns, _A, n, twist * lever_a, 0.0)
                    put(columns, _B, n, twist * lever_b, 0.0)
                    put(
                        columns,
                        _MEMORY,
                        n,
                        xyz(answer.memory) * touches,
                        wp.where(step[0] > 0.0, answer.memory[3], 0.0),
                    )
                    put(columns, _GAP, n, normal, step[1])
                    put(columns, _MIX, n, xyz(answer.grip), answer.grip[3])
                    per_size = 1.0 / size
                    worst = worst_of(wp.vec4(0.0), mix, answer, inverse_mass * touches, step[1] * per_size)
                    closest = _raise(closest, wp.where(n < count, closing * per_size, 0.0))
                    pace = _raise(pace, wp.where(n < count, worst[1], 0.0))
                    deepest = _raise(deepest, wp.where(n < count, worst[2], 0.0))
                    crush = _raise(crush, wp.where(n < count, worst[3], 0.0))

                to_quads(quads, columns, wp.where(unusual, _GROUPS, _GAP))
                j = int(0)
                while j < count:
                    link = natural(picks[j])
                    i = natural(links.owners[link])
                    force = xyz(quads[_REL * lanes + j])
                    on_a = xyz(quads[_A * lanes + j])
                    on_b = xyz(quads[_B * lanes + j])
                    if unusual and quads[_GAP * lanes + j, 3] > 0.0:
                        touch = quads[_GAP * lanes + j]
                        rolling = _roll_and_note(state, links, history, link, touch, force, quads[_MIX * lanes + j])
                        on_a += rolling
                        on_b -= rolling
                    state.own_loads[i] = Wrench(state.own_loads[i].force + force, state.own_loads[i].torque + on_a)
                    state.pair_loads[link] = Wrench(-force, on_b)
                    if beat.dt > 0.0:
                        history.springs[link] = quads[_MEMORY * lanes + j]
                    j += 1
            peaks = wp.cast(wp.vec4i(closest, pace, deepest, crush), wp.vec4)
            publish(state.peaks, GRAIN_CLOSING, peaks)
            span = next_span(job, span)

    return push_pairs
