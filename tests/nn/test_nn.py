from collections import deque
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import close

import chalkgrad as cg
from chalkgrad import models, nn, optim


def test_stored_keys_and_shapes():
    """Users' files depend on these."""

    def shapes(model):
        return {key: value.shape for key, value in model.state_dict().items()}

    assert shapes(models.SigmoidNeuron()) == {"w": (3, 1)}
    assert shapes(models.Forecaster()) == {
        **{"hidden.w": (5, 4), "hidden.b": (4,), "output.w": (4, 1), "output.b": (1,)},
        **{"low": (), "high": (), "largest_change": ()},
    }
    stack = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1, bias=False))
    assert shapes(stack) == {"0.w": (2, 3), "0.b": (3,), "2.w": (3, 1)}


def test_parameters_are_found_in_lists_and_dicts_and_counted_once():
    model, shared = nn.Module(), nn.Linear(1, 1, bias=False)
    model.layers, model.extra, model.itself = [shared, shared], {"k": cg.Parameter(1.0)}, model
    assert [name for name, _ in model.named_parameters()] == ["layers.0.w", "extra.k"]


def test_state_goes_through_a_file(tmp_path):
    model, twin, series = models.Forecaster(rng=0), models.Forecaster(rng=1), np.arange(20.0)
    model.fit_series(series, epochs=2)
    np.savez(tmp_path / "model.npz", **model.state_dict())
    twin.load_state_dict(np.load(tmp_path / "model.npz"))
    close(twin.forecast(series, 3), model.forecast(series, 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"b": [1, 2]}, "shape"), ({"c": 1}, "no place"), ({"b": [np.nan]}, "NaN")],
)
def test_a_bad_state_changes_nothing(change, message):
    model = nn.Linear(1, 1, rng=0)
    before = model.state_dict()
    with pytest.raises(ValueError, match=message):
        model.load_state_dict({"w": [[5]], "b": [5]} | change)
    close(model.w.data, before["w"])


@pytest.mark.parametrize(
    "value",
    [
        np.array([1, 0]),
        np.array([2**60 + 1]),
        np.array([True]),
        np.float32([0.1]),
        3,
        0.5,
        "tanh",
        (1, 2),
    ],
    ids=repr,
)
def test_a_buffer_keeps_its_type(value):
    model = nn.Module()
    model.buffers, model.kept = ("kept",), value
    model.load_state_dict(model.state_dict())
    assert repr(model.kept) == repr(value)


@pytest.mark.parametrize(
    ("init", "variance"),
    [
        (None, 1 / 600),
        ("xavier", 2 / 300),
        ("he", 2 / 200),
        (np.zeros, 0),
        (lambda shape, rng: rng.normal(0, 3, shape), 9),
    ],
)
def test_starting_weights(init, variance):
    layer, twin = (nn.Linear(200, 100, rng=0, init=init) for _ in range(2))
    close(layer.w.data.var(), variance, rtol=0.03)
    close(layer.w.data, twin.w.data)
    assert layer.b.data.any() == (init is None)


def test_the_default_start_is_uniform():
    rng, layer = np.random.default_rng(0), nn.Linear(4, 2, rng=0)
    close(layer.w.data, rng.uniform(-0.5, 0.5, (4, 2)))
    close(layer.b.data, rng.uniform(-0.5, 0.5, 2))


def test_input_as_users_hold_it():
    model, x = nn.Linear(2, 1, rng=0), [[1, 2], [3, 4]]
    for form in (x, np.array(x), pd.DataFrame(x), np.float32(x), cg.Tensor(x)):
        close(model(form).data, np.array(x) @ model.w.data + model.b.data)
    assert nn.Linear(1, 3)([1, 2]).shape == (2, 3)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (nn.mse, 2.5),
        (nn.half_mse, 1.25),
        (nn.half_sse, 2.5),
        (nn.binary_cross_entropy, (np.log(1 + np.e) + np.log(1 + np.exp(-3))) / 2),
    ],
)
def test_a_flat_and_a_column_target_are_the_same(loss, expected):
    for prediction in ([1.0, 3.0], [[1.0], [3.0]]):
        for target in ([0, 1], [[0], [1]], pd.Series([0, 1]), [False, True]):
            close(loss(cg.Parameter(prediction), target).item(), expected)
    with pytest.raises(ValueError, match=r"\(2, 1\) and the target \(1, 2\)"):
        loss(cg.Parameter([[1.0], [3.0]]), [[0, 1]])


def test_cross_entropy_takes_classes_or_rows():
    logits = cg.Parameter(np.log([[1.0, 3.0], [1.0, 1.0]]))
    for target in ([1, 0], [[1], [0]], [1.0, 0.0], [[0, 1], [1, 0]]):
        close(nn.cross_entropy(logits, target).item(), -(np.log(0.75) + np.log(0.5)) / 2)
    for target in ([0, 2], [0, -1], [0, 0.5], [[1, 0], [1, 1]]):
        with pytest.raises(ValueError, match="row 1"):
            nn.cross_entropy(logits, target)


def test_cross_entropy_with_a_class_ruled_out():
    value, gradient = cg.value_and_grad(lambda z: nn.cross_entropy(z, 0))([0.0, 0.0, -np.inf])
    close([value, *gradient], [np.log(2), -0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda p: optim.SGD(p, 0.1), 0.64),
        (lambda p: optim.SGD(p, 0.1, momentum=0.5), 0.54),
        (lambda p: optim.Adam(p, 0.1), 0.800412228),
    ],
)
def test_two_steps_down_a_parabola(make, expected):
    w, unused = cg.Parameter(1.0), cg.Parameter(1.0)
    optimizer = make([w, unused, w])
    for _ in range(2):
        optimizer.zero_grad()
        (w**2).backward()
        optimizer.step()
    close([w.data, unused.data], [expected, 1], rtol=1e-8)


@pytest.mark.parametrize(
    "make",
    [
        lambda p: optim.SGD(p, -1),
        lambda p: optim.SGD(p, float("nan")),
        lambda p: optim.SGD(p, 0.1, momentum=1),
        lambda p: optim.SGD([], 0.1),
        lambda p: optim.SGD([np.ones(2)], 0.1),
        lambda p: optim.SGD(p, 0.1).step(),
        lambda p: nn.Linear(0, 2),
        lambda p: nn.Linear(2, 2, init="glorot"),
        lambda p: nn.Linear(2, 2, init=lambda shape: np.ones(3)),
        lambda p: nn.Sequential(nn.ReLU),
    ],
)
def test_nonsense_is_refused(make):
    with pytest.raises((ValueError, TypeError)):
        make([cg.Parameter(1.0)])


def test_common_slips_are_named():
    with pytest.raises(ValueError, match=r"Linear\(3, 4\) takes rows of 3 numbers"):
        nn.Linear(3, 4)([[1, 2]])
    with pytest.raises(TypeError, match="np.load"):
        nn.Linear(3, 4).load_state_dict("weights.npz")
    with pytest.raises(TypeError, match="takes g, out"):
        cg.Op("double", lambda x: 2 * x, [lambda g, x: 2 * g])


def test_a_slice_of_a_sequential_shares_its_layers():
    model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1)).eval()
    close(model[2:](model[:-1]([[1, 2]])).data, model([[1, 2]]).data)
    assert model[::2].parameters() == model.parameters() and not model[1:].training


class Dense:  # a layer, but its author has left out (nn.Module)
    def __init__(self, w):
        self.weights = [w]

    def __call__(self, x):
        return x * self.weights[0]


LOOSE = cg.Parameter(1.0)


def residual(layer):
    return lambda x: x + layer(x)


@pytest.mark.parametrize(
    "hold",
    [
        lambda w: np.array([w, w]),
        lambda w: deque([w]),
        lambda w: {w},
        lambda w: SimpleNamespace(w=w),
        Dense,
        lambda w: Dense(w).__call__,
        lambda w: partial(np.multiply, w),
        lambda w: lambda x: x * w,
        lambda w: lambda x, w=w: x * w,
        lambda w: lambda x, *, w=w: x * w,
        lambda w: SimpleNamespace(layer=nn.Linear(1, 1)),
        lambda w: deque([nn.Sequential(nn.Linear(1, 1))]),
        lambda w: nn.Linear(1, 1).forward,
        lambda w: residual(nn.Linear(1, 1)),
        lambda w: residual(nn.Dropout()),
        lambda w: partial(lambda x, f: f(x), f=Dense(w)),
        lambda w: (lambda f: lambda x: x + f(x))(Dense(w)),
        lambda w: lambda x: x * LOOSE,
        lambda w: lambda x: sum(row * LOOSE for row in x),
    ],
)
def test_a_parameter_that_would_not_be_found_is_refused(hold):
    model, w = nn.Linear(1, 1), cg.Parameter(2.0)
    model.extra = [hold(w)]
    for method in (model.parameters, model.state_dict):
        with pytest.raises(TypeError, match="never be trained"):
            method()


def test_a_function_may_use_own_and_fixed_parts():
    model, fixed, other = nn.Linear(1, 1), nn.Linear(1, 1, bias=False), nn.Linear(1, 1)
    w, fixed.w.requires_grad = model.w, False
    model.extra = [lambda x: fixed(x @ w) * x.LOOSE, residual(nn.Tanh())]
    model.optimizer, model.table = optim.SGD(other.parameters(), 0.1), pd.DataFrame({"a": ["b"]})
    assert list(model.state_dict()) == ["w", "b"]
    model.part = nn.Sequential(nn.Linear(1, 1), model.forward)
    assert len(model.parameters()) == 4 and len(model.part.parameters()) == 2


def test_fit_refuses_a_parameter_that_only_a_global_holds():
    gain = cg.Parameter(2.0)

    class Model(nn.Module):
        def __init__(self):
            self.line = nn.Linear(1, 1)

        def forward(self, x):
            return gain * self.line(x)

    sgd = cg.optim.SGD((model := Model()).parameters(), 0.1)
    with pytest.raises(TypeError, match="never be trained"):
        cg.fit(model, [0, 1], [1, 3], loss=nn.mse, optimizer=sgd, epochs=1)


@pytest.mark.parametrize(
    ("loss", "activation"),
    [
        (nn.binary_cross_entropy, nn.Sigmoid()),
        (nn.binary_cross_entropy, lambda z: cg.sigmoid(z).T.reshape(1, 2)[:, ::-1]),
        (nn.binary_cross_entropy, lambda z: cg.sigmoid(z).clip(1e-7, 1 - 1e-7)),
        (nn.binary_cross_entropy, cg.softmax),
        (nn.cross_entropy, cg.softmax),
    ],
)
def test_probabilities_in_place_of_logits_are_refused(loss, activation):
    with pytest.raises(ValueError, match="already probabilities"):
        loss(activation(cg.Parameter([[8.0, -8.0]])), [[1, 0]])


def test_logits_may_be_made_with_a_sigmoid():
    z = cg.Parameter([[1.0, -1.0]])
    close(nn.cross_entropy(cg.log_softmax(z), [0]).item(), nn.cross_entropy(z, [0]).item())
    swish = nn.binary_cross_entropy(z * cg.sigmoid(z), [[1, 0]])
    close(nn.binary_cross_entropy(z / (1 + np.exp(-z)), [[1, 0]]).item(), swish.item())
