"""Running PyTorch code on float64 copies of its tensors, so that the real ones never change."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ...arrays import Array

# From one seed, these draw other numbers in float64 than in float32.
_DRAWS = {"rand", "rand_like", "randn", "randn_like", "normal", "uniform", "bernoulli"}


class Copies(TorchFunctionMode):
    """Inside it, each PyTorch call gets a copy in place of any tensor that existed before.

    Args:
        dtype: The type of the weights, in which random numbers are drawn.
        promotes: Whether all floats become float64. A check needs its digits.

    Attributes:
        precision: The coarsest floats that the code itself has used.
    """

    def __init__(self, dtype: torch.dtype, promotes: bool = True) -> None:
        self.dtype, self.promotes = dtype, promotes
        self.precision: np.dtype = np.dtype(float)
        self._originals: list[torch.Tensor] = []
        self._old_results: set[int] = set()
        self._copies: dict[int, torch.Tensor] = {}  # by the id of the original, and by its own
        self._generators: dict[torch.Generator, torch.Tensor] = {}

    def copy_of(self, x: torch.Tensor, is_weight: bool = False) -> torch.Tensor:
        if id(x) not in self._copies:
            copy = self._promoted(x.detach().clone()).requires_grad_(x.requires_grad)
            self._copies[id(x)] = self._own(copy)
            self._originals.append(x)
            if x.grad_fn and not is_weight:
                self._old_results.add(id(copy))
        return self._copies[id(x)]

    def _own(self, x: torch.Tensor) -> torch.Tensor:
        return self._copies.setdefault(id(x), x)

    def _promoted(self, x: torch.Tensor) -> torch.Tensor:
        is_other_float = x.is_floating_point() and x.dtype not in (torch.float32, torch.float64)
        if is_other_float or x.is_complex() or x.layout != torch.strided or not x.is_cpu:
            raise TypeError(
                "chalkgrad takes dense tensors of float32 or float64 on the CPU, and this is a "
                f"{x.type()}. Convert it, as with .float(), .to_dense() or .cpu()."
            )
        if x.dtype != torch.float32:
            return x
        self.precision = np.dtype(np.float32)
        return x.double() if self.promotes else x

    @contextmanager
    def running(self) -> Iterator[None]:
        """Each run draws the same random numbers, and leaves the generators as they were."""
        try:
            with drawing_from(torch.get_rng_state()), self:
                yield
        finally:
            for generator, state in self._generators.items():
                generator.set_state(state)
        self._refuse_shared_writes()

    def __torch_function__(
        self, function: Callable, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        args, kwargs = mapped(torch.Tensor, self.copy_of, (args, kwargs or {}))
        if generator := kwargs.get("generator"):
            self._generators.setdefault(generator, generator.get_state())
        result = self.call(function, args, kwargs)
        if self._old_results and tensors_in(result) and name_of(function) not in ("detach", "data"):
            self.refuse_old_results((args, kwargs))
        return mapped(torch.Tensor, self._own, result)

    def call(self, function: Callable, args: tuple, kwargs: dict) -> object:
        if not self.promotes:
            result = function(*args, **kwargs)
        elif name_of(function) in _DRAWS and self.dtype == torch.float32:
            result = _drawn_in_float32(function, args, kwargs)
        elif function is torch.Tensor.float:
            result = args[0].double()
        else:
            args, kwargs = mapped(torch.dtype, _wide, (args, kwargs))
            result = function(*args, **kwargs)
        return mapped(torch.Tensor, self._promoted, result)

    def refuse_old_results(self, used: object) -> None:
        """What an earlier forward pass computed would not follow the copies of the weights."""
        for x in tensors_in(used):
            if id(x) in self._old_results:
                raise ValueError(
                    f"the code uses a tensor of shape {tuple(x.shape)} that was computed, with a "
                    "gradient, before the call. Compute it inside the function, or .detach() it if "
                    "it is data. cg.check also takes finished gradients in place of a function."
                )

    def _refuse_shared_writes(self) -> None:
        """Copies of two views of one tensor would not see each other's changes."""
        owners = Counter(map(memory_of, self._originals))
        if any(self.copy_of(x)._version and owners[memory_of(x)] > 1 for x in self._originals):
            raise ValueError(
                "the code writes in place into a tensor that shares its numbers with another, "
                "through a view that was made beforehand. Make that view where it is used."
            )


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float32 else dtype


def _drawn_in_float32(function: Callable, args: tuple, kwargs: dict) -> torch.Tensor:
    if kwargs.get("dtype") == torch.float64:
        kwargs = kwargs | {"dtype": torch.float32}
    narrow, kwargs = mapped(torch.Tensor, torch.Tensor.float, (args, kwargs))
    drawn = function(*narrow, **kwargs)
    return args[0].copy_(drawn) if function.__name__.endswith("_") else drawn


@contextmanager
def drawing_from(state: torch.Tensor) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(state)
        yield


def name_of(function: Callable) -> str:
    """ "add" for `torch.add`, `x.add_` and `x.__add__`, and "T" for reading `x.T`."""
    is_property = function.__name__ == "__get__"
    return (function.__self__ if is_property else function).__name__.strip("_")  # type: ignore[attr-defined]


def mapped(kind: type, function: Callable, x: object) -> Any:
    """The same tuples, lists and dicts, with `function` applied to each item of this kind."""
    if isinstance(x, kind):
        return function(x)
    if isinstance(x, dict):
        return {key: mapped(kind, function, item) for key, item in x.items()}
    if isinstance(x, tuple | list):
        return getattr(x, "_make", type(x))([mapped(kind, function, item) for item in x])
    return x


def tensors_in(x: object) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    mapped(torch.Tensor, found.append, x)
    return found


def memory_of(x: torch.Tensor) -> int:
    """The same for all views of one tensor."""
    return x.untyped_storage().data_ptr()


def numbers_of(x: torch.Tensor) -> Array:
    """An array that shares the tensor's memory."""
    return x.numpy(force=True)
