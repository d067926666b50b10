"""The worst of many contacts, from which the clock plans the next step."""

import warp as wp

from sdfkit.compute.atomics import raise_peak
from sdfkit.compute.lanes import larger
from sdfkit.dynamics.soft.law import CHOSEN, Answer, Mix
from sdfkit.dynamics.soft.state import CRUSH, DEPTH, PACE


@wp.func(inline=True)
def worst_of(worst: wp.vec4, mix: Mix, answer: Answer, inverse_mass: float, share: float) -> wp.vec4:
    """The running peaks of closing, pace, depth and crush."""
    crush = wp.where(mix.kind == CHOSEN, wp.where(answer.memory[3] > 0.0, share, 0.0), 0.0)
    return wp.vec4(
        worst[0], larger(worst[1], answer.stiffness * inverse_mass), larger(worst[2], share), larger(worst[3], crush)
    )


@wp.func
def publish(peaks: wp.array[float], closing: int, worst: wp.vec4) -> None:
    raise_peak(peaks, closing, worst[0])
    raise_peak(peaks, PACE, worst[1])
    raise_peak(peaks, DEPTH, worst[2])
    raise_peak(peaks, CRUSH, worst[3])
