"""A record's own copy of the graph, in which one idea is one node."""

import ast
from collections import Counter
from collections.abc import Collection, Container

import numpy as np

from ..arrays import Node, ops
from ..tracing.watch import FunctionCall, Site
from .activations import SOFTPLUS, Activation, activations_at
from .data import Constants
from .helpers import HelperCall, helper_calls, step_for
from .modules import calls_of

Opened = bool | Collection[object]  # all of the helper functions, or these, or those of these names


class GraphCopy:
    """An activation that was written out becomes one node, and so may a call of a helper.

    Args:
        nodes: The graph, in topological order.
        constants: Its constants.
        named: The nodes that the learner named, which are not merged away.
        merges_steps: Whether to look for activations and helpers at all.
        opened: The helpers whose steps stay. With None, no helper is a step of its own.

    Attributes:
        copies: The copy of each node. A leaf is its own copy.
        meanings: For a copy, a step that equals it and that the algebra knows more about: the
            activation that it is, or the last step inside its helper.
        bypassed: The copies that some meaning leaves out.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        nodes: list[Node],
        constants: Constants,
        named: Container[Node],
        merges_steps: bool,
        opened: Opened | None,
    ) -> None:
        self.constants, self.named, self.opened = constants, named, opened
        self.copies: dict[Node, Node] = {}
        self.meanings: dict[Node, Node] = {}
        self.bypassed: set[Node] = set()
        self._uses = Counter(x for node in nodes for x in node.inputs)
        self._helpers: dict[Node, list[HelperCall]] = {}  # by their result, the outermost first
        for helper in helper_calls(constants.watch, nodes):
            self._helpers.setdefault(helper.steps[-1], []).append(helper)
        for node in nodes:
            step, meaning = self._steps_for(node) if merges_steps else (node, None)
            if step.op is ops.fixed_power and (exponent := constants.exponent_of(node)):
                step = ops.variable_power.apply([*node.inputs, exponent])
            copy = self.copies[node] = self._copied(step, node)
            if meaning:
                self.meanings[copy] = self._copied(meaning, node)

    def _copied(self, step: Node, original: Node) -> Node:
        """`step` on the copies of its inputs, with the value and the place of `original`."""
        if not step.op:
            return step
        inputs = [self.copies.get(x) or self._copied(x, x) for x in step.inputs]
        parts = step.op, inputs, step.arguments, step.edges, original.needs_gradient
        copy = Node(original.value, *parts, original.metadata)
        copy.order = original.order  # which tells the line and the module call that made it
        return copy

    def _steps_for(self, node: Node) -> tuple[Node, Node | None]:
        """The step to show for a node, and its meaning."""
        helpers, meaning = self._helpers.get(node, []), None
        for activation in activations_at(node):
            step, inner = activation
            if not any(map(self.constants.depends_on_a_variable, (node, *inner))):
                self.bypassed.update(filter(None, map(self.copies.get, inner)))
                if _has_the_same_gradient(step) and self._can_merge(node, activation, helpers):
                    return step, None
                meaning = meaning or step
        if self.opened is not None and not calls_of(node):
            for helper in helpers:
                # A function of a weight stays open, as its gradient is what a reader came for.
                if helper.x.op and not self._is_opened(helper.call):
                    return step_for(helper, self._arguments_of(helper.call)), meaning or node
        return node, meaning

    def _can_merge(self, node: Node, activation: Activation, helpers: list[HelperCall]) -> bool:
        """The variables of `def softmax(z)` belong to the softmax. Any other name stays."""
        step, inner = activation
        if calls := [helper.call for helper in helpers if helper.x is step.inputs[0]]:
            return not self._is_opened(calls[-1])
        uses_inside = Counter(x for part in (node, *inner) for x in part.inputs)
        return not any(x in self.named or self._uses[x] > uses_inside[x] for x in inner)

    def _is_opened(self, call: FunctionCall) -> bool:
        if isinstance(self.opened, Collection):
            return any(call.short_name == getattr(x, "__name__", x) for x in self.opened)
        return bool(self.opened)

    def _arguments_of(self, call: FunctionCall) -> list[Node]:
        """Those that are numbers or arrays, as the caller wrote them."""
        entry = Site(call, call.start)
        return [
            x for name in call.parameters if (x := self.constants.spelled(ast.Name(name), entry))
        ]


def _has_the_same_gradient(step: Node) -> bool:
    """Whether an activation's rule gives the numbers that its written-out steps gave."""
    x = step.inputs[0].value
    if step.op is ops.sigmoid:
        return bool(np.any(x < 20))  # near 1, its rule rounds to 0
    if step.op is ops.relu:
        return bool(x.all())  # at 0, np.maximum passes on half of the gradient, and a ReLU none
    return step.op is not SOFTPLUS  # which is worth knowing only for its derivative
