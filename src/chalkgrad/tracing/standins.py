"""Stand-ins for `numpy`, `math` and `float`, which keep a gradient where the real ones lose it.

Most of NumPy finds its own way to a Tensor's operations. These catch the rest: `np.zeros`, which
must give something that can hold a gradient; `np.sum([s, t])`; `X.dot(W)`; and `math.exp`.
"""

import math
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from ..arrays import Mask, Tensor, Value, adopted, dispatch, holds_tensor, operand, ops, varies


class WholeNumbers(Mask):
    """An array of integers or booleans. What it gives when it meets a float can be a Tensor."""

    def dot(self, other: Any) -> object:  # type: ignore[override]
        return np.dot(self, other) if holds_tensor(other) else adopted(np.dot(self, other))

    def __setitem__(self, key: Any, x: object) -> None:
        if isinstance(x, Tensor) and varies(x.node) and np.any(x.numbers % 1):
            raise TypeError("an array of integers cuts off the fraction. Make it with dtype=float.")
        super().__setitem__(key, x)

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return adopted(np.asarray(self).astype(*args, **kwargs))


class _Type(type):
    """Stands for `float`, `np.float32` or `np.ndarray`, as a function and as a type."""

    real: type

    def __call__(cls, *args: object, **kwargs: object) -> object:
        if not holds_tensor(args) or not varies(operand(args[0]).node):
            return adopted(cls.real(*args, **kwargs))
        x = operand(args[0])
        return x.item() if cls.real is float else x.astype(cls.real)

    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(x.numbers[()] if isinstance(x, Tensor) else x, cls.real)

    def __getattr__(cls, name: str) -> object:
        return getattr(cls.real, name)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.real

    __hash__ = type.__hash__


_TYPES: dict[type, type] = {
    real: _Type(real.__name__, (), {"real": real, "dtype": np.dtype(real)})
    for real in (float, np.float64, np.float32, np.float16, np.ndarray)
}


def _array(
    x: object, dtype: type | None = None, copy: bool = False, ndmin: int = 0, **_: object
) -> Value:
    t = operand(x)
    if copy and isinstance(x, Tensor):
        t = x.copy("K")
    if dtype is not None and dtype is not object:
        t = t.astype(dtype, copy=False)
    return t.reshape((1,) * (ndmin - t.ndim) + t.shape) if ndmin > t.ndim else t


# What to call when Tensors are among the arguments, where NumPy's dispatch does not lead to it.
_OURS: dict[Callable, Callable] = {
    np.array: partial(_array, copy=True),
    np.asarray: _array,
    np.asanyarray: _array,
    np.isscalar: lambda x: isinstance(x, Tensor) and not x.shape,
    math.log: lambda x, base=None: ops.log(x) if base is None else ops.log(x) / np.log(base),
    math.hypot: lambda *sides: ops.norm(sides),
}
# Saving changes no weight.
_OURS |= dict.fromkeys([np.save, np.savez, np.savez_compressed, np.savetxt], lambda *_, **__: None)


_MAKERS = (np.ufunc, np.random.Generator, np.random.RandomState, type(np.c_), type(np.r_))


class StandIn:
    """Stands for a module of NumPy's or `math`, one of their functions, or a random generator."""

    def __init__(self, real: Any) -> None:
        self.real_one = real

    def __getattr__(self, name: str) -> object:
        return standing_in(getattr(self.real_one, name))

    def __getitem__(self, key: object) -> object:  # np.c_[ones, X]
        return adopted(self.real_one[key])

    def __call__(self, *args: Any, **kwargs: object) -> object:
        real = self.real_one
        if not holds_tensor([*args, *kwargs.values()]):
            return adopted(real(*args, **kwargs))
        if ours := _OURS.get(real):
            return ours(*args, **kwargs)
        name = real.__name__
        if _package_of(real) == "math":
            real = getattr(np, name, real)
        if name == "shuffle":
            [items] = args
            real(order := np.arange(len(items)))
            items[:] = items[order] if isinstance(items, Tensor) else [items[n] for n in order]
            return None
        if name in ("binomial", "multinomial") or (name == "choice" and not holds_tensor(args[0])):
            return dispatch.without_gradient(real, args, kwargs, refusal=None)  # whole numbers
        if isinstance(real, np.ufunc):
            return real(*(operand(x) if holds_tensor(x) else x for x in args), **kwargs)
        return dispatch.call(real, args, kwargs)


def _package_of(function: object) -> str:
    owner = getattr(function, "__self__", function)
    return str(getattr(function, "__module__", None) or type(owner).__module__).partition(".")[0]


def _vectorize(pyfunc: Callable, otypes: object = None, **options: Any) -> Callable:
    return np.vectorize(
        lambda *args, **kwargs: adopted(operand(pyfunc(*args, **kwargs))), [object], **options
    )


def standing_in(x: object) -> object:
    """The stand-in for `x` if it needs one, and else `x`."""
    if isinstance(x, np.vectorize):
        return _vectorize(x.pyfunc, excluded=x.excluded)
    if x is np.vectorize:
        return _vectorize
    if isinstance(x, type):
        return _TYPES.get(x, x)
    if isinstance(x, ModuleType):
        return StandIn(x) if x.__name__.partition(".")[0] in ("numpy", "math") else x
    if isinstance(x, _MAKERS):
        return StandIn(x)
    if not callable(x) or isinstance(x, StandIn):
        return x
    return StandIn(x) if _package_of(x) in ("numpy", "math") else x
