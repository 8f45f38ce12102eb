"""What a student has handed in, matched to the worksheet's questions."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...nn.naming import displayed
from ...record import Record
from ...record.printing import Text, in_numbers, listed, size_of
from .key import Question, questions_of
from .reading import read

MAX_SHOWN = 20  # characters of an answer that cannot be read


class Entry(NamedTuple):
    """What a student wrote for one question."""

    question: Question
    numbers: Array  # in the shape of the right answer, with NaN for each blank
    shown: str
    fault: str  # why it cannot be marked as those numbers


def read_sheet(record: Record, answers: Mapping[str, object]) -> dict[str, Entry]:
    """An entry for each question that is asked."""
    if not hasattr(answers, "keys"):
        raise TypeError(f'answers must be a dict such as {{"z": 0.5, "dz": -1}}, not {answers!r}')
    questions, as_typed, sheet = questions_of(record), _translator(record), {}
    answers = {
        as_typed(str(key).strip(" \t\ufeff\xa0")): as_typed(x) if isinstance(x, str) else x
        for key, x in dict(answers).items()
    }
    if unknown := [repr(key) for key in answers if key not in questions]:
        raise ValueError(
            f"the worksheet has no {listed(unknown)}. Its keys are {listed([*questions], 40)}."
        )
    values: dict[str, Array | float] = {
        v.name: v.value
        for v in record.variables
        if isinstance(v.value, int | float) and v.name not in questions
    }
    for box in record.boxes:
        values |= box.constants if box.node.op else {box.key: box.value}
        if box.terms:  # writing its gradient's formula names each count, such as N
            values |= {name: record.literals[name] for name in record.counts.values()}
    for key, question in questions.items():
        if question.is_asked:
            sheet[key] = _entry(question, answers.get(key), values)
            # A later formula goes on from the student's own numbers, if they are all there.
            numbers = sheet[key].numbers
            values[key] = numbers if np.isfinite(numbers).all() else question.truth
    return sheet


def _translator(record: Record) -> Callable[[str], str]:
    """It puts keys in place of the sheet's symbols: y_hat for ŷ, and dh for ∂loss/∂h."""
    names = {displayed(name): name for box in record.boxes for name in box.constants}
    names |= {shown: box.key for box in record.boxes for shown in (displayed(box.name), box.key)}
    marks = ("d", f"∂{displayed(record.loss_name)}/∂")
    gradients = {mark + shown: f"d{key}" for shown, key in names.items() for mark in marks}
    keys = gradients | names
    longest_first = "|".join(map(re.escape, sorted(keys, key=len, reverse=True)))
    symbol = re.compile(f"(?<![A-Za-z_])({longest_first})(?![A-Za-z0-9_])")
    return lambda text: symbol.sub(lambda found: keys[found[0]], text)


def _entry(question: Question, answer: object, values: Mapping[str, Array | float]) -> Entry:
    truth = question.truth
    blank = truth * np.nan
    try:
        numbers = read(answer, truth, values)
    except ValueError as error:
        typed = " ".join(str(answer).split())
        shown = typed if len(typed) <= MAX_SHOWN else typed[: MAX_SHOWN - 3] + "..."
        return Entry(question, blank, shown, f"unreadable. {error}")
    shown = Text(6)(in_numbers(numbers)).replace("nan", "_").strip("_")
    if numbers.squeeze().shape in (truth.squeeze().shape, (truth.size,)):
        return Entry(question, numbers.reshape(truth.shape), shown, "")
    fault = (
        f"it has {size_of(numbers.shape) or 1} numbers, and should have {size_of(truth.shape) or 1}"
    )
    return Entry(question, blank, shown, "" if np.isnan(numbers).all() else fault)
