"""Choosing between NumPy and PyTorch. The bridge to PyTorch is imported only for its objects."""

import sys
from collections.abc import Callable, Iterator, Sequence

from ..arrays import Array, Node
from ..usercode.reach import reach
from .loss import Loss, is_pytorchs


def loss_for(
    function: Callable[..., object], params: object, *others: object, may_be_layer: bool = False
) -> Loss:
    """The Loss that suits the kind of `params`."""
    if isinstance(params, Iterator):  # as PyTorch's model.parameters() is
        params = list(params)
    kind: type[Loss] = Loss
    if "torch" in sys.modules and any(is_pytorchs(x) for _, x in reach({"": params}, False)):
        from .pytorch.loss import TorchLoss

        kind = TorchLoss
    return kind(function, params, *others, may_be_layer=may_be_layer)


def foreign_layer(
    layer: object, inputs: Sequence[object]
) -> tuple[Callable, Callable, dict] | None:
    """The arguments of `check` for a `torch.autograd.Function`. For any other layer, None."""
    layer = getattr(layer, "__self__", layer)  # it may be given as MyFunction.apply
    if "torch.autograd.function" not in (x.__module__ for x in getattr(layer, "__mro__", ())):
        if any(map(is_pytorchs, inputs)):
            raise TypeError(
                "with PyTorch's tensors, check_layer takes a torch.autograd.Function. For other "
                "code, write a loss of the output, and call cg.check(loss, by_hand, params)."
            )
        return None
    from .pytorch.function import as_loss

    return as_loss(layer, inputs)  # type: ignore[arg-type]


def foreign_sample(
    model: object, batch: Array, y: object, loss: Callable | None
) -> tuple[Node, Node, Node] | None:
    """For a PyTorch model, the nodes of its input, its output and the loss. For others, None."""
    if not is_pytorchs(model):
        return None
    from .pytorch.network import traced_sample

    return traced_sample(model, batch, y, loss)
