"""Making a learner's code tell the Script what it runs."""

import ast
from typing import Any, TypeGuard

from ..reading.syntax import LOOPS, SimpleStatement, is_docstring

Reported = SimpleStatement | ast.AnnAssign
# A statement is known by its file and line, and an arm of `a if test else b` by its column too.
Spot = tuple[str, int] | tuple[str, int, int]


class Interrupt(BaseException):
    """Leaves the learner's code. It is not an Exception, which that code might catch."""


def is_reported(node: ast.AST) -> TypeGuard[Reported]:
    """Whether it is a statement that computes a value."""
    return isinstance(node, Reported) and node.value is not None and not is_docstring(node)


class Reporting(ast.NodeTransformer):
    """Makes code tell `__script__` of each pass of a loop, each statement and each arm."""

    def __init__(self, file: str) -> None:
        self.file = file

    def visit(self, node: Any) -> Any:
        self.generic_visit(node)
        spot = (self.file, getattr(node, "lineno", 0))
        if isinstance(node, ast.IfExp):
            node.body, node.orelse = self._noted(node.body), self._noted(node.orelse)
        if is_reported(node):
            return [parsed(f"__script__.lines_run.add({spot})", node), node]
        if not isinstance(node, LOOPS):
            return node
        if isinstance(node, ast.For):
            items, node.iter = node.iter, parsed(f"__script__.measure_loop({spot})", node).value
            node.iter.args.append(items)
        node.body.insert(0, parsed(f"if __script__.begin_pass({spot}): break", node))
        wrapper = parsed(f"try: pass\nfinally: __script__.end_loop({spot})", node)
        wrapper.body = [node]
        return wrapper

    def _noted(self, arm: ast.expr) -> ast.expr:
        spot = (self.file, arm.lineno, arm.col_offset)
        noted = parsed(f"__script__.lines_run.add({spot}) or ...", arm).value
        noted.values[1] = arm
        return noted


def parsed(statement: str, beside: ast.stmt | ast.expr) -> Any:
    """The tree of a statement of ours, which counts as being on a line of the learner's."""
    tree, line = ast.parse(statement).body[0], beside.lineno
    for node in ast.walk(tree):
        vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return tree
