"""The layers that small networks are made of, and their weights before training."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    FrozenValueError,
    Parameter,
    Shape,
    Tensor,
    Value,
    number_from,
    numbers_in,
    ops,
    whole_number,
)
from .module import Module

Seed = int | np.random.Generator | None  # or whatever else np.random.default_rng takes
Init = str | Callable[..., ArrayLike] | None
Layer = Callable[[Value], Value]


class Linear(Module):
    """A fully connected layer: `x @ w + b`, where `w` has shape (inputs, outputs).

    Args:
        inputs: How many numbers each sample has.
        outputs: How many numbers the layer gives for each sample.
        bias: Whether to add `b`.
        rng: A seed or a NumPy generator, for the starting weights.
        init: How the weights start. "xavier" is uniform in ±√(6 / (inputs + outputs)), "he" is
            normal with variance 2 / inputs, and a function is called as `init(shape)`, or as
            `init(shape, rng)` if it takes both. The biases then start at 0. By default, weights
            and biases are uniform in ±1/√inputs, as in PyTorch.

    Example:
        >>> Linear(2, 1, init=np.ones)([[1, 2], [3, 4]]).data
        array([[3.],
               [7.]])
    """

    def __init__(
        self, inputs: int, outputs: int, bias: bool = True, rng: Seed = None, init: Init = None
    ) -> None:
        shape = whole_number(inputs, "inputs"), whole_number(outputs, "outputs")
        self.w, self.b = new_parameters(shape, *shape, shape[1] if bias else 0, rng, init)

    def forward(self, x: Value) -> Value:
        if self.w.shape[0] == 1 and np.ndim(x) < 2 and np.shape(x) != (1,):
            x = np.expand_dims(x, -1)  # with one input, flat data can only be a column
        try:
            product = x @ self.w
        except ValueError:
            raise ValueError(
                f"Linear{self.w.shape} takes rows of {len(self.w)} numbers, not shape "
                f"{np.shape(x)}. Give it as many inputs as the data has columns."
            ) from None
        return product if self.b is None else product + self.b


class Sequential(Module):
    """Layers in a row: each one's output is the next one's input.

    Parameters are named by their layer's position, as "0.w" and "2.b" are. `model[0]` is the first
    layer, and `model[:2]` is a Sequential that shares the first two.

    Args:
        *layers: Modules, or functions that have no Parameters of their own.

    Example:
        >>> Sequential(Linear(2, 4), np.tanh, Linear(4, 1))[:2]([[1, 2]]).shape
        (1, 4)
    """

    def __init__(self, *layers: Layer) -> None:
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(
                    f"{layer!r} is not a layer. Write Sequential(nn.Linear(2, 4), nn.Tanh(), ...)."
                )
        self.layers = list(layers)

    def forward(self, x: Value) -> Value:
        for layer in self.layers:
            x = layer(x)
        return x

    def members(self) -> Mapping[str | int, object]:
        return dict(enumerate(self.layers)) | vars(self)

    def __getitem__(self, index: int | slice) -> Layer:
        if not isinstance(index, slice):
            return self.layers[index]
        part = Sequential(*self.layers[index])
        part.training = self.training
        return part

    def __len__(self) -> int:
        return len(self.layers)


class Sigmoid(Module):
    """The activation 1 / (1 + exp(-x)), which lies between 0 and 1.

    Example:
        >>> Sigmoid()([0]).data
        array([0.5])
    """

    def forward(self, x: Value) -> Value:
        return ops.sigmoid(x)


class Tanh(Module):
    """The activation tanh(x), which lies between -1 and 1.

    Example:
        >>> Tanh()([0, 100]).data
        array([0., 1.])
    """

    def forward(self, x: Value) -> Value:
        return ops.tanh(x)


class ReLU(Module):
    """The activation max(x, 0).

    Example:
        >>> ReLU()([-2, 3]).data
        array([0., 3.])
    """

    def forward(self, x: Value) -> Value:
        return ops.relu(x)


class Dropout(Module):
    """Sets numbers to 0 at random in training mode, and does nothing in evaluation mode.

    The numbers that remain are divided by 1 - p, so that each one's expected value is unchanged.

    Args:
        p: The probability that a number is set to 0.
        rng: A seed or a NumPy generator, for choosing the numbers.

    Example:
        >>> dropout = Dropout(0.5, rng=0)
        >>> dropout([1, 1, 1, 1]).data, dropout.eval()([1, 1, 1, 1]).data
        (array([2., 0., 0., 0.]), array([1., 1., 1., 1.]))
    """

    drawn_whole = True

    def __init__(self, p: float = 0.5, rng: Seed = None) -> None:
        self.p = 1.0 if p == 1 else number_from(0, 1, p, "Dropout's probability p")
        self.rng, self.uses_mode = np.random.default_rng(rng), self.p > 0

    def forward(self, x: Value) -> Value:
        if not self.training or self.p == 0:
            return x
        is_kept = self.rng.random(np.shape(x)) >= self.p
        return x * Tensor(is_kept / (1 - self.p or 1), name="mask")


class Embedding(Module):
    """A table `w` with one trainable vector for each of `n` things, such as characters or words.

    It takes whole numbers in any shape, and gives `w[i]` in place of each number `i`.

    Args:
        n: How many vectors there are. They are numbered from 0 to n - 1.
        width: How many numbers each vector has.
        rng: A seed or a NumPy generator. The table starts standard normal, as in PyTorch.

    Example:
        >>> Embedding(26, 8)([[2, 0, 19], [3, 14, 6]]).shape
        (2, 3, 8)
    """

    def __init__(self, n: int, width: int, rng: Seed = None) -> None:
        shape = whole_number(n, "n"), whole_number(width, "width")
        self.w = Parameter(np.random.default_rng(rng).normal(size=shape))

    def forward(self, indices: Value) -> Value:
        n = len(self.w)
        try:
            rows = Tensor(indices).read("an index")
        except FrozenValueError:  # generated code cannot index by data, so it uses one-hot rows
            return (indices[..., None] == np.arange(n)) @ self.w
        if (wrong := rows[rows != rows.round().clip(0, n - 1)]).size:
            raise ValueError(
                f"Embedding{self.w.shape} takes whole numbers from 0 to {n - 1}, not {wrong[0]:g}. "
                "Number the things from 0, and make n as large as their count."
            )
        return self.w[rows.astype(int)]


def new_parameters(
    shape: Shape, fan_in: int, fan_out: int, biases: int, rng: Seed, init: Init
) -> tuple[Parameter, Parameter | None]:
    """Draw a layer's weights and biases. Their size decides whether gradients vanish or explode.

    Each output depends on `fan_in` inputs, and each input reaches `fan_out` outputs.
    """
    rng, b = np.random.default_rng(rng), np.zeros(biases)
    if init is None:
        bound = fan_in**-0.5
        w, b = rng.uniform(-bound, bound, shape), rng.uniform(-bound, bound, biases)
    elif callable(init):
        w = numbers_in(init(shape, rng) if _takes_rng(init) else init(shape), "init's result")
    elif str(init) == "xavier":  # keeps the variance about level, both forwards and backwards
        bound = np.sqrt(6 / (fan_in + fan_out))
        w = rng.uniform(-bound, bound, shape)
    elif str(init) == "he":  # twice 1/fan_in, because a ReLU drops half of the signal
        w = rng.normal(0, np.sqrt(2 / fan_in), shape)
    else:
        raise ValueError(f'init must be "xavier", "he" or a function of the shape, not {init!r}')
    if w.shape != shape or not np.isfinite(w).all():
        raise ValueError(f"init must return finite numbers of shape {shape}, not {w!r:.60}")
    return Parameter(w), Parameter(b) if biases else None


def _takes_rng(init: Callable[..., ArrayLike]) -> bool:
    """`lambda shape, rng: ...` does, and np.zeros does not."""
    with suppress(ValueError):  # not every built-in function has a signature
        parameters = list(inspect.signature(init).parameters.values())
        return any(p.name == "rng" or p.default is p.empty for p in parameters[1:2])
    return False
