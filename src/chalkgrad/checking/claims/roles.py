"""Telling weights from the other floats that a step changes, by what depends on what.

A weight comes out of the step as itself plus a change, and the change depends on it. An optimiser's
running sums come out like that too, but they are used after they have changed.
"""

from collections.abc import Collection, Iterable
from typing import Literal, TypeVar

import numpy as np

from ...arrays import Node, ancestors, ops, rebuilt
from .claim import Trace
from .updates import SUMS, ancestors_until, changes_between

# What a float is that the step both reads and changes, if it is not a weight with a plain update:
#   replaced   a weight whose new value does not start from the old one, as in `b =- rate * db`
#   left over  made from the new weights, as by a forward pass at the end of the loop
#   unclear    computed from the weights in some other way
#   optimiser  an optimiser's state, such as a momentum
#   memory     any other state that starts at 0, such as a recurrent network's
#   kept       all else, such as a counter, or a sum that is never reset and may be the mistake
Role = Literal["replaced", "left over", "unclear", "optimiser", "memory", "kept"]
Key = TypeVar("Key")


class Roles:
    """The part that each float plays in one pass.

    Args:
        trace: The pass, with a leaf for each float.
        changed: The floats that an untraced pass was seen to change.

    Attributes:
        weights: The floats that are trained by a plain update.
        others: The role of each other float that is changed, and that some change depends on.
        unmoved: The floats that some change depends on, and that stay as they are.
    """

    def __init__(self, trace: Trace, changed: Collection[str]) -> None:
        self.starts = starts = trace.run.parameters
        self.updates = updates = {name: x for name, x in trace.updates.items() if x}
        self.ends = ends = {
            name: end
            for name, end in trace.results.items()
            if name in updates or (name in changed and end is not starts[name])
        }
        # For each node, the floats whose old values it depends on, and those whose new ones.
        self.old = _spread(trace, {x: name for name, x in starts.items()})
        self.new = _spread(
            trace, {x: name for name in updates for x in (ends[name], *updates[name])}
        )
        drivers = {name: _union(self.old, x.values()) for name, x in updates.items()}
        mattering = _union(drivers, updates)
        used_when_new = {
            other for name, x in updates.items() for other in _union(self.new, x.values()) - {name}
        }
        self.moved = {
            name
            for name in updates
            if name not in used_when_new or (name in drivers[name] and not self._is_momentum(name))
        }
        weights = self.moved & mattering
        if len(weights) == 1:  # under `if margin < 1:`, a bias leaves no mark in the graph
            weights |= {name for name in self.moved if drivers[name].isdisjoint(ends)}
        self.weights = weights if any(name in drivers[name] for name in weights) else set()
        self.unmoved = [name for name in starts if name in mattering and name not in ends]
        self.others = self._roles_of([n for n in ends if n in mattering and n not in self.weights])

    def _roles_of(self, names: list[str]) -> dict[str, Role]:
        step = ancestors(*(self.ends[x] for x in self.weights)) if names else []
        values = {x.value.tobytes() for x in step if x.edges}
        return {
            name: self._role_of(name, self.ends[name].value.tobytes() in values) for name in names
        }

    def _role_of(self, name: str, is_used: bool) -> Role:
        """`is_used` tells whether the step also uses its new value, as of a recurrent state."""
        end, is_empty = self.ends[name], not self.starts[name].value.any()
        if name not in self.updates:
            if self.weights and self._is_replaced(name, is_used):
                return "replaced"
            if self.new[end] & self.moved:
                return "left over"
            if self.old[end] & self.weights and not (is_empty or is_used):
                return "unclear"
        is_like_a_weight = end.shape and end.shape in (self.starts[x].shape for x in self.weights)
        if not (is_empty or is_like_a_weight) or (self._is_plain_sum(name) and end.value.any()):
            return "kept"
        is_recurrent = name not in self.updates and self._is_in_an_error(name, self.old)
        return "optimiser" if end.edges and end.value.any() and not is_recurrent else "memory"

    def _is_plain_sum(self, name: str) -> bool:
        """Whether changes are added to it, and it does not decay."""
        return bool(changes_between(self.ends[name], self.starts[name], may_scale=False))

    def _is_momentum(self, name: str) -> bool:
        """Whether it starts at 0 and decays. A look-ahead makes its change depend on it."""
        return not (self._is_plain_sum(name) or self.starts[name].value.any())

    def _is_replaced(self, name: str, is_used: bool) -> bool:
        """Whether the prediction reads it, and the step computes it from the error."""
        start, end = self.starts[name], self.ends[name]
        behind = ancestors_until(end, {self.ends[x] for x in self.moved})
        is_stepped = any(  # and then projected or shrunk
            x.op in SUMS and start in x.inputs and all(name in self.old[y] for y in x.inputs)
            for x in behind
        )
        feeds_itself = start in behind and start.shape == end.shape and self.old[end] & self.moved
        is_recurrent = is_used and not self._is_in_an_error(name, behind - {end})
        return bool(feeds_itself) and not (is_stepped or is_recurrent)

    def _is_in_an_error(self, name: str, nodes: Iterable[Node]) -> bool:
        """Whether a node is the difference of data and a value that depends on this float."""
        for node in nodes:
            if node.op is ops.subtract and name in self.old[node]:
                data = [x for x in node.inputs if self.old[x].isdisjoint(self.ends)]
                if data and np.any(data[0].value != 1):  # `1 - h` is no error
                    return True
        return False

    def is_repeated(self, name: str) -> bool:
        """Whether a weight is updated, and then again from its new value."""
        start, end, changes = self.starts[name], self.ends[name], self.updates[name].values()
        count = np.sum(start.value != end.value) if start.shape == end.shape else 0
        return sum(x.size for x in changes if name in self.new[x]) >= (count or start.size)


def _spread(trace: Trace, marks: dict[Node, str]) -> dict[Node, set[str]]:
    """For each node of a trace, the marks of all that it is computed from."""
    return rebuilt(
        trace.graph, lambda x, inputs: ({marks[x]} if x in marks else set()).union(*inputs)
    )


def _union(sets: dict[Key, set[str]], keys: Iterable[Key]) -> set[str]:
    return set().union(*(sets[x] for x in keys))
