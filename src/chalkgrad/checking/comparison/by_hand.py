"""A learner's backward pass, with each of its values matched to a true one."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ...arrays import Node, ancestors, ops
from ...tracing.watch import Variable
from ..reading.source import Source
from ..verdict.evidence import Evidence
from .matching import Quantity, TrueValues, multiple_of
from .statements import Statement, Statements


class HandValue:
    """One node of the learner's run, and what is known about it.

    Attributes:
        matches: The true quantities that it is a multiple of.
        gradients: Those of them that are a gradient or a part of one.
        has_gradient: Whether a true gradient goes into it, or it is one.
        used_as: The gradients that it is used as, if a weight that it feeds has been searched.
        feeds: The weights whose results it leads to.
        variables: Those that have held it, and the functions that have returned it.
        is_argument: Whether a helper was called with it.
        stack: The statements that were running when it was made, outermost first.
        maker: The last of those. Data that no variable holds has none.
        is_output: Whether that statement hands it on or keeps it, and does not just use it.
        is_error: Whether it is like `out - y`, with which a backward pass starts.
        is_proved: Whether a right result or another true gradient is computed from it.
    """

    def __init__(self, node: Node, backward: "BackwardPass") -> None:
        self.node, self.op, self.backward = node, node.op, backward
        self.inputs = [backward.values[x] for x in node.inputs]
        self.sample = backward.truth.sample_of(node)
        self.matches = backward.truth.matches(self.sample)
        self.gradients = [x for x in self.matches if x.is_gradient]
        self.is_error = node.op is ops.subtract and bool(self.gradients)
        is_step = bool(node.op) and (self.is_error or node not in backward.truth.positions)
        is_reached = bool(self.gradients) or any(x.has_gradient for x in self.inputs)
        self.has_gradient: bool = is_step and is_reached
        self.variables = backward.variables[id(node)]
        self.is_argument = any(x.is_borrowed for x in self.variables)
        self.stack = backward.statements.stack_of(node)
        self.maker = self.stack[-1] if self.stack and (node.op or self.variables) else None
        # The variables of a function of the forward pass are its own affair.
        self.is_output = node in backward.trace.changes or any(
            not (x.is_borrowed or x.line in backward.statements.forward) for x in self.variables
        )
        self.feeds: set[str] = set()
        self.used_as: list[Quantity] = []
        self.is_proved = False

    @property
    def caller(self) -> Statement | None:
        """The statement that called a helper, if the helper's `return` computed the value."""
        is_returned = self.stack[1:] and isinstance(self.stack[-1].syntax, ast.Return)
        return self.stack[-2] if is_returned else None

    @cached_property
    def statement(self) -> Statement | None:
        """Who answers for it. A helper that returns a true local derivative has done its job."""
        is_derivative = self.meant and self.meant.of
        return self.caller if is_derivative and self.caller else self.maker

    @cached_property
    def meant(self) -> Quantity | None:
        """The gradient or local derivative that it is, or that it is the last step to."""
        backward = self.backward
        for name in self.feeds:
            if self is backward.results[name] or self.node in backward.trace.updates[name]:
                return backward.truth.gradients.get(backward.trace.subjects[name])
        return self.likeliest(self.gradients or (x for x in self.matches if x.of and self.feeds))

    def likeliest(self, quantities: Iterable[Quantity]) -> Quantity | None:
        """Many gradients are equal, such as those of a sum and its terms. This picks one."""
        weights = [self.backward.trace.subjects[name] for name in self.feeds]
        boxed = self.backward.truth.boxed

        def oddness(x: Quantity) -> tuple[bool | float, ...]:
            is_unnamed = x.node not in boxed, (x.of or x.node) not in boxed
            return [x.node] != weights, x.is_part, *is_unnamed, not x.node.op, x.node.order

        return min(quantities, key=oddness, default=None)

    def excess_over(self, needed: Quantity | None) -> float:
        """How many times too large it is, if only a constant is wrong with it, and else 0."""
        excess = multiple_of(self.sample, needed.sample) / needed.factor if needed else 0
        return 0 if np.isclose(excess, 1) else excess


class BackwardPass:
    """One traced run of the learner's code, beside the true backward pass of the judged loss.

    Args:
        evidence: What the verdict rests on. The run is the one in which most goes wrong.
        edited: The sources that ran in place of their files.

    Attributes:
        values: The HandValue of each node, in the order in which they were made.
        results: For each weight, its gradient, or how far it is moved.
        steps: The values that are not just a part of the forward pass.
        outputs: The steps that statements give, as against those inside one statement.
        right: The weights whose gradient is right, and not simply 0.
        largest: The size of the largest value.
    """

    def __init__(self, evidence: Evidence, edited: dict[str, Source]) -> None:
        trial, self.claim, self.fit = evidence.telling[0], evidence.claim, evidence.fit
        self.trace, self.differing, run = trial.trace, trial.differing, trial.truth.run
        self.right = {
            x for x in trial.given if trial.verdicts[x] == "right" and not trial.is_flat(x)
        }
        self.variables: dict[int, list[Variable]] = defaultdict(list)
        for variable in run.variables + run.watch.results:
            self.variables[id(variable.value)].append(variable)
        named = [x.value for x in run.watch.variables if isinstance(x.value, Node)]
        nodes = ancestors(run.loss, *trial.claimed.values(), *self.trace.graph, *named)
        self.largest = max(x.size for x in nodes)
        self.truth, self.statements = TrueValues(run, nodes), Statements(run, edited)
        self.values: dict[Node, HandValue] = {}
        for node in nodes:
            self.values[node] = HandValue(node, self)

        self.results = {name: self.values[x] for name, x in trial.claimed.items()}
        for name, result in self.results.items():
            result.feeds.add(name)
            result.is_proved |= name in self.right
            self.values[self.trace.results[name]].is_output = True
        for value in reversed(self.values.values()):
            is_proof = value.is_proved or self._is_proof(value)
            for x in value.inputs:
                x.feeds |= value.feeds
                x.is_output |= x.maker != value.maker
                x.is_proved |= is_proof
        self.steps = [
            x
            for node, x in self.values.items()
            if node not in self.truth.positions or (x.is_error and x.feeds)
        ]
        self.outputs = dict.fromkeys(x for x in self.steps if x.is_output and x.maker)

    def _is_proof(self, value: HandValue) -> bool:
        """A true gradient vouches for its inputs, unless it is only a multiple of one of them."""
        if not (value.is_output and value.gradients) or value in self.results.values():
            return False
        return not any(multiple_of(value.sample, x.sample) for x in value.inputs)

    @cached_property
    def silent(self) -> list[Statement]:
        """The statements that ran after the backward pass had begun, and left no value."""
        begun = next((x.node.order for x in self.outputs if x.gradients), 0)
        makers = {x.maker for x in self.outputs if x.node.edges}
        ran = dict.fromkeys(map(self.statements.at, [*self.statements.starts]))
        return [x for x in ran if self.statements.last_start(x) > begun and x not in makers]

    @cached_property
    def has_plain_target(self) -> bool:
        """Whether a sample on its own has a target of 0 or 1, which a formula could leave out."""
        operands = (x for step in self.steps if step.is_error for x in step.node.inputs)
        return any(np.unique(x.value).tolist() in ([0], [1]) for x in operands)
