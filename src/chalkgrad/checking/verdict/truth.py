"""The true gradients at one point, and how far from them right work can be.

The tolerance is measured: both passes are run again with every result a little off, as the
computer's rounding would leave it. Numbers that were worked on paper get what `mark` allows.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import (
    ApplyRule,
    Array,
    Node,
    Value,
    ancestors,
    backpropagate,
    rebuilt,
    recomputed,
    vjp,
)
from ...record import Record
from ...tracing.loss import Run
from ...tracing.weights import Point
from ..claims.claim import Trace
from ..rounding import Rounding
from .guards import guards_among, without

# These go by the size of a float in bytes.
ROUNDING = {8: 1e-15, 4: 2e-7, 2: 1e-3}  # of one operation
AGREEMENT = {8: 1e-6, 4: 1e-3, 2: 0.05}  # of right work with the truth, after many


class Truth(NamedTuple):
    """The true gradients at one point."""

    run: Run
    versions: list[Point]  # of the loss as it is, and without its guards. Each is right
    noise: Point  # what rounding alone can do to each number

    @property
    def gradients(self) -> Point:
        return self.versions[0]


def largest(x: ArrayLike) -> float:
    """The largest absolute value in an array."""
    return float(np.abs(x).max(initial=0))


def gradients_by_name(
    loss: Node,
    subjects: dict[str, Node],
    copies: Mapping[Node, Node] = {},
    apply_rule: ApplyRule = vjp,
) -> Point:
    """The gradients of `subjects`. Where a node has a copy, that stands in for it."""
    found = backpropagate(copies.get(loss, loss), np.ones(loss.shape)[()], apply_rule)
    return {n: found.get(copies.get(x, x), np.zeros(x.shape)[()]) for n, x in subjects.items()}


def true_versions(loss: Node, subjects: dict[str, Node]) -> list[Point]:
    """The gradients of a loss, and then those without its guards."""
    nodes = ancestors(loss)
    exact, unguarded = gradients_by_name(loss, subjects), without(guards_among(nodes), nodes)
    return [exact, gradients_by_name(loss, subjects, unguarded) if unguarded else exact]


def by_backward_pass(run: Run, trace: Trace, digits: int | None) -> Truth:
    """The automatic gradients. With `digits`, the learner's own were worked out on paper."""
    nodes, subjects = ancestors(run.loss), trace.subjects
    versions, size = true_versions(run.loss, subjects), run.precision.itemsize
    rng, noise = np.random.default_rng(0), {}
    passes = [
        _shaken(nodes, subjects, lambda x: x * rng.normal(1, ROUNDING[size], x.shape))
        for _ in range(3 if len(nodes) < 5_000 else 1)
    ]
    for name, gradient in versions[0].items():
        error = np.max([abs(each[name] - gradient) for each in passes], axis=0)
        # A number that is the small difference of large terms gets its leeway from those terms.
        leeway = np.minimum(error / ROUNDING[size], largest(gradient)) / 10
        floor = max(32 * largest(error), 1e-12 * largest(gradient))
        noise[name] = AGREEMENT[size] * (abs(gradient) + leeway) + floor
    if digits is not None:
        for name, tolerance in _tolerances_on_paper(Record(run), trace, digits):
            noise[name] = np.maximum(noise[name], tolerance)
    return Truth(run, versions, noise)


def _tolerances_on_paper(record: Record, trace: Trace, digits: int) -> Iterator[tuple[str, Array]]:
    """What `mark` allows for each gradient, on a sheet that shows no working."""
    written = {name: x.value for name, x in trace.results.items()}
    rounding = Rounding(record, digits, [*written.values()])
    for name, node in trace.subjects.items():
        box = record.box_of.get(record.copies.get(node, node))
        if box in rounding.backward:
            runs = rounding.runs_of(rounding.backward[box], {})
            yield name, rounding.tolerance(np.resize(written[name], node.shape), runs)


def _shaken(nodes: list[Node], subjects: dict[str, Node], shake: Callable[[Array], Array]) -> Point:
    """Both passes again, with every result a little off. The last node is the loss."""

    def remake(node: Node, inputs: list[Node]) -> Node:
        made = recomputed(node, inputs)
        if not node.needs_gradient or (node.op and (node.op.moves or node.op.kink)):
            return made  # to move or to pick a number is exact
        return Node(shake(made.value), made.op, inputs, made.arguments, made.edges, True)

    def apply_rule(node: Node, index: int, gradient: Array) -> Value:
        contribution = vjp(node, index, gradient)
        return contribution if node.op.moves else shake(np.asarray(contribution))

    return gradients_by_name(nodes[-1], subjects, rebuilt(nodes, remake), apply_rule)
