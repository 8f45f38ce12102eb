"""The advice on a rate that is too large, as `fit`, `check` and `diagnose` all give it."""

import numpy as np

LARGE_INPUT = 10


def rate_advice(rate: float, curvature: float) -> str:
    """Why gradient descent is unstable at this rate, or "" if it is stable."""
    if not (excess := rate * curvature / 2) > 1:
        return ""
    return (
        f"The loss's curvature is {curvature:.4g}, so gradient descent is unstable at any rate "
        f"above {2 / curvature:.3g}. Counting every factor in the update, yours is {rate:.3g}, "
        f"which is {excess:.3g} times that. Lower the rate."
    )


def input_advice(inputs: np.ndarray, name: str = "the inputs") -> str:
    """A request to scale the inputs, or "" if they are small enough."""
    if not (size := abs(inputs).max(initial=0)) > LARGE_INPUT:
        return ""
    return f"The inputs reach a size of {size:.4g}. Standardise {name}."
