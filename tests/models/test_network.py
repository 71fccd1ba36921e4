import numpy as np
import pytest
import torch
import torchvision
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from detox_core.errors import DetoxError
from detox_core.explain.saliency.gradcam import first_layer_needed, grad_cam
from detox_core.models.network.stages import Network
from tests.builders import SIZE, TinyNet, plain_forward, planted_dataset, seeded, study_of


class Branching(TinyNet):
    """torch.fx cannot trace a branch on the input's shape."""

    def forward(self, pictures):
        return super().forward(pictures if pictures.shape[1] == 3 else pictures.expand(-1, 3, -1, -1))


class Residual(TinyNet):
    def __init__(self):
        super().__init__()
        self.inner = nn.Conv2d(16, 16, 1)

    def features(self, pictures):
        h = self.block1(pictures)
        return self.block3(self.block2(h + self.inner(h))).mean(dim=(2, 3))


class Noisy(TinyNet):
    def forward(self, pictures):
        return self.fc(nn.functional.dropout(self.features(pictures)))


MODELS = {
    "untraceable": Branching,
    "residual": Residual,
    "one logit": lambda: TinyNet(1),
    "sigmoid": lambda: nn.Sequential(TinyNet(1), nn.Sigmoid(), nn.Flatten(0)),
    "softmax": lambda: nn.Sequential(TinyNet(), nn.Softmax(dim=1)),
    "no linear head": lambda: nn.Sequential(
        TinyNet().block1, nn.Conv2d(16, 2, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    ),
    "tokens": lambda: VisionTransformer(SIZE, 4, num_classes=2, embed_dim=12, depth=2, num_heads=2),
}


def decisions(outputs, name):
    return (
        outputs.argmax(axis=1) if outputs.size > len(outputs) else outputs.ravel() > 0.5 * (name == "sigmoid")
    )


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model_can_be_edited_at_every_cut(name):
    study = study_of(planted_dataset(), seeded(MODELS[name]))
    rows = study.rows("tune")
    original = plain_forward(seeded(MODELS[name]), study, rows)
    np.testing.assert_array_equal(study.predictions(rows), decisions(original, name))
    assert len(study.layers) > 1
    for layer in study.layers:
        untouched, result = (study.debias(layer=layer, strength=strength) for strength in (0, 1))
        np.testing.assert_allclose(plain_forward(untouched.model, study, rows), original, atol=1e-5)
        corrected = result.corrected()
        plain = plain_forward(corrected.segment(None, None), study, rows)
        np.testing.assert_allclose(result.trial.logits("tune", 1), plain, atol=1e-5)
        assert np.abs(plain - study.logits(rows)).max() > 1e-5
        assert grad_cam(corrected, study.model.store.whole(first_layer_needed(corrected), rows[:2]), 1).any()


def test_a_resnet_is_cut_after_each_stage_and_at_its_last_map():
    network = Network(seeded(lambda: torchvision.models.resnet18(num_classes=2)), (3, 64, 64))
    assert network.layers == ("maxpool", "layer1", "layer2", "layer3", "layer4", "head")
    assert network.cut("layer4").shape == (512, 2, 2)
    assert network.cut("avgpool").name == network.default_layer == "head"


def test_without_a_linear_head_the_default_layer_comes_before_the_class_maps():
    network = Network(seeded(MODELS["no linear head"]), (3, SIZE, SIZE))
    assert [cut.channels for cut in network.cuts] == [16, 2, 2]
    assert network.default_layer == network.layers[0]


def test_no_cut_lies_inside_a_residual_branch():
    assert "inner" not in Network(seeded(Residual), (3, SIZE, SIZE)).layers


def test_retraining_a_wide_head_leaves_its_other_outputs_alone():
    study = study_of(planted_dataset(), seeded(lambda: TinyNet(5)), outputs=(3, 1))
    rows, result = study.rows("tune"), study.debias("dfr")
    before, after = (
        plain_forward(module, study, rows) for module in (seeded(lambda: TinyNet(5)), result.model)
    )
    np.testing.assert_allclose(study.logits(rows), before[:, [3, 1]], atol=1e-5)
    np.testing.assert_allclose(result.trial.logits("tune", 1), after[:, [3, 1]], atol=1e-3)
    np.testing.assert_allclose(after[:, ::2], before[:, ::2], atol=1e-5)


@pytest.mark.parametrize(
    ("build", "channels", "message"),
    [(Noisy, 3, "different results"), (lambda: TinyNet(5), 3, "5 outputs"), (TinyNet, 1, "does not run")],
)
def test_unusable_models_are_refused(build, channels, message):
    with torch.random.fork_rng(), pytest.raises(DetoxError, match=message):
        Network(seeded(build), (channels, SIZE, SIZE))
