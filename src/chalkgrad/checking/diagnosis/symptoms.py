"""Why a network with right gradients may not learn. Each function measures one symptom."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Node, ops
from ...record.printing import digits
from ...train.advice import input_advice, rate_advice
from ...usercode.lines import Line
from ..report import Finding
from .network import Network, pooled, span

RANGES = {ops.sigmoid: (0, 1), ops.softmax_along: (0, 1), ops.tanh: (-1, 1), ops.relu: (0, np.inf)}
FLAT_BEYOND = {ops.sigmoid: 5.3, ops.tanh: 2.65}  # the derivative is a fiftieth of its largest


def large_input(network: Network) -> str:
    """A sentence on data that meet the first layer's weights, if they are large."""
    products = network.with_data(ops.matmul) or network.with_data(ops.multiply)
    inputs = [x for weight, x in products if not network.depth[weight]]
    name = inputs and network.record.name_of(max(inputs, key=np.linalg.norm))
    return input_advice(pooled(inputs), name or "the inputs")


def rate_too_large(network: Network, rate: float, update: Line | None = None) -> Iterator[Finding]:
    if rate and (advice := rate_advice(rate, network.curvature.size)):
        yield network.finding("rate-too-large", f"{advice} {large_input(network)}", line=update)


def rate_too_small(
    network: Network, rate: float, update: Line | None = None, steps: int = 10_000
) -> Iterator[Finding]:
    """Even where it curves most, the loss takes about 1 / (rate × curvature) steps to fall.

    A loss that is straight, as a hinge is, has no curvature at any rate. So its slope counts too.
    """
    fall = rate * network.gradient_size(network.weights) ** 2
    part = fall / len(network.records) / abs(network.loss)
    if 0 < part * steps < 5 and rate * abs(network.curvature.size) < min(0.01, 5 / steps):
        yield network.finding(
            "rate-too-small",
            f"Counting every factor in the update, the rate is {rate:.3g}. A step then lowers the "
            f"loss by only {digits(100 * part, 2)}%, and the loss curves so little that a rate "
            "100 times as large would still be stable. Raise the rate.",
            line=update,
        )


def not_converged(
    end: Network, best: Network, spread: float, rate: float, update: Line | None
) -> Iterator[Finding]:
    """Whether a run ends well above a loss that other weights give.

    Least squares has a floor, which a run is expected to come close to. Other losses may fall for
    ever as the weights grow, so they must be far from theirs. `spread` is the ratio of the
    sizes of the largest and the smallest column of the inputs.
    """
    gap = (end.loss - best.loss) / end.loss * end.unexplained  # as a part of all there is to learn
    is_least_squares = end.errors and not end.layers
    if not (0 <= best.loss < 0.8 * end.loss and gap > (0.007 if is_least_squares else 0.25)):
        return
    limit = 2 / end.curvature.size
    yours = f"Counting every factor in the update, the rate is {digits(rate, 3)}"
    if spread > 20:
        cause = (
            f"The columns of the input, with a bias's column of ones, differ in size by a factor "
            f"of {spread:,.0f}, and no one rate suits them all. Standardise the columns."
        )
    elif 0 < 0.95 * limit < rate:
        cause = f"{yours}, and the steps overshoot from {digits(limit, 2)} on. Lower the rate."
    elif 0 < rate < 0.1 * limit:
        cause = f"{yours}, and any up to {digits(limit, 2)} would be stable here. Raise the rate."
    else:
        cause = "I measured no cause, and more steps may get there."
    yield end.finding(
        "not-converged",
        f"The loss ends at {digits(end.loss)}, but I found weights with a loss of "
        f"{digits(best.loss)}. {cause}",
        line=update,
    )


def constant_targets(network: Network) -> Iterator[Finding]:
    """The samples may run along any axis, as in one-hot rows that are all alike."""
    # Beside a logarithm or a hinge, `ones - p` may be a part of the formula, and no error.
    is_plain = not any(x.op in (ops.log, ops.maximum) for x in network.record.nodes)
    for node, y in network.targets[:1]:
        if network.targets is network.errors and np.all(y == 1) and not is_plain:
            return
        samples = int(np.argmax(np.shape(y) or [0]))
        if np.size(y) > 3 and not np.ptp(y, axis=samples).any():
            yield network.finding(
                "constant-targets",
                f"All {y.shape[samples]} samples have the same target, so the network can only "
                "learn to ignore its input. Look at how the targets are made.",
                node,
            )


def unreachable_targets(network: Network) -> Iterator[Finding]:
    targets = pooled(y for _, y in network.targets)
    for node, _ in network.targets[:1]:
        while node.edges and node.op.moves:
            node = node.inputs[node.edges[0]]
        if (op := network.steps.get(node, node).op) in RANGES:
            low, high = RANGES[op]
            if np.mean(abs(targets - targets.clip(low, high)) > 0.1) > 0.2:
                yield network.finding(
                    "unreachable-targets",
                    f"{{}} comes from a {op.name}, so it lies between {low} and {high}, but "
                    f"its target {span(targets)}. Scale the targets into its range.",
                    node,
                )


def symmetric_weights(network: Network) -> Iterator[Finding]:
    # Each weight and its gradient become one complex number, rounded, to count the equal pairs.
    pairs = pooled(x.value + 1j * network.gradients.get(x, 0) for x in network.weights)
    counts = np.unique_counts(pairs.astype("complex64")).counts
    if network.top > 1 and counts[counts > 1].sum() > 0.7 * pairs.size:
        yield network.finding(
            "symmetric-weights",
            "The units of {} are copies of each other: most weights have "
            "the same value and gradient as another. They stay equal, so the layer acts as one "
            "unit. Start the weights at small random numbers.",
            network.layers[1].node if 1 in network.layers else network.weights[0],
        )


def flat_activations(network: Network, start: Network | None = None) -> Iterator[Finding]:
    """The first layer that is saturated or dead. Those after it often are too, through it.

    Give the network at the `start` if it was not so then, and the steps are to blame.
    """
    for node, op, inputs in network.layers.values():
        z = pooled(x.value for x in inputs)
        kind, is_flat, most = "saturated", abs(z) > FLAT_BEYOND.get(op, np.inf), 0.6
        if op is ops.relu:
            kind, is_flat, most = "dead-relu", z <= 0, 0.9
        if start:  # noise that cannot be learned also drives many units there
            most = 0.98
        if (flat := is_flat.mean()) > most:
            size = network.largest_weight
            cure = large_input(network) or "Start the weights and biases near 0."
            if start:
                cure = (
                    f"At the start it was {start.largest_weight:.3g}, and this layer was not so. "
                )
                cure += f"Lower the rate. {large_input(network)}"
            yield network.finding(
                kind,
                f"The input of the {op.name} in {{}} reaches a size of {max(abs(z)):.4g}, and "
                f"{flat:.0%} of its derivatives are at or near 0, so little gradient gets through. "
                f"The largest weight has a size of {size:.3g}. {cure}",
                node,
            )
            return


def vanishing_gradient(network: Network) -> Iterator[Finding]:
    layers = [*network.layers.values()]
    sizes = [network.gradient_size(layer.inputs) for layer in layers]
    if len(sizes) > 2 and 0 < sizes[0] < 0.01 * sizes[-1]:
        yield network.finding(
            "vanishing",
            f"The gradient shrinks from {sizes[-1]:.2g} at the last of {len(sizes)} activations to "
            f"{sizes[0]:.2g} at the first, {{}}, which hardly learns. Use ReLU or tanh, and start "
            "each layer's weights at a size of about √(2 / its number of inputs).",
            layers[0].node,
        )


def no_activation(network: Network) -> Iterator[Finding]:
    """Only matrix products count, as code on single numbers may hide a ReLU in an `if`."""
    linear: set[Node] = set()  # the results of a matrix product, perhaps with a bias
    for node in network.record.nodes:
        follows = linear.intersection(node.inputs)
        if follows and network.is_layer(node) and network.layers.keys() <= {network.top}:
            yield network.finding(
                "no-activation",
                "One matrix product follows another. With no activation between them, two "
                "layers can only do what one can. Put a tanh or a ReLU after the first.",
                node,
            )
            return
        # A product with one-hot data is an embedding, which needs no activation.
        is_dense = network.is_layer(node) and all(np.mean(x.value != 0) > 0.3 for x in node.inputs)
        if is_dense or (follows and node.op in (ops.add, ops.transposed)):
            linear.add(node)


def of_set_up(start: Network, end: Network, is_long: bool = True) -> list[Finding]:
    """The symptoms that are not about the rate. They must still be there at the end of the run.

    `is_long` says whether the run was watched for long enough to expect it to learn.
    """
    found = [*unreachable_targets(end), *symmetric_weights(end)]
    if any(flat_activations(start)):
        found += flat_activations(end)
    elif not found:
        # Learning saturates units too, so that counts only if nothing has been learned.
        found += [
            x for x in flat_activations(end, start) if end.is_no_better or x.kind != "saturated"
        ]
    if not found and is_long and end.unexplained > 0.7:  # much can be learned in spite of these
        found = [*no_activation(end), *vanishing_gradient(end)]
    return found
