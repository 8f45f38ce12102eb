"""What a learner's value is used as, whatever its numbers are.

Nudge a weight in some direction, and each forward value x moves by its *tangent*. The weight's
gradient, taken in that direction, depends on ∂loss/∂x exactly through that tangent. So if the
learner's result depends on one of their values through the tangent of x, then all their code from
there on is right for ∂loss/∂x: the value is *used as* that gradient. One backward pass through
their backward pass shows this for every value at once, on every pass of every loop.
"""

import numpy as np

from ...arrays import Array, Node, contribution_of, tangents_of
from ..claims.updates import is_clip
from .by_hand import HandValue
from .matching import STEP, Catalogue, Quantity, TrueValues, growth_of


def uses_of(
    steps: list[HandValue], weight: Node, rate: float, truth: TrueValues
) -> dict[HandValue, list[Quantity]]:
    """For each step that is used as a gradient, the multiple of that gradient that it should be.

    Args:
        steps: The learner's values on the way to a weight's gradient, which is the last.
        weight: That weight.
        rate: The multiple of the true gradient that the last step should be.
        truth: The true backward pass.

    Returns:
        Several gradients for each step, as values such as `x` and `x + b` have one tangent.
    """
    uses = {steps[-1]: [truth.gradients[weight]._replace(factor=rate)]}
    nodes, moved, normal = [x.node for x in steps], truth.moved, np.random.default_rng(0).normal
    if nodes[-1].size != weight.size:
        return uses
    direction = normal(size=weight.shape)
    turned = direction * (1 + STEP * normal(size=weight.shape))  # which tells its entries apart
    here = tangents_of(truth.loss, {weight: np.asarray(direction)})
    there = tangents_of(moved(truth.loss), {moved(weight): np.asarray(turned)})
    tangents = Catalogue(
        Quantity("tangent", x, (here[x], there[moved(x)]))  # type: ignore[arg-type]
        for x, gradient in truth.gradients.items()
        if x in here and np.isfinite(growth_of(gradient.sample))
    )
    effects = _sensitivities(nodes, direction)
    moved_effects = _sensitivities([*map(moved, nodes)], turned)
    for step, node in zip(steps[:-1], nodes):
        if node not in effects:
            continue
        if found := tangents.matches((effects[node], moved_effects[moved(node)])):
            uses[step] = [
                truth.gradients[x.node].cut(x.piece)._replace(factor=rate / x.factor) for x in found
            ]
    return uses


def _sensitivities(steps: list[Node], direction: Array) -> dict[Node, Array]:
    """How the last step, taken in this direction, depends on each value, even a constant one."""
    found = {steps[-1]: np.reshape(direction, steps[-1].shape)}
    for node in reversed(steps):
        for n, x in enumerate(node.inputs):
            if node in found and node.op.rules[n]:
                is_kept = is_clip(node) and n in node.edges  # clipping is no mistake
                sent = found[node] if is_kept else contribution_of(node, n, found[node])
                found[x] = np.add(found.get(x, 0), sent)
    return found
