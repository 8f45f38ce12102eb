"""Explaining a crash on shapes, and finding a small edit that mends it."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, Self

from ...arrays import Shape
from ...record.printing import listed
from ...usercode.lines import Line
from ..findings import finding
from ..mistakes import Mistake
from ..patching import show_patch
from ..patching.plain import Edit, plain_edits
from ..reading.source import Source, enclosing, parts_of
from ..report import Finding, Report
from .operation import Operation

MAX_TRIES = 10  # edits, each of which runs the program again
MAX_AXIS = 5_000  # an edit may multiply this axis by itself
MAX_OUTER = 2_000  # numbers in an array that an edit hands to np.outer
_ABOUT_SHAPES = re.compile(r"shape|dimension|broadcast|with a sequence|length-1 arrays")
_PRODUCTS = ("MatMult", "dot", "matmul")
# Any other edit may drop or add up data. In a prediction or a target, that would make another loss,
# for which the gradients could well be right.
_LOSSLESS = (Mistake.TRANSPOSE, Mistake.SHAPE, Mistake.PRODUCT)


class ShapeCrash(NamedTuple):
    """A crash on shapes: its explanation, and the operation that is to blame."""

    finding: Finding
    operation: Operation

    @classmethod
    def of(cls, error: BaseException, operation: Operation) -> Self | None:
        """The operands' shapes and what the operation needed, if the error is about those."""
        is_numpys = isinstance(error, ValueError | IndexError | TypeError)
        if not (is_numpys and _ABOUT_SHAPES.search(str(error)) and (found := operation.operands())):
            return None
        said = listed([f"`{text}` has shape {x.shape}" for text, x in found])
        need = _need_of(operation, [x.shape for _, x in found])
        message = f"{said}. {need or 'NumPy says: ' + str(error).strip('. ')}."
        if table := _table_before(operation):
            message += (
                f" Before that, `{ast.unparse(table.node)}` at {table.line.spot} pairs a column "
                "with a row, which makes a square table. Give those two the same shape."
            )
        return cls(finding("shape", None, operation.line, message), table or operation)

    def add_to(self, report: Report) -> None:
        """The report's lists may be shared, so they are replaced."""
        report.findings = [x for x in report.findings if x.kind != "error"] + [self.finding]
        if report.comparison:  # beside which such a finding is not printed
            report.notes = [*report.notes, str(self.finding)]

    def find_patch(self, report: Report, check: Callable[[Source], Report]) -> None:
        """Offer a small edit of the statement, if `check` then finds the program right."""
        source, statement = self.operation.source, self.operation.statement
        if not (whole := getattr(statement, "value", None)):
            return
        place = Line(source.file, statement.lineno).in_cell
        for edit in islice(_edits_that_run(self.operation, whole), MAX_TRIES):
            edited = source.with_part(whole, edit.node, edit.text)
            try:
                after = check(Source.from_text(source.file, "\n".join(edited.lines)))
            finally:
                Source.from_text(source.file, "\n".join(source.lines))
            is_backward = any((row.cell, row.line) == place for row in after.comparison)
            if after.ok and (edit.mistake in _LOSSLESS or is_backward):
                show_patch(report, edited)
                return


def _table_before(operation: Operation) -> Operation | None:
    """An earlier `column - row` of the same block, which is the usual source of a stray axis."""
    sizes = {size for _, x in operation.operands() for size in x.shape}
    for node in parts_of(next(enclosing(operation.statement, ast.AST)), ast.BinOp):
        if isinstance(node.op, ast.Sub) and node.lineno <= operation.statement.end_lineno:
            earlier = operation._replace(node=node)
            shapes = {x.shape for _, x in earlier.operands()}
            if any(shapes in ({(n, 1), (n,)}, {(n, 1), (1, n)}) for n in sizes - {1}):
                return earlier
    return None


def _need_of(operation: Operation, shapes: list[Shape]) -> str:
    if len(shapes) != 2:
        return ""
    first, second = shapes
    if operation.name in _PRODUCTS and first and second:
        rows = second[-2:][0]
        if first[-1] != rows:
            return (
                "A matrix product needs as many columns in the first as rows in the second, but "
                f"they have {first[-1]} and {rows}"
            )
    elif isinstance(operation.node, ast.AugAssign | ast.Subscript):
        return "The second is written into the first, so it must broadcast to the first's shape"
    elif isinstance(operation.node, ast.BinOp) or operation.name == "multiply":
        for a, b in zip(reversed(first), reversed(second)):
            if a != b and 1 not in (a, b):
                return (
                    "An elementwise operation pairs the axes from the right, and needs each pair "
                    f"of sizes to be equal or to have a 1, but {a} meets {b}"
                )
    return ""


def _edits_that_run(operation: Operation, whole: ast.expr) -> Iterator[Edit]:
    """The edits that let the statement run, the smallest first, and one for each result."""
    source, variables = operation.source, parts_of(whole, (ast.Name, ast.Attribute, ast.Subscript))
    arrays = [x for x in map(operation.value_of, variables) if x is not None]
    if any(size > MAX_AXIS for x in arrays for size in x.shape):
        return
    # If the expression runs, the result must fit the first operand, which it is written into.
    size = None if operation.value_of(whole) is None else operation.operands()[0][1].size

    def cost(edit: Edit) -> tuple[bool, bool, int, int]:
        old = source.text_of(edit.node)
        is_lossy = edit.mistake not in _LOSSLESS
        return is_lossy, edit.mistake is not Mistake.TRANSPOSE, len(old), len(edit.text)

    seen = set()
    for edit in sorted(plain_edits(source, whole), key=cost):
        parent = next(enclosing(edit.node, ast.AST))
        is_in_an_error = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Sub)
        is_huge = "outer(" in edit.text and any(x.size > MAX_OUTER for x in arrays)
        if is_huge or (is_in_an_error and edit.mistake not in _LOSSLESS):
            continue
        with suppress(SyntaxError):
            text = f"({edit.text})".join(source.around(edit.node, whole))
            value = operation.value_of(ast.parse(f"({text})", mode="eval"))
            if value is None or size not in (None, value.size):
                continue
            if (result := (value.shape, hash(value.tobytes()))) not in seen:
                seen.add(result)
                yield edit
