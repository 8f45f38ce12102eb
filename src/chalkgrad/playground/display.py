"""What the page shows of a Playback as it is now."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..optim import SGD
from ..record import Record
from ..views.page.page import Page, step_through
from ..views.picture.draw import draw
from ..views.picture.render import Picture
from ..views.text.explanation import Explanation, explain
from .playback import Playback

MAX_ENTRIES = 100  # of an array, in its slider and in the table
MAX_ROWS = 60  # of the table


class Display(Playback):
    """It has the three views that a Report has, and the numbers that follow every step."""

    def draw(self, **options: object) -> Picture:
        return draw(Record(self.run), **options)

    def step_through(self) -> Page:
        return step_through(Record(self.run), lr=self._plain_rate())

    def explain(self) -> Explanation:
        return explain(Record(self.run), lr=self._plain_rate())

    def _plain_rate(self) -> float | None:
        """Those views write out plain gradient descent on every weight, or else no update."""
        optimizer = self.optimizer
        is_plain = type(optimizer) is SGD and not (optimizer.momentum or optimizer.weight_decay)
        return optimizer.lr if is_plain and set(optimizer.parameters) >= set(self.weights) else None

    def table(self) -> list[dict[str, object]]:
        """Each value with its gradient, and for a weight its numbers after a step."""
        record = Record(self.run)
        after = dict(zip(map(record.copy_of, self.graph.weights), self.next_values()))
        return [
            _row(box.name, box.value, box.gradient, after.get(box.node, []))
            for box in record.boxes[-MAX_ROWS:]
            if box.has_gradient
        ]

    def numbers(self) -> dict[str, object]:
        """The sliders, what has been learned, and the losses since the last call."""
        gradients = self.graph.gradients
        learned = self.prediction.learned() if self.prediction else {}
        losses, self.losses = self.losses, []
        return {
            "sliders": [
                _row(name, leaf.value, gradients.get(leaf, []), [])
                for name, (leaf, *_) in self.sliders.items()
            ],
            "rate": self.optimizer.lr,
            "loss": self.graph.loss,
            "losses": losses,
            "isEnding": bool(self.ending),
            "learned": {key: np.asarray(x).tolist() for key, x in learned.items()},
        }


def _row(name: str, value: Array, gradient: ArrayLike, after: ArrayLike) -> dict[str, object]:
    arrays = {"values": value, "gradients": gradient, "next": after}
    largest = float(np.abs(gradient).max(initial=0))
    about = {"name": name, "shape": value.shape, "largestGradient": largest}
    return about | {key: np.ravel(x)[:MAX_ENTRIES].tolist() for key, x in arrays.items()}
