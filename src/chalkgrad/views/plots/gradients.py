"""`plot_gradients`: how a gradient grows or shrinks on its way back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from ...arrays import Array, Node, Tensor, ancestors
from ...nn import Module
from ...record import Record, record_of
from ...train.plotting import axes_or_new, figure_of, legend_beside, plain, style_axes
from ..picture.options import several
from ..stages import depths_of, products_by_weight, products_of, recurrence_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_TICKS = 20


def plot_gradients(
    losses: Tensor | Callable | Mapping[str, Tensor | Callable],
    params: Mapping[str, object] | Module | None = None,
    *,
    of: Sequence[Tensor | str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the gradient's size, its root mean square, on a log scale, and return the figure.

    A recurrence has a point for each time step, and any other network for each layer's weights.
    A size of 0 is a cross on the lower edge, and one that is not finite a cross on the upper edge.

    Args:
        losses: A loss as `draw` takes it, or a dict of losses to compare.
        params: The parameters, if a loss is a function.
        of: The Tensors, or their names, to plot in place of the layers or time steps.
        ax: The matplotlib Axes to plot on. By default there is a new figure.

    Example:
        >>> from chalkgrad import Parameter
        >>> w = Parameter(0.5)
        >>> [axes] = plot_gradients(w * (w * (w * 2.0))).axes
        >>> axes.get_xlabel(), axes.lines[0].get_ydata()
        ('time step', array([0.25, 0.5 , 1.  ]))
    """
    named = losses if isinstance(losses, Mapping) else {"": losses}
    if isinstance(losses, list | tuple) or not named:
        raise TypeError('give one loss, or a dict such as {"sigmoid": loss1, "ReLU": loss2}')
    kinds, labels, sizes = zip(*(_curve(record_of(loss, params), of) for loss in named.values()))
    ax = axes_or_new(ax, size=(8, 4.2))
    for name, curve in zip(named, sizes):
        _plot(ax, curve, plain(name))
    if not any(np.isfinite(line.get_ydata()).any() for line in ax.lines):
        ax.set_ylim(1e-3, 1)
    title = " or ".join(dict.fromkeys(kinds))
    style_axes(ax, yscale="log", xlabel=title, ylabel="size of the gradient (RMS)")
    names, *others = set(labels)
    if not others and 0 < len(names) <= MAX_TICKS and ax.get_xscale() == "linear":
        angle, end = (30, "right") if len("".join(names)) > 40 else (0, "center")
        ax.set_xticks(range(1, len(names) + 1), map(plain, names), rotation=angle, ha=end)
    if len(named) > 1:
        legend_beside(ax)
    return figure_of(ax)


def _plot(ax: Axes, sizes: Array, label: str) -> None:
    places, is_off = np.arange(len(sizes)) + 1, ~np.isfinite(sizes) | (sizes == 0)
    [line] = ax.plot(places, np.where(is_off, np.nan, sizes), ".-", label=label)
    edges, colour = ax.get_xaxis_transform(), line.get_color()
    ax.scatter(
        places[is_off], sizes[is_off] != 0, color=colour, marker="X", transform=edges, clip_on=False
    )


def _curve(record: Record, of: Sequence[Tensor | str] | None) -> tuple[str, tuple[str, ...], Array]:
    """What runs along the x axis, the names of its places, and the gradient's size at each."""
    if of is not None:
        kind, groups = "value", [[record.find(x)[0].node] for x in several(of)]
    elif recurrence := recurrence_of(record):
        chain = _by_depth(recurrence, depths_of(record, recurrence).__getitem__)
        on_the_way = set(ancestors(*chain[-1]))  # a penalty on the weight is not
        return "time step", (), _sizes(record, map(on_the_way.intersection, chain))
    else:
        uses, depths = products_by_weight(record), depths_of(record, products_of(record))
        layers = _by_depth(uses, lambda weight: max(depths[x] for x in uses[weight]))
        kind, groups = "layer", layers or [[x for x in record.nodes if x.op is None]]
    names = (record.box_of[first].name + (", …" if more else "") for first, *more in groups)
    return kind, tuple(names), _sizes(record, groups)


def _by_depth(nodes: Iterable[Node], depth_of: Callable[[Node], int]) -> list[list[Node]]:
    """A list for each depth, starting with the least."""
    return [list(group) for _, group in groupby(sorted(nodes, key=depth_of), depth_of)]


def _sizes(record: Record, groups: Iterable[Iterable[Node]]) -> Array:
    """The root mean square of each group's gradients. Squaring 1e-200 would give 0."""
    pooled = (
        np.concatenate([record.gradients.get(x, 0.0) for x in xs], axis=None) for xs in groups
    )
    return np.array([np.hypot.reduce(x, initial=0) / x.size**0.5 for x in pooled])
