"""Walking a computation graph, and making another like it."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TypeVar

from .node import NO_METADATA, Node, metadata_of

Made = TypeVar("Made")


def ancestors(*roots: Node, oldest: int = 0) -> list[Node]:
    """The roots and all that they were computed from, data included, in topological order.

    Nodes whose `order` is below `oldest` are left out.
    """
    found, unvisited = set(roots), list(roots)
    while unvisited:
        for x in unvisited.pop().inputs:
            if x not in found and x.order >= oldest:
                found.add(x)
                unvisited.append(x)
    return sorted(found, key=attrgetter("order"))


def rebuilt(nodes: Iterable[Node], remake: Callable[[Node, list], Made]) -> dict[Node, Made]:
    """What `remake(node, its new inputs)` makes of each node, taken in topological order."""
    made: dict[Node, Made] = {}
    for node in nodes:
        made[node] = remake(node, [made.get(x, x) for x in node.inputs])
    return made


def recomputed(node: Node, inputs: list[Node]) -> Node:
    """The same step on other inputs. An input that got no gradient from it still gets none."""
    if node.op is None:
        return node
    made = node.op.apply(inputs, node.settings)
    return Node(made.value, made.op, inputs, made.arguments, node.edges, node.needs_gradient)


def varies(node: Node) -> bool:
    """Whether the node is a parameter or a recorded step, as opposed to plain data."""
    return node.needs_gradient or node.op is not None


def is_constant(node: Node) -> bool:
    """Whether generated code would compute the same value at every run, as for `X[0] * 2`."""
    seen, unvisited = {node}, [node]
    while unvisited:
        x = unvisited.pop()
        metadata = x.metadata or NO_METADATA
        if x.needs_gradient or metadata.is_parameter or metadata.is_constant is False:
            return False
        if not metadata.is_constant:
            unvisited += set(x.inputs) - seen
            seen.update(x.inputs)
    if node.op is not None:
        metadata_of(node).is_constant = True  # so that the next walk ends here
    return True


def flattened(root: Node) -> list[tuple]:
    """A graph as a flat list, which pickle and deepcopy can handle however deep the graph is."""
    nodes = ancestors(root)
    place = {node: number for number, node in enumerate(nodes)}
    # Metadata goes through pickle's own bookkeeping, so a shared parameter keeps one gradient.
    rest = attrgetter("arguments", "edges", "needs_gradient", "metadata", "gradient")
    return [(x.value, x.op, [place[y] for y in x.inputs], *rest(x)) for x in nodes]


def unflattened(steps: list[tuple]) -> Node:
    """The root of a new graph, made from what `flattened` returned."""
    nodes: list[Node] = []
    for value, op, places, *rest, gradient in steps:
        nodes.append(Node(value, op, [nodes[n] for n in places], *rest))
        nodes[-1].gradient = gradient
    return nodes[-1]
