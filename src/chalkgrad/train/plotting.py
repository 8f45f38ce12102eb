"""A History's plot, and what all plots share. matplotlib is imported only when one is made."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    from .history import Panels

MAX_CURVES = 16  # a legend has room for no more
COLOURS = 10  # in matplotlib's cycle
PANEL_WIDTH, PANEL_HEIGHT = 4.2, 3.6  # inches


def axes_for(panels: Panels, new_figure: type[Figure] | None = None) -> list[Axes]:
    """A row of Axes, in a figure of pyplot's unless `new_figure` makes another."""
    from matplotlib import pyplot

    size = (PANEL_WIDTH * len(panels), PANEL_HEIGHT)
    figure = (new_figure or pyplot.figure)(figsize=size, layout="constrained")
    return list(figure.subplots(1, len(panels)))


def plot_history(ax: Axes | Sequence[Axes], points: dict[int, Panels], label: str | None) -> Figure:
    """`points` has each panel's values at each epoch. Panels that find no Axes are left out."""
    row = list(map(axes_or_new, np.ravel(ax)))  # type: ignore[arg-type]

    def draw(name: str, legend: str, **style: object) -> Line2D:
        """One name's curves, on the present panel."""
        values = [np.ravel(panels[title][name]) for panels in points.values()]
        first = axes.plot(list(points), values, **style)[0]  # type: ignore[arg-type]
        first.set_label(plain(legend))
        return first

    for axes, (title, curves) in zip(row, points[0].items()):
        if title in ("loss", "accuracy"):
            line = draw("training", "training" if label is None else label)
            if "validation" in curves:
                legend = "validation" if label is None else f"{label}, validation"
                draw("validation", legend, color=line.get_color(), linestyle="--")
            axes.legend(fontsize="small")
        else:
            shown = list(curves)[:: ceil(len(curves) / MAX_CURVES) or 1]
            for n, name in enumerate(shown):
                draw(name, name, color=f"C{n}", linestyle="-" if n < COLOURS else "--")
            is_sample = len(shown) < len(curves)
            legend_beside(axes, f"{len(shown)} of {len(curves)}" if is_sample else None)
        low, high = axes.dataLim.intervaly
        if title == "loss" and low > 0 and high > 10 * low:
            axes.set_yscale("log")
        style_axes(axes, title=title, xlabel="epoch")
    for spare in row[len(points[0]) :]:
        spare.set_axis_off()
    return figure_of(row[0])


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.6)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=size, layout="constrained")[1]
    if not hasattr(ax, "plot"):
        raise TypeError(f"ax must be matplotlib's Axes, not {ax!r}")
    return ax


def plain(text: object) -> str:
    """matplotlib reads a formula between dollar signs, and hides a label that starts with _."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def legend_beside(axes: Axes, title: str | None = None) -> None:
    columns = 1 + (len(axes.get_legend_handles_labels()[1]) - 1) // MAX_CURVES
    axes.legend(
        title=title, ncols=columns, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1.02)
    )


def style_axes(axes: Axes, **settings: str) -> None:
    """Add a grid, and whole numbers along x. Any other scale than linear keeps its own ticks."""
    axes.set(**settings)
    axes.grid(alpha=0.3)
    if axes.get_xscale() == "linear":
        axes.locator_params("x", nbins=5, integer=True)


def figure_of(axes: Axes) -> Figure:
    """The figure to return, set up so that a notebook shows it once.

    A notebook shows a cell's result, and then each figure that pyplot still has open. So a figure
    that is shown as the result closes itself.
    """
    from matplotlib import get_backend

    figure: Any = axes.figure  # it may be a SubFigure
    if "inline" in get_backend():
        figure._repr_mimebundle_ = partial(_close, figure.figure)
    return figure


def _close(figure: Figure, **formats: object) -> None:
    from matplotlib import pyplot

    pyplot.close(figure)
