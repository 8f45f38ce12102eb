"""Measuring a training step's network at any weights, on the data of a few of its passes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import cast

import numpy as np

from ...arrays import ancestors, ops
from ...record import Record
from ...tracing.loss import Run
from ...tracing.weights import Point
from ...usercode.attempts import Attempt
from ..claims.step import Step
from ..running.loops import LoopStep
from ..verdict.fit import LossFit
from .network import Network

MAX_BATCHES = 11
MAX_SIZE = 3_000  # of their graphs together


class Unmeasurable(Exception):
    """The learner's code gives no loss at some weights, or not the one that it gave before."""


class Batches:
    """A few passes of a step with different data, or just one if they are all alike.

    Args:
        fit: The step, with the loss that it follows.

    Attributes:
        size: The operations in one loss. Each counts once more for every 300 of its numbers.
        are_alike: Whether several passes have been seen to use the same data.
    """

    are_alike = False

    def __init__(self, fit: LossFit) -> None:
        self.fit, step = fit, cast(Step, fit.claim)
        self.size = sum(1 + node.size // 300 for node in fit.nodes if node.edges)
        # Large data are not saved, so the run may since have shuffled them away from their targets.
        if not np.allclose(
            fit.loss_run(step.trace(fit.trace.point)).loss.value, fit.loss.node.value
        ):
            raise Unmeasurable
        count = min(MAX_BATCHES, max(3, MAX_SIZE // self.size))
        if isinstance(step, LoopStep) and step.takes_samples:
            self._steps: list[Step] = [*map(step.on_sample, step.samples[-count:])]
            if not self._begin_alike():
                return
        self._steps = [step]  # a pass may draw its data at random
        while len(self._steps) < count and (later := self._steps[-1].next_pass()):
            self._steps.append(later)
            if len(self._steps) == 3 and self._begin_alike():
                self.are_alike, self._steps = True, [step]
                return

    def network_at(self, point: Point, baseline: float | None = None) -> Network:
        if not (records := [*map(Record, self._runs_at(point, self._steps))]):
            raise Unmeasurable
        return Network(*records, baseline=baseline)

    def _begin_alike(self) -> bool:
        """Whether the first three passes have the same data."""
        data = [
            [x.value for x in ancestors(run.loss) if not x.needs_gradient]
            for run in self._runs_at(self.fit.claim.start, self._steps[:3])
        ]
        return all(len(x) == len(y) and all(map(np.array_equal, x, y)) for x, y in pairwise(data))

    def _runs_at(self, point: Point, steps: list[Step]) -> Iterator[Run]:
        """The loss of each pass, without the running total that it may be added to."""
        for step in steps:
            # A pass may need those before it, or take a branch that has no loss.
            with Attempt(KeyError):
                run = self.fit.loss_run(step.trace(point))
                if run.loss.op is ops.add and len(run.loss.edges) == 1:
                    run = run._replace(loss=run.loss.inputs[run.loss.edges[0]])
                yield run
