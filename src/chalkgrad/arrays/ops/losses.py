"""The built-in losses, each as one step. Their inputs are checked in nn/losses.py."""

import numpy as np

from ..arithmetic import sigmoid
from ..op import Op
from ..values import Value
from .activations import log_softmax_along, softmax_along
from .reductions import symbolic_count

mean_square = Op.primitive(
    "mean_square",
    lambda error: (error * error).sum() / error.size,
    lambda g, out, error: g * 2 / symbolic_count(error) * error,
    code="np.mean({} ** 2)",
)
half_mean_square = Op.primitive(
    "half_mean_square",
    lambda error: (error * error).sum() / (2 * error.size),
    lambda g, out, error: g / symbolic_count(error) * error,
    code="np.mean({} ** 2) / 2",
)
half_sum_of_squares = Op.primitive(
    "half_sum_of_squares",
    lambda error: (error * error).sum() / 2,
    lambda g, out, error: g * error,
    code="np.sum({} ** 2) / 2",
)
binary_cross_entropy = Op.primitive(
    "binary_cross_entropy",
    lambda z, y: np.mean(np.logaddexp(0, z) - y * z),
    lambda g, out, z, y: g * (sigmoid(z) - y) / symbolic_count(z),
    lambda g, out, z, y: -g * z / symbolic_count(z),
)

# A row for each label, with 1 at its class and 0 at the others.
one_hot = Op.primitive(
    "one_hot",
    lambda labels, classes: 1.0 * (labels[..., None] == np.arange(classes)),
    None,
    code="np.eye({1})[np.intp({0})]",
)


def _samples_in(z: Value) -> Value | int:
    return symbolic_count(z, tuple(range(z.ndim - 1)))


def _cross_entropy_values(z: Value, y: Value) -> Value:
    y = y if y.ndim == z.ndim else one_hot.forward(y, z.shape[-1])
    log_p = np.where(y, log_softmax_along.forward(z, -1), 0)  # 0·inf would be NaN
    return -(y * log_p).sum() / (z.size // z.shape[-1])


def _cross_entropy_rule(g: Value, out: Value, z: Value, y: Value) -> Value:
    p, scale = softmax_along(z, -1), g / _samples_in(z)
    if y.ndim < z.ndim:
        return scale * (p - one_hot(y, z.shape[-1]))
    return scale * (p * y.sum(-1, keepdims=True) - y)  # each sum is 1, but for rounding


def _cross_entropy_rule_for_y(g: Value, out: Value, z: Value, y: Value) -> Value:
    if y.ndim < z.ndim:  # a class number cannot change a little
        return np.zeros(y.shape)
    return -g * log_softmax_along(z, -1) / _samples_in(z)


cross_entropy = Op.primitive(
    "cross_entropy", _cross_entropy_values, _cross_entropy_rule, _cross_entropy_rule_for_y
)
