"""The algebra under every gradient's formula.

An expression is a *sum* of terms. A term is a number times a *product* of powers of *atoms*. Sums
and products are both dicts, so like terms add up and factors cancel as they are built. An atom is
what the algebra does not take apart unless it is asked to: a name, a count, a function's value, a
sum along an axis, or a sum in brackets, such as 1 - h².

An expression may lack axes along which it is constant, as NumPy's broadcasting supplies them. For
the same reason, axes are counted from the right.
"""

import ast
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from ..arrays import Node, Op, Shape, ops
from .axes import Axis, long_axes

Number = Fraction | float  # a third is exact, and 0.1 stays as it was typed
Key = TypeVar("Key")


class Atom:
    """A factor that stays whole.

    Attributes:
        parts: The expressions inside it.
        is_mask: Whether it holds only True and False.
        unit_axes: The axes along which it is known to add up to 1.
    """

    shape: Shape
    parts: tuple["Sum", ...] = ()
    is_mask = False
    unit_axes: frozenset[int] = frozenset()

    @property
    def cost(self) -> float:
        """The operations that it takes to write."""
        return sum(part.cost for part in self.parts)

    @cached_property
    def age(self) -> tuple[int, int]:
        """The order of its newest name, and how deep that lies. Its parts are all older."""
        order, depth = max((x.age for part in self.parts for x in part.atoms), default=(0, 0))
        return order, depth + 1

    def opened(self) -> "Sum | None":
        """What it stands for, if that is more than one function's value."""
        return None


class _Table(dict[Key, Number]):
    """A dict that is never changed, and so can be a key itself."""

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash


class Product(_Table[Atom]):
    """The power of each atom."""

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(*(atom.shape for atom in self))

    @property
    def means(self) -> dict["Total", "Count"]:
        """Each sum that is divided by the count of its own terms."""
        totals = (x for x in self if isinstance(x, Total) and self[x] == 1)
        pairs = {total.count: total for total in totals if self.get(total.count) == -1}
        return {total: count for count, total in pairs.items()}


class Sum(_Table[Product]):
    """The coefficient of each product. Its operators are those of arithmetic."""

    def __add__(self, other: "Sum") -> "Sum":
        return added([self, other])

    def __neg__(self) -> "Sum":
        return self * constant(-1)

    def __sub__(self, other: "Sum") -> "Sum":
        return self + -other

    def __truediv__(self, other: "Sum") -> "Sum":
        return self * other**-1

    def __mul__(self, other: "Sum") -> "Sum":
        if not self or not other:
            return ZERO
        if ONE in (self, other):
            return other if self == ONE else self
        (powers, a), (others, b) = self.as_term(), other.as_term()
        merged = dict(powers)
        for atom, power in others.items():
            merged[atom] = merged.get(atom, 0) + power
        return term(merged, a * b)

    def __pow__(self, exponent: Number) -> "Sum":
        powers, coefficient = self.as_term()
        if exponent == 1:
            return self
        if exponent % 1 == 0 and -100 < exponent < 100 and coefficient:
            base = coefficient if isinstance(coefficient, float) else Fraction(coefficient)
            scale = base ** int(exponent)
            if _is_short(scale) or isinstance(scale, Fraction):
                return term({atom: power * exponent for atom, power in powers.items()}, scale)
        # The root of x² is not x, and so the root of a product is left whole.
        return term({self.atom or Bracket(self): exponent})

    def as_term(self) -> tuple[Product, Number]:
        """Its one product and coefficient. Several terms go in brackets."""
        if len(self) > 1:
            return Product({Bracket(self): 1}), 1
        return next(iter(self.items()), (Product(), 0))

    @property
    def terms(self) -> list["Sum"]:
        return [Sum([item]) for item in self.items()]

    @property
    def atom(self) -> Atom | None:
        """The atom that it is, if it is no more than that."""
        if [*self.values()] == [1] and [*next(iter(self)).values()] == [1]:
            return self.atoms[0]
        return None

    @property
    def is_mask(self) -> bool:
        return bool(self.atom and self.atom.is_mask)

    @cached_property
    def atoms(self) -> list[Atom]:
        return [*dict.fromkeys(atom for product in self for atom in product)]

    @cached_property
    def shape(self) -> Shape:
        return np.broadcast_shapes(*(atom.shape for atom in self.atoms))

    @cached_property
    def cost(self) -> float:
        """The operations that it takes to write. A minus sign is free."""
        cost = -1.0 if self else 0.0
        for product, coefficient in self.items():
            has_number = abs(coefficient) != 1 or all(power < 0 for power in product.values())
            cost += has_number + len(product) - len(product.means)
            cost += sum(atom.cost + (abs(power) != 1) for atom, power in product.items())
        return cost

    def walk(self) -> Iterator[Atom]:
        """Its atoms, and those inside them."""
        for atom in self.atoms:
            yield atom
            for part in atom.parts:
                yield from part.walk()


@dataclass(frozen=True)
class Symbol(Atom):
    """A name for a node's value, or for a gradient."""

    source: Node | ast.expr
    shape: Shape
    definition: Sum | None = field(default=None, compare=False)
    is_mask: bool = False
    unit_axes: frozenset[int] = frozenset()

    @cached_property
    def age(self) -> tuple[int, int]:
        return getattr(self.source, "order", 0), 0

    def opened(self) -> Sum | None:
        is_function = self.definition and isinstance(self.definition.atom, Applied)
        return None if is_function else self.definition


@dataclass(frozen=True)
class Count(Atom):
    """How many positions these axes have together, such as the N of a mean."""

    axes: tuple[Axis, ...]
    value: int
    shape = ()


@dataclass(frozen=True)
class Bracket(Atom):
    inside: Sum

    def __post_init__(self) -> None:
        vars(self).update(shape=self.inside.shape, parts=(self.inside,))

    def opened(self) -> Sum | None:
        return self.inside


@dataclass(frozen=True)
class Applied(Atom):
    """An operation on expressions. `node` has its settings, and `key` tells them apart."""

    op: Op = field(compare=False)
    parts: tuple[Sum, ...] = field()
    shape: Shape
    key: object
    node: Node | None = field(default=None, compare=False)
    is_mask: bool = False
    unit_axes: frozenset[int] = frozenset()

    @property
    def cost(self) -> float:
        return super().cost + (0.25 if self.op is ops.transposed else 1)


@dataclass(frozen=True)
class Total(Atom):
    """The sum of `inside` along some axes. They stay with length 1, unless they come first."""

    inside: Sum
    counts: tuple[tuple[int, Count], ...]  # each axis, with its length

    def __post_init__(self) -> None:
        shape = self.inside.shape
        lengths = [1 if n in self.axes else shape[n] for n in range(-len(shape), 0)]
        is_leading = self.axes == (*range(-len(shape), len(self.axes) - len(shape)),)
        kept = lengths[len(self.axes) :] if is_leading else lengths
        vars(self).update(shape=tuple(kept), parts=(self.inside,))

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(axis for axis, _ in self.counts)

    @cached_property
    def count(self) -> Count:
        return joint_count(count for _, count in self.counts)

    @property
    def cost(self) -> float:
        return self.inside.cost + 1

    def opened(self) -> Sum | None:
        inside = self.inside if len(self.inside) > 1 else with_newest_opened(self.inside)
        if inside is None:
            return None
        return added(summed(x, dict(self.counts)) for x in inside.terms)


@dataclass(frozen=True)
class Reshaped(Atom):
    """An atom that has gained or lost axes of length 1, as in y[:, None]."""

    base: Atom
    shape: Shape

    def __post_init__(self) -> None:
        is_one_distribution = self.base.unit_axes == long_axes(self.base.shape)
        unit_axes = long_axes(self.shape) if is_one_distribution else frozenset()
        vars(self).update(parts=(lone(self.base),), is_mask=self.base.is_mask, unit_axes=unit_axes)

    @property
    def cost(self) -> float:
        return self.base.cost + (0 if isinstance(self.base, Total) else 0.5)


def term(powers: dict[Atom, Number], coefficient: Number = 1) -> Sum:
    """One term. Brackets with nothing outside them are dropped."""
    kept = {x: 1 if x.is_mask and power > 0 else power for x, power in powers.items() if power}
    product = Product({atom: _number(power) for atom, power in kept.items()})
    result = Sum({product: _number(coefficient)} if coefficient else {})
    return result.atom.inside if isinstance(result.atom, Bracket) else result


def constant(value: Number) -> Sum:
    return term({}, value)


def lone(atom: Atom) -> Sum:
    return term({atom: 1})


def added(sums: Iterable[Sum]) -> Sum:
    coefficients: dict[Product, Number] = {}
    for x in sums:
        for product, coefficient in x.items():
            coefficients[product] = _number(coefficients.get(product, 0) + coefficient)
    result = Sum({product: x for product, x in coefficients.items() if x})
    return result.atom.inside if isinstance(result.atom, Bracket) else result


def multiplied(sums: Iterable[Sum]) -> Sum:
    return reduce(Sum.__mul__, sums, ONE)


def _number(x: Number) -> Number:
    """A whole number as an int, and 0.1 · 3 as 0.3."""
    if x % 1 == 0 and -1e15 < x < 1e15:
        return int(x)
    is_rounded = isinstance(x, float) and math.isclose(x, float(f"{x:.12g}"), rel_tol=1e-15)
    return float(f"{x:.12g}") if is_rounded else x


def _is_short(x: Number) -> bool:
    return math.isclose(x, float(f"{float(x):.4g}"), rel_tol=1e-15)


ZERO, ONE = Sum(), constant(1)


def joint_count(counts: Iterable[Count]) -> Count:
    """The count of several axes. Those of length 1 add nothing to it."""
    long = [count for count in counts if count.value != 1]
    axes = sorted(axis for count in long for axis in count.axes)
    return Count(tuple(axes), math.prod(count.value for count in long))


def split(x: Sum, is_chosen: Callable[[Atom], object]) -> tuple[Sum, Sum]:
    """`x` as two factors: the coefficient with the chosen atoms, and the other atoms."""
    powers, coefficient = x.as_term()
    chosen = {atom: power for atom, power in powers.items() if is_chosen(atom)}
    return term(chosen, coefficient), term({y: powers[y] for y in powers if y not in chosen})


def summed(x: Sum, counts: dict[int, Count]) -> Sum:
    """The sum along these axes, which stay with length 1. What is constant along them comes out."""

    def varies_along(shape: Shape, axis: int) -> bool:
        return len(shape) >= -axis and shape[axis] == counts[axis].value

    outside, inside = split(x, lambda atom: not any(varies_along(atom.shape, n) for n in counts))
    along = {axis: count for axis, count in counts.items() if varies_along(inside.shape, axis)}
    repeats = joint_count(count for axis, count in counts.items() if axis not in along)
    if repeats.axes:
        outside *= lone(repeats)
    atom = inside.atom
    if atom and atom.unit_axes and atom.unit_axes <= along.keys():
        others = {axis: along[axis] for axis in along.keys() - atom.unit_axes}
        return outside * summed(ONE, others)
    if isinstance(atom, Total):  # a sum of sums is one sum
        inside, along = atom.inside, along | dict(atom.counts)
    return outside * lone(Total(inside, tuple(sorted(along.items())))) if along else outside


def reshaped(x: Sum, old: Shape, new: Shape) -> Sum:
    """`x`, which broadcasts to the shape `old`, after axes of length 1 have come or gone."""
    results = []
    for powers, coefficient in x.items():
        factors = (_reshaped_atom(atom, old, new) ** power for atom, power in powers.items())
        results.append(multiplied([constant(coefficient), *factors]))
    return added(results)


def _reshaped_atom(atom: Atom, old: Shape, new: Shape) -> Sum:
    if isinstance(atom, Bracket):
        return reshaped(atom.inside, old, new)
    padded = (1,) * len(old) + atom.shape
    lengths = {to: padded[at] for at, to in zip(sorted(long_axes(old)), sorted(long_axes(new)))}
    shape = tuple(lengths.get(axis, 1) for axis in range(-len(new), 0))
    base = atom.base if isinstance(atom, Reshaped) else atom
    if (1,) * (len(new) - len(base.shape)) + base.shape == shape:
        return lone(base)
    return lone(Reshaped(base, shape[min(long_axes(shape), default=len(shape)) :]))


def transposed(x: Sum) -> Sum:
    """xᵀ of a matrix, where (Aᵀ)ᵀ is A, and (Aᵀ @ B)ᵀ is Bᵀ @ A."""
    scalars, matrix = split(x, lambda atom: not atom.shape)
    choices = [lone(Applied(ops.transposed, (matrix,), matrix.shape[::-1], "T"))]
    match matrix.atom:
        case Applied(ops.transposed, [inside]):
            choices.append(inside)
        case Applied(ops.matmul, [a, b]) as whole if len(a.shape) == len(b.shape) == 2:
            swapped = transposed(b), transposed(a)
            choices.append(lone(replace(whole, parts=swapped, shape=whole.shape[::-1])))
    return scalars * min(reversed(choices), key=lambda y: y.cost)


def substituted(x: Sum, atom: Atom, value: Sum) -> Sum:
    """`x` with `value` in place of `atom`. Where that is a plain factor, it is multiplied out."""
    results = []
    for part in x.terms:
        rest, _ = split(part, lambda y: y != atom)
        power = part.as_term()[0].get(atom, 0)
        if power == 1:
            results += [rest * y for y in value.terms]
        elif power % 1 == 0 and value:
            results.append(rest * value**power if power else part)
        else:
            results.append(part)
    return added(results)


def with_newest_opened(x: Sum, kinds: type | tuple[type, ...] = Atom) -> Sum | None:
    """`x` with its newest atom written out, of those for which that changes anything."""
    for atom in sorted(x.atoms, key=lambda y: y.age, reverse=True):
        value = atom.opened() if isinstance(atom, kinds) else None
        if value is not None and (result := substituted(x, atom, value)) != x:
            return result
    return None


def made_up(op: Op, parts: Iterable[Sum], shape: Shape) -> Sum:
    """An operation with no settings, which no node of the graph has carried out."""
    return lone(Applied(op, tuple(parts), shape, op.code or op.name))
