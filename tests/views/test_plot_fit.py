"""`plot_fit` and `plot_surface`."""

import math

import numpy as np
import pandas as pd
import pytest
from helpers import close
from matplotlib import pyplot

import chalkgrad as cg
from chalkgrad import nn, optim
from chalkgrad.views.plots import plot_fit, plot_surface
from chalkgrad.views.plots.learned import what_was_learned

X = np.random.default_rng(0).normal(size=(40, 3))
IS_RIGHT = X[:, 0] > 0.3


@pytest.fixture(autouse=True)
def no_open_figures():
    yield
    pyplot.close("all")


def test_one_input_gives_the_curve_under_its_own_names():
    x, y = pd.DataFrame({"cost in $": X[:, 0]}), pd.Series(X[:, 1], name="_sales")
    [axes] = plot_fit(lambda x: 2 * x + 1, x, y).axes
    inputs, outputs = axes.lines[0].get_data()
    close(outputs, 2 * inputs + 1)
    close(np.array(axes.collections[0].get_offsets()), X[:, :2])
    assert (axes.get_xlabel(), axes.get_ylabel().strip()) == (r"cost in \$", "_sales")


@pytest.mark.parametrize(
    ("output", "y"),
    [
        (lambda z: 9 * z, IS_RIGHT),
        (lambda z: cg.sigmoid(z), IS_RIGHT),
        (lambda z: 0.5 + 0.4 * z, IS_RIGHT),  # as least squares leaves it
        (np.tanh, np.where(IS_RIGHT, 1, -1)),
        (lambda z: np.c_[-z, z], IS_RIGHT),
        (lambda z: cg.softmax(np.c_[-z, z]), np.c_[~IS_RIGHT, IS_RIGHT]),
    ],
)
def test_the_boundary_is_where_the_class_changes(output, y):
    def model(x):
        return output(x[:, 0] - 0.3)

    boundary = what_was_learned(model, X[:, :2], y, resolution=30)
    assert (boundary.grid.argmax(axis=-1) == (boundary.ticks[0] > 0.3)).all()
    assert plot_fit(model, X[:, :2], y).axes[0].get_title().endswith("40 of 40 right")


def test_more_inputs_give_a_confusion_matrix_or_predictions_against_targets():
    [axes] = plot_fit(lambda x: x, np.eye(3)[[0, 0, 1, 2, 2]], [0, 1, 1, 2, 2]).axes
    assert axes.images[0].get_array().tolist() == [[1, 0, 0], [1, 1, 0], [0, 0, 2]]
    [axes] = plot_fit(lambda x: x[:, :1], X, X[:, 1]).axes
    close(np.array(axes.collections[0].get_offsets()), X[:, [1, 0]])


def test_indexes_have_nothing_between_them():
    assert plot_fit(nn.Embedding(3, 3, rng=0), [0, 1, 2], [0, 1, 2]).axes[0].images


def test_the_model_is_left_as_it_was():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(3, 1))
    plot_fit(model, X[:, :2], X[:, 2]).canvas.draw()
    assert model[1].training and not model[1].running_mean.data.any()


def test_targets_that_do_not_fit_the_outputs_are_refused():
    with pytest.raises(ValueError, match="class numbers from 0 to 2"):
        plot_fit(lambda x: x, X, np.arange(40))


def test_the_path_of_a_long_run_keeps_its_first_zigzags():
    model, x, y = nn.Linear(1, 1, init=np.zeros), [0, 1, 2, 3], [1, 3, 5, 7]
    sgd = optim.SGD(model.parameters(), 0.23)
    run = cg.fit(model, x, y, loss=nn.mse, optimizer=sgd, epochs=300)
    figure = plot_surface(lambda: nn.mse(model(x), y), model, path=run)
    path = figure.axes[0].lines[0].get_xydata()
    assert (np.sign(path[:30, 0] - 2) == np.tile([-1, 1], 15)).all()
    close(path[-1], [model.w.item(), model.b.item()])
    swapped = plot_surface(lambda b, w: b**2 + w**2, {"b": 0, "w": 0}, path=run)
    close(swapped.axes[0].lines[0].get_xydata(), path[:, ::-1])


def test_the_surface_takes_in_the_lowest_point():
    axes = plot_surface(lambda w: (w[0] - 5) ** 2 + w[1] ** 2, {"w": [0, 0]}).axes[0]
    assert axes.get_xlim()[1] > 5 and axes.get_ylabel() == "w[1]"
    with pytest.raises(ValueError, match="these parameters have 3"):
        plot_surface(lambda w: w.sum(), {"w": np.ones(3)})


def test_values_that_are_not_numbers():
    assert plot_surface(lambda a, b: math.log(a) ** 2 + b**2, {"a": 0.5, "b": 1}).axes
    with pytest.raises(ValueError, match="gives NaN"):
        plot_fit(lambda x: x[:, 0] * np.nan, X, IS_RIGHT)
