"""Patches: they work, they are what the report prints, and they edit only what is wrong."""

import random
import re
import runpy
import tracemalloc

import numpy as np
import pytest
from learners import PROGRAMS, check_pair, is_fixed, labels, patched

import chalkgrad as cg
from chalkgrad.checking.program import check_in_process
from chalkgrad.checking.reading.source import Source

RIGHT = """\
import numpy as np

rng = np.random.default_rng({seed})
X, Y = rng.normal(size=(7, 3)), rng.uniform(size=(7, 2))
shapes = dict(W1=(3, 4), b1=4, W2=(4, 4), b2=4, W3=(4, 2))
PARAMS = {{name: rng.normal(size=shape) / 2 for name, shape in shapes.items()}}

def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def forward(W1, b1, W2, b2, W3):
    z1 = X @ W1 + b1
    a1 = np.tanh(z1)
    z2 = a1 @ W2 + b2
    a2 = sigmoid(z2)
    return z1, a1, z2, a2, a2 @ W3

def loss(W1, b1, W2, b2, W3):
    out = forward(W1, b1, W2, b2, W3)[-1]
    return np.sum((out - Y) ** 2) / len(X)

def by_hand(W1, b1, W2, b2, W3):
    z1, a1, z2, a2, out = forward(W1, b1, W2, b2, W3)
    dout = 2 * (out - Y) / len(X)  # the error
    dW3 = a2.T @ dout
    da2 = dout @ W3.T
    dz2 = da2 * a2 * (1 - a2)
    dW2 = a1.T @ dz2
    db2 = dz2.sum(axis=0)
    da1 = dz2 @ W2.T
    dz1 = da1 * (1 - a1 ** 2)
    dW1 = X.T @ dz1
    db1 = dz1.sum(axis=0)
    return dict(W1=dW1, b1=db1, W2=dW2, b2=db2, W3=dW3)
"""
MISTAKES = [
    (r"\ba([12])\b(?!.*=)", r"z\1"),
    (r"\bdz([12])\b(?!.* = )", r"da\1"),
    (r" - ", " + "),
    (r"\(out - Y\)", "(Y - out)"),
    (r"\b2 \* | / len\(X\)| \*\* 2| \* \(1 - a\d.*?\)|(?<=W2)\.T", ""),
    (r"\.sum\(", ".mean("),
]


def planted(seed, count):
    """The program, and the numbers of the lines that were spoilt."""
    lines, choice = RIGHT.format(seed=seed).split("\n"), random.Random(seed).choice
    backward = range(lines.index("def by_hand(W1, b1, W2, b2, W3):") + 2, len(lines) - 2)
    spoilt = set()
    while len(spoilt) < count:
        n, (pattern, mistake) = choice(backward), choice(MISTAKES)
        if n + 1 not in spoilt and (found := list(re.finditer(pattern, lines[n]))):
            match = choice(found)
            lines[n] = lines[n][: match.start()] + match.expand(mistake) + lines[n][match.end() :]
            spoilt.add(n + 1)
    return "\n".join(lines), spoilt


@pytest.mark.parametrize(("seed", "count"), [(n, 1 + n // 24) for n in range(0, 36, 2)])
def test_the_patch_works_and_changes_only_spoilt_lines(seed, count, tmp_path):
    text, spoilt = planted(seed, count)
    file = tmp_path / "work" / "net.py"
    file.parent.mkdir()
    file.write_text(text)
    report = check_pair(file)
    fixed = patched(file, report.patch, tmp_path / "copy")
    assert is_fixed(file, fixed) and "# the error" in fixed.read_text()
    assert set() < {finding.line for finding in report.findings} <= spoilt


def test_most_pairs_get_a_patch_and_every_patch_works(tmp_path):
    count = 0
    for name in (name for name, label in labels().items() if label["wrong"]):
        report = check_pair(file := PROGRAMS / name / "pair.py")
        if report.patch:
            assert is_fixed(file, patched(file, report.patch, tmp_path / name)), name
            edits = [x for x in report.patch.splitlines()[2:] if x[0] in "+-"]
            shown = [x[0] + x[4:] for x in str(report).splitlines() if x[:4] in ("+   ", "-   ")]
            right = {row.line for row in report.comparison if row.status == "right"}
            assert shown == edits and right.isdisjoint(x.line for x in report.findings), name
            count += 1
    assert count >= 17


LOOP = """\
import numpy as np
rng = np.random.default_rng(0)
X, y = rng.normal(size=(4, 3)), rng.normal(size=(4, 1))
W1, W2, rate, decay = rng.normal(size=(3, 4)), rng.normal(size=(4, 1)), 0.1, 0.01
for epoch in range(20):
    h = np.tanh(X @ W1)
    d_out = h @ W2 - y
    d_h = d_out @ W2.T * (1 - h ** 2)
    W1 -= rate * (X.T @ d_h + decay * W1)
    W2 -= rate * (h.T @ d_out + decay * W2)
"""
STALE = "    W2 -= rate * (h.T @ d_out + decay * W2)\n"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (LOOP.replace("1 - h ** 2", "1+h**2"), "sign"),
        (LOOP.replace(" * (1 - h ** 2)", ""), "missing-factor"),
        (LOOP.replace("W1 -= rate * (X.T @ d_h + decay * W1)", "W1 += rate * X.T @ d_h"), "sign"),
    ],
)
def test_a_patch_is_what_a_teacher_would_write(text, kind, tmp_path):
    (file := tmp_path / "work" / "net.py").parent.mkdir()
    file.write_text(text)
    report = check_in_process(file)
    expected = text.replace("W1 +=", "W1 -=") if "W1 +=" in text else LOOP
    assert patched(file, report.patch, tmp_path / "copy").read_text() == expected
    assert [(x.kind, x.reproduces) for x in report.findings] == [(kind, True)]


LAYERS = (
    LOOP[: LOOP.index("for epoch")]
    + """\
class Layer:
    def __init__(self, W):
        self.W = W
    def forward(self, x):
        self.x, self.y = x, np.tanh(x @ self.W)
        return self.y
    def backward(self, g):
        g = g * (1 - self.y ** 2)
        self.W -= rate * self.x.T @ g
        return g @ self.W.T
first, last = Layer(W1), Layer(W2)
for epoch in range(20):
    first.backward(last.backward(last.forward(first.forward(X)) - y))
"""
)
NEXT_PASS = (
    LOOP[: LOOP.index("for epoch")]
    + """\
Ws = [W1, W2]
for epoch in range(20):
    a = [X, np.tanh(X @ Ws[0])]
    delta = a[1] @ Ws[1] - y
    for k in (1, 0):
        if k == 0:
            delta = delta @ Ws[k + 1].T * (1 - a[k + 1] ** 2)
        Ws[k] -= rate * a[k].T @ delta
"""
)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (LOOP.replace(STALE, "").replace("    d_h =", STALE + "    d_h ="), 9),
        (LAYERS, 14),
        (LAYERS.replace("\n", "\r\n"), 14),
        (NEXT_PASS, 11),
    ],
    ids=["in a block", "in a layer", "with CRLF", "on the next pass"],
)
def test_a_weight_that_is_updated_too_early_is_patched(text, line, tmp_path):
    (file := tmp_path / "work" / "net.py").parent.mkdir()
    file.write_text(text)
    report = check_in_process(file)
    assert [(x.kind, x.line) for x in report.findings] == [("stale-weights", line)]
    assert check_in_process(patched(file, report.patch, tmp_path / "copy"))


def test_a_patch_does_not_rest_on_the_sign_of_the_data():
    """`sum(x > 0)` equals `len(x)` only while every x is positive."""
    x, y = np.array([2.0, 4.0, 5.0, 7.0]), np.array([3.0, 5.0, 8.0, 9.0])

    def by_hand(w):
        dw = -2 / sum(x) * sum((y - w * x) * x)
        return {"w": dw}

    report = cg.check(lambda w: np.mean((y - w * x) ** 2), by_hand, {"w": 0.3})
    assert report.verdict == "wrong" and "> 0" not in str(report)


def test_the_search_makes_no_array_much_larger_than_the_programs_own():
    rng = np.random.default_rng(0)
    data, W = rng.normal(size=(300, 8)), rng.normal(size=(8, 8))

    def by_hand(W):
        h = np.tanh(data @ W)
        d = 2 * h * (1 - h)
        return {"W": data.T @ d}

    tracemalloc.start()
    report = cg.check(lambda W: np.sum(np.tanh(data @ W) ** 2), by_hand, {"W": W})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert report.patch and peak < 1_000 * data.nbytes


def test_a_patch_never_removes_a_weight_decay(tmp_path):
    (file := tmp_path / "net.py").write_text(LOOP.replace("X.T @ d_h +", "X.T @ (d_h * h) +"))
    report = check_in_process(file)
    assert report.verdict == "wrong"
    assert all("decay * W1" in x for x in report.changes if x.startswith("+"))


def test_no_advice_holds_only_for_a_target_of_zero(tmp_path):
    (file := tmp_path / "net.py").write_text(
        "import numpy as np\n"
        "X, T = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0.0, 1, 1, 0])\n"
        "W, v = np.array([[0.3, -0.5, 0.8], [0.7, 0.2, -0.4]]), np.array([0.5, -0.9, 0.4])\n"
        "for epoch in range(20):\n"
        "    for x, t in zip(X, T):\n"
        "        h = np.tanh(x @ W)\n"
        "        out = h @ v\n"
        "        d_h = (out + 1) * v * (1 - h ** 2)\n"
        "        v -= 0.1 * (out - t) * h\n"
        "        W -= 0.1 * np.outer(x, d_h)\n"
    )
    report = check_in_process(file)
    assert not report and not re.search(r"out \+ t|out \* v", str(report))


def test_a_size_that_fits_by_chance_is_not_used(tmp_path):
    """There are as many samples as features, and the nearer name is the wrong one."""
    (file := tmp_path / "net.py").write_text(
        "import numpy as np\n"
        "X, y = np.random.default_rng(0).normal(size=(3, 3)), np.ones(3)\n"
        "def loss(w):\n"
        "    return np.mean((X @ w - y) ** 2)\n"
        "def by_hand(w):\n"
        "    n = len(w)\n"
        "    return {'w': 2 * X.T @ (X @ w - y)}\n"
    )
    scope = runpy.run_path(str(file))
    data = scope["loss"].__globals__["X"]
    report = cg.check(scope["loss"], scope["by_hand"], {"w": [0.1, 0.2, 0.3]})
    assert re.search(r"/ len\([Xy]\)", report.patch)
    assert scope["loss"].__globals__["X"] is data and data.shape == (3, 3)


@pytest.mark.parametrize("name", ["class_weights_val", "huber_mae", "vae"])
def test_right_code_is_not_patched_to_fit_another_loss(name):
    report = check_in_process(PROGRAMS / "right" / f"{name}.py")
    assert not report.patch and not report.failure


def test_an_edit_gets_the_brackets_without_which_it_would_not_parse():
    source = Source("net.py", ("dW = x.T @ dz",))
    whole = source.tree.body[0].value
    assert source.with_part(whole, whole.left.value, "x > 0").lines == ("dW = (x > 0).T @ dz",)


def test_edits_that_add_or_join_lines_lose_none(tmp_path):
    (file := tmp_path / "work" / "net.py").parent.mkdir()
    file.write_text("a = 1\nb = (a +\n     2)\nc = 3\nprint(c)")
    source = Source.read(file)
    source = source.with_line_before(source.tree.body[1], "old = a")
    source = source.with_text(source.tree.body[3].value, "4")
    fixed = patched(file, source.patch(), tmp_path / "copy").read_text()
    assert fixed == "a = 1\nold = a\nb = (a +\n     2)\nc = 4\nprint(c)"
    joined = source.with_text(source.tree.body[2].value, "old")
    assert [x.lineno for x in joined.tree.body[-2:]] == [4, 5]


def test_a_factor_is_not_hidden_in_the_rate_by_summing_it():
    patch = cg.check_file(PROGRAMS / "right/sample_weights_plain_mse.py").patch
    assert "resid = y - pred" in patch


def test_an_edit_that_crashes_does_not_spoil_the_next(checked):
    report = checked("""\
from math import tanh
start = 0.4
w = 1.8
v = 3.0
first = tanh(w * start)
second = tanh(w * first)
loss = v * second
dv = second
slope2 = (1 - second**2) * v
slope1 = (1 + first**2) * w * slope2
dw = first * slope2 + start * slope1
""")
    assert "+slope1 = (1 - first**2) * w * slope2" in report.patch.replace(" ** ", "**")
