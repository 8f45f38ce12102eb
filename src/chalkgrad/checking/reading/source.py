"""A learner's file as text that can be edited and compiled, without ever being written."""

import ast
import copy
import difflib
import json
import linecache
import re
import sys
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import decode_source
from io import BytesIO
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from ...usercode.lines import CELL_STARTS, Line
from .notebook import as_python, cells_of, with_cells, without_magics

Kinds = type[Any] | tuple[type[Any], ...]


@dataclass(frozen=True)
class Source:
    """The lines of a file. An edit gives a new Source, in which each line keeps its number."""

    file: str
    lines: tuple[str, ...]

    @staticmethod
    def of(file: str) -> "Source":
        """The code that Python has for this file. It is empty if there is none."""
        return _shared(file, tuple("".join(linecache.getlines(file)).split("\n")))

    @staticmethod
    def from_text(file: str, text: str) -> "Source":
        """Make `text` the code that Python has for this file, whether or not it exists."""
        linecache.cache[file] = (0, None, _with_ends(text), file)
        return Source.of(file)

    @staticmethod
    def read(path: Path) -> "Source":
        """A script, or the code cells of a notebook one after another."""
        if path.suffix.lower() != ".ipynb":
            cells = [without_magics(decode_source(path.read_bytes()).split("\n"))]
        else:
            cells = [*map(as_python, cells_of(json.loads(path.read_bytes())))]
            CELL_STARTS[str(path)] = [1 + sum(map(len, cells[:n])) for n in range(len(cells))]
        return Source.from_text(str(path), "\n".join(chain(*cells)))

    @property
    def tree(self) -> ast.Module:
        return self.nodes[0]

    @cached_property
    def nodes(self) -> list[Any]:
        """Outermost first. Each knows its `parent`."""
        nodes: list[Any] = [ast.parse(self._runnable(), self.file)]
        numbers = [n for n, line in enumerate(self.lines, 1) for _ in line.split("\n")]
        for node in nodes:
            if isinstance(node, ast.stmt | ast.expr) and node.end_lineno:
                node.lineno, node.end_lineno = (
                    numbers[node.lineno - 1],
                    numbers[node.end_lineno - 1],
                )
            for child in ast.iter_child_nodes(node):
                child.parent = node  # type: ignore[attr-defined]
                nodes.append(child)
        return nodes

    def _runnable(self) -> str:
        """As in Jupyter, a cell that is not valid Python raises its error only when it is run."""
        lines = list(self.lines)
        for start, end in pairwise([*CELL_STARTS.get(self.file, []), len(lines) + 1]):
            cell = slice(start - 1, end - 1)
            try:
                ast.parse("\n" * (start - 1) + "\n".join(lines[cell]), self.file)
            except SyntaxError as error:
                lines[cell] = [f"raise SyntaxError{error.args}"] + [""] * (end - start - 1)
        return "\n".join(lines)

    @cached_property
    def statements(self) -> list[Any]:
        """Outermost first."""
        return parts_of(self.tree, ast.stmt)

    def found(self, line: int, kinds: Kinds) -> list[Any]:
        """The nodes of these kinds that begin on this line."""
        return [node for node in self.nodes if isinstance(node, kinds) and node.lineno == line]

    def _split(self, node: Any) -> list[str]:
        """The text before `node`, its own, and that after it. `ast` counts columns in bytes."""
        rows = [f"{line}\n".encode() for line in self.lines]
        start = sum(map(len, rows[: node.lineno - 1])) + node.col_offset
        end = sum(map(len, rows[: node.end_lineno - 1])) + node.end_col_offset
        data = b"".join(rows)
        return [part.decode() for part in (data[:start], data[start:end], data[end:-1])]

    def text_of(self, node: ast.AST) -> str:
        return self._split(node)[1]

    def around(self, node: ast.AST, whole: ast.AST) -> tuple[str, str]:
        """The text before and after `node`, in a `whole` that it is part of."""
        (before, _, after), (head, _, tail) = self._split(node), self._split(whole)
        return before.removeprefix(head), after.removesuffix(tail)

    def with_text(self, node: ast.expr | ast.stmt, text: str) -> "Source":
        """The same with `text` in the place of `node`. Lines that it does not fill stay, empty."""
        span, lines = slice(node.lineno - 1, node.end_lineno), list(self.lines)
        rows = [line.encode() for line in lines[span]]
        start, end = rows[0][: node.col_offset], rows[-1][node.end_col_offset :]
        filled = (start.decode() + text + end.decode()).split("\n", len(rows) - 1)
        lines[span] = filled + [""] * (len(rows) - len(filled))
        return Source(self.file, tuple(lines))

    def with_part(self, whole: ast.expr, part: ast.expr, text: str) -> "Source":
        """The same with `text` for one part of an expression, which keeps only needed brackets."""
        (before, after), text = self.around(part, whole), tidied(text)
        with suppress(SyntaxError):  # as for `x > 0.T`
            if tidied(before + text + after) == tidied(f"{before}({text}){after}"):
                return self.with_text(part, text)
        return self.with_text(part, f"({text})")

    def with_line_before(self, statement: ast.stmt, text: str) -> "Source":
        """The same with one more statement. It shares its number with the line above."""
        lines, above = list(self.lines), statement.lineno - 2
        lines[above] += f"\n{lines[above + 1][: statement.col_offset]}{text}"
        return Source(self.file, tuple(lines))

    def as_saved(self, line: Line) -> Line:
        """Where a line of this text is in the saved file, from which an edit may have moved it."""
        text, saved = self.lines[line.number - 1], Source.of(self.file).lines
        is_moved = text.strip() != line.text and text in saved
        return Line(self.file, saved.index(text) + 1) if is_moved else line

    def patch(self) -> str:
        """A unified diff from the saved file to this text, which changes no other byte.

        It is for `patch -p0` in the main program's folder. For a file outside that, it is for the
        file's own folder. Bytes that are not UTF-8 are kept by the "surrogateescape" method.
        """
        path, old = Path(self.file), Source.of(self.file).lines
        saved = path.read_bytes() if path.is_file() else "\n".join(old).encode()
        encoding = tokenize.detect_encoding(BytesIO(saved).readline)[0].removesuffix("-sig")
        text = saved.decode(encoding)

        def edited(typed: list[str]) -> list[str]:
            """A line keeps what Python never saw: its ending, a BOM or a `%time`."""
            return [
                line.replace(a, b.replace("\n", "\r\n" if line.endswith("\r\n") else "\n"), 1)
                for line, a, b in zip(typed, old, self.lines)
            ]

        if self.file in CELL_STARTS:
            new = with_cells(text, edited)
        else:
            new = "".join(edited(re.findall(r"[^\r\n]*\r?\n?", text)))
        folder = Path(sys.argv[0]).absolute().parent
        name = path.relative_to(folder).as_posix() if folder in path.parents else path.name
        if " " in name:
            name += "\t"  # by which `patch` knows where a name ends
        before, after = (x.encode(encoding).decode(errors="surrogateescape") for x in (text, new))
        context = 3 if before == text else 0  # to have as few such bytes as possible
        rows = difflib.unified_diff(_with_ends(before), _with_ends(after), name, name, n=context)
        return "".join(x if x[-1] == "\n" else f"{x}\n\\ No newline at end of file\n" for x in rows)


_shared = lru_cache(maxsize=64)(Source)  # so that a file is parsed once


def tree_of(expression: str) -> ast.expr:
    """The tree of an expression, which may run over several lines."""
    return ast.parse(f"({expression}\n)", mode="eval").body


def tidied(expression: str) -> str:
    """Without needless brackets."""
    return ast.unparse(tree_of(expression))


def _with_ends(text: str) -> list[str]:
    """Unlike `splitlines`, this does not split at a form feed, as Python and `patch` do not."""
    return re.findall(r".*\n|.+", text)


def enclosing(node: ast.AST | None, kinds: Kinds) -> Iterator[Any]:
    """The nodes of these kinds that `node` is inside, the nearest first."""
    while node := getattr(node, "parent", None):
        if isinstance(node, kinds):
            yield node


def parts_of(node: ast.AST, kinds: Kinds) -> list[Any]:
    """The nodes of these kinds that are in `node`."""
    return [x for x in ast.walk(node) if isinstance(x, kinds)]


def detached(node: Any) -> Any:
    """A copy of part of a tree, to change. `deepcopy` would copy the parents too."""
    if isinstance(node, list):
        return list(map(detached, node))
    if isinstance(node, ast.AST):
        node = copy.copy(node)
        for name, value in ast.iter_fields(node):
            setattr(node, name, detached(value))
    return node
