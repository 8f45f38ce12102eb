"""The counts of a training run, which make later steps differ from those that were judged."""

import ast
from collections.abc import Collection, Iterator

from ..reading.source import enclosing, parts_of
from ..reading.syntax import LOOPS, counters_of, last_name, names_called, names_set
from .checked import Checked
from .flow import names_given, names_set_from, values_read
from .reporting import is_reported

_COUNTING = {"range", "trange", "arange", "count", "enumerate"}


class Counts:
    """The names whose values move on with the training.

    Args:
        files: Each node of the program's syntax trees, with its file.
        checked: What the judged steps have shown.
        statements: The statements that ran in those steps.

    Attributes:
        names: The numbers of steps and epochs, the settings that change between steps, and all
            that is worked out from those.
        flags: Those that are worked out from a test of a count, as in `is_late = epoch > 100`.
        zeros: The settings that are 0, and that no count changes.
    """

    def __init__(
        self, files: dict[ast.AST, str], checked: Checked, statements: Collection[ast.AST]
    ) -> None:
        loops = [x for x in files if isinstance(x, LOOPS) and (files[x], x.lineno) in checked.loops]
        seeds = {name for loop in loops for name in _moved_by(loop, statements)}
        seeds.update(*map(_counted_up, statements))
        no_settings = checked.weights | checked.between | checked.arrays.difference(checked.numbers)
        self.names = names_set_from(seeds, files, apart_from=no_settings)
        testing = (x for x in files if is_reported(x) and self._are_tested_in(x))
        self.flags = self.names & {name for x in testing for name in names_given(x)}
        self.zeros = {name for name, seen in checked.numbers.items() if not any(seen)} - self.names
        all_loops = {loop for statement in statements for loop in enclosing(statement, LOOPS)}
        self._with_samples = self.names.union(*map(counters_of, all_loops))

    def may_switch(self, term: ast.AST, was_on: bool) -> bool:
        """Whether a term reads a test of a count, or was always 0 and a count may be why."""
        read = values_read(term)
        if was_on:
            return self._are_tested_in(term) or bool(read & self.flags)
        return bool(read & self.names) and not read & self.zeros

    def _are_tested_in(self, code: ast.AST) -> bool:
        """Whether it computes with a test like `epoch > 100`. Arms are followed one by one."""
        tests = [x for x in parts_of(code, ast.Compare) if not any(enclosing(x, ast.IfExp))]
        return bool(self.names & values_read(*filter(_is_a_threshold, tests)))

    def may_turn(self, test: ast.expr) -> bool:
        """Whether a test is like `epoch > 100` or `y[i] == 1`, which another pass may meet."""
        indices = [x.slice for x in parts_of(test, ast.Subscript)]
        return bool(self._with_samples & (values_read(test) | values_read(*indices)))


def _moved_by(loop: ast.For | ast.While, steps: Collection[ast.AST]) -> Iterator[str]:
    """A loop's count, though not a sample, and all that it sets between the steps but for 0."""
    if isinstance(loop, ast.While) or _COUNTING & names_called(loop.iter):
        yield from counters_of(loop)
    for statement in filter(is_reported, ast.walk(loop)):
        is_zero = isinstance(statement.value, ast.Constant) and not statement.value.value
        if statement not in steps and not is_zero:
            yield from names_set(statement)


def _counted_up(code: ast.AST) -> set[str]:
    """The names that something is added to, as in `self.t += 1`."""
    return {last_name(x.target) for x in parts_of(code, ast.AugAssign) if isinstance(x.op, ast.Add)}


def _is_a_threshold(test: ast.Compare) -> bool:
    """Whether it is like `epoch > limit` or `epoch == 100`, and unlike the one-hot `y == k`."""
    has_a_number = any(isinstance(x, ast.Constant) for x in (test.left, *test.comparators))
    return has_a_number or not isinstance(test.ops[0], ast.Eq | ast.NotEq)
