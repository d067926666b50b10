"""Wind the faces of each patch one way, and gather patches into parts."""

import numpy as np

from sdfkit.mesh.repair.arrays import Flags, Floats, Ints, components, group, least_of_each, sum_by
from sdfkit.mesh.repair.findings import Findings
from sdfkit.mesh.repair.surface import Surface

_PEELING_ROUNDS = 8  # taking one wall off an edge may show the next to be odd


def orient(surface: Surface, findings: Findings) -> tuple[Surface, Flags]:
    """Each patch wound as most of its area is, and which faces were turned for that."""
    if not surface.clashes.any():
        return surface, np.zeros(len(surface.faces), bool)
    (first, second), clashes = surface.links, surface.clashes
    pieces = components(len(surface.faces), first[~clashes], second[~clashes])
    votes = -surface.lengths(surface.edges.pairs[0][clashes])
    turned = _agree(int(pieces.max()) + 1, pieces[first[clashes]], pieces[second[clashes]], votes)[pieces]
    turned ^= (sum_by(surface.patches, np.where(turned, surface.areas, -surface.areas)) > 0)[surface.patches]
    findings.note("reversed faces", turned.sum(), "turned")
    return Surface(surface.points, np.where(turned[:, None], surface.faces[:, ::-1], surface.faces)), turned


def _agree(count: int, first: Ints, second: Ints, votes: Floats) -> Flags:
    """Which nodes to turn, given votes that two are wound alike (positive) or not.

    Each node follows the neighbour with the strongest sum of votes, and they merge (Borůvka). So where the votes
    cannot all be met, as after a wrong weld, a long border outweighs one edge.
    """
    apart = first != second
    low, high = np.minimum(first, second)[apart], np.maximum(first, second)[apart]
    if not len(low):
        return np.zeros(count, bool)
    border, one = group(low, high)
    low, high, votes = low[one], high[one], sum_by(border, votes[apart])
    nodes = np.stack([low, high], axis=1).reshape(-1)
    choice = least_of_each(nodes, -np.abs(votes).repeat(2))
    parent, turned = np.arange(count), np.zeros(count, bool)
    parent[nodes[choice]], turned[nodes[choice]] = nodes[choice ^ 1], votes[choice // 2] < 0
    roots = np.flatnonzero((parent[parent] == np.arange(count)) & (parent >= np.arange(count)))
    parent[roots], turned[roots] = roots, False
    while not np.array_equal(above := parent[parent], parent):
        parent, turned = above, turned ^ turned[parent]
    merged = np.searchsorted(roots, parent)
    votes = np.where(turned[low] == turned[high], votes, -votes)
    return turned ^ _agree(len(roots), merged[low], merged[high], votes)[merged]


def find_parts(surface: Surface, findings: Findings) -> Ints:
    """For each face, its part: patches that close each other along non-manifold edges are one.

    Where an odd number of patches end at an edge, one is a fin or an inner wall. It becomes a part of its own.
    """
    edges, patches = surface.edges, surface.patches
    if not len(edges.crowded):
        return patches
    findings.note("non-manifold edges", edges.crowd[-1] + 1, "resolved")
    count = int(patches.max()) + 1
    ending, one = group(edges.crowd, patches[edges.crowded // 3])
    direction = sum_by(ending, surface.directions(edges.crowded))
    one, direction = one[direction != 0], direction[direction != 0]
    edge, patch, length = edges.crowd[one], patches[edges.crowded[one] // 3], surface.lengths(edges.crowded[one])

    # A fin has a free rim, and a wall is smaller than the halves that it divides.
    free = sum_by(patches[edges.open // 3], surface.lengths(edges.open), count)
    score = sum_by(patches, surface.areas) * np.where(2 * free > sum_by(patch, length, count), 1e-9, 1.0)
    for _ in range(_PEELING_ROUNDS):
        shared = np.bincount(edge)[edge] > 1
        excess = sum_by(edge, direction)[edge]
        suspects = np.flatnonzero(shared & (excess % 2 == 1) & (excess * direction > 0))
        blamed = suspects[least_of_each(edge[suspects], score[patch[suspects]])]
        stays = (2 * sum_by(patch[blamed], length[blamed], count) <= sum_by(patch, length * shared, count))[patch]
        if stays.all():
            break
        edge, patch, length, direction = edge[stays], patch[stays], length[stays], direction[stays]
    joined = edge[1:] == edge[:-1]
    return components(count, patch[1:][joined], patch[:-1][joined])[patches]
