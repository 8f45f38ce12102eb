"""Watching a model's real run, which goes untraced and at its own speed.

Work is estimated from the sizes in the step's graph and never read from a clock, so a busy machine
gives the same answer. A unit of work is about a microsecond on a laptop.
"""

from collections.abc import Callable
from contextlib import suppress
from numbers import Integral, Real
from typing import Generic, TypeVar

import numpy as np

from ...arrays import Node, ancestors, ops
from ...tracing.weights import Point
from ...usercode.attempts import Attempt
from ...usercode.lines import Line
from ...usercode.reach import Place
from ..claims.claim import Trace
from ..claims.step import Step

NUMBERS_PER_UNIT = 200_000  # of the data, which a pass may shuffle or score outside its graph

AnyStep = TypeVar("AnyStep", bound=Step, covariant=True)


def work_of(node: Node) -> float:
    """The work of one operation on plain numbers or arrays."""
    numbers = node.size + sum(x.size for x in node.inputs)
    if numbers <= 3 or node.op is None or node.op.moves:
        return 0.15
    if node.op is ops.matmul:
        return 0.7 + numbers / 2_000 + node.size * node.inputs[0].shape[-1] / 20_000
    return 0.7 + numbers / 1_000


def all_nodes(trace: Trace) -> list[Node]:
    """All that a pass computes, whether or not it leads to an update."""
    values = (x.value for x in trace.run.variables if isinstance(x.value, Node))
    return ancestors(*trace.results.values(), *values)


def is_finite(point: Point) -> bool:
    return all(np.isfinite(x).all() for x in point.values())


def _settings_of(step: Step) -> dict[Place, object]:
    """The step's counts, and the single floats that it uses and leaves alone."""
    trained = {*step.weights, *(x.name for x in step.cleared)}  # these may start as the int 0
    counts = {place: x for place, x in step.snapshot.variables if isinstance(x, Integral)}
    floats = {place: x for place, x in step.snapshot.places if isinstance(x, float)}
    settings: dict[Place, object] = {p: x for p, x in counts.items() if p.name not in trained}
    return settings | {place: x for place, x in floats.items() if place.name in step.unmoved}


class WatchedRun(Generic[AnyStep]):
    """A model's training step, and what has been seen of its real run.

    Args:
        step: The step, with its weights found.
        trace: One pass of it.
        catch_up: Gives the step's variables the values that they now have in the real run.

    Attributes:
        nodes: How many operations a pass has.
        numbers: How many numbers there are in the arrays that it can reach.
        pass_work: The work of an untraced pass.
        passes: How many have been seen.
        planned: How many the program's loops would make, or 0 if that is not known.
        history: The weights after 0, 1, 2, 4, ... passes, and after each alarm.
        latest: The weights as they were last seen.
        settings: The single numbers that the step uses and does not train, as they were last seen.
        is_over: Whether the watch has ended.
        is_finished: Whether the run was seen to its own end.
        is_resumed: Whether its loop has been entered again, as for another epoch.
        is_alarmed: Set it to have the weights noted after the present pass.
        restarted_by: The loop that went on to train other weights with the same step, if any.
        input_advice: A sentence on the inputs, if they have been found to be large.
        on_end: Called when the watch ends.
    """

    passes = planned = 0
    is_over = is_finished = is_resumed = is_alarmed = False
    restarted_by: Line | None = None
    input_advice = ""
    on_end: Callable[[], None] | None = None

    def __init__(
        self, step: AnyStep, trace: Trace, catch_up: Callable[[], None] = lambda: None
    ) -> None:
        self.step, self.catch_up = step, catch_up
        self.history, self.latest = {0: step.start}, step.start
        self.settings = _settings_of(step)
        nodes = all_nodes(trace)
        self.nodes = len(nodes)
        self.numbers = sum(x.size for _, x in step.snapshot.places if isinstance(x, np.ndarray))
        self.pass_work = sum(map(work_of, nodes)) + self.numbers / NUMBERS_PER_UNIT

    def note_pass(self) -> None:
        """Count a pass that has just ended."""
        self.passes += 1
        if self.is_alarmed or self.passes.bit_count() == 1:
            self.look()
            self.history[self.passes], self.is_alarmed = self.latest, False

    def make_passes(self, count: float) -> None:
        """A step that is in no loop has no real run, so it is called for a while."""
        with self.step.snapshot.borrowed(), Attempt():
            while self.passes < count and is_finite(self.latest):
                self.step.function()
                self.note_pass()
            self.look()

    def look(self) -> None:
        """Note the weights and the settings as they are now."""
        self.latest = self.weights_now()
        for place in self.settings:
            if isinstance(now := place.get(), Real):
                self.settings[place] = now

    def weights_now(self) -> Point:
        self.catch_up()
        with suppress(TypeError, ValueError):  # a variable may hold something else by now
            return self.step.weights_now()
        return self.latest

    def after(self, passes: int) -> Point:
        """The last weights that were noted within so many passes."""
        return self.history[max(n for n in self.history if n <= passes)]

    def has_moved_since(self, passes: int) -> bool:
        return not all(map(np.array_equal, self.after(passes).values(), self.latest.values()))

    def first_spoiled(self) -> int | None:
        """The first pass after which a weight was seen not to be finite."""
        seen = self.history | {self.passes: self.latest}
        return next((passes for passes, point in seen.items() if not is_finite(point)), None)

    def has_shown_enough(self, work: float, allowed: float) -> bool:
        """Whether to cut the run short, now that it has taken `work`."""
        whole = work * self.planned / self.passes
        if 0 < whole <= allowed:
            return False
        if whole > allowed:  # its end is out of reach, so there is less to wait for
            allowed *= 0.6
        if work > allowed or self.passes not in self.history:
            return work > allowed
        return not (is_finite(self.latest) and self.has_moved_since(self.passes // 2))
