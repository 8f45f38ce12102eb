"""A small sigmoid network that predicts the next point of a series from those before it."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from ..arrays import Tensor, no_grad, numbers_in, to_floats, whole_number
from ..arrays.ops import sigmoid
from ..nn import Linear, Module, half_mse
from ..nn.layers import Seed
from ..optim import SGD
from ..train import History, fit
from ..train.data import rows_of

if TYPE_CHECKING:
    from pandas import Series  # type: ignore[import-untyped]

ROOM = 1.5  # the sigmoid spans this many times the largest change, as it cannot reach its ends
FAR = 1.5  # outside the fitted range, in widths of that range
TOO_FAR = 150  # the same, for a series to have drifted there unseen
JUMP = 5  # times the largest change
INPUT_REACH = 4  # inputs are scaled to ±4, over which the sigmoid runs from 0.02 to 0.98


def sine_series() -> np.ndarray:
    """The tutorial's data: sin(kπ/16) for k from 1 to 249.

    Example:
        >>> sine_series()[:3].round(3)
        array([0.195, 0.383, 0.556])
    """
    return np.sin(np.arange(1, 250) * np.pi / 16)


class Forecaster(Module):
    """A two-layer sigmoid network that predicts a series' next point from those before it.

    Its sigmoid cannot leave the range that it is scaled to. So unless a series keeps to one range,
    the network learns the changes from point to point, and not the levels. Calling the model maps
    scaled windows to scaled values; `fit_series` and `forecast` use the series' own units.

    Args:
        window: How many earlier points each forecast is made from.
        hidden: How many hidden units there are. The default is ⅔ (window + 1), rounded.
        rng: A seed or a NumPy generator, for the starting weights.

    Example:
        >>> model = Forecaster(rng=0)
        >>> history = model.fit_series([10, 12, 14, 16, 18, 20, 22, 24])
        >>> model.forecast([16, 18, 20, 22, 24], steps=2).round()
        array([26., 28.])
    """

    buffers = ("low", "high", "largest_change")
    added_buffers = {"largest_change": 0.0}  # a state of format 1 has learned the levels

    def __init__(self, window: int = 5, hidden: int | None = None, rng: Seed = None) -> None:
        self.window = whole_number(window, "window")
        size = (
            round(2 / 3 * (self.window + 1)) if hidden is None else whole_number(hidden, "hidden")
        )
        self.hidden, self.output = Linear(self.window, size), Linear(size, 1)
        rng, bound = np.random.default_rng(rng), np.sqrt(6 / (self.window + 1))
        for parameter in self.parameters():
            parameter.data = rng.uniform(-bound, bound, parameter.shape)
        self.low, self.high = -1.0, 1.0  # the sine's range, until `fit_series` sees another
        self.largest_change = 0.0  # 0 while it learns the levels
        self._untrained = self.output.w.data.tobytes()  # tells `forecast` that nothing has moved

    def forward(self, x: Tensor) -> Tensor:
        z = self.hidden(x).named("z")
        h = sigmoid(z).named("h")
        net = self.output(h).named("net")
        return sigmoid(net).named("o")

    @property
    def learns(self) -> str:
        """Whether the network learns the series' "levels" or its "changes"."""
        return "changes" if self.largest_change else "levels"

    @property
    def _range(self) -> tuple[float, float]:
        """What the sigmoid's 0 and 1 stand for."""
        reach = ROOM * self.largest_change
        return (-reach, reach) if reach else (self.low, self.high)

    def scale(self, values: ArrayLike) -> np.ndarray:
        """Map values to the range from 0 to 1. A constant series goes to the middle.

        Args:
            values: Levels or changes, whichever the network learns.

        Example:
            >>> Forecaster().scale([-1, 0, 1])
            array([0. , 0.5, 1. ])
        """
        low, high = self._range
        return 0.5 + (to_floats(values) - (low + high) / 2) / (high - low or 1.0)

    def unscale(self, scaled: ArrayLike | Tensor) -> np.ndarray:
        """Map values back to the series' units.

        Args:
            scaled: Values from 0 to 1, such as the network's outputs.

        Example:
            >>> Forecaster().unscale([0, 0.5, 1])
            array([-1.,  0.,  1.])
        """
        low, high = self._range
        return low + numbers_in(scaled) * (high - low)

    def windows(self, series: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Scaled rows to train on: each window, newest point first, and the point that follows.

        Args:
            series: The points, oldest first.

        Example:
            >>> Forecaster(window=2).windows([-1, 0, 1])
            (array([[ 0., -4.]]), array([[1.]]))
        """
        values = self._learned(_points(series, self.window + 1))
        return self._inputs(values[:-1]), self.scale(values[self.window :, None])

    def _learned(self, points: np.ndarray) -> np.ndarray:
        """A level or a change for each point. The first point borrows the second's change."""
        if self.learns == "levels":
            return points
        return np.pad(np.diff(points), (1, 0), "edge") if len(points) > 1 else np.zeros(1)

    def _inputs(self, values: np.ndarray) -> np.ndarray:
        """A scaled row for each window, with its newest value first."""
        return INPUT_REACH * (2 * self.scale(sliding_window_view(values, self.window)[:, ::-1]) - 1)

    def fit_series(
        self,
        series: ArrayLike,
        epochs: int = 200,
        lr: float | None = None,
        *,
        learn: str | None = None,
        **options: Any,
    ) -> History:
        """Scale to the series, then train on one sample at a time, and return the History.

        Args:
            series: The points, oldest first.
            epochs: How many times to pass through them.
            lr: The learning rate: by default the tutorial's 0.01 for levels, and 0.1 for changes.
            learn: "levels" or "changes". By default the series decides.
            **options: Passed on to `fit`, except that `validation` is a later part of the series.

        Example:
            >>> Forecaster(rng=0).fit_series(sine_series(), epochs=2).epochs
            array([0, 1, 2])
        """
        points = _points(series, self.window + 1)
        if learn not in (None, "levels", "changes"):
            raise ValueError(f'learn must be "levels", "changes" or None, not {learn!r}')
        on_levels = _keeps_to_its_range(points) if learn is None else learn == "levels"
        usual_rate = 0.01 if on_levels else 0.1
        optimizer = SGD(self.parameters(), usual_rate if lr is None else lr)
        before = {name: getattr(self, name) for name in Forecaster.buffers}
        self.low, self.high = points.min(), points.max()
        self.largest_change = 0.0 if on_levels else abs(np.diff(points)).max()
        try:
            if options.get("validation") is not None:
                options["validation"] = self.windows(options["validation"])
            usual: dict[str, Any] = {"loss": half_mse, "optimizer": optimizer, "batch_size": 1}
            return fit(self, *self.windows(points), epochs=epochs, **(usual | options))
        except BaseException as error:
            if not hasattr(error, "history"):  # refused before any training
                vars(self).update(before)
            raise

    def forecast(self, series: ArrayLike, steps: int = 1) -> "np.ndarray | Series":
        """Predict the points that follow a series. Each forecast is an input to the next.

        A Series or a one-column DataFrame with regular dates gives a Series with the dates that
        follow. Anything else gives an array.

        Args:
            series: The known points, oldest first. There must be at least one window of them.
            steps: How many points to predict.

        Example:
            >>> model = Forecaster(rng=0)
            >>> history = model.fit_series(range(9))
            >>> model.forecast(range(9)).round()
            array([9.])
        """
        known = _points(series, self.window)
        if self.output.w.data.tobytes() == self._untrained and self._range == (-1, 1):
            raise ValueError("this forecaster has learned nothing yet. Call fit_series first.")
        if self._is_far(known):
            raise ValueError(
                f"this series runs from {known.min():.4g} to {known.max():.4g}, and the forecaster "
                f"is scaled for {self.low:.4g} to {self.high:.4g}. Call fit_series on it first."
            )
        points = list(known)
        with no_grad():
            for _ in range(whole_number(steps, "steps")):
                points.append(self._after(np.array(points[-self.window - 1 :])))
        forecasts = np.array(points[len(known) :])
        if hasattr(series, "iloc"):
            from .dates import dated_after

            return dated_after(series, forecasts)
        return forecasts

    def _after(self, points: np.ndarray) -> float:
        """The forecast of the one point that follows these."""
        window = self._learned(points)[-self.window :]
        # Changes that have outgrown the scale are shrunk for the network, and its answer enlarged.
        growth = max(1, abs(window).mean() / (self.largest_change or np.inf))
        answer = growth * self.unscale(self(self._inputs(window / growth))).item()
        return answer if self.learns == "levels" else points[-1] + answer

    def _is_far(self, points: np.ndarray) -> bool | np.bool_:
        """Whether the points seem to be of another series than the fitted one, or in other units.

        A series that drifts on leaves the fitted range too, but it gets there with no jump.
        """
        width = self.high - self.low or abs(self.high) / 10 or 1.0
        distance = np.maximum(self.low - points, points - self.high) / width  # negative inside
        ends_outside = distance[-self.window :].max() > FAR
        if self.learns == "levels":
            return ends_outside
        steps, usual = abs(np.diff(points)), self.largest_change
        if 2 * abs(points).max() < max(self.low, -self.high) and (JUMP * steps < usual).all():
            return True  # both the points and their steps are far smaller than the fitted ones
        if distance[0] <= FAR:  # on the way out its steps may grow, as with compound interest
            usual = usual * (1 + distance[:-1].clip(0))
        return ends_outside and ((steps > JUMP * usual).any() or distance[0] > TOO_FAR)

    def published_gradient(self, x: ArrayLike, y: ArrayLike) -> dict[str, np.ndarray]:
        """The tutorial's rule for `nn.half_mse`, with its fault: see what `cg.check` says of it.

        Args:
            x: The inputs, with a row for each sample.
            y: The targets.

        Example:
            >>> model = Forecaster(rng=0)
            >>> list(model.published_gradient(*model.windows(sine_series())))
            ['hidden.w', 'hidden.b', 'output.w', 'output.b']
        """
        x = np.atleast_2d(to_floats(x, "x"))
        y = to_floats(y, "y").reshape(len(x), 1)
        w_hidden, b_hidden, w_out, b_out = (parameter.data for parameter in self.parameters())
        h = sigmoid(x @ w_hidden + b_hidden)
        o = sigmoid(h @ w_out + b_out)
        error = (o - y) / len(x)
        delta_output = error * o * (1 - o)
        delta_hidden = error @ w_out.T * h * (1 - h)
        return {
            "hidden.w": x.T @ delta_hidden,
            "hidden.b": delta_hidden.sum(axis=0),
            "output.w": h.T @ delta_output,
            "output.b": delta_output.sum(axis=0),
        }


def _keeps_to_its_range(points: np.ndarray) -> bool:
    """Whether both halves have the same top and bottom, and it goes briskly and often between them.

    On a slower or shorter series, a network on the levels loses to repeating the last value.
    """
    early, late = np.array_split(points, 2)
    width, steps = np.ptp(points), abs(np.diff(points))
    shift = max(abs(early.max() - late.max()), abs(early.min() - late.min()))
    return shift <= 0.02 * width and steps.mean() >= 0.055 * width and steps.sum() >= 10 * width


def _points(series: ArrayLike, least: int) -> np.ndarray:
    points = rows_of(series, "the series")
    if points.size != len(points):
        raise ValueError(f"a series is one column of numbers, not shape {points.shape}. Pick one.")
    if len(points) < least:
        raise ValueError(
            f"the series has {len(points)} points and needs {least}. Use a smaller window."
        )
    if hasattr(series, "iloc"):
        from .dates import refuse_unsorted_dates

        refuse_unsorted_dates(series)
    return points.ravel()
