"""What can be chosen about a picture. `draw` says what each public option means."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...arrays import Array, Tensor, whole_number
from ...nn import Module
from ...record import Box
from ...record.copying import Opened
from ...record.printing import Notation, require
from ...usercode.lines import Line
from .markup import Cell

NO_GAP = 0, 0


class Note(NamedTuple):
    """A remark at the foot of a box, such as the learner's own line for its gradient.

    Attributes:
        status: It sets the note's sign and colour. "wrong" also turns the box's frame red,
            and the arrows that bring its gradient. "suspect" gives the box a dashed red frame.
        text: A few words.
        value: Numbers to show below the text, such as a weight after its update.
        why: A sentence that a page shows at the step where the note appears.
        line: The learner's line that it is about.
        id: Of its part of the picture. Without one, it is a part of its box's gradient.
    """

    status: Literal["right", "wrong", "suspect", "carried", "warning", "update"]
    text: str
    value: Array | None = None
    why: str = ""
    line: Line | None = None
    id: str = ""


class Plan(NamedTuple):
    """What was chosen so that a picture fits a slide.

    Attributes:
        detail: As in `draw`, and so is `notation`.
        grouping: Which boxes share a card. See `Diagram`.
        stretch: It makes lines longer, for a picture that is too tall.
        folding: How many sizes of call are folded, from the smallest up. -1 is all of them.
        ends: If layers in the middle are left out, how many are kept before and after them.
        is_spelled_out: Whether each arrow has a label with its numbers.
    """

    detail: str
    notation: Notation
    grouping: str = ""
    stretch: float = 1
    folding: int = 0
    ends: tuple[int, int] = NO_GAP
    is_spelled_out: bool = False


@dataclass
class Options:
    """The options of `draw`, and those that reports, worksheets and pages use.

    Attributes:
        notes: The remarks on each box.
        written: From a box and "value" or "gradient", to a student's answer and its mark.
        score: A line for below the title, such as "5 of 8 marks".
        plan: That of an earlier picture of this graph, so that other numbers get the same layout.
        hidden: The ids of parts that are drawn invisibly, so that the layout does not move.
        caption: What a slide says below the legend.
    """

    detail: str | None = None
    notation: Notation | None = None
    title: str = ""
    digits: int | None = None
    direction: str = "across"
    style: str = "boxes"
    fold: Module | str | Sequence[Module | str] | Literal[False] = ()
    open: Opened = ()
    only: Tensor | str | Sequence[Tensor | str] | None = None
    blank: bool | str = False
    mode: str = "reverse"
    wrt: Tensor | str | None = None
    notes: Mapping[Box, Sequence[Note]] = field(default_factory=dict)
    written: Mapping[tuple[Box, str], tuple[str, str]] = field(default_factory=dict)
    score: str = ""
    plan: Plan | None = None
    hidden: Collection[str] = ()
    caption: Cell = Cell()

    def __post_init__(self) -> None:
        require("detail", self.detail, "numbers", "formulas", "heat", "layers", None)
        require("notation", self.notation, "partial", "d", None)
        require("direction", self.direction, "across", "down")
        require("style", self.style, "boxes", *([] if self.written else ["circuit"]))
        require("mode", self.mode, "reverse", *([] if self.written or self.notes else ["forward"]))
        require("blank", self.blank, True, False, "all")
        self.is_sheet = bool(self.blank or self.written)
        if self.digits is not None:
            self.digits = whole_number(self.digits, "digits")
        only = self.wrt if self.only is None and self.mode == "reverse" else self.only
        self.targets = several(only)
        if only is not None and not self.targets:
            raise ValueError('`only` is empty. Name a value to keep, as in only="w".')


def several(x: object) -> list:
    """A setting that may hold one thing, several or none, as a list."""
    if x is None or x is False:
        return []
    return list(x) if isinstance(x, list | tuple | set) else [x]
