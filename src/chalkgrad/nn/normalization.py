"""Layers that shift and scale values to a mean of 0 and a variance of 1.

Each then applies a learned scale, gamma, and a learned shift, beta. They differ in the axis that
the mean runs along: down the batch, or across one sample's features.
"""

from math import inf

import numpy as np

from ..arrays import Parameter, Tensor, number_from, ops, whole_number
from .module import Module


class _Normalization(Module):
    drawn_whole = True

    def __init__(self, n: int, eps: float = 1e-5) -> None:
        self.n, self.eps = whole_number(n, "n"), number_from(0, inf, eps, "eps")
        self.gamma, self.beta = Parameter(np.ones(self.n)), Parameter(np.zeros(self.n))

    def normalized(self, centred: Tensor, variance: Tensor) -> Tensor:
        std = ops.sqrt(variance + self.eps).named("std")
        return centred.named("centred") / std * self.gamma + self.beta


class LayerNorm(_Normalization):
    """Normalises each sample along its last axis, in the same way in both modes.

    Args:
        n: The length of the last axis.
        eps: Added to the variance, so that there is no division by 0.

    Example:
        >>> LayerNorm(2)([[1, 3], [40, 20]]).data.round(3)
        array([[-1.,  1.],
               [ 1., -1.]])
    """

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1:] != (self.n,):
            raise ValueError(
                f"LayerNorm({self.n}) takes rows of {self.n} numbers, not shape {x.shape}. "
                "Give it the length of the last axis."
            )
        centred = x - x.mean(axis=-1, keepdims=True)
        return self.normalized(centred, (centred**2).mean(axis=-1, keepdims=True))


class BatchNorm1d(_Normalization):
    """Normalises each feature over the batch. It takes (samples, n) or (samples, n, length).

    Training mode uses the batch's own mean and variance, and keeps running averages of them in
    the buffers `running_mean` and `running_var`. It needs two or more samples. Evaluation mode uses
    those averages.

    Args:
        n: How many features there are.
        eps: Added to the variance, so that there is no division by 0.
        momentum: How far each batch moves the running averages towards its own statistics.

    Example:
        >>> layer = BatchNorm1d(1)
        >>> layer([[1], [3]]).data.round(3)
        array([[-1.],
               [ 1.]])
        >>> layer.running_mean.data
        array([0.2])
    """

    buffers = ("running_mean", "running_var")
    uses_mode = True

    def __init__(self, n: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__(n, eps)
        self.momentum = 1.0 if momentum == 1 else number_from(0, 1, momentum, "momentum")
        self.running_mean, self.running_var = Tensor(np.zeros(self.n)), Tensor(np.ones(self.n))

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim not in (2, 3) or x.shape[1] != self.n:
            raise ValueError(
                f"BatchNorm1d({self.n}) takes shape (samples, {self.n}) or (samples, {self.n}, "
                f"length), not {x.shape}. Give one sample as a batch of one row."
            )
        if x.ndim == 3:  # each place along the length counts as one more sample
            rows = self.forward(x.swapaxes(1, 2).reshape(-1, self.n))
            return rows.reshape(len(x), -1, self.n).swapaxes(1, 2)
        if not self.training:
            return self.normalized(x - self.running_mean, self.running_var)
        if len(x) < 2:
            raise ValueError(
                "BatchNorm1d needs two or more samples in training mode, as one has no variance. "
                "Call model.eval() to predict, or choose a batch_size that leaves no batch of one."
            )
        mean = x.mean(axis=0)
        centred = x - mean
        variance = (centred**2).mean(axis=0)
        unbiased, m = variance * (len(x) / (len(x) - 1)), self.momentum
        self.running_mean = (1 - m) * self.running_mean + m * mean.detach()
        self.running_var = (1 - m) * self.running_var + m * unbiased.detach()
        return self.normalized(centred, variance)
