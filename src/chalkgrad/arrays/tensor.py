"""chalkgrad's Tensor: the engine's, with checks on its gradients and all that an array can do.

It inherits its operators from the engine, and from interop/ its accessors `.data` and `.grad` and
such things as `t.mean()`, `t[i]` and `np.exp(t)`. Each operation ends in `compute`, below.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arithmetic import DESCRIBED
from .gradients import gradients_of
from .interop.dispatch import is_foreign
from .interop.methods import ArrayMethods
from .interop.operands import holds_tensor, node_of, operand, result_without_gradient
from .modes import on_backward, on_showing, recording
from .node import Metadata, Node, leaf_of, metadata_of
from .values import Operand, to_floats

_blank = object.__new__  # makes a Tensor without __init__, which would give it a new leaf


class Tensor(ArrayMethods):
    """A float64 number or array that remembers how it was computed.

    Args:
        data: A number, a list, an array or a DataFrame. It is copied.
        requires_grad: Whether `backward` should compute its gradient.
        name: What to call it in messages and formulas.

    Example:
        >>> x, y = Tensor(2.0, requires_grad=True), Tensor(3.0, requires_grad=True)
        >>> z = x * y
        >>> z
        Tensor(6., op='multiply')
        >>> z.backward()
        >>> print(x.grad, y.grad)
        3.0 2.0
    """

    __slots__ = ()

    def __init__(self, data: Operand, requires_grad: bool = False, name: str | None = None) -> None:
        self.storage = None
        if holds_tensor(data):  # Tensor([s, t]) stays connected to s and t
            self.last_node = operand(data).copy("K").node
        else:
            self.last_node = leaf_of(to_floats(data), data)
        if requires_grad:
            self.requires_grad = True
        if name is not None:
            self.name = name

    @property
    def node(self) -> Node:  # type: ignore[override]
        """The node that holds its value. That is simply `last_node`, unless it can be written to.

        After `t[0] = 1`, say, the new numbers wait in `storage` until a node is made for them.
        """
        return self.last_node if self.storage is None else self.storage.node_of(self)

    @staticmethod
    def compute(op: Any, operands: Sequence[object], settings: tuple = ()) -> Any:
        """Apply an operation to Tensors, arrays or numbers. Plain data alone gives an array.

        The engine's operators pass the engine's own Op, for which `DESCRIBED` has the one here.
        """
        inputs, is_operator = [], op in DESCRIBED
        for x in operands:
            if isinstance(x, Tensor):  # `x.node`, without the time that a call takes
                inputs.append(x.last_node if x.storage is None else x.node)
            elif is_operator and is_foreign(type(x)):  # type: ignore[arg-type]
                return NotImplemented  # Python then gives the operator to the other library
            else:
                inputs.append(node_of(x))
        if is_operator:
            op = DESCRIBED[op]
        try:
            node = op.apply(inputs, settings)
        except ValueError as error:
            shapes = " and ".join(str(x.shape) for x in inputs)
            raise type(error)(f"{op.name} cannot take shapes {shapes}: {error}") from None
        if node.edges and recording.get():
            result = _blank(Tensor)
            result.last_node, result.storage = node, None
            return result
        return result_without_gradient(node, operands)

    def backward(self, gradient: Operand | None = None) -> None:
        """Set `.grad` on the parameters behind this Tensor, and on every value in between.

        A leaf adds to the gradient that it holds, so set its `.grad` to None between training
        steps. An intermediate value keeps only the latest gradient.

        Args:
            gradient: The upstream gradient, in this Tensor's shape. Leave it out for a loss.

        Example:
            >>> w = Parameter([1.0, 2.0])
            >>> (w * w).sum().backward()
            >>> w.grad
            array([2., 4.])
        """
        root = self.node
        if not root.needs_gradient:
            raise ValueError(
                "nothing here needs a gradient. Start from cg.Parameter(...) or "
                "Tensor(..., requires_grad=True), and compute outside no_grad()."
            )
        on_backward.get()(root)
        for node, total in gradients_of(root, gradient).items():
            if node.op is None and (earlier := metadata_of(node).gradient) is not None:
                total = earlier + total  # a leaf accumulates
            (node.metadata or node).gradient = total

    def named(self, name: str | None) -> Tensor:
        """Set the name that messages and formulas use, and return this Tensor.

        Args:
            name: The name, or None to remove it.

        Example:
            >>> (Parameter(2.0) + 1).named("h")
            Tensor(3., op='add', name='h')
        """
        metadata_of(self.node).name = name
        return self

    name = property(lambda self: self.metadata.name, named, doc="Its name, or None.")  # type: ignore[arg-type]

    def __repr__(self) -> str:
        on_showing.get()(self)
        kind, node = type(self).__name__, self.node
        parts = [np.array2string(np.asarray(node.value), separator=", ", prefix=kind + "(")]
        if node.op:
            parts.append(f"op={node.op.name!r}")
        elif node.needs_gradient and not isinstance(self, Parameter):
            parts.append("requires_grad=True")
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        return f"{kind}({', '.join(parts)})"


class Parameter(Tensor):
    """A weight: a leaf that requires a gradient, and that modules collect for training.

    Args:
        data: Its starting value, which is copied.
        name: What to call it in messages and formulas.

    Example:
        >>> w = Parameter(3.0)
        >>> (w * w).backward()
        >>> w.data -= 0.25 * w.grad  # one step of gradient descent
        >>> w
        Parameter(1.5)
    """

    __slots__ = ()

    def __init__(self, data: Operand, name: str | None = None) -> None:
        if type(data) is not float and holds_tensor(data):  # the first test only saves time
            data = operand(data).read("Parameter(t)")
        metadata = Metadata()
        metadata.name, metadata.is_parameter = name, True
        self.last_node = Node(to_floats(data), needs_gradient=True, metadata=metadata)
        self.storage = None


def tensor_of(node: Node, kind: type[Tensor] = Tensor) -> Tensor:
    """A new Tensor for an existing node."""
    t = _blank(kind)
    t.last_node, t.storage = node, None
    return t
