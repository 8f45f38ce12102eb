"""Operations that move numbers without changing them. Their rules move the gradient back."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..interop.operands import operand
from ..interop.views import Viewing
from ..values import Operand, Shape, Value

viewing = partial(Viewing.primitive, moves=True)

reshaped = viewing(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(x.shape),
    code="np.reshape({}, {})",
)
permuted = viewing(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose(np.argsort(axes)),
    code="np.transpose({}, {})",
)
transposed = viewing("T", lambda x: x.T, lambda g, out, x: g.T, code="{}.T")
broadcast = viewing(
    "broadcast_to",
    np.broadcast_to,
    lambda g, out, x, shape: g,  # the backward loop undoes all broadcasting
    code="np.broadcast_to({}, {})",
)


def _as_shape(shape: int | Sequence[int]) -> Shape:
    return tuple(np.atleast_1d(shape).tolist())


def outline(a: Value) -> np.ndarray:
    """An array of the same shape that takes no memory, on which NumPy can work out shapes."""
    return np.broadcast_to(0.0, a.shape)


def reshape(a: Operand, shape: int | Sequence[int], order: str = "C") -> Any:
    if order == "F":
        return transpose(reshaped(transpose(a), _as_shape(shape)[::-1]))
    if order != "C":
        raise ValueError(f"order={order!r} depends on memory layout. Use 'C' or 'F'.")
    return reshaped(a, _as_shape(shape))


def transpose(a: Operand, axes: Sequence[int] | None = None) -> Any:
    if axes is None:
        return transposed(a)
    a = operand(a)
    axes = normalize_axis_tuple(axes, a.ndim)
    return transposed(a) if axes == tuple(range(a.ndim))[::-1] else permuted(a, axes)


def broadcast_to(array: Operand, shape: int | Sequence[int]) -> Value:
    return broadcast(array, _as_shape(shape))


def ravel(a: Operand, order: str = "C") -> Value:
    """Unlike reshape, this gives a view only of numbers that lie side by side in memory."""
    a = operand(a)
    is_unbroken = getattr(a, "numbers", a).flags["F" if order == "F" else "C"]
    flat = reshape(a, -1, order)
    return flat if is_unbroken or flat.base is not a.base else flat.copy()


def swapaxes(a: Operand, axis1: int, axis2: int) -> Value:
    a = operand(a)
    # Each axis of this empty array is as long as its own number.
    return transpose(a, np.empty(range(a.ndim)).swapaxes(axis1, axis2).shape)


def _reshaping(function: Callable) -> Callable[..., Value]:
    """Let NumPy work out the new shape, and then reshape to it."""

    def reshaping(a: Operand, axis: int | tuple[int, ...] | None = None) -> Value:
        a = operand(a)
        return reshaped(a, function(outline(a), axis).shape)

    return reshaping


squeeze, expand_dims = _reshaping(np.squeeze), _reshaping(np.expand_dims)


def _at_least(function: Callable) -> Callable:
    def widened(a: Operand, *others: Operand) -> Value | tuple:
        if others:
            return tuple(map(widened, (a, *others)))
        a = operand(a)
        shape = function(outline(a)).shape
        return a if a.shape == shape else reshaped(a, shape)

    return widened


atleast_1d, atleast_2d, atleast_3d = map(_at_least, (np.atleast_1d, np.atleast_2d, np.atleast_3d))
