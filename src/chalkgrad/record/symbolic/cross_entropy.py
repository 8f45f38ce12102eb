"""The logits of a cross-entropy, whose gradient cancels down to p - y over several steps."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from ...arrays import Node, ops
from ..activations import SOFTPLUS
from ..spelling import leaf
from .algebra import ONE, Applied, Sum, is_scalar, lone, term
from .calculus import SOFTMAXES, Calculus, data_in

if TYPE_CHECKING:
    from ..record import Record

MAX_STEPS = 500  # from logits to the loss
_ON_LOGITS = {*SOFTMAXES, ops.sigmoid, ops.logaddexp, SOFTPLUS, ops.binary_cross_entropy}


class Shortcut(NamedTuple):
    """The `gradient` of some logits, which is a multiple of p - y."""

    p: Node
    y: Node
    gradient: Sum


def shortcut_at(z: Node, record: "Record") -> Shortcut | None:
    """The gradient of `z`, if z holds the logits of a cross-entropy and it cancels to p - y."""
    if z in record.graph.bypassed or not (steps := _steps_to_the_loss(z, record)):
        return None
    calculus = Calculus(replace(record.writer, exact=False), steps, record.activations)
    gradient = calculus.gradients(ONE).get(z, ONE)
    _, difference = gradient.split(lambda atom: is_scalar(atom) and lone(atom).is_data)
    if len(difference) != 2 or math.fsum(difference.values()):
        return None
    p, y = sorted(map(term, difference), key=lambda x: x.is_data)  # the data comes second
    predicted, targets = p.as_atom(), 1 if y == ONE else data_in(y)
    match (predicted.definition or p).atom:
        case Applied(_, [logits], op=ops.sigmoid | ops.softmax_along) if targets is not None:
            if predicted.node and logits == calculus.expression(z):
                return Shortcut(predicted.node, leaf(targets), gradient)
    return None


def _steps_to_the_loss(z: Node, record: "Record") -> list[Node]:
    """The steps from `z` to the loss's terms, if their only activation is a sigmoid or softmax."""
    found = [z]
    for node in found:
        if node in record.box_of and record.box_of[node].has_unit_gradient:
            continue
        consumers = record.meant_consumers.get(node, ())
        used = {record.activations.get(x, x).op for x in consumers}
        is_fit = used & _ON_LOGITS if node is z else not any(op.activation for op in used)
        if not is_fit or len(found) > MAX_STEPS:
            return []
        found += [x for x in consumers if x not in found]
    return sorted(found, key=lambda x: x.order)


def meant_graph(
    root: Node, meanings: Mapping[Node, Node], oldest: int = 0
) -> dict[Node, list[Node]]:
    """The consumers of each node, in topological order, where every node has its meaning."""
    consumers: dict[Node, list[Node]] = {root: []}
    found = [root]
    for node in found:
        inputs = meanings.get(node, node).inputs if node.order > oldest else ()
        for x in dict.fromkeys(inputs):
            if x not in consumers:
                found.append(x)
            consumers.setdefault(x, []).append(node)
    return dict(sorted(consumers.items(), key=lambda item: item[0].order))
