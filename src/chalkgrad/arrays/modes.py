"""What the engine is doing right now. Each thread and asyncio task has its own answer."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from .node import Node

# Operations on values that need a gradient are added to the computation graph.
recording = ContextVar("recording", default=True)

# The graph will be written out as a formula or a program, so it must hold every operation,
# and no number may leave it for Python to branch on.
symbolic = ContextVar("symbolic", default=False)

# The running code will itself be differentiated, so a `grad` inside it must leave a graph.
nested = ContextVar("nested", default=False)

# Plain NumPy code is being run on Tensors (see tracing/). This holds the function that converts
# each array that NumPy makes along the way.
tracing: ContextVar[Callable[[Any], object] | None] = ContextVar("tracing", default=None)

# The tracer's test for whether a float is wanted only to be printed, as in `"%.3f" % loss`.
is_printing: ContextVar[Callable[[], bool]] = ContextVar("is_printing", default=bool)

# The tracer's listener for each Tensor that is turned into text or rounded, as a printed loss is.
on_showing: ContextVar[Callable[[Any], object]] = ContextVar("on_showing", default=id)

# The playground's listener for each call of `Tensor.backward`. It gets the loss's node.
on_backward: ContextVar[Callable[[Node], object]] = ContextVar("on_backward", default=id)


class FrozenValueError(ValueError):
    """Generated code would keep the current value of something that changes."""


@contextmanager
def switched(mode: ContextVar[Any], on: object = True) -> Iterator[None]:
    """A context in which one of the modes above has the value `on`."""
    token = mode.set(on)
    try:
        yield
    finally:
        mode.reset(token)


def adopted(result: object) -> Any:
    """A plain result, converted to the form that traced code needs, if any is running."""
    adopt = tracing.get()
    return result if adopt is None else adopt(result)


def no_grad() -> AbstractContextManager[None]:
    """A context in which no computation graph is built. It affects only this thread or task.

    Example:
        >>> import chalkgrad as cg
        >>> w = cg.Parameter(2.0)
        >>> with cg.no_grad():
        ...     print((w * 3).requires_grad)
        False
    """
    return switched(recording, False)
