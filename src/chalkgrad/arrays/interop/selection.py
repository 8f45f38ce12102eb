"""`h[h < 0] *= 0.1` in generated code, which must hold wherever the mask falls.

The length of `h[mask]` changes with the values, so it cannot be traced. But if it only goes back
under the same mask, every number can be computed, and np.where can choose.
"""

from dataclasses import dataclass
from typing import Any, NoReturn, TypeGuard

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..graph import is_constant
from ..modes import FrozenValueError, symbolic
from ..node import Node
from ..tensor import Tensor
from ..values import Value


def is_traced_mask(key: object) -> TypeGuard[Tensor]:
    """Whether an index is a mask that may fall elsewhere when the generated code runs."""
    if not (isinstance(key, Tensor) and symbolic.get()):
        return False
    return key.dtype == bool and not is_constant(key.node)


def _refuse(*args: object, **kwargs: object) -> NoReturn:
    raise FrozenValueError(
        "indexing by a computed mask gives as many numbers as the mask has now, and generated "
        "code would keep that count for ever. Use np.where(mask, a, b)."
    )


@dataclass(eq=False)
class Selection(NDArrayOperatorsMixin):
    """`t[mask]` in a symbolic graph: `whole` has t's shape, and only counts under the mask."""

    whole: Value
    mask: Tensor

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: "Value | Selection", **kwargs: Any
    ) -> "Selection":
        [result] = kwargs.pop("out", [Selection(self.whole, self.mask)])
        if method != "__call__" or ufunc.signature or kwargs or not isinstance(result, Selection):
            _refuse()
        result.whole = ufunc(*map(self._in_every_domain, inputs))
        return result

    def _in_every_domain(self, x: "Value | Selection") -> Value:
        """An operand with 1 outside the mask, so that a log or a division there does no harm."""
        whole = _under(self.mask, x)
        if not isinstance(x, Selection):
            return whole
        return np.where(_stretched(self.mask, whole), whole, True)  # True leaves booleans as such

    __array__ = __array_function__ = __len__ = __bool__ = __getitem__ = __getattr__ = _refuse


def write_where(t: Tensor, mask: Tensor, value: Value | Selection) -> Value:
    """What `t` becomes by `t[mask] = value`."""
    return np.where(_stretched(mask, t), _under(mask, value), t)


def _stretched(mask: Tensor, t: Value) -> Value:
    """An index lines up with the first axes of `t`, whereas np.where lines up the last."""
    return mask[(..., *[None] * (t.ndim - mask.ndim))] if t.ndim > mask.ndim else mask


def _under(mask: Tensor, x: Value | Selection) -> Value:
    """A single number, or the whole of a Selection by the same mask. All else is refused."""
    if isinstance(x, Selection) and _recipe(x.mask.node) == _recipe(mask.node):
        return x.whole
    return _refuse() if isinstance(x, Selection) or np.ndim(x) else x


def _recipe(node: Node, depth: int = 6) -> object:
    """How a value is made, by which `x < 0` that is typed twice is known as one mask."""
    if is_constant(node):
        return node.shape, node.value.tobytes()
    if node.op is None or not depth:
        return node
    return node.op, repr(node.settings), [_recipe(x, depth - 1) for x in node.inputs]
