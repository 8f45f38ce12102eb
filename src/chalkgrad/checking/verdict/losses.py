"""The losses that a claim may be about: the given one, those that it computes, and the usual ones.

No variable's name is read to choose among them. Each is fitted to the learner's numbers in fit.py.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from operator import add, attrgetter
from typing import Literal, NamedTuple

import numpy as np

from ...arrays import Array, Node, Tensor, ancestors, node_of, ops, rebuilt, recomputed, tensor_of
from ...tracing.watch import Variable
from ..claims.claim import Trace
from ..claims.updates import SUMS
from .guards import guards_among
from .optimisers import unscaled, update_sums

SQUARED_ERROR, CROSS_ENTROPY = "squared error", "cross-entropy"
SQUARES = "½ Σ ({y} - {p})²"
USUAL: dict[str, Callable[[Tensor, Tensor | Array], Tensor]] = {
    SQUARES: lambda p, y: 0.5 * (p - y) ** 2,
    "-Σ ({y}·log({p}) + (1 - {y})·log(1 - {p}))": lambda p, y: (
        -y * np.log(p) - (1 - y) * np.log(1 - p)
    ),
    "-Σ {y}·log({p})": lambda p, y: -y * np.log(p),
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
    def own_target(self) -> Tensor | Array:
        """The learner's own leaf where that is the target, so that a picture can name it."""
        leaf = self.node.inputs[1 - self.side]
        is_the_target = leaf.op is None and not leaf.needs_gradient
        return (
            tensor_of(leaf)
            if is_the_target and np.array_equal(leaf.value, self.target)
            else self.target
        )


@dataclass(eq=False)
class Candidate:
    """One loss, on the graph of one trace."""

    text: str
    source: Literal["given", "computed", "usual"]
    build: Callable[[], Node]
    errors: list[Error] = field(default_factory=list)  # of a usual loss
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
    moves = zip(trace.results.values(), trace.subjects.values()) if trace.is_update else ()
    old = {new: start for new, start in moves if new.shape == start.shape}  # before the update

    def own(text: str, source: Literal["given", "computed"], terms: list[Node]) -> Candidate:
        return Candidate(text, source, partial(_before_the_update, terms, old))

    if trace.run.loss:
        return {"given": own("your loss", "given", [trace.run.loss])}
    graph = ancestors(*trace.results.values())
    found = {name: own(name, "computed", terms) for name, terms in _computed(trace, set(graph))}
    return found | dict(_usual(trace, graph))


def is_root(loss: Node) -> bool:
    """Whether the last curve of a loss is a square root, as in a root mean square."""
    curves = [x for x in ancestors(loss) if x.edges and not is_linear(x)]
    if not curves:
        return False
    last = max(curves, key=_ORDER)
    is_half_power = last.op is ops.fixed_power and np.all(last.arguments[1] == 0.5)
    return bool(is_half_power) or last.op in (ops.sqrt, ops.norm_along)


def is_linear(node: Node) -> bool:
    """Whether it only moves, adds or scales the values that depend on the weights."""
    if node.op in PRODUCTS:
        return len(node.edges) == 1
    if node.op is ops.divide:
        return node.edges == (0,)
    return node.op.moves or node.op in (*SUMS, ops.negative, ops.sum_along, ops.mean_along)


def _total(terms: list[Tensor]) -> Node:
    return node_of(reduce(add, (np.sum(x) if x.shape else x for x in terms)))


def _before_the_update(terms: list[Node], old: dict[Node, Node]) -> Node:
    """A loss that is computed after the update is the same function, of the new weights."""
    loss = _total([*map(tensor_of, terms)])
    if old.keys().isdisjoint(nodes := ancestors(loss)):
        return loss
    return rebuilt(nodes, lambda x, inputs: old.get(x) or recomputed(x, inputs))[loss]


def _computed(trace: Trace, graph: set[Node]) -> Iterator[tuple[str, list[Node]]]:
    """The numbers that the program works out from the weights, and that no gradient uses."""
    values: dict[str, set[Node]] = defaultdict(set)
    for name, x, *_ in [*trace.run.variables, *trace.run.watch.results, *trace.shown]:
        if isinstance(x, Node) and x.size == 1 and x.edges and x not in graph:
            values[name].add(x)
    last = {max(values[name], key=_ORDER): name for name in reversed(values)}
    for node in sorted(last, key=_ORDER, reverse=True)[:MAX_COMPUTED]:
        yield (name := last[node]), [node]
        if len(values[name]) > 1:  # it may hold the loss of each sample in turn
            yield f"Σ {name}", sorted(values[name], key=_ORDER)


def _errors(trace: Trace, graph: list[Node]) -> Iterator[Error]:
    """Each subtraction or division that may compute an error."""
    skipped = guards_among(graph) | update_sums(trace)
    shapes = {x.shape for x in trace.subjects.values()}
    for node in graph:
        if node.op not in (ops.subtract, ops.divide):
            continue
        for side in node.edges:
            p, y = node.inputs[side], 1.0 * node.inputs[1 - side].value
            if node.op is ops.divide:  # `1 / (1 + e)` is no error
                if node.edges == (1,) and np.any(y != 1):
                    yield Error(node, side, p, abs(y))
            elif side and node.inputs[0].op is ops.subtract and node not in skipped:
                yield Error(node, side, node, 0 * node.value)  # all of `y - m * x - c` is the error
            # Zeros in a weight's shape are a cleared momentum, and a weight is no prediction.
            elif node not in skipped and (
                y.size == 1 or (unscaled(p).op and (y.any() or y.shape not in shapes))
            ):
                yield Error(node, side, p, y.reshape(p.shape) if is_stretched(node) else y)


def is_stretched(node: Node) -> bool:
    """Whether a column meets a row, so that each prediction is paired with every target."""
    counts = {x.size for x in node.inputs}
    return node.size > 1 and len(counts) == 1 and node.shape == 2 * (counts.pop(),)


def _usual(trace: Trace, graph: list[Node]) -> Iterator[tuple[Hashable, Candidate]]:
    """The usual losses at each place that may compute an error, the likeliest place first."""
    watch = trace.run.watch
    places: dict[Hashable, list[Error]] = defaultdict(list)
    turns: Counter[Hashable] = Counter()
    for error in _errors(trace, graph):
        spot = (watch.lines_of(error.node), error.side, error.node.edges)
        turns[run := (spot, watch.moment_of(error.node))] += 1
        # The errors that a loop makes on one line belong to one loss.
        places[spot, turns[run]].append(error)
    ranks = {place: _rank(errors) for place, errors in places.items()}
    order = sorted(places, key=ranks.__getitem__)[:MAX_PLACES]
    if len(likely := [place for place in places if ranks[place] == LIKELY]) > 1:
        # Several outputs may each have a line of their own.
        places["all"] = [*{x.prediction: x for place in likely for x in places[place]}.values()]
        ranks["all"] = LIKELY
        order.insert(1, "all")
    computed = [x for x in trace.run.variables if getattr(x.value, "needs_gradient", False)]
    data = [x for x in trace.run.variables if not getattr(x.value, "needs_gradient", False)]
    for place in order:
        errors = places[place]
        are_chances = all(np.all(abs(x.prediction.value - 0.5) <= 0.5) for x in errors)
        words = {
            "p": _name(errors[0].prediction.value, computed, "prediction"),
            "y": _name(errors[0].target, data, "target"),
        }
        formulas = [*USUAL] if are_chances else [SQUARES]
        for formula in formulas:
            kind = SQUARED_ERROR if formula == SQUARES else CROSS_ENTROPY
            build = partial(_usual_loss, formula, errors)
            yield (
                (place, formula),
                Candidate(formula.format(**words), "usual", build, errors, ranks[place], kind),
            )


def _usual_loss(formula: str, errors: list[Error]) -> Node:
    return _total([USUAL[formula](tensor_of(x.prediction), x.own_target) for x in errors])


def _rank(errors: list[Error]) -> int:
    node, _, prediction, _ = errors[0]
    if len(node.edges) == 2:
        return POSSIBLE if prediction is node else MOVING_TARGET
    return POSSIBLE if node.edges == (1,) and all(np.all(x.target == 1) for x in errors) else LIKELY


def _name(value: Array, variables: list[Variable], default: str) -> str:
    for variable in variables:
        x = variable.value.value if isinstance(variable.value, Node) else variable.value
        is_own = not variable.is_borrowed and isinstance(x, np.ndarray | float)
        if is_own and np.array_equal(x, value):
            return variable.name
    return default
