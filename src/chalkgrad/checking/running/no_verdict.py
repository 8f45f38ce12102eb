"""The reports on a program that gets no verdict: what stopped it, and what to do next."""

import re

from ...usercode.lines import Line, last_line
from ..reading.syntax import is_update, names_called, packages_imported
from ..report import Finding, Report, place_of
from .coverage import LeftOut
from .environment import Environment
from .reporting import Interrupt

UNKNOWN = "I cannot tell: "
MAX_LETTERS = 300  # of an error's message
_FRAMEWORKS = {"tensorflow", "keras", "jax", "autograd", "chalkgrad"}
_AUTOMATIC = {"backward", "fit", "GradientTape", "grad", "value_and_grad"}  # their functions
_ADVICE = {
    "FileNotFoundError": "Put the file there, or give the program's working folder with --cwd.",
    "MemoryError": "A check may use 4 GB of memory, so try it with fewer rows.",
    "parentheses in call|must be parenthesized|xrange|raw_input|cPickle|iteritems": (
        "This looks like Python 2, so convert the file to Python 3 first."
    ),
}


def unknown(why: str, line: Line | None = None) -> Report:
    """A Report with no verdict. If a line is to blame, it has a Finding of the kind "error"."""
    report = Report("unknown", UNKNOWN + why)
    if line:
        report.findings = [Finding("error", None, [], why, False, *place_of(line))]
    return report


def on_error(error: BaseException, program: str, loss: str | None) -> Report:
    """What went wrong, at which line of a program or of its `--loss`, and what to do about it."""
    line, text = last_line(error), str(error)
    why = f"raises {type(error).__name__}: {text[:MAX_LETTERS]}".rstrip(":. ") + "."
    if isinstance(error, SyntaxError):
        line = Line(error.filename or program, error.lineno or 1)
        why = f"is not valid Python: {error.msg}."
    elif isinstance(error, Interrupt):
        why = text
    why += "".join(f" {advice}" for sign, advice in _ADVICE.items() if re.search(sign, why))
    if loss and (line is None or line.file in ("--loss", "<string>")):
        return unknown(f"--loss {loss!r} {why}")
    is_named = text.startswith(str(line))  # by the tracer
    return unknown(text if is_named else f"{line or program} {why}", line)


def why_not_by_hand(environment: Environment, program: str) -> str:
    """Which framework a program uses in place of gradients in NumPy or plain Python, if any."""
    trees = [source.tree for source in environment.sources.values()]
    packages = set[str]().union(*map(packages_imported, trees))
    if "torch" in packages:
        return (
            "this program uses PyTorch, and a whole file is checked only in NumPy or plain Python. "
            "Put the forward pass and your gradients in two functions, and call cg.check(loss, "
            "by_hand, params) with your tensors or model. For a torch.autograd.Function, call "
            "cg.check_layer(MyFunction, *inputs)."
        )
    if packages & _FRAMEWORKS and any(_AUTOMATIC & names_called(tree) for tree in trees):
        return (
            f"{program} takes its gradients from {min(packages & _FRAMEWORKS)}, so none is derived "
            "by hand. I check gradients that are written out in NumPy or plain Python."
        )
    return ""


def on_no_model(left: LeftOut, simulated: set[Line], program: str) -> Report:
    """The report on a program that ran without a fault, and had no step to check."""
    if lines := simulated & {line for node, line in left.lines.items() if is_update(node)}:
        return unknown(
            f"the loop of {min(lines)} computes no loss, and compares no prediction with data. "
            "If it descends a loss, give that with --loss."
        )
    if lines := left.training or left.arithmetic:
        return unknown(
            f"{min(lines)} ran in no training step that I could check. If the file only has "
            "definitions, or exits early, give the code that trains, as in --run "
            '"Network().fit(X, y)". If it computes no loss, give that with --loss. Otherwise, '
            "hand the loss and the gradients to cg.check."
        )
    return unknown(
        f"{program} ran, but I could not tell which of its values are weights and which are their "
        "gradients. Hand the loss and the gradients to cg.check."
    )
