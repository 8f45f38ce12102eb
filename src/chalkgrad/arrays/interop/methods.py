"""A Tensor's array methods and its rarer operators. Each one only calls an operation."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ... import arrays
from ..modes import symbolic, tracing
from ..values import Operand, Value
from . import dispatch
from .conversions import Conversions
from .dispatch import call, is_foreign, keeps_values, without_gradient

if TYPE_CHECKING:
    from ..tensor import Tensor

Method = Callable[..., Any]


def _method(function: Any) -> Method:
    return lambda self, *args, **kwargs: call(function, (self, *args), kwargs)


class _AsInNumPy:
    """Stands for the method that calls NumPy's function of the same name: t.sum() is np.sum(t)."""

    __call__: Method

    def __set_name__(self, owner: type, name: str) -> None:
        setattr(owner, name, _method(getattr(np, name)))


def _operator(function: Callable, is_reflected: bool = False) -> Method:
    def method(self: Value, other: object) -> Value:
        if other is None or isinstance(other, str) or is_foreign(type(other)):  # type: ignore[arg-type]
            return NotImplemented
        return call(function, (other, self) if is_reflected else (self, other), {})

    return method


def _in_place(function: Callable) -> Method:
    def method(self: Tensor, other: Operand) -> Value:
        result = function(self, other)
        # One number gets a new value, as a float does, and its other names keep the old one.
        is_written = self.shape or self.storage or self.metadata.is_parameter
        return arrays.writes.replace(self, result) if is_written else result

    return method


def _operators(function: Callable) -> tuple[Method, Method, Method]:
    """`t % x`, `x % t` and `t %= x`."""
    return _operator(function), _operator(function, True), _in_place(_operator(function))


@dataclass
class _Flat:
    """`t.flat`: the numbers of `t`, row after row, to read or write by one index."""

    t: Value

    def _key(self, key: Any) -> tuple:
        """The index into `t`. For one number, a range saves making an array of all positions."""
        numbered = range(self.t.size) if type(key) is int else np.arange(self.t.size)
        return np.unravel_index(numbered[key], self.t.shape)

    def __getitem__(self, key: object) -> Tensor:
        return self.t[self._key(key)]

    def __setitem__(self, key: object, value: Operand) -> None:
        self.t[self._key(key)] = value

    def __len__(self) -> int:
        return self.t.size


class ArrayMethods(Conversions):
    """What a NumPy array can do, for a Tensor."""

    __slots__ = ()
    __hash__ = object.__hash__  # by identity, though == compares numbers
    __pandas_priority__ = 5000  # makes `series * t` ask the Tensor
    __array_ufunc__ = dispatch.array_ufunc  # type: ignore[assignment]
    __array_function__ = dispatch.array_function

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ipow__, __imatmul__ = _in_place(operator.pow), _in_place(operator.matmul)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __pos__, __abs__, __invert__ = map(_method, (np.copy, np.abs, np.invert))
    __lt__, __le__, __eq__ = map(_operator, (np.less, np.less_equal, np.equal))
    __gt__, __ge__, __ne__ = map(_operator, (np.greater, np.greater_equal, np.not_equal))

    sum = mean = prod = var = std = max = min = cumsum = dot = trace = round = clip = _AsInNumPy()
    argmax = argmin = argsort = nonzero = any = all = _AsInNumPy()
    ravel = squeeze = swapaxes = repeat = take = diagonal = _AsInNumPy()
    # NumPy's loops over arrays of objects call these by name.
    exp = expm1 = log = log1p = log2 = log10 = sqrt = square = abs = _AsInNumPy()
    sin = cos = tan = sinh = cosh = tanh = arctan = _AsInNumPy()

    def conjugate(self) -> Self:
        return self  # as for any real array

    def relu(self) -> Tensor:
        return arrays.ops.relu(self)

    def copy(self, order: str = "C") -> Tensor:
        return arrays.ops.copy(self, order)

    def reshape(self, *shape: Any, **settings: Any) -> Tensor:
        return arrays.ops.reshape(self, shape[0] if len(shape) == 1 else shape, **settings)

    def flatten(self, order: str = "C") -> Tensor:
        return self.ravel(order).copy()

    def transpose(self, *axes: Any) -> Tensor:
        return arrays.ops.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: DTypeLike, order: str = "K", *, copy: bool = True) -> Any:
        if not keeps_values(dtype):
            is_whole = np.dtype(dtype).kind in "iub"  # a whole number has no derivative to lose
            refusal = None if is_whole else "would lose the gradient. Use t.data.astype."
            return without_gradient(np.astype, (self, dtype), {}, refusal)
        if self.dtype == bool:
            return self * 1.0
        return self.copy(order) if copy else self

    def tolist(self) -> Any:
        if tracing.get() and (self.carries_gradient or symbolic.get()):
            return [row.tolist() for row in self] if self.shape else self
        if self.carries_gradient:
            raise TypeError(".tolist() would lose the gradient. Use t.data.tolist(), or list(t).")
        return self.read(".tolist()").tolist()

    def fill(self, value: Operand) -> None:
        self[...] = value

    T = property(transpose)
    mT = property(lambda self: self.swapaxes(-1, -2))
    flat = property(_Flat)

    def __getitem__(self, key: object) -> Tensor:
        result = arrays.ops.subscript(self, key)
        if type(key) is int and self.ndim > 1:
            self.last_row = key, weakref.ref(result)
        return result

    def __setitem__(self, key: object, value: Operand) -> None:
        # In `t[i], t[j] = t[j], t[i]`, the view t[i] is waiting to be read as we write over it.
        if type(key) is int and getattr(value, "base", None) is self.base:
            row, view = getattr(self, "last_row", (None, None))
            if row == key and view() is not None and view() is not value:  # type: ignore[misc]
                raise TypeError(
                    "this would lose a row: rows are views, so they cannot be swapped or shuffled "
                    "one at a time. Write t = t[rng.permutation(len(t))], t[[i, j]] = t[[j, i]], "
                    "or t[i] = row.copy()."
                )
        arrays.writes.write(self, key, value)  # type: ignore[arg-type]

    def __contains__(self, value: Operand) -> bool:
        return bool(np.any(self == value))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a Tensor of one number has no len() and cannot be looped over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (arrays.ops.subscript(self, row) for row in range(len(self)))
