"""What a statement's syntax tree says about it, before it has run."""

import ast

from .gradient_names import is_gradient_name
from .source import enclosing, parts_of

STATEMENTS = (ast.Assign, ast.AugAssign, ast.Return, ast.Expr)
SimpleStatement = ast.Assign | ast.AugAssign | ast.Return | ast.Expr
LOOPS = (ast.For, ast.While)
VARIABLES = (ast.Name, ast.Attribute)


def is_docstring(statement: ast.stmt) -> bool:
    """Whether it is a constant that stands alone."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def last_name(node: ast.AST) -> str:
    """The last word of a path: "dW" for `layers[0].dW[1]`. Other expressions give ""."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
        case ast.Subscript(whole):
            return last_name(whole)
    return ""


def names_read(node: ast.AST) -> set[str]:
    """The variables and attributes that are read in `node`."""
    return {last_name(x) for x in parts_of(node, VARIABLES) if isinstance(x.ctx, ast.Load)}


def names_called(node: ast.AST) -> set[str]:
    """The functions and methods that are called in `node`."""
    return {last_name(x.func) for x in parts_of(node, ast.Call)}


def literals_in(node: ast.AST) -> set[object]:
    """The numbers and strings that are written out in `node`."""
    return {x.value for x in parts_of(node, ast.Constant)}


def packages_imported(tree: ast.Module) -> set[str]:
    """The top-level packages that a file imports."""
    modules = [x.name for node in parts_of(tree, ast.Import) for x in node.names]
    modules += [node.module or "" for node in parts_of(tree, ast.ImportFrom)]
    return {module.partition(".")[0] for module in modules}


def targets_of(node: ast.AST) -> list[ast.expr]:
    """The variables, attributes and items that are set in `node`."""
    return [x for x in parts_of(node, (*VARIABLES, ast.Subscript)) if isinstance(x.ctx, ast.Store)]


def names_set(node: ast.AST) -> set[str]:
    """The last word of each of those."""
    return {last_name(x) for x in targets_of(node)}


def counters_of(loop: ast.For | ast.While) -> list[str]:
    """The variables that a `for` loop sets, or that a `while` loop tests."""
    header = loop.target if isinstance(loop, ast.For) else loop.test
    return [x.id for x in parts_of(header, ast.Name)]


def takes_samples(loop: ast.For | ast.While) -> bool:
    """Whether a loop computes with its own variables, or with items that it picks by an index."""
    counters = counters_of(loop) if isinstance(loop, ast.For) else []
    for value in (x.value for x in parts_of(loop, STATEMENTS) if x.value):
        picks = any(names_read(x.slice) for x in parts_of(value, ast.Subscript))
        only_reports = isinstance(value, ast.Call) and last_name(value.func) in ("print", "append")
        if not only_reports and (picks or names_read(value).intersection(counters)):
            return True
    return False


def has_a_product(node: ast.AST) -> bool:
    """Whether anything in `node` is multiplied or divided."""
    return bool(parts_of(node, (ast.Mult, ast.Div, ast.MatMult))) or "dot" in names_called(node)


def is_update(node: ast.AST) -> bool:
    """Whether a statement looks like `w -= rate * g` or `w = w - rate * g`.

    So does `w += dw`, and in a loop `w -= step`. A sum such as `total += a * b` differs in that
    its loop makes no other use of it.
    """
    match node:
        case ast.AugAssign(target, ast.Add() | ast.Sub() as sign, change):
            pass
        case ast.Assign([target], ast.BinOp(old, ast.Add() | ast.Sub() as sign, change)):
            while isinstance(old, ast.BinOp) and isinstance(old.op, ast.Add | ast.Sub):
                old = old.left
            if ast.unparse(old) != ast.unparse(target):
                return False
        case _:
            return False
    loop = next(enclosing(node, LOOPS), None)
    if not has_a_product(node):
        is_subtracted = loop and isinstance(sign, ast.Sub) and last_name(change)
        return bool(is_subtracted) or is_gradient_name(ast.unparse(change), ast.unparse(target))
    if loop and isinstance(sign, ast.Add) and isinstance(target, ast.Name):
        elsewhere = set(parts_of(loop, ast.Name)) - set(parts_of(node, ast.Name))
        return target.id in names_read(change) or any(x.id == target.id for x in elsewhere)
    return True
