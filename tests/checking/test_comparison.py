"""The rows of the comparison, and how a report shows them."""

import json
import pickle
import re
import runpy

import numpy as np
import pytest
from helpers import texts
from learners import PROGRAMS, check_pair, labels, marked, wrong_rows

import chalkgrad as cg
from chalkgrad.checking import entry
from chalkgrad.checking.program import check_in_process

SETUP = """\
import numpy as np
rng = np.random.default_rng(0)
X, y = rng.normal(size=(8, 3)), rng.integers(2, size=(8, 1)) * 1.0
W1, W2 = rng.normal(size=(3, 4)), rng.normal(size=(4, 1))

def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def sigmoid_prime(z):
    return sigmoid(z) * (1 - sigmoid(z))

"""
LOOP = """\
for epoch in range(20):
    z1 = X @ W1
    h = sigmoid(z1)
    out = h @ W2
    loss = np.mean((out - y) ** 2)
    d_out = (out - y) / len(X)
    d_h = d_out @ W2.T
    derivative = sigmoid_prime(z1)
    d_z1 = d_h * derivative
    W1 -= 0.1 * X.T @ d_z1
    W2 -= 0.1 * h.T @ d_out
"""
RIGHT = SETUP + LOOP


@pytest.fixture(autouse=True)
def no_patch_search(monkeypatch):
    monkeypatch.setattr(entry, "find_patch", lambda *arguments: None)


def checked(folder, text, name="net.py"):
    (folder / name).write_text(text, "utf-8")
    return check_in_process(folder / name)


def rows(report):
    return [(row.name, row.status, row.meaning) for row in report.comparison]


def test_each_line_of_right_code_gets_its_meaning(tmp_path):
    report = checked(tmp_path, RIGHT)
    assert rows(report) == [
        ("d_out", "right", "0.5·∂loss/∂out"),
        ("d_h", "right", "0.5·∂loss/∂h"),
        ("derivative", "right", "∂h/∂z1"),
        ("d_z1", "right", "0.5·∂loss/∂z1"),
        ("W1", "right", "∂loss/∂W1"),
        ("W2", "right", "∂loss/∂W2"),
    ]
    assert [row.line for row in report.comparison] == [17, 18, 19, 20, 21, 22]
    assert "by hand" not in str(report) and "assuming" not in str(report)


def test_the_first_wrong_row_has_the_formula_and_later_ones_are_carried(tmp_path):
    report = checked(tmp_path, RIGHT.replace("d_h * derivative", "d_h * h"))
    assert rows(report)[2:4] == [("d_z1", "wrong", "0.5·∂loss/∂z1"), ("W1", "carried", "∂loss/∂W1")]
    assert report.comparison[2].remark == "should be 0.5·∂loss/∂z1 = d_h * h * (1 - h)"
    assert report.comparison[3].remark == "carried from line 20"
    assert [(x.line, x.parameters, x.reproduces) for x in report.findings] == [(20, ["W1"], False)]


@pytest.mark.parametrize(
    ("right", "wrong", "line", "remark"),
    [
        ("(1 - sigmoid(z))", "(1 + sigmoid(z))", 10, "should be ∂h/∂z1"),
        ("sigmoid_prime(z1)", "h * (1 + h)", 19, "should be ∂h/∂z1"),
        ("X.T @ d_z1", "X.T @ d_h", 21, "should move against"),
        ("d_h * derivative", "d_h * derivative\n    d_z1[z1 > 0] = 0", 21, "should be"),
        ("W1 -= ", "W1 += ", 21, "uphill"),
        ("d_h * derivative", "d_h", 20, "is 0.5·∂loss/∂h, but is used as 0.5·∂loss/∂z1"),
    ],
)
def test_a_mistake_is_shown_on_its_own_line(right, wrong, line, remark, tmp_path):
    [row] = wrong_rows(checked(tmp_path, RIGHT.replace(right, wrong)))
    assert row.line == line and remark in row.remark


def test_a_helper_and_its_call_are_both_suspects_if_either_could_be_changed(tmp_path):
    report = checked(tmp_path, RIGHT.replace("sigmoid_prime(z1)", "sigmoid_prime(h)"))
    assert marked(report) == {10: "suspect", 19: "suspect"}
    assert "takes another value where z1 would be right" in str(report)


def test_an_early_update_and_the_line_that_it_spoils_are_both_marked(tmp_path):
    update = "    W2 -= 0.1 * h.T @ d_out\n"
    report = checked(tmp_path, RIGHT.replace(update, "").replace("    d_h =", update + "    d_h ="))
    assert marked(report) == {18: "suspect", 19: "suspect"}
    assert "is updated before line 19 has used the old value" in str(report)


def test_two_updates_on_one_line_have_a_row_each(tmp_path):
    text = RIGHT.replace("d_z1\n    W2", "d_z1; W2").replace("d_h * derivative", "d_h * h")
    assert [row[:2] for row in rows(checked(tmp_path, text))[-2:]] == [
        ("W1", "carried"),
        ("W2", "right"),
    ]


def test_a_key_that_is_put_together_is_shown_as_it_came_out(tmp_path):
    loop = """\
P = {"W1": W2[:3].copy()}
for epoch in range(20):
    error = X @ P["W1"] - y
    for l in [1]:
        P["W" + str(l)] -= 0.1 * X.T @ error
"""
    assert [row.name for row in checked(tmp_path, SETUP + loop).comparison] == ["error", "P['W1']"]


def test_a_loop_over_layers_gets_one_row_for_each_line(tmp_path):
    loop = """\
weights = [rng.normal(size=shape) for shape in [(3, 4), (4, 4), (4, 1)]]
for epoch in range(20):
    a = [X]
    for W in weights:
        a.append(np.tanh(a[-1] @ W))
    error = a[-1] - y
    for k in (2, 1, 0):
        delta = error * (1 - a[k + 1] ** 2)
        error = error @ weights[k].T
        weights[k] -= 0.1 * a[k].T @ delta
"""
    report = checked(tmp_path, SETUP + loop)
    lines = [row.line for row in report.comparison]
    assert len(lines) == len(set(lines)) and [row.line for row in wrong_rows(report)] == [20]
    assert "assuming that loss = ½ Σ" in str(report)


def test_the_gradient_of_another_weight_is_not_called_right(tmp_path):
    loop = """\
W2, Y, b1, b2 = rng.normal(size=(4, 4)), rng.normal(size=(8, 4)), np.zeros(4), np.zeros(4)
for epoch in range(20):
    h = np.tanh(X @ W1 + b1)
    dz2 = h @ W2 + b2 - Y
    dz1 = dz2 @ W2.T * (1 - h ** 2)
    db1 = dz2.sum(axis=0)
    W1 -= 0.01 * X.T @ dz1
    b1 -= 0.01 * db1
    W2 -= 0.01 * h.T @ dz2
    b2 -= 0.01 * dz2.sum(axis=0)
"""
    assert [row.name for row in wrong_rows(checked(tmp_path, SETUP + loop))] == ["db1"]


def test_the_derivative_that_cancels_is_explained(tmp_path):
    text = RIGHT.replace("h @ W2\n", "sigmoid(h @ W2)\n").replace(
        "np.mean((out - y) ** 2)", "-np.mean(y * np.log(out) + (1 - y) * np.log(1 - out))"
    )
    report = checked(tmp_path, text)
    assert report and "cancels" in report.comparison[0].remark


def test_without_a_proof_no_row_is_wrong(tmp_path):
    """This is right for a weighted loss, which the program does not compute."""
    report = checked(tmp_path, RIGHT.replace("(out - y) / len(X)", "(1 + y) * (out - y) / len(X)"))
    assert report.verdict == "unknown" and marked(report) == {17: "suspect"}


def test_a_column_that_meets_a_flat_array_is_named(tmp_path):
    text = RIGHT.replace(
        "d_out = (out - y) / len(X)", "miss = out - y.ravel()\n    d_out = miss[:, :1]"
    )
    text = text.replace("d_h * derivative", "d_h")
    assert "a column meets a flat array" in wrong_rows(checked(tmp_path, text))[0].remark


def test_a_notebooks_rows_name_the_cell_and_count_its_blank_lines(tmp_path):
    sources = [SETUP, "\n\n" + LOOP.replace("d_h * derivative", "d_h * h")]
    notebook = {"cells": [{"cell_type": "code", "source": source} for source in sources]}
    report = checked(tmp_path, json.dumps(notebook), "net.ipynb")
    [row] = wrong_rows(report)
    assert (row.cell, row.line) == (2, 11) and "cell 2, line 11  d_z1" in str(report)


def test_code_without_source_is_compared_too():
    scope = {"np": np}
    exec("def by_hand(w):\n    dz = 2 * np.tanh(w)\n    dw = dz * w\n    return {'w': dw}", scope)
    report = cg.check(lambda w: np.sum(np.tanh(w) ** 2), scope["by_hand"], {"w": [0.3, -0.8, 1.1]})
    assert [(row.line, row.status) for row in report.comparison][:2] == [(2, "right"), (3, "wrong")]


def test_the_comparison_is_in_every_form_of_the_report(tmp_path):
    text = RIGHT.replace("d_h * derivative", "d_h * (h < 0.5)")
    report = pickle.loads(pickle.dumps(checked(tmp_path, text)))
    data = json.loads(json.dumps(report.to_dict()))
    assert [row["status"] for row in data["comparison"]].count("wrong") == 1
    assert data["training"] == [] and str(report).startswith(report.summary)
    assert "d_z1 should be" in repr(report) and "\x1b[31mline 20" in report.text(in_colour=True)
    assert "✗" in report._repr_html_() and not re.search(r"[;\"]color:", report._repr_html_())
    assert "line 20: d_z1" in " ".join(texts(report.draw().svg()))
    assert "line 20" in report.step_through().html


def test_a_report_on_a_deep_graph_or_on_an_own_operation_can_be_pickled():
    def deep(w):
        for _ in range(1200):
            w = np.sin(w)
        return w

    assert pickle.loads(pickle.dumps(cg.check(deep, {"w": 1.0}, {"w": 0.5}))).run
    double = cg.Op("double", lambda x: 2 * x, [lambda g, out, x: 2 * g])
    report = cg.check(lambda w: double(w), {"w": 2.0}, {"w": 0.5})
    assert report.draw() and pickle.loads(pickle.dumps(report)).ok


def test_only_a_faulty_line_is_called_wrong():
    found = []
    for name, label in labels().items():
        lines = marked(check_pair(PROGRAMS / name / "pair.py"))
        faulty = {line for fault in label["faults"] for line in fault["pair_lines"]}
        assert {line for line in lines if lines[line] == "wrong"} <= faulty, name
        assert label["wrong"] or not lines, name
        found.append(bool(faulty & lines.keys()))
    assert sum(found) >= 20


def test_no_corrected_derivation_has_a_row_that_is_not_right():
    for file in sorted(PROGRAMS.glob("mistakes/*/*.py"))[::2]:
        case = runpy.run_path(str(file))
        report = cg.check(case["loss"], case["corrected"], case["PARAMS"])
        assert report and {row.status for row in report.comparison} == {"right"}, file.name


def test_a_modules_weights_are_called_as_in_its_picture():
    model = cg.nn.Sequential(cg.nn.Linear(2, 1, rng=0))
    gradients = {"0.w": np.zeros((2, 1)), "0.b": np.zeros(1)}
    report = cg.check(lambda: cg.nn.mse(model([[1.0, 2.0]]), [3.0]), gradients, model)
    assert report.wrong == ["0.w", "0.b"] and "W₁" in report.summary and "0.w" not in str(report)


def test_a_slope_that_only_the_last_layer_lacks_is_blamed_there(tmp_path):
    """Its update alone is that of cross-entropy, and the other's that of squared error."""
    loop = """\
for epoch in range(20):
    h = sigmoid(X @ W1)
    out = sigmoid(h @ W2)
    error = y - out
    d_out = error * out * (1 - out)
    d_h = d_out @ W2.T * h * (1 - h)
    W2 += h.T @ error
    W1 += X.T @ d_h
"""
    assert marked(checked(tmp_path, SETUP + loop)) == {18: "wrong"}


def test_an_exponent_is_not_named_after_a_size_that_equals_it():
    def by_hand(w):
        dw = 4 * w**2
        return {"w": dw}

    report = cg.check(lambda w: np.sum(w**4), by_hand, {"w": [0.3, -0.8, 1.1]})
    assert "w ** 3" in wrong_rows(report)[0].remark


def test_a_formula_that_may_hold_on_one_pass_only_says_so(tmp_path):
    """On the first pass back, nothing is carried yet, so the formula can do without it."""
    text = (PROGRAMS / "right" / "char_rnn.py").read_text().replace("(1 - hs[t]", "(1 + hs[t]")
    [row] = wrong_rows(checked(tmp_path, text))
    assert row.name == "dr" and row.remark.endswith("on its first wrong pass")


def test_every_marked_row_is_in_the_picture():
    report = check_in_process(PROGRAMS / "two_stage_perceptron" / "program.py")
    shown = {x.line.number for x in report.marks if x.status == "suspect"}
    assert shown == marked(report).keys() != set()
    assert all(f"line {n}" in " ".join(texts(report.draw().svg())) for n in shown)


def test_a_cell_that_is_not_python_costs_nothing_after_the_training(tmp_path):
    def report_on(*sources):
        cells = [{"cell_type": "code", "source": source} for source in sources]
        return checked(tmp_path, json.dumps({"cells": cells}), "net.ipynb")

    after, before = report_on(SETUP, LOOP, "\nto do: plot it("), report_on(SETUP, "if W1:", LOOP)
    assert after and "cell 3, line 2: `to do: plot it(`" in after.not_checked[0]
    assert before.verdict == "unknown" and "cell 2, line 1: `if W1:` is not valid" in before.summary


def test_a_lambda_that_only_gives_back_its_argument_is_a_suspect(tmp_path):
    text = (PROGRAMS / "right" / "closures.py").read_text()
    [(number, line)] = [x for x in enumerate(text.splitlines(), 1) if "return t, lambda" in x[1]]
    report = checked(tmp_path, text.replace(line, "    return t, lambda g: g"))
    assert number in marked(report) and {row.line for row in wrong_rows(report)} <= {number}


def test_a_call_that_passes_the_wrong_gradient_is_blamed_and_not_its_helper():
    def affine_backward(dout, x):
        dw = x.T @ dout
        db = dout.sum(axis=0)
        return dw, db

    def by_hand(w, b):
        da = 2 * np.tanh(x @ w + b)
        gradients = affine_backward(da, x)
        return gradients

    x, params = np.array([[0.5, -1.0], [1.5, 0.3]]), {"w": np.eye(2) / 2, "b": [0.1, -0.2]}
    report = cg.check(lambda w, b: np.sum(np.tanh(x @ w + b) ** 2), by_hand, params)
    assert "gradients" in [row.name for row in report.comparison if row.line in marked(report)]
    assert {row.name for row in wrong_rows(report)} <= {"gradients"}


def test_a_line_that_hands_on_an_item_without_its_slope_is_marked(checked):
    report = checked("""\
from math import tanh
class Unit:
    def __init__(self, w):
        self.w, self.out, self.delta = w, 0.0, 0.0
units = [Unit(0.5), Unit(-0.8)]
for x, y in 5 * [(1.0, 0.3), (-2.0, 0.6)]:
    inputs = [x]
    for unit in units:
        unit.out = tanh(unit.w * inputs[-1])
        inputs.append(unit.out)
    loss = (inputs[-1] - y) ** 2 / 2
    errors = [inputs[-1] - y]
    for unit in reversed(units):
        unit.delta = errors[-1]
        errors.append(unit.w * unit.delta)
    for unit, given in zip(units, inputs):
        unit.w -= 0.1 * unit.delta * given
""")
    marks = {x.line: x.status for x in report.comparison if x.status in ("wrong", "suspect")}
    assert 14 in marks and "wrong" not in {marks[line] for line in marks.keys() - {14}}
