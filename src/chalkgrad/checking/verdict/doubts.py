"""The reasons for "unknown". Each function gives one in words, or "" if it has none."""

import ast
from itertools import product

import numpy as np

from ...record.printing import digits, listed
from ...tracing.loss import is_named_as_data
from ...usercode.lines import Line
from ..reading.gradient_names import is_gradient_name
from ..reading.source import Source, parts_of
from ..reading.syntax import STATEMENTS
from .evidence import GIVE_THE_LOSS, MIN_DIFFERENCE, Evidence
from .fit import LossFit
from .losses import MOVING_TARGET, is_stretched
from .trials import untried_branches
from .truth import largest


def flaw(fit: LossFit) -> str:
    """Why the numbers of a step prove nothing either way."""
    if not fit.claim.is_update:
        return ""
    if not fit.weights:
        return "the loss does not change with the weights. Look at the forward pass"
    plain = fit.claim.run(fit.trace.point)
    for name in fit.weights:
        traced = fit.trace.results[name].value
        if largest(np.resize(plain[name], traced.shape) - traced) > fit.tolerance * largest(
            plain[name]
        ):
            return "the step gives other numbers when it is traced, or each time that it runs"
    if fit.loss.rank == MOVING_TARGET:
        return (
            f"the step follows {fit.loss.phrase} only if the target is held fixed, though it "
            f"depends on the weights, as in temporal-difference learning. {GIVE_THE_LOSS}"
        )
    return ""


def difference(evidence: Evidence) -> str:
    """How the claim differs from the nearest loss, when that proves nothing."""
    fit, usual = evidence.fit, evidence.usual
    if replaced := evidence.claim.replaced:
        return (
            f"the new value of {listed([*replaced])} does not start from the old one. Unless you "
            "solve for it exactly, look for a slip such as `=-` for `-=`"
        )
    if not evidence.differing:
        return ""
    name = evidence.differing[0]
    ratio = fit.fitted.get(name, np.nan) / fit.rates[name]
    if abs(ratio - 1) > MIN_DIFFERENCE:
        return (
            f"the gradient of {name} is {digits(ratio)} times what I expect from "
            f"{fit.loss.phrase}. Unless you mean that, look there or in another weight's "
            "gradient for a wrong sign, a mean in place of a sum, or a missing constant"
        )
    if usual and usual.fits_all and not fit.fits_all:
        return (
            f"it is the exact gradient of another loss, {usual.loss.text}. One of the two is not "
            f"what you meant. {GIVE_THE_LOSS}"
        )
    if own_loss_missed(evidence):
        return f"it may be the gradient of another loss. {GIVE_THE_LOSS}"
    return (
        f"what you compute is not the gradient of {fit.loss.phrase}, but it may be that of "
        f"another loss. {GIVE_THE_LOSS}"
    )


def own_loss_missed(evidence: Evidence) -> str:
    """The loss that the program computes, if plain descent on it would be another step."""
    loss = evidence.fit.loss
    if evidence.at_stake and (
        evidence.takes_turns or not (evidence.other_method or flaw(evidence.fit))
    ):
        return loss.model if loss.is_assumed else loss.phrase
    return ""


def odd_error(usual: LossFit | None) -> str:
    """What is suspect about the error of a usual loss, though the step may follow it exactly."""
    if not usual:
        return ""
    node, watch = usual.loss.errors[0].node, usual.trace.run.watch
    starts = watch.starts[lines := watch.lines_of(node)]
    if lines and is_stretched(node):
        return (
            f"at {lines[-1].place} a column meets a flat array or a row, so NumPy pairs each "
            "prediction with every target. Give them the same shape"
        )
    if len(starts) > 1 and node.order > starts[-1] and _is_looped_over(lines[-1], len(starts)):
        return (
            f"{lines[-1].place} works out {len(starts)} errors, and only the last reaches "
            "the step. If they should add up, look for `=` in place of `+=`"
        )
    return ""


def _is_looped_over(line: Line, starts: int) -> bool:
    """Whether a loop has started a line again. A comprehension or a long statement does so too."""
    for statement in parts_of(Source.of(line.file).tree, STATEMENTS):
        span = range(statement.lineno, statement.end_lineno + 1)
        if line.number in span:
            return starts > len(span) and not parts_of(statement, ast.comprehension)
    return False


def left_open(evidence: Evidence) -> str:
    """What was left out that could hide a wrong gradient, though all the numbers agree."""
    claim, trace = evidence.claim, evidence.fit.trace
    # An `if` may have nothing to do with the loss, as when it only ends the training.
    if claim.can_move and (lines := untried_branches(evidence.trials, with_ifs=False)):
        return (
            f"the choice at {lines[0].place} went the same way at every point that I tried, "
            "so its other side is not checked"
        )
    for name, status in evidence.statuses.items():
        if status == "unknown":
            return (
                f"no point that I tried decides the gradient of {name}. The loss is not finite "
                "there, or units saturate or sit on a kink. Try smaller weights or inputs"
            )
    step = set(trace.graph)
    unused = {
        name for name, x, *_ in trace.run.variables if getattr(x, "edges", ()) and x not in step
    }
    for name, weight in product(sorted(unused), claim.unmoved):
        if is_gradient_name(name, weight) and not is_named_as_data(weight):
            return f"{name} is computed, but no step moves {weight}, so I cannot check it"
    return claim.gap
