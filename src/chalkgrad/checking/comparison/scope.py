"""The learner's variables at the moment of a suspect statement, and the chain rule in them."""

import ast
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import product
from numbers import Real
from traceback import walk_stack
from types import FrameType

import numpy as np

from ...arrays import Array, Node, Tensor, ancestors, numbers_in
from ...record import python_formula
from ...tracing.watch import Variable, mirror_of
from ...tracing.weights import Point
from ...usercode.attempts import Attempt
from ...usercode.following import Listener, following
from ...usercode.lines import is_users
from ..reading.source import parts_of, tree_of
from ..reading.syntax import last_name, literals_in, names_called
from .matching import Sample, multiple_of
from .suspects import Suspect

MAX_SPELLINGS = 300
MAX_LETTERS = 80  # in a formula
_ITEMS = ["{}[{}]", "{}[{} - 1]", "{}[{} + 1]", "{}[-{}]"]
_CONSTANTS = ["len({})", "{}", "{}.shape[1]", "{}.size"]

Filter = Callable[[Array], object]


class _Arrived(BaseException):
    """Ends a run. It is not an Exception, which the learner's code might catch."""


class Scope:
    """Evaluates expressions just before a suspect statement makes its mistake.

    Attributes:
        passes: How often the statement has begun by then.
    """

    def __init__(self, suspect: Suspect) -> None:
        self.suspect, backward = suspect, suspect.value.backward
        self.backward, self.truth = backward, backward.truth
        self.line, self.statement = suspect.statement
        self.source = backward.statements.source_of(self.line.file)
        starts = backward.statements.starts[self.line]
        self.passes = sum(x < suspect.effect.node.order for x in starts)

    def evaluate(self, texts: Iterable[str], keeps: Filter = np.size) -> dict[str, Sample]:
        """The numbers of each expression that has any. To save memory, `keeps` picks among them."""
        here = self._values_at(self.backward.trace.point, texts, keeps)
        there = self._values_at(self.truth.moved_point, here, np.size)
        return {text: (here[text], x) for text, x in there.items()}

    def _values_at(self, point: Point, texts: Iterable[str], keeps: Filter) -> dict[str, Array]:
        values, earlier_passes = {}, iter(range(1, self.passes))

        def on_event(frame: FrameType, event: str, _: object) -> Listener:
            code, outside = frame.f_code, frame.f_globals
            is_there = event == "line" and (code.co_filename, frame.f_lineno) == self.line
            if not is_there or code.co_name.endswith(("comp>", "expr>")) or next(earlier_passes, 0):
                return on_event
            plain = {name: x for name, x in outside.items() if not isinstance(x, np.ndarray)}
            # Code that uses no global array should stay so.
            uses_arrays = (outside.keys() - plain).intersection(code.co_names)
            variables = (outside if uses_arrays else plain) | frame.f_locals
            running = {x.f_code.co_name for x, _ in walk_stack(frame) if is_users(x.f_globals)}
            for text in texts:
                with Attempt(SyntaxError, TypeError, ValueError):
                    if names_called(tree_of(text)) & running:
                        continue  # as `train(slope=...)` does, which would start all over again
                    x = mirror_of.get()(eval(f"({text}\n)", variables))
                    has_numbers = isinstance(x, Tensor | np.ndarray | Real | list)
                    if has_numbers and keeps(numbers := numbers_in(x)):
                        values[text] = numbers
            raise _Arrived

        with suppress(_Arrived), Attempt(), following(on_event, alone=True):
            self.backward.claim.run(point)
        return values

    @cached_property
    def variables(self) -> dict[str, Sample]:
        """Each way in which the file names some numbers that are in sight, the nearest first."""
        text_of = self.source.text_of
        paths = [x for x in self.source.nodes if last_name(x) and not names_called(x)]
        paths.sort(key=lambda x: abs(x.lineno - self.line.number + 0.1))
        texts = [text_of(x) for x in paths if last_name(x) != "T" or isinstance(x, ast.Name)]
        # What is needed may be an item or attribute that the file never spells out, as `zs[-k]`.
        for own, other in product(parts_of(self.statement, ast.expr), paths):
            match own, other:
                case ast.Subscript(_, index), ast.Subscript(whole):
                    for counter, form in product(parts_of(index, ast.Name), _ITEMS):
                        texts.append(form.format(ast.unparse(whole), counter.id))
                case ast.Attribute(ast.Name(owner)), ast.Attribute(_, name) if name != "T":
                    texts.append(f"{owner}.{name}")
        texts = [*dict.fromkeys(texts)][:MAX_SPELLINGS]
        return self.evaluate(texts, lambda x: 0 < x.size <= self.backward.largest)

    @cached_property
    def constants(self) -> dict[str, Array]:
        """The single numbers and sizes that no weight changes, those of the data first."""
        names = sorted(self.variables, key=lambda x: not np.array_equal(*self.variables[x]))  # type: ignore[arg-type]
        texts = (form.format(x) for form in _CONSTANTS for x in names if "[" not in x)
        found = self.evaluate(texts, lambda x: not x.ndim and x not in (0, 1, 2))
        return {text: here for text, (here, there) in found.items() if here == there}

    @cached_property
    def formula(self) -> tuple[str, float]:
        """Python for a multiple of what the suspect should give, and which multiple; or "", 0."""
        needed = self.suspect.needed
        if not needed or needed.kind == "value":
            return "", 0
        named = [Variable(text, sample[0]) for text, sample in self.variables.items()]
        by_factor: dict[float, dict[Node, str]] = {}  # the learner's gradients that come before it
        for text, sample in self.variables.items():
            for true in self.truth.matches(sample):
                if true.piece or sample[0].shape != true.node.shape:
                    continue
                if true.kind == "value" and np.isclose(true.factor, 1):
                    named.append(Variable(text, true.node))
                elif true.kind == "gradient" and needed.node in ancestors(*true.node.inputs):
                    by_factor.setdefault(round(true.factor, 6), {}).setdefault(true.node, text)
        starts = [{needed.of: "1"}] if needed.of else [*by_factor.values()]
        if not self.backward.has_plain_target:
            starts.append({})
        codes = (python_formula(self.truth.record, needed.node, known, named) for known in starts)
        forms = [form for code in filter(None, codes) for form in self._spellings(code)]
        # Each is run, to be sure of it. A number that comes from the data would teach nothing.
        usual = {0, 1, 2, 0.5, None, *literals_in(self.source.tree)}
        short = (x for x in forms if len(x) <= MAX_LETTERS and literals_in(tree_of(x)) <= usual)
        for text, sample in self.evaluate(short).items():
            if factor := multiple_of(sample, needed.sample):
                return text, factor
        return "", 0

    def _spellings(self, code: str) -> list[str]:
        """A formula with names for its constant factors, so that it holds for other data too.

        The second spelling is for a learner who has no function called `sigmoid`.
        """
        names = {float(x): ast.Name(text) for text, x in reversed(self.constants.items())}
        for x in parts_of(tree := tree_of(code), ast.BinOp):
            if isinstance(x.op, ast.Mult | ast.Div):
                x.left, x.right = (names.get(getattr(y, "value", 0), y) for y in (x.left, x.right))
        code = ast.unparse(tree)
        return [code, re.sub(r"\bsigmoid\((\w+)\)", r"(1 / (1 + np.exp(-\1)))", code)]
