"""A loss that is written in PyTorch, in the form of any other."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.autograd.graph import saved_tensors_hooks

from ...arrays import Array, Tensor, backpropagate, node_of, recording, switched
from ...usercode.reach import Place, Snapshot, reach
from ..loss import Loss, Run, nested_like
from ..protection import protected
from ..tracer import Tracer
from ..watch import mirror_of
from ..weights import Point, Weight, as_leaves
from .copies import Copies, mapped, numbers_of
from .mirror import Mirror
from .modules import StandIns

_MODULES = "torch's modules"  # a root of the snapshot, which is no name of the learner's


class TorchLoss(Loss):
    """The learner's functions get PyTorch's tensors, and what they return is converted back."""

    def __init__(
        self, function: Callable, params: object, *others: object, may_be_layer: bool = False
    ) -> None:
        super().__init__(function, params, *others, may_be_layer=may_be_layer)
        if self.is_passed:
            nested_like(self.params, self._add_weight)
        held = [weight.held for weight in self.weights.values()]
        self._dtype = held[0].dtype
        # Code that is written from scratch marks no tensor, and means all of its weights.
        self._uses_autograd = any(x.requires_grad for x in held)
        # A Snapshot does not look into a library's objects by itself.
        outer = [x for _, x in self.snapshot.places if isinstance(x, torch.nn.Module)]
        if any(isinstance(part, torch.jit.ScriptModule) for x in outer for part in x.modules()):
            raise TypeError("TorchScript hides its steps. Pass the model that it was made from.")
        inner = {id(part): vars(part) for x in outer for part in x.modules()}
        self.snapshot = Snapshot(self.snapshot.roots | {_MODULES: list(inner.values())})

    def _add_weight(self, name: str, x: torch.Tensor) -> None:
        x = x if isinstance(x, torch.Tensor) else torch.tensor(self.start[name])
        if not x.is_floating_point():
            raise TypeError(f"{name} holds {x.dtype}, which has no gradient. Make it of floats.")
        self.weights[name] = Weight(name, x)

    def _find_weights(self) -> None:
        """A list gives its items no names, so those go by the loss's names for them."""
        found, variables = _named({"": self.params}), _named({"loss": self.function}, True)
        for x, name in found.items():
            is_unnamed = not name or name.startswith("[")
            self._add_weight(variables.get(x, f"params{name}") if is_unnamed else name, x)
        if not found:
            raise TypeError(f"this {type(self.params).__name__} holds no weights.")
        self.start = {name: self.plain(x.held).astype(float) for name, x in self.weights.items()}

    def drop_what_is_no_weight(self, keep: Collection[str] = ()) -> None:
        if not isinstance(self.params, torch.nn.Module | Mapping | list | tuple):
            super().drop_what_is_no_weight(keep)

    def plain(self, x: Any) -> Any:
        return mapped(torch.Tensor, lambda t: numbers_of(t).copy(), x)

    @property
    def frozen(self) -> list[str]:
        return super().frozen if self._uses_autograd else []

    def needs_measuring(self, run: Run) -> bool:
        """For those who use autograd, PyTorch's gradient is the truth, `detach` and all."""
        return not (self._uses_autograd and run.loss.needs_gradient)

    @contextmanager
    def _on_copies(self, copies: Copies, point: Point) -> Iterator[dict[str, torch.Tensor]]:
        """Each tensor that the code can reach is swapped for its copy. This gives the weights'."""
        self._copies = copies
        weights = {name: copies.copy_of(x.held, is_weight=True) for name, x in self.weights.items()}
        for name, copy in weights.items():
            np.copyto(numbers_of(copy), point[name])
        with protected(self.snapshot.places), self.snapshot.borrowed():
            for place, x in self.snapshot.places:
                if isinstance(x, torch.Tensor):
                    place.set(copies.copy_of(x))
            yield weights

    @contextmanager
    def at(self, point: Point, promotes: bool = True) -> Iterator[Point]:
        with self._on_copies(Copies(self._dtype, promotes), point):
            yield point

    def untraced_start(self) -> Array:
        with self.at(self.start, promotes=False):
            return self.result_of(self.call(self.function, {})).value

    @contextmanager
    def traced(self, point: Point, thaws: bool = False) -> Iterator[tuple[Tracer, dict]]:
        mirror, tracer, leaves = Mirror(self._dtype), Tracer(self.snapshot), as_leaves(point)
        stand_ins, frozen = StandIns(mirror), self.frozen
        with ExitStack() as stack:
            for name, copy in stack.enter_context(self._on_copies(mirror, point)).items():
                leaves[name].node.needs_gradient = thaws or name not in frozen
                mirror.pair(copy.requires_grad_(leaves[name].requires_grad), leaves[name])
            if not self._uses_autograd:  # then it may write into what autograd would save
                stack.enter_context(saved_tensors_hooks(torch.clone, lambda x: x))
            places = self.snapshot.places
            tracer._swapped = [(p.name, x) for p, x in places if not p.name.startswith(_MODULES)]
            self._tracer = tracer
            with (
                switched(recording),
                switched(mirror_of, stand_ins.held_by),
                stand_ins.noting_calls(),
            ):
                yield tracer, leaves

    def call(self, function: Callable, values: Mapping[str, object]) -> Any:
        """The weights are those that `at` or `traced` has put in place."""
        copies, is_loss = self._copies, function is self.function
        weights = {name: copies.copy_of(x.held) for name, x in self.weights.items()}
        if not isinstance(copies, Mirror):
            with torch.enable_grad(), copies.running():
                result = super().call(function, weights)
            copies.refuse_old_results(result)
            return self.plain(result)
        copies.obeys_cuts = is_loss
        with torch.set_grad_enabled(is_loss or self._uses_autograd), copies.running():
            result = super().call(function, weights)
        self._tracer.precision = copies.precision
        ours = mapped(torch.Tensor, lambda x: copies.mirror_of(copies.copy_of(x)), result)
        if is_loss and isinstance(result, torch.Tensor) and result.requires_grad:
            self._compare_gradients(copies, result, ours)
        return ours

    def _compare_gradients(self, mirror: Mirror, theirs: torch.Tensor, ours: Tensor) -> None:
        """Refuse unless each weight's gradient is PyTorch's."""
        weights = {name: x.held for name, x in self.weights.items()}
        copies = {n: copy for n, x in weights.items() if (copy := mirror.copy_of(x)).requires_grad}
        for name, copy in copies.items():
            for hook in (weights[name]._backward_hooks or {}).values():
                copy.register_hook(hook)
        upstream = np.random.default_rng(0).normal(size=ours.shape)
        found = backpropagate(ours.node, upstream)
        true = torch.autograd.grad(
            theirs,
            [*copies.values()],
            torch.tensor(upstream),
            retain_graph=True,
            materialize_grads=True,
        )
        rounding = 1e-10 * max(x.nan_to_num(0, 0, 0).norm().item() for x in true)
        for (name, copy), expected in zip(copies.items(), map(numbers_of, true)):
            gradient = found.get(node_of(mirror.last_mirror(copy)), 0)
            if not np.allclose(gradient, expected, 1e-7, rounding, equal_nan=True):
                raise ValueError(
                    f"I cannot follow how PyTorch gets the gradient of {name}. It may pass through "
                    "a hook that changes it, TorchScript, a checkpoint or a write in place. Take "
                    "that part out."
                )


def _named(roots: dict[str, object], into_code: bool = False) -> dict[torch.Tensor, str]:
    """The float tensors within reach, by their shortest names. Of a module, only its parameters."""
    names: dict[torch.Tensor, str] = {}
    inside: set[Place | None] = set()  # the places in modules
    for place, x in reach(roots, into_code):
        if place.parent in inside or isinstance(x, torch.nn.Module):
            inside.add(place)
        if isinstance(x, torch.nn.Module):
            for path, p in x.named_parameters(place.name):
                names.setdefault(p, path)
        elif torch.is_tensor(x) and x.is_floating_point() and place not in inside:
            names.setdefault(x, place.name)
    return names
