"""A constant is named after a variable only where equal numbers are no likely coincidence."""

import numpy as np
import pytest

import chalkgrad as cg
from chalkgrad import nn
from chalkgrad.record import record_of

W0 = [[0.1, 0.2], [0.3, -0.4]]


def shown(loss, **params):
    return str(cg.explain(loss, params or None, detail="formulas"))


def test_the_transpose_of_a_symmetric_matrix_is_still_a_transpose():
    A = np.array([[1.0, 2.0], [2.0, 1.0]])
    assert "= Aᵀ @ W" in shown(lambda W: np.sum(A.T @ W @ A), W=W0)
    assert "= Aᵀ @ W" in shown(np.sum((A.T @ cg.Parameter(W0, "W")) ** 2))


@pytest.mark.parametrize("dtype", [int, float])
def test_equal_arrays_are_not_taken_for_each_other(dtype):
    X = np.array([[1, 2], [0, 3]], dtype)
    Y = X.copy()

    def loss(W):
        return np.sum((X @ W - Y) ** 2)

    for text in (shown(loss, W=W0), shown(loss(cg.Parameter(W0, "W")))):
        assert "- X" not in text and "Y @" not in text


def test_zeros_and_ones_are_not_rows_of_the_xor_table():
    X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])

    def loss(w):
        z = X[3] @ w
        return np.sum((z * np.ones(2) + np.zeros(2)) ** 2)

    text = shown(loss, w=[1.0, 2.0])
    assert "z = X[3] @ w" in text and "Σ((z · ones(2) + zeros(2))²)" in text
    assert "Σ((z · c2 + c1)²)" in shown(loss(cg.Parameter([1.0, 2.0])).named("loss")).replace(
        "t2", "z"
    )


def test_the_complement_of_the_targets_is_not_another_array_that_equals_it():
    y, agree = np.array([0, 1, 1, 0]), np.array([1, 0, 0, 1])  # noqa: F841
    assert "agree" not in shown(np.sum((1 - y) * cg.Parameter([1.0, 2, 3, 4])))


def test_a_mask_is_not_taken_for_the_targets():
    y = np.array([1.0, 0.0, 1.0])

    def loss(z):
        h = z * (z > 0).astype(float)
        return np.sum((h - y) ** 2)

    text = shown(loss, z=[2.0, -1.0, 3.0])
    assert "h = z ⊙ (z > 0)" in text and "(h - y)²" in text


@pytest.mark.parametrize("hold", [list, np.array, np.float64])
def test_xor_data_keeps_its_names(hold):
    X, y = hold([[0, 0], [0, 1], [1, 0], [1, 1]]), hold([0, 1, 1, 0])
    inputs, column = X, np.reshape(y, (4, 1)) if hold is not list else y  # noqa: F841
    text = shown(nn.mse(nn.Linear(2, 1, rng=0)(X), y))
    assert "c1" not in text


def test_a_loop_numbers_its_data_as_it_does_its_values():
    rows = np.array([[1.0, 2.0], [3.0, 5.0]])

    def loss(w):
        total = 0
        for x in rows:
            z = x @ w
            total = total + z**2
        return total

    text = shown(loss, w=[1.0, 2.0])
    assert "z₁ = x₁ @ w" in text and "z₂ = x₂ @ w" in text


def test_a_number_is_not_named_after_an_equal_one_nearby():
    low, floor = 0.25, 0.0

    def written(W):
        h = W * 2
        h[0] = 0
        return np.sum(h * floor)

    assert shown(written, W=W0).partition("Backward")[0].count("floor") == 1
    assert "low" not in shown(lambda W: np.sum(np.clip(W, 0.25, low)), W=W0)


def test_a_position_that_a_loop_computes_is_its_number():
    X, k = np.arange(6.0).reshape(3, 2), 2

    def loss(w):
        total = 0
        for t in (1, 2):
            total = total + (X[t - 1] @ w) * (X[k] @ w)
        return total

    text = shown(loss, w=[1.0, 2.0])
    assert "X[0] @ w" in text and "X[1] @ w" in text and "X[k] @ w" in text


def test_an_attribute_may_be_called_as_one_of_an_array_is():
    class Softened:
        def __init__(self):
            self.W, self.T, self.size = np.array(W0), 2.0, 3

        def loss(self):
            return np.sum(np.exp(self.W / self.T)) * self.size

    model = Softened()
    text = str(cg.derive(model.loss, model))
    assert "exp(W / T)" in text and "size" in text


def test_nothing_of_the_learners_runs_again_for_a_constant():
    calls = []

    class Settings:
        @property
        def scale(self):
            calls.append("scale")
            return 2.0

    def shift():
        calls.append("shift")
        return 3.0

    settings = Settings()
    record = record_of(lambda W: np.sum(W * settings.scale + shift()), {"W": W0})
    calls.clear()
    assert "W · 2 + 3" in shown(record) and not calls
