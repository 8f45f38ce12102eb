"""What can be measured on a network's computation graph, whichever way its code is written."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import (
    Array,
    Node,
    Op,
    Value,
    ancestors,
    backpropagate,
    node_of,
    ops,
    rebuilt,
    recomputed,
)
from ...arrays.curvature import Curvature, curvature_of
from ...record import Record
from ...record.printing import digits
from ...usercode.lines import Line
from ...views.stages import depths_of, products_of
from ..claims.updates import constant_in
from ..findings import finding
from ..report import Finding

MANY_TARGETS = 200


def pooled(arrays: Iterable[Array | float]) -> Array:
    """All the numbers of some arrays, in one flat array."""
    return np.concatenate([[], *arrays], axis=None)


def span(numbers: Array) -> str:
    """As in "runs from -2 to 7", or "is 3"."""
    low, high = digits(numbers.min()), digits(numbers.max())
    return f"is {low}" if low == high else f"runs from {low} to {high}"


def root_at(record: Record, weights: Mapping[str, Value]) -> Node:
    """A record's loss with other weights. Those that are not given are 0."""
    given = {record.parameters[name]: x for name, x in weights.items()}

    def remade(node: Node, inputs: list[Node]) -> Node:
        return recomputed(node, inputs) if node.op else node_of(given.get(node, 0 * node.value))

    return rebuilt(record.nodes, remade)[record.root]


class Activations(NamedTuple):
    """The activations at one depth: the first of them, its operation, and the input of each."""

    node: Node
    op: Op
    inputs: list[Node]


class Network:
    """A network at one setting of its weights.

    A node's depth is the number of products with a weight that lead up to it. A layer is the
    activations at one depth, so it may be one array or a separate number for each unit.

    Args:
        records: The loss on each of a few batches.
        baseline: The loss with weights of 0. By default it comes from these graphs, in which each
            `if` keeps the branch that it took.

    Attributes:
        record: The largest of the records.
        steps: For a node, the one step that equals it, if it is an activation that is spelled out.
        layers: The layer at each depth. The loss is at the depth `top`.
        errors: Each prediction with the target that is subtracted from it.
        unexplained: The loss, as a part of what a network that ignores its input would have.
    """

    def __init__(self, *records: Record, baseline: float | None = None) -> None:
        self.records, self.record = records, max(records, key=lambda x: len(x.nodes))
        self.nodes = [node for record in records for node in record.nodes]
        self.loss = np.mean([record.root.value for record in records])
        self.weights = [x for x in self.record.nodes if x.op is None]
        self.products = set[Node]().union(*map(products_of, records))
        self.gradients: dict[Node, Array] = {}
        self.depth: dict[Node, int] = {}
        self.steps: dict[Node, Node] = {}
        for record in records:
            self.gradients |= backpropagate(record.root, np.ones(record.root.shape))
            self.depth |= depths_of(record, self.products)
            self.steps |= record.activations
        self.layers: dict[int, Activations] = {}
        for node in self.nodes:
            if (step := self.steps.get(node, node)).edges and step.op.activation:
                layer = self.layers.setdefault(self.depth[node], Activations(node, step.op, []))
                layer.inputs.extend(step.inputs)
        self.top = self.depth[self.record.root]
        last = min(self.depth[x.root] for x in records)  # an `if` may skip a layer for one sample
        differences = [(p, y) for p, y in self.with_data(ops.subtract) if self.depth[p] >= last]
        # A threshold is subtracted on the way to a prediction, and is no target.
        on_the_way = set(ancestors(*(x for p, _ in differences for x in p.inputs)))
        self.errors = [(p, y) for p, y in differences if p not in on_the_way]
        self.baseline = baseline or np.mean([root_at(x, {}).value for x in records])
        self.unexplained = self._unexplained()
        self.has_learned, self.is_no_better = self.unexplained < 0.25, self.unexplained > 0.95

    def _unexplained(self) -> float:
        """A loss that is not positive has no such measure."""
        if self.errors and (variance := pooled(y for _, y in self.errors).var().round(12)):
            return np.mean(pooled(p.value - y for p, y in self.errors) ** 2) / variance
        return self.loss / self.baseline if min(self.loss, self.baseline) > 0 else np.nan

    def with_data(self, op: Op) -> list[tuple[Node, Array]]:
        """For an operation such as `x + constant`, each x with its constant."""
        nodes = (x for x in self.nodes if x.op is op and len(x.edges) == 1)
        return [(x.inputs[x.edges[0]], constant_in(x)) for x in nodes]

    def gradient_size(self, nodes: Iterable[Node]) -> float:
        """The length of the gradient of all these nodes together."""
        return float(np.linalg.norm(pooled(self.gradients.get(x, 0) for x in nodes)))

    @cached_property
    def targets(self) -> list[tuple[Node, Array]]:
        """Each prediction with its target, which is subtracted from it or is a cross-entropy's."""
        shortcuts = [box.shortcut for x in self.records for box in x.boxes if box.shortcut]
        return [(x.p, x.y.value) for x in shortcuts] or self.errors

    @property
    def is_well_sampled(self) -> bool:
        """Whether its batches hold many targets, or come round again, as a small set's do."""
        different = {record.root.value.item() for record in self.records}
        is_repeating = 1 < len(different) <= len(self.records) / 2
        return is_repeating or pooled(y for _, y in self.targets).size > MANY_TARGETS

    @property
    def largest_weight(self) -> float:
        return max(abs(pooled(x.value for x in self.weights)))

    def is_layer(self, node: Node) -> bool:
        """Whether a node is a matrix product with a weight."""
        return node.op is ops.matmul and node in self.products

    @cached_property
    def curvature(self) -> Curvature:
        """That of the batch whose loss curves most."""
        return max((curvature_of(x.root) for x in self.records), key=lambda x: x.size)

    def finding(
        self, kind: str, message: str, node: Node | None = None, line: Line | None = None
    ) -> Finding:
        """A Finding on the variable that holds a node, or on the loss. Its name replaces {}."""
        record = next((x for x in self.records if node in x.nodes), self.record)
        if node not in record.nodes:  # it may be inside a built-in loss
            node = record.root
        name, watch = record.box_around(node).name, record.run.watch
        # The innermost line may be that of a helper like `def sigmoid(z)`, which layers share.
        returns = {x.line for x in watch.results if x.value is not None}
        lines = sorted(reversed(watch.lines_of(node)), key=returns.__contains__)
        return finding(kind, name, line or next(iter(lines), None), message.replace("{}", name))
