"""The layers, time steps and calls of a network, found from its graph and the code that ran.

A layer is known by its product with weights, and its place by the number of such products before
it. Pictures, gradient plots and diagnoses all use this one analysis, so they agree on the layers.
"""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from ..arrays import Node, ops
from ..nn import Module
from ..record import Box, Record
from ..record.modules import calls_of, short_name

MAX_STEPS = 5  # in one layer of a picture
MAX_WEIGHTS_TRIED = 16  # as the one that a recurrence goes through
MIN_TIME_STEPS = 3  # a weight that is used twice is only tied, as in an autoencoder


def products_by_weight(record: Record) -> dict[Node, set[Node]]:
    """For each weight, the steps that multiply by it."""
    weight_in: dict[Node, Node] = {}  # a weight may be transposed or indexed before it is used
    uses = defaultdict(set)
    for node in record.nodes:
        op, inputs = node.op, [node.inputs[n] for n in node.edges]
        weights = [weight_in[x] for x in inputs if x in weight_in]
        if op is None:
            weight_in[node] = node
        elif op in (ops.matmul, ops.contraction, ops.conv2d, ops.multiply):
            # A normalisation's gain scales each column of a computed matrix, and makes no layer.
            is_gain = op.elementwise and inputs[1:] and len(node.shape) > 1
            for weight in weights:
                if not is_gain or len(weight.shape) != 1:
                    uses[weight].add(node)
        elif weights and len(weights) == len(inputs) and (op.moves or op.elementwise):
            weight_in[node] = weights[0]
    return uses


def products_of(record: Record) -> set[Node]:
    """The steps that multiply by any weight."""
    return set().union(*products_by_weight(record).values())


def depths_of(record: Record, products: Container[Node]) -> dict[Node, int]:
    """For each node, the most `products` that lie on one path to it, itself included."""
    depths: dict[Node, int] = {}
    for node in record.nodes:
        depths[node] = max((depths.get(x, 0) for x in node.inputs), default=0) + (node in products)
    return depths


def recurrence_of(record: Record) -> set[Node]:
    """The products of the weight whose uses form the longest chain, if that is a recurrence."""
    most_used = sorted(products_by_weight(record).values(), key=len)[-MAX_WEIGHTS_TRIED:]
    longest = max(most_used, key=lambda x: depths_of(record, x)[record.root], default=set())
    return longest if depths_of(record, longest)[record.root] >= MIN_TIME_STEPS else set()


class CallSteps(NamedTuple):
    """One call of a module or of the learner's function, with the steps that it made."""

    name: str
    path: str  # by which `fold=` asks for it
    steps: list[Box]
    module: Module | None = None


def calls_in(record: Record, steps: list[Box]) -> list[CallSteps]:
    """Every call that made any of these steps, the smallest first."""
    orders = [box.node.order for box in steps]
    paths = {id(x.value): x.name for x in record.variables if x.name != "self"} | record.paths

    def between(start: int, end: float) -> list[Box]:
        return steps[bisect(orders, start) : bisect(orders, end)]

    made = [node.order for node in record.nodes]
    calls = []
    for call in record.run.watch.calls:
        # If its result is written into a later box, then no run of boxes is this call.
        if record.nodes[bisect(made, call.end) - 1] in record.box_of:
            calls.append(CallSteps(call.short_name, call.short_name, between(call.start, call.end)))
    for box in steps:
        for module, start, *_ in calls_of(box.node):
            path = paths.get(id(module), "")
            calls.append(
                CallSteps(short_name(module, path), path, between(start, box.node.order), module)
            )
    return sorted((call for call in calls if call.steps), key=lambda call: len(call.steps))


def time_steps_of(record: Record) -> Sequence[float]:
    """The tick at which each time step of a recurrence begins, and then that of its end."""
    watch = record.run.watch
    uses = sorted(map(watch.order_of, recurrence_of(record)))
    if not uses:
        return []
    # Of the lines that run between two uses of the weight, the head of the loop is the uppermost.
    starts = watch.starts
    between = [x for x, ticks in starts.items() if bisect(ticks, uses[0]) < bisect(ticks, uses[1])]
    passes = starts[min(between)] if between else []
    if len(passes) > len(uses):
        return passes
    return [*(order - 1 for order in uses), math.inf]  # no loop was seen


def are_time_steps(record: Record, stages: list[list[Box]]) -> bool:
    """Whether each of these stages begins within the loop of a recurrence."""
    ticks = time_steps_of(record)
    return all(_time_of(stage[0], ticks) for stage in stages)


def _time_of(box: Box, ticks: Sequence[float]) -> int:
    """The number of its time step, from 1. It is 0 outside the loop."""
    time = bisect(ticks, box.record.run.watch.order_of(box.node))
    return time if time < len(ticks) and box is not box.record.loss else 0


def gates_of(record: Record, steps: list[Box]) -> list[list[Box]]:
    """Steps that read as one, as in `f = sigmoid(x @ W + b)`. No box of a picture parts them."""

    def continues(gate: list[Box], following: list[Box]) -> bool:
        last, node = gate[-1].node, following[0].node
        if len(gate) >= MAX_STEPS or node is record.root:
            return False
        is_named = last in record.own or calls_of(last)
        ends_a_layer = last.op.activation and len(gate) > 1
        return bool((node.op.activation and last in node.inputs) or not (is_named or ends_a_layer))

    return _joined([[box] for box in steps], continues)


def stages_of(record: Record, steps: list[Box]) -> list[list[Box]]:
    """The steps of each time step, or else of each layer. The loss is a stage of its own.

    A product of two computed matrices, as in attention, begins a stage too, and so does a call
    of a module or a function. A long layer is parted between its gates.
    """
    ticks = time_steps_of(record)
    matmuls = (x for x in record.nodes if x.op is ops.matmul)
    depths = depths_of(record, products_of(record).union(matmuls))
    calls = [call for call in calls_in(record, steps) if len(call.steps) > 1]
    innermost = {box: call.steps[0] for call in reversed(calls) for box in call.steps}

    def layer_of(gate: list[Box]) -> tuple[int, Box | None, bool]:
        return depths[gate[-1].node], innermost.get(gate[-1]), gate[-1] is record.loss

    stages = []
    for time, boxes in groupby(steps, lambda box: _time_of(box, ticks)):
        if time:
            stages.append(list(boxes))
            continue
        for _, gates in groupby(gates_of(record, list(boxes)), layer_of):
            stages += _joined(_joined(gates, _are_parallel), lambda a, b: len(a + b) <= MAX_STEPS)
    return stages


def _are_parallel(gates: list[Box], following: list[Box]) -> bool:
    is_needed = any(arrow.source in gates for box in following for arrow in box.arrows)
    return not is_needed and len(gates + following) <= 2 * MAX_STEPS


def _joined(
    groups: Iterable[list[Box]], belong_together: Callable[[list[Box], list[Box]], bool]
) -> list[list[Box]]:
    """Each group is added to the one before it, if they belong together."""
    result: list[list[Box]] = []
    for group in groups:
        if result and belong_together(result[-1], group):
            result[-1] += group
        else:
            result.append(group)
    return result
