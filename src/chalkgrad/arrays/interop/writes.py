"""`t[i] = v`, `t += v`, `out=` and `np.add.at`, with the meaning that they have in NumPy.

A new node for each write would copy the whole array each time. So writes wait in a list, and become
one node when the array is next used whole. Until then, a read goes straight to what was written.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from ...engine.node import tick
from ..graph import varies
from ..modes import FrozenValueError, recording, symbolic
from ..node import NO_METADATA, Node
from ..ops.elementary import identity
from ..ops.indexing import Write, getitem, own_key, positions, scatter, setitem
from ..ops.shape import broadcast, reshaped
from ..tensor import Tensor
from ..values import Operand, Value
from . import views
from .dispatch import OPERATIONS, without_gradient
from .operands import comparison_of, node_of, operand
from .selection import is_traced_mask, write_where

_layout = attrgetter("shape", "strides", "dtype")
_STRIDE = 2**32  # more numbers than any one write has


class PendingWrites:
    """The writes into one array since its last node, and where each of its numbers is from.

    Each number that is written gets a label: its write's number times _STRIDE, plus its position
    in that write. Writing the labels as the numbers were written leaves the answer in each place.
    """

    def __init__(self, start: Node) -> None:
        self.start, self.needs_gradient = start, False
        self.keys: list[tuple] = []
        self.values: list[Node] = []
        self._written: list[np.ndarray] = []  # the labels of each write
        self._labels = np.full(start.shape, -1, np.int64)  # -1: never written

    def add(self, key: tuple, value: Node) -> None:
        self._labels[key] = labels = positions(self._labels[key], len(self.keys) * _STRIDE)
        if value.value.ndim > labels.ndim:  # NumPy drops leading axes of length 1
            value = reshaped.apply([value], (value.shape[value.value.ndim - labels.ndim :],))
        elif value.op is None and value.needs_gradient:  # reading it back gives no Parameter
            value = identity.apply([value])
        self.keys.append(key)
        self.values.append(value)
        self._written.append(labels)
        self.needs_gradient |= value.needs_gradient

    def as_one_node(self) -> Node:
        """The node of the whole array."""
        values, places = [self.start], []
        for key, value, labels in zip(self.keys, self.values, self._written):
            lasts = self._labels[key] == labels
            # A write under a comparison is kept even if it is empty, as elsewhere it may not be.
            if (count := np.count_nonzero(lasts)) or any(map(comparison_of, key)):
                values.append(value)
                places.append(Write(key, None if count == lasts.size else lasts))
        return setitem.apply(values, (places,)) if places else self.start

    def read(self, key: tuple) -> Node | None:
        """The node of `array[key]`, or None if that is best cut from a node of the whole array."""
        labels = self._labels[key]
        last = int(labels.max(initial=-1)) // _STRIDE
        is_one_write = last >= 0 and np.array_equal(labels, self._written[last])
        if is_one_write and self.values[last].shape == labels.shape:
            return self.values[last]
        if self.start.size <= max(views.SMALL, labels.size):
            return None
        # Start from the old numbers, and put in what each write has left here.
        writes, offsets = divmod(labels, _STRIDE)
        values, places = [getitem.apply([self.start], (key,))], []
        for write in np.unique(writes[writes >= 0]):
            chosen = np.asarray(writes == write)
            written = broadcast.apply([self.values[write]], (self._written[write].shape,))
            flat = reshaped.apply([written], ((-1,),))
            values.append(getitem.apply([flat], ((offsets[chosen],),)))
            places.append(Write((chosen,), None))
        return setitem.apply(values, (places,)) if places else values[0]


def _is_recorded(t: Tensor, value: Node) -> bool:
    """Whether a write is a step of the graph. Raises if it is one that could be misread."""
    base = t.base
    has_gradient = value.needs_gradient or views.needs_gradient(base)
    is_traced = symbolic.get() and (varies(value) or views.is_varying(base))
    metadata = base.last_node.metadata or NO_METADATA
    if metadata.alias and metadata.alias() is not None:
        raise ValueError(
            "np.asarray has made an array of this Tensor, which would miss the write. Use the "
            "Tensor itself, or np.array(t) for a copy."
        )
    if not (is_traced or (has_gradient and recording.get())):
        return False
    if views.needs_gradient(base) and not recording.get():
        raise FrozenValueError(
            "a write under no_grad changes numbers behind the graph's back, and generated code "
            "would miss it. Write outside no_grad, with .detach() on what needs no gradient."
        )
    if metadata.is_parameter:
        raise ValueError(
            "writing into a parameter could be a training step or a part of the loss. For the "
            "first, write `t.data += x` or `t.data[i] = x`, or use `with cg.no_grad():`. For the "
            "second, write `q = t + x`, or write into `q = t.copy()`."
        )
    if t is not base and t.storage.is_detached and recording.get():  # type: ignore[union-attr]
        raise ValueError("this view was made under no_grad. Make it again here, to write into it.")
    return True


def write(t: Tensor, key: object, value: Any) -> None:
    """`t[key] = value`."""
    if is_traced_mask(key):
        replace(t, write_where(t, key, value))
        return
    key, node, base = own_key(key), node_of(value), t.base
    is_recorded = _is_recorded(t, node)
    start = base.node if is_recorded and not (base.storage and base.storage.writes) else None
    t.writable()[key] = node.value  # NumPy refuses a bad key or shape before anything changes
    if is_recorded:
        if start:
            base.storage.writes = PendingWrites(start)
        base.storage.writes.add(key if t is base else t.storage.key_in_base(key), node)  # type: ignore[union-attr]
        base.storage.version = tick()


def replace(t: Value, result: Value) -> Value:
    """Put a fresh result in the place of all of `t`, as `t += x` and `out=t` do.

    If nothing else shows the numbers of `t`, it simply takes the result's node.
    """
    if np.broadcast_shapes(result.shape, t.shape) != t.shape:
        raise ValueError(
            f"a result of shape {result.shape} does not fit into shape {t.shape}. Write "
            "`a = a + b` in place of `a += b` if the shape should change."
        )
    if not isinstance(t, Tensor):  # z = X.dot(W); z += b
        t[...] = np.asarray(result)
        return t
    node = node_of(result)
    is_alike = _layout(node.value) == _layout(t.numbers)
    if t.base is t:
        t.node  # noqa: B018  (lets go of the storage, unless someone holds `.data`)
    if t.storage or not is_alike:
        write(t, ..., result)
    elif _is_recorded(t, node):
        t.last_node = node
    else:
        t.assign(node.value)
    return t


def _accumulate(ufunc: np.ufunc, t: Value, key: object, values: Operand) -> None:
    """`np.add.at` and `np.subtract.at`, which count an index as often as it is repeated."""
    if not isinstance(t, Tensor):
        refusal = "cannot write a gradient into a plain array. Start from cg.Tensor(np.zeros(n))."
        return without_gradient(ufunc.at, (t, key, values), {}, refusal)
    replace(t, ufunc(t, scatter([values], [own_key(key)], t.shape)))


def _write_by_position(function: Callable, t: Value, *args: object, **kwargs: object) -> None:
    """Let NumPy write the positions 0, 1, 2, ... of the values, and so show what goes where."""
    slot = 0 if function in (np.copyto, np.fill_diagonal) else 1  # where the values are in `args`
    if not isinstance(t, Tensor) or len(args) <= slot:
        refusal = "keeps a gradient only if it writes into a Tensor, with the values by position."
        return without_gradient(function, (t, *args), kwargs, refusal)
    values, marks = operand(args[slot]), np.full(t.shape, -1)
    function(marks, *args[:slot], positions(values), *args[slot + 1 :], **kwargs)
    where = np.nonzero(marks >= 0) if t.shape else ()
    write(t, where, np.ravel(values)[marks[where]] if values.shape else values)


_WRITERS = (np.copyto, np.fill_diagonal, np.put, np.putmask, np.place, np.put_along_axis)
OPERATIONS |= {function: partial(_write_by_position, function) for function in _WRITERS}
OPERATIONS |= {ufunc.at: partial(_accumulate, ufunc) for ufunc in (np.add, np.subtract)}
