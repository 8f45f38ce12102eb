"""The code beside a training step that may compute its loss.

What stands under an `if` in the loop is run, so the loss there is known exactly. Other code may be
about other data, so only the formula that it applies is read, from its syntax tree.
"""

import ast
from itertools import takewhile

from ...usercode.lines import Line, running_lines
from ..reading.source import enclosing, parts_of
from ..reading.syntax import LOOPS, STATEMENTS, is_update, last_name, names_called, names_set
from ..verdict.losses import CROSS_ENTROPY, SQUARED_ERROR
from .flow import function_around, statements_after


def statements_under_ifs(loop: ast.For | ast.While) -> list[ast.stmt]:
    """Those that a pass may skip, as on all but every hundredth, and that train nothing."""
    ifs = (x for x in loop.body if isinstance(x, ast.If) and not _updates(x))
    return [statement for branch in ifs for statement in branch.body]


def formulas_beside(loop: Line, files: dict[ast.AST, str]) -> dict[Line, str]:
    """The lines in the training, or just after it, that apply a usual loss, with its kind.

    A loop that trains, and a function that has one, belong to another model.

    Args:
        loop: The step's loop.
        files: Each node of the program's syntax trees, with its file.
    """
    running, waiting = {loop, *running_lines()}, []
    for node, file in files.items():
        if isinstance(node, (*LOOPS, *STATEMENTS)) and (file, node.lineno) in running:
            waiting += [
                node,
                *enclosing(node, LOOPS),
                *takewhile(_has_no_training, statements_after(node)),
            ]
    functions = [x for x in files if isinstance(x, ast.FunctionDef) and _has_no_training(x)]
    found = {}
    while waiting:
        called = names_called(code := waiting.pop())
        waiting += [x for x in functions if x.name in called]
        functions = [x for x in functions if x.name not in called]
        for statement in parts_of(code, STATEMENTS):
            if kind := _kind_of_loss(statement):
                found[Line(files[statement], statement.lineno)] = kind
    return found


def _updates(node: ast.AST) -> bool:
    return any(map(is_update, ast.walk(node)))


def _has_no_training(node: ast.AST) -> bool:
    return not any(map(_updates, parts_of(node, LOOPS)))


def _kind_of_loss(statement: ast.stmt) -> str:
    """A root mean square has none, as it may only show progress."""
    called = names_called(statement)
    exponents = [x.right for x in parts_of(statement, ast.BinOp) if isinstance(x.op, ast.Pow)]
    if "sqrt" in called or 0.5 in (getattr(x, "value", None) for x in exponents):
        return ""
    if "mean_squared_error" in called or any(map(_squares_a_difference, ast.walk(statement))):
        return SQUARED_ERROR
    weighs_a_log = "log" in called and parts_of(statement, (ast.Mult, ast.USub))
    return CROSS_ENTROPY if weighs_a_log or "log_loss" in called else ""


def _squares_a_difference(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(base, ast.Pow(), ast.Constant(2)):
            pass
        case ast.Call(function, [base, *_]) if last_name(function) in ("square", "pow", "power"):
            pass
        case ast.BinOp(base, ast.Mult(), other) if ast.dump(base) == ast.dump(other):
            pass
        case _:
            return False
    # The difference may have been given a name, as in `error = out - y`.
    assignments = parts_of(function_around(node), ast.Assign)
    named = [x.value for x in assignments if last_name(base) in names_set(x)]
    return any(isinstance(x, ast.BinOp) and isinstance(x.op, ast.Sub) for x in [base, *named])
