"""One layer as a loss and its gradients. The loss is the layer's output, under random weights."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from inspect import signature
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.linalg import norm

from ...tracing.weights import Point, Weight, weights_in
from ...usercode.reach import Snapshot, reach
from ..reading.gradient_names import is_gradient_name
from .pairs import Gradients

RATE = 0.1  # for a backward that asks for one
LARGE = 1000  # times the upstream gradient, which any clipping then bounds
SEED = 271828  # a learner's inputs are often drawn from seed 0
# The names of backward's parameters tell how to call it.
_RATE = re.compile(r"lr|eta|alpha|.*rate")
_UPSTREAM = re.compile(r"d_?[a-z]|.*(grad|delta|err|up|back).*|g$", re.I)
_OUTPUT = re.compile(r"out(put)?|y|a", re.I)


class LayerClaim(Gradients):
    """The claim that a layer's backward pass is right. The arguments are those of `check_layer`."""

    def __init__(self, first: Any, rest: Sequence[Any], wrt: object) -> None:
        layer = first if hasattr(first, "forward") and hasattr(first, "backward") else None
        parts = [first, *rest] if layer is None else [layer.forward, layer.backward, *rest]
        if isinstance(first, type) or len(parts) < 3 or not all(map(callable, parts[:2])):
            raise TypeError(
                "pass check_layer(forward, backward, *inputs), or check_layer(layer, *inputs) with "
                "an object that has the methods forward and backward."
            )
        forward, backward, *inputs = parts
        self.forward, self.backward, self.layer = forward, backward, layer
        self.parameters = signature(backward).parameters
        names = ["x"] if isinstance(forward, np.ufunc) else [*signature(forward).parameters]
        names += [f"x{n + 1}" for n in range(len(names), len(inputs))]  # for `*inputs`
        self.inputs = names[: len(inputs)]
        held = SimpleNamespace(**dict(zip(names, _as_floats(inputs, forward))), layer=layer)
        super().__init__(partial(self._loss, forward, backward), self._gradients, held, None, wrt)

    def _read_loss(self, asked: list[str]) -> Collection[str]:
        """A setting, or the target of a loss, is checked only if backward gives its gradient."""
        super()._read_loss(self.inputs)
        self._find_steps()
        settings = [name for name, x in self.start.items() if not x.shape]
        if len(settings) == len(self.start):
            return ()
        return settings + self.inputs[1:] if self._is_a_loss else settings

    def _find_steps(self) -> None:
        """Find the weights that backward moves, without keeping their gradients.

        What moves them with an upstream gradient of 0 is the optimiser's: decay or momentum. If the
        rest does not grow in proportion to that gradient, it is rescaled, and tells nothing.
        """
        with self.loss.at(self.start):
            idle, moves, large = map(self._moves, (0, 1, LARGE))
        self.stepped: list[str] = []
        for name, move in moves.items():
            step = move - idle[name]
            if norm((large[name] - idle[name]) / LARGE - step) > 0.01 * norm(step):
                del self.start[name], self.loss.weights[name]
                self.gap = (
                    f"the update of {name} clips or rescales its gradient, so I cannot read that "
                    "off. Keep the gradient in an attribute, as dW is named after W"
                )
            elif move.any():
                self.stepped.append(name)
                self.has_state |= bool(idle[name].any())

    def _forward(self) -> tuple[list[Any], dict[str, Any]]:
        """What forward returns, and the upstream gradients under backward's names for them."""
        if (result := self.forward(*self._inputs().values())) is None:
            result = getattr(self.layer, "output", None)
        if result is None:
            raise TypeError("forward gave None. End it with `return`.")
        results = _several(result)
        free = [
            name
            for name, x in self.parameters.items()
            if x.default is x.empty and name not in self.inputs and not _RATE.fullmatch(name)
        ]
        marked, self._is_a_loss = [*filter(_UPSTREAM.match, free)], np.size(results[0]) == 1
        if self._is_a_loss and not marked and len(free) < len(results):
            return results, {"": 1.0}  # the gradient starts here
        if not free:
            raise TypeError("backward takes no upstream gradient. Write it as backward(dout, …).")
        normal = np.random.default_rng(SEED).standard_normal
        return results, {n: normal(np.shape(x))[()] for n, x in zip(marked or free[:1], results)}

    def _loss(self, *functions: Callable) -> Any:
        """The learner's `functions` are arguments only so that the tracer reaches their globals."""
        results, upstream = self._forward()
        return sum(np.sum(np.multiply(x, g)) for x, g in zip(results, upstream.values()))

    def _both_passes(self, scale: float) -> object:
        """What backward returns for a multiple of the upstream gradient.

        It gets that, the inputs and a rate by their names, and then the cache in order.
        """
        results, upstream = self._forward()
        known = {name: scale * g for name, g in upstream.items()} | self._inputs()
        cache, arguments = results[len(upstream) :], []
        spare = cache + [x for name, x in known.items() if name not in (*self.parameters, "")]
        for name, parameter in self.parameters.items():
            if name in known or _RATE.fullmatch(name):
                arguments.append(known.get(name, RATE))
            elif parameter.default is not parameter.empty:
                arguments.append(parameter.default)
            elif spare and (cache or not _OUTPUT.fullmatch(name)):
                arguments.append(spare.pop(0))
            else:
                arguments.append(results[0])
        for gradient in self._kept_gradients().values():
            gradient.put(0 * gradient.value)  # backward may add to what is there
        return self.backward(*arguments)

    def _inputs(self) -> dict[str, Any]:
        return {name: getattr(self.params, name) for name in self.inputs}

    def _stored(self) -> dict[str, Weight]:
        return weights_in(reach({"layer": self.layer}, into_code=False))

    def _kept_gradients(self) -> dict[str, Weight]:
        """For each weight, what the layer stores under a name like dW."""
        pairs = product(self.start, reversed(self._stored().items()))
        return {name: x for name, (other, x) in pairs if is_gradient_name(other, name)}

    def _moves(self, scale: float) -> Point:
        """How far backward moves each weight whose gradient it does not keep. It is undone."""
        before = {name: x.value for name, x in self._stored().items() if name in self.start}
        with Snapshot({"layer": self.layer}).borrowed():
            self._both_passes(scale)
            after, kept = self._stored(), self._kept_gradients()
            return {name: x - after[name].value for name, x in before.items() if name not in kept}

    def _gradients(self) -> dict[str, Any]:
        """Those that backward takes a step by, stores or returns."""
        found, stored = {}, self._stored()
        if stored.keys() & self.stepped:  # a traced run has Tensors in their place
            idle, moves = self._moves(0), self._moves(1)
            rate = RATE if any(map(_RATE.fullmatch, self.parameters)) else 1
            for name in self.stepped:
                is_replaced = np.array_equal(idle[name], stored[name].value)  # by `W = -rate * dW`
                found[name] = (moves[name] if is_replaced else moves[name] - idle[name]) / rate
        result = self._both_passes(1)
        found |= {name: x.held for name, x in self._kept_gradients().items()}
        if result is None or isinstance(result, Mapping):
            return found | dict(result or {})
        left = [name for name in self.start if name in self.inputs or name not in found]
        # They come in order, unless their shapes show that backward returns them in another.
        for x in _several(result)[: len(left)]:
            name = min(left, key=lambda name: self.start[name].shape != np.shape(x))
            found[name] = x
            left.remove(name)
        return found


def _as_floats(inputs: list[Any], forward: Callable) -> list[object]:
    """Lists and tables become arrays. Integers become floats, unless forward indexes with them."""
    inputs = [np.asarray(x) if isinstance(x, list) or hasattr(x, "iloc") else x for x in inputs]
    for n, x in enumerate(inputs):
        if isinstance(x, np.ndarray) and x.dtype.kind == "i":
            with suppress(IndexError, TypeError), Snapshot({"": forward}).borrowed():
                forward(*inputs[:n], x.astype(float), *inputs[n + 1 :])
                inputs[n] = x.astype(float)
    return inputs


def _several(result: object) -> list[Any]:
    return list(result) if isinstance(result, tuple) else [result]
