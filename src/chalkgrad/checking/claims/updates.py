"""Finding an update in a graph: a value that comes out of a step as itself plus some changes."""

from collections.abc import Container, Sequence

import numpy as np

from ...arrays import Array, Node, ops

SUMS = (ops.add, ops.subtract)
BOUNDS = (ops.maximum, ops.minimum)

Changes = dict[Node, Node]  # each addition or subtraction, with the change that it brings in


def is_clip(node: Node) -> bool:
    """Whether it bounds a number's size and keeps its sign."""
    if node.op not in BOUNDS or len(node.edges) != 1:
        return False
    bound = constant_in(node)
    return bool(np.all(bound < 0 if node.op is ops.maximum else bound > 0))


def changes_between(result: Node, start: Node, may_scale: bool = True) -> Changes:
    """How `result` is `start` plus some changes. It is empty if it is not.

    Args:
        result: The next value.
        start: The old value.
        may_scale: Whether a multiple of `start` will do, as in weight decay or momentum.
    """
    if may_scale and (sums := changes_between(result, start, False)):
        return sums
    routes, carriers, sums = _routes(result, may_scale), {start}, {}
    for node in sorted(routes, key=lambda node: node.order):
        if carrier := next((x for x in routes[node] if x in carriers), None):
            carriers.add(node)
            if node.op in SUMS:
                sums[node] = node.inputs[node.inputs[0] is carrier]
    return sums


def _routes(result: Node, may_scale: bool) -> dict[Node, Sequence[Node]]:
    """The nodes that pass a value on to `result` unchanged, with the inputs that they pass on."""
    routes = {}
    waiting = [(result, may_scale)]
    while waiting:
        node, may_scale = waiting.pop()
        if node in routes or node.op is None:
            continue
        if node.op is ops.multiply and may_scale and min(x.size for x in node.inputs) == 1:
            may_scale = False  # only once
        elif not (node.op.moves or node.op in SUMS or is_clip(node)):
            continue
        routes[node] = node.inputs[:1] if node.op is ops.subtract else node.inputs
        waiting += [(x, may_scale) for x in routes[node]]
    return routes


def unscaled(node: Node) -> Node:
    """The value of which a node is a constant multiple, as `decay * W` is of `W`."""
    while len(node.edges) == 1 and (
        node.op.moves or (node.op is ops.multiply and constant_in(node).size == 1)
    ):
        node = node.inputs[node.edges[0]]
    return node


def constant_in(node: Node) -> Array:
    """Of a node's two operands, the one that does not depend on the weights."""
    return node.inputs[1 - node.edges[0]].value


def ancestors_until(result: Node, stops: Container[Node]) -> set[Node]:
    """The nodes that `result` is computed from, as far back as `stops`."""
    seen: set[Node] = set()
    waiting = [result]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            if node not in stops:
                waiting += node.inputs
    return seen
