"""Tensors inside NumPy's arrays of objects.

`X.dot(t)`, `np.array([s, t])` and `np.sum([s, t])` bypass NumPy's dispatch and ask for an array.
They get an array of scalar Tensors, which keeps the gradient at the price of one node for each
number. The next operation gathers such an array back into one Tensor.
"""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..node import metadata_of
from ..tensor import Tensor
from ..values import Array, Operand, Value
from .dispatch import array_function, array_ufunc
from .operands import operand

MAX_ENTRIES, MAX_PRODUCTS = 2_000, 100_000

_GIVE_VIEWS: set[Callable] = {
    np.transpose, np.swapaxes, np.moveaxis, np.reshape, np.ravel, np.squeeze, np.expand_dims,
    np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_to, np.diagonal,
    np.flip, np.flipud, np.fliplr, np.rot90, np.split, np.array_split,
}  # fmt: skip


def one_by_one(t: Any, is_alias: bool) -> Array:
    """An array of the numbers of `t`, each as a Tensor."""
    if t.size > MAX_ENTRIES:
        raise ValueError(
            f"NumPy asked for the {t.size:,} numbers of a Tensor one by one (the limit is "
            f"{MAX_ENTRIES:,}). Write X @ W in place of X.dot(W), np.stack([s, t]) in place of "
            "np.array([s, t]), or t.data for the numbers alone."
        )
    array, budget = np.empty(t.shape, dtype=object), _ProductBudget()
    for position in np.ndindex(t.shape):
        array[position] = _Entry(t[position], budget) if position else t
    if is_alias and t.shape:  # np.asarray promises an alias, so neither may change alone
        array.flags.writeable = False
        metadata_of(t.base.node).alias = weakref.ref(array)
    return array.view(TensorArray)


class _ProductBudget(ValueError):
    """We never see the X of X.dot(t), but we can count its products. Raised after too many."""

    left = MAX_PRODUCTS

    def __str__(self) -> str:
        return (
            f"X.dot(W) with a plain array X makes a node for each product (the limit is "
            f"{MAX_PRODUCTS:,}). Write X @ W, which makes one."
        )


class _Entry(Tensor):
    """One number of a Tensor, in an array of objects."""

    __slots__ = ("_budget",)

    def __init__(self, x: Tensor, budget: _ProductBudget) -> None:
        self.last_node, self.storage, self._budget = x.node, None, budget

    def __rmul__(self, other: Operand) -> Tensor:  # type: ignore[override]
        self._budget.left -= 1
        if self._budget.left < 0:
            # NumPy goes on to the next row with the error pending, and any call made in that
            # state becomes a SystemError. So the error is ready-made, and this calls nothing.
            self._budget.__traceback__ = None
            raise self._budget
        return super().__rmul__(other)


class TensorArray(np.ndarray):
    """An array of scalar Tensors that finds its own way back to chalkgrad's operations."""

    __array_priority__ = 1.0  # so that X.dot(t) returns one of these

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: Any) -> Any:
        if ufunc.__name__.endswith("(vectorized)"):
            results = ufunc(*map(np.asarray, inputs), **kwargs)
            return _Vectorized(results) if ufunc.nout == 1 else tuple(map(_Vectorized, results))
        if method == "__call__":
            return array_ufunc(self, ufunc, method, *inputs, **kwargs)
        return getattr(ufunc, method)(*map(np.asarray, inputs), **kwargs)

    def __array_function__(self, function: Any, types: Iterable, args: Any, kwargs: Any) -> Value:
        if function in _GIVE_VIEWS:  # of this array, and not of a Tensor gathered from it
            return super().__array_function__(function, types, args, kwargs)
        return array_function(self, function, types, args, kwargs)

    def __repr__(self) -> str:
        return repr(operand(self))

    __str__ = __repr__

    def __getattribute__(self, name: str) -> Any:
        # These would loop over the objects, and break ties and kinks in their own way.
        if name in ("sum", "mean", "var", "std", "max", "min", "clip", "dot", "backward", "data"):
            return getattr(operand(self), name)
        if name == "_fill_value":  # np.ma asks for this, and matplotlib's images go through np.ma
            raise ValueError("a plot or a masked array cannot hold a gradient. Pass t.data.")
        return super().__getattribute__(name)


class _Vectorized:
    """The results of np.vectorize, which it is about to cast to the type of the first one."""

    def __init__(self, results: Array) -> None:
        self.results = operand(results)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> Array:
        is_cast = dtype is not None and dtype != np.object_
        if is_cast and getattr(self.results, "carries_gradient", False):
            raise TypeError(
                "np.vectorize would lose the gradient, as it casts to `otypes` or to the type of "
                "its first result. Pass otypes=[object], or use np.where on the whole array."
            )
        return np.array(self.results, dtype, subok=True)
