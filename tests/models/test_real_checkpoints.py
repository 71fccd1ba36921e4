"""Checkpoints and inputs as training scripts leave them, against the libraries' own results."""

import json
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from torch import nn

from detox_core import DetoxError, Preprocessing, Spec, Study
from detox_core.correction import Correction
from detox_core.explain.saliency.gradcam import grad_cam
from detox_core.models.corrected import Corrected
from detox_core.models.formats.architectures import mismatches, timm_preprocessing
from detox_core.models.formats.checkpoints import find_weights
from detox_core.models.formats.output_names import match
from detox_core.models.loading import read_model
from detox_core.models.network.stages import Network
from detox_core.storage import uploads
from tests import builders
from tests.builders import TinyNet, biased_module, seeded
from tests.questions import asked

RAW, AVERAGED = seeded(TinyNet).state_dict(), seeded(TinyNet, 1).state_dict()


def under(prefix, state):
    return {prefix + name: value for name, value in state.items()}


def found_in(content, path, key=None):
    def fit(state):
        if problems := mismatches(TinyNet(), state):
            raise DetoxError(problems[0])

    torch.save(content, path / "model.pt")
    return find_weights(path / "model.pt", key, ["block1.0.weight"], fit)


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ({"state_dict_ema": AVERAGED, "state_dict": RAW}, "state_dict_ema"),
        ({"state_dict": under("model_ema.module.", AVERAGED) | under("model.", RAW)}, "model_ema"),
        ({"teacher": {"model": AVERAGED}, "model": RAW}, "teacher"),
        (RAW | under("ema.", AVERAGED | {"n_averaged": torch.tensor(3)}), "ema"),
    ],
)
def test_several_sets_of_weights_are_a_question(content, key, tmp_path):
    question = asked(Spec(), lambda spec: found_in(content, tmp_path, spec.weights_key))["weights"]
    usual, other = (
        found_in(content, tmp_path, choice.settings["weights_key"]) for choice in question.choices
    )
    assert usual.state["fc.bias"].equal(RAW["fc.bias"]) and other.state["fc.bias"].equal(AVERAGED["fc.bias"])
    assert found_in(content, tmp_path, key).state["fc.bias"].equal(AVERAGED["fc.bias"])
    with pytest.raises(DetoxError, match=f"--weights-key to one of: .*{key}"):
        found_in(content, tmp_path, "best")


def test_each_set_of_weights_comes_with_its_evidence(planted_files, tmp_path):
    torch.save({"state_dict": RAW, "ema": biased_module().state_dict()}, tmp_path / "model.pt")
    fed = {"arch": f"{builders.__file__}:TinyNet", "image_size": 16, "mean": 0.4, "std": 0.2}
    question = asked(replace(planted_files, model=tmp_path / "model.pt", **fed), Study)["weights"]
    right = {choice.settings["weights_key"]: int(choice.evidence[:2]) for choice in question.choices}
    assert right["ema"] > 75 > 60 > right["state_dict"]


@pytest.mark.parametrize("beside", [{"head.weight": torch.eye(2)}, {"mean": torch.ones(3)}])
def test_weights_beside_the_network_are_accounted_for(beside, tmp_path):
    content = under("backbone.", RAW) | beside
    question = asked(Spec(), lambda spec: found_in(content, tmp_path, spec.weights_key))["weights-left-out"]
    assert next(iter(beside)) in question.text
    assert next(iter(beside)) in found_in(content, tmp_path, "backbone").notes[0]


def test_weights_that_fit_two_architectures_are_a_question(tmp_path):
    torch.save(timm.create_model("tf_efficientnet_b0", num_classes=2).state_dict(), tmp_path / "model.pt")
    with pytest.raises(DetoxError, match=r"arch='timm/efficientnet_b0'\n.*arch='timm/tf_efficientnet_b0'"):
        read_model(Spec(model=tmp_path / "model.pt"), 2)


def test_a_windows_path_and_an_upload_named_pth_tar_load(tmp_path):
    class WindowsPath:
        def __reduce__(self):
            return __import__("pathlib").WindowsPath, ("C:", "runs")

    torch.save({"out": WindowsPath(), "model": RAW}, tmp_path / "a", _use_new_zipfile_serialization=False)
    path = uploads.store("best.pth.tar", (tmp_path / "a").read_bytes())
    assert find_weights(path, None, ["fc.bias"], len).fit == len(RAW)


def hidden(width):
    return nn.Sequential(nn.Linear(width, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3))


@pytest.mark.parametrize(
    ("arch", "changed", "questions"),
    [
        ("shufflenet_v2_x0_5", lambda: {"fc": nn.Sequential(nn.Linear(1024, 2))}, []),
        ("shufflenet_v2_x0_5", lambda: {"fc": hidden(1024)}, ["activation"]),
        ("mnasnet0_5", lambda: {"classifier": nn.Linear(1280, 2, bias=False)}, []),
        (
            "resnet18",
            lambda: {
                "conv1": nn.Conv2d(1, 64, 7, 2, 3, bias=False),
                "fc": nn.Sequential(nn.Dropout(), nn.Linear(512, 2)),
            },
            [],
        ),
    ],
)
def test_a_standard_body_with_other_ends_gives_its_own_logits(arch, changed, questions, tmp_path):
    module = seeded(lambda: torchvision.models.get_model(arch))
    for name, part in (ends := changed()).items():
        setattr(module, name, part.eval())
    torch.save({"state_dict": under("net.cnn.", module.state_dict())}, tmp_path / "model.ckpt")
    spec = Spec(model=tmp_path / "model.ckpt", arch=None if "conv1" in ends else arch, image_size=32)
    for code in questions:
        spec = spec.answered(asked(spec, lambda spec: read_model(spec, 2))[code].choices[0])
    loaded = read_model(spec, 2)
    pictures = torch.randn(2, *loaded.preprocessing.shape)
    torch.testing.assert_close(loaded.module.eval()(pictures), module(pictures))


@pytest.mark.parametrize("crop", ["center", "squash", "border"])
@pytest.mark.parametrize(("size", "share"), [((32, 32), 0.875), ((32, 32), 1.0), ((48, 24), 0.9)])
def test_preprocessing_is_timms_own(crop, size, share):
    config = {"input_size": (3, *size), "crop_pct": share, "crop_mode": crop, "interpolation": "bicubic"}
    config |= {"mean": (0.2, 0.5, 0.7), "std": (0.3, 0.2, 0.1)}
    ours, random = timm_preprocessing(config), np.random.default_rng(0)
    for shape in ((50, 77), (91, 40), (20, 21)):
        picture = Image.fromarray(random.integers(0, 256, (*shape, 3), np.uint8))
        torch.testing.assert_close(
            ours.tensor([ours.frame(picture)])[0], timm.data.create_transform(**config)(picture)
        )


def test_a_mean_above_one_is_for_colours_up_to_255():
    caffe = Preprocessing(16).under(Spec(mean=(100, 110, 120), std=1, bgr=True))
    assert caffe.tensor([Image.new("RGB", (16, 16), (1, 2, 3))])[0, :, 0, 0].tolist() == [-97, -108, -119]


def test_a_sliver_of_a_picture_is_cropped_without_enlarging_all_of_it():
    sliver = Image.fromarray(np.arange(20_000).reshape(1, -1).__floordiv__(100).astype(np.uint8)).convert(
        "RGB"
    )
    assert abs(np.mean(Preprocessing(224, 256).frame(sliver)) - 99.5) < 1


def maps(channels):
    layers = [nn.Sequential(nn.Conv2d(n, channels, 3, padding=1), nn.ReLU()) for n in (3, channels)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 2))


def swin():
    return torchvision.models.SwinTransformer([2, 2], 12, [1, 1], [1, 1], [3, 3], num_classes=2)


@pytest.mark.parametrize(
    ("build", "size", "shape", "axis"),
    [
        (lambda: maps(16), (16, 8), (16, 16, 8), 1),
        (lambda: maps(16), (16, 16), (16, 16, 16), 1),
        (swin, (24, 24), (12, 12, 12), 3),
        (swin, (36, 24), (18, 12, 12), 3),
    ],
)
def test_the_channel_axis_is_measured(build, size, shape, axis):
    cuts = Network(seeded(build), (3, *size)).cuts
    assert (cuts[0].shape, cuts[0].channel_axis) == (shape, axis)
    assert cuts[-2].channels == cuts[-1].channels


def test_the_patches_of_an_oblong_picture_keep_their_places():
    vit = seeded(lambda: timm.models.VisionTransformer((32, 16), 8, num_classes=2, embed_dim=12, depth=2))
    network = Network(vit, (3, 32, 16))
    corrected = Corrected(network, Correction(layer=network.layers[0]), 0.0)
    assert grad_cam(
        corrected, network.segment(None, network.layers[0])(torch.randn(1, 3, 32, 16)), 1
    ).shape == (1, 4, 2)


@pytest.mark.parametrize("keeps_fc", [False, True])
def test_a_head_beside_a_named_backbone_becomes_its_class_layer(tmp_path, keeps_fc):
    backbone = seeded(lambda: timm.create_model("test_resnet", num_classes=1000 * keeps_fc)).eval()
    head = nn.Sequential(nn.Dropout(), nn.Linear(backbone.num_features, 2)).eval()
    state = under("model.backbone.", backbone.state_dict()) | under("model.head.", head.state_dict())
    spec = Spec(model=tmp_path / "model.pt", arch="timm/test_resnet")
    torch.save({"state_dict": state}, spec.model)
    spec = spec.answered(asked(spec, lambda spec: read_model(spec, 2))["head-beside"].choices[0])
    ready, pictures = read_model(spec, 2), torch.randn(2, 3, 32, 32)
    features = backbone.forward_head(backbone.forward_features(pictures), pre_logits=True)
    torch.testing.assert_close(ready.module.eval()(pictures), head(features))
    torch.save(state | {"model.age_head.weight": head[1].weight}, spec.model)
    with pytest.raises(DetoxError, match="your own"):
        read_model(spec, 2)


def test_a_timm_folder_cannot_name_a_file_to_unpickle_or_hide_your_own_class(tmp_path):
    config = {"architecture": "test_resnet", "model_args": {"checkpoint_path": str(tmp_path / "other.pt")}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(DetoxError, match="checkpoint_path, which could run code"):
        read_model(Spec(model=tmp_path), 2)
    with pytest.raises(DetoxError, match="says itself how it is built"):
        read_model(Spec(model=tmp_path, arch="net.py:Net"), 2)


def test_a_multi_label_model_is_read_by_the_names_of_its_labels():
    labels, spec = ["Effusion", "Edema"], Spec(target="findings", positive="Edema")
    assert match(labels, ("not Edema", "Edema"), spec, several=True).outputs == (1,)
    with pytest.raises(DetoxError, match="'Edema' is 1, not 0"):
        match(labels, ("0", "1"), Spec(target="Edema", positive="1", outputs=[0]), several=True)
