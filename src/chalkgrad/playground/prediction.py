"""What a network has learned, found from its graph alone, as there may be no model to call."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, Node, Op, ancestors, ops, rebuilt, recomputed
from ..views.plots.learned import what_was_learned
from .graph import Graph

RESOLUTION = 50  # points along each input

Reading = Callable[..., Array]

# The steps that compare a prediction with targets, and what turns it into the targets' units.
COMPARISONS: dict[Op, Reading] = {
    ops.subtract: np.asarray,
    ops.binary_cross_entropy: ops.sigmoid,
    ops.cross_entropy: ops.softmax,  # type: ignore[dict-item]
    ops.multiply: np.exp,  # only as in y * log(p)
}


@dataclass
class Prediction:
    """The value that the loss compares with the targets."""

    node: Node
    as_output: Reading  # turns its value into the units of the targets
    inputs: list[Node]  # the leaves of data that it is computed from
    x: list[Array]  # the first of those, in each batch. The graph's own batch is the last
    y: list[Array]  # the targets, likewise

    @cached_property
    def _samples(self) -> tuple[Array, Array]:
        """A row for each sample, which comes once however many batches it was in."""
        own = self.x[-1]
        columns = own.shape[-1] if own.ndim == 2 or own.size > self.node.size else 1
        x = np.concatenate(self.x, axis=None).reshape(-1, columns)
        y = np.concatenate(self.y, axis=None).reshape(len(x), -1)
        if len(self.x) == 1:
            return x, y
        firsts = np.sort(np.unique(np.hstack([x, y]), axis=0, return_index=True)[1])
        return x[firsts], y[firsts]

    def learned(self) -> dict[str, Array]:
        """All that `what_was_learned` finds, or else the outputs and targets of one batch."""
        if all(np.array_equal(x.value, self.x[-1]) for x in self.inputs):
            with suppress(ValueError, IndexError):  # the graph works on its own samples alone
                x, y = self._samples
                learned = what_was_learned(self._predict, x, y, RESOLUTION, may_give_logits=False)
                return learned._asdict()
        return {"outputs": self.as_output(self.node.value), "targets": self.y[-1]}

    def _predict(self, rows: Array) -> Array:
        """The graph's own samples go through first, to prove that other rows do not affect them."""
        own = self.x[-1]
        both = np.vstack([own.reshape(-1, rows.shape[1]), rows])
        leaf = Node(both if own.ndim == 2 else both.squeeze())

        def remake(node: Node, inputs: list[Node]) -> Node:
            return leaf if node in self.inputs else recomputed(node, inputs)

        outputs = rebuilt(ancestors(self.node), remake)[self.node].value.reshape(len(both), -1)
        if not np.allclose(outputs[: -len(rows)].ravel(), self.node.value.ravel()):
            raise ValueError("a sample's output depends on the other samples")
        return self.as_output(outputs[-len(rows) :])


def prediction_of(graph: Graph, batches: list[Graph]) -> Prediction | None:
    """The first value that depends on the data and on every weight, and then meets more data."""
    samples = {}  # each leaf of data in every batch. One number that never changes is no data
    for leaves in zip(*(x.data for x in batches if len(x.data) == len(graph.data))):
        values = [leaf.value for leaf in leaves]
        if values[-1].size > 1 or len({x.tobytes() for x in values}) > 1:
            samples[leaves[-1]] = values
    for step in graph.steps:
        if step.op not in COMPARISONS:
            continue
        node, target = sorted(step.inputs, key=lambda x: x in samples)
        is_product = step.op is ops.multiply
        if is_product and node.op not in (ops.log, ops.log_softmax_along):
            continue
        is_broadcast = step.op.elementwise and not node.size == target.size == step.size
        if target not in samples or is_broadcast:
            continue
        behind = ancestors(node)
        inputs = [x for x in behind if x in samples]
        if inputs and set(graph.weights) <= set(behind):
            y = samples[target]
            if is_product:
                y = list(map(np.abs, y))  # the leaf may be -y
            return Prediction(node, COMPARISONS[step.op], inputs, samples[inputs[0]], y)
    return None
