"""Finding each model that a running program trains.

The program runs as it is, but reports each pass of a loop. That pass is run again from a snapshot,
to see whether it moves weights. A model's training step is the innermost loop that moves all of its
weights. After a short stretch of the real run, the step is handed over for its verdict. The run is
then watched to its end. If that is too far off, its loops are cut short, and the program runs on to
its next model.
"""

import ast
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import length_hint
from traceback import walk_stack
from types import FrameType

import numpy as np

from ...arrays import tick
from ...tracing.absent import Absent
from ...tracing.scratch import Scratch
from ...usercode.attempts import Attempt
from ...usercode.lines import Line, is_users, running_lines
from ...usercode.reach import Snapshot
from ..claims.claim import Trace
from ..reading.source import Source
from ..verdict.training import is_training
from .body import Body
from .checked import Checked
from .loops import LoopStep, Outline
from .reporting import Interrupt, Spot
from .watching import WatchedRun

MAX_TRIES = 25  # passes of one loop, as the first few may change nothing
MAX_NODES = 1_500_000  # in the graph of one pass
MAX_REPEATS = 20  # passes in a row that train only models like those already seen
MIN_PASSES = 8  # of a model's real run
SAMPLED = (1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 142, 233)  # spread out, as the data may be sorted

MAX_INNER_NODES = 5_000  # in the steps of an outer pass, for that to be tried as the whole step
NUMBERS_PER_NODE = 300  # of the step's arrays, which count towards that too

# These are in the units of watching.py.
WATCHED_WORK = 300_000  # of a real run before its verdict, and for each second of `patience`
WORK_PER_PASS = 6  # of any loop. This also bounds the time that the reports add to the program
WORK_PER_WRITE = 1_000  # of a file

LoopKey = tuple[str, int]  # a file and a line number
LoopRun = WatchedRun[LoopStep]


class Loop:
    """What is known of one loop of the program. Moments are readings of `Script.work`."""

    line: Line
    frame: FrameType  # the one that is running it, or that ran it last
    length = 0  # how many passes it makes, if that is known
    passes = 0  # since it was entered
    began = ended = 0  # when its latest pass began, and when it was last left
    tries = 0
    trial: LoopStep | None = None  # from the start of the present pass, if that is to be tried
    lines_seen = plots_seen = 0
    run: LoopRun | None = None  # of the model that it trains
    idle_step: LoopStep | None = None  # the latest pass that was tried, and moved no weights
    repeats = 0  # passes in a row that brought no new model
    is_epochs = False  # each of its passes carries on the training of the last


class Script:
    """What the code that `Reporting` has changed reports to.

    Args:
        loss: An expression in the program's own variables, or None.
        on_step: Called with the step of each model. It may raise Interrupt to end the program.

    Attributes:
        runs: The real run of each model.
        waiting: Those whose steps have not been handed over yet.
        checked: The parts of the program that the verdicts rest on.
        inside_steps: The lines that the real run met in a model's loop.
        outside_steps: The lines that it met anywhere else.
        doubted: The lines of loops that may train, and could not be judged.
        simulated: The lines of loops that move floats, and train nothing.
        trainers: The functions that led to a model's loop.
        patience: The seconds that the check may take. Up to about a third go to watching.
        is_cut_short: Whether a loop was left early, so that what follows may fail through that.
    """

    patience: float = 3
    is_cut_short = False
    obstacle: BaseException | None = None  # why a loop that changes floats was not traced
    passes = 0  # of all loops so far
    last_tick: float = 0  # set during a rerun, which is given up when it gets there
    _training: Loop | None = None  # a model's loop, while it runs
    _trained = -1  # when such a loop last ended
    _spent: float = 0  # the work of the runs that are no longer watched

    def __init__(self, loss: str | None, on_step: Callable[[LoopStep], None]) -> None:
        self.loss, self.on_step, self.checked = loss, on_step, Checked()
        self.runs: list[LoopRun] = []
        self.waiting: list[LoopRun] = []
        self.inside_steps: set[Spot] = set()
        self.lines_run = self.outside_steps = set[Spot]()
        self.doubted: set[Spot] = set()
        self.simulated: set[Line] = set()
        self.trainers: set[str] = set()
        self.loops = defaultdict[LoopKey, Loop](Loop)
        self._running: list[Loop] = []  # the outermost first
        self._watched: dict[LoopRun, int] = {}  # with the moment at which each was found
        self._outlines: list[Outline] = []

    @property
    def work(self) -> int:
        """The work of the program's loops and writes so far, without its arithmetic."""
        return self.passes * WORK_PER_PASS + Scratch.writes * WORK_PER_WRITE

    def outer_pass(self) -> int:
        """Which pass the outermost loop is in, or 0 outside any loop."""
        return self._running[0].passes if self._running else 0

    def measure_loop(self, key: LoopKey, items: Iterable) -> Iterable:
        self.loops[key].length = length_hint(items, self.loops[key].length)
        return items

    def begin_pass(self, key: LoopKey) -> bool:
        """Whether to leave the loop."""
        if self.last_tick:
            if tick() > self.last_tick:
                raise Interrupt(
                    f"is in a step of over {MAX_NODES:,} operations. Try fewer rows or units."
                )
            return False
        self.passes, loop = self.passes + 1, self.loops[key]
        if self._training not in (None, loop):
            return False
        loop.frame = sys._getframe(1)
        if loop.passes == 1 and loop.plots_seen < Absent.calls:
            loop.trial = None  # the next pass may be spared the data for a picture
        if loop.passes:
            self._end_pass(loop)
            if self._is_spent(loop):
                self.is_cut_short = True
                return True
        else:
            loop.line = Line(*key)
            self._enter(loop)
        loop.passes, loop.began = loop.passes + 1, self.work
        if loop.run:
            self._training, self.lines_run = loop, self.inside_steps
            if loop.run.passes in SAMPLED:
                self.lines_run = loop.run.step.note_sample(loop.frame)
        elif loop.tries < MAX_TRIES:
            loop.tries, loop.plots_seen = loop.tries + 1, Absent.calls
            with suppress(SyntaxError):  # it has `import *` or `await`, say
                loop.trial = self._step_of(loop)
        return False

    def end_loop(self, key: LoopKey) -> None:
        if self.last_tick or (loop := self.loops[key]) not in self._running:
            return
        loop.frame, error = sys._getframe(1), sys.exception()
        self._running.remove(loop)
        if not error:
            self._end_pass(loop)
        if loop.run:
            loop.run.look()
            self._training, self.lines_run, self._trained = None, self.outside_steps, self.work
        loop.length, loop.ended = loop.passes, self.work
        loop.passes, loop.repeats, loop.trial, loop.is_epochs = 0, 0, None, False
        if not self._running:
            for run in [*self._watched]:
                self._stop_watching(run, is_finished=not (error or _is_in_a_comprehension()))

    def _step_of(self, loop: Loop) -> LoopStep:
        return LoopStep(Body(loop.line, loop.frame), self)

    def _enter(self, loop: Loop) -> None:
        """A model's loop may be entered again for its next epoch, or for another model."""
        outer = next((x for x in self._running if x.began > loop.ended), None)
        self._running.append(loop)
        if not (run := loop.run) or (outer and outer.is_epochs):
            return
        step = self._step_of(loop)
        kept = [np.array_equal(x, run.latest[name], True) for name, x in run.weights_now().items()]
        if outer and all(kept) and step.codes() == run.step.codes():
            outer.is_epochs = run.is_resumed = True
            return
        if not run.is_over:
            if outer and not any(kept):
                run.restarted_by = outer.line
            self._stop_watching(run, is_finished=not any(kept))
        if len(self._outlines) < 2 or step.outline() not in self._outlines:
            loop.run, loop.tries = None, 0

    def _end_pass(self, loop: Loop) -> None:
        step, loop.trial = loop.trial, None
        if step:
            self._try(loop, step)
        if loop.lines_seen < len(self.outside_steps):  # it has run new code, which may move weights
            loop.lines_seen, loop.tries = len(self.outside_steps), min(loop.tries, MAX_TRIES - 2)
        if loop.run and not loop.run.is_over:
            self._watch(loop, loop.run)

    def _watch(self, loop: Loop, run: LoopRun) -> None:
        """Count a step of the real run, and see whether enough has been seen."""
        run.note_pass()
        if run.passes in run.history:
            run.planned = math.prod(x.length for x in {loop, *self._running})
        work = self._work_of(run)
        if work < WATCHED_WORK or run.passes <= MIN_PASSES:
            return
        if run in self.waiting:
            run.look()
            self._hand_over(run)
        if run.has_shown_enough(work, WATCHED_WORK * self.patience - self._spent):
            run.look()
            self._stop_watching(run, is_finished=run.passes == run.planned)

    def _work_of(self, run: LoopRun) -> float:
        return run.passes * run.pass_work + self.work - self._watched[run]

    def _is_spent(self, loop: Loop) -> bool:
        """Whether more passes would only repeat training that is no longer watched."""
        if loop.run:
            return loop.run.is_over
        if self._trained < loop.began or self._watched:
            return False
        loop.repeats += 1
        return loop.is_epochs or loop.repeats > MAX_REPEATS

    def _try(self, loop: Loop, step: LoopStep) -> None:
        """Run the pass that has just ended again, and see whether it is a model's step."""
        inner = [run for run in self.waiting if self._watched[run] >= loop.began]
        tries, loop.tries, lines = loop.tries, MAX_TRIES, set[Spot]()
        inner_nodes = sum(x.passes * (x.nodes + x.numbers / NUMBERS_PER_NODE) for x in inner)
        if self._trained >= loop.began and not 0 < inner_nodes < MAX_INNER_NODES:
            return
        if not step.can_run_again():
            self.doubted.update((loop.line.file, x.lineno) for x in step.body.loop.body)
            return
        # The tracer refuses what it cannot follow with a TypeError or a ValueError.
        attempt = Attempt(Interrupt, TypeError, ValueError, MemoryError, SyntaxError)
        with attempt, self.aside(step.snapshot, lines, MAX_NODES):
            has_weights = step.find_turn()
            if not all(step.contains(run.step) for run in inner):
                return
            if not has_weights:
                loop.tries, loop.idle_step = tries, step
                return
            if is_training(trace := step.trace(step.start)):
                self._found(loop, step, trace, inner)
                return
            self.simulated.update(*trace.run.watch.starts)
        self.obstacle = attempt.error or self.obstacle
        self.doubted |= lines

    def _found(self, loop: Loop, step: LoopStep, trace: Trace, parts: list[LoopRun]) -> None:
        """Begin to watch a model, in place of those that turn out to be only parts of its step."""
        for part in parts:
            part.is_over = True
            self.runs.remove(part)
            self.waiting.remove(part)
            del self._watched[part]
        run = loop.run = step.watched = WatchedRun(
            step, trace, lambda: step.body.catch_up(loop.frame)
        )
        self.runs.append(run)
        self.waiting.append(run)
        self._watched[run] = self.work
        self._outlines.append(step.outline())
        self.checked.lines.update(running_lines())
        self.trainers |= {x.f_code.co_name for x, _ in walk_stack(None) if is_users(x.f_globals)}
        for outer in {loop, *self._running}:
            self.checked.loops.add(outer.line)
            outer.repeats = 0

    def _hand_over(self, run: LoopRun) -> None:
        """Give a model's step to `on_step`."""
        self.waiting.remove(run)
        self.inside_steps.update(*(x.lines for x in run.step.samples))
        with self.aside(run.step.snapshot):
            self.on_step(run.step)

    def _stop_watching(self, run: LoopRun, is_finished: bool) -> None:
        self._spent += self._work_of(run)
        del self._watched[run]
        run.is_over, run.is_finished = True, is_finished
        if run in self.waiting:
            self._hand_over(run)
        elif run.on_end:
            with self.aside(run.step.snapshot):
                run.on_end()

    @contextmanager
    def aside(
        self,
        snapshot: Snapshot | None = None,
        lines: set[Spot] | None = None,
        nodes: float = math.inf,
    ) -> Iterator[None]:
        """Run the learner's code again without disturbing the real run.

        Args:
            snapshot: What the code may change, beside the random generators.
            lines: Gets the lines that run.
            nodes: After this many operations, the code is interrupted.
        """
        now, before = (snapshot or Snapshot({})).again(), (self.last_tick, self.lines_run)
        self.last_tick, self.lines_run = tick() + nodes, set() if lines is None else lines
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            now.restore()
            self.last_tick, self.lines_run = before


def _is_in_a_comprehension() -> bool:
    """Such a loop does not report, so `[train() for _ in range(9)]` may go on at any time."""
    callers = running_lines()[1:]
    return any(Source.of(x.file).found(x.number, (ast.ListComp, ast.GeneratorExp)) for x in callers)
