"""Updates that never add up, found from one pass in which every float is traced.

An update is a sum `old - change` whose change depends on `old` through an error, as a gradient
does. It is lost if the next pass does not start from its result.
"""

import ast
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arrays import Node, ancestors, ops, rebuilt
from ...tracing.weights import weights_in
from ...usercode.attempts import Attempt
from ...usercode.lines import Line
from ...usercode.reach import MAX_COPIED
from ..claims.step import Step
from ..claims.updates import SUMS
from ..findings import finding
from ..reading.gradient_names import variable_in
from ..reading.source import Source
from ..reading.syntax import is_update, names_set
from ..report import Finding
from ..running.reporting import Interrupt, Spot
from ..running.script import Script
from ..running.watching import all_nodes

MAX_NODES = 30_000  # of a pass that is looked into
MIN_PASSES = 5  # of a loop that is meant to train


class Sources(NamedTuple):
    """The leaves that a node depends on, and those that it depends on through an error."""

    all: set[Node]
    through_error: set[Node]


def _unmoved(node: Node) -> Node:
    """What a node is a copy, a part or a rearrangement of."""
    while node.op and node.op.moves and len(node.inputs) == 1:
        node = node.inputs[0]
    return node


def _sources_of(node: Node, inputs: list[Sources]) -> Sources:
    if not node.edges:
        is_number = node.size == 1 and not node.needs_gradient
        return Sources(set() if is_number else {node}, set())
    leaves, through_error = (set[Node]().union(*sets) for sets in zip(*inputs))
    # The prediction may be on either side of `p - y`, or be the p of `y / p`.
    for side in {ops.subtract: [0, 1], ops.divide: [1]}.get(node.op, []):
        prediction, target = inputs[side].all, inputs[1 - side].all
        is_from_one = side == 1 and not target and np.all(node.inputs[0].value == 1)
        if not is_from_one:  # `1 - h` and `1 / (1 + e)` are no errors
            through_error |= prediction - target - {_unmoved(node.inputs[side])}
    return Sources(leaves, through_error)


class TracedPass:
    """One pass of a loop, with a leaf for each float that it can reach.

    Attributes:
        names: The name of each leaf.
        sources: What each node of the pass depends on.
        fitted: The leaves that any error depends on.
    """

    def __init__(self, step: Step) -> None:
        step.snapshot.restore()
        floats = weights_in(step.snapshot.places).items()
        self.step = step
        self.trace = step.trace_floats({n: x for n, x in floats if np.size(x.held) <= MAX_COPIED})
        self.names = {leaf: name for name, leaf in self.trace.subjects.items()}
        self.sources = rebuilt(all_nodes(self.trace), _sources_of)
        self.fitted = set[Node]().union(*(x.through_error for x in self.sources.values()))

    def lost_updates(self) -> Iterator[Finding]:
        """Each update that is dropped, starts from a new weight every time, or changes nothing."""
        updated = {x for name, x in self.trace.results.items() if name in self.step.weights}
        kept = set(ancestors(*updated))
        for node in self.sources:
            if updated.intersection(node.inputs):
                updated.add(node)
            elif node.op in SUMS and node not in kept and node.shape == node.inputs[0].shape:
                old, change = _unmoved(node.inputs[0]), node.inputs[1]
                if old in self.fitted and (why := self._why_lost(node, old, change)):
                    updated.add(node)
                    found = finding(
                        "not-updated", None, self.trace.run.watch.lines_of(node)[-1], why
                    )
                    found.parameters = [self.names[old]] if old in self.names else []
                    yield found

    def _why_lost(self, update: Node, old: Node, change: Node) -> str:
        name = self.names.get(old)
        if name and update in ancestors(self.trace.results[name]):
            if change.value.any() or self.step.weights:
                return ""
            return (
                f"This update changes {name} by exactly 0, so the loop trains nothing. Look for a "
                "gradient that is never filled in, or for a rate of 0."
            )
        if name in self.step.weights or old not in self.sources[change].through_error:
            return ""
        if name:
            return (
                f"This works out a new value for {name}, but not where the forward pass reads it, "
                "so the next pass uses the old one. Assign it to the weight itself, or return it "
                "and assign it there."
            )
        return (
            "The weight that this updates is made afresh in every pass of the training loop, so "
            "the update is lost. Make the weights once, before the loop."
        )

    def updates_outside(self, lines_run: set[Spot]) -> Iterator[Finding]:
        """If every pass finds the same error, each update of its weights that ran elsewhere."""
        weights = set()
        for name, end in self.trace.results.items():
            fitted = self.sources[end].through_error
            if fitted and not end.op.moves:  # not a list of the losses
                if not np.array_equal(end.value, self.trace.subjects[name].value):
                    return
                weights |= {variable_in(self.names[x]) for x in fitted if x in self.names}
        for file, number, *_ in sorted(lines_run.difference(*self.trace.run.watch.starts)):
            for statement in filter(is_update, Source.of(file).found(number, ast.stmt)):
                if targets := weights & names_set(statement):
                    why = (
                        "This update is outside the training loop, so every pass of that loop uses "
                        f"the same {min(targets)}. Move the update into the loop."
                    )
                    yield finding("not-updated", None, Line(file, number), why)


def why_no_loop_trains(script: Script) -> list[Finding]:
    """Why no loop of a program moved any weights, if one of them was meant to."""
    for loop in script.loops.values():
        if (step := loop.idle_step) and loop.length >= MIN_PASSES:
            # Not every use of the data can be traced.
            with (
                Attempt(Interrupt, TypeError, ValueError),
                script.aside(step.snapshot, nodes=MAX_NODES),
            ):
                traced = TracedPass(step)
                if found := [*traced.lost_updates(), *traced.updates_outside(script.outside_steps)]:
                    return found[:1]
    return []
