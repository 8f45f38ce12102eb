import argparse
import collections
import copy
import dataclasses
import itertools
import logging
import math
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import close
from operations import CASES, function, inputs

import chalkgrad as cg
from chalkgrad import nn, optim
from chalkgrad.train.compiler import epochs

RNG = np.random.default_rng(0)
X, Y, CLASSES = RNG.normal(size=(23, 4)), RNG.uniform(size=(23, 3)), RNG.integers(3, size=23)


class Net(nn.Module):
    def __init__(self, body, *shapes):
        self.body, self.weights = body, list(map(cg.Parameter, inputs(shapes)))

    def forward(self, x):
        return self.body(x, *self.weights)


def mlp(width=5):
    return nn.Sequential(nn.Linear(4, width, rng=0), nn.Tanh(), nn.Linear(width, 3, rng=1))


def agree(model, x=X, y=Y, loss=nn.mse, optimizer=lambda p: optim.SGD(p, 0.05), **settings):
    """Eager then compiled must match compiled then eager, in all that a user can see."""
    runs = []
    for modes in ((False, True), (True, False)):
        twin, rng = copy.deepcopy(model), np.random.default_rng(0)
        made, seen = optimizer(twin.parameters()), []
        for mode in modes:
            run = cg.fit(
                twin, x, y, loss=loss, optimizer=made, epochs=3, compile=mode, rng=rng, **settings
            )
            seen += [run.epochs, run.loss, run.predictions, *run.weights.values()]
            seen += [value for state in made.state for value in state.values()]
        runs.append(seen)
    for a, b in zip(*runs, strict=True):
        close(a, b)


@pytest.fixture
def interpreted(monkeypatch):
    """Runs the generated loops as plain Python, which is quicker than compiling each."""

    def tile(w, out, a, b, sizes):
        rows, columns, inner, width, a_row, a_step = map(int, sizes.split())
        i, j, k = np.ogrid[:rows, :columns, :inner]
        w[(out + width * i + j)[..., 0]] = (
            w[a + a_row * i + a_step * k] * w[b + width * k + j]
        ).sum(-1)

    def compiled(source):
        scope = {"np": np, "erf": math.erf, "tile": tile, "on_stack": lambda n: np.full(n, np.nan)}
        scope["inner"] = lambda function: function
        for o in "cf":
            scope[o + "array"] = lambda w, shape, o=o: w[: np.prod(shape)].reshape(shape, order=o)
        source = source.replace("at_address(memory.ctypes.data)", "memory")
        exec(
            re.sub(r"at_address\(memory.ctypes.data \+ (\d+)\)", r"memory[\1 // 8:]", source), scope
        )
        scope["run"].signatures = ["needs no compiling"]
        return scope["run"]

    monkeypatch.setattr(epochs, "compiled", compiled)


def test_a_classifier_with_adam_shuffling_and_a_short_last_batch():
    agree(
        mlp(37), y=CLASSES, loss=nn.cross_entropy, optimizer=optim.Adam, batch_size=9, shuffle=True
    )


def test_products_large_enough_for_blas():
    model = nn.Sequential(
        nn.Linear(4, 150, rng=0), nn.ReLU(), nn.Linear(150, 100, rng=1), nn.Linear(100, 1, rng=2)
    )
    agree(model, y=Y[:, 0], optimizer=lambda p: optim.SGD(p, 0.01, momentum=0.9))


def test_a_small_network_with_a_product_for_blas(interpreted):
    """It would fit on the stack, where BLAS cannot see it."""
    model = Net(lambda x, w: x @ w, (24, 1))
    agree(model, np.tile(X, 6), Y[:, 0], optimizer=lambda p: optim.SGD(p, 0.001))


def test_every_elementwise_spelling_in_machine_code():
    def body(x, w):
        z, p = x[:, :3] * w, cg.sigmoid(x[:, 1:] * w)
        waves = np.sin(z) + np.cos(z) + np.sinh(p) + np.cosh(p) + np.arctan(z) + np.expm1(p)
        roots = (
            np.sqrt(p) + np.log1p(p) + np.log(p) + p**w + np.logaddexp(z, p) + abs(z) * np.sign(z)
        )
        mask = (z > 0) & ~(p >= 0.9) | (z == 1) | (z != z) | (p < 0.1) | (p <= 0.2)
        chosen = np.where(mask, waves, roots).clip(-3, 3)
        return np.concatenate([chosen[:, [2, 0]], z.max(1, keepdims=True) - z.min()], axis=1)

    agree(Net(body, (3,)))


@pytest.mark.parametrize("start", range(0, len(CASES), 40))
def test_every_operation(interpreted, start):
    for expression, shapes in CASES[start : start + 40]:
        f = function(expression)
        model = Net(lambda x, *w, f=f: x * np.sum(np.sin(f(*w))), *shapes)
        if "cumsum" in expression or "a[a > 1]" in expression or "argmax" in expression:
            with pytest.raises(ValueError, match="compile=True"):
                agree(model, [1.0], [0.5])
        else:
            agree(model, [1.0], [0.5], optimizer=lambda p: optim.SGD(p, 1e-4))


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs_whose_loops_can_be_shared(interpreted, seed):
    steps = [
        lambda a, b: a * b,
        lambda a, b: np.tanh(a + b.T),
        lambda a, b: a - b.mean(0),
        lambda a, b: a * np.sin(b).max(1, keepdims=True),
        lambda a, b: np.sin(a @ b),
        lambda a, b: a[::-1] + b[[0, 0, 2]],
        lambda a, b: np.where(a > b + 0.01, a, 0.5),
        lambda a, b: np.concatenate([a[:, :1], np.ones((3, 1)), b[:, 2:]], axis=1),
        lambda a, b: a.T.reshape(-1)[::-1].reshape(3, 3) * b[1, 1],
        lambda a, b: a * cg.sigmoid(b.sum()).detach(),
    ]
    rng = np.random.default_rng(seed)
    plan = [(steps[rng.integers(len(steps))], *rng.integers(n, size=2)) for n in range(3, 15)]

    def body(x, *weights):
        values = [x[:, :3], *weights]
        for step, i, j in plan:
            values.append(step(values[i], values[j]))
        return np.sin(sum(values[-4:]))

    agree(Net(body, (3, 3), (3, 3)), X[:3], Y[:3], optimizer=lambda p: optim.SGD(p, 0.01, 0.5))


@pytest.mark.parametrize("batch_size", [None, 1, 5, 100])
@pytest.mark.parametrize(
    "loss", [nn.mse, nn.half_mse, nn.half_sse, nn.binary_cross_entropy, nn.cross_entropy]
)
def test_every_loss_and_batch_size(interpreted, loss, batch_size):
    agree(mlp(), y=np.eye(3)[CLASSES], loss=loss, batch_size=batch_size, shuffle=True)


def test_shared_frozen_and_unused_parameters(interpreted):
    model = Net(
        lambda x, a, b, frozen, unused: (x @ a @ a.T)[:, 1:] * b * frozen * b.detach(),
        (4, 4),
        (),
        (),
        (2,),
    )
    agree(model, optimizer=lambda p: optim.Adam([p[0], p[1], p[3]], 0.01), batch_size=10)


def test_an_own_optimiser_and_an_own_operation(interpreted):
    class Lagging(optim.Optimizer):
        def start(self, shape):
            return {"before": np.zeros(shape)}

        def update(self, value, gradient, state):
            before, state["before"] = state["before"], value
            return value - self.lr * np.sign(gradient) + 0.01 * before

    gated = cg.Op("gated", lambda x: 2 * cg.sigmoid(x), [lambda g, out, x: g * out * (1 - out / 2)])
    agree(nn.Sequential(mlp(), gated), optimizer=lambda p: Lagging(p, 0.01))


def test_an_optimiser_that_writes_into_its_state(interpreted):
    class Nesterov(optim.Optimizer):
        def start(self, shape):
            return {"v": np.zeros(shape)}

        def update(self, value, gradient, state):
            before = state["v"]
            state["v"] *= 0.9
            state["v"] -= self.lr * gradient
            return value - 0.9 * before + 1.9 * state["v"]

    agree(mlp(), optimizer=lambda p: Nesterov(p, 0.05))


def test_an_infinite_state_of_the_optimiser_is_no_divergence(interpreted):
    class Cautious(optim.Optimizer):
        def start(self, shape):
            return {"smallest": np.full(shape, np.inf)}

        def update(self, value, gradient, state):
            size = np.where(gradient > 0, gradient, np.inf)
            state["smallest"] = np.minimum(state["smallest"], size)
            return value - self.lr * gradient

    model = mlp()
    runs = [
        cg.fit(m, X, Y, loss=nn.mse, optimizer=Cautious(m.parameters(), 0.1), epochs=2, compile=c)
        for m, c in ((copy.deepcopy(model), False), (model, True))
    ]
    close(runs[0].loss, runs[1].loss)


@pytest.mark.parametrize("target", [lambda y: y & 1, lambda y: y * (y.dtype.kind == "i")])
def test_a_loss_that_needs_integers_is_refused(target):
    with pytest.raises(ValueError, match="compile=True"):
        agree(mlp(), y=CLASSES, loss=lambda p, y: nn.mse(p[:, 0], target(y)))


def test_a_convolutional_network(interpreted):
    features = nn.Conv2d(1, 2, 2, padding=1, rng=0), nn.ReLU(), nn.MaxPool2d(2, 1), nn.Flatten()
    agree(nn.Sequential(*features, nn.Linear(8, 3, rng=0)), X.reshape(-1, 1, 2, 2), batch_size=9)


def test_tolerance_with_shuffling_and_with_much_data(interpreted, monkeypatch):
    agree(mlp(), batch_size=4, shuffle=True, tolerance=0.15)
    monkeypatch.setattr("chalkgrad.train.trainer.MAX_ROWS_AT_ONCE", 1)
    agree(mlp(), batch_size=4, shuffle=True, tolerance=0.15)


@pytest.mark.parametrize("tolerance", [None, 0.2])
def test_a_run_that_ends_inside_a_call_ends_as_an_eager_one(interpreted, monkeypatch, tolerance):
    """The weight falls steadily, and its square root is NaN from about epoch 60."""
    monkeypatch.setattr(epochs, "SECONDS_PER_CALL", 1e3)
    monkeypatch.setattr("chalkgrad.train.history.History.due_after", lambda *_: 1_000)
    outcomes = []
    for compile in (False, True):
        model, rng = Net(lambda x, w: x * w + 0 * np.sqrt(w), ()), np.random.default_rng(0)
        model.weights[0].data = 1.0
        sgd, message = optim.SGD(model.parameters(), 0.003), ""
        settings = {"batch_size": 1, "shuffle": True, "rng": rng, "tolerance": tolerance}
        try:
            run = cg.fit(
                model,
                [1, 2, 3],
                [0, 0, 0],
                loss=lambda p, y: np.mean(p - y),
                optimizer=sgd,
                epochs=1_000,
                compile=compile,
                **settings,
            )
        except FloatingPointError as error:
            run, message = error.history, str(error)
        assert 40 < run.epochs[-1] < 70 and bool(message) == (tolerance is None)
        outcomes.append((message, run.epochs[-1], rng.random(), round(model.weights[0].item(), 9)))
    assert outcomes[0] == outcomes[1]


class Counting(Net):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x) * (1 if self.calls < 100 else 2)


class StartingUp(Net):
    gain = 0.5

    def forward(self, x):
        gain, self.gain = self.gain, 1.0
        return gain * super().forward(x)


class Remembering(Net):
    last = 0.0

    def forward(self, x):
        self.last = (super().forward(x).mean() + self.last).detach()
        return super().forward(x) + self.last


class Delaying(Net):
    last = 0.0

    def forward(self, x):
        before, self.last = self.last, super().forward(x).mean().detach()
        return super().forward(x) + before


class Tracking(Net):
    """It keeps a buffer that the loss never reads."""

    def __init__(self, track, start, buffers=("kept",)):
        super().__init__(linear, (4, 3))
        self.track, self.kept, self.buffers = track, start, buffers

    def forward(self, x):
        z = super().forward(x)
        self.kept = self.track(self.kept, z.mean())
        return z


class Tied(Net):
    def __init__(self, *parts):
        super().__init__(*parts)
        self.view = self.weights[0].T

    def forward(self, x):
        return super().forward(super().forward(x) @ self.view)


def in_place(kept, mean):
    kept += mean.detach()
    return kept


def rarely(draw):
    return Net(lambda x, w: x @ w * (2 if draw() < 1e-9 else 1), (4, 3))


def linear(x, w):
    return x @ w


TICKS, CALLS, SCHEDULE = itertools.count(1), [0], (0.9**n for n in range(99))


@dataclasses.dataclass(slots=True)
class Clock:
    t: int = 0

    def tick(self):
        self.t += 1
        return self.t


def count_in_a_list():
    CALLS[0] += 1
    return CALLS[0]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Net(lambda x, w: x @ w if x.sum() > 0 else -x @ w, (4, 3)), "a branch on a value"),
        (Net(lambda x, w: x @ w / w.data.max(), (4, 3)), r"\.data"),
        (Net(lambda x, w: x @ w * float(x[0, 0]), (4, 3)), r"\.item"),
        (Net(lambda x, w: x @ w * x[np.argmax(x[:, 0]), 0], (4, 3)), "argmax"),
        (Net(lambda x, w: x @ w * np.random.default_rng().random(3), (4, 3)), "random draw"),
        (rarely(lambda: RNG.random()), "RNG changes"),
        (rarely(np.random.default_rng(0).random), "changes"),
        (rarely(np.random.rand), "np.random"),
        (rarely(lambda: next(TICKS)), "TICKS changes"),
        (rarely(lambda: next(SCHEDULE)), "SCHEDULE changes"),
        (rarely(count_in_a_list), "CALLS changes"),
        (rarely(Clock().tick), "t changes"),
        (Counting(linear, (4, 3)), "model.calls changes"),
        (StartingUp(linear, (4, 3)), "other numbers"),
        (Remembering(linear, (4, 3)), "model.last changes"),
        (Delaying(linear, (4, 3)), "earlier call"),
        (Tracking(lambda kept, z: 0.9 * kept + z.detach(), cg.Tensor(0.0)), "kept changes"),
        (Tracking(lambda kept, z: z.detach(), cg.Tensor(0.0)), "kept changes"),
        (Tracking(lambda kept, z: z.detach(), 0.0), "kept changes"),
        (Tracking(lambda kept, z: 1, 0), "kept changes"),
        (Tracking(lambda kept, z: kept + z, np.zeros(1), buffers=()), "model.kept changes"),
        (Tracking(in_place, cg.Tensor([0.0]), buffers=()), "model.kept changes"),
        (Tracking(lambda kept, z: (*kept, 1), (), buffers=()), "model.kept changes"),
        (Tracking(lambda kept, z: not kept, True, buffers=()), "model.kept changes"),
        (Tied(linear, (4, 3)), "from __init__"),
    ],
)
def test_what_a_trace_would_freeze_is_refused(model, cause):
    before, optimizer = model.weights[0].data.copy(), optim.SGD(model.parameters(), 0.1)
    with pytest.raises(ValueError, match=cause):
        cg.fit(model, X, Y, loss=nn.mse, optimizer=optimizer, epochs=1, compile=True)
    close(model.weights[0].data, before)


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(3)])
def test_a_layer_that_changes_in_training_mode_is_refused_by_name(interpreted, layer):
    model = nn.Sequential(mlp(), layer)
    with pytest.raises(ValueError, match=f"{type(layer).__name__} layer '1'"):
        agree(model)
    layer.eval()
    agree(model)


def test_embedding_and_layer_norm(interpreted):
    layers = nn.Embedding(3, 4, rng=0), nn.LayerNorm(4), nn.Dropout(0), nn.Flatten()
    agree(nn.Sequential(*layers, nn.Linear(8, 3, rng=0)), np.c_[CLASSES, CLASSES[::-1]])


def test_the_tolerance_is_tested_in_evaluation_mode(interpreted):
    class Shifted(Net):
        def forward(self, x):
            return super().forward(x) + 0.5 * self.training

    agree(Shifted(linear, (4, 3)), tolerance=3)


def test_a_result_that_forward_only_keeps_is_no_obstacle(interpreted):
    class Keeping(Net):
        def forward(self, x):
            self.output = super().forward(x)
            self.last, self.rows = self.output.detach(), len(x)
            self.cache = getattr(self, "cache", np.ones(3))
            return self.output * self.cache

    model = Keeping(linear, (4, 3))
    agree(model)
    model(X)
    agree(model, batch_size=10)


def test_state_that_only_a_short_batch_changes_is_refused():
    class Sized(Net):
        rows = 10

        def forward(self, x):
            before, self.rows = self.rows, len(x)
            return super().forward(x) / before

    with pytest.raises(ValueError, match="other numbers"):
        agree(Sized(linear, (4, 3)), batch_size=10)


def test_a_mask_made_before_training_stays_fixed(interpreted):
    weights = []
    for compile in (False, True):
        model = Net(lambda x, w: x @ (w * mask), (4, 3))  # noqa: B023
        mask = abs(model.weights[0]) > np.median(model.weights[0].data)
        sgd = optim.SGD(model.parameters(), 0.3)
        cg.fit(model, X, Y, loss=nn.mse, optimizer=sgd, epochs=20, compile=compile)
        weights.append(model.weights[0].data)
    close(*weights)


@pytest.mark.parametrize("method", ["step", "zero_grad"])
def test_an_optimiser_with_its_own_method_is_refused(method):
    def patched(parameters):
        sgd = optim.SGD(parameters, 0.1)
        setattr(sgd, method, lambda: getattr(optim.SGD, method)(sgd))
        return sgd

    own = type("Own", (optim.SGD,), {method: lambda self: getattr(optim.SGD, method)(self)})
    for make in (patched, lambda parameters: own(parameters, 0.1)):
        with pytest.raises(ValueError, match=f"its own {method}"):
            agree(mlp(), optimizer=make)


def test_with_numba_turned_off_the_error_says_so():
    code = "import chalkgrad as cg; cg.models.Forecaster().fit_series(range(9), compile=True)"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, env=environment)
    assert b"NUMBA_DISABLE_JIT has turned off" in result.stderr


def test_without_numba_the_error_gives_the_command():
    code = (
        "import sys; sys.modules['numba'] = None; from chalkgrad import models\n"
        "models.Forecaster().fit_series(range(9), compile=True)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install numba scipy" in result.stderr


@pytest.mark.parametrize("holder", [argparse.Namespace, collections.UserDict, logging.Filter])
def test_a_counter_in_a_librarys_object_is_refused(holder):
    settings = holder()
    settings.step = 0

    def loss(prediction, target):
        settings.step += 1
        return nn.mse(prediction, target) * (1 if settings.step < 99 else 0.1)

    with pytest.raises(ValueError, match="settings.* changes"):
        agree(mlp(), loss=loss)


def written(target, mask):
    target[mask] = 0.8
    return target


@pytest.mark.parametrize(
    "target",
    [
        lambda p, y: written(y.copy(), y == 2),
        lambda p, y: written(np.zeros_like(y), y == 2),
        lambda p, y: written(y + 0, p[:, 0] > 99),
        lambda p, y: np.where(y == 2, 0.8, y).astype(y.dtype),
    ],
)
def test_whole_numbers_are_refused_if_floats_would_act_otherwise(target):
    """The first batch has no 2 to show it."""
    with pytest.raises(ValueError, match="compile=True"):
        agree(
            mlp(), y=np.sort(CLASSES), loss=lambda p, y: nn.mse(p[:, 0], target(p, y)), batch_size=4
        )


def with_callback(act, compile):
    model, seen = Net(lambda x, w: x @ w * model.gain + model.shift, (4, 3)), []
    model.gain, model.shift = 1.0, np.arange(3.0)
    sgd = optim.SGD(model.parameters(), 0.05, 0.5, weight_decay=0.1)

    def callback(epoch):
        seen.append(model.weights[0].grad)
        act(model, sgd, epoch)

    settings = {"epochs": 4, "batch_size": 9, "callback": callback, "compile": compile}
    return cg.fit(model, X, Y, loss=nn.mse, optimizer=sgd, **settings).loss, np.array(seen)


@pytest.mark.parametrize(
    "act",
    [
        lambda model, sgd, epoch: setattr(sgd, "lr", 0.1 / epoch),
        lambda model, sgd, epoch: model.weights[0].assign(model.weights[0].data.clip(0, 1)),
        lambda model, sgd, epoch: sgd.state[0]["velocity"].fill(0),
    ],
)
def test_the_compiled_loop_follows_a_callback(interpreted, act):
    for eager, compiled in zip(with_callback(act, False), with_callback(act, True)):
        close(compiled, eager)


@pytest.mark.parametrize(
    ("act", "name"),
    [
        (lambda model, sgd, epoch: setattr(sgd, "momentum", 0.9), "optimizer.momentum"),
        (lambda model, sgd, epoch: setattr(model, "gain", 1 + (epoch == 3)), "model.gain"),
        (lambda model, sgd, epoch: setattr(model, "body", linear), "model.body"),
        (lambda model, sgd, epoch: model.shift.__imul__(2), "model.shift"),
    ],
)
def test_what_a_callback_cannot_change_is_refused_by_name(interpreted, act, name):
    with pytest.raises(ValueError, match=f"the callback changed {name}"):
        with_callback(act, True)
