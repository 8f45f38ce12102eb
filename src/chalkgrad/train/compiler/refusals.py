"""Refusing each step that one graph cannot stand for.

The compiled loop never runs the user's Python again. So a step that counts its calls or draws
random numbers, say, would be frozen at what it did when it was traced.
"""

from math import isclose

import numpy as np

from ...arrays import Array, ancestors, topological_sort
from ...nn import Module
from ...nn.stored import stored_in
from ..changes import contents, first_change
from ..trainer import Trainer, overrides
from .trace import LOSS, refusal, trace_step


def refuse_untraceable(trainer: Trainer) -> None:
    """Take one eager step and trace a few, leaving everything as it was, and compare them."""
    _refuse_known_parts(trainer)
    rows, snapshot, stored = trainer.batch_size, trainer.snapshot(), _stored(trainer.model)
    with snapshot.borrowed():
        eager = {LOSS: trainer.step(np.arange(rows))} | trainer.state()
    with snapshot.borrowed():
        first = trace_step(trainer, rows)  # this one may also create attributes
        between = trainer.snapshot()
        before = contents(between)
        for size in (rows, len(trainer.x) % rows or rows, rows):  # the last batch may be short
            last = trace_step(trainer, size)
            if size == rows and (name := first_change(before, contents(between))):
                raise _would_freeze(name)
        if between.has_drawn():
            raise _would_freeze("the state of np.random or random")
        for path, numbers in _stored(trainer.model).items():
            if numbers != stored[path]:  # even if it changes only once
                raise _would_freeze(path)
    # A node from before the step becomes a constant, so it may not be left from another step, and
    # no gradient may pass through it.
    earlier = [x for x in ancestors(*last.outputs.values()) if x.order > first.start]
    for node in earlier + topological_sort(last.outputs[LOSS]):
        if node.op and node.order < last.start:
            raise refusal(
                "the step uses a Tensor from an earlier call, or from __init__. Make it afresh in "
                "forward."
            )
    for key in last.outputs.keys() & eager.keys():
        error = abs(last.outputs[key].value - eager[key])
        if (error > 1e-6 * np.max(np.abs(eager[key]), initial=1e-3)).any():
            raise refusal(
                "the step gives other numbers when it is traced, on Tensors of floats. Take out "
                "any random draw, clock or test of a type, and write `a = a + b` for `a += b`."
            )
    if trainer.y.dtype.kind == "i":
        _refuse_integer_arithmetic(trainer)


def _would_freeze(name: str) -> ValueError:
    return refusal(
        f"{name} changes when the step runs, as a counter, a running mean or a random draw does, "
        "and the compiled loop would freeze it. Take it out of forward."
    )


def _stored(model: Module) -> dict[str, bytes]:
    return {path: x.numbers.tobytes() for path, x in stored_in(model).items()}


class _WholeNumbers(np.ndarray):
    """Integers that notice the write of a fraction, even under a mask that is empty for now."""

    def __setitem__(self, key: int | tuple, value: Array) -> None:  # type: ignore[override]
        is_whole = np.asarray(value).dtype.kind != "f" or (np.ndim(value) == 0 and value % 1 == 0)
        if self.dtype.kind in "iu" and not is_whole:
            raise _needs_integers()
        super().__setitem__(key, value)


def _refuse_integer_arithmetic(trainer: Trainer) -> None:
    """The compiled loop holds the targets as floats, so on all of them the loss must not care."""
    on_integers, on_floats = (
        trainer.evaluate(trainer.x, y, undo=True)[0]["loss"]
        for y in (trainer.y.view(_WholeNumbers), trainer.y.astype(float))
    )
    if not isclose(on_integers, on_floats, rel_tol=1e-12):
        raise _needs_integers()


def _needs_integers() -> ValueError:
    return refusal(
        "the loss relies on the targets being integers, as when a fraction that is written into a "
        "copy of them is cut to a whole number. The compiled loop holds them as floats. If floats "
        "are meant, pass y.astype(float)."
    )


def _refuse_known_parts(trainer: Trainer) -> None:
    for method in ("step", "zero_grad"):
        if overrides(trainer.optimizer, method):
            raise refusal(
                f"the optimiser has its own {method}(), and the compiled loop runs only its "
                "update(). Move the rule into update(), unless it needs all the gradients at "
                "once, as clip_grad_norm_ does."
            )
    for path, module in trainer.modules:
        if module.training and module.uses_mode:
            raise refusal(
                f"the {type(module).__name__} layer {path!r} changes at each step, and the "
                "compiled loop can neither draw random numbers nor keep running statistics. "
                "Take the layer out."
            )
