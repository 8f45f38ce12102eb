"""Finding a short way to write an expression.

Every move here keeps the value: write out an atom, take out a common factor, or use a name that
the learner gave. So the search is free to try them, and keeps whichever form costs least.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from operator import attrgetter

from .algebra import (
    ONE,
    Atom,
    Number,
    Sum,
    Total,
    added,
    lone,
    opened_forms,
    summed,
    term,
)

MAX_OPENINGS = 8  # in a row, none of which has made the expression shorter
MAX_TERMS = 12
_COST = attrgetter("cost")


class Simplifier:
    """It shortens expressions, using the names that it has been told of."""

    def __init__(self) -> None:
        self._names: dict[Sum, Sum] = {}
        self._products = defaultdict[Atom, list[Atom]](list)  # the named ones, by each factor
        self._evaluated = cache(_evaluated)

    def learn(self, symbol: Atom) -> Sum:
        """Take note of a name and its definition, and give that name."""
        definition = symbol.definition
        if definition and definition.shape == symbol.shape:
            self._names.setdefault(definition, lone(symbol))
            for atom in definition.as_term()[0]:
                if atom.shape == symbol.shape:
                    self._products[atom].append(symbol)
        return lone(symbol)

    def named(self, x: Sum) -> Sum:
        """The learner's name for just this expression, or else the expression."""
        return self._names.get(x, x)

    def simplified(self, x: Sum) -> Sum:
        best = self._tidied(x)
        while len(best) <= MAX_TERMS:
            forms = dict.fromkeys([*opened_forms(best), *_openings(best)])
            shortest = min(map(self._tidied, forms), key=_COST, default=best)
            # The form that follows the learner's own is worth one operation more.
            if shortest.cost >= best.cost - min(1, best.cost / 5):
                break
            best = shortest
        return best

    def _tidied(self, x: Sum) -> Sum:
        if any(isinstance(atom, Total) for atom in x.atoms):
            x = x.mapped(self._evaluated)
        return self._factored(added(map(self._folded, x.terms)))

    def _folded(self, x: Sum) -> Sum:
        """A term with the names of products, as in xhat for (x - mu) / std."""
        for atom in dict.fromkeys(x.walk()):
            for symbol in self._products.get(atom, ()):
                shorter = _in_terms_of(x, symbol, atom)
                if shorter.cost < x.cost:
                    return self._folded(shorter)
        return x

    def _factored(self, x: Sum) -> Sum:
        """`x` with a factor taken out of all its terms, or of most, if that makes it shorter."""
        if not 1 < len(x) <= MAX_TERMS or x in self._names:
            return self.named(x)
        uses = Counter((atom, power > 0) for product in x for atom, power in product.items())
        groups = [x.terms]
        for (atom, _), count in uses.most_common(1):
            if 1 < count < len(x):
                groups.append([y for y in x.terms if atom in y.atoms])
        choices = [x]
        for group in groups:
            common, inside = _common_factor(added(group))
            if common != ONE:
                others = self._factored(added(y for y in x.terms if y not in group))
                choices.append(self._folded(common * self._factored(inside)) + others)
        return min(choices, key=_COST)


def _openings(x: Sum | None) -> Iterator[Sum]:
    """`x` with more and more of its atoms written out."""
    for _ in range(MAX_OPENINGS):
        x = x and next(opened_forms(x), None)
        if x is None or len(x) > MAX_TERMS:
            return
        yield x


def _evaluated(atom: Atom) -> Sum:
    """The atom, or the number that it comes to, as the deviations from a mean add up to 0."""
    forms = _openings(lone(atom)) if isinstance(atom, Total) else ()
    return next((x for x in forms if not x.atoms), lone(atom))


def _in_terms_of(x: Sum, symbol: Atom, atom: Atom) -> Sum:
    """A term, with a named product in place of `atom`, which is one of that product's factors."""

    def within(y: Atom) -> Sum:
        if isinstance(y, Total) and powers.get(y) == 1 and atom in y.parts[0].as_term()[0]:
            return summed(_in_terms_of(y.parts[0], symbol, atom), y.counts)
        return lone(y)

    assert symbol.definition
    powers, _ = x.as_term()
    result = x.mapped(within)
    times = powers.get(atom, 0) / symbol.definition.as_term()[0][atom]
    if times and times % 1 == 0:
        result *= (lone(symbol) / symbol.definition) ** times
    # To divide by something new would fail where that is 0.
    is_safe = _divisors(result) <= _divisors(x) | _divisors(symbol.definition) | {symbol}
    return result if result.shape == x.shape and is_safe else x


def _divisors(x: Sum) -> set[Atom]:
    return {atom for product in x for atom, power in product.items() if power < 0}


def _common_factor(x: Sum) -> tuple[Sum, Sum]:
    """What the terms have in common, and the sum of what is left of each."""
    common = {}
    for atom in x.atoms:
        powers = [product.get(atom, 0) for product in x]
        if min(powers) * max(powers) > 0 and len({power % 1 for power in powers}) == 1:
            common[atom] = min(powers, key=math.fabs)
    # A number comes out if every term has it, and a minus sign likewise.
    scale: Number = max(x.values())
    if any(other not in (scale, -scale) for other in x.values()):
        scale = -1 if scale < 0 else 1
    inverse = term({atom: -power for atom, power in common.items()}, Fraction(1) / scale)
    return term(common, scale), added(y * inverse for y in x.terms)
