"""Why a learner's own run does not learn."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import cast

import numpy as np

from ...record.printing import digits
from ...usercode.attempts import Attempt
from ..claims.step import Step
from ..failures import own_failure_told
from ..report import Finding, Report
from ..running.checked import Checked
from ..running.loops import LoopStep
from ..running.script import WATCHED_WORK
from ..running.watching import WatchedRun, is_finite
from ..verdict.fit import LossFit
from . import not_updated, symptoms
from .batches import Batches, Unmeasurable
from .network import Network
from .not_finite import FloatErrors
from .reachable import newton

MAX_SEARCHED = 20_000  # the size of the loss's graphs in the search for a lower loss
MAX_NEWTON_STEPS = 8  # in that search
MAX_CALLS = 2_000  # of a step that is in no loop
MIN_STEPS = 20  # a shorter run may be a mere demonstration
MANY_STEPS = 300  # a loss that still falls after fewer just needs more
# More steps cannot cure these.
LASTING = ("not-updated", "symmetric-weights", "unreachable-targets", "constant-targets")


def add_training(report: Report, step: Step, fit: LossFit) -> None:
    """Fill in `report.training`. If the real run is still going, that is done when it ends.

    Args:
        report: The verdict on the step. Unless it is "right", only lost updates are looked for.
        step: The training step.
        fit: The loss that it follows, or the nearest one.
    """
    # A weight that is left out may be huge, and would make all of this very slow.
    if step.gap and not report:
        return
    if not isinstance(step, LoopStep):
        run = WatchedRun(step, fit.trace)
        errors = FloatErrors([run])
        with errors.listening():
            run.make_passes(min(MAX_CALLS, WATCHED_WORK / run.pass_work))
        _diagnose(report, run, fit)
        errors.add_to(report)
        return
    # The passes that are traced from here on get no verdict.
    cast(LoopStep, fit.claim).checked = Checked()
    if step.watched.is_over or report.verdict == "wrong":
        _diagnose(report, step.watched, fit)
    else:
        step.watched.on_end = lambda: _diagnose(report, step.watched, fit)


def _diagnose(report: Report, run: WatchedRun, fit: LossFit) -> None:
    if run.is_over and report.verdict != "wrong":
        planned = f" of up to {run.planned:,}" if run.planned > run.passes else ""
        report.found.append(
            f"I watched the run to its end, at step {run.passes:,}."
            if run.is_finished
            else f"I watched the first {run.passes:,}{planned} steps of the run."
        )
    # This may run inside the learner's loop, whose `except` could hide an error of ours.
    with own_failure_told(report.note_failure), Attempt(Unmeasurable):
        _add_findings(report, run, fit)


def _add_findings(report: Report, run: WatchedRun, fit: LossFit) -> None:
    report.training += not_updated.dropped(run)
    if not fit.fits_all:
        report.training += not_updated.zero_steps(run, fit)
        return
    batches = Batches(fit)
    start = batches.network_at(run.step.start)
    report.training += not_updated.left_out(run.step, start, report.training)
    run.input_advice = symptoms.large_input(start)
    # A loss that is meant to rise, such as a likelihood, has none of the symptoms.
    if not report or min(fit.fitted.values()) < 0:
        return
    training = Training(run, batches, start)
    found = training.symptoms()
    if outcome := training.outcome(any(x.kind != "constant-targets" for x in found)):
        report.summary += f" But {outcome}."
        if not (found or report.training or training.is_diverging):
            report.summary += " I measured no cause."
    report.training += found


class Training:
    """A watched run with right gradients, whose network is measured at a few points that it passed.

    Args:
        run: What was seen of the run.
        batches: The passes on which to measure it.
        start: The network at the start.

    Attributes:
        end: The network at the end, if its weights are finite.
        last_loss: It may be NaN even in a network that has learned, if a probability rounds to 0.
        is_stuck: Whether the loss has hardly fallen in a long run.
        rates: They are 0 under an optimiser such as Adam, whose rate no curvature limits.
    """

    last_loss = np.nan

    def __init__(self, run: WatchedRun, batches: Batches, start: Network) -> None:
        self.run, self.batches, self.start = run, batches, start
        self.fit = fit = batches.fit
        self.rates = [0.0] if fit.rescaled else [*fit.rates.values()]
        self.update = not_updated.update_line(fit.trace, fit.trace.results)
        self.is_long = run.passes >= (MIN_STEPS if run.is_finished else MANY_STEPS)
        # An outer loop may change the data between the stretches of a run.
        self.is_full_batch = batches.are_alike and not run.is_resumed
        if has_weights := is_finite(run.latest):
            self.end = batches.network_at(run.latest, start.baseline)
            self.last_loss = self.end.loss
        self.is_diverging = not has_weights or self.last_loss > 100 * abs(start.loss)
        self.is_stuck = self.is_long and 0 < 0.85 * start.loss < self.last_loss

    def loss_after(self, passes: int) -> float:
        return self.batches.network_at(self.run.after(passes)).loss

    @cached_property
    def late_fall(self) -> float:
        """The part by which the loss fell in the second half of the run, or a little more."""
        return 1 - self.last_loss / self.loss_after(self.run.passes // 2)

    def outcome(self, has_symptoms: bool) -> str:
        """How the run went, if it went badly. Only a run that was seen to its end has stalled."""
        first, last = digits(self.start.loss), digits(self.last_loss)
        course = f"in {self.run.passes:,} steps the loss goes from {first} to {last}"
        if self.is_diverging and np.isfinite(self.start.loss):
            return f"training diverges: {course}"
        if not np.isfinite(self.last_loss):
            return ""
        # A few samples may not show how much has been learned, unless the loss has not fallen.
        is_measured = self.is_full_batch or self.end.is_well_sampled or self.is_stuck
        has_failed = self.run.is_finished and self.is_long and is_measured and self.end.is_no_better
        if has_failed and (self.is_stuck or self.late_fall < 0.05):
            return f"training stalls: {course}, which is no better than ignoring the input"
        return f"training falls short: {course}" if has_symptoms else ""

    def symptoms(self) -> list[Finding]:
        """What keeps a step with right gradients from learning."""
        start = self.start
        if self.is_full_batch and (found := [*symptoms.constant_targets(start)]):
            return found
        if self.is_diverging or not np.isfinite(self.last_loss):
            return self._rate_too_large() + symptoms.of_set_up(start, start, is_long=False)
        if self.end.has_learned:
            return [*self._not_converged()]
        found = [] if self.is_full_batch else [*not_updated.restarted(self.run)]
        found += self._rate_too_large()
        found += symptoms.of_set_up(start, self.end, self.is_long)
        found += not_updated.zero_steps(self.run, self.fit)
        if self.is_stuck and not found:
            steps = max(self.run.passes, self.run.planned)
            found += symptoms.rate_too_small(start, max(self.rates), self.update, steps)
        # A loss that still falls may yet get there, the more so if the run goes on.
        if found and not self.is_stuck and self.late_fall > (0.2 if self.run.is_finished else 0.05):
            found = [x for x in found if x.kind in LASTING]
        return found or [*self._not_converged()]

    def _rate_too_large(self) -> list[Finding]:
        """A rate above the limit counts only if the loss was seen to rise."""
        start, rate = self.start, min(self.rates)
        if not rate:
            return []
        weights = (pair for record in start.records for pair in record.parameters.items())
        steepest = [name for name, x in weights if x is start.curvature.weight]
        update = not_updated.update_line(self.fit.trace, steepest) or self.update
        found = [*symptoms.rate_too_large(start, rate, update)]
        if not found or self.is_diverging:
            return found
        # A few wild steps at the start need not spoil a run, unless they make the loss NaN.
        moments = [self.run.passes // 2] if np.isfinite(self.last_loss) else [1, 4]
        losses = chain([self.last_loss], map(self.loss_after, moments))
        return found if self.is_long and any(x > 1.1 * self.start.loss for x in losses) else []

    def _not_converged(self) -> Iterator[Finding]:
        """A loss can be shown to be reachable only on all the data, and without a hidden decay."""
        end, run = self.end, self.run
        has_decay = any(np.any(x.decay) for x in self.fit.weights.values())
        count = sum(x.size for x in run.latest.values())
        steps = min(MAX_NEWTON_STEPS, MAX_SEARCHED // (self.batches.size * count))
        # A network of several layers can nearly always go lower, if only by learning the noise.
        if end.top > 1 or has_decay or not (steps and self.is_long and self.is_full_batch):
            return
        # A short run is judged only if it has gone flat, or has stopped itself as if it had.
        is_a_trial = run.passes < MANY_STEPS and run.passes == run.planned
        if (run.is_finished and not is_a_trial) or self.late_fall < 0.02:
            best, spread = newton(end.record, steps)
            rate = 0 if run.step.has_state else max(self.rates)
            reached = self.batches.network_at(best)
            yield from symptoms.not_converged(end, reached, spread, rate, self.update)
