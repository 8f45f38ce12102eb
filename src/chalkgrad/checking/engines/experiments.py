"""Which expressions to try on a learner's autograd class."""

import inspect
import re
from collections.abc import Iterator
from itertools import product
from types import CodeType, FunctionType
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Shape
from ...usercode.attempts import Attempt
from .probe import REFUSALS, Probe, forward, globals_of

OPERATORS = {"add": "+", "mul": "*", "sub": "-", "truediv": "/", "pow": "**", "matmul": "@"}
ARGUMENTS = dict.fromkeys([*OPERATORS, "div", "dot", "maximum", "minimum"], "y") | {"pow": "3"}
SPECIAL_METHODS = {"__neg__": "-x", "__abs__": "abs(x)", "__getitem__": "x[1]", "T": "x.T"}
OPERATIONS = "lu$|^(soft|log_?[\\ds]|square|swish|transpose|(abs|cos|sqrt|mean|max|min)$)"
OTHERS = "^_|back|grad|detach|copy|clone"
NUMBERS = [0.6, 1.4, 1.7, 0.4, 0.9, 1.2, 0.5]  # away from the kinks of activations
SIZES = [
    0.1,
    0.7,
    1.1,
    2.2,
    3.2,
    5.2,
    7.2,
    12.2,
]  # between the kinks of ReLU6, hard swish and so on
BROADCASTS = [((2, 3), (3,)), ((2, 1), (1, 3))]  # an axis is added, or one is stretched

# What a textbook sends to x, and to y, when the upstream gradient is g. A rule is quoted only if
# it fits the class's own forward pass.
RULES = {
    "add": "g; g",
    "sub": "g; -g",
    "mul": "g * y; g * x",
    "div": "g / y; -g * x / y**2",
    "pow": "g * y * x**(y - 1); g * out * log(x)",
    "matmul": "g @ y.T; x.T @ g",
    "dot": "g @ y.T; x.T @ g",
    "exp": "g * out",
    "log": "g / x",
    "sin": "g * cos(x)",
    "tanh": "g * (1 - out**2)",
    "sigmoid": "g * out * (1 - out)",
    "relu": "g * (x > 0)",
    "softmax": "out * (g - sum(g * out, axis=-1, keepdims=True))",
    "sum": "g",
}

# Each asks more of a call {0} than the one before, so the first to fail names the kind of fault.
# In {1}, x is both operands.
STAGES = {
    "{0}": "wrong-rule",
    "({0}) * c": "upstream-gradient",
    "({0}) * ({0})": "overwritten",
    "({1}) * ({0})": "overwritten",
}
# A traversal that is depth-first or breadth-first, and not topological, fails one of these.
SHARED_VALUES = ["(h := x * y) * h", "(h := x * y) * (h * c * c)", "(h := x * y) * c * c * h"]


class Case(NamedTuple):
    """A call of one method, on operands of these shapes, and the stages to put it through."""

    method: str
    call: str
    shapes: tuple[Shape, Shape]
    stages: dict[str, str]

    @property
    def label(self) -> str:
        return self.call if self.shapes not in BROADCASTS else f"{self.call} with broadcasting"


def usual_shapes(cls: type) -> list[Shape]:
    """A square matrix lets a missing transpose run, so that its error can be measured."""
    holds_arrays = any(re.fullmatch("_*matmul_*|dot|sum|mean", name) for name in dir(cls))
    return [(2, 2), (2, 3)] if holds_arrays else [()]


def _calls(cls: type) -> Iterator[tuple[str, str]]:
    """Each way to call each operation, with the name of its method."""
    for stem, sign in OPERATORS.items():
        if hasattr(cls, name := f"__{stem}__"):
            yield name, f"x {sign} y"
            if sign != "@":
                yield from [(name, f"x {sign} 3"), (f"__r{stem}__", f"3 {sign} y")]
    yield from (pair for pair in SPECIAL_METHODS.items() if hasattr(cls, pair[0]))
    methods, functions = _code_of(dict(inspect.getmembers(cls))), _code_of(globals_of(cls))
    # A function that makes no node may draw, save or train, so it is not called.
    makers = {cls.__name__, "__class__", "type"}
    makers |= {name for name, code in (methods | functions).items() if makers & set(code.co_names)}
    for form, members in [("x.{}({})", methods), ("{}(x, {})", functions)]:
        for name, code in members.items():
            has_rule = members is methods or code.co_cellvars
            is_operation = (has_rule and makers & set(code.co_names)) or name in RULES
            if (is_operation or re.search(OPERATIONS, name)) and not re.search(OTHERS, name):
                yield name, form.format(name, ARGUMENTS.get(name, "")).replace(", )", ")")
                for keyword, axis in product({"axis", "dim"} & set(code.co_varnames), (0, 1)):
                    yield name, form.format(name, f"{keyword}={axis}")


def _code_of(members: dict[str, object]) -> dict[str, CodeType]:
    return {name: x.__code__ for name, x in members.items() if isinstance(x, FunctionType)}


def _cases(cls: type) -> Iterator[Case]:
    shapes = usual_shapes(cls)
    for name, call in _calls(cls):
        is_product = re.search("matmul|dot", name)
        for shape in shapes:
            yield Case(name, call, (shape, shape[::-1] if is_product else shape), STAGES)
        if shapes[0] and not is_product and re.search(r"\bx\b.*\by\b", call):
            yield from (Case(name, call, pair, {"{0}": "broadcasting"}) for pair in BROADCASTS)
    traversals = dict.fromkeys(SHARED_VALUES, "topological-order")
    yield Case("backward", "x", (shapes[0], shapes[0]), traversals)


def _points(case: Case) -> Iterator[tuple[Array, dict[str, str]]]:
    """Each value of x, with its stages. The rule alone is also tried beyond every usual kink."""
    shape = case.shapes[0]
    yield np.resize(NUMBERS, shape), case.stages
    signs = [1] if re.search("log|sqrt", case.method) else [1, -1]  # a logarithm has no other side
    if -1 in signs:
        yield np.resize(NUMBERS[1:], shape) * np.resize([-1, 1], shape), case.stages
    if case.call.endswith(("()", "(x)")) and shape != (2, 3):  # a function of x alone
        for size, sign in product(SIZES, signs):
            yield sign * (size + np.resize(NUMBERS, shape) / 10), {"{0}": "wrong-rule"}


class Experiments:
    """All the experiments on one class, which are run at once.

    Attributes:
        probes: Those that ran.
        is_accepted: For each call, whether the class's forward pass took it.
        crashes: For each method that has failed to run, its call and what it raised.
    """

    def __init__(self, cls: type) -> None:
        self.cls = cls
        # `backward` may ask for one number.
        endings = [f"({{}}).{name}()" for name in ("sum", "mean") if hasattr(cls, name)]
        self.ending = endings[0] if endings else "{}"
        self.probes: list[Probe] = []
        self.is_accepted: dict[str, bool] = {}
        self.crashes: dict[str, tuple[str, str]] = {}
        for case in _cases(cls):
            self.is_accepted.setdefault(case.label, False)
            for x, stages in _points(case):
                with Attempt(*REFUSALS) as attempt:
                    self._try(case, x, stages)
                if isinstance(attempt.error, NameError):  # a slip, where others may be refusals
                    self.crashes[case.method] = case.label, f"raises {attempt.error!r:.200}"

    def _try(self, case: Case, x: Array, stages: dict[str, str]) -> None:
        """The stages at one point, up to the first that fails."""
        shape = case.shapes[1]
        values = {"x": x, "y": np.resize(NUMBERS[2:], shape), "three": np.full(shape, 3.0)}
        result = forward(self.cls, case.call, values)
        if (result != forward(self.cls, case.call, values)).any():  # it is random, as dropout is
            return
        values["c"] = np.resize(NUMBERS[3:], result.shape)
        times = "*" if hasattr(self.cls, "__mul__") else "+"
        for template, kind in stages.items():
            text = template.replace("*", times).format(case.call, re.sub(r"\by\b", "x", case.call))
            probe = Probe(self.cls, case.method, case.call, kind, self.ending.format(text), values)
            self.is_accepted[case.label] = True
            with Attempt(*REFUSALS) as attempt:
                probe.backpropagate()
            if attempt.error:
                why = f"raises {attempt.error!r:.200} in the backward pass"
                self.crashes[case.method] = case.label, why
                return
            if not (probe.wrong and probe.is_on_a_kink()):
                self.probes.append(probe)
            if probe.wrong:
                return
