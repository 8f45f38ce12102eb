"""The steps of the page: the forward pass, the backward pass and the update."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ...arrays import Array
from ...record import Box
from ...record.boxes import sum_of
from ...record.formula import name
from ...record.printing import Words, in_numbers, listed
from ...record.update import DescentStep
from ...usercode.lines import Line
from ..picture.diagram import Diagram
from ..text.equations import (
    Equation,
    arrow_step,
    given_step,
    is_one_step,
    seed_step,
    sum_step,
    update_steps,
    value_step,
)
from ..text.paths import TooManyPaths, entry_of, path_equations


@dataclass
class PageStep:
    """One equation, and what the picture does when it is shown.

    Attributes:
        equations: Just one, or none at the start.
        parts: The ids of its link if it has one, of the card that it is about, and of the card
            that the link comes from. The first two are lit.
        reveals: The ids of the parts that appear.
        result: What the equation comes to, if the quiz can ask for it.
        before: In an update, the value that the result replaces.
        line: The learner's line of code that it works out, or takes the gradient back through.
        remarks: Why the notes that appear are there, such as what is wrong with a learner's line.
    """

    title: str
    equations: list[Equation]
    parts: list[str]
    reveals: list[str]
    result: Array | None = None
    before: Array | float = 0.0
    line: Line | None = None
    remarks: list[str] = field(default_factory=list)


def steps_on(diagram: Diagram, update: DescentStep | None) -> list[PageStep]:
    steps = [*_forward(diagram), *_backward(diagram), *(_update(diagram, update) if update else ())]
    for number, step in enumerate(steps, start=1):
        step.title = f"Step {number} of {len(steps)}: {step.title}"
    return [PageStep("The start", [], [diagram.cards[0].id], []), *steps]


def _forward(diagram: Diagram) -> Iterator[PageStep]:
    for card in diagram.cards:
        if not card.is_weight:
            box = card.boxes[-1]
            step = PageStep("forward pass", [value_step(box)], [card.id], [f"{card.id}-value"])
            step.line = _line_of(box)
            if box in diagram.fold_of:  # no one formula gives it
                step.equations = [given_step(name(box.name), box.value)]
            else:
                step.result = box.value
            yield step


def _line_of(box: Box) -> Line | None:
    """The innermost line that ran as it was made."""
    lines = box.record.run.watch.lines_of(box.node)
    return lines[-1] if lines else None


def _backward(diagram: Diagram) -> Iterator[PageStep]:
    """A step for each link's contribution to a box, and one for their sum if there are several."""
    record = diagram.record
    title = "forward mode" if record.is_forward else "backward pass"
    seed = diagram.card_of.get(record.seed, diagram.cards[0]).id
    yield PageStep(title, [seed_step(record.seed)], [seed], [f"{seed}-gradient"])
    contributions = defaultdict(list)
    for link in diagram.links:
        for arrow in link.arrows:
            contributions[link, arrow.end].append(arrow)
    for (link, box), arrows in sorted(contributions.items(), key=lambda item: item[1][-1].number):
        first, card = arrows[0], diagram.card_of[box].id
        parts = [link.id, card, diagram.card_of[first.start].id]
        reveals = [f"arrow{first.number}-{part}" for part in ("rule", "numbers", "line0")]
        step = PageStep(title, [], parts, reveals, line=_line_of(first.consumer))
        result = np.sum([arrow.contribution for arrow in arrows], axis=0)
        if first.consumer in diagram.fold_of or (len(arrows) > 1 and not is_one_step(box)):
            starts = dict.fromkeys(arrow.start.name for arrow in arrows)
            symbol = replace(box.symbol, mark=f"via {listed([*starts], most=4)}")
            step.equations = [given_step(symbol, result)]  # no one rule gives it
        else:
            step.equations, step.result = [arrow_step(first)], result
        yield step
        if arrows[-1] is box.incoming[-1]:
            if arrows != box.incoming:
                step = PageStep(title, [sum_step(box)], [card], [], box.gradient)
                yield step
            step.reveals.append(f"{card}-gradient")


def _update(diagram: Diagram, update: DescentStep) -> Iterator[PageStep]:
    equations, heading, new_loss = update_steps(diagram.record, update)
    loss = diagram.record.loss
    equations[loss] = replace(new_loss, label=f"{heading}:")
    for box, new in (update.weights | {loss: update.loss}).items():
        if card := diagram.card_of.get(box):
            yield PageStep(
                "update", [equations[box]], [card.id], [id_of_update(box)], new, box.value
            )


def id_of_update(box: Box) -> str:
    return f"update-{box.record.boxes.index(box)}"


def paths_to(box: Box) -> list[Equation]:
    """A box's chain rule: a line for each path, and their sum."""
    if box.record.is_forward or box is box.record.loss:
        return [seed_step(box)]
    with suppress(TooManyPaths, TypeError):  # TypeError: a user's rule for plain arrays alone
        whole = path_equations(entry_of(box))[-1]
        result = in_numbers(box.gradient)
        if len(whole.terms) < 2:
            return [replace(whole, numbers=[*whole.numbers[:-1], result])]
        paths = [replace(x, label=f"path {n}:") for n, x in enumerate(whole.terms, start=1)]
        values = [x.numbers[-1] for x in paths if x.numbers] or [Words("the sum of these")]
        return [*paths, Equation(whole.symbols[:1], [sum_of(values), result])]
    return [sum_step(box)]
