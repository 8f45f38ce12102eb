"""The statements that a value went through unchanged, on its way to the value that reads it.

They leave no mark in the graph, so only the names of variables can tell.
"""

import ast

from ..reading.gradient_names import variable_in
from ..reading.source import parts_of
from ..reading.syntax import names_read
from .by_hand import HandValue
from .statements import Statement


def handing_on(value: HandValue, reader: HandValue) -> list[Statement]:
    """Those that give it another name, as `dz = da` does, or that return it as it came in."""
    statements, names = value.backward.statements, _names_of(value)
    arguments = {x.name for x in value.variables if x.is_borrowed}
    returns = {x.line for x in value.variables if x.name.endswith("()")}
    read = {name for x in reader.stack for name in names_read(x.syntax)}
    made, found = statements.first_start(value.maker) if value.maker else 0, []
    for statement in value.backward.silent:
        old, new = statement.hands_on, variable_in(statement.target)
        renames = old and new in names and (new in read or (old in names and old not in read))
        gives_back = statement.line in returns and (
            old in arguments or parts_of(statement.syntax, ast.Lambda)
        )
        if (renames or gives_back) and statements.last_start(statement) >= made:
            found.append(statement)
    return found


def calls_passing(value: HandValue, reader: HandValue) -> list[Statement]:
    """The call that gave it to the reader's function, if there is one."""
    calls = reader.stack[-2:-1] if value.is_argument else []
    return [x for x in calls if names_read(x.syntax) & _names_of(value)]


def choosers(value: HandValue, reader: HandValue) -> list[Statement]:
    """Those that chose a true input: by naming it, passing it or making it."""
    backward, found = value.backward, handing_on(value, reader) + calls_passing(value, reader)
    if value in backward.outputs and not (value.is_proved or value.is_argument):
        found += value.stack[-1:]
    return [x for x in found if x.line not in backward.statements.forward]


def constant_sources(value: HandValue, readers: list[Statement]) -> list[Statement]:
    """Those that compute it, or what `readers` read, from nothing that depends on the weights."""
    names = _names_of(value).union(*(names_read(x.syntax) for x in readers))
    return [x for x in value.backward.silent if x.computes and variable_in(x.target) in names]


def _names_of(value: HandValue) -> set[str]:
    return {variable_in(x.name) for x in value.variables}
