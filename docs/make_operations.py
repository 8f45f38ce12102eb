"""Writes the table of operations by running each rule on Tensors. Run it through `make docs`."""

import ast
import textwrap
from pathlib import Path

import numpy as np

import chalkgrad as cg
from chalkgrad.arrays import ops
from chalkgrad.arrays.op import PRIMITIVES as ALL
from chalkgrad.record.formula import Writer, name
from chalkgrad.record.symbolic.calculus import Calculus, upstream_of

# In the order of their definition, less those that the engine and the tracer use internally.
INTERNAL = ("with_data", "strided", "count", "one_hot", "unpool2d", "eye")
PRIMITIVES = {key: op for key, op in ALL.items() if key not in INTERNAL}


def written(x, y):
    t = x.copy()
    t[0] = cg.Parameter(y.data[0])
    return t


def images(*shape):
    return cg.Parameter(np.arange(np.prod(shape)).reshape(shape))


STEPS = (1, 1), (0, 0)
# An elementwise operation is shown on its inputs alone. The others need an example.
EXAMPLES = {
    "fixed_power": lambda x, y: x**3,
    "where": lambda x, y: np.where(cg.Tensor(x.data > 1), x, y),
    "reshape": lambda x, y: x.reshape(6),
    "transpose": lambda x, y: PRIMITIVES["transpose"](x, (1, 0)),
    "T": lambda x, y: x.T,
    "broadcast_to": lambda x, y: np.broadcast_to(x, (4, 2, 3)),
    "sum": lambda x, y: x.sum(),
    "mean": lambda x, y: x.mean(),
    "max": lambda x, y: x.max(),
    "min": lambda x, y: x.min(),
    "norm": lambda x, y: np.linalg.norm(x),
    "cumsum": lambda x, y: x.cumsum(axis=0),
    "softmax": lambda x, y: cg.softmax(x),
    "log_softmax": lambda x, y: cg.log_softmax(x),
    "logsumexp": lambda x, y: cg.logsumexp(x),
    "getitem": lambda x, y: x[[0, 0, 1]],
    "scatter": lambda x, y: PRIMITIVES["scatter"]([x], [([0, 2],)], (3, 3)),
    "setitem": written,
    "diagonal": lambda x, y: np.diagonal(x),
    "sliding_window_view": lambda x, y: cg.sliding_window_view(cg.Parameter(x.data[0]), 2),
    "matmul": lambda x, y: x @ cg.Parameter(y.data.T),
    "outer": lambda x, y: np.outer(cg.Parameter(x.data[0]), cg.Parameter(y.data[0])),
    "einsum": lambda x, y: np.einsum("ij,kj->ik", x, y),
    "stack": lambda x, y: np.stack([x, y]),
    "concatenate": lambda x, y: np.concatenate([x, y]),
    "trace": lambda x, y: np.trace(images(2, 2)),
    "var": lambda x, y: x.var(),
    "std": lambda x, y: x.std(),
    "pad": lambda x, y: np.pad(images(3), 1),
    "convolve": lambda x, y: np.convolve(images(5), images(2)),
    "correlate": lambda x, y: np.correlate(images(5), images(2)),
    "conv2d": lambda x, y: ops.conv2d(images(2, 2, 4, 4), images(2, 2, 2, 2), *STEPS),
    "correlate2d": lambda x, y: ops.correlate2d(
        images(2, 2, 4, 4), images(2, 2, 3, 3), *STEPS, (2, 2)
    ),
    "full_conv2d": lambda x, y: ops.full_conv2d(
        images(2, 2, 3, 3), images(2, 2, 2, 2), *STEPS, (4, 4)
    ),
    "max_pool2d": lambda x, y: ops.max_pool2d(images(4, 4), (2, 2), (2, 2)),
    "cross_entropy": lambda x, y: ops.cross_entropy(x, [0, 2]),
}

PAGE = """# Operations

<!-- Written by make_operations.py. Change that file, then run `make docs`. -->

Call an operation as NumPy spells it (`np.exp(t)`, `t.sum(axis=0)`, `x @ w`) or as `cg.exp(t)`.
`sigmoid`, `relu`, `softmax`, `log_softmax`, `logsumexp` and `erf` are in `cg` alone, though SciPy's
`expit` and `erf` work too. The losses, `conv2d` and `max_pool2d` are called through `nn`. Any other
NumPy function is refused by name if it would drop a gradient; you can
[give it a rule](../engine.md#your-own-operation).

## With rules of their own

Each rule is a vector-Jacobian product: it takes `g`, the gradient of the result `out`, and gives a
contribution to an input's gradient. Where shapes show, `x` is 2×3. A contribution is broadcast or
summed to its input's shape: every number of a `sum` gets `g`, and a bias gets the sum over rows.
`scatter` is the reverse of indexing: it adds each number into zeros, at the place it came from.
`written(x, (s_[0], y))` is `x` after `x[0] = y`. `N` is the count of a mean.
`unpool2d(g, x)` puts each number of `g` where its patch of `x` is largest.

| out | gradient of x | gradient of y | at a kink |
|---|---|---|---|
{rows}

## Built from those

{built}

These inherit their kinks: at a bound `clip` passes half of the gradient, as `maximum` does.
`pad` takes `mode="constant"` alone.

## With no gradient

{flat}

A comparison gives an array of booleans, and formulas show how that array was made.
`argmax`, `argmin`, `argsort`, `nonzero`, `any`, `all`, `isclose`, `allclose`, `isnan` and
`isfinite` also work on Tensors, and return plain NumPy values.
"""


def row(op_name):
    x, y = cg.Parameter([[0.5, 1.5, 2.5], [3.0, 2.0, 1.0]]), cg.Parameter(np.ones((2, 3)))
    op = PRIMITIVES.get(op_name)
    out = EXAMPLES[op_name](x, y) if op_name in EXAMPLES else op(*[x, y][: op.arity])
    out = out.node
    assert out.op.name == op_name
    symbols = {x: name("c") for x in out.inputs if x.shape}
    symbols |= {out.inputs[index]: name(called) for index, called in zip(out.edges, "xy")}
    writer = Writer(
        symbols,
        lambda array: ast.parse(repr(array.tolist()), mode="eval").body,
        lambda _: name("N"),
    )
    formulas, symbols[out] = [writer.forward(out)], name("out")
    calculus = Calculus(writer)
    for index in out.edges:
        gradient = calculus.across(out, index, upstream_of(name("g"), out))
        formulas.append(calculus.formula(gradient, out.inputs[index]))
    cells = [f"`{ast.unparse(formula).replace('np.', '')}`" for formula in formulas]
    return f"| {' | '.join([*cells, ''][:3] + [out.op.kink])} |"


def listed(names):
    return textwrap.fill(", ".join(f"`{word}`" for word in names), 100)


def page():
    flat = [key for key, op in PRIMITIVES.items() if op.rules[0] is None and op.name != "where"]
    ruled = [key for key in PRIMITIVES if key not in flat]
    built = sorted(ops.AS_IN_NUMPY - {*ruled, *flat})
    return PAGE.format(rows="\n".join(map(row, ruled)), built=listed(built), flat=listed(flat))


if __name__ == "__main__":
    (Path(__file__).parent / "reference/operations.md").write_text(page(), "utf-8")
