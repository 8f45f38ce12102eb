"""Which expression each constant of a run is written as.

It is the one that the learner typed (see spelling.py). Where the source is not known, an array is
named after the variable that it was copied from, or is a view of. Equal numbers give no name.
"""

import ast
from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from itertools import permutations

import numpy as np

from ..arrays import Array, Node, Shape, ancestors, comparison_of, ops, varies
from ..tracing.loss import Run
from ..tracing.watch import Variable
from ..usercode.syntax import function_called_by, operands_of
from .modules import calls_of
from .spelling import Speller, array_of, leaf, spelled_op

MAX_ROWS = 300  # of an array that is searched for the row that a loop took from it
MAX_STEPS_TO_A_MASK = 300  # that are searched for constants


class Constants(Speller):
    """The graph to write in place of each constant of a run.

    Args:
        run: The run.
        graph: The nodes of its graph.
        own: The learner's names for those nodes.

    Attributes:
        spellings: For a leaf of the run's graph, the node to write.
        indices: For the id of an index, the node to write for each of its parts, or None.
    """

    def __init__(self, run: Run, graph: Container[Node], own: Mapping[Node, str]) -> None:
        super().__init__(run.watch, graph, {x: own[x] for x in own if not varies(x)})
        self.run = run
        self.spellings: dict[Node, Node] = {}
        self.indices: dict[int, list[Node | None]] = {}
        self._done: set[Node] = set()

    @property
    def expressions(self) -> list[Node]:
        """All that has been found to write so far."""
        parts = (x for index in self.indices.values() for x in index if x)
        return [*self.spellings.values(), *parts]

    def spell(self, node: Node) -> None:
        """Find what to write for the constants among a node's inputs, and for its index."""
        if node in self._done:
            return
        self._done.add(node)
        for place, x in enumerate(node.inputs, -len(node.inputs)):
            if not varies(x) and x not in self.spellings:
                found = self._typed_for(node, place, x.value)
                if x not in self.names and (found := found or self._copied_from(x)):
                    self.spellings[x] = self._in_shape(found, x.shape)
        for key in keys_of(node):
            self.indices[id(key)] = [self._index(node, key, n) for n in range(len(key))]
        for mask in masks_of(node):
            for step in ancestors(mask, oldest=mask.order - MAX_STEPS_TO_A_MASK):
                self.spell(step)

    def depends_on_a_variable(self, node: Node) -> bool:
        """Whether one of its single numbers has a name, and so could have had another value."""
        self.spell(node)
        numbers = (self.spellings.get(x, x) for x in node.inputs if not (varies(x) or x.shape))
        return any(x in self.names for x in ancestors(*numbers))

    def exponent_of(self, power: Node) -> Node | None:
        """A leaf for the exponent of a power, if it was typed as a variable."""
        exponent = leaf(power.settings[0])
        found = self._typed_for(power, -1, exponent.value)
        if found and any(x in self.names for x in ancestors(found)):
            self.spellings[exponent], exponent.order = found, power.inputs[0].order
            return exponent
        return None

    def _typed_for(self, node: Node, place: int, value: Array) -> Node | None:
        """The operand of the learner's that gave `value` as an input, counted from the right."""
        # A write is recorded only when the array is next read, so its site says nothing of it.
        if node.op is ops.setitem or not (site := self.watch.site_of(node)):
            return None
        syntax, op = self.syntax_of(site), node.op
        # The elements of a list, as for np.concatenate, are operands too.
        operands = [y for x in operands_of(syntax) for y in getattr(x, "elts", [x])]
        found = [self.verified(x, site, value) for x in operands]
        candidates = {x for x in found if x and not (x.needs_gradient and x in self.graph)}
        # A larger function may have a number of its own that happens to equal an operand.
        is_operator = not isinstance(syntax, ast.Call)
        is_direct = is_operator or function_called_by(syntax) in (op.name, "dot", "power", "pow")
        if is_direct and op.elementwise and len(candidates) > 1:
            return found[place]
        is_sure = is_direct or value.shape or op in (ops.maximum, ops.minimum)  # as in np.clip
        return candidates.pop() if is_sure and len(candidates) == 1 else None

    def _index(self, node: Node, key: tuple, place: int) -> Node | None:
        """One part of an index, if it is a position or an array of data."""
        part, site = key[place], self.watch.site_of(node)
        if not isinstance(part, int | np.ndarray) or comparison_of(part):
            return None
        found = None
        if site and isinstance(syntax := self.syntax_of(site), ast.Subscript):
            typed = getattr(syntax.slice, "elts", [syntax.slice])
            found = self.verified(typed[place], site, part) if len(typed) == len(key) else None
        if not found and isinstance(part, ops.Index):
            found = self._view_of_a_variable(part.origin, np.asarray(part))
        if found and found.shape == np.shape(part) and found.value.dtype.kind != "f":
            return self.as_index(found)
        return None

    def _in_shape(self, node: Node, shape: Shape) -> Node:
        """A loss makes a column of flat targets, and they keep their name."""
        if node.shape == shape:
            return node
        column = ops.reshaped.apply([node], (shape,))
        if node not in self.names:
            return column
        made = self._variables.setdefault((node, shape), Node(column.value))
        self.definitions[made] = column
        return self.named(made, self.names[node])

    def _copied_from(self, x: Node) -> Node | None:
        origin = getattr(x, "origin", x.value)
        for _, _, (given, *_), _ in calls_of(x)[:1]:  # a module, such as Flatten, may have made it
            origin = getattr(getattr(given, "node", None), "origin", given)
        return self._view_of_a_variable(origin, x.value) if x.shape else None

    def _view_of_a_variable(self, origin: object, value: Array) -> Node | None:
        """A variable that is `origin`, or of which that is a view, and still holds `value`."""
        memory = getattr(origin, "__array_interface__", None)
        for name, holder, array in self._arrays:
            for pattern, view in forms_of(array, value):
                is_origin = (
                    holder is origin and pattern == "{}"
                ) or memory == view.__array_interface__
                if is_origin and np.array_equal(view, value):
                    whole = holder if isinstance(holder, Node) else Node(array)
                    whole = self.named(self._variables.setdefault(id(holder), whole), name)
                    if pattern == "{}":
                        return whole
                    op = ops.transposed if pattern == "{}.T" else spelled_op(pattern, "index")
                    return Node(view, op, [whole])
        return None

    @cached_property
    def _arrays(self) -> list[tuple[str, object, Array]]:
        variables = [x for x in self.run.variables if x.name not in self.run.parameters]
        return arrays_among(sorted(variables, key=lambda x: x.is_borrowed))

    def spell_complements(self, nodes: list[Node]) -> None:
        """Without the source, find the `1 - y` of `y * log(p) + (1 - y) * log(1 - p)`."""
        products = (x for x in nodes if x.op in (ops.multiply, ops.matmul))
        pairs = (pair for x in products for pair in permutations(x.inputs))
        weights = {log.inputs[0]: x for log, x in pairs if log.op is ops.log and not varies(x)}
        for q, weight in weights.items():
            y = weights.get(q.inputs[1]) if q.op is ops.subtract else None
            is_unknown = weight not in self.spellings and weight not in self.names
            if y and y.shape and is_unknown and np.array_equal(weight.value, 1 - y.value):
                self.spellings[weight] = ops.subtract.apply([leaf(1), self.spellings.get(y, y)])


def keys_of(node: Node) -> list[tuple]:
    """The indices at which a step picks or writes."""
    if node.op is ops.setitem:
        return [write.key for write in node.settings[0]]
    return [node.settings[0]] if node.op is ops.getitem else []


def masks_of(node: Node) -> list[Node]:
    """The comparisons among those indices."""
    return [mask for key in keys_of(node) for part in key if (mask := comparison_of(part))]


def arrays_among(variables: list[Variable]) -> list[tuple[str, object, Array]]:
    """The name, the object and the numbers of each array of data. Its first name is used."""
    found = {}
    for name, holder, *_ in variables:
        is_step = isinstance(holder, Node) and varies(holder)
        array = None if is_step or id(holder) in found else array_of(holder)
        if array is not None and array.ndim:
            found[id(holder)] = name, holder, array
    return list(found.values())


def forms_of(array: Array, value: Array) -> Iterator[tuple[str, Array]]:
    """The views that a loss usually takes of an array of data, if that could be `value`."""
    if array.size == value.size:
        # A loss may have made a column of a flat target, or a row of an image.
        yield "{}", array if array.ndim == value.ndim else array.reshape(value.shape)
        if array.ndim == 2 and array.size > 1:
            yield "{}.T", array.T
    if array.shape[1:] == value.shape:
        yield from ((f"{{}}[{n}]", row) for n, row in enumerate(array[:MAX_ROWS]))
