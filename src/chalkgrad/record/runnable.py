"""A formula as one Python expression, which runs in the variables of the learner's function.

Those are its arguments, and its other variables as they are when it returns. Anything else, such as
the h of an earlier time step or a helper's own variable, is written out.
"""

import ast
from collections import Counter
from collections.abc import Mapping

from ..arrays import Array, Node, Op, ops
from .algebra import Count, Sum
from .formula import (
    Filler,
    Formula,
    Writer,
    count_of,
    filled,
    name,
    names_in,
    negated,
    product,
    total,
)
from .record import Record
from .writing import formula_of

MAX_REPEATED = 400  # parts of a syntax tree that are written out. More get a variable of their own
_SUM_OF_POWERS = "np.sum(np.exp({0}), axis={1}, keepdims=True)"
_IN_NUMPY: dict[Op, str] = {
    ops.relu: "np.maximum({}, 0)",
    ops.softmax_along: f"np.exp({{0}}) / {_SUM_OF_POWERS}",
    ops.log_softmax_along: f"{{0}} - np.log({_SUM_OF_POWERS})",
    ops.logsumexp_along: "np.log(np.sum(np.exp({}), axis={}, keepdims={}))",
    ops.norm_along: "np.linalg.norm({}, axis={}, keepdims={})",
    ops.erf: "cg.erf({})",
}


class PythonWriter(Writer):
    """It writes the expressions of one record. Every length is taken from an array."""

    def __init__(self, record: Record) -> None:
        shown, self.record = record.writer, record
        super().__init__({}, _literal, self.length, shown.axes, shown.copies, shown.indices, True)
        self._counts: dict[Count, Formula] = {}
        self._hidden: dict[str, Node] = {}  # what to write out, by the name that stands in for it
        for node, tree in record.in_scope().items():
            if node.op is ops.count_along:
                self._counts.setdefault(count_of(node, self.axes), tree)
            else:
                self.symbols[node] = tree
        self._visible = set(self.symbols)
        definitions = {shown.copies.get(x, x): y for x, y in record.constants.definitions.items()}
        data = {record.copies.get(x, x): name(y) for x, y in record.constants.names.items()}
        for node, symbol in (shown.symbols | data).items():
            if node in self.symbols or node.op is ops.count_along:
                continue
            if node.op or node in definitions:
                self.symbols[node] = name(f"_{len(self._hidden)}")
                self._hidden[f"_{len(self._hidden)}"] = node
            elif node in record.box_of:
                self.symbols[node] = name(record.box_of[node].key)
            elif node in record.own or node.shape:
                self.symbols[node] = symbol
        self._definitions = definitions

    def source(self, x: Sum, named: Mapping[str, Sum]) -> str:
        """Python for `x`. `named` has the gradients that it may mention, earliest first."""
        result = formula_of(x, self)
        formulas, waiting = {}, names_in(result)
        for called in waiting:
            if called not in formulas and (called in named or called in self._hidden):
                formulas[called] = self._written_out(called, named)
                waiting += names_in(formulas[called])
        values = sorted(formulas.keys() & self._hidden, key=lambda y: self._hidden[y].order)
        steps: list[Formula] = []
        slots: dict[str, Formula] = {}
        inlined = Filler(slots)
        uses = Counter(waiting)
        for called in [*values, *(y for y in named if y in formulas)]:
            formula = inlined.visit(formulas[called])
            if uses[called] * sum(1 for _ in ast.walk(formula)) <= MAX_REPEATED:
                slots[called] = formula
            else:
                slots[called] = step = ast.Name(f"step_{len(steps)}")
                steps.append(ast.NamedExpr(step, formula))
        result = inlined.visit(result)
        return ast.unparse(filled("{}[-1]", ast.Tuple([*steps, result])) if steps else result)

    def _written_out(self, called: str, named: Mapping[str, Sum]) -> Formula:
        if called in named:
            return formula_of(named[called], self)
        node = self._hidden[called]
        if node.op is None:
            return self.mention(self._definitions[node])
        return self.forward(self.record.activations.get(node, node))

    def remoteness(self, x: Node) -> tuple[int, ...]:
        return x not in self._visible, *super().remoteness(x)

    def length(self, count: Count) -> Formula:
        return self._counts.get(count) or self.spelled_count(count)

    def operation(self, op: Op, parts: list[Formula], node: Node) -> Formula:
        if op is ops.scatter:
            return total(*(self._scattered(*pair, node) for pair in zip(parts, node.settings[0])))
        if op is ops.setitem:
            places = (
                filled("cg.ops.Write(np.s_[{},], None)", self.key(x.key)) for x in node.settings[0]
            )
            return filled("cg.ops.setitem({}, {})", ast.List(parts), ast.List([*places]))
        if op is ops.sigmoid:
            return filled("1 / (1 + np.exp({}))", negated(parts[0]))
        if op in _IN_NUMPY:
            return self.from_code(_IN_NUMPY[op], parts, node)
        if op.code is None and op.is_built_in:
            settings = map(ast.Constant, node.settings)
            return ast.Call(filled(f"cg.ops.{op.name}"), [*parts, *settings], [])
        return super().operation(op, parts, node)

    def _scattered(self, values: Formula, key: tuple, node: Node) -> Formula:
        """np.bincount adds each value to the position that the index takes it from."""
        shape, size = ast.Tuple(self.lengths(node)), product(*self.lengths(node))
        positions = filled("np.arange({}).reshape({})[{}]", size, shape, self.key(key))
        pattern = "np.bincount(np.ravel({}), np.ravel({}), {}).reshape({})"
        return filled(pattern, positions, values, size, shape)


def _literal(value: Array) -> Formula:
    return filled(f"np.array({value.tolist()})".replace("inf", "np.inf").replace("nan", "np.nan"))
