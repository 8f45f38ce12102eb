"""The sigmoid neuron, with every table and plot of its tutorial."""

from functools import partial

import numpy as np

from .. import check, draw_network, fit, grad, nn, optim, sigmoid
from ..arrays import Value
from ..models import SigmoidNeuron, neuron_data
from .lesson import Lesson, table

STEPS, RATE = 10_000, 0.1


def present(lesson: Lesson) -> None:
    model, (x, y) = SigmoidNeuron(), neuron_data()

    def loss() -> Value:
        return nn.half_sse(model(x), y)

    lesson.first_step("neuron", loss, model, RATE)
    optimizer = optim.SGD(model.parameters(), RATE)
    history = fit(model, x, y, loss=nn.half_sse, optimizer=optimizer, epochs=STEPS)
    w, o = model.w.data[:, 0], model(x).data[:, 0]
    samples = (
        [f"{n}", f"{row.astype(int)}", f"{y[n, 0]:g}", f"{row @ w:.2f}", f"{o[n]:.4f}"]
        for n, row in enumerate(x)
    )
    lesson.say(
        neuron_title="1. The sigmoid neuron",
        neuron_training=f"From weights of 0, it trained for {STEPS:,} epochs of one step each,\n"
        f"at rate {RATE}, with the true gradient.",
        neuron_samples=table(["sample", "x", "y", "net", "o"], *samples),
        neuron_weights="\n".join(f"w[{n}, 0] = {value:.4f}" for n, value in enumerate(w)),
    )
    network = draw_network(model, x[0], y[0], nn.half_sse, names=True)
    network.save(lesson.folder / "neuron-network.svg")

    history.plot([lesson.axes(f"neuron-{panel}") for panel in ("loss", "weights", "predictions")])
    errors = np.mean((history.predictions - y) ** 2, axis=1)
    axes = lesson.axes("neuron-error", title="mean squared error", xlabel="epoch")
    axes.plot(history.epochs, errors)
    net = np.linspace(-10, 10, 401)
    lesson.axes("sigmoid", title="the sigmoid", xlabel="net").plot(net, sigmoid(net))
    slope = grad(lambda net: sigmoid(net).sum())(net)
    lesson.axes("sigmoid-derivative", title="its derivative", xlabel="net").plot(net, slope)

    rule = partial(model.published_gradient, x, y)
    report = check(loss, rule, model)
    lesson.say(
        neuron_rule="x.T @ (o·(1 - o)·(o - y))",
        sum_verdict=f"For the loss ½ Σ (o - y)², the tutorial's rule is {report.verdict}.",
        sum_report=report,
        mean_verdict="The tutorial plots another loss, the mean squared error, which divides the\n"
        "sum by 4 and not by 2. For that one, the rule is 2 times too large, which\n"
        "acts as a larger rate would.",
        mean_report=check(lambda: nn.mse(model(x), y), rule, model),
    )
