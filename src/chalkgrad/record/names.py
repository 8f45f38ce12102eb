"""What things are called. Names never affect a number."""

import re
from collections.abc import Iterator
from itertools import cycle
from typing import TYPE_CHECKING

from ..arrays import (
    Node,
    ops,
    varies,
)
from ..nn.naming import repeated, textbook_names
from ..tracing.watch import Variable
from .grouping import group_outputs, is_activation
from .modules import calls_of, short_name

if TYPE_CHECKING:
    from .record import Record

_OUTPUT_OF = {"MaxPool2d": "pooled", "Flatten": "flat", "Dropout": "dropped"}
_OUTPUT_OF |= dict.fromkeys(("LayerNorm", "BatchNorm1d"), "normed")


def identity_of(node: Node) -> object:
    """A weight has a new node after each step, and is still the same weight."""
    return node if node.op else node.metadata or node


def given_names(nodes: list[Node], offers: list[Variable]) -> dict[Node, Variable]:
    """Each node's `name=`, or else its first variable. A helper's argument is the last choice."""
    named = [Variable(str(x.metadata.name), x) for x in nodes if x.metadata and x.metadata.name]
    offers = sorted(named + offers, key=lambda x: x.is_borrowed)
    first = {identity_of(x.value): x for x in reversed(offers) if isinstance(x.value, Node)}
    return {x: first[identity_of(x)] for x in nodes if identity_of(x) in first}


def by_their_keys(names: dict[Node, str]) -> dict[Node, str]:
    """cache['Z1'] is Z1, unless something else is."""
    short = {x: re.sub(r"^\w+\['([^\W\d]\w*)'\]$", r"\1", x) for x in names.values()}
    unclear = repeated(short.values())
    return {x: called if short[called] in unclear else short[called] for x, called in names.items()}


def box_names(record: "Record") -> dict[Node, str]:
    """The nodes that get a box, in topological order, each with a name of its own."""
    given, own, namespace = record.given, record.own, record.namespace
    results = _result_names(record)
    outputs = group_outputs(record.nodes, results | given, record.consumers, record.merges_steps)
    record.named = own | _layer_names(outputs[:-1], record)
    # An activation's name for its argument says nothing of this network.
    activation_of = {x.inputs[0]: x for x in outputs if is_activation(x) and x in own}
    borrowed = {x: given[x] for x in given if x not in activation_of}
    last = {record.root: "out" if record.is_layer else "loss"}
    wishes = by_their_keys(last | results | _term_names(record) | borrowed | record.named)
    names: dict[Node, str] = {}
    # A parameter keeps its name, even if that variable is set again.
    for nodes in (filter(varies, record.parameters.values()), [record.root], outputs):
        names |= namespace.for_all({x: wishes[x] for x in nodes if x in wishes and x not in names})
    inputs = [x for x in outputs if x not in names and x in activation_of and x.op]
    names |= namespace.for_all({x: _input_name(names[activation_of[x]]) for x in inputs})
    return {x: names.get(x) or namespace.numbered("t") for x in outputs}


def _result_names(record: "Record") -> dict[Node, str]:
    """What a function with variables of its own returns is called after it, as in attention_out."""
    watch, names = record.run.watch, {}
    for call in watch.calls:
        node = record.copies.get(call.result) if isinstance(call.result, Node) else None
        if node and call.caller and node.op and not node.op.activation and node is not record.root:
            has_own = any(x in record.own and x.order > call.start for x in node.inputs)
            if has_own and call.short_name.isidentifier():
                names[node] = f"{call.short_name}_out"
    return names


def _term_names(record: "Record") -> dict[Node, str]:
    """In `loss += ...`, each term is called after the sum."""
    running = repeated(record.given.values())
    sums = (x for x in record.nodes if x.op is ops.add and record.given.get(x) in running)
    return {x: record.given[y] for y in sums for x in y.inputs if x.op and not x.shape}


def _input_name(output: str) -> str:
    """What goes into the activation that gives h1 is z1, and into that of a gate f, z_f."""
    stem = re.sub(r"(_?\d+|\[\d+\])$", "", output)
    number = output.removeprefix(stem)
    is_gate = len(stem) == 1 and stem in "figocru"
    letter = "Z" if stem.isupper() else "z"
    return f"{letter}_{stem}{number}" if is_gate else letter + number


def _layer_names(nodes: list[Node], record: "Record") -> dict[Node, str]:
    """A Sequential's "0.w", "0.b" and "2.w" read as W₁, b₁ and W₂; its values as z₁, h₁ and z₂.

    Any other unnamed output of a model's part is called after that part, as in attention_out.
    """
    textbook: dict[object, Iterator[str]] = {}
    for model in reversed(record.modules):
        # One ReLU may stand at several places of a Sequential, and takes their names in turn.
        textbook |= {key: cycle(names) for key, names in textbook_names(model).items()}
    names = {}
    for x in nodes:
        if record.given.get(x) in textbook:
            names[x] = next(textbook[record.given[x]])
        elif x not in record.given:
            for module, *_ in calls_of(x):
                if id(module) in textbook and (x.op.activation or module.named_parameters()):
                    names[x] = next(textbook[id(module)])
                    break
                if path := record.paths.get(id(module)):
                    part = short_name(module, path)
                    names[x] = _OUTPUT_OF.get(part, f"{part}_out")
    return names
