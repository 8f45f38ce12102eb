"""Learners write `1 / (1 + np.exp(-z))` and think "sigmoid". This finds such activations.

The usual ways to write each one are run once, which leaves a small computation graph for each: a
pattern. A part of the learner's graph is that activation only if it has the same operations and
constants. Its numbers play no part.
"""

from collections.abc import Iterator
from contextvars import Context
from functools import cache
from typing import NamedTuple

import numpy as np

from ..arrays import Node, Op, Parameter, Tensor, Value, node_of, ops, varies
from .data import keys_of, masks_of
from .symbolic.axes import only_adds_or_drops_axes

Pairs = list[tuple[Node, Node]]  # each node of a pattern, with the learner's node in its place
_COMMUTATIVE = (ops.add, ops.multiply, ops.maximum)
_REDUCTIONS = (ops.sum_along, ops.max_along)
_SIGMOID_OF_MINUS_X = ops.negative  # as in 1 / (1 + np.exp(-X @ w)), which never negates X @ w
_ANY_ARRAY = [np.nan, np.nan]  # in a pattern, one that is wholly written over
SOFTPLUS = Op(
    "softplus",
    lambda x: np.logaddexp(0, x),
    [lambda g, out, x: g * ops.sigmoid(x)],
    code="np.log(1 + np.exp({}))",
    elementwise=True,
)


class Activation(NamedTuple):
    """One `step` that equals a node, and the `inner` steps that it stands for besides the node."""

    step: Node
    inner: set[Node]


def _spellings(x: Tensor) -> Iterator[tuple[Op, Value]]:
    up, down = np.exp(x), np.exp(-x)
    for power in (down, np.exp(-1 * x), np.e**-x):
        yield ops.sigmoid, 1 / (1 + power)
    yield ops.sigmoid, up / (1 + up)
    yield _SIGMOID_OF_MINUS_X, 1 / (1 + up)
    for above, below in ((down, up), [np.exp(-abs(x))] * 2):
        yield ops.sigmoid, np.where(x >= 0, 1 / (1 + above), below / (1 + below))
    for is_negative in (x < 0, ~(x >= 0)):
        minus, plus = np.exp(-x[x >= 0]), np.exp(x[is_negative])
        halves, powers, top = Tensor(_ANY_ARRAY), Tensor(_ANY_ARRAY), Tensor([1, 1])
        halves[x >= 0], halves[is_negative] = 1 / (1 + minus), plus / (1 + plus)
        yield ops.sigmoid, halves
        powers[x >= 0], powers[is_negative] = minus, plus
        top[is_negative] = powers[is_negative]
        yield ops.sigmoid, top / (1 + powers)
    yield SOFTPLUS, np.log(1 + up)
    yield ops.tanh, (up - down) / (up + down)
    yield ops.tanh, 2 / (1 + np.exp(-2 * x)) - 1
    yield ops.relu, np.maximum(x, 0)
    for is_kept, is_cut in ((x > 0, x <= 0), (x >= 0, x < 0)):
        yield ops.relu, x * is_kept
        yield ops.relu, np.where(is_kept, x, 0)
        yield ops.relu, np.where(is_cut, 0, x)
    for is_cut in (x < 0, x <= 0, x.copy() < 0, x.copy() <= 0):
        zeroed = x.copy()
        zeroed[is_cut] = 0
        yield ops.relu, zeroed
    for shifted in (x - np.max(x), x):
        exponentials = np.exp(shifted)
        yield ops.softmax_along, exponentials / np.sum(exponentials)
        yield ops.log_softmax_along, shifted - np.log(np.sum(exponentials))


@cache
def _patterns() -> list[tuple[Op, Node]]:
    return [(op, node_of(result)) for op, result in _spellings(Parameter([-1.0, 2.0]))]


def activations_at(node: Node) -> Iterator[Activation]:
    """Each activation that ends at this node."""
    # In a context of its own, no_grad() and the other modes are off.
    for op, pattern in Context().run(_patterns):
        if pattern.op is node.op and node.edges and (pairs := _match(pattern, node)):
            x, *others = {found for part, found in pairs if part.op is None}
            inner = {found for _, found in pairs} - {x, node}
            axes, shifts = ({y.settings[0] for y in inner if y.op is kind} for kind in _REDUCTIONS)
            # A softmax ignores a shift, if that is the same for all the numbers of one sum.
            if others or shifts not in (set(), {None}, axes):
                continue
            if op is _SIGMOID_OF_MINUS_X:
                op, x = ops.sigmoid, ops.negative.apply([x])
                x.order = min(step.order for step in inner)
            yield Activation(op.apply([x], tuple(axes)), inner)


def _match(pattern: Node, node: Node) -> Pairs | None:
    if pattern.needs_gradient and not pattern.op:  # the pattern's x, which stands for any value
        return [(pattern, node)]
    if not pattern.op:  # a number, or an array that is filled with one
        number = pattern.value.max()
        is_alike = not varies(node) and bool(node.shape) == bool(pattern.shape)
        return [] if is_alike and (np.isnan(number) or np.all(node.value == number)) else None
    if pattern.op in _REDUCTIONS:
        return _match_reduction(pattern, node)
    if node.op is not pattern.op or [*map(len, keys_of(node))] != [*map(len, keys_of(pattern))]:
        return None
    wanted, found = ([*x.inputs, *masks_of(x)] for x in (pattern, node))
    orders = [found, found[::-1]] if node.op in _COMMUTATIVE else [found]
    for inputs in orders:
        parts = list(map(_match, wanted, inputs))
        if len(found) == len(wanted) and None not in parts:
            return [(pattern, node), *(pair for part in parts for pair in part or ())]
    return None


def _match_reduction(pattern: Node, node: Node) -> Pairs | None:
    """A sum or a maximum, which must line up with the rows or columns that it came from."""
    step = node.inputs[0] if node.op and only_adds_or_drops_axes(node) else node
    if step.op is pattern.op and (inside := _match(pattern.inputs[0], step.inputs[0])):
        kept = np.sum(step.inputs[0].value, step.settings[0], keepdims=True).shape
        if kept == (1,) * (len(kept) - len(node.shape)) + node.shape:
            return [(pattern, node), (pattern, step), *inside]
    return None
