"""A Module: a forward pass, and the parameters that it finds among its own attributes."""

import dis
import gc
from collections.abc import Iterable, Iterator, Mapping
from inspect import ismemberdescriptor
from itertools import takewhile
from types import CodeType, FunctionType, ModuleType
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Op,
    Parameter,
    Tensor,
    ancestors,
    holds_tensor,
    metadata_of,
    tick,
)
from ..optim import Optimizer
from .stored import Buffer, buffers_of, checked, stored_in

T = TypeVar("T")


class Module:
    """A layer or a whole network.

    Subclass it, keep Parameters and other Modules as attributes (alone, or in lists, tuples and
    dicts), and write `forward`. Calling the module turns its inputs into Tensors and runs that.

    Attributes:
        training: Whether the module is in training mode. `train` and `eval` set it, and `forward`
            may read it.
        buffers: The names of attributes that `state_dict` stores although they are not trained.
        added_buffers: The buffers that older states lack, with the values to load in their place.

    Example:
        >>> class Scale(Module):
        ...     def __init__(self):
        ...         self.gain = Parameter(2.0)
        ...     def forward(self, x):
        ...         return self.gain * x
        >>> Scale()([1, 3]).data
        array([2., 6.])
    """

    training = True
    uses_mode = False  # true for a built-in layer that acts differently in the two modes
    buffers: tuple[str, ...] = ()
    added_buffers: Mapping[str, ArrayLike] = {}

    def forward(self, *inputs: Any, **settings: Any) -> Any:
        """Compute the output. Each subclass chooses its own arguments."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward(self, x) method")

    def __call__(self, *inputs: object, **settings: object) -> Tensor:
        start = tick()
        if len(inputs) == 1 and not settings:  # the usual call, which is quicker when spelled out
            result = self.forward(_as_input(inputs[0]))
        else:
            result = self.forward(*map(_as_input, inputs), **settings)
        if isinstance(result, Tensor) and (node := result.node).order > start:
            metadata_of(node).calls += ((self, start, inputs, settings),)
        return result

    def train(self, mode: bool = True) -> Self:
        """Put this module and all those inside it in training mode, and return it.

        Args:
            mode: False selects evaluation mode, as `eval` does.

        Example:
            >>> Module().eval().train().training
            True
        """
        for _, module in self.named_modules():
            vars(module)["training"] = bool(mode)  # a frozen dataclass has no setter
        return self

    def eval(self) -> Self:
        """Put this module and all those inside it in evaluation mode, and return it.

        In that mode Dropout does nothing, and BatchNorm1d uses its running statistics.

        Example:
            >>> Module().eval().training
            False
        """
        return Module.train(self, False)  # a subclass may have a `train` that means something else

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """List each parameter once, with its path.

        Example:
            >>> from chalkgrad import nn
            >>> [path for path, _ in nn.Sequential(nn.Linear(2, 1)).named_parameters()]
            ['0.w', '0.b']
        """
        return attributes_of(self, Parameter)

    def named_modules(self) -> list[tuple[str, "Module"]]:
        """List this module, whose path is "", and each one inside it.

        Example:
            >>> from chalkgrad import nn
            >>> nn.Sequential(nn.Tanh()).named_modules()
            [('', Sequential()), ('0', Tanh())]
        """
        return attributes_of(self, Module)

    def parameters(self) -> list[Parameter]:
        """List each parameter once, for an optimiser.

        Raises:
            TypeError: If the module holds a weight that would be left out of the list.

        Example:
            >>> from chalkgrad import nn
            >>> [p.shape for p in nn.Linear(3, 2).parameters()]
            [(3, 2), (2,)]
        """
        attributes = attributes_of(self, object)
        own = {x.metadata: x for _, x in attributes if isinstance(x, Parameter)}
        holders: list[tuple[str, object]] = []
        for path, x in attributes:
            if isinstance(x, Module):
                holders += _kept_by_class(x)
            elif not isinstance(x, Tensor | list | tuple | dict):
                holders.append((f"{path!r} ({type(x).__name__})", x))
            elif isinstance(x, Tensor) and x.requires_grad and x.node.op:
                # What `forward` keeps has been through a module, or has met a parameter.
                history = [node.metadata for node in ancestors(x.node) if node.metadata]
                if not any(metadata.calls or metadata in own for metadata in history):
                    raise not_a_parameter(path)
        _refuse_hidden_parts(self, holders)
        return list(own.values())

    def zero_grad(self) -> None:
        """Set each parameter's `.grad` to None, as `backward` adds to what is there.

        Example:
            >>> from chalkgrad import nn
            >>> layer = nn.Linear(2, 1)
            >>> layer([1, 2]).backward()
            >>> layer.zero_grad()
            >>> layer.w.grad is None
            True
        """
        for _, parameter in self.named_parameters():
            parameter.grad = None

    def state_dict(self) -> dict[str, np.ndarray]:
        """Copy all parameters and buffers. `np.savez(path, **state)` stores the result.

        Example:
            >>> from chalkgrad import nn
            >>> list(nn.BatchNorm1d(3).state_dict())
            ['gamma', 'beta', 'running_mean', 'running_var']
        """
        self.parameters()  # refuses a weight that would be left out
        forwards = {type(module).forward for _, module in self.named_modules()}
        _refuse_hidden_parts(self, [(f"A variable of {f.__qualname__}", f) for f in forwards])
        return {path: np.array(x.numbers) for path, x in stored_in(self).items()}

    def load_state_dict(self, mapping: Mapping[str, ArrayLike]) -> None:
        """Load all of a stored state. One that does not fit is refused, and changes nothing.

        Args:
            mapping: What `state_dict` or `np.load` returned. It may hold the parameters alone.

        Example:
            >>> from chalkgrad import nn
            >>> layer = nn.Linear(1, 1)
            >>> layer.load_state_dict({"w": [[2]], "b": [1]})
            >>> layer([3]).item()
            7.0
        """
        if not isinstance(mapping, Mapping):
            raise TypeError("a state is a dict of arrays. For a file, pass np.load(path).")
        stored: dict[str, Parameter | Buffer] = dict(self.named_parameters())
        if (buffers := buffers_of(self)).keys() & mapping.keys():
            stored |= buffers
            for path, (module, name) in buffers.items():
                if name in module.added_buffers:
                    mapping = {path: module.added_buffers[name], **mapping}
        if set(mapping) != set(stored):
            raise ValueError(
                f"this state is not a {type(self).__name__}'s: it lacks "
                f"{sorted(stored.keys() - mapping)} and has no place for "
                f"{sorted(mapping.keys() - stored)}. Build the same model."
            )
        values = [(x, checked(mapping[path], x.numbers, path)) for path, x in stored.items()]
        for x, value in values:
            x.assign(value)

    def members(self) -> Mapping[Any, object]:
        """Give the attributes among which to look for parameters, by name or position."""
        return vars(self)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{path}: {p.shape}" for path, p in self.named_parameters())
        return f"{type(self).__name__}({shapes})"


_SEARCHED = (Module, list, tuple, dict)  # for parameters


def attributes_of(model: Module | Parameter, kind: type[T]) -> list[tuple[str, T]]:
    """Each attribute of this kind once, with its path, from the model and all that is inside it."""
    found, visited = [], set()

    def visit(path: str, x: object) -> None:
        if id(x) in visited:
            return
        visited.add(id(x))
        if isinstance(x, kind):
            found.append((path.removeprefix("."), x))
        if isinstance(x, _SEARCHED):
            inside = x.members() if isinstance(x, Module) else x
            items = inside.items() if isinstance(inside, Mapping) else enumerate(inside)
            for key, item in items:
                visit(f"{path}.{key}", item)

    visit("", model)
    return found


def not_a_parameter(path: str) -> TypeError:
    return TypeError(
        f"{path} is not a Parameter, so it would never be trained. Do the arithmetic on the "
        "starting numbers, as in cg.Parameter(0.01 * numbers), or do it in forward."
    )


def _as_input(x: object) -> object:
    """Data becomes a Tensor. Masks, single numbers and lists of Tensors stay what they are."""
    if isinstance(x, Tensor):
        return x
    if isinstance(x, np.ndarray):
        return x if x.dtype.kind == "b" else Tensor(x)
    if isinstance(x, list | tuple):
        return x if holds_tensor(x) else Tensor(x)
    return _as_input(np.asarray(x)) if hasattr(x, "__array__") and not np.isscalar(x) else x


def _kept_by_class(module: Module) -> Iterator[tuple[str, object]]:
    """What its class body or its slots hold, as neither is among an object's own attributes."""
    for kind in takewhile(lambda kind: kind is not Module, type(module).__mro__):
        for name, member in vars(kind).items():
            is_method = hasattr(type(member), "__get__") and not ismemberdescriptor(member)
            if not is_method and not name.startswith("__"):
                yield f"{kind.__name__}.{name}", getattr(module, name, None)


def _refuse_hidden_parts(model: Module, holders: list[tuple[str, object]]) -> None:
    """Each holder is something that `attributes_of` does not look into, with its name."""
    for name, holder in holders:
        if any(_is_hidden(part, model) for part in _parts_held_by(holder)):
            raise TypeError(
                f"{name} holds a Parameter or a layer that the model cannot find, so it would "
                "never be trained, saved or put in evaluation mode. In the __init__ of a subclass "
                "of nn.Module, keep it as an attribute of self, alone or in a list or dict. If a "
                "Parameter is meant to stay fixed, set its requires_grad to False."
            )


def _is_hidden(part: Parameter | Module, model: Module) -> bool:
    """Whether the model misses a trainable Parameter in it, or a layer that `eval` has to reach."""
    inside, found = ({id(x): x for _, x in attributes_of(whole, object)} for whole in (part, model))
    if id(model) in inside:  # it is the network that the model is a part of
        return False
    return any(
        x.requires_grad if isinstance(x, Parameter) else isinstance(x, Module) and x.uses_mode
        for key, x in inside.items()
        if key not in found
    )


def _parts_held_by(x: object, depth: int = 6) -> Iterator[Parameter | Module]:
    """The Parameters and Modules that an object holds, or that a function names."""
    if isinstance(x, Parameter | Module):
        yield x
    elif depth and not isinstance(x, Tensor | Optimizer | Op | type | ModuleType):
        inside: Iterable[object]
        if isinstance(x, FunctionType):
            named = map(x.__globals__.get, _globals_read_by(x.__code__))
            inside = *named, x.__closure__, x.__defaults__, x.__kwdefaults__
        elif isinstance(x, np.ndarray) and x.dtype == object:
            inside = x.flat
        else:
            inside = gc.get_referents(x)
        for item in inside:
            yield from _parts_held_by(item, depth - 1)


def _globals_read_by(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):  # a comprehension or an inner function
            yield from _globals_read_by(instruction.argval)
