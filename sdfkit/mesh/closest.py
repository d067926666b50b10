"""The exact closest triangle to each point of a packet."""

import warp as wp

from sdfkit.compute.lanes import LANES, IntLanes, Lanes, Packet, larger, point
from sdfkit.mesh.facet import facet_distance_sq
from sdfkit.mesh.tree import Node, Stack, TreeData, nearer_child


@wp.struct
class Closest:
    """The best that is known for each lane."""

    distance_sq: Lanes
    facet: IntLanes  # -1 while none is nearer than the starting distance


@wp.func
def none_within(distance: float) -> Closest:
    return Closest(Lanes(distance * distance), IntLanes(-1))


@wp.func
def try_facet(tree: TreeData, index: int, packet: Packet, known: Closest) -> Closest:
    facet = tree.facets[index]
    distance_sq = Lanes(known.distance_sq)
    closest = IntLanes(known.facet)
    for lane in range(LANES):
        candidate = facet_distance_sq(facet, packet[0, lane], packet[1, lane], packet[2, lane])
        nearer = candidate < distance_sq[lane]
        distance_sq[lane] = wp.where(nearer, candidate, distance_sq[lane])
        closest[lane] = wp.where(nearer, index, closest[lane])
    return Closest(distance_sq, closest)


@wp.func
def _may_improve(node: Node, packet: Packet, distance_sq: Lanes) -> bool:
    lanes = int(0)
    for lane in range(LANES):
        x = larger(larger(node.lower[0] - packet[0, lane], packet[0, lane] - node.upper[0]), 0.0)
        y = larger(larger(node.lower[1] - packet[1, lane], packet[1, lane] - node.upper[1]), 0.0)
        z = larger(larger(node.lower[2] - packet[2, lane], packet[2, lane] - node.upper[2]), 0.0)
        lanes = lanes | wp.where(x * x + y * y + z * z < distance_sq[lane], 1, 0)
    return lanes != 0


@wp.func
def search(tree: TreeData, packet: Packet, known: Closest) -> Closest:
    """Improve on `known` with every triangle of the tree. The better it is, the shorter the walk."""
    centre = (point(packet, 0) + point(packet, LANES - 1)) * 0.5
    best = known
    stack = Stack()
    depth = int(1)
    while depth > 0:
        depth -= 1
        node = tree.nodes[stack[depth]]
        if _may_improve(node, packet, best.distance_sq):
            if node.count > 0:
                for index in range(node.first, node.first + node.count):
                    best = try_facet(tree, index, packet, best)
            else:
                stack[depth + 1] = nearer_child(node, centre)
                stack[depth] = stack[depth + 1] ^ 1
                depth += 2
    return best
