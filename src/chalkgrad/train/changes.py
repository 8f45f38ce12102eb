"""Finding out whether running a model changes anything, such as a counter or a running mean."""

import pickle
from collections.abc import Iterator, MutableSequence

import numpy as np

from ..arrays import Tensor
from ..nn import Module
from ..optim import Optimizer
from ..usercode.lines import is_users_class
from ..usercode.reach import Place, Snapshot, names_in

Contents = dict[Place, object]
_NUMBERS = (int, float, bool, np.float64)


def contents(snapshot: Snapshot) -> Contents:
    """What each place now holds, in a form that can be compared later."""
    calls_next = any("next" in names_in(f.__code__) for f in snapshot.functions)

    def content(x: object) -> object:
        if isinstance(x, Tensor):
            return x.numbers.tobytes(), x.requires_grad
        if isinstance(x, Module):
            return len(vars(x))
        if isinstance(x, tuple | MutableSequence | dict | set):
            return len(x), *filter(np.isscalar, x)
        if isinstance(x, Iterator):  # it cannot be inspected, so `next` counts as a change
            return object() if calls_next else None
        is_numeric = hasattr(type(x), "__abs__")  # a number, an array or a table
        if is_numeric or isinstance(x, str | np.random.Generator):
            return pickle.dumps(x)
        if isinstance(x, Optimizer | type) or is_users_class(type(x)):
            return None  # each of its attributes is a place of its own
        # A library's object may count too, though a Snapshot does not look into it.
        return repr(
            [item for item in getattr(x, "__dict__", {}).values() if type(item) in _NUMBERS]
        )

    return {place: content(place.get()) for place, _ in snapshot.places}


def first_change(before: Contents, after: Contents) -> str | None:
    """The name of the first place whose content differs."""
    return next((place.name for place in before if before[place] != after[place]), None)
