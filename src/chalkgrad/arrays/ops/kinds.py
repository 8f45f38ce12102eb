"""Two special kinds of operation: those on a list of inputs, and those that users write."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import CO_VARARGS
from types import FunctionType
from typing import Any

from ..node import Node
from ..op import Op, Rule
from ..tensor import Tensor
from ..values import Array, Value, numbers_in


class Variadic(Op):
    """An operation on a list of any length, such as `stack`. Its one rule first takes an index."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rules = _RuleForEach(self.rules[0])  # type: ignore[arg-type, assignment]

    def __call__(self, parts: Sequence[object], *settings: object) -> Any:  # type: ignore[override]
        return Tensor.compute(self, parts, settings)

    def apply(self, inputs: Sequence[Node], settings: tuple = ()) -> Node:  # type: ignore[override]
        edges = [index for index, x in enumerate(inputs) if x.needs_gradient]
        arguments = ([x.value for x in inputs], *settings)
        return Node(self.forward(*arguments), self, inputs, arguments, edges, bool(edges))


@dataclass
class _RuleForEach:
    rule: Rule

    def __getitem__(self, index: int) -> Rule:
        return partial(self.rule, index)


def guard(op: Op) -> None:
    """Check a user's operation, and make its functions run on copies.

    Nodes share arrays, so a rule that wrote `g *= 2` would otherwise change other gradients.
    """
    if callable(op.rules) or not op.rules:
        raise TypeError(f"{op.name} needs a list with one rule per input: rules=[rule]")
    for code in (rule.__code__ for rule in op.rules if isinstance(rule, FunctionType)):
        if code.co_argcount < 2 + len(op.rules) and not code.co_flags & CO_VARARGS:
            raise TypeError(f"each rule of {op.name} takes g, out, and then every input")
    op.forward = _on_copies(op.forward, f"the result of {op.name}")
    op.rules = [rule and _on_copies(rule, f"the result of {op.name}'s rule") for rule in op.rules]
    # A setting, such as an array of labels, may be written to before the backward pass.
    op.apply = lambda inputs, settings=(): Op.apply(op, inputs, _copies(settings))  # type: ignore[method-assign]


def _copies(arguments: tuple) -> tuple:
    return tuple(x.copy() if isinstance(x, Array | Tensor | list) else x for x in arguments)


def _on_copies(function: Callable[..., Value], what: str) -> Callable[..., Value]:
    def guarded(*arguments: object) -> Value:
        result = function(*_copies(arguments))
        keeps_graph = isinstance(result, Tensor) and any(isinstance(x, Tensor) for x in arguments)
        return result if keeps_graph else numbers_in(result, what)

    return guarded
