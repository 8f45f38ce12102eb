"""Running a learner's program: every model in it, notebooks, and what must stay as it was."""

import builtins
import json
import logging
import os
import pickle
import random
import subprocess
import sys
import textwrap
import time
import warnings

import numpy as np
import pytest

import chalkgrad as cg
from chalkgrad.checking import program
from chalkgrad.checking.program import check_in_process
from chalkgrad.checking.report import Report
from chalkgrad.usercode.lines import Line

SETUP = """\
import numpy as np
rng = np.random.default_rng(0)
X, y = rng.normal(size=(8, 3)), rng.normal(size=(8, 1))
W1, W2 = rng.normal(size=(3, 4)), rng.normal(size=(4, 1))
lr = 0.05
"""
LOOP = """\
for epoch in range(50):
    h = np.tanh(X @ W1)
    out = h @ W2
    loss = np.mean((out - y) ** 2)
    d = 2 * (out - y) / len(X)
    dW2 = h.T @ d
    dW1 = X.T @ ((d @ W2.T) * (1 - h ** 2))
    W1 -= lr * dW1
    W2 -= lr * dW2
"""
FAULTY = LOOP.replace(" * (1 - h ** 2)", "")
ENDLESS = LOOP.replace("range(50)", "range(10**9)")
TRAIN = """\
def train(f=np.tanh, slope=lambda h: 1 - h ** 2, penalty=0, rate=0.05, epochs=10**9):
    W1, W2 = rng.normal(size=(3, 4)), rng.normal(size=(4, 1))
    for epoch in range(epochs):
        for rows in (slice(4), slice(4, 8)):
            h = f(X[rows] @ W1)
            miss = h @ W2 - y[rows]
            loss = np.sum(miss ** 2) / 2 + penalty * np.sum(W1 ** 2)
            dW1 = X[rows].T @ (miss @ W2.T * slope(h)) + 2 * penalty * W1[::-1] * W1
            W2 -= rate * h.T @ miss
            W1 -= rate * dW1
def sigmoid(z):
    return 1 / (1 + np.exp(-z))
"""


@pytest.fixture
def checked(tmp_path, monkeypatch):
    monkeypatch.setattr("chalkgrad.checking.running.script.WATCHED_WORK", 2_000)

    def report_on(text, name="net.py", **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
        return check_in_process(tmp_path / name, **options)

    return report_on


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})


def models_in(report):
    return sum(note.startswith("Model ") for note in report.notes) or 1


@pytest.mark.parametrize(
    "rest",
    [
        ENDLESS + FAULTY,
        TRAIN + "train()\ntrain(sigmoid)",
        TRAIN + "for f in (np.tanh, sigmoid):\n    train(f)",
        TRAIN + "for penalty in (0, 0.3):\n    train(penalty=penalty, epochs=3)",
        TRAIN + "for n in (2, 3):\n    train(slope=lambda h: 1 - h ** n)",
        LOOP + "print(undefined)\n" + FAULTY,
        "for run in range(2):\n" + "".join(f"    {x}\n" for x in (LOOP + FAULTY).splitlines()),
    ],
    ids=["loop", "call", "sweep", "penalty", "number", "past a crash", "side by side"],
)
def test_a_wrong_second_model_is_found(rest, checked):
    report = checked(SETUP + rest)
    assert report.verdict == "wrong" and models_in(report) > 1


def test_models_that_differ_only_in_their_numbers_are_not_all_judged(checked):
    report = checked(SETUP + TRAIN + "for rate in np.linspace(0.01, 0.02, 10**5): train(rate=rate)")
    assert (report.verdict, models_in(report)) == ("right", 2)


@pytest.mark.parametrize(
    "rest, line",
    [
        (ENDLESS + "    if epoch > 10**6:\n        W1 -= lr * W1 ** 2\n", 16),
        (LOOP + "def tune(W, dW):\n    W -= lr * dW\n", 16),
        (LOOP + "for step in range(3):\n    W1 -= lr * np.sort(W1) * np.histogram(W1)[0][0]\n", 16),
        (TRAIN + "def main():\n    train()\n    1 / 0\n    train(sigmoid)\nmain()", 21),
        (TRAIN + "train()\ntrain(slope=lambda h: h[:3])", 19),
        (LOOP + "from scipy.optimize import minimize\nminimize(np.square, 1.0)", 16),
        (LOOP + "if lr > 1: exec(open('two.py').read())", 15),
        (LOOP + "raise SystemExit\n" + FAULTY, 23),
        (LOOP + "def tune(W, steps):\n    for step in steps:\n        W -= step\n", 17),
        (LOOP + "def go(V):\n for n in range(9):\n  V -= lr * V ** 2\n  yield\n[*go(W1)]", 17),
    ],
    ids=[
        "later pass",
        "never called",
        "not traced",
        "call after a crash",
        "crashed call",
        "scipy",
        "exec",
        "exit",
        "no product",
        "generator",
    ],
)
def test_training_that_was_not_checked_leaves_the_verdict_open(rest, line, checked):
    report = checked(SETUP + rest)
    assert report.verdict == "unknown" and f"line {line}:" in report.summary
    assert "ran in no step" in report.not_checked[-1]


def before_the_update(code):
    """An endless loop with more code in it."""
    return SETUP + ENDLESS.replace("    W1 -=", textwrap.indent(code, "    ") + "\n    W1 -=")


@pytest.mark.parametrize(
    "code",
    [
        "if epoch > 10**6:\n    dW1 = X.T @ (d @ W2.T)",
        "if 10**6 < epoch: dW1 *= W1",
        "if epoch == 10**6:\n    dW1[0] = dW1[1]",
        "if 2 < epoch < 6:\n    dW1 = X.T @ (d @ W2.T)",
        "if epoch % 2 == 0:\n    pass\nelse:\n    dW1 = X.T @ (d @ W2.T)",
        "if epoch > 10**6:\n    dW1 = X.T @ (d @ W2.T)\nelse:\n    dW1 = 1 * dW1",
        "if epoch > 10**6:\n    dW1 = X.T @ (d @ W2.T)\ndW1 += 0.01 * W1",
        "if epoch > 10**6:\n    dW1: np.ndarray = X.T @ (d @ W2.T)",
        "for extra in range(epoch // 10**6):\n    dW1 = dW1 * W1",
        "def f(g):\n    if epoch < 10**6:\n        return g\n    return g * W1\ndW1 = f(dW1)",
        "f = lambda g: g\nif epoch > 10**6:\n    f = np.square\ndW1 = f(dW1)",
        "late = epoch > 10**6\nif late:\n    dW1 = X.T @ (d @ W2.T)",
    ],
)
def test_a_wrong_gradient_on_some_passes_is_not_right(code, checked):
    assert not checked(before_the_update(code))


@pytest.mark.parametrize(
    "code",
    [
        "if epoch > 10**6:\n    lr = lr * 0.5",
        "lr = 0.05 * 0.5 ** epoch",
        "if epoch % 1000 == 999:\n    out = h @ W2\n    print(np.mean(out - y) * 100)",
        "if epoch > 10**6 and loss > 1:\n    W1 = W1.copy()\n    break",
        "if lr > 1:\n    dW1 = dW1 / lr",
        "if epoch % 2:\n    dW1 = X.T @ (d @ W2.T * (1 - h * h))",
        "dW1 = dW1 + 0 * W1\nlr = 0.01 if epoch > 10**6 else max(0.02, 0.05 - epoch / 10**6)",
        "rows = [X[epoch % 8] for epoch in range(8)]\nlam = 0\ndW1 += lam / len(rows) * W1",
    ],
    ids=[
        "schedule",
        "decay",
        "print",
        "early stop",
        "setting",
        "right branch",
        "floor",
        "no penalty",
    ],
)
def test_other_late_code_costs_no_verdict(code, checked):
    report = checked(before_the_update(code))
    assert report, str(report)


@pytest.mark.parametrize(
    "code",
    [
        "dW1 += max(0, epoch - 10**6) * W1 ** 2",
        "dW1 += W1 ** 2 * 0.1 * min(1, epoch // 10**6)",
        "dW1 += np.clip(epoch - 10**6, 0, 1) * X.T @ h",
        "dW1 += 1 / (1 + np.exp(300 - epoch / 10**4)) * W1 ** 2",
        "dW1 += np.where(epoch == 10**6, W1 ** 2, 0)",
        "dW1 = X.T @ ((d @ W2.T) * (1 - (epoch < 10**6) * h ** 2))",
        "dW1 += np.maximum(W1 ** 2 + epoch - 10**6, 0)",
        "early = epoch < 10**6\ndW1 = np.where(early, dW1, W1 ** 2)",
        "over = epoch - 10**6\nramp = max(0, over)\ndW1 += ramp * W1 ** 2",
        "def penalty(W, strength): return strength * W ** 2\ndW1 += penalty(W1, epoch // 10**6)",
        "def ramp(): return epoch // 10**6\ndW1 += ramp() * W1 ** 2",
    ],
)
def test_a_term_that_a_count_switches_later_is_not_right(code, checked):
    report = checked(before_the_update(code))
    assert report.verdict == "unknown" and "switched on or off" in report.summary, str(report)


@pytest.mark.parametrize("setting", ["max(0, epoch - 10**6)", "[0, 0.1][epoch // 10**6]"])
def test_a_term_that_an_outer_loop_switches_on_is_not_right(setting, checked):
    code = TRAIN.replace("        for rows", f"        penalty = {setting}\n        for rows")
    assert "line 14: `dW1 = " in checked(SETUP + code + "train()").summary


BATCHES = """\
settings = {{"share": 1.0}}
for epoch in range(40):
    {schedule}
    for rows in (slice(4), slice(4, 8)):
        h = np.tanh(X[rows] @ W1)
        loss = np.sum((h @ W2 - y[rows]) ** 2) / 2
        d = h @ W2 - y[rows]
        dW1 = X[rows].T @ (d @ W2.T * (1 - {share} * h**2))
        W1, W2 = W1 - lr * dW1, W2 - lr * h.T @ d
"""


@pytest.mark.parametrize(
    ("schedule", "share"),
    [
        ("pass", "max(0, 1 - epoch / 5000)"),
        ("share = 0.99**epoch", "share"),
        ("settings['share'] = 0.99**epoch", "settings['share']"),
        ("pass", "[1, 0][epoch // 30]"),
        ("lr = 0.05 * (1 - epoch / 20)", "1"),
    ],
)
def test_a_gradient_that_goes_wrong_in_later_epochs_is_not_right(schedule, share, checked):
    report = checked(SETUP + BATCHES.format(schedule=schedule, share=share))
    assert report.verdict == "unknown" and "the first steps are right" in report.summary


@pytest.mark.parametrize(
    "rate",
    ["min(1, epoch / 10)", "(1 - epoch / 39)", "0.5 ** (epoch // 10)", "np.cos(epoch / 30)"],
)
def test_a_schedule_costs_no_verdict_though_it_starts_or_ends_at_0(rate, checked):
    report = checked(SETUP + BATCHES.format(schedule=f"lr = 0.05 * {rate}", share=1))
    assert report, str(report)


def test_a_term_that_a_fixed_setting_hides_is_listed(checked):
    report = checked(SETUP + TRAIN + "train()")
    assert report and "was 0 in each step that I checked: net.py, line 13." in str(report)
    scheduled = "lr = 0.05 / (1 + epoch)\nlam = 0\nW1 -= lr * lam * W1 ** 2"
    assert "was 0 in each step" in checked(before_the_update(scheduled)).not_checked[0]


def test_a_factor_that_is_off_only_at_some_times_is_checked(checked):
    loop = """\
w = 0.5
for epoch in range(50):
    state, slope = 0.3, 0.0
    for t in range(4):
        state, slope = (t > 0) * w * state + X[t, 0], (t > 0) * (state + w * slope)
    loss = (state - 2) ** 2 / 2
    w -= lr * (state - 2) * slope
"""
    report = checked(SETUP + loop)
    assert report and not report.not_checked, str(report)


def test_the_class_of_a_one_against_all_model_is_no_switch(checked):
    loop = """\
labels = np.arange(8)[:, None] % 3
for k in range(3):
    w = np.zeros((3, 1))
    for epoch in range(30):
        w -= lr * X.T @ (1 / (1 + np.exp(-X @ w)) - (labels == k))
"""
    assert checked(SETUP + loop)


def test_a_script_without_a_loop_may_annotate_its_weights(checked):
    assert checked("w: float = 0.5\nloss = (3 * w - 1) ** 2\ndw: float = 6 * (3 * w - 1)")


@pytest.mark.parametrize(
    "cell",
    [
        "!python two.py",
        "%%bash\npython3 -u two.py",
        "import os\nos.system('python two.py')",
        "get_ipython().system('python two.py')",
    ],
)
def test_a_script_that_was_not_run_leaves_the_verdict_open(cell, checked):
    report = checked(notebook(SETUP, LOOP, cell), "net.ipynb")
    assert report.verdict == "unknown" and "cell 3" in report.summary and "%run" in str(report)


def test_other_code_that_never_ran_is_only_listed(checked):
    unused = "def total(xs):\n    s = 0\n    for x in xs:\n        s += x * x\n    return s\n"
    report = checked(SETUP + LOOP + unused)
    assert report and report.not_checked == [
        "code that ran in no step that I checked: net.py, line 18."
    ]
    assert not checked(SETUP + LOOP).not_checked


def test_the_step_is_the_innermost_loop_that_moves_every_weight(checked):
    loop = """\
w, b = np.zeros((3, 1)), 0.5
for epoch in range(50):
    start = b
    for rows in [slice(8)]:
        miss = X[rows] @ w + start - y[rows]
        loss = np.sum(miss ** 2) / 2
        w -= lr * X[rows].T @ miss
    b -= lr * miss.sum()
"""
    assert checked(SETUP + loop).parameters == {"w": "right", "b": "right"}


def test_a_loop_may_end_with_its_forward_pass(checked):
    head, *body = LOOP.splitlines(True)
    forward = "".join(body[:3])
    assert checked(SETUP + forward.replace("    ", "") + head + "".join(body[3:]) + forward)


@pytest.mark.parametrize("epochs, is_finished", [(3, True), (10**6, False)])
def test_the_real_run_is_watched_from_its_own_start(epochs, is_finished, checked, monkeypatch):
    steps = []
    monkeypatch.setattr(
        program, "report_on", lambda step, *_: steps.append(step) or Report("right", "")
    )
    loop = f"w = 1.0\nfor epoch in range({epochs}):\n    for x in (1.0, 1.0):\n"
    checked(loop + "        loss = (w * x) ** 2 / 2\n        w -= 0.01 * w * x * x\n")
    run = steps[0].watched
    assert (run.is_finished, run.passes == 6) == (is_finished, is_finished)
    assert is_finished or run.planned == 2 * epochs
    assert all(np.isclose(point["w"], 0.99**passes) for passes, point in run.history.items())


@pytest.mark.parametrize(
    "before, inside, after, told",
    [
        (
            "import no_such_charts as c\nfrom no_such.a import b",
            "",
            "c.show(b(h))",
            "no_such_charts",
        ),
        ("from no_such_bar import tqdm\n[n + 1 for n in tqdm(range(3))]", "", "", "no_such_bar"),
        (
            "try:\n    import no_such_np as xp\nexcept ImportError:\n    xp = np\nX = xp.abs(X)",
            "",
            "",
            "",
        ),
        ("lr = float(input('Rate: ') or 0.1)", "", "while True: input()", "asks for input"),
        ("", "", "print(losses)", "NameError"),
        ("from numpy import no_such_name", "", "", "numpy.no_such_name"),
        ("from no_such import Base, log\nclass View(Base): pass", "    log(loss)\n", "", "no_such"),
        ("from pylab import *", "    line, = plot(sqrt(abs(out)))\n", "", ""),
        ("import os\nos.system('cls')\nimport time", "    time.sleep(9)\n", "", ""),
        (
            "import matplotlib.pyplot as plt\nfigure, (left, right) = plt.subplots(1, 2)",
            "    line, = left.plot(out)\n    line.set_ydata(out)\n    plt.pause(9)\n",
            "with plt.xkcd():\n    for axes, W in zip(figure.axes, (W1, W2)): axes.imshow(W)",
            "",
        ),
    ],
    ids=[
        "import",
        "progress bar",
        "own fallback",
        "input",
        "fault",
        "name",
        "logger",
        "pylab",
        "shell",
        "plots",
    ],
)
def test_what_the_training_does_not_need_costs_no_verdict(before, inside, after, told, checked):
    report = checked(f"{SETUP}{before}\n{LOOP}{inside}{after}")
    said = " ".join(report.notes + report.not_checked)
    assert report and told in said and bool(told) == bool(said), str(report)


@pytest.mark.parametrize(
    "code, told",
    [
        (SETUP + "import no_such_data\nX = no_such_data.load() / 255\n" + LOOP, "no_such_data"),
        (SETUP + "X = np.loadtxt('rows.csv')\n" + LOOP, "--cwd"),
        (SETUP + LOOP.replace("range", "xrange"), "Python 2"),
        ("print 'loss'", "Python 2"),
        (SETUP + TRAIN, "--run"),
        (SETUP + "import subprocess\nsubprocess.run(['true'])\n" + LOOP, "start no process"),
        (
            SETUP + "from chalkgrad import nn, optim\nmodel = nn.Linear(3, 1)\n"
            "sgd = optim.SGD(model.parameters(), lr)\nfor epoch in range(5):\n"
            "    sgd.zero_grad()\n    nn.mse(model(X), y).backward()\n    sgd.step()\n",
            "takes its gradients from chalkgrad",
        ),
    ],
    ids=["package", "data", "xrange", "print", "definitions", "process", "chalkgrad"],
)
def test_the_cause_of_no_verdict_is_named(code, told, checked):
    report = checked(code)
    assert report.verdict == "unknown" and told in report.summary


def test_run_and_cwd(checked, tmp_path):
    np.savetxt(tmp_path / "rows.txt", np.eye(8, 3))
    code = SETUP + "X = np.loadtxt('rows.txt')\n" + TRAIN
    assert checked(code, "code/net.py", run="train()", cwd=tmp_path)
    assert "--run, line 1" in checked(code, run="trian()").summary


@pytest.mark.parametrize(
    "cells",
    [
        ["!pip install -q numpy \\\n    matplotlib", SETUP],
        ["ls", "pwd", "pip install numpy\nnames = !ls\nnp.dot?\n!echo it's (", SETUP],
        ["%run -i setup_data"],
        ["cd data", "%cd nowhere", SETUP + "open('rows.txt').close()"],
        [
            "  rate = 0.1\n  if rate:\n      %timeit -n 1 -r1 abs(rate)",
            ">>> a = 1\n>>> b = (a\n... )",
            SETUP,
        ],
        ["%%bash\nrm -r data", "%%capture\n" + SETUP, "%time c = 7\na = (8\n    %c\n    != 0)"],
        ["%%writefile start.py\n" + SETUP, "from start import *"],
        ["import asyncio\nawait asyncio.sleep(0)", SETUP],
    ],
    ids=["continued", "automagic", "run", "cd", "pasted", "cell magics", "writefile", "await"],
)
def test_what_ipython_takes_in_a_cell(cells, checked, tmp_path):
    (tmp_path / "setup_data.py").write_text(SETUP)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/rows.txt").touch()
    report = checked(notebook(*cells, LOOP), "net.ipynb")
    assert report, str(report)
    assert {x.name for x in tmp_path.iterdir()} == {"setup_data.py", "data", "net.ipynb"}


def test_a_notebook_is_judged_on_the_module_that_it_writes(checked, tmp_path):
    (tmp_path / "layers.py").write_text("def slope(h):\n    return 1 - h ** 2\n")
    cell = "%%writefile layers.py\ndef slope(h):\n    return 1 - h\n"
    loop = LOOP.replace("(1 - h ** 2)", "slope(h)")
    text = notebook(cell, "from layers import slope\n" + SETUP, loop)
    assert checked(text, "net.ipynb").verdict == "wrong"


def test_an_exported_notebook(checked):
    magics = "from IPython import get_ipython\n"
    magics += "get_ipython().magic('matplotlib inline')\nget_ipython().system('ls')\n"
    assert checked(f"{magics}{SETUP}get_ipython().run_cell_magic('time', '', {LOOP!r})")


def test_a_line_of_a_running_notebook_counts_blank_lines():
    code = "from IPython import InteractiveShell\nshell = InteractiveShell.instance()\n"
    cell = "\n\nfrom chalkgrad.usercode.lines import *\nprint(running_lines()[0].place)"
    code += f"shell.run_cell('pass', True), shell.run_cell({cell!r}, True)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout == "your notebook, cell 2, line 4\n"
    assert Line("net.py", 3).place == "net.py, line 3"


def test_a_module_in_the_parent_folder(checked, tmp_path):
    (tmp_path / "library.py").write_text(SETUP + TRAIN)
    code = "import sys\nsys.path.append('..')\nimport library\nlibrary.train()"
    assert checked(code, "week3/net.py")


def test_a_compiled_library_writes_to_a_copy(checked, tmp_path):
    code = "import sqlite3\nwith sqlite3.connect('runs.db') as db:\n    db.execute({!r})\n"
    subprocess.run([sys.executable, "-c", code.format("create table t (x)")], cwd=tmp_path)
    saved = (tmp_path / "runs.db").read_bytes()
    assert checked(code.format("insert into t values (1)") + SETUP + LOOP)
    assert (tmp_path / "runs.db").read_bytes() == saved


@pytest.mark.parametrize(
    "code",
    [
        "import os\nos.system('echo changed > {file}')",
        "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'open({file!r}, \"w\")'])",
        "import multiprocessing as m\nm.get_context('spawn').Process(target=open, args=({file!r}, 'w')).start()",  # noqa: E501
        "import io\nio.FileIO({file!r}, 'w')",
        "import threading\nthread = threading.Thread(target=open, args=({file!r}, 'w'))\nthread.start()\nthread.join()",  # noqa: E501
        "import os, tempfile\nwith tempfile.NamedTemporaryFile(delete=False) as f: os.replace(f.name, {file!r})",  # noqa: E501
    ],
    ids=["shell", "subprocess", "multiprocessing", "raw file", "thread", "temporary file"],
)
def test_no_other_way_changes_a_file(code, checked, tmp_path):
    (file := tmp_path / "results.txt").write_text("mine")
    checked(code.format(file=str(file)))
    assert file.read_text() == "mine"


def test_check_step_leaves_a_checkpoint_alone(tmp_path):
    (path := tmp_path / "weights.pkl").write_bytes(b"a week of training")
    x, model = np.arange(6.0).reshape(3, 2), {"w": np.ones(2)}

    logger = logging.Logger("training")
    logger.addHandler(handler := logging.FileHandler(path))

    def step():
        logger.warning("a step")
        model["w"] -= 0.01 * x.T @ (x @ model["w"] - x[:, 0])
        with open(path, "wb") as file:
            pickle.dump(model, file)

    assert cg.check_step(step, model) and path.read_bytes() == b"a week of training"
    handler.close()


def test_the_interpreter_is_left_as_it_was(checked, tmp_path, capfd):
    def state():
        modules = [dict(vars(x)) for x in (builtins, os, os.path, time, np.random)]
        settings = [np.geterr(), np.get_printoptions(), [*warnings.filters], os.getcwd()]
        seeds = [random.getstate(), np.random.get_state()[1].tolist()]
        return modules, settings, seeds, [*sys.path], sys.argv, sys.modules["__main__"], sys.stdout

    code = "from parts import *\nnp.seterr(all='raise')\nnp.set_printoptions(2)\nprint(X)\n"
    before = state()
    for setup, verdict in [(SETUP, "right"), (SETUP + "del lr", "unknown")]:
        (tmp_path / "parts.py").write_text(setup)
        assert checked(code + LOOP).verdict == verdict
    assert state() == before and "parts" not in sys.modules and capfd.readouterr() == ("", "")


def test_the_verdict_is_told_before_the_end(checked):
    told = []
    report = checked(SETUP + FAULTY, on_verdict=lambda x: told.append((x.verdict, x.patch)))
    assert told[0] == ("wrong", "") and told[-1] == ("wrong", report.patch)


ENGINE = """\
class Value:
    def __init__(self, data, parts=()):
        self.data, self.grad, self.parts = data, 0.0, parts
    def __add__(self, other):
        return Value(self.data + other.data, [(self, 1.0), (other, 1.0)])
    def __mul__(self, other):
        return Value(self.data * other.data, [(self, other.data), (other, self.data)])
    def backward(self, upstream=1.0):
        self.grad += upstream
        for part, local in self.parts:
            part.backward(upstream * local)
"""
USE = "w = Value(1.0)\nwhile True:\n    (w * w).backward()\n    w.data -= 0.1 * w.grad\n"


def test_an_autograd_class_is_checked_without_its_training(checked, tmp_path):
    assert checked(ENGINE + USE)
    assert checked(ENGINE + USE + SETUP + FAULTY).verdict == "unknown"
    (tmp_path / "engine.py").write_text(ENGINE.replace("(other, self.data)", "(other, other.data)"))
    assert checked("from engine import Value\n" + USE).verdict == "wrong"


XOR_BY_SAMPLE = """\
import numpy as np
def train(X, T, W, b, v):
    for epoch in range(20):
        for x, t in zip(X, T):
            h = np.tanh(x @ W + b)
            out = h @ v
            d_h = (out {sign} t) * v * (1 - h**2)
            v -= 0.1 * (out - t) * h
            W -= 0.1 * np.outer(x, d_h)
            b -= 0.1 * d_h
rng = np.random.default_rng({seed})
X, T = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0.0, 1, 1, 0])
train(X, T, rng.normal(size=(2, 3)), *rng.normal(size=(2, 3)))
"""


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sign, verdict", [("-", "right"), ("+", "wrong")])
def test_a_mistake_that_a_target_of_zero_hides_is_found(sign, verdict, seed, tmp_path):
    (tmp_path / "xor.py").write_text(XOR_BY_SAMPLE.format(sign=sign, seed=seed))
    assert check_in_process(tmp_path / "xor.py").verdict == verdict


def planted(*_):
    raise NameError("planted")


@pytest.mark.parametrize("part", ["compare", "find_patch"])
def test_a_failure_of_ours_after_the_verdict_is_told(part, checked, monkeypatch):
    monkeypatch.setattr(f"chalkgrad.checking.entry.{part}", planted)
    for report in checked(SETUP + FAULTY), cg.check(lambda w: w**2, lambda w: w * 3, {"w": 2.0}):
        assert report.verdict == "wrong"
        assert "NameError: planted" in report.failure and "The verdict stands" in str(report)


def test_a_failure_of_ours_is_not_put_down_to_the_program(checked, monkeypatch):
    monkeypatch.delattr("chalkgrad.checking.entry.judge")
    report = checked(f"{SETUP}try:\n{textwrap.indent(LOOP, '  ')}except Exception:\n  pass")
    assert report.verdict == "unknown" and "fault in chalkgrad" in report.failure
