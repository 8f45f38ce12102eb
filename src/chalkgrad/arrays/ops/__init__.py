"""All operations: those of the engine, and one file for each other family.

A *primitive* is an Op with rules of its own. Every other function here is built from primitives,
and so needs no rules.
"""

# ruff: noqa: F403, F405

import inspect

import numpy as np

from ..arithmetic import *
from ..interop.dispatch import OPERATIONS
from .activations import *
from .choices import *
from .convolutions import *
from .elementary import *
from .indexing import *
from .joining import *
from .kinds import guard as guard
from .linear import *
from .losses import *
from .reductions import *
from .shape import *

# NumPy's own code for these only calls other operations, and so runs on a Tensor.
flip, moveaxis, unstack, hsplit, vsplit, dsplit = (
    inspect.unwrap(function)
    for function in (np.flip, np.moveaxis, np.unstack, np.hsplit, np.vsplit, np.dsplit)
)

# A function or primitive that has the name of one of NumPy's functions implements it.
AS_IN_NUMPY = {name for name in dir() if hasattr(np, name) and name[0] != "_"}
AS_IN_NUMPY -= {"identity", "broadcast", "shape"}  # here, these names mean something else
OPERATIONS |= {getattr(np, name): globals()[name] for name in AS_IN_NUMPY}

# These have another name here.
OPERATIONS |= {
    np.amax: max,
    np.amin: min,
    np.around: round,
    np.fabs: abs,
    np.float_power: power,
    np.positive: copy,
    np.where: where_or_nonzero,
    np.linalg.norm: norm,
    np.lib.stride_tricks.sliding_window_view: sliding_window_view,
    "expit": sigmoid,
    "erf": erf,
}
AS_IN_NUMPY |= {"norm", "sliding_window_view"}

# NumPy's own code for these only reads an attribute.
OPERATIONS |= {function: inspect.unwrap(function) for function in (np.shape, np.ndim, np.size)}
