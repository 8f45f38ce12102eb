"""Which of the learner's statements ran, and which were running when a node was made."""

import ast
import math
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from ...arrays import Node, ancestors, ops
from ...tracing.loss import Run
from ...usercode.lines import Line
from ..reading.source import Source, enclosing, parts_of
from ..reading.syntax import last_name


class Statement(NamedTuple):
    """One statement of the learner's. Code without source has an empty one for each line."""

    line: Line  # its first
    syntax: ast.stmt

    @property
    def target(self) -> str:
        """What it assigns to, if that is one thing."""
        match self.syntax:
            case ast.Assign([target]) | ast.AugAssign(target) if last_name(target):
                return ast.unparse(target)
        return ""

    @property
    def hands_on(self) -> str:
        """The variable that it only hands on, as `dz = da` and `return g` do, or else ""."""
        match self.syntax:
            case ast.Assign(_, value) | ast.Return(value) if value:
                return last_name(value)
        return ""

    @property
    def computes(self) -> bool:
        """Whether it is arithmetic, and does not just fetch, store or pass something."""
        return bool(parts_of(self.syntax, (ast.operator, ast.comprehension)))


class Statements:
    """The statements of one run. `edited` has the sources that ran in place of their files.

    Attributes:
        forward: The lines that compute the loss.
        starts: The moments at which each line began to run.
    """

    def __init__(self, run: Run, edited: dict[str, Source]) -> None:
        self.watch, self.at = run.watch, cache(self._at)
        self.source_of = cache(lambda file: edited.get(file) or Source.of(file))
        self.forward = {x for node in ancestors(run.loss) for x in run.watch.lines_of(node)[-1:]}
        self.starts: dict[Line, list[int]] = defaultdict(list)
        for stack, starts in run.watch.starts.items():
            if stack[-1] not in stack[-2:-1]:  # a comprehension starts its line again
                self.starts[stack[-1]] += starts

    def _at(self, line: Line, column: int | None = None) -> Statement:
        """The innermost statement on a line, or of several the last that begins by this column."""
        start = (line.number, column or math.inf)
        for x in reversed(self.source_of(line.file).statements):
            if (x.lineno, x.col_offset) <= start and line.number <= x.end_lineno:
                return Statement(Line(line.file, x.lineno), x)
        return self.at(line) if column else Statement(line, ast.Pass())

    def stack_of(self, node: Node) -> list[Statement]:
        """The statements that were running when a node was made, outermost first."""
        lines_of = self.watch.lines_of
        # An array is put together from its entries only when it is next read.
        while node.inputs and (node.op is ops.setitem or not lines_of(node)):
            node = max(node.inputs, key=lambda x: (bool(lines_of(x)), x.order))
        lines, column = lines_of(node), self.watch.column_of(node)
        # A function of the forward pass is right, so its work counts as its caller's.
        while lines[1:] and lines[-1] in self.forward and self._is_in_helper(lines[-1]):
            lines, column = lines[:-1], None
        return [*map(self.at, lines[:-1]), *(self.at(x, column) for x in lines[-1:])]

    def _is_in_helper(self, line: Line) -> bool:
        """Whether a line is in a function that gives a value, and not in the step itself."""
        functions = enclosing(self.at(line).syntax, ast.FunctionDef)
        return all(parts_of(x, ast.Return) for x in functions)

    def last_start(self, statement: Statement) -> int:
        """When a statement last ran."""
        return max(self.starts[statement.line], default=0)

    def first_start(self, statement: Statement) -> int:
        """When a statement first ran."""
        return min(self.starts[statement.line], default=0)
