"""`check`, `check_step` and `check_layer`: each makes a Claim, and reports on it."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Tensor, whole_number
from ..nn import Module
from ..nn.naming import weight_names
from ..tracing.frameworks import foreign_layer
from ..tracing.loss import takes
from ..tracing.protection import protecting
from . import diagnosis
from .claims.claim import Claim
from .claims.one_layer import LayerClaim
from .claims.pairs import Gradients, TensorGradients
from .claims.step import Step
from .comparison import compare
from .failures import own_failure_told
from .patching import find_patch
from .report import Report
from .verdict.decision import judge
from .verdict.summary import summarise


@np.errstate(all="ignore")  # wrong formulas overflow, and nearby points leave domains
def report_on(
    claim: Claim, place: str = "", on_verdict: Callable[[Report], object] | None = None
) -> Report:
    """Judge a claim and explain the verdict.

    Args:
        claim: What the learner claims.
        place: Where the code is, as in "the loop at net.py, line 3".
        on_verdict: It gets the report before the slow search for a patch.
    """
    judgement = judge(claim)
    report = summarise(judgement, place)
    evidence = judgement.evidence
    if evidence and isinstance(claim, Step):
        with own_failure_told(report.note_failure):
            diagnosis.add_training(report, claim, evidence.fit)
    backward = None
    if not claim.is_measured:
        with own_failure_told(report.note_failure):
            backward = compare(report, evidence)
    if on_verdict:
        on_verdict(report)
    if backward:
        with own_failure_told(report.note_failure):
            find_patch(report, backward)
    return report


@np.errstate(all="ignore")
@protecting
def check(
    loss: Callable[..., Any] | Tensor,
    by_hand: object,
    params: Any = None,
    *,
    digits: int | None = None,
    wrt: object = None,
) -> Report:
    """Compare hand-derived gradients with automatic ones, and say where they differ.

    Args:
        loss: A function that returns the loss, or a Tensor that was computed from Parameters.
        by_hand: A function that returns the gradients, or the gradients themselves: a dict with
            keys such as "W" or "dW", or a tuple in the order of `params`. A key such as "dz" gives
            the gradient of the loss's variable `z`. A gradient may be a formula as text, in the
            loss's variables and the other gradients.
        params: A dict or a list of arrays, nested or not, which both functions take. It may also
            be an object that holds the weights, and then they take nothing. A Tensor needs none.
        digits: For numbers worked on paper: each step may be rounded to this many decimals or
            significant digits, as in `mark`.
        wrt: The names of the parameters to check. By default, all of them are checked.

    Returns:
        A Report, which is true only if the verdict is "right".

    >>> check(lambda w, b: (2 * w + b) ** 2, lambda w, b: (8 * w + 4 * b, 2 * b), [1.0, 0.5]).wrong
    ['params[1]']
    >>> check(lambda w: w**3, {"dw": "3 * w**2"}, {"w": 2.0}).verdict
    'right'
    """
    digits = None if digits is None else whole_number(digits, "digits", least=0)
    kind = TensorGradients if isinstance(loss, Tensor) else Gradients
    report = report_on(kind(loss, by_hand, params, digits, wrt))
    if isinstance(params, Module):  # its text calls "0.w" W₁, as a picture does
        shown = weight_names(params)
        report.summary = re.sub(r"\w+(\.\w+)+", lambda x: shown.get(x[0], x[0]), report.summary)
        report.table = [(shown.get(name, name), *rest) for name, *rest in report.table]
    return report


@np.errstate(all="ignore")
@protecting
def check_layer(layer_or_forward: Any, *rest: object, wrt: Any = None) -> Report:
    """Check one layer's backward pass, with a random upstream gradient.

    Args:
        layer_or_forward: An object with `forward` and `backward` methods, or a forward function.
        *rest: The layer's inputs. After a forward function, the backward function comes first.
        wrt: The names of the inputs and weights to check. By default, all of them are checked.

    Returns:
        A Report, which is true only if the verdict is "right".

    >>> check_layer(np.tanh, lambda dout, x: dout * (1 - np.tanh(x) ** 2), [0.5, -1.0]).verdict
    'right'
    """
    if parts := foreign_layer(layer_or_forward, rest):
        return report_on(Gradients(*parts, None, wrt))
    return report_on(LayerClaim(layer_or_forward, rest, wrt))


@np.errstate(all="ignore")
@protecting
def check_step(
    step: Callable[[], object], model: object, *, loss: Callable[[], object] | None = None
) -> Report:
    """Check that a training step moves the weights down the gradient of a loss.

    Args:
        step: A function that takes nothing, and updates the weights once.
        model: The object, dict, list or array that holds the weights.
        loss: A function that takes nothing, and returns the loss. By default, the loss is one that
            the step computes, or else a usual one.

    Returns:
        A Report, which is true only if the verdict is "right".

    >>> x, y, model = np.array([1.0, 2.0]), np.array([3.0, 5.0]), {"w": 0.5}
    >>> def step():
    ...     model["w"] -= 0.1 * np.sum((model["w"] * x - y) * x)
    >>> check_step(step, model).verdict
    'right'
    """
    if not takes(step) or not (loss is None or takes(loss)):
        raise TypeError("step and loss are functions that take nothing: lambda: net.train(x, y).")
    claim = Step(step, {"model" if isinstance(model, np.ndarray) else "": model}, loss)
    with claim.snapshot.borrowed():
        try:
            claim.find_weights()
        except (TypeError, ValueError) as error:
            return Report("unknown", f"I cannot tell: {error}")
        return report_on(claim, "your step")
