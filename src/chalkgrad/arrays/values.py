"""The engine's types, and the one place where users' data becomes float64."""

from __future__ import annotations

from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike

from .. import engine

if TYPE_CHECKING:
    from .interop.storage import Storage
    from .interop.views import View
    from .node import Node
    from .tensor import Tensor

Array: TypeAlias = np.ndarray  # one number is held as a Scalar, which acts as a 0-d array
Scalar: TypeAlias = np.float64
Value: TypeAlias = Union[Array, "Tensor"]  # rules and layers run on both
Operand: TypeAlias = ArrayLike  # what users pass: a number, a list, an array or a Tensor
Shape: TypeAlias = tuple[int, ...]

NUMBERS = {float, int, Scalar}


class TensorBase(engine.Tensor):
    """What a Tensor holds. The layers below tensor.py recognise a Tensor by this class."""

    __slots__ = ("last_node", "storage", "last_row", "__weakref__")
    last_node: Node  # None for a view that has not been used yet
    storage: Storage | View | None  # None unless `last_node` may be out of date
    node: Node


def numbers_in(x: object, what: str = "the data") -> Array:
    """The current value of a Tensor or of plain data, as an array that will never change."""
    return x.node.value if isinstance(x, TensorBase) else to_floats(x, what)


def to_floats(data: object, what: str = "the data") -> Array:
    """A float64 copy of `data` that nobody else holds. One number becomes a NumPy scalar."""
    if type(data) in NUMBERS:
        return Scalar(data)  # type: ignore[arg-type, return-value]
    array = data if type(data) is Array else to_array(data, what)
    if array.dtype.kind not in "fiub":
        for position, entry in np.ndenumerate(array):
            if not isinstance(entry, Real | Decimal | np.bool_) or array.dtype.kind == "m":
                place = f" at {list(position)}" if position else ""
                raise TypeError(
                    f"{what} must hold real numbers, but holds {entry!r} "
                    f"({type(entry).__name__}){place}. Convert it to a float, or leave it out. "
                    "For the names of classes, use their numbers, as from pd.factorize."
                )
    return array.astype(float)[()]


def to_array(data: object, what: str = "the data") -> Array:
    """np.asarray, but it refuses masked arrays and explains ragged lists."""
    if getattr(data, "_mask", None) is not None and isinstance(data, Array):
        raise TypeError(f"{what} is a masked array, whose mask would be lost. Use .filled(value).")
    try:
        return np.asarray(data)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError(
            f"{what} is ragged: its rows differ in length. Give every row the same length."
        ) from None
