"""A gradient as one formula: the chain rule from the loss all the way to a value.

Names can be written out here, which lets more cancel than within one step. Behind a sigmoid or a
softmax and a cross-entropy, that is how p - y comes about.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Node, ancestors, ops
from .activations import SOFTPLUS
from .algebra import (
    ONE,
    Applied,
    Atom,
    Count,
    Reshaped,
    Sum,
    Symbol,
    Total,
    added,
    constant,
    lone,
    multiplied,
    reshaped,
    split,
    substituted,
    term,
)
from .axes import axes_in, long_axes, picks_from_each_row
from .calculus import LINEAR, Calculus
from .formula import ONE_HOT, Writer, counts_along
from .simplifying import chosen
from .spelling import leaf, spelled_op

if TYPE_CHECKING:
    from .record import Record

MAX_STEPS = 500  # from logits to the loss
MAX_WRITTEN_OUT = 5  # operations in a value that has no name of the learner's
_SOFTMAXES = (ops.softmax_along, ops.log_softmax_along, ops.logsumexp_along, ops.cross_entropy)
_SIGMOIDS = (ops.sigmoid, ops.logaddexp, SOFTPLUS, ops.binary_cross_entropy)
_LOGARITHMS = {ops.log, *_SOFTMAXES, *_SIGMOIDS} - {ops.sigmoid, ops.softmax_along}


class ClosedForm(Calculus):
    """The gradients of `nodes`, which are in topological order. Those that no other uses are roots.

    Args:
        meanings: For a node, a simpler step that equals it, such as a sigmoid for its spelling.
        unnamed: The nodes whose symbols are not the learner's, and are used only to save room.

    Attributes:
        assumed_one: The sums of data that are taken to be 1, as those of one-hot rows are.
        repeated: The nodes that are computed again later, and get those nodes' gradients too.
    """

    def __init__(
        self,
        writer: Writer,
        nodes: list[Node],
        meanings: Mapping[Node, Node],
        unnamed: Container[Node] = (),
    ) -> None:
        super().__init__(writer)
        self.unnamed = unnamed
        self.nodes, self.meanings, self._within = nodes, meanings, set(nodes)
        self.assumed_one: list[Total] = []
        self._classes: set[Count] = set()
        for step in map(self.step_of, nodes):
            if step.op in _SOFTMAXES:
                along = [-1] if step.op is ops.cross_entropy else axes_in(step)
                self._classes.update(counts_along(step.inputs[0], self.axes, along).values())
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
        return step.op, (*inputs,), (*step.edges,), self.fingerprint(step.settings)

    def gradients(
        self, seed: Sum, passed_on: Callable[[Node, Sum], Sum] = lambda node, gradient: gradient
    ) -> dict[Node, Sum]:
        """The backward pass. `passed_on` may give a long gradient a name to go on under."""
        contributions = defaultdict[Node, list[Sum]](list)
        inputs = {x for node in self.nodes for x in self.step_of(node).inputs}
        for node in self.nodes:
            if node not in inputs:
                contributions[self._first_of[node]].append(seed)
        gradients = {}
        for node in reversed(self.nodes):
            if node in contributions:
                gradients[node] = self.simplifier.simplified(added(reversed(contributions[node])))
                step = self.step_of(node)
                edges = [n for n in step.edges if step.inputs[n] in self._within]
                upstream = passed_on(node, gradients[node]) if edges else ONE
                for index in edges:
                    source = self._first_of[step.inputs[index]]
                    contributions[source].append(self.across(node, index, upstream))
        return gradients

    def step_of(self, node: Node) -> Node:
        return self.meanings.get(node, node)

    def across(self, node: Node, index: int, derivative: Sum, forwards: bool = False) -> Sum:
        """A part of a concatenation gets its slice by the parts' lengths, and not by numbers."""
        if node.op is not ops.concatenated:
            return super().across(node, index, derivative, forwards)
        before = node.settings[0] % len(node.shape)
        axis = before - len(node.shape)
        lengths = [lone(counts_along(x, self.axes)[axis]) for x in node.inputs]
        start = added(lengths[:index])
        code = f"{{}}[{', '.join([*repeat(':', before), '{}:{}'])}]"
        parts = self.in_full(derivative, node), start, start + lengths[index]
        return lone(Applied(spelled_op(code), parts, node.inputs[index].shape, code))

    def symbol(self, node: Node) -> Sum:
        if node.op is None or node not in self._within or node is self.nodes[0]:
            return super().symbol(node)
        definition = self.written_out(node)
        atom = definition.atom
        is_a_copy = isinstance(atom, Symbol) and definition.shape == node.shape
        is_a_column = isinstance(atom, Reshaped) and not isinstance(atom.base, Total)
        if (
            is_a_copy
            or is_a_column
            or (node in self.unnamed and definition.cost <= MAX_WRITTEN_OUT)
        ):
            return definition
        unit_axes = atom.unit_axes if atom else frozenset()
        symbol = Symbol(node, node.shape, definition, node.value.dtype == bool, unit_axes)
        self.simplifier.learn(symbol, definition)
        return lone(symbol)

    def applied(self, node: Node, parts: list[Sum]) -> Sum:
        if node.op is ops.scatter:
            if len(parts) == 1 and (spread := self._spread(node, parts[0])):
                return spread
            parts = list(map(self.in_full, parts, node.inputs))
        if node.op is ops.setitem and len(parts) == 2 and not parts[1].shape:
            [(key, _)] = node.settings[0]
            if picks_from_each_row(key, node.shape):  # as in margins[rows, y] = 0
                return chosen(self._one_hot(node, key, part=1), parts[1], parts[0])
        return super().applied(node, parts)

    def summed(self, x: Sum, counts: dict[int, Count]) -> Sum:
        """Data that is summed over a softmax's classes is taken for its targets, if it gives 1."""
        result = super().summed(x, counts)
        for total in result.atoms:
            if isinstance(total, Total) and {x for _, x in total.counts} <= self._classes:
                data = _data_in(total.inside)
                if data and np.allclose(data.value.sum(total.axes), 1, rtol=0, atol=1e-12):
                    self.assumed_one.append(total)
                    result = substituted(result, total, ONE)
        return result

    def _spread(self, node: Node, values: Sum) -> Sum | None:
        """The gradient of `p[rows, y]` or `p[y]`, as a product with one_hot(y)."""
        [key], shape = node.settings[0], node.shape
        if picks_from_each_row(key, shape):
            hot, shapes = self._one_hot(node, key, part=1), [shape[:1], (shape[0], 1)]
        elif key and all(type(x) is int for x in key) and long_axes(shape) == {-len(shape)}:
            hot = reshaped(self._one_hot(node, key, part=0), shape[:1], shape)
            shapes = [shape[len(key) :], ()]
        else:
            return None
        powers, coefficient = values.as_term()
        factors = [
            (self._picked_from(atom, node) or reshaped(lone(atom), *shapes)) ** power
            for atom, power in powers.items()
        ]
        return multiplied([constant(coefficient), *factors, hot])

    def _picked_from(self, atom: Atom, scatter: Node) -> Sum | None:
        """Where one_hot is not 0, p[rows, y] is p."""
        if isinstance(atom, Symbol) and atom.definition:
            atom = atom.definition.atom or atom
        key = ops.getitem.code, self.fingerprint(scatter.settings[0])
        is_picked = isinstance(atom, Applied) and atom.key == key
        return atom.parts[0] if is_picked and atom.parts[0].shape == scatter.shape else None

    def _one_hot(self, node: Node, key: tuple, part: int) -> Sum:
        """One of the parts of an index, which picks along the axis of the same number."""
        axis = part - len(node.shape)
        labels = self.writer.nodes_in(key)[part] or leaf(key[part])
        classes = counts_along(node, self.axes, [axis])[axis]
        parts, shape = (self.expression(labels), lone(classes)), (*labels.shape, classes.value)
        hot = Node(ops.one_hot.forward(labels.value % classes.value, classes.value), ONE_HOT)
        return lone(Applied(ONE_HOT, parts, shape, "one_hot", hot, unit_axes=frozenset([-1])))


class Shortcut(NamedTuple):
    """The `gradient` of some logits, which is a multiple of p - y."""

    p: Node
    y: Node
    gradient: Sum


def shortcut_at(z: Node, record: "Record") -> Shortcut | None:
    """The gradient of `z`, if z holds the logits of a cross-entropy and it cancels to p - y."""
    meanings = record.activations
    uses = [meanings.get(x, x) for x in record.meant_consumers.get(z, ())]
    step = next((x for x in uses if x.op in (*_SIGMOIDS, *_SOFTMAXES)), None)
    if not step or z in record.graph.bypassed or not (steps := _steps_to_the_loss(z, record)):
        return None
    closed = ClosedForm(replace(record.writer, exact=False), steps, meanings)
    gradient = closed.gradients(ONE).get(z, ONE)
    _, difference = split(gradient, lambda atom: not atom.shape and _data_in(lone(atom)))
    if len(difference) != 2 or min(difference.values()) != -max(difference.values()):
        return None
    is_sigmoid = step.op in _SIGMOIDS
    axis = step.settings[:1] or (-1,)
    p = ops.sigmoid.apply([z]) if is_sigmoid else ops.softmax_along.apply([z], axis)
    p = next((x for x in record.meant_consumers[z] if meanings.get(x, x).op is p.op), p)
    others = [term(product) for product in difference if term(product) != closed.expression(p)]
    y = _data_in(others[0]) if len(others) == 1 else None
    return Shortcut(p, y, gradient) if y else None


def _data_in(x: Sum) -> Node | None:
    """The numbers of an expression that is 1, or one piece of data."""
    match x.atom:
        case Count(_, value):
            return leaf(value)
        case Applied(op) if op in LINEAR:  # a factor may have been taken out of its node
            return None
        case Symbol(Node() as node) | Applied(node=Node() as node):
            return None if any(y.needs_gradient for y in ancestors(node)) else node
        case Reshaped(base, shape) if data := _data_in(lone(base)):
            return leaf(data.value.reshape(shape))
    return leaf(1) if x == ONE else None


def _steps_to_the_loss(z: Node, record: "Record") -> list[Node]:
    """The steps from `z` to the loss's terms, unless they have a further layer, or no logarithm."""
    found, seen = [z], {z}
    for node in found:
        step = record.activations.get(node, node)
        is_layer = step.op is ops.matmul and len(step.edges) == 2
        if len(found) > MAX_STEPS or (is_layer and node is not z):
            return []
        if not (node in record.box_of and record.box_of[node].has_unit_gradient):
            found += [x for x in record.meant_consumers[node] if x not in seen]
            seen.update(record.meant_consumers[node])
    has_logarithm = any(record.activations.get(x, x).op in _LOGARITHMS for x in found[1:])
    return sorted(found, key=lambda x: x.order) if has_logarithm else []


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
