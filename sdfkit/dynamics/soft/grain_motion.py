"""How particles move, and how they follow the broad phase into its order."""

import warp as wp

from sdfkit.collide.links import LinkData
from sdfkit.collide.neighbours import Ball, NeighbourData
from sdfkit.collide.space import separation, wrapped
from sdfkit.compute.atomics import raise_peak
from sdfkit.compute.crew import Job, first_span, next_span
from sdfkit.compute.lanes import KERNEL_OPTIONS, larger, natural, packed
from sdfkit.dynamics.soft.clock import ClockData
from sdfkit.dynamics.soft.state import GRAIN_DRIFT, GRAIN_SPEED, State, Wrench
from sdfkit.dynamics.state import Grain, Label

wp.set_module_options(KERNEL_OPTIONS)


@wp.struct
class SpareRow:
    grain: Grain
    label: Label


WRENCHES_IN_A_ROW = -(-wp.types.type_size_in_bytes(SpareRow) // wp.types.type_size_in_bytes(Wrench))


@wp.struct
class Spare:
    rows: wp.array[SpareRow]


@wp.kernel
def offer_grains(job: Job, cell: wp.array[State], near_cell: wp.array[NeighbourData]) -> None:
    state = cell[0]
    near = near_cell[0]
    span = first_span(job, wp.tid(), state.grains.shape[0], 1024)
    while span[0] < span[1]:
        for i in range(span[0], span[1]):
            grain = state.grains[i]
            near.given[i] = Ball(grain.position, grain.radius, state.families[grain.family].tag)
            near.keys[i] = int(state.labels[i].tier)
        span = next_span(job, span)


@wp.kernel
def arrange_grains(
    job: Job, cell: wp.array[State], near_cell: wp.array[NeighbourData], spare_cell: wp.array[Spare], back: int
) -> None:
    state = cell[0]
    spare = spare_cell[0]
    order = near_cell[0].order
    span = first_span(job, wp.tid(), state.grains.shape[0], 1024)
    while span[0] < span[1]:
        for i in range(span[0], span[1]):
            if back == 0:
                spare.rows[i] = SpareRow(state.grains[order[i]], state.labels[order[i]])
            else:
                state.grains[i] = spare.rows[i].grain
                state.labels[i] = spare.rows[i].label
        span = next_span(job, span)


@wp.kernel
def move_grains(
    job: Job,
    cell: wp.array[State],
    clock_cell: wp.array[ClockData],
    near_cell: wp.array[NeighbourData],
    pair_cell: wp.array[LinkData],
    wall_cell: wp.array[LinkData],
) -> None:
    state = cell[0]
    pairs = pair_cell[0]
    wall_starts = wall_cell[0].starts
    anchors = near_cell[0].balls
    span = first_span(job, wp.tid(), state.grains.shape[0], 256)
    packed(state.grains)
    packed(state.labels)
    packed(state.own_loads)
    packed(state.pair_loads)
    packed(pairs.incoming)
    packed(pairs.incoming_starts)
    packed(wall_starts)
    packed(anchors)
    dt = clock_cell[0].clock[0].dt
    fall = clock_cell[0].settings[0].gravity * dt
    period = state.period[0]
    while span[0] < span[1]:
        fastest = float(0.0)
        furthest = float(0.0)
        poison = float(0.0)  # NaN if anything is NaN or infinite, which `larger` would let slip
        for index in range(span[0], span[1]):
            i = natural(index)
            grain = state.grains[i]
            if dt > wp.float64(0.0):
                force = state.own_loads[i].force
                torque = state.own_loads[i].torque
                entry = natural(pairs.incoming_starts[i])
                end = pairs.incoming_starts[natural(i + 1)]
                while entry < end:
                    load = state.pair_loads[natural(pairs.incoming[entry])]
                    force += load.force
                    torque += load.torque
                    entry += 1
                k = natural(wall_starts[i])
                while k < wall_starts[natural(i + 1)]:
                    force += state.wall_loads[k].force
                    torque += state.wall_loads[k].torque
                    k += 1
                rate = grain.inverse_mass * float(dt)
                before = state.labels[i].velocity
                after = before + fall + wp.vec3d(force * rate)
                grain.position = wrapped(period, grain.position + (before + after) * (wp.float64(0.5) * dt))
                grain.velocity = wp.vec3(after)
                grain.spin += torque * (2.5 * rate / (grain.radius * grain.radius))
                state.labels[i].velocity = after
                state.grains[i] = grain
            speed = wp.length_sq(grain.velocity)
            drift = wp.length_sq(wp.vec3(separation(period, grain.position, anchors[i].center)))
            fastest = larger(fastest, speed)
            furthest = larger(furthest, drift)
            poison += 0.0 * (speed + drift + grain.spin[0] + grain.spin[1] + grain.spin[2])
        raise_peak(state.peaks, GRAIN_SPEED, wp.sqrt(fastest) + poison)
        raise_peak(state.peaks, GRAIN_DRIFT, wp.sqrt(furthest))
        span = next_span(job, span)
