"""The proof that a step is the gradient of no loss at all.

The Jacobian of a gradient is the loss's Hessian, and a Hessian is symmetric. Most mistakes in a
backward pass break that symmetry, whichever loss was meant.
"""

from itertools import combinations
from typing import TypeVar

import numpy as np

from ...arrays import node_of, tensor_of
from .trials import Trial
from .truth import gradients_by_name

Item = TypeVar("Item")
MAX_TESTED = 12  # weights of each kind, right and wrong, or entries of one weight


def some_of(items: list[Item]) -> list[Item]:
    """At most MAX_TESTED of the items, evenly spread."""
    return items[:: len(items) // MAX_TESTED + 1]


def is_asymmetric(names: list[str], trials: list[Trial], tolerance: float) -> bool:
    """Whether no positive rates make the Jacobian of a step symmetric.

    If each weight moves by its rate times its gradient, then J·R is symmetric, where J is the
    Jacobian and R has the rates on its diagonal. So each two random vectors u and v give a linear
    equation for the rates: (Jᵀu)·Rv = (Jᵀv)·Ru.

    Args:
        names: The weights to test.
        trials: The trials at a few random points.
        tolerance: The relative error that rounding may cause.
    """
    rng, left, right = np.random.default_rng(0), [], []
    for trial in trials:
        leaves, products = {name: trial.trace.subjects[name] for name in names}, []
        for _ in range(3 + int((2 * len(leaves)) ** 0.5)):
            u = {name: rng.standard_normal(x.shape) for name, x in leaves.items()}
            along_u = sum(np.vdot(tensor_of(trial.unguarded[name]), u[name]) for name in names)
            products.append((u, gradients_by_name(node_of(along_u), leaves)))
        for (u, back_u), (v, back_v) in combinations(products, 2):
            left.append([np.vdot(back_u[name], v[name]) for name in leaves])
            right.append([np.vdot(back_v[name], u[name]) for name in leaves])
    # A move is the difference of two weights, so it is exact only to a fixed number of decimals.
    sizes = np.linalg.norm(left, axis=0) + np.linalg.norm(right, axis=0) + 1e-7
    equations = np.subtract(left, right) / sizes
    if not np.isfinite(equations).all():
        return False
    _, errors, vectors = np.linalg.svd(equations, full_matrices=False)
    solutions = vectors[errors < tolerance]
    # This projects (1, ..., 1) onto the solutions. It is positive if any solution is.
    return bool(np.min(solutions.T @ solutions.sum(axis=1)) < 1e-10)
