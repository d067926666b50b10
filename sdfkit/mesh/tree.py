"""A bounding-box tree over triangles, built in parallel, that kernels walk for themselves.

Warp's own tree answers one point at a time. This one is open, so that a packet of eight points, or a tile of 64
rays, can share one walk. It is the radix tree of the triangles' Morton codes (Karras 2012): each node owns a run of
the sorted triangles, and can find that run without its parent.

Node 0 is the root, and node 1 is unused. The two children of a node follow each other, from an even number.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import warp as wp

from sdfkit.compute.lanes import KERNEL_OPTIONS, larger, larger3, smaller, smaller3
from sdfkit.compute.workers import Workers
from sdfkit.mesh.facet import Facet, make_facet

wp.set_module_options(KERNEL_OPTIONS)

LEAF = 8  # triangles, at most: testing one costs a third of visiting a node, whose branch is mispredicted
BLOCK = 64  # triangles whose boxes are merged beforehand, so that the long runs near the root are quick to bound
_CODE_BITS = 12  # for each axis
_INDEX_BITS = 27  # the rest of a 63-bit key: the triangle's number, which makes keys unique

if TYPE_CHECKING:
    Stack = Any
else:
    Stack = wp.types.vector(64, int)  # a path is no longer than a key


@wp.struct
class Node:
    lower: wp.vec3
    first: int  # the first child; for a leaf, the first triangle
    upper: wp.vec3
    count: int  # of a leaf's triangles; otherwise -1 - axis, the axis along which the children lie


@wp.struct
class TreeData:
    nodes: wp.array[Node]
    triangles: wp.array[wp.mat33]  # one corner a row
    facets: wp.array[Facet]


@dataclass(frozen=True)
class Tree:
    data: TreeData
    order: npt.NDArray[np.int32]  # for each triangle of the tree, its number in the input
    runs: Any  # for each node, its first and last triangle; (0, -1) for node 1


@wp.func
def lower_corner(triangle: wp.mat33) -> wp.vec3:
    return smaller3(smaller3(triangle[0], triangle[1]), triangle[2])


@wp.func
def upper_corner(triangle: wp.mat33) -> wp.vec3:
    return larger3(larger3(triangle[0], triangle[1]), triangle[2])


@wp.func
def overlaps(node: Node, lower: wp.vec3, upper: wp.vec3) -> bool:
    gap = larger3(node.lower - upper, lower - node.upper)
    return larger(larger(gap[0], gap[1]), gap[2]) <= 0.0


@wp.func
def meets_ray(node: Node, origin: wp.vec3, inverse: wp.vec3, margin: float, length: float) -> bool:
    """Whether a ray passes within `margin` of the node's box. `inverse` is one over each component of its direction."""
    low = wp.cw_mul(node.lower - origin - wp.vec3(margin), inverse)
    high = wp.cw_mul(node.upper - origin + wp.vec3(margin), inverse)
    enter = smaller3(low, high)
    leave = larger3(low, high)
    first = larger(larger(enter[0], enter[1]), larger(enter[2], -margin))
    return first <= smaller(smaller(leave[0], leave[1]), smaller(leave[2], length))


@wp.func
def nearer_child(node: Node, p: wp.vec3) -> int:
    """Of the two children of a node that is no leaf, the one on the side of `p`. The other is that `^ 1`."""
    axis = -1 - node.count
    return node.first + wp.where(2.0 * p[axis] > node.lower[axis] + node.upper[axis], 1, 0)


@wp.func
def _spread(value: float) -> wp.int64:
    """Put two zeros between the bits of a whole number."""
    bits = wp.int64(wp.clamp(int(value), 0, (1 << _CODE_BITS) - 1))
    bits = (bits | (bits << wp.int64(16))) & wp.int64(0x0F0000FF)
    bits = (bits | (bits << wp.int64(8))) & wp.int64(0x0F00F00F)
    bits = (bits | (bits << wp.int64(4))) & wp.int64(0xC30C30C3)
    return (bits | (bits << wp.int64(2))) & wp.int64(0x249249249)


@wp.kernel
def _make_keys(start: int, triangles: wp.array[wp.mat33], scale: float, keys_out: wp.array[wp.int64]) -> None:
    i = start + wp.tid()
    centre = (lower_corner(triangles[i]) + upper_corner(triangles[i])) * (0.5 * scale)
    code = (_spread(centre[0]) << wp.int64(2)) | (_spread(centre[1]) << wp.int64(1)) | _spread(centre[2])
    keys_out[i] = (code << wp.int64(_INDEX_BITS)) | wp.int64(i)


@wp.kernel
def _sort_blocks(
    start: int, triangles: wp.array[wp.mat33], order: wp.array[int], tree_out: TreeData, blocks_out: wp.array[Node]
) -> None:
    block = start + wp.tid()
    lower = wp.vec3(wp.inf)
    upper = wp.vec3(-wp.inf)
    for i in range(block * BLOCK, wp.min((block + 1) * BLOCK, order.shape[0])):
        triangle = triangles[order[i]]
        tree_out.triangles[i] = triangle
        tree_out.facets[i] = make_facet(triangle)
        lower = smaller3(lower, lower_corner(triangle))
        upper = larger3(upper, upper_corner(triangle))
    blocks_out[block] = Node(lower, 0, upper, 0)


@wp.func
def _differs_lower(a: wp.int64, b: wp.int64) -> bool:
    """Whether the highest set bit of `a` is below that of `b`."""
    return a < b and a < (a ^ b)


@wp.func
def _run_end(keys: wp.array[wp.int64], at: int, direction: int, difference: wp.int64) -> int:
    """The furthest key from `at` that agrees with it from the highest bit of `difference` upwards."""
    end = int(at)
    step = int(1)
    growing = bool(True)
    while step > 0:
        probe = end + direction * step
        agrees = bool(False)
        if probe >= 0 and probe < keys.shape[0]:
            agrees = _differs_lower(keys[probe] ^ keys[at], difference)
        end = wp.where(agrees, probe, end)
        growing = growing and agrees
        step = wp.where(growing, step * 2, step // 2)
    return end


@wp.kernel
def _find_runs(start: int, keys: wp.array[wp.int64], runs_out: wp.array[wp.vec2i]) -> None:
    """The run of triangles that is divided after each one. It is a node only if it is too long for a leaf."""
    split = start + wp.tid()
    difference = keys[split] ^ keys[split + 1]
    runs_out[split] = wp.vec2i(_run_end(keys, split, -1, difference), _run_end(keys, split + 1, 1, difference))


@wp.kernel
def _make_nodes(
    start: int,
    keys: wp.array[wp.int64],
    blocks: wp.array[Node],
    runs: wp.array[wp.vec2i],
    children: wp.array[int],  # for each split, the first of the two nodes that it makes
    tree_out: TreeData,
) -> None:
    number = start + wp.tid()
    first = runs[number][0]
    last = runs[number][1]
    lower = wp.vec3(wp.inf)
    upper = wp.vec3(-wp.inf)
    i = int(first)
    while i <= last:
        if i % BLOCK == 0 and i + BLOCK - 1 <= last:
            lower = smaller3(lower, blocks[i // BLOCK].lower)
            upper = larger3(upper, blocks[i // BLOCK].upper)
            i += BLOCK
        else:
            lower = smaller3(lower, lower_corner(tree_out.triangles[i]))
            upper = larger3(upper, upper_corner(tree_out.triangles[i]))
            i += 1
    if last - first < LEAF:
        tree_out.nodes[number] = Node(lower, first, upper, last - first + 1)
        return
    difference = keys[first] ^ keys[last]
    bit = int(0)
    while (difference >> wp.int64(bit + 1)) != wp.int64(0):
        bit += 1
    axis = 2 - (bit + 3 * _CODE_BITS - _INDEX_BITS) % 3
    tree_out.nodes[number] = Node(lower, children[_run_end(keys, first, 1, difference)], upper, -1 - axis)


def _number_nodes(workers: Workers, keys: Any) -> tuple[Any, Any]:
    """The run of each node, and the first child of each split."""
    found = workers.empty(len(keys) - 1, wp.vec2i)
    workers.run(_find_runs, len(found), keys, found, grain=4096)
    firsts, lasts = found.numpy().reshape(-1, 2).T
    divided = lasts - firsts >= LEAF
    splits = np.flatnonzero(divided)
    pairs = np.stack([firsts[splits], splits, splits + 1, lasts[splits]], axis=1)
    runs = np.concatenate([[(0, len(keys) - 1), (0, -1)], pairs.reshape(-1, 2)])
    return workers.array(runs, wp.vec2i), workers.array(2 * np.cumsum(divided, dtype=np.int32), wp.int32)


def build_tree(workers: Workers, triangles: npt.NDArray[np.float32]) -> Tree:
    """The tree over `triangles`: (n, 3, 3) with n > 0, in voxels from the grid's origin."""
    count = len(triangles)
    source = workers.array(triangles, wp.mat33)
    keys = workers.empty(count, wp.int64)
    workers.run(_make_keys, count, source, 2**_CODE_BITS / (float(triangles.max()) + 1.0), keys, grain=8192)
    sorted_keys = keys.numpy()
    sorted_keys.sort()
    keys = workers.array(sorted_keys, wp.int64)
    order = (sorted_keys & (2**_INDEX_BITS - 1)).astype(np.int32)
    runs, children = _number_nodes(workers, keys)

    data = TreeData()
    data.nodes = workers.empty(len(runs), Node)
    data.triangles = workers.empty(count, wp.mat33)
    data.facets = workers.empty(count, Facet)
    blocks = workers.empty(-(-count // BLOCK), Node)
    workers.run(_sort_blocks, len(blocks), source, workers.array(order, wp.int32), data, blocks, grain=32)
    workers.run(_make_nodes, len(runs), keys, blocks, runs, children, data, grain=1024)
    return Tree(data, order, runs)
