"""Everything that is measured about a claim. decision.py draws the conclusion."""

from contextlib import suppress
from itertools import chain, product, starmap

import numpy as np

from ...arrays import ancestors
from ...tracing.weights import holds_floats
from ..claims.claim import Claim
from .choice import choose_loss
from .losses import LIKELY
from .methods import has_an_optimiser, may_rescale_its_gradient, moved_before
from .symmetry import is_asymmetric, some_of
from .trials import Explorer, Trial, WeightVerdict, is_on_a_kink

GIVE_THE_LOSS = "Say which loss you mean, with --loss for a file or loss= for check_step"
MIN_DIFFERENCE = 0.01
_PRIORITY = ("wrong", "right", "unknown")  # among the verdicts at several points


class CannotTell(Exception):
    """There is nothing to compare. The message says why."""


class Evidence:
    """A claim, fitted to its best loss and compared with it at several points.

    Args:
        claim: What the learner claims.
        seed: Another seed gives other points beside the learner's own.

    Attributes:
        fit: The loss that the claim is about, or else the nearest one.
        usual: The best of the usual losses, if there is one.
        trials: The comparisons. The first is at the learner's own point.
        telling: Those at random points, the ones that show the most differences first.
        statuses: The verdict on each gradient, as far as its numbers go.
        differing: The gradients that are not those of `fit`.
        at_stake: Those among them whose true gradient is not simply 0.
        other_method: Why a difference proves nothing, if the step is not plain gradient descent.
        takes_turns: Whether that is because a gradient is worked out after another weight's update.
        may_be_meant: Whether a weight is solved for, or each difference follows a true gradient.

    Raises:
        CannotTell: The claim cannot be compared with any loss.
    """

    takes_turns = False

    def __init__(self, claim: Claim, seed: int) -> None:
        if claim.obstacle or not claim.start:
            why = "the step moves no weight by an amount that depends on it"
            raise CannotTell(claim.obstacle or claim.gap or why)
        explorer, trials = Explorer(claim, seed), list[Trial]()
        own, probes = claim.trace(claim.start), explorer.probes() if claim.can_move else []
        if claim.is_update and len(probes) < 3:
            raise CannotTell("the step gives no finite numbers at the points that I tried")
        fit, self.usual = choose_loss(claim, probes or [own])
        if not fit:
            raise CannotTell(
                f"I find no loss, and no place where a prediction meets its target. {GIVE_THE_LOSS}"
            )
        for trace in chain([own], probes, explorer.further(trials)):
            with suppress(KeyError):  # on another branch, the code need not compute this loss
                trials.append(fit.trial(trace))
        if _is_stale(claim, *trials):
            del trials[1:]
        self.claim, self.fit, self.trials, [first, *others] = claim, fit, trials, trials
        if not self.is_misshapen() and is_on_a_kink(first.truth.run):  # either derivative is right
            first.verdicts.update(dict.fromkeys(first.differing, "unknown"))
        self.telling = sorted(others, key=lambda x: -len(x.differing)) or trials
        self.differing = [*{name: 0 for x in trials for name in x.differing}]
        flat = {name for name in self.differing if all(x.is_flat(name) for x in self.telling)}
        self.at_stake = [name for name in self.differing if name not in flat]
        self.statuses: dict[str, WeightVerdict] = {
            name: min((x.verdicts[name] for x in trials), key=_PRIORITY.index)
            for name in own.results
        }
        if fit.loss.source != "given":  # a weight that this loss ignores may belong to another
            self.statuses |= dict.fromkeys(flat, "unknown")
        self.may_be_meant = bool(claim.replaced)
        self.other_method = self._other_method() if claim.is_update and not claim.replaced else ""

    def _other_method(self) -> str:
        """A weight whose own update explains its difference also becomes "unknown"."""
        fit = self.fit
        # One that is off by a constant factor has no optimiser to blame.
        names = some_of([n for n in self.at_stake if fit.fitted.get(n) in (None, fit.rates[n])])
        if not names:
            return ""
        if self.claim.is_repeated:
            return "it updates the weights several times in a row. Check a step of just one update"
        for name in some_of([*self.statuses]):
            if first := moved_before(name, fit.trace):
                self.takes_turns = True
                return (
                    f"the gradient of {name} is worked out afresh after {first} has moved. If "
                    "they are not meant to take turns, compute every gradient before any update"
                )
        excused = [n for n in names if may_rescale_its_gradient(n, self.telling, bool(fit.fitted))]
        self.statuses |= dict.fromkeys(excused, "unknown")
        self.may_be_meant = excused == names
        if self.may_be_meant and has_an_optimiser(names[0], fit.trace, set(fit.nodes)):
            return f"the update of {names[0]} changes its gradient in a way that I do not know"
        return ""

    def is_misshapen(self) -> bool:
        """Whether a gradient has a shape that cannot be right."""
        own = self.trials[0]
        # Without an update or a known loss, only its name says that it is a gradient at all.
        is_gradient = self.claim.is_update or not self.fit.loss.is_assumed
        return is_gradient and any(starmap(own.is_misshapen, own.given.items()))

    def goes_uphill(self) -> bool:
        """Whether a weight moves exactly up the gradient of a loss that is meant to fall."""
        fit = self.fit
        knows_the_way = self.claim.is_update and fit.loss.source != "computed"
        return knows_the_way and fit.fits_all and min(fit.fitted.values()) < 0

    def differs_from_known_loss(self) -> bool:
        """Whether it differs from the given loss. Without an update, a computed one counts too."""
        fit = self.fit
        if fit.loss.source == "given":
            return any(x not in fit.scaled or fit.fitted.get(x, 0) <= 0 for x in self.differing)
        # A script may have several losses, may leave a constant factor for a later line, and may
        # call its own rough estimate by finite differences a gradient.
        return not (self.claim.is_update or fit.loss.is_assumed) and any(
            x.misfit + (0 if name in fit.trace.intermediates else abs(x.rate - 1)) > MIN_DIFFERENCE
            for name, x in fit.weights.items()
            if name in self.at_stake
        )

    def is_no_gradient(self) -> bool:
        """Whether the claim is provably the gradient of no loss at all."""
        fit = self.fit
        # Unless something marks it as an attempt at a gradient, it may be a simulation.
        is_an_attempt = fit.fitted or (self.usual and self.usual.loss.rank == LIKELY)
        if not (self.at_stake and is_an_attempt) or fit.trace.intermediates:
            return False
        agreeing = [name for name in fit.weights if name not in self.differing]
        names = some_of(self.at_stake) + some_of(agreeing)
        return is_asymmetric(names, self.telling[:2], fit.tolerance / 10)


def _is_stale(claim: Claim, own: Trial, *others: Trial) -> bool:
    """Whether right gradients rest on numbers from before, as those of a notebook's cell may.

    Those are the gradients themselves, or values of the forward pass that are kept in variables.
    """
    if claim.is_update or own.differing or not all(x.differing for x in others):
        return False
    kept = [x for place, x in claim.snapshot.places if holds_floats(x) and not place.parent]
    forward = [x.value for x in ancestors(own.truth.run.loss)[:-1] if x.edges and not x.op.moves]
    return any(np.any(x) and np.array_equal(x, y) for x, y in product(kept, forward)) or all(
        x.any() and np.array_equal(x, other.given[name])
        for other in others
        for name, x in own.given.items()
    )
