"""`draw_network`: the textbook diagram of neurons and weights."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import (
    Array,
    Node,
    Tensor,
    Value,
    ancestors,
    node_of,
    numbers_in,
    ops,
    recording,
    switched,
    varies,
)
from ...record import Record
from ...record.printing import digits
from ...tracing.frameworks import foreign_sample
from ...tracing.loss import Run
from .markup import BLUE, FAINT, GREY, ORANGE, PALE_BLUE, Cell, bold, gap, label, text
from .render import Picture, empty_graph

MAX_NEURONS = 6  # of a layer; a wider one shows its first three and its last
MAX_LAYERS = 30
BIAS, GAP = -1, -2  # in place of a neuron's number
RADIUS, PITCH, LINK_GAP, FAN, LABEL = 33, 112, 17, 42, 76  # points
NOT_A_STACK = (
    f"draw_network shows one sample going through a stack of up to {MAX_LAYERS} layers, each "
    "`x @ w + b` and an activation. This model is something else: cg.draw shows any graph."
)


def draw_network(
    model: Callable[[Tensor], Value],
    x: ArrayLike,
    y: ArrayLike | None = None,
    loss: Callable[..., Value] | None = None,
    *,
    names: bool = False,
) -> Picture:
    """Draw the neurons and weights of a stack of layers, with one sample going through it.

    The model is a chain of at most 30 layers, perhaps after a Flatten. A layer of more than six
    neurons shows four of them.

    Args:
        model: A Module of ours or PyTorch's, or a function. Each layer is `x @ w + b` and an
            activation.
        x: One sample.
        y: Its target, or the number of its class.
        loss: A function of the output and `y`. With it, the picture shows every gradient too.
        names: Whether to write each weight's name, such as W₁[2, 0].

    Examples:
        >>> import chalkgrad as cg
        >>> from chalkgrad import nn
        >>> model = nn.Sequential(nn.Linear(2, 3, rng=0), nn.Tanh(), nn.Linear(3, 1, rng=1))
        >>> "3 tanh" in cg.draw_network(model, [0.5, -1], [1], nn.mse).svg()
        True
    """
    if y is None and loss is not None:
        raise ValueError("a loss needs its target: pass y= too.")
    sample = np.atleast_2d(numbers_in(x, "x"))
    batch = sample if len(sample) == 1 else sample[None]  # an image has no axis of samples yet
    with switched(recording):
        nodes = foreign_sample(model, batch, y, loss)
        if nodes is None:
            given = Tensor(batch, requires_grad=True).copy()
            start, result = given.node, model(given)
            nodes = start, node_of(result), node_of(loss(result, y) if loss else result.sum())
    start, output, total = nodes
    record = Record(Run(total, {}))
    layers = _dense_layers(record, record.copies[start], record.copies[output])
    drawing = _Drawing(record, has_gradients=loss is not None, has_names=names)
    outputs = drawing.add_layers(layers)
    if y is not None:
        targets = _targets(y, output.size)
        for unit, place in outputs.items():
            drawing.write(place + RADIUS + 36, text("target", GREY), text(digits(targets[unit])))
    return Picture(drawing.graph)


class _DenseLayer(NamedTuple):
    inputs: Node
    weights: Node
    is_flipped: bool  # the model holds its weights as (neurons, inputs)
    bias: Node | None
    net: Node  # the weighted sums
    outputs: Node
    activation: str

    def entry(self, source: int, neuron: int) -> tuple[Node, int]:
        """The array that holds a link's weight, and its flat index there."""
        if self.bias and source == BIAS:
            return self.bias, neuron % self.bias.size
        if self.is_flipped:
            return self.weights, neuron * self.inputs.size + source
        return self.weights, source * self.net.size + neuron


def _dense_layers(record: Record, start: Node, end: Node) -> list[_DenseLayer]:
    matmuls = [x for x in ancestors(end) if x.op is ops.matmul]
    if not 0 < len(matmuls) <= MAX_LAYERS:
        raise ValueError(NOT_A_STACK)
    layers: list[_DenseLayer] = []
    for matmul in reversed(matmuls):
        is_on_left = bool(_untransposed(matmul.inputs[1]).op)
        inputs, factor = reversed(matmul.inputs) if is_on_left else matmul.inputs
        weights = _untransposed(factor)
        # Inputs run along the rows in x @ w, and along the columns in w @ x and in x @ w.T.
        is_flipped = is_on_left == (weights is factor)
        step = matmul if matmul is end else record.consumers[matmul][0]
        bias = next((x for x in step.inputs if step.op is ops.add and not x.op), None)
        net = step if bias else matmul
        if weights.op or weights.size != inputs.size * net.size:
            raise ValueError(f"{NOT_A_STACK} If x holds several samples, pass x[:1].")
        layers.append(
            _DenseLayer(inputs, weights, is_flipped, bias, net, end, _activation(net, end))
        )
        end = inputs
    _activation(start, end)  # before the first layer, the sample may only be reshaped or scaled
    return layers[::-1]


def _untransposed(x: Node) -> Node:
    return x.inputs[0] if x.op is ops.transposed else x


def _activation(net: Node, end: Node) -> str:
    """The name of the steps from `net` to `end`, which may use no other value."""
    steps = [node for node in ancestors(end) if node.order > net.order and node.op]
    inputs = {x for step in steps for x in step.inputs if varies(x)}
    if end.size != net.size or inputs - {net, *steps}:
        raise ValueError(NOT_A_STACK)
    names = [step.op.name for step in steps if not step.op.moves] or ["linear"]
    return names[0] if len(names) == 1 else "activation"


def _targets(y: ArrayLike, count: int) -> Array:
    """One for each output. A class's number stands for its one-hot row."""
    y = numbers_in(y, "y").ravel()
    if y.size not in (1, count):
        raise ValueError(f"y has {y.size} numbers, and the model has {count} outputs.")
    is_class = y.size < count and y[0] in range(count)
    return np.eye(1, count, int(y[0]))[0] if is_class else np.broadcast_to(y, count)


class _Drawing:
    """Gives every part its position, as a complex number, so that Graphviz only draws."""

    def __init__(self, record: Record, has_gradients: bool, has_names: bool) -> None:
        self.record, self.has_gradients, self.has_names = record, has_gradients, has_names
        # The length of the level part of a link, which carries its numbers.
        self.shelf = LABEL * (1 + has_gradients + 1.5 * has_names)
        keys = "In a neuron: its output. On a link: its weight."
        if has_gradients:
            keys += (
                " In orange: the gradient of each weight, and δ, that of each weighted sum."
                f" The loss is {digits(record.root.value.item())}."
            )
        self.graph = empty_graph(
            layout="nop2", splines="true", label=label(gap(8), text(keys, GREY, 80))
        )

    def add_layers(self, layers: list[_DenseLayer]) -> dict[int, complex]:
        """Draw the inputs and each layer. It returns the places of the last one's neurons."""
        has_many_links = 4 < layers[0].net.size <= MAX_NEURONS
        pitch = PITCH if has_many_links else 76
        sources = self._add_column(0, pitch, layers[0].inputs, text(bold("inputs")))
        for n, layer in enumerate(layers, start=1):
            if layer.bias:
                sources[BIAS] = sources[max(sources)] - 1j * pitch
                self._add_neuron(sources[BIAS], "bias: 1")
            title = text(bold("output" if n == len(layers) else "hidden"))
            size = text(f"{layer.net.size:,} {layer.activation}", GREY)
            neurons = self._add_column(n * (self.shelf + 240), PITCH, layer.outputs, title, size)
            name = self.record.given.get(layer.net, "z")
            for unit, place in neurons.items():
                net = text(f"{name} = {digits(layer.net.value.flat[unit])}", GREY)
                self.write(place - 1j * (RADIUS + 19), net, self._gradient(layer.net, unit, "δ = "))
            self._add_links(layer, sources, neurons)
            sources, pitch = neurons, PITCH
        return sources

    def _add_column(self, x: float, pitch: int, node: Node, *heading: Cell) -> dict[int, complex]:
        """Draw a neuron for each number of a node, and return their places."""
        count = node.size
        units = range(count) if count <= MAX_NEURONS else [0, 1, 2, GAP, count - 1]
        places = _one_above_another(units, x, pitch)
        self.write(places[0] + 1j * (RADIUS + 22), *heading)
        if GAP in places:
            self.write(places.pop(GAP), text("⋮"), text(f"{count - 4:,} more", GREY))
        for unit, place in places.items():
            self._add_neuron(place, digits(node.value.flat[unit]))
        return places

    def _add_neuron(self, place: complex, words: str) -> None:
        self.graph.node(
            _pos(place),
            label(text(words, BLUE)),
            pos=_pos(place),
            shape="circle",
            fixedsize="shape",
            width=str(RADIUS / 36),
            fillcolor="white" if place.real else PALE_BLUE,
        )

    def _add_links(
        self, layer: _DenseLayer, sources: dict[int, complex], neurons: dict[int, complex]
    ) -> None:
        for source, start in sources.items():
            for unit, bend in _one_above_another(neurons, start + RADIUS + FAN, LINK_GAP).items():
                end = neurons[unit]
                # A straight piece of a spline is a curve whose handles lie on its ends.
                route = [start + RADIUS] * 2 + [bend] * 3 + [bend + self.shelf] * 3
                spline = " ".join(map(_pos, route + [end - RADIUS] * 2))
                self.graph.edge(_pos(start), _pos(end), pos=spline, dir="none", color=FAINT)
                node, at = layer.entry(source, unit)
                box, index = self.record.box_of.get(node), np.unravel_index(at, node.shape)
                name = f"{box.name}{list(map(int, index))} = " if box and self.has_names else ""
                middle = bend + (self.shelf - LABEL * self.has_gradients) / 2 + 8j
                self.write(middle, text(name + digits(node.value.flat[at])))
                self.write(middle + self.shelf / 2, self._gradient(node, at))

    def _gradient(self, node: Node, at: int, prefix: str = "") -> Cell:
        number = digits(self.record.gradients[node].flat[at]) if node.needs_gradient else "frozen"
        return text(prefix + number, ORANGE) if self.has_gradients else gap(0)

    def write(self, place: complex, *rows: Cell) -> None:
        self.graph.node(_pos(place), label(*rows), pos=_pos(place), shape="plain", style="")


def _one_above_another(units: Collection[int], centre: complex, pitch: int) -> dict[int, complex]:
    top = centre + 1j * pitch * (len(units) - 1) / 2
    return {unit: top - 1j * pitch * n for n, unit in enumerate(units)}


def _pos(place: complex) -> str:
    return f"{place.real:g},{place.imag:g}"
