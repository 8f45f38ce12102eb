"""The ways in which numbers enter and leave a Tensor. None of them loses a gradient unnoticed."""

from __future__ import annotations

import math
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import arrays
from ..graph import flattened, is_constant, unflattened, varies
from ..modes import FrozenValueError, is_printing, nested, on_showing, recording, symbolic, tracing
from ..node import NO_METADATA, Metadata, Node, metadata_of
from ..values import Array, Operand, Shape, TensorBase, Value, to_floats
from .storage import Storage, revalued

if TYPE_CHECKING:
    from ..tensor import Tensor


class Conversions(TensorBase):
    """A Tensor's numbers, apart from its graph."""

    __slots__ = ()

    @property
    def data(self) -> Array:
        """The value, as a NumPy array. Writing to it affects only later computations."""
        self.check_exit(".data")
        return self.writable() if self.shape else self.node.value[()]

    @data.setter
    def data(self, value: Operand) -> None:
        if self.storage is None or value is not self.storage.array:  # not for `t.data -= x`
            self.check_exit("writing to .data")
            value = self.shaped_like_self(value, ".data")
            if self.base is self:  # `a = b` leaves the old array alone, and so does this
                self.last_node, self.storage = self.node, None
            self.assign(value)

    @property
    def grad(self) -> Array | None:
        """The gradient that `backward` found, or None before then."""
        self.check_exit(".grad")
        metadata = self.metadata
        if metadata.gradient is not None and metadata.gradient is not metadata.lent_gradient:
            # `x + y` sends one array to both inputs, and a user may write into what we return.
            metadata.gradient = metadata.lent_gradient = np.array(metadata.gradient, float)[()]
        return metadata.gradient

    @grad.setter
    def grad(self, value: Array | None) -> None:
        metadata = metadata_of(self.node)
        if value is not None and value is not metadata.lent_gradient:
            value = self.shaped_like_self(value, ".grad")
        metadata.gradient = metadata.lent_gradient = value

    @property
    def requires_grad(self) -> bool:
        """Whether `backward` computes its gradient. Changing this makes the Tensor a leaf."""
        return self.node.needs_gradient

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        old, wanted = self.node, bool(wanted)
        if wanted != old.needs_gradient:
            leaf = Node(old.value, needs_gradient=wanted, metadata=None if old.op else old.metadata)
            metadata_of(leaf).is_parameter = wanted
            self.last_node, self.storage = leaf, self.storage if self.base is self else None

    def item(self) -> Any:
        """The value of a Tensor of one number, as a Python float that is outside the graph."""
        if self.size != 1:
            raise ValueError(f".item() needs one number, not shape {self.shape}. Use .data.")
        if tracing.get() and varies(self.node):  # to plain NumPy code it is the same number
            return self[(0,) * self.ndim] if self.shape else self  # type: ignore[index]
        return self.read(".item()").item()

    def to_numpy(self) -> Any:
        """A copy of the value. matplotlib calls this on what it is asked to plot."""
        return self if tracing.get() else np.array(self.read(".to_numpy()"))

    def detach(self) -> Tensor:
        """A Tensor of the same value, through which no gradient flows.

        Example:
            >>> import chalkgrad as cg
            >>> w = cg.Parameter(3.0)
            >>> (w * w.detach()).backward()
            >>> print(w.grad)
            3.0
        """
        if symbolic.get():  # generated code must still compute the value
            return arrays.ops.detach(self)
        return arrays.tensor_of(Node(self.node.value))

    @property
    def shape(self) -> Shape:
        return (self.storage.array if self.last_node is None else self.last_node.value).shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        if not tracing.get():
            raise TypeError("a Tensor's shape cannot be set. Write t = t.reshape(shape).")
        # Its views no longer see it. A traced run is compared with a plain one, in case they did.
        self.last_node, self.storage = arrays.ops.reshape(self, shape).copy().node, None

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))

    @property
    def dtype(self) -> Any:
        return _ScalarType() if not self.shape and self.carries_gradient else self.numbers.dtype

    # What the rest of chalkgrad uses.

    @property
    def carries_gradient(self) -> bool:
        """Whether taking its numbers out now would lose a gradient."""
        return recording.get() and self.node.needs_gradient

    @property
    def metadata(self) -> Metadata:
        """To read from. A view keeps that of its last use, whatever its base has become since."""
        awaits_node = self.storage and (self.storage.writes or not self.last_node)
        node = self.node if awaits_node else self.last_node
        return node.metadata or (NO_METADATA if node.gradient is None else metadata_of(node))

    @property
    def numbers(self) -> Array:
        """The current value, to look at now. It may change later, unlike `.node.value`."""
        return self.last_node.value if self.storage is None else self.storage.array

    @property
    def base(self) -> Any:
        """The Tensor whose numbers this one shows: itself, unless it is a view."""
        return getattr(self.storage, "base", self)

    def check_exit(self, how: str) -> None:
        """Refuse to let a changing value out of a graph that will become a program."""
        if symbolic.get() and not is_constant(self.node):
            raise FrozenValueError(
                f"{how} takes a changing value out of the graph, so generated code would keep "
                "this one value for ever. Stay with Tensors: np.where(condition, a, b) in place "
                "of an `if`, and .detach() in place of .data."
            )

    def read(self, how: str) -> Array:
        """The current value, for a use that takes it out of the graph. `how` names that use."""
        self.check_exit(how)
        return self.node.value

    def writable(self) -> Array:
        """The numbers, in an array whose changes this Tensor will see from now on."""
        if self.storage is None:
            self.storage = Storage(self.last_node)
        elif self.base is not self:
            self.base.writable()
        return self.storage.array

    def assign(self, value: Array) -> None:
        """Give it new numbers, outside the graph. Nobody may write to `value` afterwards."""
        if self.storage is None:
            self.last_node = revalued(self.last_node, value)
        else:
            self.writable()[...] = value

    def shaped_like_self(self, value: Operand, what: str) -> Array:
        """A copy of what is assigned to `.data` or `.grad`. One number fills the whole shape."""
        array = to_floats(value.read(what) if isinstance(value, Conversions) else value, what)
        if array.shape == self.shape:
            return array
        if array.shape:
            raise ValueError(f"{what} must keep its shape {self.shape}; reshape {array.shape}.")
        return np.full(self.shape, array)

    # What Python and NumPy call.

    def __float__(self) -> float:
        if is_printing.get()():
            on_showing.get()(self)
            return float(self.numbers.item())
        if self.carries_gradient:
            raise TypeError(
                "a plain float would lose this Tensor's gradient. For the number alone, to print "
                'or to plot, use t.item(), t.data or f"{t:.3f}". To keep the gradient, write '
                "np.exp(t) for math.exp(t), df.to_numpy() @ w for a DataFrame's df @ w, and "
                "a = cg.Tensor(np.zeros(n)) for an array to fill with a[i] = t."
            )
        return float(self.read("float() or .item()").item())

    def __int__(self) -> int:
        return int(self.read("int()").item())

    def __bool__(self) -> bool:
        return bool(self.read("a branch on a value"))

    def __round__(self, ndigits: int | None = None) -> float:
        on_showing.get()(self)
        return round(self.read("round()").item(), ndigits)

    def __index__(self) -> int:
        if self.shape or self.carries_gradient or self.read("an index") % 1:
            raise TypeError(
                "only a whole number with no gradient is an index, or fits an array of integers. "
                "Use int(t) for the first, and an array of floats for the second."
            )
        return int(self)

    def __format__(self, spec: str) -> str:
        on_showing.get()(self)
        return format(self.numbers.item() if spec and self.size == 1 else str(self), spec)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> Array:
        """What NumPy gets when it insists: the numbers, or Tensors if they must stay in a graph."""
        is_traced = symbolic.get() and self.dtype == float and not is_constant(self.node)
        if not self.carries_gradient and not is_traced:
            self.check_exit("turning a Tensor into an array")
            return np.array(self.data, dtype, copy=copy)
        if copy is False or (dtype is not None and dtype != np.object_):
            raise (ValueError if copy is False else TypeError)(
                "an array of plain numbers would lose this Tensor's gradient. Use .data for the "
                "numbers alone, and cg.Tensor(np.zeros(n)) for an array to fill with a[i] = t."
            )
        return arrays.object_arrays.one_by_one(self, is_alias=not copy)

    def __reduce__(self) -> tuple:
        if (nested.get() or symbolic.get()) and self.carries_gradient:
            raise TypeError("a pickle would lose this Tensor's gradient. Use t.copy(), or t.data.")
        return _unpickled, (isinstance(self, arrays.Parameter), flattened(self.node))

    def __copy__(self) -> Tensor:
        return arrays.ops.copy(self)

    def __deepcopy__(self, memo: dict) -> Tensor:
        if nested.get() or symbolic.get():  # a copy is one more step of the function being run
            return arrays.ops.copy(self)
        return _unpickled(*deepcopy(self.__reduce__()[1], memo))


def _unpickled(is_parameter: bool, steps: list[tuple]) -> Tensor:
    node = unflattened(steps)
    metadata_of(node).is_orphan = False
    return arrays.tensor_of(node, arrays.Parameter if is_parameter else arrays.Tensor)


class _ScalarType:
    """The `.dtype` of a scalar with a gradient: float64, but for its `.type`.

    `np.mean([s, t])` ends by calling that on its result, which would make a plain float of it.
    """

    dtype = np.dtype(float)  # by which NumPy reads this as a dtype

    def type(self, x: object) -> Value:
        return arrays.operand(x)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dtype, name)

    def __eq__(self, other: object) -> bool:
        return self.dtype == other

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return str(self.dtype)
