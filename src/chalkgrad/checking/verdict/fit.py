"""Fitting one candidate loss to the learner's numbers.

A step follows a loss if, at every point, each weight moves by `rate * gradient + decay * weight`.
"""

from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from ...arrays import Array, ancestors, ops
from ...tracing.loss import Run
from ..claims.claim import Claim, Trace
from ..claims.updates import unscaled
from .losses import Candidate, candidates
from .optimisers import claimed_in, written_rate
from .trials import Trial
from .truth import AGREEMENT, by_backward_pass, largest, true_versions

_PENALTIES = (ops.fixed_power, ops.norm_along, ops.multiply, ops.matmul, ops.abs)


class WeightFit(NamedTuple):
    """One weight's claimed gradient as `rate * gradient + decay * weight`."""

    misfit: float  # what is left over, as a part of the whole
    rate: float
    decay: Array


def fit_weight(claimed: Array, true: Array, weight: Array, may_decay: bool = False) -> WeightFit:
    """Fit by least squares. Each array has a row for each point.

    Each entry has its own decay, as a bias in the first entry usually has none.
    """

    def decay_in(x: Array) -> Array | float:
        return np.sum(x * weight, axis=0) / np.sum(weight**2, axis=0) if may_decay else 0

    rest, gradient = (x - decay_in(x) * weight for x in (claimed, true))
    rate = np.vdot(rest, gradient) / np.vdot(gradient, gradient)
    decay = np.maximum(0, decay_in(claimed - rate * true))
    # A small step loses digits to the weight from which it is subtracted.
    rounding, size = 1e-15 * norm(weight), norm(rate * true)
    left_over = norm(claimed - rate * true - decay * weight) - rounding
    return WeightFit(left_over / size if size > 10 * rounding else 1e9, rate, decay)


class LossFit:
    """How a claim compares with one loss.

    Args:
        claim: What the learner claims.
        key: The loss's key among the candidates.
        losses: Traces at a few random points, each with its candidates.

    Attributes:
        trace: The first of those traces, and `loss` and `nodes` are the loss on its graph.
        weights: The fit of each weight that has a gradient, those nearest the loss first.
        fitted: The rate of each weight that follows the loss exactly, uphill or downhill.
        scaled: The weights whose gradient is known only up to a positive factor.
        rescaled: The weights behind an optimiser such as Adam.
    """

    def __init__(
        self, claim: Claim, key: Hashable, losses: dict[Trace, dict[Hashable, Candidate]]
    ) -> None:
        probes = {trace: found[key] for trace, found in losses.items()}
        [(trace, loss), *_] = probes.items()
        self.claim, self.key, self.trace, self.loss, self._losses = claim, key, trace, loss, losses
        self.tolerance = tolerance = 10 * AGREEMENT[trace.run.precision.itemsize]
        self.nodes, subjects = ancestors(loss.node), trace.subjects
        claims = [claimed_in(probe, x.node) for probe, x in probes.items()]
        trues = [true_versions(x.node, probe.subjects) for probe, x in probes.items()]
        gradient = np.concatenate([*trues[0][1].values()], axis=None)
        # Unless the loss has a penalty, a step may add its own. One number would fit it by chance.
        may_decay = claim.is_update and gradient.size > 1 and not self.has_penalty
        first_use = {x: node.order for node in reversed(self.nodes) for x in node.inputs}
        negligible = 1e-13 * largest(gradient)
        self.weights: dict[str, WeightFit] = {}
        for name in sorted(subjects, key=lambda name: -first_use.get(subjects[name], 0)):
            weight = np.array([x.subjects[name].value for x in probes])
            # A gradient of another size is cut or repeated to this one, and does not fit.
            as_written, unguarded = (
                (
                    np.resize([x.versions[n][name].value for x in claims], weight.shape),
                    np.array([x[n][name] for x in trues]),
                    weight,
                )
                for n in (0, 1)
            )
            if largest(as_written[1]) > negligible:
                fit = min(fit_weight(*unguarded), fit_weight(*as_written))
                if fit.misfit > tolerance and may_decay:
                    decayed = fit_weight(*unguarded, may_decay)
                    fit = decayed if decayed.misfit < tolerance else fit
                self.weights[name] = fit
        self.fitted = {name: x.rate for name, x in self.weights.items() if x.misfit < tolerance}
        self.fits_all = bool(self.fitted) and len(self.fitted) == len(self.weights)
        self.scaled = subjects if claim.is_update or loss.is_assumed else claim.stepped
        self.rescaled = claims[0].rescaled

    @cached_property
    def has_penalty(self) -> bool:
        """Whether the loss squares a weight, or takes its absolute value."""
        weights = [{x} for x in self.trace.run.parameters.values()]
        return any({*map(unscaled, x.inputs)} in weights for x in self.nodes if x.op in _PENALTIES)

    @cached_property
    def rates(self) -> dict[str, float]:
        """The positive factor between each claimed gradient and the true one.

        The weights must share one factor, either alone or times the rate that each update shows.
        For a known loss it may be 1. Otherwise it is taken from the weight nearest the loss, where
        mistakes are rarest.
        """
        ones = dict.fromkeys(self.trace.results, 1.0)
        shown = {name: written_rate(self.trace, name) for name in ones}
        fitted = {name: abs(x) for name, x in self.fitted.items() if name in self.scaled}

        def matched_by(rates: dict[str, float]) -> dict[str, float]:
            return {
                name: x for name, x in fitted.items() if abs(x / rates[name] - 1) < self.tolerance
            }

        options = [] if self.loss.is_assumed else [shown]
        # The first wins a tie. A rate of 1 may be one that was multiplied into the data.
        in_order = (ones, shown) if 1 in shown.values() else (shown, ones)
        for units in in_order:
            factor = next((x / units[name] for name, x in fitted.items()), 1)
            options.append(ones | {name: factor * units[name] for name in self.scaled})
        best = max(options, key=lambda rates: len(matched_by(rates)))
        return best | matched_by(best)

    def loss_run(self, trace: Trace) -> Run:
        """A trace's run, with this loss as its loss. Raises KeyError if it has no such loss."""
        losses = self._losses.get(trace) or candidates(trace)
        return trace.run._replace(loss=losses[self.key].node)

    def trial(self, trace: Trace) -> Trial:
        """Compare the learner's gradients with this loss's at a trace's point."""
        run, digits = self.loss_run(trace), self.claim.digits
        truth = by_backward_pass(run, trace, digits)
        claimed, rates, decays = claimed_in(trace, run.loss).versions, self.rates, {}
        if trace.is_update:
            for name, weight in trace.point.items():
                truth.noise[name] += 1e-14 * largest(weight) / rates[name]
                if name in self.fitted:
                    decays[name] = self.weights[name].decay * weight
        versions = [
            {name: (x.value - decays.get(name, 0)) / rates[name] for name, x in nodes.items()}
            for nodes in claimed
        ]
        return Trial(trace, truth, versions, claimed[0], claimed[1], digits is not None)
