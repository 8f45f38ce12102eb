"""A learner's helper function, such as a GELU, as one step.

That is done for a function of one computed value that has no matrix product in it. Any other is a
layer or a whole network, whose inside is the chain rule that a formula is there to show.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..arrays import Array, Node, Op, Value, ancestors, backpropagate, ops, rebuilt, recomputed
from ..tracing.watch import FunctionCall, Site, Watch
from .data import masks_of

_PRODUCTS = (ops.matmul, ops.contraction, ops.conv2d, ops.convolution, ops.correlation)


class HelperCall(NamedTuple):
    call: FunctionCall
    x: Node  # the one computed value that it takes
    steps: list[Node]  # in topological order. The last is its result


@dataclass(eq=False, repr=False)
class HelperStep(Op):
    """The operation of one call. `arguments` are what a formula shows it to take."""

    arguments: Sequence[Node] = ()


def helper_calls(watch: Watch, nodes: list[Node]) -> Iterator[HelperCall]:
    """The calls that can be one step, where `nodes` are the graph. Outer ones come first."""
    last_use = {x: watch.order_of(node) for node in nodes for x in node.inputs} | {nodes[-1]: 0}
    for call in watch.calls:
        if watch.node_for(call.result) not in last_use or not call.caller or "<" in call.name:
            continue  # a lambda or a comprehension has no name to go by
        made = ancestors(call.result, oldest=call.start)
        steps = [watch.unwatched.get(x, x) for x in made if x.op]
        outside = {x for step in steps for x in step.inputs if x.needs_gradient}.difference(steps)
        given = map(watch.node_for, map(Site(call, call.start).value_of, call.parameters))
        if len(outside) != 1 or outside.isdisjoint(given) or len(steps) < 2:
            continue
        is_sealed = all(last_use.get(x, call.end) < call.end for x in steps[:-1])
        # A write into its argument may have been made before the call, and recorded only inside.
        writes = any(x.op is ops.setitem and x.inputs[0] in outside for x in steps)
        if is_sealed and not writes and not any(x.op in _PRODUCTS for x in steps):
            yield HelperCall(call, outside.pop(), steps)


def step_for(helper: HelperCall, arguments: list[Node]) -> Node:
    """One step for the call, by an operation that runs the helper's recorded steps again."""
    call, given, steps = helper

    def replayed(x: Array) -> tuple[Node, Node]:
        start = Node(x, needs_gradient=True)
        made = rebuilt(
            [given, *steps],
            lambda node, inputs: start if node is given else recomputed(node, inputs),
        )
        return start, made[steps[-1]]

    def rule(g: Value, out: Array, x: Array) -> Value:
        start, result = replayed(x)
        return backpropagate(result, g, oldest=start.order).get(start, 0 * x)

    # Picking by a mask and putting back under a mask moves no number.
    is_in_place = all(x.op.elementwise or masks_of(x) for x in steps)
    elementwise = is_in_place and given.shape == steps[-1].shape
    op = HelperStep(
        call.short_name, lambda x: replayed(x)[1].value, [rule], arguments, elementwise=elementwise
    )
    return op.apply([given])
