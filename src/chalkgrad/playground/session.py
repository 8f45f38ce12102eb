"""The page's requests. Each is a method of Session, and gives plain data for the page to show."""

import os
from collections.abc import Sequence
from contextlib import chdir, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..checking import Report
from ..checking.program import check_in_process
from ..checking.reading.source import Source
from ..checking.reading.syntax import packages_imported
from ..tracing.absent import Absent
from ..usercode.attempts import Attempt
from ..usercode.lines import last_line
from ..views.picture.options import Plan
from .display import Display
from .observer import Observer

Reply = dict[str, object]


class Session:
    """One learner's page.

    Attributes:
        subject: What the panels show: a program that uses chalkgrad, or one that was checked.
        plan: The first picture's, so that it keeps its form while the numbers change.
    """

    subject: Display | Report

    def __init__(self, file: Path) -> None:
        self.file = file

    def open(self, name: str, content: list[int]) -> Reply:
        """The code of a script or a notebook."""
        upload = self.file.with_name("upload" + Path(name).suffix)
        upload.write_bytes(bytes(content))
        return {"code": "\n".join(Source.read(upload).lines)}

    def run(self, code: str) -> Reply:
        """Watch a program that uses chalkgrad, or check one that has its own backward pass."""
        self.file.write_text(code, "utf-8")
        self.plan: Plan | None = None
        self.source = Source.read(self.file)
        try:
            tree = self.source.tree
        except SyntaxError as error:
            return {"error": f"{type(error).__name__}: {error.msg}", "line": error.lineno}
        if "chalkgrad" not in packages_imported(tree):
            return self._check()
        observer = Observer(tree)
        reply = self.execute(observer)
        if "error" in reply or not observer.losses:
            return reply
        with np.errstate(all="ignore"):  # the program has had its warnings
            display = self.subject = Display(observer)
        return reply | {
            "passes": len(observer.losses),
            "batches": len(display.batches),
            "frozenLine": observer.frozen_line,
            "optimizer": type(display.optimizer).__name__,
        }

    def execute(self, observer: Observer | None = None) -> Reply:
        """Run the program, with its prints. A check shows none, so this follows it."""
        scope: dict[str, object] = {"__name__": "__main__", "__file__": str(self.file)}
        plots, watching = Absent.calls, observer.watching() if observer else nullcontext()
        with TemporaryDirectory() as folder, chdir(folder):
            with Attempt(SyntaxError) as attempt, watching, suppress(SystemExit):
                exec(compile(self.source.tree, self.file, "exec"), scope)
                if observer and not observer.losses:
                    observer.find_loss(scope)
            reply: Reply = {"saved": os.listdir(), "hasPlotted": Absent.calls > plots}
        if error := attempt.error:
            line = last_line(error)
            return reply | {
                "error": f"{type(error).__name__}: {error}",
                "line": line and line.number,
            }
        return reply

    @np.errstate(all="ignore")  # a slider or a step may overflow, which the numbers show
    def show(
        self, panel: str, direction: str, action: str = "", arguments: Sequence[object] = ()
    ) -> Reply:
        """The content of a panel, after an `action` of the Playback, such as "step"."""
        subject = self.subject
        if action:
            getattr(subject, action)(*arguments)
        reply = subject.numbers() if isinstance(subject, Display) else {}
        if panel == "picture":
            picture = subject.draw(direction=direction, plan=self.plan)
            self.plan, reply["picture"] = picture.plan, picture.svg()
            if isinstance(subject, Display):
                reply["table"] = subject.table()
        elif panel == "steps":
            reply["steps"] = subject.step_through().html
        elif panel == "derivation":
            reply["derivation"] = str(subject.explain())
        return reply

    def _check(self) -> Reply:
        report = self.subject = check_in_process(self.file)
        text = report.text(width=10_000)  # the page wraps it
        return report.to_dict() | {"report": text, "hasGraph": report.run is not None}
