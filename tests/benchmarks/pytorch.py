"""Drawing a PyTorch model, beside PyTorch's own forward and backward pass."""

from functools import partial

import torch
from timing import amount, race
from torch import nn

import chalkgrad as cg


def dense():
    return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


def convolutional():
    layers = [nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(8 * 13 * 13, 10))


def transformer():
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    return nn.Sequential(nn.TransformerEncoder(layer, 2), nn.Flatten(), nn.Linear(16 * 64, 10))


MODELS = {
    "784-256-10": (dense, (784,)),
    "convolutional, on 28×28 images": (convolutional, (1, 28, 28)),
    "transformer, 2 blocks and 16 tokens": (transformer, (16, 64)),
}


def times_of(model, x):
    def loss():
        return nn.functional.cross_entropy(model(x), torch.arange(len(x)) % 10)

    runners = {"PyTorch": lambda: loss().backward(), "draw": lambda: cg.draw(loss, model).svg()}
    return race(runners, rounds=2).values()


def rows_for(name, make, shape):
    torch.manual_seed(0)
    for batch in (16, 160):
        yield [name, str(batch), *map(amount, times_of(make(), torch.randn(batch, *shape)))]


COLUMNS = ["model", "batch", "PyTorch, forward and backward", "draw"]
ALL = [partial(rows_for, name, *parts) for name, parts in MODELS.items()]
