"""Finds the touches of spheres and bodies: among themselves by the broad phase, and then with what is not dynamic.

Item k of the broad phase's order owns the touches with its partners, and item k of the table, as owner k plus the
number of items, those with fixed things.
"""

import warp as wp

from sdfkit.collide.links import LinkData
from sdfkit.collide.neighbours import Ball, NeighbourData, ignore
from sdfkit.collide.space import Bounds
from sdfkit.collide.sweeps import FIXED, Course, next_obstacle
from sdfkit.collide.touches import Narrow
from sdfkit.compute.atomics import raise_peak
from sdfkit.compute.crew import Job, first_span, next_span
from sdfkit.compute.lanes import KERNEL_OPTIONS, larger, natural
from sdfkit.dynamics.projection.meetings import Thing, body_thing, grain_thing, meet_ball, meet_balls, meet_bodies
from sdfkit.dynamics.projection.state import TRAVEL, Item, State, substep_of

wp.set_module_options(KERNEL_OPTIONS)


@wp.func(inline=True)
def thing_of(cell: wp.array[State], item: Item, seconds: float) -> Thing:
    if item.end[0] < 0:
        return body_thing(cell, -1 - item.end[0], seconds)
    return grain_thing(cell, item.end[0], seconds)


@wp.func(inline=True)
def offer(near: NeighbourData, k: int, item: Item, thing: Thing) -> float:
    """Returns how far it may travel."""
    near.given[k] = Ball(thing.center, thing.radius, item.tag)
    near.keys[k] = item.tier
    return wp.length(thing.move)


@wp.func
def bounds_in_motion(thing: Thing) -> Bounds:
    return Bounds(thing.center + wp.vec3d(thing.move * 0.5), wp.vec3(1.25 * (thing.radius + wp.length(thing.move))))


@wp.kernel
def offer_items(job: Job, cell: wp.array[State], near_cell: wp.array[NeighbourData]) -> None:
    near = near_cell[0]
    items = cell[0].items
    span = first_span(job, wp.tid(), items.shape[0], 512)
    seconds = float(substep_of(cell[0].settings[0], cell[0].clock[0]))
    while span[0] < span[1]:
        furthest = float(0.0)
        for k in range(span[0], span[1]):
            if items[k].owns == 0:
                furthest = larger(furthest, offer(near, k, items[k], thing_of(cell, items[k], seconds)))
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
    bodies = cell[0].bodies.shape[0]
    span = first_span(job, wp.tid(), items.shape[0], 16)
    seconds = float(substep_of(cell[0].settings[0], cell[0].clock[0]))
    while span[0] < span[1]:
        for owner in range(span[0], span[1]):
            number = int(0)
            if rows[owner] < rows[owner + 1] and items[order[owner]].owns == 0:
                own = thing_of(cell, items[order[owner]], seconds)
                for link in range(rows[owner], rows[owner + 1]):
                    item = items[natural(order[natural(partners[link])])]
                    if item.owns != 0:
                        continue
                    other = thing_of(cell, item, seconds)
                    a = wp.where(own.end[0] > other.end[0], own, other)
                    b = wp.where(own.end[0] > other.end[0], other, own)
                    before = int(number)
                    if b.end[0] >= 0:
                        number = meet_balls(cell, narrow, a, b, owner, number)
                    elif a.end[0] >= 0:
                        number = meet_ball(cell, narrow, a, b, owner, number)
                    else:
                        number = meet_bodies(cell, narrow, a, b, owner, number)
                    if number > before:
                        engaged[bodies + a.end[0]] = 1
                        engaged[bodies + b.end[0]] = 1
            starts[owner] = number
        span = next_span(job, span)


@wp.kernel
def find_fixed(
    job: Job, cell: wp.array[State], narrow: wp.array[Narrow], course: wp.array[Course], paired: int
) -> None:
    """A sphere that nothing else is near leaves them to its sweep."""
    items = cell[0].items
    starts = cell[0].starts
    bodies = cell[0].bodies
    span = first_span(job, wp.tid(), items.shape[0], 16)
    seconds = float(substep_of(cell[0].settings[0], cell[0].clock[0]))
    while span[0] < span[1]:
        for index in range(span[0], span[1]):
            item = items[index]
            owner = items.shape[0] + index
            number = int(0)
            if item.owns == 0 and (item.end[0] < 0 or cell[0].engaged[bodies.shape[0] + item.end[0]] != 0):
                a = thing_of(cell, item, seconds)
                k = next_obstacle(course, bounds_in_motion(a), FIXED, 0)
                while k >= 0:
                    b = course[0].obstacles[k].body
                    if item.end[0] >= 0:
                        number = meet_ball(cell, narrow, a, body_thing(cell, b, seconds), owner, number)
                    elif not ignore(bodies[b].tag, bodies[-1 - item.end[0]].tag):
                        number = meet_bodies(cell, narrow, a, body_thing(cell, b, seconds), owner, number)
                    k = next_obstacle(course, bounds_in_motion(a), FIXED, k + 1)
            starts[owner] = number
            if paired == 0:
                starts[index] = 0
        span = next_span(job, span)
