"""Moved to the folder symbolic."""

from .symbolic.calculus import Calculus, upstream_of  # noqa: F401
