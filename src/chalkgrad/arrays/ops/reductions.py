"""Many numbers in, fewer out. Their rules spread the gradient back over the many."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...engine import rules
from ...engine.rules import Axis
from ..interop.operands import operand
from ..modes import symbolic
from ..op import Op, Rule
from ..tensor import Tensor
from ..values import Operand, Value
from .shape import reshape

# A reduction's result, shaped so that it broadcasts against the reduction's input.
lined_up: Callable[..., Value] = rules.lined_up
_sum_rule: Rule = rules.total.rules[0]  # type: ignore[assignment]


def _axes(x: Value, axis: Axis) -> tuple[int, ...]:
    return normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)


def _count(x: Value, axis: Axis) -> int:
    return x.size if axis is None else math.prod(x.shape[n] for n in _axes(x, axis))


count_along = Op.primitive("count", lambda x, axis: np.float64(_count(x, axis)), None)


def symbolic_count(x: Value, axis: Axis = None) -> Value | int:
    """How many numbers each sum along `axis` has. In a formula it stays a symbol, such as N."""
    return count_along(x, axis) if symbolic.get() and isinstance(x, Tensor) else _count(x, axis)


def _extreme_rule(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    winners = x == lined_up(out, axis, keepdims)
    return lined_up(g, axis, keepdims) * winners / np.sum(winners, axis, keepdims=True)


def _norm_rule(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    return lined_up(g / np.where(out == 0, 1, out), axis, keepdims) * x


def reduction(name: str, forward: Callable, rule: Rule, **traits: object) -> tuple[Op, Callable]:
    """The operation, and a function that takes its settings as NumPy does."""
    traits.setdefault("code", f"np.{name}({{}}, axis={{}}, keepdims={{}})")
    op = Op.primitive(name, forward, rule, **traits)

    def reduce(a: Operand, axis: Axis = None, *, keepdims: bool = False) -> Value:
        axis = axis[0] if type(axis) is tuple and len(axis) == 1 else axis
        return Tensor.compute(op, (a,), (axis, bool(keepdims)))

    reduce.__name__ = name
    return op, reduce


def _reducing(ufunc: np.ufunc) -> Callable[..., Value]:
    return lambda x, axis, keepdims: ufunc.reduce(x, axis, keepdims=keepdims)


sum_along, sum = reduction("sum", rules.total.forward, _sum_rule)
mean_along, mean = reduction(
    "mean",
    lambda x, axis, keepdims: x.sum(axis, keepdims=keepdims) / _count(x, axis),
    lambda g, out, x, axis, keepdims: _sum_rule(
        g / symbolic_count(x, axis), out, x, axis, keepdims
    ),
)
_extreme = partial(reduction, rule=_extreme_rule, kink="ties get equal parts")
max_along, max = _extreme("max", _reducing(np.maximum))
min_along, min = _extreme("min", _reducing(np.minimum))
norm_along, _length = reduction(
    "norm",
    lambda x, axis, keepdims: np.sqrt((x**2).sum(axis, keepdims=keepdims)),
    _norm_rule,
    code=None,
    kink="0 at the zero vector",
)


def _cumsum_rule(g: Value, out: Value, x: Value, axis: int) -> Value:
    """Each number is in its own sum and in all the later ones."""
    return np.flip(np.cumsum(np.flip(g, axis), axis), axis)


cumsum_along = Op.primitive("cumsum", np.cumsum, _cumsum_rule, code="np.cumsum({}, axis={})")


def cumsum(a: Operand, axis: int | None = None) -> Value:
    return cumsum_along(reshape(a, -1) if axis is None or not np.ndim(a) else a, axis or 0)


def average(
    a: Operand, axis: int | None = None, weights: Operand | None = None, *, keepdims: bool = False
) -> Value:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = operand(a), operand(weights)
    if weights.shape != a.shape:
        if axis is None or weights.shape != (a.shape[axis],):
            raise ValueError(f"np.average cannot weigh shape {a.shape} by {weights.shape}.")
        weights = reshape(weights, [-1 if n == axis % a.ndim else 1 for n in range(a.ndim)])
    return sum(a * weights, axis, keepdims=keepdims) / sum(weights, axis, keepdims=keepdims)


def prod(a: Operand, axis: Axis = None, *, keepdims: bool = False) -> Value:
    """Multiplies in pairs. The short rule, out / x, fails wherever a factor is 0."""
    a = operand(a)
    axes = _axes(a, axis)
    for n in axes:
        while half := a.shape[n] // 2:
            first, second, odd_one = np.split(a, [half, 2 * half], n)
            a = np.concatenate([first * second, odd_one], n)
    product = sum(a, axes, keepdims=keepdims)  # this only takes away axes of length 1
    return product if a.size else product + 1


def _variance(x: Value, axis: Axis, keepdims: bool, ddof: float) -> Value:
    squares = (x - mean(x, axis, keepdims=True)) ** 2
    return sum(squares, axis, keepdims=keepdims) / np.maximum(_count(x, axis) - ddof, 0)


def _var_rule(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool, ddof: float) -> Value:
    deviations = x - mean(x, axis, keepdims=True)
    return lined_up(g, axis, keepdims) * 2 * deviations / (symbolic_count(x, axis) - ddof)


def _std_rule(g: Value, out: Value, x: Value, *settings: Any) -> Value:
    return _var_rule(g / (2 * np.where(out == 0, 1, out)), out, x, *settings)


var_along = Op.primitive(
    "var", _variance, _var_rule, code="np.var({}, axis={}, keepdims={}, ddof={})"
)
std_along = Op.primitive(
    "std",
    lambda *arguments: np.sqrt(_variance(*arguments)),
    _std_rule,
    code="np.std({}, axis={}, keepdims={}, ddof={})",
    kink="0 for equal numbers",
)


def var(a: Operand, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    return var_along(a, axis, bool(keepdims), ddof)


def std(a: Operand, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    return std_along(a, axis, bool(keepdims), ddof)


def norm(x: Operand, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Value:
    x = operand(x)
    axes = _axes(x, axis)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return _length(x, axis, keepdims=keepdims)
    x = np.abs(x)
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):  # the extreme sum of a column or a row
        x = sum(x, axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
        ord *= np.inf  # the largest of those sums for a positive `ord`, and else the smallest
    if ord in (np.inf, -np.inf) and len(axes) in (1, 2):
        return (max if ord > 0 else min)(x, axes, keepdims=keepdims)
    if len(axes) == 1 and ord not in (0, "fro", "nuc"):
        return sum(x**ord, axes, keepdims=keepdims) ** (1 / ord)
    raise ValueError(
        f"chalkgrad has no derivative for np.linalg.norm with ord={ord!r} over {len(axes)} axes. "
        "Leave out `ord` for the square root of the sum of squares."
    )
