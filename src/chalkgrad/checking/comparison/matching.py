"""Recognising the true values and gradients of a loss among a learner's values.

A learner's `delta` may be a gradient negated, transposed, or without its 1/n. So each value is
known by how fast it grows when the weights move a little, which no constant factor changes. That
also tells single numbers apart, though any number is a multiple of any other.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np

from ...arrays import Array, Node, ancestors, backpropagate, contribution_of, ops, recomputed
from ...record import Record
from ...record.printing import text
from ...tracing.loss import Run

STEP = 1e-6  # so short that it hardly ever crosses a kink
MAX_PIECES = 200_000  # an array's size times the number of quantities, if its entries are matched
MAX_SOURCES = 4  # how many steps back a local derivative may begin

Slicer = Callable[[Array], Array]
Sample = Sequence[Array]  # a value at the run's own weights, and at the moved ones


class Quantity(NamedTuple):
    """Something true about one value of the forward pass."""

    kind: Literal["value", "gradient", "contribution", "derivative", "tangent"]
    node: Node
    sample: Sample
    of: Node | None = None  # for a local derivative, what is differentiated
    piece: tuple[Slicer, int] | None = None  # which entry, row or column alone
    factor: float = 1  # the multiple of it that a learner's value is

    @property
    def is_gradient(self) -> bool:
        """Whether it is a gradient, or a term of one."""
        return self.kind in ("gradient", "contribution")

    @property
    def is_part(self) -> bool:
        """Whether it is one term or one piece of a whole."""
        return self.kind == "contribution" or bool(self.piece)

    def cut(self, piece: tuple[Slicer, int] | None) -> "Quantity":
        """One entry, row or column of it."""
        if piece is None:
            return self
        view, index = piece
        return self._replace(sample=[view(x)[index] for x in self.sample], piece=piece)


def growth_of(sample: Sample) -> float:
    """The relative change along the step. It is NaN for zeros and for one constant."""
    here, there = sample
    growth = (np.vdot(here, there) / np.vdot(here, here) - 1) / STEP
    return np.nan if abs(growth) < 1e-6 and np.all(here == here.flat[0]) else growth


def factor_between(given: Array, true: Array) -> float:
    """The c for which `given` or its transpose is c times `true`, or 0 if there is none."""
    if given.size != true.size:
        return 0
    is_transposed = given.shape != true.shape and given.T.shape == true.shape
    overlap = np.vdot(given.T if is_transposed else given, true)
    factor = overlap / np.vdot(true, true)
    return factor if abs(factor * overlap / np.vdot(given, given) - 1) < 1e-9 else 0


def multiple_of(given: Sample, true: Sample) -> float:
    """The constant c for which `given` is c times `true` at both points, or 0 if there is none."""
    is_alike = abs(growth_of(given) - growth_of(true)) < _reach(true)
    return factor_between(given[0], true[0]) if is_alike else 0


def _reach(sample: Sample) -> float:
    """How far apart two growths may be. A single number has nothing else to be known by."""
    return 1e-6 * (1 + abs(growth_of(sample))) if sample[0].size == 1 else 1e-4


def recompute(nodes: Iterable[Node], replaced: dict[Node, Node]) -> dict[Node, Node]:
    """What the nodes would be if some had been others. Those that stay the same are left out."""
    for node in nodes:
        if node not in replaced and replaced.keys() & node.inputs:
            replaced[node] = recomputed(node, [replaced.get(x, x) for x in node.inputs])
    return replaced


def label_of(record: Record, node: Node) -> str:
    """The learner's name for a node, or else its formula in brackets."""
    node = record.copies.get(node, node)
    if node in record.box_of and (node in record.own or not node.op or node is record.root):
        return record.box_of[node].name
    return f"({text(record.writer.forward(node))})"


class Catalogue:
    """Quantities that can be looked up by their numbers, whole or in pieces."""

    def __init__(self, quantities: Iterable[Quantity]) -> None:
        self.quantities = list(quantities)
        self._by_growth = cache(self._sorted_by_growth)

    def _sorted_by_growth(self, size: int) -> list[tuple[float, Quantity]]:
        found = [x for x in self.quantities if x.node.size == size]
        views: list[Slicer] = [np.ravel] if size == 1 else [np.asarray, np.transpose]
        for whole in self.quantities:
            if size < whole.node.size < MAX_PIECES / len(self.quantities):
                for view in views:
                    if (count := len(view(whole.sample[0]))) * size == whole.node.size:
                        found += (whole.cut((view, index)) for index in range(count))
        pairs = ((growth_of(x.sample), x) for x in found)
        return sorted((x for x in pairs if np.isfinite(x[0])), key=itemgetter(0))

    def matches(self, sample: Sample) -> list[Quantity]:
        """All the quantities of which a value is a multiple."""
        known, growth, reach = self._by_growth(sample[0].size), growth_of(sample), _reach(sample)
        first, last = (bisect(known, growth + x, key=itemgetter(0)) for x in (-reach, reach))
        found = (
            x._replace(factor=factor_between(sample[0], x.sample[0])) for _, x in known[first:last]
        )
        return [x for x in found if x.factor]


class TrueValues(Catalogue):
    """Every value, gradient, contribution and local derivative in the graph of `run.loss`.

    `nodes` are all the nodes whose samples will be asked for, in topological order.

    Attributes:
        positions: The place of each node in the loss's graph.
        boxed: The box of each node that a picture shows, and that a learner would name.
    """

    def __init__(self, run: Run, nodes: list[Node]) -> None:
        self.loss, self.record = run.loss, Record(run)
        self.positions = {x: n for n, x in enumerate(ancestors(run.loss))}
        box_of = self.record.box_of
        self.boxed = {x: box_of[y] for x, y in self.record.copies.items() if y in box_of}
        self.moved_point, leaves, normal = {}, {}, np.random.default_rng(0).standard_normal
        for name, x in run.parameters.items():
            self.moved_point[name] = x.value + STEP * normal(x.shape) * (abs(x.value) + 0.1)
            leaves[x] = Node(self.moved_point[name], needs_gradient=True)
        self._moved = recompute(nodes, leaves)
        super().__init__([*self._listed(run.loss), *self._derivatives()])
        self.gradients = {x.node: x for x in self.quantities if x.kind == "gradient"}

    def moved(self, node: Node) -> Node:
        """The same node at the moved weights."""
        return self._moved.get(node, node)

    def sample_of(self, node: Node) -> Sample:
        return [x.value.astype(float, copy=False) for x in (node, self.moved(node))]

    def _listed(self, loss: Node) -> Iterator[Quantity]:
        here, there = (backpropagate(x, np.ones(x.shape)[()]) for x in (loss, self.moved(loss)))
        uses = Counter(x for node in here for x in node.inputs)
        for node in filter(here.__contains__, self.positions):
            twin = self.moved(node)
            yield Quantity("value", node, (node.value, twin.value))
            yield Quantity("gradient", node, (here[node], there[twin]))
            for n in node.edges:
                # What an index sends back is only its own gradient, among zeros.
                if uses[node.inputs[n]] > 1 and node.op is not ops.getitem:
                    sent = contribution_of(node, n, here[node])
                    moved = contribution_of(twin, n, there[twin])
                    yield Quantity("contribution", node.inputs[n], (sent, moved))  # type: ignore[arg-type]

    def _derivatives(self) -> Iterator[Quantity]:
        """∂y/∂x, wherever y is a function of x alone, entry by entry."""
        slopes: dict[Node, dict[Node, Sample]] = {}
        for node in self.positions:
            slopes[node] = {}
            if node.edges and node.op.elementwise:
                routes = {n: slopes[node.inputs[n]] for n in node.edges}
                for x in [*routes[node.edges[0]]][-MAX_SOURCES:]:
                    if x.shape == node.shape and all(x in route for route in routes.values()):
                        slopes[node][x] = [
                            np.sum([contribution_of(twin, n, routes[n][x][at]) for n in routes], 0)
                            for at, twin in enumerate((node, self.moved(node)))
                        ]
                        yield Quantity("derivative", x, slopes[node][x], of=node)
            slopes[node][node] = [np.broadcast_to(1.0, node.shape)] * 2

    def with_one(self, node: Node, sample: Sample, nodes: list[Node]) -> Sample:
        """The sample of the last of `nodes`, if one node before it had another."""
        here = recompute(nodes, {node: Node(sample[0])})
        there = recompute(map(self.moved, nodes), {self.moved(node): Node(sample[1])})
        return 1.0 * here[nodes[-1]].value, 1.0 * there[self.moved(nodes[-1])].value
