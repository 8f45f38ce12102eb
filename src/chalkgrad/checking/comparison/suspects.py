"""The statements that could be at fault for one wrong weight.

Two things are known about a learner's value: which true quantity it *is* (matching.py), and which
gradient it is *used as* (uses.py). Before the mistake, values are true. After it, they are used
rightly. So the suspects are the statements between the last values that are what they are used as,
and the first that is used as a gradient and is nothing true at all.
"""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

import numpy as np

from ...arrays import ops
from ..claims.updates import SUMS, is_clip, unscaled
from ..verdict.losses import is_stretched
from .by_hand import BackwardPass, HandValue
from .matching import Quantity, multiple_of
from .routes import calls_passing, choosers, constant_sources, handing_on
from .statements import Statement
from .uses import uses_of

MAX_STAND_INS = 40  # true values that are tried in the place of one input
MAX_NODES = 100  # that are computed again for each of those


class Cause(Enum):
    """Why a statement is suspect, if not simply for its result. Each value says it in a row."""

    CHOICE = "takes another value where {needed} would be right"
    LOST = "is computed from no gradient, here or on an earlier line"
    STRETCHED = "pairs each prediction with every target, as a column meets a flat array"
    EARLY_UPDATE = "is updated before {others} has used the old value"
    LATE_USE = "uses a weight that {others} has already updated"


class Suspect(NamedTuple):
    """A statement that could be at fault, on the first pass on which it could."""

    statement: Statement
    value: HandValue  # that it computes or hands on
    effect: HandValue  # the first that it spoils, which is a later one if it only hands a value on
    cause: Cause | None = None
    needed: Quantity | None = None  # what would be right in the place of the value

    @property
    def excess(self) -> float:
        return self.value.excess_over(self.needed)


Suspects = dict[Statement, Suspect]


def descendants(starts: Iterable[HandValue], values: list[HandValue]) -> set[HandValue]:
    """Some values, and those of `values` that are computed from them."""
    found = set(starts)
    for x in values:
        if not found.isdisjoint(x.inputs):
            found.add(x)
    return found


def suspects_behind(backward: BackwardPass, name: str) -> Suspects:
    """Each statement that could have made one weight's gradient wrong."""
    found = early_update(backward, name) or _stretched_error(backward, name)
    return found or Search(backward, name).suspects()


def _stretched_error(backward: BackwardPass, name: str) -> Suspects:
    for x in backward.values.values():
        is_error = name in x.feeds and x.op is ops.subtract and len(x.node.edges) == 1
        if is_error and x.maker and is_stretched(x.node):
            return {x.maker: Suspect(x.maker, x, x, Cause.STRETCHED)}
    return {}


def early_update(backward: BackwardPass, name: str) -> Suspects:
    """The statement that reads a weight after its update on the way to this one, and the update."""
    # For each weight or view of one, its latest update.
    weights = map(backward.values.get, backward.trace.run.parameters.values())
    updates: dict[HandValue | None, HandValue | None] = dict.fromkeys(weights)
    for value in backward.values.values():
        if name not in value.feeds or updates.keys().isdisjoint(value.inputs):
            continue
        update = next(filter(None, map(updates.get, value.inputs)), None)
        if value.op.moves:
            updates[value] = update
        elif value.op in SUMS:
            is_forward = any(x.node.op is value.op for x in value.matches)
            if value.inputs[0] in updates and value.inputs[1].node.edges and not is_forward:
                updates[value] = value
        elif update and not _only_scales(value):
            # If the two are in different functions, their calls are in the wrong order.
            for early, late in zip(update.stack, value.stack):
                if early != late:
                    return {
                        early: Suspect(early, update, update, Cause.EARLY_UPDATE),
                        late: Suspect(late, value, value, Cause.LATE_USE),
                    }
    return {}


class Search:
    """The search for a wrong value on the way to one weight.

    An *origin* is a first value that goes wrong. Its *region* is it and the steps before it that
    nothing clears, from the last to the first.

    Attributes:
        uses: For each step that is used as a gradient, which gradients it should be.
        misused: Those that are none of them.
        unknown: The steps that are nothing true.
        is_lost: Whether no gradient arrives at all.
    """

    def __init__(self, backward: BackwardPass, name: str) -> None:
        self.backward, self.outputs, self.truth = backward, backward.outputs, backward.truth
        self.result, self.weight = backward.results[name], backward.trace.subjects[name]
        self.steps = [x for x in backward.steps if name in x.feeds] or [self.result]
        self.uses = uses_of(self.steps, self.weight, backward.fit.rates[name], self.truth)
        # What has the wrong shape has no such use, but is still meant as the gradient.
        misshapen = {
            unscaled(change)
            for total, change in backward.trace.updates[name].items()
            if change.edges and any(x.size != change.size for x in total.inputs)
        }
        for step in self.steps:
            if unscaled(step.node) in misshapen:
                self.uses.setdefault(step, self.uses[self.result])
        self.misused = {x for x in self.uses if not self._fits(x)} | {self.result}
        self.unknown: set[HandValue] = set()
        for step in self.steps:
            step.used_as = self.uses.get(step, step.used_as)
            if not self._is_true(step):
                self.unknown.add(step)
        self.is_lost = not (self.unknown or self.result.has_gradient)
        self.found: Suspects = {}

    def _fits(self, step: HandValue) -> bool:
        """Whether a step is what it is used as, with the right constant factor."""
        # What is used as the weight's gradient must be that, though it may be another one too.
        uses = [x for x in self.uses[step] if x.node is self.weight] or self.uses[step]
        return any(
            x.kind == "gradient" and x.node is use.node and np.isclose(x.factor, use.factor, 1e-3)
            for use in uses
            for x in step.matches
        )

    def _is_true(self, step: HandValue) -> bool:
        """Whether a step is a true quantity, or on the way to one, or a sum of true terms."""
        if not step.op or step.matches or step.is_proved:
            return True
        is_share = step in self.uses and step.op in SUMS
        return (is_share or _only_scales(step)) and self.unknown.isdisjoint(step.inputs)

    def suspects(self) -> Suspects:
        """The statements that could be at fault."""
        # In a loop, a value is used rightly on the last pass, and first goes wrong on the first.
        makers = {x.maker for x in self._earliest(self.misused & self.unknown)}
        passes = {x for x in self.unknown if x.is_output and x.maker in makers}
        for origin in self._earliest(passes) or [self.result]:
            self._look_into(origin, self._needed_for(origin))
        if self.is_lost:
            setting = constant_sources(self.result, [*self.found])
            self._add(setting, self.result, self.result, self._needed_for(self.result))
        # A statement that is right on another pass is cleared, unless they all are.
        working = {y for x in self.outputs if x.feeds & self.backward.right for y in x.stack}
        return {x: y for x, y in self.found.items() if x not in working} or self.found

    def _earliest(self, steps: set[HandValue]) -> list[HandValue]:
        """Those of the steps that are not computed from another of them."""
        reached = descendants(steps, self.steps)
        return [x for x in self.steps if x in steps and reached.isdisjoint(x.inputs)]

    def _needed_for(self, step: HandValue) -> Quantity | None:
        """What a step is used as.

        On the first pass of a loop, that does not show. It is then the first gradient that is
        missing, of those whose forward line is the same as on the last pass.
        """
        if step in self.uses or step not in self.outputs:
            return step.likeliest(self.uses.get(step, []))
        passes = (x for x in self.uses if x.is_output and x.maker == step.maker)
        if last := next(map(self._needed_for, passes), None):
            held = {x.node for output in self.outputs if output is not step for x in output.matches}
            values = self.backward.values
            for x, gradient in reversed(self.truth.gradients.items()):
                is_alike = x.op is last.node.op and values[x].stack == values[last.node].stack
                if is_alike and x.size == step.node.size and x not in held:
                    return gradient._replace(factor=last.factor)
        return None

    def _look_into(self, origin: HandValue, needed: Quantity | None) -> None:
        """Add the statement of a wrong value, and those before it that could be the cause."""
        region, reached = [origin], dict.fromkeys(origin.inputs)
        for step in reversed(self.steps):
            is_settled = step in self.outputs and not (step in self.unknown or step in self.misused)
            if step in reached and step.op and not is_settled:
                region.append(step)
                reached |= dict.fromkeys(step.inputs)
        # An unknown input is at fault itself, if a true value would do in its place.
        for step in region:
            is_input = step.is_output and step.maker != origin.maker
            if is_input and step in self.unknown and (true := self._stand_in(step, region, needed)):
                return self._look_into(step, true)
        # The result of a step is made after the run, so its first update tells when that was.
        updates = (x for x in self.steps if x.node in self.backward.trace.changes)
        effect = next(updates, origin) if origin is self.result else origin
        self._add([origin.statement], origin, effect, needed)
        for value in [origin, *reached]:
            self._add_sources(value, region, needed)

    def _add_sources(
        self, value: HandValue, region: list[HandValue], needed: Quantity | None
    ) -> None:
        """Add the statements that a value of a region, or an input of it, may wrongly come from."""
        origin, wanted = region[0], self._needed_for(value)
        # What leads to another true gradient is right, or else off by a constant.
        is_right = value.is_proved and not value.excess_over(wanted)
        if value in region and value.is_output and not is_right:
            self._add([value.statement], value, value, wanted)
        if value in self.unknown:
            return
        if value in self.misused or (value.gradients and value not in self.uses):
            self._add(handing_on(value, origin), value, origin, wanted)
            if value in self.misused:
                self._add(calls_passing(value, origin), value, origin, wanted)
        elif value not in region:
            chosen_by = choosers(value, origin)
            if chosen_by and (true := self._stand_in(value, region, needed)):
                self._add(chosen_by, value, origin, true, Cause.CHOICE)

    def _add(
        self,
        statements: Iterable[Statement | None],
        value: HandValue,
        effect: HandValue,
        needed: Quantity | None,
        cause: Cause | None = None,
    ) -> None:
        for x in filter(None, statements):
            suspect = Suspect(x, value, effect, Cause.LOST if self.is_lost else cause, needed)
            self.found.setdefault(x, suspect)

    def _stand_in(
        self, value: HandValue, region: list[HandValue], needed: Quantity | None
    ) -> Quantity | None:
        """A true value or local derivative in the place of an input, which makes a region right."""
        if not needed or len(region) > MAX_NODES or region[0].excess_over(needed):
            return None
        is_factor = value in self.outputs and not value.is_argument
        others = [
            x
            for x in self.truth.quantities
            if (x.kind == "value" or (x.of and is_factor))
            and x.node.shape == value.node.shape
            and x.node in self.truth.boxed
        ]
        others.sort(key=lambda x: abs(x.node.order - (needed.of or needed.node).order))
        nodes = [x.node for x in reversed(region)]
        for other in others[:MAX_STAND_INS]:
            if multiple_of(self.truth.with_one(value.node, other.sample, nodes), needed.sample):
                return other
        return None


def _only_scales(step: HandValue) -> bool:
    """Whether a step only moves, clips or rescales the numbers of its input."""
    has_constant = any(x.size == 1 and not x.needs_gradient for x in step.node.inputs)
    is_scaling = step.op is ops.negative or (step.op in (ops.multiply, ops.divide) and has_constant)
    return is_scaling or step.op.moves or is_clip(step.node)
