"""The parts of a record: boxes and arrows.

A box is a value that a learner would name, with the unnamed steps that made it. An arrow is one
use of a box by a later one, its consumer. All numbers come from the engine's own rules, and all
formulas from running those same rules on Tensors.
"""

import ast
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..arrays import (
    ApplyRule,
    Array,
    Node,
    Op,
    Shape,
    Value,
    apply_forward_rule,
    contribution_of,
    ops,
    vjp,
)
from .formula import Formula, filled, name, negated, number, total
from .helpers import HelperStep
from .printing import Derivative, Words, text
from .symbolic.algebra import ZERO, Sum, added, made_up
from .symbolic.calculus import Calculus, upstream_of
from .symbolic.cross_entropy import Shortcut, meant_graph, shortcut_at
from .symbolic.writing import formula_of

if TYPE_CHECKING:
    from .record import Record

Carried = TypeVar("Carried", bound=Value)  # an array stays an array, and a Tensor a Tensor
MAX_TERMS = 40  # that are written out in one sum
MAX_IN_A_HELPERS_RULE = 8  # operations


@dataclass(eq=False, repr=False)
class Box:
    """A value with a name. In forward mode, its `gradient` is its derivative by the input."""

    record: "Record"
    node: Node
    name: str
    arrows: list["Arrow"] = field(default_factory=list)  # to the boxes that it is made from
    uses: list["Arrow"] = field(default_factory=list)  # from its consumers, the last one first
    has_unit_gradient = False  # its gradient is 1 for any weights, as that of a term of the loss is

    @property
    def key(self) -> str:
        """Its name as it is typed: W1 for a layer's W₁."""
        is_given = self.record.given.get(self.node) == self.name
        return self.name if is_given else unicodedata.normalize("NFKC", self.name)

    @property
    def value(self) -> Array:
        return self.node.value

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def is_number(self) -> bool:
        """Whether it holds just one number, in any shape."""
        return self.value.size == 1

    @property
    def symbol(self) -> Derivative:
        """What its gradient is called."""
        record = self.record
        names = (self.name, record.input) if record.is_forward else (record.loss_name, self.name)
        if record.is_layer and self is record.loss and not record.is_forward:
            return Derivative(*names, shape=self.shape, short="out", is_always_short=True)
        # With a variable dx of the learner's own, the gradient of x cannot be called that.
        short = "" if f"d{self.name}" in record.box_names else self.name
        return Derivative(*names, shape=self.shape, short=short)

    @property
    def upstream(self) -> Derivative | None:
        """Its gradient as a factor in the chain rule, or None if that is always 1."""
        return None if self.has_unit_gradient else self.symbol

    @property
    def has_gradient(self) -> bool:
        """Whether the backward pass reaches it. It does not reach a mask such as `z > 0`."""
        return bool(self.uses) or self is self.record.loss

    @property
    def gradient(self) -> Array:
        return self.record.gradients[self.node]

    @property
    def incoming(self) -> list["Arrow"]:
        """The arrows whose contributions add up to its gradient."""
        return self.arrows if self.record.is_forward else self.uses

    @cached_property
    def formula(self) -> Formula | None:
        """How it is computed, or None for a leaf."""
        return self.record.writer.forward(self.node) if self.node.op else None

    @cached_property
    def constants(self) -> dict[str, Array]:
        """The data in the formula, by what it is called there."""
        found: dict[str, Array] = {}
        writer, steps = self.record.writer, [self.node]
        for step in steps:
            inputs = [*getattr(step.op, "arguments", step.inputs)] if step.op else []
            if step.op is ops.getitem:
                inputs += filter(None, writer.indices.get(id(step.settings[0]), ()))
            for x in (writer.copies.get(x, x) for x in inputs):
                if x in self.record.box_of:
                    continue
                is_data = x.op.name in ("count", "index") if x.op else x.shape
                if is_data or x in writer.symbols:
                    found[text(writer.mention(x))] = x.value
                else:
                    steps.append(x)
        return found

    @cached_property
    def chain_terms(self) -> dict["Arrow | None", Formula]:
        """A term of its gradient for each consumer, by that consumer's first arrow.

        A factor that is always 1 is left out. A gradient that no arrow leads to has the key None.
        """
        record, terms = self.record, dict["Arrow | None", Formula]()
        for start, group in groupby((x for x in self.incoming if not x.is_zero), lambda x: x.start):
            arrows = list(group)
            terms[arrows[0]] = contribution_of_all(arrows, start.upstream)
        return terms or {None: record.seed_formula if self is record.seed else number(0)}

    @property
    def terms(self) -> dict["Arrow | None", Formula]:
        """The chain rule, or the one term p - y where the chain rule cancels down to that."""
        return {self.uses[0]: self.shortcut_formula()} if self.shortcut else self.chain_terms

    @cached_property
    def shortcut(self) -> Shortcut | None:
        """Set if these are the logits of a cross-entropy."""
        record = self.record
        is_wanted = record.merges_steps and not record.is_forward and not record.is_layer
        return shortcut_at(self.node, record) if is_wanted and self.uses else None

    def shortcut_formula(self) -> Formula:
        assert self.shortcut
        return formula_of(self.shortcut.gradient, self.record.writer)


@dataclass(eq=False, repr=False)
class Arrow:
    """One use of `source` by `consumer`. The backward pass takes arrows in order of `number`.

    It carries the gradient of `start` to `end`: from the consumer to the source, or in forward mode
    the other way.
    """

    number: int
    consumer: Box
    source: Box
    path: list[tuple[Node, int]]  # its edges in the graph: a node, and which of its inputs
    is_zero = False  # in forward mode, its source may not depend on the input at all

    def __post_init__(self) -> None:
        self.record, ends = self.source.record, (self.consumer, self.source)
        self.start, self.end = ends[::-1] if self.record.is_forward else ends

    @np.errstate(all="ignore")
    def propagate(self, derivative: Carried, apply_rule: ApplyRule = vjp) -> Carried:
        """Take a gradient back along its edges, or in forward mode a tangent forwards."""
        is_forward = self.record.is_forward
        cross = apply_forward_rule if is_forward else contribution_of
        edges = reversed(self.path) if is_forward else self.path
        for node, index in edges:
            derivative = cross(node, index, derivative, apply_rule)  # type: ignore[assignment]
        return derivative

    @cached_property
    def contribution(self) -> Array:
        """What it adds to the gradient at its end. Zero stays zero at an infinite derivative."""
        return np.zeros(self.end.shape)[()] if self.is_zero else self.propagate(self.start.gradient)

    @property
    def is_elementwise(self) -> bool:
        """Whether each number at its end meets just the one in the same place at its start."""
        return self.start.shape == self.end.shape and all(x.op.elementwise for x, _ in self.path)

    @property
    def passes_on_one(self) -> bool:
        """Whether it only adds a number to something whose gradient is always 1."""
        return self.start.has_unit_gradient and all(
            x.op is ops.add and x.size == 1 for x, _ in self.path
        )

    @property
    def is_product(self) -> bool:
        """Whether it contributes upstream × local, number by number, and has no matrix rule."""
        return not self.start.shape or self.is_elementwise

    @cached_property
    def local(self) -> Array:
        """The local derivative, if `is_product`."""
        return self.propagate(np.ones(self.start.shape)[()])

    @property
    def symbol(self) -> Derivative:
        """What the local derivative is called. In x·x, each of the two uses of x has its own."""
        consumer, source = self.consumer, self.source
        twins = [arrow for arrow in consumer.arrows if arrow.source is source]
        # As in weight decay, it may be one term of a sum whose total has the same symbol.
        is_direct = self.start is self.record.seed and len(self.end.incoming) > 1
        mark = "(direct)" if is_direct else ""
        if len(twins) > 1:
            mark = f"(use {twins.index(self) + 1})"
        return Derivative(consumer.name, source.name, mark, self.end.shape)

    def rule(self, upstream: Formula | None = None) -> Formula:
        """The contribution in terms of `upstream`, or without that, the local derivative."""
        return contribution_of_all([self], upstream)

    def expression(self, upstream: Sum) -> Sum:
        record, (node, _) = self.record, self.path[0]
        if not isinstance(node.op, HelperStep):
            return record.calculus.along(self.path, upstream, record.is_forward)
        # The chain rule through a helper is worked out, and shown if it comes out short.
        [x], op = node.inputs, node.op
        steps = [y for y in meant_graph(node, record.activations, x.order) if y.order >= x.order]
        closed = Calculus(record.writer, steps, record.activations)
        result = closed.gradients(upstream).get(x, ZERO)
        if result.cost <= MAX_IN_A_HELPERS_RULE:
            return result
        values = [*map(record.calculus.expression, op.arguments)]
        if op.elementwise:
            return upstream * called(f"{op.name}′", values, x.shape)
        return called(f"{op.name}_backward", [upstream, *values], x.shape)


def contribution_of_all(arrows: list[Arrow], upstream: Formula | None) -> Formula:
    """What arrows with the same two ends contribute together. No `upstream` stands for 1."""
    if len(arrows) > MAX_TERMS:
        return sum_of([arrow.rule(upstream) for arrow in arrows])
    first = arrows[0]
    start = upstream_of(upstream, first.start.node)
    try:
        parts = [arrow.expression(start) for arrow in arrows]
    except (TypeError, ValueError):  # a user's own rule may work on plain arrays alone
        if all(node.op.is_built_in for arrow in arrows for node, _ in arrow.path):
            raise
        return filled("{}({})", name(f"rule of {first.consumer.name}"), upstream or number(1))
    return first.record.calculus.formula(added(parts), first.end.node)


def called(function: str, arguments: list[Sum], shape: Shape) -> Sum:
    return made_up(Op(function, np.asarray, [None]), arguments, shape)


def sum_of(terms: list[Formula]) -> Formula:
    """The terms added up, with dots for the middle of a very long sum."""
    if len(terms) > MAX_TERMS:
        terms = [*terms[:3], Words("…"), terms[-1]]
    return total(*(part for term in terms for part in _terms_in(term)))


def _terms_in(x: Formula) -> list[Formula]:
    match x:
        case ast.BinOp(left, ast.Add(), right):
            return [*_terms_in(left), right]
        case ast.BinOp(left, ast.Sub(), right):
            return [*_terms_in(left), negated(right)]
    return [x]
