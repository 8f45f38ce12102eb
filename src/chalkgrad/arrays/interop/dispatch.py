"""Where `np.exp(t)` and `np.sum(t)` arrive, by NumPy's two protocols for other kinds of array."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ... import arrays
from ..modes import adopted, tracing
from ..values import Array, TensorBase
from .operands import holds_tensor, operand

# Our operation for each of NumPy's functions. SciPy's are under their names, to save importing it.
OPERATIONS: dict[object, Any] = {}
Keywords = dict[str, Any]

_SHAPED_LIKE: set[Callable] = {np.zeros_like, np.ones_like, np.empty_like, np.full_like}
# These answer with something that has no gradient: a position, a count, a yes or a no.
_ABOUT_VALUES: set[Callable] = {
    np.argmax, np.argmin, np.argsort, np.argwhere, np.nonzero, np.flatnonzero, np.count_nonzero,
    np.any, np.all, np.array_equal, np.allclose, np.isclose, np.isnan, np.isinf, np.isfinite,
}  # fmt: skip

_NO_RULE = (
    "has no derivative in chalkgrad. Build it from the operations in "
    "docs/reference/operations.md, give it a rule with cg.Op, or pass t.data if no gradient "
    "should flow."
)


@cache
def is_foreign(kind: type, protocol: str = "__array_ufunc__") -> bool:
    """Whether it is another library's array, which gets its turn. pandas gives up its own."""
    is_known = issubclass(kind, Array | TensorBase) or hasattr(kind, "__pandas_priority__")
    return hasattr(kind, protocol) and not is_known


def array_ufunc(self: object, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    outs = kwargs.get("out", ())
    if any(map(is_foreign, map(type, inputs + outs))):
        return NotImplemented
    if len(outs) == 1:
        kwargs["out"] = outs[0]
    return call(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)


def array_function(
    self: object, function: Callable, types: Iterable[type], args: tuple, kwargs: Keywords
) -> Any:
    if any(is_foreign(kind, "__array_function__") for kind in types):
        return NotImplemented
    return call(function, args, kwargs)


def call(function: Callable, args: tuple, kwargs: Keywords) -> Any:
    """What one of NumPy's functions gives, with Tensors among its arguments."""
    operation = OPERATIONS.get(function) or OPERATIONS.get(getattr(function, "__name__", None))
    if operation and not kwargs and len(args) <= 2:
        return operation(*args)
    if function in _SHAPED_LIKE and holds_tensor(args[:1]):
        # The result is a Tensor, so that values with a gradient can be written into it.
        array = without_gradient(function, (operand(args[0]).numbers, *args[1:]), kwargs)
        return arrays.Tensor(array) if type(array) is Array and array.dtype == float else array
    if operation is None:
        refusal = None if function in _ABOUT_VALUES else _NO_RULE
        return without_gradient(function, args, kwargs, refusal)

    leading, named = _positional_and_named(function, args)
    settings = {key: x for key, x in (named | kwargs).items() if not _is_default(key, x)}
    out = settings.pop("out", None)
    if isinstance(out, Array) and out.dtype != object:
        refusal = "cannot write a gradient into a plain array (out=). For a += t, write a = a + t."
        return without_gradient(function, args, kwargs, refusal)
    if out is not None and "where" in settings and isinstance(function, np.ufunc):
        chosen = settings["where"]
        result = operation(*(np.where(chosen, x, 1.0) for x in args))  # 1 is in every domain
        return arrays.writes.replace(out, np.where(chosen, result, out))
    known = _parameters_of(operation)
    if "kwargs" not in known and (unknown := settings.keys() - known):
        refusal = f"on a Tensor does not take {min(unknown)}=. It takes {', '.join(known)}."
        return without_gradient(function, args, kwargs, refusal)
    result = operation(*leading, **settings)
    return result if out is None else arrays.writes.replace(out, result)


def _as_typed(function: Callable) -> str:
    """Its name in a message, such as np.linalg.inv or np.add.reduce."""
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return f"np.{ufunc.__name__}.{function.__name__}"
    module = getattr(function, "__module__", None) or "np"
    return f"{module}.{getattr(function, '__name__', function)}".replace("numpy", "np")


@cache
def _parameters_of(function: Callable) -> list[str]:
    try:
        return [*inspect.signature(function).parameters]
    except ValueError:  # written in C, with no signature
        return []


def _positional_and_named(function: Callable, args: tuple) -> tuple[tuple, Keywords]:
    """Ours take NumPy's arguments in its order up to `dtype` or `out`, and the rest by name."""
    if function is not np.einsum and not isinstance(function, np.ufunc):
        names = _parameters_of(function)
        for n, name in enumerate(names):
            if name in ("dtype", "out"):
                return args[:n], dict(zip(names[n:], args[n:]))
    return args, {}


def _is_default(key: str, value: Any) -> bool:
    if key == "dtype":
        return value is None or keeps_values(value)
    return key == "optimize" or value is np._NoValue or (key == "where" and value is True)


def keeps_values(dtype: DTypeLike) -> bool:
    """Whether a cast to `dtype` changes nothing. Traced code runs in float64, whatever it asks."""
    if tracing.get() and np.dtype(dtype).kind == "f":
        adopted(np.empty(0, dtype))  # so that the tracer knows the precision
        return True
    return np.dtype(dtype) == np.float64


def without_gradient(
    function: Callable, args: tuple, kwargs: Keywords, refusal: str | None = _NO_RULE
) -> Any:
    """Let NumPy do what chalkgrad has no rule for, on the numbers of each Tensor.

    Args:
        function: One of NumPy's functions.
        args: Its arguments.
        kwargs: Its keyword arguments.
        refusal: What to say after the function's name if that would drop a gradient. None is for
            a function whose result has no gradient to lose.
    """
    name = _as_typed(function)
    if name.endswith(".at") and isinstance(args[0], TensorBase):  # it would write, though read-only
        raise TypeError(f"{name} cannot write into a Tensor. Use np.add.at, or assign to t[i].")

    def plain(x: object) -> object:
        if not holds_tensor(x):
            return x
        if isinstance(x, list | tuple):
            return type(x)(map(plain, x))
        t = operand(x)
        if refusal and t.carries_gradient:
            raise TypeError(f"{name} {refusal}")
        copy = np.array(t.read(name))  # NumPy may hand back a view of what it is given
        copy.flags.writeable = False  # or a write to it would be lost
        return copy[()]

    if isinstance(out := kwargs.get("out"), arrays.Tensor):
        result = without_gradient(function, args, kwargs | {"out": np.array(plain(out))}, refusal)
        return arrays.writes.replace(out, result)
    return adopted(function(*map(plain, args), **{key: plain(x) for key, x in kwargs.items()}))
