"""List the pairs of triangles that cross, touch or overlap, on the host."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import warp as wp

from sdfkit.compute.variants import cpu_kernel
from sdfkit.compute.workers import Workers
from sdfkit.mesh.repair.arrays import Flags, Floats, Ints
from sdfkit.mesh.repair.contact_search import SMOOTH, Search, make_search, search_leaf
from sdfkit.mesh.repair.holes import Closed
from sdfkit.mesh.repair.intersection import FLAT, PLAIN, SHEET, TANGLED, Contact, Label
from sdfkit.mesh.tree import Tree

_PILOT = 128  # leaves that are searched first, to see what kind of mesh it is
_CRUMPLED = 0.2  # if this share of them has contacts, faces cross at any angle, and none is taken on trust
_SNARLED = 1000  # contacts for each leaf: with so many, the pieces would outnumber the faces by thousands


@dataclass(frozen=True)
class Contacts:
    pairs: Ints  # (n, 2) triangles
    flat: Flags  # the two lie in one plane, or nearly; the first is the wider
    segments: Floats  # (n, 2, 3): otherwise, where they meet


@cpu_kernel
def _search_leaves(
    start: int,
    search: Search,
    leaves: wp.array[int],
    offsets: wp.array[int],
    counts_out: wp.array[int],
    contacts_out: wp.array[Contact],
) -> None:
    """Count the contacts of a leaf. If there are `offsets`, write them too."""
    item = start + wp.tid()
    leaf = search.tree.nodes[leaves[item]]
    at = int(0)
    if offsets.shape[0] > 0:
        at = offsets[item]
    counts_out[item] = search_leaf(search, leaf.first, leaf.count, 2147483647, at, contacts_out)


def _label(workers: Workers, closed: Closed, tree: Tree, sheet: Flags) -> Any:
    kinds = np.full(closed.part_count, PLAIN, np.int32)
    kinds[closed.parts[closed.surface.edges.crowded // 3]] = TANGLED
    kinds[sheet] = SHEET
    rows = np.empty((len(closed.parts), 5), np.int32)
    rows[:, :3], rows[:, 3], rows[:, 4] = closed.faces, closed.parts, kinds.take(closed.parts)
    rows[closed.given :, 4] = np.maximum(rows[closed.given :, 4], TANGLED)
    records = rows.take(tree.order, axis=0).view(cast(Any, Label).numpy_dtype()).reshape(-1)
    return workers.array(records, Label)


def find_contacts(workers: Workers, closed: Closed, tree: Tree, sheet: Flags) -> Contacts | None:
    """None if there are too many to handle. `tree` is over `closed.triangles`; `sheet` marks parts that cut nothing."""
    inputs = make_search(tree, _label(workers, closed, tree, sheet), closed.surface.touching)

    def search(leaves: Ints, trusted: float, known: Ints | None = None) -> tuple[Ints, np.ndarray]:
        """The number of contacts of each leaf; and if those numbers are `known`, the contacts."""
        known = leaves[:0] if known is None else known
        counts, contacts = workers.empty(len(leaves), wp.int32), workers.empty(int(known.sum()), Contact)
        inputs.trusted = trusted
        lists = workers.array(leaves, wp.int32), workers.array(np.cumsum(known) - known, wp.int32)
        workers.run(_search_leaves, len(leaves), inputs, *lists, counts, contacts, grain=32)
        return counts.numpy().copy(), contacts.numpy().copy()

    leaves = np.flatnonzero(tree.fetch_nodes()["count"] > 0)
    pilot = search(leaves[:: -(-len(leaves) // _PILOT)], SMOOTH)[0]
    if np.median(pilot) > _SNARLED:
        return None
    trusted = 2.0 if (pilot > 0).mean() > _CRUMPLED else SMOOTH
    counts, found = search(leaves, trusted)
    if counts.mean() > _SNARLED:
        return None
    if counts.any():
        found = search(leaves[counts > 0], trusted, counts[counts > 0])[1]
    pairs = tree.order[np.stack([found["first"], found["second"]], axis=1)]
    segments = np.stack([found["tail"], found["head"]], axis=1).astype(np.float64).reshape(-1, 2, 3)
    return Contacts(pairs, found["kind"] == FLAT, segments)
