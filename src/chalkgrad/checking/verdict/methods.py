"""Steps that are not plain gradient descent, and may differ from the gradient on purpose."""

from itertools import product

import numpy as np

from ...arrays import Node, ancestors, ops
from ..claims.claim import Trace
from ..claims.updates import BOUNDS, ancestors_until
from .symmetry import some_of
from .trials import Trial

_RESCALING = (*BOUNDS, ops.sign, ops.abs, ops.sqrt, ops.norm_along, ops.tanh)


def moved_before(name: str, trace: Trace) -> str:
    """A weight whose new value this one's update uses, and whose old value it does not."""
    new = {node: other for other, node in trace.results.items() if other != name}
    seen = ancestors_until(trace.results[name], new)
    used = [other for node, other in new.items() if node in seen]
    return "" if not used or any(trace.subjects[x] in seen for x in used) else used[0]


def may_rescale_its_gradient(name: str, trials: list[Trial], is_alone: bool) -> bool:
    """Whether a weight's update may start from its true gradient, and change it on purpose.

    It may if each entry of the gradient appears in the update, times a constant of its own.

    Args:
        name: The weight.
        trials: The trials at random points, the one with the most differences first.
        is_alone: Whether other weights take a plain step. Then a single number is not looked for.
    """
    first, *others = trials
    for addition, change in first.trace.updates[name].items():
        is_constant = not change.needs_gradient and change.value.any()
        if is_constant and first.trace.run.watch.masks:  # it is clipped by an `if`
            return True
        if change.size < addition.size:  # one number moves a whole array
            return False

    def ratios(trial: Trial, entry: int) -> set[str]:
        values = (x.value for x in ancestors(trial.trace.results[name]) if x.edges)
        return {
            f"{x.flat[entry % x.size] / true[name].flat[entry]:.7g}"
            for x, true in product([trial.given[name], *values], trial.truth.versions)
            if (
                np.array_equal(np.flatnonzero(x), np.flatnonzero(true[name]))
                if x.size > 1
                else x and not is_alone
            )
        }

    are_live = first.truth.gradients[name] * sum(x.truth.gradients[name] for x in others)
    entries = some_of(np.flatnonzero(are_live).tolist())
    return bool(entries) and all(
        any(ratios(first, entry) & ratios(other, entry) for other in others) for entry in entries
    )


def has_an_optimiser(name: str, trace: Trace, forward: set[Node]) -> bool:
    """Whether a weight's update clips or normalises anything. An `if` clips to a constant."""
    backward = ancestors_until(trace.results[name], forward) - forward
    is_constant = any(not x.needs_gradient for x in trace.updates[name].values())
    return is_constant or any(x.op in _RESCALING and x.edges for x in backward)
