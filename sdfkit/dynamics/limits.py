"""Refuse a world that cannot fit, before its memory is taken."""

from sdfkit.compute.memory import free_memory
from sdfkit.compute.workers import Workers
from sdfkit.errors import SimulationError

MOST_PARTICLES = 100_000_000
MOST_SURFACES = 1024  # materials that differ in more than density: every two have a row in a table
PARTICLE_BYTES = 700  # with the lists of a dense bed
_TRIFLE = 2**26  # bytes that are not worth asking the system about


def require_room(workers: Workers, nbytes: float, past_limit: bool, what: str, advice: str) -> None:
    if past_limit:
        raise SimulationError(f"{what} is more than a world can hold; {advice}")
    if nbytes > _TRIFLE:
        free = min(free_memory(), workers.free_memory())
        if nbytes > free:
            raise SimulationError(f"{what} needs {nbytes / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free; {advice}")
