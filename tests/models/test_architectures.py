"""Real architectures with random weights, against their own forward pass with hooks written by hand."""

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from torch import nn

from detox_core.correction import Correction, Edit
from detox_core.explain.saliency.gradcam import first_layer_needed, grad_cam, map_layer
from detox_core.models.activations.store import ActivationStore
from detox_core.models.corrected import Corrected
from detox_core.models.formats import architectures
from detox_core.models.network.stages import Network
from detox_core.models.predictor import Model
from detox_core.models.preprocessing import PictureInputs
from tests.builders import ArrayPictures, seeded

ROWS = np.arange(3)
PICTURES = ArrayPictures(np.random.default_rng(0).integers(256, size=(3, 6, 6, 3), dtype=np.uint8))
INCEPTION = {"transform_input": True, "init_weights": False}
# The smallest size that leaves a 2 × 2 map, a layer to edit, the layer of the map, and how to build it.
CASES = {
    "torchvision/resnet18": (64, "layer3", "layer4", {}),
    "torchvision/resnet50": (64, "layer2", "layer4", {}),
    "torchvision/vgg16": (64, "features.23", "avgpool", {"init_weights": False}),
    "torchvision/inception_v3": (107, "Mixed_6e", "Mixed_7c", INCEPTION),
    "torchvision/densenet121": (64, "features.transition2", "features", {}),
    "torchvision/efficientnet_b0": (64, "features.5", "features", {}),
    "timm/efficientnet_b0": (64, "blocks.4", "bn2", {}),
    "torchvision/vit_b_32": (64, "encoder.layers.encoder_layer_8", "encoder.layers.encoder_layer_10", {}),
    "timm/vit_tiny_patch16_224": (32, "blocks.5", "blocks.10", {"img_size": 32}),
}


def random_model(arch, size, options):
    """Initialised so that differences between pictures survive to the output."""
    library, name = arch.split("/")
    if arch.startswith("torchvision/vit"):
        options = {"image_size": size}
    build = timm.create_model if library == "timm" else torchvision.models.get_model
    with torch.device("meta" if "vgg" in name or "vit" in name else "cpu"):
        model = build(name, num_classes=2, **options)
    if next(model.parameters()).is_meta:
        noise = torch.randn(100_003)
        for path, value in model.to_empty(device="cpu").state_dict().items():
            values = noise.roll(len(path)).repeat(value.numel() // len(noise) + 1)[: value.numel()]
            value.copy_(values.view_as(value))
            value.mul_((2 / value[0].numel()) ** 0.5) if value.ndim > 1 else value.fill_(path[-1] == "t")
    norms = [part for part in model.modules() if isinstance(part, nn.BatchNorm2d)]
    model.eval().requires_grad_(False)
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        model(nn.functional.interpolate(torch.randn(4, 3, 6, 6), size))
    return model


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-3 * np.abs(np.asarray(expected)).max())


@pytest.mark.parametrize("arch", CASES)
@pytest.mark.slow
def test_guessing_cutting_editing_and_grad_cam(arch, tmp_path):
    size, layer, mapped, options = CASES[arch]
    original = seeded(lambda: random_model(arch, size, options))
    assert architectures.identify(original.state_dict(), None, size) == arch
    module, preprocessing = architectures.restore(arch, original.state_dict(), size)
    network, inputs = Network(module, (3, size, size)), PictureInputs(PICTURES, preprocessing)
    model, pictures = Model(ActivationStore(network, inputs, tmp_path), arch), inputs.tensor(ROWS)
    before = original(pictures.clone())
    assert_close(model.logits(ROWS), before)
    assert len(network.layers) >= 5

    cut, seen = network.cut(layer), {}
    half = (np.arange(cut.channels) % 2).astype(float)

    def halve_odd_channels(module, args, output):
        seen["edited"] = output.clone()
        return output * torch.tensor(1 - half / 2).float().view(-1, *[1, 1] * (output.ndim == 4))

    def keep_map(module, args, output):
        seen["map"] = output.detach().requires_grad_()
        return seen["map"].clone()

    original.get_submodule(layer).register_forward_hook(halve_odd_channels)
    original.get_submodule(mapped).register_forward_hook(keep_map)
    after = original(pictures.clone())
    assert (after - before).abs().max() > 0.01 * before.abs().max()
    edit = Edit(left=np.diag(half), right=np.eye(cut.channels), centre=np.zeros(cut.channels))
    correction = Correction(layer=cut.name, edit=edit)
    for _ in ("computed", "read back"):
        assert_close(Corrected(model.network, correction, 0.5).outputs(model.store, ROWS), after.detach())
    assert_close(model.store.whole(layer, ROWS), seen["edited"])

    corrected = Corrected(network, correction, 0.5)
    maps = grad_cam(corrected, model.store.whole(first_layer_needed(corrected), ROWS), 1)
    assert map_layer(network) == network.cut(mapped)
    h = seen["map"].relu() if "densenet" in arch else seen["map"]
    (slope,) = torch.autograd.grad((after[:, 1] - after[:, 0]).sum(), seen["map"])
    if "densenet" in arch:  # The map follows the functional ReLU, so the slope is the head's alone.
        slope = (original.classifier.weight.diff(dim=0) / 4)[..., None, None]
    if h.ndim == 3:
        h, slope = (values[:, 1:].mT.unflatten(2, (2, 2)) for values in (h, slope))
    assert_close(maps, (h * slope.mean((2, 3), keepdim=True)).sum(1).detach())
    assert (np.ptp(maps, axis=(1, 2)) > 0).all()


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "inception_v3", "efficientnet_b0", "vit_b_16"])
def test_preprocessing_is_torchvisions_own(name):
    weights = torchvision.models.get_model_weights(name).DEFAULT
    assert_same_pixels(architectures.torchvision_preprocessing(weights), weights.transforms())


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "inception_v3.tv_in1k", "vit_base_patch16_224"])
def test_preprocessing_is_timms_own(name):
    config = timm.data.resolve_data_config(pretrained_cfg=timm.models.get_pretrained_cfg(name).to_dict())
    assert_same_pixels(architectures.timm_preprocessing(config), timm.data.create_transform(**config))


def assert_same_pixels(preprocessing, transform):
    for shape in ((181, 263, 3), (400, 301, 3)):
        picture = Image.fromarray(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
        ours = preprocessing.tensor([preprocessing.frame(picture)])[0]
        torch.testing.assert_close(ours, transform(picture))


@pytest.mark.parametrize("guess", ["timm/efficientnet_b0", "timm/mobilenetv3_large_100"])
def test_a_twin_really_has_the_same_weights(guess):
    other = architectures.twin_of(guess)
    with torch.device("meta"):
        state = timm.create_model(other.removeprefix("timm/")).state_dict()
    assert architectures.identify(state, None, None) == guess != other
    assert architectures.identify(state, other, None) == other
    assert architectures.twin_of("torchvision/vgg16") is None


def test_a_transformers_size_is_read_from_its_weights():
    state = timm.create_model("vit_tiny_patch16_224", img_size=48, num_classes=2).state_dict()
    arch = architectures.identify(state, None, None)
    assert architectures.restore(arch, state, None)[1].size == 48
