"""The symbols of a record's formulas: the names of its boxes, its data and its counts."""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, ancestors, ops
from .formula import Formula, Writer, name
from .names import by_their_keys
from .symbolic.axes import Axes, Count, count_of

if TYPE_CHECKING:
    from .record import Record


def writer_for(record: "Record") -> Writer:
    """A writer in the learner's names. It adds each constant that it names to the record."""
    constants, copies, namespace = record.constants, record.copies, record.namespace
    for node in copies:
        constants.spell(node)
    constants.spell_complements([*copies])
    arguments = (x for node in record.nodes for x in getattr(node.op, "arguments", ()))
    nodes = ancestors(record.run.loss, *constants.expressions, *arguments)
    axes = Axes([*nodes, *record.nodes])
    written_as = dict(copies)
    for leaf, spelled in constants.spellings.items():
        written_as[leaf] = copies.get(spelled, spelled)
        axes.join(leaf, spelled)
    for node in nodes:
        if node.op is ops.getitem and len(node.shape) == 1:
            for index in filter(None, constants.indices.get(id(node.settings[0]), ())):
                axes.join(node, index)  # p[rows, y] is as long as y

    symbols = {box.node: name(box.name) for box in record.boxes}
    wishes = by_their_keys({x: constants.names[x] for x in nodes if x in constants.names})
    # Each use of an array has a leaf of its own, and all of those share a symbol.
    keys = {x: (wishes[x], *_numbers(x.value)) for x in wishes if x not in symbols}
    chosen = namespace.for_all({key: wishes[x] for x, key in keys.items()})
    for x, key in keys.items():
        record.literals[chosen[key]] = x.value
        if x.op is ops.count_along:
            record.counts[count_of(x, axes)] = chosen[key]
        else:
            symbols[x] = name(chosen[key])
    numbered: dict[tuple[object, ...], str] = {}

    def nameless(value: Array) -> Formula:
        """c1, c2 and so on."""
        key = value.dtype, *_numbers(value)
        if key not in numbered:
            called = numbered[key] = namespace.numbered("c")
            record.literals[called] = value
            record.unnamed.add(called)
        return name(numbered[key])

    def letter(count: Count) -> Formula:
        """N, unless that is the learner's name for something else."""
        if count not in record.counts:
            others = {x.name for x in record.variables if not _is_the_number(x.value, count.value)}
            taken = {*others, *namespace.taken, *record.counts.values()}
            free = [x for x in "NMKn" if x not in taken]
            called = namespace.unique(free[0]) if free else namespace.numbered("N_")
            record.counts[count], record.literals[called] = called, np.array(count.value)
        return name(record.counts[count])

    return Writer(symbols, nameless, letter, axes, written_as, constants.indices)


def _numbers(value: Array) -> tuple[object, ...]:
    """The same for equal arrays."""
    return value.shape, np.float64(value).tobytes()


def _is_the_number(x: object, number: int) -> bool:
    return isinstance(x, int) and x == number
