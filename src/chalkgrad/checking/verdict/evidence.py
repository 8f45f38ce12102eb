"""Everything that is measured about a claim. decision.py draws the conclusion."""

import ast
from contextlib import suppress
from itertools import chain, product, starmap

import numpy as np

from ...arrays import ancestors
from ...record.printing import digits, listed
from ...tracing.loss import is_named_as_data
from ...tracing.weights import holds_floats
from ...usercode.lines import Line
from ..claims.claim import Claim
from ..reading.gradient_names import is_gradient_name
from ..reading.source import Source, parts_of
from ..reading.syntax import STATEMENTS
from .choice import choose_loss
from .losses import LIKELY, MOVING_TARGET, is_stretched
from .methods import has_an_optimiser, may_rescale_its_gradient, moved_before
from .symmetry import is_asymmetric, some_of
from .trials import Explorer, Status, Trial, is_on_a_kink, untried_branches
from .truth import largest

GIVE_THE_LOSS = "Say which loss you mean, with --loss for a file or loss= for check_step"
_PRIORITY = ("wrong", "right", "unknown")  # among the verdicts at several points
MIN_DIFFERENCE = 0.01


class CannotTell(Exception):
    """There is nothing to compare. The message says why."""


def _is_stale(claim: Claim, own: Trial, others: list[Trial]) -> bool:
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


def _is_looped_over(line: Line, starts: int) -> bool:
    """Whether a loop has started a line again. A comprehension or a long statement does so too."""
    for statement in parts_of(Source.of(line.file).tree, STATEMENTS):
        span = range(statement.lineno, statement.end_lineno + 1)
        if line.number in span:
            return starts > len(span) and not parts_of(statement, ast.comprehension)
    return False


class Evidence:
    """A claim, fitted to its best loss and compared with it at several points.

    Args:
        claim: What the learner claims.
        seed: Another seed gives other points beside the learner's own.

    Attributes:
        fit: The loss that the claim is about, or else the nearest one.
        usual: The best of the usual losses, if there is one.
        trials: The comparisons. The first is at the learner's own point.
        differing: The gradients that are not those of `fit`.
        other_method: Why a difference proves nothing, if the step is not plain gradient descent.
        takes_turns: Whether that is because a gradient is worked out after another weight's update.

    Raises:
        CannotTell: The claim cannot be compared with any loss.
    """

    def __init__(self, claim: Claim, seed: int) -> None:
        if claim.obstacle or not claim.start:
            raise CannotTell(
                claim.obstacle
                or claim.gap
                or "the step moves no weight by an amount that depends on it"
            )
        self.claim, explorer = claim, Explorer(claim, seed)
        own, probes = claim.trace(claim.start), explorer.probes() if claim.can_move else []
        if claim.is_update and len(probes) < 3:
            raise CannotTell("the step gives no finite numbers at the points that I tried")
        fit, self.usual = choose_loss(claim, probes or [own])
        if not fit:
            raise CannotTell(
                f"I find no loss, and no place where a prediction meets its target. {GIVE_THE_LOSS}"
            )
        self.fit = fit
        self.trials: list[Trial] = []
        for trace in chain([own], probes, explorer.further(self.trials)):
            with suppress(KeyError):  # on another branch, the code need not compute this loss
                self.trials.append(fit.trial(trace))
        first, *others = self.trials
        if others and _is_stale(claim, first, others):
            self.trials, others = [first], []
        if not self.is_misshapen() and is_on_a_kink(first.truth.run):  # either derivative is right
            first.verdicts.update(dict.fromkeys(first.differing, "unknown"))
        self.differing = [*{name: 0 for x in self.trials for name in x.differing}]
        # The trials at random points, those that show the most differences first.
        self.telling = sorted(others, key=lambda x: -len(x.differing)) or [first]
        # The weights that differ from a gradient that is not simply 0.
        self._at_stake = [n for n in self.differing if not all(x.is_flat(n) for x in self.telling)]
        self.statuses: dict[str, Status] = {
            name: min((x.verdicts[name] for x in self.trials), key=_PRIORITY.index)
            for name in own.results
        }
        if fit.loss.source != "given":  # a weight that this loss ignores may belong to another
            self.statuses |= dict.fromkeys({*self.differing} - {*self._at_stake}, "unknown")
        self.takes_turns = False
        self._may_be_meant = False  # each difference comes after a true gradient
        self.other_method = self._other_method()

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
        fit, claim = self.fit, self.claim
        if fit.loss.source == "given":
            return any(
                name not in fit.scaled or fit.fitted.get(name, 0) <= 0 for name in self.differing
            )
        # A script may have several losses, may leave a constant factor for a later line, and may
        # call its own rough estimate by finite differences a gradient.
        return not (claim.is_update or fit.loss.is_assumed) and any(
            x.misfit + abs(x.rate - 1) * (name not in fit.trace.intermediates) > MIN_DIFFERENCE
            for name, x in fit.weights.items()
            if name in self._at_stake
        )

    def _other_method(self) -> str:
        """Why a difference proves nothing, if the step is not plain gradient descent.

        A weight whose own update explains its difference becomes "unknown".
        """
        fit = self.fit
        # One that is off by a constant factor has no optimiser to blame.
        names = some_of([n for n in self._at_stake if fit.fitted.get(n) in (None, fit.rates[n])])
        if not (names and self.claim.is_update) or self.claim.replaced:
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
        self.statuses.update(dict.fromkeys(excused, "unknown"))
        self._may_be_meant = excused == names
        if self._may_be_meant and has_an_optimiser(names[0], fit.trace, set(fit.nodes)):
            return f"the update of {names[0]} changes its gradient in a way that I do not know"
        return ""

    def is_inconclusive(self) -> bool:
        """Whether a difference may be meant: a weight is solved for, or has a rate of its own."""
        return bool(self.claim.replaced) or self._may_be_meant

    def is_no_gradient(self) -> bool:
        """Whether the claim is provably the gradient of no loss at all."""
        fit = self.fit
        # Unless something marks it as an attempt at a gradient, it may be a simulation.
        is_an_attempt = fit.fitted or (self.usual and self.usual.loss.rank == LIKELY)
        if not (self._at_stake and is_an_attempt) or fit.trace.intermediates:
            return False
        agreeing = [name for name in fit.weights if name not in self.differing]
        names = some_of(self._at_stake) + some_of(agreeing)
        return is_asymmetric(names, self.telling[:2], fit.tolerance / 10)

    def own_loss_missed(self) -> str:
        """The loss that the program computes, if plain descent on it would be another step."""
        loss = self.fit.loss
        is_plain = self.takes_turns or not (self.other_method or self.flaw())
        if not (self._at_stake and is_plain):
            return ""
        return loss.model if loss.is_assumed else loss.phrase

    def difference(self) -> str:
        """How the claim differs from the nearest loss, when that proves nothing."""
        if self.claim.replaced:
            return (
                f"the new value of {listed([*self.claim.replaced])} does not start from the old "
                "one. Unless you solve for it exactly, look for a slip such as `=-` for `-=`"
            )
        fit, name = self.fit, self.differing[0]
        ratio = fit.fitted.get(name, np.nan) / fit.rates[name]
        if abs(ratio - 1) > MIN_DIFFERENCE:
            return (
                f"the gradient of {name} is {digits(ratio)} times what I expect from "
                f"{fit.loss.phrase}. Unless you mean that, look there or in another weight's "
                "gradient for a wrong sign, a mean in place of a sum, or a missing constant"
            )
        if self.usual and self.usual.fits_all and not fit.fits_all:
            return (
                f"it is the exact gradient of another loss, {self.usual.loss.text}. One of the two "
                f"is not what you meant. {GIVE_THE_LOSS}"
            )
        if self.own_loss_missed():
            return f"it may be the gradient of another loss. {GIVE_THE_LOSS}"
        return (
            f"what you compute is not the gradient of {fit.loss.phrase}, but it may be that of "
            f"another loss. {GIVE_THE_LOSS}"
        )

    def flaw(self) -> str:
        """Why the numbers prove nothing either way, if they do not."""
        fit, traced = self.fit, self.fit.trace.results
        if not self.claim.is_update:
            return ""
        if not fit.weights:
            return "the loss does not change with the weights. Look at the forward pass"
        plain = self.claim.run(fit.trace.point)
        for name in fit.weights:
            error = np.resize(plain[name], traced[name].shape) - traced[name].value
            if largest(error) > fit.tolerance * largest(plain[name]):
                return "the step gives other numbers when it is traced, or each time that it runs"
        if fit.loss.rank == MOVING_TARGET:
            return (
                f"the step follows {fit.loss.phrase} only if the target is held fixed, though it "
                f"depends on the weights, as in temporal-difference learning. {GIVE_THE_LOSS}"
            )
        return ""

    def odd_error(self) -> str:
        """What is suspect about the error, though the step may be its exact gradient."""
        if not self.usual:
            return ""
        node, watch = self.usual.loss.errors[0].node, self.fit.trace.run.watch
        starts = watch.starts[lines := watch.lines_of(node)]
        if lines and is_stretched(node):
            return (
                f"at {lines[-1].place} a column meets a flat array or a row, so NumPy pairs each "
                "prediction with every target. Give them the same shape"
            )
        if len(starts) > 1 and node.order > starts[-1] and _is_looped_over(lines[-1], len(starts)):
            return (
                f"{lines[-1].place} works out {len(starts)} errors, and only the last reaches "
                "the step. If they should add up, look for `=` in place of `+=`"
            )
        return ""

    def gap(self) -> str:
        """What was left out that could hide a wrong gradient, though all the numbers agree."""
        # An `if` may have nothing to do with the loss, as when it only ends the training.
        if self.claim.can_move and (lines := untried_branches(self.trials, False)):
            return (
                f"the choice at {lines[0].place} went the same way at every point that I tried, "
                "so its other side is not checked"
            )
        if undecided := [name for name, status in self.statuses.items() if status == "unknown"]:
            return (
                f"no point that I tried decides the gradient of {undecided[0]}. The loss is not "
                "finite there, or units saturate or sit on a kink. Try smaller weights or inputs"
            )
        step = set(self.fit.trace.graph)
        variables = self.fit.trace.run.variables
        unused = {
            v.name for v in variables if getattr(v.value, "edges", ()) and v.value not in step
        }
        for name, weight in product(sorted(unused), self.claim.unmoved):
            if is_gradient_name(name, weight) and not is_named_as_data(weight):
                return f"{name} is computed, but no step moves {weight}, so I cannot check it"
        return self.claim.gap
