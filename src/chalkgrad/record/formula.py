"""Formulas, as Python syntax trees, and the forward pass written as it was typed.

A gradient's formula is worked out in the folder symbolic, and comes back here to be written.
"""

import ast
import math
import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pprint import pformat
from typing import Any, TypeGuard

import numpy as np

from ..arrays import Array, Node, Shape, Variadic, comparison_of, ops
from .helpers import HelperStep
from .symbolic.axes import (
    Axes,
    Axis,
    Count,
    axes_in,
    count_of,
    joint_count,
    only_adds_or_drops_axes,
)

Formula = ast.expr
name: Callable[[str], Formula] = ast.Name
MAX_LISTED = 8  # positions of an index that are shown as they are
_POOLS = (ops.max_pool2d, ops.unpool2d)
_DEFAULTS = {"axis=None", "keepdims=False", "ddof=0"}
_DEFAULTS_OF = {ops.convolution: "mode='full'", ops.correlation: "mode='valid'"}
_DEFAULTS_OF |= dict.fromkeys((ops.concatenated, ops.stacked), "axis=0")


def number(value: float) -> Formula:
    if value < 0:
        return negated(number(-value))
    if not math.isfinite(value):
        return filled(f"np.{value}")
    return ast.Constant(int(value) if value % 1 == 0 and value < 1e6 else float(value))


def in_digits(count: Count) -> Formula:
    return number(count.value)


def as_source(value: Array) -> str:
    """NumPy source for these very numbers."""
    if not value.size:
        return f"np.zeros({value.shape}, dtype=np.{value.dtype.name})"
    rows = re.sub(r"\b(inf|nan)\b", r"np.\1", pformat(value.tolist(), width=99, compact=True))
    return f"np.array({rows})" if value.ndim else rows


def filled(pattern: str, *parts: Formula) -> Formula:
    """`pattern` with a part in each {}. Parts go in as trees, so their text is never parsed."""
    slots = {f"_{position}": part for position, part in enumerate(parts)}
    return Filler(slots).visit(ast.parse(pattern.format(*slots), mode="eval").body)


@dataclass
class Filler(ast.NodeTransformer):
    """It puts formulas in the place of names."""

    slots: Mapping[str, Formula]

    def visit_Name(self, node: ast.Name) -> Formula:
        return self.slots.get(node.id, node)

    visit_Derivative = visit_Name


def without_defaults(x: Formula, *others: str | None) -> Formula:
    """A call without those keywords that say nothing, such as axis=None."""
    if isinstance(x, ast.Call):
        x.keywords = [k for k in x.keywords if ast.unparse(k) not in {*_DEFAULTS, *others}]
    return x


def symbols_in(x: ast.AST) -> list[str]:
    """The names in a formula, and the gradients."""
    return [part.id for part in ast.walk(x) if hasattr(part, "id")]


def product(*factors: Formula) -> Formula:
    return reduce(lambda a, b: ast.BinOp(a, ast.Mult(), b), factors)


def total(*terms: Formula) -> Formula:
    """The sum of the terms, with `a - b` in place of `a + -b`."""

    def plus(a: Formula, b: Formula) -> Formula:
        return ast.BinOp(a, ast.Sub(), negated(b)) if has_minus(b) else ast.BinOp(a, ast.Add(), b)

    return reduce(plus, terms)


def negated(x: Formula) -> Formula:
    """-x. The sign of a product goes on its first factor."""
    if _is_product(x):
        return ast.BinOp(negated(x.left), x.op, x.right)
    return x.operand if _is_negation(x) else ast.UnaryOp(ast.USub(), x)


def has_minus(x: Formula) -> bool:
    return has_minus(x.left) if _is_product(x) else _is_negation(x)


def _is_negation(x: Formula) -> TypeGuard[ast.UnaryOp]:
    return isinstance(x, ast.UnaryOp) and isinstance(x.op, ast.USub)


def _is_product(x: Formula) -> TypeGuard[ast.BinOp]:
    return isinstance(x, ast.BinOp) and isinstance(x.op, ast.Mult | ast.Div | ast.MatMult)


def with_axes(x: Formula, old: Shape, new: Shape) -> Formula:
    """`x` with the index that adds and drops axes of length 1."""
    parts = []
    while old != new:
        if old[:1] == new[:1]:
            parts.append(":")
            old, new = old[1:], new[1:]
        elif new[:1] == (1,):
            parts.append("None")
            new = new[1:]
        else:
            parts.append("0")
            old = old[1:]
    return filled(f"{{}}[{', '.join(parts)}]", x) if parts else x


def sized(x: Formula, shape: Shape) -> Formula:
    """`x` with the shape of its value, which decides between · and ⊙, and names a sum's axis."""
    x = copy(x)
    x.shape = shape  # type: ignore[attr-defined]
    return x


def shape_of(x: Formula) -> Shape:
    return getattr(x, "shape", ())


def _call_by_name(node: Node, parts: list[Formula]) -> Formula:
    """An operation that NumPy lacks, with those of its settings that are not the usual ones."""
    op, settings = node.op, node.settings
    usual: dict[str, object] = {}
    if op in (*_POOLS, ops.conv2d, ops.correlate2d, ops.full_conv2d):
        settings = tuple(down if down == across else (down, across) for down, across in settings)
        usual = (
            {"size": None, "stride": settings[0]} if op in _POOLS else {"stride": 1, "padding": 0}
        )
    elif op in (ops.norm_along, ops.logsumexp_along):
        usual = {"axis": None, "keepdims": False}
    elif op in (ops.softmax_along, ops.log_softmax_along) and axes_in(node)[:1] != [-1]:
        usual = {"axis": -1}
    keywords = [
        ast.keyword(key, ast.Constant(x)) for key, x in zip(usual, settings) if x != usual[key]
    ]
    return ast.Call(name(op.name), parts, keywords)


@dataclass
class Writer:
    """It writes nodes as formulas.

    Attributes:
        symbols: The nodes that have a name. All others are written out.
        constant: Gives the formula for an array of data.
        count: Gives the formula for a count, such as the N of a mean.
        copies: The node to write in place of another, such as `1 - y` for an array of numbers.
        indices: For the id of an index, the node to write for each of its parts, or None.
        exact: Whether formulas must run. Then they keep the guards and the broadcasting that a
            reader can do without.
        length: Gives the formula for a length in a shape.
        call: Gives the formula for an operation that has no NumPy spelling, on these inputs.
    """

    symbols: dict[Node, Formula]
    constant: Callable[[Array], Formula] = lambda value: filled(as_source(value))
    count: Callable[[Count], Formula] = in_digits
    axes: Axes = field(default_factory=Axes)
    copies: Mapping[Node, Node] = field(default_factory=dict)
    indices: Mapping[int, Sequence[Node | None]] = field(default_factory=dict)
    exact: bool = False
    length: Callable[[Count], Formula] = in_digits
    call: Callable[[Node, list[Formula]], Formula] = _call_by_name

    def forward(self, node: Node) -> Formula:
        """How `node` is made from its inputs."""
        inputs = node.op.arguments if isinstance(node.op, HelperStep) else node.inputs
        return self.operation(node, [*map(self.mention, inputs)])

    def mention(self, x: Node) -> Formula:
        """Its name, or else its formula."""
        x = self.copies.get(x, x)
        if x.op is ops.count_along:
            return self.count(count_of(x, self.axes))
        if x in self.symbols or x.op is not None:
            return sized(self.symbols.get(x) or self.forward(x), x.shape)
        return sized(self.constant(x.value), x.shape) if x.shape else number(float(x.value))

    def operation(self, node: Node, parts: list[Formula]) -> Formula:
        """The node's operation and settings, on these formulas for its inputs."""
        op, settings = node.op, node.settings
        match op, parts:
            case ops.add, [ast.Constant(0), term] if node.inputs[1].value.dtype != bool:
                return term  # Python's sum() starts from 0
            case ops.add, _:
                return total(*parts)
            case ops.negative, [x] if has_minus(x):
                return negated(x)
            case ops.scatter, _:
                pairs = zip(parts, map(self.key, settings[0]))
                return total(*(self.scattered(values, key, node) for values, key in pairs))
            case ops.setitem, [array, *values]:
                keys = (self.key(place.key) for place in settings[0])
                writes = [filled("(np.s_[{}], {})", *pair) for pair in zip(keys, values)]
                return ast.Call(name("written"), [array, *writes], [])
            case ops.getitem, [array]:
                return filled("{}[{}]", array, self.key(settings[0]))
            case ops.one_hot, [labels]:
                if self.exact and node.inputs[0].value.dtype.kind not in "iu":
                    labels = filled("np.intp({})", labels)
                return filled("np.eye({})[{}]", self.length(self.axes.of(node)[-1]), labels)
            case ops.reshaped, [array] if node.inputs[0].shape and only_adds_or_drops_axes(node):
                return with_axes(array, node.inputs[0].shape, node.shape)
            case ops.reshaped | ops.broadcast, [array]:
                return filled(f"np.{op.name}({{}}, {{}})", array, self._new_shape(node))
            case ops.contraction, _:
                return ast.Call(filled("np.einsum"), [ast.Constant(settings[0]), *parts], [])
            case ops.transposed, [ast.Attribute(inside, "T")]:
                return inside
            case ops.permuted, [array] if _swaps_last_two(settings[0]):
                return ast.Attribute(array, "mT")
        if isinstance(op, Variadic):
            parts = [ast.List(parts)]
        return self.from_code(op.code, node, parts) if op.code else self.call(node, parts)

    def from_code(self, code: str, node: Node, parts: list[Formula]) -> Formula:
        """`code` with the parts and then the node's settings in its blanks."""
        settings = node.settings[: code.count("{") - len(parts)]
        formula = filled(code, *parts, *map(self._setting, settings))
        return without_defaults(formula, _DEFAULTS_OF.get(node.op))

    def scattered(self, values: Formula, key: Formula, node: Node) -> Formula:
        """Zeros in the shape of `node`, with the values added where the key picks from."""
        return filled(f"scatter({{}}, np.s_[{{}}], {node.shape})", values, key)

    def nodes_in(self, key: Sequence[object]) -> list[Node | None]:
        """For each part of an index, the node that it was made from, if that is known."""
        spelled = self.indices.get(id(key), [None] * len(key))
        return [comparison_of(part) or node for part, node in zip(key, spelled)]

    def key(self, key: tuple[object, ...]) -> Formula:
        pairs = zip(self.nodes_in(key), key)
        parts = [self.mention(node) if node else self._setting(part) for node, part in pairs]
        return parts[0] if len(parts) == 1 else ast.Tuple(parts)

    def _setting(self, x: Any) -> Formula:
        if isinstance(x, slice):
            ends = (x.start, x.stop, x.step)
            return ast.Slice(*(None if end is None else number(end) for end in ends))
        if isinstance(x, np.ndarray | np.generic):
            is_a_list = x.dtype != bool and x.ndim <= 1 and x.size > 0
            if is_a_list and x.size > 1 and np.array_equal(x, np.arange(x.size)):
                return filled(f"np.arange({x.size})")
            if not is_a_list or x.size > MAX_LISTED:
                return self.constant(np.asarray(x))
            x = x.tolist()
        return number(x) if type(x) is float else ast.Constant(x)

    def _new_shape(self, node: Node) -> Formula:
        """What a reshape or a broadcast asks for. In a rule, that is the shape of the value."""
        lengths = self.axes.of(node)
        for x in self._holders:
            if x.order < node.order and x.shape == node.shape and self.axes.of(x) == lengths:
                return filled("{}.shape", self.mention(x))
        parts = []
        for typed, count in zip(node.settings[0], lengths):
            [(owner, _)] = count.axes
            if owner == node.order or count.value == 1:  # no other array has this axis
                parts.append(number(typed))
            elif not parts and lengths[1:]:  # the samples come first, and their count may change
                parts.append(self.count(count))
            else:
                parts.append(self.length(count))
        return ast.Tuple(parts)

    def spelled_count(self, count: Count) -> Formula:
        """len(X), X.shape[1] or X.size, for the first value that has these axes."""
        for x in self._holders:
            if count.axes[1:] and count == joint_count(self.axes.of(x)):
                return filled("{}.size", self.mention(x))
        # A rule may have joined an axis to an older one since it was counted.
        axes = [self.axes.oldest(axis) for axis in count.axes]
        if any(owner not in self.axes.nodes for owner, _ in axes):  # it exists only within a rule
            return in_digits(count)
        return sized(product(*map(self._spelled_length, axes)), ())

    def _spelled_length(self, axis: Axis) -> Formula:
        owner = self.axes.nodes[axis[0]]
        x, place = next(
            (x, place)
            for x in [*self._holders, owner]
            for place, length in enumerate(self.axes.of(x))
            if axis in length.axes
        )
        is_typed = x.op in (ops.reshaped, ops.broadcast) and x.settings[0][place] >= 0
        if is_typed and x not in self.symbols:
            return number(x.shape[place])
        return filled(f"{{}}.shape[{place}]" if place else "len({})", self.mention(x))

    @cached_property
    def _holders(self) -> list[Node]:
        """The named values that a length can be taken from, with the data and the weights first."""
        return sorted(self.symbols, key=lambda x: (x.op is not None, x.order))


def _swaps_last_two(axes: Sequence[int]) -> bool:
    return [*axes[:-2], axes[-1], axes[-2]] == sorted(axes)
