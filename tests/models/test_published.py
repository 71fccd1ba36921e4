"""Classifiers and zero-shot models in the transformers format, against that library itself."""

import json
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

import detox_core
from detox_core import DetoxError, Spec, Study
from detox_core.explain.saliency.explainers import EXPLAINERS, integrated_gradients, offered
from detox_core.explain.saliency.gradcam import evidence
from detox_core.explain.saliency.shown import Shown
from detox_core.models.formats import output_names
from detox_core.models.loading import read_model
from detox_core.models.network.extraction import Extractor
from detox_core.present.report import study_report
from tests.builders import seeded
from tests.models.published import FAMILIES, PHRASES, ZERO_SHOT, library_logits, write_model
from tests.models.test_hub import closed_port, publish  # noqa: F401
from tests.questions import asked

FIRST = np.arange(6)


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda family: write_model(tmp_path_factory.mktemp(family), family))


def files(study):
    return [Path(study.spec.data).parent / name for name in study.dataset.names[FIRST]]


def edited(folder, copy, name="config.json", **changes):
    shutil.copytree(folder, copy)
    (copy / name).write_text(json.dumps(json.loads((copy / name).read_text()) | changes))
    return copy


def on_hub(cache, folder, name):
    shutil.copytree(folder, publish(cache, name, {}), dirs_exist_ok=True)
    return name


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_each_family_equals_its_library_and_is_corrected(family, folder_of, planted_files, tmp_path):
    phrases = PHRASES if family in ZERO_SHOT else None
    study = Study(replace(planted_files, model=folder_of(family), phrases=phrases))
    expected = library_logits(folder_of(family), files(study))
    np.testing.assert_allclose(study.logits(FIRST), expected if phrases else expected[:, ::-1], atol=2e-4)
    assert study.audit().chance("equalized_odds").exceeded
    result = study.debias("leace")
    assert result.after.gap("equalized_odds").value < result.before.gap("equalized_odds").value / 2

    deep = study.debias("p-clarc", layer=study.layers[-3])
    pictures = study.model.inputs.tensor(FIRST)
    assert (result.save(tmp_path / "saved") / "drop-in/config.json").exists() != bool(phrases)
    saved = detox_core.load(deep.save(tmp_path / "saved"))
    corrected = deep.trial.logits_of(FIRST, 1.0)
    np.testing.assert_allclose(saved.logits(pictures), corrected, atol=1e-3)
    assert np.abs(corrected - study.logits(FIRST)).max() > 0.01

    assert offered(study.model)[0] == [kind for kind in EXPLAINERS if kind != "lrp"]
    shown = Shown.of_rows(study, FIRST)
    assert shown.maps().std(axis=(1, 2)).min() > 0
    assert not np.allclose(shown.maps(), shown.maps(deep))
    # Integrated Gradients must sum to the change in evidence from a blank picture.
    ends = evidence(torch.from_numpy(saved.logits(torch.cat([pictures[3:4], 0 * pictures[:1]]))), 1)
    shares = integrated_gradients(deep.corrected(), pictures[3:4], 1)
    assert float(shares.sum()) == pytest.approx(float(ends[0] - ends[1]), rel=0.1, abs=0.05)


@pytest.mark.slow
def test_a_folder_is_saved_reported_and_cached(folder_of, planted_files, tmp_path, monkeypatch):
    study = Study(replace(planted_files, model=folder_of("vit")))
    result = study.debias()
    html = study_report.report(study, result)
    assert "matched to its labels by name" in html
    monkeypatch.setattr(Extractor, "pooled", None)
    again = Study.open(study.save(tmp_path / "study.json", result))
    assert not again.changes_since_saved
    assert again.debias().after.to_dict() == result.after.to_dict()


def test_each_layer_runs_once_for_a_picture(folder_of, planted_files, monkeypatch):
    study, calls = Study(replace(planted_files, model=folder_of("vit"))), []
    linear = torch.nn.functional.linear
    monkeypatch.setattr(torch.nn.functional, "linear", lambda *args: calls.append(1) or linear(*args))
    pictures = study.model.inputs.tensor(FIRST)
    study.model.network.model(pictures)
    whole = len(calls)
    study.model.network.segment(None, None)(pictures)
    assert len(calls) == 2 * whole > 0


def test_another_image_size_stretches_the_positions(folder_of, planted_files):
    study = Study(replace(planted_files, model=folder_of("vit"), image_size=24))
    expected = library_logits(folder_of("vit"), files(study), size={"height": 24, "width": 24}, resample=3)
    np.testing.assert_allclose(study.logits(FIRST), expected[:, ::-1], atol=2e-4)


def test_by_hub_name_a_fine_tuned_classifier_keeps_its_head(folder_of, planted_files, tmp_path):
    study = Study(replace(planted_files, model=on_hub(tmp_path, folder_of("swin"), "a/swin")))
    expected = library_logits(folder_of("swin"), files(study))
    np.testing.assert_allclose(study.logits(FIRST), expected[:, ::-1], atol=2e-4)
    assert "'no' is output 1, 'no'" in study.model.notes[0]


def test_a_fine_tuned_timm_model_keeps_its_head(planted_files, tmp_path):
    original = seeded(lambda: timm.create_model("test_resnet", num_classes=2))
    own = original.pretrained_cfg | {"input_size": [3, 32, 32], "num_classes": 2}
    config = {"architecture": "test_resnet", "label_names": ["Yes", "No"], "pretrained_cfg": own}
    original.fc.weight.data *= 0.01  # It leans neither way.
    folder = publish(tmp_path, "a/tuned", original.state_dict(), config=config)
    for name in ("a/tuned", folder):
        study = Study(replace(planted_files, model=name))
        expected = original(study.model.inputs.tensor(FIRST)).detach().flip(1)
        np.testing.assert_allclose(study.logits(FIRST), expected, atol=1e-4)


def test_other_labels_are_asked_about(planted_files, tmp_path):
    spec = replace(planted_files, model=write_model(tmp_path / "pets", "convnext", ("cat", "dog")))
    kept, turned, fitted = asked(spec, Study)["model-labels"].choices
    assert int(turned.evidence[:2]) > 70 and int(kept.evidence.partition("%")[0]) < 30
    assert Study(spec.answered(fitted)).model.fitted_head
    study = Study(spec.answered(turned))
    np.testing.assert_allclose(
        study.logits(FIRST), library_logits(spec.model, files(study))[:, ::-1], atol=2e-4
    )


def test_a_model_of_an_amount_is_refused(folder_of, planted_files, tmp_path):
    folder = edited(folder_of("vit"), tmp_path / "years", problem_type="regression")
    with pytest.raises(DetoxError, match="does not audit regression"):
        Study(replace(planted_files, model=folder))


SMALL = {
    "EfficientNet": {
        "width_coefficient": 0.1,
        "depth_coefficient": 0.1,
        "hidden_dim": 128,
        "kernel_sizes": [3] * 7,
    },
    "Levit": {
        "hidden_sizes": [16, 24, 32],
        "depths": [1] * 3,
        "num_attention_heads": [1] * 3,
        "key_dim": [8] * 3,
    },
    "PoolFormer": {"hidden_sizes": [4, 8, 8, 16], "depths": [1] * 4},
    "MobileViT": {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "conv_kernel_size": 5},
}


@pytest.mark.parametrize("name", SMALL)
@torch.no_grad()
def test_default_processors_and_kernel_sizes_give_the_librarys_logits(name, planted_files, tmp_path):
    config = getattr(transformers, f"{name}Config")(**SMALL[name], initializer_range=0.2)
    model = seeded(lambda: getattr(transformers, f"{name}ForImageClassification")(config))
    processor = getattr(transformers, f"{name}ImageProcessorPil")()
    for part in (model, processor):
        part.save_pretrained(tmp_path)
    pictures = [Image.open(Path(planted_files.data).with_name(f"{row}.png")) for row in range(2)]
    loaded, expected = (
        read_model(Spec(model=tmp_path), 2),
        processor(pictures, return_tensors="pt")["pixel_values"],
    )
    pixels = loaded.preprocessing.tensor([*map(loaded.preprocessing.frame, pictures)])
    torch.testing.assert_close(pixels, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(loaded.module(pixels).logits, model(expected).logits, atol=1e-30, rtol=1e-2)


def test_a_folder_never_runs_its_own_code(folder_of, planted_files, tmp_path):
    own = {"AutoModelForImageClassification": "own.Model"}
    folder = edited(folder_of("vit"), tmp_path / "own", auto_map=own)
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(DetoxError, match="never fetches or runs"):
        Study(replace(planted_files, model=folder))
    assert not (tmp_path / "ran").exists()
    folder = edited(folder_of("vit"), tmp_path / "kernel", attn_implementation="someone/kernel")
    assert (
        Study(replace(planted_files, model=folder)).model.network.model.config._attn_implementation == "eager"
    )


def test_incomplete_folders_are_refused(folder_of, planted_files, tmp_path):
    spec = replace(planted_files, model=(folder := edited(folder_of("vit"), tmp_path / "copy")))
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(DetoxError, match=r"no preprocessor_config\.json.*--mean"):
        Study(spec)
    spec = replace(spec, image_size=16, mean=0, std=1)
    assert Study(spec).audit().accuracy.value > 0.6
    state = {
        k: v.clone() for k, v in load_file(folder / "model.safetensors").items() if "classifier" not in k
    }
    save_file(state, folder / "model.safetensors")
    with pytest.raises(DetoxError, match=r"classifier\.bias.* is missing"):
        Study(spec)
    (folder / "model.safetensors").write_text("cut short")
    with pytest.raises(DetoxError, match="usable model"):
        Study(spec)


def test_a_processor_that_does_not_resize_needs_the_size(folder_of, planted_files, tmp_path):
    folder = edited(folder_of("vit"), tmp_path / "copy", "preprocessor_config.json", do_resize=False)
    assert "size-not-resized" in asked(Spec(model=folder), lambda spec: read_model(spec, 2))
    assert Study(replace(planted_files, model=folder, image_size=16)).model.preprocessing.shape == (3, 16, 16)


def test_a_processor_that_detox_cannot_repeat_is_refused(folder_of, planted_files, tmp_path):
    folder = edited(folder_of("dinov2"), tmp_path / "copy", "preprocessor_config.json", do_center_crop=False)
    with pytest.raises(DetoxError, match=r"cannot repeat.*--image-size"):
        Study(replace(planted_files, model=folder))


@pytest.mark.parametrize(
    ("family", "phrases", "message"),
    [
        ("siglip", None, "a phrase for each.*'no', 'yes'"),
        ("siglip", ("a", "dim", "band"), "it has 3 phrases"),
        ("siglip", ("a cat", "a dog"), "the same to this model"),
        ("clip", ("a", "a " * 9), "over the model's 6 tokens"),
        ("vit", PHRASES, "not a zero-shot model"),
    ],
)
def test_phrases_that_cannot_serve(family, phrases, message, folder_of, planted_files):
    with pytest.raises(DetoxError, match=message):
        Study(replace(planted_files, model=folder_of(family), phrases=phrases))


@pytest.mark.parametrize(
    ("names", "classes", "several", "outputs"),
    [
        (["Not_Smiling", "smiling"], ["not smiling", "Smiling"], False, (0, 1)),
        (["1", "10", "2"], ["1", "2", "10"], False, (0, 2, 1)),
        (["1", "0"], ["0", "1"], False, (1, 0)),
        (["b", "other", "a"], ["a", "b", "c"], False, (2, 0, 1)),
        (["cat", "dog"], ["0", "1"], False, (0, 1)),
        (["smiling", "neutral"], ["0", "1"], False, (1, 0)),
        (["hat", "smiling", "young"], ["no", "yes"], True, (1,)),
        (["LABEL_0", "LABEL_1"], ["f", "m"], False, (0, 1)),
        (["LABEL_0"], ["f", "m"], False, (0,)),
        (["a", "b", "c"], ["a", "b"], False, None),
        (["male", "female"], ["f", "m"], False, None),
    ],
)
def test_classes_are_matched_to_labels(names, classes, several, outputs):
    head = output_names.match(names, classes, Spec(target="Smiling", positive=classes[-1]), several=several)
    assert (head and head.outputs) == outputs


def test_layers_that_a_subclass_added_are_not_dropped(folder_of, tmp_path):
    folder = Path(shutil.copytree(folder_of("vit"), tmp_path / "mine"))
    weights = load_file(folder_of("vit") / "model.safetensors") | {"neck.weight": torch.eye(2)}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(DetoxError, match=r"no place for: 'neck\.weight'"):
        read_model(Spec(model=folder), 2)
