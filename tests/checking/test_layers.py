"""`check_layer`: functions that pass a cache, and objects with forward and backward."""

import numpy as np
import pytest

import chalkgrad as cg

pytestmark = pytest.mark.usefixtures("verdict_alone")

normal = np.random.default_rng(0).standard_normal
X, W, B = normal((5, 3)), normal((3, 3)), normal(3)


def affine(x, w, b):
    return x @ w + b, (x, w)


def affine_backward(dout, cache):
    x, w = cache
    return dout @ w.T, x.T @ dout, dout.sum(axis=0)


def test_functions_with_a_cache():
    report = cg.check_layer(affine, affine_backward, X, W, B)
    assert report.parameters == {"x": "right", "w": "right", "b": "right"}


def test_a_fault_in_a_layer_is_caught():
    def backward(dout, cache):
        x, w = cache
        return dout @ w, x.T @ dout, dout.sum(axis=0)

    report = cg.check_layer(affine, backward, X, W, B)
    assert report.wrong == ["x"]


def test_a_gradient_that_is_not_returned_is_missing():
    report = cg.check_layer(affine, lambda dout, cache: dout @ cache[1].T, X, W, B)
    assert not report and report.missing == ["w", "b"]


@pytest.mark.parametrize("x", [X, X.tolist(), [[1, -2], [3, 4]]])
def test_a_function_with_no_cache(x):
    assert cg.check_layer(np.tanh, lambda dout, x: dout / np.cosh(x) ** 2, x)


class Dense:
    def __init__(self):
        self.W, self.b = W.copy(), B.copy()

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, grad):
        self.dW, self.db = self.x.T @ grad, grad.sum(axis=0)
        return grad @ self.W.T


class Updating(Dense):
    def backward(self, grad, learning_rate):
        dx = grad @ self.W.T
        self.W -= learning_rate * self.x.T @ grad
        self.b -= learning_rate * grad.sum(axis=0)
        return dx


class Hasty(Dense):
    def backward(self, grad, learning_rate):
        self.W -= learning_rate * self.x.T @ grad
        self.b -= learning_rate * grad.sum(axis=0)
        return grad @ self.W.T


@pytest.mark.parametrize("kind", [Dense, Updating])
def test_an_object_is_right_and_ends_as_it_began(kind):
    layer = kind()
    report = cg.check_layer(layer, X)
    assert report.ok and len(report.parameters) == 3
    np.testing.assert_equal(vars(layer), vars(kind()))


def test_an_object_that_updates_too_soon():
    report = cg.check_layer(Hasty(), X)
    assert report.wrong == ["x"]


def test_what_is_no_layer():
    with pytest.raises(TypeError, match="forward and backward"):
        cg.check_layer(X)


@pytest.mark.parametrize(("share", "wrong"), [(1, []), (0, ["x", "c"])])
def test_each_output_has_its_own_upstream_gradient(share, wrong):
    def forward(x, c):
        memory = x * c
        return np.tanh(memory), memory, (x, c, memory)

    def backward(dh, dmemory, cache):
        x, c, memory = cache
        total = share * dmemory + dh / np.cosh(memory) ** 2
        return total * c, total * x

    assert cg.check_layer(forward, backward, X, X + 1).wrong == wrong


class Squares:
    def forward(self, prediction, target):
        self.error = prediction - target
        return np.mean(self.error**2)

    def backward(self):
        return 2 * self.error / self.error.size


class Dropout:
    def __init__(self):
        self.keep, self.rng = 0.8, np.random.default_rng()

    def forward(self, x):
        self.mask = (self.rng.random(x.shape) < self.keep) / self.keep
        return x * self.mask

    def backward(self, grad):
        return grad * self.mask


class Embedding:
    def __init__(self):
        self.params, self.grads = [W.copy()], [np.ones_like(W)]

    def forward(self, words):
        self.words = words
        return self.params[0][words]

    def backward(self, grad):
        np.add.at(self.grads[0], self.words, grad)


class WithItsOwnRate(Updating):
    def __init__(self):
        super().__init__()
        self.lr = 0.01

    def backward(self, grad):
        return super().backward(grad, self.lr)


@pytest.mark.parametrize(
    ("arguments", "checked"),
    [
        ((Squares(), X, X + 1), ["prediction"]),
        ((Dropout(), X), ["x"]),
        ((Embedding(), [0, 2, 2]), ["layer.params[0]"]),
        ((WithItsOwnRate(), X), ["x", "layer.W", "layer.b"]),
        ((affine, affine_backward, np.eye(3, dtype=int), W, B), ["x", "w", "b"]),
        ((affine, affine_backward, *(x.astype("f4") for x in (X, W, B))), ["x", "w", "b"]),
    ],
)
def test_other_usual_layers(arguments, checked):
    report = cg.check_layer(*arguments)
    assert report.parameters == dict.fromkeys(checked, "right") and not report.notes


def test_a_backward_that_takes_no_upstream_gradient():
    with pytest.raises(TypeError, match="takes no upstream gradient"):
        cg.check_layer(np.tanh, lambda x: 1 - np.tanh(x) ** 2, X)


def test_a_gradient_whose_terms_cancel_is_right_in_float32():
    x, w, b = (normal(shape).astype("f4") for shape in [(64, 200), (200, 200), 200])

    def backward(dout, cache):
        return affine_backward(dout.astype("f4"), [x.astype("f4") for x in cache])

    assert cg.check_layer(affine, backward, x, w, b)
