"""How sharply a loss curves. Gradient descent is unstable at any rate above 2 / curvature."""

from typing import NamedTuple

import numpy as np

from .interop.operands import node_of
from .modes import recording, switched
from .node import Node
from .passes import backpropagate
from .tensor import Tensor
from .transforms import create_graph

POWER_ITERATIONS = 10


class Curvature(NamedTuple):
    """The Hessian's largest eigenvalue, and the weight that has most of its eigenvector."""

    size: float
    weight: Node


def curvature_of(loss: Node) -> Curvature:
    """Power iteration: multiply a vector by the Hessian until its direction settles."""
    with switched(recording):
        gradients = backpropagate(loss, Tensor(np.ones(loss.shape)), create_graph)
        weights = [x for x in gradients if x.op is None]
        flat = node_of(np.hstack([np.ravel(gradients[x]) for x in weights]))
    product = np.random.default_rng(0).normal(size=flat.size)
    for _ in range(POWER_ITERATIONS):
        vector = product / np.linalg.norm(product)
        second = backpropagate(flat, vector)  # a backward pass through the backward pass
        product = np.concatenate([second.get(x, 0 * x.value) for x in weights], axis=None)
    steepest = max(weights, key=lambda x: np.linalg.norm(second.get(x, 0)))
    return Curvature(float(vector @ product), steepest)
