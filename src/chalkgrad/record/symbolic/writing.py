"""From an expression of the algebra to a formula, in the order in which a person would write it."""

import math
from fractions import Fraction
from typing import Any

from ...arrays import Node, Shape, ops
from ..formula import (
    Formula,
    Writer,
    filled,
    negated,
    number,
    product,
    sized,
    total,
    with_axes,
    without_defaults,
)
from .algebra import (
    Applied,
    Atom,
    Bracket,
    Number,
    Product,
    Reshaped,
    Sum,
    Symbol,
    Total,
    collapsed,
    lone,
)
from .axes import Count


def formula_of(x: Sum, writer: Writer) -> Formula:
    terms = list(x.items()) or [(Product(), 0)]
    first = next((pair for pair in terms if pair[1] > 0), terms[0])  # b - a, and not -a + b
    terms.remove(first)
    parts = [_term(*first, writer, is_first=True), *(_term(*pair, writer) for pair in terms)]
    return sized(total(*parts), x.shape)


def _term(powers: Product, coefficient: Number, writer: Writer, is_first: bool = False) -> Formula:
    size: Any = abs(coefficient)
    top, bottom = size.as_integer_ratio() if isinstance(size, Fraction) else (size, 1)
    above, below = ([] if n == 1 else [number(n)] for n in (top, bottom))
    means = powers.means
    for atom in sorted(powers, key=_place):
        if atom not in means:
            base = _atom(atom, writer, "mean" if atom in means.values() else "sum")
            (above if powers[atom] > 0 else below).append(_raised(base, math.fabs(powers[atom])))
    if writer.exact and is_first and top == 1 and above and all(x.is_mask for x in powers):
        above[0] = filled("np.float64({})", above[0])  # NumPy neither adds nor negates booleans
    formula = product(*above) if above else number(1)
    if below:
        formula = filled("{} / {}", formula, product(*below))
    return negated(formula) if coefficient < 0 else formula


def _place(atom: Atom) -> int:
    """The upstream gradient comes first, then single numbers, and functions and masks last."""
    if isinstance(atom.key, Formula):
        return 0
    if atom.is_mask:
        return 4
    if not atom.shape and lone(atom).is_data:
        return 1
    factors = lone(atom).atoms  # a bracket's are those inside it, as in σ(z)·(1 - σ(z))
    return 3 if any(isinstance(x, Applied) and x.op.elementwise for x in factors) else 2


def _raised(base: Formula, power: float) -> Formula:
    if power == 0.5:
        return filled("np.sqrt({})", base)
    return base if power == 1 else filled("{} ** {}", base, number(power))


def _atom(atom: Atom, writer: Writer, kind: str = "sum") -> Formula:
    """`kind` says whether a Total is a sum or a mean."""
    match atom:
        case Symbol(key=Node() as node):
            formula = writer.mention(node)
        case Symbol(key=Count() as count):
            formula = writer.count(count)
        case Symbol():
            formula = atom.key
        case Bracket(_, [inside]):
            formula = formula_of(inside, writer)
        case Total():
            formula = _total(atom, atom.shape, writer, kind)
        case Reshaped(shape, [Sum(atom=Total() as base)]):
            formula = _total(base, shape, writer, kind)
        case Reshaped(shape, [base]):
            formula = with_axes(_atom(base.as_atom(), writer), base.shape, shape)
        case Applied():
            formula = writer.operation(atom.node, [_operand(x, atom, writer) for x in atom.parts])
    return sized(formula, atom.shape)


def _operand(x: Sum, user: Applied, writer: Writer) -> Formula:
    # In the shape of np.ones, only the number of samples is worth a letter.
    if user.op.name == "ones or zeros" and x.atom and x is not user.parts[0]:
        return writer.length(x.atom.key)
    # A mask stays True and False where it chooses.
    is_condition = user.is_mask or (user.op is ops.where and x is user.parts[0])
    return _atom(x.atom, writer) if is_condition and x.atom else formula_of(x, writer)


def _total(x: Total, shape: Shape, writer: Writer, kind: str) -> Formula:
    """np.sum or np.mean, in a way that gives this shape."""
    [inside] = x.parts
    axes = tuple(axis + len(inside.shape) for axis in x.counts)
    dropped = tuple(n for axis, n in enumerate(inside.shape) if axis not in axes)
    along = None if not dropped else axes if axes[1:] else axes[0]
    keepdims = len(shape) > len(dropped)
    code = f"np.{kind}({{}}, axis={along}, keepdims={keepdims})"
    call = without_defaults(filled(code, formula_of(inside, writer)))
    return with_axes(call, collapsed(inside.shape, x.counts) if keepdims else dropped, shape)
