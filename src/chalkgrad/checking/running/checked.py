"""The parts of a program that a verdict rests on."""

from collections import defaultdict
from types import CodeType

import numpy as np

from ...arrays import Node, ops
from ...usercode.lines import Line
from ..claims.claim import Trace
from ..reading.gradient_names import variable_in
from .reporting import Spot

NEGLIGIBLE = 1e-12  # a factor this small hides a term as 0 does
_SWITCHING = (ops.multiply, ops.matmul, ops.divide, ops.where)


class Checked:
    """What the traces of some training steps have shown.

    Attributes:
        lines: The statements and arms that ran in them.
        loops: The loop of each step, and those that were running round it.
        switches: For each instruction that multiplied a term of the update by a constant, or chose
            one with `np.where`: True if that constant was ever on, and False if it was ever 0.
        weights: The variables that hold weights.
        between: The variables that lie between the weights and their updates.
    """

    def __init__(self) -> None:
        self.lines: set[Spot] = set()
        self.loops: set[Line] = set()
        self.switches = defaultdict[tuple[CodeType, int], set[bool]](set)
        self.weights: set[str] = set()
        self.between: set[str] = set()

    def note_trace(self, trace: Trace, lines: set[Spot]) -> None:
        """Note a trace, and the lines that it ran."""
        graph, watch = [x for x in trace.graph if x.edges], trace.run.watch
        used = set(map(id, graph))
        names = {x.name for x in trace.run.variables + watch.results if id(x.value) in used}
        self.lines |= lines
        self.weights.update(map(variable_in, trace.results))
        self.between |= set(map(variable_in, names)) - self.weights
        for node in graph:
            if node.op in _SWITCHING and (site := watch.site_of(node)):
                self.switches[site.call.code, site.offset].add(_is_on(node))


def _is_on(node: Node) -> bool:
    """Whether its first constant operand, if it has any, lets something through."""
    constant = next((x.value for x in node.inputs if not x.needs_gradient), 1)
    return bool(np.any(abs(constant) > NEGLIGIBLE))
