"""One gradient as a sum over paths of products of local derivatives."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...arrays import ApplyRule, Array, Node, Value, Variadic, grad, ops, varies, vjp
from ...record import Arrow, Box
from ...record.formula import Formula, filled, product, shape_of, total
from ...record.printing import Derivative, in_numbers
from .equations import Equation

MAX_PATHS = 12  # in one sum; past this they are factored through the values that they share
MAX_FACTORS = 8  # in one path
MAX_TERMS = 200  # in one sum, even after factoring
MAX_LINKS = 1_500


class TooManyPaths(Exception):
    """The sum over paths would be too long to read."""


class Element(NamedTuple):
    """One number of a box, or without a position, the whole box."""

    box: Box
    at: tuple[int, ...] | None

    @property
    def name(self) -> str:
        return self.box.name + (str(list(self.at)) if self.at and not self.box.is_number else "")


def entry_of(box: Box, at: tuple[int, ...] | None = None) -> Element:
    """A box that holds just one number needs no position to be chosen."""
    return Element(box, (0,) * len(box.shape) if box.is_number else at)


class Factor(NamedTuple):
    """The derivative of `consumer` by an element that it uses. Its formula is not always known."""

    consumer: Element
    symbol: Formula
    value: Array | float
    formula: Formula | None = None


def path_equations(target: Element) -> list[Equation]:
    """The gradient of one number, in symbols and numbers, or of a whole array, in symbols alone.

    The last equation gives it. Any before that give the gradients that it is factored through.
    """
    loss, factors = target.box.record.loss, _factors_above(target)
    counts: dict[Element, int] = {}  # of the paths from the loss to each element
    for element in factors:
        counts[element] = sum(counts[x.consumer] for x in factors[element]) + (element.box is loss)
    equations, paths = [], dict[Element, list[list[Factor]]]()
    for element in factors:
        found = [[*path, x] for x in factors[element] for path in paths[x.consumer]]
        is_long = any(len(path) >= MAX_FACTORS for path in found)
        if element == target or is_long or (counts[target] > MAX_PATHS and found[1:]):
            whole = Factor(
                element,
                Derivative(loss.name, element.name, short=element.name),
                element.box.gradient[element.at or ()],
            )
            equations.append(_sum_over_paths(whole, found))
            found = [[whole]]
        paths[element] = [[]] if element.box is loss else found
    return equations


def local_formulas(target: Element) -> list[Equation]:
    """What the local derivatives in `path_equations` stand for."""
    factors = sum(_factors_above(target).values(), [])
    return [Equation([x.symbol], rules=[x.formula]) for x in factors if x.formula]


def _factors_above(target: Element) -> dict[Element, list[Factor]]:
    """For each element from the loss down to the target, the derivatives of its consumers by it."""
    factors, waiting = {}, [target]
    for element in waiting:
        if element not in factors:
            arrows = sorted(element.box.uses, key=lambda arrow: arrow.consumer.node.order)
            found = (x for arrow in arrows for x in _factors(arrow, element))
            factors[element] = list(islice(found, MAX_TERMS + 1))
            waiting += [x.consumer for x in factors[element]]
            if len(waiting) > MAX_LINKS or len(factors[element]) > MAX_TERMS:
                raise TooManyPaths
    return dict(sorted(factors.items(), key=lambda item: -item[0].box.node.order))


def _sum_over_paths(whole: Factor, paths: list[list[Factor]]) -> Equation:
    result = Equation([whole.symbol], [in_numbers(whole.value)])
    if sum(map(len, paths)) > 1:
        result.terms = [Equation([product(*(x.symbol for x in path))]) for path in paths]
        result.symbols.append(total(*(term.symbols[0] for term in result.terms)))
        if whole.consumer.at is None:
            result.numbers = []
        else:
            for term, path in zip(result.terms, paths):
                values = np.array([x.value for x in path])
                term.numbers = [product(*map(in_numbers, values)), in_numbers(values.prod())]
            result.numbers.insert(0, total(*(term.numbers[0] for term in result.terms)))
    return result


def _factors(arrow: Arrow, element: Element) -> Iterator[Factor]:
    found: Iterable[tuple[tuple[int, ...] | None, Array | float, Formula | None]]
    if element.at is None:
        found = [(None, np.nan, None)]  # a whole array has no one number
    elif arrow.is_elementwise:
        found = [(element.at, arrow.local[element.at], _local_formula(arrow, element))]
    else:
        # A rule is linear in g, so its gradient by g says how each number of the consumer depends
        # on the element. That may happen to be 0. On numbered values, only a missing link gives 0.
        def slopes(rule: ApplyRule) -> Array:
            return grad(lambda g: arrow.propagate(g, rule)[element.at])(np.ones(arrow.start.shape))

        actual, numbered = slopes(vjp), slopes(_on_numbered_values)
        found = (
            (at, actual[at], _other_factor(arrow, numbered[at]) or _local_formula(arrow, element))
            for at in map(tuple, np.argwhere((actual != 0) | (numbered != 0)).tolist())
        )
    for at, value, formula in found:
        consumer = Element(arrow.consumer, at)
        symbol = Derivative(consumer.name, element.name, arrow.symbol.mark)
        yield Factor(consumer, symbol, value, formula)


def _local_formula(arrow: Arrow, element: Element) -> Formula | None:
    box = element.box
    if not arrow.is_product:
        return None
    is_whole = box.uses == [arrow] and arrow.consumer is box.record.loss  # it may be p - y
    formula = box.terms[arrow] if is_whole else arrow.rule()
    return _indexed(formula, element.at or ())


def _indexed(formula: Formula, at: Sequence[int | np.integer]) -> Formula:
    """The formula's number at a position, in an array that it is broadcast to."""
    shape = shape_of(formula)
    position = [int(i) % n for i, n in zip(at[len(at) - len(shape) :], shape)]
    return filled(f"{{}}{position}", formula) if np.prod(shape) > 1 else formula


def _on_numbered_values(node: Node, index: int, g: Value) -> Value:
    """A rule, as if each array of n numbers held 1/(n + 1), 2/(n + 1) and so on."""
    if isinstance(node.op, Variadic) or (node.op.kink and not node.op.elementwise):
        return vjp(node, index, g)  # a max is linked to just the number that it picks
    values = (
        np.arange(1, x.size + 1).reshape(x.shape) / (x.size + 1)
        if varies(x) or x.shape
        else x.value
        for x in (node, *node.inputs)
    )
    return node.op.rules[index](g, *values, *node.settings)  # type: ignore[misc]


def _other_factor(arrow: Arrow, numbered: float) -> Formula | None:
    """In `x @ w + b`, a local derivative is one number of the other factor of the product.

    `numbered` is that derivative on numbered values, and so tells which number it is.
    """
    size = arrow.source.value.size
    match [step for step in arrow.path if step[0].op not in (ops.add, ops.transposed)]:
        # A number that is broadcast on its way to the product meets several of the other factor.
        case [(node, index)] if node.op is ops.matmul and node.inputs[index].size == size:
            other = node.inputs[1 - index]
            at = np.unravel_index(round(numbered * (other.size + 1)) - 1, other.shape)
            return _indexed(arrow.record.writer.mention(other), at)
    return None
