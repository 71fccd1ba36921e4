import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from detox_core.errors import DetoxError
from detox_core.models.network import extraction
from detox_core.models.network.extraction import Extractor
from detox_core.models.network.stages import Network
from tests.builders import seeded

PICTURES = torch.randn(5, 3, 8, 8, generator=torch.Generator().manual_seed(0))


class Awkward(nn.Module):
    """Of its four normalisations only two can be folded, and those follow one and the same convolution."""

    def __init__(self):
        super().__init__()
        self.forked, self.twice, self.hooked = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)
        self.norms = nn.ModuleList(nn.BatchNorm2d(4) for _ in range(4))
        for norm in self.norms:
            for values in (norm.running_mean, norm.running_var, norm.weight, norm.bias):
                nn.init.uniform_(values, 0.5, 2)
        self.norms[3].register_forward_hook(doubled)
        self.fc = nn.Linear(4, 2)

    def features(self, pictures):
        h = self.forked(pictures)
        h = self.norms[0](h) + h
        h = self.norms[2](self.twice(self.norms[1](self.twice(h)).relu()))
        return self.norms[3](self.hooked(h)).mean((2, 3))

    def forward(self, pictures):
        return self.fc(self.features(pictures))


class Untraceable(Awkward):
    def forward(self, pictures):
        return super().forward(pictures if pictures.shape[1] == 3 else None)


def doubled(module, arguments, output):
    return 2 * output


def norms(module):
    return {part for part in module.modules() if isinstance(part, nn.BatchNorm2d)}


def test_folding_changes_neither_the_features_nor_the_network():
    network = Network(seeded(Awkward), (3, 8, 8))
    digest, extractor = network.body_digest, Extractor(network.body, "cpu")
    expected = seeded(Awkward).features(PICTURES).detach()
    np.testing.assert_allclose(extractor.pooled(PICTURES)[:, -4:], expected, atol=1e-5)
    called = []
    for norm in norms(extractor.stages):
        norm.register_forward_pre_hook(lambda *_: called.append(1))
    extractor.pooled(PICTURES)
    assert len(called) == 2
    del network.body_digest
    assert network.body_digest == digest


@pytest.mark.parametrize("build", [Awkward, Untraceable])
def test_a_body_survives_the_way_to_a_worker(build):
    cloudpickle = pytest.importorskip("ray.cloudpickle")

    body = Network(seeded(build), (3, 8, 8)).body
    sent = pickle.loads(cloudpickle.dumps(body))
    np.testing.assert_array_equal(Extractor(sent).pooled(PICTURES), Extractor(body).pooled(PICTURES))


@pytest.mark.parametrize("build", [Awkward, Untraceable])
def test_the_pass_runs_on_the_device_and_the_network_stays_on_the_cpu(build, monkeypatch):
    # The meta device stands in for a GPU: it refuses tensors of the CPU, but has no values to give back.
    monkeypatch.setattr(extraction, "chosen_device", lambda wanted: torch.device("meta"))
    network, reached = Network(seeded(build), (3, 8, 8)), []
    extractor = Extractor(network.body)
    extractor.stages[-1].register_forward_hook(
        lambda module, given, output: reached.append(output.device.type)
    )
    with pytest.raises(DetoxError, match=r"cannot run on meta \(Cannot copy out of meta.*--device to cpu"):
        extractor.pooled(PICTURES)
    assert reached == ["meta"]
    assert {value.device.type for value in extractor.stages.state_dict().values()} == {"meta"}
    assert {value.device.type for value in network.model.state_dict().values()} == {"cpu"}


class InPlace(nn.Module):
    """Cannot be traced, and changes its layers' outputs in its own code."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(3, 3, 3, padding=1) for _ in range(6))
        self.fc = nn.Linear(3, 2)

    def forward(self, h):
        for layer in self.layers if h.shape[1] == 3 else ():
            h = layer(h).add_(1).relu_()
        return self.fc(h.mean((2, 3)))


def test_a_model_that_cannot_be_traced_costs_one_forward_pass():
    network, costs = Network(seeded(InPlace), (3, 8, 8)), []
    for run in (Extractor(network.body, "cpu").pooled, network.model):
        with FlopCounterMode(display=False) as counter:
            run(PICTURES)
        costs.append(counter.get_total_flops())
    assert len(network.cuts) > 4 and costs[0] <= costs[1]
