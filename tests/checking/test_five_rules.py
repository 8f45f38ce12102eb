"""What the verdict is given: the weights, the loop, the loss, and what was left out."""

import textwrap

import numpy as np
import pytest

import chalkgrad as cg

pytestmark = pytest.mark.usefixtures("verdict_alone")

LINE = """\
import numpy as np
x = np.array([1.0, 2, 3, 4])
y = 2 * x + 1
w, b = 0.0, 0.0
for i in range(20):
    e = w * x + b - y
    loss = np.mean(e ** 2)
    dw = 2 * np.mean(e * x)
    db = 2 * np.mean(e)
    w -= 0.05 * dw
    b -= 0.05 * db
"""
SETUP = """\
import numpy as np
np.random.seed(1)
X, y = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1.0]]), np.array([[0], [1], [1], [0.0]])
W1, W2, lam = np.random.randn(3, 4), np.random.randn(4, 1), 0
def sigmoid(z):
    return 1 / (1 + np.exp(-z))
def predict(X):
    return sigmoid(sigmoid(X @ W1) @ W2)
"""
STEP = """\
h = sigmoid(rows @ W1)
out = sigmoid(h @ W2)
d2 = (out - t) * out * (1 - out)
d1 = d2 @ W2.T * h * (1 - h)
dW1 = rows.T @ d1
W2 -= 0.5 * h.T @ d2
W1 -= 0.5 * dW1
"""
WHOLE = SETUP + "rows, t = X, y\nfor epoch in range(40):\n" + textwrap.indent(STEP, "    ")
BY_SAMPLE = (
    SETUP
    + "for epoch in range(10):\n    for rows, t in zip(X[:, None], y[:, None]):\n"
    + textwrap.indent(STEP, " " * 8)
)


@pytest.mark.parametrize(
    "update", ["b =- 0.05 * db", "b = w - 0.05 * db", "b = db", "b = np.mean(y - w * x + 0 * e)"]
)
def test_a_replaced_weight_is_named_and_not_accused(update, checked):
    report = checked(LINE.replace("b -= 0.05 * db", update))
    assert report.parameters == {"w": "unknown", "b": "unknown"}
    assert "the new value of b does not start from the old one" in report.summary


def test_a_sum_over_a_batch_is_no_optimiser(checked):
    loop = """\
w, total = np.ones((3, 1)), [np.zeros((3, 1))]
for i in range(20):
    rows = X[[i % 4]]
    total[0] += rows.T @ (rows @ w - y[i % 4] - 3)
    if i % 4 == 3:
        w -= 0.1 * total[0]
        total = [np.zeros((3, 1))]
"""
    report = checked(SETUP + loop)
    assert report and "optimiser" not in str(report)


SIMULATIONS = {
    "loan": "u += 0.01 * u - 20",
    "loan with payments": "u += 0.01 * u - x[n % 4]",
    "predators": "a, c = u * (1.1 - 0.4 * v), v * (0.1 * u - 0.4)\nu += 0.05 * a\nv += 0.05 * c",
    "loan on a log scale": "u += 0.01 * u - 0.02\nprint(np.log(u))",
    "drag": "u += 0.1 * (9.8 - 0.2 * u ** 2)",
    "spring": "v += 0.1 * (2 - 3 * u - 0.1 * v)\nu += 0.1 * v\nenergy = u ** 2 + v ** 2",
    "smoother": "u += 0.3 * (x[n % 4] - u)",
    "trend": "miss = x[n % 4] - (u + 0.5 * v)\nu = u + 0.5 * v + 0.3 * miss\nv += 0.1 * miss",
    "epidemic": "new = 0.03 * u * v\nu -= new\nv += new - 0.1 * v\nprint(u + v)",
}


@pytest.mark.parametrize("name", SIMULATIONS)
def test_a_simulation_trains_nothing(name, checked):
    loop = "u, v = 3.0, 2.0\nfor n in range(9):\n" + textwrap.indent(SIMULATIONS[name], "    ")
    report = checked(LINE + loop)
    assert report.parameters == {"w": "right", "b": "right"} and report, str(report)


@pytest.mark.parametrize(("sign", "verdict"), [("-", "right"), ("+", "wrong")])
def test_single_numbers_are_data_too(sign, verdict, checked):
    loop = f"w = 0.5\nfor x, y in [(2, 4), (3, 7)]:\n    w {sign}= 0.1 * (w * x - y) * x\n"
    assert checked(loop).verdict == verdict


@pytest.mark.parametrize(
    "program",
    [
        WHOLE + "    print(f'{np.mean((out - y) ** 2):.3f}')",
        WHOLE + "    if epoch % 30 == 29:\n        loss = np.mean((out - y) ** 2)",
        WHOLE + "print('%.3f' % np.mean(np.square(predict(X) - y)))",
        BY_SAMPLE + "    print(round(np.mean((predict(X) - y) ** 2), 3))",
        BY_SAMPLE + "    J = sum(np.sum((predict(a) - c) ** 2) for a, c in zip(X, y))",
        BY_SAMPLE.replace("    for rows", "    print(np.sum((predict(X) - y) ** 2))\n    for rows"),
    ],
    ids=["printed", "seldom", "at the end", "after", "a sample at a time", "before"],
)
def test_the_programs_own_loss_comes_first(program, checked):
    assert checked(program)
    report = checked(program.replace(" * out * (1 - out)", ""))
    assert report.verdict == "unknown"
    assert report.summary.startswith("The step is not the gradient of the program's own loss")


@pytest.mark.parametrize(
    "metric",
    [
        "np.mean(abs(out - y))",
        "np.sqrt(np.mean((out - y) ** 2))",
        "np.mean((out > 0.5) == y)",
        "np.sum(W1 ** 2)",
        "sum(((out - y) ** 2) ** 0.5)",
        "np.var(out)",
    ],
)
def test_a_metric_is_no_loss(metric, checked):
    assert checked(WHOLE.replace(" * out * (1 - out)", "") + f"    print({metric})")


def test_the_programs_own_loss_is_named_after_a_mistake_in_a_hidden_layer(checked):
    program = BY_SAMPLE + "    print(np.mean((predict(X) - y) ** 2))"
    report = checked(program.replace(" * h * (1 - h)", ""))
    assert report.wrong == ["W1"] and "like the squared error at net.py, line 18" in str(report)


def test_a_penalty_in_a_loss_that_is_seldom_computed_counts(checked):
    loss = "    if epoch % 30 == 29:\n        print(np.sum((out - y) ** 2) + 0.1 * np.sum(W1 ** 2))"
    assert "it differs for W1." in checked(WHOLE + loss).summary


def test_the_loss_of_another_model_does_not_count(checked):
    assert checked(WHOLE.replace(" * out * (1 - out)", "") + LINE)


def test_the_first_sentence_says_what_was_checked(checked):
    assert checked(LINE).summary.startswith(
        "Every gradient is right for w and b, in the loop at net.py, line 5, with `loss`"
    )


@pytest.mark.parametrize(
    "code",
    [
        "x[:2] = x[:2] - 2 * np.ones(2)",
        "v = 1.0; dv = 2 * np.mean((v * x - y) * x)",
        "def go(v, n): return v if n == 0 else go(v + 0.1 * np.mean(v * x - y), n - 1)\ngo(0, 3)",
        "def go(V): V -= 0.1 * V ** 2\n[go(np.ones(2)) for _ in range(3)]",
    ],
    ids=["data", "by hand", "recursion", "comprehension"],
)
def test_arithmetic_outside_the_training_is_only_listed(code, checked):
    report = checked(LINE + code)
    assert report and report.not_checked[0].endswith("net.py, line 12.")


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ("dW1 = rows.T @ d1 if epoch < 10**6 else W1", "unknown"),
        ("dW1 = rows.T @ d1 if epoch % 2 else (d1.T @ rows).T", "right"),
        ("dW1 = rows.T @ d1 if lam == 0 else W1", "right"),
        ("if epoch == 10**6: lam = 0.1\n    dW1 = rows.T @ d1 + lam * W1 ** 2", "unknown"),
        ("lam = 0.1 if epoch > 10**6 else 0\n    dW1 = rows.T @ d1 + lam * W1 ** 2", "unknown"),
        ("if epoch == 10**6: lam = 1\n    dW1 = rows.T @ d1\n    if lam: dW1 = W1", "unknown"),
        ("rate = 0.1 if epoch > 10**6 else 1\n    dW1 = rate * rows.T @ d1", "right"),
        ("dW1 = rows.T @ d1 + (epoch > 10**6) * W1 ** 2", "unknown"),
    ],
    ids=[
        "arm",
        "both arms",
        "fixed setting",
        "penalty",
        "penalty in an arm",
        "switch",
        "rate",
        "factor",
    ],
)
def test_what_could_change_a_gradient_later_costs_the_verdict(new, verdict, checked):
    assert checked(WHOLE.replace("dW1 = rows.T @ d1", new)).verdict == verdict


def test_comments_change_no_verdict(checked):
    assert checked(LINE.replace("0.0, 0.0", "0.0, 0.0  # minimize(loss), not with import torch"))
    loop = """\
w = np.array([0.1, 0.2, 0.3])
for epoch in range(9):
    for row, t in zip(X[:2], [2, 3]):
        g = (w @ row - t) * row  # for this sample
    w -= 0.01 * g
"""
    assert "only the last reaches the step" in checked(SETUP + loop).summary


def test_a_name_in_a_loop_over_layers_claims_nothing(checked):
    once = """\
A, kept = X, []
for M in (W1, W2):
    kept.append(A)
    A = sigmoid(A @ M)
cost = np.sum((A - y) ** 2) / 2
dA, above = A - y, A
for M, below in zip((W2, W1), kept[::-1]):
    dA, above = dA * above * (1 - above) @ M.T, below
"""
    assert checked(SETUP + once).verdict == "unknown"


def test_unscaled_data_from_a_start_at_zero(checked):
    loop = """\
table, w = np.random.rand(30, 3) * [4000, 1, 90], np.zeros(3)
for step in range(9):
    w -= 0.001 * table.T @ (sigmoid(table @ w) - (table[:, 1] > 0.5)) / 30
"""
    assert checked(SETUP + loop)


class Dense:
    def __init__(self, update, bias=np.sum):
        self.W, self.b = np.array([[0.3, -0.2, 0.5], [0.7, 0.1, -0.4]]), np.zeros(3)
        self.kept, self.update, self.bias = np.full((2, 3), 0.2), update, bias

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dout, lr):
        dx = dout @ self.W.T
        self.W = self.update(self, lr, self.x.T @ dout)
        self.b -= lr * self.bias(dout, axis=0)
        return dx


ROWS = np.array([[0.5, -1.0], [1.5, 0.3], [-0.7, 0.8]])
UPDATES = {
    "decay": (lambda s, lr, g: s.W - lr * (g + 0.01 * s.W), "right"),
    "momentum": (lambda s, lr, g: s.W + 0.9 * s.kept - lr * g, "right"),
    "adagrad": (lambda s, lr, g: s.W - lr * g / np.sqrt(s.kept + g**2), "unknown"),
    "clipping": (lambda s, lr, g: s.W - lr * np.clip(g, -5, 5), "unknown"),
    "uphill": (lambda s, lr, g: s.W + lr * g, "wrong"),
    "replaced": (lambda s, lr, g: -lr * g, "wrong"),
}


@pytest.mark.parametrize("name", UPDATES)
def test_a_layer_with_an_optimiser(name):
    update, verdict = UPDATES[name]
    assert cg.check_layer(Dense(update), ROWS).verdict == verdict


def test_the_layers_weight_that_misses_the_rate_is_the_wrong_one():
    assert cg.check_layer(Dense(UPDATES["decay"][0], np.mean), ROWS).wrong == ["layer.b"]


def test_a_function_that_reads_a_stored_forward_pass_is_judged_at_its_own_point():
    W, v = np.array([[0.3, -0.2], [0.7, 0.1]]), np.array([0.5, -1.0])
    h = np.tanh(ROWS @ W)

    def loss(W, v):
        return np.sum((np.tanh(ROWS @ W) @ v) ** 2) / 2

    report = cg.check(loss, lambda W, v: {"v": h.T @ h @ v}, {"W": W, "v": v}, wrt="v")
    assert report and "Other points" in report.not_checked[0]


def test_a_linear_simulation_is_not_a_wrong_update(checked):
    simulation = """
import numpy as np
A, b, state = np.array([[-1.0, 0.5], [-0.8, -0.3]]), np.array([1.0, 0.2]), np.array([1.0, 0.0])
for _ in range(500):
    state += 0.01 * (A @ state - b)
"""
    assert checked(simulation).verdict == "unknown"
    assert checked(simulation + LINE)


@pytest.mark.parametrize(("sign", "wrong"), [("-", []), ("+", ["b"])])
def test_a_weight_that_climbs_its_likelihood_is_right(sign, wrong, checked):
    report = checked(f"""
import numpy as np
X = np.random.default_rng(1).normal(size=(30, 2))
y, w, b = 1.0 * (X[:, 0] > X[:, 1]), np.zeros(2), 0.0
for _ in range(300):
    p = 1 / (1 + np.exp(-(X @ w + b)))
    likelihood = np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))
    w += 0.01 * X.T @ (y - p)
    b += 0.01 * np.sum(y {sign} p)
""")
    assert report.wrong == wrong and report.parameters["w"] == "right"


def test_a_climb_on_an_unusual_likelihood_is_not_accused(checked):
    report = checked("""
import numpy as np
x, centre = np.array([1.0, 2.5, 4.0]), 0.5
for _ in range(30):
    likelihood = -np.sum(np.log(1 + (x - centre) ** 2))
    centre += 0.1 * np.sum(2 * (x - centre) / (1 + (x - centre) ** 2))
""")
    assert report.verdict == "unknown"


def test_a_one_hot_factor_is_not_taken_for_a_late_term(checked):
    assert checked("""
import numpy as np
rng = np.random.default_rng(0)
X, y, W = rng.normal(size=(6, 2)), np.array([0, 1, 2, 0, 1, 2]), rng.normal(size=(2, 3))
for epoch in range(20):
    dW, loss = np.zeros_like(W), 0.0
    for i in range(6):
        p = np.exp(X[i] @ W) / np.sum(np.exp(X[i] @ W))
        loss += -np.log(p[y[i]])
        for j in range(3):
            dW[:, j] += p[j] * X[i] - (j == y[i]) * X[i]
    W -= 0.1 * dW
""")


def test_a_wrong_slope_is_taken_for_one_of_squared_error(checked):
    program = WHOLE.replace("out * (1 - out)", "slope(out)").replace("h * (1 - h)", "slope(h)")
    slope = "def slope(a):\n    return sigmoid(a) * (1 - sigmoid(a))\nrows, t = X, y"
    report = checked(program.replace("rows, t = X, y", slope))
    assert report.wrong == ["W1", "W2"] and "assumed ½ Σ" in str(report)


SUMMED_ONCE = """\
import numpy as np
X, y = np.array([[1.0, 2], [3, 1], [0, 2]]), np.array([1.0, 0, 2])
w = np.array([0.5, -0.5])
loss = np.sum((X @ w - y) ** 2) / 2 + np.sum(w**2)
dw, penalty = np.zeros(2), 2 * w
for n in range(3):
    term = (X[n] @ w - y[n]) * X[n]
    dw += term
    {inside}
{between}
dw += penalty
{after}
"""


@pytest.mark.parametrize(
    ("place", "verdict"), [("inside", "unknown"), ("between", "unknown"), ("after", "right")]
)
def test_a_sum_that_a_crash_left_unfinished_is_not_judged(place, verdict, checked):
    code = dict.fromkeys(["inside", "between", "after"], "pass") | {place: "X @ y"}
    assert checked(SUMMED_ONCE.format(**code)).verdict == verdict


@pytest.mark.parametrize("loss", ["(p - y) ** 2", "-y * np.log(p) - (1 - y) * np.log(1 - p)"])
def test_a_prediction_is_not_taken_for_the_loss_of_a_step_without_an_error(loss, checked):
    report = checked(f"""
import numpy as np
def sigmoid(z):
    return 1 / (1 + np.exp(-z))
w = 0.3
for x, y in 20 * [(1.0, 1.0), (-2.0, 0.0), (0.5, 1.0)]:
    p = sigmoid(w * x)
    loss = {loss}
    w -= 0.1 * sigmoid(w * x) * (1 - sigmoid(w * x)) * x
""")
    assert report.verdict == "unknown" and "not the gradient" in report.summary
