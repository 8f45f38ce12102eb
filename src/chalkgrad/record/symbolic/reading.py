"""Reading the nodes of a graph as expressions of the algebra."""

import math
import operator
from collections.abc import Callable, Collection, Container, Mapping
from fractions import Fraction

import numpy as np

from ...arrays import Node, Op, ancestors, ops
from ..formula import Writer
from ..spelling import leaf, spelled_op
from .algebra import (
    ONE,
    Applied,
    Atom,
    Reshaped,
    Sum,
    Symbol,
    Total,
    broadcast_shapes,
    collapsed,
    constant,
    counted,
    in_shape,
    is_scalar,
    lone,
    made_up,
    reshaped,
    summed,
    transposed,
)
from .axes import (
    axes_in,
    count_of,
    long_axes,
    only_adds_or_drops_axes,
    picks_from_each_row,
)
from .simplifying import Simplifier

MAX_WRITTEN_OUT = 5  # operations in a value that has no name of the learner's
_ARITHMETIC: dict[Op, Callable[..., Sum]] = {
    ops.add: operator.add,
    ops.subtract: operator.sub,
    ops.negative: operator.neg,
    ops.multiply: operator.mul,
    ops.divide: operator.truediv,
    ops.fixed_power: operator.pow,
}
# A single number can be taken out of each input of these.
LINEAR = (
    *(ops.matmul, ops.outer_product, ops.contraction, ops.getitem, ops.reshaped, ops.permuted),
    *(ops.convolution, ops.correlation, ops.conv2d, ops.correlate2d, ops.full_conv2d),
)
_OPPOSITES = {ops.greater: ops.less_equal, ops.less: ops.greater_equal, ops.equal: ops.not_equal}
_OPPOSITES |= {b: a for a, b in _OPPOSITES.items()}


class Reader:
    """It gives the expression for a node's value, in the symbols of a writer.

    Args:
        writer: It has the symbols, and says whether formulas must be exact.
        defined: The nodes whose symbols may be written out, where more cancels that way.
        meanings: For a node, a simpler step that equals it, such as a sigmoid for its spelling.
        unnamed: The nodes whose symbols are not the learner's, and are used only to save room.
    """

    def __init__(
        self,
        writer: Writer,
        defined: Collection[Node],
        meanings: Mapping[Node, Node],
        unnamed: Container[Node],
    ) -> None:
        self.writer, self.axes, self.simplifier = writer, writer.axes, Simplifier()
        self.defined, self.meanings, self.unnamed = defined, meanings, unnamed
        self._expressions: dict[Node, Sum] = {}

    def step_of(self, node: Node) -> Node:
        """The step by which a node is read and differentiated."""
        return self.meanings.get(node, node)

    def expression(self, node: Node) -> Sum:
        """The value of a node of the forward pass."""
        node = self.writer.copies.get(node, node)
        if node not in self._expressions:
            self._expressions[node] = self._read(node)
        return self._expressions[node]

    def _read(self, node: Node) -> Sum:
        has_name = node in self.writer.symbols
        if not (has_name or node.op or node.shape) and math.isfinite(node.value):
            return constant(float(node.value))
        if not node.op or (has_name and node not in self.defined):
            return lone(_symbol(node))
        step = self.step_of(node)
        definition = self.operation(step, [*map(self.expression, step.inputs)])
        # A copy of a value, or a column of it, is better seen through than named.
        is_a_copy = isinstance(definition.atom, Symbol | Reshaped)
        is_short = node in self.unnamed and definition.cost <= MAX_WRITTEN_OUT
        if not has_name or is_a_copy or is_short:
            return definition
        return self.simplifier.learn(_symbol(node, definition))

    def operation(self, node: Node, parts: list[Sum]) -> Sum:
        """The node's own operation, on these expressions for its inputs."""
        return self.simplifier.named(self._operation(node, parts))

    def _operation(self, node: Node, parts: list[Sum]) -> Sum:
        op = node.op
        if op in _ARITHMETIC and node.value.dtype != bool:  # True + True is True
            return _ARITHMETIC[op](*parts, *node.settings)
        match op, parts:
            case ops.identity | ops.detach | ops.broadcast, [x]:
                return x
            case ops.sqrt, [x]:
                return x ** Fraction(1, 2)
            case ops.count_along, _:
                return counted(count_of(node, self.axes))
            case ops.sum_along | ops.mean_along, [x]:
                counts = self.axes.counts_in(node)
                result = summed(x, counts)
                if op is ops.mean_along:
                    result /= counted(*counts.values())
                return reshaped(result, collapsed(node.inputs[0].shape, counts), node.shape)
            case ops.transposed | ops.reshaped | ops.getitem, [x] if not x.shape:
                return x
            case ops.transposed, [x] if len(node.shape) <= 2:
                return transposed(self.in_full(x, node.inputs[0])) if node.shape[1:] else x
            case _, [x] if only_adds_or_drops_axes(node):
                return reshaped(x, node.inputs[0].shape, node.shape)
        if op in LINEAR:
            return self._linear(node, parts)
        masked = None if self.writer.exact else self._with_masks(node, parts)
        return self._applied(node, parts) if masked is None else masked

    def _linear(self, node: Node, parts: list[Sum]) -> Sum:
        """Single numbers come out, and a product with an identity matrix goes."""
        scalars, arrays = zip(*(x.split(is_scalar) for x in parts))
        scale = math.prod(scalars, start=ONE)
        if node.op is ops.matmul:
            for x, other, source in zip(arrays, arrays[::-1], node.inputs):
                is_eye = getattr(x.atom, "op", None) is ops.identity_matrix
                if (is_eye or (x == ONE and source.shape == (1, 1))) and other.shape == node.shape:
                    return scale * other
        return scale * self._applied(node, list(arrays))

    def _applied(self, node: Node, parts: list[Sum]) -> Sum:
        """An operation that the algebra knows nothing of."""
        op, shape = node.op, node.shape
        if op.elementwise:
            shape = broadcast_shapes(*(x.shape for x in parts))
        elif op is not ops.scatter or self.writer.exact or self.defined:  # a step has (1 at [:2])
            parts = list(map(self.in_full, parts, node.inputs))
        along = axes_in(node) if op is ops.softmax_along else [-1] if op is ops.one_hot else []
        atom = Applied(
            shape,
            tuple(parts),
            key=(op.code or op, self.fingerprint(node.settings)),
            node=node,
            is_mask=node.value.dtype == bool,
            unit_axes=tuple(axis for axis in along if shape[axis] != 1),
            own_cost=1,
        )
        return lone(atom)

    def _with_masks(self, node: Node, parts: list[Sum]) -> Sum | None:
        """A choice, a write or a scatter as a product with a mask, which lets more cancel.

        A reader takes that for the same, though 0 times infinity is not 0.
        """
        match node.op, parts, node.settings:
            case ops.where, [mask, x, y], _ if mask.is_mask and not (x and y):
                return self._chosen(mask, x, y)
            case ops.setitem, [x, value], [[place]] if not value.shape:
                written = self._comparison(place.key, node) or self._one_hot(place.key, node)
                return written and self._chosen(written, value, x)
            case ops.scatter, [values], [[key], _] if hot := self._one_hot(key, node):
                return self._spread(values, node) * hot
        return None

    def _chosen(self, mask: Sum, if_true: Sum, if_false: Sum) -> Sum:
        """np.where as a sum, as in (z > 0)·a + (z ≤ 0)·b."""
        otherwise = ONE - mask
        if isinstance(test := mask.atom, Applied) and test.op in _OPPOSITES:
            otherwise = self._applied(Node(test.node.value, _OPPOSITES[test.op]), [*test.parts])
        return if_true * mask + if_false * otherwise

    def _comparison(self, key: tuple, node: Node) -> Sum | None:
        """The mask that an index is, as in h[z < 0]."""
        match self.writer.nodes_in(key):
            case [Node(shape=node.shape) as mask] if self.expression(mask).is_mask:
                return self.expression(mask)
        return None

    def _one_hot(self, key: tuple, node: Node) -> Sum | None:
        """1 where an index picks from `node`, if it picks one number, or one from each row."""
        is_one_number = {*map(type, key)} == {int} and long_axes(node.shape) == (-len(node.shape),)
        if not is_one_number and not picks_from_each_row(key, node.shape):
            return None
        axis = 0 if is_one_number else 1
        labels, classes = self.writer.nodes_in(key)[axis] or leaf(key[axis]), node.shape[axis]
        values = ops.one_hot.forward(labels.value % classes, classes)
        hot = Node(values, ops.one_hot, [labels], (labels.value, classes))
        self.axes.join(hot, node, [(-1, axis - len(node.shape))])
        return reshaped(self._applied(hot, [self.expression(labels)]), hot.shape, node.shape)

    def _spread(self, values: Sum, scatter: Node) -> Sum:
        """Picked values, lined up with their rows. Where one_hot is not 0, 1 / p[y] is 1 / p."""
        [picked] = scatter.inputs
        picking = ops.getitem.code, self.fingerprint(scatter.settings[0])

        def lined_up(atom: Atom) -> Sum:
            meant = (atom.definition or lone(atom)).as_atom()
            divides = values.as_term()[0].get(atom, 0) < 0
            if divides and meant.key == picking and meant.parts[0].shape == scatter.shape:
                return meant.parts[0]
            return reshaped(lone(atom), picked.shape, (picked.size, 1) if picked.size > 1 else ())

        return values.mapped(lined_up)

    def fingerprint(self, setting: object) -> object:
        """Equal for settings that are always equal."""
        if isinstance(setting, np.ndarray):
            return id(setting)
        if not isinstance(setting, tuple | list):
            return repr(setting)
        pairs = zip(self.writer.nodes_in(setting), setting)
        return tuple(self.expression(x) if x else self.fingerprint(part) for x, part in pairs)

    def in_full(self, x: Sum, node: Node) -> Sum:
        """`x` with all the axes of its node."""
        if x.shape == node.shape:
            return x
        scalars, arrays = x.split(lambda atom: is_scalar(atom) and not isinstance(atom, Total))
        if arrays != ONE and math.prod(x.shape) == node.size:
            return scalars * in_shape(arrays.as_atom(), node.shape)
        lengths = list(map(counted, self.axes.of(node)))
        code = f"np.{'ones' if x else 'zeros'}(({', '.join('{}' for _ in lengths)}))"
        return (x or ONE) * made_up(spelled_op(code, "ones or zeros"), lengths, node.shape)


def _symbol(node: Node, definition: Sum | None = None) -> Symbol:
    return Symbol(
        node.shape,
        key=node,
        node=node,
        definition=definition,
        varies=node.needs_gradient or any(x.needs_gradient for x in ancestors(node)),
        is_mask=node.value.dtype == bool,
        unit_axes=definition.as_atom().unit_axes if definition else (),
    )
