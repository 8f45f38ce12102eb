"""The claim that one pass of a loop in a file is a training step."""

import ast
import builtins
import inspect
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from itertools import chain
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ...arrays import Array, Node, tensor_of
from ...tracing.loss import one_number
from ...tracing.tracer import Tracer
from ...tracing.watch import Variable
from ...tracing.weights import Point
from ...usercode.attempts import Attempt
from ...usercode.reach import Place, Snapshot, names_in
from ..claims.claim import Trace
from ..claims.step import Step
from ..reading.source import Source
from ..reading.syntax import counters_of, takes_samples
from .body import Body
from .checked import Checked
from .flow import values_read
from .measuring import formulas_beside, statements_under_ifs
from .reporting import Interrupt, Spot
from .watching import WatchedRun

if TYPE_CHECKING:
    from .script import Script

DIGITS = 13  # of a move. Any further ones are rounding errors
MAX_MEASURING_NODES = 5_000  # of the code under the loop's `if`s

Outline = set[tuple[str, object]]


class LaterPass(NamedTuple):
    """A pass of the real run: the values of the loop's own variables, and the lines that it ran."""

    values: dict[str, object]
    lines: set[Spot]


class LoopStep(Step):
    """One pass of a loop, from the state that the program is in now.

    Attributes:
        samples: Some later passes of the real run.
        checked: It notes each trace.
        given_loss: `--loss`, which reads the variables that the pass has left.
        watched: What has been seen of the real run, if the loop is a model's.
    """

    watched: "WatchedRun[LoopStep]"
    _measuring: Sequence[FunctionType] = ()

    def __init__(self, body: Body, script: "Script") -> None:
        self.body, self.script, self.checked = body, script, Checked()
        self.takes_samples = takes_samples(body.loop)
        self.samples: list[LaterPass] = []
        self.given_loss: FunctionType | None = None
        if script.loss:
            [statement] = ast.parse(f"return ({script.loss}\n)").body
            self.given_loss = body.function_of(statement, file="--loss")
        super().__init__(body.function, body.holders() | {"--loss": self.given_loss})

    def can_run_again(self) -> bool:
        """Nothing can put a generator or an np.nditer back where it was."""
        has_nditer = any(type(x) is np.nditer for _, x in self.snapshot.places)
        return not (has_nditer or inspect.isgeneratorfunction(self.function))

    def codes(self) -> set[CodeType]:
        """The code of each function that it can reach."""
        return {function.__code__ for function in self.snapshot.functions}

    def outline(self) -> Outline:
        """What could give two models of one loop different gradients, beyond plain numbers."""
        return {(place.name, _kind_of(x, place)) for place, x in self.snapshot.places}

    def find_turn(self) -> bool:
        """Find the weights, and return whether there are any.

        If the forward pass comes after the update, the pass is made to begin there.
        """
        body = self.body
        for turn in [0, *reversed(range(len(body.loop.body)))]:
            body.turn = turn
            body.load(body.source)
            if (self.find_weights() or not turn) and not self.reads_its_past:
                break
        return bool(self.weights)

    def contains(self, inner: "LoopStep") -> bool:
        """Whether it is one update, of which a loop inside it makes only a part.

        That loop trains fewer numbers, or leaves some alone, as a loop over their indices does.
        """
        size, inner_size = (sum(map(np.size, x.start.values())) for x in (self, inner))
        return not self.is_repeated and (
            size > inner_size or not inner._moves().round(DIGITS).all()
        )

    def _moves(self) -> Array:
        """How far each number of the weights moves, near the start."""
        point = {name: x + 0.01 for name, x in self.start.items()}
        moves = [x - point[name] for name, x in self.run(point).items()]
        return np.concatenate(moves, axis=None)

    def note_sample(self, frame: FrameType) -> set[Spot]:
        """Note a pass that is about to begin, and return the set in which to put its lines."""
        names = counters_of(self.body.loop) if isinstance(self.body.loop, ast.For) else []
        self.samples.append(
            LaterPass({n: x for n, x in frame.f_locals.items() if n in names}, set())
        )
        return self.samples[-1].lines

    def on_sample(self, sample: LaterPass) -> Self:
        """The same step, on the data of a later pass."""
        other = copy(self)
        self.snapshot.restore()
        with self.snapshot.borrowed():
            self.body.assign(sample.values)
            other.snapshot = Snapshot(self.snapshot.roots)
        return other

    def on_best_sample(self) -> Self:
        """The same step, on the sample that gives the most varied moves. XOR's (0, 0) gives few."""

        def variety(step: LoopStep) -> tuple[int, int]:
            with Attempt(TypeError, ValueError):
                moves = abs(step._moves()).round(DIGITS)
                return np.unique(moves).size, int(np.count_nonzero(moves))
            return 0, 0

        steps = chain([self], map(self.on_sample, self.samples))
        most_varied, best = max(((variety(x), x) for x in steps), key=lambda pair: pair[0])
        # Under a rate that starts from 0, the first steps move nothing.
        return best if most_varied > (1, 0) else best._with_latest_settings() or best

    def _with_latest_settings(self) -> Self | None:
        """The same step with the settings that the real run has reached, if any has changed."""
        # A counter that is only an index picks the data, and other samples are tried anyway.
        indices = set(counters_of(self.body.loop)) - values_read(*self.body.loop.body)
        self.snapshot.restore()
        changed = {
            place: x
            for place, x in self.watched.settings.items()
            if place.name not in indices and place.get() != x
        }

        def assign() -> None:
            for place, x in changed.items():
                place.set(x)

        return self.after(assign) if changed else None

    def late_pass(self) -> Self | None:
        late = self._with_latest_settings()
        with Attempt(TypeError, ValueError):
            if late and not _have_one_direction(self._moves(), late._moves()):
                return late
        return None

    def _advance(self) -> None:
        """Go on to the sample that runs the most unchecked lines, or else the most different."""

        def novelty(sample: LaterPass) -> tuple[int, int]:
            changed = [str(x) != str(self.body.place_of(n).get()) for n, x in sample.values.items()]
            return len(sample.lines - self.checked.lines), sum(changed)

        super()._advance()
        if self.samples:
            self.body.assign(max(reversed(self.samples), key=novelty).values)

    def trace(self, point: Point) -> Trace:
        with self.script.aside(lines=(lines := set[Spot]())):
            trace = replace(super().trace(point), has_samples=self.takes_samples)
        self.checked.note_trace(trace, lines)
        return trace

    def prepare_for_verdict(self, syntax: dict[ast.AST, str]) -> None:
        """From now on its traces count as checked, and the code beside it may give the loss."""
        self.checked, self.formulas = self.script.checked, formulas_beside(self.body.line, syntax)
        self._measuring = [*map(self.body.function_of, statements_under_ifs(self.body.loop))]

    def _measure(self, tracer: Tracer) -> Node | None:
        if self.given_loss:
            return _evaluated(self.given_loss, tracer.variables + tracer.variables_now())
        with self.script.aside(nodes=MAX_MEASURING_NODES), tracer.watch:
            for function in self._measuring:
                with Attempt(Interrupt, SystemExit):  # it runs out of its turn, and on Tensors
                    function()
        return None

    @contextmanager
    def edited(self, source: Source) -> Iterator[None]:
        """A context in which the loop's body is that of another version of its file."""
        code = self.function.__code__
        try:
            if source.file == self.body.line.file:
                self.body.load(source)
            yield
        finally:
            self.function.__code__ = code


def _have_one_direction(first: Array, late: Array) -> bool:
    """Whether the late moves are the first ones under another rate, which may be 0."""
    rate = max(0, np.vdot(first, late) / np.vdot(first, first))
    return np.allclose(late, rate * first, 1e-6, 10.0**-DIGITS)


def _kind_of(value: object, place: Place) -> object:
    if isinstance(value, FunctionType | np.ufunc):
        return getattr(value, "__code__", value)
    if isinstance(value, np.ndarray):
        return tuple(np.minimum(value.shape, 2))
    # A setting of 0 or 1, such as a penalty's strength, may hide a term.
    is_setting = isinstance(value, str) or (isinstance(value, int | float) and value in (0, 1))
    return value if is_setting and not re.search(r"\[\d", place.name) else None


def _evaluated(loss: FunctionType, variables: list[Variable]) -> Node:
    """`--loss`. Names that the loop lacks are those of the functions that it has called."""
    scope = loss.__globals__
    missing = set(names_in(loss.__code__)) - scope.keys() - vars(builtins).keys()
    for name, value, *_ in variables:
        if name in missing:
            scope[name] = tensor_of(value) if isinstance(value, Node) else value
    return one_number(loss())
