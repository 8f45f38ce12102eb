"""Forward mode: the same boxes and arrows, read from one input towards the loss.

Where the backward pass holds a box's gradient, ∂loss/∂box, this holds its tangent, ∂box/∂input.
"""

import numpy as np

from ..arrays import Tensor, tangents_of
from .boxes import Box
from .formula import number
from .printing import Words, listed
from .record import Record


class ForwardRecord(Record):
    """One sweep, which gives every derivative by one number: `wrt`."""

    is_forward = True

    def __init__(self, backward: Record, wrt: Tensor | str | None) -> None:
        super().__init__(backward.run, backward.merges_steps)
        self.counts = backward.counts  # so that N is the same in every sweep
        inputs = inputs_of(self)
        self.seed, at = self.find(inputs[0].name if wrt is None else wrt)
        if (
            (wrt is None and inputs[1:])
            or self.seed not in inputs
            or not (at or self.seed.is_number)
        ):
            names = [repr(f"{box.name}{[0] * len(box.shape) or ''}") for box in inputs]
            raise ValueError(
                "forward mode starts from one number of one input at a time. Choose it with wrt=, "
                f"such as {listed(names)}."
            )
        self.input, self.seed_formula = self.seed.name, number(1)
        for box in self.boxes:
            box.has_unit_gradient = box is self.seed and box.is_number
        if at and not self.seed.is_number:
            self.input += str(list(at))
            self.seed_formula = Words(f"1 at {list(at)}, and 0 elsewhere")
        direction = np.zeros(self.seed.shape)
        direction[at or ...] = 1
        tangents = tangents_of(self.root, {self.seed.node: direction[()]})
        self.gradients = {x: np.zeros(x.shape)[()] for x in self.nodes} | tangents  # type: ignore[assignment]
        self.arrows = [arrow for box in self.boxes for arrow in box.arrows]
        for place, arrow in enumerate(self.arrows, start=1):
            arrow.number, arrow.is_zero = place, arrow.source.node not in tangents


def inputs_of(record: Record) -> list[Box]:
    """The leaves that the loss depends on."""
    return [box for box in record.boxes if box.has_gradient and not box.node.op]
