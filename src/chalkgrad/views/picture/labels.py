"""What is written on the cards and arrows of a picture."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array
from ...record import Box
from ...record.boxes import sum_of
from ...record.printing import BLANK, Words, digits, is_small, size_of
from .diagram import Card, Diagram, Link
from .markup import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PADDING,
    RED,
    Cell,
    RuleTypesetter,
    Typesetter,
    bold,
    gap,
    heat_map,
    matrix,
    stack,
    text,
)
from .options import Note, Options, Plan

MAX_TERMS, MAX_NOTES = 4, 3  # on one card
URGENT = "wrong", "suspect"  # these notes are bold, and none is left out
MARKS = {"right": "✓", "carried": "(✓)", "wrong": "✗", "blank": ""}
NOTES = {  # a sign, the colour of the text, and that of its background
    "wrong": ("✗ ", "white", RED),
    "suspect": ("? ", RED, "#ffd0d6"),
    "warning": ("⚠ ", INK, "#ffd95e"),
    "carried": ("↳ ", RED, "#fde8ea"),
    "right": ("✓ ", GREEN, "#e5f5e9"),
    "update": ("", BLUE, "white"),
}
LEGEND = {  # what each sign in a picture means
    "-numbers": "On an arrow: the local derivative, then upstream × local = contribution.",
    'port="wire"': "Above a wire: its value. Below it: its derivative.",
    "σ(": "σ: sigmoid.",
    "⊙": "⊙: entry by entry.",
    "fixedsize": "A hollow square is negative, and a white one is 0.",
    "(✓)": "(✓): follows from your earlier numbers.",
    "<b>? ": "?: the mistake is in one of the lines so marked.",
    "↳": "↳: wrong because an earlier step is.",
    "penwidth=3.00": "Thicker arrow: larger gradient.",
}


@dataclass
class Labels:
    """Writes the three parts of a card: the forward pass, the backward pass, and the notes."""

    diagram: Diagram
    options: Options
    plan: Plan

    def __post_init__(self) -> None:
        self.detail, cards = self.plan.detail, self.diagram.cards
        self.printer = Typesetter(notation=self.plan.notation)
        self.has_formulas = self.detail != "layers" and not self.plan.is_spelled_out
        self.max_boxes = 15 if self.has_formulas else 5  # on one card
        # The characters in a line: its column's share of a slide, and room for two names.
        share = 190 / (cards[-1].column or 1) - 12
        name_length = np.mean([len(card.boxes[-1].name) for card in cards])
        self.is_across = self.options.direction == "across"
        across = min(max(share, 10 + 2 * name_length), 28) * self.plan.stretch
        self.wrap = across if self.is_across else 16

    def number(self, x: Array | float, is_asked: object = False) -> str:
        return BLANK if is_asked else digits(np.asarray(x).item(), self.options.digits or 4)

    def numbers(
        self, value: Array, colour: str, is_asked: object = False, prefix: str = ""
    ) -> Cell:
        """One number. Of an array: every number, a heat map, its largest, or nothing."""
        if value.size == 1:
            return text(prefix + self.number(value, is_asked), colour, self.wrap + 8)
        heading = text(prefix, colour)
        if self.detail == "numbers" and is_small(value):
            return stack(heading, matrix(value, colour, lambda x: self.number(x, is_asked)))
        if self.detail == "formulas" or is_asked or not value.size:
            return heading
        if not np.isfinite(value).all():  # no scale or shade stands for those
            return stack(heading, text("some NaN or ∞", colour))
        scale = f"±{digits(abs(value).max(), 2)}"
        if self.detail == "layers":
            return text(prefix and f"{prefix.removesuffix('= ')}within {scale}", colour, self.wrap)
        if not value.all():
            scale += f", {np.mean(value == 0):.0%} zeros"
        return stack(heading, heat_map(value, colour), text(scale, colour, self.wrap))

    def part(self, id: str, cell: Cell) -> Cell:
        """A part that a page can hide. Graphviz gives a cell its id only if it has a title."""
        html, height = stack(cell, id=id, title=" ")
        if id in self.options.hidden:
            html = re.sub('color="[^"]*"', 'color="transparent"', html)
        return Cell(html, height)

    def names(self, boxes: Iterable[Box]) -> str:
        return ", ".join(self.printer.name(box.name) for box in boxes)

    def forward(self, card: Card) -> Cell:
        """How each value is computed, with its shape and numbers."""
        if card is self.diagram.gap:
            last = bold(f"{self.names(card.boxes[-1:])} = ⋯")
            return stack(text(self.diagram.gap_size, GREY, 12), text(last))
        boxes, rows = card.boxes[-self.max_boxes :], []
        if more := len(card.boxes) - len(boxes):
            rows.append(text(f"{more:,} more, and", GREY))
        last_of_shape = {box.shape: box for box in boxes}  # a layer says each shape once
        for box in boxes:
            rows.append(self._definition(box))
            if box.node.op and not box.is_number and box is last_of_shape[box.shape]:
                rows.append(text(_shape_in_words(box), GREY))
            if box.node.op or not box.is_number:
                rows.append(self._result(card, box, "value"))
        if self.detail == "numbers":
            for called, data in box.constants.items():
                rows.append(self.numbers(data, GREY, prefix=f"{self.printer.name(called)} = "))
        return stack(*rows)

    def _definition(self, box: Box) -> Cell:
        title, fold = self.printer.name(box.name), self.diagram.fold_of.get(box)
        if not box.formula:
            about = f" = {self.number(box.value)}" if box.is_number else f"  {_shape_in_words(box)}"
            return text(bold(title) + about, INK, self.wrap)
        if not fold:
            return text(bold(f"{title} = {self.printer(box.formula)}"), INK, self.wrap)
        call = f"{self.names(fold.outputs)} = {fold.name}({self.names(fold.inputs) or '…'})"
        return stack(text(bold(call), INK, self.wrap), text(fold.about, GREY))

    def _result(self, card: Card, box: Box, part: str, prefix: str = "") -> Cell:
        """A box's "value" or "gradient", or else what a student wrote for it, with its mark."""
        colour, is_computed = (BLUE, box.node.op) if part == "value" else (ORANGE, box.incoming)
        value = getattr(box, part)
        cell = self.numbers(value, colour, self.options.blank and is_computed, prefix)
        if written := self.options.written.get((box, part)):
            answer, mark = written
            colour = RED if mark == "wrong" else colour
            cell = text(f"{prefix}{answer or BLANK} {MARKS[mark]}", colour)
            if mark != "right":
                cell = stack(cell, self.numbers(value, GREEN, prefix="right answer: "))
        return self.part(f"{card.id}-{part}", cell)

    def backward(self, card: Card) -> Cell:
        """The gradient of each value, in the order of the chain rule."""
        if card is self.diagram.gap:
            return text(bold("⋯"), ORANGE)
        boxes, rows = self._with_gradients(card)[-self.max_boxes :], []
        if not card.is_weight and not self.diagram.record.is_forward:
            boxes.reverse()
        for box in boxes:
            prefix = f"{self.printer(box.symbol)} = "
            rows.append(gap(4))
            if self.plan.is_spelled_out and 1 < len(box.incoming) <= MAX_TERMS:
                terms = (
                    f"{self.number(x.contribution, self.options.blank)} "
                    f"(via {self.names([x.start])})"
                    for x in box.incoming
                )
                prefix += " + ".join(terms).replace("+ -", "- ") + " = "
            elif self.has_formulas and not _is_plain_number(box):
                rows.append(self._chain_rule(box, prefix))
                prefix = "= " if box.is_number else ""
            rows.append(self._result(card, box, "gradient", prefix))
        return stack(*rows[1:])

    def _with_gradients(self, card: Card) -> list[Box]:
        """Every output of a fold, and no step that the formula p - y on this card goes past."""
        boxes, cancelled = [], set()
        for box in card.boxes:
            if box.arrows and all(arrow.source in cancelled for arrow in box.arrows):
                cancelled.add(box)
                continue
            if box.shortcut and self.has_formulas:
                cancelled.add(box)
            fold = self.diagram.fold_of.get(box)
            boxes += fold.outputs if fold else [box]
        return boxes

    def _chain_rule(self, box: Box, prefix: str) -> Cell:
        """One term for each consumer. A fold is one consumer."""
        by_consumer = {}
        for arrow, term in box.terms.items():
            if fold := arrow and self.diagram.fold_of.get(arrow.consumer):
                term = Words(f"via {fold.name}")
                if len(fold.outputs) == 1 and not box.record.is_forward:
                    term = replace(fold.steps[-1].symbol, mark=f"through {fold.name}")
            by_consumer[fold or arrow] = Words(BLANK) if self.options.blank == "all" else term
        terms = list(by_consumer.values())
        if len(terms) > MAX_TERMS:
            terms[1:-1] = [Words("…")]
        rule = RuleTypesetter(notation=self.plan.notation)(sum_of(terms))
        cell, first = text(prefix + bold(rule), ORANGE, self.wrap), next(iter(box.terms))
        return self.part(f"arrow{first.number}-rule", cell) if first else cell

    def working(self, link: Link) -> Cell:
        """The label of an arrow: the local derivative, then upstream × local = contribution."""
        [arrow] = link.arrows
        values = arrow.start.gradient, arrow.local, arrow.contribution
        upstream, local, result = (self.number(x, self.options.blank) for x in values)
        formula = BLANK if self.options.blank == "all" else self.printer(arrow.rule())
        rule = f"({arrow.number}) {self.printer(arrow.symbol)} = {formula}"
        return stack(
            self.part(f"{link.id}-rule", text(rule, INK, 22)),
            self.part(f"{link.id}-numbers", text(f"{upstream} × {local} = {result}", ORANGE, 24)),
        )

    def notes_on(self, card: Card) -> list[Note]:
        """The most important first. On a card with several boxes, each names its own."""
        notes = [
            note if card.boxes == [box] else note._replace(text=f"{box.name}: {note.text}")
            for box, notes in self.options.notes.items()
            if self.diagram.card_of.get(box) is card
            for note in notes
        ]
        notes.sort(key=lambda note: list(NOTES).index(note.status))
        return [x for n, x in enumerate(notes) if n < MAX_NOTES or x.status in URGENT]

    def notes(self, card: Card) -> Cell:
        rows = []
        for note in self.notes_on(card):
            sign, colour, fill = NOTES[note.status]
            words = bold(sign + note.text) if note.status in URGENT else sign + note.text
            value = Cell() if note.value is None else self.numbers(note.value, colour)
            panel = stack(
                text(words, colour, self.wrap),
                value,
                padding=PADDING,
                bgcolor=fill,
                style="rounded",
            )
            rows.append(self.part(note.id or f"{card.id}-gradient", panel))
        return stack(*rows)

    def legend(self, source: str) -> Cell:
        """It explains what occurs in the picture's DOT `source`."""
        keys = [key for sign, key in LEGEND.items() if sign in source]
        if self.has_formulas:
            keys.insert(0, "Forward step, then its gradient (local factor in bold).")
        for count, called in self.diagram.record.counts.items():
            if re.search(rf"\b{re.escape(called)}\b", source):
                keys.append(f"{called}\xa0=\xa0{count.value:,}.")
        if self.plan.notation == "d":
            example = self.diagram.cards[0].boxes[0].symbol
            keys.append(f"{self.printer(example)}: {Typesetter()(example)}.")
        columns = self.diagram.cards[-1].column if self.is_across else 1
        return text(" ".join(keys), GREY, np.clip(30 * columns, 60, 150))


def _shape_in_words(box: Box) -> str:
    return size_of(box.shape) if len(box.shape) > 1 else str(box.shape)


def _is_plain_number(box: Box) -> bool:
    """Whether the formula of its gradient would only repeat the number."""
    return box.is_number and all(isinstance(x, ast.Constant) for x in box.terms.values())
