"""The sine forecaster, with every table and plot of its tutorial."""

from importlib.util import find_spec

import numpy as np

from .. import check, draw_network, explain, nn
from ..arrays import Array, Value
from ..models import Forecaster, sine_series
from .lesson import Lesson, table

FULL_RUN, SHORT_RUN = 1_000_000, 300
AHEAD = 48  # points
RULE = """output.w[j]:
  (o - y)·o·(1 - o)·h[j]
hidden.w[i, j]:
  (o - y)·output.w[j]·h[j]·(1 - h[j])·x[i]
A bias is a weight whose input is 1."""


def present(lesson: Lesson, epochs: int | None) -> None:
    model, series = Forecaster(rng=7), sine_series()
    # Three decimals, so that the first step can be followed on paper.
    model.load_state_dict({name: x.round(3) for name, x in model.state_dict().items()})
    x, y = (rows[:1] for rows in model.windows(series))

    def loss() -> Value:
        return nn.half_mse(model(x), y)

    draw_network(model, x, y, nn.half_mse).save(lesson.folder / "forecaster-network.svg")
    lesson.first_step("forecaster", loss, model, 0.01)
    report, o = check(loss, lambda: model.published_gradient(x, y), model), model(x).item()
    lesson.picture("forecaster-fault", report.draw)
    lesson.say(
        forecaster_title="2. The sine forecaster",
        chain_rule=explain(loss, model, wrt="hidden.w[2, 1]"),
        forecaster_rule=RULE,
        forecaster_verdict=f"The tutorial's rule is {report.verdict}. For the hidden weights it "
        "leaves out the\noutput's derivative, o·(1 - o), so here their gradients are "
        f"{1 / (o * (1 - o)):.3g} times too large.\n"
        "The network still learns, which hides the fault.",
        forecaster_report=report,
    )
    _train(lesson, model, series, epochs)
    draw_network(model, x, y).save(lesson.folder / "forecaster-trained.svg")


def _train(lesson: Lesson, model: Forecaster, series: Array, epochs: int | None) -> None:
    can_compile, remark = find_spec("numba") is not None, ""
    if epochs is None and not can_compile:
        epochs = SHORT_RUN
        remark = (
            "\nThis run is shortened, as numba is not installed.\n"
            f"For the tutorial's {FULL_RUN:,} epochs, run: pip install numba scipy"
        )
    epochs = epochs or FULL_RUN
    history = model.fit_series(series, epochs, compile=can_compile and epochs > 100)
    kept = np.unique(np.linspace(0, len(history.epochs) - 1, 11, dtype=int))
    losses = ([f"{history.epochs[n]:,}", f"{history.loss[n]:.4e}"] for n in kept)
    lesson.say(
        forecaster_training=f"{epochs:,} epochs ran, with a step at rate 0.01 for each sample,\n"
        f"with the true gradient and not the tutorial's rule.{remark}",
        forecaster_losses=table(["epoch", "loss"], *losses),
    )

    history.plot(lesson.axes("forecaster-cost"))
    axes = lesson.axes(
        "forecaster-forecast", title="forecasts, in the wave's units", xlabel="point"
    )
    points = np.arange(1 - AHEAD, 1 + AHEAD) + len(series)
    axes.plot(points, np.sin(points * np.pi / 16), color="0.6", label="actual")
    fitted = model.unscale(history.predictions[-1])[-AHEAD:]
    axes.plot(points[:AHEAD], fitted, ".", label="one step ahead")
    axes.plot(points[AHEAD:], model.forecast(series, AHEAD), "x", label="fed its forecasts")
    axes.figure.legend(loc="outside lower center", ncols=2, frameon=False)
