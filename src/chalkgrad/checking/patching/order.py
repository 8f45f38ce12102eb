"""The edits for a weight that is updated too early: another order, or a copy of the old weight."""

import ast
from collections.abc import Iterator
from itertools import product

from ..comparison.by_hand import BackwardPass
from ..comparison.statements import Statement
from ..mistakes import Mistake
from ..reading.gradient_names import variable_in
from ..reading.source import Source, enclosing, parts_of
from ..reading.syntax import VARIABLES, last_name
from .edits import Proposal

_COPIES = ["{}.copy()", "[w.copy() for w in {}]", "{{k: w.copy() for k, w in {}.items()}}"]


def reorderings(backward: BackwardPass, update: Statement, use: Statement) -> Iterator[Proposal]:
    """The edits after which `use` reads the weight as it was before `update`."""
    source = backward.statements.source_of(use.line.file)
    if update.line.file == source.file:
        for edited in [*_moves(source, update, use), *_copies(source, update, use)]:
            yield Proposal(edited, Mistake.STALE_WEIGHTS)


def _around(statement: Statement) -> list[ast.stmt]:
    """A statement, and the loops and branches that it is in."""
    return [statement.syntax, *enclosing(statement.syntax, (ast.For, ast.While, ast.If))]


def _moves(source: Source, update: Statement, use: Statement) -> Iterator[Source]:
    """In a block that has both, the update below the use, and the use above the update."""
    for first, second in product(_around(update), _around(use)):
        blocks = {next(enclosing(x, ast.AST)) for x in (first, second)}
        if len(blocks) == 1 and first.lineno < second.lineno:
            lines, start, end = source.lines, first.lineno - 1, second.end_lineno
            for cut in (first.end_lineno, second.lineno - 1):
                moved = lines[cut:end] + lines[start:cut]
                yield Source(source.file, lines[:start] + moved + lines[end:])


def _copies(source: Source, update: Statement, use: Statement) -> Iterator[Source]:
    """A copy of what holds the weight, which is made before the update and read in its place."""
    name = variable_in(update.target)
    holders, reads = (
        [x for x in parts_of(statement.syntax, VARIABLES) if last_name(x) == name]
        for statement in (update, use)
    )
    for holder, read, place, copy in product(holders[:1], reads, _around(update), _COPIES):
        old, new = source.text_of(holder), source.text_of(read)
        # Another object may read it, as a layer does the next one's. Then the copy is an attribute.
        kept, found = (
            f"{x.removesuffix(name) if old != new else ''}old_{name}" for x in (old, new)
        )
        yield source.with_text(read, found).with_line_before(place, f"{kept} = {copy.format(old)}")
