"""Judging a student's numbers one by one, in the order in which they were worked out."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Array, Node, ancestors
from ...record.printing import digits
from ..mistakes import Mistake, times_too
from ..rounding import Rounding, Runs
from .key import Question

USUAL_FACTORS = (-1, 2, 0.5, 10, 0.1)
SWAMPED = "far from the exact number, but rounding could have given it. Keep more digits"


class Marker:
    """It remembers a student's numbers, so that a mistake costs one mark however far it goes."""

    def __init__(self, rounding: Rounding) -> None:
        self.rounding = rounding
        self.own: dict[Node, Runs] = {}  # the student's numbers so far
        self.mistakes: set[Node] = set()

    def judge(self, question: Question, written: Array) -> tuple[str, str]:
        """The mark, which is "blank" or a `mistakes.Status`, and a note on it."""
        box, truth, rounding = question.box, question.truth, self.rounding
        node = box.node if question.part == "value" else rounding.backward[box]
        unit, is_blank = rounding.unit(written), np.isnan(written)
        if is_blank.all():
            return "blank", ""
        if (is_true := rounding.allows(written, truth[..., None])).all():
            # After a mistake, the number in their calculator need not be the true one.
            self.own[node] = rounding.around(written, unit if self.mistakes else written - truth)
            return "right", ""
        expected = rounding.runs_of(node, self.own)
        is_sound = is_true | is_blank | rounding.allows(written, expected)
        if self.mistakes and not is_sound.all():
            for other in self._other_ways(question, node):
                is_sound |= rounding.allows(written, other)
        if not is_sound.all():
            mark = "wrong", self._note(question, written, expected, ~is_sound)
            self.mistakes.add(node)
        elif is_blank.any():
            mark = "blank", "right so far, but some of its numbers are missing"
        elif self._is_filler(written, expected):
            mark = "wrong", "one number written everywhere is not carried forward"
        elif self.mistakes.isdisjoint(ancestors(node)):
            is_swamped = np.any(abs(written - truth) > abs(truth).max() / 2)
            mark = "right", SWAMPED if is_swamped else ""  # their rounding explains the difference
        else:
            mark = "carried", "follows from your earlier numbers"
        # They may have gone on from what they wrote, or from the longer number in their calculator.
        self.own[node] = np.where(is_blank[..., None], expected, rounding.around(written, unit / 2))
        return mark

    def _other_ways(self, question: Question, node: Node) -> Iterator[Runs]:
        """There is more than one right way to go on from a mistake. Each skips some numbers."""
        for skipped in (
            self.mistakes,  # it was only copied out wrongly
            {arrow.consumer.node for arrow in question.box.uses},  # σ(z)·(1 - σ(z)) for o·(1 - o)
            self.rounding.backward.values(),  # dz = o - y, at once
        ):
            yield self.rounding.runs_of(node, {x: self.own[x] for x in self.own.keys() - skipped})

    def _is_filler(self, written: Array, expected: Runs) -> bool:
        """Whether this one number has been wrong twice already, or once if 0 would pass as well."""
        repeats = sum(np.ptp(np.append(written, self.own[x][..., 0])) == 0 for x in self.mistakes)
        return repeats >= (1 if self.rounding.allows(0, expected).all() else 2)

    def _note(self, question: Question, written: Array, expected: Runs, wrong: Array) -> str:
        """What the first wrong number should be, and the mistake if only one fits them all."""
        first, allows = tuple(np.argwhere(wrong)[0].tolist()), self.rounding.allows
        if allows(question.truth, expected)[first]:
            note = f"it should be {digits(question.truth[first], 5)}"
        else:
            note = f"your earlier numbers give {digits(expected[first][0], 5)}"
        if wrong.size > 1:
            note = f"at {list(first)}, {note}"
        symptoms = [
            symptom
            for symptom, made in self._usual_mistakes(question, expected)
            if allows(written, made)[wrong].all()
            and np.ptp(made, -1).max() <= 0.1 * abs(made).max()  # or every mistake would fit
        ]
        return f"{note}: yours {symptoms[0]}" if len(symptoms) == 1 else note

    def _usual_mistakes(self, question: Question, expected: Runs) -> Iterator[tuple[str, Runs]]:
        """The symptom of each, with the numbers that it would give."""
        for factor in USUAL_FACTORS:
            yield times_too(factor), factor * expected
        shape, arrows = question.box.shape, question.box.uses
        if len(shape) == 2 and shape[0] == shape[1]:
            yield Mistake.TRANSPOSE.symptom, expected.swapaxes(0, 1)
        if question.part == "value":
            return
        runs_of, backward, own = self.rounding.runs_of, self.rounding.backward, self.own
        for arrow in arrows:
            consumer, term = arrow.consumer, backward[arrow]
            if len(arrows) > 1:
                yield (
                    Mistake.MISSING_PATH.symptom.format(consumer.name),
                    expected - runs_of(term, own),
                )
            elif arrow.is_product and consumer.shape == shape and consumer.uses:
                upstream, name = backward[consumer], f"d{consumer.key}"
                local = runs_of(term, own | {upstream: np.ones_like(expected)})
                yield Mistake.MISSING_UPSTREAM.symptom.format(name), local
                yield Mistake.MISSING_FACTOR.symptom.format(name), runs_of(upstream, own)
