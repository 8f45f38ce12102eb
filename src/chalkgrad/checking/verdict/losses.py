"""The losses that a claim may be about: the given one, those that it computes, and the usual ones.

No variable's name is read to choose among them. Each is fitted to the learner's numbers in fit.py.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from heapq import nlargest
from itertools import chain
from operator import add, attrgetter
from typing import Literal, NamedTuple

import numpy as np

from ...arrays import (
    Array,
    Node,
    Tensor,
    Value,
    ancestors,
    node_of,
    ops,
    rebuilt,
    recomputed,
    tensor_of,
    varies,
)
from ...tracing.watch import Variable
from ..claims.claim import Trace
from ..claims.updates import SUMS, unscaled
from .guards import guards_among

SQUARED_ERROR, CROSS_ENTROPY = "squared error", "cross-entropy"
LossFunction = Callable[[Tensor, Value], Value]  # of a prediction and its target
USUAL: dict[str, tuple[str, LossFunction]] = {
    "½ Σ ({y} - {p})²": (SQUARED_ERROR, lambda p, y: 0.5 * (p - y) ** 2),
    "-Σ ({y}·log({p}) + (1 - {y})·log(1 - {p}))": (
        CROSS_ENTROPY,
        lambda p, y: -y * np.log(p) - (1 - y) * np.log(1 - p),
    ),
    "-Σ {y}·log({p})": (CROSS_ENTROPY, lambda p, y: -y * np.log(p)),
}
MAX_COMPUTED, MAX_PLACES = 8, 6
PRODUCTS = (ops.multiply, ops.matmul, ops.contraction)
_ORDER = attrgetter("order")
# How likely it is that a subtraction is a prediction's error: `p - y` is, `1 - a` may be, and in
# a difference of two values that both depend on the weights, one would have to be held fixed.
LIKELY, POSSIBLE, MOVING_TARGET = range(3)


class Error(NamedTuple):
    """A place where a prediction meets its target, as in `p - y` or `y / p`."""

    node: Node
    side: int  # the position of the prediction among the node's inputs
    prediction: Node
    target: Array

    @property
    def own_target(self) -> Value:
        """The learner's own leaf where that is the target, so that a picture can name it."""
        leaf = self.node.inputs[1 - self.side]
        is_the_target = not varies(leaf) and np.array_equal(leaf.value, self.target)
        return tensor_of(leaf) if is_the_target else self.target


@dataclass(eq=False)
class Candidate:
    """One loss, on the graph of one trace."""

    text: str
    source: Literal["given", "computed", "usual"]
    build: Callable[[], Node]
    errors: Sequence[Error] = ()  # of a usual loss
    rank: int = LIKELY
    kind: str = ""  # of a usual loss
    model: str = ""  # where the program applies a loss of that kind, as "the squared error at …"

    @cached_property
    def node(self) -> Node:
        return self.build()

    @property
    def is_assumed(self) -> bool:
        return self.source == "usual"

    @property
    def phrase(self) -> str:
        """The loss as a sentence names it."""
        return self.text if " " in self.text else f"`{self.text}`"


def candidates(trace: Trace) -> dict[Hashable, Candidate]:
    """The losses to try, in order, under keys that are the same at every point."""
    if loss := trace.run.loss:
        return {"given": Candidate("your loss", "given", partial(_before_the_update, loss, trace))}
    return dict([*_computed(trace), *_usual(trace)])


def is_linear(node: Node) -> bool:
    """Whether it only moves, adds or scales the values that depend on the weights."""
    if node.op in PRODUCTS:
        return len(node.edges) == 1
    if node.op is ops.divide:
        return node.edges == (0,)
    return node.op.moves or node.op in (*SUMS, ops.negative, ops.sum_along, ops.mean_along)


def _before_the_update(loss: Node, trace: Trace) -> Node:
    """A loss that is computed after the update is the same function, of the new weights."""
    moves = zip(trace.results.values(), trace.subjects.values())
    old = {new: start for new, start in moves if trace.is_update and new.shape == start.shape}
    if old.keys().isdisjoint(nodes := ancestors(loss)):
        return loss
    return rebuilt(nodes, lambda x, inputs: old.get(x) or recomputed(x, inputs))[loss]


def _computed(trace: Trace) -> Iterator[tuple[str, Candidate]]:
    """The numbers that the program works out from the weights, and that no gradient uses."""
    step, last = set(trace.graph), dict[str, Node]()
    for name, x, *_ in [*trace.run.variables, *trace.run.watch.results, *trace.shown]:
        if isinstance(x, Node) and x.size == 1 and x.edges and x not in step:
            last[name] = max(x, last.get(name, x), key=_ORDER)
    names = {last[name]: name for name in reversed(last)}  # the first name of each
    for x in nlargest(MAX_COMPUTED, names, key=_ORDER):
        yield names[x], Candidate(names[x], "computed", partial(_before_the_update, x, trace))


def _errors(trace: Trace) -> Iterator[Error]:
    """Each subtraction or division that may compute an error."""
    skipped = guards_among(trace.graph).union(trace.changes)
    shapes = {x.shape for x in trace.subjects.values()}
    for node in trace.graph:
        if node.op not in (ops.subtract, ops.divide) or node in skipped:
            continue
        for side in node.edges:
            p, y = node.inputs[side], 1.0 * node.inputs[1 - side].value
            if node.op is ops.divide:
                if node.edges == (1,) and np.any(y != 1):  # `1 / (1 + e)` is no error
                    yield Error(node, side, p, abs(y))
            elif side and node.inputs[0].op is ops.subtract:
                yield Error(node, side, node, 0 * node.value)  # all of `y - m * x - c` is the error
            # Zeros in a weight's shape are a cleared momentum, and a weight is no prediction.
            elif y.size == 1 or (unscaled(p).op and (y.any() or y.shape not in shapes)):
                yield Error(node, side, p, y.reshape(p.shape) if is_stretched(node) else y)


def is_stretched(node: Node) -> bool:
    """Whether a column meets a row, so that each prediction is paired with every target."""
    counts = {x.size for x in node.inputs}
    return node.size > 1 and len(counts) == 1 and node.shape == 2 * (counts.pop(),)


def _places(trace: Trace) -> list[tuple[Hashable, list[Error]]]:
    """The errors in groups that each belong to one loss, the likeliest first.

    The errors that a loop makes at one place in a line belong together.
    """
    watch, turns = trace.run.watch, Counter[Hashable]()
    places = defaultdict[Hashable, list[Error]](list)
    for error in _errors(trace):
        spot = (watch.lines_of(error.node), error.side, error.node.edges)
        turns[run := (spot, watch.moment_of(error.node))] += 1
        places[spot, turns[run]].append(error)
    found = sorted(places.items(), key=lambda place: _rank(place[1]))[:MAX_PLACES]
    likely = [errors for errors in places.values() if _rank(errors) == LIKELY]
    if len(likely) > 1:  # several outputs may each have a line of their own
        found.insert(1, ("all", [*{x.prediction: x for x in chain(*likely)}.values()]))
    return found


def _usual(trace: Trace) -> Iterator[tuple[Hashable, Candidate]]:
    """The usual losses at each place that may compute an error."""
    variables = trace.run.variables
    for place, errors in _places(trace):
        are_chances = all(np.all(abs(x.prediction.value - 0.5) <= 0.5) for x in errors)
        p = _name(errors[0].prediction.value, variables, is_data=False) or "prediction"
        y = _name(errors[0].target, variables, is_data=True) or "target"
        for formula, (kind, function) in USUAL.items():
            if are_chances or kind == SQUARED_ERROR:
                text, build = formula.format(p=p, y=y), partial(_usual_loss, function, errors)
                yield (place, formula), Candidate(text, "usual", build, errors, _rank(errors), kind)


def _usual_loss(function: LossFunction, errors: list[Error]) -> Node:
    terms = (_total(function(tensor_of(x.prediction), x.own_target)) for x in errors)
    return node_of(reduce(add, terms))


def _total(x: Value) -> Value:
    return x.sum() if x.shape else x


def _rank(errors: list[Error]) -> int:
    node, _, prediction, _ = errors[0]
    if len(node.edges) == 2:
        return POSSIBLE if prediction is node else MOVING_TARGET
    return POSSIBLE if node.edges == (1,) and all(np.all(x.target == 1) for x in errors) else LIKELY


def _name(value: Array, variables: list[Variable], is_data: bool) -> str:
    """The learner's name for a value, if there is one."""
    for variable in variables:
        x = variable.value
        if not variable.is_borrowed and getattr(x, "needs_gradient", False) != is_data:
            x = x.value if isinstance(x, Node) else x
            if isinstance(x, np.ndarray | float) and np.array_equal(x, value):
                return variable.name
    return ""
