"""The modules behind a graph, and the variables of their `forward` methods."""

import re
from contextlib import redirect_stdout

from ..arrays import (
    NO_METADATA,
    Node,
    ancestors,
    node_of,
    recording,
    switched,
)
from ..nn import Module
from ..tracing.protection import protected
from ..tracing.watch import Variable, Watch
from ..usercode.attempts import Attempt
from ..usercode.reach import Snapshot

# A module, when its call began, and the positional and keyword arguments.
Call = tuple[Module, int, tuple[object, ...], dict[str, object]]


def calls_of(node: Node) -> tuple[Call, ...]:
    """The calls of modules that returned this node, the innermost first."""
    return (node.metadata or NO_METADATA).calls


def modules_of(nodes: list[Node], variables: list[Variable]) -> list[Module]:
    """Every module in sight, the largest first, as its paths say the most."""
    found = [call[0] for node in nodes for call in calls_of(node)] + [x.value for x in variables]
    distinct = {id(x): x for x in found if isinstance(x, Module)}.values()
    return sorted(distinct, key=lambda module: -len(module.named_modules()))


def short_name(module: Module, path: str) -> str:
    """The module at "blocks.0.attention" is "attention". A Sequential's "2" goes by its class."""
    return (re.search(r"[^\W\d]\w*[.\d]*$", path) or [type(module).__name__])[0]


def watch_modules(loss: Node) -> Watch:
    """The variables that the learner's `forward` methods had while they made this loss.

    They are gone by now, and noting them in every call would slow training down. So each outermost
    call runs once more, leaving no trace, and its nodes are paired with those of the first run.
    """
    calls, start = {}, loss.order + 1
    for node in reversed(ancestors(loss)):
        if calls_of(node) and node.order < start:
            _, start, _, _ = calls[node] = calls_of(node)[-1]
    pairs, snapshot = [], Snapshot({"calls": list(calls.values())})
    with (
        protected(snapshot.places),
        snapshot.borrowed(),
        redirect_stdout(None),
        switched(recording),
        Watch() as watch,
    ):
        for node, (module, _, inputs, settings) in reversed(calls.items()):
            # The module may have changed since. Then names are missing.
            with Attempt(TypeError, ValueError):
                pairs.append((node, node_of(module(*inputs, **settings))))
    watch.pair(pairs)
    return watch
