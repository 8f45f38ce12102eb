"""From a traced graph to loops over one flat array of floats, the workspace.

A value is known by its *places*: an array, of the value's shape, of positions in the workspace.
So a transpose or a slice costs nothing here: the operation's own `forward`
rearranges the places, and the next loop reads from them.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...arrays import Node, Op, ancestors, node_of, ops, rebuilt, tensor_of, tick
from ..trainer import Key
from .loops import Places, Program, literal
from .trace import StepGraph, refusal, tracing

MAX_NODES = 3_000
SMALL_PRODUCT = 500  # multiplications: the compiler does best with plain loops for so few
_REDUCTIONS: dict[Op, tuple[str, str]] = {  # the starting value, and how a number joins it
    ops.sum_along: ("0.0", "{} + {}"),
    ops.max_along: ("-np.inf", "np.maximum({}, {})"),
    ops.min_along: ("np.inf", "np.minimum({}, {})"),
}
_WITH_LOOPS = {*_REDUCTIONS, ops.matmul, ops.contraction, ops.scatter}


def lower(graph: StepGraph, program: Program, homes: dict[Key, Places]) -> Iterator[str]:
    """Add functions to `program` that put the outputs in their homes, and give their calls."""
    first_temporary = program.size
    outputs = _expanded(graph.start, *graph.outputs.values())
    nodes = _steps_since(graph.start, *outputs)
    if len(nodes) > MAX_NODES:
        raise refusal(
            f"one step takes {len(nodes):,} operations, and the limit is {MAX_NODES:,}. "
            "Use arrays in place of Python loops."
        )
    known = {node: homes[key] for key, node in graph.inputs.items()}

    def places_of(node: Node) -> Places:
        return known[node] if node in known else program.constant(node.value)

    for node in nodes:
        known[node] = _lowered(program, node, *map(places_of, node.inputs))
    # Every new value is worked out before any old one is overwritten.
    results = [program.copy(places_of(node)) for node in outputs]
    for key, places in zip(graph.outputs, results):
        program.loop(homes[key], "{}", places.reshape(homes[key].shape))
    return program.take_calls(first_temporary)


def _steps_since(start: int, *roots: Node) -> list[Node]:
    """What was computed before `start`, such as a mask made in __init__, counts as a constant."""
    return [node for node in ancestors(*roots) if node.op and node.order > start]


def _expanded(start: int, *roots: Node) -> list[Node]:
    """The same values, computed only by operations that there are loops for."""
    made = rebuilt(_steps_since(start, *roots), _expanded_step)
    return [made.get(x, x) for x in roots]


def _expanded_step(node: Node, inputs: list[Node]) -> Node:
    """The operation itself if there is a loop for it; otherwise, what its `forward` is made of."""
    op, start = node.op, tick()
    if op.is_built_in and (op.moves or op in _WITH_LOOPS or op.elementwise and op.code):
        return op.apply(inputs, node.settings)
    if op is ops.cumsum_along:  # its forward is NumPy's own, which would lead straight back here
        raise refusal("there is no loop for cumsum. Multiply by a triangular matrix of ones.")
    with tracing(f"there is no loop for the operation {op.name}, whose forward fails on Tensors: "):
        result = node_of(op.forward(*map(tensor_of, inputs), *node.settings))
    return _expanded(start, result)[0]


def _lowered(program: Program, node: Node, *inputs: Places) -> Places:
    """Add the loops for one operation, and return the places of its result."""
    op, settings = node.op, node.settings
    if op.moves:
        return op.apply([*map(Node, inputs)], settings).value
    out = program.reserve(node.shape)
    if op is ops.where:  # np.where would make an array of each number
        condition, if_true, if_false = inputs
        program.loop(out, "{} if {} else {}", if_true, condition, if_false)
    elif op.elementwise:
        blanks = ["{}" for _ in inputs]
        program.loop(out, str(op.code).format(*blanks, *map(literal, settings)), *inputs)
    elif op is ops.scatter:
        program.loop(out, "0.0")
        for x, key in zip(inputs, settings[0]):
            program.loop(out[key], "{} + {}", out[key], x)
    elif op is ops.matmul:
        _matmul(program, out, *inputs)
    elif op is ops.contraction:
        _einsum(program, out, *settings, *inputs)
    else:
        shape = inputs[0].sum(settings[0], keepdims=True).shape
        _reduce(program, out.reshape(shape), *inputs, op=op)
    if node.value.dtype == bool:  # the workspace holds floats, and a product of masks is no count
        program.loop(out, "1.0 if {} else 0.0", out)
    return out


def _reduce(program: Program, total: Places, *factors: Places, op: Op = ops.sum_along) -> None:
    """Combine the factors' products along the axes on which `total` has length 1."""
    start, joining = _REDUCTIONS[op]
    product = " * ".join("{}" for _ in factors)
    program.loop(total, start)
    program.loop(total, joining.format("{}", product), total, *factors)


def _matmul(program: Program, out: Places, a: Places, b: Places) -> None:
    a, b = np.atleast_2d(a), b[:, None] if b.ndim == 1 else b
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    out = out.reshape(*batch, rows, columns)
    if rows * inner * columns > SMALL_PRODUCT and inner > 1 and math.prod(batch) <= 16:
        a, b = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))
        for at in np.ndindex(batch):
            program.product(out[at], a[at], b[at])
    else:  # row, inner, column: so the innermost loop runs along memory
        _reduce(program, out[..., None, :], a[..., None], b[..., None, :, :])


def _einsum(program: Program, out: Places, subscripts: str, *operands: Places) -> None:
    terms = subscripts.replace("->", ",").split(",")
    letters = dict.fromkeys("".join(terms))

    def aligned(places: Places, term: str) -> Places:
        """With an axis for every letter, of length 1 where the term lacks that letter."""
        ordered = places.transpose([term.index(c) for c in letters if c in term])
        return ordered[..., *(slice(None) if c in term else None for c in letters)]

    _reduce(program, aligned(out, terms[-1]), *map(aligned, operands, terms))
