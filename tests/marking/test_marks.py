import json

import numpy as np
import pandas as pd
import pytest
from classroom import HABITS, SHEETS, Student
from helpers import close, texts

import chalkgrad as cg
from chalkgrad import nn


def neuron(w, b):
    z = 2 * w + b
    o = cg.sigmoid(z)
    return (o - 1) ** 2


def fan_out(a, b):
    c, d = a + b, b + 1
    return c * d


WEIGHTS = {"w": 0.5, "b": -1}
KEY = {"z": 0, "o": 0.5, "loss": 0.25, "do": -1, "dz": -0.25, "db": -0.25, "dw": -0.5}


def lost(marks):
    return [key for key in marks if marks[key] not in ("right", "carried")]


def test_the_key_is_what_the_worksheet_asks():
    key = cg.answer_key(neuron, WEIGHTS)
    assert key == KEY and {type(x) for x in key.values()} == {float}
    assert cg.mark(neuron, WEIGHTS, key | {"w": 0.5, "dloss": 1}).score == 1


def test_a_module_and_a_tensor_have_keys_too():
    model = nn.Sequential(nn.Linear(2, 2, rng=0), nn.Tanh(), nn.Linear(2, 1, rng=1))
    loss = nn.mse(model([[1, 2]]), [1])
    for arguments in [(loss, model), (lambda: nn.mse(model([[1, 2]]), [1]), model)]:
        key = cg.answer_key(*arguments)
        assert model[0].w.grad is None
        assert cg.mark(*arguments, {name: np.round(x, 3) for name, x in key.items()})
    loss.backward()
    close(key["dW1"], model[0].w.grad)


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("sheet", SHEETS)
def test_a_class_that_rounds_and_slips(sheet, habit):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        loss, params, work = sheet(rng)
        work(student := Student(habit))
        marks = cg.mark(loss, params, student.answers)
        assert marks.score == 1, marks

        key = rng.choice([key for key in marks if key != "q"])  # a probability has no other sign
        work(student := Student(habit, key, lambda x, seed=seed: x * [-1, 1.3][seed % 2]))
        marks = cg.mark(loss, params, student.answers)
        assert lost(marks) == [key] and marks.score == pytest.approx(1 - 1 / len(marks)), marks
        if seed % 2 == 0 and student.slip_size > 0.1:
            assert "the wrong sign" in marks.to_dict()["notes"][key]


@pytest.mark.parametrize("key", KEY)
def test_a_number_that_was_only_copied_out_wrongly(key):
    assert lost(cg.mark(neuron, WEIGHTS, KEY | {key: KEY[key] + 0.03})) == [key]


def test_a_derivative_may_come_from_the_input_after_a_mistake_in_the_output():
    answers = {"z": 0, "o": 0.6, "loss": 0.16, "do": -0.8}
    for dz in (-0.8 * 0.24, -0.8 * 0.25):
        marks = cg.mark(neuron, WEIGHTS, answers | {"dz": dz, "db": dz, "dw": 2 * dz})
        assert lost(marks) == ["o"] and marks["dw"] == "carried"


@pytest.mark.parametrize("sheet", SHEETS)
@pytest.mark.parametrize("number", [0, 1, 0.001])
def test_one_number_everywhere_earns_next_to_nothing(sheet, number):
    loss, params, _ = sheet(np.random.default_rng(0))
    answers = {key: np.full(np.shape(x), number) for key, x in cg.answer_key(loss, params).items()}
    assert cg.mark(loss, params, answers).score < 0.2


@pytest.mark.parametrize("sheet", SHEETS)
def test_zero_for_every_gradient_earns_no_marks_for_the_backward_pass(sheet):
    loss, params, _ = sheet(np.random.default_rng(0))
    key = cg.answer_key(loss, params)
    backward = list(key)[list(key).index("loss") + 1 :]
    assert lost(cg.mark(loss, params, key | {name: 0 * key[name] for name in backward})) == backward


def test_a_student_who_keeps_decimals_is_held_to_them():
    loss, params, work = SHEETS[1](np.random.default_rng(1))
    work(student := Student("decimals"))
    right = student.answers["db"]
    assert lost(cg.mark(loss, params, student.answers | {"db": round(1.01 * right, 3)})) == ["db"]
    assert cg.mark(loss, params, student.answers | {"db": round(right, 2)})


def test_an_answer_that_is_true_by_chance_after_a_mistake_costs_no_second_mark():
    loss, params, work = SHEETS[2](np.random.default_rng(188))
    work(student := Student("calculator", "h", lambda x: 1.03 * x))
    assert lost(cg.mark(loss, params, student.answers)) == ["h"]


def test_a_long_sum_does_not_excuse_a_wrong_gradient():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(32, 20)).round(2), rng.integers(0, 2, (32, 1))

    def loss(W, V):
        h = np.tanh(X @ W)
        o = cg.sigmoid(h @ V)
        return np.mean((o - y) ** 2)

    params = {"W": rng.normal(0, 0.2, (20, 8)).round(2), "V": rng.normal(size=(8, 1)).round(2)}
    key = {name: np.round(x, 3) for name, x in cg.answer_key(loss, params).items()}
    assert lost(cg.mark(loss, params, key | {"dW": (1.4 * key["dW"]).round(3)})) == ["dW"]


def test_zeros_behind_a_relu_that_a_mistake_switched_off_are_carried():
    def loss(w):
        z = 2 * w
        h = cg.relu(z)
        return (h - 3) ** 2

    answers = {"z": -2, "h": 0, "loss": 9, "dh": -6, "dz": 0, "dw": 0}
    assert lost(cg.mark(loss, {"w": 1}, answers)) == ["z"]


def test_formulas_go_on_from_the_students_own_numbers():
    formulas = {"z": "2*w + b", "o": "σ(z)", "loss": "(o - 1)²", "do": "2 * (o - 1)"}
    formulas |= {"dz": "do · o · (1 − o)", "db": "dz", "dw": "= 2 * dz"}
    assert set(cg.mark(neuron, WEIGHTS, formulas).values()) == {"right"}
    for mistake in ({"do": 0.3}, {"do": "o - 1"}):
        marks = cg.mark(neuron, WEIGHTS, formulas | mistake)
        assert lost(marks) == ["do"] and marks["dw"] == "carried"


def test_a_formula_may_use_the_count_that_the_sheet_shows():
    marks = cg.mark(lambda w: np.mean(w**2), {"w": [0.3, -0.2, 0.7]}, {"dw": "2 * w / N"})
    assert marks["dw"] == "right"


def test_a_formula_may_use_the_data():
    X, y, scale = np.array([[1.0, 2], [3, 5], [0, 1]]), np.array([1.0, 0, 2]), 0.5

    def loss(w):
        out = X @ w
        return scale * np.sum((out - y) ** 2)

    marks = cg.mark(loss, {"w": [0.3, -0.2]}, {"dout": "2 * scale * (out - y)", "dw": "X.T @ dout"})
    assert marks["dout"] == marks["dw"] == "right"


@pytest.mark.parametrize("answers", [{"dz": "dz"}, {"dz": "db"}, {"o": "loss"}])
def test_a_formula_cannot_look_ahead(answers):
    [key], marks = answers, cg.mark(neuron, WEIGHTS, answers)
    assert marks[key] == "wrong" and "there is no" in marks.notes[key]


def test_a_blank_costs_its_own_mark_alone():
    marks = cg.mark(neuron, WEIGHTS, {"z": " ", "o": None, "do": -2, "dw": -1, "db": np.nan})
    assert dict(marks) == dict.fromkeys(KEY, "blank") | {"do": "wrong", "dw": "carried"}
    assert not marks and cg.mark(neuron, WEIGHTS, {}).score == 0


@pytest.mark.parametrize(
    ("loss", "params", "slip", "note"),
    [
        (neuron, WEIGHTS, {"dz": 0.7}, "it should be -0.25"),
        (neuron, WEIGHTS, {"dz": 0.25}, "it should be -0.25"),  # the sign, or the derivative alone?
        (neuron, WEIGHTS, {"dz": -1}, "do alone, not multiplied by the local derivative"),
        (neuron, WEIGHTS, {"dw": 2}, "the local derivative alone, not multiplied by dz"),
        (neuron, WEIGHTS, {"do": -0.5}, "yours is 2 times too small"),
        (fan_out, {"a": 2, "b": 1}, {"db": 3}, "lacks the contribution via c"),
        (fan_out, {"a": 200, "b": 1}, {"c": 202}, "it should be 201"),
    ],
)
def test_a_cause_is_given_only_where_it_is_plain(loss, params, slip, note):
    [key] = slip
    marks = cg.mark(loss, params, cg.answer_key(loss, params) | slip)
    assert marks.to_dict()["notes"][key].endswith(note)


@pytest.mark.parametrize(
    "text",
    [
        " -0,25",
        "−0.25",
        "-1/4",
        "- 1 / 4",
        "-.250",
        "-2.5E-1",
        "-2,5 × 10⁻¹",
        "[-0.25]",
        "\ufeff-0.25\r\n",
        "≈ -0.25",
        "－０．２５",
        "dz = -1 * 0.5 * 0.5 = -0.25",
        "do o(1 - o)",
        "-e^-z / (1 + e^-z)^2",
        "sum(do, axis=None) / 4",
    ],
)
def test_text_as_people_type_it(text):
    assert cg.mark(neuron, WEIGHTS, pd.Series({"dz": text}))["dz"] == "right"


@pytest.mark.parametrize(
    "text", ["no idea", "1/0", "1 1/2", "0.2.5", "nan", "print(1)", 1j, [[1], []]]
)
def test_an_unreadable_answer_costs_its_own_mark_alone(text):
    marks = cg.mark(neuron, WEIGHTS, KEY | {"dz": text})
    assert lost(marks) == ["dz"] and marks["dz"] == "wrong"
    assert marks.notes["dz"].startswith("unreadable") and str(text) in str(marks)


@pytest.mark.parametrize(
    ("truth", "text"), [(1.25, "1,250"), (1250, "1,250"), (150, "150,000"), (-1250.5, "−1,250.5")]
)
def test_a_comma_is_read_as_its_writer_meant_it(truth, text):
    assert cg.mark(lambda w: 1 * w, {"w": truth}, {"loss": text})["loss"] == "right"


def test_keys_are_never_guessed():
    with pytest.raises(ValueError, match="no 'dW'.*dw"):
        cg.mark(neuron, WEIGHTS, {"dW": 1})
    with pytest.raises(ValueError, match="dx would mean both"):
        cg.answer_key(lambda x, dx: x * dx, {"x": 1, "dx": 2})


@pytest.mark.parametrize(
    ("answer", "verdict", "note"),
    [
        ("[[1,2],[3,4]]", "right", ""),
        ("[[1,2], [3,4]]", "right", ""),
        ("1,0 2,0; 3,0 4,0", "right", ""),
        ("1.0, 2.0, 3.0, 4.0", "right", ""),
        ("[[1,0; 2,0]; [3,0; 4,0]]", "right", ""),
        ("(1, 2, 3, 4)", "right", ""),
        ("((1, 2), (3, 4))", "right", ""),
        ("{{1, 2}, {3, 4}}", "right", ""),
        ("1 2 | 3 4", "right", ""),
        ("array([[1., 2.],\n       [3., 4.]])", "right", ""),
        ([["1", "4/2"], [3, 4]], "right", ""),
        (pd.DataFrame([[1, 2], [3, 4]]), "right", ""),
        (cg.Tensor([1, 2, 3, 4]), "right", ""),
        ([[1, 2], [3, ""]], "blank", "missing"),
        ([[1, 3], [2, 4]], "wrong", "at [0, 1], it should be 2: yours is its transpose"),
        ([1, 2], "wrong", "should have 2×2"),
    ],
)
def test_arrays(answer, verdict, note):
    marks = cg.mark(lambda W: np.sum(W**2) / 2, {"W": [[1, 2], [3, 4]]}, {"dW": answer})
    assert marks["dW"] == verdict and note in marks.to_dict()["notes"].get("dW", "")


def test_a_python_branch_and_a_rule_for_plain_arrays():
    cube = cg.Op("cube", lambda x: x**3, [lambda g, out, x: float(g) * 3 * float(x) ** 2])

    def loss(w):
        z = 2 * w if w > 0 else w
        return cube(z)

    marks = cg.mark(loss, {"w": 1}, {"z": 3, "loss": 27, "dz": 27, "dw": 54})
    assert list(marks.values()) == ["wrong", "carried", "carried", "carried"]


def test_the_marked_sheet_shows_their_numbers_the_score_and_the_right_answers():
    marks = cg.mark(neuron, WEIGHTS, {"o": "0,5", "do": -2, "dw": -1})
    shown = " ".join(texts(marks.draw().svg()))
    assert "✓" in shown and "✗" in shown and "-2" in shown
    assert "right answer: 0.25" in shown and "2 of 7 marks" in shown
    assert json.loads(json.dumps(marks.to_dict()))["marks"] == dict(marks)


def two_two_two(w1, w2, w3, w4):
    h1, h2 = cg.sigmoid(0.05 * w1 + 0.37), cg.sigmoid(0.1 * w2 + 0.36)
    o = cg.sigmoid(w3 * h1 + w4 * h2 + 0.6)
    return (0.01 - o) ** 2 / 2


@pytest.mark.parametrize("factor", [-1, 3])
def test_rounding_does_not_excuse_a_small_gradient(factor):
    params = {"w1": 0.15, "w2": 0.25, "w3": 0.4, "w4": 0.25}
    key = cg.answer_key(two_two_two, params)
    assert 0.0005 < key["dw1"] < key["dw2"] < 0.001
    key |= {name: factor * key[name] for name in ("dw1", "dw2")}
    answers = {name: round(x, 3) for name, x in key.items()}
    assert lost(cg.mark(two_two_two, params, answers)) == ["dw2", "dw1"]


def test_mark_and_check_allow_the_same_rounding():
    params, allowed = {"w": 0.37, "b": 0.21}, []
    for dw in np.arange(-0.236, -0.212, 0.002).round(3):
        allowed.append(cg.mark(neuron, params, {"dw": dw})["dw"] == "right")
        assert allowed[-1] == cg.check(neuron, {"w": dw}, params, wrt="w", digits=3).ok, dw
    assert any(allowed) and not allowed[0] and not allowed[-1]


def test_rounding_that_swamps_a_gradient_still_keeps_its_sign():
    def loss(w):
        return 8 * cg.sigmoid(w)  # 1 - o is 0.000 or 0.001, so dw is 0 or 0.008 on paper

    for dw, is_right in [(0.008, True), (0, True), (-0.002, False)]:
        assert (cg.mark(loss, {"w": 8}, {"dw": dw})["dw"] == "right") == is_right
        assert cg.check(loss, {"w": dw}, {"w": 8}, digits=3).ok == is_right
    assert "Keep more digits" in cg.mark(loss, {"w": 8}, {"dw": 0.008}).notes["dw"]


def test_answers_may_use_the_symbols_that_the_sheet_prints():
    t = 0.4

    def loss(beta):
        y_hat = 2 * beta
        return 0.5 * (y_hat - t) ** 2

    answers = {"ŷ": "2β", "loss": "0.5 · (ŷ - t)²", "∂loss/∂ŷ": "ŷ - t", "dβ": "∂loss/∂ŷ · 2"}
    assert cg.mark(loss, {"beta": 0.6}, answers).score == 1
