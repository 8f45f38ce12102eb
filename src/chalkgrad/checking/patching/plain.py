"""The small edits of an expression that follow from its syntax alone, with no values to go by."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ..mistakes import Mistake
from ..reading.source import Source, parts_of

_WRAPPERS = {
    "{}.T": Mistake.TRANSPOSE,
    "-{}": Mistake.SIGN,
    "{}.reshape(-1)": Mistake.SHAPE,
    "{}.reshape(-1, 1)": Mistake.SHAPE,
    "{}.sum(axis=0)": Mistake.REDUCTION,
    "{}.sum(axis=0, keepdims=True)": Mistake.REDUCTION,
    "{}.sum(axis=1, keepdims=True)": Mistake.REDUCTION,
}
_OTHER_REDUCTION = {"sum": "mean", "mean": "sum"}


class Edit(NamedTuple):
    """New text for one part of an expression. It may need brackets round it."""

    mistake: Mistake  # the one that it would correct
    node: ast.expr
    text: str
    quoted: str = ""  # what the mistake's lesson quotes


def plain_edits(source: Source, whole: ast.expr) -> Iterator[Edit]:
    """The edits of each part of `whole`, from the left. Many give code that cannot run."""
    for node in sorted(parts_of(whole, ast.expr), key=lambda x: (x.lineno, x.col_offset)):
        yield from _swaps(node)
        yield from _other_products(node)
        for part in ast.iter_child_nodes(node):
            if isinstance(part, ast.expr):
                yield Edit(Mistake.EXTRA_FACTOR, node, source.text_of(part), source.text_of(part))
        for form, mistake in _WRAPPERS.items():
            yield Edit(mistake, node, form.format(f"({source.text_of(node)})"))


def _swaps(node: ast.expr) -> Iterator[Edit]:
    """The other sign, reduction or axis, and no transpose."""
    match node:
        case ast.BinOp(a, ast.Add(), b):
            yield Edit(Mistake.SIGN, node, ast.unparse(ast.BinOp(a, ast.Sub(), b)))
        case ast.BinOp(a, ast.Sub(), b):
            yield Edit(Mistake.SIGN, node, ast.unparse(ast.BinOp(a, ast.Add(), b)))
            yield Edit(Mistake.SIGN, node, ast.unparse(ast.BinOp(b, ast.Sub(), a)))
        case ast.UnaryOp(ast.USub(), a):
            yield Edit(Mistake.SIGN, node, ast.unparse(a))
        case ast.Attribute(a, "T"):
            yield Edit(Mistake.TRANSPOSE, node, ast.unparse(a))
        case ast.Call(ast.Attribute(a, name) as function, arguments, keywords) if (
            name in _OTHER_REDUCTION
        ):
            other = ast.Attribute(a, _OTHER_REDUCTION[name])
            yield Edit(Mistake.REDUCTION, function, ast.unparse(other))
            for axis in arguments + [x.value for x in keywords if x.arg == "axis"]:
                if isinstance(axis, ast.Constant) and axis.value in (0, 1):
                    yield Edit(Mistake.REDUCTION, axis, "0" if axis.value else "1")


def _other_products(node: ast.expr) -> Iterator[Edit]:
    """The factors of a matrix product in the other order, and the other kinds of product."""
    match node:
        case ast.BinOp(a, ast.Mult(), b):
            form = ""
        case ast.BinOp(a, ast.MatMult(), b):
            form = "{} @ {}"
        case ast.Call(ast.Attribute(_, "dot" | "matmul" | "outer") as function, [a, b]):
            form = ast.unparse(function) + "({}, {})"
        case ast.Call(ast.Attribute(a, "dot"), [b]):
            form = "{}.dot({})"
        case _:
            return
    left, right = f"({ast.unparse(a)})", f"({ast.unparse(b)})"
    if form:
        for pair in (right, left), (f"{right}.T", left), (right, f"{left}.T"):
            yield Edit(Mistake.TRANSPOSE, node, form.format(*pair))
    for other in "{} * {}", "{} @ {}", "np.outer({}, {})":
        yield Edit(Mistake.PRODUCT, node, other.format(left, right))
