"""One training step as a function of its weights, which are found from its graph."""

from collections.abc import Callable
from contextlib import suppress
from typing import Self

import numpy as np

from ...arrays import Array, Node, node_of, numbers_in
from ...tracing.loss import Run, one_number
from ...tracing.tracer import Tracer, name_the_line
from ...tracing.weights import Point, Weight, as_leaves, holds_floats, shape_as_numbers, weights_in
from ...usercode.attempts import Attempt
from ...usercode.reach import MAX_COPIED, Place, Snapshot
from .claim import Claim, Trace
from .roles import Roles
from .updates import changes_between

TOO_LARGE = f"I cannot check a weight of over {MAX_COPIED:,} numbers. Try a smaller network"

Reader = Callable[[], object]  # gives what one of the learner's variables holds at this moment


class Step(Claim):
    """The claim that a function moves some weights down a gradient.

    Args:
        function: One update. It takes nothing.
        roots: What it works on, by name.
        loss: The loss that the user gave, if any.
    """

    is_update = True

    def __init__(
        self,
        function: Callable[[], object],
        roots: dict[str, object],
        loss: Callable[[], object] | None = None,
    ) -> None:
        self.function, self.loss = function, loss
        self.snapshot = Snapshot({**roots, "step": function, "loss": loss})

    def find_weights(self) -> bool:
        """Find the weights, and return whether there are any."""
        self.start, self.obstacle, self.gap, self.reads_its_past = {}, "", "", False
        self.weights: dict[str, Weight] = {}
        self.cleared: list[Weight] = []  # the state that is set to 0 for each run
        self._readers: dict[str, Reader] = {}  # of each float's next value
        self.snapshot.restore()
        held = weights_in(self.snapshot.places, _is_whole)
        small = {name: x for name, x in held.items() if np.size(x.held) <= MAX_COPIED}
        if changed := self._changed(small, [x for name, x in held.items() if name not in small]):
            floats = {
                name: x for name, x in small.items() if name in changed or holds_floats(x.held)
            }
            try:
                self._sort_out(floats, changed)
            except (TypeError, ValueError):  # data that need a gradient cannot be sorted, say
                self._sort_out(changed, changed)
        return bool(self.weights)

    def _changed(self, small: dict[str, Weight], large: list[Weight]) -> dict[str, Weight]:
        """The floats that an untraced pass changes. The `large` ones cannot be copied."""
        with self.snapshot.borrowed():
            for x in small.values():  # between weights of 0, a step may move nothing
                if holds_floats(x.held) and np.ndim(x.held) > 1 and not x.value.any():
                    x.put(x.value + 0.01)
            before = _values_of(small)
            try:
                self.function()
            except ValueError as error:  # a large array is read-only here
                raise ValueError(TOO_LARGE) if large else error from None
            for x in large:
                if (now := x.places[0].now()) is not x.held and np.size(now) == x.held.size:
                    self.gap = TOO_LARGE
            return {name: x for name, x in small.items() if _has_changed(x, before[name])}

    def _sort_out(self, floats: dict[str, Weight], changed: dict[str, Weight]) -> None:
        """Tell the weights from data, settings, counters and an optimiser's state."""
        roles = Roles(self.trace_floats(floats), changed)
        self.unmoved, self.replaced = roles.unmoved, []
        self.is_repeated = any(map(roles.is_repeated, roles.weights))
        for name, role in roles.others.items():
            if role == "replaced":
                self.replaced.append(name)
            elif role == "left over":
                self.reads_its_past = True
                self.obstacle = "its forward pass is left over from the step before. Run that first"
            elif role == "unclear":
                self.gap = f"{name} is changed in a way that is no plain step, so I cannot check it"
            elif role != "kept":
                self.cleared.append(floats[name])
                self.has_state |= role == "optimiser"
        self.weights = {n: x for n, x in floats.items() if n in roles.weights or n in self.replaced}
        self.start = _values_of(self.weights)

    def next_pass(self) -> Self | None:
        return self.after(self._advance)

    def _advance(self) -> None:
        self.function()
        for place in (place for weight in self.cleared for place in weight.places):
            Weight("", place.now(), [place]).put(0 * numbers_in(place.now()))

    def after(self, change: Callable[[], None]) -> Self | None:
        """The same step after a change to its variables, if it still trains the same weights."""
        self.snapshot.restore()
        # The change may fail, as it skips the passes in between.
        with self.snapshot.borrowed(), Attempt(TypeError, ValueError):
            change()
            if (step := self.again()).start.keys() == self.start.keys():
                return step
        return None

    def _prepare(self) -> None:
        self.snapshot.restore()
        for weight in self.cleared:
            weight.put(0 * weight.value)

    def run(self, point: Point) -> Point:
        self._prepare()
        with self.snapshot.borrowed():
            for name, weight in self.weights.items():
                weight.put(point[name])
            self.function()
            return self.weights_now()

    def weights_now(self) -> Point:
        """The values that the learner's own variables hold for the weights at this moment."""
        return {name: numbers_in(self._readers[name]()) for name in self.weights}

    def trace(self, point: Point) -> Trace:
        self._prepare()
        return self._trace(self.weights, point, with_loss=True)

    def trace_floats(self, floats: dict[str, Weight]) -> Trace:
        """One pass from the start, with a leaf for each of these floats, and with no loss."""
        self.snapshot.restore()
        return self._trace(floats, _values_of(floats), with_loss=False)

    def _trace(self, floats: dict[str, Weight], point: Point, with_loss: bool) -> Trace:
        tracer, leaves, loss = Tracer(self.snapshot), as_leaves(point), None
        starts = {name: leaf.node for name, leaf in leaves.items()}
        with tracer.tracing(floats, leaves):
            with tracer.watch:
                if with_loss and self.loss:
                    loss = one_number(self.loss())
                    self.snapshot.reseed()
                try:
                    self.function()
                except (TypeError, ValueError) as error:
                    name_the_line(error)
                    raise
            results = {name: self._end_of(floats[name], x) for name, x in starts.items()}
            if with_loss:
                loss = self._measure(tracer) or loss
            variables = tracer.variables + tracer.variables_now()
        run = Run(loss, starts, variables, tracer.watch, tracer.precision)  # type: ignore[arg-type]
        return Trace(run, results, is_update=True, shown=tracer.shown)

    def _end_of(self, weight: Weight, start: Node) -> Node:
        """A float's next value. If several variables held it, the one with an update counts."""
        if read := self._readers.get(weight.name):
            return node_of(read())
        ends: dict[Reader, Node] = {}
        for read in _readers_of(weight):
            with suppress(TypeError, ValueError):  # it may now hold something else
                ends[read] = node_of(read())

        def interest(read: Reader) -> tuple[bool, bool]:
            end = ends[read]
            is_reset = not (end.needs_gradient or end.value.any())
            return is_reset or bool(changes_between(end, start)), end is not start

        if not ends:
            return start
        self._readers[weight.name] = read = max(ends, key=interest)
        return ends[read]

    def _measure(self, tracer: Tracer) -> Node | None:
        """Run any code that reads what the step has left, and return the loss if it gives one."""
        return None


def _is_whole(place: Place, value: object) -> bool:
    """Weights often start as the integer 0."""
    is_array = isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.size > 0
    return is_array or (not isinstance(value, tuple) and shape_as_numbers(value) is not None)


def _values_of(floats: dict[str, Weight]) -> Point:
    return {name: x.value for name, x in floats.items()}


def _readers_of(weight: Weight) -> list[Reader]:
    """Its next value may be in its old holder, or in a new one on the same path."""
    return [read for place in weight.places for read in (place.now, place.get)]


def _has_changed(weight: Weight, before: Array) -> bool:
    values = (read() for read in _readers_of(weight))
    return any(holds_floats(x) and not np.array_equal(numbers_in(x), before) for x in values)
