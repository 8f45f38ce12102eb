"""Reading a learner's gradients, in whatever form they hand them in."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from ...arrays import Node, ancestors, numbers_in, operand
from ...record.printing import listed
from ...tracing.loss import Run
from ...tracing.weights import Point, shape_as_numbers
from ..reading.gradient_names import is_gradient_word
from ..reading.typed import evaluate

KeyPath = tuple[str, ...]
Answer = tuple[dict[str, Any], dict[str, Any]]  # the parameters' gradients, and the other items


def read_gradients(answer: object, names: Collection[str]) -> Answer:
    """The gradients under the names of their subjects, and the items that belong to none."""
    match answer:
        case None:
            raise TypeError("by_hand gave None. End it with `return {'W': dW, 'b': db}`.")
        case (float(), Mapping() as gradients):  # with the loss, as `to_source` returns them
            answer = gradients
    answer = vars(answer) if is_dataclass(answer) else answer
    found: dict[str, Any] = {}
    others: dict[str, object] = {}
    if isinstance(answer, Mapping) or (isinstance(answer, list) and dict in map(type, answer)):
        _by_key(answer, (), names, found, others)
    else:
        found = _in_order(answer, names)
    return {name: found[name] for name in names if found.get(name) is not None}, others


def _path(name: object) -> KeyPath:
    """`layers[0].w`, "layers.0.w" and `["layers"][0]["w"]` are one path."""
    return tuple(re.findall(r"[^\s.\[\]'\"]+", str(name)))


def _is_gradient_path(path: KeyPath, subject: KeyPath) -> bool:
    """Whether the two differ in one part, as `layers[0].dW` and `layers[0].W` do."""
    differing = [pair for pair in zip(path, subject) if pair[0] != pair[1]]
    return len(path) == len(subject) and len(differing) == 1 and is_gradient_word(*differing[0])


def _subject_of(path: KeyPath, names: Collection[str]) -> str | None:
    """The name that a key is about. The key may leave out the first parts of that name."""
    ends = {name: _path(name)[-len(path) :] for name in names}
    matches = [name for name in names if _path(name) == path]
    matches += [name for name in names if ends[name] == path]
    matches += [name for name in names if _is_gradient_path(path, ends[name])]
    return next(iter(matches), None)


def _by_key(
    answer: Any,
    above: KeyPath,
    names: Collection[str],
    found: dict[str, object],
    others: dict[str, Any],
) -> None:
    items = answer.items() if isinstance(answer, Mapping) else enumerate(answer)
    for key, x in items:
        path = above + _path(key)
        if (name := _subject_of(path, names)) is not None:
            # Beside "dz", a plain "z" is the value itself.
            if name not in found or _path(name) != path:
                found[name] = x
        elif isinstance(x, Mapping | list | tuple) and shape_as_numbers(x) is None:
            _by_key(x, path, names, found, others)
        elif x is not None:
            others[str(key)] = x


def _in_order(answer: object, names: Collection[str]) -> dict[str, Any]:
    if len(names) == 1:
        return dict.fromkeys(
            names, answer[0] if isinstance(answer, tuple) and len(answer) == 1 else answer
        )
    gradients = list(answer) if np.iterable(answer) else [answer]
    if len(gradients) < len(names):  # as in `return weight_gradients, bias_gradients`
        groups = [x if isinstance(x, list | tuple) else [x] for x in gradients]
        gradients = [x for group in groups for x in group]
    if len(gradients) != len(names):
        raise ValueError(
            f"by_hand gave {len(gradients)} values for {len(names)} parameters. Give one for each "
            f"of {listed([*names])}, in that order, or a dict with those that you have."
        )
    return dict(zip(names, gradients))


def intermediates_in(run: Run, keys: Collection[str]) -> dict[str, Node]:
    """The values of the loss that keys such as "dz" are about, the last first.

    A name that holds several values in turn is left out, as it is not clear which is meant.
    """
    paths = [_path(key) for key in keys]
    nodes = {id(x) for x in ancestors(run.loss) if x.edges}
    held: dict[str, set[Node]] = defaultdict(set)
    for variable in run.variables:
        is_own = id(variable.value) in nodes and not variable.is_borrowed
        if is_own and any(_is_gradient_path(path, _path(variable.name)) for path in paths):
            held[variable.name].add(variable.value)
    found = {name: x.pop() for name, x in held.items() if len(x) == 1}
    return dict(sorted(found.items(), key=lambda item: -item[1].order))


def as_numbers(answers: dict[str, object], values: Point) -> Point:
    """Each gradient as an array. A formula may use `values`, and earlier gradients such as dz."""
    known, found = dict(values), {}
    for name, x in sorted(answers.items(), key=lambda item: isinstance(item[1], str)):
        x = evaluate(x, known) if isinstance(x, str) else x
        x = numbers_in(operand(x) if isinstance(x, list | tuple) else x, f"the gradient of {name}")
        found[name] = known[f"d{name}"] = x
    return found
