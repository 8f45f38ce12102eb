"""Writes, aliases and views mean what they mean in NumPy."""

import random

import numpy as np
import pytest
from helpers import close, texts
from hypothesis import given, settings
from hypothesis import strategies as st

import chalkgrad as cg
from chalkgrad import nn, optim
from chalkgrad.arrays.differences import central_differences
from chalkgrad.arrays.graph import ancestors
from chalkgrad.arrays.interop import views

# `x` and `y` are earlier arrays, `s` is one number of y, and `i` is an index along x's first axis.
MAKES = """x | x.T | x[1:] | x[::-1] | x[i] | x[..., ::2] | x[None] | x.reshape(-1) | x.ravel()
| x.T.reshape(x.shape) | x.reshape(-1, order='F') | np.flip(x) | x.squeeze() | x.flatten()
| x.copy() | np.copy(x) | x[[i, i, 0]] | np.sin(x) | x * s | np.array_split(x, 2)[0]
| np.einsum('i...->...i', x) | np.swapaxes(x, 0, -1)
| np.zeros_like(x) + s | np.rot90(np.atleast_2d(x))""".split("|")  # noqa: SIM905
WRITES = """x[i] = s | x[i] = 0.5 | x[i] += np.sin(s) | x += s | x *= np.cos(x) | x -= x[::-1] / 2
| x[[i, i, 0]] = s | x[[0, 0, i]] = np.cos(x[[i, 0, i]] + like(x[[0, 0, 0]])) | x[[i, i]] *= s
| x[like(x) % 2 == 0] = s | x[like(x) % 3 == 1] *= 0.5 | x[1:] = x[:-1] | x[...] = np.tanh(x)
| x[(i,) + (0,) * (x.ndim - 1)] -= s | np.multiply(x, np.sin(s), out=x) | np.tanh(x[::-1], x)
| np.add.at(x, [i, i, 0], s) | np.subtract.at(x, [0, 0], np.sin(x[[i, 0]])) | x.fill(s)
| x.flat[-1] *= s | x.flat[::2] = s
| np.copyto(x, s, where=like(x) > 1) | np.put_along_axis(x, like(x)[:1] * 0, s, 0)
| np.fill_diagonal(np.atleast_2d(x)[..., *[0] * (x.ndim - 2)], s)
| np.put(x, [0], s) | np.putmask(x, like(x) > 1, s) | x[:] = np.cos(x[i])[None]
| np.divide(x, 2 + s * s, out=x, where=like(x) > 0) | np.clip(x, -9, 9, out=x)""".split("|")  # noqa: SIM905
NUMBER = st.integers(0, 99)
STEP = st.tuples(
    st.sampled_from([f"made = {x.strip()}" for x in MAKES] + [*map(str.strip, WRITES)]),
    NUMBER,
    NUMBER,
)
EXAMPLES = settings(max_examples=150, derandomize=True, deadline=None, database=None)
POINT = np.random.default_rng(0).uniform(-1, 1, (3, 4))


def like(x):
    return np.arange(x.size).reshape(x.shape)


def program(steps):
    def f(w):
        arrays = [w * 1.0, np.cos(w[0])]
        for code, n, m in steps:
            x, y = arrays[-1 - n % len(arrays)], arrays[m % len(arrays)]
            s = y[tuple(m % size for size in y.shape)]
            scope = {"np": np, "like": like, "x": x, "s": s, "i": m % len(x), "made": x}
            exec(code, scope)
            arrays += [scope["made"]] * bool(scope["made"].ndim and scope["made"].size)
        return sum(np.sum(np.sin(x + like(x))) for x in arrays[::-1])

    return f


@pytest.mark.parametrize("small", [0, views.SMALL])
@EXAMPLES
@given(st.lists(STEP, min_size=3, max_size=14))
def test_random_programs_agree_with_numpy(small, steps):
    f = program(steps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(views, "SMALL", small)
        value, gradient = cg.value_and_grad(f)(POINT)
        direction = np.cos(like(POINT))
        second = cg.grad(lambda w: np.sum(cg.grad(f)(w) * direction))(POINT)
        ahead, behind = (cg.grad(f)(POINT + h * direction) for h in (1e-6, -1e-6))
    close(value, f(POINT))
    close(gradient, central_differences(f, POINT), rtol=1e-5, atol=1e-6)
    close(second, (ahead - behind) / 2e-6, rtol=1e-4, atol=1e-5)


@EXAMPLES
@given(st.lists(STEP, min_size=3, max_size=10))
def test_random_programs_as_source(steps):
    f, module = program(steps), {}
    exec(cg.to_source(f, {"w": POINT}), module)
    value, gradients = module["value_and_grad"](POINT / 2)
    close(value, f(POINT / 2))
    close(gradients["w"], cg.grad(f)(POINT / 2))


@pytest.mark.parametrize("small", [0, views.SMALL])
@EXAMPLES
@given(st.lists(STEP, min_size=3, max_size=10), st.booleans())
def test_random_programs_off_the_record(small, steps, holds_data):
    w = cg.Parameter(POINT)
    held = w.data if holds_data else None
    with pytest.MonkeyPatch.context() as patch, cg.no_grad():
        patch.setattr(views, "SMALL", small)
        close(program(steps)(w).item(), program(steps)(POINT))
    assert held is None or held is w.data


def masked(steps):
    scope = {"np": np}
    exec(f"def f(w): h = w * w - 0.2; {steps}; return np.sum(np.sin(h))", scope)
    return scope["f"]


@pytest.mark.parametrize(
    "steps",
    [
        "h[w < 0] = 0; h[0] -= w[1]",
        "h[h < 0] *= 0.1",
        "m = h > 0; h[m] = np.log(h[m]) + w[m]; h[~m] = -1",
        "h[h > 0] = np.sqrt(h[h > 0] + 1) / 2",
        "m = h > 0; h[m] = np.log1p(h[m] - 1) * ~(w[m] > 0)",
        "h[w[:, 0] > 0] += w[0, 0]",
        "row = h[1]; row[row < 0] = 0",
    ],
)
def test_a_write_under_a_mask_holds_wherever_the_mask_falls(steps):
    f, module = masked(steps), {}
    exec(cg.to_source(f, {"w": POINT}), module)
    elsewhere = -np.roll(POINT, 1)
    for gradient in (cg.grad(f)(elsewhere), module["value_and_grad"](elsewhere)[1]["w"]):
        close(gradient, central_differences(f, elsewhere), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    "steps",
    ["h[h > 0] = np.mean(w[h > 0])", "h[h > 0] /= len(h[h > 0])", "h[h > 0] = w[w > -9][0]"],
)
def test_source_never_keeps_todays_count_of_a_mask(steps):
    with pytest.raises(ValueError, match="np.where"):
        cg.to_source(masked(steps), {"w": POINT})


@pytest.mark.parametrize(
    "steps",
    [
        "z = np.zeros_like(w); z[0] = w[1]; z[1, 1] = h[0, 0]; h *= z",
        "z = np.ones_like(np.full_like(w, 2)); z += h; h = z",
        "a = np.eye(3).dot(h); b = np.transpose(a); a += w[0]; h = b * w.T",
        "a = np.eye(3).dot(h); np.reshape(a, -1)[0] = 0; np.split(a, 3)[1][:] = w[0]; h = a",
        "h *= (h > 0) * (np.arange(4) > 1) + np.eye(3, 4, dtype=bool) + ((w > 0) + True) * 1.0",
        "y = np.arange(3.0) * 2; h = h[int(y[1])] if y[0] == 0 else h[0]",
        "y = np.cos(np.arange(5.0)); h = h[np.argsort(y[:3])][y[:3] > 0] * float(y.sum())",
    ],
)
def test_steps_that_learners_write(steps):
    f, module = masked(steps), {}
    exec(cg.to_source(f, {"w": POINT / 2}), module)
    for gradient in (cg.grad(f)(POINT), module["value_and_grad"](POINT)[1]["w"]):
        close(gradient, central_differences(f, POINT), rtol=1e-6, atol=1e-8)


def test_source_refuses_a_write_off_the_record():
    def f(w):
        h = w * w
        with cg.no_grad():
            h[0] *= 2
        return h.sum()

    with pytest.raises(ValueError, match="a write under no_grad"):
        cg.to_source(f, {"w": POINT})


@pytest.mark.parametrize("taken", [lambda x: x[0, 0] * 2, lambda x: (x * 2).detach().sum()])
def test_compiled_code_never_keeps_a_value_that_comes_from_the_data(taken):
    model = nn.Sequential(lambda x: x if taken(x) > 0 else -x, nn.Linear(4, 4))
    sgd = optim.SGD(model.parameters(), 0.1)
    with pytest.raises(ValueError, match="a branch on a value"):
        cg.fit(model, POINT, POINT, loss=nn.mse, optimizer=sgd, epochs=1, compile=True)


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("shuffle", [np.random.default_rng(0).shuffle, random.Random(0).shuffle])
def test_a_shuffle_never_repeats_rows(shuffle):
    t = cg.Tensor(POINT)
    with pytest.raises(TypeError, match="permutation"):
        shuffle(t)
    close(t.data, POINT)
    t[1] = t[0]
    t[2] += t[1]
    close(t.data, [POINT[0], POINT[0], POINT[0] + POINT[2]])


def test_writes_compile():
    def layer(x):
        h = x * 1
        h[h < 0] *= 0.1
        h[:, 0] += h[:, 1]
        np.add.at(h, (slice(None), [1, 1]), 0.5 * x[:, :2])
        return h * ((x > 0) @ (x > 0).T)

    models = [nn.Sequential(nn.Linear(4, 3, rng=0), layer) for _ in range(2)]
    for model, compile in zip(models, (False, True)):
        sgd = optim.SGD(model.parameters(), 0.1)
        cg.fit(model, POINT, POINT[:, :3], loss=nn.mse, optimizer=sgd, epochs=9, compile=compile)
    close(models[0][0].w.data, models[1][0].w.data)


def test_earlier_nodes_keep_their_values():
    w = cg.Parameter([1.0, 2.0])
    h = np.exp(w)
    before = (h * h).sum()
    h[0] = 0
    h *= 5
    before.backward()
    close(w.grad, 2 * np.exp([2, 4]))


def test_momentum_and_rows_written_in_place():
    ws, vs = [cg.Parameter([[1.0, 2.0]])], [cg.Tensor([[0.0, 0.0]])]
    for _ in range(3):
        ws[0].grad = None
        (ws[0] ** 2).sum().backward()
        with cg.no_grad():
            for w, v in zip(ws, vs):
                v *= 0.9
                v += w.grad
                for row, step in zip(w, v):
                    row -= 0.1 * step
    close(ws[0].data, [[0.062, 0.124]])


@pytest.mark.parametrize("size", [2, 1000])
def test_data_stays_the_tensors_own_across_a_step(size):
    w = cg.Parameter(np.ones(size))
    held, part = w.data, w[:2]
    (w**2).sum().backward()
    optim.SGD([w], 0.1).step()
    held[0] = 0
    w.grad = None
    (part**2).sum().backward()
    close(w.grad[:2], [0, 1.6])
    part.data[1] = 7
    close(held[:2], [0, 7])


def test_one_number_can_be_written_through_a_view():
    w = cg.Parameter(2.0)
    h = w * 1
    h.fill(w * w)
    view = h.reshape(1)
    view *= w
    view.sum().backward()
    assert (view.shape, h.item(), w.grad) == ((1,), 8, 12)


def test_a_function_with_no_rule_writes_into_a_tensor_with_no_gradient():
    t = cg.Tensor([1.0, 8.0])
    assert np.cbrt(t, out=t) is t
    close(t.data, [1, 2])


@pytest.mark.parametrize(
    "code", ["h.conjugate()", "+h", "h[np.array(1)]", "h[np.int8(1)]", "h[np.array(1), 1:]"]
)
def test_a_result_sees_a_later_write_just_where_numpys_does(code):
    def f(w):
        h = w * 1
        made = eval(code, {"np": np, "h": h})
        h *= w
        return made.sum()

    close(cg.grad(f)(POINT), central_differences(f, POINT), atol=1e-8)


def test_a_scalar_rebinds_unless_it_is_a_parameter():
    w = alias = cg.Parameter(2.0)
    total = before = w * 1
    total += 1
    with cg.no_grad():
        w -= 1
    assert (before.item(), total.item(), alias.item()) == (2, 3, 1)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("np.asarray(h)[0] = 0", "read-only"),
        ("alias = np.asarray(h); h[0] = 0", "np.array"),
        ("np.diagonal(h)[0] = 0", "read-only"),
        ("w[0][1] = 0", "t.data"),
        ("h[0] += h", "does not fit"),
        ("h[0] = [1, 2, 3]", "broadcast"),
        ("with cg.no_grad(): row = h[0]\nrow += w[1]", "no_grad"),
        ("np.multiply.at(h, [0], 2)", "np.multiply.at"),
        ("np.copyto(np.zeros((2, 2)), h)", "into a Tensor"),
    ],
)
def test_a_refused_write_changes_nothing(code, advice):
    w = cg.Parameter(np.ones((2, 2)))
    h = w * 2
    with pytest.raises((TypeError, ValueError), match=advice):
        exec(code, {"np": np, "cg": cg, "w": w, "h": h})
    h.sum().backward()
    close([h.data, w.grad], np.full((2, 2, 2), 2))


def test_a_filled_array_is_one_node():
    w, Z = cg.Parameter(0.5), cg.Tensor(np.zeros((300, 3)))
    for t in range(1, 300):
        Z[t] = np.tanh(w + Z[t - 1])
    assert sum(node.size == Z.size for node in ancestors(Z.node)) == 2


def test_a_picture_shows_a_write_as_one_step():
    def loss(w):
        h = w * 2
        h[h < 0] = 0
        h[0] -= 1
        return np.sum(h**2)

    said = " ".join(texts(cg.draw(loss, {"w": [1.0, -2.0]}).svg()))
    assert "h₁ with [h₁ < 0] ← 0" in said and "h₂ with [0] ← h₂[0] - 1" in said


def test_a_write_under_a_comparison_is_a_step_even_where_it_writes_nothing():
    h = cg.Parameter([1.0, 2.0]) * 1
    h[h < 0] = 0
    assert h.node.op.name == "setitem"


def test_an_einsum_that_sums_nothing_is_a_view():
    w = cg.Parameter(np.ones((2, 2)))
    h = w * 1
    np.einsum("ij->ji", h)[0] *= 3
    h.sum().backward()
    close(w.grad, [[3, 1], [3, 1]])
    with pytest.raises(ValueError, match="read-only"):
        np.einsum("ii->i", h)[:] = 0
