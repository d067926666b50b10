"""Find the pairs of triangles that cross, touch or overlap, other than as neighbours do."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import warp as wp

from sdfkit.compute.lanes import KERNEL_OPTIONS, larger, smaller
from sdfkit.compute.workers import Workers
from sdfkit.mesh.facet import Facet
from sdfkit.mesh.repair.arrays import Flags, Floats, Ints
from sdfkit.mesh.repair.holes import Closed
from sdfkit.mesh.tree import Node, Stack, Tree, TreeData, lower_corner, upper_corner

wp.set_module_options(KERNEL_OPTIONS)

_SMOOTH = 0.95  # the cosine between two faces at a manifold vertex, above which they are taken not to cross
_PILOT = 128  # leaves that are searched first, to see what kind of mesh it is
_CRUMPLED = 0.2  # if this share of them has contacts, faces cross at any angle, and none is taken on trust
_SNARLED = 1000  # contacts for each leaf: with so many, the pieces would outnumber the faces by thousands
_GRAZING = 0.98  # the cosine between two planes, above which they touch over a strip instead of along a line
_ROUNDING = 0.02  # of `touching`: about twenty steps of float32
_POINT = 8.0  # times `touching`: a shorter contact at a shared vertex is only that vertex
_APART, _CROSSING, _FLAT = 0, 1, 2
_PLAIN, _TANGLED, _SHEET = 0, 1, 2  # what a triangle is part of: a manifold, anything else that is closed, a sheet


@dataclass(frozen=True)
class Contacts:
    pairs: Ints  # (n, 2) triangles
    flat: Flags  # the two lie in one plane, or nearly; the first is the wider
    segments: Floats  # (n, 2, 3): otherwise, where they meet


@wp.struct
class _Contact:
    first: int
    second: int
    kind: int
    tail: wp.vec3
    head: wp.vec3


@wp.struct
class _Label:
    vertices: wp.vec3i
    part: int
    kind: int


@wp.func
def _inwards(facet: Facet, p: wp.vec3) -> wp.vec3:
    """How far `p` is inside each of the three edges."""
    u = wp.dot(p - facet.origin, facet.u)
    v = wp.dot(p - facet.origin, facet.v)
    return wp.vec3(v, u * facet.left[1] - v * facet.left[0], (facet.base - u) * facet.right[1] - v * facet.right[0])


@wp.func
def _beyond_an_edge(facet: Facet, triangle: wp.mat33, margin: float) -> bool:
    deepest = wp.vec3(-wp.inf)
    for k in range(3):
        deepest = wp.max(deepest, _inwards(facet, triangle[k]))
    return wp.min(deepest) < -margin


@wp.func
def _meet(tree: TreeData, first: int, second: int, touching: float, margin: float) -> _Contact:
    """Where `second` meets `first`, whose edges are moved out by `margin`. Its plane is `touching` thick each way."""
    contact = _Contact(first, second, _APART, wp.vec3(), wp.vec3())
    facet = tree.facets[first]
    other = tree.triangles[second]
    heights = wp.vec3()
    for k in range(3):
        heights[k] = wp.dot(other[k] - facet.origin, facet.normal)
    if wp.min(heights) > touching or wp.max(heights) < -touching or _beyond_an_edge(facet, other, margin):
        return contact
    flush = wp.max(wp.abs(heights)) <= touching
    if flush or wp.abs(wp.dot(facet.normal, tree.facets[second].normal)) > _GRAZING:
        least = wp.where(margin < touching, -touching, margin)
        if not (
            _beyond_an_edge(facet, other, least) or _beyond_an_edge(tree.facets[second], tree.triangles[first], least)
        ):
            contact.kind = _FLAT
        return contact

    snapped = wp.vec3()
    for k in range(3):
        snapped[k] = wp.where(wp.abs(heights[k]) > touching, heights[k], 0.0)
    # If one corner alone dips into the plane's thickness, the contact is its waterline.
    dips = wp.min(snapped) * wp.max(snapped) == 0.0 and wp.max(wp.abs(snapped)) < wp.abs(wp.dot(snapped, wp.vec3(1.0)))
    if dips and margin >= touching:
        snapped = heights - wp.vec3(touching * wp.sign(wp.min(snapped)))
    heights = snapped
    tail = wp.vec3()
    head = wp.vec3()
    found = bool(False)
    for k in range(3):
        onward = heights[(k + 1) % 3]
        if heights[k] == 0.0 or heights[k] * onward < 0.0:
            head = wp.lerp(
                other[k], other[(k + 1) % 3], wp.where(heights[k] == 0.0, 0.0, heights[k] / (heights[k] - onward))
            )
            tail = wp.where(found, tail, head)
            found = True
    at_tail = _inwards(facet, tail) + wp.vec3(margin)
    at_head = _inwards(facet, head) + wp.vec3(margin)
    enter = float(0.0)
    leave = float(1.0)
    for k in range(3):
        if at_tail[k] < 0.0:
            enter = larger(enter, wp.where(at_head[k] < 0.0, 2.0, at_tail[k] / (at_tail[k] - at_head[k])))
        elif at_head[k] < 0.0:
            leave = smaller(leave, at_tail[k] / (at_tail[k] - at_head[k]))
    if enter <= leave:
        contact = _Contact(first, second, _CROSSING, wp.lerp(tail, head, enter), wp.lerp(tail, head, leave))
    return contact


@wp.func
def _grown(lower: wp.vec3, upper: wp.vec3, margin: float) -> Node:
    return Node(lower - wp.vec3(margin), 0, upper + wp.vec3(margin), 0)


@wp.func
def _overlap(a: Node, b: Node) -> int:
    """1 or 0, with no branch: which it is cannot be predicted."""
    x = int(a.lower[0] <= b.upper[0]) & int(b.lower[0] <= a.upper[0])
    y = int(a.lower[1] <= b.upper[1]) & int(b.lower[1] <= a.upper[1])
    return x & y & int(a.lower[2] <= b.upper[2]) & int(b.lower[2] <= a.upper[2])


@wp.func
def _shared(a: _Label, b: _Label) -> int:
    """How many vertices two triangles of one part have in common."""
    mine = a.vertices
    theirs = b.vertices
    count = int(mine[0] == theirs[0]) + int(mine[0] == theirs[1]) + int(mine[0] == theirs[2])
    count += int(mine[1] == theirs[0]) + int(mine[1] == theirs[1]) + int(mine[1] == theirs[2])
    count += int(mine[2] == theirs[0]) + int(mine[2] == theirs[1]) + int(mine[2] == theirs[2])
    return count * int(a.part == b.part)


@wp.func
def _may_cross(tree: TreeData, labels: wp.array[_Label], i: int, j: int, trusted: float) -> int:
    kinds = labels[i].kind + labels[j].kind
    smooth = int(wp.dot(tree.facets[i].normal, tree.facets[j].normal) > trusted)
    return int(kinds != 2 * _SHEET) & (1 - (int(kinds == 2 * _PLAIN) & int(_shared(labels[i], labels[j]) > 0) & smooth))


@wp.func
def _test(tree: TreeData, labels: wp.array[_Label], i: int, j: int, touching: float) -> _Contact:
    # The plane of the wider triangle is the better known.
    wider = wp.where(
        tree.facets[i].left[1] * tree.facets[i].left[2] >= tree.facets[j].left[1] * tree.facets[j].left[2], i, j
    )
    # Faces that share an edge touch along it, so only what lies inside one counts. Those that share a vertex may
    # also touch along an edge, at a T-junction. The faces on both sides of a sliver come close, but do not touch.
    shared = _shared(labels[i], labels[j])
    one_skin = labels[i].part == labels[j].part and labels[i].kind + labels[j].kind == 2 * _PLAIN
    margin = wp.where(shared > 1, -1.0, wp.where(one_skin, _ROUNDING, wp.where(shared == 1, 0.5, 1.0)))
    contact = _meet(tree, wider, i + j - wider, touching, margin * touching)
    if shared == 1 and contact.kind == _CROSSING and wp.length(contact.head - contact.tail) < _POINT * touching:
        contact.kind = _APART
    return contact


@wp.kernel
def _bound(start: int, triangles: wp.array[wp.mat33], boxes_out: wp.array[Node]) -> None:
    i = start + wp.tid()
    boxes_out[i] = Node(lower_corner(triangles[i]), 0, upper_corner(triangles[i]), 0)


@wp.kernel
def _search_leaves(
    start: int,
    tree: TreeData,
    runs: wp.array[wp.vec2i],
    boxes: wp.array[Node],
    labels: wp.array[_Label],
    leaves: wp.array[int],
    touching: float,
    trusted: float,
    offsets: wp.array[int],
    counts_out: wp.array[int],
    contacts_out: wp.array[_Contact],
) -> None:
    """Test the triangles of a leaf against all later ones. Without `offsets`, only count."""
    item = start + wp.tid()
    leaf = tree.nodes[leaves[item]]
    leaf_box = _grown(leaf.lower, leaf.upper, touching)
    count = int(0)
    stack = Stack()
    depth = int(1)
    while depth > 0:
        depth -= 1
        node = tree.nodes[stack[depth]]
        if node.count < 0:
            later = int(runs[node.first][1] >= leaf.first)  # whether the left child reaches the leaf's triangles
            stack[depth] = node.first
            depth += later & _overlap(leaf_box, tree.nodes[node.first])
            stack[depth] = node.first + 1
            depth += _overlap(leaf_box, tree.nodes[node.first + 1])
            continue
        for i in range(leaf.first, leaf.first + leaf.count):
            box = _grown(boxes[i].lower, boxes[i].upper, touching)
            if _overlap(box, node) != 0:
                for j in range(wp.max(node.first, i + 1), node.first + node.count):
                    if (_overlap(box, boxes[j]) & _may_cross(tree, labels, i, j, trusted)) != 0:
                        contact = _test(tree, labels, i, j, touching)
                        if contact.kind != _APART:
                            if offsets.shape[0] > 0:
                                contacts_out[offsets[item] + count] = contact
                            count += 1
    counts_out[item] = count


def _label(workers: Workers, closed: Closed, tree: Tree, sheet: Flags) -> Any:
    kinds = np.full(closed.part_count, _PLAIN, np.int32)
    kinds[closed.parts[closed.surface.edges.crowded // 3]] = _TANGLED
    kinds[sheet] = _SHEET
    rows = np.empty((len(closed.parts), 5), np.int32)
    rows[:, :3], rows[:, 3], rows[:, 4] = closed.faces, closed.parts, kinds.take(closed.parts)
    rows[closed.given :, 4] = np.maximum(rows[closed.given :, 4], _TANGLED)
    records = rows.take(tree.order, axis=0).view(cast(Any, _Label).numpy_dtype()).reshape(-1)
    return wp.array(records, _Label, device=workers.device)


def find_contacts(workers: Workers, closed: Closed, tree: Tree, sheet: Flags) -> Contacts | None:
    """None if there are too many to handle. `tree` is over `closed.triangles`; `sheet` marks parts that cut nothing."""
    labels = _label(workers, closed, tree, sheet)
    boxes = workers.empty(len(labels), Node)
    workers.run(_bound, len(labels), tree.data.triangles, boxes, grain=8192)

    def search(leaves: Ints, trusted: float, known: Ints | None = None) -> tuple[Ints, np.ndarray]:
        """The number of contacts of each leaf; and if those numbers are `known`, the contacts."""
        known = leaves[:0] if known is None else known
        counts, contacts = workers.empty(len(leaves), wp.int32), workers.empty(int(known.sum()), _Contact)
        inputs = tree.data, tree.runs, boxes, labels, workers.array(leaves, wp.int32), closed.surface.touching, trusted
        offsets = workers.array(np.cumsum(known) - known, wp.int32)
        workers.run(_search_leaves, len(leaves), *inputs, offsets, counts, contacts, grain=_PILOT)
        return counts.numpy().copy(), contacts.numpy().copy()

    leaves = np.flatnonzero(tree.data.nodes.numpy()["count"] > 0)
    pilot = search(leaves[:: -(-len(leaves) // _PILOT)], _SMOOTH)[0]
    if np.median(pilot) > _SNARLED:
        return None
    trusted = 2.0 if (pilot > 0).mean() > _CRUMPLED else _SMOOTH
    counts, found = search(leaves, trusted)
    if counts.mean() > _SNARLED:
        return None
    if counts.any():
        found = search(leaves[counts > 0], trusted, counts[counts > 0])[1]
    pairs = tree.order[np.stack([found["first"], found["second"]], axis=1)]
    segments = np.stack([found["tail"], found["head"]], axis=1).astype(np.float64).reshape(-1, 2, 3)
    return Contacts(pairs, found["kind"] == _FLAT, segments)
