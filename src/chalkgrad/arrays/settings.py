"""Checks of the numbers that users pass as settings, such as `epochs` or a learning rate."""

from numbers import Real


def whole_number(value: object, what: str, least: int = 1) -> int:
    """Check a setting such as `epochs`, which users also write as 1e6."""
    number = _real(value, f"{what} must be a whole number")
    if not number.is_integer() or number < least:
        raise ValueError(f"{what} must be a whole number, {least} or more, not {value!r}")
    return int(number)


def number_from(low: float, high: float, value: object, what: str) -> float:
    """Check a setting such as a learning rate: at least `low`, and below `high`."""
    number = _real(value, f"{what} must be a number")
    if not low <= number < high:
        raise ValueError(f"{what} must be at least {low} and below {high}, not {value!r}")
    return number


def _real(value: object, requirement: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{requirement}, not {value!r}")
    return float(value)
