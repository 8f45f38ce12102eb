"""One run of a learner's code on Tensors."""

import builtins
import dis
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..arrays import (
    Node,
    Tensor,
    is_printing,
    nested,
    on_showing,
    recording,
    switched,
    tensor_of,
    tracing,
)
from ..usercode.lines import is_users, last_line, running_lines
from ..usercode.reach import ABSENT, MAX_COPIED, Snapshot, reach
from .absent import Absent
from .standins import WholeNumbers, standing_in
from .watch import Variable, Watch, last_write
from .weights import Weight

# Such an array is often only left over from an earlier pass, so it is refused when it is read.
_OLD_VIEW = (
    "it reads an array that shares its numbers with a weight, as W.T or W[0] does, and that was "
    "made beforehand. Make that view where it is used."
)
_LARGE_COPIES = WeakValueDictionary[int, np.ndarray]()  # by the id of the original


class Tracer:
    """Inside `with tracer.tracing():`, the code that the snapshot leads to runs on Tensors."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.watch = snapshot, Watch()
        self.precision: np.dtype = np.dtype(float)  # the coarsest floats that the code has used
        self.shown: list[Variable] = []  # the single numbers that were printed
        self._swapped: list[tuple[str, object]] = []

    @contextmanager
    def tracing(
        self, weights: Mapping[str, Weight] = {}, leaves: Mapping[str, Tensor] = {}
    ) -> Iterator[None]:
        """Each of `weights` becomes the Tensor of its name in `leaves`. All else is constant."""
        arrays = {}
        for name in weights:
            self._note_precision(held := weights[name].held)
            if type(held) is np.ndarray:
                arrays[id(held)] = leaves[name]
            elif isinstance(held, np.matrix):
                raise TypeError(
                    f"{name} is an np.matrix, whose * I cannot trace. Make it with np.array, and "
                    "write @ for a matrix product."
                )
        real_import = builtins.__import__

        def importing(name: str, scope: dict | None = None, *args: Any, **kwargs: Any) -> object:
            module = real_import(name, scope, *args, **kwargs)
            is_inside = tracing.get() == self.adopt and is_users(scope or {"__name__": "sys"})
            return standing_in(module) if is_inside else module

        with self.snapshot.borrowed(), switched(recording), switched(nested):
            try:
                self._swap(dict(arrays), {id(_owner(x.held)) for x in weights.values()})
                for name in (n for n in weights if id(weights[n].held) not in arrays):
                    weights[name].put(leaves[name])
                builtins.__import__ = importing  # type: ignore[assignment]  # for an `import math` inside a function
                with (
                    switched(tracing, self.adopt),
                    switched(is_printing, _is_formatting),
                    switched(on_showing, self._note_shown),
                ):
                    yield
            finally:
                builtins.__import__ = real_import

    def _swap(self, made: dict[int, object], owners: set[int]) -> None:
        """`made` has the weights' Tensors, and `owners` the arrays that hold their numbers."""
        for place, value in self.snapshot.places:
            if id(value) not in made:
                is_view = type(value) is np.ndarray and id(_owner(value)) in owners
                made[id(value)] = Absent(TypeError(_OLD_VIEW)) if is_view else self._stand_in(value)
            if made[id(value)] is not value:
                place.set(made[id(value)])
            self._swapped.append((place.name, made[id(value)]))
        for place, value in self.snapshot.variables:
            if place.key == "float" and value is ABSENT:  # a global hides the built-in
                place.set(standing_in(float))

    def _stand_in(self, x: object) -> object:
        if type(x) is np.ndarray:
            return self.adopt(x if x.size > MAX_COPIED or x.dtype.kind != "f" else np.array(x))
        return self.adopt(x) if isinstance(x, np.floating) else standing_in(x)

    def adopt(self, x: Any) -> object:
        """What NumPy has made, in a form that can take a gradient in."""
        if type(x) in (tuple, list) and len(x) <= 16:
            return type(x)(map(self.adopt, x))
        self._note_precision(x)
        if isinstance(x, np.floating):
            return np.float64(x)
        if type(x) is np.ndarray and x.dtype.kind == "f":
            return tensor_of(Node(_in_float64(x)[()]))
        if type(x) is np.ndarray and x.dtype.kind in "iub":
            x = x.view(WholeNumbers)
            if not x.shape:
                self.watch.masks.append(x)
        return standing_in(x) if isinstance(x, np.random.Generator | np.random.RandomState) else x

    def _note_shown(self, x: Tensor) -> None:
        if x.size == 1 and x.requires_grad and (lines := running_lines()):
            self.shown.append(Variable(f"the number printed at {lines[0].spot}", x.node, lines[0]))

    def _note_precision(self, x: object) -> None:
        if isinstance(x, np.ndarray | np.floating) and x.dtype.kind == "f":
            self.precision = coarser(self.precision, x.dtype)

    @property
    def variables(self) -> list[Variable]:
        """What the run's variables held, and then what it found already there."""
        inside = sorted(self.watch.variables, key=lambda v: (v.depth, not v.name.isidentifier()))
        outside = sorted(self._swapped, key=lambda pair: not pair[0].isidentifier())
        return inside + [Variable.of(name, value) for name, value in outside]

    def variables_now(self) -> list[Variable]:
        found = [(place.name, x) for place, x in reach(self.snapshot.roots) if x is not ABSENT]
        written = [item for pair in found for item in last_write(*pair)]  # as in `costs[n] = …`
        return [Variable.now(*pair) for pair in written + found]


def _in_float64(x: np.ndarray) -> np.ndarray:
    """Traces that are kept at the same time share one copy of a large array."""
    if x.dtype == float or x.size <= MAX_COPIED:
        return x.astype(float, copy=False)
    copy = _LARGE_COPIES.get(id(x))
    if copy is None or not np.array_equal(copy, x):
        copy = _LARGE_COPIES[id(x)] = x.astype(float)
    return copy


def _is_formatting() -> bool:
    """Whether `"%.3f" % loss` is what asked a Tensor for a float. C code hides it otherwise."""
    frame = sys._getframe(2)
    opcode, operator = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return dis.opname[opcode] == "BINARY_OP" and operator == 6  # the number of `%`


def _owner(x: object) -> object:
    return x.base if type(x) is np.ndarray and x.base is not None else x


def name_the_line(error: BaseException) -> None:
    """Begin an error's message with the learner's line at which it was raised."""
    line = last_line(error)
    if line and len(error.args) == 1 and isinstance(error, TypeError | ValueError):
        cause = error.__cause__ if isinstance(error.__cause__, TypeError) else error
        error.args = (f"{line} cannot be traced: {cause}",)


def coarser(first: np.dtype, second: np.dtype) -> np.dtype:
    return min(first, second, key=lambda dtype: dtype.itemsize)
