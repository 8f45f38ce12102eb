"""For gradients that come without source: does one usual mistake give the learner's numbers?

The backward pass is linear in the gradient that it carries. So a mistake on one arrow changes each
weight's gradient by what the backward pass makes of the difference on that arrow.
"""

from collections.abc import Iterator

import numpy as np

from ...arrays import Array, Node, ancestors, backpropagate
from ...record import Arrow, Record
from ..mistakes import Mistake, times_too
from ..report import Finding, Mark, Report
from ..verdict.trials import Trial
from .matching import label_of

MAX_ARROWS = 300
MIN_NUMBERS = 3  # to show that a fitted constant is the cause, as one fits any single number


def add_replayed_mistakes(report: Report, trial: Trial) -> None:
    """Report each cut path, wrong sign, wrong constant or skipped derivative that explains one."""
    if not report.wrong:
        return
    record = Record(trial.truth.run)
    positions = {record.copies[x]: n for n, x in enumerate(ancestors(trial.truth.run.loss))}
    left = [x for x in report.wrong if x in record.parameters]
    left = [x for x in left if trial.given[x].shape == record.parameters[x].shape]
    for arrow in record.arrows[:MAX_ARROWS]:
        source, consumer = arrow.source.node, arrow.consumer.node
        through = _reaching_weights(record, source, arrow.contribution)
        for mistake, symptom, sent in _mistakes_on(arrow, through, left, trial):
            changes = _reaching_weights(record, source, sent - arrow.contribution)
            names = [x for x in changes if x in left]
            if not names or not all(trial.accepts(x, trial.given[x] - changes[x]) for x in names):
                continue
            left = [x for x in left if x not in names]
            message = (
                f"On the way to the wrong weights, the gradient that goes back from "
                f"{label_of(record, consumer)} to {label_of(record, source)} {symptom}. "
                "Making that mistake on purpose gives your numbers."
            )
            report.findings.append(Finding(mistake.kind, arrow.consumer.name, names, message, True))
            # A box shows the step that gives its own gradient, so that step is the source's.
            report.marks.append(Mark(positions[source], "wrong", symptom, message))


def _reaching_weights(record: Record, source: Node, sent: Array) -> dict[str, Array]:
    """What each weight gets of a gradient that is sent to `source`."""
    gradients = backpropagate(source, sent)
    return {name: gradients[x] for name, x in record.parameters.items() if x in gradients}


def _mistakes_on(
    arrow: Arrow, through: dict[str, Array], wrong: list[str], trial: Trial
) -> Iterator[tuple[Mistake, str, Array]]:
    """Each mistake that fits an arrow, its symptom, and what the arrow would then send."""
    true = arrow.contribution
    if through and all(name in wrong for name in through):
        yield Mistake.MISSING_PATH, "is left out", 0 * true
        yield Mistake.SIGN, Mistake.SIGN.symptom, -true
        share = np.concatenate([x.ravel() for x in through.values()])
        gap = np.concatenate([(trial.given[x] - trial.truth.gradients[x]).ravel() for x in through])
        scale = 1 + gap @ share / (share @ share)
        if np.count_nonzero(share) >= MIN_NUMBERS and scale:
            yield Mistake.SCALE, times_too(scale), scale * true
    step = arrow.consumer.node.op
    if step.activation and arrow.is_product:
        symptom = f"skips the derivative of the {step.name}"
        yield Mistake.MISSING_FACTOR, symptom, arrow.consumer.gradient
