"""The edits of a suspect statement that are worth judging in full."""

import ast
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ..comparison.matching import Quantity, Sample, factor_between, multiple_of
from ..comparison.scope import Scope
from ..comparison.suspects import Cause
from ..mistakes import Mistake
from ..reading.source import Source, enclosing, parts_of, tidied, tree_of
from ..reading.syntax import last_name, literals_in, names_read
from .plain import Edit, plain_edits

MAX_EDITS = 6  # of the expressions in one statement
MAX_FOR_PRODUCTS = 1_000  # the numbers in an array, if it is to be tried in an outer product
_SCALINGS = ["{1} * {0}", "{0} / {1}", "2 * {0} / {1}"]
_DERIVATIVES = ["{0} * (1 - {0})", "(1 - {0} ** 2)", "({0} > 0)"]
_ACTIVATION = re.compile("sigmoid|tanh|relu|softmax", re.I)


class Proposal(NamedTuple):
    """An edited file, and the lesson of the edit."""

    source: Source
    mistake: Mistake
    quoted: str = ""  # by the lesson
    cost: int = 1  # the number of characters put in, taken out or replaced


def proposals(scope: Scope) -> Iterator[Proposal]:
    """Another assignment operator, and then the edits that give a true value, the best first."""
    yield from _other_operator(scope)
    source, needed, truth = scope.source, scope.suspect.needed, scope.truth
    values = scope.evaluate(map(source.text_of, parts_of(scope.statement, ast.expr)))
    factors, ranked = scope.variables | _formulas(scope), []
    data = {text for text, (here, there) in values.items() if np.array_equal(here, there)}
    right_choices = set()
    if needed and scope.suspect.cause is Cause.CHOICE:
        right_choices = {x for x in factors if multiple_of(factors[x], needed.sample)}
    wanted = [needed] if needed and needed.kind != "value" else [*truth.gradients.values()]
    for whole in _results_of(scope.statement):
        old, edits = source.text_of(whole), dict[str, Edit]()
        for edit in [*plain_edits(source, whole), *_other_factors(scope, whole, values, factors)]:
            if edit.mistake is not Mistake.PRODUCT or scope.backward.largest <= MAX_FOR_PRODUCTS:
                edits.setdefault(f"({edit.text})".join(source.around(edit.node, whole)), edit)
        for new, after in scope.evaluate(edits, partial(_may_be, wanted)).items():
            edit, promise = edits[new], _promise(scope, values.get(old), after)
            # In a loop, a term is not yet true, as it carries the mistake of an earlier pass.
            if edit.mistake is Mistake.MISSING_PATH:
                promise = max(promise, 2)
            # Where the wrong input was chosen, what is needed is that input and not the result.
            if promise and edit.text in right_choices:
                promise = 4
            # A sum of data is a constant, which the rate would hide.
            sums_data = edit.mistake is Mistake.REDUCTION and source.text_of(edit.node) in data
            if promise and not sums_data and _keeps_constants(scope, edit):
                ranked.append((-promise, _distance(old, new), whole, edit))
    best: dict[Source, Proposal] = {}  # different edits may give the same text
    for _, cost, whole, edit in sorted(ranked, key=lambda x: x[:2])[: 4 * MAX_EDITS]:
        edited = source.with_part(whole, edit.node, edit.text)
        best.setdefault(edited, Proposal(edited, edit.mistake, edit.quoted, cost))
    yield from [*best.values()][:MAX_EDITS]


def _other_operator(scope: Scope) -> Iterator[Proposal]:
    """`+=` for `=`, or if the sign is wrong, the other of `+=` and `-=`."""
    match scope.statement:
        case ast.Assign([target]) if scope.suspect.excess >= 0:
            mistake, operator = Mistake.MISSING_PATH, "+="
        case ast.AugAssign(target, ast.Add() | ast.Sub() as sign) if scope.suspect.excess < 0:
            mistake, operator = Mistake.SIGN, "-=" if isinstance(sign, ast.Add) else "+="
        case _:
            return
    _, rest = scope.source.around(target, scope.statement)
    text = scope.source.text_of(target) + re.sub("[-+]?=", operator, rest, count=1)
    yield Proposal(scope.source.with_text(scope.statement, text), mistake)


def _distance(old: str, new: str) -> int:
    old, new = tidied(old), tidied(new)
    kept = sum(x.size for x in SequenceMatcher(None, old, new).get_matching_blocks())
    return max(len(old), len(new)) - kept


def _results_of(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions in a statement that could each be a gradient, or a term of one."""
    match node:
        case ast.Tuple(parts) | ast.Dict(_, parts) | ast.Expr(ast.Call(_, parts)):
            yield from (x for part in parts for x in _results_of(part))
        case ast.Assign(value=value) | ast.AugAssign(value=value) | ast.Return(value) if value:
            yield from _results_of(value)
        case ast.expr():
            yield node
            for x in parts_of(node, ast.BinOp):
                terms = x.left, x.right
                if isinstance(x.op, ast.Add | ast.Sub) and ast.Constant not in map(type, terms):
                    yield from terms


def _other_factors(
    scope: Scope, whole: ast.expr, values: dict[str, Sample], factors: dict[str, Sample]
) -> Iterator[Edit]:
    """Another variable or factor, a term or a constant more, and the chain rule's own formula."""
    text_of, (formula, _) = scope.source.text_of, scope.formula
    function = next(enclosing(whole, ast.FunctionDef), scope.source.tree)
    unused = sorted(_unused_in(function) | _unused_in(whole))
    for node in parts_of(whole, ast.expr):
        old = text_of(node)
        for new in unused:
            yield Edit(Mistake.MISSING_FACTOR, node, f"({old}) * {new}", new)
            if old in values or node is whole:
                yield Edit(Mistake.MISSING_PATH, node, f"({old}) + {new}")
        if old not in values:  # as inside a comprehension
            continue
        shape = values[old][0].shape
        yield Edit(Mistake.WRONG_FACTOR, node, f"({old}) ** 2", f"{old} ** 2")
        for new, (numbers, _) in factors.items():
            if numbers.ndim == len(shape):
                yield Edit(Mistake.WRONG_FACTOR, node, new, new)
            if (numbers.shape in (shape, ()) or not shape) and not isinstance(node, ast.Constant):
                for factor in (new, f"(1 - {new})"):
                    yield Edit(Mistake.MISSING_FACTOR, node, f"({old}) * {factor}", factor)
        yield Edit(Mistake.WRONG_FORMULA, node, formula, formula)
    for constant, form in product(["2", *scope.constants], _SCALINGS):
        yield Edit(Mistake.SCALE, whole, form.format(f"({text_of(whole)})", constant))


def _unused_in(code: ast.AST) -> set[str]:
    """The variables that a function or a comprehension sets, and never reads."""
    return {x.id for x in parts_of(code, ast.Name)} - names_read(code) - {"_"}


def _formulas(scope: Scope) -> dict[str, Sample]:
    """The usual formulas of a variable, where they give a true value or derivative.

    So `(out > 0)` is never offered for a factor that only happens to be 1.
    """
    called, truth = (x.func for x in parts_of(scope.source.tree, ast.Call)), scope.truth
    calls = {ast.unparse(x) + "({})" for x in called if _ACTIVATION.search(last_name(x))}
    texts = [form.format(x) for x in scope.variables for form in _DERIVATIVES + sorted(calls)]
    found = scope.evaluate(texts, partial(_may_be, truth.quantities))
    return {x: sample for x, sample in found.items() if truth.matches(sample)}


def _may_be(quantities: list[Quantity], numbers: Array) -> bool:
    """A quick test, at one point. A small array may be a piece of a true one."""
    is_small = 0 < numbers.size <= 1_000
    return is_small or any(factor_between(numbers, x.sample[0]) for x in quantities)


def _promise(scope: Scope, before: Sample | None, after: Sample) -> int:
    """3 if the new value is what is needed, 2 for a part of that, 1 for a new gradient, or 0."""
    needed, excess = scope.suspect.needed, scope.suspect.excess
    change = multiple_of(after, before) if before else 0
    if excess:
        return 3 if np.isclose(change * excess, 1, 1e-3) else 0
    if before and change and after[0].shape == before[0].shape:
        return 0
    if needed and multiple_of(after, needed.sample):
        return 3
    found = [x.node for x in scope.truth.matches(after) if x.is_gradient]
    if needed and any(needed.node in (x, *x.inputs) for x in found):  # a term, or one entry
        return 2
    earlier = (x for x in scope.backward.outputs if x.node.order < scope.suspect.value.node.order)
    held = {x.node for value in earlier for x in value.gradients}
    return 1 if found and not change and held.isdisjoint(found) else 0


def _keeps_constants(scope: Scope, edit: Edit) -> bool:
    """The learner meant each rate, penalty or 1/n. A new one would change an update's rate."""

    def constants_in(tree: ast.AST) -> set[object]:
        fractions = {x for x in literals_in(tree) if isinstance(x, float) and 0 < x < 1}
        return fractions | {*map(ast.unparse, parts_of(tree, ast.expr))} & scope.constants.keys()

    if scope.suspect.excess:
        return True
    before, after = constants_in(edit.node), constants_in(tree_of(edit.text))
    return before == after if scope.backward.claim.is_update else before <= after
