"""Every operation, as (a NumPy expression, the shapes of its inputs a, b and c)."""

import numpy as np

M, V, T = (3, 4), (4,), (2, 3, 4)

UNARY = "negative square reciprocal sqrt abs exp expm1 log log1p log2 log10 sin cos tan arctan"
UNARY += " sinh cosh tanh copy ravel transpose squeeze atleast_1d atleast_2d flip cumsum"
UNARY += " nan_to_num nansum fabs positive"
BINARY = "add subtract multiply divide power float_power logaddexp maximum minimum"
REDUCTIONS = "sum mean average prod max min amax amin var std linalg.norm"
METHODS = "sum mean prod max min var std cumsum"
COMPARISONS = "greater greater_equal less less_equal equal not_equal"

CASES = [(f"np.{name}(a)", [shape]) for name in UNARY.split() for shape in [(), M, (0, 2)]]
CASES += [
    (f"np.{name}(a, b)", shapes)
    for name in BINARY.split()
    for shapes in ([(), ()], [M, V], [(3, 1), (1, 4)], [(), M], [(0, 4), V], [(1, 4), V])
]
CASES += [
    (f"np.{name}(a{settings})", [T])
    for name in REDUCTIONS.split()
    for settings in ["", ", axis=0", ", axis=-1", ", axis=(0, 2)", ", axis=1, keepdims=True"]
]
CASES += [(f"np.{name}(a) + a", [()]) for name in REDUCTIONS.split()]
CASES += [(f"a.{name}(1)", [M]) for name in METHODS.split()]
CASES += [(f"a * np.{name}(a, b)", [M, V]) for name in COMPARISONS.split()]
CASES += [
    (f"np.{name}(a, b)", shapes)
    for name in ("matmul", "dot")
    for shapes in (
        *([V, V], [M, V], [(3,), M], [M, (4, 2)], [T, V], [(3,), T], [T, (4, 2)], [(2, 3), T]),
        *([T, (2, 4, 2)], [(2, 1, 2, 3), (3, 3, 2)], [(2, 0), (0, 3)]),
    )
]
CASES += [
    ("2 - a + 3 / a - 2**a + (-a) ** 3 + a**0 + a**-0.5 + +a + abs(a - 1)", [M]),
    ("np.sign(a - 1) * a + np.heaviside(a - 1, 0.5) * a", [M]),
    ("np.apply_along_axis(lambda v, k: np.outer(v, v[:2]) * k, 1, a, k=2)", [T]),
    ("np.apply_along_axis(np.sum, -1, a)", [M]),
    ("a * np.logical_and(a > 1, b > 1) + b * np.logical_or(a > 1, np.logical_not(b > 1))", [M, V]),
    ("np.where((a > 0.8) & ~(a > 1.2) | (b < 0.7), a, b)", [M, V]),
    ("np.where(a > 1, b, 0)", [M, (3, 1)]),
    ("np.clip(a, 0.8, 1.2) + a.clip(max=1) + np.clip(a, b, None)", [M, V]),
    ("np.sum(a, axis=0) + np.prod(a, axis=0)", [(0, 2)]),
    ("np.var(a, axis=0, ddof=1) + np.std(a, ddof=1)", [M]),
    ("np.average(a, axis=1, weights=b) + np.average(a, weights=a)", [M, V]),
    ("np.linalg.norm(a, 1) + np.linalg.norm(a, np.inf) + np.linalg.norm(a, 3)", [V]),
    ("np.linalg.norm(a, 1) + np.linalg.norm(a, 'fro') + np.linalg.norm(a, np.inf)", [M]),
    ("a.dot(b) + np.dot(2, a) @ b", [M, V]),
    ("np.inner(a, b)", [T, M]),
    ("np.inner(a, b)", [V, V]),
    ("np.outer(a, b)", [M, V]),
    ("np.einsum('ij,kj->ik', a, b)", [M, (2, 4)]),
    ("np.einsum('bij,j,i->b', a, b, c)", [T, V, (3,)]),
    ("np.einsum('...j,...j', a, b)", [T, M]),
    ("np.einsum('ii->i', a) + np.einsum('ii', a) + np.einsum('ij->j', a)", [(3, 3)]),
    ("np.einsum('i,j', a, b)", [V, (3,)]),
    ("np.einsum('ij,ij->i', a, b) + np.einsum('iji,k->j', c, b[:, 0])", [M, (3, 1), (2, 3, 2)]),
    ("np.diag(a) + np.diag(a, 1) + np.diagonal(a) + np.trace(a)", [M]),
    ("np.diag(a, -1)", [V]),
    ("np.trace(a @ a.T) + np.trace(b)", [M, (2, 2)]),
    *(
        (f"np.{f}(a, b, {m!r})", s)
        for f in ("convolve", "correlate")
        for m in ("full", "same", "valid")
        for s in ([(6,), V], [V, (6,)], [(3,), (5,)])
    ),
    ("np.reshape(a, (2, -1)) + a.reshape(2, 6) + a.reshape((2, 6), order='F')", [M]),
    ("a.flatten() + a.ravel() + a.T.copy().reshape(-1)", [M]),
    ("np.transpose(a, (1, -1, 0)) + a.transpose(1, 2, 0) + np.moveaxis(a, 0, -1)", [T]),
    ("np.swapaxes(a, -1, 1) + a.swapaxes(1, 2) + a.mT", [T]),
    ("np.squeeze(a, axis=-1) + a.squeeze()", [(1, 3, 1)]),
    ("np.expand_dims(a, (0, -1))", [M]),
    ("np.broadcast_to(a, (2, 3, 4))", [(3, 1)]),
    ("np.concatenate([a, b, np.ones((3, 1))], axis=-1)", [M, (3, 2)]),
    ("np.concatenate((a, b, a), axis=None)", [M, (0,)]),
    ("np.stack([a, b, a], axis=-1)", [M, M]),
    ("np.hstack([a, b, 1.0])", [V, ()]),
    ("np.hstack([a, b])", [M, (3, 1)]),
    ("np.vstack([a, b])", [M, V]),
    ("np.column_stack([a, b])", [M, (3,)]),
    ("np.append(a, b) + np.append(a, [b], axis=0).ravel()", [M, V]),
    ("np.insert(a, 0, 1, axis=1)", [M]),
    ("np.insert(a, [1, 3], b)", [V, (2,)]),
    ("np.pad(a, ((1, 0), (2, 1)), constant_values=3)", [M]),
    ("np.pad(a, 1, mode='constant')", [V]),
    ("np.delete(a, 0, axis=1) + np.diff(a)", [M]),
    ("np.repeat(a, 2, axis=0) + np.tile(a, (2, 1))", [M]),
    ("np.roll(a, 1, axis=1) + np.take(a, [0, 0, 1, 3], axis=1)", [M]),
    ("np.take_along_axis(a, np.array([[0], [3], [3]]), axis=1)", [M]),
    ("np.split(a, 2, axis=1)[1]", [M]),
    ("a[1] + a[-1, ::-1] + a[..., None][0, :, 0] + a[0, 0]", [M]),
    ("a[[0, 0, 2], [1, 1, 3]] + a[range(3), -1]", [M]),
    ("np.tensordot(a, b, 1) + np.tensordot(a, b, ([-1], [0]))", [T, (4, 2)]),
    ("np.tensordot(a, b) + np.tensordot(b, a, ((1, 0), (2, 1)))", [T, M]),
    ("np.tensordot(a, b, 0) * np.vdot(a, a)", [V, (3,)]),
    ("np.tril(a) - np.triu(a, 1) * np.tril(b, -1)[:3]", [T, V]),
    ("np.flipud(a) + np.fliplr(a) * np.flip(a, (0, 1))", [M]),
    ("np.rot90(a) + np.rot90(a, -1) * np.rot90(np.rot90(a, 2), 5)", [M]),
    ("np.rot90(a, 1, (2, 1)) + np.rot90(a, 4).swapaxes(1, 2)", [T]),
    ("np.hsplit(a, 2)[1] + np.array_split(a, 3, axis=1)[0] * np.vsplit(a, [1])[0][:, 2:]", [M]),
    ("np.dsplit(a, [1])[1] + np.unstack(a, axis=-1)[2][..., None]", [T]),
    ("np.atleast_3d(a) * np.lib.stride_tricks.sliding_window_view(a[0], 2)[:, None]", [M]),
    (
        "a * (np.round(a, 1) + np.floor(3 * a) + np.ceil(a) + np.rint(a) + np.around(20 * a, -1))",
        [M],
    ),
    ("(3 * a) % b + np.remainder(2, b) + a * np.floor_divide(3 * a, b) + a // 0.3", [M, V]),
    ("a[a > 1]", [M]),
    ("a[np.argmax(a)] * len(a) + a[a.argmin()] + sum(x * x for x in a)", [V]),
]
# NumPy has none of these, so each comes with its meaning in NumPy.
OWN = {
    "cg.sigmoid(a - 1)": "1 / (1 + np.exp(1 - a))",
    "cg.ops.erf(a - 1)": "np.vectorize(__import__('math').erf)(a - 1)",
    "cg.relu(a - 1)": "np.maximum(a - 1, 0)",
    "cg.softmax(a)": "np.exp(a) / np.exp(a).sum(axis=-1, keepdims=True)",
    "cg.softmax(a, axis=None)": "np.exp(a) / np.exp(a).sum()",
    "cg.log_softmax(a, axis=0)": "a - np.log(np.exp(a).sum(axis=0))",
    "cg.logsumexp(a)": "np.log(np.exp(a).sum())",
    "cg.logsumexp(a, axis=1)": "np.log(np.exp(a).sum(axis=1))",
}
CASES += [(expression, [M]) for expression in OWN]
IDS = [f"{expression} {shapes}" for expression, shapes in CASES]


def function(expression):
    import chalkgrad as cg

    return eval(f"lambda a, b=None, c=None: {expression}", {"np": np, "cg": cg})


def inputs(shapes):
    rng = np.random.default_rng(0)
    return [rng.uniform(0.5, 1.5, shape) for shape in shapes]
