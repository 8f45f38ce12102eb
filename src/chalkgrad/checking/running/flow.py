"""How values flow between a program's variables, as far as its syntax tree shows."""

import ast
from collections.abc import Collection, Iterator
from typing import Any

from ..reading.source import enclosing, parts_of
from ..reading.syntax import last_name, names_set
from .reporting import Reported, is_reported

_JUMPS = (ast.Return, ast.Continue, ast.Break)


def function_around(node: ast.AST) -> ast.FunctionDef:
    """At the top level of a file, this is the module."""
    return next(enclosing(node, (ast.FunctionDef, ast.Module)))


def _blocks_around(node: ast.AST) -> Iterator[tuple[ast.AST, list[ast.stmt], int]]:
    """Each block of its function that a node is in, with the block's owner and the place in it."""
    for outer in enclosing(node, ast.AST):
        for _, block in ast.iter_fields(outer):
            if isinstance(block, list) and node in block:
                yield outer, block, block.index(node)
        if isinstance(outer, ast.FunctionDef):
            return
        node = outer


def statements_after(statement: ast.stmt) -> Iterator[ast.stmt]:
    """What follows a statement in its function, apart from definitions and other branches."""
    for _, block, place in _blocks_around(statement):
        later = block[place + 1 :]
        yield from (x for x in later if not isinstance(x, ast.FunctionDef | ast.ClassDef))


def gates_before(statement: ast.stmt) -> Iterator[tuple[ast.expr, list[ast.stmt]]]:
    """Each expression that can keep a statement from running, with all that it keeps out.

    It heads a block that the statement is in, or it is the test of an earlier `if ...: return`.
    """
    for owner, block, place in _blocks_around(statement):
        match owner:
            case ast.If(header) | ast.While(header) | ast.For(_, header):
                yield header, block
        for n, earlier in enumerate(block[:place], 1):
            if isinstance(earlier, ast.If) and parts_of(earlier, _JUMPS):
                yield earlier.test, block[n:]


def later_mentions(name: str, statement: ast.stmt) -> list[ast.Name]:
    """Where a variable is read or set after a statement. In `x = 2 * x`, it is read first."""
    names = (x for later in statements_after(statement) for x in parts_of(later, ast.Name))
    return sorted((x for x in names if x.id == name), key=lambda x: (x.lineno, -x.col_offset))


def values_read(*nodes: ast.AST) -> set[str]:
    """The names whose own values are used: in `W[i] / X.size`, those are W and size."""
    parts = {part for node in nodes for part in ast.walk(node)}
    owners = {x.value for x in parts if isinstance(x, ast.Attribute | ast.Subscript)}
    indices = {y for x in parts if isinstance(x, ast.Subscript) for y in ast.walk(x.slice)}
    return set(map(last_name, parts - owners - indices))


def names_set_from(seeds: set[str], nodes: Collection[ast.AST], apart_from: set[str]) -> set[str]:
    """The seeds, and all that is computed or chosen from them in any number of steps.

    Scopes are ignored, so all variables, attributes and parameters of one name count as one.
    """
    flows = [(name, values_read(*inputs)) for name, inputs in _flows(nodes)]
    found = seeds - apart_from
    while new := {name for name, inputs in flows if inputs & found} - found - apart_from:
        found |= new
    return found


def _flows(nodes: Collection[ast.AST]) -> Iterator[tuple[str, list[Any]]]:
    """Each variable, function or parameter that gets a value, with what decides that value."""
    parameters = {
        node.name: [x.arg for x in node.args.args if x.arg != "self"]
        for node in nodes
        if isinstance(node, ast.FunctionDef)
    }
    for node in nodes:
        match node:
            case ast.Call(function, arguments):
                for name, argument in zip(parameters.get(last_name(function), ()), arguments):
                    yield name, [argument]
            case ast.keyword(str(name), argument):
                yield name, [argument]
            case _ if is_reported(node):
                tests = [x.test for x in enclosing(node, ast.If)]
                for name in names_given(node):
                    yield name, [node.value, *tests]


def names_given(statement: Reported) -> set[str]:
    """The names that get a statement's value. A `return` gives it to its function."""
    if isinstance(statement, ast.Return):
        return {function_around(statement).name}
    return names_set(statement)
