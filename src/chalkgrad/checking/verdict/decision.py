"""The verdict: "wrong" only with a proof, "right" only for what was checked, and else "unknown"."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal

from ..claims.claim import Claim
from .doubts import difference, flaw, left_open, odd_error
from .evidence import CannotTell, Evidence

CHANGES_LATER = (
    "the first steps are right, but with the counts and settings that the run has later, a step "
    "does not go down the gradient. Check a version that starts from those values"
)


class Proof(Enum):
    """The ways to prove that work is wrong. Each value says it in words."""

    SHAPE = "it does not have the shape of its weight"
    DIFFERS = "it is not the gradient of the loss"
    UPHILL = "it goes exactly uphill, so it makes the loss larger"
    ASYMMETRIC = "it is not the gradient of any loss"
    MISSING = "a weight has no gradient"


@dataclass
class Judgement:
    """A verdict with its grounds.

    Attributes:
        claim: What was judged. For a loop, it may be a later pass than the one handed in.
        verdict: "right", "wrong" or "unknown".
        evidence: The chosen loss and the trials. It is None if nothing could be compared.
        proof: Why the verdict is "wrong".
        reason: Why the verdict is "unknown".
        is_second_pass: Whether the first pass was right, and this is about the second.
    """

    claim: Claim
    verdict: Literal["right", "wrong", "unknown"]
    evidence: Evidence | None = None
    proof: Proof | None = None
    reason: str = ""
    is_second_pass: bool = False

    @property
    def statuses(self) -> dict[str, str]:
        """The verdict on each weight, and on each intermediate value that the learner named."""
        found: Mapping[str, object] = self.evidence.statuses if self.evidence else self.claim.start
        statuses = {n: "unknown" if self.verdict == "unknown" else str(x) for n, x in found.items()}
        return statuses | dict.fromkeys(self.claim.missing, "missing")


def decide(evidence: Evidence) -> Proof | str:
    """The rule. It gives a proof for "wrong", a reason for "unknown", or "" for "right"."""
    if reason := flaw(evidence.fit):
        return reason
    if evidence.is_misshapen():
        return Proof.SHAPE
    if evidence.other_method:
        return evidence.other_method
    if evidence.may_be_meant:
        return difference(evidence)
    if evidence.goes_uphill():
        return Proof.UPHILL
    if evidence.differs_from_known_loss():
        return Proof.DIFFERS
    if evidence.is_no_gradient():
        return Proof.ASYMMETRIC
    if evidence.claim.missing:
        return Proof.MISSING
    return odd_error(evidence.usual) or difference(evidence) or left_open(evidence)


def judge(claim: Claim, seed: int = 0) -> Judgement:
    """Reach the verdict on a claim. A step that is right is judged again, later in its run.

    Args:
        claim: What the learner claims.
        seed: Another seed gives other points beside the learner's own.
    """
    first = _judge_one_pass(claim.on_best_sample(), seed)
    if first.verdict != "right":
        return first
    if second := _if_it_differs(first.claim.next_pass(), seed):
        return replace(second, is_second_pass=True)
    # The settings are those of the real run, but its arrays are not, so this proves nothing.
    if _if_it_differs(first.claim.late_pass(), seed):
        return replace(first, verdict="unknown", reason=CHANGES_LATER)
    return first


def _if_it_differs(later: Claim | None, seed: int) -> Judgement | None:
    """The judgement of a later pass, if some gradient in it is not the true one."""
    with suppress(TypeError, ValueError):  # it may have left something that cannot be traced
        judgement = later and _judge_one_pass(later, seed)
        if judgement and judgement.evidence and judgement.evidence.differing:
            return judgement
    return None


def _judge_one_pass(claim: Claim, seed: int) -> Judgement:
    try:
        evidence = Evidence(claim, seed)
    except CannotTell as error:
        return Judgement(claim, "unknown", reason=str(error))
    if isinstance(outcome := decide(evidence), Proof):
        return Judgement(claim, "wrong", evidence, outcome)
    return Judgement(claim, "unknown" if outcome else "right", evidence, reason=outcome)
