"""From an instruction that ran to the part of the source that it carries out."""

import ast
import linecache
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from types import CodeType


def nodes_of(file: str) -> list[ast.AST]:
    """The nodes of a file's syntax tree, outermost first. There are none if there is no source."""
    return _parsed("".join(linecache.getlines(file)))


@lru_cache(32)
def _parsed(source: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except SyntaxError:  # the file has been edited since it ran
        return []


def position_of(code: CodeType, offset: int) -> tuple[int | None, ...]:
    """The first and last line of the instruction at this offset, and its first and last column."""
    return next(islice(code.co_positions(), offset // 2, None))


def syntax_at(
    code: CodeType, offset: int, nodes: Sequence[ast.AST] = ()
) -> ast.expr | ast.stmt | None:
    """The node that an instruction carries out. It is one of `nodes`, if those are given."""
    first_line, last_line, first_column, last_column = position_of(code, offset)
    ending_here = [
        x
        for x in reversed(nodes or nodes_of(code.co_filename))
        if isinstance(x, ast.expr | ast.stmt)
        and (x.end_lineno, x.end_col_offset) == (last_line, last_column)
    ]
    exact = [x for x in ending_here if (x.lineno, x.col_offset) == (first_line, first_column)]
    # The position of a method's call begins at the method's name, if that is on a later line.
    return next(iter(exact or ending_here), None)


def function_called_by(syntax: ast.AST | None) -> str | None:
    """The last word of a call's function, such as "exp" for `np.exp(x)`."""
    match syntax:
        case ast.Call(ast.Attribute(_, name) | ast.Name(name)):
            return name
    return None


def operands_of(syntax: ast.AST | None) -> list[ast.expr]:
    """What an operator or a call is given. A method's object, or a function's module, is first."""
    match syntax:
        case ast.BinOp(a, _, b) | ast.AugAssign(a, _, b) | ast.Compare(a, _, [b]):
            return [a, b]
        case ast.Call(function, arguments, keywords):
            owner = [function.value] if isinstance(function, ast.Attribute) else []
            return [*owner, *arguments, *(x.value for x in keywords)]
    return []
