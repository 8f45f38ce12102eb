"""How far a number that was worked on paper may be from the exact one, for `mark` and `check`.

The working is repeated many times with *stochastic rounding*: each step goes up or down at random,
more often to the nearer side. What a student may write is about as far from the exact number as
the furthest of those runs. So an exact step stays exact, and a small number keeps its sign.
"""

import math
from functools import reduce
from operator import add

import numpy as np

from ..arrays import (
    Array,
    Node,
    Op,
    Parameter,
    Tensor,
    Value,
    ancestors,
    backpropagate,
    contribution_of,
    create_graph,
    ops,
    recording,
    switched,
    tensor_of,
)
from ..record import Arrow, Box, Record
from ..record.activations import SOFTPLUS
from ..record.helpers import HelperStep

RUNS = 200
MAX_NUMBERS = 5_000_000  # that all runs hold at once. A graph too large for paper gets fewer runs

# One value in many runs, side by side along the last axis. The first run is exact, and the second
# always rounds to the nearest.
Runs = Array


class Rounding:
    """A worksheet, done by a student who keeps `digits` decimals or `digits` significant digits.

    The coarser of the two is allowed, unless the numbers that they have `written` show that they
    keep more.

    Attributes:
        backward: The backward pass as a graph of the steps that a student takes. It has a node for
            the gradient of each box, and for the contribution of each arrow.
    """

    def __init__(self, record: Record, digits: int, written: list[Array]) -> None:
        meanings = record.activations.items()
        # For each helper function that the record has as one step, its last step.
        self._insides = {node: last for node, last in meanings if isinstance(node.op, HelperStep)}
        made: dict[Box | Arrow, Tensor] = {record.loss: Parameter(record.loss.gradient)}
        with switched(recording):
            for box in reversed(record.boxes):
                for arrow in box.uses:
                    made[arrow] = Tensor(arrow.propagate(made[arrow.consumer], self._on_paper))
                if box.uses:
                    made[box] = reduce(add, [made[arrow] for arrow in box.uses])
        self.backward = {part: x.node for part, x in made.items()}
        size = sum(x.size for x in ancestors(record.root, *self.backward.values()))
        self._run_numbers = np.arange(np.clip(MAX_NUMBERS // size, 10, RUNS))
        self._rng = np.random.default_rng(0)
        self._digits, self._decimal = max(digits, 1), 10.0**-digits
        self._unit_limits = self._habit(np.concatenate([[], *written], axis=None))

    def _on_paper(self, node: Node, index: int, gradient: Value) -> Value:
        """A rule's contribution, with the steps that a student would take."""
        if node in self._insides:
            [x] = node.inputs
            return backpropagate(self._insides[node], gradient, self._on_paper, oldest=x.order)[x]
        if node.op is ops.divide and index == 1:  # the engine's rule never squares the divisor
            top, bottom = map(tensor_of, node.inputs)
            return -gradient * top / bottom**2
        try:
            return create_graph(node, index, Tensor(gradient))
        except (TypeError, ValueError):  # a user's own rule may work on plain arrays alone
            return _as_one_step(node, index, Tensor(gradient).node)

    def _habit(self, numbers: Array) -> tuple[float, float]:
        """The least and the most that this student's last digit may be worth."""
        small = numbers[(numbers != 0) & (abs(numbers) < 0.1)]
        large = numbers[abs(numbers) >= 1]
        long_small = np.sum(~_is_multiple(small, self._decimal))  # such as 0.0123
        short_large = np.sum(_is_multiple(large, self._significant_unit(large)))  # such as 12.3
        # So few significant digits are rare, and excuse so much, that they must have been seen.
        is_plausible = self._digits >= 3 or long_small + short_large >= 2
        cuts_large = is_plausible and short_large >= large.size / 2
        least = 0 if long_small > small.size / 2 else self._decimal
        return least, np.inf if cuts_large else self._decimal

    def _significant_unit(self, x: Array | float) -> Array:
        """What the last significant digit of `x` is worth."""
        return 10.0 ** (np.floor(np.log10(np.abs(x) + 1e-300)) + 1 - self._digits)

    def unit(self, x: Array) -> Array:
        """What the last digit that this student keeps of `x` is worth."""
        return self._significant_unit(x).clip(*self._unit_limits)

    def tolerance(self, written: Array | float, runs: Runs) -> Array:
        """How far each written number may be from the exact. Its last decimal may be cut off."""
        exact, errors = runs[..., 0], abs(runs - runs[..., :1])
        spread, unit = errors.max(-1, where=np.isfinite(errors), initial=0), self.unit(exact)
        last_step = np.where(_is_multiple(exact, unit), 0, np.clip(self._decimal, unit / 2, unit))
        # Few students are consistent, so any one number may be rounded in the coarser way.
        coarse = self._significant_unit(written).clip(self._decimal)
        is_cut_short = _is_multiple(written, coarse) & (coarse > unit)
        spread = np.hypot(spread, np.where(is_cut_short, coarse / 2, 0))
        keeps_sign = ~np.any(runs * runs[..., :1] < 0, -1)
        tolerance = np.maximum(spread, last_step) + 1e-6 * unit
        return np.where(keeps_sign & (written * exact < 0), 0, tolerance)

    def allows(self, written: Array | float, runs: Runs) -> Array:
        """For each written number, whether it is within its tolerance."""
        return abs(written - runs[..., 0]) <= self.tolerance(written, runs)

    def around(self, value: Array, doubt: Array) -> Runs:
        """Runs in which a value is as it is, or off by `doubt` either way."""
        sides = self._rng.integers(-1, 2, value.shape + self._run_numbers.shape)
        return value[..., None] + doubt[..., None] * np.where(self._run_numbers < 2, 0, sides)

    def runs_of(self, target: Node, known: dict[Node, Runs]) -> Runs:
        """Work out `target` again and again, going no further back than the `known` nodes."""
        steps, unvisited = dict[Node, Node](), [target]
        while unvisited:
            if (node := unvisited.pop()) not in known and node not in steps:
                steps[node] = self._insides.get(node, node)
                unvisited += steps[node].inputs
        self._rng = np.random.default_rng(0)
        self._gains: dict[Node, Array] = {}  # of each product: that of its factors above 1
        found = dict(known)
        for node in sorted(steps, key=lambda node: node.order):
            found[node] = self._step(steps[node], [found[x] for x in steps[node].inputs])
        return found[target]

    def _rounded(self, x: Runs) -> Runs:
        unit = self.unit(x)
        push = np.where(self._run_numbers < 2, 0.5, self._rng.random(x.shape))
        return np.where(self._run_numbers, np.floor(x / unit + push) * unit, x)

    def _step(self, node: Node, inputs: list[Runs]) -> Runs:
        """A node's value in each run, from those of its inputs."""
        if inputs and node.value.dtype.kind == "f":
            result = self._on_a_calculator(node, *inputs)
            if node.op in (ops.identity, ops.negative) and node.inputs[0] in self._gains:
                self._gains[node] = self._gains[node.inputs[0]]
            if node.op in (ops.multiply, ops.divide):
                result = self._in_the_worst_order(node, inputs, result)
            return result if node.op.moves else self._rounded(result)
        # A comparison is made on the numbers as they stand.
        value = _result(node, [x[..., 0] for x in inputs]) if inputs else np.asarray(node.value)
        copies = np.repeat(value[..., None], len(self._run_numbers), -1)
        if copies.dtype.kind != "f":
            return copies
        # A weight or a constant with many digits is rounded before it is used.
        is_short = _is_multiple(copies, self._significant_unit(copies))
        return np.where(is_short, copies, self._rounded(copies))

    def _in_the_worst_order(self, node: Node, inputs: list[Runs], product: Runs) -> Runs:
        """A student may round the product of the small factors, and only then apply the large."""
        gains = self._gains
        first, second = (gains.get(x, abs(value)) for x, value in zip(node.inputs, inputs))
        if node.op is ops.divide:
            second = 1 / abs(inputs[1])
        has_orders = node.op is ops.divide or any(x in gains for x in node.inputs)
        gain = gains[node] = np.maximum(first, 1) * np.maximum(second, 1)
        return np.where(has_orders & (gain > 2), self._rounded(product / gain) * gain, product)

    def _on_a_calculator(self, node: Node, x: Runs, *others: Runs) -> Runs:
        """One operation. If a calculator has no key for it, it has steps of its own to round."""
        rounded, op = self._rounded, node.op
        if op is ops.sigmoid:
            return 1 / rounded(1 + rounded(np.exp(-x)))
        if op is SOFTPLUS:  # past 40 it is x, to the last digit
            return np.where(x > 40, x, np.log(rounded(1 + rounded(np.exp(x)))))
        if op in (ops.softmax_along, ops.log_softmax_along):
            axis = np.lib.array_utils.normalize_axis_tuple(node.settings[0], x.ndim - 1)
            largest = x.max(axis, keepdims=True)
            powers = rounded(np.exp(x - np.where(abs(largest) > 20, largest, 0)))
            shares = powers / rounded(powers.sum(axis, keepdims=True))
            return shares if op is ops.softmax_along else np.log(rounded(shares))
        if (
            op is ops.matmul
            and others[0].ndim <= 3
            and node.size * math.prod(x.shape[-2:]) < MAX_NUMBERS
        ):
            terms, count = x.shape[-2:]
            products = x.reshape(-1, terms, 1, count) * others[0].reshape(terms, -1, count)
            return rounded(products).sum(axis=1).reshape(*node.shape, count)
        if op.elementwise and not node.settings:
            return _result(node, [x, *others])
        each = [_result(node, [part[..., n] for part in (x, *others)]) for n in self._run_numbers]
        return np.stack(each, -1)


def _as_one_step(node: Node, index: int, gradient: Node) -> Tensor:
    """A rule's contribution, with no steps inside it."""

    def whole_rule(g: Array, out: Array, *values: Array) -> Value:
        step = Node(out, node.op, node.inputs, (*values, *node.settings))
        return contribution_of(step, index, g)

    inputs = [gradient, node, *node.inputs]
    return tensor_of(Op("rule", whole_rule, [whole_rule] * len(inputs)).apply(inputs))


def _result(node: Node, values: list[Array]) -> Array:
    return node.op.forward(*(x[()] for x in values), *node.settings)


def _is_multiple(x: Array | float, unit: Array | float) -> Array:
    units = x / unit
    return abs(units - np.round(units)) <= 1e-9 * abs(units)
