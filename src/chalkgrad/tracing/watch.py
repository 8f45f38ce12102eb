"""Watching a user's function run: what its variables held, and which line made which node."""

import builtins
import math
import sys
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field, replace
from operator import attrgetter
from traceback import walk_stack
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..arrays import Mask, Node, Tensor, node_of, tick, varies
from ..arrays.interop.writes import PendingWrites
from ..usercode.following import Listener, following
from ..usercode.lines import Line, is_users
from ..usercode.syntax import position_of

MAX_LOOKS = 100_000  # at a variable. After these, variables are no longer noted
MAX_ITEMS = 1_000  # of a list or dict, whose items get names like hs[3]

# Gives the Tensor or Module that stands for one of another library's.
mirror_of: ContextVar[Callable[[object], object]] = ContextVar("mirror_of", default=lambda x: x)
_ORDER = attrgetter("order")


class Variable(NamedTuple):
    """One value that a name has held. For a Tensor, that is its node."""

    name: str
    value: Any
    line: Line | None = None
    depth: int = 0  # how many of the user's functions it is below the one that was called
    is_borrowed: bool = False  # a helper's name for its argument, as in `def sigmoid(z)`
    order: int = 0  # the tick at which it was noted

    @staticmethod
    def of(name: str, value: object) -> "Variable":
        return Variable(name, held_by(value))

    @staticmethod
    def now(name: str, value: object) -> "Variable":
        return Variable(name, value.node if isinstance(value, Tensor) else value)


def held_by(value: object) -> Any:
    """The node of a Tensor, and any other value as it is."""
    value = mirror_of.get()(value)
    return value.last_node if isinstance(value, Tensor) else value  # `.node` would make one


def items_of(name: str, value: object) -> Iterator[tuple[str, object]]:
    """The values inside a variable, each with its name."""
    if isinstance(value, list | tuple | dict) and len(value) <= MAX_ITEMS:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            yield f"{name}[{key!r}]", item
    elif name == "self":  # a network written as a class keeps its values as self.a1, self.z2
        attributes = getattr(value, "__dict__", {})
        yield from attributes.items()
        for item in attributes.values():
            if is_users(vars(sys.modules.get(type(item).__module__, sys))):  # or as self.state.h
                yield from getattr(item, "__dict__", {}).items()


@dataclass(eq=False)
class FunctionCall:
    """One call of a function of the user's. It made the nodes whose `order` is within its ticks.

    Attributes:
        caller: The instruction that made the call, if that is the user's too.
        shared: The globals that its code mentions, as they were at its start.
        history: For each local variable, the values that it has held, in order.
    """

    name: str
    start: int
    end: float = math.inf
    code: CodeType = None  # type: ignore[assignment]  # None only in a Watch without values
    result: Any = None
    caller: "Site | None" = None
    shared: Mapping[str, object] = field(default_factory=dict)
    history: dict[str, list[Variable]] = field(default_factory=dict)

    @property
    def short_name(self) -> str:
        """A method that every layer has, such as `forward`, goes by its class."""
        owner, _, name = self.name.rpartition(".")
        return owner if owner and name in ("forward", "__call__") else name

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.code.co_varnames[: self.code.co_argcount]


class Site(NamedTuple):
    """A moment in a call, and the offset of the instruction that ran then, such as a `*`."""

    call: FunctionCall
    order: float
    offset: int = 0

    def variable(self, name: str) -> Variable | None:
        """A local variable as it was at this moment."""
        history = self.call.history.get(name, [])
        count = bisect(history, self.order, key=_ORDER)
        return history[count - 1] if count else None

    def value_of(self, name: str) -> object:
        """What a local, global or built-in name stood for, or None."""
        if variable := self.variable(name):
            return variable.value
        return self.call.shared.get(name, vars(builtins).get(name))


class Watch:
    """Inside `with Watch() as watch:`, each value that a variable takes is noted, in order.

    Attributes:
        results: What each function returned.
        starts: The ticks at which each line began to run, by its stack of lines.
        masks: Single booleans, such as the condition of an `if`.
        calls: Each call of a function of the user's, in the order in which they began.
        unwatched: After `pair`, the node of the other run for each node of this one.
    """

    def __init__(self) -> None:
        self._running: dict[FrameType, _RunningFrame] = {}
        self._forget(())

    def _forget(self, stack: tuple[Line, ...]) -> None:
        self.variables: list[Variable] = []
        self.results: list[Variable] = []
        self.starts = defaultdict[tuple[Line, ...], list[int]](list)
        self.masks: list[Mask] = []
        self.calls: list[FunctionCall] = []
        self.unwatched: dict[Node, Node] = {}
        self._watched_order: dict[int, int] = {}
        self._orders, self._stacks = [-1], [stack]  # from each tick on, these lines were running
        self._sites: list[Site] = []
        self._looks = 0

    def __enter__(self) -> "Watch":
        self._following = following(self.on_call)
        self._following.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._following.__exit__(None, None, None)

    def cut(self) -> "Watch":
        """A Watch with all that was noted so far. This one goes on, with nothing noted."""
        earlier = copy(self)
        self._forget(self._stacks[-1])
        for running in self._running.values():
            latest = {name: values[-1:] for name, values in running.call.history.items()}
            running.call = replace(running.call, history=latest)
        return earlier

    def without_values(self) -> "Watch":
        """A copy that can be pickled. It knows only which line and which call made each node."""
        bare = Watch()
        bare.starts, bare._orders, bare._stacks = self.starts, self._orders, self._stacks
        bare.calls = [FunctionCall(call.name, call.start, call.end) for call in self.calls]
        return bare

    def pair(self, roots: list[tuple[Node, Node]]) -> None:
        """Let what was noted stand for a run that was not watched.

        Args:
            roots: Nodes of that run, each with the same node of the watched one.
        """
        pairs = list(roots)
        for old, new in pairs:
            if new not in self.unwatched and old.op is new.op:
                self.unwatched[new], self._watched_order[old.order] = old, new.order
                pairs += zip(old.inputs, new.inputs)
        # Data may differ between the runs, so its names are used only for want of others.
        for place, x in enumerate(self.variables):
            node = self.node_for(x.value)
            is_borrowed = x.is_borrowed or not (node and varies(node))
            self.variables[place] = x._replace(value=node or x.value, is_borrowed=is_borrowed)

    def node_for(self, value: object) -> Node | None:
        """If a value that was noted is a node, that node in the run that this Watch stands for."""
        return self.unwatched.get(value, value) if isinstance(value, Node) else None

    def order_of(self, node: Node) -> int:
        """When the node was made, on the clock of `starts` and `calls`."""
        return self._watched_order.get(node.order, node.order)

    def lines_of(self, node: Node) -> tuple[Line, ...]:
        """The user's lines that were running when `node` was made, outermost first."""
        return self._stacks[self.moment_of(node) - 1]

    def moment_of(self, node: Node) -> int:
        """The same for all that one run of one line makes."""
        return bisect(self._orders, self.order_of(node))

    def site_of(self, node: Node) -> Site | None:
        """The instruction of the user's that made the node, if that is known."""
        count = bisect(self._sites, self.order_of(node), key=_ORDER)
        line_start = self._orders[self.moment_of(node) - 1]
        return site if count and (site := self._sites[count - 1]).order > line_start else None

    def column_of(self, node: Node) -> int | None:
        """Where in its line the expression that made the node begins."""
        site = self.site_of(node)
        return position_of(site.call.code, site.offset)[2] if site else None

    def on_call(self, frame: FrameType, event: str, argument: object) -> Listener | None:
        """Hears of every call of a Python function, and follows those that are the user's."""
        site, caller = None, frame.f_back
        if caller and caller in self._running:
            call = self._running[caller].call
            if self._looks > MAX_LOOKS:  # what is known of its variables is out of date
                call = FunctionCall(call.name, call.start, code=call.code)
            site = Site(call, tick(), caller.f_lasti)
            self._sites.append(site)
        if not is_users(frame.f_globals):
            return None
        running = self._running[frame] = _RunningFrame(self, frame, site)
        return running.step(frame, event, argument)


class _RunningFrame:
    """Follows one call of a function of the user's, line by line."""

    def __init__(self, watch: Watch, frame: FrameType, caller: Site | None) -> None:
        code = frame.f_code
        self.watch = watch
        self.outer, self.line = watch._stacks[-1], Line(code.co_filename, frame.f_lineno)
        name = code.co_qualname.rpartition("<locals>.")[2]
        self.call = FunctionCall(name, tick(), code=code, caller=caller, shared=_globals_of(frame))
        self.known: dict[str, object] = {}  # what each name held when it was last noted
        watch.calls.append(self.call)

    def step(self, frame: FrameType, event: str, argument: object) -> Listener:
        watch = self.watch
        if watch._looks <= MAX_LOOKS:
            self._note(frame, event, argument)
        self.line = Line(self.line.file, frame.f_lineno or self.line.number)
        watch._orders.append(tick())
        watch._stacks.append(self.outer if event == "return" else (*self.outer, self.line))
        if event == "line":
            watch.starts[watch._stacks[-1]].append(watch._orders[-1])
        elif event == "return":
            self.call.end = tick()
            watch._running.pop(frame, None)
        return self.step

    def _note(self, frame: FrameType, event: str, result: object) -> None:
        """Note each variable that has changed. What it holds inside is noted at the return."""
        watch, call = self.watch, self.call
        if event == "return" and isinstance(result, Tensor) and _pending_writes(result):
            node_of(result)  # the writes belong to this call, and not to the one that reads them
        own = [pair for pair in frame.f_locals.items() if pair[0].strip("_").isidentifier()]
        found = own + [item for pair in own for item in last_write(*pair)]
        if event == "return":
            now = _globals_of(frame)
            found += [(name, x) for name, x in now.items() if x is not call.shared.get(name)]
            found += [item for pair in found for item in items_of(*pair)]
            call.result = held_by(result)
            watch.results.append(Variable(f"{call.code.co_name}()", call.result, self.line))
        watch._looks += len(found)
        is_borrowed = event == "call" and bool(self.outer)
        order = call.start if event == "call" else tick()
        for place, (name, value) in enumerate(found):
            value = held_by(value)
            if self.known.get(name) is not value:
                self.known[name] = value
                variable = Variable(name, value, self.line, len(self.outer), is_borrowed, order)
                watch.variables.append(variable)
                if place < len(own):
                    call.history.setdefault(name, []).append(variable)


def _globals_of(frame: FrameType) -> dict[str, object]:
    mirrored, names = mirror_of.get(), frame.f_code.co_names
    return {name: mirrored(frame.f_globals[name]) for name in names if name in frame.f_globals}


def _pending_writes(value: object) -> PendingWrites | None:
    return getattr(value.storage, "writes", None) if isinstance(value, Tensor) else None


def last_write(name: str, value: object) -> Iterator[tuple[str, Node]]:
    """After `hs[3] = h`, h is known as hs[3]."""
    writes = _pending_writes(value)
    if writes and all(type(part) is int for part in writes.keys[-1]):
        yield f"{name}{list(writes.keys[-1])}", writes.values[-1]


def callers_variables() -> list[Variable]:
    """What the code that called chalkgrad can see, the nearest first."""
    found = {
        (name, id(value)): (name, value)
        for frame, _ in walk_stack(sys._getframe())
        if is_users(frame.f_globals)
        for name, value in [*frame.f_locals.items(), *frame.f_globals.items()]
        # A notebook keeps every result under names like _3 and Out[3].
        if name.isidentifier() and not name.startswith("_") and name not in ("In", "Out")
    }
    items = [item for pair in found.values() for item in items_of(*pair)]
    return [Variable.of(*pair) for pair in [*found.values(), *items]]
