"""A loss and its gradients, as `check` and `check_layer` take them."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.linalg import norm

from ...arrays import Array, Node, ancestors, backpropagate, node_of, operand, tensor_of
from ...arrays.differences import central_differences
from ...nn import Module
from ...record.printing import listed
from ...tracing.frameworks import loss_for
from ...tracing.loss import Run, one_number
from ...tracing.tracer import coarser
from ...tracing.watch import callers_variables
from ...tracing.weights import Point, near
from ...usercode.attempts import Attempt
from ...usercode.reach import Snapshot
from .answers import Answer, as_numbers, intermediates_in, read_gradients
from .claim import Claim, Trace

MAX_MEASURED = 10_000  # numbers in a weight, each of which takes four runs of the loss at a point


class Gradients(Claim):
    """The claim that `by_hand` has the gradients of a loss. The arguments are those of `check`."""

    def __init__(
        self, loss: Any, by_hand: Any, params: Any, digits: int | None = None, wrt: Any = None
    ) -> None:
        self.function, self.by_hand, self.params, self.digits = loss, by_hand, params, digits
        self.asked = [wrt] if isinstance(wrt, str) else wrt
        self.find_weights()

    def find_weights(self) -> None:
        self.not_checked: list[str] = []
        optional = self._read_loss((asked := self.asked) or [])
        self.names = [*self.start]
        self._keys = [*self._answer(self.start)[1]]  # those that belong to no weight
        self.names[:0] = intermediates_in(self._trace_loss(self.start)[0], self._keys)
        given, others = self._answer(self.start)
        if asked is None:
            asked = [name for name in self.names if name in given or name not in optional]
        elif not (asked and all(_named([x], self.names) for x in asked)):
            raise ValueError(f"wrt={asked!r} must name some of {listed(self.names, most=20)}.")
        asked = _named(asked, self.names)
        self._checked = [name for name in given if name in asked or name not in self.start]
        self.missing = [name for name in asked if name not in given]
        self.can_move &= callable(self.by_hand) or all(isinstance(x, str) for x in given.values())
        if others:
            self.not_checked += [
                f"No parameter or single value of the loss goes by {listed([*map(repr, others)])}."
            ]
        if not self._checked:
            self.obstacle = f"no gradient was handed in for {listed([*self.start])}"

    def trace(self, point: Point) -> Trace:
        """The learner's plain numbers count. Their nodes are kept where those give the same."""
        (run, traced), answers = self._trace_loss(point), self._answer(point)[0]
        values = {v.name: getattr(v.value, "value", v.value) for v in reversed(run.variables)}
        results = {name: Node(x) for name, x in as_numbers(answers, values | point).items()}
        for name, node in traced.items():
            plain = results[name].value
            if node.shape == plain.shape and norm(node.value - plain) <= 1e-12 * norm(plain):
                results[name] = node
        for x in answers.values():
            if getattr(x, "dtype", None) in (np.float32, np.float16):
                run = run._replace(precision=coarser(run.precision, x.dtype))
        results = {name: results[name] for name in self._checked}
        return Trace(run, results, intermediates_in(run, self._keys))

    def _read_loss(self, asked: list[str]) -> Collection[str]:
        """Set `start` and `snapshot`, and return the weights that need no gradient."""
        loss = self.loss = loss_for(self.function, self.params, self.by_hand)
        self.by_hand = loss.plain(self.by_hand)
        loss.drop_what_is_no_weight(_named(asked, loss.start))
        self.start, self.snapshot = loss.start, loss.snapshot
        if not self.start:
            raise ValueError('there are no parameters to check. Pass them as {"W": W, "b": b}.')
        if loss.left_out:
            self.not_checked += [
                f"{listed(loss.left_out)}, taken for data. To check one, use wrt=."
            ]
        loss.value(self.start)  # so that an error of its own is raised as it is
        with Attempt(TypeError, ValueError) as attempt:
            if loss.needs_measuring(loss.faithful_run()) and not self._agrees():
                raise ValueError(
                    "the loss's automatic gradient is not its measured one. Perhaps .item() cuts "
                    "the graph, or an operation of your own has a wrong rule."
                )
        if attempt.error:
            self.is_measured = True
            self.not_checked.append(
                f"Your single steps, as the verdict comes from central differences: {attempt.error}"
            )
        return loss.frozen

    def _agrees(self) -> bool:
        """Whether the automatic derivative in a random direction is the measured one."""
        point = {name: x / 100 for name, x in self.start.items()}  # where no unit saturates
        behind, middle, ahead = (
            near(point, x * 1e-6, np.random.default_rng(0)) for x in (99, 100, 101)
        )
        run = self.loss.run(middle, thaws=True)
        gradients = backpropagate(run.loss, np.ones(run.loss.shape)[()])
        terms = [
            np.vdot(gradients[leaf], ahead[name] - behind[name])
            for name, leaf in run.parameters.items()
            if leaf in gradients
        ]
        high, low = self.loss.value(ahead), self.loss.value(behind)
        return not abs(high - low - sum(terms)) > 1e-5 * norm(terms) + 1e-14 * abs(high)

    def _answer(self, point: Point) -> Answer:
        if not callable(self.by_hand):
            return read_gradients(self.by_hand, self.names)
        with self.loss.at(point) as values:
            # The backward pass may read what the forward pass stored, or draw the same mask.
            with suppress(AttributeError):  # the loss may be written for Tensors alone
                self.loss.call(self.function, deepcopy(values))
            return deepcopy(self._backward(values))

    def _backward(self, values: dict[str, Any]) -> Answer:
        self.snapshot.reseed()
        return read_gradients(self.loss.call(self.by_hand, values), self.names)

    def _trace_loss(self, point: Point) -> tuple[Run, dict[str, Node]]:
        """The loss's run, and the nodes of the learner's gradients if they can be traced too."""
        if self.is_measured:
            return self._tangent(point), {}
        with self.loss.traced(point, thaws=True) as (tracer, tensors), tracer.watch:
            leaves, traced = {name: x.node for name, x in tensors.items()}, {}
            loss = one_number(self.loss.call(self.function, tensors))
            with Attempt(TypeError, ValueError):  # by_hand need not be code that can be traced
                answer = self._backward({name: tensor_of(x) for name, x in leaves.items()})
                traced = {name: node_of(operand(x)) for name, x in answer[0].items()}
            return Run(loss, leaves, tracer.variables, tracer.watch, tracer.precision), traced

    def _tangent(self, point: Point) -> Run:
        """A linear function that has the loss's central differences as its gradient.

        Two measurements must agree, which they do not on a kink or for a noisy loss.
        """
        leaves, total = {name: Node(x, needs_gradient=True) for name, x in point.items()}, 0
        for name, x in point.items():
            if x.size > MAX_MEASURED:
                raise ValueError(
                    f"the loss cannot be traced, and {name} is too large for central differences. "
                    f"Try a weight of at most {MAX_MEASURED:,} numbers."
                )

            def loss(y: Array, name: str = name) -> float:
                return self.loss.value(point | {name: y})

            fine, coarse = central_differences(loss, x), central_differences(loss, x + 1e-7, 1e-4)
            is_steady = abs(fine - coarse).max() <= 5e-6 * abs(fine).max()
            total += np.sum(tensor_of(leaves[name]) * (fine if is_steady else np.nan))
        return Run(node_of(total), leaves, precision=np.dtype("float32"))


def _named(asked: list[str], names: Iterable[str]) -> list[str]:
    """The names that `wrt` asks for. "hidden" stands for "hidden.w" and "hidden.b"."""
    return [n for n in names if any(f"{n}.".startswith((f"{x}.", f"{x}[")) for x in asked)]


class TensorGradients(Gradients):
    """A loss that has already been computed as a Tensor, and its gradients as numbers or text."""

    can_move = False

    def _read_loss(self, asked: list[str]) -> Collection[str]:
        node, variables, params = one_number(self.function), callers_variables(), self.params
        holders = dict(params.named_parameters() if isinstance(params, Module) else params or {})
        named = {name: node_of(x) for name, x in holders.items()} or {
            v.name: v.value for v in variables
        }
        leaves = {id(x) for x in ancestors(node) if x.needs_gradient and not x.op}
        self._run = Run(node, {name: x for name, x in named.items() if id(x) in leaves}, variables)
        self.start, self.snapshot = Trace(self._run, {}, {}).point, Snapshot({})
        if callable(self.by_hand) or not self.start:
            raise TypeError(
                "the loss must be a function, unless it is a Tensor that was computed from "
                "cg.Parameter values and the gradients are numbers or text."
            )
        return () if holders else self.start  # without params, any gradients will do

    def _trace_loss(self, point: Point) -> tuple[Run, dict[str, Node]]:
        return self._run, {}
