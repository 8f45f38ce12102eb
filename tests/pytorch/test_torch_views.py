"""Pictures and formulas of PyTorch code: `make test-torch`."""

import copy

import numpy as np
import pytest
from helpers import close, texts
from torch_cases import MIRRORED, ONE_STEP, cases

import chalkgrad as cg
from chalkgrad.arrays import ancestors
from chalkgrad.record import record_of

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
SHAPES = {"a": (3, 4), "b": (3, 4), "v": (4,), "x": (2, 2, 4, 4), "k": (3, 2, 3, 3)}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def agrees(loss, params):
    """The record of a loss, whose gradients are compared with those of a plain PyTorch run."""
    record = record_of(loss, params)
    is_model = isinstance(params, nn.Module)
    named = dict(params.named_parameters()) if is_model else params
    value = loss() if is_model else loss(**params)
    true = torch.autograd.grad(value, list(named.values()), materialize_grads=True)
    tolerance = 1e-4 if value.dtype == torch.float32 else 1e-9
    for name, gradient in zip(named, true):
        ours = record.gradients.get(record.parameters.get(name), 0)
        np.testing.assert_allclose(ours, gradient.numpy(), rtol=tolerance, atol=tolerance)
    return record


def weights():
    return {name: torch.randn(shape, requires_grad=True) for name, shape in SHAPES.items()}


@pytest.mark.parametrize("case", cases(MIRRORED) + cases(ONE_STEP))
def test_an_expression(case):
    scope = {"torch": torch, "F": F, "y": torch.tensor([2, 0, 1]), "__name__": "__main__"}
    record = agrees(eval(f"lambda a, b, v, x, k: ({case}).sin().sum()", scope), weights())
    steps = {x.op.name for x in ancestors(record.root) if x.op and not x.op.is_built_in}
    assert bool(steps) == (case in cases(ONE_STEP)), steps
    assert "∂" in str(cg.explain(record))


class Net(nn.Module):
    calls = 0

    def __init__(self):
        super().__init__()
        self.fc1, self.norm, self.fc2 = nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Linear(5, 3)
        self.drop = nn.Dropout(0.3)

    def forward(self, x):
        self.calls += 1
        hidden = F.relu(self.norm(self.fc1(x)))
        return self.fc2(self.drop(hidden))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "make",
    [
        Net,
        lambda: nn.TransformerEncoderLayer(4, 2, 6, dropout=0.2),
        lambda: nn.LSTM(4, 3, num_layers=2, dropout=0.2),
        lambda: nn.GRUCell(4, 3),
        lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 3)),
    ],
)
def test_a_model(make, dtype):
    model, x = make().to(dtype), torch.randn(6, 4, dtype=dtype)
    agrees(lambda: model(x)[0].sin().sum(), model)


def test_dropout_in_a_batch_of_sequences():
    """Attention hands dropout a transposed tensor, whose mask is drawn in another order."""
    model, x = nn.TransformerEncoderLayer(4, 2, 6, 0.3, batch_first=True), torch.randn(3, 5, 4)
    agrees(lambda: model(x).sin().sum(), model)


def test_a_draw_from_the_users_own_generator():
    generator = torch.Generator()
    agrees(lambda a, **_: (a * torch.normal(a, 1, generator=generator)).sum(), weights())


def test_the_picture_is_that_of_the_same_network_in_chalkgrad():
    model, x = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3)), torch.randn(6, 4)
    ours = cg.nn.Sequential(cg.nn.Linear(4, 5), cg.nn.Tanh(), cg.nn.Linear(5, 3))
    theirs = cg.answer_key(lambda: F.mse_loss(model(x), x[:, :3]), model)
    assert list(theirs) == list(cg.answer_key(cg.nn.mse(ours(x.numpy()), 0)))


def test_names_are_the_users_own():
    net, x = Net(), torch.randn(6, 4)
    assert {"hidden", "dfc1.weight", "dnorm.bias"} < set(cg.answer_key(lambda: net(x).sum(), net))
    shown = " ".join(texts(cg.draw(lambda: net(x).sum(), net).svg()))
    assert "norm" in shown and "centred" not in shown
    W, b = torch.randn(4, 3), torch.randn(3)
    assert set(cg.answer_key(lambda: (x @ W + b).sum(), [W, b])) >= {"dW", "db"}


@pytest.mark.parametrize(
    "view", ["draw", "explain", "step_through", "diagnose", "plot_gradients", "answer_key"]
)
def test_no_trace_is_left(view):
    net, x, generator = Net(), torch.randn(6, 4), torch.Generator()
    net.fc1.weight.grad, pending = torch.ones(5, 4), net(x).sum()
    before = copy.deepcopy([net.state_dict(), x, torch.get_rng_state(), generator.get_state()])
    parameters = list(net.parameters())
    getattr(cg, view)(lambda: net(x.add_(torch.rand(4, generator=generator))).sum(), net)
    after = [net.state_dict(), x, torch.get_rng_state(), generator.get_state()]
    torch.testing.assert_close(after, before, rtol=0, atol=0)
    assert net.training and net.calls == 1 and not net._forward_hooks
    assert all(a is b for a, b in zip(parameters, net.parameters()))
    assert net.fc1.weight.grad.eq(1).all() and net.fc2.weight.grad is None
    pending.backward()  # PyTorch refuses if a tensor that it has saved was written to


class Steep(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain, y):
        ctx.gain = gain
        return x.round() + y

    @staticmethod
    def backward(ctx, g):
        return ctx.gain * g, None, g.sum(0)


def filled(a, b, v, x, k):
    out = torch.zeros(3, 4)
    for i in range(3):
        out[i] += a[i] * v
        out[i][0] = b[i, 1]
    out[:, 1].mul_(2)
    return (out**2).sum()


def partly_without_gradient(a, b, v, x, k):
    with torch.no_grad():
        scale, row = a.abs().max(), b[0]
    return (a / scale * row + b).sum()


@pytest.mark.parametrize(
    "loss",
    [filled, partly_without_gradient, lambda a, b, v, x, k: Steep.apply(a * v, 3, v).sin().sum()],
)
def test_writes_cuts_and_own_functions_are_respected(loss):
    agrees(loss, weights())


def changed_behind_the_graph(a):
    h = 2 * a
    h.data.clamp_(0)
    return (h * h).sum()


def hooked(a):
    h = 2 * a
    h.register_hook(lambda g: 3 * g)
    return h.sum()


def test_what_cannot_be_followed_is_refused_by_name():
    a = torch.randn(3, 4, requires_grad=True)
    earlier, data = a.exp(), torch.ones(4)
    part = data[:2]
    for loss, cause in [
        (changed_behind_the_graph, "changed in place"),
        (hooked, "a hook"),
        (lambda a: (a * earlier).sum(), "before the call"),
        (lambda a: part.add_(1).sum() + (a * data).sum(), "shares its numbers"),
        (lambda a: torch.autograd.grad((a**3).sum(), a, create_graph=True)[0].sum(), "grad"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cg.explain(loss, {"a": a})


def test_a_finished_loss_is_told_what_to_call():
    model = nn.Linear(2, 1)
    loss = model(torch.ones(2)).sum()
    for call in (cg.draw, lambda x: cg.draw(x, model), lambda x: cg.check(x, {}, model)):
        with pytest.raises(TypeError, match="Pass the function that computes it"):
            call(loss)


def test_a_frozen_weight_gets_no_gradient():
    model, x = nn.Linear(2, 1), torch.ones(2)
    model.bias.requires_grad = False
    key = cg.answer_key(lambda: model(x).sum(), model)
    close(key["dweight"], [[1, 1]])
    assert "dbias" not in key


def test_the_diagram_of_neurons():
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 2))
    x, y = torch.tensor([0.5, -1]), torch.tensor(1)
    shown = " ".join(texts(cg.draw_network(model, x, y, F.cross_entropy).svg()))
    assert "3 tanh" in shown and f"{F.cross_entropy(model(x), y).item():.4g}" in shown
