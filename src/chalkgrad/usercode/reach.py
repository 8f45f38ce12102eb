"""Everything that a learner's code can reach, and putting it back as it was."""

import copy
import inspect
import pickle
import random
import re
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import delitem
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from ..arrays import Tensor, tick
from .lines import is_users, is_users_class

MAX_ITEMS = 2_000  # a longer list is data, and is not looked into
MAX_COPIED = 4_000_000  # a larger array is data, and is kept from change without a copy
ABSENT = object()  # the value of a variable that has none
_ATOMS = {float, int, str, bool, type(None), np.float64}
_HOLDERS = (
    np.vectorize,
    UserDict,
    UserList,
    ChainMap,
)  # libraries' holders with methods
_GENERATORS = (np.random.BitGenerator, np.random.RandomState, random.Random)
_WRAPPERS = (MethodType, BuiltinMethodType, staticmethod, classmethod, partial, property)


@dataclass(eq=False, slots=True)
class Place:
    """Where a value is kept: an item of a list or dict, or else an attribute."""

    holder: Any
    key: Any
    name: str
    parent: "Place | None" = None  # where the holder is kept
    is_attribute: bool = False

    def get(self, holder: Any = None) -> Any:
        """The value, or ABSENT. With `holder`, what that has in the same place."""
        holder = self.holder if holder is None else holder
        try:
            return getattr(holder, self.key) if self.is_attribute else holder[self.key]
        except (LookupError, AttributeError, TypeError, ValueError):
            return ABSENT

    def now(self) -> Any:
        """What is at the end of the same path today, though lists on the way were replaced."""
        return self.get(self.parent and self.parent.now())

    def set(self, value: object) -> None:
        if value is ABSENT:
            delete = delattr if self.is_attribute else delitem
            delete(self.holder, self.key)
        elif self.is_attribute:  # past a frozen dataclass's own __setattr__, say
            setter = setattr if isinstance(self.holder, type) else object.__setattr__
            setter(self.holder, self.key, value)
        elif not isinstance(self.holder, tuple):
            self.holder[self.key] = value
        elif self.parent:
            items = list(old := self.parent.now())
            items[self.key] = value
            self.parent.set(getattr(old, "_make", tuple)(items))


def reach(roots: dict[str, object], into_code: bool = True) -> list[tuple[Place, Any]]:
    """Each place that `roots` lead to, with its value. Each is named by a shortest path.

    With `into_code`, a function leads to its globals and its closure, and an object to its class.
    """
    starts = deque(x if type(x) is Place else Place(roots, key, key) for key, x in roots.items())
    # What has been visited is kept, so that no other object can be given its id.
    visited: dict[object, object] = {(id(x.holder), x.key): x for x in starts}
    found, waiting = [], deque[Place]()
    while waiting or starts:
        place = (waiting or starts).popleft()
        found.append((place, value := place.get()))
        is_seen = id(value) in visited and not isinstance(value, tuple)  # each tuple is remade
        if value is ABSENT or type(value) in _ATOMS or is_seen:
            continue
        visited[id(value)] = value
        waiting += _data_in(place, value)
        if not into_code:
            continue
        for inner in _code_in(place, value):
            if visited.setdefault((id(inner.holder), inner.key), inner) is inner:
                starts.append(inner)
    return found


def _data_in(place: Place, x: Any) -> Iterator[Place]:
    if isinstance(x, dict) and len(x) <= MAX_ITEMS:
        for key in x:
            is_variable = isinstance(key, str) and not place.name
            yield Place(x, key, key if is_variable else f"{place.name}[{key!r}]", place)
    elif isinstance(x, list | tuple | deque):
        if len(x) <= MAX_ITEMS and not _ATOMS.issuperset(map(type, x)):
            yield from (Place(x, n, f"{place.name}[{n}]", place) for n in range(len(x)))
    elif _is_open(x.__class__):
        stem = "" if place.name in ("self", "") else f"{place.name}."
        for key in [*getattr(x, "__dict__", ()), *_slots(x.__class__)]:
            yield Place(x, key, stem + key, place, True)


@lru_cache(maxsize=512)
def _is_open(kind: type) -> bool:
    """Whether to look at the attributes of this class's objects. A library's are its own affair."""
    if issubclass(kind, np.ndarray | Tensor | type | ModuleType):
        return False
    is_ours = any(re.match(r"chalkgrad\.(nn|optim)", str(x.__module__)) for x in kind.__mro__)
    return is_ours or is_users_class(kind) or issubclass(kind, _HOLDERS) or _only_holds(kind)


def _only_holds(kind: type) -> bool:
    """Whether a class, like argparse's Namespace, has no public method and so is a mere record."""
    members = {name: x for base in kind.__mro__[:-1] for name, x in vars(base).items()}
    public = [x for name, x in members.items() if name == "__call__" or not name.startswith("_")]
    has_methods = any(callable(x) or isinstance(x, property) for x in public)
    return not has_methods and not str(kind.__module__).startswith("chalkgrad.")


@lru_cache(maxsize=512)
def _slots(kind: type) -> list[str]:
    members = inspect.getmembers(kind, inspect.ismemberdescriptor)
    return [name for name, _ in members if hasattr(kind, "__slots__")]


def _code_in(place: Place, x: Any) -> Iterator[Place]:
    fixed: dict[str, object] = {}  # what cannot be set is held here, where setting it does nothing
    if isinstance(x, FunctionType):
        if is_own := is_users(x.__globals__):
            yield from (Place(x.__globals__, name, name) for name in names_in(x.__code__))
            yield Place(x, "__defaults__", place.name, None, True)
            fixed = {place.name: (x.__kwdefaults__, vars(x))}
        for name, cell in zip(x.__code__.co_freevars, x.__closure__ or ()):
            inner = Place(cell, "cell_contents", name, None, True)
            if is_own or isinstance(inner.get(), FunctionType):  # a library's decorator
                yield inner
    elif isinstance(x, _WRAPPERS):
        parts = [getattr(x, key, None) for key in ("__func__", "func", "args", "keywords", "fget")]
        fixed = {"self": getattr(x, "__self__", None), place.name: parts}
    elif isinstance(x, ModuleType) and is_users(vars(x)):
        yield from (Place(vars(x), key, key) for key in list(vars(x)) if not key.startswith("__"))
    elif isinstance(x, type) and is_users_class(x):
        fixed = {place.name: x.__bases__}
        for key, member in vars(x).items():
            if hasattr(type(member), "__get__"):  # a method, a property or a slot
                fixed[key] = member
            elif not key.startswith("__"):
                yield Place(x, key, f"{x.__name__}.{key}", None, True)
    elif _is_open(x.__class__):
        fixed = {place.name: x.__class__}
    yield from (Place(fixed, key, key) for key in fixed)


@lru_cache(maxsize=512)
def names_in(code: CodeType) -> tuple[str, ...]:
    """The globals that it may use. Attributes' names are among them."""
    inner = (name for x in code.co_consts if isinstance(x, CodeType) for name in names_in(x))
    return tuple(dict.fromkeys([*code.co_names, *inner]))


class Snapshot:
    """All that `roots` lead to, as it is now. Random generators count.

    Attributes:
        places: Each place that has a value, with that value.
        variables: Each variable or attribute, also those that have no value yet.
        functions: The learner's own functions.
    """

    def __init__(self, roots: dict[str, object]) -> None:
        self.roots, found = roots, reach(roots)
        self.places = [(place, x) for place, x in found if x is not ABSENT]
        self.variables = [
            (place, x) for place, x in found if place.is_attribute or not place.parent
        ]
        self.functions = [
            x for _, x in found if type(x) is FunctionType and is_users(x.__globals__)
        ]
        things = [np.random.rand.__self__, random.random.__self__]  # type: ignore[attr-defined]
        for _, x in self.places:
            things.append(x.bit_generator if type(x) is np.random.Generator else x)
            if _is_open(x.__class__):
                things.append(getattr(x, "__dict__", None))
        self._save({id(x): x for x in things}.values())

    def _save(self, things: Iterable[object]) -> None:
        self._saved = [(x, state) for x in things if (state := _state_of(x)) is not None]

    @property
    def generators(self) -> list[tuple[Any, object]]:
        """Each random generator, with its saved state."""
        return [(x, state) for x, state in self._saved if isinstance(x, _GENERATORS)]

    def restore(self) -> None:
        for place, value in self.variables:
            if place.get() is not value:
                place.set(value)
        for thing, state in self._saved:
            _put_back(thing, state)

    def again(self) -> "Snapshot":
        """The same objects as they are now, whether or not they can still be reached."""
        later = copy.copy(self)
        later._save(x for x, _ in self._saved)
        later.variables = [(place, place.get()) for place, _ in self.variables]
        return later

    def reseed(self) -> None:
        """Put back the random generators alone."""
        for generator, state in self.generators:
            generator.__setstate__(state)

    def has_drawn(self) -> bool:
        return any(pickle.dumps(x.__getstate__()) != pickle.dumps(s) for x, s in self.generators)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Whatever runs inside leaves no trace."""
        arrays = (x for _, x in self.places if type(x) is np.ndarray)
        large = [x for x in arrays if x.size > MAX_COPIED and x.flags.writeable]
        try:
            for array in large:
                array.flags.writeable = False
            yield
        finally:
            for array in sorted(large, key=lambda x: x.base is not None):  # owners before views
                array.flags.writeable = True
            self.restore()


def _state_of(x: Any) -> object:
    """What is needed to put `x` back, or None if it cannot change."""
    if isinstance(x, dict):
        return dict(x)
    if isinstance(x, list | deque | set):
        return list(x)
    if isinstance(x, Tensor) and x.base is x:
        return x.node, x.storage, x.storage and x.numbers, x.metadata.gradient
    is_table = hasattr(type(x), "iloc")  # a DataFrame or a Series
    if (is_table or (isinstance(x, np.ndarray) and x.flags.writeable)) and x.size <= MAX_COPIED:
        return x.copy()
    if isinstance(x, _GENERATORS):
        return x.__getstate__()
    return None


def _put_back(x: Any, state: Any) -> None:
    if isinstance(x, dict):
        for key in x.keys() - state.keys():
            del x[key]
        for key, value in state.items():
            if x.get(key, ABSENT) is not value:
                x[key] = value
    elif isinstance(x, list | deque | set):
        x.clear()
        refill = x.update if isinstance(x, set) else x.extend
        refill(state)
    elif isinstance(x, np.ndarray):
        if x.shape != state.shape:
            x.resize(state.shape)
        np.asarray(x)[...] = state
    elif isinstance(x, Tensor):
        x.last_node, x.storage, array, gradient = state
        if x.storage is not None:
            array[...] = x.last_node.value
            x.storage.array, x.storage.writes, x.storage.version = array, None, tick()
        (x.last_node.metadata or x.last_node).gradient = gradient
    elif isinstance(x, _GENERATORS):
        x.__setstate__(state)  # type: ignore[union-attr]
    elif hasattr(x, "iloc") and not x.equals(state):
        x.__init__(state.copy())
