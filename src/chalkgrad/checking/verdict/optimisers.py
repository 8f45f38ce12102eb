"""Seeing through an update rule to the gradient that it was given."""

from typing import NamedTuple

import numpy as np

from ...arrays import Node, ancestors, node_of, ops, tensor_of
from ..claims.claim import Trace
from ..claims.updates import is_clip, unscaled
from .guards import guards_among, without

MAX_STEPS = 40  # in an optimiser's formula


class Claimed(NamedTuple):
    """What the learner takes for each gradient. In an update, it still includes the rate."""

    versions: list[dict[str, Node]]  # as it is, and then without its guards and clipping
    rescaled: set[str]  # the weights for which it was read from before Adam or the like


def claimed_in(trace: Trace, loss: Node) -> Claimed:
    """The claimed gradients. `loss` tells which nodes belong to the forward pass."""
    forward, found, rescaled = set(ancestors(loss)), dict(trace.results), set()
    for name, start in trace.subjects.items():
        result = found[name]
        if trace.is_update and result.size == start.size:
            move = tensor_of(start) - np.reshape(tensor_of(result), start.shape)
            raw = _before_optimiser(result, start, forward)
            if raw and raw.shape == start.shape:
                sign = np.sign(np.vdot(move.numbers, raw.value))
                move = tensor_of(raw) * (sign * written_rate(trace, name))
                rescaled.add(name)
            found[name] = node_of(move)
    graph = ancestors(*found.values())
    clips = set(filter(is_clip, graph)) - forward
    copies = without((guards_among(graph) | clips).difference(trace.changes), graph)
    return Claimed([found, {n: copies.get(x, x) for n, x in found.items()}], rescaled)


def written_rate(trace: Trace, name: str) -> float:
    """The first constant factor on the line of a weight's update, as `lr` in `W -= lr * dW`."""
    rate, moment_of = 1.0, trace.run.watch.moment_of
    if update := trace.updates[name]:
        addition, node = next(iter(update.items()))
        while node.op and moment_of(node) == moment_of(addition):
            constants = [x for x in node.inputs if x.size == 1 and not x.needs_gradient]
            if node.op is ops.multiply and constants:
                rate = abs(constants[0].value.item()) or 1.0
            node = next((x for x in node.inputs if x not in constants), node.inputs[0])
    return rate


def _before_optimiser(result: Node, start: Node, forward: set[Node]) -> Node | None:
    """The value that Adam and its relatives divide by its own size.

    The walk goes back from the new weight, past a division, until all paths have joined.
    """
    found, frontier, divides = None, {result}, False
    for _ in range(MAX_STEPS):
        node = max(frontier, key=lambda x: x.order)
        live = {x for x in node.inputs if x.needs_gradient and unscaled(x) is not start}
        frontier = frontier - {node} | live
        if not (frontier and node.op and node.op.elementwise) or frontier & forward:
            break
        divides |= node.op is ops.divide and node.inputs[1] in live
        if divides and len(frontier) == 1:
            [found], divides = frontier, False
    return found
