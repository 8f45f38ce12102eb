"""Picking numbers out of an array, putting them in, and everything that is picking in disguise."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...engine.rules import Axis
from ..interop.operands import comparison_of, mask_of, operand
from ..interop.selection import Selection, is_traced_mask
from ..interop.views import Viewing
from ..settings import whole_number
from ..tensor import Tensor, tensor_of
from ..values import Array, Operand, Shape, Value
from .kinds import Variadic
from .shape import broadcast, expand_dims, ravel, reshaped, swapaxes, viewing


def _scatter(values: list[Array], keys: list[tuple], shape: Shape) -> Array:
    total = np.zeros(shape)
    for value, key in zip(values, keys):
        if any(isinstance(part, np.ndarray) for part in key):
            np.add.at(total, key, value)  # `total[key] += value` would count a repeated index once
        else:
            total[key] += value
    return total


# Each is the other's rule: a picked number's gradient goes back to where it was picked from.
getitem = viewing(
    "getitem", operator.getitem, lambda g, out, x, key: scatter([g], [key], x.shape), code="{}[{}]"
)
scatter: Variadic = Variadic.primitive(
    "scatter", _scatter, lambda index, g, out, values, keys, shape: g[keys[index]]
)


class Write(NamedTuple):
    """Where one write went."""

    key: tuple
    lasts: np.ndarray | None  # which of its numbers were not written over; None if all


def _setitem(arrays: list[Array], places: list[Write]) -> Array:
    result = np.array(arrays[0])
    for value, place in zip(arrays[1:], places):
        result[place.key] = value
    return result


def _setitem_rule(index: int, g: Value, out: Value, arrays: list, places: list[Write]) -> Value:
    """A number that was written over is gone, and gets no gradient."""
    if index == 0:
        return setitem([g, *[0.0] * len(places)], places)
    key, lasts = places[index - 1]
    return g[key] if lasts is None else np.where(lasts, g[key], 0)


# `t[key] = value`, for any number of writes: a copy of the first array with the others put in.
setitem: Variadic = Variadic.primitive("setitem", _setitem, _setitem_rule, moves=True)


def subscript(x: Any, key: object) -> Any:
    """`x[key]`."""
    return Selection(tensor_of(x.node), key) if is_traced_mask(key) else getitem(x, own_key(key))


class Index(np.ndarray):
    """A copy of an array of indices. It keeps the original, by which a formula can name it."""

    origin: object = None


def own_key(key: object) -> tuple:
    """An index as a tuple that later writes cannot reach."""
    return tuple(map(_own_copy, key if isinstance(key, tuple) else (key,)))


def _own_copy(part: object) -> object:
    if part is None or part is Ellipsis or type(part) is int:
        return part
    if isinstance(part, slice):
        return slice(
            *(x if x is None else x.__index__() for x in (part.start, part.stop, part.step))
        )
    if comparison := comparison_of(part):
        return mask_of(comparison)
    if isinstance(part, Tensor):
        part = part.read("indexing by a computed value")
        if part.dtype != bool and np.array_equal(part, part.astype(int)):
            part = part.astype(int)
    array = np.array(part)
    if isinstance(part, Integral) and array.dtype != bool:  # unlike a 0-d array, it gives a view
        return int(part)
    copy = (array if array.size or array.dtype == bool else array.astype(int)).view(Index)
    copy.origin = part
    return copy


def positions(a: Value, start: int = 0) -> np.ndarray:
    """An array in the shape of `a` that counts its numbers, row after row."""
    return np.arange(start, start + a.size, dtype=np.int64).reshape(a.shape)


def _by_position(function: Any) -> Callable[..., Value]:
    """Let NumPy rearrange the positions 0, 1, 2, ..., then pick the numbers at those positions."""

    def rearranged(a: Operand, *args: object, **kwargs: object) -> Value:
        a = operand(a)
        args = tuple(_own_copy(x) if isinstance(x, Tensor) else x for x in args)
        return subscript(ravel(a), function(positions(a), *args, **kwargs))

    return rearranged


delete, roll, tile = map(_by_position, (np.delete, np.roll, np.tile))
take, take_along_axis = map(_by_position, (np.take, np.take_along_axis))


def repeat(a: Operand, repeats: object, axis: int | None = None) -> Value:
    """Equal repeats are a broadcast, so their formula holds for an array of any length."""
    a = operand(a)
    if type(repeats) is not int or repeats < 2 or not (a.ndim and a.size):
        return _by_position(np.repeat)(a, repeats, axis)
    if axis is None and a.ndim > 1:
        a = ravel(a)
    axis = normalize_axis_index(axis or 0, a.ndim)
    before, (length, *after) = a.shape[:axis], a.shape[axis:]
    copies = broadcast(expand_dims(a, axis + 1), (*before, length, repeats, *after))
    return reshaped(copies, (*before, -1, *after)).copy()


def _read_only_view(function: Callable, code: str) -> Viewing:
    """The primitive for a view whose rule finds each number's source by the positions."""

    def rule(g: Value, out: Value, x: Value, *settings: object) -> Value:
        return scatter([g], [(function(positions(x), *settings),)], (x.size,)).reshape(x.shape)

    return viewing(function.__name__, function, rule, code=code)


diagonal_view = _read_only_view(np.diagonal, "np.diagonal({}, {}, {}, {})")
windows_view = _read_only_view(
    np.lib.stride_tricks.sliding_window_view, "np.lib.stride_tricks.sliding_window_view({}, {}, {})"
)


def diagonal(a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    return diagonal_view(a, offset, axis1, axis2)


def sliding_window_view(
    x: Operand, window_shape: int | Sequence[int], axis: int | tuple[int, ...] | None = None
) -> Value:
    return windows_view(x, window_shape, axis)


def along(a: Value, axis: int, part: slice | int) -> Value:
    """`a` indexed along one axis."""
    return a[(slice(None),) * normalize_axis_index(axis, a.ndim) + (part,)]


flipud, fliplr = partial(np.flip, axis=0), partial(np.flip, axis=1)


def rot90(m: Operand, k: int = 1, axes: Sequence[int] = (0, 1)) -> Value:
    m = operand(m)
    first, second = normalize_axis_tuple(axes, m.ndim)
    axes_to_flip: list[Axis] = [(), second, (first, second), first]  # for 0 to 3 quarter turns
    flipped = np.flip(m, axes_to_flip[k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


def diff(a: Operand, n: int = 1, axis: int = -1) -> Value:
    a = operand(a)
    for _ in range(whole_number(n, "n", least=0)):
        a = along(a, axis, slice(1, None)) - along(a, axis, slice(-1))
    return a


def _splitting(function: Any) -> Callable[..., list[Value]]:
    def split(ary: Operand, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Value]:
        ary = operand(ary)
        parts = function(np.arange(ary.shape[axis]), indices_or_sections)
        return [along(ary, axis, slice(p[0], p[-1] + 1) if p.size else slice(0)) for p in parts]

    return split


split, array_split = _splitting(np.split), _splitting(np.array_split)
