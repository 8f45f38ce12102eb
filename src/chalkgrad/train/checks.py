"""Refusing, before the first step, a run that would not train as its author means it to."""

from math import isclose, isfinite

import numpy as np

from ..arrays import Parameter, Tensor, node_of, tick, topological_sort
from ..nn import Module
from ..nn.module import attributes_of, not_a_parameter
from ..optim import Optimizer
from .changes import contents
from .history import Measurement
from .trainer import Trainer


def check_parts(model: object, loss: object, optimizer: object, callback: object) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"fit trains an nn.Module, not {model!r}")
    if not callable(loss):
        raise TypeError(f"loss must be a function such as nn.mse, not {loss!r}")
    if not isinstance(optimizer, Optimizer):
        raise TypeError("optimizer must be one such as optim.SGD(model.parameters(), lr=0.1)")
    if set(optimizer.parameters).isdisjoint(model.parameters()):
        raise ValueError(
            "the optimizer holds none of this model's parameters. Make it from model.parameters()."
        )
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the epoch's number, not {callback!r}")


def checked_start(trainer: Trainer) -> Measurement:
    """Measure before any training, and try the model on one batch."""
    start, snapshot = trainer.measure(0), trainer.snapshot()
    if not isfinite(start.loss):
        raise ValueError(
            f"the loss is {start.loss} before any training. Scale the data down, and keep "
            "the inputs of log, sqrt and division inside their domains."
        )
    if trainer.validation and not isclose(trainer.measure(0).loss, start.loss):
        raise ValueError(
            "the model gives another loss each time in evaluation mode, through something "
            "that fit cannot undo, such as an iterator or another library's object. The "
            "validation data could change the model. Do that part only `if self.training`."
        )
    before, batch = contents(snapshot), slice(trainer.batch_size)
    with snapshot.borrowed():
        _refuse_untrained_weights(trainer.model, trainer.optimizer, trainer.x[batch])
        _refuse_all_pairs(trainer, start.predictions)
        trainer.evaluate(trainer.x[batch], trainer.y[batch], undo=False)
        trainer.undoes_training = contents(snapshot) != before or snapshot.has_drawn()
    # The user's own code may change something only later, and validation must never do that.
    trainer.undoes_validation = trainer.undoes_training or bool(snapshot.functions)
    return start


def _refuse_untrained_weights(model: Module, optimizer: Optimizer, x: np.ndarray) -> None:
    """Each weight in the graph of the model's output must be the model's or the optimiser's."""
    known = {p.metadata for p in model.parameters() + optimizer.parameters}
    start, used = tick(), topological_sort(node_of(model(x)))
    paths = {t.base.node: path for path, t in attributes_of(model, Tensor)}
    for node in used:
        if node.metadata in known:
            continue
        if node in paths and node.order < start:  # `forward` reads it and never replaces it
            raise not_a_parameter(paths[node])
        if node.metadata and node.metadata.is_parameter:
            raise TypeError(
                f"the model uses a Parameter of shape {node.shape} that is not among its "
                "parameters(), so it would never be trained or saved. Make it, or its layer, "
                "once in __init__, as an attribute of an nn.Module. If it is meant to stay "
                "fixed, set its requires_grad to False."
            )


def _refuse_all_pairs(trainer: Trainer, predictions: np.ndarray) -> None:
    """A user's own loss may broadcast a column against a flat array, into an n × n table."""
    few, y = np.atleast_1d(predictions)[:3], trainer.y[:3].copy()
    shapes, n = {few.shape, y.shape}, len(y)
    if shapes == {(n,), (n, 1)} and n > 1:
        for node in topological_sort(node_of(trainer.loss(Parameter(few).copy(), y))):
            if node.op and node.op.elementwise and shapes <= {x.shape for x in node.inputs}:
                raise ValueError(
                    f"the model gives shape {predictions.shape} and y has shape "
                    f"{trainer.y.shape}, so this loss pairs every prediction with every target. "
                    f"Reshape y to {predictions.shape}."
                )
