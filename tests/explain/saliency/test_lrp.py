import numpy as np
import pytest
import torch
from torch import nn

from detox_core.correction import Correction, Edit
from detox_core.errors import DetoxError
from detox_core.explain.saliency.lrp import lrp
from detox_core.models.corrected import Corrected
from detox_core.models.network.stages import Network
from tests.builders import seeded

SHAPE = (3, 6, 6)


class Residual(nn.Module):
    def __init__(self, activation=nn.ReLU):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), activation(), nn.MaxPool2d(2)
        )
        self.branch = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4))
        self.relu, self.pool, self.fc = nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Linear(4, 2)
        for norm in (self.stem[1], self.branch[1]):
            norm.weight.data.uniform_(-1, 2)
            norm.bias.data.normal_(0, 0.3)
            norm.running_mean.normal_(0, 0.3)
            norm.running_var.uniform_(0.5, 2)

    def forward(self, x):
        h = self.stem(x)
        return self.fc(torch.flatten(self.pool(self.relu(self.branch(h) + h)), 1))


def written_out(affine, shape):
    """An affine map as a matrix (inputs, outputs) and a bias, found by feeding it unit vectors."""
    units = torch.eye(int(np.prod(shape))).view(-1, *shape)
    bias = affine(torch.zeros(1, *shape)).flatten()
    return (affine(units).flatten(1) - bias).double().numpy(), bias.double().numpy()


def epsilon_rule(x, w, b, relevance):
    z = x @ w + b
    return (x[:, None] * w / (z + 1e-6 * np.where(z < 0, -1, 1))) @ relevance


def z_plus_rule(x, w, b, relevance):
    helping = np.maximum(x[:, None] * w, 0)
    return (helping / (helping.sum(axis=0) + np.maximum(b, 0) + 1e-6)) @ relevance


def literal(net, picture, edit):
    """One row of contributions per neuron, with no autograd."""
    x = picture.flatten().double().numpy()
    w1, b1 = written_out(net.stem[:2], SHAPE)
    w2, b2 = written_out(net.branch, (4, 3, 3))
    mean, _ = written_out(net.pool, (4, 3, 3))
    w3, b3 = written_out(net.fc, (4,))
    a = np.maximum(x @ w1 + b1, 0)
    windows = np.arange(144).reshape(4, 3, 2, 3, 2).transpose(0, 1, 3, 2, 4).reshape(36, 4)
    winners = windows[np.arange(36), a[windows].argmax(axis=1)]
    h = a[winners]
    branch = h @ w2 + b2
    total = np.maximum(branch + h, 0)
    pooled = total @ mean
    removal = edit.right.T @ edit.left.T
    relevance = epsilon_rule(edit(pooled), w3, b3, (edit(pooled) @ w3 + b3) * [-1, 1])
    relevance = epsilon_rule(pooled, np.eye(4) - removal, edit.centre @ removal, relevance)
    relevance = epsilon_rule(total, mean, 0, relevance)
    of_branch, of_skip = np.split(
        epsilon_rule(np.r_[branch, h], np.vstack([np.eye(36)] * 2), 0, relevance), 2
    )
    unpooled = np.zeros(144)
    unpooled[winners] = of_skip + z_plus_rule(h, w2, b2, of_branch)
    return z_plus_rule(x, w1, b1, unpooled).reshape(SHAPE).sum(axis=0)


def test_lrp_equals_the_rules_written_out_with_and_without_an_edit():
    net = seeded(Residual).requires_grad_(False)
    network = Network(seeded(Residual), SHAPE)
    pictures = torch.randn(3, *SHAPE, generator=torch.Generator().manual_seed(1))
    direction, found = np.array([[0.5, -0.5, 0.5, 0.5]]), []
    for strength in (0.0, 0.8):
        correction = Correction(layer="head", edit=Edit.projection(direction, np.full(4, 0.2)))
        found.append(lrp(Corrected(network, correction, strength).segment(None, None), pictures, 1).numpy())
        edit = Edit(strength * direction.T, direction, np.full(4, 0.2))
        expected = np.array([literal(net, picture, edit) for picture in pictures])
        np.testing.assert_allclose(found[-1], expected, atol=1e-3 * np.abs(expected).max())
    assert np.abs(found[0] - found[1]).max() > 0.05 * np.abs(found[0]).max()


def test_a_step_without_a_rule_is_refused():
    network = Network(seeded(lambda: Residual(nn.GELU)), SHAPE)
    with pytest.raises(DetoxError, match=r"no rule.*GELU"):
        lrp(network.segment(None, None), torch.ones(1, *SHAPE), 1)
