"""`to_source`: both passes as the NumPy that a careful student would write."""

import ast
import keyword
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from ..arrays import Node, Tensor, ancestors, node_of, switched, symbolic
from ..nn.naming import Namespace
from ..record import Box, Record
from ..record.formula import Formula, Writer, as_source, name, symbols_in, total
from ..record.symbolic.algebra import added
from ..record.symbolic.calculus import Calculus, upstream_of
from ..record.symbolic.writing import formula_of
from ..tracing.frameworks import loss_for
from ..tracing.loss import Run

MAX_CAPTURED_NUMBERS = 250_000
MAX_BOXES = 10_000

_HELPERS = {
    "written": '''def written(array, *writes):
    """A copy of `array`, after `array[key] = value` for each pair."""
    array = np.array(array, dtype=float)
    for key, value in writes:
        array[key] = value
    return array''',
    "erf": '''def erf(x):
    """The error function, which NumPy lacks."""
    import math

    return np.vectorize(math.erf, otypes=[float])(x)''',
    "scatter": '''def scatter(values, key, shape):
    """Zeros, with each value added where `key` picked its number from."""
    total = np.zeros(shape)
    np.add.at(total, key, values)
    return total''',
}


def to_source(loss: Callable[..., object], params: object) -> str:
    """Write a loss and its gradients as a Python module that imports only NumPy.

    The module defines `value_and_grad(<params>)`, which returns the loss and a dict of gradients.
    It holds for any values in the shapes of `params`. Loops are written out, and the data that
    `loss` captured is written in.

    Args:
        loss: A function that returns one number. It may not branch on a value that depends on
            the parameters: use `np.where`.
        params: A dict or list of the arrays that `loss` takes, or a Module if it takes nothing.

    Returns:
        The module's text.

    Example:
        >>> print(to_source(lambda w: (3 * w - 1) ** 2, {"w": 0.5}))
        import numpy as np
        <BLANKLINE>
        <BLANKLINE>
        def value_and_grad(w):
            t1 = 3 * w
            t2 = t1 - 1
            loss = t2 ** 2
        <BLANKLINE>
            dt2 = 2 * t2
            dt1 = dt2
            dw = 3 * dt1
        <BLANKLINE>
            return loss, {'w': dw}
        <BLANKLINE>
    """
    subject = loss_for(loss, params)
    subject.drop_what_is_no_weight()
    with switched(symbolic):
        run = subject.faithful_run()
    if run.is_random:
        raise ValueError(
            "the loss gives another value each time it runs, and source code would keep one of "
            "them. Draw anything random once, outside the function."
        )
    return _Module(run).text()


class _Identifiers(Namespace):
    """Letters, digits and underscores alone, so that no name can become code."""

    def unique(self, name: str) -> str:
        letters = unicodedata.normalize("NFKC", name)  # as Python itself reads names
        word = "_".join("".join(c if f"x{c}".isidentifier() else " " for c in letters).split())
        word = word if word.isidentifier() else f"p{word}"
        return super().unique(f"{word}_" if keyword.iskeyword(word) else word)


class _Module:
    """The parts of the module, as lines of code."""

    def __init__(self, run: Run) -> None:
        self.names = _Identifiers()
        self.names.taken |= {"np", "float", "value_and_grad", "__debug__", *_HELPERS}
        record = self.record = Record(run, namespace=self.names)
        if len(record.boxes) > MAX_BOXES:
            raise ValueError(
                f"this loss has {len(record.boxes):,} steps, and to_source writes at most "
                f"{MAX_BOXES:,}. Use arrays in place of loops, or fewer samples."
            )
        self.writer = replace(record.writer, exact=True, call=self._call)
        self.calculus = Calculus(self.writer)
        self.gradients = {box: self.names.unique(f"d{box.name}") for box in record.boxes}
        self.functions: dict[tuple[str, str], str] = {}  # their names, by operation and definition

    def text(self) -> str:
        record, arguments, conversions, results = self.record, [], [], []
        for key, leaf in record.run.parameters.items():
            box = record.box_of.get(record.parameters.get(key, leaf))  # an unused one has none
            called = box.name if box else self.names.unique(key)
            arguments.append(called)
            if leaf.shape:
                conversions.append(f"{called} = np.asarray({called}, float)")
            constant = f"np.full(np.shape({called}), {float(box is record.loss)})"
            results.append(f"{key!r}: {self.gradients[box] if box and box.uses else constant}")
        forward = _assignments(self.writer, (box.node for box in record.boxes))
        last = f"return {record.loss.name}, {{{', '.join(results)}}}"
        main = "def value_and_grad" + _definition(
            arguments, conversions, forward, self._backward(), [last]
        )
        functions = [f"def {called}{rest}" for (_, rest), called in self.functions.items()]
        code = "\n\n\n".join([*functions, main])
        mentioned = set(symbols_in(ast.parse(code))).difference(arguments)
        head = f"import numpy as np\n\n{self._data(mentioned)}".rstrip()
        helpers = [helper for key, helper in _HELPERS.items() if key in mentioned]
        return "\n\n\n".join([head, *helpers, code]) + "\n"

    def _backward(self) -> Iterator[str]:
        boxes, weights = self.record.boxes, set(self.record.parameters.values())
        needed = {box for box in boxes if box.node in weights}
        for box in boxes:
            if box in needed and not box.shortcut:
                needed |= {arrow.consumer for arrow in box.uses if arrow.consumer.upstream}
        for box in reversed(boxes):
            if box in needed:
                gradient = self.gradients[box]
                for n, term in enumerate(self._terms(box)):
                    yield f"{gradient} = {ast.unparse(total(name(gradient), term) if n else term)}"

    def _terms(self, box: Box) -> Iterator[Formula]:
        """What each consumer contributes to its gradient."""
        if box.shortcut:
            yield formula_of(box.shortcut.gradient, self.writer)
            return
        for start, arrows in groupby(box.uses, lambda arrow: arrow.start):
            upstream = upstream_of(start.upstream and name(self.gradients[start]), start.node)
            try:
                parts = [self.calculus.along(arrow.path, upstream) for arrow in arrows]
            except TypeError as error:
                raise ValueError(f"a rule for {box.name} cannot be written out: {error}") from None
            yield self.calculus.formula(added(parts), box.node)

    def _call(self, node: Node, parts: list[Formula]) -> Formula:
        """Call an operation that NumPy lacks. It is defined by tracing its own `forward`."""
        op = node.op
        inputs = {f"x{n or ''}": Tensor(x.value, True) for n, x in enumerate(node.inputs)}
        try:
            with switched(symbolic):
                result = node_of(op.forward(*inputs.values(), *node.settings))
        except TypeError as error:
            raise ValueError(
                f"{op.name} cannot be written out ({error}). Give its Op the NumPy spelling, as in "
                'code="np.cbrt({})".'
            ) from None
        steps = ancestors(result)
        uses = Counter(x for step in steps for x in step.inputs)
        shared = [x for x in steps if x.op and uses[x] > 1]
        symbols = {x.node: name(key) for key, x in inputs.items()}
        symbols |= {x: name(f"t{n}") for n, x in enumerate(shared, start=1)}
        writer = Writer(symbols, exact=True, call=self._call)
        last = f"return {ast.unparse(writer.mention(result))}"
        key = op.name, _definition(inputs, [*_assignments(writer, shared), last])
        if key not in self.functions:
            self.functions[key] = self.names.unique(op.name)
        return ast.Call(name(self.functions[key]), parts, [])

    def _data(self, mentioned: set[str]) -> str:
        """A line for each of these names that is an array of data, or a constant."""
        leaves = {box.name: box.value for box in self.record.boxes if not box.node.op}
        data = {key: x for key, x in (leaves | self.record.literals).items() if key in mentioned}
        if (count := sum(value.size for value in data.values())) > MAX_CAPTURED_NUMBERS:
            raise ValueError(
                f"the loss captures {count:,} numbers, and to_source writes in at most "
                f"{MAX_CAPTURED_NUMBERS:,}. Use fewer samples, or make the data a parameter."
            )
        return "\n".join(f"{called} = {as_source(value)}" for called, value in data.items())


def _assignments(writer: Writer, nodes: Iterable[Node]) -> list[str]:
    """A line for each of these named nodes that is computed."""
    pairs = ((writer.mention(x), writer.forward(x)) for x in nodes if x.op)
    return [" = ".join(map(ast.unparse, pair)) for pair in pairs]


def _definition(arguments: Iterable[str], *paragraphs: Iterable[str]) -> str:
    """All that comes after `def` and the function's name."""
    body = "\n\n".join(filter(None, map("\n".join, paragraphs)))
    return f"({', '.join(arguments)}):\n{textwrap.indent(body, '    ')}"
