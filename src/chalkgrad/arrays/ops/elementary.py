"""Elementwise functions: copies, roots, exponentials, logarithms and waves."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from ..arithmetic import divide, elementwise, fixed_power, sigmoid, variable_power
from ..interop.operands import holds_tensor, operand
from ..op import Op, Rule
from ..values import Operand, Value


def from_numpy(function: np.ufunc, *rules: Rule | None, name: str = "", **traits: object) -> Op:
    """The primitive for one of NumPy's ufuncs."""
    name = name or function.__name__
    blanks = ", ".join("{}" for _ in range(function.nin))
    traits.setdefault("code", f"np.{name}({blanks})")
    return elementwise(name, function, *rules, **traits)


identity = elementwise(
    "identity", lambda x, order="K": x.copy(order), lambda g, out, *_: g, code="{}", moves=True
)
detach = elementwise("detach", lambda x: x, None, code="{}", moves=True)
remainder = elementwise(
    "remainder",
    operator.mod,
    lambda g, out, x, y: g,
    lambda g, out, x, y: -g * (x // y),
    code="{} % {}",
    kink="at a jump, the derivative beside it",
)
sqrt = from_numpy(np.sqrt, lambda g, out, x: g / (2 * out))
exp = from_numpy(np.exp, lambda g, out, x: g * out)
expm1 = from_numpy(np.expm1, lambda g, out, x: g * np.exp(x))
log = from_numpy(np.log, lambda g, out, x: g / x)
log1p = from_numpy(np.log1p, lambda g, out, x: g / (1 + x))
sin = from_numpy(np.sin, lambda g, out, x: g * np.cos(x))
cos = from_numpy(np.cos, lambda g, out, x: -g * np.sin(x))
sinh = from_numpy(np.sinh, lambda g, out, x: g * np.cosh(x))
cosh = from_numpy(np.cosh, lambda g, out, x: g * np.sinh(x))
arctan = from_numpy(np.arctan, lambda g, out, x: g / (1 + x**2))
tanh = from_numpy(np.tanh, lambda g, out, x: g * (1 - out**2), activation=True)

SQRT_PI = math.sqrt(math.pi)
_erf_values = np.vectorize(math.erf, otypes=[float])
erf = elementwise(
    "erf",
    lambda x: _erf_values(x)[()],
    lambda g, out, x: g * 2 * np.exp(-(x**2)) / SQRT_PI,
    code="erf({})",
)
erf.__doc__ = """The error function. A GELU is x * (1 + erf(x / np.sqrt(2))) / 2.

Args:
    x: A Tensor, an array or a number.

Example:
    >>> from chalkgrad.arrays.ops import erf
    >>> erf([0, 1]).round(4)
    array([0.    , 0.8427])
"""


def _logaddexp_rule(g: Value, out: Value, x: Value, other: Value) -> Value:
    # The shorter exp(x - out) fails for two masked scores, such as -1e30 or -inf.
    return g * sigmoid(np.where(out == -np.inf, 0, x - other))


logaddexp = from_numpy(
    np.logaddexp, _logaddexp_rule, lambda g, out, x, y: _logaddexp_rule(g, out, y, x)
)


def copy(a: Operand, order: str = "K") -> Any:
    return identity(a, order)


def power(x: Operand, y: Operand) -> Value:
    return variable_power(x, y) if holds_tensor(y) else operand(x) ** y


def square(x: Operand) -> Value:
    return fixed_power(x, 2.0)


reciprocal = partial(divide, 1)


def tan(x: Operand) -> Value:
    return sin(x) / cos(x)


def log2(x: Operand) -> Value:
    return log(x) / np.log(2)


def log10(x: Operand) -> Value:
    return log(x) / np.log(10)
