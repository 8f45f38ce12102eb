"""One experiment on a learner's autograd class: its backward pass against its own forward pass."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FrameType

import numpy as np

from ...arrays import Array
from ...arrays.differences import central_differences
from ...usercode.following import following
from ...usercode.lines import Line, is_users

# Both are large enough for an engine that computes in single precision.
STEP, TOLERANCE = 2**-9, 4e-3
# How an engine refuses an operand. That of an installed package is not among the learner's code.
REFUSALS = (TypeError, ValueError, ArithmeticError, AttributeError, AssertionError, RuntimeError)


def numbers_held_by(x: object) -> Array:
    """A copy of the numbers in one of the engine's values, or in a `.grad`, which may be None."""
    inner = x.data if hasattr(x, "backward") else x  # type: ignore[attr-defined]
    return np.array(0 if inner is None else inner, float)


def agree(found: Array, expected: Array) -> bool:
    """Whether a gradient is right. A lone number may stand for an array that is full of it."""
    limit = TOLERANCE * (abs(expected).max() + 0.1)
    return found.size in (1, expected.size) and np.allclose(found.flat, expected.flat, 0, limit)


def globals_of(cls: type) -> dict[str, object]:
    """The variables of the file that defines the class."""
    return inspect.unwrap(cls.backward).__globals__  # type: ignore[attr-defined]


def work_out(cls: type, text: str, values: dict[str, Array]) -> tuple:
    """Work out an expression of ours on the class. Returns the result and the operands."""
    parameters = inspect.signature(cls).parameters.values()
    options = {x.name: True for x in parameters if "grad" in x.name and x.default is False}
    operands = {n: cls(x.copy() if x.ndim else float(x), **options) for n, x in values.items()}
    return eval(text, globals_of(cls), operands), operands


def forward(cls: type, text: str, values: dict[str, Array]) -> Array:
    """The numbers of the result. It raises an error if they are not fit to differentiate."""
    result = work_out(cls, text, values)[0]
    if not isinstance(result, cls):
        raise TypeError
    return np.asarray_chkfinite(numbers_held_by(result))


@dataclass(eq=False)
class Probe:
    """An expression such as "(x + y) * c", with the central differences of x and y in `expected`.

    Attributes:
        cls: The learner's class.
        method: The name of the method that the expression tests.
        call: The part of the expression that calls that method, such as "x + y".
        kind: The kind of fault that the expression is made to show.
        text: The whole expression.
        values: The numbers of the operands.
    """

    cls: type
    method: str
    call: str
    kind: str
    text: str
    values: dict[str, Array]

    def __post_init__(self) -> None:
        self.expected = {name: self._true_gradient(name) for name in "xy"}

    def _true_gradient(self, name: str) -> Array:
        # A reflected method may mix up its operands, so `3 - y` must act as `cls(3) - y` does.
        text = re.sub(r"3(?= [-/] y)", "three", self.text)
        return central_differences(
            lambda x: forward(self.cls, text, self.values | {name: x}).sum(),
            self.values[name],
            STEP,
        )

    def is_on_a_kink(self) -> bool:
        """Whether its failure proves nothing, as it does not happen again close by."""
        nearby = replace(self, values=self.values | {"x": self.values["x"] + 4 * STEP})
        nearby.backpropagate()
        return not nearby.wrong

    def backpropagate(self, watched: str = "") -> None:
        """Run both of the engine's passes.

        This sets `found`, its gradients, and `wrong`, the operands whose gradients are wrong.
        `lines` has each line that ran, with the name of its function. `writer` is the last line
        that changed the gradient of the `watched` operand.
        """
        self.lines: dict[Line, str] = {}
        operands: dict = {}
        total = 0
        line = self.writer = Line("", 0)

        def note(frame: FrameType, event: str, argument: object) -> Callable | None:
            nonlocal line, total
            if watched in operands and total != (
                now := numbers_held_by(operands[watched].grad).sum()
            ):
                total, self.writer = now, line
            is_theirs = is_users(frame.f_globals) or frame.f_globals is globals_of(self.cls)
            if is_theirs and frame.f_code.co_name != "<module>":  # which is our own expression
                line = Line(frame.f_code.co_filename, frame.f_lineno)
                self.lines[line] = frame.f_code.co_qualname.partition(".<")[0]
                return note
            return None

        with following(note):
            result, operands = work_out(self.cls, self.text, self.values)
            result.backward()
        self.found = {name: numbers_held_by(operands[name].grad) for name in "xy"}
        self.has_gradient = any(map(np.any, self.found.values()))
        self.wrong = [name for name in "xy" if not agree(self.found[name], self.expected[name])]
