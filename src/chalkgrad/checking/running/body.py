"""The body of a running loop, as a function that can run one pass again."""

import ast
import inspect
from collections.abc import Mapping
from functools import lru_cache
from types import CellType, CodeType, FrameType, FunctionType

from ...usercode.lines import Line
from ...usercode.reach import Place, Snapshot, names_in
from ..reading.source import Source, detached, enclosing, parts_of
from ..reading.syntax import LOOPS
from .reporting import Reporting, parsed


class Body:
    """One pass of a loop, as a function with the variables of the frame that is running it.

    The function shares that frame's globals. For the frame's own variables it has cells, as an
    inner function would.

    Attributes:
        turn: The statement of the loop at which the pass begins. It wraps around to the first.
    """

    turn = 0

    def __init__(self, line: Line, frame: FrameType) -> None:
        self.line, self.globals, code = line, frame.f_globals, frame.f_code
        self.source = Source.of(line.file)
        [self.loop] = self.source.found(line.number, LOOPS)
        self.cells: dict[str, CellType] = {}
        if code.co_flags & inspect.CO_OPTIMIZED:  # it is a function, with variables of its own
            shared = (*code.co_cellvars, *code.co_freevars)
            self.cells = {name: CellType() for name in code.co_varnames + shared}
            if shared:
                self._share_cells(shared, dict(frame.f_locals))
            self.catch_up(frame)
        self.function = self.function_of(*self.loop.body)

    def _share_cells(self, shared: tuple[str, ...], values: dict[str, object]) -> None:
        """Take the cells of inner functions, so that those see the variables change."""
        for function in Snapshot(values).functions:
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
                if name in shared and name in values and cell.cell_contents is values[name]:
                    self.cells[name] = cell

    def place_of(self, name: str) -> Place:
        """Where the function keeps a variable."""
        if name in self.cells:
            return Place(self.cells[name], "cell_contents", name, is_attribute=True)
        return Place(self.globals, name, name)

    def assign(self, values: Mapping[str, object]) -> None:
        """Set some of the function's variables."""
        for name, value in values.items():
            self.place_of(name).set(value)

    def catch_up(self, frame: FrameType) -> None:
        """Give the function's variables the values that they now have in the real run."""
        self.assign({name: x for name, x in frame.f_locals.items() if name in self.cells})

    def holders(self) -> dict[str, object]:
        """The place of each list, dict and object that the pass uses.

        A weight is named by the path that is met first, so the oldest variables go first.
        """
        used = {*self.cells, *names_in(self.function.__code__)}
        places = [self.place_of(name) for name in [*self.cells, *self.globals] if name in used]
        return {place.name: place for place in places if _is_a_holder(place.get())}

    def function_of(self, *statements: ast.stmt, file: str = "") -> FunctionType:
        """Any statements, as a function with the same variables. `file` is where they are from."""
        code = _code_of(self.loop, statements, file or self.line.file, tuple(self.cells))
        closure = tuple(self.cells[name] for name in code.co_freevars)
        return FunctionType(code, self.globals, closure=closure)

    def load(self, source: Source) -> None:
        """Make the function run the pass as it stands in `source`, which may have been edited."""
        [loop] = source.found(self.line.number, LOOPS)
        statements = loop.body[self.turn :] + loop.body[: self.turn]
        self.function.__code__ = self.function_of(*statements).__code__


def _is_a_holder(value: object) -> bool:
    return not callable(value) and (isinstance(value, dict | list) or hasattr(value, "__dict__"))


@lru_cache(maxsize=256)
def _code_of(
    loop: ast.For | ast.While, statements: tuple[ast.stmt, ...], file: str, cells: tuple[str, ...]
) -> CodeType:
    """The code of a function that runs the statements, and has no variable of its own.

    It is compiled inside a class, for the sake of a name like `self.__private`, and inside a
    function that has the cells. A loop of one pass serves for `break` and `continue`.
    """
    once = parsed("for _once_ in [0]: pass", loop)
    once.body = detached(list(statements))
    Reporting(file).generic_visit(once)
    for annotated in parts_of(once, ast.AnnAssign):
        annotated.simple = 0  # as in `(x): float = 1`, which may set a global
    assigned = {x.id for x in parts_of(once, ast.Name) if not isinstance(x.ctx, ast.Load)}
    owner, own = next((x.name for x in enclosing(loop, ast.ClassDef)), "_"), ", ".join(cells)
    declarations = f"global {', '.join(assigned.difference(cells))}"
    if cells:
        declarations += f"; nonlocal {own}"
    top = parsed(f"class {owner}:\n def frame({own}):\n  def loop(): {declarations}", loop)
    top.body[0].body[0].body.append(once)
    code = compile(ast.Module([top], []), file, "exec")
    for _ in ("class", "frame", "loop"):
        [code] = [x for x in code.co_consts if isinstance(x, CodeType)]
    return code
