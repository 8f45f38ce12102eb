from ..usercode.lines import Line
from .report import Finding, place_of


def finding(kind: str, where: str | None, line: Line | None, message: str) -> Finding:
    """A Finding whose message begins with its line, if it has one."""
    place: tuple = place_of(line) if line else ()
    return Finding(kind, where, [], f"{line or ''}\n{message}".strip(), False, *place)
