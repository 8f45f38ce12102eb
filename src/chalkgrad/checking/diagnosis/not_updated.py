"""Weights that a model's real run does not train."""

import ast
import re
from collections.abc import Iterable, Iterator

import numpy as np

from ...arrays import ops
from ...record.printing import listed
from ...usercode.attempts import Attempt
from ...usercode.lines import Line
from ..claims.claim import Trace
from ..claims.step import Step
from ..findings import finding
from ..reading.source import Source, parts_of
from ..reading.syntax import LOOPS, counters_of, last_name, names_read, targets_of
from ..report import Finding
from ..running.loops import LoopStep
from ..running.watching import WatchedRun
from ..verdict.fit import LossFit
from .lost_updates import MAX_NODES, TracedPass
from .network import Network


def update_line(trace: Trace, names: Iterable[str]) -> Line | None:
    """The line of the last sum that leads to the next values of these weights."""
    sums = [x for name in names for x in trace.updates[name]]
    return trace.run.watch.lines_of(max(sums, key=lambda x: x.order))[-1] if sums else None


def dropped(run: WatchedRun) -> list[Finding]:
    """The updates that are worked out and never stored."""
    if run.nodes < MAX_NODES:
        with Attempt(TypeError, ValueError):  # not every use of the data can be traced
            return [*TracedPass(run.step).lost_updates()]
    return []


def zero_steps(run: WatchedRun, fit: LossFit) -> Iterator[Finding]:
    """Weights that the run left as they were, though they have a gradient at some other point.

    Under a right gradient, a few such weights are only units that are switched off.
    """
    trace, start = fit.trace, run.step.start
    names = [name for name in fit.weights if np.array_equal(run.latest[name], start[name])]
    if run.has_moved_since(0):
        names = [x for x in names if np.array_equal(trace.results[x].value, trace.point[x])]
    if names:
        message = f"In all {run.passes:,} steps, the update of {listed(names)} is 0."
        yield finding("not-updated", None, update_line(trace, names), message)


def left_out(step: Step, network: Network, known: list[Finding]) -> Iterator[Finding]:
    """What is never changed, though it is added as a bias is, or is numbered as a weight is."""
    stems = {re.sub(r"\d", "", name) for name in step.weights}
    biases = [
        b for x, b in network.with_data(ops.add) if network.is_layer(x) and b.squeeze().ndim < 2
    ]
    unmoved = set(step.unmoved).difference(*(x.parameters for x in known))
    targets = (
        [*map(last_name, targets_of(step.body.source.tree))] if isinstance(step, LoopStep) else []
    )
    names = []
    for place, x in step.snapshot.places:
        # A weight that a second statement sets may be frozen only at first.
        if place.name in unmoved and targets.count(place.key) < 2:
            is_numbered = np.ndim(x) and re.sub(r"\d", "", place.name) in stems
            if is_numbered or any(np.array_equal(x, bias) for bias in biases):
                names.append(place.name)
    if names:
        message = (
            f"The training step never updates {listed(names)}. Add an update, unless you mean to "
            "keep that fixed."
        )
        yield Finding("not-updated", None, names, message)


def restarted(run: WatchedRun) -> Iterator[Finding]:
    """Weights that start afresh in a loop of epochs, round a loop over the samples."""
    line, step = run.restarted_by, run.step
    if not (line and isinstance(step, LoopStep) and step.takes_samples):
        return
    [outer] = Source.of(line.file).found(line.number, LOOPS)
    # A loop over folds or settings computes with its own variables. One of epochs does not.
    used = {name for x in parts_of(outer, ast.Assign) for name in names_read(x)}
    if used.isdisjoint(counters_of(outer)):
        message = (
            "The weights are made afresh in every pass of this loop, so each pass loses what the "
            "last one learned. If it counts epochs, make the weights once, before it."
        )
        yield finding("not-updated", None, line, message)
