"""Finding a small edit of each wrong line that makes every gradient right.

plain.py, edits.py and order.py propose edits of the suspects, and each is judged in full. If none
is enough, the one that makes most of the backward pass right is kept while the next fault is
edited. The fault with the fewest suspects goes first, so that no edit makes up for another mistake.
"""

import difflib
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from typing import NamedTuple

from ...usercode.attempts import Attempt
from ..comparison.by_hand import BackwardPass
from ..comparison.faults import Fault, faults_in
from ..comparison.rows import Comparison, finding_on
from ..comparison.scope import Scope
from ..comparison.suspects import Cause, Suspect, early_update
from ..mistakes import Mistake
from ..reading.source import Source
from ..report import Finding, Report, Row
from ..verdict.decision import judge
from .edits import Proposal, proposals
from .order import reorderings
from .running import is_right_on_other_data, running

MAX_TRIES = 50  # edits that are judged in full
SLACK = 6  # characters by which an edit may exceed the smallest, and still count as small
MAX_WORK = 30_000  # the nodes and lines that those tries run, with 1,000 numbers as a node
# These lose nothing, so they are no way to turn right code into that of another loss.
_REARRANGEMENTS = (Mistake.TRANSPOSE, Mistake.SHAPE, Mistake.PRODUCT, Mistake.STALE_WEIGHTS)


class Patch(NamedTuple):
    """The edited files, the lesson of each edit, and the first edit with its suspect."""

    sources: dict[str, Source]
    findings: list[Finding]
    suspect: Suspect
    proposal: Proposal
    may_cancel: bool  # it comes after a value that is nothing true, and may only undo its mistake


def find_patch(report: Report, comparison: Comparison) -> None:
    """Put a patch and its lessons into the report, if one is found."""
    backward, fault = comparison.backward, min(comparison.faults, key=len)
    work = sum(1 + x.size // 1000 for x in backward.values)
    work += sum(map(len, backward.statements.starts.values()))
    tries = iter(range(min(MAX_TRIES, 3 + MAX_WORK // work)))
    with redirect_stdout(None), warnings.catch_warnings(action="ignore"):
        patches = _patches(backward, fault, {}, tries)
    offered = [x for x in patches if _is_a_lesson(x, comparison)]
    if not offered:
        return
    # The likeliest place is a line that computes nothing, and then the first with a small edit.
    small = min(x.proposal.cost for x in offered) + SLACK
    patch = min(offered, key=lambda x: (not x.suspect.statement.hands_on, x.proposal.cost > small))
    edited = set(map(_key_of, patch.findings))
    # The only patch picks out its suspect, unless it may make up for what an earlier one lacks.
    is_alone = len(patches) == len(edited) == 1 and next(tries, 0)
    if patch.suspect not in fault:
        fault.append(patch.suspect)
    elif is_alone and patch.suspect.value is fault[0].value and not patch.suspect.cause:
        comparison.faults = [[patch.suspect]]
    comparison.write()
    for n, row in enumerate(report.comparison):
        if row.status == "carried" and _key_of(row) in edited:
            remark = f"{row.remark}, and has a mistake of its own"
            report.comparison[n] = replace(row, status="suspect", remark=remark)
    report.findings = patch.findings
    for source in patch.sources.values():
        show_patch(report, source)


def show_patch(report: Report, source: Source) -> None:
    """Add the edits of one file to the report's patch, and to the lines that it prints."""
    report.patch += source.patch()
    before, after = Source.of(source.file).lines, "\n".join(source.lines).split("\n")
    _, _, *changes = difflib.unified_diff(before, after, n=1)
    report.changes += [f"{x[0]}   {x[1:]}" for x in changes if x[0] != "@"]


def _is_a_lesson(patch: Patch, comparison: Comparison) -> bool:
    """Whether a patch that works also corrects the mistake, and does not just get round it."""
    ticked = {_key_of(x) for x in comparison.report.comparison if x.status == "right"}
    if patch.may_cancel or ticked.intersection(map(_key_of, patch.findings)):
        return False
    if comparison.knows_the_loss:
        return True
    # The loss may not be the one that is meant, and enough edits fit any code to any loss.
    is_safe = comparison.report.wrong or patch.proposal.mistake in _REARRANGEMENTS
    return bool(is_safe) and len(patch.findings) == 1


def _key_of(x: Row | Finding) -> tuple[object, ...]:
    return x.file, x.line, x.cell


def _patches(
    backward: BackwardPass, fault: Fault, sources: dict[str, Source], tries: Iterator[int]
) -> list[Patch]:
    """A patch for each suspect that one edit puts right, or else one that takes several edits."""
    claim, patches = backward.claim, list[Patch]()
    best, first_edit = backward, None
    for suspect in fault + _calls_of(fault):
        if (patches and suspect not in fault) or next(tries, None) is None:
            break
        first = fault[0]
        may_cancel = not (suspect.value is first.value or first.value.matches or first.cause)
        with running(claim, sources):
            proposed = [*_proposals(suspect, fault)]
        for proposal, _ in zip(proposed, tries):
            source, mistake, quoted, _ = proposal
            edited, evidence = sources | {source.file: source}, None
            with Attempt(SyntaxError, LookupError, TypeError, ValueError), running(claim, edited):
                evidence = judge(claim, seed=1).evidence
            if not evidence or evidence.fit.loss.text != backward.fit.loss.text:
                continue
            line = backward.statements.source_of(source.file).as_saved(suspect.statement.line)
            finding = finding_on(suspect, line, mistake.kind, mistake.lesson.format(quoted))
            patch = Patch(edited, [finding], suspect, proposal, may_cancel)
            if not evidence.differing and is_right_on_other_data(claim, edited):
                patches.append(patch)
                break
            if evidence.differing and not may_cancel:
                after = BackwardPass(evidence, edited)
                if _progress(after) > _progress(best):
                    best, first_edit = after, patch
    if first_edit and all(x.may_cancel for x in patches) and (faults := faults_in(best)):
        for rest in _patches(best, min(faults, key=len), first_edit.sources, tries):
            if not rest.may_cancel:
                findings = first_edit.findings + rest.findings
                return [first_edit._replace(sources=rest.sources, findings=findings)]
    return patches


def _calls_of(fault: Fault) -> Fault:
    """A helper may lack the very argument that would put it right. Then its call is edited."""
    first, caller = fault[0], fault[0].value.caller
    if not caller or first.cause or any(x.statement == caller for x in fault):
        return []
    return [first._replace(statement=caller)]


def _proposals(suspect: Suspect, fault: Fault) -> Iterator[Proposal]:
    value, backward = suspect.value, suspect.value.backward
    if suspect.cause is Cause.LATE_USE:
        for update in (x for x in fault if x.cause is Cause.EARLY_UPDATE):
            yield from reorderings(backward, update.statement, suspect.statement)
    # A stretched error that is in the loss too is a mistake of the forward pass.
    is_forward = suspect.cause is Cause.STRETCHED and value.node in backward.truth.gradients
    # Before the first true gradient, `out + t` would pass for `out - t` if t were 0.
    is_unsafe = backward.claim.is_update and not value.has_gradient and backward.has_plain_target
    if not (is_forward or is_unsafe or suspect.cause is Cause.EARLY_UPDATE):
        yield from proposals(Scope(suspect))


def _progress(backward: BackwardPass) -> tuple[int, int, int]:
    """How many weights are right and true quantities are there, and how few updates are early."""
    found = (x for value in backward.outputs for x in value.matches)
    held = {(x.kind, x.node) for x in found if x.kind != "value"}
    early = [x for x in backward.differing if early_update(backward, x)]
    return len(backward.right), len(held), -len(early)
