"""`mark`, and what it returns."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ...arrays import Tensor, whole_number
from ...record import Record, record_of
from ...record.printing import aligned, for_console
from ..rounding import Rounding
from .key import questions_of
from .marker import Marker
from .sheet import read_sheet

if TYPE_CHECKING:
    from ...views.picture.render import Picture


class Marks(dict[str, str]):
    """From each key of the answer key to "right", "carried", "wrong" or "blank".

    Like a Report, it is true only with full marks.
    """

    record: Record
    answers: dict[str, str]  # as they are shown
    notes: dict[str, str]

    def __bool__(self) -> bool:
        return self.score == 1

    @property
    def score(self) -> float:
        """The part of the answers that are right or carried, from 0 to 1."""
        return sum(verdict in ("right", "carried") for verdict in self.values()) / (len(self) or 1)

    def to_dict(self) -> dict[str, object]:
        """The score, the marks and the notes, as JSON can hold them."""
        return {
            "score": self.score,
            "marks": dict(self),
            "notes": {key: note for key, note in self.notes.items() if note},
        }

    def draw(self, **options: object) -> "Picture":
        """The student's worksheet, with its marks, its score and the right answers.

        Args:
            **options: Those of `draw`, such as `title`.
        """
        from ...views.picture.draw import draw

        questions = questions_of(self.record)
        written = {questions[key]: (self.answers[key], self[key]) for key in self}
        return draw(self.record, written=written, score=self._total(), **options)

    def __repr__(self) -> str:
        lines = aligned([(key, self.answers[key], self[key], self.notes[key]) for key in self])
        return for_console("\n".join([*lines, self._total()]))

    def _total(self) -> str:
        return f"{round(self.score * len(self))} of {len(self)} marks"


@np.errstate(all="ignore")
def mark(
    loss: Tensor | Callable[..., object],
    params: object,
    answers: Mapping[str, object],
    *,
    digits: int = 3,
) -> Marks:
    """Judge each answer against the truth, and then against the student's own earlier answers.

    An array is one answer. A missing key, "", "?", None and NaN are blank. Text may be written as
    " 0,25", "−1.5", "1/4", "2 × 10^-5", "[[1, 2], [3, 4]]" or "1 2; 3 4". Of working such as
    "2 * 3 = 6", the end counts. "1,250" is 1.25 or 1250, whichever is of the right size.

    A formula may hold arithmetic, `^`, `@`, `.T`, comparisons, indexing, and functions such as
    `exp`, `log`, `sigmoid`, `tanh` and `sum`. It is worked out from the student's own earlier
    answers, or from the true values where those are blank, and is then marked as that number.

    A wrong number that is 0, or within rounding of it, is not carried when it is repeated, as that
    would follow by any rule. Nor is any other number that has already been wrong twice.

    Args:
        loss: A function that returns the loss, or a Tensor that was computed from Parameters.
        params: What the function takes, or the object that holds the weights, as for `draw`.
        answers: Under the keys of `answer_key`: numbers, arrays, or text. Text may be a formula in
            the weights, the data, and the values and gradients that come earlier on the sheet.
            A name may also be written as the sheet prints it, such as ŷ or ∂loss/∂h.
            An answer that cannot be read is marked wrong, with a note that says why.
        digits: Every step may be rounded to this many decimals, or significant digits. A student
            whose numbers show that they keep more is held to that. Fewer than three significant
            digits are allowed in unwritten steps only if two written numbers show that habit.

    Returns:
        The mark for each key. It has a `.score`, and prints as feedback.

    Raises:
        ValueError: A key is not on the worksheet.

    >>> mark(lambda w: w**2, {"w": 1.5}, {"loss": 2.25, "dw": "-2 * w"})
    loss  2.25  right
    dw    -3    wrong  it should be 3: yours has the wrong sign
    1 of 2 marks
    """
    digits, record = whole_number(digits, "digits", least=0), record_of(loss, params)
    sheet, marks = read_sheet(record, answers), Marks()
    marks.record, marks.notes = record, {}
    marks.answers = {key: x.shown for key, x in sheet.items()}
    marker = Marker(Rounding(record, digits, [x.numbers for x in sheet.values()]))
    for key, (question, numbers, _, fault) in sheet.items():
        marks[key], marks.notes[key] = (
            ("wrong", fault) if fault else marker.judge(question, numbers)
        )
    return marks
