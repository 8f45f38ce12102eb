"""PyTorch's functions in terms of chalkgrad's, under PyTorch's names and with its arguments.

An entry covers only the usual options, and ignores the others. That is safe, because its result is
kept only if it equals PyTorch's.
"""

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat

import numpy as np

from ... import nn
from ...arrays import Tensor, Value, ops

Axes = int | Sequence[int] | None
Pair = int | Sequence[int]


def _without_options(function: Callable[..., object]) -> Callable[..., object]:
    return lambda *inputs, **_: function(*inputs)


def _reduction(
    function: Callable[..., Value], x: Value, dim: Axes = None, keepdim: bool = False, **_: object
) -> Value:
    return function(x, axis=tuple(dim) if isinstance(dim, list) else dim, keepdims=keepdim)


def _extreme(
    along: Callable[..., Value],
    of_two: Callable[..., Value],
    x: Value,
    *rest: object,
    **options: object,
) -> Value:
    if rest and isinstance(rest[0], Tensor):
        return of_two(x, *rest)
    return _reduction(along, x, *rest, **options)  # type: ignore[arg-type]


def _spread(
    function: Callable[..., Value],
    x: Value,
    dim: Axes = None,
    unbiased: bool = True,
    keepdim: bool = False,
    correction: int | None = None,
) -> Value:
    ddof = int(unbiased) if correction is None else correction
    return _reduction(partial(function, ddof=ddof), x, dim, keepdim)


def _loss(each: Callable[..., Value], built_in: Callable[..., Value] | None = None) -> Callable:
    """`each` gives each sample's loss. `built_in` gives their mean, as in chalkgrad."""

    def loss(x: Value, target: Value, reduction: str = "mean", **_: object) -> Value:
        if built_in and reduction == "mean":
            with suppress(ValueError):  # it refuses some slips that PyTorch lets pass
                return built_in(x, target)
        losses = each(x, target)
        return losses if reduction == "none" else getattr(ops, reduction)(losses)

    return loss


def _picked(log_p: Value, classes: Value) -> Value:
    return -log_p[np.arange(len(classes)), classes]


def _linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    return _biased(x @ weight.T, bias)


def _biased(x: Value, bias: Value | None, trailing_axes: int = 0) -> Value:
    return x if bias is None else x + _per_channel(bias, trailing_axes)


def _per_channel(x: Value, trailing_axes: int) -> Value:
    return x.reshape(-1, *repeat(1, trailing_axes)) if trailing_axes else x


def _pair(size: Pair) -> tuple[int, ...]:
    return tuple(map(int, np.broadcast_to(size, 2)))


def _conv2d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    *_: object,
) -> Value:
    if isinstance(padding, str):
        padding = [n // 2 for n in weight.shape[2:]] if padding == "same" else 0
    return _biased(ops.conv2d(x, weight, _pair(stride), _pair(padding)), bias, 2)


def _conv1d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    *_: object,
) -> Value:
    rows = x[..., None, :], weight[..., None, :]
    return _conv2d(*rows, bias, stride, (0, _pair(padding)[0]))[..., 0, :]


def _max_pool2d(
    x: Value, kernel_size: Pair, stride: Pair | None = None, *_: object, **__: object
) -> Value:
    return ops.max_pool2d(x, _pair(kernel_size), _pair(stride or kernel_size))


def _avg_pool2d(x: Value, kernel_size: Pair, *_: object, **__: object) -> Value:
    down, across = _pair(kernel_size)
    return x.reshape(*x.shape[:-2], -1, down, x.shape[-1] // across, across).mean((-3, -1))


def _standardised(x: Value, axes: tuple[int, ...], eps: float) -> Value:
    centred = (x - x.mean(axes, keepdims=True)).named("centred")
    return centred / ops.sqrt((centred**2).mean(axes, keepdims=True) + eps).named("std")


def _scaled(x: Value, weight: Value | None, bias: Value | None, trailing_axes: int = 0) -> Value:
    return _biased(
        x if weight is None else x * _per_channel(weight, trailing_axes), bias, trailing_axes
    )


def _layer_norm(
    x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float
) -> Value:
    return _scaled(_standardised(x, tuple(range(-len(shape), 0)), eps), weight, bias)


def _group_norm(
    x: Value, groups: int, weight: Value | None, bias: Value | None, eps: float
) -> Value:
    standard = _standardised(x.reshape(len(x), groups, -1), (2,), eps)
    return _scaled(standard.reshape(x.shape), weight, bias, x.ndim - 2)


def _batch_norm(
    x: Value,
    mean: Value,
    variance: Value,
    weight: Value | None,
    bias: Value | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Value:
    trailing = x.ndim - 2
    if training:
        x = _standardised(x, (0, *range(2, x.ndim)), eps)
    else:
        x = (x - _per_channel(mean, trailing)) / ops.sqrt(_per_channel(variance, trailing) + eps)
    return _scaled(x, weight, bias, trailing)


def _embedding(index: Value, weight: Value, padding_idx: int | None = None, **_: object) -> Value:
    if padding_idx is not None and padding_idx % len(weight) in index:
        raise ValueError("PyTorch gives the row for padding no gradient")
    return weight[index]


def _written(x: Value, key: int | tuple, value: Value) -> Value:
    x[key] = value
    return x


def _smooth_l1(x: Value, target: Value) -> Value:
    error = x - target
    return ops.where(abs(error) < 1, 0.5 * error**2, abs(error) - 0.5)


_AS_IN_NUMPY = "exp expm1 log log1p log2 log10 sqrt square abs sign sin cos tan sinh cosh tanh erf"
_AS_IN_NUMPY += (
    " relu sigmoid reciprocal maximum minimum matmul dot outer einsum tril triu trace diag"
)
_OPERATORS = "add sub mul truediv pow neg gt ge lt le eq ne getitem invert"

# These give the same numbers in another shape, which is read from PyTorch's result.
RESHAPES = {"view", "view_as", "reshape", "reshape_as", "flatten", "squeeze", "unsqueeze"}
EXPANSIONS = {"expand", "expand_as"}
# These multiply by a random mask.
DROPOUTS = {"dropout", "dropout1d", "dropout2d"}
# These give the same numbers, in the same memory.
ALIASES = {"detach", "data", "contiguous", "to", "cpu", "float", "double", "type", "type_as"}

TABLE: dict[str, Callable[..., object]] = {
    **{name: _without_options(getattr(ops, name)) for name in _AS_IN_NUMPY.split()},
    **{name: getattr(operator, name) for name in _OPERATORS.split()},
    **{name: partial(_reduction, getattr(ops, name)) for name in ("sum", "mean", "logsumexp")},
    "div": operator.truediv,
    "rsub": lambda x, y: y - x,
    "rdiv": lambda x, y: y / x,
    "rpow": lambda x, base: base**x,
    "rsqrt": lambda x: x**-0.5,
    "mm": operator.matmul,
    "bmm": operator.matmul,
    "mv": operator.matmul,
    "max": partial(_extreme, ops.max, ops.maximum),
    "min": partial(_extreme, ops.min, ops.minimum),
    "var": partial(_spread, ops.var),
    "std": partial(_spread, ops.std),
    "norm": lambda x, p=2, **options: _reduction(ops.norm, x, **options),
    "clamp": lambda x, min=None, max=None: ops.clip(x, min, max),
    "where": ops.where,
    "masked_fill": lambda x, mask, value: ops.where(mask, value, x),
    # Moving numbers.
    "clone": _without_options(ops.copy),
    "T": ops.transpose,
    "mT": lambda x: x.swapaxes(-1, -2),
    "t": ops.transpose,
    "transpose": ops.swapaxes,
    "permute": lambda x, *axes: ops.transpose(x, np.ravel(axes).tolist()),
    "cat": lambda parts, dim=0: ops.concatenate(parts, dim),
    "stack": lambda parts, dim=0: ops.stack(parts, dim),
    "chunk": lambda x, count, dim=0: ops.split(x, count, dim),
    "split": lambda x, size, dim=0: ops.split(x, x.shape[dim] // size, dim),
    "gather": lambda x, dim, index: ops.take_along_axis(x, index, dim),
    "setitem": _written,
    # Layers and activations.
    "linear": _linear,
    "conv1d": _conv1d,
    "conv2d": _conv2d,
    "max_pool2d": _max_pool2d,
    "avg_pool2d": _avg_pool2d,
    "adaptive_avg_pool2d": lambda x, size: _avg_pool2d(x, np.floor_divide(x.shape[-2:], size)),
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    "batch_norm": _batch_norm,
    "embedding": _embedding,
    "softmax": lambda x, dim, **_: ops.softmax(x, dim),
    "log_softmax": lambda x, dim, **_: ops.log_softmax(x, dim),
    "leaky_relu": lambda x, negative_slope=0.01, **_: ops.where(x > 0, x, negative_slope * x),
    "elu": lambda x, alpha=1, **_: ops.where(x > 0, x, alpha * ops.expm1(x)),
    "silu": lambda x, **_: x * ops.sigmoid(x),
    "softplus": lambda x, *_: ops.logaddexp(0, x),
    "gelu": lambda x, **_: 0.5 * x * (1 + ops.erf(x / math.sqrt(2))),
    # Losses.
    "mse_loss": _loss(lambda x, y: (x - y) ** 2, nn.mse),
    "l1_loss": _loss(lambda x, y: abs(x - y)),
    "smooth_l1_loss": _loss(_smooth_l1),
    "nll_loss": _loss(_picked),
    "cross_entropy": _loss(lambda z, y: _picked(ops.log_softmax(z), y), nn.cross_entropy),
    "binary_cross_entropy": _loss(lambda p, y: -(y * ops.log(p) + (1 - y) * ops.log(1 - p))),
    "binary_cross_entropy_with_logits": _loss(
        lambda z, y: ops.logaddexp(0, z) - y * z, nn.binary_cross_entropy
    ),
}
