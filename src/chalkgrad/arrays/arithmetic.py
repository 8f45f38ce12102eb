"""The engine's own operations, with the facts that formulas and generated code need about them."""

import operator
from functools import partial

from ..engine import rules
from .op import Op
from .values import Array, Value

elementwise = partial(Op.primitive, elementwise=True)

DESCRIBED: dict[rules.Op, Op] = {}  # for each of the engine's operations, the one here


def _described(op: rules.Op, **traits: object) -> Op:
    """One of the engine's elementwise operations, with the same forward function and rules."""
    DESCRIBED[op] = elementwise(op.name, op.forward, *op.rules, **traits)
    return DESCRIBED[op]


add = _described(rules.add, code="{} + {}")
multiply = _described(rules.multiply, code="{} * {}")
sigmoid = _described(rules.sigmoid, activation=True)
sigmoid.__doc__ = """The logistic function 1 / (1 + exp(-x)), which never overflows.

Args:
    x: A Tensor, an array or a number.

Example:
    >>> import chalkgrad as cg
    >>> print(cg.sigmoid(0), cg.grad(cg.sigmoid)(0))
    0.5 0.25
"""


def _stacked_rule_for_x(g: Array, out: Array, x: Array, y: Array) -> Value:
    if x.ndim <= 2 and y.ndim <= 2:
        return rules.matmul_rule_for_x(g, out, x, y)
    if y.ndim == 1:
        return g[..., None] * y
    return (y @ g[..., None])[..., 0] if x.ndim == 1 else g @ y.mT


def _stacked_rule_for_y(g: Array, out: Array, x: Array, y: Array) -> Value:
    if x.ndim <= 2 and y.ndim <= 2:
        return rules.matmul_rule_for_y(g, out, x, y)
    if x.ndim == 1:
        return x[:, None] * g[..., None, :]
    return (x.mT @ g[..., None])[..., 0] if y.ndim == 1 else x.mT @ g


# Here `@` also takes stacks of matrices, as NumPy's does. `.mT` transposes each matrix of a stack.
matmul = DESCRIBED[rules.matmul] = Op.primitive(
    "matmul", operator.matmul, _stacked_rule_for_x, _stacked_rule_for_y, code="{} @ {}"
)
negative = _described(rules.negative, code="-{}")
subtract = _described(rules.subtract, code="{} - {}")
divide = _described(rules.divide, code="{} / {}")
fixed_power = _described(rules.fixed_power, code="{} ** {}")
variable_power = _described(
    rules.power,
    code="{} ** {}",
    kink="0 for the base at 0⁰; 0 for the exponent when the base is 0",
)
