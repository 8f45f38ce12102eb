"""A network's weights, wherever they are held: in arrays, lists of floats or single attributes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array, Node, Tensor, metadata_of, numbers_in, tensor_of
from ..usercode.reach import Place

Point = dict[str, Array]  # a value for each weight


@dataclass(eq=False)
class Weight:
    """`held` is an array, a Parameter, a number, or lists of numbers within lists."""

    name: str
    held: Any
    places: list[Place] = field(default_factory=list)

    @property
    def value(self) -> Array:
        return numbers_in(self.held, self.name)

    def put(self, value: Array | Tensor) -> None:
        """Write numbers, or a Tensor, where the weight is held."""
        if isinstance(self.held, list):
            _fill(self.held, value)
        elif isinstance(self.held, Tensor):
            if isinstance(value, Tensor):
                node = value.node
            else:
                node = Node(value, needs_gradient=self.held.last_node.needs_gradient)
                metadata_of(node).is_parameter = True
            self.held.last_node, self.held.storage = node, None
        elif _takes_floats(self.held) and not isinstance(value, Tensor):
            np.asarray(self.held)[...] = value  # in place, so that its views see it too
        else:
            same_kind: Callable = np.array if isinstance(self.held, np.ndarray) else float
            replacement = value if isinstance(value, Tensor) else same_kind(value)
            for place in self.places:
                place.set(replacement)


def _takes_floats(x: object) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.flags.writeable


def _fill(rows: list, value: Array | Tensor, at: tuple = ()) -> None:
    for n, row in enumerate(rows):
        if isinstance(row, list):
            _fill(row, value, (*at, n))
        else:
            rows[n] = value[(*at, n)] if isinstance(value, Tensor) else float(value[(*at, n)])


def shape_as_numbers(x: object) -> tuple[int, ...] | None:
    """The shape of a number, or of lists of numbers that make an array."""
    if isinstance(x, float | int | np.floating | np.integer):
        return None if isinstance(x, bool) else ()
    if type(x) is list and x and set(map(type, x)) <= {int, float}:
        return (len(x),)  # a text may be a million of them, so spare each a call
    if not isinstance(x, list | tuple):
        return None
    match [*set(map(shape_as_numbers, x))]:
        case [tuple() as shape]:
            return (len(x), *shape)
    return None


def holds_floats(x: object) -> bool:
    if isinstance(x, list):
        return shape_as_numbers(x) is not None and np.asarray(x).dtype.kind == "f"
    if isinstance(x, np.ndarray):
        return x.dtype.kind == "f" and x.size > 0
    return isinstance(x, float | np.floating) or (isinstance(x, Tensor) and x.metadata.is_parameter)


def weights_in(
    places: Iterable[tuple[Place, object]], wanted: Callable[[Place, object], bool] | None = None
) -> dict[str, Weight]:
    """Each thing that holds floats, or that is `wanted`, once and under its first name."""
    found: dict[object, Weight] = {}
    names: dict[str, Weight] = {}
    inside: set[int] = set()  # the lists that are rows of a weight
    for place, value in places:
        is_row = id(place.holder) in inside
        if is_row or (isinstance(value, list) and id(value) in inside and id(value) not in found):
            inside.add(id(value))
        elif holds_floats(value) or (wanted and wanted(place, value)):
            is_number = not isinstance(value, np.ndarray | list | Tensor)
            key = (id(place.holder), place.key) if is_number else id(value)
            if key not in found:
                name = place.name
                while name in names:  # a local variable, and a global of the same name
                    name += "′"
                names[name] = found[key] = Weight(name, value)
                if isinstance(value, list):
                    inside.add(id(value))
            found[key].places.append(place)
    return names


def typical_size(value: Array) -> float:
    """The root mean square, or 1 for an array of zeros."""
    return float(np.sqrt(np.mean(value**2))) or 1.0


def near(point: Point, reach: float, rng: np.random.Generator) -> Point:
    """A random point, `reach` times the weights' own size away."""
    return {
        name: (x + reach * typical_size(x) * rng.standard_normal(x.shape))[()]
        for name, x in point.items()
    }


def as_leaves(point: Point) -> dict[str, Tensor]:
    """Unlike Parameters, these can be written into, as the arrays that they stand for can."""
    return {name: tensor_of(Node(value, needs_gradient=True)) for name, value in point.items()}
