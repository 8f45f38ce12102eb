"""Learners' programs, and a judge of `check`'s patches that shares no code with it.

`make accuracy` runs this file for the figures in docs/reference/comparison.md. Give it a folder
in the form of tests/programs to measure on others.
"""

import json
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import chalkgrad as cg

PROGRAMS = Path(__file__).parent / "programs"
LARGE = {  # a line of each, and a fault to plant in its place
    "weight_lists": ("* (1 - acts[l])", "* (1 + acts[l])"),
    "parameters_dict": (' * (cache["Z1"] > 0)', ""),
    "layer_objects": ("1 - self.y ** 2", "1 - self.y"),
    "character_rnn": ("later = W.T.dot", "later = W.dot"),
    "neuron_objects": ("in outputs) * n.output * (1 - n.output)", "in outputs) * n.output"),
}


def labels(folder=PROGRAMS):
    return json.loads((folder / "answers.json").read_text())


def check_pair(file):
    pair = runpy.run_path(str(file))
    return cg.check(pair["loss"], pair["by_hand"], pair["PARAMS"])


def patched(file, patch, into):
    """A copy of the file, among copies of its neighbours, with the patch applied by `patch`."""
    shutil.copytree(file.parent, into, dirs_exist_ok=True)
    subprocess.run(["patch", "-sp0", "--binary"], input=patch.encode(), cwd=into, check=True)
    return Path(into, file.name)


def central_differences(loss, point, step=1e-6):
    gradients = {name: np.zeros(np.shape(x)) for name, x in point.items()}
    for name, gradient in gradients.items():
        for index in np.ndindex(gradient.shape):
            for sign in (1, -1):
                moved = {key: np.array(x, float) for key, x in point.items()}
                moved[name][index] += sign * step
                value = loss(**{key: x[()] for key, x in moved.items()})
                gradient[index] += sign * np.sum(value) / (2 * step)
    return gradients


def is_fixed(original, fixed):
    """Whether the patched `by_hand` is the gradient of the original loss, at a point of our own."""
    before, after = (runpy.run_path(str(file)) for file in (original, fixed))
    normal = np.random.default_rng(7).standard_normal
    point = {n: x * (1 + 0.1 * normal(np.shape(x))) for n, x in before["PARAMS"].items()}
    true = central_differences(before["loss"], point)
    given = after["by_hand"](**{name: x.copy() for name, x in point.items()})
    size = max(abs(x).max() for x in true.values())
    return all(
        np.shape(given[name]) == x.shape and np.allclose(given[name], x, 1e-4, 1e-5 * size)
        for name, x in true.items()
    )


def wrong_rows(report):
    return [row for row in report.comparison if row.status == "wrong"]


def marked(report):
    """The status of each line that is marked as wrong or suspect."""
    return {row.line: row.status for row in report.comparison if row.status in ("wrong", "suspect")}


def outcome_of_marks(report, label, form):
    faulty = {line for fault in label["faults"] for line in fault[f"{form}_lines"]}
    return {
        "… with a faulty line marked": not faulty.isdisjoint(marked(report)),
        "… with no other line called wrong": {row.line for row in wrong_rows(report)} <= faulty,
    }


def printed_by(file):
    return subprocess.run([sys.executable, file], cwd=file.parent, capture_output=True).stdout


def outcome_as_pair(file, label, report, scratch):
    if not label["wrong"]:
        return {"right pairs passed, with no wrong row": report.ok and not wrong_rows(report)}
    works = bool(report.patch) and is_fixed(file, patched(file, report.patch, scratch))
    return {
        "wrong pairs with the right parameters named": report.wrong == label["wrong"],
        **outcome_of_marks(report, label, "pair"),
        "… with a patch that works": works,
        "… with no patch that fails": works or not report.patch,
    }


def outcome_as_program(file, label, report, scratch):
    if file.stem == "fixed" or not label["wrong"]:
        return {
            "right programs passed": report.ok,
            "… not called wrong, in any row": report.verdict != "wrong" and not wrong_rows(report),
        }
    if label["only_scale"]:  # a step cannot tell this from another learning rate
        return {}
    fixed = patched(file, report.patch, scratch) if report.patch else None
    is_same = bool(fixed) and printed_by(fixed) == printed_by(fixed.with_name("fixed.py"))
    return {
        "wrong programs caught": report.verdict == "wrong",
        "… not passed": not report.ok,
        **{f"{x} in the file": y for x, y in outcome_of_marks(report, label, "program").items()},
        "… that print what fixed.py prints, once patched": is_same,
        "… with no patch that trains otherwise": is_same or not fixed,
    }


def measure(folder, *names):
    counts, seconds = {}, {}
    for name, label in labels(folder).items():
        for file in sorted((folder / name).glob("*.py")) if name in names or not names else ():
            if file.stem not in ("pair", "program", "fixed"):
                continue
            is_pair, began = file.stem == "pair", time.perf_counter()
            report = check_pair(file) if is_pair else cg.check_file(file)
            form = f"{report.verdict} {'pair' if is_pair else 'program'}"
            seconds.setdefault(form, []).append(time.perf_counter() - began)
            with tempfile.TemporaryDirectory() as scratch:
                judge = outcome_as_pair if is_pair else outcome_as_program
                for question, is_so in judge(file, label, report, scratch).items():
                    counts.setdefault(question, {})[f"{name}/{file.stem}"] = is_so
    for question, found in counts.items():
        misses = " ".join(name for name, is_so in found.items() if not is_so)
        print(f"{question}: {sum(found.values())} of {len(found)}\n    not: {misses or '-'}")
    for form, times in sorted(seconds.items()):
        print(f"{form}: median {statistics.median(times):.1f} s, slowest {max(times):.1f} s")


def measure_large():
    for name, (right, wrong) in LARGE.items():
        text = (PROGRAMS / "large" / f"{name}.py").read_text()
        with tempfile.TemporaryDirectory() as scratch:
            for form, code in (("right", text), ("wrong", text.replace(right, wrong))):
                Path(scratch, "net.py").write_text(code)
                began, report = time.perf_counter(), cg.check_file(Path(scratch, "net.py"))
                answer = report.verdict + (", with a patch" if report.patch else "")
                print(f"{form} {name}: {answer}, in {time.perf_counter() - began:.1f} s")


def measure_a_class():
    files = [*sorted(PROGRAMS.glob("*/program.py")), *sorted(PROGRAMS.glob("*/fixed.py"))][:30]
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "chalkgrad", "check", *files], capture_output=True)
    print(f"{len(files)} files in one command: {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(Path(sys.argv[1]).resolve(), *sys.argv[2:])
    else:
        measure(PROGRAMS)
        measure_large()
        measure_a_class()
