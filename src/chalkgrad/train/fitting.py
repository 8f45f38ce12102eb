"""`fit`: forward, backward, step, and again."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Value, number_from, recording, switched, whole_number
from ..nn import Module
from ..nn.layers import Seed
from ..nn.naming import weight_names
from ..nn.stored import buffers_of
from ..optim import Optimizer
from .checks import check_parts, checked_start
from .data import Data, samples, validation_samples
from .history import History
from .progress import Progress
from .trainer import Key, LossFunction, Trainer

if TYPE_CHECKING:
    from .compiler.epochs import CompiledEpochs

# How many times larger than at the start the loss may be. On the way, a spike may still pass.
MAX_GROWTH, MAX_FINAL_GROWTH = 1e12, 1e3


def fit(
    model: Module,
    x: Data,
    y: Data,
    *,
    loss: LossFunction,
    optimizer: Optimizer,
    epochs: int,
    batch_size: int | None = None,
    shuffle: bool = False,
    tolerance: float | None = None,
    validation: tuple[Data, Data] | None = None,
    callback: Callable[[int], object] | None = None,
    compile: bool = False,
    rng: Seed = None,
    progress: bool = True,
) -> History:
    """Train a model in place, and return the History of the run.

    The steps run in training mode, and the History is measured in evaluation mode. Whatever stops
    the run, Ctrl-C included, the model keeps the weights and buffers of the last whole epoch, and
    the exception carries the History so far as `.history`.

    Args:
        model: The Module to train.
        x: The inputs, with a row for each sample: an array, a list or a DataFrame.
        y: The targets, likewise.
        loss: A function of the model's output and the targets, such as `nn.mse`.
        optimizer: An optimiser made from the model's parameters.
        epochs: How many times to pass through the data.
        batch_size: How many rows each step uses; by default, all. The last batch may be short.
        shuffle: Whether each epoch takes the rows in a new order.
        tolerance: Stop after the first epoch whose loss over all the data is below this.
        validation: A pair (x, y) whose loss is recorded and never trained on. The columns of
            DataFrames are matched by name.
        callback: A function that is called after each epoch with its number, from 1, before that
            epoch is measured. It may set `optimizer.lr`, as a schedule does. Each `.grad` holds
            the gradient of the last step. If it leaves the whole model in evaluation mode, `fit`
            goes back to training mode.
        compile: Whether to run the loop as machine code, which needs numba and scipy.
        rng: A seed or a NumPy generator, for shuffling.
        progress: Whether a run of more than two seconds reports how it is going: with a bar in a
            terminal or a notebook, and with a few whole lines in a log.

    Raises:
        FloatingPointError: If training diverges.

    Example:
        >>> from chalkgrad import nn, optim
        >>> line = nn.Linear(1, 1, rng=0)
        >>> sgd = optim.SGD(line.parameters(), lr=0.1)
        >>> history = fit(line, [0, 1, 2], [1, 3, 5], loss=nn.mse, optimizer=sgd, epochs=300)
        >>> print(f"y = {line.w.item():.2f} x + {line.b.item():.2f}")
        y = 2.00 x + 1.00
    """
    check_parts(model, loss, optimizer, callback)
    inputs, targets = samples(x, y)
    held = None if validation is None else validation_samples(validation, x, y)
    epochs = whole_number(epochs, "epochs", least=0)
    rows = len(inputs) if batch_size is None else whole_number(batch_size, "batch_size")
    goal = -inf if tolerance is None else number_from(0, inf, tolerance, "tolerance")
    shuffler = np.random.default_rng(rng) if shuffle else None
    rows = min(rows, len(inputs))
    trainer = Trainer(model, loss, optimizer, inputs, targets, rows, shuffler, goal, held, callback)

    # A single layer that the user has put in evaluation mode stays so, but a whole model does not.
    mode = trainer.in_mode(training=True) if model.training is False else nullcontext()
    # Overflow is reported once, as divergence, and not as a warning at every step.
    with mode, switched(recording), np.errstate(all="ignore"):
        planned_epochs = epochs if tolerance is None else 0
        history = History(checked_start(trainer), planned_epochs, weight_names(model))
        runner: Trainer | CompiledEpochs = trainer
        if compile:
            from .compiler.epochs import CompiledEpochs

            runner = CompiledEpochs(trainer, progress)
        _train(trainer, runner, epochs, history, Progress(epochs, progress))
    return history


def _train(
    trainer: Trainer,
    runner: Trainer | CompiledEpochs,
    epochs: int,
    history: History,
    meter: Progress,
) -> None:
    """Have `runner` take the steps, and measure whenever the History is due an entry."""
    epoch, loss, buffers = 0, history.loss[0], buffers_of(trainer.model).values()
    # A trained model starts from almost no loss, so the size of the targets counts too.
    usual = max(abs(loss), np.mean(np.square(trainer.y, dtype=float)) or 1.0)

    def checkpoint() -> tuple[int, dict[Key, Value], list[np.ndarray]]:
        return epoch, trainer.state(), [buffer.numbers for buffer in buffers]

    start = last_whole = checkpoint()
    under_way = 0  # the epoch to blame for a divergence
    try:
        while epoch < epochs and loss >= trainer.tolerance:
            meter.show(epoch, loss)
            due, under_way = min(history.due_after(epoch), epochs), epoch + 1
            if not (done := runner.run(due - epoch)):
                raise FloatingPointError("the loss or a weight is no longer finite")
            epoch = under_way = epoch + done
            last_whole = checkpoint()
            if trainer.callback:
                runner.call_back(epoch)
                last_whole = checkpoint()  # it may have changed the weights
            if epoch == due or trainer.should_stop():
                history.add(measurement := trainer.measure(epoch))
                loss = measurement.loss
                limit = MAX_FINAL_GROWTH if epoch == epochs else MAX_GROWTH
                if not -MAX_GROWTH <= loss / usual <= limit:
                    raise FloatingPointError(
                        f"the loss has gone from {history.loss[0]:.3g} to {loss:.3g}"
                    )
        meter.show(epoch, loss, is_last=True)
    except BaseException as error:
        epoch, state, values = last_whole
        trainer.restore(state)
        for buffer, value in zip(buffers, values):
            buffer.assign(value)
        if isinstance(error, FloatingPointError):
            from .divergence import remedy_for

            error.args = (
                f"training diverged in epoch {under_way}: {str(error).rstrip('.')}. The model "
                f"keeps the weights of epoch {epoch}. {remedy_for(trainer, start[1])}",
            )
        if isinstance(error, FloatingPointError | KeyboardInterrupt):
            history.add(trainer.measure(epoch))
        vars(error)["history"] = history
        raise
    finally:
        meter.close()
        trainer.model.zero_grad()
        trainer.optimizer.zero_grad()
