"""The chain rule in symbols.

No derivative is written down a second time here. Each of the engine's rules is run on Tensors, and
the graph that it leaves is read into the algebra.

A step of a derivation takes a gradient `along` a few edges, and leaves every name as it is.
`gradients` goes all the way from the loss, and may write names out. That lets more cancel. Behind a
sigmoid or a softmax and a cross-entropy, it is how p - y comes about.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from fractions import Fraction
from itertools import repeat

import numpy as np

from ...arrays import (
    Array,
    Node,
    Parameter,
    ancestors,
    apply_forward_rule,
    contribution_of,
    create_graph,
    node_of,
    ops,
    recording,
    switched,
    symbolic,
)
from ..formula import Formula, Writer, filled
from ..spelling import spelled_op
from .algebra import (
    ONE,
    Applied,
    Atom,
    Bracket,
    Reshaped,
    Sum,
    Symbol,
    Total,
    added,
    constant,
    counted,
    lone,
    made_up,
)
from .reading import LINEAR, Reader
from .writing import formula_of

Edge = tuple[Node, int]  # a node, and which of its inputs
SOFTMAXES = (ops.softmax_along, ops.log_softmax_along, ops.logsumexp_along, ops.cross_entropy)
_ROOT_OF_PI = lone(Symbol((), key=filled("np.pi"))) ** Fraction(1, 2)


class Calculus(Reader):
    """It takes an expression for a gradient across the rules of a graph.

    `nodes` are those that `gradients` goes through, in topological order.

    Attributes:
        assumed_one: The sums of data that are taken to be 1, as those of one-hot rows are.
        repeated: The nodes that are computed again later, and get those nodes' gradients too.
    """

    def __init__(
        self,
        writer: Writer,
        nodes: Sequence[Node] = (),
        meanings: Mapping[Node, Node] = {},
        unnamed: Container[Node] = (),
    ) -> None:
        super().__init__(writer, set(nodes[1:]), meanings, unnamed)
        self.assumed_one: list[Atom] = []
        self._first_of: dict[Node, Node] = {}
        seen: dict[object, Node] = {}
        for node in nodes:
            self.expression(node)  # in this order, so that there is no deep recursion
            self._first_of[node] = seen.setdefault(self._structure(node), node)
        self.repeated = {first for node, first in self._first_of.items() if node is not first}

    def _structure(self, node: Node) -> object:
        """The same for a value that is computed twice, whose gradients can then be added first."""
        step = self.step_of(node)
        if not step.edges:
            return node
        inputs = (
            self._first_of.get(x, x) if x.needs_gradient else self.expression(x)
            for x in step.inputs
        )
        return step.op, *inputs, self.fingerprint(step.settings)

    def gradients(
        self, seed: Sum, passed_on: Callable[[Node, Sum], Sum] = lambda node, gradient: gradient
    ) -> dict[Node, Sum]:
        """The backward pass.

        Args:
            seed: The gradient of each node that no other uses.
            passed_on: It may give a long gradient a name to go on under.
        """
        contributions = defaultdict[Node, list[Sum]](list)
        inputs = {x for node in self._first_of for x in self.step_of(node).inputs}
        gradients = {}
        for node, first in reversed(self._first_of.items()):
            if node not in inputs:
                contributions[first].append(seed)
            if node in contributions:
                gradients[node] = self.simplifier.simplified(added(reversed(contributions[node])))
                step, upstream = self.step_of(node), passed_on(node, gradients[node])
                for index in step.edges:
                    if source := self._first_of.get(step.inputs[index]):
                        cross = self._slice_for if step.op is ops.concatenated else self.across
                        contribution = cross(node, index, upstream)
                        if step.op in SOFTMAXES:
                            contribution = self._with_targets(contribution, step)
                        contributions[source].append(contribution)
        return gradients

    def formula(self, x: Sum, node: Node) -> Formula:
        """A finished expression, for the value or the gradient of `node`."""
        x = self.simplifier.simplified(x)
        return formula_of(self.in_full(x, node) if self.writer.exact else x, self.writer)

    def along(self, path: Sequence[Edge], derivative: Sum, forwards: bool = False) -> Sum:
        """Take a gradient back along these edges, or a tangent forwards."""
        edges = reversed(path) if forwards else path
        for node, index in edges:
            derivative = self.across(node, index, derivative, forwards)
        return derivative

    @np.errstate(all="ignore")
    def across(self, node: Node, index: int, derivative: Sum, forwards: bool = False) -> Sum:
        """Run the rule of one edge on a stand-in for the derivative, and read what it does."""
        step = self.step_of(node)
        start, end = (step.inputs[index], node) if forwards else (node, step.inputs[index])
        values = list(map(self.expression, step.inputs))
        # A rule gets a single constant as a plain number, which would lose its name.
        inputs = [
            ops.identity.apply([x]) if value.atoms and not (x.shape or x.op) else x
            for x, value in zip(step.inputs, values)
        ]
        twin = Node(node.value, step.op, inputs, step.arguments, step.edges, True)
        twin.order = node.order
        given = Parameter(np.ones(start.shape))
        cross = apply_forward_rule if forwards else contribution_of
        with switched(recording), switched(symbolic):
            result = node_of(cross(twin, index, given, create_graph))
        self.axes.join(given.node, start)
        self.axes.join(result, end)
        made = ancestors(result, oldest=given.node.order + 1)
        for x in made:
            self.axes.add(x)
        known = dict(zip(inputs, values)) | {twin: self.expression(node), given.node: derivative}
        # A reader can do without the case that one of chalkgrad's own rules has for an exact tie.
        drops_ties = step.op.is_built_in and not self.writer.exact
        ties = {x for x in made if drops_ties and x.op in (ops.equal, ops.logical_and)}
        for x in made:
            if x not in known:
                parts = [known[y] if y in known else self.expression(y) for y in x.inputs]
                known[x] = self._made_by_a_rule(x, parts, ties)
        return known[result]

    def _made_by_a_rule(self, node: Node, parts: list[Sum], ties: set[Node]) -> Sum:
        match node.op, node.inputs:
            case None, _ if node.size and node.value.min() == node.value.max():  # np.zeros(shape)
                value = float(node.value.flat[0])
                if math.isfinite(value):
                    return _ROOT_OF_PI if value == ops.SQRT_PI else constant(value)
            case ops.where, [condition, *_] if condition in ties:  # as in np.where(x == 0, 1, x)
                return parts[2]
            case ops.sum_along, [winners] if winners in ties:  # how many tie for a maximum
                return ONE
        return self.operation(node, parts) if node.op else self.expression(node)

    def _slice_for(self, node: Node, index: int, gradient: Sum) -> Sum:
        """A part of a concatenation gets its slice by the parts' lengths, and not by numbers."""
        axis = node.settings[0] % len(node.shape)
        lengths = [counted(self.axes.of(x)[axis]) for x in node.inputs[: index + 1]]
        parts = self.in_full(gradient, node), added(lengths[:-1]), added(lengths)
        key = ", ".join([*repeat(":", axis), "{}:{}"])
        return made_up(spelled_op(f"{{}}[{key}]"), parts, node.inputs[index].shape)

    def _with_targets(self, x: Sum, softmax: Node) -> Sum:
        """Data that is summed over a softmax's classes is taken for its targets, if it gives 1."""
        classes = self.axes.counts_in(softmax)

        def value_of(atom: Atom) -> Sum:
            if isinstance(atom, Bracket):
                return atom.parts[0].mapped(value_of)
            if isinstance(atom, Total) and atom.counts == classes:
                data = data_in(atom.parts[0])
                if data is not None and np.allclose(data.sum(tuple(classes)), 1, 0, 1e-12):
                    self.assumed_one.append(atom)
                    return ONE
            return lone(atom)

        return x.mapped(value_of)


def data_in(x: Sum) -> Array | None:
    """The numbers of an expression that is one piece of data."""
    match x.atom:
        case Applied(op=op) if op in LINEAR:  # a factor may have been taken out of its node
            return None
        case Atom(shape, node=Node() as node) if x.is_data and node.shape == shape:
            return node.value
        case Reshaped(shape, [base]) if (data := data_in(base)) is not None:
            return data.reshape(shape)
    return None


def upstream_of(formula: Formula | None, node: Node) -> Sum:
    """A gradient of `node` that is known by a formula. None stands for 1."""
    return lone(Symbol(node.shape, key=formula, varies=True)) if formula else ONE
