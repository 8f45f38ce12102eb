"""Making one array out of several. Each part gets its own slice of the gradient."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ..interop.operands import holds_tensor, operand
from ..modes import adopted
from ..op import Op
from ..values import Array, Operand, Value
from .indexing import along, diagonal, positions, scatter, subscript
from .kinds import Variadic
from .shape import atleast_1d, atleast_2d, ravel

Widths = tuple[tuple[int, ...], ...]  # the zeros before and after, for each axis


def _own_slice(
    index: int, g: Value, out: Value, parts: list, axis: int, places: Sequence[int | slice]
) -> Value:
    return along(g, axis, places[index])


def _joining(function: Callable) -> Variadic:
    name = function.__name__
    return Variadic.primitive(
        name,
        lambda parts, axis, places: function(parts, axis),
        _own_slice,
        code=f"np.{name}({{}}, axis={{}})",
        moves=True,
    )


stacked, concatenated = _joining(np.stack), _joining(np.concatenate)


def stack(arrays: Iterable[Operand], axis: int = 0) -> Value:
    parts = list(arrays)
    return stacked(parts, axis, range(len(parts)))


def concatenate(arrays: Iterable[Operand], axis: int | None = 0) -> Value:
    parts, axis = [*map(ravel if axis is None else operand, arrays)], axis or 0
    # An axis that a part lacks is left for NumPy to refuse.
    ends = list(accumulate(p.shape[axis] if -p.ndim <= axis < p.ndim else 0 for p in parts))
    return concatenated(parts, axis, list(map(slice, [0, *ends], ends)))


def hstack(tup: Iterable[Operand]) -> Value:
    parts = [*map(atleast_1d, tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(tup: Iterable[Operand]) -> Value:
    return concatenate(map(atleast_2d, tup))


def column_stack(tup: Iterable[Operand]) -> Value:
    return concatenate([p if p.ndim > 1 else atleast_2d(p).T for p in map(operand, tup)], axis=1)


def append(arr: Operand, values: Operand, axis: int | None = None) -> Value:
    return concatenate([arr, values], axis)


def apply_along_axis(
    func1d: Callable, axis: int, arr: Operand, *args: object, **kwargs: object
) -> Value:
    lines = np.moveaxis(operand(arr), axis, -1)
    others, first = lines.shape[:-1], axis % lines.ndim
    results = [func1d(lines[position], *args, **kwargs) for position in np.ndindex(others)]
    joined = stack(results) if holds_tensor(results) else adopted(np.array(results))
    joined = joined.reshape(others + joined.shape[1:])
    own = range(len(others), joined.ndim)  # the axes of one result go where `axis` was
    return np.moveaxis(joined, own, range(first, first + len(own)))  # type: ignore[type-var]


def _mix(arrange: Callable[[Array, Array], Array], a: Operand, extra: Operand) -> Value:
    """Let NumPy arrange the positions of two arrays' numbers, then pick those numbers."""
    a, extra = operand(a), operand(extra)
    chosen = arrange(positions(a, start=extra.size), positions(extra))
    return subscript(concatenate([extra, a], axis=None), chosen)


def insert(arr: Operand, obj: Any, values: Operand, axis: int | None = None) -> Value:
    return _mix(lambda old, new: np.insert(old, obj, new, axis), arr, values)


def _inside(widths: Widths) -> tuple[slice, ...]:
    return tuple(slice(before or None, -after or None) for before, after in widths)


def _with_zeros(x: Value, widths: Widths) -> Value:
    shape = tuple(length + sum(ends) for length, ends in zip(x.shape, widths))
    return scatter([x], [_inside(widths)], shape)


padded = Op.primitive(
    "pad", _with_zeros, lambda g, out, x, widths: g[_inside(widths)], code="np.pad({}, {})"
)


def pad(
    array: Operand, pad_width: Any, mode: str = "constant", *, constant_values: Operand = 0
) -> Value:
    if mode != "constant":
        raise ValueError(
            f"chalkgrad has no derivative for np.pad with mode={mode!r}: use 'constant'."
        )
    widths = np.asarray(pad_width)
    is_plain = widths.dtype.kind == "i" and widths.min() >= 0 and np.ndim(array)
    if is_plain and isinstance(constant_values, int | float) and constant_values == 0:
        pairs = np.broadcast_to(widths, (np.ndim(array), 2)).tolist()
        return padded(array, tuple(map(tuple, pairs)))
    return _mix(lambda a, fill: np.pad(a, pad_width, constant_values=fill), array, constant_values)


def diag(v: Operand, k: int = 0) -> Value:
    v = operand(v)
    return diagonal(v, k) if v.ndim == 2 else _mix(lambda a, zero: np.diag(a, k), v, 0.0)
