"""Which nodes get a box of their own. The others are written into the next box's formula."""

from ..arrays import Node, ops, varies
from ..nn.naming import repeated
from .helpers import HelperStep
from .modules import calls_of

MAX_STEPS_IN_A_BOX = 6
COST_IN_A_SUM = 1 / 10  # of each step of `w[0] * x[0] + w[1] * x[1] + ...`, which reads as one


def group_outputs(
    nodes: list[Node], given: dict[Node, str], consumers: dict[Node, list[Node]], merges: bool
) -> list[Node]:
    """The last node of each group. `nodes` are in topological order, and `given` has names."""
    made = [node for node in nodes[:-1] if node.op]
    # The first example of any course shows every operation. A comparison stays where it is used.
    is_tiny = len(made) < 12 and given.keys().isdisjoint(made) and not any(x.shape for x in nodes)
    if is_tiny or not merges:
        return [node for node in nodes if node.value.dtype != bool or node is nodes[-1]]
    reused = repeated(given.values())
    outputs = set(nodes) - {x for x in made if not _stands_alone(x, given, reused, consumers[x])}
    costs, layers = dict[Node, float](), set[Node]()
    for node in filter(lambda x: x.op, nodes):
        op, parts = node.op, set(filter(varies, node.inputs)) - outputs
        is_scaling = op in (ops.multiply, ops.divide) and any(
            not varies(x) and not x.shape for x in node.inputs
        )
        is_light = op.moves or is_scaling or op in (ops.negative, ops.sum_along, ops.mean_along)
        limit = 2 * MAX_STEPS_IN_A_BOX if is_light else MAX_STEPS_IN_A_BOX
        if is_own_step(node) or sum(costs[x] for x in parts) >= limit:
            outputs |= {x for x in parts if is_own_step(node) or costs[x] > 0.5}
        elif op is not ops.add and not op.moves and not is_scaling:  # `x @ w + b` is one box
            outputs |= parts & layers
        elif op is ops.add and not node.shape and given.get(node) in reused:
            # In `loss += ...`, each pass of the loop has its own term.
            outputs |= {x for x in parts if x.op is not ops.add and costs[x] > 1}
        parts -= outputs
        if op in (ops.matmul, ops.contraction, ops.conv2d) or parts & layers:
            layers.add(node)
        is_product = op is ops.multiply and all(x.op is ops.getitem for x in parts)
        is_in_a_sum = not node.shape and (is_product or op in (ops.add, ops.getitem))
        cost = COST_IN_A_SUM if is_in_a_sum else 0.5 if is_light else 1
        costs[node] = cost + sum(costs[x] for x in parts)
    return [node for node in nodes if node in outputs]


def is_own_step(node: Node) -> bool:
    """Whether it takes one box and gives the next."""
    return bool(node.op) and (node.op.activation or isinstance(node.op, HelperStep))


def is_activation(node: Node) -> bool:
    return is_own_step(node) and (node.op.activation or node.op.elementwise)


def _stands_alone(
    node: Node, given: dict[Node, str], reused: set[str], consumers: list[Node]
) -> bool:
    op, name, consumer = node.op, given.get(node, ""), consumers[0]
    if op is ops.getitem and (not node.shape or all(x.op is op for x in consumers)):
        # w[i][j] is its own name. So is the `weight` of `for weight in w`.
        return name.isidentifier() and name not in reused
    # `total += x` goes on under the same name, and `h[0] -= 1` ends in the write.
    is_summed = consumer.op is ops.add and not node.shape and given.get(consumer) == name
    is_written = consumer.op is ops.setitem and "[" in name
    is_shared = len(consumers) > 1 and node.value.dtype != bool
    # A log_softmax with no name is the start of a cross-entropy, not the end of a layer.
    ends_a_layer = (is_own_step(node) and op is not ops.log_softmax_along) or calls_of(node)
    keeps_name = name and not is_summed and not is_written
    return bool(keeps_name or is_shared or ends_a_layer or op is ops.setitem)
