"""`derive`: each gradient as one closed formula, as a textbook gives it."""

import ast
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np

from ...arrays import Node, Tensor, comparison_of, ops
from ...record import Box, Record
from ...record.formula import name, number, sized
from ...record.forward import inputs_of
from ...record.printing import Blackboard, Derivative, Notation, Words, require, size_of
from ...record.python import PythonWriter
from ...record.record import run_of
from ...record.symbolic.algebra import ONE, ZERO, Sum, lone
from ...record.symbolic.axes import picks_from_each_row
from ...record.symbolic.calculus import Calculus, upstream_of
from ...record.symbolic.writing import formula_of
from ...tracing.loss import Run
from .equations import Equation, count_steps
from .explanation import Explanation, Sections

MAX_STEPS = 5_000
MAX_PASSED_ON = 14  # operations in a gradient. A longer one goes on under its name
MAX_TERMS = 2  # in a weight's gradient, if each is written out
_BY_POSITION = (ops.diagonal_view, ops.windows_view)


class Gradient(Explanation):
    """One gradient's formula. Print it, or take `.latex()` or `.python`. A notebook typesets it."""

    def __init__(self, derivation: "Derivation", equation: Equation, node: Node) -> None:
        self._derivation, self._node = derivation, node
        super().__init__(derivation.with_legend([equation]), derivation.printer)

    @cached_property
    def python(self) -> str:
        """An expression in the variables of `f`, with `np`, and with `cg` for what NumPy lacks."""
        derivation, node = self._derivation, self._node
        if expression := derivation.expressions.get(node):
            return derivation.python_writer.source(derivation.calculus.in_full(expression, node))
        return f"np.zeros_like({ast.unparse(derivation.python_writer.mention(node))})"


class Derivation(Explanation, Mapping[str, Gradient]):
    """Each parameter's Gradient, by name. Print it, or take `.latex()`. A notebook typesets it."""

    def __init__(self, run: Run, notation: Notation) -> None:
        record = self.record = Record(run)
        if len(record.nodes) > MAX_STEPS:
            raise ValueError(
                f"this function takes {len(record.nodes):,} steps, and derive follows at most "
                f"{MAX_STEPS:,}. Use arrays in place of loops, or fewer samples or time steps."
            )
        self.printer = Blackboard(notation=notation)
        self._named: dict[Box, Sum] = {}  # the gradients that go on under their names
        unnamed = record.box_of.keys() - record.named
        nodes = list(record.meant_consumers)
        self.calculus = Calculus(record.writer, nodes, record.activations, unnamed)
        seed = upstream_of(name("dout"), record.root) if record.is_layer else ONE
        try:
            self.expressions = self.calculus.gradients(seed, self._passed_on)
        except TypeError as error:
            raise ValueError(
                f"the rule of an Op cannot be written as a formula: {error}"
            ) from error
        leaves = run.parameters or {box.key: box.node for box in inputs_of(record)}
        leaves = leaves | record.parameters
        equations = {}
        self._keys: dict[str, str] = {}  # W₁ also answers to "W1"
        for key, node in leaves.items():
            symbol = Derivative(record.loss_name, key, short=key)
            if box := record.box_of.get(node):
                symbol = box.symbol
                self._keys |= {box.name: key, box.key: key}
            equations[key] = self._equation(symbol, self.expressions.get(node, ZERO))
        self._gradients = {key: Gradient(self, equations[key], leaves[key]) for key in leaves}
        super().__init__(self.with_legend([*equations.values()]), self.printer)

    def __getitem__(self, key: str) -> Gradient:
        return self._gradients[key if key in self._gradients else self._keys[key]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._gradients)

    def __len__(self) -> int:
        return len(self._gradients)

    def _equation(self, symbol: Derivative, gradient: Sum) -> Equation:
        return Equation([sized(symbol, ()), formula_of(gradient, self.record.writer)])

    def _passed_on(self, node: Node, gradient: Sum) -> Sum:
        """A gradient goes on under its name if it is long, or is one of a weight's many terms."""
        box = self.record.box_of.get(node)
        if (
            not (box and box.arrows)
            or node in self.record.graph.bypassed
            or node in self.calculus.repeated
        ):
            return gradient
        watch = self.record.run.watch
        is_in_a_loop = len(watch.starts.get(watch.lines_of(node), ())) > MAX_TERMS
        is_one_of_many = is_in_a_loop and any(not x.source.node.op for x in box.arrows)
        if gradient.cost <= (1 if is_one_of_many else MAX_PASSED_ON):
            return gradient
        self._named[box] = self.calculus.in_full(gradient, node)
        return upstream_of(box.symbol, node)

    @cached_property
    def python_writer(self) -> PythonWriter:
        return PythonWriter(self.record, {box.symbol.id: x for box, x in self._named.items()})

    def with_legend(self, equations: list[Equation]) -> Sections:
        """The equations, what the names in them stand for, and what they assume."""
        needed, waiting = set[str](), list(equations)
        for equation in waiting:
            new = (equation.names & self._definitions.keys()) - needed
            needed |= new
            waiting += (self._definitions[called] for called in new)
        legend = [x for called, x in self._definitions.items() if called in needed]
        return {"": equations, "where": legend + self._conditions}

    @cached_property
    def _definitions(self) -> dict[str, Equation]:
        """The equation for each name that is not the function's own."""
        record, in_scope = self.record, self.record.in_scope()
        found = {box.symbol.id: self._equation(box.symbol, x) for box, x in self._named.items()}
        for box in record.boxes:
            if getattr(in_scope.get(box.node), "id", None) != box.name and box.formula:
                found[box.name] = Equation([name(box.name), box.formula])
        found |= {called: Equation(x.symbols) for called, x in count_steps(record).items()}
        for called in filter(record.unnamed.__contains__, record.literals):
            size = size_of(record.literals[called].shape)
            words = f"an array of {size} numbers, as they were in this run"
            found[called] = Equation([name(called), Words(words)])
        return found

    @cached_property
    def _conditions(self) -> list[Equation]:
        """What else the formulas depend on, because the graph has it only as numbers."""
        record = self.record
        totals = (
            formula_of(lone(x), record.writer) for x in dict.fromkeys(self.calculus.assumed_one)
        )
        conditions = [[sized(total, ()), number(1)] for total in totals]
        if any(map(comparison_of, record.run.watch.masks)):
            conditions.append([Words("each `if` goes the way that it went at these values")])
        if any(map(self._has_fixed_positions, record.nodes)):
            conditions.append([Words("the shapes and indices are those that were given")])
        return list(map(Equation, conditions))

    def _has_fixed_positions(self, node: Node) -> bool:
        if node.op is not ops.getitem:
            return node.op in _BY_POSITION
        [key] = node.settings
        parts = zip(key, self.record.writer.nodes_in(key))
        is_fixed = any(isinstance(part, np.ndarray) and not known for part, known in parts)
        return is_fixed and not picks_from_each_row(key, node.inputs[0].shape)


def derive(
    f: Callable[..., object] | Tensor, params: object = None, *, notation: Notation = "partial"
) -> Derivation:
    """Give each parameter's gradient as one simplified formula.

    Args:
        f: A function that returns a loss, or a loss Tensor. A function that returns an array is a
            layer, and the gradient that reaches its output is called `dout`.
        params: For a function, a dict or list of its arguments, or a Module if it takes none.
        notation: "partial" writes ∂loss/∂W, and "d" writes dW.

    Returns:
        The formulas, by the names of the parameters. The whole and each formula can be printed,
        and have `.latex()`. Each formula also has `.python`.

    Example:
        >>> import numpy as np
        >>> derive(lambda x: np.sin(x**2), {"x": 0.5})
        ∂loss/∂x = 2 · x · cos(x²)
        >>> layer = derive(lambda x, W: x @ W, {"x": np.ones((4, 3)), "W": np.ones((3, 2))})
        >>> layer["W"].python
        'x.T @ dout'
    """
    require("notation", notation, "partial", "d")
    return Derivation(run_of(f, params)[0], notation)
