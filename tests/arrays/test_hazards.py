"""The ways in which small autodiff engines go wrong."""

import asyncio
import copy
import gc
import math
import pickle
import subprocess
import sys
import threading
import weakref

import numpy as np
import pandas as pd
import pytest
from helpers import close

import chalkgrad as cg
from chalkgrad import nn, optim

X = np.array([[1.0, -2], [3, 4]])


def test_a_long_chain_needs_no_recursion():
    x = y = cg.Parameter(0.0)
    for _ in range(100_000):
        y = y + 1
    y.backward()
    assert x.grad == 1
    assert copy.deepcopy(y).item() == pickle.loads(pickle.dumps(y)).item() == 100_000


def test_doubling_forty_times():
    x = y = cg.Parameter(1.0)
    for _ in range(40):
        y = y + y
    y.backward()
    assert x.grad == 2**40


def test_leaves_accumulate_and_intermediates_hold_the_latest_pass():
    x = cg.Parameter(1.0)
    h = x * 2
    (h * 3).backward()
    (h * 5).backward()
    assert (x.grad, h.grad) == (16, 5)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: x[[0, 0, 1]].sum(), [1.0, 2.0], [2, 1]),
        (lambda x: x * x / 4, 3, 1.5),
        (lambda x: x**0, 0.0, 0),
        (lambda x: x ** np.zeros(()), 0.0, 0),
        (lambda x: 0**x, 2.0, 0),
        (lambda x: x**2, -3.0, -6),
        (lambda x: np.linalg.norm(x) ** 2, [0.0, 0.0], [0, 0]),
        (np.prod, [2.0, 0.0, 3.0], [0, 6, 0]),
        (np.max, [1.0, 3.0, 3.0], [0, 0.5, 0.5]),
        (lambda x: np.maximum(x, x), 1.0, 1),
        (lambda x: x * cg.grad(lambda y: x + y)(1.0), 1.0, 1),
        (lambda w: X.dot(w).sum(), [1.0, 1.0], [4, 2]),
        (lambda w: np.exp(np.maximum(X.dot(w), 0)).sum(), [1.0, 1.0], np.exp(7) * X[1]),
        (lambda w: np.logaddexp(X.dot(w), 0).sum(), [0.0, 0.0], [2, 1]),
        (lambda w: np.sum([w[0], w[1] * 3]), [1.0, 1.0], [1, 3]),
        (lambda x: np.mean([x * x, x, 4.0]), 1.0, 1),
        (lambda x: np.var([x, 0.0]) + np.std([2 * x, 0]) + np.average([x, x]), 1.0, 2.5),
        (lambda w: (copy.deepcopy([w])[0] * copy.copy(w)).sum(), [1.0, 2.0], [2, 4]),
        (lambda w: np.array([w[0], w[1] * 3]).sum(), [1.0, 1.0], [1, 3]),
        (lambda w: (np.array([w, 2 * w]) * X).sum(), [1.0, 1.0], [7, 6]),
        (lambda w: cg.Tensor([w[0], w[0] * w[1]]).sum(), [2.0, 3.0], [4, 2]),
        (lambda w: (pd.Series([2, 3]) @ w) + (w @ pd.DataFrame(X)).sum(), [1.0, 1.0], [1, 10]),
        (lambda w: np.vectorize(lambda v: max(v * v, 2.0))(w).sum(), [3.0, 1.0], [6, 0]),
        (lambda w: np.vectorize(lambda v: max(0, v), otypes="O")(w).sum(), [-1.0, 1.0], [0, 1]),
        (lambda w: np.vectorize(lambda v, u: (u, v * u))(w, w[0])[1].sum(), [2.0, 3.0], [7, 2]),
        (lambda w: sum(v * v for v in w.T.flat) + (2 in w), [[1.0, 2.0]], [[2, 4]]),
        (lambda w: (pd.Series([2, 3]) * w).sum(), [1.0, 1.0], [2, 3]),
        (lambda w: cg.sum(pd.DataFrame(X) @ w), [1.0, 1.0], [4, 2]),
        (lambda v: np.logaddexp(np.logaddexp(v[0], v[1]), v[2]), [-np.inf, -np.inf, 2], [0, 0, 1]),
        (lambda v: np.logaddexp(v[0], v[1]), [-1e30, -1e30], [0.5, 0.5]),
        (
            lambda v: np.logaddexp(v[0], v[1]).sum(),
            [[1e17, -np.inf], [1e17, 0]],
            [[0.5, 0], [0.5, 1]],
        ),
        (lambda v: cg.logsumexp(cg.logsumexp(v, 1)), [[-np.inf] * 2, [0, 0]], [[0, 0], [0.5, 0.5]]),
    ],
)
def test_gradient(f, x, expected):
    close(cg.grad(f)(x), expected)


@pytest.mark.parametrize("kind", [np.array, list])
def test_a_setting_of_your_own_operation_keeps_its_forward_value(kind):
    scale = cg.Op("scale", lambda x, by: x * by, rules=[lambda g, out, x, by: g * by])
    w, factors = cg.Parameter([1.0, 2.0]), kind([3.0, 4.0])
    loss = scale(w, factors).sum()
    factors[0] = 99
    loss.backward()
    close(w.grad, [3, 4])


@pytest.mark.parametrize("use", [lambda h: h, lambda h: h.named("h"), copy.deepcopy])
def test_an_intermediate_holds_the_latest_gradient(use):
    h = cg.Parameter([1.0, 2.0]) * 2
    for factor in (3, 5):
        (h * factor).sum().backward()
        close(use(h).grad, [factor, factor])
    h.grad = None
    assert use(h).grad is None


def test_an_array_on_the_left_gives_a_tensor():
    t = cg.Parameter([1.0, 2.0])
    for result in (X * t, np.float64(2) * t, X @ t, [1, 2] - t):
        assert isinstance(result, cg.Tensor) and result.requires_grad


@pytest.mark.parametrize(
    "f",
    [
        cg.sigmoid,
        cg.softmax,
        cg.log_softmax,
        cg.logsumexp,
        lambda z: nn.cross_entropy(z, 0),
        lambda z: nn.binary_cross_entropy(z, [1, 0]),
    ],
)
def test_huge_inputs_stay_finite(f):
    value, gradient = cg.value_and_grad(lambda z: f(z).sum())([-1000.0, 1000.0])
    assert np.isfinite([value, *gradient]).all()


@pytest.mark.parametrize(
    ("f", "x", "culprit"),
    [
        (lambda x: 1 / (1 + np.exp(-x)), -1000.0, "exp"),
        (lambda x: np.where(x > 0, np.sqrt(x), x), -1.0, "sqrt"),
        (lambda x: np.sqrt(x) ** 2, 0.0, "sqrt"),
    ],
)
def test_a_finite_loss_never_gives_nan_silently(f, x, culprit):
    x = cg.Parameter(x)
    with np.errstate(all="ignore"), pytest.raises(FloatingPointError, match=f"in {culprit},"):
        f(x).backward()
    assert x.grad is None


def test_later_writes_do_not_reach_the_backward_pass():
    x, a, i = cg.Parameter([3.0, 3.0]), np.array([1.0, 2.0]), np.array([0])
    view, lent = a[:], x.data
    y = (x * a).sum() + x[i].sum() + (x * x).sum()
    view[:], i[0] = 99, 1
    lent -= 1
    y.backward()
    close(x.grad, [8, 8])
    close((x * 1).data, [2, 2])


def test_a_step_before_backward_does_not_reach_it():
    x = cg.Parameter(3.0)
    y, x.grad = x * x, 1.0
    optimizer = optim.SGD([x], 1)
    optimizer.step()
    optimizer.zero_grad()
    y.backward()
    assert (x.data, x.grad) == (2, 6)


def test_writing_to_a_result_or_a_gradient_touches_nothing_else():
    a, b = cg.Parameter([0.0]), cg.Parameter([0.0])
    y = np.exp(a + b)
    y.data[:] = 7
    y.backward()
    a.grad *= 0
    close([a.grad, b.grad], [[0], [1]])


def test_adding_in_place():
    x, total = cg.Parameter(2.0), 0
    for _ in range(3):
        total += x
    t = before = x * x
    t += 1
    (total + t).backward()
    assert (x.grad, before.item(), t.item()) == (7, 4, 5)


def test_each_way_to_write_a_training_step():
    def rebind(w):
        return w - 0.25 * w.grad

    def write(w):
        w.data -= 0.25 * w.grad
        w.grad = None
        return w

    def unrecorded(w):
        with cg.no_grad():
            w -= 0.25 * w.grad
        w.grad = None
        return w

    for step in (rebind, write, unrecorded):
        w = cg.Parameter([8.0])
        for _ in range(3):
            (w**2).backward()
            w = step(w)
        close(w.data, [1])


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("a = np.zeros(2); a += t", "a = a + t"),
        ("math.exp(t[0])", "np.exp(t)"),
        ("float(t[0])", ".item()"),
        ("'%.3f' % t[0]", ".item()"),
        ("outputs = []; outputs += map(math.tanh, t)", "np.exp(t)"),
        ("t.sum(0, keepdim=True)", "does not take keepdim=. It takes a, axis, keepdims"),
        ("a = np.zeros(2); a[0] = t[0]", ".item()"),
        ("a = np.zeros(2); a[:] = t", ".data"),
        ("t[0] = 1", "t.data[i] = x"),
        ("t += 1", "t.data += x"),
        ("np.add.at(np.zeros(2), [0, 0], t)", "cg.Tensor(np.zeros"),
        ("np.matrix([[1.0, 2.0]]) * t", "np.asarray"),
        ("np.asarray(t, copy=False)", ".data"),
        ("cg.grad(lambda x: pickle.dumps(x))(1.0)", "t.copy()"),
        ("np.sort(t)", "np.sort"),
        ("t.tolist()", "t.data.tolist()"),
        ("t.astype(np.float32)", "t.data.astype"),
        ("np.mean(pd.DataFrame(X) @ t)", ".to_numpy()"),
        ("cg.explain(lambda w: np.mean(pd.DataFrame(X) @ w), {'w': [1.0, 2.0]})", ".to_numpy()"),
        ("t.shape = (2, 1)", "t.reshape"),
        ("np.vectorize(lambda v: max(1.5, v))(t)", "otypes=[object]"),
        ("(copy.deepcopy(t * 2) * t).sum().backward()", "t.copy()"),
        ("(pickle.loads(pickle.dumps(t * 2)) * t).sum().backward()", "t.copy()"),
        ("np.add.reduce(t)", "np.add.reduce"),
        ("np.exp(t, where=[True, False])", "where="),
        ("np.sum(t, out=np.zeros(()))", "out="),
        ("np.zeros((2, 3000)).dot(cg.Parameter(np.zeros(3000)))", "X @ W"),
        ("np.zeros((5000, 1000)).dot(cg.Parameter(np.zeros(1000)))", "X @ W"),
        ("t.backward()", ".sum()"),
        ("t.backward([1, 2, 3])", "(2,)"),
        ("cg.Tensor(1.0).backward()", "cg.Parameter"),
        ("t + np.ones(3)", "add cannot take shapes (2,) and (3,)"),
        ("t @ cg.Tensor(np.ones((3, 2)))", "matmul cannot take shapes (2,) and (3, 2)"),
        ("np.einsum('i,i', t, np.ones(3))", "einsum 'i,i' cannot take shapes [(2,), (3,)]"),
        ("cg.Tensor([1j])", "real numbers"),
        ("t * 'a'", "real numbers"),
        ("cg.Tensor(['1'])", "real numbers"),
        ("cg.Tensor([[1], [1, 2]])", "ragged"),
        ("cg.Tensor([1, None])", "None"),
        ("cg.Tensor(np.ma.array([1.0], mask=[True]))", "masked"),
    ],
)
def test_refusals_name_the_way_out(code, advice):
    with pytest.raises((TypeError, ValueError)) as caught:
        exec(code, globals() | {"t": cg.Parameter([1.0, 2.0]), "math": math})
    assert advice in f"{caught.value} {caught.value.__cause__}"


def test_a_tensor_can_be_formatted():
    assert f"{cg.Parameter(1 / 3):.3f}" == "%.3f" % cg.Tensor(1 / 3) == "0.333"  # noqa: UP031


def test_no_grad_stays_in_its_own_thread_and_task():
    x, seen = cg.Parameter(1.0), []

    async def quiet():
        with cg.no_grad():
            await asyncio.sleep(0)
            seen.append((x * 2).requires_grad)

    async def other():
        seen.append((x * 2).requires_grad)

    async def both():
        await asyncio.gather(quiet(), other())

    thread = threading.Thread(target=asyncio.run, args=(both(),))
    with cg.no_grad():
        thread.start()
        thread.join()
    assert seen == [True, False]


def test_the_graph_is_freed_without_the_cycle_collector():
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    gc.disable()
    try:
        hidden = model(X)
        loss, watcher = hidden.sum(), weakref.ref(hidden.node.value)
        loss.backward()
        del hidden, loss
        assert watcher() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_independent_and_works(duplicate):
    model = nn.Linear(2, 1, rng=0)
    twin, loss = duplicate((model, np.concatenate([model(X), model(X)]).sum()))
    loss.backward()
    twin.w.data[:] = 0
    close(twin.w.grad, [[8], [4]])
    assert model.w.grad is None and model.w.data.all()


def test_a_graph_from_another_process_comes_before_what_is_computed_from_it():
    w = cg.Parameter(3.0)
    h = w * w
    h.node.order += 10**9  # as in a process that has run for longer
    w, h = pickle.loads(pickle.dumps((w, h)))
    (h * 2 + h).backward()
    assert w.grad == 18


def test_a_shallow_copy_stays_in_the_graph():
    w = cg.Parameter(3.0)
    (copy.copy(w * 2) * copy.copy(w)).backward()
    assert w.grad == 12


def test_a_deepcopy_of_a_result_works_without_its_parameters():
    w = cg.Parameter(3.0)
    twin = copy.deepcopy(w * w)
    (twin * 2).backward()
    assert (w.grad, twin.grad) == (None, 2)


def test_importing_loads_nothing_heavy():
    code = "import sys, chalkgrad; from chalkgrad import nn, optim; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded.isdisjoint({"matplotlib", "graphviz", "pygraphviz", "numba", "scipy", "tqdm"})


def test_nan_to_num_passes_a_gradient_only_where_it_passes_the_number():
    x = cg.Parameter([np.nan, np.inf, -np.inf, 2])
    y = np.nan_to_num(x, nan=1, posinf=5)
    y.backward(np.ones(4))
    close(y.data, np.nan_to_num(x.data, nan=1, posinf=5))
    close(x.grad, [0, 0, 0, 1])


def test_a_plain_arrays_dot_with_a_tensor_prints():
    assert "[3., 3.]" in str(np.ones((2, 2)).dot(cg.Parameter([1, 2])))


@pytest.mark.parametrize(("question", "answer"), [(np.shape, (4, 2)), (np.ndim, 2), (np.size, 8)])
def test_the_shape_of_a_plain_arrays_dot_with_a_tensor(question, answer):
    assert question(np.ones((4, 3)).dot(cg.Parameter(np.ones((3, 2))))) == answer


def test_an_extra_argument_does_not_overwrite_an_array():
    mine = np.array([5.0, 6.0])
    with pytest.raises(TypeError, match="maximum got too many arguments"):
        cg.maximum(cg.Parameter([0.0, 1.0]), 0.5, mine)
    assert mine.tolist() == [5, 6]


@pytest.mark.parametrize("size", [3, 50])
def test_matplotlib_takes_a_tensor_or_asks_for_its_data(size):
    from matplotlib.figure import Figure

    axes, t = Figure().subplots(), cg.Parameter(np.eye(size)) * 2
    close(axes.plot(t[0], t[1])[0].get_ydata(), t.data[1])
    assert axes.hist(t.ravel())[0].sum() == t.size
    for show in (axes.imshow, axes.contourf):
        show(t.detach())
        with pytest.raises(ValueError, match=r"t\.data"):
            show(t)
