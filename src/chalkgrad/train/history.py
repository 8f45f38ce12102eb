"""What a training run looked like along the way."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_INTERVALS = 200
MAX_NUMBERS = 4_000_000  # 32 MB
FIRST_EPOCHS = 40  # are all measured, as a path of descent turns most in them
MAX_SINGLES = 10  # up to so many weights or predictions, each has its own name in the plot
MAX_WEIGHTS = 40  # with more, each parameter gets one curve

Scores = dict[str, float]  # the "loss", and a classifier's "accuracy"
# Each panel's title, and a point of each of its curves. An array is several curves of one name.
Panels = dict[str, Mapping[str, np.ndarray | float]]


class Measurement(NamedTuple):
    epoch: int
    scores: dict[str, Scores]  # on the "training" data, and on any "validation" data
    weights: dict[str, np.ndarray]
    predictions: np.ndarray

    @property
    def loss(self) -> float:
        return self.scores["training"]["loss"]


class History:
    """What `fit` returns: the losses, accuracies, weights and predictions, at evenly spaced epochs.

    Epoch 0 and the last are always there. In a longer run the spacing is wider, so that the
    History needs no more memory.

    Example:
        >>> from chalkgrad import models
        >>> history = models.Forecaster(rng=0).fit_series(range(9), epochs=3)
        >>> history.epochs, history.weights["hidden.w"].shape
        (array([0, 1, 2, 3]), (4, 5, 4))
    """

    def __init__(self, start: Measurement, planned_epochs: int, names: dict[str, str]) -> None:
        self._count = sum(w.size for w in start.weights.values())
        room = MAX_NUMBERS // (self._count + start.predictions.size) - 2
        self._room, self._length = min(max(room, 1), MAX_INTERVALS), planned_epochs
        self._names = names
        self._kept: list[Measurement] = []
        # The plot has its own few numbers: from more epochs than a large model has room for, and
        # from the epoch before each, without which a zigzag would look smooth.
        self._plotted: dict[int, Panels] = {}
        self.add(start)

    def _spacing(self, room: int = MAX_INTERVALS) -> int:
        """The least of 1, 2, 10, 20, 100... that leaves enough room. Each divides the next."""
        spacing, factors = 1, cycle([2, 5])
        while self._length > spacing * room:
            spacing *= next(factors)
        return spacing

    def due_after(self, epoch: int) -> int:
        """The next epoch that `fit` should measure."""
        spacing = 1 if epoch < FIRST_EPOCHS else self._spacing()
        return max((epoch // spacing + 1) * spacing - 1, epoch + 1)

    def add(self, latest: Measurement) -> None:
        """Keep a measurement of `fit`'s, and drop earlier ones that are now too close together."""
        self._length = max(self._length, latest.epoch)
        wide, narrow = self._spacing(self._room), self._spacing()
        self._kept = [m for m in self._kept if m.epoch % wide == 0 and m.epoch < latest.epoch]
        self._kept.append(latest)
        self._plotted = {
            epoch: panels
            for epoch, panels in self._plotted.items()
            if epoch % narrow in (0, narrow - 1) or epoch <= FIRST_EPOCHS
        }
        self._plotted[latest.epoch] = self._panels(latest)

    def _panels(self, measurement: Measurement) -> Panels:
        _, scores, by_path, predictions = measurement
        panels: Panels = {
            title: {data: scores[data][title] for data in scores} for title in scores["training"]
        }
        weights = {self._names.get(path, path): w for path, w in by_path.items() if w.size}
        if self._count <= MAX_SINGLES:
            panels["weights"] = {
                entry: x
                for name, w in weights.items()
                for entry, x in zip(entry_names(name, w), w.flat)
            }
        elif self._count <= MAX_WEIGHTS:
            panels["weights"] = weights
        else:
            sizes = {name: np.linalg.norm(w) / w.size**0.5 for name, w in weights.items()}
            panels["weights (RMS of each)"] = sizes
        if predictions.size <= MAX_SINGLES:
            rows = np.atleast_1d(predictions)
            panels["predictions"] = {f"sample {n}": row for n, row in enumerate(rows)}
        return panels

    def trail(self) -> list[Mapping[str, np.ndarray | float]]:
        """The two weights of a model of two, by name, at each epoch that a plot can show."""
        if self._count != 2:
            raise ValueError("this History is of a model whose parameters are not two numbers.")
        return [panels["weights"] for panels in self._plotted.values()]

    @property
    def epochs(self) -> np.ndarray:
        """The epochs that were kept. Each other attribute has an entry for each of them."""
        return np.array([m.epoch for m in self._kept])

    @property
    def loss(self) -> np.ndarray:
        """The loss over all the training data."""
        return np.array([m.loss for m in self._kept])

    @property
    def validation_loss(self) -> np.ndarray | None:
        """The loss over the validation data, or None if `fit` was given none."""
        return self._scores("validation", "loss")

    @property
    def accuracy(self) -> np.ndarray | None:
        """The share of right answers, or None unless the loss is one of nn's cross-entropies.

        An answer is right if the largest logit is that of the target's class or, for one logit, if
        it is above 0 just when the target is above 0.5.
        """
        return self._scores("training", "accuracy")

    @property
    def validation_accuracy(self) -> np.ndarray | None:
        """The same over the validation data, or None."""
        return self._scores("validation", "accuracy")

    def _scores(self, data: str, title: str) -> np.ndarray | None:
        if title not in self._kept[0].scores.get(data, ()):
            return None
        return np.array([m.scores[data][title] for m in self._kept])

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """Each parameter's values, under its path."""
        paths = self._kept[0].weights
        return {path: np.array([m.weights[path] for m in self._kept]) for path in paths}

    @property
    def predictions(self) -> np.ndarray:
        """The model's output for all the training data."""
        return np.array([m.predictions for m in self._kept])

    def plot(self, ax: "Axes | Sequence[Axes] | None" = None, label: str | None = None) -> "Figure":
        """Plot the run against the epoch, and return the figure.

        The panels are the loss, a classifier's accuracy, the weights and, if there are at most
        ten, the predictions. In a long run, a zigzag from epoch to epoch shows as a band.

        Args:
            ax: matplotlib's Axes for the panels, in that order. A single one takes the loss alone.
            label: A name for this run's loss and accuracy, to compare runs on the same Axes.

        Example:
            >>> from chalkgrad import models
            >>> figure = models.Forecaster(rng=0).fit_series(range(9), epochs=3).plot()
            >>> [axes.get_title() for axes in figure.axes]
            ['loss', 'weights', 'predictions']
        """
        from .plotting import axes_for, plot_history

        return plot_history(axes_for(self._plotted[0]) if ax is None else ax, self._plotted, label)

    def _repr_png_(self) -> bytes:
        from matplotlib.figure import Figure

        from .plotting import axes_for

        image = io.BytesIO()
        self.plot(axes_for(self._plotted[0], Figure)).savefig(image, format="png")
        return image.getvalue()

    def __repr__(self) -> str:
        changes = [
            f"{name.replace('_', ' ')} {values[0]:.4g} to {values[-1]:.4g}"
            for name in ("loss", "validation_loss", "accuracy", "validation_accuracy")
            if (values := getattr(self, name)) is not None
        ]
        return f"<History of {self.epochs[-1]:,} epochs: {', '.join(changes)}>"


def entry_names(name: str, array: np.ndarray) -> list[str]:
    """w[0, 0], w[0, 1] and so on, or just the name for a single number."""
    return [name] if array.size == 1 else [f"{name}{list(at)}" for at in np.ndindex(array.shape)]
