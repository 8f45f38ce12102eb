"""What a check of a file left out.

A part of a program is checked only if it took effect in a step that was judged: a statement or an
arm ran, or a term was not 0. Any other part costs the verdict if it could change a
gradient as the training goes on. This can make a verdict "unknown", and never "right" or "wrong".
"""

import ast

from ...usercode.lines import Line
from ...usercode.syntax import operands_of, syntax_at
from ..reading.gradient_names import is_gradient_name
from ..reading.source import Source, enclosing, parts_of
from ..reading.syntax import (
    has_a_product,
    is_update,
    last_name,
    names_called,
    names_read,
    names_set,
    targets_of,
)
from ..report import Report
from .counts import Counts
from .environment import Environment
from .flow import function_around, gates_before, later_mentions
from .reporting import Reported, is_reported
from .script import Script

MAX_LISTED = 6
_MINIMISERS = {"minimize", "fmin_bfgs", "fmin_cg", "fmin_l_bfgs_b", "fmin_ncg", "fmin_tnc"}
_UNSEEN = {*_MINIMISERS, "run_path", "run_module"}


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
        idle_terms: The lines with any other term that was always 0.
    """

    def __init__(self, environment: Environment, has_failed: bool) -> None:
        files, script = environment.syntax(), environment.script
        self.lines = {x: Line(file, x.lineno) for x, file in files.items() if is_reported(x)}
        self._checked = script.checked
        self._statements = {x for x, line in self.lines.items() if line in self._checked.lines}
        self._counts = Counts(files, self._checked, self._statements)
        self.training, self.arithmetic = set(environment.skipped), set[Line]()
        self.late_terms, self.idle_terms = set[Line](), set[Line]()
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
                f"a term that was 0 in each step that I checked: {_listed(self.idle_terms)}."
            )
        if self.late_terms:
            report.not_checked.append(
                f"a term that may be switched in later steps: {_listed(self.late_terms)}."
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
                "training goes on, so other steps may differ from those. Check a version in "
                "which it is switched from the first pass."
            )

    def _sort_statements(self, script: Script, has_failed: bool) -> None:
        ran_outside = script.outside_steps - (script.doubted - script.simulated)
        names = {ast.unparse(x) for node in self.lines for x in targets_of(node)}
        for node, line in self.lines.items():
            trains = script.trainers & names_called(node)
            is_meant_to_run = has_failed or line in script.inside_steps
            if _runs_unseen_code(node):
                self.training.add(line)
            elif node in self._statements:
                if self._has_a_late_arm(node):
                    self.training.add(line)
            elif self._changes_a_gradient(node) and (is_meant_to_run or self._is_late(node)):
                self.training.add(line)
            elif line in ran_outside:
                if script.trainers and _is_like_a_step(node, names):
                    self.arithmetic.add(line)
            elif is_update(node) or (has_failed and trains):
                self.training.add(line)
            elif trains or (parts_of(node, ast.BinOp) and not isinstance(node, ast.Expr)):
                self.arithmetic.add(line)

    def _sort_terms(self) -> None:
        for (code, offset), was_on in self._checked.terms.items():
            if term := syntax_at(code, offset, Source.of(code.co_filename).nodes):
                line = Line(code.co_filename, term.lineno)
                if self._counts.may_switch(term, was_on):
                    self.late_terms.add(line)
                elif not was_on and _is_a_product_of_variables(term):
                    self.idle_terms.add(line)

    def _is_late(self, node: Reported) -> bool:
        """Whether it was kept out of the judged steps by a test that may turn in another."""
        return any(
            self._counts.may_turn(gate)
            for gate, block in gates_before(node)
            if all(self._statements.isdisjoint(ast.walk(x)) for x in block)
        )

    def _has_a_late_arm(self, node: Reported) -> bool:
        """Whether an unchecked arm matters. A plain number other than 0 is taken for a rate."""
        file = self.lines[node].file
        for choice in parts_of(node, ast.IfExp):
            for arm in (choice.body, choice.orelse):
                is_checked = (file, arm.lineno, arm.col_offset) in self._checked.lines
                is_a_rate = isinstance(arm, ast.Constant) and arm.value
                if self._counts.may_turn(choice.test) and not (is_checked or is_a_rate):
                    moves_a_weight = bool(names_set(node) & self._checked.weights)
                    return moves_a_weight or self._changes_a_gradient(node)
        return False

    def _changes_a_gradient(self, node: Reported) -> bool:
        """Whether it is amid checked code, and gives a value that the updates go on to use."""
        is_amid = function_around(node) in map(function_around, self._statements)
        if not is_amid or isinstance(node.value, ast.Constant):
            return False
        needed = self._checked.between | self._checked.functions
        targets = [x for x in targets_of(node) if last_name(x) in needed]
        return isinstance(node, ast.Return) or any(self._is_used(x, node) for x in targets)

    def _is_used(self, target: ast.expr, node: Reported) -> bool:
        """A value between the weights and their updates may be worked out again before it is read.

        An attribute, an item or a function may be read anywhere.
        """
        if not isinstance(target, ast.Name) or target.id in self._checked.functions:
            return True
        for mention in later_mentions(target.id, node):
            if (statement := next(enclosing(mention, ast.stmt))) in self._statements:
                return isinstance(mention.ctx, ast.Load) or isinstance(statement, ast.AugAssign)
        return False


def _runs_unseen_code(node: Reported) -> bool:
    """Whether it calls a minimiser of SciPy's, or runs a file in another way than by `import`."""
    called = names_called(node)
    return bool(called & _UNSEEN or ("exec" in called and called & {"read", "read_text"}))


def _is_a_product_of_variables(term: ast.AST) -> bool:
    """`0 * w` only makes zeros."""
    return has_a_product(term) and not any(isinstance(x, ast.Constant) for x in operands_of(term))


def _is_like_a_step(node: Reported, names: set[str]) -> bool:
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
