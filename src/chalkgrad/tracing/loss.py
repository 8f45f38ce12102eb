"""A loss with its parameters, in each of the forms that users hand over."""

import inspect
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from ..arrays import (
    Array,
    Node,
    Tensor,
    ancestors,
    node_of,
    numbers_in,
    switched,
    symbolic,
    tracing,
)
from ..nn import Module
from ..usercode.attempts import Attempt
from ..usercode.reach import Snapshot, reach
from .protection import protected
from .tracer import Tracer, name_the_line
from .watch import Variable, Watch
from .weights import Point, Weight, as_leaves, shape_as_numbers, weights_in

# Nothing but its name tells an object's data or settings from its weights.
_DATA = (
    r"[xyt]s?|in(put)?s?|targets?|labels?|data|features|samples|answers|outputs?|truth|mask|"
    r"train|test|batch|lr|eta|rate|lam(bda|bd)?|reg|decay|momentum|eps(ilon)?|dropout"
)


def is_named_as_data(name: str) -> bool:
    """Whether the last word of a path is like `X_train`, and unlike `input_weights`."""
    last = "".join(re.findall(r"[^\W\d]\w*", name)[-1:])
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]", last)]
    is_weight = {"w", "b", "weight", "weights", "bias"} & {*words}
    return not is_weight and any(re.fullmatch(_DATA, word) for word in words)


class Run(NamedTuple):
    """What is left of running a loss on Tensors."""

    loss: Node
    parameters: dict[str, Node]
    variables: list[Variable] = []
    watch: Watch = Watch()
    precision: np.dtype = np.dtype(float)
    is_random: bool = False


class Loss:
    """With a dict or a list, functions take the parameters. With an object, they take nothing.

    `others` are more functions that will be called in the same way. With `may_be_layer`, the
    function may return an array. Make one with `frameworks.loss_for`.
    """

    def __init__(
        self,
        function: Callable[..., object],
        params: object,
        *others: object,
        may_be_layer: bool = False,
    ) -> None:
        if not callable(function):
            refuse_foreign(function)
            raise TypeError(
                "the loss must be a function, so that it can be run again: `def loss(W, b): ...` "
                "with a dict of arrays, or `lambda: nn.mse(model(x), y)` with a Module."
            )
        self.function, self.params = function, params
        self.result_of = one_array if may_be_layer else one_number
        self.is_passed = isinstance(params, Mapping | list | tuple) and not (
            params and not inspect.signature(function).parameters
        )
        self.snapshot = Snapshot({"": params, "loss": function, "others": others})
        self.weights: dict[str, Weight] = {}
        self.left_out: list[str] = []  # what an object holds that is taken for data
        if self.is_passed:
            self.start: Point = {}
            nested_like(
                params, lambda name, x: self.start.setdefault(name, numbers_in(self.plain(x), name))
            )
            self._arguments(function, params)
        else:
            self._find_weights()
            if not takes(function):
                raise TypeError("with an object, the functions take nothing: lambda: loss(model).")

    def _find_weights(self) -> None:
        if isinstance(self.params, Module):
            self.weights = {name: Weight(name, p) for name, p in self.params.named_parameters()}
        else:
            own = {(id(p.holder), p.key) for p, _ in reach({"": self.params}, into_code=False)}
            for name, weight in weights_in(self.snapshot.places).items():
                if any((id(p.holder), p.key) in own for p in weight.places):
                    self.weights[name] = weight
        if not self.weights:
            raise TypeError(
                'params must be a dict such as {"W": W, "b": b}, a list of arrays, or an object '
                f"that holds arrays of floats, not this {type(self.params).__name__}."
            )
        self.start = {name: weight.value for name, weight in self.weights.items()}

    def drop_what_is_no_weight(self, keep: Collection[str] = ()) -> None:
        """A plain object also holds data, settings, and values that it stores on the way."""
        if self.is_passed or isinstance(self.params, Module):
            return
        used = [*self.start]
        with Attempt(TypeError, ValueError):  # if it cannot be traced, the next run says so
            run = self.run(self.start)
            read = set(ancestors(run.loss))
            used = [name for name, node in run.parameters.items() if node in read]
        self.left_out = [name for name in used if is_named_as_data(name) and name not in keep]
        for name in self.start.keys() - ({*used, *keep} - {*self.left_out}):
            del self.weights[name], self.start[name]

    def plain(self, x: object) -> Any:
        """`x` with NumPy's arrays in place of another library's."""
        return x

    @property
    def frozen(self) -> list[str]:
        """The weights that their owner has said need no gradient."""
        return [n for n, x in self.weights.items() if not getattr(x.held, "requires_grad", True)]

    def needs_measuring(self, run: Run) -> bool:
        """Whether central differences can, and should, confirm the automatic gradient."""
        return run.precision.itemsize == 8

    def _arguments(self, function: Callable, params: Any) -> tuple[tuple, dict]:
        """The parameters one by one if `function` takes them so, and else all in one argument."""
        is_dict = isinstance(params, Mapping)
        whole: tuple[tuple, dict] = ((params,), {})
        spread = ((), params) if is_dict else (params, {})
        forms = [spread, whole] if is_dict or len(params) > 1 else [whole, spread]
        for args, kwargs in forms:
            if takes(function, *args, **kwargs):
                return args, kwargs
        raise TypeError(
            f"{getattr(function, '__name__', 'the function')} must take the parameters one by one, "
            "as in loss(W, b), where the names are a dict's keys, or all together, as in "
            "loss(params). Give it just those arguments, or wrap it in a lambda."
        )

    def call(self, function: Callable, values: Mapping[str, object]) -> Any:
        """Call the loss or another function. Unless they are passed, `values` are in place."""
        if not self.is_passed:
            return function()
        args, kwargs = self._arguments(function, nested_like(self.params, lambda n, _: values[n]))
        return function(*args, **kwargs)

    @contextmanager
    def at(self, point: Point) -> Iterator[Point]:
        """Plain copies of the weights, in their places. Afterwards, all is as it was."""
        with protected(self.snapshot.places), self.snapshot.borrowed():
            for name, weight in self.weights.items():
                weight.put(point[name])
            yield {name: value.copy() for name, value in point.items()}

    def value(self, point: Point) -> float:
        """The loss as NumPy itself computes it."""
        return one_number(self._plain_result(point)).value.item()

    def _plain_result(self, point: Point) -> Array:
        with self.at(point) as values:
            try:
                result = self.call(self.function, values)
            except AttributeError:  # it may use what only a Tensor has, such as .sigmoid()
                result = self.call(self.function, {n: Tensor(x) for n, x in values.items()})
            return self.result_of(result).value

    @contextmanager
    def traced(self, point: Point, thaws: bool = False) -> Iterator[tuple[Tracer, dict]]:
        """Like `at`, on Tensors. `thaws` gives a frozen Parameter a gradient too."""
        tracer, leaves = Tracer(self.snapshot), as_leaves(point)
        for name, weight in self.weights.items():
            if isinstance(weight.held, Tensor):
                leaves[name].node.needs_gradient = thaws or weight.held.requires_grad
                leaves[name].name = weight.held.name
        # Code that is written for Tensors means by .item() what a Tensor does.
        manner = switched(tracing, None) if isinstance(self.params, Module) else nullcontext()
        with protected(self.snapshot.places), tracer.tracing(self.weights, leaves), manner:
            yield tracer, leaves

    def run(self, point: Point, thaws: bool = False) -> Run:
        with self.traced(point, thaws) as (tracer, leaves):
            parameters = {name: leaf.node for name, leaf in leaves.items()}
            try:
                with tracer.watch:
                    result = self.call(self.function, leaves)
            except Exception as error:
                name_the_line(error)
                raise
            loss, is_random = self.result_of(result), self.snapshot.has_drawn()
            return Run(
                loss, parameters, tracer.variables, tracer.watch, tracer.precision, is_random
            )

    def untraced_start(self) -> Array:
        return self._plain_result(self.start)

    def faithful_run(self) -> Run:
        """A run at the start, which is refused unless it gives what plain arrays give."""
        run = self.run(self.start)
        with switched(symbolic, False), np.errstate(all="ignore"):
            traced, plain = run.loss.value, self.untraced_start()
            closeness = np.finfo(run.precision).eps ** 0.5
            room = closeness * (np.max(abs(plain), initial=0) + 1e-3)
            differs = (
                traced.size != plain.size or (abs(traced.ravel() - plain.ravel()) > room).any()
            )
        if differs:
            raise ValueError(
                f"the loss gives {plain} on arrays, and {traced} when it is traced. If it "
                "tests type(x), use isinstance. If it is random, use a generator made outside it."
            )
        return run


def nested_like(params: object, leaf: Callable[[str, object], object], name: str = "") -> object:
    """The same lists and dicts, with `leaf(its name, its value)` in place of each array."""
    if isinstance(params, Mapping):
        return {
            key: nested_like(x, leaf, f"{name}[{key!r}]" if name else str(key))
            for key, x in params.items()
        }
    if isinstance(params, list | tuple) and (shape_as_numbers(params) is None or not name):
        items = [nested_like(x, leaf, f"{name or 'params'}[{n}]") for n, x in enumerate(params)]
        return getattr(params, "_make", type(params))(items)
    return leaf(name, params)


def takes(function: Callable, /, *args: object, **kwargs: object) -> bool:
    """Whether `function` can be called with these arguments."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def one_array(loss: object) -> Node:
    refuse_foreign(loss)
    if loss is None:
        raise TypeError("the loss is None. If it is a function's result, end that with `return`.")
    if isinstance(loss, tuple | dict) and len(loss) > 1:
        raise TypeError(f"the loss is a {type(loss).__name__}. Return the one number alone.")
    return node_of(loss)


def one_number(loss: object) -> Node:
    node = one_array(loss)
    if node.size != 1:
        raise ValueError(f"the loss must be one number, not shape {node.shape}. Take its sum.")
    return node


def is_pytorchs(x: object) -> bool:
    """Whether `x` is one of PyTorch's tensors or modules. This does not import PyTorch."""
    torch = sys.modules.get("torch")
    return hasattr(torch, "nn") and isinstance(x, torch.Tensor | torch.nn.Module)  # type: ignore[union-attr]


def refuse_foreign(loss: object) -> None:
    if is_pytorchs(loss):
        raise TypeError(
            "this loss is a PyTorch tensor, whose graph does not keep its data or its names. Pass "
            "the function that computes it, together with its model or tensors, as in "
            "cg.draw(lambda: F.mse_loss(model(x), y), model)."
        )
