"""`step_through`: a page that plays the forward pass and then the backward pass."""

import html
import json
import os
import uuid
from collections.abc import Callable
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from ...arrays import Tensor
from ...record import Record, record_of
from ...record.update import descent_step
from ...usercode.saving import save_whole
from ..picture.labels import NOTES
from ..picture.layout import MAX_CURVED_LINKS, Layout
from ..picture.markup import bold
from ..picture.options import Note, Options, several
from ..picture.planning import layout_of
from ..picture.render import Picture
from ..text.equations import Equation
from .quiz import known_values, question
from .slides import slide_of
from .steps import PageStep, id_of_update, paths_to, steps_on

MAX_WORKING = 400  # characters: any one array that is shown, but not a long sum of them


class Page:
    """The steps of a backward pass. It shows itself in a notebook.

    Attributes:
        html: One HTML file that needs nothing else, not even a network. In a frame, it posts
            `{chalkgradStep, line}` to its parent at each step, and obeys `{chalkgradGoTo}`.
    """

    def __init__(self, layout: Layout, steps: list[PageStep]) -> None:
        self._layout, self._steps = layout, steps
        self._revealed_at = {id: n for n, step in enumerate(steps) for id in step.reveals}
        for card in layout.diagram.cards:  # a note appears with its box's gradient
            step = steps[self._revealed_at.get(f"{card.id}-gradient", 0)]
            for note in layout.notes_on(card):
                if note.why:
                    step.remarks.append(f"{NOTES[note.status][0]}{note.text}. {note.why}")
                step.line = note.line or step.line

    @cached_property
    def html(self) -> str:
        layout, record = self._layout, self._layout.diagram.record
        known = known_values(record)
        steps = [
            {
                "title": step.title,
                "equations": list(map(self._halves, step.equations)),
                "parts": step.parts,
                "quiz": question(step, known, layout.printer),
                "remarks": step.remarks,
                "line": step.line and step.line.number,
                "code": step.line and step.line.text,
            }
            for step in self._steps
        ]
        paths = {
            card.id: {
                "title": f"Every path to {card.boxes[-1].name}",
                "equations": list(map(self._halves, paths_to(card.boxes[-1]))),
            }
            for card in layout.diagram.cards
        }
        script = json.dumps({"steps": steps, "paths": paths, "revealedAt": self._revealed_at})
        return Template(_asset("page.html")).substitute(
            title=html.escape(
                str(layout.options.title or f"The chain rule for {record.loss.name}")
            ),
            style=_asset("page.css"),
            code=_asset("page.js"),
            wide=layout.picture().svg(),
            narrow=layout.changed(direction="down").picture().svg(),
            script=script.replace("<", "\\u003c"),  # so that no name can end the tag
        )

    def _halves(self, equation: Equation) -> tuple[str, str]:
        """An equation in symbols, and the rest of it in numbers, which the quiz holds back."""
        printer = self._layout.printer
        symbols = dict.fromkeys(map(printer, equation.symbols + equation.rules))
        numbers = dict.fromkeys(map(printer, equation.numbers))
        rest = (f" = {x}" for x in numbers if len(x) <= MAX_WORKING and x not in symbols)
        return f"{equation.label} {' = '.join(symbols)}".lstrip(), "".join(rest)

    def save(self, path: str | os.PathLike) -> Path:
        """Write the page to an .html file, and return its path."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"end {str(path)!r} in .html. For pictures, use .save_steps(folder).")
        return save_whole(path, self.html.encode())

    def save_steps(self, folder: str | os.PathLike, format: str = "png") -> list[Path]:
        """Write step-00.png, step-01.png... as 16:9 slides, and return their paths.

        Of a picture that is too large for a slide, each one shows the boxes round its step.

        Args:
            folder: Where they go. It is made if need be.
            format: "png", "svg" or "pdf".
        """
        count = len(self._steps)
        width = max(2, len(str(count)))
        return [
            self._slide(n).save(Path(folder, f"step-{n:0{width}}.{format}")) for n in range(count)
        ]

    def _slide(self, number: int) -> Picture:
        step = self._steps[number]
        equations = ("".join(self._halves(x)) for x in step.equations)
        hidden = [id for id, later in self._revealed_at.items() if later > number]
        return slide_of(self._layout, step, hidden, [bold(step.title), *equations, *step.remarks])

    def _repr_html_(self) -> str:
        # A frame of its own keeps its ids, style and keys apart from any other page's. A notebook
        # that is not yet trusted drops the frame and the <style>, and so shows the still picture.
        # A style applies to the whole notebook, so it names this page's picture alone.
        still, name = self._layout.picture()._repr_html_(), uuid.uuid4().hex
        size = "width:100%;height:clamp(400px,100vh - 230px,720px);border:1px solid #c9ced6"
        return (
            f'<iframe title="The chain rule, step by step" style="{size};box-sizing:border-box" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
            f"<style>.still-{name} {{ display: none }}</style>"
            f'<div class="still-{name}">To play this a step at a time, run the cell or trust the '
            f"notebook.<br>{still}</div>"
        )

    def __repr__(self) -> str:
        return f"<Page of {len(self._steps) - 1} steps: .save() it as .html>"


def _asset(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")


def step_through(
    loss: Tensor | Record | Callable[..., object],
    params: object = None,
    *,
    lr: float | None = None,
    **options: Any,
) -> Page:
    """Make a page that plays the forward and backward passes a step at a time, with a quiz.

    The quiz asks for three significant digits, and allows a further 0.2% for rounding along the
    way. Of an array, it asks for the largest entry, or in an update for the one that changes most.
    Where an array has over 30 numbers, or a step is inside a fold, it only hides the result.

    Args:
        loss: A Tensor with one number, or a function that computes one, or a layer's output.
        params: The function's parameters: a dict, a list, or the Module that it uses.
        lr: A learning rate. The page then ends with one update. No weight changes.
        **options: Those of `draw`, except `style` and `blank`. A graph of up to 60 arrows is
            folded only on request.

    Returns:
        A Page, which shows itself in a notebook and has `.save(path)` and `.save_steps(folder)`.

    Examples:
        >>> import chalkgrad as cg
        >>> cg.step_through(lambda w: (2 * w - 1) ** 2, {"w": 3}, lr=0.1)
        <Page of 9 steps: .save() it as .html>
    """
    chosen, update = Options(**options), None
    record = record_of(loss, params, chosen.open)
    if chosen.blank or chosen.style != "boxes":
        raise ValueError("the page takes neither style= nor blank=. For blanks, tick its Quiz.")
    if not several(chosen.fold) and len(record.arrows) <= MAX_CURVED_LINKS:
        chosen.fold = False  # each arrow is worth a step
    if lr is not None:
        if chosen.mode != "reverse":
            raise ValueError('an update needs every gradient, so lr= goes with mode="reverse".')
        update = descent_step(record, lr)
        notes = chosen.notes = dict(chosen.notes)
        for box, new in (update.weights | {record.loss: update.loss}).items():
            note = Note("update", "updated", new, id=id_of_update(box))
            notes[box] = [*notes.get(box, ()), note]
    layout = layout_of(record, chosen)
    return Page(layout, steps_on(layout.diagram, update))
