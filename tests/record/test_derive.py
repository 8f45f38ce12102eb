"""Closed formulas, constants by their names, and one step for one idea."""

import functools
import math

import graphs
import numpy as np
import pytest
import scipy.special
from helpers import close

import chalkgrad as cg
from chalkgrad import nn
from chalkgrad.record import Record, python_formula, record_of

X, W, Y = graphs.normal(0, X=(5, 3), W=(3, 2), Y=(5, 2)).values()
y, labels = np.array([1, 0, 0, 1, 1]), np.array([0, 1, 1, 0, 1])
reg, d, lam = 0.001, 3, 0.5


def steps(loss, params=None, **options):
    return str(cg.explain(loss, params, detail="formulas", **options))


def logistic(w):
    p = 1 / (1 + np.exp(-X @ w))
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


def logistic_by_rows(w):
    A, Y, m = cg.sigmoid(w @ X.T), y[None], len(X)
    return np.squeeze(-(np.dot(Y, np.log(A).T) + np.dot(1 - Y, np.log(1 - A).T)) / m)


def classifier(W):
    N = X.shape[0]
    exp_scores = np.exp(X @ W)
    probs = exp_scores / np.sum(exp_scores, axis=1, keepdims=True)
    return np.sum(-np.log(probs[range(N), labels])) / N + 0.5 * reg * np.sum(W * W)


def softmax(z):
    e = np.exp(z - z.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    return p


def batch_norm(x, gamma=W[:, 0]):
    std = np.sqrt(x.var(axis=0) + 1e-5)
    xhat = (x - x.mean(axis=0)) / std
    return gamma * xhat


@pytest.mark.parametrize(
    ("f", "at", "formula"),
    [
        (lambda x: np.sin(x**2), 0.5, "2 · x · cos(x²)"),
        (lambda w: np.linalg.norm(X @ w - y) ** 2, W[:, 0], "2 · Xᵀ @ (X @ w - y)"),
        (lambda w: lam * w @ w / np.sqrt(d), W[:, 0], "2 · λ · w / √d"),
        (lambda w: np.sum(w**d), W, "d · w^(d - 1)"),
        (lambda W: np.trace(X[:2] @ W), W, "X[:2]ᵀ"),
        (logistic, W[:, 0], "Xᵀ @ (p - y) / N"),
        (logistic_by_rows, W.T[:1], "(A - Y) @ X / m"),
        (classifier, W, "Xᵀ @ (probs - one_hot(labels)) / N + reg · W"),
        (softmax, X, "p ⊙ (dout - Σ_columns(dout ⊙ p))"),
        (batch_norm, X, "γ ⊙ (dout - mean_rows(dout ⊙ x̂) ⊙ x̂ - mean_rows(dout)) / std"),
        (lambda k: np.correlate(X[:, 0], k), W[0], "correlate(X[:, 0], dout)"),
        (lambda x: np.correlate(x, W[0]), X[:, 0], "convolve(dout, W[0])"),
        (lambda x: np.var(x), y / 2, "2 · (x - mean(x)) / N"),
        (lambda x: 2 * cg.sigmoid(x), 0.5, "2 · σ(x) · (1 - σ(x))"),
        (lambda x: math.erf(x), 0.5, "2 · exp(-x²) / √π"),
    ],
)
def test_textbook_formulas(f, at, formula):
    key = f.__code__.co_varnames[0]
    assert str(cg.derive(f, {key: at})[key]).splitlines()[0].split(" = ")[1] == formula


def test_a_derivation_says_what_it_assumes():
    hot = np.eye(2)[labels]
    text = str(cg.derive(lambda W: nn.cross_entropy(X @ W, hot), {"W": W}))
    assert "(softmax(X @ W) - hot) / N" in text and "Σ_columns(hot) = 1" in text
    assert "N = len(X)" in text and "`if`" not in text
    assert "`if`" in str(cg.derive(lambda x: x**2 if x > 0 else -x, {"x": 1.0}))
    assert "shapes" in str(cg.derive(lambda x: np.tile(x, 2), {"x": y / 2}))


def test_a_recurrence_is_derived_a_time_step_at_a_time():
    loss, params = graphs.recurrence()
    derivation = cg.derive(loss, params, notation="d")
    assert "db = dz₁ + dz₂ + dz₃ + dz₄ + dz₅" in str(derivation)
    assert "dz₄ = (Wy @ dout₄ + Wh @ dz₅) ⊙ (1 - h₄²)" in str(derivation["Wh"])
    assert r"\mathrm{d}z" in derivation.latex()


def test_python_uses_no_variable_that_was_set_again():
    def loss(x):
        x = np.tanh(x)
        h = x * x
        h = np.sin(h)
        return np.sum(h * x)

    code = cg.derive(loss, {"x": W})["x"].python
    close(eval(code, {"np": np, "x": X, "h": np.sin(np.tanh(X) ** 2)}), cg.grad(loss)(X))


def test_python_writes_out_the_constants_of_a_helper():
    def inner(W):
        scale = 1 / np.sqrt(d)
        h = np.tanh(X @ W * scale)
        return h @ W.T

    def loss(W):
        return np.sum(inner(W) ** 2)

    code = cg.derive(loss, {"W": W})["W"].python
    close(eval(code, {"np": np, "X": X, "W": W, "d": d}), cg.grad(loss)(W))


def test_python_takes_no_length_from_the_array_that_it_is_for():
    def loss(W):
        return np.sum(np.sin(np.pad(W, 1, constant_values=3)))

    code = cg.derive(loss, {"W": W})["W"].python
    close(eval(code, {"np": np, "W": 2 * W}), cg.grad(loss)(2 * W))


def test_a_report_gets_no_formula_that_is_too_deep_to_write_out():
    w = cg.Parameter(0.5)
    loss = w * functools.reduce(lambda h, _: np.sin(h), range(1000), cg.Parameter(0.3))
    assert python_formula(record_of(loss), w.node, {}, []) is None


def test_a_formula_leaves_nothing_out():
    text = steps(lambda W: np.sum(W / np.linalg.norm(W, axis=1, keepdims=True)), {"W": W})
    assert "norm(W, axis=1, keepdims=True)" in text
    assert "one_hot" not in steps(lambda W: np.sum(np.eye(2, k=1)[labels] * (X @ W)), {"W": W})
    assert "arange(3).sum()" in steps(lambda W: np.sum(np.arange(3).sum() * W), {"W": W})


def test_targets_that_were_computed_from_data_cancel_too():
    columns = cg.Tensor(np.eye(2)[labels].T)

    def loss(W):
        T, p = columns.T, cg.softmax(X @ W)
        return -np.sum(T * np.log(p))

    assert "dz = p - T" in cg.to_source(loss, {"W": W})


@pytest.mark.parametrize("axis", [0, 1, None])
def test_the_formula_for_a_repeat_holds_at_another_size(axis):
    def loss(x):
        return np.sum(np.sin(np.repeat(x, 2, axis)))

    code = cg.derive(loss, {"x": X})["x"].python
    close(eval(code, {"np": np, "x": X[:4]}), cg.grad(loss)(X[:4]))


def test_a_layer_has_an_upstream_gradient():
    layer, params = lambda x, W: np.tanh(x @ W), {"x": X, "W": W}
    assert "= dout ⊙ (1 - out²)" in str(cg.explain(layer, params))
    assert "dout" in cg.draw(layer, params).svg()
    with pytest.raises(ValueError, match="needs a loss"):
        cg.explain(layer, params, lr=0.1)


def test_a_convolution_is_a_correlation_and_a_full_convolution():
    first, second = nn.Conv2d(1, 2, 3, padding=1, rng=0), nn.Conv2d(2, 2, 2, rng=1)
    model = nn.Sequential(first, nn.MaxPool2d(2), second, nn.Flatten())
    images = graphs.normal(0, x=(5, 1, 4, 4))["x"]
    text = steps(nn.cross_entropy(model(images), labels), notation="d")
    for line in ("dW₁ = correlate2d(images, dz₁, padding=1)", "dpooled = full_conv2d(dz₂, W₂)"):
        assert line in text
    assert "cross_entropy(flat, labels)" in text and "unpool2d(dpooled, z₁, size=2)" in text


def gelu(v):
    half = v / 2
    return half * (1 + scipy.special.erf(v / np.sqrt(2)))


def stable_sigmoid(z):
    top, powers = np.ones_like(z), np.exp(-np.abs(z))
    top[z < 0] = powers[z < 0]
    return top / (1 + powers)


def test_a_helper_is_one_step_unless_it_is_opened():
    def loss(W):
        h = gelu(X @ W)
        p = stable_sigmoid(h)
        return np.sum(p**2)

    text = steps(loss, {"W": W})
    assert "h = gelu(z)" in text and "∂loss/∂h ⊙ gelu′(z)" in text
    assert "p = stable_sigmoid(h)" in text
    assert "half = " in steps(loss, {"W": W}, open=gelu) and "half" not in text
    assert "powers = " in steps(loss, {"W": W}, open=True)
    close(record_of(loss, {"W": W}).find("W")[0].gradient, cg.grad(loss)(W))


def test_a_constant_that_could_differ_makes_no_activation():
    slope = 0

    def loss(z):
        return np.sum(np.maximum(z, slope) ** 2)

    assert "maximum(z, slope)" in steps(loss, {"z": X})


def test_a_constant_does_not_take_the_name_of_an_equal_array():
    w = cg.Parameter([0.3, 0.4, 0.1])
    signs = np.sign(X @ w.data)  # noqa: F841
    assert "signs" not in steps(np.sum((X @ w) * np.sign((X @ w).data)))


def test_a_run_that_is_kept_without_its_watch_keeps_its_names():
    record = record_of(logistic, {"w": W[:, 0]})
    run = record.run
    kept = run._replace(variables=[*run.variables, *record.named_constants()])
    text = steps(Record(kept._replace(watch=run.watch.without_values())))
    assert "(p - y) / N" in text


def test_an_axis_that_was_added_to_data_is_shown():
    assert "y[:, None] ⊙" in steps(lambda W: np.sum(y[:, None] * (X @ W) ** 2), {"W": W})


def test_an_activation_at_two_places_has_two_names():
    relu = nn.ReLU()
    model = nn.Sequential(nn.Linear(3, 3, rng=0), relu, nn.Linear(3, 3, rng=1), relu)
    text = steps(np.sum(model(X)))
    assert "h₁ = relu(z₁)" in text and "h₂ = relu(z₂)" in text


def test_names_that_look_alike_stay_apart():
    latex = cg.explain(lambda w1, w_1: w1 * w_1**2, {"w1": 0.3, "w_1": 0.5}).latex()
    assert r"\mathtt{w\_1}" in latex
    text = str(cg.derive(lambda lam, lambd: lam * lambd**2, {"lam": 1.0, "lambd": 2.0}))
    assert "∂loss/∂λ = λ₁²" in text


def test_a_long_derivation_is_typeset_in_parts():
    parts = cg.explain(*graphs.scalar_network())._repr_latex_().split(r"\end{align*}")
    assert len(parts) > 2 and max(map(len, parts)) < 5120
