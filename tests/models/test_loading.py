import argparse
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

import detox_core
from detox_core import DetoxError, Preprocessing, Spec, Study
from detox_core.models.formats.checkpoints import find_weights, read_weights
from detox_core.models.loading import open_backbone, read_model
from tests.builders import PREPROCESSING, TinyNet, biased_module, plain_forward, seeded, write_planted
from tests.models.test_network import Branching

STATE = seeded(TinyNet).state_dict()


def prefixed(prefix):
    return {prefix + key: value for key, value in STATE.items()}


SAVED = {
    "plain.pt": STATE,
    "plain.safetensors": STATE,
    "parallel.pth": prefixed("module."),
    "compiled.pt": prefixed("_orig_mod."),
    "both.safetensors": prefixed("module._orig_mod."),
    "lightning.ckpt": {"state_dict": prefixed("model."), "epoch": 3, "hyper_parameters": {"lr": 0.1}},
    "script.pth.tar": {"model": STATE, "args": argparse.Namespace(out=Path("runs")), "best": np.float64(1)},
    "any-prefix.ckpt": {"state_dict": prefixed("learner.cnn.") | {"criterion.pos_weight": torch.ones(1)}},
    "inner-parallel.pt": {key.replace("block1.", "block1.module."): value for key, value in STATE.items()},
    "company.pt": {
        "best": {"net": STATE},
        "confusion": np.eye(2),
        "names": np.array(["a", None]),
        "random": np.random.RandomState(0).get_state(),
        "folder": PureWindowsPath("C:/runs"),
        "history": defaultdict(list, loss=[1.0]),
        "when": datetime(2020, 1, 1),
        "version": torch.__version__,
        "optimizer": {"state": {0: {"exp_avg": torch.ones(2)}}},
    },
    "half.pt": {key: value.half() for key, value in STATE.items()},
    "bfloat.safetensors": {key: value.bfloat16() for key, value in STATE.items()},
}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return write_planted(tmp_path_factory.mktemp("planted"), np.r_[600:760, 1500:1540, 1800:1880])


@pytest.fixture(scope="module")
def resnet():
    return seeded(lambda: torchvision.models.resnet18(num_classes=5))


@pytest.fixture(scope="module")
def checkpoint(resnet, tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "wide.pt"
    torch.save(resnet.state_dict(), path)
    return str(path)


@pytest.mark.parametrize("name", SAVED)
def test_every_ordinary_way_of_saving_gives_the_same_weights(name, tmp_path):
    (save_file if name.endswith(".safetensors") else torch.save)(SAVED[name], tmp_path / name)
    tolerance = 0.005 if name.startswith(("half", "bfloat")) else 0
    found = find_weights(tmp_path / name, None, list(STATE)[:1], len)
    torch.testing.assert_close(found.state, dict(STATE), rtol=0, atol=tolerance)
    assert not found.notes


class LeavesAMark:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_pickled_objects_are_refused_and_never_run(tmp_path):
    path, mark = tmp_path / "model.pt", tmp_path / "mark"
    for content in (TinyNet(), {"state_dict": STATE, "extra": LeavesAMark(mark)}, [1, 2], {}):
        torch.save(content, path)
        with pytest.raises(DetoxError, match=r"torch\.save\(model\.state_dict\(\)"):
            read_weights(path)
    assert not mark.exists()


@pytest.mark.parametrize("name", ["plain.pt", "plain.safetensors"])
def test_a_damaged_or_missing_file_is_refused(name, tmp_path):
    path = tmp_path / name
    with pytest.raises(DetoxError, match="no checkpoint at"):
        read_weights(path)
    (save_file if name.endswith(".safetensors") else torch.save)(STATE, path)
    for content in (path.read_bytes()[:-200], b"", b"file,label\n"):
        path.write_bytes(content)
        with pytest.raises(DetoxError, match="not a readable checkpoint"):
            read_weights(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.h5", b"\x89HDF\r\n\x1a\n", "is a Keras model.*ONNX"),
        ("renamed.pt", b"\x89HDF\r\n\x1a\n", "is a Keras model.*ONNX"),
        ("model.keras", b"PK", "is a Keras model.*ONNX"),
        ("saved/saved_model.pb", b"", "is a TensorFlow model.*ONNX"),
        ("scores.csv", b"file,score\n", "is a table.*--data"),
        ("model.pt", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_other_kinds_of_file_are_named_for_what_they_are(name, content, cause, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DetoxError, match=cause):
        read_model(Spec(model=tmp_path / name.partition("/")[0]), 2)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_newer_pickle_protocol_is_named_as_the_cause(zipped, tmp_path):
    torch.save(STATE, tmp_path / "model.pt", pickle_protocol=4, _use_new_zipfile_serialization=zipped)
    with pytest.raises(DetoxError, match="pickle protocol 4"):
        read_weights(tmp_path / "model.pt")


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        ("torchvision/resnet34", "resnet34: it has no “layer1.2.conv1.weight”"),
        ("torchvision/resnet50", r"“layer1.0.conv1.weight” has shape \[64, 64, 3, 3\]"),
        ("resnet19", "Neither torchvision nor timm"),
        ("timm/resnet18.unheard_of", "timm cannot build"),
    ],
)
def test_the_wrong_architecture_is_refused_with_the_first_mismatch(arch, message, checkpoint):
    with pytest.raises(DetoxError, match=message):
        read_model(Spec(model=checkpoint, arch=arch), 2)


def test_a_guess_is_strict(resnet, tmp_path):
    whole = resnet.state_dict()
    short = {key: value for key, value in whole.items() if key != "bn1.bias"}
    longer = whole | {"more": torch.ones(1)}
    for state, message in ((short, "no “bn1.bias”"), (longer, "extra “more”"), (STATE, "none of the common")):
        torch.save(state, tmp_path / "model.pt")
        with pytest.raises(DetoxError, match=message):
            read_model(Spec(model=str(tmp_path / "model.pt"), arch=None), 2)


@pytest.mark.parametrize("outputs", [(4, 2), (3,)])
def test_outputs_are_picked_from_a_wide_head(outputs, spec, resnet, checkpoint):
    study = Study(replace(spec, model=checkpoint, image_size=32, outputs=outputs))
    rows = np.arange(4)
    picked = plain_forward(resnet, study, rows)[:, outputs]
    expected = picked if len(outputs) == 2 else np.c_[np.zeros(4), picked]
    np.testing.assert_allclose(study.logits(rows), expected, atol=1e-4)


def test_a_checkpoint_opens_with_no_target(spec, resnet, checkpoint):
    pictures = Study(spec, module=biased_module(), preprocessing=PREPROCESSING).dataset.pictures
    model, rows = open_backbone(checkpoint, pictures, 32, "resnet18"), np.arange(4)
    with torch.no_grad():
        batch = model.store.inputs.tensor(rows)
        features = nn.Sequential(*list(resnet.children())[:-1])(batch).flatten(1)
        np.testing.assert_allclose(model.store.pooled("head", rows), features, atol=1e-4)
        np.testing.assert_allclose(model.logits(rows), resnet(batch), atol=1e-4)
    assert model.description == "wide.pt, read as torchvision/resnet18"


@pytest.mark.parametrize("kind", [TinyNet, Branching])
def test_an_own_module_is_studied_with_a_table_and_left_untouched(kind, spec, tmp_path):
    module = kind()
    module.load_state_dict(biased_module().state_dict())
    study = Study(spec, module=module, preprocessing=PREPROCESSING)
    rows, result = study.rows("test"), study.debias(layer="block2")
    np.testing.assert_allclose(study.logits(rows), plain_forward(module, study, rows), atol=1e-4)
    assert result.after.gap("equalized_odds").value < result.before.gap("equalized_odds").value
    corrected = result.trial.logits("test", 1)
    np.testing.assert_allclose(plain_forward(result.model, study, rows), corrected, atol=1e-4)

    result.save(tmp_path / "saved")
    reopened = detox_core.load(tmp_path / "saved", module)
    np.testing.assert_allclose(plain_forward(reopened.network, study, rows), corrected, atol=1e-4)

    torch.testing.assert_close(module.state_dict(), biased_module().state_dict(), rtol=0, atol=0)
    assert all(value.requires_grad and value.is_contiguous() for value in module.parameters())
    assert all(part.training and not part._forward_hooks for part in module.modules())


class Scaled(Branching):
    gain = 1.0

    def features(self, pictures):
        return super().features(self.gain * pictures)


def test_edited_forward_code_is_never_served_old_results(spec):
    module, rows = seeded(Scaled), np.arange(4)
    for module.gain in (1.0, 3.0):
        study = Study(spec, module=module, preprocessing=PREPROCESSING)
        np.testing.assert_allclose(study.logits(rows), plain_forward(module, study, rows), atol=1e-5)


def test_an_own_module_needs_its_preprocessing_and_no_rival(spec):
    with pytest.raises(DetoxError, match="preprocessing that it was trained with"):
        Study(spec, module=TinyNet())
    with pytest.raises(DetoxError, match="place of `model`"):
        Study(replace(spec, model="other.pt"), module=TinyNet(), preprocessing=PREPROCESSING)


@pytest.mark.parametrize(
    "wrong",
    [
        {"size": (8, 8, 8)},
        {"resize": 4},
        {"interpolation": "smooth"},
        {"mean": (0.5, 0.5)},
        {"std": (1, 0, 1)},
    ],
)
def test_impossible_preprocessing_is_refused(wrong):
    with pytest.raises(DetoxError):
        Preprocessing(**{"size": 8} | wrong)
