"""The playground's Python, without a browser: its numbers are those of the learner's program."""

from pathlib import Path

import numpy as np
import pytest

from chalkgrad.playground import observer
from chalkgrad.playground.session import Session

ROOT = Path(__file__).parents[2]
START = "import numpy as np\nimport chalkgrad as cg\nfrom chalkgrad import nn, optim\n"
LINE = "x = np.arange(4.0)\ny = 2 * x + 1\nw, b = cg.Parameter(0.0), cg.Parameter(0.0)\n"
NETWORK = """
rng = np.random.default_rng(0)
x = rng.normal(size=(12, 2))
y = (x[:, :1] * x[:, 1:] > 0) * 1.0
model = nn.Sequential(nn.Linear(2, 3, rng=0), nn.Tanh(), nn.Linear(3, 1, rng=1))
w = model[0].w.named("w")
"""

# Each trains for STEPS passes, and prints its last loss and then the first number of `w`.
TRAININGS = {
    "one sample at a time": LINE
    + """
for n in range(STEPS):
    loss = (w * x[n % 4] + b - y[n % 4]) ** 2
    loss.backward()
    w.data -= 0.02 * w.grad
    b.data -= 0.02 * b.grad
    w.grad = b.grad = None
print(loss.item(), w.item())
""",
    "only some weights": LINE
    + """
for n in range(STEPS):
    loss = np.mean((w * x + b - y) ** 2)
    w.grad = None
    loss.backward()
    with cg.no_grad():
        w -= 0.03 * w.grad
print(loss.item(), w.item())
""",
    "momentum in a function": NETWORK
    + """
def train():
    sgd = optim.SGD(model.parameters(), lr=0.2, momentum=0.5)
    for n in range(STEPS):
        sgd.zero_grad()
        loss = nn.mse(model(x), y)
        loss.backward()
        sgd.step()
    print(loss.item(), w.data[0, 0])
if __name__ == "__main__":
    train()
""",
    "batches, and predictions afterwards": NETWORK
    + """
adam = optim.Adam(model.parameters(), lr=0.05)
for n in range(STEPS):
    rows = slice(n % 4, None, 4)
    adam.zero_grad()
    loss = nn.binary_cross_entropy(model(x[rows]), y[rows])
    loss.backward()
    adam.step()
print(loss.item(), w.data[0, 0])
for x in ([0, 1], [1, 1]):
    loss = model(x).sum()
""",
}


class Page:
    """What the page asks of a Session."""

    def __init__(self, folder, capsys):
        self.session, self.capsys = Session(folder / "program.py"), capsys

    def run(self, code, start=START):
        reply = self.session.run(start + code)
        self.printed = self.capsys.readouterr().out
        return reply

    def numbers_printed_by(self, code):
        self.run(code)
        return [float(word) for word in self.printed.split()]

    def do(self, action="", *arguments, panel=""):
        return self.session.show(panel, "across", action, arguments)

    def table(self):
        rows = self.do(panel="picture")["table"]
        return {x["name"]: x["values"][:1] + x["gradients"][:1] + x["next"][:1] for x in rows}


@pytest.fixture
def page(tmp_path, capsys):
    return Page(tmp_path, capsys)


def first_weight(reply):
    return next(x["values"][0] for x in reply["sliders"] if x["name"] == "w")


@pytest.mark.parametrize("code", TRAININGS.values(), ids=TRAININGS)
def test_it_shows_the_programs_last_pass_and_goes_on_as_the_program_would(page, code):
    _, later_weight = page.numbers_printed_by(code.replace("STEPS", "20"))
    loss, weight = page.numbers_printed_by(code.replace("STEPS", "12"))
    shown = page.do(panel="picture")
    assert shown["loss"] == loss and len(shown["losses"]) == 11
    assert page.table()["loss"][0] == loss and page.table()["w"][2] == weight
    assert f"{loss:.4g}".partition("e")[0] in shown["picture"]
    assert first_weight(page.do("step")) == weight
    assert first_weight(page.do("play", 8)) == pytest.approx(later_weight)
    assert page.capsys.readouterr().out == ""  # the program does not run again


@pytest.mark.parametrize("code", TRAININGS.values(), ids=TRAININGS)
def test_rewind_and_play_repeat_the_programs_training(page, code):
    _, weight = page.numbers_printed_by(code.replace("STEPS", "12"))
    losses = page.do()["losses"]
    page.do("rewind")
    again = page.do("play", 12)
    assert again["losses"][:-1] == pytest.approx(losses)
    assert first_weight(again) == pytest.approx(weight)


@pytest.mark.parametrize(
    "update", ["w = w - 0.03 * w.grad", "w = cg.Parameter(w.data - 0.03 * w.grad)"]
)
def test_a_weight_that_is_made_anew_at_each_step(page, update):
    loop = "for n in range(5):\n    loss = np.sum((w * x - y) ** 2)\n    loss.backward()\n    "
    loss, weight = page.numbers_printed_by(f"{LINE}{loop}{update}\nprint(loss.item(), w.item())")
    shown = page.do()
    assert (shown["loss"], shown["rate"]) == (loss, pytest.approx(0.03))
    assert first_weight(page.do("step")) == pytest.approx(weight)
    assert first_weight(page.do("rewind")) == 0


def test_fit_ends_where_its_history_does(page):
    loss, weight = page.numbers_printed_by(
        NETWORK + "history = cg.fit(model, x, y, loss=nn.mse, epochs=9,\n"
        "    optimizer=optim.Adam(model.parameters(), lr=0.05))\n"
        "print(history.loss[-1], w.data[0, 0])"
    )
    shown = page.do()
    assert (shown["loss"], first_weight(shown), shown["rate"]) == (loss, weight, 0.05)


def test_the_last_of_two_trainings_is_the_one_that_goes_on(page):
    reply = page.run("w = cg.Parameter(1.0)\n(w * 2).backward()\n(w * w * 3).backward()")
    assert reply["batches"] == 1
    assert page.do("play", 2)["losses"] == pytest.approx([2, 3, 3 * 0.4**2])


def test_old_batches_are_dropped_when_they_fill_the_memory(page, monkeypatch):
    monkeypatch.setattr(observer, "MAX_NUMBERS", 5_000)
    reply = page.run("w = cg.Parameter(1.0)\nfor x in range(99):\n    (w * x).backward()")
    assert reply["passes"] == 99 and 2 < reply["batches"] < 20


@pytest.mark.parametrize(
    "code",
    [
        "w = cg.Parameter({w})\nloss = 0\nfor k in range(3):\n    loss = loss + k * w * w",
        "w = cg.Parameter({w})\nparts = [w**k for k in (1, 2)]\ne = sum(parts)",
        "w = cg.Tensor({w}, requires_grad=True)\nloss = np.where(w > 0, w, w * w) * 3",
        "def loss(w):\n    return w * w * 3\nparams = dict(w={w})",
        "w = cg.Parameter({w}); y = w**3 + 2 * w; y.backward(); print(w.grad)",
        "w = cg.Parameter({w})\nprint(w.data)\n(w * w).backward()",
        "def main():\n    w = cg.Parameter({w})\n    loss = w * w\n    other = w + 1\nmain()",
        "class Net:\n    def forward(self):\n        return self.w**2\n"
        "net = Net()\nnet.w = cg.Parameter({w})\nloss = net.forward()",
    ],
)
def test_a_move_is_the_same_as_editing_the_program(page, code):
    page.run(code.format(w=-1.5))
    edited = page.table()
    assert page.run(code.format(w=2.0))["frozenLine"] is None
    before = page.table()
    page.do("move", "w", 0, -1.5)
    assert page.table() == edited != before


@pytest.mark.parametrize(
    "code",
    [
        "x = {x}\nw = cg.Parameter(2.0)\nloss = (w * x - 1) ** 2 + x * w",
        "x = np.array([{x}, 2])\nw = cg.Parameter(2.0)\nloss = nn.mse(w * x, [1, 2])",
    ],
)
def test_an_input_has_a_slider_too(page, code):
    page.run(code.format(x=0.5))
    edited = page.table()
    page.run(code.format(x=3))
    moved = page.do("move", "x", 0, 0.5, panel="derivation")
    assert page.table() == edited and "x" in moved["derivation"]


def test_a_count_or_an_input_that_numpy_has_changed_has_no_slider(page):
    page.run(f"{LINE}n = 3\nloss = sum(np.sum(w * x + b * x**2 - y) for k in range(n))")
    assert [slider["name"] for slider in page.do()["sliders"]] == ["w", "b", "y"]


def test_a_long_training_keeps_its_names_and_lines(page, monkeypatch):
    code = (
        "def error(w):\n    h = 3 * w\n    return h if h > 0 else -h\nw = cg.Parameter(9.0)\n"
        "for n in range(5):\n    error(w).backward()\n    w.data -= 0.01 * w.grad"
    )
    reply, followed = page.run(code), page.do(panel="steps")
    monkeypatch.setattr(observer, "FOLLOWED_PASSES", 2)
    assert page.run(code) == reply and reply["frozenLine"] == 6
    assert page.do(panel="steps") == followed and "h = 3 * w" in followed["steps"]


def test_a_training_after_a_long_one_is_shown_too(page, monkeypatch):
    monkeypatch.setattr(observer, "FOLLOWED_PASSES", 1)
    page.run("w = cg.Parameter(2.0)\n(w * w).backward()\nh = w * 3\n(h * h).backward()")
    assert page.table()["h"] == [6, 12] and page.do(panel="steps")["loss"] == 36


@pytest.mark.parametrize(
    "line",
    [
        "h = h if h > 0 else 2 * h",
        "h = max(h, 0)",
        "h = h if h.item() > 0 else 2 * h",
        "h = h * float(w.data)",
        "h = h * (w + 1).detach()",
    ],
)
def test_a_value_that_left_the_graph_is_mentioned(page, line):
    assert page.run(f"w = cg.Parameter(2.0)\nh = 3 * w\n{line}\nloss = h * h")["frozenLine"] == 6


@pytest.mark.parametrize("setting, rate", [("lr = 2", 2), ("learning_rate = 0.3", 0.3), ("", 0.1)])
def test_the_rate_of_a_program_that_takes_no_step(page, setting, rate):
    page.run(f"w = cg.Parameter(1.0)\n{setting}\nloss = w * w")
    assert page.do()["rate"] == rate


def test_the_update_is_written_out_only_if_it_is_plain_descent(page):
    code = "w = cg.Parameter(3.0)\nloss = w * w\nsteps = optim.{}([w], lr=0.25)"
    page.run(code.format("SGD"))
    assert "1.5" in page.do(panel="derivation")["derivation"]
    page.run(code.format("Adam"))
    assert "1.5" not in page.do(panel="derivation")["derivation"]
    assert page.table()["w"] == pytest.approx([3, 6, 2.75])


def test_a_step_gives_the_textbook_numbers(page):
    page.run((ROOT / "docs/playground/examples/two_two_two.py").read_text("utf-8"))
    stepped = page.do("step")
    assert stepped["losses"] == [pytest.approx(0.298371109)]
    weights = {slider["name"]: slider["values"][0] for slider in stepped["sliders"]}
    assert (weights["W1"], weights["W2"]) == pytest.approx((0.149780716, 0.35891648))


@pytest.mark.parametrize("name", ["neuron", "forecaster", "moons", "spiral"])
def test_the_examples_learn(page, name):
    page.run((ROOT / f"docs/playground/examples/{name}.py").read_text("utf-8"))
    played = page.do("play", 1000)
    assert played["loss"] < played["losses"][0] / 10 and played["learned"]


def test_divergence_shows_in_the_numbers_and_can_be_rewound(page):
    page.run("w = cg.Parameter(3.0)\nloss = w**4")
    page.do("set_rate", 10)
    assert not np.isfinite(page.do("play", 20, panel="picture")["loss"])
    assert page.do("rewind")["loss"] == 81


@pytest.mark.parametrize(
    "loss",
    [
        "nn.mse(cg.sigmoid(z), y)",
        "nn.binary_cross_entropy(z, y)",
        "nn.cross_entropy(np.hstack([0 * z, z]), y[:, 0])",
        "-np.mean(y * np.log(p := cg.sigmoid(z)) + (1 - y) * np.log(1 - p))",
        "np.mean(-y * np.log(p := cg.sigmoid(z)) - (1 - y) * np.log(1 - p))",
        "nn.binary_cross_entropy(z, y) + 0.1 * np.sum(w * w)",
    ],
)
def test_the_boundary_is_the_models_whatever_the_loss(page, loss):
    page.run(f"{NETWORK}z = model(x)\nloss = {loss}")
    scope = {}
    exec(START + NETWORK, scope)
    learned = page.do()["learned"]
    xs, ys = learned["ticks"]
    corner = scope["model"]([xs[-1], ys[0]]).sigmoid().item()
    assert learned["grid"][0][-1][1] == pytest.approx(corner)
    assert np.argmax(learned["targets"], axis=1).tolist() == scope["y"].ravel().tolist()


def test_a_sample_counts_once_however_many_batches_it_was_in(page):
    page.run(
        NETWORK + "cg.fit(model, x, y, loss=nn.mse, epochs=3, batch_size=5, shuffle=True,\n"
        "    optimizer=optim.SGD(model.parameters(), lr=0.1))"
    )
    assert len(page.do()["learned"]["points"]) == 12


def test_the_curve_is_over_the_samples_of_every_batch(page):
    page.run(TRAININGS["one sample at a time"].replace("STEPS", "12"))
    shown = page.do()
    (w,), (b,) = (slider["values"] for slider in shown["sliders"])
    inputs, outputs, points, targets = (
        np.ravel(shown["learned"][key]) for key in ("ticks", "grid", "points", "targets")
    )
    assert outputs == pytest.approx(w * inputs + b)
    assert (points.tolist(), targets.tolist()) == ([0, 1, 2, 3], [1, 3, 5, 7])


@pytest.mark.parametrize(
    "error, has_outputs",
    [
        ("w * x**2 + b * x - y", True),  # NumPy has squared x outside the graph
        ("(h := (w + 1) * x) - h.max() + b - y", True),
        ("y - w * x - b", False),
        ("w * x[:, None] + b - y", False),
    ],
)
def test_no_curve_is_drawn_that_the_graph_cannot_give(page, error, has_outputs):
    page.run(f"{LINE}loss = np.sum(({error}) ** 2)")
    learned = page.do()["learned"]
    assert not learned.get("ticks") and ("outputs" in learned) == has_outputs


@pytest.mark.parametrize(
    "code, error",
    [("print(v)", "NameError"), ("print(", "SyntaxError"), ("cg.Tensor(1).backward()", "Value")],
)
def test_an_error_has_its_line(page, code, error):
    reply = page.run(code)
    assert reply["error"].startswith(error) and reply["line"] == 4


def test_a_program_that_only_uses_grad_has_its_prints_and_no_loss(page):
    reply = page.run("def f(w):\n    e = w * w\n    return e\nprint(cg.grad(cg.grad(f))(1.0))")
    assert page.printed == "2.0\n" and "passes" not in reply and "error" not in reply


def test_a_saved_file_is_named_and_an_exit_is_no_error(page):
    reply = page.run("np.save('w.npy', [1])\nraise SystemExit")
    assert reply == {"saved": ["w.npy"], "hasPlotted": False} and not Path("w.npy").exists()


def test_a_numpy_program_is_checked_and_then_printed(page):
    code = (ROOT / "examples/faulty_xor.py").read_text("utf-8").replace("20_000", "20")
    assert page.run(code + "print('the end')", start="")["verdict"] == "wrong"
    assert "W2" in page.do(panel="derivation")["derivation"]
    page.session.execute()
    assert page.capsys.readouterr().out.endswith("the end\n")
