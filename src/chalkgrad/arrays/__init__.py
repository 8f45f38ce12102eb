"""What makes the engine's Tensor act as a NumPy array, and `grad` with its relatives.

tensor.py, op.py and node.py extend the engine's three classes. ops/ has the other operations, and
interop/ has NumPy's dispatch, views and writes. The rest of chalkgrad uses the names below.
"""

# ruff: noqa: F401

from ..engine.node import tick
from . import ops
from .differences import check_rules
from .gradients import contribution_of, gradients_of
from .graph import ancestors, rebuilt, recomputed, varies
from .interop import dispatch, object_arrays, writes
from .interop.dispatch import OPERATIONS
from .interop.operands import Mask, comparison_of, holds_tensor, node_of, operand
from .interop.storage import is_same
from .modes import (
    FrozenValueError,
    adopted,
    is_printing,
    nested,
    no_grad,
    on_backward,
    on_showing,
    recording,
    switched,
    symbolic,
    tracing,
)
from .node import NO_METADATA, Node, metadata_of
from .op import Op
from .ops.kinds import Variadic
from .passes import ApplyRule, backpropagate, topological_sort, vjp
from .settings import number_from, whole_number
from .tensor import Parameter, Tensor, tensor_of
from .transforms import (
    apply_forward_rule,
    create_graph,
    grad,
    hessian,
    jacobian,
    jvp,
    tangents_of,
    value_and_grad,
)
from .values import (
    Array,
    Operand,
    Shape,
    Value,
    numbers_in,
    to_array,
    to_floats,
)
