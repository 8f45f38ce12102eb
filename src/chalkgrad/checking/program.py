"""Checking a whole program: run it, judge each model that it trains, and write one Report."""

import ast
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from traceback import walk_tb

from ..usercode.attempts import Attempt
from ..usercode.lines import is_users, last_line, original_path, own_lines
from . import diagnosis, engines
from .claims.claim import Claim
from .entry import report_on
from .failures import own_failure_told
from .reading.source import Source, parts_of
from .reading.syntax import LOOPS, is_update
from .report import Report
from .running.coverage import LeftOut
from .running.environment import Environment
from .running.loops import LoopStep
from .running.no_verdict import UNKNOWN, on_error, on_no_model, unknown, why_not_by_hand
from .running.once import ScriptWithoutLoop
from .running.reporting import Interrupt
from .running.script import Script

MAX_PASSES = 1_000  # of all loops, in a program with no training loop, which is traced whole
_REFUSALS = (SyntaxError, TypeError, ValueError, MemoryError)  # of code that cannot be checked
_WORST_FIRST = ("wrong", "unknown", "right")


def check_in_process(
    path: str | os.PathLike,
    *,
    loss: str | None = None,
    run: str | None = None,
    cwd: str | os.PathLike | None = None,
    on_verdict: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Do what `check_file` does, in this interpreter and with no limit on time or memory.

    It needs no threads or other processes, so it also works in a browser. Files, modules, streams
    and random generators are afterwards as they were.

    Args:
        path: A .py or an .ipynb file.
        loss: An expression in the program's own variables.
        run: Code to run after the file.
        cwd: The working folder. By default it is the file's.
        on_verdict: Called with a "wrong" Report before the search for a patch begins. The
            program's surroundings are still in place then, so `print` shows nothing.
    """
    file = Path(path).resolve()
    check = ProgramCheck(file, loss, on_verdict)
    with check.environment.entered(file, cwd or file.parent):
        return check.report(run)


class ProgramCheck:
    """One check of one program. It is made inside `environment.entered`.

    Attributes:
        reports: For each model, where it is and its Report.
        failures: The Reports on what stopped the program, or a part of it.
    """

    engine: type | None = None  # the learner's own autograd class
    crash: diagnosis.ShapeCrash | None = None  # the first failure, if that was on shapes
    is_judging = False  # a model, which has no Report yet
    is_wrong = False  # so there is no need to go on

    def __init__(self, file: Path, loss: str | None, on_verdict: Callable[[Report], None]) -> None:
        self.file, self.on_verdict = file, on_verdict
        self.script = Script(loss and loss.strip(), self._judge_loop)
        self.environment = Environment(self.script)
        self.float_errors = diagnosis.FloatErrors(self.script.runs, self.script.outer_pass)
        self.reports: list[tuple[str, Report]] = []
        self.failures: list[Report] = []

    def report(self, run: str | None) -> Report:
        """Run the file and then `run`, and report on all that they train."""
        try:
            program, extra = Source.read(self.file), Source.from_text("--run", run or "")
        except (OSError, ValueError, LookupError, TypeError, SyntaxError) as error:
            form = "a notebook" if self.file.suffix == ".ipynb" else "Python in UTF-8"
            return unknown(f"{self.file.name} cannot be read as {form}: {error}")

        def verdict_on(edited: Source) -> Report:
            check = ProgramCheck(self.file, self.script.loss, _interrupt)
            check.script.patience = 0
            with check.environment.entered(self.file, folder):
                return check._report_on(edited, extra)

        folder, report = original_path(os.getcwd()), self._report_on(program, extra)
        if self.crash and not self.reports and self.crash.operation.line.file == program.file:
            self.on_verdict(report)
            with own_failure_told(report.note_failure):
                self.crash.find_patch(report, verdict_on)
        return report

    def cut_off(self, why: Report) -> Report:
        """The Report on a check that has run out of time."""
        if self.script.waiting or self.is_judging or (self.script.last_tick and not self.reports):
            return why  # in the middle of a model
        obstacle = self.script.obstacle  # with which more time would not help
        self.failures.append(self._on_error(obstacle) if obstacle and not self.reports else why)
        return self._merged()

    def _report_on(self, *sources: Source) -> Report:
        with suppress(Interrupt), self._errors_told(self.failures.append):
            compile(self.script.loss or "0", "--loss", "eval")
            with self.float_errors.listening():
                self._run(sources)
            if not self.reports:
                self._judge_without_a_loop(sources)
        return self._merged()

    def _run(self, sources: tuple[Source, ...]) -> None:
        """Run the program a statement at a time, to carry on past a fault that does no harm."""
        for source, statement in [(x, statement) for x in sources for statement in x.tree.body]:
            # A learner's own autograd class is tested alone, so it need not train anything.
            if self.is_wrong or (self.engine and not _is_definition(statement)):
                continue
            with Attempt(SystemExit, SyntaxError) as attempt:
                self.environment.run(source, statement)
            if isinstance(error := attempt.error, SystemExit):
                break
            if error and not (self.engine or _is_in_a_plot(error)):
                self.failures.append(self._on_crash(error))
                if not self.reports:
                    break
            # A notebook may define its class again and again, so the last version counts.
            modules = [*self.environment.modules.values(), self.environment.main]
            with self.script.aside():
                for value in [x for module in modules for x in vars(module).values()]:
                    if engines.is_engine(value):
                        self.engine = value
        if self.engine:
            with self.script.aside(lines=self.script.checked.lines):
                report = engines.check_engine(self.engine)
            report.not_checked.append("the training, which takes its gradients from that class.")
            self.reports.append((self.engine.__name__, report))

    def _judge_loop(self, step: LoopStep) -> None:
        step.prepare_for_verdict(self.environment.syntax())
        self._judge(step, f"the loop at {step.body.line.place}")

    def _judge_without_a_loop(self, sources: tuple[Source, ...]) -> None:
        """Say why no loop could be checked, or judge gradients that are computed only once."""
        script = self.script
        if script.obstacle:
            self.failures.append(self._on_error(script.obstacle))
        elif script.doubted and any(map(is_update, sources[0].nodes)):
            return  # it has a loop, which failed or has no loss
        elif found := diagnosis.why_no_loop_trains(script):
            why = "no loop of this file changes its weights from one pass to the next."
            self.failures.append(replace(unknown(why), training=found))
        elif script.passes < MAX_PASSES:
            once = ScriptWithoutLoop(sources, self.environment.modules, script.loss)
            with script.aside(once.snapshot, script.checked.lines):
                if once.find_weights():
                    self._judge(once, self.file.name)

    def _judge(self, claim: Claim, place: str) -> None:
        earlier, self.is_judging = self.reports, True

        def tell(report: Report) -> None:
            self.reports, self.is_judging = [*earlier, (place, report)], False
            self.is_wrong = report.verdict == "wrong"
            if self.is_wrong:
                self.on_verdict(self._merged())

        # This runs inside the learner's loop, where their own `except` could hide an error.
        with self._errors_told(tell):
            tell(report_on(claim, place, tell))
        if self.is_wrong:
            raise Interrupt

    @contextmanager
    def _errors_told(self, tell: Callable[[Report], None]) -> Iterator[None]:
        """A context that ends at any error, the program's or ours, and tells a Report on it."""

        def tell_our_own(error: Exception) -> None:
            report = unknown("the check itself failed.")
            report.note_failure(error)
            tell(report)

        with own_failure_told(tell_our_own), Attempt(*_REFUSALS) as attempt:
            yield
        if attempt.error:
            tell(self._on_error(attempt.error))

    def _on_error(self, error: BaseException) -> Report:
        self.script.doubted.update(own_lines(walk_tb(error.__traceback__)))
        return on_error(error, self.file.name, self.script.loss)

    def _on_crash(self, error: BaseException) -> Report:
        """An error of the real run. After a loop was cut short, it need not be the program's."""
        report = self._on_error(error)
        if self.script.is_cut_short:
            return unknown(f"{last_line(error)} could not run, as I had cut the training short.")
        if not self.failures and (operation := diagnosis.Operation.that_raised(error)):
            self.float_errors.note_crash(error, operation)
            self.crash = diagnosis.ShapeCrash.of(error, operation)
        return report

    def _merged(self) -> Report:
        """One Report on all that has been seen so far. The worst model's is shown in full."""
        left = LeftOut(self.environment, has_failed=bool(self.failures))
        reports = [report for _, report in self.reports] or [self._why_no_model(left)]
        worst = min(reports, key=lambda x: _WORST_FIRST.index(x.verdict))
        report = replace(
            worst,
            notes=[*dict.fromkeys(worst.notes + self.environment.notes)],
            not_checked=[*dict.fromkeys(x for each in reports for x in each.not_checked)],
            training=next((x.training for x in [worst, *reports] if x.training), []),
        )
        self.float_errors.add_to(report)
        if self.crash:
            self.crash.add_to(report)
        if not self.reports:
            return report
        for n, (place, each) in enumerate(self.reports, 1):
            report.parameters = each.parameters | report.parameters
            report.failure = report.failure or each.failure
            if len(reports) > 1:
                said = "It is shown above." if each is worst else each.summary
                report.notes.append(f"Model {n} ({place}): {said}")
        if self.failures:
            why = self.failures[0].summary.removeprefix(UNKNOWN)
            report.not_checked.append(f"what follows a fault after the training. {why}")
        left.add_to(report, has_an_engine=bool(self.engine))
        return report

    def _why_no_model(self, left: LeftOut) -> Report:
        if why := why_not_by_hand(self.environment, self.file.name):
            return unknown(why)
        if self.failures:
            return self.failures[0]
        return on_no_model(left, self.script.simulated, self.file.name)


def _interrupt(report: Report) -> None:
    """Ends a check at a wrong verdict, before the search for a patch."""
    raise Interrupt


def _is_in_a_plot(error: BaseException) -> bool:
    modules = (frame.f_globals for frame, _ in walk_tb(error.__traceback__))
    packages = {x for m in modules if not is_users(m) for x in str(m.get("__name__")).split(".")}
    return bool(packages & {"matplotlib", "plotting"})


def _is_definition(statement: ast.stmt) -> bool:
    is_inert = not parts_of(statement, (ast.Call, *LOOPS))
    return is_inert or isinstance(statement, ast.FunctionDef | ast.ClassDef)
