import io

import numpy as np
import pandas as pd
import pytest
from helpers import close
from matplotlib import pyplot

import chalkgrad as cg
from chalkgrad import nn, optim
from chalkgrad.train import history, progress

X, Y = np.array([[0.0], [1], [2], [3]]), np.array([[1.0], [3], [5], [7]])
BOTH_MODES = pytest.mark.parametrize("compile", [False, True])


def train(model=None, x=X, y=Y, lr=0.05, **settings):
    model = model or nn.Linear(1, 1, rng=0)
    usual = {"loss": nn.mse, "optimizer": optim.SGD(model.parameters(), lr), "epochs": 5}
    return cg.fit(model, x, y, **(usual | settings))


def test_history_holds_the_start_and_the_end():
    model = nn.Linear(1, 1, rng=0)
    start = nn.mse(model(X), Y).item()
    run = train(model, epochs=1003)
    assert (run.epochs[0], run.epochs[-1], run.loss[0]) == (0, 1003, start)
    assert len(run.epochs) <= history.MAX_INTERVALS + 2
    close(run.weights["w"][-1], [[2]])
    close(run.predictions[-1], model(X).data)
    assert model.w.grad is None


def test_history_of_a_large_model_stays_small(monkeypatch):
    monkeypatch.setattr(history, "MAX_NUMBERS", 10)
    assert list(train(epochs=30, tolerance=0).epochs) == [0, 30]


def test_history_plots_and_displays():
    run = train()
    assert [axes.get_title() for axes in run.plot().axes] == ["loss", "weights", "predictions"]
    pyplot.close("all")
    assert run._repr_png_().startswith(b"\x89PNG")


def test_the_plot_goes_on_given_axes():
    figure, axes = pyplot.subplots()
    for lr in (0.01, 0.05):
        assert train(lr=lr, validation=(X, -Y)).plot(ax=axes, label=f"rate {lr}") is figure
    labels = [line.get_label() for line in axes.lines]
    assert labels == ["rate 0.01", "rate 0.01, validation", "rate 0.05", "rate 0.05, validation"]
    pyplot.close("all")


def test_the_plot_of_a_large_model_has_few_curves_and_many_epochs(monkeypatch):
    monkeypatch.setattr(history, "MAX_NUMBERS", 10)
    model = nn.Sequential(nn.Linear(1, 50, rng=0), nn.Linear(50, 1, rng=0))
    loss, weights, _ = train(model, lr=0.001, epochs=30).plot().axes
    assert len(loss.lines[0].get_xdata()) == 31 and len(weights.lines) == 4
    pyplot.close("all")


def test_a_zigzag_is_a_band_and_no_wave():
    model = nn.Linear(1, 1, bias=False, init=np.ones)  # at rate 1, w flips between 1 and -1
    weights = train(model, [[1]], [[0]], lr=1, epochs=1000).plot().axes[1]
    assert (abs(np.diff(weights.lines[0].get_ydata())) == 2).all()
    pyplot.close("all")


@BOTH_MODES
def test_validation_is_recorded_and_not_trained_on(compile):
    run = train(validation=([4, 5], pd.Series([0, 0])), compile=compile)
    close(run.loss, train().loss)
    predictions = run.weights["w"][:, 0] * [4, 5] + run.weights["b"]
    close(run.validation_loss, np.mean(predictions**2, axis=1))
    assert train().validation_loss is None


def test_batches_bound_the_memory():
    x, sizes = np.ones((30_000, 1)), []
    model = nn.Sequential(lambda x: sizes.append(len(x)) or x, nn.Linear(1, 1))
    run = train(model, x, x, epochs=1, batch_size=256, validation=(x, x))
    assert max(sizes) <= 2_048 and run.predictions.shape == (2, 30_000, 1)


def test_an_optimiser_that_writes_in_place():
    class InPlace(optim.Optimizer):
        def update(self, value, gradient, state):
            gradient += 0.1 * value
            value -= self.lr * gradient
            return value

    a, b = cg.Parameter([1.0, 2.0]), cg.Parameter([10.0, 20.0])
    ((a + b) ** 2).sum().backward()
    InPlace([a, b], 0.1).step()
    close(b.data, [7.7, 15.4])
    model = nn.Linear(1, 1, rng=0)
    assert len(set(train(model, optimizer=InPlace(model.parameters(), 0.1)).weights["w"].flat)) == 6


@pytest.mark.parametrize(
    "spoil", [lambda w: w * 0.01, lambda w: w.T, lambda w: cg.Tensor(w.data, requires_grad=True)]
)
def test_a_weight_that_would_never_train_is_refused(spoil):
    model = nn.Linear(1, 1)
    model.w = spoil(model.w)
    with pytest.raises(TypeError, match="^w is not a Parameter"):
        train(model)


def test_what_forward_keeps_is_no_weight():
    class Keeping(nn.Linear):
        def forward(self, x):
            self.penalty, self.output = self.w**2, super().forward(x)
            return self.output

    model = Keeping(1, 1, rng=0)
    model(X)
    close(train(model).loss, train().loss)


@BOTH_MODES
@pytest.mark.parametrize("epochs", [8, 50])
def test_a_loss_that_is_huge_and_finite_has_diverged(compile, epochs):
    with pytest.raises(FloatingPointError, match="the loss has gone from"):
        train(lr=0.5, epochs=epochs, compile=compile)


def test_data_as_users_hold_it():
    expected = train().loss
    forms = [(X.tolist(), [1, 3, 5, 7]), (range(4), Y), (pd.DataFrame(X), pd.Series(Y[:, 0]))]
    for x, y in forms:
        close(train(x=x, y=y).loss, expected)


def test_batches_run_in_order_and_the_last_may_be_short():
    model = nn.Linear(1, 1, rng=0)
    for rows in (slice(3), slice(3, 4)):
        train(model, X[rows], Y[rows], epochs=1)
    close(train(epochs=1, batch_size=3).weights["w"][-1], model.w.data)


def test_shuffling_follows_the_seed():
    a, b, c = (train(batch_size=1, shuffle=True, rng=seed).loss[-1] for seed in (0, 0, 1))
    assert a == b != c


@BOTH_MODES
def test_tolerance_stops_at_the_first_epoch_below_it(compile):
    run = train(epochs=1e9, tolerance=1e-9, compile=compile)
    assert run.loss[-1] < 1e-9 <= train(epochs=run.epochs[-1] - 1).loss[-1]
    assert list(train(tolerance=1e9, compile=compile).epochs) == [0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"x": [], "y": []}, "empty"),
        ({"x": [[0], [1], [np.nan], [3]]}, "x holds NaN or an infinite value in row 2"),
        ({"y": [1, np.inf, 5, 7]}, "y holds NaN or an infinite value in row 1"),
        ({"x": pd.DataFrame({"a": [1, None, 2, 3]}, dtype="Int64")}, r"row 1|\[1, 0\]"),
        ({"x": pd.DataFrame({"a": list("abcd")})}, "real numbers"),
        ({"y": [1, 2]}, "4 rows and y has 2"),
        ({"x": np.ones((4, 2))}, r"not shape \(4, 2\)"),
        ({"epochs": -1}, "epochs"),
        ({"epochs": 2.5}, "epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"tolerance": float("nan")}, "tolerance"),
        ({"validation": X}, "a pair"),
        ({"validation": (np.ones((4, 2)), Y)}, "the same columns"),
        ({"validation": (X, Y * np.nan)}, "validation's y holds NaN"),
        ({"loss": "mse"}, "nn.mse"),
        ({"loss": lambda o, y: o - y}, "one number"),
        ({"loss": lambda o, y: ((o - y) ** 2).mean(), "y": Y[:, 0]}, "every prediction with every"),
        ({"optimizer": optim.SGD([cg.Parameter(1.0)], 0.1)}, "none of this model's"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_touched(settings, message):
    model = nn.Linear(1, 1, rng=0)
    before = model.w.data.copy()
    with pytest.raises((ValueError, TypeError), match=message):
        train(model, **settings)
    close(model.w.data, before)


@pytest.mark.parametrize("epochs", [10_000, 150])
def test_divergence_is_the_same_in_both_modes(epochs):
    outcomes = []
    for compile in (False, True):
        model = nn.Linear(1, 1, rng=0)
        with pytest.raises(FloatingPointError, match=r"diverged in epoch \d+") as caught:
            train(model, lr=10, epochs=epochs, compile=compile)
        assert np.isfinite(model.w.data).all()
        close(caught.value.history.weights["w"][-1], model.w.data)
        outcomes.append((str(caught.value), model.w.item()))
    assert outcomes[0][0] == outcomes[1][0]
    close(outcomes[0][1], outcomes[1][1])


@BOTH_MODES
def test_divergence_of_plain_descent_names_the_largest_rate(compile):
    # The Hessian is [[7, 3], [3, 2]], whose larger eigenvalue is 8.405.
    with pytest.raises(FloatingPointError, match=r"0\.238"):
        train(lr=1, epochs=100, compile=compile)
    model = nn.Linear(1, 1, rng=0)
    with pytest.raises(FloatingPointError, match="Lower the learning rate"):
        train(model, optimizer=optim.SGD(model.parameters(), 1, momentum=0.5), epochs=100)


@BOTH_MODES
def test_ctrl_c_leaves_the_last_whole_epoch(compile, monkeypatch):
    def interrupt(meter, epoch, loss):
        if epoch >= 3:
            raise KeyboardInterrupt

    model = nn.Linear(1, 1, rng=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr(progress.Progress, "show", interrupt)
        train(model, epochs=100, compile=compile)
    assert caught.value.history.epochs[-1] == 3
    close(model.w.data, train(epochs=3).weights["w"][-1])


def test_ctrl_c_in_the_middle_of_a_step():
    class Interrupted(optim.SGD):
        calls = 0

        def update(self, value, gradient, state):
            self.calls += 1
            if self.calls == 4:  # after w, before b
                raise KeyboardInterrupt
            return super().update(value, gradient, state)

    model = nn.Linear(1, 1, rng=0)
    with pytest.raises(KeyboardInterrupt):
        train(model, optimizer=Interrupted(model.parameters(), 0.05))
    close(model.w.data, train(epochs=1).weights["w"][-1])


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_gets_a_bar(is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    train(epochs=300, progress=False)
    assert not stream.getvalue()
    train(epochs=300)
    assert ("\r" in stream.getvalue()) == is_terminal
    assert ("300/300" if is_terminal else "epoch 300 of 300") in stream.getvalue()
    assert stream.getvalue().count("\n") < 30


def test_it_says_when_it_compiles(capsys):
    for said in (True, False):
        train(lr=0.0123, compile=True)
        assert ("Compiling" in capsys.readouterr().err) == said


def test_the_plot_keeps_a_log_scale_for_the_epochs():
    figure, panels = pyplot.subplots(1, 3, subplot_kw={"xscale": "log"})
    train(epochs=300).plot(panels).canvas.draw()
    assert {axes.get_xscale() for axes in panels} == {"log"} and panels[0].get_xlim()[0] > 0
    pyplot.close("all")


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (nn.binary_cross_entropy, [0, 1, 1, 1]),
        (nn.cross_entropy, [0, 1, 1, 1]),
        (nn.cross_entropy, [[1, 0], [0, 1], [0, 1], [0, 1]]),
    ],
)
def test_accuracy(loss, y):
    weights = [[1.0]] if loss is nn.binary_cross_entropy else [[0.0, 1.0]]
    model = nn.Linear(1, len(weights[0]), init=lambda shape: np.array(weights))
    run = train(model, X - 1.5, y, loss=loss, epochs=0, validation=(1.5 - X, y))
    assert (run.accuracy.tolist(), run.validation_accuracy.tolist()) == ([0.75], [0.25])
    assert train().accuracy is None and train().validation_accuracy is None


def test_a_classifiers_plot_has_accuracy_and_names_every_curve():
    x = np.linspace(-1, 1, 20)[:, None]
    panels = train(x=x, y=x > 0, loss=nn.binary_cross_entropy).plot().axes
    assert [axes.get_title() for axes in panels] == ["loss", "accuracy", "weights"]
    assert all(len(axes.get_legend().texts) == len(axes.lines) for axes in panels)
    pyplot.close("all")


def test_a_callback_sees_each_epoch_and_its_changes_are_recorded():
    model, seen = nn.Linear(1, 1, rng=0), []

    def keep_small(epoch):
        seen.append((epoch, model.training))
        model.w.data = model.w.data.clip(max=0.1)
        model.eval()

    run = train(model, epochs=450, callback=keep_small)
    assert seen == [(epoch, True) for epoch in range(1, 451)] and model.training
    assert run.weights["w"][1:].max() == 0.1


def test_an_error_in_a_callback_keeps_its_epoch():
    model = nn.Linear(1, 1, rng=0)
    with pytest.raises(ZeroDivisionError):
        train(model, callback=lambda epoch: 1 / (3 - epoch))
    close(model.w.data, train(epochs=3).weights["w"][-1])


def test_clipping_takes_huge_gradients_and_refuses_to_do_nothing():
    a, b = cg.Parameter(1.0), cg.Parameter([1.0])
    with pytest.raises(ValueError, match="between loss.backward"):
        optim.clip_grad_norm_([a, b], 1)
    (3e200 * a + 4e200 * b).backward()
    close(optim.clip_grad_norm_([a, b, a], 10) / 1e200, 5)
    close([a.grad, *b.grad], [6, 8])
