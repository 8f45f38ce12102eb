"""One run's model, data and optimiser: taking a step, measuring the loss, and going back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from math import inf, isfinite

import numpy as np

from ..arrays import Tensor, Value, no_grad, node_of
from ..nn import Module, binary_cross_entropy, cross_entropy
from ..optim import Optimizer
from ..usercode.reach import Snapshot
from .data import Samples
from .history import Measurement, Scores

MAX_ROWS_AT_ONCE, MAX_NUMBERS_AT_ONCE = 2_048, 250_000

LossFunction = Callable[..., Value]  # of the model's output and the targets
# (n, WEIGHT) is the optimiser's n-th parameter, and (n, name) is what it remembers about that.
Key = tuple[int, str]
WEIGHT = ""


@dataclass
class Trainer:
    model: Module
    loss: LossFunction
    optimizer: Optimizer
    x: np.ndarray
    y: np.ndarray
    batch_size: int
    shuffler: np.random.Generator | None
    tolerance: float
    validation: Samples | None
    callback: Callable[[int], object] | None
    # Whether to undo what measuring changes, on the training data and on the validation data.
    # That takes longer than a small step, so `checked_start` finds out whether it is needed.
    undoes_training: bool = True
    undoes_validation: bool = True

    def __post_init__(self) -> None:
        self.modules, self.has_goal = self.model.named_modules(), self.tolerance > -inf
        # Measuring should need little more memory than a batch does.
        room = min(MAX_ROWS_AT_ONCE, MAX_NUMBERS_AT_ONCE // self.x[0].size)
        self.rows_at_once = max(self.batch_size, room)

    def run(self, max_epochs: int) -> int:
        """Train one epoch. Return how many were completed: 0 if the numbers stop being finite."""
        for rows in _batches(self.orders(1)[0], self.batch_size):
            if not isfinite(self.step(rows)):
                return 0
        return int(all(np.isfinite(p.numbers).all() for p in self.optimizer.parameters))

    def step(self, rows: np.ndarray) -> float:
        """Forward, backward and update, on these rows. Return the loss before the update."""
        self.optimizer.zero_grad()
        loss = self.loss_on(rows)
        if isfinite(value := loss.item()):
            loss.backward()
            self.optimizer.step()
        return value

    def loss_on(self, rows: np.ndarray) -> Tensor:
        return self.loss(self.model(self.x[rows]), self.y[rows])  # type: ignore[return-value]

    def orders(self, epochs: int) -> np.ndarray:
        """The rows of each of the next epochs. Without shuffling, one order stands for all."""
        order = np.arange(len(self.x))[None]
        return self.shuffler.permuted(order.repeat(epochs, 0), axis=1) if self.shuffler else order

    def call_back(self, epoch: int) -> None:
        assert self.callback
        self.callback(epoch)
        if self.model.training is False:  # it has only made predictions
            Module.train(self.model)

    @contextmanager
    def in_mode(self, training: bool) -> Iterator[None]:
        """Set the model's mode, and afterwards give each module the one that it had."""
        before = [(vars(module), module.training) for _, module in self.modules]
        try:
            for attributes, _ in before:
                attributes["training"] = training
            yield
        finally:
            for attributes, mode in before:
                attributes["training"] = mode

    def measure(self, epoch: int) -> Measurement:
        training, predictions = self.evaluate(self.x, self.y, self.undoes_training)
        scores = {"training": training}
        if self.validation:
            scores["validation"], _ = self.evaluate(*self.validation, self.undoes_validation)
        weights = {path: p.node.value for path, p in self.model.named_parameters()}
        return Measurement(epoch, scores, weights, predictions)

    def should_stop(self) -> bool:
        """Whether a tolerance was given, and the loss is now below it or is NaN."""
        if not self.has_goal:
            return False
        scores, _ = self.evaluate(self.x, self.y, self.undoes_training)
        return not scores["loss"] >= self.tolerance

    def evaluate(self, x: np.ndarray, y: np.ndarray, undo: bool) -> tuple[Scores, np.ndarray]:
        """The loss, a classifier's accuracy, and the predictions, in evaluation mode."""
        with no_grad(), self.in_mode(False), self.snapshot().borrowed() if undo else nullcontext():
            outputs = self._outputs(x)
            loss = node_of(self.loss(Tensor(outputs), y.copy())).value
        if loss.size != 1:
            raise ValueError(f"the loss must be one number, not shape {loss.shape}. Take its mean.")
        scores = {"loss": loss.item()}
        if self.loss is binary_cross_entropy:
            scores["accuracy"] = _agreement(outputs > 0, y > 0.5)
        elif self.loss is cross_entropy:
            classes = y.argmax(-1) if y.size == outputs.size else y
            scores["accuracy"] = _agreement(outputs.argmax(-1), classes)
        return scores, outputs

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        if len(x) > self.rows_at_once:
            parts = list(map(self._outputs, _batches(x, self.rows_at_once)))
            if parts[0].shape[:1] == (self.rows_at_once,):  # the model gives a row for each sample
                return np.concatenate(parts)
        return node_of(self.model(x)).value

    def snapshot(self) -> Snapshot:
        """All that a step can change: attributes, random generators and the user's variables."""
        return Snapshot(dict(model=self.model, loss=self.loss, optimizer=self.optimizer))

    def state(self) -> dict[Key, Value]:
        """The weights, and what the optimiser remembers about them."""
        optimizer = self.optimizer
        # An optimiser's own step() may write into its state.
        states = deepcopy(optimizer.state) if overrides(optimizer, "step") else optimizer.state
        weights = {(n, WEIGHT): p.node.value for n, p in enumerate(optimizer.parameters)}
        return weights | {(n, k): x for n, state in enumerate(states) for k, x in state.items()}

    def restore(self, state: dict[Key, Value]) -> None:
        optimizer = self.optimizer
        optimizer.state = [{} for _ in optimizer.parameters]
        for (n, name), value in state.items():
            if name == WEIGHT:
                optimizer.parameters[n].assign(value)  # type: ignore[arg-type]
            else:
                optimizer.state[n][name] = value


def overrides(optimizer: Optimizer, method: str) -> bool:
    """Whether the optimiser, or its class, has its own version of a method."""
    return getattr(getattr(optimizer, method), "__func__", None) is not getattr(Optimizer, method)


def _batches(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _agreement(answers: np.ndarray, targets: np.ndarray) -> float:
    return np.count_nonzero(answers.ravel() == targets.ravel()) / answers.size
