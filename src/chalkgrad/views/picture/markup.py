"""Colours, and the parts of Graphviz's HTML-like labels. All text is escaped, so it stays text."""

import ast
import html
import math
import re
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...record.printing import Blackboard, Derivative, aligned

# Blue and orange differ for colour-blind readers too, and nothing rests on hue alone.
INK, GREY, FAINT = "#1b1f24", "#566070", "#9aa3b0"
BLUE, ORANGE, RED, GREEN = "#0b5cad", "#a8400a", "#c4001d", "#11702d"
PALE_BLUE, PALE_ORANGE, YELLOW = "#e6effa", "#fdf0e2", "#fff1b8"

FONT = "DejaVu Sans"
TEXT_SIZE = 12  # Graphviz measures in whole pixels, and this is just 16 of them
LINE_HEIGHT = 16  # points
MAX_SQUARES = 8  # along each side of a heat map
MAX_LINES = 8
MAX_NAME, MAX_LETTERS = 48, 600  # characters in a name, and in one text
PADDING = 5  # points, inside each part of a card
# Characters for private use mark what is lowered and what is bold. page.js knows the first two.
_LOW, _END_LOW, _BOLD, _END_BOLD, _NO_BREAK = _MARKS = "\ue000\ue001\ue002\ue003\xa0"

# Where a line may end, and what each place costs, as a distance from the best length.
# None is inside a name.
_BREAKS = {
    r"\w\((?=\D.{7})": 20,  # before a function's arguments
    r"(?<![-+@⊙·×/✗?✓↳⚠=]) (?!=)": 10,  # at a space, but a sign stays with what follows it
    r" (?=[-+] )": 0,  # between terms
    r"= ": -4,
    r"\], (?=\[)": -12,  # between the rows of a matrix
    r"\. ": -20,  # between sentences
}


class Typesetter(Blackboard):
    """It marks subscripts for `text` and the page to lower, and keeps each name on one line."""

    lowered = _LOW + "{}" + _END_LOW

    def name(self, text: str) -> str:
        if len(text) > MAX_NAME:
            text = f"{text[:20]}…{text[-20:]}"
        return super().name(text).replace(" ", _NO_BREAK)


class RuleTypesetter(Typesetter):
    """Within a `bold` formula it leaves each gradient plain, so that local factors stand out."""

    def __call__(self, x: ast.AST) -> str:
        words = super().__call__(x)
        return _END_BOLD + words + _BOLD if isinstance(x, Derivative) else words


class Cell(NamedTuple):
    """A table cell. Its height, in points, lets neighbouring boxes line up."""

    html: str = ""
    height: int = 0


def bold(words: str) -> str:
    return _BOLD + words + _END_BOLD


def text(words: str, colour: str = INK, wrap: float = 40, size: int = TEXT_SIZE) -> Cell:
    """Centred lines of about `wrap` characters. Parts of `words` may be `bold`."""
    letters = (c if c.isprintable() or c in _MARKS else repr(c)[1:-1] for c in words[:MAX_LETTERS])
    lines = _wrapped("".join(letters), wrap)
    if len(lines) > MAX_LINES:
        lines[MAX_LINES:] = ["…"]
    # A bold run may go on over several lines, and each line needs its own tags.
    body = re.sub(
        f"{_BOLD}([^{_END_BOLD}]*){_END_BOLD}?",
        lambda run: re.sub("(.+)", r"<b>\1</b>", run[1]),
        _escaped("\n".join(lines)),
    )
    body = re.sub(f"{_LOW}([\\w,]+){_END_LOW}", r"<sub>\1</sub>", body)
    return _lines(body.split("\n"), colour, size=size)


def _lines(lines: Iterable[str], colour: str, font: str = FONT, size: int = TEXT_SIZE) -> Cell:
    start = f'<td height="{LINE_HEIGHT}"><font color="{colour}" face="{font}" point-size="{size}">'
    return stack(*(Cell(f"{start}{line}</font></td>", LINE_HEIGHT) for line in lines if line))


def _wrapped(words: str, width: float) -> list[str]:
    """Lines of about one length. They end before an operator, and outside brackets if they can."""
    length = sum(map(str.isprintable, words))
    if length <= width:
        return [words]
    best = len(words) / math.ceil(length / width)
    depths = list(accumulate((c in "([") - (c in ")]") for c in words))
    costs = {
        found.end(): cost + 8 * depths[found.end() - 1] + abs(found.end() - best)
        for pattern, cost in _BREAKS.items()
        for found in re.finditer(pattern, words[:-2])
    }
    costs[0] = 5 * (length - width)  # of no break: a line may be a little long
    end = min(costs, key=costs.__getitem__)
    if end == 0:
        return [words]
    return _wrapped(words[:end].rstrip(" "), width) + _wrapped(words[end:], width)


def _escaped(words: str) -> str:
    return html.escape(words, quote=False).replace("\\", "\\\\").replace("]", "&#93;")


def stack(*cells: Cell, padding: int = 0, **attributes: object) -> Cell:
    """Cells one above another. `attributes` are those of the cell that holds them."""
    if not any(cell.html for cell in cells):
        return Cell()
    settings = "".join(f' {key}="{value}"' for key, value in attributes.items())
    height = sum(cell.height for cell in cells) + 2 * padding
    return Cell(f'<td cellpadding="{padding}"{settings}>{_table(cells)}</td>', height)


def gap(height: int) -> Cell:
    return Cell(f'<td height="{height}"></td>', height)


def label(*cells: Cell) -> str:
    """The label of a node or a graph, with a row for each cell."""
    return f"<{_table(cells)}>"


def _table(cells: Iterable[Cell], settings: str = 'cellspacing="0"') -> str:
    rows = "".join(f"<tr>{cell.html}</tr>" for cell in cells if cell.html)
    return f'<table border="0" cellpadding="0" {settings}>{rows}</table>'


def matrix(value: Array, colour: str, write: Callable[[float], str]) -> Cell:
    """Every number of a small array."""
    rows = [list(map(write, row)) for row in np.atleast_2d(value)]
    lines = (_escaped(f"[{line}]") for line in aligned(rows, str.rjust, " "))
    return _lines(lines, colour, "Courier")


def heat_map(value: Array, colour: str) -> Cell:
    """A square for each number: darker if it is larger, hollow if negative, and white if 0.

    A large array shows evenly spaced entries. Its averages or maxima would hide its zeros.
    """
    grid = value.reshape(-1, value.shape[-1])
    chosen = (np.linspace(0, n - 1, min(n, MAX_SQUARES), dtype=int) for n in grid.shape)
    grid = grid[np.ix_(*chosen)] / (abs(grid).max() or 1)
    side = min(56 // len(grid), 10)

    def square(x: float) -> str:
        # The colour's fourth byte is its opacity. Even the smallest number differs from 0.
        shade = f"{colour}{int(64 + 191 * abs(x) ** 0.7):02x}"
        fill, frame = shade if x > 0 else "white", shade if x else "#dcdfe4"
        look = f'border="{2 if x < 0 else 1}" color="{frame}" bgcolor="{fill}"'
        return f'<td width="{side}" height="{side}" {look}></td>'

    height, width = (n * (side + 1) + 1 for n in grid.shape)
    rows = (Cell("".join(map(square, row))) for row in grid)
    size = f'cellspacing="1" fixedsize="true" width="{width}" height="{height}"'
    return Cell(f"<td>{_table(rows, size)}</td>", height)
