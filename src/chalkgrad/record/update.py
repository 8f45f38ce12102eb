"""One step of gradient descent, taken on paper: no weight changes."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Node, number_from, rebuilt, recomputed
from .boxes import Box
from .forward import inputs_of
from .record import Record


class DescentStep(NamedTuple):
    lr: float
    weights: dict[Box, Array]  # the new values
    loss: Array


@np.errstate(all="ignore")
def descent_step(record: Record, lr: float) -> DescentStep:
    if record.is_layer:
        raise ValueError(
            "a step of gradient descent needs a loss, and this function gives an array."
        )
    lr = number_from(0, math.inf, lr, "lr")
    leaves = set(record.parameters.values() or record.nodes)
    weights = {
        box: box.value - lr * box.gradient for box in inputs_of(record) if box.node in leaves
    }
    new = {box.node: value for box, value in weights.items()}
    if record.loss_at:
        moved = {name: np.asarray(new[x]) for name, x in record.parameters.items() if x in new}
        return DescentStep(lr, weights, np.asarray(record.loss_at(moved)))
    # There is no function to run again, so the recorded steps are replayed.
    made = rebuilt(
        record.nodes, lambda x, inputs: Node(new[x]) if x in new else recomputed(x, inputs)
    )
    return DescentStep(lr, weights, made[record.root].value)
