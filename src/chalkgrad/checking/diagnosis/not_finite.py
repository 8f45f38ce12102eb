"""Where an infinity or a NaN came from.

NumPy reports each overflow and invalid value as it happens. Most are harmless, as is the infinity
in `1 / (1 + np.exp(1000))`, so each is followed through the expressions that use it.
"""

import ast
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import takewhile
from traceback import walk_stack
from types import CodeType
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...record.printing import listed
from ...tracing.weights import weights_in
from ...usercode.lines import is_users
from ..findings import finding
from ..reading.source import enclosing
from ..report import Finding, Report
from ..running.flow import later_mentions
from ..running.watching import WatchedRun
from .network import span
from .operation import Operation

MAX_OPERATIONS = 30  # that are followed, in one program
MAX_VARIABLES = 3  # through which one value is followed
MAX_USES = 4  # of each of those variables
_DIVISIONS = ("Div", "divide")
_LOGARITHMS = ("log", "log2", "log10")


class Origin(NamedTuple):
    """An operation that made an infinity or a NaN from finite numbers."""

    operation: Operation
    message: str
    step: int  # 0 outside any loop
    run: WatchedRun | None  # None if no model had been found yet, as in its first step
    is_in_a_loss: bool


class FloatErrors:
    """The infinities and NaNs of one program.

    Args:
        runs: The runs that are watched. The list may grow.
        outer_pass: Says which pass of a loop is running, for as long as there is no run.
    """

    def __init__(self, runs: Sequence[WatchedRun], outer_pass: Callable[[], int] = int) -> None:
        self.runs, self.outer_pass = runs, outer_pass
        self.origins: list[Origin] = []
        self._seen: set[tuple[CodeType, int, int]] = set()

    def listening(self) -> AbstractContextManager[None]:
        """A context in which NumPy's errors are noted."""
        return np.errstate(all="call", under="ignore", call=self._hear)

    def _hear(self, kind: str, flags: int) -> None:
        frames = (frame for frame, _ in walk_stack(sys._getframe(1)))
        frame = next(x for x in frames if not x.f_globals.get("__name__", "").startswith("numpy"))
        site = frame.f_code, frame.f_lasti, frame.f_back.f_lineno if frame.f_back else 0
        if site in self._seen or len(self._seen) > MAX_OPERATIONS or not is_users(frame.f_globals):
            return
        self._seen.add(site)
        if operation := Operation.at(frame, frame.f_lasti):
            self._follow(operation, "is NaN" if kind == "invalid value" else "is infinite")

    def _follow(self, operation: Operation, result: str) -> None:
        node, operands = operation.node, operation.operands()
        finite = [(text, x) for text, x in operands if np.isfinite(x).all()]
        if isinstance(node, ast.AugAssign):  # its target already holds the result
            node = node.target
        elif not operands or len(finite) < len(operands):
            return
        if ends := _ends_of(node, operation, MAX_VARIABLES):
            # A loss is an array that is reduced to one number, or a logarithm in a loop.
            is_reduced = any(x.size > 1 for _, x in finite) and any(x.size == 1 for x in ends)
            self._add(operation, finite, result, is_reduced)

    def note_crash(self, error: BaseException, operation: Operation) -> None:
        """Python's own floats raise an error where NumPy's become infinite."""
        is_domain_error = isinstance(error, ValueError) and operation.name in (*_LOGARITHMS, "sqrt")
        is_overflow = isinstance(error, OverflowError | FloatingPointError)
        if (is_domain_error or is_overflow) and (operands := operation.operands()):
            self._add(operation, operands, "has no finite value", is_in_a_loss=True)

    def _add(
        self,
        operation: Operation,
        operands: list[tuple[str, Array]],
        result: str,
        is_in_a_loss: bool,
    ) -> None:
        if run := self.runs[-1] if self.runs else None:
            step, run.is_alarmed = run.passes + (not run.is_finished), True
            when = f"In step {step:,}, "
        else:  # it is not known yet whether any loop trains
            step = self.outer_pass()
            when = f"In pass {step:,} of the loop, " if step else ""
        spans = [f"`{text}` {span(x)}" for text, x in operands]
        because = f", as {listed(spans)}" if spans else ""
        cure = _cure(operation.name, is_negative=any(x.min() < 0 for _, x in operands))
        message = f"{when}`{ast.unparse(operation.node)}` {result}{because}. {cure}"
        is_in_a_loss |= operation.name in _LOGARITHMS and step > 0
        self.origins.append(Origin(operation, message, step, run, is_in_a_loss))

    def add_to(self, report: Report) -> None:
        """Add the finding on an infinity or a NaN. Only a rate that causes it comes before it."""
        found = [self._finding(x, report) for x in self.origins if self._has_done_harm(x)]
        if not report.training:
            found += filter(None, map(_on_spoiled_weights, self.runs))
        findings = found[:1] + report.training
        report.training = sorted(findings, key=lambda x: x.kind != "rate-too-large")

    def _has_done_harm(self, origin: Origin) -> bool:
        """Whether it has reached a loss or the weights. A 0 / 0 is more often in a mere score."""
        is_a_division = origin.operation.name in _DIVISIONS
        if origin.is_in_a_loss and not is_a_division and (origin.step or not self.runs):
            return True
        if not self.runs or not (spoiled := (origin.run or self.runs[0]).first_spoiled()):
            return False
        is_in_the_data = not origin.run and bool(_spoiled_data(self.runs[0]))
        return spoiled == origin.step or is_in_the_data

    def _finding(self, origin: Origin, report: Report) -> Finding:
        sentences = [origin.message]
        if self.runs and origin.operation.name not in _DIVISIONS:
            advice = (origin.run or self.runs[0]).input_advice
            if not any(advice in x.message for x in report.training):
                sentences.append(advice)
        if origin.run and not report.ok:
            sentences.append("But check the gradient first, as a wrong one can cause this too.")
        return finding("not-finite", None, origin.operation.line, " ".join(filter(None, sentences)))


def _on_spoiled_weights(run: WatchedRun) -> Finding | None:
    """No operation is to blame for missing data, and Python's `*` overflows without a sign."""
    if not (step := run.first_spoiled()):
        return None
    message = f"By step {step:,}, the weights hold a NaN or an infinity."
    if data := _spoiled_data(run):
        message += f" It was in {listed(data)} from the start. Drop or fill in the missing values."
    return Finding("not-finite", None, [], message)


def _spoiled_data(run: WatchedRun) -> list[str]:
    """The names of the data that hold a NaN or an infinity."""
    floats = weights_in(run.step.snapshot.places).items()
    return [n for n, x in floats if n in run.step.unmoved and not np.isfinite(x.value).all()]


def _ends_of(node: ast.AST, operation: Operation, variables: int) -> list[Array]:
    """The values in which an infinity or a NaN ends up. If it is absorbed, there are none."""
    values = []
    for expression in [node, *enclosing(node, ast.expr)]:
        if (value := operation.value_of(expression)) is not None:
            if np.isfinite(value).all():
                return []
            values.append(value)
    match statement := next(enclosing(node, ast.stmt)):
        case ast.Assign([ast.Name(name)]) if variables and values and values[-1].size > 1:
            if uses := [*takewhile(_leaves_it_alone, later_mentions(name, statement)[:MAX_USES])]:
                operation.variables[name] = values[-1]
                return [end for use in uses for end in _ends_of(use, operation, variables - 1)]
    return values[-1:]


def _leaves_it_alone(variable: ast.Name) -> bool:
    """Whether neither the variable nor an item of it is set here."""
    contexts = (getattr(x, "ctx", None) for x in (variable, next(enclosing(variable, ast.AST))))
    return not any(isinstance(x, ast.Store) for x in contexts)


def _cure(name: str, is_negative: bool) -> str:
    if name in (*_LOGARITHMS, "sqrt") and is_negative:
        return f"The input of {name} must not be negative."
    if name in _LOGARITHMS:
        return (
            "The logarithm of 0 is -inf, and a probability can round to exactly 0 or 1. Compute "
            "the loss from the logits z, as in `np.logaddexp(0, z) - y * z`, or clip the "
            "probability."
        )
    if name == "exp":
        return (
            "In a softmax, subtract the maximum before exp. Elsewhere, use a form that stays "
            "finite, such as `1 / (1 + np.exp(-z))`, `np.tanh(z)` or `np.logaddexp(0, z)`."
        )
    if name in _DIVISIONS:
        return "Keep the divisor away from 0, by cancelling it or by adding 1e-8 to it."
    return "The numbers have grown without bound. Lower the rate, or standardise the inputs."
