"""Which boxes meet which: for parts and loops, of which there may be thousands."""

import numpy as np

from sdfkit.mesh.repair.arrays import Floats, Ints

_FEW = 32  # boxes: comparing all their pairs takes less time than building an index, let alone importing one


def meeting(lower: Floats, upper: Floats, probe_lower: Floats, probe_upper: Floats) -> tuple[Ints, Ints]:
    """All pairs of a probe and a box that meet, as the probes' numbers and the boxes', in that order."""
    if len(lower) <= _FEW:
        probes, boxes = np.nonzero(((probe_lower[:, None] <= upper) & (lower <= probe_upper[:, None])).all(axis=2))
        return probes, boxes
    from rtree.index import Index, Property

    index = Index((np.arange(len(lower)), lower, upper), properties=Property(dimension=3))
    found, counts = index.intersection_v(probe_lower, probe_upper)  # type: ignore[no-untyped-call]
    probes = np.repeat(np.arange(len(probe_lower)), counts.astype(np.int64))
    return probes, found[np.lexsort((found, probes))].astype(np.int64)
