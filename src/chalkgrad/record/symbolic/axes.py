"""Which axes are the same axis. In `X @ w - y`, the rows of X are the positions of y.

So a mean over either has the same count, and a formula can call it N where the graph has only a
number. Equal lengths alone prove nothing, as a batch may happen to be as long as a row.

Axes are counted from the right, as broadcasting lines them up: the last is -1.
"""

import math
from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...arrays import Node, Shape, ops

Axis = tuple[int, int]  # the order of a node, and one of its axes
Pairs = Iterable[tuple[int, int]]  # axes of one node, each with its twin in another node
_REDUCTIONS = (
    *(ops.sum_along, ops.mean_along, ops.max_along, ops.min_along),
    *(ops.norm_along, ops.logsumexp_along, ops.var_along, ops.std_along),
)
_ALIGNED = (*_REDUCTIONS, ops.broadcast, ops.setitem, ops.concatenated)


class Count(NamedTuple):
    """How many positions some axes have together, such as the N of a mean."""

    axes: tuple[Axis, ...]
    value: int


def joint_count(counts: Iterable[Count]) -> Count:
    """The count of several axes. Those of length 1 add nothing to it."""
    long = [count for count in counts if count.value != 1]
    axes = sorted(axis for count in long for axis in count.axes)
    return Count(tuple(axes), math.prod(count.value for count in long))


class Axes:
    """Sets of axes that always have one length. Each set goes by its oldest axis."""

    def __init__(self, nodes: Sequence[Node] = ()) -> None:
        self.nodes = {node.order: node for node in nodes if node.shape}
        self._older: dict[Axis, Axis] = {}
        for node in nodes:
            self.add(node)

    def of(self, node: Node) -> list[Count]:
        """The length of each of a node's axes."""
        pairs = zip(all_axes(node.shape), node.shape)
        return [Count((self.oldest((node.order, axis)),), length) for axis, length in pairs]

    def counts_in(self, node: Node) -> dict[int, Count]:
        """The axes that a reduction or a softmax runs along, with their lengths."""
        lengths = self.of(node.inputs[0])
        return {axis: lengths[axis] for axis in axes_in(node)}

    def add(self, node: Node) -> None:
        """Join the axes of a node to those of its inputs, and those to each other."""
        for index, x in enumerate(node.inputs):
            self.join(node, x, _kept_axes(node, index))
        match node.op, node.inputs:
            case ops.cross_entropy, [z, y]:
                self.join(z, y, zip(all_axes(z.shape), all_axes(y.shape)))
            case ops.binary_cross_entropy, [z, y]:
                self.join(z, y)
            case ops.matmul, [a, b]:
                self.join(a, b, [(-1, -min(len(b.shape), 2))])

    def join(self, a: Node, b: Node, pairs: Pairs | None = None) -> None:
        """Without `pairs`, axes are paired as in broadcasting."""
        if pairs is None:
            pairs = zip(all_axes(a.shape)[::-1], all_axes(b.shape)[::-1])
        for n, m in pairs:
            older, newer = sorted([self.oldest((a.order, n)), self.oldest((b.order, m))])
            if a.shape[n] == b.shape[m] and older != newer:
                self._older[newer] = older

    def oldest(self, axis: Axis) -> Axis:
        while axis in self._older:
            axis = self._older[axis]
        return axis


def _kept_axes(node: Node, index: int) -> Pairs | None:
    """The axes that a node has from one of its inputs. None stands for those that line up."""
    op, x = node.op, node.inputs[index]
    own, given = all_axes(node.shape), all_axes(x.shape)
    if op in _REDUCTIONS and own != given:
        return zip(own, (axis for axis in given if axis not in axes_in(node)))
    if op.elementwise or op.activation or op in _ALIGNED:
        return None
    if only_adds_or_drops_axes(node):
        return zip(long_axes(node.shape), long_axes(x.shape))
    match op, index:
        case ops.transposed, _:
            return zip(own, reversed(given))
        case ops.permuted, _:
            return zip(own, (given[axis] for axis in node.settings[0]))
        case ops.outer_product, _:
            return [(index - 2, -1)]
        case ops.matmul, 0:  # the last axis comes from the other input, unless that is a vector
            return zip(own[-2::-1] if node.inputs[1].shape[1:] else own[::-1], given[-2::-1])
        case ops.matmul, 1 if given[1:]:
            return [(-1, -1)]
        case ops.reshaped | ops.conv2d | ops.max_pool2d, 0:
            return zip(own[:1], given)  # the samples stay first
        case ops.getitem, _ if key := node.settings[0]:
            keeps_rows = _is_whole(key[0]) or picks_from_each_row(key, x.shape)
            is_plain = all(isinstance(y, slice) or np.asarray(y).dtype.kind == "i" for y in key)
            untouched = [(axis, axis) for axis in given[len(key) :] if is_plain]
            return [*untouched, (own[0], given[0])] if keeps_rows else untouched
    return ()


def all_axes(shape: Shape) -> range:
    return range(-len(shape), 0)


def long_axes(shape: Shape) -> tuple[int, ...]:
    return tuple(axis for axis in all_axes(shape) if shape[axis] != 1)


def squeezed(shape: Shape) -> list[int]:
    return [length for length in shape if length != 1]


def axes_in(node: Node) -> list[int]:
    """The axes of its input that a reduction or a softmax runs along."""
    given = all_axes(node.inputs[0].shape)
    axis = -1 if node.op is ops.cross_entropy else node.settings[0]
    if axis is None or not given:
        return list(given)
    return sorted(given[n] for n in normalize_axis_tuple(axis, len(given)))


def count_of(node: Node, axes: Axes) -> Count:
    """The count that a node of `ops.count_along` holds."""
    counts = list(axes.counts_in(node).values())
    return counts[0] if isinstance(node.settings[0], int) else joint_count(counts)


def only_adds_or_drops_axes(node: Node) -> bool:
    """Whether it is a step such as x[:, None], which leaves all but axes of length 1 alone."""
    match node.op, node.settings:
        case (ops.getitem, [key]) | (ops.scatter, [[key], _]):
            keeps_order = all(_is_whole(x) or isinstance(x, int | EllipsisType | None) for x in key)
        case _:
            keeps_order = node.op is ops.reshaped
    return keeps_order and squeezed(node.shape) == squeezed(node.inputs[0].shape)


def picks_from_each_row(key: tuple, shape: Shape) -> bool:
    """Whether the index is like that of `p[np.arange(N), y]`."""
    is_paired = len(key) == len(shape) == 2 and np.shape(key[1]) == shape[:1]
    return is_paired and np.array_equal(key[0], np.arange(shape[0]))


def _is_whole(part: object) -> bool:
    """Whether a part of an index is a plain colon."""
    return isinstance(part, slice) and part == slice(None)
