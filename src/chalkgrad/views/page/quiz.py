"""The number that the quiz asks for at a step, and the numbers that it is worked out from."""

import ast
import math

import numpy as np

from ...arrays import Array
from ...record import Record
from ...record.printing import Derivative, Text, Words, in_numbers, is_small, text
from .steps import PageStep


def known_values(record: Record) -> dict[str, Array]:
    """Every number that a formula can mention, by what it is called there."""
    known = {box.name: box.value for box in record.boxes} | record.literals
    known |= {text(x.symbol): x.gradient for x in record.boxes if x.node in record.gradients}
    return known | {f"({arrow.number})": arrow.contribution for arrow in record.arrows}


def question(step: PageStep, known: dict[str, Array], printer: Text) -> dict[str, object] | None:
    """It asks for three digits, and in an update for enough to show two digits of the change.

    Of an array, it asks for the entry that is largest or that changes most.
    """
    if step.result is None or not is_small(np.asarray(step.result)):
        return None
    result, before = np.broadcast_arrays(step.result, step.before)
    at = np.unravel_index(np.argmax(abs(result - before)), result.shape)
    number, change = float(result[at]), float(result[at] - before[at])
    [equation] = step.equations
    left, *sides = equation.symbols + equation.rules
    parts = ast.walk(sides[-1]) if sides else ()
    mentioned = [x for x in parts if isinstance(x, ast.Name | Derivative | Words)]
    givens = {printer(x): np.asarray(known[text(x)]) for x in mentioned if text(x) in known}
    is_pointless = not change and (result.size > 1 or before.any())
    if is_pointless or not math.isfinite(change) or not all(map(is_small, givens.values())):
        return None
    digits = max(3, 2 + _exponent(number) - _exponent(change))
    with_spare_digits = Text(digits + 2)
    entry = f" at {list(map(int, at))}" if result.size > 1 else ""
    return {
        "label": printer(left) + entry,
        "number": number,
        "change": change,
        "digits": digits,
        "givens": [f"{name} = {with_spare_digits(in_numbers(x))}" for name, x in givens.items()],
    }


def _exponent(x: float) -> int:
    """The power of ten of its first digit."""
    return math.floor(math.log10(abs(x) or 1))
