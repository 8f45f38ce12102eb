"""The algebra under every gradient's formula.

An expression is a *sum* of terms. A term is a number times a *product* of powers of *atoms*. Sums
and products are both dicts, so like terms add up and factors cancel as they are built. An atom is
what the algebra does not take apart unless it is asked to: a name, a function's value, a sum along
an axis, or a sum in brackets, such as 1 - h².

An expression may lack axes along which it is constant, as NumPy's broadcasting supplies them.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from fractions import Fraction
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np

from ...arrays import Node, Op, Shape, ops
from .axes import Count, all_axes, joint_count, long_axes

Number = Fraction | float  # a third is exact, and 0.1 stays as it was typed
Key = TypeVar("Key")
broadcast_shapes = cache(np.broadcast_shapes)


@dataclass(frozen=True)
class Atom:
    """A factor that stays whole. Its subclasses are the kinds of atom.

    Attributes:
        parts: The expressions inside it.
        key: What else tells it from other atoms of its kind.
        node: The node that it was read from, if any.
        definition: The expression that it stands for, if it can be written out.
        varies: Whether it is a name for something that depends on the weights.
        is_mask: Whether it holds only True and False.
        unit_axes: The axes along which it is known to add up to 1.
        own_cost: What it takes to write, beyond its parts.
    """

    shape: Shape
    parts: tuple["Sum", ...] = ()
    key: Any = None
    _: KW_ONLY
    node: Node | None = field(default=None, compare=False)
    definition: "Sum | None" = field(default=None, compare=False)
    varies: bool = False
    is_mask: bool = False
    unit_axes: tuple[int, ...] = ()
    own_cost: float = 0

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """It is kept, as an atom is looked up thousands of times."""
        return hash((self.shape, self.parts, self.key))

    @cached_property
    def cost(self) -> float:
        """The operations that it takes to write."""
        return self.own_cost + sum(part.cost for part in self.parts)

    def opened(self) -> "Sum | None":
        """What it stands for, if that is more than one function's value."""
        is_function = self.definition and isinstance(self.definition.atom, Applied)
        return None if is_function else self.definition


class Symbol(Atom):
    """A name. Its key is a node, a Count, or the formula that stands for a gradient."""


class Bracket(Atom):
    """An expression in brackets, which is its one part."""


class Applied(Atom):
    """The operation of `node`, on its parts. Its key is that operation, with its settings."""

    node: Node

    @property
    def op(self) -> Op:
        return self.node.op


class Reshaped(Atom):
    """Its one part, after that has gained or lost axes of length 1, as in y[:, None]."""


class Total(Atom):
    """The sum of its one part along some axes. They stay with length 1, unless they come first."""

    @property
    def counts(self) -> dict[int, Count]:
        """Those axes, with their lengths."""
        return dict(self.key)

    def opened(self) -> "Sum | None":
        [inside] = self.parts
        terms = inside if len(inside) > 1 else next(opened_forms(inside), None)
        return terms and added(summed(x, self.counts) for x in terms.terms)


class _Table(dict[Key, Number]):
    """A dict that is never changed, and so can be a key itself."""

    _hash = 0

    def __hash__(self) -> int:  # type: ignore[override]
        self._hash = self._hash or hash(frozenset(self.items()))
        return self._hash


class Product(_Table[Atom]):
    """The power of each atom."""

    @property
    def means(self) -> dict[Atom, Atom]:
        """For each count that makes a sum of this product a mean, that sum."""
        totals = (x for x in self if isinstance(x, Total) and self[x] == 1)
        pairs = {Symbol((), key=joint_count(x.counts.values())): x for x in totals}
        return {count: total for count, total in pairs.items() if self.get(count) == -1}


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
        if ONE in (self, other):
            return other if self == ONE else self
        (first, a), (second, b) = self.as_term(), other.as_term()
        return term({x: first.get(x, 0) + second.get(x, 0) for x in first | second}, a * b)

    def __pow__(self, exponent: Number) -> "Sum":
        if exponent == 1:
            return self
        powers, coefficient = self.as_term()
        if exponent % 1 == 0 and -100 < exponent < 100 and coefficient:
            scale = (Fraction(1) * coefficient) ** int(exponent)
            if isinstance(scale, Fraction) or _rounded(scale, 4):
                return term({atom: power * exponent for atom, power in powers.items()}, scale)
        # The root of x² is not x, and so the root of a product is left whole.
        return term({self.as_atom(): exponent})

    def as_term(self) -> tuple[Product, Number]:
        """Its one product and coefficient. Several terms go in brackets."""
        if len(self) > 1:
            return Product({self.as_atom(): 1}), 1
        return next(iter(self.items()), (Product(), 0))

    def as_atom(self) -> Atom:
        return self.atom or Bracket(self.shape, (self,), definition=self)

    @property
    def terms(self) -> list["Sum"]:
        return [Sum([item]) for item in self.items()]

    @property
    def atom(self) -> Atom | None:
        """The atom that it is, if it is no more than that."""
        match list(self.items()):
            case [(product, 1)] if list(product.values()) == [1]:
                return next(iter(product))
        return None

    @property
    def is_mask(self) -> bool:
        """Whether it holds only True and False."""
        return bool(self.atom and self.atom.is_mask)

    @property
    def is_data(self) -> bool:
        """Whether it is the same for any weights."""
        return not any(atom.varies for atom in self.walk())

    @cached_property
    def atoms(self) -> list[Atom]:
        return [*dict.fromkeys(atom for product in self for atom in product)]

    @cached_property
    def shape(self) -> Shape:
        return broadcast_shapes(*{atom.shape for atom in self.atoms})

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

    def mapped(self, value_of: Callable[[Atom], "Sum"]) -> "Sum":
        """The expression with a value in place of each atom."""
        values = {atom: value_of(atom) for atom in self.atoms}
        if all(value.atom is atom for atom, value in values.items()):
            return self
        return added(
            math.prod((values[atom] ** n for atom, n in powers.items()), start=constant(scale))
            for powers, scale in self.items()
        )

    def split(self, is_chosen: Callable[[Atom], object]) -> tuple["Sum", "Sum"]:
        """Two factors: the coefficient with the chosen atoms, and the other atoms."""
        powers, coefficient = self.as_term()
        chosen = {atom: power for atom, power in powers.items() if is_chosen(atom)}
        return term(chosen, coefficient), term(powers | dict.fromkeys(chosen, 0))


def added(sums: Iterable[Sum]) -> Sum:
    """The sum, with like terms collected."""
    result = Sum()
    for x in sums:
        for product, coefficient in x.items():
            result[product] = _number(result.get(product, 0) + coefficient)
            if not result[product]:
                del result[product]
    return lone(atom) if (atom := result.atom) else result


def term(powers: dict[Atom, Number], coefficient: Number = 1) -> Sum:
    """One term. The square of a mask is that mask."""
    kept = {x: _number(min(n, 1) if x.is_mask else n) for x, n in powers.items() if n}
    if coefficient == 1 and list(kept.values()) == [1]:
        return lone(*kept)
    return Sum({Product(kept): _number(coefficient)}) if coefficient else Sum()


def constant(value: Number) -> Sum:
    return term({}, value)


def lone(atom: Atom) -> Sum:
    """An atom as an expression. Brackets with nothing outside them are dropped."""
    return atom.parts[0] if isinstance(atom, Bracket) else Sum({Product({atom: 1}): 1})


def counted(*counts: Count) -> Sum:
    """How many positions these axes have together."""
    count = joint_count(counts)
    return lone(Symbol((), key=count)) if count.axes else ONE


def _number(x: Number) -> Number:
    """A whole number as an int, and 0.1 · 3 as 0.3."""
    if isinstance(x, int):
        return x
    if x % 1 == 0 and -1e15 < x < 1e15:
        return int(x)
    return (isinstance(x, float) and _rounded(x, 12)) or x


def _rounded(x: float, digits: int) -> float | None:
    """The number with so many digits that `x` is, but for rounding errors."""
    short = float(f"{x:.{digits}g}")
    return short if math.isclose(x, short, rel_tol=1e-15) else None


ZERO, ONE = Sum(), constant(1)


def is_scalar(atom: Atom) -> bool:
    return not atom.shape


def summed(x: Sum, counts: dict[int, Count]) -> Sum:
    """The sum along these axes, which stay with length 1. What is constant along them comes out."""

    def varying(shape: Shape) -> dict[int, Count]:
        return {n: x for n, x in counts.items() if -n <= len(shape) and shape[n] == x.value}

    outside, inside = x.split(lambda atom: not varying(atom.shape))
    along, atom = varying(inside.shape), inside.atom
    if atom and atom.unit_axes and along.keys() >= set(atom.unit_axes):
        inside, along = ONE, {axis: along[axis] for axis in atom.unit_axes}
    outside *= counted(*(counts[axis] for axis in counts if axis not in along))
    if inside == ONE:
        return outside
    if isinstance(atom, Total):  # a sum of sums is one sum
        inside, along = atom.parts[0], along | atom.counts
    shape = collapsed(inside.shape, along)
    if set(along) == set(all_axes(shape)[: len(along)]):
        shape = shape[len(along) :]
    return outside * lone(Total(shape, (inside,), tuple(sorted(along.items())), own_cost=1))


def collapsed(shape: Shape, axes: Iterable[int]) -> Shape:
    """The shape with these axes at length 1."""
    return tuple(1 if axis in axes else shape[axis] for axis in all_axes(shape))


def reshaped(x: Sum, old: Shape, new: Shape) -> Sum:
    """`x`, which broadcasts to the shape `old`, after axes of length 1 have come or gone."""
    places = dict(zip(long_axes(old), long_axes(new)))

    def moved(atom: Atom) -> Sum:
        if isinstance(atom, Bracket):
            return reshaped(atom.parts[0], old, new)
        long = [places[axis] for axis in long_axes(atom.shape)]
        shape = tuple(new[axis] if axis in long else 1 for axis in range(min(long, default=0), 0))
        return in_shape(atom, shape, spare_axes=len(new))

    return x.mapped(moved)


def in_shape(atom: Atom, shape: Shape, spare_axes: int = 0) -> Sum:
    """An atom with other axes of length 1. More of those may lead, up to `spare_axes` in all."""
    base = atom.parts[0].as_atom() if isinstance(atom, Reshaped) else atom
    extra = len(base.shape) - len(shape)
    if base.shape == (1,) * extra + shape and len(base.shape) <= max(spare_axes, len(shape)):
        return lone(base)
    unit_axes = long_axes(shape) if base.unit_axes == long_axes(base.shape) else ()
    cost = 0 if isinstance(base, Total) else 0.5  # a sum can keep its axes or drop them
    return lone(
        Reshaped(shape, (lone(base),), is_mask=base.is_mask, unit_axes=unit_axes, own_cost=cost)
    )


def made_up(op: Op, parts: Iterable[Sum], shape: Shape, cost: float = 1) -> Sum:
    """An operation with no settings, which no node of the graph has carried out."""
    node = Node(np.zeros(()), op)
    return lone(Applied(shape, tuple(parts), op.code or op.name, node=node, own_cost=cost))


def transposed(x: Sum) -> Sum:
    """xᵀ of a matrix, where (Aᵀ)ᵀ is A, and (Aᵀ @ B)ᵀ is Bᵀ @ A."""
    scalars, matrix = x.split(is_scalar)
    result = made_up(ops.transposed, [matrix], matrix.shape[::-1], cost=0.25)
    match atom := matrix.atom:
        case Applied(_, [inside], op=ops.transposed):
            result = inside
        case Applied(_, [a, b], op=ops.matmul) if len(a.shape) == len(b.shape) == 2:
            swapped = lone(replace(atom, shape=result.shape, parts=(transposed(b), transposed(a))))
            if swapped.cost <= result.cost:
                result = swapped
    return scalars * result


def opened_forms(x: Sum) -> Iterator[Sum]:
    """`x` with one of its atoms written out, for each atom that makes a difference."""
    for atom in x.atoms:
        if (value := atom.opened()) is not None:
            result = added(y for part in x.terms for y in _multiplied_out(part, atom, value))
            if result != x:
                yield result


def _multiplied_out(x: Sum, atom: Atom, value: Sum) -> list[Sum]:
    """The terms that one term has, with `value` in place of `atom`."""
    powers, coefficient = x.as_term()
    power, rest = powers.get(atom, 0), term(powers | {atom: 0}, coefficient)
    if power == 1:
        return [rest * y for y in value.terms]
    return [rest * value**power if power and power % 1 == 0 and value else x]
