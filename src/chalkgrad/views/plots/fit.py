"""`plot_fit`: what a model has learned, over its data."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ...arrays import Array, no_grad, numbers_in
from ...nn import Module
from ...tracing.protection import protected
from ...train.data import Data, samples
from ...train.plotting import axes_or_new, figure_of, legend_beside, plain
from ...train.trainer import MAX_ROWS_AT_ONCE
from ...usercode.reach import Snapshot
from .learned import Learned, what_was_learned

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_COUNTED_CLASSES = 20  # a larger confusion matrix has no room for numbers


def plot_fit(model: Callable[[Array], Data], x: Data, y: Data, *, ax: Axes | None = None) -> Figure:
    """Plot what a model has learned over its data, and return the figure.

    One input gives the fitted curve, which for a classifier is of probabilities.
    Two inputs and classes give the decision boundary. All else
    gives a confusion matrix, or the predictions against the targets.

    The targets are classes if they are class numbers or one-hot rows for several outputs, or if
    they are 0 and 1, or -1 and 1, for one output. Outputs that all lie between 0 and 1 are read as
    probabilities. Others are read as logits, unless they are nearer to the targets as they stand.
    The model runs in evaluation mode, and is left as it was.

    Args:
        model: A Module, or any function from rows of inputs to rows of outputs.
        x: The inputs, as `fit` takes them. A DataFrame's columns name the axes.
        y: The targets.
        ax: The matplotlib Axes to plot on. By default there is a new figure.

    Example:
        >>> [axes] = plot_fit(lambda x: 2 * x + 1, [0, 1, 2], [1, 3, 5]).axes
        >>> axes.get_title()
        'fitted curve'
    """
    inputs, targets = samples(x, y)

    def predict(rows: Array) -> Array:
        return _outputs(model, rows.reshape(-1, *inputs.shape[1:]))

    learned = what_was_learned(predict, inputs, targets)
    if np.isnan(learned.outputs).any():
        raise ValueError("the model gives NaN for some of this data. Train it with a lower rate.")
    ax, dot_area = axes_or_new(ax), np.clip(6000 / len(inputs), 3, 40)
    if len(learned.ticks) == 1:
        _plot_curve(ax, learned, dot_area)
        ax.set(title="fitted curve", xlabel=_names(x, ["x"])[0], ylabel=_names(y, ["y"])[0])
    elif learned.ticks:
        _plot_boundary(ax, learned, dot_area)
        first, second = _names(x, ["x₁", "x₂"])
        ax.set(xlabel=first, ylabel=second)
    elif learned.classes:
        _plot_confusion(ax, learned)
    else:
        ax.scatter(learned.targets, learned.outputs, dot_area, alpha=0.6, lw=0, label="samples")
        ends = [targets.min(), targets.max()]
        ax.plot(ends, ends, "--", color="0.3", label="a perfect fit")
        ax.set(title="predictions against targets", xlabel="target", ylabel="prediction")
        legend_beside(ax)
    return figure_of(ax)


def _outputs(model: Callable[[Array], Data], rows: Array) -> Array:
    snapshot = Snapshot({"model": model})
    batches = np.array_split(rows.copy(), len(rows) // MAX_ROWS_AT_ONCE + 1)
    with protected(snapshot.places), snapshot.borrowed(), no_grad(), np.errstate(all="ignore"):
        if isinstance(model, Module):
            Module.eval(model)
        parts = [numbers_in(model(batch), "the model's output") for batch in batches]
    if parts[0].shape[:1] != batches[0].shape[:1]:
        raise ValueError(f"the model must give a row for each sample, not shape {parts[0].shape}.")
    return np.concatenate(parts)


def _names(data: Data, usual: list[str]) -> list[str]:
    """The names of a DataFrame's columns or of a Series, or else the usual ones."""
    names = list(getattr(data, "columns", [getattr(data, "name", None)]))
    is_named = len(names) == len(usual) and all(isinstance(name, str) for name in names)
    return list(map(plain, names)) if is_named else usual


def _plot_curve(ax: Axes, learned: Learned, dot_area: float) -> None:
    first = 0 if learned.threshold is None else 1  # a single output is about the second class
    for n, (outputs, targets) in enumerate(zip(learned.grid.T[first:], learned.targets.T[first:])):
        ax.plot(*learned.ticks, outputs, linewidth=2, label=f"output {n}")
        ax.scatter(learned.points, targets, dot_area, alpha=0.5, lw=0)
    if n:
        legend_beside(ax)


def _plot_boundary(ax: Axes, learned: Learned, dot_area: float) -> None:
    points, _, targets, classes, threshold, ticks, grid = learned
    for n, name in enumerate(classes):
        # The region of a class is where it leads all the others.
        lead = grid[..., n] - np.delete(grid, n, axis=-1).max(axis=-1)
        if lead.max() > 0:
            for level in (0, 0.4, 0.8):  # layers of one tint, so that it deepens with the lead
                ax.contourf(*ticks, lead, [level, np.inf], colors=f"C{n}", alpha=0.11)
            ax.contour(*ticks, lead, [0], colors="0.2", linewidths=1)
        across, up = points[targets[:, n] == 1].T
        ax.scatter(across, up, dot_area, f"C{n}", ec="w", lw=dot_area / 60, zorder=3, label=name)
    kind = "decision boundary" if threshold is None else f"boundary at output {threshold}"
    ax.set_title(f"{kind}: {_score(_confusion(learned))}")
    legend_beside(ax, title="class")


def _plot_confusion(ax: Axes, learned: Learned) -> None:
    counts, classes = _confusion(learned), learned.classes
    ax.imshow(counts, cmap="Blues", vmin=0)
    if len(classes) <= MAX_COUNTED_CLASSES:
        places = range(len(classes))
        ax.set(xticks=places, xticklabels=classes, yticks=places, yticklabels=classes)
        size = min(12, 280 / len(classes) / max(len(str(counts.max())), 2))
        for row, column in np.argwhere(counts):
            colour = "white" if counts[row, column] > counts.max() / 2 else "black"
            ax.text(column, row, counts[row, column], c=colour, size=size, ha="center", va="center")
    ax.set(title=_score(counts), xlabel="predicted class", ylabel="true class")


def _confusion(learned: Learned) -> Array:
    """How many samples of the class of each row were given the class of each column."""
    counts = np.zeros([len(learned.classes)] * 2, int)
    np.add.at(counts, (learned.targets.argmax(axis=1), learned.outputs.argmax(axis=1)), 1)
    return counts


def _score(confusion: Array) -> str:
    return f"{confusion.trace():,} of {confusion.sum():,} right"
