"""A formula comes from the graph's structure, so it holds at points that it was not made from."""

import re
from functools import partial

import numpy as np
import pytest
from helpers import close

import chalkgrad as cg
from chalkgrad import nn
from chalkgrad.record import python_formula, record_of

ROWS = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.5], [-0.75, 1.0, 0.5]])
HOT = np.eye(3)[[0, 2, 1]]


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z, axis=-1):
    e = np.exp(z - np.max(z, axis=axis, keepdims=True))
    return e / np.sum(e, axis=axis, keepdims=True)


def shown(loss, **params):
    return str(cg.explain(loss, params, detail="formulas"))


@pytest.mark.parametrize(
    ("step", "formula"),
    [
        ("1 / (1.0 + np.e ** -a)", "σ(a)"),
        ("np.exp(a) / (np.exp(a) + 1)", "σ(a)"),
        ("np.where(a >= 0, 1 / (1 + np.exp(-a)), np.exp(a) / (1 + np.exp(a)))", "σ(a)"),
        ("(np.exp(a) - np.exp(-a)) / (np.exp(a) + np.exp(-a))", "tanh(a)"),
        ("(a > 0) * a", "relu(a)"),
        ("np.maximum(0, a)", "relu(a)"),
        ("softmax(a)", "softmax(a)"),
        ("np.exp(a) / np.exp(a).sum(axis=1)[:, None]", "softmax(a)"),
        ("np.exp(a) / np.exp(a).sum(axis=1).reshape(-1, 1)", "softmax(a)"),
        ("np.exp(a) / np.exp(a).sum(axis=0)", "softmax(a, axis=0)"),
        ("np.exp(a) / np.exp(a).sum(axis=1)", "exp(a) / sum(exp(a), axis=1)"),
        ("np.where(a > 1, a, 0.1 * a)", "where(a > 1, a, 0.1 · a)"),
        ("np.where(a > 0.1, a, 0)", "where(a > 0.1, a, 0)"),
        ("np.dot(ROWS, a)  # np.einsum('ij,jk', ROWS, a)", "ROWS @ a"),
    ],
)
def test_an_activation_is_known_by_its_steps(step, formula):
    scope = dict(globals())
    exec(f"def loss(a):\n h = {step}\n return np.sum(h**2)", scope)
    assert f"  h = {formula}" in shown(scope["loss"], a=ROWS - 0.125)


def test_data_is_never_printed_as_a_comparison():
    z = np.array([[1.0, 2.0], [-1.0, -0.5], [2.0, 0.3]]) @ cg.Parameter([0.5, 0.25])
    for target in ([1, 0, 1], [0, 1, 0]):
        assert not re.search("[<>≤≥]", str(cg.explain(nn.mse(cg.sigmoid(z), target))))


def test_a_named_step_of_a_softmax_stays_and_the_gradient_is_still_p_minus_y():
    y = np.array([0, 2, 1])

    def loss(z):
        powers = np.exp(z - z.max(axis=1, keepdims=True))
        p = powers / powers.sum(axis=1, keepdims=True)
        return -np.mean(np.log(p[range(3), y]))

    assert "∂loss/∂powers = " in shown(loss, z=ROWS) and "(p - one_hot(y)) / N" in shown(
        loss, z=ROWS
    )


def test_a_named_product_in_a_sum_stays():
    def neuron(w, x):
        product = w * x
        return product + 1

    assert "∂loss/∂product₂" in shown(lambda w: neuron(w, neuron(w, 2)) ** 2, w=1.0)


def test_the_variables_of_forward_keep_their_names_and_the_model_is_left_alone(capsys):
    class Attention(nn.Module):
        def __init__(self):
            self.Wq, self.Wk = cg.Parameter(ROWS), cg.Parameter(HOT)
            self.dropout, self.runs = nn.Dropout(0.5, rng=0), 0

        def forward(self, x):
            print("running")
            self.runs += 1
            Q, K = x @ self.Wq, x @ self.Wk
            weights = softmax(Q @ K.T)
            x += self.dropout(weights)
            return x

    model, twin, given = Attention(), Attention(), cg.Tensor(ROWS)
    loss, _ = np.sum(model(given) ** 2), twin(ROWS)
    after, _ = given.data.copy(), capsys.readouterr()
    text = str(cg.explain(loss, detail="formulas"))
    assert "Q = ROWS @ Wq" in text and "weights = softmax(" in text
    assert model.runs == 1 and not capsys.readouterr().out
    close(given.data, after)
    close(model(ROWS).data, twin(ROWS).data)


def test_a_derivation_reads_as_on_a_blackboard():
    X, Y = np.ones((64, 16)), np.zeros((64, 2))

    def loss(W, b):
        Z = X @ W + b
        Y_hat = sigmoid(Z)
        L = np.sum((Y_hat - Y) ** 2) / 2
        return L

    explanation = cg.explain(loss, {"W": np.ones((16, 2)) / 8, "b": [0, 0]})
    assert str(explanation).partition("Backward pass\n")[2].splitlines() == [
        "  ∂L/∂Ŷ = Ŷ - Y   (64×2)",
        "  ∂L/∂Z = ∂L/∂Ŷ ⊙ Ŷ ⊙ (1 - Ŷ)   (64×2)",
        "  ∂L/∂W = Xᵀ @ ∂L/∂Z   (16×2)",
        "  ∂L/∂b = Σ_rows(∂L/∂Z)   (2,)",
    ]
    latex = explanation.latex()
    assert all(part in latex for part in (r"\hat{Y}", r"\odot", r"\sum_{\mathrm{rows}}"))
    assert "numbers" not in latex and r"\partial L}{\partial L" not in latex


def test_a_gradient_as_python_starts_from_the_learners_own():
    def loss(W1, W2):
        z = ROWS @ W1
        hidden = sigmoid(z)
        out = hidden @ W2
        return np.sum((out - HOT) ** 2) / 2

    record = record_of(loss, {"W1": ROWS, "W2": HOT + 1})
    nodes = {x.name: x.value for x in record.variables}
    formula = partial(python_formula, record, nodes["z"], {nodes["out"]: "-delta"})
    assert formula(record.variables) == "-delta @ W2.T * hidden * (1 - hidden)"
    assert formula([]) is None


def test_generated_source_takes_lists():
    params, module = {"w": [1, 2], "b": [0.5, 0.5]}, {}
    exec(cg.to_source(lambda w, b: np.sum(np.tanh(w + b) + w**-1), params), module)
    close(module["value_and_grad"](**params)[0], np.tanh(1.5) + np.tanh(2.5) + 1.5)


def test_only_a_swap_of_the_last_two_axes_is_written_as_a_transpose():
    cube = np.arange(8.0).reshape(2, 2, 2)
    text = shown(lambda z: np.sum(z.T * cube + z.swapaxes(1, 2) ** 2), z=cube + 1)
    assert "transpose(z) ⊙ cube + (zᵀ)²" in text


def test_a_transposed_product_with_a_stack_of_matrices_is_not_rearranged():
    at, module = {"v": np.array([1.0, 2.0]), "T": np.arange(8.0).reshape(2, 2, 2)}, {}

    def loss(v, T):
        return np.sum((v.T @ T).T * ROWS[:2, :2]) + np.sum((T.T @ T**2).T * T)

    exec(cg.to_source(loss, at), module)
    close(module["value_and_grad"](**at)[0], loss(**at))


def test_a_local_derivative_names_the_number_that_was_broadcast():
    v = np.array([2.0, 3.0, 5.0])

    def loss(W):
        z = W * v
        return np.sum(z**2)

    assert str(cg.explain(loss, {"W": ROWS}, wrt="W[1, 2]")).endswith("∂W[1, 2] = v[2]")


def test_a_shift_of_every_input_is_not_explained_by_one_weight():
    def loss(b):
        z = (ROWS[0] + b) @ HOT
        return np.sum(z**2)

    assert "HOT[" not in str(cg.explain(loss, {"b": 0.5}, wrt="b"))


def test_a_quotient_that_is_multiplied_has_brackets():
    assert "(a / b) ⊙ a" in shown(lambda a, b: np.sum(a / b * a), a=ROWS, b=ROWS)


def test_names_that_would_be_typeset_alike_differ():
    def loss(h1):
        h = np.tanh(h1)
        h = np.tanh(h)
        return np.sum(h)

    assert "h₂ = tanh(h1)" in shown(loss, h1=ROWS)


def in_halves(z, picked):
    out, is_positive = np.zeros_like(z), z >= 0
    out[is_positive] = 1 / (1 + np.exp(-z[is_positive]))
    powers = np.exp(z[picked(z)])
    out[~is_positive] = powers / (1 + powers)
    return out


def by_its_size(z):
    small = np.exp(-np.abs(z))
    return np.where(z >= 0, 1 / (1 + small), small / (1 + small))


def as_a_fraction(z, fill=1):
    is_positive, is_negative = z >= 0, z < 0
    powers, top = np.zeros_like(z), np.full(z.shape, float(fill))
    powers[is_positive] = np.exp(-z[is_positive])
    powers[is_negative] = np.exp(z[is_negative])
    top[is_negative] = powers[is_negative]
    return top / (1 + powers)


def cut_off(z):
    h = z.copy()
    h[h < 0] = 0
    return h


def masked(z):
    mask, h = z <= 0, z.copy()
    h[mask] = 0
    return h


def with_a_notch(z):
    return np.where(np.abs(z - 3) < 0.01, 0, sigmoid(z))


@pytest.mark.parametrize(
    ("helper", "formula"),
    [
        (partial(in_halves, picked=lambda z: ~(z >= 0)), "σ(z)"),
        (partial(in_halves, picked=lambda z: z >= 0), "in_halves(z)"),
        (by_its_size, "σ(z)"),
        (as_a_fraction, "σ(z)"),
        (partial(as_a_fraction, fill=2), "as_a_fraction(z, fill)"),
        (masked, "relu(z)"),
        (cut_off, "relu(z)"),
        (with_a_notch, "with_a_notch(z)"),
    ],
)
def test_a_helper_is_an_activation_by_its_steps_and_not_by_its_numbers(helper, formula):
    def loss(w):
        z = 2 * w
        h = helper(z)
        return np.sum(h**2)

    assert f"  h = {formula}" in shown(loss, w=[-0.5, 0.5])


def test_a_saturated_sigmoid_is_not_merged_but_is_known():
    record = record_of(lambda z: 1 / (1 + np.exp(-z)), {"z": 40.0})
    assert record.root.op.name == "divide" and record.activations[record.root].op.name == "sigmoid"
