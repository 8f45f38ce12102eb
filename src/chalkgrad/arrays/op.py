"""The engine's Op, made callable, and with the facts that formulas and generated code need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import arrays
from ..engine import op
from .node import Node

# Takes `g`, the result and the operation's arguments, and returns one input's contribution.
Rule = Callable[..., Any]

PRIMITIVES: dict[str, Op] = {}  # chalkgrad's own operations, by name


@dataclass(eq=False, repr=False)
class Op(op.Op):
    """A differentiable operation: a forward function, and a rule for each of its inputs.

    A rule is plain NumPy, so it can be run on Tensors like any other code. Differentiating that
    run gives second derivatives. For the run to hold at other points too, a rule must choose
    between numbers with `np.where`, and not with `if x > 0`. An `if` on a shape is fine.

    Args:
        name: What messages call the operation.
        forward: Computes the result from the inputs' values. Any arguments after the inputs are
            *settings*, such as an axis.
        rules: For each input, a function `(g, out, *arguments)` that returns its gradient
            contribution, given the result `out` and its gradient `g`. None sends no gradient.
        code: Its NumPy spelling, with `{}` for each argument, such as `"np.cbrt({})"`.
        elementwise: Whether each number of the result depends only on the numbers at the same
            position in the inputs.
        moves: Whether it only rearranges numbers, as a transpose does.
        activation: Whether it is an activation function.
        kink: What the rules give where the derivative is undefined, as it is for abs at 0.
        is_built_in: Whether it is one of chalkgrad's own. See `primitive`.

    Example:
        >>> import chalkgrad as cg
        >>> cube = cg.Op("cube", lambda x: x**3, rules=[lambda g, out, x: g * 3 * x**2])
        >>> x = cg.Parameter(2.0)
        >>> cube(x).backward()
        >>> print(x.grad)
        12.0
    """

    forward: Callable[..., Any]
    rules: Sequence[Rule | None]
    _: KW_ONLY  # the rest only describes the operation, and changes no gradient
    code: str | None = None
    elementwise: bool = False
    moves: bool = False
    activation: bool = False
    kink: str = ""
    is_built_in: bool = False

    node_class = Node

    if TYPE_CHECKING:

        def apply(self, inputs: Sequence[Node], settings: tuple = ()) -> Node: ...  # type: ignore[override]

    def __call__(self, *arguments: object) -> Any:
        """Apply it as in `cg.exp(x)`. Tensors give a Tensor, and plain data gives an array."""
        settings = arguments[self.arity :]  # `arity` is the number of inputs
        if settings and isinstance(self.forward, np.ufunc):  # NumPy would write into the extra one
            raise TypeError(f"{self.name} got too many arguments: it takes {self.arity}.")
        return arrays.Tensor.compute(self, arguments[: self.arity], settings)

    def __post_init__(self) -> None:
        if self.is_built_in:
            PRIMITIVES[self.name] = self
        else:
            arrays.ops.guard(self)
        self.arity = len(self.rules)

    @classmethod
    def primitive(cls, name: str, forward: Callable, *rules: Rule | None, **traits: Any) -> Self:
        """One of chalkgrad's own operations, which is trusted not to write to its arguments."""
        return cls(name, forward, rules, is_built_in=True, **traits)

    def __repr__(self) -> str:
        return f"<operation {self.name}>"

    def __deepcopy__(self, memo: dict) -> Op:
        return self

    def __reduce__(self) -> tuple:
        if not self.is_built_in:
            raise TypeError(f"a graph through {self.name} cannot be pickled. Pickle t.detach().")
        return _primitive_named, (self.name,)


def _primitive_named(name: str) -> Op:
    return PRIMITIVES[name]
