"""A Tensor's numbers in an array that can be written to, while its nodes stay as they are."""

from __future__ import annotations

import weakref
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..arithmetic import elementwise
from ..node import Node
from ..values import Array, TensorBase

if TYPE_CHECKING:
    from .writes import PendingWrites

# As in PyTorch, a gradient does not see what was written to `.data` or under `no_grad`.
_with_data = elementwise("with_data", lambda x, new: new, lambda g, *_: g, None)


def revalued(node: Node, value: Array) -> Node:
    """The node that takes over from `node` when its numbers change outside the graph."""
    if node.op is not None:
        return _with_data.apply([node, Node(value)])
    return Node(value, None, (), (), (), node.needs_gradient, node.metadata)


def is_same(a: Array, b: Array) -> bool:
    """Whether two arrays hold the same bits. Unlike ==, this holds for NaN too."""
    if a.size > 5_000 and a.dtype == b.dtype == float:  # copying would cost more than comparing
        return np.array_equal(a.view(np.int64), b.view(np.int64))
    return a.tobytes() == b.tobytes()


class Storage:
    """The array that `.data` lends out and that writes go into. Its Tensor's node lags behind."""

    def __init__(self, node: Node) -> None:
        self.array = np.array(node.value)
        self.writes: PendingWrites | None = None  # those that no node holds yet
        self.version = node.order  # by which a view knows that it must read again

    @cached_property
    def indices(self) -> np.ndarray:
        """For each axis, every number's index along it."""
        return np.indices(self.array.shape)

    def node_of(self, t: TensorBase) -> Node:
        """Bring the Tensor's node up to date."""
        node = t.last_node if self.writes is None else self.writes.as_one_node()
        if not is_same(node.value, self.array):
            node = revalued(node, self.array.copy("K")[()])
        t.last_node, self.writes, self.version = node, None, node.order
        # Let go of the array. If nobody else holds it, there is nothing more to watch.
        still_held = weakref.ref(self.array)
        del self.array
        self.array = still_held()  # type: ignore[assignment]
        if self.array is None:
            t.storage = None
        return node
