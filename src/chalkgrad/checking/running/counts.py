"""The counts of a training run, which make later steps differ from those that were judged."""

import ast

from ..reading.source import enclosing, parts_of
from ..reading.syntax import LOOPS, counters_of, last_name, names_called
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
        names: The numbers of steps and epochs, and the settings that are worked out from them.
        flags: Those that are worked out from a test of a count, as in `is_late = epoch > 100`.
    """

    def __init__(
        self, files: dict[ast.AST, str], checked: Checked, statements: set[ast.AST]
    ) -> None:
        loops = [x for x in files if isinstance(x, LOOPS) and (files[x], x.lineno) in checked.loops]
        counters = {name for loop in filter(_counts, loops) for name in counters_of(loop)}
        sums = (x for code in [*loops, *statements] for x in parts_of(code, ast.AugAssign))
        counters |= {last_name(x.target) for x in sums if isinstance(x.op, ast.Add)}
        no_settings = checked.weights | checked.between | checked.arrays
        self.names = names_set_from(counters, files, apart_from=no_settings)
        testing = (x for x in files if is_reported(x) and self.are_tested_in(x))
        self.flags = self.names & {name for x in testing for name in names_given(x)}
        all_loops = {loop for statement in statements for loop in enclosing(statement, LOOPS)}
        self._with_samples = self.names.union(*map(counters_of, all_loops))

    def are_tested_in(self, code: ast.AST) -> bool:
        """Whether it computes with a test like `epoch > 100`. Arms are followed one by one."""
        tests = [x for x in parts_of(code, ast.Compare) if not any(enclosing(x, ast.IfExp))]
        return bool(self.names & values_read(*filter(_is_a_threshold, tests)))

    def may_turn(self, test: ast.expr) -> bool:
        """Whether a test is like `epoch > 100` or `y[i] == 1`, which another pass may meet."""
        indices = [x.slice for x in parts_of(test, ast.Subscript)]
        return bool(self._with_samples & (values_read(test) | values_read(*indices)))


def _counts(loop: ast.For | ast.While) -> bool:
    """Whether a loop's variable is a count, and not a sample."""
    return isinstance(loop, ast.While) or bool(_COUNTING & names_called(loop.iter))


def _is_a_threshold(test: ast.Compare) -> bool:
    """Whether it is like `epoch > limit` or `epoch == 100`, and unlike the one-hot `y == k`."""
    has_a_number = any(isinstance(x, ast.Constant) for x in (test.left, *test.comparators))
    return has_a_number or not isinstance(test.ops[0], ast.Eq | ast.NotEq)
