"""What `check` returns. It holds only text, numbers and a graph, so it can be pickled."""

import html
import os
import re
import textwrap
import traceback
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ..arrays import Node, ancestors, tick
from ..record import Box, Record
from ..record.printing import aligned, for_console
from ..tracing.loss import Run
from ..usercode.lines import Line
from .mistakes import Status

if TYPE_CHECKING:
    from ..views.page.page import Page
    from ..views.picture.options import Note
    from ..views.picture.render import Picture
    from ..views.text.explanation import Explanation

_SIGNS = {"right": "✓", "wrong": "✗", "suspect": "?", "carried": " "}
_BAD, _GOOD = r"(?m)^(-   .*|.*  [✗?]  .*)$", r"(?m)^(\+   .*)$"  # the lines that are coloured
_TABLE = "pre;font-family:monospace;overflow-x:auto;padding-bottom:.2em"
_PATCHED = "With this patch, every gradient is right for the forward pass as you wrote it:"


@dataclass
class Finding:
    """One thing that is wrong, and where.

    Args:
        kind: A short label, such as "sign" or "rate-too-large".
        where: The forward value whose gradient it concerns, if that is known.
        parameters: The weights that it affects.
        message: The explanation.
        reproduces: Whether the cause was proved, by running a patch or by making the mistake.
        file: The file, if there is a line to point to.
        line: The line. In a notebook, it is counted within the cell.
        cell: The notebook's cell.

    Examples:
        >>> print(Finding("sign", "z", ["w"], "A sign is wrong."))
        A sign is wrong.
    """

    kind: str
    where: str | None
    parameters: list[str]
    message: str
    reproduces: bool = False
    file: str | None = None
    line: int | None = None
    cell: int | None = None

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Row:
    """One statement of the learner's backward pass, and the true quantity that it stands for."""

    file: str
    line: int  # in a notebook, the line within the cell
    cell: int | None
    name: str
    status: Status
    meaning: str  # such as "-∂loss/∂hidden"
    remark: str  # the whole text beside the mark, such as "carried from line 20"

    @property
    def sign(self) -> str:
        """The status as one character."""
        return _SIGNS[self.status]


class Mark(NamedTuple):
    """A note on the step that gives one value of the loss's graph its gradient."""

    position: int  # of the value, in `Report.nodes`
    status: Status
    text: str  # a few words, for a picture
    why: str  # a sentence, for a page
    line: Line | None = None  # the learner's own for that step


def place_of(line: Line) -> tuple[str, int, int | None]:
    """The `file`, `line` and `cell` of a Row or a Finding."""
    cell, number = line.in_cell
    return line.file, number, cell


def _spot_of(row: Row, with_file: bool) -> str:
    place = f"cell {row.cell}, line {row.line}" if row.cell else f"line {row.line}"
    return f"{os.path.basename(row.file)}, {place}" if with_file else place


def _coloured(text: str, bad: str, good: str) -> str:
    return re.sub(_GOOD, good, re.sub(_BAD, bad, text))


@dataclass(repr=False, eq=False)
class Report:
    """The result of a check. It is true only if the verdict is "right".

    Args:
        verdict: "right", "wrong" or "unknown".
        summary: The verdict as a sentence.
        parameters: Each parameter's own verdict, or "missing".
        findings: The mistakes, with their places.
        notes: Further remarks.
        patch: A unified diff that makes every gradient right, or "".
        found: Which loop, weights and loss were found.
        table: Some numbers of each gradient, beside the true ones.
        not_checked: What the verdict does not cover.
        comparison: A Row for each line of the backward pass, in the order in which they run.
        training: Why training stalls, if it does.
        heading: The comparison's heading, which names the loss if that is assumed.
        changes: The lines that the patch removes and adds.
        nodes: The loss's graph, in topological order.
        run: That graph with the learner's names, for pictures.
        marks: The comparison as a picture shows it.
        failure: What went wrong in chalkgrad itself after the verdict, or "".

    Examples:
        >>> import chalkgrad as cg
        >>> report = cg.check(lambda w: w**2, {"w": 6.0}, {"w": 3.0})
        >>> report.verdict, report.wrong
        ('right', [])
    """

    verdict: str
    summary: str
    parameters: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    patch: str = ""
    found: list[str] = field(default_factory=list)
    table: list[tuple[str, ...]] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    comparison: list[Row] = field(default_factory=list)
    training: list[Finding] = field(default_factory=list)
    heading: str = ""
    changes: list[str] = field(default_factory=list)
    # The nodes come before the run, so that pickle meets each after its inputs and never recurses.
    nodes: Sequence[Node] = ()
    run: Run | None = None
    marks: list[Mark] = field(default_factory=list)
    failure: str = ""

    @property
    def wrong(self) -> list[str]:
        """The parameters whose gradient is wrong."""
        return [name for name, verdict in self.parameters.items() if verdict == "wrong"]

    @property
    def missing(self) -> list[str]:
        """The parameters for which no gradient was handed in."""
        return [name for name, verdict in self.parameters.items() if verdict == "missing"]

    @property
    def ok(self) -> bool:
        """Whether the verdict is "right"."""
        return self.verdict == "right"

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, object]:
        """The report as plain data, which JSON can hold."""
        plain = [
            "verdict",
            "summary",
            "wrong",
            "missing",
            "parameters",
            "found",
            "not_checked",
            "notes",
            "patch",
            "failure",
        ]
        typed = ("comparison", "findings", "training")
        return {x: getattr(self, x) for x in plain} | {
            x: [*map(asdict, getattr(self, x))] for x in typed
        }

    def note_failure(self, error: Exception) -> None:
        """Say that chalkgrad itself failed while it explained the verdict, which still stands."""
        where = traceback.extract_tb(error.__traceback__)[-1]
        self.failure = (
            "The verdict stands, but chalkgrad failed while it worked out the rest of this report. "
            f"That is a fault in chalkgrad and not in your code: {type(error).__name__}: {error} "
            f"({os.path.basename(where.filename)}, line {where.lineno})."
        )

    def keep_graph(self, run: Run) -> None:
        """Keep as much of a run as a picture needs."""
        self.nodes = ancestors(run.loss)
        known = {*map(id, self.nodes)}
        variables = [x for x in run.variables if id(x.value) in known]
        variables += Record(run).named_constants()
        self.run = Run(run.loss, run.parameters, variables, run.watch.without_values())

    def __getstate__(self) -> dict[str, object]:
        """A graph through an operation of the user's own cannot be pickled."""
        is_plain = all(x.op.is_built_in for x in self.nodes if x.op)
        return vars(self) if is_plain else vars(self) | {"nodes": (), "run": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        # Another process numbered these nodes, and what is computed from them must come later.
        while self.nodes and tick() < self.nodes[-1].order:
            pass

    def _record(self) -> Record:
        if self.run is None:
            raise ValueError(f"there is no graph to draw. {self.summary}")
        return Record(self.run)

    def _annotated(self) -> tuple[Record, dict[Box, list["Note"]]]:
        from ..views.picture.options import Note

        record, notes = self._record(), defaultdict(list)
        for position, status, text, why, line in self.marks:
            box = record.box_around(record.copies[self.nodes[position]])
            is_marked = status in ("wrong", "suspect")
            notes[box].append(Note(status, text, why=why if is_marked else "", line=line))
        for finding in self.training + self.findings * (not self.marks):
            with suppress(ValueError):  # it may be about no one value
                note = Note("warning" if self.training else "wrong", finding.kind.replace("-", " "))
                notes[record.find(str(finding.where))[0]].append(note)
        return record, dict(notes)

    def draw(self, **options: Any) -> "Picture":
        """The true backward pass, with each of your lines under the gradient that it computes.

        Args:
            **options: Those of `chalkgrad.draw`.
        """
        from ..views.picture.draw import draw

        record, notes = self._annotated()
        return draw(record, notes=notes, **options)

    def step_through(self, **options: Any) -> "Page":
        """The same comparison as a page that plays one step at a time.

        Args:
            **options: Those of `chalkgrad.step_through`.
        """
        from ..views.page.page import step_through

        record, notes = self._annotated()
        return step_through(record, notes=notes, **options)

    def explain(self, **options: Any) -> "Explanation":
        """The true backward pass of the checked program, as equations in its own names.

        Args:
            **options: Those of `chalkgrad.explain`.

        Examples:
            >>> import chalkgrad as cg
            >>> report = cg.check(lambda w: w**3, {"w": 0.0}, {"w": 0.5})
            >>> "3 · w²" in str(report.explain(detail="formulas"))
            True
        """
        from ..views.text.explanation import explain

        return explain(self._record(), **options)

    def _paragraphs(self, width: int) -> list[str]:
        """What the search for a patch adds comes last, as the rest is printed before it begins."""
        has_files = len({x.file for x in self.comparison}) > 1
        rows = [(_spot_of(x, has_files), x.name, x.sign, x.remark) for x in self.comparison]
        # The other findings have been told by a row, or by the summary.
        findings = [
            x for x in self.findings if x.reproduces or not (rows or x.message in self.summary)
        ]

        def prose(*texts: str) -> list[str]:
            return [
                textwrap.fill(x, width, break_on_hyphens=False)
                for text in texts
                for x in text.splitlines()
            ]

        paragraphs = [
            prose(self.summary),
            prose(*self.found),
            *(prose(f"[{x.kind}] {x}") for x in self.training),
            rows and prose(self.heading) + aligned(rows),
            aligned(self.table) if not (rows and self.ok) else [],
            prose(*(f"Not checked: {x}" for x in self.not_checked), *self.notes),
            *(prose(f"[{x.kind}] {x}") for x in findings),
            self.changes and prose(_PATCHED) + self.changes,
            prose(self.failure),
        ]
        return ["\n".join(lines) for lines in paragraphs if lines]

    def text(self, in_colour: bool = False, width: int = 100) -> str:
        """The whole report.

        Args:
            in_colour: Whether to colour it for a terminal.
            width: The length at which sentences are wrapped.
        """
        text = "\n\n".join(self._paragraphs(width))
        return for_console(
            _coloured(text, "\x1b[31m\\1\x1b[0m", "\x1b[32m\\1\x1b[0m") if in_colour else text
        )

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        """Short, as pytest cuts the middle out of a long one when `assert report` fails."""
        return for_console(f"<Report: {' '.join([self.summary, *map(str, self.findings[:1])])}>")

    def _repr_html_(self) -> str:
        # A tint, unlike a colour, leaves the text readable on a light and on a dark page.
        bad, good = (f'<span style="background:{x}">\\1</span>' for x in ("#f8514933", "#2ea04333"))
        body = "".join(
            f'<div style="margin:.6em 0;white-space:{_TABLE if "  " in x else "pre-line"}">'
            f"{_coloured(html.escape(x), bad, good)}</div>"
            for x in self._paragraphs(10_000)
        )
        # The class keeps a notebook from reading a $ in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
