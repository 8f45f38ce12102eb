"""The functions between a network's layers. None of them overflows."""

import numpy as np

from ..arithmetic import elementwise
from ..op import Op
from ..values import Operand, Value
from .reductions import Axis, lined_up, reduction


def _lowered(x: Value, axis: Axis) -> Value:
    """Softmax ignores a shift, and with the largest number at 0, exp cannot overflow."""
    return x - np.max(x, axis, keepdims=True)


def _softmax_values(x: Value, axis: Axis) -> Value:
    powers = np.exp(_lowered(x, axis))
    return powers / np.sum(powers, axis, keepdims=True)


def _log_softmax_values(x: Value, axis: Axis) -> Value:
    x = _lowered(x, axis)
    return x - np.log(np.sum(np.exp(x), axis=axis, keepdims=True))


@np.errstate(divide="ignore")  # the log of an empty sum is rightly minus infinity
def _logsumexp_values(x: Value, axis: Axis, keepdims: bool) -> Value:
    top = np.max(x, axis, keepdims=keepdims) if x.size else np.sum(x, axis, keepdims=keepdims)
    top = np.where(np.abs(top) < np.inf, top, 0)
    return top + np.log(
        np.sum(np.exp(x - lined_up(top, axis, keepdims)), axis=axis, keepdims=keepdims)
    )


def _logsumexp_rule(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    is_masked = lined_up(out, axis, keepdims) == -np.inf  # every score is -inf, and has no softmax
    return lined_up(g, axis, keepdims) * softmax_along(np.where(is_masked, 0, x), axis)


relu = elementwise(
    "relu",
    lambda x: np.maximum(x, 0),
    lambda g, out, x: g * (x > 0),
    activation=True,
    kink="0 at 0",
)
relu.__doc__ = """The rectifier max(x, 0). Its derivative at 0 is taken to be 0.

Args:
    x: A Tensor, an array or a number.

Example:
    >>> import chalkgrad as cg
    >>> cg.relu([-1, 2])
    array([0., 2.])
"""
softmax_along = Op.primitive(
    "softmax",
    _softmax_values,
    lambda g, out, x, axis: out * (g - np.sum(g * out, axis, keepdims=True)),
    activation=True,
)
log_softmax_along = Op.primitive(
    "log_softmax",
    _log_softmax_values,
    lambda g, out, x, axis: g - softmax_along(x, axis) * np.sum(g, axis, keepdims=True),
    activation=True,
)
logsumexp_along, logsumexp = reduction("logsumexp", _logsumexp_values, _logsumexp_rule, code=None)
logsumexp.__doc__ = """log(sum(exp(a))), computed so that it cannot overflow.

Args:
    a: A Tensor, an array or a list.
    axis: The axis or axes to sum over. By default, all of them.
    keepdims: Whether those axes stay in the result, with length 1.

Example:
    >>> import chalkgrad as cg
    >>> print(cg.logsumexp([1000, 1000]).round(3))
    1000.693
"""


def softmax(x: Operand, axis: Axis = -1) -> Value:
    """Turn scores into probabilities: exp(x) / sum(exp(x)), computed so that it cannot overflow.

    Args:
        x: A Tensor, an array or a list.
        axis: The axis along which the result adds up to 1.

    Example:
        >>> softmax([0, np.log(3)])
        array([0.25, 0.75])
    """
    return softmax_along(x, axis)


def log_softmax(x: Operand, axis: Axis = -1) -> Value:
    """The log of `softmax`, which stays finite even where the probability rounds to 0.

    Args:
        x: A Tensor, an array or a list.
        axis: The axis along which the probabilities add up to 1.

    Example:
        >>> log_softmax([0, 1000])
        array([-1000.,     0.])
    """
    return log_softmax_along(x, axis)
