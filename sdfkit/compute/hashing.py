"""What hash tables on a device share. A table is an array of item numbers, filled by compare-and-swap."""

from typing import Any

import warp as wp

from sdfkit.compute.workers import Workers

EMPTY = -1


def empty_table(workers: Workers, items: int) -> Any:
    """A table that so many items fill to two thirds at most. Its length is a power of two."""
    table = workers.empty(1 << (items + items // 2).bit_length(), wp.int32)
    table.fill_(EMPTY)
    return table


@wp.func
def scramble(key: wp.uint64) -> wp.uint64:
    """The finaliser of SplitMix64."""
    bits = (key ^ (key >> wp.uint64(30))) * wp.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> wp.uint64(27))) * wp.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> wp.uint64(31))
