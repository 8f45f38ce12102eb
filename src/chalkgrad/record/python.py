"""Gradients as Python in the learner's own variables: for `derive`, and for reports and patches."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np

from ..arrays import Array, Node, Op, ops
from ..tracing.watch import Variable
from .data import arrays_among, forms_of
from .formula import Filler, Formula, Writer, filled, in_digits, name, negated, product, symbols_in
from .record import Record
from .symbolic.algebra import ONE, Sum, added
from .symbolic.axes import count_of
from .symbolic.calculus import Calculus, upstream_of
from .symbolic.writing import formula_of

MAX_PARTS = 120  # the steps, and the operations, that go into a formula for a report
MAX_REPEATED = 300  # letters that are written out at each use. More get a variable of their own
_SUM_OF_POWERS = "np.sum(np.exp({0}), axis={1}, keepdims=True)"
_SPELLINGS: dict[Op, str] = {
    ops.relu: "np.maximum({}, 0)",
    ops.softmax_along: f"np.exp({{0}}) / {_SUM_OF_POWERS}",
    ops.log_softmax_along: f"{{0}} - np.log({_SUM_OF_POWERS})",
    ops.logsumexp_along: "np.log(np.sum(np.exp({}), axis={}, keepdims={}))",
    ops.norm_along: "np.linalg.norm({}, axis={}, keepdims={})",
    ops.erf: "cg.erf({})",
}


class PythonWriter(Writer):
    """It writes one expression that runs in the variables of the learner's function.

    Those are its arguments, and its other variables as they are when it returns. Anything else,
    such as the h of an earlier time step, is written out. Every length is taken from an array.

    Args:
        record: The backward pass.
        gradients: Those that an expression may mention, by their ids, the earliest first.
    """

    def __init__(self, record: Record, gradients: Mapping[str, Sum]) -> None:
        shown, self.record = record.writer, record
        in_scope = record.in_scope()
        counts = {count_of(x, shown.axes): in_scope[x] for x in in_scope if x.op is ops.count_along}
        super().__init__(in_scope, axes=shown.axes, copies=shown.copies, indices=shown.indices)
        self.count = self.length = lambda count: counts.get(count) or self.spelled_count(count)
        self.exact = True
        self._steps: dict[str, Formula] = {}
        self._written_out = cache(self._shortened_forward)
        for box in record.boxes:  # in this order, so that there is no deep recursion
            self.mention(box.node)
        self._gradients: dict[str, Formula] = {}
        for called, gradient in gradients.items():
            self._gradients[called] = self._shortened(self._formula(gradient))

    def source(self, x: Sum) -> str:
        """The expression. It starts by setting the variables that it needs, if there are any."""
        parts = [self._formula(x)]
        needed = set(symbols_in(parts[0]))
        for called, formula in reversed(self._steps.items()):
            if called in needed:
                parts.insert(0, ast.NamedExpr(ast.Name(called), formula))
                needed.update(symbols_in(formula))
        return ast.unparse(filled("{}[-1]", ast.Tuple(parts)) if parts[1:] else parts[0])

    def _formula(self, x: Sum) -> Formula:
        return Filler(self._gradients).visit(formula_of(x, self))

    def _shortened(self, formula: Formula) -> Formula:
        if len(ast.unparse(formula)) <= MAX_REPEATED:
            return formula
        called = f"step_{len(self._steps)}"
        self._steps[called] = formula
        return name(called)

    def _shortened_forward(self, node: Node) -> Formula:
        return self._shortened(self.forward(self.record.activations.get(node, node)))

    def mention(self, x: Node) -> Formula:
        x, record = self.copies.get(x, x), self.record
        if x in self.symbols or x.op is ops.count_along:
            return super().mention(x)
        if x.op:
            return self._written_out(x)
        if x in record.constants.definitions:
            return self.mention(record.constants.definitions[x])
        # What is left is not the function's own, as the weights of a Module are not.
        if x in record.box_of:
            return name(record.box_of[x].key)
        if x in record.constants.names and (x.shape or x in record.own):
            return name(record.constants.names[x])
        return super().mention(x)

    def operation(self, node: Node, parts: list[Formula]) -> Formula:
        op = node.op
        if op in _SPELLINGS:
            return self.from_code(_SPELLINGS[op], node, parts)
        if op is ops.sigmoid:
            return filled("1 / (1 + np.exp({}))", negated(parts[0]))
        if op is ops.setitem:
            keys = (self.key(place.key) for place in node.settings[0])
            places = [filled("cg.ops.Write(np.s_[{},], None)", key) for key in keys]
            return filled("cg.ops.setitem({}, {})", ast.List(parts), ast.List(places))
        if op.is_built_in and not op.code and op is not ops.scatter:
            settings = map(ast.Constant, node.settings)
            return ast.Call(filled(f"cg.ops.{op.name}"), [*parts, *settings], [])
        return super().operation(node, parts)

    def scattered(self, values: Formula, key: Formula, node: Node) -> Formula:
        """np.bincount adds each value to the position that the index takes it from."""
        lengths = list(map(self.length, self.axes.of(node)))
        positions = "np.arange({2}).reshape({3})[{1}]"
        pattern = f"np.bincount(np.ravel({positions}), np.ravel({{0}}), {{2}}).reshape({{3}})"
        return filled(pattern, values, key, product(*lengths), ast.Tuple(lengths))


def python_formula(
    record: Record, node: Node, known: dict[Node, str], variables: list[Variable]
) -> str | None:
    """NumPy source for the gradient of a node, by the chain rule.

    Args:
        record: The backward pass.
        node: A node of the learner's graph.
        known: The learner's expressions for gradients. The formula starts from the nearest.
        variables: The nodes and arrays that the formula may mention. The first name is used.

    Returns:
        None if the formula would be long, or needs an array that is not among the variables.
    """
    copies, arrays, steps = record.copies, arrays_among(variables), count()
    given = {record.root: ONE}
    for x, code in known.items():
        formula = None if code == "1" else ast.parse(code, mode="eval").body
        given[copies.get(x, x)] = upstream_of(formula, x)
    symbols = {
        copies.get(x.value, x.value): name(x.name) for x in variables[::-1] if type(x.value) is Node
    }

    def constant(value: Array) -> Formula:
        """Any variable with these numbers will do, as the caller runs the formula to test it."""
        for complement, wanted in (("{}", value), ("1 - {}", 1 - value), ("-{}", 0 - value)):
            for called, _, array in arrays:
                for pattern, made in forms_of(array, value):
                    if np.array_equal(made, wanted):
                        return filled(complement, filled(pattern, name(called)))
        raise LookupError("no variable holds this array")

    def gradient(x: Node) -> Sum:
        if next(steps) > MAX_PARTS:
            raise LookupError("the formula is too long")
        box = record.box_of.get(x)
        if box and box.shortcut and box.shortcut.p not in given:
            return box.shortcut.gradient
        consumers = [y for y in dict.fromkeys(record.consumers[x]) if y in record.gradients]
        edges = [(y, index) for y in consumers for index in y.edges if y.inputs[index] is x]
        return added(calculus.across(y, index, given.get(y) or gradient(y)) for y, index in edges)

    calculus = Calculus(
        replace(
            record.writer,
            symbols=symbols,
            constant=constant,
            count=in_digits,
            exact=True,
        )
    )
    # A value that takes hundreds of steps to write out gives a RecursionError.
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        result = gradient(copies[node])
        if result.cost <= MAX_PARTS:
            return ast.unparse(calculus.formula(result, copies[node]))
    return None
