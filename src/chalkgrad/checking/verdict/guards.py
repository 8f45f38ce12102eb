"""Guards: the small changes that keep a log, an exp or a division finite.

A gradient is right with or without a guard such as `p + 1e-8` or `np.clip(z, -30, 30)`. The tiny
shift of a weight in a script's own check by finite differences is treated in the same way.
"""

import numpy as np

from ...arrays import Array, Node, ops, rebuilt, recomputed
from ..claims.updates import BOUNDS, SUMS, constant_in, is_clip

MAX_GUARD = 1e-3
MIN_EXPONENT_BOUND = 10
EXPONENTIALS = (ops.exp, ops.sigmoid, ops.tanh)


def is_tiny(constant: Array | float) -> bool:
    """Whether it is one tiny amount away from 0, or from 1 as `1 - 1e-12` is."""
    sizes = np.fabs(np.ravel(constant))
    distances = np.minimum(sizes, abs(1 - sizes))
    distances = distances[distances > 0]
    return bool(distances.size and distances.max() <= MAX_GUARD and np.ptp(distances) < 1e-15)


def guards_among(nodes: list[Node]) -> set[Node]:
    """The guards in a graph."""
    near = {x for x in nodes if x.op in EXPONENTIALS}
    for _ in range(4):  # a bound may stand a few steps before its exponential
        near |= {x for node in near if node.op and node.op.elementwise for x in node.inputs}
    bounds = {x for x in near if is_clip(x) and np.all(abs(constant_in(x)) >= MIN_EXPONENT_BOUND)}
    return bounds | {
        x for x in nodes if x.op in SUMS + BOUNDS and len(x.edges) == 1 and is_tiny(constant_in(x))
    }


def without(guards: set[Node], nodes: list[Node]) -> dict[Node, Node]:
    """Copies of `nodes` in which these bounds and small additions are left out."""

    def remake(node: Node, inputs: list[Node]) -> Node:
        if node in guards:
            [side] = node.edges
            if node.op in BOUNDS:
                return inputs[side]
            inputs[1 - side] = Node(np.round(constant_in(node)))
        return node if inputs == list(node.inputs) else recomputed(node, inputs)

    return rebuilt(nodes, remake) if guards else {}
