"""The steps of a record as equations: symbols first, then numbers."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...arrays import Array
from ...record import Arrow, Box, Record
from ...record.boxes import sum_of
from ...record.formula import Formula, filled, name, product, shape_of, sized, symbols_in
from ...record.latex import BREAK, Latex, width_of
from ...record.printing import BLANK, Text, Words, in_numbers, is_small, size_of
from ...record.update import DescentStep

LINE = 96  # characters of text
TYPESET_LINE = 58  # digits, beside the indent, in the 345 points of a line in LaTeX's article


@dataclass
class Equation:
    """Equal sides: `rules` spell out local derivatives, and `numbers` end in the result."""

    symbols: list[Formula]
    numbers: list[Formula] = field(default_factory=list)
    label: str = ""
    rules: list[Formula] = field(default_factory=list)
    is_given: bool = False  # no question for a student
    terms: list["Equation"] = field(default_factory=list)  # of a sum over paths, each worked out

    @property
    def sides(self) -> list[Formula]:
        return self.symbols + self.rules + self.numbers

    @cached_property
    def names(self) -> set[str]:
        """The names and gradients that it uses. The gradient of a value uses that value's name."""
        left, *sides = self.sides
        return {getattr(left, "by", "")}.union(*map(symbols_in, sides))

    @property
    def note(self) -> str:
        """The shape, where there are no numbers to show it."""
        shape = shape_of(self.symbols[0])
        if self.numbers or not shape:
            return ""
        return f"({size_of(shape)})" if shape[1:] else str(shape)

    def blanked(self, rules_too: bool) -> "Equation":
        rules: list[Formula] = [Words(BLANK)] if rules_too and self.rules else self.rules
        blank = replace(self, rules=rules, numbers=[Words(BLANK)] * len(self.numbers))
        return self if self.is_given else blank

    def plain(self, printer: Text) -> str:
        left, *sides = map(printer, self.sides)
        start = f"{self.label} {left}".lstrip()
        pieces = [_pieces_of(f" = {side}", LINE - len(left)) for side in sides]
        lines = _filled_lines(pieces, "", len, LINE - len(left))
        return start + ("\n" + " " * len(start)).join(lines) + (self.note and f"   {self.note}")

    def latex(self, printer: Latex) -> str:
        """Rows for align*."""
        left, *sides = map(printer, self.sides)
        start = (self.label and rf"\text{{{self.label}}}\quad ") + left.replace(BREAK, " ")
        pieces = [re.split(f"(?={BREAK})", f" = {side}") for side in sides]
        note = [self.note and rf"\qquad {printer.words(self.note)}"]
        lines = _filled_lines([*pieces, note], start, width_of, TYPESET_LINE)
        return "&" + " \\\\\n&\\qquad{}".join(line.replace(BREAK, " ") for line in lines)


def _pieces_of(side: str, limit: int) -> list[str]:
    """A line may end before a plus or a minus, or after a row. Brackets stay whole if they fit."""
    pieces = [""]
    for piece in re.split(r"(?= [-+] )|(?<=\],)(?= \[)", side):
        is_in_brackets = pieces[-1].count("(") > pieces[-1].count(")")
        if is_in_brackets and len(pieces[-1] + piece) <= limit:
            pieces[-1] += piece
        else:
            pieces.append(piece)
    return pieces


def _filled_lines(
    sides: list[list[str]], start: str, measure: Callable[[str], float], limit: int
) -> list[str]:
    """A line ends before a side that does not fit, and between its pieces if it must."""
    lines = [start]
    for pieces in sides:
        whole = "".join(pieces)
        unbroken = [whole] if measure(whole) <= limit else pieces
        for piece in unbroken:
            if lines[-1] and measure(lines[-1] + piece) > limit:
                lines.append("")
            lines[-1] += piece
    return lines


def _worked(working: Formula, result: Array) -> list[Formula]:
    """The numbers that go in, and the result. An array that is too large to show has no working."""
    return [working, in_numbers(result)] if is_small(result) else [in_numbers(result)]


def given_step(symbol: Formula, value: Array) -> Equation:
    return Equation([sized(symbol, value.shape)], [in_numbers(value)], is_given=True)


def value_step(box: Box) -> Equation:
    step = given_step(name(box.name), box.value)
    return Equation([*step.symbols, box.formula], step.numbers) if box.formula else step


def count_steps(record: Record) -> dict[str, Equation]:
    """What each letter such as N counts, of those that formulas have mentioned so far."""
    spelled = record.writer.spelled_count
    return {
        called: Equation([name(called), spelled(count)], [in_numbers(count.value)], is_given=True)
        for count, called in list(record.counts.items())
    }


def seed_step(box: Box) -> Equation:
    """A derivative that is known from the start."""
    return given_step(box.symbol, box.gradient)


def is_one_step(box: Box) -> bool:
    """Whether its whole gradient comes from one box as p - y, with no p to stop at on the way."""
    has_no_stop = box.shortcut is not None and box.shortcut.p not in box.record.box_of
    return has_no_stop and len({arrow.start for arrow in box.incoming}) == 1


def _cancelled(box: Box) -> list[Formula]:
    return [box.shortcut_formula()] if box.shortcut else []


def arrow_step(arrow: Arrow) -> Equation:
    """What one arrow contributes to a gradient."""
    start, end, result = arrow.start, arrow.end, arrow.contribution
    left, upstream = end.symbol, start.symbol
    step = Equation([left], [in_numbers(result)], f"({arrow.number})")
    if is_one_step(end):
        return replace(step, numbers=[in_numbers(end.gradient)], rules=_cancelled(end))
    if start is arrow.record.seed and start.is_number:  # ∂loss/∂loss is 1, and would say nothing
        rule = arrow.rule()
        step.rules = [rule] if symbols_in(rule) else []
    elif arrow.is_product:
        step.symbols.append(product(upstream, arrow.symbol))
        step.rules = [product(upstream, sized(arrow.rule(), end.shape))]
        step.numbers = _worked(product(*map(in_numbers, (start.gradient, arrow.local))), result)
    else:
        step.rules = [arrow.rule(upstream)]
    if len(end.incoming) == 1:
        step.rules += _cancelled(end)
    else:
        left.mark = arrow.symbol.mark if start is arrow.record.seed else f"via {start.name}"
    return step


def sum_step(box: Box) -> Equation:
    """A box that several arrows reach gets the sum of their contributions."""
    steps = sum_of([Words(f"({arrow.number})") for arrow in box.incoming])
    numbers = _worked(sum_of([in_numbers(x.contribution) for x in box.incoming]), box.gradient)
    return Equation([box.symbol, steps], numbers, rules=_cancelled(box))


def gradient_step(box: Box) -> Equation:
    """A box's whole gradient, in symbols alone."""
    chain = [] if is_one_step(box) else [sum_of([*box.chain_terms.values()])]
    return Equation([box.symbol], rules=chain + _cancelled(box))


def steps_of(arrows: list[Arrow], in_symbols: bool) -> Iterator[Equation]:
    """Each arrow's step, and each sum as soon as its last contribution has come."""
    for arrow in arrows:
        box, is_last = arrow.end, arrow is arrow.end.incoming[-1]
        if not in_symbols and not is_one_step(box):
            yield arrow_step(arrow)
            if is_last and len(box.incoming) > 1:
                yield sum_step(box)
        elif is_last:
            yield gradient_step(box) if in_symbols else arrow_step(arrow)


def update_steps(record: Record, update: DescentStep) -> tuple[dict[Box, Equation], str, Equation]:
    """Each weight's step against its gradient; then a heading, and the loss afterwards."""
    steps, pattern = {}, f"{{}} - {update.lr} * {{}}"
    for box, new in update.weights.items():
        rule = filled(pattern, name(box.name), box.symbol)
        numbers = filled(pattern, in_numbers(box.value), in_numbers(box.gradient))
        steps[box] = Equation([name(f"{box.name}_new"), rule], _worked(numbers, new))
    heading = "After the step"
    if not record.loss_at:
        heading += ", with any branch or index as before"
    return steps, heading, Equation([name(f"{record.loss.name}_new")], [in_numbers(update.loss)])
