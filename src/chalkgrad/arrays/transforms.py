"""Functions of functions: `grad`, `value_and_grad`, `jacobian`, `hessian` and `jvp`."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from . import ops
from .gradients import contribution_of, gradients_of, has_nan
from .graph import ancestors, varies
from .interop.operands import holds_tensor, node_of, operand
from .modes import nested, recording, switched, symbolic
from .node import Node
from .passes import ApplyRule, backpropagate, topological_sort, vjp
from .tensor import Parameter, Tensor, tensor_of
from .values import Array, Value, numbers_in

Argnums = int | tuple[int, ...]
Nested: TypeAlias = Any  # a number or an array, or a dict, list or tuple of Nested


def value_and_grad(f: Callable, argnums: Argnums = 0) -> Callable:
    """Make a function that returns both the value of `f` and its gradient.

    Args:
        f: A function that returns one number.
        argnums: The position of the argument to differentiate by, or a tuple of positions.

    Example:
        >>> print(*value_and_grad(lambda x: x**2)(3.0))
        9.0 6.0
    """

    def differentiated(*args: Nested, **kwargs: object) -> tuple[Value, Nested]:
        call = _Call(f, argnums, args, kwargs)
        if call.out.size != 1:
            raise ValueError(
                f"grad needs a function that returns one number, not shape {call.out.shape}. "
                "Sum the result, or use cg.jacobian."
            )
        return call.result(tensor_of(call.out)), call.shaped(call.pull_back().__getitem__)

    return differentiated


def grad(f: Callable, argnums: Argnums = 0) -> Callable:
    """Make the function that computes the gradient of `f`. It can be differentiated again.

    Args:
        f: A function that returns one number.
        argnums: The position of the argument to differentiate by, or a tuple of positions. The
            argument may be a number, an array, or a dict or list of arrays.

    Example:
        >>> print(grad(lambda x: x**3)(2.0), grad(grad(lambda x: x**3))(1.0))
        12.0 6.0
    """
    return lambda *args, **kwargs: value_and_grad(f, argnums)(*args, **kwargs)[1]


def jacobian(f: Callable, argnums: Argnums = 0) -> Callable:
    """Make a function for every output's derivative by every input, one backward pass per output.

    Args:
        f: A function that returns an array. The Jacobian has shape `output.shape + input.shape`.
        argnums: The position of the argument to differentiate by, or a tuple of positions.

    Example:
        >>> jacobian(lambda x: x**2)([1.0, 3.0])
        array([[2., 0.],
               [0., 6.]])
    """

    def differentiated(*args: Nested, **kwargs: object) -> Nested:
        call = _Call(f, argnums, args, kwargs)
        shape, size = call.out.shape, call.out.size
        rows = [call.pull_back(np.eye(1, size, row).reshape(shape)) for row in range(size)]
        return call.shaped(lambda x: ops.reshape([row[x] for row in rows], shape + x.shape))

    return differentiated


def hessian(f: Callable, argnums: Argnums = 0) -> Callable:
    """Make a function for the second derivatives of `f`.

    Args:
        f: A function that returns one number.
        argnums: The position of the argument. A tuple of them gives a tuple of tuples of blocks.

    Example:
        >>> hessian(lambda x: x[0] ** 2 * x[1])([1.0, 3.0])
        array([[6., 2.],
               [2., 0.]])
    """
    if isinstance(argnums, int):
        return jacobian(jacobian(f, argnums), argnums)
    rows = [jacobian(jacobian(f, number), argnums) for number in argnums]
    return lambda *args, **kwargs: tuple(row(*args, **kwargs) for row in rows)


def jvp(f: Callable, x: Nested, v: Nested) -> tuple[Value, Value]:
    """Forward mode: `f(x)`, and the Jacobian-vector product, its derivative in the direction `v`.

    Args:
        f: The function.
        x: A number, an array, or a dict or list of arrays. A tuple holds several arguments.
        v: The direction, with the same shapes and keys as `x`.

    Example:
        >>> print(*jvp(lambda a, b: a * b, (2.0, 5.0), (1.0, 0.0)))
        10.0 5.0
    """
    arguments, directions = (x, v) if type(x) is tuple else ((x,), (v,))
    call = _Call(f, tuple(range(len(arguments))), arguments, {})
    seeds = dict(_paired(call.chosen, directions))
    call.keeps_graph |= holds_tensor([*seeds.values()])
    found = tangents_of(call.out, seeds, create_graph if call.keeps_graph else vjp)
    tangent = found.get(call.out, np.zeros(call.out.shape))
    return call.result(tensor_of(call.out)), call.result(tangent)


@np.errstate(all="ignore")
def tangents_of(
    root: Node, seeds: dict[Node, Value], apply_rule: ApplyRule = vjp
) -> dict[Node, Value]:
    """The chain rule in topological order. Nodes that `seeds` do not move are left out."""
    tangents = dict(seeds)
    for node in ancestors(root):
        for index in node.edges:
            if (source := node.inputs[index]) in tangents and node not in seeds:
                part = apply_forward_rule(node, index, tangents[source], apply_rule)
                tangents[node] = tangents[node] + part if node in tangents else part
    spoiled = [node for node in tangents if node not in seeds and has_nan(tangents[node])]
    if root in spoiled and np.isfinite(root.value).all():
        raise FloatingPointError(
            f"the value is finite but its tangent is NaN, in {spoiled[0].op.name}, where 0 met "
            "infinity. Keep the input of sqrt, log or a division inside its domain."
        )
    return tangents


def apply_forward_rule(
    node: Node, index: int, tangent: Value, apply_rule: ApplyRule = vjp
) -> Value:
    """Carry a tangent forwards across one edge, by the rule that carries gradients back.

    That rule multiplies `g` by the Jacobian, and forward mode needs the same matrix transposed.
    A backward pass through the rule itself is just that.
    """
    zeros = np.zeros(node.shape)
    if node.op.elementwise:  # the Jacobian is diagonal, so it is its own transpose
        part = apply_rule(node, index, tangent)
        return part if part.shape == node.shape else zeros + part
    with switched(recording):
        g = Parameter(zeros + 1)
        contribution = node_of(contribution_of(node, index, g, create_graph))
    return backpropagate(contribution, tangent, apply_rule, g.node.order).get(g.node, zeros)


def create_graph(node: Node, index: int, gradient: Value) -> Value:
    """Run a rule on Tensors, so that its contribution has a computation graph of its own."""
    op = node.op
    if isinstance(op, ops.Variadic) and op is not ops.contraction:
        return vjp(node, index, gradient)  # its rule reads no value, and it may have 1,000 inputs
    inputs: list = [tensor_of(x) if x.shape or varies(x) else x.value for x in node.inputs]
    inputs = [inputs] if op is ops.contraction else inputs
    return op.rules[index](gradient, tensor_of(node), *inputs, *node.settings)  # type: ignore[misc]


def _paired(x: Nested, v: Nested) -> list[tuple[Node, Value]]:
    """Each of the variables `x`, with its part of the direction `v`."""
    if isinstance(x, list | tuple) and isinstance(v, list | tuple):
        x, v = dict(enumerate(x)), dict(enumerate(v))
    if isinstance(x, Node) and (v := operand(v)).shape == x.shape:
        return [(x, v)]
    if isinstance(x, dict) and isinstance(v, dict) and x.keys() == v.keys():
        return [pair for key in x for pair in _paired(x[key], v[key])]
    raise ValueError("jvp needs one number in v for each number in x: the same shapes and keys.")


class _Call:
    """One recorded call of a function.

    Attributes:
        variables: A node for each array that is differentiated by.
        chosen: The same nodes, nested as the arguments are, in a tuple if `argnums` is one.
        out: The node of the result.
        keeps_graph: Whether the derivative may be differentiated in turn, and so is a Tensor.
    """

    def __init__(self, f: Callable, argnums: Argnums, args: tuple, kwargs: dict) -> None:
        self.variables: list[Node] = []
        self.keeps_graph = nested.get() or any(isinstance(x, Tensor) for x in args)
        numbers = [argnums] if isinstance(argnums, int) else argnums
        if not all(-len(args) <= n < len(args) for n in numbers):
            raise ValueError(f"argnums={argnums}, but there are {len(args)} positional arguments")
        arguments = list(args)
        for n in numbers:
            arguments[n] = _each(self._variable, args[n])
        chosen = tuple(_each(node_of, arguments[n]) for n in numbers)
        self.chosen = chosen[0] if isinstance(argnums, int) else chosen
        with switched(recording), switched(nested):
            self.out = node_of(f(*arguments, **kwargs))
        # If the function closes over a parameter, its derivative depends on that, too.
        leaves = {x for x in topological_sort(self.out) if x.needs_gradient and not x.edges}
        self.keeps_graph |= not leaves.issubset(self.variables)
        self.keeps_graph = symbolic.get() or (recording.get() and self.keeps_graph)

    def _variable(self, x: object) -> Tensor:
        # A fresh node, or nested gradients by the same variable would be taken for each other.
        self.keeps_graph |= holds_tensor(x)
        variable = ops.identity.apply([node_of(operand(x))])
        variable.needs_gradient = True
        self.variables.append(variable)
        return tensor_of(variable)

    def pull_back(self, seed: Array | None = None) -> dict[Node, Value]:
        apply_rule = create_graph if self.keeps_graph else vjp
        found = gradients_of(self.out, seed, apply_rule, self.variables)
        return {x: found[x] if x in found else np.zeros(x.shape) for x in self.variables}

    def shaped(self, derivative: Callable[[Node], Value]) -> Nested:
        """The derivatives, in the containers that the arguments came in."""
        return _each(lambda x: self.result(derivative(x)), self.chosen)

    def result(self, value: Value) -> Value:
        return Tensor(value) if self.keeps_graph else np.array(numbers_in(value))[()]


def _each(function: Callable, x: Nested) -> Nested:
    """Apply `function` to each array in a dict or a list of arrays. A list of numbers is one."""
    if isinstance(x, dict):
        return {key: _each(function, item) for key, item in x.items()}
    if type(x) in (list, tuple) and _holds_array(x):
        return type(x)(_each(function, item) for item in x)
    return function(x)


def _holds_array(x: object) -> bool:
    if isinstance(x, list | tuple):
        return any(map(_holds_array, x))
    return isinstance(x, dict | Node) or getattr(x, "ndim", 0) > 0
