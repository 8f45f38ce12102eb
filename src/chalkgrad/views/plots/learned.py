"""What a model has learned, as numbers. `plot_fit` and the playground each paint them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from ...arrays import Array, ops
from ...usercode.attempts import Attempt

MARGIN = 0.1  # round the data, as a part of its range
SIGNS = [-1, 1]  # as the names of two classes


class Learned(NamedTuple):
    """A model on its data, and on a grid round the data if that makes a picture.

    A classifier's outputs are probabilities, with a column for each class, and its targets are
    one-hot rows. After least squares, the probabilities may be outside 0 to 1.

    Attributes:
        points: The first two inputs, with a row for each sample, as `outputs` and `targets` have.
        classes: What the targets call each class. It is empty if they are real numbers.
        threshold: If the model has one output for two classes, where the class changes.
        ticks: The grid along each input: one for a curve, two for a boundary, or else none.
        grid: The outputs there, of shape (xs, columns) or (ys, xs, columns).
    """

    points: Array
    outputs: Array
    targets: Array
    classes: list[int]
    threshold: float | None
    ticks: list[Array]
    grid: Array


def what_was_learned(
    predict: Callable[[Array], Array],
    x: Array,
    y: Array,
    resolution: int = 200,
    may_give_logits: bool = True,
) -> Learned:
    """Run a model on its data, and on a grid if it has one input, or two inputs and classes.

    Args:
        predict: Takes a row for each sample, and gives an output or a row of them for each.
        x: The inputs.
        y: The targets.
        resolution: How many points the grid has along each input.
        may_give_logits: If so, the numbers decide whether a classifier's outputs are logits.
    """
    points, targets = as_table(x), as_table(y)
    outputs, threshold, ticks = as_table(predict(points)), None, []
    classes, grid = _classes_in(targets, outputs.shape[1]), outputs
    if classes == SIGNS and points.shape[1] == 1:
        classes = []  # a curve shows them as they are
    if points.shape[1] <= (2 if classes else 1):
        with Attempt(ValueError):  # an Embedding takes nothing between its indexes
            around = [_ticks_round(column, resolution) for column in points.T]
            places = np.column_stack([along.ravel() for along in np.meshgrid(*around)])
            ticks, grid = around, np.reshape(predict(places), (*map(len, around), -1))
    if classes:
        if targets.shape[1] == 1:
            targets = np.equal(targets, classes).astype(float)
        are_logits = classes == SIGNS or (may_give_logits and _are_logits(outputs, targets))
        if outputs.shape[1] == 1:
            threshold = 0 if are_logits else 0.5
        outputs, grid = (_probabilities(x, are_logits) for x in (outputs, grid))
    return Learned(points[:, :2], outputs, targets, classes, threshold, ticks, grid)


def _classes_in(targets: Array, count: int) -> list[int]:
    """There are none unless the targets are class numbers, one-hot rows, 0 and 1, or -1 and 1."""
    values, width, classes = set(targets.flat), targets.shape[1], list(range(max(count, 2)))
    if width == 1 and values <= set(classes):
        return classes
    if width != count:
        raise ValueError(
            f"the model gives {count} numbers for each sample, and y has {width}. Give "
            f"a target for each output, or class numbers from 0 to {classes[-1]}."
        )
    if count == 1 and values == set(SIGNS):
        return SIGNS
    return classes if values == {0, 1} and (targets.sum(axis=1) == 1).all() else []


def _probabilities(outputs: Array, are_logits: bool) -> Array:
    """A column for each class, also where the model has one output for two classes."""
    if outputs.shape[-1] == 1:
        first = np.zeros_like(outputs) if are_logits else 1 - outputs
        outputs = np.concatenate([first, outputs], axis=-1)
    return np.asarray(ops.softmax(outputs)) if are_logits else outputs


def _are_logits(outputs: Array, one_hot: Array) -> bool:
    """The loss is not known, so take the reading under which the outputs are nearer the targets."""
    as_logits, as_given = (norm(_probabilities(outputs, x) - one_hot) for x in (True, False))
    return as_logits <= as_given and (outputs.min() < 0 or outputs.max() > 1)


def as_table(rows: Array) -> Array:
    """With a row for each sample, and one other axis."""
    return np.asarray(rows, float).reshape(len(rows), -1)


def _ticks_round(values: Array, count: int) -> Array:
    margin = MARGIN * np.ptp(values) or 1.0
    return np.linspace(values.min() - margin, values.max() + margin, count)
