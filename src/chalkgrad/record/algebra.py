"""Moved to the folder symbolic."""

from .symbolic.algebra import ZERO, Sum, added, made_up  # noqa: F401
from .symbolic.axes import Count  # noqa: F401
