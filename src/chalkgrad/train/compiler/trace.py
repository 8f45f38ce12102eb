"""One real training step, run on Tensors so that all of it is left as a computation graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ...arrays import (
    Node,
    Tensor,
    Value,
    backpropagate,
    create_graph,
    metadata_of,
    node_of,
    numbers_in,
    ops,
    switched,
    symbolic,
    tensor_of,
    tick,
)
from ...optim import State
from ..trainer import WEIGHT, Key, Trainer

# Keys that belong to no parameter.
X, Y, LOSS, RATE = (-1, "x"), (-1, "y"), (-1, "loss"), (-1, "lr")
GRADIENT = ".grad"  # (n, GRADIENT) is the n-th parameter's, for a callback to read


class StepGraph(NamedTuple):
    """A graph from the data and the present state to the loss and the next state."""

    start: int  # a node that is older than this is an input or a constant
    inputs: dict[Key, Node]
    outputs: dict[Key, Node]

    def variable(self, key: Key, value: Value) -> Tensor:
        """An input that changes from step to step."""
        node = self.inputs[key] = node_of(value)
        metadata_of(node).is_constant = False
        return tensor_of(ops.identity.apply([node]))


def trace_loss(trainer: Trainer, rows: int) -> StepGraph:
    """The loss on a batch of so many rows. Call this only while a snapshot is borrowed.

    If there is a callback that may set the optimiser's rate, that is left as a Tensor.
    """
    optimizer = trainer.optimizer
    weights = {(n, WEIGHT): p.node for n, p in enumerate(optimizer.parameters)}
    graph = StepGraph(tick(), weights, {})
    if trainer.callback:
        optimizer.lr = graph.variable(RATE, numbers_in(optimizer.lr))  # type: ignore[assignment]
    with tracing():
        x, y = graph.variable(X, trainer.x[:rows]), graph.variable(Y, trainer.y[:rows])
        graph.outputs[LOSS] = node_of(trainer.loss(trainer.model(x), y))
    return graph


def trace_step(trainer: Trainer, rows: int) -> StepGraph:
    """The same, followed by the backward pass and the optimiser's update."""
    graph, optimizer = trace_loss(trainer, rows), trainer.optimizer
    loss = graph.outputs[LOSS]
    with tracing():
        gradients = backpropagate(loss, Tensor(np.ones(loss.shape)), create_graph)
        for n, (p, before) in enumerate(zip(optimizer.parameters, optimizer.state)):
            if p.node not in gradients:
                continue
            state: State = {name: graph.variable((n, name), x) for name, x in before.items()}
            weight = optimizer.update(p.copy(), Tensor(gradients[p.node]), state)
            for name, x in state.items():
                if name not in before or np.shape(x) != np.shape(before[name]):
                    raise ValueError(
                        f"the optimiser's state {name!r} must exist before the first step, "
                        "and keep its shape. Return it from the optimiser's start(shape)."
                    )
                graph.outputs[n, name] = node_of(x)
            graph.outputs[n, WEIGHT] = node_of(weight)
            if trainer.callback:
                graph.outputs[n, GRADIENT] = node_of(gradients[p.node])
    return graph


def refusal(reason: str) -> ValueError:
    return ValueError(f"compile=True cannot train this: {reason} Or leave compile off.")


@contextmanager
def tracing(context: str = "") -> Iterator[None]:
    """The same code has just run on plain data, so any error here comes from tracing it."""
    try:
        with switched(symbolic):
            yield
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise refusal(f"{context}{error}") from error
