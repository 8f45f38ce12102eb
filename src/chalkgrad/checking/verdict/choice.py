"""Choosing the loss that a claim is about. The program's own comes before a usual one."""

from itertools import permutations

import numpy as np

from ...arrays import Node, ancestors, ops
from ...usercode.lines import Line
from ..claims.claim import Claim, Trace
from ..claims.updates import unscaled
from .fit import LossFit
from .losses import MOVING_TARGET, PRODUCTS, SQUARED_ERROR, candidates, is_linear

_LOSS_CURVES = (ops.log, ops.fixed_power, *PRODUCTS)  # a logarithm, or a square in either spelling


def choose_loss(claim: Claim, traces: list[Trace]) -> tuple[LossFit | None, LossFit | None]:
    """Fit the candidate losses, until a usual one is found that no later one can beat.

    Returns:
        The loss that the claim is about, or else the nearest one; and the best of the usual losses.
    """
    losses = {trace: candidates(trace) for trace in traces}
    shared = {k: x for k, x in losses[traces[0]].items() if all(k in y for y in losses.values())}
    own: list[LossFit] = []
    usual: list[LossFit] = []
    for key, loss in shared.items():
        if any(x.fits_all or (x.fitted and x.loss.rank < loss.rank) for x in usual):
            break
        fit = LossFit(claim, key, losses)
        # What is computed from the gradients, such as their error, is no loss.
        is_forward = {*traces[0].results.values()}.isdisjoint(fit.nodes)
        is_plausible = is_forward and fit.weights and loss.rank < MOVING_TARGET
        if loss.source == "given" or fit.fitted or is_plausible:
            (usual if loss.is_assumed else own).append(fit)
    own = [x for x in own if not any(_is_a_prediction_in(x.loss.node, y) for y in own)]
    if not usual:
        return max(own, key=_merit, default=None), None

    best_usual = max(usual, key=_merit)
    rivals = [x for x in own if _measures_like(x, best_usual)]
    best = max([x for x in own if x.fitted or x in rivals] + usual, key=_merit)
    if best is best_usual and best.fits_all and rivals:
        return rivals[0], best_usual
    # Only a usual loss tells which way is down, as a computed number may be a likelihood.
    rates = [*best.fitted.values(), *best_usual.fitted.values()]
    if (
        claim.is_update
        and best.fitted.keys() <= best_usual.fitted.keys()
        and min(rates, default=0) < 0
    ):
        best = best_usual
    kinds = _kinds_beside(best)
    # Cross-entropy cancels the slope of the last activation. A slope is more often left out by
    # accident than put in, so any sign of one speaks for squared error.
    if best in usual and not (best.fits_all or best.loss.kind in kinds):
        same_errors = (x for x in usual if x.loss.errors is best.loss.errors)
        squared = next((x for x in same_errors if x.loss.kind == SQUARED_ERROR), best)
        if squared.fitted or (not best.fitted and _attempts_a_slope(best)):
            best = squared
    keys = [k for k, x in shared.items() if x.errors is best.loss.errors and x.kind in kinds]
    # If only the last layers follow a usual loss, the mistake is below them, whatever the loss.
    if keys and best.key not in keys and (best.fits_all or not best.fitted):
        best = LossFit(claim, keys[0], losses)
    if line := kinds.get(best.loss.kind):
        best.loss.model = f"the {best.loss.kind} at {line.place}"
    return best, best_usual


def _is_a_prediction_in(number: Node, other: LossFit) -> bool:
    """Whether another computed number compares it with something, and squares that or takes a log.

    A step that lacks the error altogether goes down the gradient of its prediction.
    """
    curves = (x for x in other.nodes if x.op in _LOSS_CURVES)
    inside = ancestors(*(x for x in curves if x.edges and not is_linear(x)), oldest=number.order)
    return any(x.op is ops.subtract and number in map(unscaled, x.inputs) for x in inside)


def _attempts_a_slope(usual: LossFit) -> bool:
    """Whether the error is multiplied by a function of the prediction, even by a wrong one."""
    error = usual.loss.errors[0]
    products = (x for x in usual.trace.graph if x.op is ops.multiply)
    return any(
        unscaled(one) is error.node and error.prediction in ancestors(other)
        for x in products
        for one, other in permutations(x.inputs)
    )


def _kinds_beside(fit: LossFit) -> dict[str, Line]:
    """Each kind of usual loss that the code beside the step applies, with its line."""
    step = {fit.trace.run.watch.lines_of(x)[-1:] for x in fit.trace.graph}
    return {kind: line for line, kind in fit.claim.formulas.items() if (line,) not in step}


def _merit(fit: LossFit) -> tuple[object, ...]:
    """Where two losses each fit some weights, the one that the last layer follows wins.

    In a tie, a loss that the program computes comes before a usual one.
    """
    follows = [name in fit.fitted for name in fit.weights]
    is_exact = np.allclose([*fit.fitted.values()], 1)  # as for the mean, beside the sum
    misfit = sum(x.misfit for x in fit.weights.values())
    return (
        fit.fits_all,
        len(follows),
        follows,
        not fit.loss.is_assumed,
        -fit.loss.rank,
        is_exact,
        -round(misfit, 3),
    )


def _measures_like(own: LossFit, usual: LossFit) -> bool:
    """Whether a computed number is a loss of the same predictions as a usual one.

    An absolute error or a root is not, as it often only shows progress. Nor is a gradient's norm.
    """
    step, last_error = set(own.trace.graph), usual.loss.errors[-1].node
    if any(x.order > last_error.order and x.edges for x in step.intersection(own.nodes)):
        return False
    curves = [x for x in own.nodes if x.edges and x not in step and not is_linear(x)]
    is_curved = any(x.op in _LOSS_CURVES for x in curves)
    is_a_loss = own.has_penalty or (is_curved and not _only_rescales(curves[-1]))
    return is_a_loss and _has_the_same_data(own, usual)


def _only_rescales(node: Node) -> bool:
    """Whether it is the last step of a root mean square or a perplexity."""
    is_half_power = node.op is ops.fixed_power and np.all(node.arguments[1] == 0.5)
    return bool(is_half_power) or node.op in (ops.sqrt, ops.norm_along, ops.exp)


def _has_the_same_data(own: LossFit, usual: LossFit) -> bool:
    """Whether a computed number reads the step's predictions and targets, and no others."""
    first, last = usual.loss.errors[0], usual.loss.errors[-1]
    predictions = [unscaled(first.prediction), unscaled(last.prediction)]
    has_predictions = all(
        any(x is p or (x.size > 1 and np.array_equal(x.value, p.value)) for x in own.nodes)
        for p in predictions
    )
    has_targets = any(  # a log may pick its targets by index
        x is first.node
        or x.op is ops.log
        or np.array_equal(np.ravel(x.value), np.ravel(first.target))
        for x in own.nodes
    )
    # A loop over all the samples makes the step's own predictions too, among many more.
    own_count, step_count = (
        sum(_form_of(x) == _form_of(predictions[0]) for x in fit.nodes) for fit in (own, usual)
    )
    return has_predictions and has_targets and own_count <= step_count


def _form_of(node: Node) -> tuple[object, ...]:
    return node.shape, node.op, *(x.op for x in node.inputs)
