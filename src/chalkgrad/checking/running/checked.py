"""The parts of a program that a verdict rests on."""

from collections import defaultdict
from types import CodeType, FunctionType

import numpy as np

from ...arrays import Node
from ...usercode.lines import Line
from ..claims.claim import Trace
from ..reading.gradient_names import variable_in
from .reporting import Spot

NEGLIGIBLE = 1e-12  # a term this small is hidden as well as one that is 0


class Checked:
    """What the traces of some training steps have shown.

    Attributes:
        lines: The statements and arms that ran in them.
        loops: The loop of each step, and those that were running round it.
        terms: For each instruction that leads from the weights to an update, whether its result was
            ever other than 0.
        weights: The variables that hold weights.
        between: The variables that lie between the weights and their updates.
        functions: The variables that hold functions.
        arrays: The variables that hold arrays or lists.
        numbers: The values of each variable that holds a plain number.
    """

    def __init__(self) -> None:
        self.lines: set[Spot] = set()
        self.loops: set[Line] = set()
        self.terms: dict[tuple[CodeType, int], bool] = {}
        self.weights: set[str] = set()
        self.between: set[str] = set()
        self.functions: set[str] = set()
        self.arrays: set[str] = set()
        self.numbers = defaultdict[str, set[float]](set)

    def note_trace(self, trace: Trace, lines: set[Spot]) -> None:
        """Note a trace, and the lines that it ran."""
        graph, watch = {x for x in trace.graph if x.edges}, trace.run.watch
        self.lines |= lines
        self.weights.update(map(variable_in, trace.results))
        for name, value, *_ in trace.run.variables + watch.results:
            if isinstance(value, Node) and value in graph:
                self.between.add(variable_in(name))
            elif isinstance(value, FunctionType | np.ufunc):
                self.functions.add(variable_in(name))
            elif isinstance(value, int | float):
                self.numbers[variable_in(name)].add(value)
            elif _is_an_array(value):
                self.arrays.add(variable_in(name))
        self.between -= self.weights
        for node in graph:
            if site := watch.site_of(node):
                instruction = site.call.code, site.offset
                if not self.terms.get(instruction):
                    self.terms[instruction] = bool(np.any(abs(node.value) > NEGLIGIBLE))


def _is_an_array(value: object) -> bool:
    if isinstance(value, Node | np.ndarray):
        return bool(value.shape)
    return isinstance(value, list | tuple)
