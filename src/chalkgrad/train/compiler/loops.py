"""Loops with fixed bounds and fixed strides, as Python text that numba compiles well.

Each operation adds one assignment. Assignments share a loop wherever that cannot change a result,
and a value that is used only inside its loop is kept in a variable and never reaches memory.
"""

import math
import textwrap
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Shape

Places = np.ndarray  # positions in the workspace `w`

NESTS_PER_FUNCTION = 16
MIN_PRODUCT_FOR_BLAS = 250_000  # multiplications
TILE_ROWS, TILE_COLUMNS = 4, 16


class Access(NamedTuple):
    """How a loop reads or writes one array."""

    text: str  # such as w[36 + 4 * i0 + 1 * i1]
    low: int
    high: int
    is_one_to_one: bool = False  # each pass of the loop has its own place, and none is left out


class Nest(NamedTuple):
    """Assignments under the same `for` lines."""

    lengths: Shape
    lines: list[tuple[str, Sequence[Access]]]  # each pattern's accesses, with the target first
    reads: set[Access]
    writes: set[Access]

    def clashes(self, accesses: Sequence[Access]) -> list[tuple[Access, Access]]:
        """The pairs of accesses whose order matters, because they overlap and one is a write."""
        pairs = *product(accesses[:1], self.reads), *product(accesses, self.writes)
        return [(new, old) for new, old in pairs if new.low <= old.high and old.low <= new.high]

    def text(self, uses: np.ndarray) -> str:
        """`uses` counts, for each place, the accesses to it in all the loops."""
        local = {x for x in self.writes if x.is_one_to_one and uses[x.low : x.high + 1].max() == 1}
        # Single numbers are read before the loop, or the compiler will not dare to use vectors.
        hoisted = {x for x in self.reads - self.writes if self.lengths and x.low == x.high}
        variables = {x: f"t{x.low}" for x in local | hoisted}
        text = "\n".join(
            pattern.format(*(variables.get(x, x.text) for x in accesses))
            for pattern, accesses in self.lines
        )
        for axis, length in reversed(list(enumerate(self.lengths))):
            text = f"for i{axis} in range({length}):\n{indented(1, text)}"
        return indented(1, *(f"{variables[x]} = {x.text}" for x in hoisted), text)


class Program:
    """Collects loops, and the memory that they work in."""

    def __init__(self) -> None:
        self.nests: list[Nest] = []
        self.functions: list[str] = []
        self.size = 0
        self.blocks: list[Array] = []  # the workspace's numbers at the start
        self.literals: dict[int, str] = {}  # the places of single constants, and their text
        self.table: list[int] = []  # places with no regular stride, as the array `table`

    def reserve(self, shape: Shape, value: Array | float = 0.0) -> Places:
        self.blocks.append(np.broadcast_to(value, shape))
        start, self.size = self.size, self.size + math.prod(shape)
        return np.arange(start, self.size).reshape(shape)

    def constant(self, value: Array) -> Places:
        if value.size == 1:
            self.literals[self.size] = literal(value.item())
        return self.reserve(value.shape, value)

    def loop(self, target: Places, formula: str, *operands: Places) -> Places:
        """Assign `formula` to `target`, number by number. Each {} in it reads from one operand."""
        arrays = [x.squeeze() for x in np.broadcast_arrays(target, *operands)]
        if arrays[0].size:
            self._add(arrays[0].shape, f"{{}} = {formula}", *map(self._access, arrays))
        return target

    def copy(self, places: Places) -> Places:
        return self.loop(self.reserve(places.shape), "{}", places)

    def product(self, target: Places, a: Places, b: Places) -> None:
        """`target = a @ b`, for matrices: in tiles while they fit the cache, and then by BLAS."""
        is_large = a.size * b.shape[1] >= MIN_PRODUCT_FOR_BLAS or b.shape[1] == 1
        a = a if _order(a) else self.copy(a)
        b = b if _order(b) == "c" or is_large and _order(b) else self.copy(b)
        accesses = [Access(_as_matrix(x), x.min(), x.max()) for x in (target, a, b)]
        self._add((), "np.dot({1}, {2}, {0})" if is_large else _tiles(target, a, b), *accesses)

    def _add(self, lengths: Shape, pattern: str, *accesses: Access) -> None:
        """Put a line, whose first access is its target, in a loop."""
        nest = self._nest_for(lengths, accesses)
        nest.lines.append((pattern, accesses))
        nest.writes.add(accesses[0])
        nest.reads.update(accesses[1:])

    def _nest_for(self, lengths: Shape, accesses: Sequence[Access]) -> Nest:
        """The latest loop that the line can join without changing what any line reads."""
        for nest in reversed(self.nests):
            clashes = nest.clashes(accesses)
            if nest.lengths == lengths and all(a == b and a.is_one_to_one for a, b in clashes):
                return nest
            if clashes:
                break
        self.nests.append(nest := Nest(lengths, [], set(), set()))
        return nest

    def _access(self, places: Places) -> Access:
        """Places with no regular stride are listed in the table, and read through that."""
        low, high = places.min(), places.max()
        if low == high and low in self.literals:
            return Access(self.literals[low], low, high)
        if index := _index(places):
            is_one_to_one = index.count("i") == places.ndim and high - low + 1 == places.size
            return Access(f"w[{index}]", low, high, is_one_to_one)
        rows = len(self.table) + np.arange(places.size).reshape(places.shape)
        self.table += places.ravel().tolist()
        return Access(f"w[table[{_index(rows)}]]", low, high)

    def take_calls(self, first_temporary: int) -> Iterator[str]:
        """Put the loops so far into functions, and give the lines that call those.

        numba's time to compile a function grows faster than its length, so each has few loops.
        No other code reads the places from `first_temporary` on.
        """
        uses = np.zeros(self.size)
        uses[:first_temporary] = 1
        for nest in self.nests:
            for x in nest.reads | nest.writes:
                uses[x.low : x.high + 1] += 1
        while self.nests:
            part, self.nests = self.nests[:NESTS_PER_FUNCTION], self.nests[NESTS_PER_FUNCTION:]
            call = f"part{len(self.functions)}(w, memory, table)"
            self.functions += [f"@inner\ndef {call}:", *(nest.text(uses) for nest in part)]
            yield call


def literal(number: float) -> str:
    return f"({float(number)})".replace("inf", "np.inf").replace("nan", "np.nan")


def indented(levels: int, *lines: str) -> str:
    return textwrap.indent("\n".join(lines), " " * (4 * levels))


def _as_matrix(places: Places) -> str:
    """A view of the workspace for BLAS: a `carray` by rows, or an `farray` by columns."""
    start = f"at_address(memory.ctypes.data + {8 * places.min()})"
    return f"{_order(places)}array({start}, {places.shape})"


def _tiles(target: Places, a: Places, b: Places) -> str:
    """All the tiles have one size, so the last of a row or a column may overlap its neighbour."""
    (rows, inner), columns = a.shape, b.shape[1]
    height = min(TILE_ROWS, rows)
    width = min(TILE_COLUMNS, 2 ** int(math.log2(columns)))  # the length of a vector register
    a_row, a_step = (inner, 1) if _order(a) == "c" else (1, rows)
    return f"""for top in range(0, {rows}, {height}):
    for left in range(0, {columns}, {width}):
        i, j = min(top, {rows - height}), min(left, {columns - width})
        tile(w, {target.min()} + {columns} * i + j, {a.min()} + {a_row} * i, {b.min()} + j,
             '{height} {width} {inner} {columns} {a_row} {a_step}')"""


def _index(places: Places) -> str | None:
    """Regular places in terms of the loop variables, as in 36 + 4 * i0 + 1 * i1."""
    text = str(places.flat[0])
    for axis in range(places.ndim):
        steps = np.diff(places, axis=axis)
        if np.ptp(steps):
            return None
        if steps.any():
            text += f" + {steps.min()} * i{axis}"
    return text


def _order(places: Places) -> str | None:
    """Whether the places are one unbroken run by rows ("c") or by columns ("f")."""
    return next((x for x in "cf" if (np.diff(places.ravel(x)) == 1).all()), None)  # type: ignore[arg-type]
