"""One PyTorch call, and the two ways to make it on Tensors: from the table, or as one step."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import torch

from ...arrays import (
    Array,
    Mask,
    Tensor,
    Value,
    ancestors,
    backpropagate,
    node_of,
    ops,
    tick,
)
from .copies import drawing_from, mapped, name_of, numbers_of, tensors_in
from .steps import operation
from .table import ALIASES, DROPOUTS, EXPANSIONS, RESHAPES, TABLE

_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}  # which PyTorch takes too


class TorchCall:
    """Made before the call runs, as that may write into its arguments or draw random numbers.

    Args:
        run: Makes the call in PyTorch, from its positional and keyword arguments.
        mirror_of: Gives the mirror of a tensor.
    """

    def __init__(
        self,
        function: Callable,
        arguments: tuple[tuple, dict],
        run: Callable[..., object],
        mirror_of: Callable[[torch.Tensor], Value],
    ) -> None:
        self.name, self._run = name_of(function), partial(run, function)
        self._arguments = _with_own_generators(arguments)
        self.mirrors = list(map(mirror_of, tensors_in(arguments)))
        self.inputs = [x for x in self.mirrors if isinstance(x, Tensor)]
        self._random_state, self._start = torch.get_rng_state(), tick()

    def from_table(self, outputs: list[torch.Tensor]) -> list[Value | None]:
        """For each of PyTorch's outputs, the table's, or None if that is not the same."""
        ours: object = ()
        mirrors = iter(self.mirrors)
        args, kwargs = mapped(torch.Tensor, lambda _: next(mirrors), self._arguments)
        options = {_NUMPY_SPELLINGS.get(key, key): x for key, x in kwargs.items()}
        is_not_covered = suppress(TypeError, ValueError, LookupError, AttributeError)
        with is_not_covered, np.errstate(all="ignore"):
            if self.name in ALIASES:
                ours = args[0]
            elif self.name in RESHAPES:
                ours = ops.reshape(args[0], tuple(outputs[0].shape))
            elif self.name in DROPOUTS:
                ours = self._dropped_out(args[0])
            elif self.name in EXPANSIONS:
                ours = ops.broadcast_to(args[0], tuple(outputs[0].shape))
            else:
                ours = TABLE[self.name](*args, **options)
        found: list[Value | None] = [None for _ in outputs]
        candidates = ours if isinstance(ours, list | tuple) else [ours]
        for position, (mirror, output) in enumerate(zip(candidates, outputs)):
            if isinstance(mirror, Tensor | Mask) and is_close(mirror, numbers_of(output)):
                found[position] = mirror
        return found

    def _dropped_out(self, x: Value) -> Value:
        """The same call on ones gives its mask, which is all ones if the layer is switched off."""
        mask = numbers_of(self._again(0, torch.ones(x.shape)))
        return x if np.all(mask == 1) else x * Tensor(mask, name="mask")

    def with_pytorchs_gradient(self, ours: Value | None, position: int) -> Value:
        """The table's output if its gradient is PyTorch's, or else the whole call as one step."""
        if ours is not None:
            steps = ancestors(node_of(ours), oldest=self._start)
            if not any(x.op and x.op.kink for x in steps):
                return ours
        try:
            step = operation(self.name, partial(self._again, position), len(self.inputs))
            theirs = step(*self.inputs)
        except RuntimeError as error:
            raise ValueError(
                f"PyTorch's {self.name} cannot be shown, as it needs more than its inputs' numbers."
            ) from error
        return ours if ours is not None and self._same_gradients(ours, theirs) else theirs

    def _same_gradients(self, ours: Value, theirs: Value) -> bool:
        """At a kink, such as a tie for the maximum, PyTorch may have another convention."""
        upstream = np.random.default_rng(0).normal(size=ours.shape)
        a, b = (backpropagate(node_of(x), upstream, oldest=self._start) for x in (ours, theirs))
        return all(np.allclose(a.get(x.node, 0), b.get(x.node, 0)) for x in self.inputs)

    def _again(self, position: int, *values: torch.Tensor) -> torch.Tensor:
        """One output of the same call, with other values for its `inputs`."""
        given, mirrors = iter(values), iter(self.mirrors)

        def fresh(x: torch.Tensor) -> torch.Tensor:
            """It keeps the order of `x` in memory, as random numbers are drawn in that order."""
            mirror = next(mirrors)
            value = next(given) if isinstance(mirror, Tensor) else torch.tensor(np.asarray(mirror))
            return torch.empty_like(x).copy_(value)

        args, kwargs = mapped(torch.Tensor, fresh, _with_own_generators(self._arguments))
        with drawing_from(self._random_state):
            return tensors_in(self._run(args, kwargs))[position]


def _with_own_generators(arguments: tuple[tuple, dict]) -> tuple[tuple, dict]:
    """With a copy of each random generator, so that the same numbers can be drawn again."""
    return mapped(torch.Generator, torch.Generator.clone_state, arguments)


def numbers_in_mirror(mirror: Value) -> Array:
    return mirror.numbers if isinstance(mirror, Tensor) else np.asarray(mirror)


def is_close(mirror: Value, theirs: Array) -> bool:
    """Whether they are equal but for rounding. A comparison may stand for its 0s and 1s."""
    if mirror.shape != theirs.shape or (
        isinstance(mirror, Tensor) and mirror.dtype != theirs.dtype
    ):
        return False
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0) + 1e-3
    return np.allclose(numbers_in_mirror(mirror), theirs, 0, 1e-10 * scale, equal_nan=True)
