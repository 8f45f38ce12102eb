"""Formulas and numbers as text: `text` is close to NumPy, and `blackboard` to a lecture."""

import ast
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import Array, Shape
from ..nn.naming import GREEK, displayed
from .formula import Formula, has_minus, shape_of, sized, symbols_in

Notation = Literal["partial", "d"]
BLANK = "______"
_COMPARE, _SUM, _PRODUCT, _MINUS, _POWER, _ATOM = range(6)  # how tightly each kind binds
_SIGNS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "·",
    ast.Div: "/",
    ast.Mod: "%",
    ast.MatMult: "@",
    ast.FloorDiv: "//",
    ast.Eq: "==",
    ast.NotEq: "≠",
    ast.Gt: ">",
    ast.GtE: "≥",
    ast.Lt: "<",
    ast.LtE: "≤",
}
_ASCII = GREEK | {
    "∂": "d",
    "·": "*",
    "×": "x",
    "⊙": "*",
    "≥": ">=",
    "≤": "<=",
    "≠": "!=",
    "←": "<-",
    "→": "->",
    "Σ": "sum",
    "²": "^2",
    "³": "^3",
    "ᵀ": ".T",
    "\u0302": "_hat",
    "✓": "ok",
    "✗": "X ",
    "√": "sqrt",
    "≈": "~",
    "−": "-",
    "∞": "inf",
    "′": "'",
}


@dataclass(eq=False)
class Derivative(ast.expr):
    """∂of/∂by. A `mark`, such as "via h", tells one part of it from the others.

    A whole gradient also has a `short` form, which is the W of dW. A local derivative has none.
    """

    of: str = ""
    by: str = ""
    mark: str = ""
    shape: Shape = ()
    short: str = ""
    is_always_short: bool = False  # as a layer's dout is

    @property
    def id(self) -> str:
        return f"∂{self.of}/∂{self.by}"


class Words(ast.Constant):
    """Plain words where a formula could stand. `Words(BLANK)` is a place for an answer."""


def in_numbers(value: Array | float) -> Formula:
    """A number or an array as part of a formula."""
    if np.size(value) == 1 and value < 0:
        return ast.UnaryOp(ast.USub(), in_numbers(-value))
    return sized(ast.Constant(np.asarray(value)), np.shape(value))  # type: ignore[arg-type]


def digits(x: float | Array, count: int = 4) -> str:
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{float(x) + 0.0:.{count}g}")


def size_of(shape: Shape) -> str:
    return "×".join(map(str, shape))


def is_small(array: Array) -> bool:
    """Whether all of its numbers can be shown."""
    return 0 < array.size <= 30 and array.ndim <= 2 and max(array.shape, default=1) <= 8


def listed(words: list[str], most: int = 6) -> str:
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def require(option: str, value: object, *choices: object) -> None:
    """Refuse a setting that is none of the choices."""
    if value not in choices:
        raise ValueError(f"{option} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def aligned(
    rows: Sequence[Sequence[str]], pad: Callable[[str, int], str] = str.ljust, gap: str = "  "
) -> list[str]:
    """The lines of a table. `pad` fills each entry out to the width of its column."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [gap.join(map(pad, row, widths)).rstrip() for row in rows]


def for_console(text: str) -> str:
    """Text for a stream that may have no ∂, such as a Windows console or a redirected one."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"

    def spelled(letter: str) -> str:
        if letter.encode(encoding, "ignore"):
            return letter
        parts = letter if letter in _ASCII else unicodedata.normalize("NFKD", letter)
        return "".join(map(_ASCII.get, parts, parts)).encode("ascii", "backslashreplace").decode()

    return "".join(map(spelled, text))


def _rank(x: Formula) -> int:
    match x:
        case ast.Compare() | ast.Call(ast.Name("written")):
            return _COMPARE
        case ast.BinOp(_, ast.Add() | ast.Sub()):
            return _SUM
        case Derivative() | ast.Attribute(_, "T" | "mT") | ast.BinOp(_, ast.Pow()):
            return _POWER
    return {ast.BinOp: _PRODUCT, ast.UnaryOp: _MINUS}.get(type(x), _ATOM)


def _is_numpy(x: Formula) -> bool:
    """Whether it is np, or a part of it such as np.linalg."""
    return _is_numpy(x.value) if isinstance(x, ast.Attribute) else getattr(x, "id", "") == "np"


def _is_matrix_product(x: Formula) -> bool:
    return isinstance(x, ast.BinOp) and isinstance(x.op, ast.MatMult) and not has_minus(x)


def _is_array(x: ast.AST) -> bool:
    if hasattr(x, "shape"):
        return math.prod(x.shape) > 1
    return any(map(_is_array, ast.iter_child_nodes(x)))


@dataclass
class Text:
    """Call it on a formula to print that. Subclasses change how single parts look."""

    digits: int = 4
    notation: Notation = "partial"
    elementwise, comma, derivative, transposed = "·", ", ", "∂{}/∂{}", "{}.{}"
    differential = "d"

    def __call__(self, x: ast.AST) -> str:
        match x:
            case Derivative(of, by, mark, _, short):
                mark = self.words(mark and f" {mark}")
                if self._is_short(x):
                    return self.differential + self.name(short) + mark
                return self.derivative.format(self.name(of), self.name(by)) + mark
            case Words(str(words)):
                return self.words(words)
            case ast.Name(name):
                return self.name(name)
            case ast.Constant(np.ndarray() as value):
                return self.number(value.item()) if value.size == 1 else self.array(value)
            case ast.Constant(float(value)):
                return self.constant(value)
            case ast.BinOp(left, ast.Pow(), right):
                return self.power(self.inside(left), right)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self.binary(left, _SIGNS[type(op)], right, _rank(x))
            case ast.UnaryOp(ast.USub(), operand):
                return "-" + self.inside(operand, _POWER)
            case ast.Attribute(value, "T" | "mT" as attribute):
                return self.transposed.format(self.inside(value), attribute)
            case ast.Call(ast.Name("scatter"), [values, place, _]):
                return self.bracketed(self(values) + self.words(" at ") + self(place))
            case ast.Call(ast.Name("written"), [array, *writes]):
                return self.inside(array) + self.words(" with ") + self.commas(writes)
            case ast.Tuple([ast.Subscript(ast.Attribute(_, "s_")) as place, value]):
                return self(place) + self.sign("←") + self(value)
            case ast.Subscript(ast.Call(ast.Attribute(_, "eye"), [_], []), labels) if (
                not isinstance(labels, ast.Slice | ast.Tuple)
            ):
                return self.words("one_hot") + self.bracketed(self(labels))
            case ast.Call(function, arguments, keywords):
                called = (
                    self.words(function.id) if isinstance(function, ast.Name) else self(function)
                )
                return called + self.bracketed(self.commas([*arguments, *keywords]))
            case ast.Attribute(value, attribute) if _is_numpy(value):
                return self.words(attribute.removeprefix("s_"))
            case ast.Attribute(value, attribute):
                return self.inside(value) + self.words(f".{attribute}")
            case ast.Subscript(value, key):
                return f"{self.inside(value)}[{self.commas(getattr(key, 'elts', [key]))}]"
            case ast.Tuple(items) if any(map(symbols_in, items)):
                return self.bracketed(self.commas(items))
            case ast.Slice(start, stop, None):
                return ":".join(self(end) if end else "" for end in (start, stop))
            case ast.List(items):
                return f"[{self.commas(items)}]"
        return self.words(ast.unparse(x))

    def inside(self, x: Formula, rank: int = _ATOM) -> str:
        """`x`, in brackets unless it binds at least as tightly as `rank`."""
        is_one_word = isinstance(x, Derivative) and self._is_short(x) and not x.mark
        return self(x) if is_one_word or _rank(x) >= rank else self.bracketed(self(x))

    def _is_short(self, x: Derivative) -> bool:
        return x.is_always_short or (bool(x.short) and self.notation == "d")

    def commas(self, items: Sequence[ast.AST]) -> str:
        if len(items) > 6:
            items = [*items[:2], Words("..."), items[-1]]
        return self.comma.join(map(self, items))

    def binary(self, left: Formula, sign: str, right: Formula, rank: int) -> str:
        # Python reads a * b @ c and a / b * c from the left. A person should not have to know that.
        before = _SIGNS.get(type(getattr(left, "op", None)), "")
        is_mixed = _rank(left) == rank == _PRODUCT and before != sign and before + sign != "·/"
        right_rank = _POWER if rank and _rank(right) == _MINUS else rank + 1
        # A single number can be applied before a matrix product or after it.
        if before == "@" or (before == "·" and _is_matrix_product(getattr(left, "right", left))):
            is_mixed = rank == _PRODUCT and before + sign != "@@" and _is_array(right)
        if sign == "·" and _is_matrix_product(right) and not _is_array(left) and before != "/":
            right_rank = rank
        if sign == "·" and _is_array(left) and _is_array(right):
            sign = self.elementwise
        after = self.inside(right, right_rank)
        return self.inside(left, rank + (is_mixed or rank == _COMPARE)) + self.sign(sign) + after

    def sign(self, sign: str) -> str:
        return sign if sign in "·/" else f" {sign} "

    def words(self, text: str) -> str:
        return text

    name = words

    def bracketed(self, inner: str) -> str:
        return f"({inner})"

    def number(self, value: float, count: int = 0) -> str:
        return digits(value, count or self.digits)

    def constant(self, value: float) -> str:
        """As it was typed, and never rounded to look like a simpler one: 1 + 1e-8 is not 1."""
        is_short, looks_simple = len(digits(value, 15)) < 10, digits(value) == digits(value, 2)
        return self.number(value, 15) if is_short or looks_simple else self.number(value)

    def power(self, base: str, exponent: Formula) -> str:
        raised = self.inside(exponent)
        return base + {"2": "²", "3": "³"}.get(raised, f"^{raised}")

    def array(self, value: Array) -> str:
        if not is_small(value):
            return self.words(f"({size_of(value.shape)} numbers)")
        return f"[{self.comma.join(map(self.array if value.ndim > 1 else self.number, value))}]"


class Blackboard(Text):
    """With ⊙ for an elementwise product, Σ for a sum, σ for the sigmoid, and Ŷ for Y_hat."""

    elementwise, transposed, sigma, lowered = "⊙", "{}ᵀ", "Σ", "_{}"

    def __call__(self, x: ast.AST) -> str:
        match x:
            case ast.Call(ast.Name("sigmoid"), [z]):
                return self.name("σ") + self.bracketed(self(z))
            case ast.Call(ast.Attribute(_, "sqrt"), [inside]):
                return self.root(inside)
            case ast.Attribute(ast.Name("np"), "pi"):
                return self.name("π")
            case ast.Attribute(value, "T") if shape_of(value)[2:]:  # ᵀ swaps just two axes
                return self.words("transpose") + self.bracketed(self(value))
            case ast.Call(ast.Attribute(_, "sum" | "mean" | "max" as kind), [terms], keywords):
                if (over := _axes_in_words(keywords, len(shape_of(terms)))) is not None:
                    start = self.sigma if kind == "sum" else self.words(kind)
                    start += over and self.lowered.format(self.words(over))
                    return start + self.bracketed(self(terms))
        return super().__call__(x)

    def root(self, x: Formula) -> str:
        return "√" + self.inside(x)

    def power(self, base: str, exponent: Formula) -> str:
        return super().power(self.bracketed(base) if base.startswith("√") else base, exponent)

    def sign(self, sign: str) -> str:
        return f" {sign} "

    def name(self, text: str) -> str:
        return displayed(text)


def _axes_in_words(keywords: list[ast.keyword], ndim: int) -> str | None:
    """What a sum runs over. A sum over the rows of a matrix, which is axis 0, leaves one row.

    None if the sums do not line up with what they came from, as a reader would take them to.
    """
    given = {x.arg: ast.literal_eval(x.value) for x in keywords if ndim > 1}
    axes = [n % ndim for n in np.ravel(given.get("axis", []))]
    words = {"": "", str(ndim - 2): "rows", str(ndim - 1): "columns"}
    over = ",".join(map(str, axes))
    return (
        words.get(over, f"axis{over}")
        if "keepdims" in given or axes == [*range(len(axes))]
        else None
    )


text, blackboard = Text(), Blackboard()
