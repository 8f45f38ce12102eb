"""What a program has trained, ready to be moved by sliders and trained further."""

from copy import deepcopy
from itertools import cycle, islice

import numpy as np

from ..arrays import Array, Parameter, Tensor, gradients_of
from ..optim import SGD, Optimizer
from ..record import Record
from ..record.names import identity_of
from ..tracing.watch import Variable
from ..usercode.reach import reach
from .graph import Graph
from .observer import Observer
from .prediction import prediction_of

RATE_NAMES = ("lr", "learning_rate", "rate", "eta", "alpha")
DEFAULT_RATE = 0.1


class Playback:
    """The last pass of a program, with the weights that it had in that pass.

    Attributes:
        batches: A pass on each batch of data, for `play` to take in turn. `graph` is the last.
        start: The weights' values before the training.
        ending: Their values after the program's last step, until that step has been taken here.
        losses: The loss before each step that has not been shown yet.
        sliders: The leaves behind each name. Data has a leaf for each of its uses.
    """

    def __init__(self, observer: Observer) -> None:
        self.run, self.losses = observer.last_run(), observer.losses[:-1]
        distinct: dict[object, Graph] = {}
        for graph in map(Graph, reversed(observer.roots)):
            distinct.setdefault(tuple(x.value.tobytes() for x in graph.data), graph)
        self.batches = list(distinct.values())[::-1]
        self.graph, self._turns = self.batches[-1], cycle(self.batches)
        first, *later = map(Graph, observer.first_roots)
        self.start, leaves = first.values(), self.graph.weights

        # A weight is known by its node, and the Tensor that holds it is among the variables.
        found = [x for _, x in reach({"fit": observer.fit_optimizer, "scopes": observer.scopes})]
        held = {identity_of(x.node): x for x in found if isinstance(x, Tensor)}
        self.weights = [held.get(identity_of(x), Parameter(x.value)) for x in leaves]
        moved = [w for w, x in zip(self.weights, leaves) if not np.array_equal(w.data, x.value)]
        self.ending = [w.node.value for w in self.weights] if moved else []

        # The program's own optimiser goes on. Without one, plain descent moves what it moved.
        own = [x for x in found if isinstance(x, Optimizer) and {*x.parameters} & {*self.weights}]
        if own:
            self.optimizer = observer.fit_optimizer or own[-1]
        else:
            rate = self._rate(first, later[0].values() if later else self.ending)
            self.optimizer = SGD(moved or self.weights, rate)
        self.optimizer.zero_grad()

        record = Record(self.run)
        self.sliders = {record.box_of[record.copies[x]].name: [x] for x in leaves}
        if len(self.batches) == 1:
            for leaf, name in record.data.items():
                self.sliders.setdefault(name, []).append(leaf)
                self.run.variables.insert(0, Variable(name, leaf))  # it keeps its name when moved

        self._take_leaves()
        if observer.fit_optimizer:  # its History, and so what is printed, is of the final weights
            self.step()

    def _rate(self, first: Graph, second_values: list[Array]) -> float:
        """The rate of the program's first step, or else the one in a variable such as `lr`."""
        gradients = gradients_of(first.root)
        for leaf, after in zip(first.weights, second_values):
            step, gradient = leaf.value - after, gradients.get(leaf, 0)
            rate = np.sum(step * gradient) / np.sum(np.square(gradient))
            if rate > 0 and np.allclose(step, rate * gradient):
                return rate
        for name, value, *_ in self.run.variables:
            if name in RATE_NAMES and isinstance(value, int | float) and value > 0:
                return value
        return DEFAULT_RATE

    def _set(self, values: list[Array]) -> None:
        for weight, value in zip(self.weights, values):
            weight.data = value
        self.graph.differentiate(self.weights)

    def _take_leaves(self) -> None:
        """Go on from the weights and the data that the graph's leaves hold now."""
        self._set(self.graph.values())
        self.prediction = prediction_of(self.graph, self.batches)

    def move(self, name: str, index: int, value: float) -> None:
        """Set one number of a weight or of the data. `index` counts through the whole array."""
        for leaf in self.sliders[name]:
            moved = np.array(leaf.value, float)
            moved.flat[index] = value
            leaf.value = moved[()]
        self.ending = []
        self._take_leaves()

    def set_rate(self, rate: float) -> None:
        self.optimizer.lr, self.ending = rate, []

    def step(self) -> None:
        """Take the step that `next_values` shows."""
        self.losses.append(self.graph.loss)
        if not self.ending:
            self.optimizer.step()
        self._set(self.ending)
        self.ending = []

    def play(self, count: int) -> None:
        """Take a step on each of the next `count` batches."""
        if self.ending:
            self.step()
        for graph in islice(self._turns, count):
            graph.differentiate(self.weights)
            self.losses.append(graph.loss)
            self.optimizer.step()
        self.graph.differentiate(self.weights)

    def rewind(self) -> None:
        """Go back to before the program's training."""
        self.optimizer.state = [self.optimizer.start(x.shape) for x in self.optimizer.parameters]
        self.ending, self._turns = [], cycle(self.batches)
        self._set(self.start)

    def next_values(self) -> list[Array]:
        """What a step would make of each weight."""
        optimizer, weights = deepcopy((self.optimizer, self.weights))
        optimizer.step()
        return self.ending or [weight.data for weight in weights]
