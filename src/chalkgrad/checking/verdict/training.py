"""Whether a loop trains. It does only if it compares a prediction with data, or computes a loss.

A simulation, a smoother and a loop over layers also move floats by amounts that depend on them.
"""

from ...arrays import Node, ancestors, ops
from ..claims.claim import Trace
from ..claims.updates import unscaled
from .guards import EXPONENTIALS
from .losses import MOVING_TARGET, PRODUCTS, Error, candidates, is_linear


def is_training(trace: Trace) -> bool:
    """Whether a pass of a loop is a training step."""
    return bool(trace.run.loss) or any(
        loss.rank < MOVING_TARGET and any(_meets_data(x, trace) for x in loss.errors)
        if loss.is_assumed
        else _is_a_loss(loss.node, trace)
        for loss in candidates(trace).values()
    )


def _is_a_loss(node: Node, trace: Trace) -> bool:
    """A total of the weights or its logarithm is none, and nor is a moving body's energy."""
    nodes = [x for x in ancestors(node) if x.edges]
    is_curved = not all(is_linear(x) or x.op is ops.log for x in nodes)
    return _reads_an_array(nodes) or (is_curved and not _has_a_velocity(trace))


def _meets_data(error: Error, trace: Trace) -> bool:
    """Whether a difference is that of a prediction and its target.

    Training sends an error back to the weights, times the inputs. A simulation such as
    `x += dt * (A @ x - b)` moves by the difference itself. Among single numbers an input looks
    just like a rate, so there it has to be a loop over samples, or one with several weights.
    """
    node, changes = error.node, [*trace.changes.values()]
    nodes = [x for x in ancestors(error.prediction) if x.needs_gradient]
    if node.size > 1 or _reads_an_array(nodes) or any(x.op in EXPONENTIALS for x in nodes):
        return node.size == 1 or [*map(unscaled, changes)] != [node]
    read = [trace.results[name] for name, weight in trace.subjects.items() if weight in nodes]
    corrects = node in ancestors(*read) and node not in changes
    has_an_input = any(x.op in PRODUCTS for x in nodes) and (trace.has_samples or len(read) > 1)
    return corrects and has_an_input and not _has_a_velocity(trace)


def _reads_an_array(nodes: list[Node]) -> bool:
    return any(x.size > 1 and not x.needs_gradient for node in nodes for x in node.inputs)


def _has_a_velocity(trace: Trace) -> bool:
    """Whether one weight is added to another, as in `x += dt * v`."""
    owners = {x: name for name, x in [*trace.subjects.items(), *trace.results.items()]}
    return any(
        owners.get(unscaled(change), name) != name
        for name, update in trace.updates.items()
        for change in update.values()
    )
