"""Finds the touches of ropes and cloth. Each stage follows its namesake in `finding`, and adds to its counts."""

import warp as wp

from sdfkit.collide.links import LinkData
from sdfkit.collide.neighbours import NeighbourData
from sdfkit.collide.space import apart
from sdfkit.collide.sweeps import FIXED, Course, next_obstacle
from sdfkit.collide.touches import Narrow
from sdfkit.compute.atomics import raise_peak
from sdfkit.compute.crew import Job, first_span, next_span
from sdfkit.compute.lanes import KERNEL_OPTIONS, larger, natural
from sdfkit.dynamics.projection.finding import bounds_in_motion, offer
from sdfkit.dynamics.projection.meetings import body_thing
from sdfkit.dynamics.projection.state import TRAVEL, State, substep_of
from sdfkit.dynamics.projection.strand_meetings import (
    bounds_of_simplex,
    hold_ties,
    may_meet,
    meet_simplex,
    meet_simplices,
    share_a_node,
    simplex_thing,
)

wp.set_module_options(KERNEL_OPTIONS)


@wp.kernel
def offer_items(job: Job, cell: wp.array[State], near_cell: wp.array[NeighbourData]) -> None:
    near = near_cell[0]
    items = cell[0].items
    span = first_span(job, wp.tid(), items.shape[0], 256)
    seconds = float(substep_of(cell[0].settings[0], cell[0].clock[0]))
    while span[0] < span[1]:
        furthest = float(0.0)
        for k in range(span[0], span[1]):
            if items[k].owns != 0:
                thing, simplex = simplex_thing(cell, items[k], seconds)
                cell[0].bounds[k] = bounds_of_simplex(thing, simplex)
                furthest = larger(furthest, offer(near, k, items[k], thing))
        raise_peak(cell[0].peaks, TRAVEL, furthest)
        span = next_span(job, span)


@wp.kernel
def find_pairs(
    job: Job,
    cell: wp.array[State],
    narrow: wp.array[Narrow],
    near_cell: wp.array[NeighbourData],
    link_cell: wp.array[LinkData],
) -> None:
    items = cell[0].items
    engaged = cell[0].engaged
    starts = cell[0].starts
    order = near_cell[0].order
    rows = link_cell[0].new_starts
    partners = link_cell[0].new_partners
    bounds = cell[0].bounds
    period = cell[0].period[0]
    span = first_span(job, wp.tid(), items.shape[0], 16)
    seconds = float(substep_of(cell[0].settings[0], cell[0].clock[0]))
    while span[0] < span[1]:
        for owner in range(span[0], span[1]):
            own = items[order[owner]]
            number = int(starts[owner])
            for link in range(rows[owner], rows[owner + 1]):
                index = natural(order[natural(partners[link])])
                other = items[index]
                if own.owns == 0 and other.owns == 0:
                    continue
                woven = own.owns != 0 and other.owns != 0
                if woven and (share_a_node(own.end, other.end) or apart(period, bounds[order[owner]], bounds[index])):
                    continue
                ahead = other.owns == 0 or (own.owns != 0 and order[owner] < index)
                a = wp.where(ahead, own, other)
                b = wp.where(ahead, other, own)
                before = int(number)
                if b.end[0] >= 0:
                    number = meet_simplices(cell, narrow, a, b, seconds, owner, number)
                else:
                    thing, simplex = simplex_thing(cell, a, seconds)
                    if may_meet(cell, narrow, thing, -1 - b.end[0], seconds):
                        body = body_thing(cell, -1 - b.end[0], seconds)
                        number = meet_simplex(cell, narrow, simplex, thing, body, owner, number)
                if number > before:
                    engaged[cell[0].bodies.shape[0] + b.end[0]] = 1
            starts[owner] = number
        span = next_span(job, span)


@wp.kernel
def find_fixed(job: Job, cell: wp.array[State], narrow: wp.array[Narrow], course: wp.array[Course]) -> None:
    items = cell[0].items
    starts = cell[0].starts
    span = first_span(job, wp.tid(), items.shape[0], 16)
    seconds = float(substep_of(cell[0].settings[0], cell[0].clock[0]))
    while span[0] < span[1]:
        for index in range(span[0], span[1]):
            item = items[index]
            if item.owns == 0:
                continue
            owner = items.shape[0] + index
            number = hold_ties(cell, narrow, item, owner, 0)
            thing, simplex = simplex_thing(cell, item, seconds)
            box = bounds_in_motion(thing)
            k = next_obstacle(course, box, FIXED, 0)
            while k >= 0:
                b = course[0].obstacles[k].body
                if may_meet(cell, narrow, thing, b, seconds):
                    number = meet_simplex(cell, narrow, simplex, thing, body_thing(cell, b, seconds), owner, number)
                k = next_obstacle(course, box, FIXED, k + 1)
            starts[owner] = number
        span = next_span(job, span)
