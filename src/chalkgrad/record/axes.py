"""Moved to the folder symbolic."""

from .symbolic.axes import Axes, only_adds_or_drops_axes  # noqa: F401
