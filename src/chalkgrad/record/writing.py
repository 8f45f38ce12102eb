"""Moved to the folder symbolic."""

from .symbolic.writing import formula_of  # noqa: F401
