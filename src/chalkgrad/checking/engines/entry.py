"""Checking a learner's own autograd class, and finding the line at fault."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...record.printing import listed
from ...tracing.protection import protecting
from ...usercode.attempts import Attempt
from ...usercode.lines import Line, is_users_class
from ..findings import finding
from ..reading.typed import evaluate
from ..report import Finding, Report
from .experiments import RULES, Experiments, usual_shapes
from .probe import REFUSALS, Probe, agree, forward, work_out

LESSONS = {
    "upstream-gradient": "It is right when the upstream gradient is 1, but the chain rule must "
    "multiply by the upstream gradient, whatever it is.",
    "overwritten": "It is right when each value is used once. A value that is used twice gets a "
    "contribution from each use, so add each one with +=, and do not overwrite with =.",
    "broadcasting": "NumPy used that operand several times, so its gradient must be summed over "
    "the axes along which it was broadcast.",
    "topological-order": "A value must have the contributions of all its consumers before it "
    "passes its gradient on. Visit each node once, in reverse topological order.",
    "no-gradient": "The gradient does not arrive, whatever the operation. Set the result's own "
    "gradient to 1, and then visit the nodes in reverse topological order.",
}


def is_engine(cls: object) -> bool:
    """Whether this is a learner's autograd class, as a layer with a `backward` method is not."""
    if not (isinstance(cls, type) and is_users_class(cls)):
        return False
    # A subclass that only inherits both, such as a Parameter, is not the engine itself.
    if hasattr(cls, "__add__") and {"__add__", "backward"} & vars(cls).keys():
        with Attempt(*REFUSALS):
            value = work_out(cls, "x", {"x": np.ones(usual_shapes(cls)[0])})[0]
            return hasattr(value, "grad") and hasattr(value, "data")
    return False


@np.errstate(all="ignore")
@protecting
def check_engine(cls: type) -> Report:
    """Test your own autograd class against central differences of its own forward pass.

    Each operator and method is tried alone, under an upstream gradient, with a plain number on
    either side, with a value that is used twice, and with broadcasting if the class holds arrays.
    Its rule is tried from -12 to 12, so on each side of the kinks of the usual activations.

    Args:
        cls: A class in the style of micrograd, for scalars or arrays. `cls(number)` makes a value
            that has `.data`, `.grad` and `.backward()`, and two values can be added.

    Returns:
        A Report. Each finding names a method and its line. Whatever the class refuses, such as
        `2 - x`, is in `not_checked`.

    >>> class Value:
    ...     def __init__(self, data, inputs=()):
    ...         self.data, self.grad, self.inputs = data, 0, inputs
    ...     def __add__(self, y):
    ...         return Value(self.data + y.data, [(self, 1), (y, 1)])
    ...     def __sub__(self, y):
    ...         return Value(self.data - y.data, [(self, 1), (y, 1)])  # the second should be -1
    ...     def backward(self, g=1):
    ...         self.grad += g
    ...         for x, local in self.inputs:
    ...             x.backward(g * local)
    >>> report = check_engine(Value)
    >>> report.verdict, report.findings[0].kind, report.findings[0].where
    ('wrong', 'wrong-rule', 'Value.__sub__')
    """
    if not (isinstance(cls, type) and hasattr(cls, "backward")):
        raise TypeError(
            "check_engine takes the class itself, such as check_engine(Value). It must have "
            f".data, .grad and a backward method, which {cls!r:.60} does not."
        )
    experiments, name = Experiments(cls), cls.__name__
    findings, crashes = list(_findings(experiments.probes)), experiments.crashes
    methods = {probe.method for probe in experiments.probes}
    verdict = "right"
    summary = f"Every gradient of {name} is right. I checked {listed(sorted(methods), 40)}."
    if findings:
        verdict = "wrong"
        summary = f"{name} has a wrong gradient."
    elif {"backward", *crashes} - methods:
        verdict = "unknown"
        summary = f"I cannot tell whether {name} is right, because I could not run all of it."
    first_calls = {why: call for call, why in reversed(crashes.values())}
    not_checked = [f"{call}, which {why}." for why, call in first_calls.items()]
    if refused := [
        call for call, is_accepted in experiments.is_accepted.items() if not is_accepted
    ]:
        not_checked.append(f"{listed(refused, 40)}, which I could not run on {name}.")
    return Report(verdict, summary, findings=findings, not_checked=not_checked)


def _findings(probes: list[Probe]) -> Iterator[Finding]:
    """One finding for each faulty line. A failure that runs a faulty line is put down to it."""
    passed = [x for x in probes if x.has_gradient and not x.wrong]
    blamed: set[Line] = set()
    # The simplest comes first, so a method is never blamed for another that it is built from.
    for probe in sorted(probes, key=lambda x: len(x.lines)):
        if probe.wrong and blamed.isdisjoint(lines := probe.lines):
            operand = probe.wrong[0]
            peers = [x for x in passed if x.kind == probe.kind and x.method != probe.method]
            kind = probe.kind if peers or probe.has_gradient else "no-gradient"
            # Suspect the lines that no passing probe ran, or else that none of the same kind ran.
            for group in (passed, peers, []):
                if suspects := [x for x in lines if not any(x in y.lines for y in group)]:
                    break
            probe.backpropagate(operand)
            line = probe.writer if probe.writer in suspects else suspects[-1]
            if kind in ("no-gradient", "topological-order"):
                line = next((x for x in lines if lines[x].endswith(".backward")), line)
            blamed.add(line)
            message = f"In {lines[line]}, {_evidence(probe, operand)} {LESSONS.get(kind, '')}"
            yield replace(finding(kind, lines[line], line, message), reproduces=True)


def _evidence(probe: Probe, operand: str) -> str:
    """The failure in numbers, with the textbook's rule if that gives the right ones."""
    used = {n: x for n, x in probe.values.items() if re.search(rf"\b{n}\b", probe.text)}
    expected = probe.expected[operand]
    point = listed([f"{name} = {x.tolist()}" for name, x in used.items()])
    text = (
        f"the gradient is wrong for {probe.text} at {point}: {operand}.grad is "
        f"{probe.found[operand].round(3).tolist()}, and should be {expected.round(3).tolist()}."
    )
    with suppress(LookupError, ValueError):
        rules = RULES[re.sub("^__r?(true)?|__$", "", probe.method)].split("; ")
        rule = rules["xy".index(operand)]
        out = forward(probe.cls, probe.call, used)
        values: dict = {"x": 3, "y": 3, "out": out, "g": used.get("c", np.ones(out.shape))} | used
        if agree(evaluate(rule, values), expected):
            text += f" If g is the gradient of the result, out, then {operand}.grad += {rule}."
    return text
