"""What each listed spot remembers from step to step, and how that follows it into a new list."""

import warp as wp

from sdfkit.compute.atomics import take_number
from sdfkit.compute.crew import Job, first_span, next_span
from sdfkit.compute.lanes import KERNEL_OPTIONS
from sdfkit.compute.program import Recorder
from sdfkit.compute.tables import Alias, Memory, Table
from sdfkit.dynamics.soft.law import Beat
from sdfkit.dynamics.soft.state import State
from sdfkit.dynamics.state import Record

wp.set_module_options(KERNEL_OPTIONS)


@wp.struct
class HistoryData:
    springs: wp.array[wp.vec4]  # see `Answer.memory`
    rolls: wp.array[wp.vec3]  # empty unless some material has rolling friction
    new_springs: wp.array[wp.vec4]
    new_rolls: wp.array[wp.vec3]
    origins: wp.array[int]
    count: wp.array[int]  # of the new list


@wp.func(inline=True)
def forget(history: HistoryData, beat: Beat, k: int) -> None:
    if beat.dt > 0.0:
        history.springs[k] = wp.vec4(0.0)


@wp.func(inline=True)
def note(state: State, record: Record) -> None:
    """Keep a contact for the user. The count goes on when the room is full, so that the host can make enough."""
    if record.share > state.record_floor[0]:
        place = take_number(state.record_count)
        if place < state.records.shape[0]:
            state.records[place] = record


@wp.kernel
def _carry(job: Job, cell: wp.array[HistoryData], back: int) -> None:
    history = cell[0]
    rolling = history.rolls.shape[0] > 0
    span = first_span(job, wp.tid(), history.count[0], 4096)
    while span[0] < span[1]:
        for k in range(span[0], span[1]):
            if back != 0:
                history.springs[k] = history.new_springs[k]
                if rolling:
                    history.rolls[k] = history.new_rolls[k]
                continue
            origin = history.origins[k]
            spring = wp.vec4(0.0)
            roll = wp.vec3(0.0)
            if origin >= 0:
                sign = float(1 - 2 * (origin & 1))
                spring = wp.cw_mul(history.springs[origin >> 1], wp.vec4(sign, sign, sign, 1.0))
                if rolling:
                    roll = history.rolls[origin >> 1] * sign
            history.new_springs[k] = spring
            if rolling:
                history.new_rolls[k] = roll
        span = next_span(job, span)


class History:
    def __init__(self, memory: Memory, origins: Table, count: Table, scratch: Table) -> None:
        """`scratch` has at least 16 bytes for each spot, which mean nothing between two steps."""
        self.springs = memory.table(wp.vec4)
        self.rolls, self._new_rolls = memory.table(wp.vec3), memory.table(wp.vec3)
        self.data = memory.bundle(
            HistoryData,
            springs=self.springs,
            rolls=self.rolls,
            new_springs=Alias(scratch, wp.vec4),
            new_rolls=self._new_rolls,
            origins=origins,
            count=count,
        )

    def reserve(self, room: int, *, rolling: bool) -> None:
        self.springs.grow(room)
        self.rolls.grow(room * rolling)
        self._new_rolls.reset(room * rolling)

    def record_carry(self, recorder: Recorder) -> None:
        recorder.each(_carry, self.data.cell, 0)
        recorder.each(_carry, self.data.cell, 1)
