"""What to tell the user when a run has diverged."""

import numpy as np

from ..arrays import Value
from ..arrays.curvature import curvature_of
from ..optim import SGD
from ..usercode.attempts import Attempt
from .advice import input_advice, rate_advice
from .trainer import Key, Trainer


def remedy_for(trainer: Trainer, start: dict[Key, Value]) -> str:
    """For plain gradient descent, the curvature at the start shows which rates diverge."""
    optimizer = trainer.optimizer
    if type(optimizer) is SGD and not optimizer.momentum:
        # The user's rules may not run on Tensors, and that must not hide the divergence.
        with Attempt(TypeError, ValueError), trainer.snapshot().borrowed():
            trainer.restore(start)
            curvature = curvature_of(trainer.loss_on(np.arange(trainer.batch_size)).node).size
            if advice := rate_advice(optimizer.lr, curvature):
                return f"{advice} {input_advice(trainer.x)}".strip()
    return "Lower the learning rate, or scale the data."
