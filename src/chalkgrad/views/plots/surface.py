"""`plot_surface`: the loss over two numbers, and the path that training took across it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Array, to_floats
from ...nn import Module
from ...nn.naming import weight_names
from ...tracing.loss import Loss
from ...tracing.protection import protected
from ...train import History
from ...train.history import entry_names
from ...train.plotting import axes_or_new, figure_of, plain
from ...usercode.attempts import Attempt

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

RESOLUTION, SEARCH_RESOLUTION = 61, 25  # points along each axis
MARGIN, SEARCH_REACH = 0.3, 6  # beyond the path, in lengths of it
LEVELS = 14


def plot_surface(
    loss: Callable[..., object],
    params: object,
    *,
    path: History | ArrayLike | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the contours of a loss over its two parameters, and return the figure.

    The plot takes in the path, or else the present parameters, and the lowest loss if that is near.
    The parameters are left as they were.

    Args:
        loss: A function, as `draw` takes it.
        params: Its parameters, which are two numbers in all.
        path: The History of a run, or a row of the two numbers for each step. A History of a long
            run gives its first 40 epochs, and then pairs of them.
        ax: The matplotlib Axes to plot on. By default there is a new figure.

    Example:
        >>> figure = plot_surface(lambda a, b: a**2 + 3 * b**2, {"a": 1, "b": 1})
        >>> figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()
        ('a', 'b')
    """
    function = Loss(loss, params)
    function.drop_what_is_no_weight()
    start = function.start
    if (count := sum(value.size for value in start.values())) != 2:
        raise ValueError(
            f"plot_surface needs two numbers, and these parameters have {count:,}. Write the loss "
            'as a function of two of them, and pass those: {"w": 0.5, "b": 0.0}.'
        )
    shown = weight_names(params) if isinstance(params, Module) else {}
    names = [entry for n, x in start.items() for entry in entry_names(shown.get(n, n), x)]
    here = np.concatenate(list(start.values()), axis=None)
    if not np.isfinite(now := function.value(start)):
        raise ValueError(f"the loss is {now} at these parameters. Pass some at which it is finite.")
    points = here[None] if path is None else _points_of(path, names)

    def value_at(*pair: float) -> float:
        parts = np.split(np.array(pair), len(start))
        with Attempt():  # the grid may leave the loss's domain, as for math.log
            return function.value({n: x.reshape(start[n].shape) for n, x in zip(start, parts)})
        return np.nan

    with protected(function.snapshot.places), np.errstate(all="ignore"):
        xs, ys, values = _on_grid(value_at, _to_show(value_at, points), MARGIN, RESOLUTION)
    # Equal areas between the contours show a bowl's floor as well as its walls.
    levels = np.unique(np.quantile(values.compressed(), np.linspace(0, 1, LEVELS) ** 2))
    if len(levels) < 2:
        raise ValueError("the loss does not change with these parameters. Compute it from them.")

    ax = axes_or_new(ax)
    shades = [str(shade) for shade in np.linspace(1, 0.65, len(levels) - 1)]
    filled = ax.contourf(xs, ys, values, levels, colors=shades)
    ax.contour(filled, colors="0.35", linewidths=0.4, linestyles="solid")
    ax.figure.colorbar(filled, ax=ax, label="loss", format="%.3g")
    if path is not None:
        ax.plot(*points.T, ".-", color="C3", linewidth=1, markersize=4)
        ax.plot(*points[0], "o", color="C3", markerfacecolor="white", label="start")
    ax.plot(*points[-1], "*", color="black", markersize=11, label="now" if path is None else "end")
    ax.legend(fontsize="small")
    ax.set(title="loss surface", xlabel=plain(names[0]), ylabel=plain(names[1]))
    return figure_of(ax)


def _points_of(path: History | ArrayLike, names: list[str]) -> Array:
    if isinstance(path, History):
        trail = path.trail()
        order = names if set(names) == set(trail[0]) else list(trail[0])
        path = np.array([[weights[name] for name in order] for weights in trail])
    points = np.atleast_1d(to_floats(path, "path"))
    if points.size != 2 * len(points) or not len(points):
        raise ValueError("path must be a History, or a row of two numbers for each step.")
    points = points.reshape(-1, 2)
    return points[np.isfinite(points).all(axis=1)]


def _on_grid(
    value_at: Callable[..., float], corners: Array, reach: float, count: int
) -> tuple[Array, Array, np.ma.MaskedArray]:
    """The ticks, which go beyond the corners by `reach` times their range, and the values."""
    margin = reach * np.ptp(corners, axis=0)
    xs, ys = np.linspace(corners.min(axis=0) - margin, corners.max(axis=0) + margin, count).T
    return xs, ys, np.ma.masked_invalid([[value_at(x, y) for x in xs] for y in ys])


def _to_show(value_at: Callable[..., float], points: Array) -> Array:
    """The points with some room, and the lowest one near them unless the loss falls on and on."""
    room = np.where(np.ptp(points, axis=0) > 0, 0, np.maximum(abs(points[0]), 1))
    corners = np.vstack([points - room, points + room])
    xs, ys, values = _on_grid(value_at, corners, SEARCH_REACH, SEARCH_RESOLUTION)
    row, column = divmod(values.argmin(), SEARCH_RESOLUTION)
    is_on_edge = {row, column} & {0, SEARCH_RESOLUTION - 1}
    return corners if is_on_edge else np.vstack([corners, [xs[column], ys[row]]])
