"""Moved to the folder symbolic."""

from .symbolic.calculus import Calculus as ClosedForm  # noqa: F401
from .symbolic.cross_entropy import Shortcut, meant_graph, shortcut_at  # noqa: F401
