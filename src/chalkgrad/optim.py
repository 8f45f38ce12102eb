"""Optimisers, with PyTorch's update rules."""

from collections.abc import Iterable
from math import inf, isfinite

import numpy as np

from .arrays import Array, Shape, Tensor, Value, number_from, numbers_in

State = dict[str, Value]


class Optimizer:
    """The base of all optimisers. Write `update`, and `start` if the rule remembers something.

    Like a derivative rule, `update` is plain NumPy. On arrays it is a training step; on Tensors it
    leaves the graph that `fit(compile=True)` compiles.

    Args:
        parameters: The Parameters to train, such as `model.parameters()`.
        lr: The learning rate.

    Example:
        >>> from chalkgrad import Parameter
        >>> class SignDescent(Optimizer):
        ...     def update(self, value, gradient, state):
        ...         return value - self.lr * np.sign(gradient)
        >>> w = Parameter(3.0)
        >>> (w**2).backward()
        >>> SignDescent([w], lr=0.5).step()
        >>> w.item()
        2.5
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        if isinstance(parameters, Tensor) or not isinstance(parameters, Iterable):
            raise TypeError("an optimiser takes a list of parameters: model.parameters(), or [w]")
        listed = list(parameters)
        if not listed:
            raise ValueError("there is nothing to train. Keep cg.Parameter values as attributes.")
        for p in listed:
            if not isinstance(p, Tensor) or p.node.op is not None:
                raise TypeError(f"only a cg.Parameter can be trained, not {p!r}")
        self.lr = number_from(0, inf, lr, "lr")
        self.parameters = list(dict.fromkeys(listed))  # a shared one must not step twice
        self.state = [self.start(p.shape) for p in self.parameters]
        # Each step frees arrays the size of the weights. glibc hands them back to the system, and
        # then waits for new pages, until it has seen one larger block (of up to 32 MB) freed.
        np.empty(min(4 * sum(p.size for p in self.parameters), 4_000_000))

    def start(self, shape: Shape) -> State:
        """Return the state of a parameter of this shape before its first step."""
        return {}

    def update(self, value: Value, gradient: Value, state: State) -> Value:
        """Return a parameter's next value. It may write into its arguments.

        Args:
            value: Its present value.
            gradient: Its gradient.
            state: What `start` returned. Assign to `state[key]` whatever must be remembered.
        """
        raise NotImplementedError

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        update = self.update if type(self) in (SGD, Adam) else self._update_on_copies
        has_stepped = False
        for p, state in zip(self.parameters, self.state):
            node = p.node
            if node.metadata and (gradient := node.metadata.gradient) is not None:
                p.assign(update(node.value, gradient, state))  # type: ignore[arg-type]
                has_stepped = True
        if not has_stepped:
            raise ValueError("no parameter has a gradient yet. Call loss.backward() before step().")

    def _update_on_copies(self, value: Array, gradient: Array, state: State) -> Array:
        """Graphs and Histories share these arrays, so `value -= ...` must not reach them."""
        state |= {key: x.copy() for key, x in state.items() if isinstance(x, np.ndarray)}
        result = self.update(np.array(value), np.array(gradient), state)
        if result is None or np.shape(result) != value.shape:
            raise ValueError(
                f"{type(self).__name__}.update must return the parameter's next value, of shape "
                f"{value.shape}."
            )
        return numbers_in(result, "the next value")

    def zero_grad(self) -> None:
        """Clear the parameters' gradients, as `backward` adds to what is there."""
        for p in self.parameters:
            if metadata := p.last_node.metadata:
                metadata.gradient = None


class SGD(Optimizer):
    """Gradient descent: a step against the gradient, or against a running sum of gradients.

    Args:
        parameters: The Parameters to train, such as `model.parameters()`.
        lr: The learning rate.
        momentum: How much of the running sum is kept at each step, from 0 up to but not 1.
        weight_decay: This times each parameter is added to its gradient: an L2 penalty.

    Example:
        >>> from chalkgrad import Parameter
        >>> w = Parameter(3.0)
        >>> (w**2).backward()
        >>> SGD([w], lr=0.25).step()  # 3 - 0.25 * 6
        >>> w.item()
        1.5
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        momentum: float = 0,
        *,
        weight_decay: float = 0,
    ) -> None:
        self.momentum = number_from(0, 1, momentum, "momentum")
        self.weight_decay = number_from(0, inf, weight_decay, "weight_decay")
        super().__init__(parameters, lr)

    def start(self, shape: Shape) -> State:
        return {"velocity": np.zeros(shape)} if self.momentum else {}

    def update(self, value: Value, gradient: Value, state: State) -> Value:
        if self.weight_decay:
            gradient = gradient + self.weight_decay * value
        if self.momentum:
            gradient = state["velocity"] = self.momentum * state.get("velocity", 0.0) + gradient
        return gradient * -self.lr + value  # in this order, NumPy reuses the temporary array


class Adam(Optimizer):
    """A step against the mean gradient, measured in units of that gradient's usual size.

    Args:
        parameters: The Parameters to train, such as `model.parameters()`.
        lr: The learning rate, which is about the largest change of a weight in one step.
        betas: How much is kept at each step of the averages of the gradient and of its square.
        eps: Added to the gradient's size, so that there is no division by 0.
        weight_decay: This times each parameter is added to its gradient. It is not AdamW's.

    Example:
        >>> from chalkgrad import Parameter
        >>> w = Parameter(3.0)
        >>> (w**2).backward()
        >>> Adam([w], lr=0.25).step()
        >>> round(w.item(), 6)
        2.75
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        self.betas = tuple(number_from(0, 1, beta, "each of betas") for beta in betas)
        self.eps = number_from(0, inf, eps, "eps")
        self.weight_decay = number_from(0, inf, weight_decay, "weight_decay")
        super().__init__(parameters, lr)

    def start(self, shape: Shape) -> State:
        return {"steps": np.zeros(()), "mean": np.zeros(shape), "square": np.zeros(shape)}

    def update(self, value: Value, gradient: Value, state: State) -> Value:
        if self.weight_decay:
            gradient = gradient + self.weight_decay * value
        beta1, beta2 = self.betas
        steps = state["steps"] = state["steps"] + 1
        mean = state["mean"] = beta1 * state["mean"] + (1 - beta1) * gradient
        square = state["square"] = beta2 * state["square"] + (1 - beta2) * gradient**2
        # Both averages start at 0, so at first they are too small by these known factors.
        size = np.sqrt(square) * (1 - beta2**steps) ** -0.5 + self.eps
        return value - self.lr / (1 - beta1**steps) * mean / size


def clip_grad_norm_(parameters: Iterable[Tensor] | Tensor, max_norm: float) -> float:
    """Shrink all the gradients by one factor, so that together their length is at most `max_norm`.

    Call it between `backward` and `step`. It returns the length that they had.

    Args:
        parameters: The Parameters, such as `model.parameters()`.
        max_norm: The largest Euclidean norm to allow.

    Example:
        >>> from chalkgrad import Parameter
        >>> w = Parameter([3.0, 4.0])
        >>> (w @ w).backward()
        >>> clip_grad_norm_([w], 1.0), w.grad.round(3)
        (10.0, array([0.6, 0.8]))
    """
    limit = inf if max_norm == inf else number_from(0, inf, max_norm, "max_norm")
    listed = [parameters] if isinstance(parameters, Tensor) else dict.fromkeys(parameters)
    gradients = {p: p.grad for p in listed if p.grad is not None}
    if not gradients:
        raise ValueError(
            "clip_grad_norm_ found no gradient. Call it between loss.backward() and step(). With "
            "fit, call it in the step() of a subclass of the optimiser."
        )
    # An exploding gradient is the one to clip, and its square may overflow.
    norm = float(np.hypot.reduce(np.concatenate(list(gradients.values()), axis=None), initial=0))
    if not isfinite(norm):
        raise FloatingPointError("a gradient is NaN or infinite, so it cannot be clipped")
    if (factor := limit / (norm + 1e-6)) < 1:  # as in PyTorch
        for p, gradient in gradients.items():
            p.grad = factor * gradient
    return norm
