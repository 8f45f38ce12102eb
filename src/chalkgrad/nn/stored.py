"""What a model's state holds: its parameters and its buffers."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Parameter, Tensor, to_array, to_floats

if TYPE_CHECKING:
    from .module import Module


class Buffer(NamedTuple):
    """An attribute that is stored and not trained. It may be a Tensor, an array or plain Python."""

    module: Module
    name: str

    @property
    def numbers(self) -> np.ndarray:
        x = getattr(*self)
        return np.array(x.numbers if isinstance(x, Tensor) else x)

    def assign(self, value: np.ndarray) -> None:
        """Set the attribute, keeping its type."""
        present, new = getattr(*self), value.tolist()
        if isinstance(present, Tensor):
            new = Tensor(value)
        elif isinstance(present, np.ndarray | np.generic):
            new = np.array(value) if isinstance(present, np.ndarray) else value[()]
        setattr(*self, tuple(new) if isinstance(present, tuple) else new)


def buffers_of(model: Module) -> dict[str, Buffer]:
    """The buffers of a model and of the modules inside it, by path."""
    return {
        f"{path}.{name}".removeprefix("."): Buffer(module, name)
        for path, module in model.named_modules()
        for name in module.buffers
    }


def stored_in(model: Module) -> dict[str, Parameter | Buffer]:
    """All that a state holds, by path."""
    return dict(model.named_parameters()) | buffers_of(model)


def checked(stored: ArrayLike, present: np.ndarray, key: str) -> np.ndarray:
    """A copy of a stored value, in the type of the present one unless that would change a number.

    A running mean may start as the integer 0, for example.
    """
    array = to_array(stored.numbers if isinstance(stored, Tensor) else stored, key)
    if array.dtype.kind not in "fiub" and present.dtype.kind != "U":
        array = to_floats(array, key)
    if array.shape != present.shape:
        raise ValueError(
            f"{key} has shape {array.shape} in the state and {present.shape} in the "
            "model. Build the model with the sizes that it was saved with."
        )
    if (array != array).any():
        raise ValueError(f"{key} holds NaN. Load a state from before training diverged.")
    with np.errstate(all="ignore"):
        cast = array.astype(present.dtype if present.dtype.kind in "fiub" else array.dtype)
    return (cast if np.array_equal(cast, array) else array.copy())[()]
