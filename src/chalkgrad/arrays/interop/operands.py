"""Operands that are not Tensors, and results that carry no gradient."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import arrays
from ..graph import varies
from ..modes import adopted, recording, symbolic
from ..node import Node, leaf_of
from ..values import NUMBERS, Array, TensorBase, Value, to_array, to_floats


def operand(x: Any) -> Any:
    """`x` as an operation needs it: one Tensor if it holds any, and otherwise a float64 copy."""
    if isinstance(x, TensorBase):
        return x
    if type(x) is Array and x.dtype.kind == "f":
        return x.astype(float)
    if isinstance(x, np.matrix):
        raise TypeError(
            "an np.matrix gives * and ** another meaning than a Tensor does. Convert it with "
            "np.asarray, and write @ for a matrix product."
        )
    if isinstance(x, (list, tuple)) and holds_tensor(x):
        return arrays.ops.stack(x)
    if not holds_tensor(array := to_array(x)):
        return to_floats(array)
    flat = arrays.ops.stack(array.flat)
    return flat if array.ndim == 1 else flat.reshape(array.shape)


def holds_tensor(x: object) -> bool:
    """Whether `x` is a Tensor, or a list, tuple or array with one inside."""
    if isinstance(x, Array):
        return x.dtype.hasobject and any(isinstance(entry, TensorBase) for entry in x.flat)
    return any(map(holds_tensor, x)) if isinstance(x, (list, tuple)) else isinstance(x, TensorBase)


def node_of(x: object) -> Node:
    """The node of any operand. For plain data, that is usually a new leaf."""
    if type(x) in NUMBERS:
        return Node(np.float64(x))  # type: ignore[arg-type]
    if isinstance(x, Mask) and not symbolic.get() and (comparison := comparison_of(x)):
        return comparison
    converted = operand(x)
    return converted.node if isinstance(converted, TensorBase) else leaf_of(converted, x)


def result_without_gradient(node: Node, operands: Sequence[object]) -> Value:
    """What an operation returns when no gradient will flow back through it."""
    op, inputs = node.op, node.inputs
    if not holds_tensor(operands):
        return node.value
    if symbolic.get():
        if all(isinstance(x, bool) or getattr(x, "dtype", 0) == np.bool_ for x in operands):
            # Booleans stay booleans, as they do in NumPy: True + True is True, and not 2.
            inputs = [_as_booleans(x, node) for x in inputs]
            node = op.apply(inputs, node.settings)
        return arrays.tensor_of(Node(node.value, op, inputs, node.arguments))
    if any(op.rules):
        return arrays.tensor_of(Node(node.value))
    if node.value.dtype == bool and recording.get() and any(map(varies, inputs)):
        return mask_of(node)
    return adopted(node.value)


def _as_booleans(x: Node, result: Node) -> Node:
    if x.value.dtype == bool:
        return x
    return Node(np.broadcast_to(x.value != 0, x.shape or result.shape))


class Mask(np.ndarray):
    """The result of a comparison. It acts as a plain array, since it carries no gradient.

    When it next meets a Tensor, as in `np.where(w > 0, w, 0)`, its comparison joins the
    computation graph. A formula can then show `w > 0`, and not just an array of True and False.
    """

    comparison: Node | None = None  # a slice or a copy of a Mask has none

    def __array_wrap__(self, array: Array, context: Any = None, return_scalar: bool = False) -> Any:
        """NumPy passes each result through here. Only `&`, `|` and `~` give another Mask."""
        if context and (op := arrays.OPERATIONS.get(LOGICAL.get(context[0]))):
            nodes = [*map(comparison_of, context[1][: op.arity])]
            if all(nodes):
                return mask_of(op.apply(nodes))
        return array[()] if return_scalar else adopted(np.asarray(array))

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(np.asarray(self)[()])  # one boolean can be the key of a dict

    def __repr__(self) -> str:
        return repr(np.asarray(self)[()])


LOGICAL = {np.bitwise_and: np.logical_and, np.bitwise_or: np.logical_or, np.invert: np.logical_not}


def mask_of(node: Node) -> Mask:
    """The value of a comparison's node, as users get it."""
    mask = adopted(np.array(node.value))
    mask = mask if isinstance(mask, Mask) else mask.view(Mask)
    mask.comparison = node
    return mask


def comparison_of(x: object) -> Node | None:
    """The node that made `x`, if `x` is a Mask and has not been written to since."""
    node = x.comparison if isinstance(x, Mask) else None
    return node if node and np.array_equal(node.value, np.asarray(x)) else None
