"""What a check of a file left out.

A part of a program is checked only if it took effect in a step that was judged: a statement or an
arm ran, or a term's factor was not 0. Any other part costs the verdict if it could change a
gradient as the training goes on. This can make a verdict "unknown", and never "right" or "wrong".
"""

import ast

from ...usercode.lines import Line
from ...usercode.syntax import syntax_at
from ..reading.gradient_names import is_gradient_name
from ..reading.source import Source, enclosing, parts_of
from ..reading.syntax import (
    LOOPS,
    STATEMENTS,
    Statement,
    counters_of,
    has_a_product,
    is_docstring,
    is_update,
    last_name,
    names_called,
    names_read,
    names_set,
    targets_of,
)
from ..report import Report
from .environment import Environment
from .flow import function_around, later_mentions, names_set_from, tests_around, values_read
from .script import Script

MAX_LISTED = 6
_COUNTING = {"range", "trange", "arange", "count", "enumerate"}
_MINIMISERS = {"minimize", "fmin_bfgs", "fmin_cg", "fmin_l_bfgs_b", "fmin_ncg", "fmin_tnc"}


class LeftOut:
    """The parts of a program that were not checked.

    Args:
        environment: The program's code, and what is known of its run.
        has_failed: Whether the run met an error, so that any line may have been meant to run.

    Attributes:
        lines: The line of each statement of the program.
        training: The unchecked lines that could hide a wrong gradient. They cost the verdict.
        arithmetic: Those that are only listed: the ones like a step's that ran outside the
            training, and the others that compute something and were not seen to run there.
        late_terms: The lines with a term that a count may switch later. They cost the verdict.
        idle_terms: The lines with any other term that was always multiplied by 0.
    """

    def __init__(self, environment: Environment, has_failed: bool) -> None:
        nodes, script = environment.syntax(), environment.script
        self.training, self.arithmetic = set(environment.skipped), set[Line]()
        self.lines = {
            node: Line(file, node.lineno)
            for node, file in nodes.items()
            if isinstance(node, STATEMENTS) and node.value and not is_docstring(node)
        }
        self._checked = script.checked
        self._statements = {
            node for node, line in self.lines.items() if line in self._checked.lines
        }
        self._find_counts(nodes)
        self._sort_statements(script, has_failed)
        self._sort_terms()

    def add_to(self, report: Report, has_an_engine: bool) -> None:
        """List what was left out, and take back a "right" that it could make untrue."""
        hidden = self.training
        if has_an_engine:  # an update by its own gradients has nothing that is derived by hand
            hidden -= {line for x, line in self.lines.items() if names_read(x) & {"grad", "data"}}
        lines = hidden if has_an_engine or report.verdict == "wrong" else hidden | self.arithmetic
        if report.ok and self.idle_terms:
            report.not_checked.append(
                "a term that was multiplied by 0 in each step that I checked: "
                f"{_listed(self.idle_terms)}."
            )
        if lines:
            report.not_checked.append(f"code that ran in no step that I checked: {_listed(lines)}.")
        if report.ok and (hidden or self.late_terms):
            report.verdict = "unknown"
            report.summary = "I cannot tell: the gradients that I checked are right, but " + (
                f"{min(hidden)} may train weights or change a gradient, and it ran in no step that "
                "I could check. Make it run in the first pass of a training loop, with --run if "
                "need be, or remove it."
                if hidden
                else f"{min(self.late_terms)} has a term that may be switched on or off as the "
                "training goes on, and I saw only one side of that switch. Check a version in "
                "which it is switched from the first pass."
            )

    def _find_counts(self, nodes: dict[ast.AST, str]) -> None:
        """Find the names whose values move on with the training.

        The counts are the numbers of steps and epochs, and the settings that come from those. Other
        loops' variables, such as a sample, only decide which branches are taken.
        """
        counts = set()
        for node, file in nodes.items():
            if isinstance(node, LOOPS) and (file, node.lineno) in self._checked.loops:
                if isinstance(node, ast.While) or _COUNTING & names_called(node.iter):
                    counts.update(counters_of(node))
                counts.update(*map(_sums_in, [node, *self._statements]))
        self._counts = names_set_from(counts, nodes, self._checked.weights | self._checked.between)
        loops = {loop for node in self._statements for loop in enclosing(node, LOOPS)}
        self._moving = self._counts.union(*map(counters_of, loops))

    def _sort_statements(self, script: Script, has_failed: bool) -> None:
        ran_outside = script.outside_steps - (script.doubted - script.simulated)
        names = {ast.unparse(x) for node in self.lines for x in targets_of(node)}
        for node, line in self.lines.items():
            may_run = self._is_late(node) or line in script.inside_steps or has_failed
            trains = script.trainers & names_called(node)
            if _MINIMISERS & names_called(node):  # SciPy's, which are not traced
                self.training.add(line)
            elif node in self._statements:
                moves_a_weight = names_set(node) & self._checked.weights
                if self._has_a_late_arm(node) and (
                    moves_a_weight or self._changes_a_gradient(node)
                ):
                    self.training.add(line)
            elif may_run and self._changes_a_gradient(node):
                self.training.add(line)
            elif line in ran_outside:
                if script.trainers and _is_like_a_step(node, names):
                    self.arithmetic.add(line)
            elif is_update(node) or (has_failed and trains):
                self.training.add(line)
            elif trains or (parts_of(node, ast.BinOp) and not isinstance(node, ast.Expr)):
                self.arithmetic.add(line)

    def _sort_terms(self) -> None:
        """A factor must have been seen on. If it is a test of a count, it must be seen off too."""
        self.late_terms, self.idle_terms = set[Line](), set[Line]()
        for (code, offset), seen in self._checked.switches.items():
            term = syntax_at(code, offset, Source.of(code.co_filename).nodes)
            if not term or len(seen) > 1:
                continue
            line, is_off = Line(code.co_filename, term.lineno), not any(seen)
            tests = [x for x in parts_of(term, ast.Compare) if not isinstance(x.parent, ast.IfExp)]
            if self._counts & (values_read(term) if is_off else values_read(*tests)):
                self.late_terms.add(line)
            elif is_off:
                self.idle_terms.add(line)

    def _is_late(self, node: ast.AST) -> bool:
        """Whether it is under a test like `epoch > 100` or `y[i] == 1`, which may yet be met."""
        tests = tests_around(node)
        indices = [x.slice for test in tests for x in parts_of(test, ast.Subscript)]
        return bool(self._moving & (values_read(*tests) | values_read(*indices)))

    def _has_a_late_arm(self, node: Statement) -> bool:
        """An arm that is a plain number, other than 0, is taken for a rate."""
        return any(
            (self.lines[node].file, arm.lineno, arm.col_offset) not in self._checked.lines
            and not (isinstance(arm, ast.Constant) and arm.value)
            and self._is_late(arm)
            for choice in parts_of(node, ast.IfExp)
            for arm in (choice.body, choice.orelse)
        )

    def _changes_a_gradient(self, node: Statement) -> bool:
        """Whether it is amid checked code, and gives a value that the updates go on to use."""
        is_amid = function_around(node) in map(function_around, self._statements)
        if not is_amid or isinstance(node.value, ast.Constant):
            return False
        targets = [x for x in targets_of(node) if last_name(x) in self._checked.between]
        return isinstance(node, ast.Return) or any(self._is_used(x, node) for x in targets)

    def _is_used(self, target: ast.expr, node: Statement) -> bool:
        """A variable may be set again before it is read. An attribute may be read anywhere."""
        if not isinstance(target, ast.Name):
            return True
        for mention in later_mentions(target.id, node):
            if (statement := next(enclosing(mention, ast.stmt))) in self._statements:
                return isinstance(mention.ctx, ast.Load) or isinstance(statement, ast.AugAssign)
        return False


def _sums_in(code: ast.AST) -> set[str]:
    """The names that are counted up, as in `self.t += 1`."""
    return {last_name(x.target) for x in parts_of(code, ast.AugAssign) if isinstance(x.op, ast.Add)}


def _is_like_a_step(node: Statement, names: set[str]) -> bool:
    """Whether it is like `V -= rate * g`, `dV = X.T @ e` or `return train(v - rate * g)`."""
    is_recursive = getattr(function_around(node), "name", None) in names_called(node)
    is_gradient = any(is_gradient_name(ast.unparse(x), n) for x in targets_of(node) for n in names)
    return is_update(node) or (has_a_product(node) and (is_recursive or is_gradient))


def _listed(lines: set[Line]) -> str:
    """As in "net.py, line 3; net.py, line 8; and 2 more"."""
    places = [line.place for line in sorted(lines)[:MAX_LISTED]]
    if len(lines) > MAX_LISTED:
        places.append(f"and {len(lines) - MAX_LISTED} more")
    return "; ".join(places)
