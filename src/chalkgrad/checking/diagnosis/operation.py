"""The operation at which a learner's code met trouble, and the values that it was given."""

import ast
from types import FrameType
from typing import Any, NamedTuple, Self

import numpy as np

from ...arrays import Array
from ...usercode.attempts import Attempt
from ...usercode.lines import Line, is_users
from ...usercode.reach import Snapshot
from ...usercode.syntax import function_called_by, operands_of, syntax_at
from ..reading.source import Source, enclosing
from ..reading.syntax import names_read
from ..running.reporting import Interrupt

MAX_NODES = 300  # ticks of the loops that an expression may run when it is evaluated again
_JOINING = ("concatenate", "hstack", "vstack", "column_stack", "stack")


class Operation(NamedTuple):
    """An operator or a call in a frame of the learner's, such as `np.log(p)` or `W -= step`."""

    node: ast.expr | ast.stmt
    source: Source
    variables: dict[str, Any]  # a copy of the frame's

    @classmethod
    def at(cls, frame: FrameType, offset: int) -> Self | None:
        """The operation of the instruction at this offset, if the source is there to be read."""
        source = Source.of(frame.f_code.co_filename)
        node = syntax_at(frame.f_code, offset, source.nodes)
        return cls(node, source, frame.f_globals | dict(frame.f_locals)) if node else None

    @classmethod
    def that_raised(cls, error: BaseException) -> Self | None:
        """The learner's innermost operation that was running when `error` was raised."""
        entry, last = error.__traceback__, None
        while entry:
            if is_users(entry.tb_frame.f_globals):
                last = entry
            entry = entry.tb_next
        return last and cls.at(last.tb_frame, last.tb_lasti)

    @property
    def line(self) -> Line:
        return Line(self.source.file, self.node.lineno)

    @property
    def statement(self) -> ast.stmt:
        return (
            self.node if isinstance(self.node, ast.stmt) else next(enclosing(self.node, ast.stmt))
        )

    @property
    def name(self) -> str:
        """The function's name, such as "exp", or the operator's, such as "Div"."""
        return function_called_by(self.node) or type(getattr(self.node, "op", None)).__name__

    def operands(self) -> list[tuple[str, Array]]:
        """The text and the value of each operand that is a number or an array, and no literal."""
        match self.node, self.statement:
            case ast.Call(_, [ast.Tuple(parts) | ast.List(parts), *_]), _ if self.name in _JOINING:
                pass
            case ast.Subscript(ctx=ast.Store()), ast.Assign(value=written):
                parts = [self.node, written]
            case ast.Subscript(array), _:
                parts = [array]
            case _:
                parts = [x for x in operands_of(self.node) if not isinstance(x, ast.Constant)]
        return [(ast.unparse(x), value) for x in parts if (value := self.value_of(x)) is not None]

    def value_of(self, expression: ast.AST) -> Array | None:
        """The expression's value now, or None if it fails or is not numeric. It leaves no trace."""
        names = names_read(expression)
        snapshot = Snapshot({name: x for name, x in self.variables.items() if name in names})
        script = self.variables.get("__script__")  # it must not count the loops that this runs
        aside = script.aside(snapshot, nodes=MAX_NODES) if script else snapshot.borrowed()
        with Attempt(Interrupt, SyntaxError, ValueError), aside, np.errstate(all="ignore"):
            value = eval(ast.unparse(expression), self.variables)
            if not isinstance(value, tuple) and (array := np.array(value)).dtype.kind in "fiub":
                return array
        return None
