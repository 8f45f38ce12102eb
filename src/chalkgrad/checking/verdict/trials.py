"""Comparing the learner's gradients with the true ones, at points that are chosen to tell.

One point is not enough. At w = 0 many wrong formulas are right, between tiny weights a curve is
almost straight, and a unit that saturates passes no gradient at all.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product, starmap, zip_longest
from operator import ne
from typing import Literal

import numpy as np

from ...arrays import Array, Node, ancestors, ops
from ...tracing.loss import Run
from ...tracing.weights import Point, near, typical_size
from ...usercode.attempts import Attempt
from ...usercode.lines import Line
from ..claims.claim import Claim, Trace
from ..claims.updates import BOUNDS
from .guards import EXPONENTIALS, guards_among, is_tiny
from .truth import AGREEMENT, Truth, largest

WeightVerdict = Literal["right", "wrong", "unknown", "missing"]

SWAMPED = 0.05  # rounding this large, as a part of a gradient, decides nothing
NEGLIGIBLE = 1e-3
SATURATED = 12  # an input of exp or tanh
_CURVES = (*EXPONENTIALS, ops.softmax_along)
_BRANCHES = (*BOUNDS, ops.relu, ops.abs, ops.greater, ops.greater_equal, ops.less, ops.less_equal)


@dataclass(eq=False)
class Trial:
    """The learner's gradients and the true ones, at one point."""

    trace: Trace
    truth: Truth
    versions: list[Point]  # the learner's gradients, as they are and without guards and clipping
    claimed: dict[str, Node]  # the nodes of the first version, before any rate is divided out
    unguarded: dict[str, Node]  # and those of the second
    is_rounded: bool  # on paper, where a small gradient is rightly 0.000

    @property
    def given(self) -> Point:
        return self.versions[0]

    @property
    def differing(self) -> list[str]:
        return [name for name, verdict in self.verdicts.items() if verdict == "wrong"]

    def is_misshapen(self, name: str, given: Array) -> bool:
        """Whether `w - rate * given` goes wrong. A leading axis of length 1 does no harm."""
        axes = zip_longest(given.shape[::-1], self.truth.gradients[name].shape[::-1], fillvalue=1)
        return any(starmap(ne, axes))

    def accepts(self, name: str, given: Array, slack: float = 0) -> bool:
        """Whether these numbers are as close to a true gradient as rounding allows."""
        return not self.is_misshapen(name, given) and any(
            np.all(abs(given - true[name]) <= self.truth.noise[name] + slack)
            for true in self.truth.versions
        )

    def is_flat(self, name: str) -> bool:
        """Whether the true gradient is 0, which too many wrong formulas match."""
        return largest(self.truth.gradients[name]) <= 10 * largest(self.truth.noise[name])

    @cached_property
    def verdicts(self) -> dict[str, WeightVerdict]:
        overall = max(map(largest, self.truth.gradients.values()))
        negligible = max(AGREEMENT[self.trace.run.precision.itemsize] * overall, 1e-12)
        return {name: self._verdict(name, negligible) for name in self.given}

    def _verdict(self, name: str, negligible: float) -> WeightVerdict:
        if self.is_misshapen(name, self.given[name]):
            return "wrong"
        true, unguarded = (x[name] for x in self.truth.versions)
        size, noise = max(largest(true), largest(unguarded)), largest(self.truth.noise[name])
        # A guard that is not the loss's own gives a number between the two true ones.
        doubt = 2 * largest(unguarded - true)
        if not np.isfinite(self.truth.run.loss.value.item() + noise + doubt):
            return "unknown"
        is_clear = self.is_rounded or noise <= SWAMPED * max(size, negligible)
        for slack in (0, doubt):
            if any(self.accepts(name, x[name], slack) for x in self.versions):
                return "right" if is_clear and slack <= NEGLIGIBLE * size else "unknown"
        return "wrong" if is_clear or np.isfinite(self.given[name]).all() else "unknown"


class Explorer:
    """Traces a claim at random points around the learner's own."""

    def __init__(self, claim: Claim, seed: int) -> None:
        self.claim, self.rng = claim, np.random.default_rng(seed)
        self.centre = {name: _not_tiny(x) for name, x in claim.start.items()}

    def probes(self) -> list[Trace]:
        """Three traces, at weights that are small enough for no unit to saturate."""
        # If units saturate at every scale, the weights are not why, so the last is 1 again.
        for scale in (1, 0.1, 0.01, 1e-3, 1e-4, 1e-6, 1):
            if (first := self.trace(scale)) and not _saturates(first):
                break
        # A weight may have any sign, but a function's argument may have a domain.
        flips = (1, 0.5) if self.claim.is_update else (0, 0)
        return list(filter(None, [first, *(self.trace(scale, x) for x in flips)]))

    def further(self, trials: list[Trial]) -> Iterator[Trace]:
        """Traces further away, until `trials` has taken both sides of every kink."""
        for scale, flips in product((1, 5, 0.1, 30), (1, 0.5)):
            if self.claim.can_move and untried_branches(trials) and (x := self.trace(scale, flips)):
                yield x

    def trace(self, scale: float, flips: float = 0) -> Trace | None:
        """A trace near the scaled centre, with this part of the signs reversed.

        Where the code fails or gives no finite number, points nearer the centre are tried.
        """
        for reach in (0.3, 0.1, 0.01, 1e-4):
            centre = {
                n: np.where(self.rng.random(x.shape) < flips, -x, x) for n, x in self.centre.items()
            }
            # Scaled last, as a weight of 0 has no size of its own.
            point = {name: scale * x for name, x in near(centre, reach, self.rng).items()}
            with Attempt(TypeError, ValueError):  # their own `assert`, or a function's domain
                trace = self.claim.trace(point)
                if all(np.isfinite(x.value).all() for x in _ends(trace)):
                    return trace
            flips = 0
        return None


def _not_tiny(x: Array) -> Array:
    growth = min(0.3, max(x.shape, default=1) ** -0.5) / typical_size(x)
    return x * growth if growth > 5 and x.size > 3 else x


def _ends(trace: Trace) -> list[Node]:
    return [trace.run.loss] if trace.run.loss else [*trace.results.values()]


def _saturates(trace: Trace) -> bool:
    return any(
        largest(x.arguments[0]) > SATURATED for x in ancestors(*_ends(trace)) if x.op in _CURVES
    )


def _branches(run: Run, with_ifs: bool = True) -> Iterator[tuple[Node, Array]]:
    """Each kink and comparison in the loss, with how far its input is above the threshold.

    A Python `if` leaves no node in the loss, so `with_ifs` adds all those of the run.
    """
    nodes = ancestors(run.loss)
    ifs = [x.comparison for x in run.watch.masks if with_ifs and x.comparison]
    for node in {x for x in nodes + ifs if x.op in _BRANCHES} - guards_among(nodes):
        x, threshold = [*node.arguments, 0][:2]
        if any(y.needs_gradient for y in node.inputs) and not is_tiny(threshold):
            yield node, np.subtract(x, threshold, dtype=float)


def is_on_a_kink(run: Run) -> bool:
    """Whether the loss has no one derivative here, as a ReLU has none at 0."""
    return not all(excess.all() for _, excess in _branches(run))


def untried_branches(trials: list[Trial], with_ifs: bool = True) -> list[Line]:
    """The lines of the loss's kinks and comparisons that have gone only one way in every trial."""
    sides: dict[tuple[tuple[Line, ...], object], set[np.bool_]] = defaultdict(set)
    for run in (trial.truth.run for trial in trials):
        for node, excess in _branches(run, with_ifs):
            sides[run.watch.lines_of(node), node.op] |= {np.any(excess > 0), np.all(excess > 0)}
    return sorted(lines[-1] for (lines, _), seen in sides.items() if lines and len(seen) == 1)
