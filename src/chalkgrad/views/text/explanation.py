"""`explain`: the chain rule, written out."""

import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from ...arrays import Tensor, whole_number
from ...record import Box, Record, record_of
from ...record.copying import Opened
from ...record.formula import name
from ...record.forward import ForwardRecord, inputs_of
from ...record.latex import Latex
from ...record.printing import (
    Blackboard,
    Derivative,
    Notation,
    Text,
    for_console,
    is_small,
    require,
)
from ...record.update import descent_step
from .equations import (
    Equation,
    count_steps,
    given_step,
    gradient_step,
    seed_step,
    steps_of,
    update_steps,
    value_step,
)
from .paths import TooManyPaths, entry_of, local_formulas, path_equations

MAX_STEPS = 5_000
MAX_SWEEPS = 6
MAX_TYPESET = 4_000  # letters in one environment. A notebook's HTML export fails at 5,120
Sections = dict[str, list[Equation]]


class Explanation:
    """Equations under headings. Print it, or take `.latex()`. A notebook typesets it."""

    def __init__(self, sections: Sections, printer: Text) -> None:
        self.printer = printer
        self.sections = {title: equations for title, equations in sections.items() if equations}

    def __str__(self) -> str:
        parts = []
        for title, equations in self.sections.items():
            block = "\n".join(equation.plain(self.printer) for equation in equations)
            parts.append(f"{title}\n{textwrap.indent(block, '  ')}" if title else block)
        return for_console("\n".join(parts))

    __repr__ = __str__

    def latex(self) -> str:
        r"""An align* environment, for a document that uses the package amsmath.

        Example:
            >>> print(explain(lambda x: x**2, {"x": 3}, wrt="x").latex())
            {\allowdisplaybreaks
            \begin{align*}
            &\frac{\partial \mathit{loss}}{\partial x} = 6
            \end{align*}}
        """
        return "{\\allowdisplaybreaks\n" + _aligned(self._rows(unicode=False)) + "}"

    def _repr_latex_(self) -> str:
        blocks: list[list[str]] = [[]]
        for row in self._rows(unicode=True):
            if blocks[-1] and len(_aligned([*blocks[-1], row])) > MAX_TYPESET:
                blocks.append([])
            blocks[-1].append(row)
        return "\n".join(map(_aligned, blocks))

    def _rows(self, unicode: bool) -> list[str]:
        rows, printer = [], Latex(self.printer.digits, self.printer.notation, unicode)
        for title, equations in self.sections.items():
            if title:
                rows.append(rf"&\textbf{{{title}}}")
            rows += [equation.latex(printer) for equation in equations]
        return rows


def _aligned(rows: list[str]) -> str:
    return "\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}"


def explain(
    loss: Tensor | Record | Callable[..., object],
    params: object = None,
    *,
    detail: Literal["formulas", "numbers"] | None = None,
    wrt: Tensor | str | None = None,
    mode: Literal["reverse", "forward"] = "reverse",
    lr: float | None = None,
    blank: bool | Literal["all"] = False,
    digits: int = 4,
    notation: Notation = "partial",
    open: Opened = (),
) -> Explanation:
    """Write out the backward pass as equations, in text and in LaTeX.

    Args:
        loss: A Tensor that holds one number, or a function that returns one. A function that
            returns an array is a layer, and the gradient that reaches its output is `dout`.
        params: For a function, a dict or list of its arguments, or a Module if it takes none.
        detail: "formulas" gives symbols and shapes, as on a blackboard. "numbers" works out every
            step. That is the default, unless a whole pass has arrays too large to show.
        wrt: A Tensor, or a name such as "hidden.w[2, 1]". Only that gradient is derived.
        mode: "forward" takes derivatives from the input `wrt` to the loss instead.
        lr: A learning rate, to end with one step of gradient descent. No weight changes.
        blank: True leaves out the answers, for a worksheet. "all" leaves out the local
            derivatives too.
        digits: The significant digits of each number.
        notation: "partial" writes ∂loss/∂W, and "d" writes dW.
        open: The helper functions whose steps to show, or their names. True opens all of them.

    Example:
        >>> def loss(W):
        ...     Y_hat = (Tensor([[1, 2], [3, 4]], name="X") @ W).named("Y_hat")
        ...     return (Y_hat**2).sum()
        >>> explain(loss, {"W": [0.5, -0.5]}, wrt="W", detail="formulas")
        ∂loss/∂W = ∂loss/∂Ŷ · ∂Ŷ/∂W
        Step by step
          ∂loss/∂Ŷ = 2 · Ŷ   (2,)
          ∂loss/∂W = Xᵀ @ ∂loss/∂Ŷ   (2,)
    """
    require("detail", detail, "formulas", "numbers", None)
    require("mode", mode, "reverse", "forward")
    require("blank", blank, True, False, "all")
    require("notation", notation, "partial", "d")
    record = record_of(loss, params, open)
    is_large = not all(is_small(box.value) for box in record.boxes)
    if detail is None:
        is_whole_pass = wrt is None and lr is None
        detail = "formulas" if record.is_layer or (is_large and is_whole_pass) else "numbers"
    in_symbols = detail == "formulas"
    if mode == "forward":
        record = Record(record.run)  # as in a sweep, no helper is one step
        sections = {"Values": _values(record)} | _sweeps(record, wrt, in_symbols)
    elif wrt is None:
        sections = {
            "Forward pass": _values(record),
            "Backward pass": _steps(record, record.boxes, in_symbols),
        }
    else:
        sections = {"Values": _values(record) if blank else []}
        sections |= _one_gradient(record, wrt, in_symbols)
    if lr is not None:
        steps, heading, after = update_steps(record, descent_step(record, lr))
        sections |= {"Update": list(steps.values()), heading: [after]}
    mentioned = {called for equations in sections.values() for x in equations for called in x.names}
    sections["Counts"] = [x for called, x in count_steps(record).items() if called in mentioned]
    for title, equations in sections.items():
        if in_symbols:  # an equation goes if it had only a number to tell
            equations = [replace(x, numbers=[]) for x in equations]
            equations = [x for x in equations if x.sides[1:] or x.note]
        sections[title] = [
            x.blanked(blank == "all" or in_symbols) if blank else x for x in equations
        ]
    printer = Blackboard if in_symbols else Text
    return Explanation(sections, printer(whole_number(digits, "digits"), notation))


def _values(record: Record) -> list[Equation]:
    _refuse_too_many(len(record.arrows))
    data = {key: value for box in record.boxes for key, value in box.constants.items()}
    counts = set(record.counts.values())
    given = [given_step(name(key), data[key]) for key in data if key not in counts]
    return given + list(map(value_step, record.boxes))


def _sweeps(record: Record, wrt: Tensor | str | None, in_symbols: bool) -> Sections:
    """Forward mode needs a sweep for each input, where one backward pass serves them all."""
    inputs = inputs_of(record)
    is_few = len(inputs) <= MAX_SWEEPS and all(box.is_number for box in inputs)
    starts = [box.name for box in inputs] if wrt is None and is_few else [wrt]
    sweeps = [ForwardRecord(record, x) for x in starts]
    sections = {}
    for number, sweep in enumerate(sweeps, start=1):
        title = f"Forward mode, sweep {number} of {len(sweeps)}" if sweeps[1:] else "Forward mode"
        seeds = map(gradient_step if in_symbols else seed_step, inputs_of(sweep))
        sections[title] = [*seeds, *steps_of(sweep.arrows, in_symbols)]
    return sections


def _one_gradient(record: Record, wrt: Tensor | str, in_symbols: bool) -> Sections:
    box, at = target = entry_of(*record.find(wrt))
    path, summary = record.on_paths_to([box]), []
    with suppress(TooManyPaths, TypeError):  # TypeError: a user's rule that needs plain arrays
        summary = [] if record.is_layer else path_equations(target)
        if summary and at is not None:
            is_clear = not in_symbols and not any(step.shape for step in path)
            return {"": summary, "where": [] if is_clear else local_formulas(target)}
    steps = _steps(record, path, in_symbols)
    if at is not None:
        steps.append(given_step(Derivative(record.loss_name, target.name), box.gradient[at]))
    return {"": summary if len(summary) == 1 else [], "Step by step": steps}


def _steps(record: Record, boxes: list[Box], in_symbols: bool) -> list[Equation]:
    kept = set(boxes)
    arrows = [arrow for arrow in record.arrows if arrow.source in kept]
    _refuse_too_many(len(arrows))
    steps = list(steps_of(arrows, in_symbols))
    if not in_symbols:
        steps.insert(0, seed_step(record.loss))
    elif record.is_layer:
        steps.insert(0, gradient_step(record.loss))
    return steps


def _refuse_too_many(steps: int) -> None:
    if steps > MAX_STEPS:
        raise ValueError(
            f"this takes {steps:,} steps, and explain writes at most {MAX_STEPS:,}. Pass "
            "wrt= a value nearer the loss, or use fewer samples or time steps."
        )
