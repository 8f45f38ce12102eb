"""What a learner claims, in one form, whichever way their code was handed in."""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from ...arrays import Node, ancestors
from ...tracing.loss import Run
from ...tracing.watch import Variable
from ...tracing.weights import Point
from ...usercode.lines import Line
from ...usercode.reach import Snapshot
from .updates import Changes, changes_between


@dataclass(eq=False)
class Trace:
    """One run of the learner's code on Tensors.

    Attributes:
        run: The weights' leaves, the learner's variables and the line of each node. `run.loss` is
            the loss that the user gave, or None.
        results: For each weight, its next value if the claim is an update, and else the learner's
            gradient. The gradient of a named intermediate value is here under that value's name.
        intermediates: Those named values themselves.
        is_update: Whether the results are next values.
        shown: The single numbers that it printed.
        has_samples: Whether each pass of its loop may get other data.
    """

    run: Run
    results: dict[str, Node]
    intermediates: dict[str, Node] = field(default_factory=dict)
    is_update: bool = False
    shown: Sequence[Variable] = ()
    has_samples: bool = False

    @property
    def point(self) -> Point:
        """The weights at which it was made."""
        return {name: x.value for name, x in self.run.parameters.items()}

    @cached_property
    def subjects(self) -> dict[str, Node]:
        """The weights and intermediate values about which something is claimed."""
        nodes = self.run.parameters | self.intermediates
        return {name: nodes[name] for name in self.results}

    @cached_property
    def graph(self) -> list[Node]:
        """The results and all that they are computed from, in topological order."""
        return ancestors(*self.results.values())

    @cached_property
    def updates(self) -> dict[str, Changes]:
        """How each weight's next value is its old one plus some changes, if it is."""
        return {
            name: changes_between(self.results[name], x) if self.is_update else {}
            for name, x in self.subjects.items()
        }

    @cached_property
    def changes(self) -> Changes:
        """The updates of all the weights together."""
        return dict(ChainMap(*self.updates.values()))


class Claim(ABC):
    """The claim that some code computes the gradients of a loss, or steps along them.

    The code can be run at any point, which is a value for each weight. Nothing is cached, and no
    run leaves a change behind.
    """

    start: Point  # the learner's own weights
    snapshot: Snapshot  # all that the code can reach
    is_update = False  # it moves the weights, and does not just compute their gradients
    can_move = True  # to other points than `start`. Bare numbers cannot
    obstacle = ""  # why no verdict on it can be trusted
    gap = ""  # what it leaves out that could hide a wrong gradient
    is_measured = False  # the loss cannot be traced, so central differences stand in for it
    is_repeated = False  # it updates a weight, and then again from the new value
    has_state = False  # an optimiser's, such as momentum, which is set to 0 for each run
    digits: int | None = None  # the decimals to which the learner has rounded each step
    missing: Collection[str] = ()  # the weights that should have a gradient, and have none
    stepped: Collection[str] = ()  # the weights whose gradient is known only up to a rate
    replaced: Collection[str] = ()  # the weights whose new value does not start from the old one
    unmoved: Collection[str] = ()  # the floats that a step uses and leaves alone
    formulas: Mapping[Line, str] = {}  # the kinds of loss that lines beside the step apply
    not_checked: Collection[str] = ()

    @abstractmethod
    def find_weights(self) -> object:
        """Set `start`, and all else that takes a run of the code. Call it before anything else."""

    @abstractmethod
    def trace(self, point: Point) -> Trace:
        """Run the code on Tensors."""

    def run(self, point: Point) -> Point:
        """The numbers of a trace's `results`. A step gets them on plain arrays, for speed."""
        return {name: x.value for name, x in self.trace(point).results.items()}

    def again(self) -> Self:
        """A new claim, from the code and the variables as they are now."""
        claim = copy(self)
        claim.snapshot = Snapshot(self.snapshot.roots)
        claim.find_weights()
        return claim

    def on_best_sample(self) -> Self:
        """The same claim, on the data that is most likely to show a mistake."""
        return self

    def next_pass(self) -> Self | None:
        """The same claim, from where a step ends. Some mistakes need a second pass to show."""
        return None

    def late_pass(self) -> Self | None:
        """The same claim with the settings of a late step, if those change its direction."""
        return None
