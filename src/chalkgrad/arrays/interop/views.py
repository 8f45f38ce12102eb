"""`t[1:]`, `t.T` and the like show another Tensor's numbers, and see them change."""

import operator
from typing import Any

import numpy as np

from ..graph import varies
from ..modes import recording, symbolic
from ..node import Node
from ..op import Op
from ..tensor import Tensor, tensor_of
from ..values import Array
from .operands import operand
from .storage import is_same

# An array up to this size gets a new node whenever it is read after a write. That costs little,
# and its graph then has the steps that were typed.
SMALL = 256


class Viewing(Op):
    """An operation whose result is a view wherever NumPy's is."""

    def __call__(self, x: object, *settings: object) -> Any:  # type: ignore[override]
        x = operand(x)
        if not isinstance(x, Tensor):
            return Tensor.compute(self, (x,), settings)
        storage = x.base.storage
        if not storage or (not storage.writes and storage.array.size <= SMALL):
            result = Tensor.compute(self, (x,), settings)
            if _shares(result.last_node.value, x.last_node.value):
                result.storage = View(x, self, settings)
            return result
        # `Z[i][j] = v` should not cost a whole row, so this view gets its node when it is used.
        result = tensor_of(None)  # type: ignore[arg-type]
        result.storage = View(x, self, settings)
        return result if _shares(result.numbers, x.numbers) else tensor_of(result.node)


def _shares(result: Array, x: Array) -> bool:
    return type(result) is Array and np.may_share_memory(result, x)


def version_of(base: Tensor) -> int:
    """A number that changes whenever the graph of `base` does."""
    return base.storage.version if base.storage else base.last_node.order


def needs_gradient(base: Tensor) -> bool:
    """Unlike `.requires_grad`, this leaves pending writes as they are."""
    writes = base.storage and base.storage.writes
    return base.last_node.needs_gradient or bool(writes and writes.needs_gradient)


def is_varying(base: Tensor) -> bool:
    """`varies(base.node)`, which also leaves pending writes as they are."""
    return varies(base.last_node) or bool(base.storage and base.storage.writes)


class View:
    """How a Tensor is cut from its base: by steps, each an operation and its settings."""

    writes = None  # only the storage of its base has any

    def __init__(self, parent: Tensor, op: Op, settings: tuple) -> None:
        self.base, self.version = parent.base, version_of(parent.base)
        self.steps: tuple = (*getattr(parent.storage, "steps", ()), (op, settings))
        self.is_detached = getattr(parent.storage, "is_detached", False)
        self.is_detached |= not recording.get() and needs_gradient(self.base)

    @property
    def array(self) -> Array:
        return self.cut_from(self.base.numbers)

    def cut_from(self, array: Array) -> Array:
        for op, settings in self.steps:
            array = op.forward(array, *settings)
        return array

    def key_in_base(self, key: tuple = (...,)) -> tuple:
        """The index into the base that picks what `key` picks from this view."""
        (op, settings), *later = self.steps
        if len(key) == 1 and key[0] is ... and not later and op.forward is operator.getitem:
            return settings[0]
        found = (self.cut_from(indices)[key] for indices in self.base.storage.indices)
        return tuple(x if x.ndim else x.item() for x in found)

    def node_of(self, t: Tensor) -> Node:
        """Bring the node of the view `t` up to date with its base."""
        is_current = t.last_node and self.version == version_of(self.base)
        if not is_current or (self.base.storage and not is_same(t.last_node.value, self.array)):
            node = self._read()
            if self.is_detached:
                node = Node(node.value, node.op, node.inputs, node.arguments)
            t.last_node, self.version = node, version_of(self.base)
        return t.last_node

    def _read(self) -> Node:
        base, storage = self.base, self.base.storage
        if not is_varying(base) or (self.is_detached and not symbolic.get()):
            return Node(self.array.copy("K") if storage else self.array)
        if storage and base.shape:  # try without making a node of the whole base
            writes = storage.writes
            node = writes.read(self.key_in_base()) if writes else self._applied_to(base.last_node)
            if node and is_same(node.value, self.array):
                return node
        return self._applied_to(base.node)

    def _applied_to(self, node: Node) -> Node:
        for op, settings in self.steps:
            node = op.apply([node], settings)
        return node
