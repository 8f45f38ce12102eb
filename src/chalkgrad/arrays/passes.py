"""The engine's backward pass, with short cuts that save time and change no gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from .. import arrays
from ..engine import backward
from .graph import ancestors
from .node import Node
from .values import Scalar, Shape, Value

# The engine's functions, with the types that they have here: rules also run on Tensors.
ApplyRule = Callable[[Node, int, Any], Value]
vjp = cast(ApplyRule, backward.vjp)
topological_sort = cast(Callable[[Node], list[Node]], backward.topological_sort)
unbroadcast = cast(Callable[[Value, Shape], Value], backward.unbroadcast)


def backpropagate(
    root: Node, seed: Value | Scalar, apply_rule: ApplyRule = vjp, oldest: int = 0
) -> dict[Node, Any]:
    """The gradient of every node behind `root`, leaving out those made before the order `oldest`.

    A `grad` inside a training loop would otherwise walk back through every earlier step.
    """
    getitem = arrays.ops.getitem
    indexed: set[Node] = set()  # the nodes whose gradient is a Scattered

    def apply_sparsely(node: Any, index: int, gradient: Any) -> Any:
        if indexed and type(gradient) is Scattered:
            gradient = gradient.dense
        if node.op is getitem:
            indexed.add(node.inputs[0])
            return Scattered([gradient], [node.settings[0]], node.inputs[0].shape)
        if apply_rule is vjp and len(node.arguments) == 2:  # as vjp does, in half the time
            x, y = node.arguments
            return node.op.rules[index](gradient, node.value, x, y)
        return apply_rule(node, index, gradient)

    gradients: dict[Any, Any] = {root: seed}
    if oldest:
        for node in reversed(ancestors(root, oldest=oldest)):
            if node in gradients:
                backward.chain_rule(node, gradients, apply_sparsely)
    else:
        gradients = backward.backpropagate(root, gradients[root], apply_sparsely)
    for node in indexed:
        gradients[node] = gradients[node].dense
    return gradients


@dataclass
class Scattered:
    """A contribution of zeros, with each of `values` added where its key points, and then `rest`.

    `Z[t]` sends `Z` a gradient for one row, and zeros for the rest. In a loop over a thousand
    rows, making each of those a full array would be slow. So they are collected in this form, and
    become one array when the sum is complete.
    """

    values: list[Value]
    keys: list[tuple]
    shape: Shape
    rest: Value | None = None

    __array_ufunc__ = None  # makes `array + self` call __radd__

    def __add__(self, other: "Value | Scattered") -> "Scattered":
        if isinstance(other, Scattered):
            self.values += other.values
            self.keys += other.keys
        else:
            self.rest = other if self.rest is None else self.rest + other
        return self  # only the backward loop holds one, so nobody misses the old

    __radd__ = __add__

    @cached_property
    def dense(self) -> Value:
        total = arrays.ops.scatter(self.values, self.keys, self.shape)
        return total if self.rest is None else self.rest + total
