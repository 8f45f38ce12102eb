"""From a judgement to a report: the verdict in words, what was found, and a table of numbers."""

from collections.abc import Iterator

import numpy as np

from ...record.printing import listed
from ..report import Report
from .decision import Judgement
from .doubts import own_loss_missed
from .evidence import Evidence

MAX_ROWS = 12
_COLUMNS = ("parameter", "verdict", "at", "by hand", "automatic")
SECOND_PASS = (
    "One pass of the loop is right, and this is about the next. Look for a value that is left "
    "over, such as a sum that is never reset, or for a branch that only some passes take."
)


def summarise(judgement: Judgement, place: str = "") -> Report:
    """Put a judgement into words. `place` says where the code is, as in "the loop at line 3"."""
    claim, evidence = judgement.claim, judgement.evidence
    report = Report(judgement.verdict, _headline(judgement, place), judgement.statuses)
    report.not_checked = [*claim.not_checked]
    if place and not report.ok:  # the headline of a right verdict has said it
        does = "moves" if claim.is_update else "computes the gradient of"
        weights = listed([*report.parameters]) or "nothing"
        report.found = [f"I checked {place}, which {does} {weights}."]
    if evidence:
        loss = evidence.fit.loss
        if loss.model:
            report.found.append(f"The loss is taken to be {loss.text}, like {loss.model}.")
        elif loss.is_assumed:
            report.found.append(f"I found no loss in your code, and assumed {loss.text}.")
        elif loss.source == "computed" and not report.ok:
            report.found.append(f"The loss is taken to be {loss.phrase}, which your code computes.")
        report.table = [_COLUMNS, *_rows(evidence, report.parameters)]
        if evidence.fit.rescaled or claim.has_state:
            report.not_checked.append(
                "The optimiser's own formula is not checked, but the gradient that goes into it is."
            )
        if len(evidence.trials) == 1:
            report.not_checked.append(
                "Other points than yours, as the gradients rest on numbers that were worked out "
                "beforehand. For numbers that are rounded on paper, pass digits=."
            )
        if judgement.is_second_pass:
            report.notes.append(SECOND_PASS)
    return report


def _headline(judgement: Judgement, place: str) -> str:
    claim, statuses, evidence = judgement.claim, judgement.statuses, judgement.evidence
    if evidence and judgement.verdict == "right":
        names, loss = listed([*statuses]), evidence.fit.loss
        if place:
            descended = f"a multiple of {loss.text}" if loss.is_assumed else loss.phrase
            return f"Every gradient is right for {names}, in {place}, with {descended} as the loss."
        if statuses.keys() >= claim.start.keys():
            return "Every gradient is right."
        return f"The gradient of {names} is right. The others were not checked."
    if judgement.proof:
        said = ""
        if wrong := listed([name for name in statuses if statuses[name] == "wrong"]):
            kind = "update" if claim.is_update else "gradient"
            said = f"The {kind} of {wrong} is wrong: {judgement.proof.value}. "
        if missing := listed([*claim.missing]):
            said += f"No gradient was handed in for {missing}. To check only some, use wrt=."
        return said.strip()
    if evidence and (missed := own_loss_missed(evidence)):
        subject = "step" if claim.is_update else "result"
        return (
            f"The {subject} is not the gradient of the program's own loss, {missed}: it differs "
            f"for {listed(evidence.differing)}. I cannot tell whether you mean that: "
            f"{judgement.reason}."
        )
    return f"I cannot tell: {judgement.reason}."


def _rows(evidence: Evidence, statuses: dict[str, str]) -> Iterator[tuple[str, ...]]:
    """The largest number of each gradient that agrees, and the worst of each other one."""
    for name in [*dict.fromkeys([*evidence.differing, *evidence.statuses])][:MAX_ROWS]:
        trial = min(evidence.trials, key=lambda x: x.verdicts[name] != evidence.statuses[name])
        label = name, statuses[name] if trial is evidence.trials[0] else f"{statuses[name]} nearby"
        agrees = name not in evidence.differing  # and then it is shown without guards
        given, true = trial.versions[agrees][name], trial.truth.versions[agrees][name]
        if trial.is_misshapen(name, given):
            yield *label, "shape", str(given.shape), str(true.shape)
        else:
            worst = np.argmax(abs(true if agrees else given - true))
            at = [*map(int, np.unravel_index(worst, true.shape))]
            yield *label, str(at or ""), f"{given.flat[worst]:z.6g}", f"{true.flat[worst]:z.6g}"
