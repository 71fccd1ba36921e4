import numpy as np
import pytest
import torch
import torchvision
from torch import nn

from detox_core.base import jobs
from detox_core.correction import Correction
from detox_core.explain.saliency.explainers import EXPLAINERS, integrated_gradients, occlusion
from detox_core.models.corrected import Corrected
from detox_core.models.formats.demo_net import DemoNet
from detox_core.models.network.stages import Network
from tests.builders import seeded
from tests.models.test_architectures import CASES, assert_close, random_model


def uncorrected(module, size):
    return Corrected(Network(module, (3, size, size)), Correction(), 0.0)


def lead(model, pictures):
    logits = model(pictures)
    return logits[:, 1] - logits[:, 0]


@pytest.fixture(scope="module")
def pictures(demo):
    return demo.model.store.inputs.tensor(demo.rows("tune")[:4])


@pytest.mark.parametrize("kind", EXPLAINERS)
def test_maps_change_with_random_weights_and_leave_the_network_alone(demo, pictures, kind):
    trained, explain = demo.debias(strength=0).corrected(), EXPLAINERS[kind].maps
    maps = explain(trained, pictures[:2], 1)
    random = explain(uncorrected(seeded(DemoNet), 64), pictures[:2], 1)
    assert random.any() and abs(np.corrcoef(maps.flatten(), random.flatten())[0, 1]) < 0.5
    assert_close(explain(trained, pictures[:1], 1), maps[:1])
    parts = list(trained.segment(None, None).modules())
    assert not any(part._forward_hooks or part._forward_pre_hooks or part._backward_hooks for part in parts)


@pytest.mark.parametrize("layer", ["head", "block2"])
def test_integrated_gradients_sum_to_the_logit_difference(demo, pictures, layer):
    corrected = demo.debias(layer=layer).corrected()
    model = corrected.segment(None, None)
    expected = lead(model, pictures) - lead(model, torch.zeros_like(pictures))
    found = integrated_gradients(corrected, pictures, 1).sum(dim=(1, 2))
    np.testing.assert_allclose(found, expected, atol=0.02 * expected.abs().max())
    rough, refined = (
        (integrated_gradients(corrected, pictures, 1, steps).sum(dim=(1, 2)) - expected).abs().max()
        for steps in ((2,), (2, 64))
    )
    assert refined < rough / 2


def test_cancel_acts_inside_one_pictures_passes(demo, pictures):
    def cancel(step, fraction):
        raise jobs.Cancelled

    corrected = demo.debias().corrected()
    with jobs.listening(cancel), pytest.raises(jobs.Cancelled):
        occlusion(corrected, pictures, 1)


def narrow_vgg():
    model = torchvision.models.VGG(torchvision.models.vgg.make_layers([8, "M", 8, 8, "M"], True), 2, False)
    model.classifier = nn.Sequential(nn.Linear(8 * 49, 16), nn.ReLU(True), nn.Dropout(), nn.Linear(16, 2))
    return model.requires_grad_(False)


def build(arch):
    size, *_, options = CASES.get(arch, (32, {}))
    return seeded(narrow_vgg if "vgg" in arch else lambda: random_model(arch, size, options)), size


@pytest.mark.slow
@pytest.mark.parametrize("arch", [arch for arch in CASES if "resnet50" not in arch])
def test_the_slow_maps_follow_their_formulas_in_each_family(arch):
    module, size = build(arch)
    corrected = uncorrected(module, size)
    x = torch.randn(1, 3, size, size, generator=torch.Generator().manual_seed(0))
    assert not EXPLAINERS["occlusion"].obstacle(arch)
    # Two Gauss–Legendre points on the path, each with half the weight.
    path = (x * (0.5 + torch.tensor([-0.5, 0.5]).double() / 3**0.5).float().view(2, 1, 1, 1)).requires_grad_()
    (slopes,) = torch.autograd.grad(lead(module, corrected.network.prepare(path)).sum(), path)
    expected = (x * slopes.mean(dim=0)).sum(dim=1)
    assert (integrated_gradients(corrected, x, 1, steps=(2,)) - expected).norm() < 0.03 * expected.norm()
    covered = x.clone()
    covered[..., : size // 2, : size // 2] = 0
    lost = lead(module, x) - lead(module, covered)
    assert_close(occlusion(corrected, x, 1, across=2)[:, 0, 0], lost)


@pytest.mark.parametrize("arch", ["torchvision/resnet50", "timm/resnet18", "torchvision/vgg16"])
def test_lrp_conserves_the_evidence_where_no_bias_takes_a_share(arch):
    module, size = build(arch)
    for name, value in module.state_dict().items():
        if name.endswith(("bias", "running_mean")):
            value.zero_()
    x = torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0))
    assert not EXPLAINERS["lrp"].obstacle(arch)
    found = EXPLAINERS["lrp"].maps(uncorrected(module, size), x, 1).sum(dim=(1, 2))
    np.testing.assert_allclose(found, lead(module, x), rtol=0.01)


def test_an_untested_architecture_is_named():
    assert "not tested on timm/vit_base_patch16_224" in EXPLAINERS["lrp"].obstacle(
        "timm/vit_base_patch16_224"
    )
