"""From the suspects behind each wrong weight to the mistakes of the whole backward pass.

A statement is blamed only if it is the one suspect that is left.
"""

from collections import Counter

import numpy as np

from ...arrays import ancestors
from ..reading.gradient_names import is_gradient_name, variable_in
from .by_hand import BackwardPass
from .matching import Quantity
from .suspects import Suspect, suspects_behind

MAX_WEIGHTS = 10  # that are looked into

Fault = list[Suspect]  # one mistake, as each statement that it could be in, the earliest first


def faults_in(backward: BackwardPass) -> list[Fault]:
    """The mistakes behind the wrong weights, from the output backwards."""
    distance = Counter(name for x in backward.steps for name in x.feeds)
    wrong = [
        x for x in backward.differing if backward.trace.subjects[x] in backward.truth.gradients
    ]
    unexplained = {
        name: suspects_behind(backward, name)
        for name in sorted(wrong, key=distance.__getitem__)[:MAX_WEIGHTS]
    }
    faults = []
    while first := next(filter(None, unexplained.values()), None):
        # Of the first weight's suspects, those that explain the most weights are left.
        counts = Counter(x for found in unexplained.values() for x in found if x in first)
        left = [x for x in first if counts[x] == max(counts.values())]
        fault = [first[x] for x in sorted(left, key=backward.statements.first_start)]
        faults.append(_picked_out(backward, fault) or fault)
        # What else a wrong value leads to may only carry its mistake.
        spoilt = {name for x in fault if not x.value.gradients for name in x.value.feeds}
        unexplained = {
            name: found
            for name, found in unexplained.items()
            if name not in spoilt and found.keys().isdisjoint(left)
        }
    # Until one weight is right, a constant factor may be the rate's, or that of another loss.
    knows_the_scale = backward.right or backward.fit.loss.source == "given"
    return [x for x in faults if knows_the_scale or not x[0].excess] or faults


def _picked_out(backward: BackwardPass, fault: Fault) -> Fault:
    """The suspect that is meant, if the learner's own code tells: by a constant, or by a name."""
    true = [x for x in fault if x.value.matches and not x.cause]
    if scaled := [x for x in true if x.excess]:
        return [x for x in scaled if _brings_in_excess(backward, x)]
    return [x for x in fault[:1] + true if _is_named_as_needed(backward, x)][:1]


def _brings_in_excess(backward: BackwardPass, suspect: Suspect) -> bool:
    """Whether a suspect should keep the factor, or the sign, of the gradient before it."""
    earlier = map(backward.values.__getitem__, ancestors(*suspect.value.node.inputs))
    held = (x.likeliest(x.gradients) for x in earlier if x in backward.outputs)
    factors = [1, *(x.factor for x in held if x)]
    change = suspect.needed.factor / factors[-1] if suspect.needed else 0
    should_keep = np.isclose(change, 1) or suspect.excess < 0 < change
    return should_keep and not suspect.statement.hands_on


def _is_named_as_needed(backward: BackwardPass, suspect: Suspect) -> bool:
    """Whether a name such as `dz` is that of the needed gradient, and not of one that it holds."""
    needed, target = suspect.needed, suspect.statement.target

    def is_named_after(true: Quantity) -> bool:
        names = [x.name for x in backward.values[true.node].variables if not x.is_borrowed]
        names += [name for name, x in backward.trace.subjects.items() if x is true.node]
        return any(is_gradient_name(x, y) for x in (target, variable_in(target)) for y in names)

    if not (needed and is_named_after(needed)):
        return False
    held = (x for x in suspect.value.matches if x.kind == "gradient" and x.node is not needed.node)
    return not any(map(is_named_after, held))
