"""Closed programs and exports as a study's model, against the libraries that run them."""

import os
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from torch import nn

import detox_core
from detox_core import DetoxError, Study
from detox_core.explain.saliency.shown import Shown
from detox_core.models.closed import Wired
from detox_core.present.overview import model_facts
from detox_core.present.report import study_report
from tests.builders import PREPROCESSING, biased_module, seeded
from tests.models.published import write_model
from tests.questions import asked

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
ROWS = np.arange(3, 14)
FORMATS = ("model.pt2", "model.onnx", "scripted.pt")


class Dressed(nn.Module):
    """The biased network, with other ways in and out."""

    def __init__(self, before=lambda x: x, after=lambda x: x):
        super().__init__()
        self.net, self.before, self.after = biased_module(), before, after

    def forward(self, x):
        return self.after(self.net(self.before(x)))


def write(path, module, example=None, *, fixed=False, **options):
    example = torch.zeros(2, 3, 16, 16) if example is None else example
    if path.suffix == ".pt2":
        sizes = None if fixed else ({0: torch.export.Dim.DYNAMIC},)
        torch.export.save(torch.export.export(module, (example,), dynamic_shapes=sizes), path)
    elif path.suffix == ".onnx":
        axes = None if fixed else {"x": {0: "n"}}
        torch.onnx.export(
            module, example, path, input_names=["x"], dynamic_axes=axes, dynamo=False, **options
        )
    else:
        torch.jit.trace(module, example, strict=False, check_trace=False).save(path)
    return path


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return cache(lambda name: write(tmp_path_factory.mktemp("program") / name, biased_module()))


@pytest.fixture(scope="module")
def spec(planted_files):
    return replace(planted_files, image_size=16, mean=0.4, std=0.2)


@pytest.fixture(scope="module")
def pictures(spec):
    pixels = np.stack([Image.open(Path(spec.data).parent / f"{row}.png") for row in ROWS])
    return (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - 0.4) / 0.2


def by_its_library(path, pictures):
    if path.suffix == ".onnx":
        import onnxruntime

        return onnxruntime.InferenceSession(path).run(None, {"x": pictures.numpy()})[0]
    module = torch.export.load(path).module() if path.suffix == ".pt2" else torch.jit.load(path)
    return module(pictures).detach().numpy()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.slow
def test_a_program_is_audited_and_given_a_rule(name, plain, spec, pictures, tmp_path, monkeypatch):
    study = Study(replace(spec, model=plain(name)))
    np.testing.assert_allclose(study.logits(ROWS), by_its_library(plain(name), pictures), atol=1e-4)
    assert study.audit().chance("equalized_odds").exceeded
    result = study.debias()
    assert result.after.gap("equalized_odds").value < result.before.gap("equalized_odds").value / 2

    saved, test = result.save(tmp_path / "rule"), study.rows("test")
    predicted = detox_core.load(saved, plain(name)).predict(spec.data).table["prediction"].to_numpy()
    after = result.trial.logits("test", 1.0).argmax(axis=1)
    assert list(predicted[test]) == [study.dataset.classes[place] for place in after]
    with pytest.raises(DetoxError, match="that this rule was fitted for"):
        detox_core.load(saved, plain(next(other for other in FORMATS if other != name)))

    monkeypatch.setattr(Wired, "forward", None)
    np.testing.assert_array_equal(Study(study.spec).logits(test), study.logits(test))


@pytest.mark.parametrize("name", FORMATS)
def test_only_onnx_runs_without_being_named(name, plain, spec, tmp_path, monkeypatch):
    study = Study(replace(spec, model=plain(name)))
    saved, rule = study.save(tmp_path / "study.json"), study.debias().save(tmp_path / "rule")
    monkeypatch.setattr(torch.jit, "load", None)
    monkeypatch.setattr(torch.export, "load", None)
    if name.endswith("onnx"):
        assert Study.open(saved).digests() == study.digests()
        assert detox_core.load(rule).needs_groups
        return
    for opening in (
        lambda: Study.open(saved),
        lambda: detox_core.load(rule),
        lambda: Study(replace(spec, model=rule)),
    ):
        with pytest.raises(DetoxError, match="--model") as caught:
            opening()
        assert caught.value.notice.code == "code-not-named"


def test_what_needs_layers_says_so_and_occlusion_works(plain, spec, pictures):
    study = Study(replace(spec, model=plain("model.onnx")))
    result = study.debias()
    for refused in (lambda: study.debias("leace"), study.require_model, lambda: result.save_program("x.pt2")):
        with pytest.raises(DetoxError, match="ONNX program, which Detox can run but cannot cut"):
            refused()
    open_study = Study(replace(spec, image_size=None), module=biased_module(), preprocessing=PREPROCESSING)
    expected = Shown.of_rows(open_study, ROWS[:2], "occlusion").maps()
    np.testing.assert_allclose(Shown.of_rows(study, ROWS[:2]).maps(), expected, atol=1e-4)
    upload = [("3.png", (Path(spec.data).parent / "3.png").read_bytes())]
    for_positive = expected[:1] * (2 * study.dataset.labels[ROWS[0]] - 1)
    np.testing.assert_allclose(Shown.of_files(study, upload).maps(result), for_positive, atol=1e-4)
    html = study_report.report(study, result, pictures=True)
    assert "Occlusion maps" in html
    assert "only its scores" not in html
    assert "occlusion maps work" in model_facts(study)["Model"]


def _margin(logits):
    return logits[:, 1:] - logits[:, :1]


@pytest.mark.parametrize(
    ("name", "dress", "example", "options"),
    [
        ("fixed.pt2", {"after": lambda y: y.softmax(1)}, torch.zeros(5, 3, 16, 16), {}),
        ("fixed.onnx", {"before": lambda x: x.permute(0, 3, 1, 2)}, torch.zeros(1, 16, 16, 3), {}),
        ("one.onnx", {"after": lambda y: _margin(y).sigmoid()[:, 0]}, None, {}),
        ("label.onnx", {"after": lambda y: (y.argmax(1), y.softmax(1))}, None, {}),
        ("column.onnx", {"after": lambda y: y.softmax(1)}, None, {"outputs": (1,)}),
        (
            "bytes.onnx",
            {"before": lambda x: (x.float() / 255 - 0.4) / 0.2},
            torch.zeros(1, 3, 16, 16).byte(),
            {"mean": None, "std": None},
        ),
        ("last.pt", {"before": lambda x: x.permute(0, 3, 1, 2)}, torch.zeros(2, 16, 16, 3), {}),
        ("view.pt", {"after": lambda y: y.view(1, -1).log_softmax(1)}, torch.zeros(1, 3, 16, 16), {}),
        ("keys.pt", {"after": lambda y: {"other": -y, "main": y}}, None, {"output": "main"}),
    ],
)
def test_the_ways_in_and_out_of_real_files(name, dress, example, options, spec, pictures, tmp_path):
    path = write(tmp_path / name, Dressed(**dress), example, fixed=name.startswith("fixed"))
    study = Study(replace(spec, model=path, **options))
    expected = _margin(biased_module()(pictures)).detach()
    np.testing.assert_allclose(_margin(study.logits(ROWS)), expected, atol=2e-3)


def test_what_a_program_leaves_open_is_tried_and_asked(spec, tmp_path):
    path = write(tmp_path / "model.onnx", Dressed(before=lambda x: (x / 255 - 0.4) / 0.2))
    question = asked(replace(spec, model=path, mean=None, std=None), Study)["preprocessing"]
    assert question.choices[0].settings == {"mean": (0.0,), "std": (0.003922,)}
    path = write(tmp_path / "two.pt", Dressed(after=lambda y: {"other": -y, "main": y}))
    other, main = asked(replace(spec, model=path), Study)["output"].choices
    assert main.settings == {"output": "main"} and int(main.evidence[:2]) > 70 and other.evidence
    path = write(tmp_path / "years.pt", Dressed(after=lambda y: 45 + _margin(y)))
    with pytest.raises(DetoxError, match="does not audit regression"):
        Study(replace(spec, model=path))


def test_weight_standardisation_is_not_taken_for_training_mode(spec, pictures, tmp_path):
    module = biased_module()
    module.block3[0] = seeded(lambda: timm.layers.StdConv2d(24, 32, 1))
    study = Study(replace(spec, model=write(tmp_path / "model.pt2", module.eval()), outputs=(0, 1)))
    np.testing.assert_allclose(study.logits(ROWS), module(pictures).detach(), rtol=1e-3, atol=1e-3)


def test_weights_beside_an_onnx_file_are_part_of_its_digest(plain, spec, tmp_path):
    import onnx

    path, found = tmp_path / "model.onnx", []
    onnx.save(onnx.load(plain("model.onnx")), path, save_as_external_data=True, location="weights")
    for _ in range(2):
        found.append(Study(replace(spec, model=path)).logits(ROWS))
        (2 * np.fromfile(tmp_path / "weights", np.float32)).tofile(tmp_path / "weights")
    assert not np.allclose(*found)


@pytest.mark.parametrize("name", FORMATS)
def test_unusable_programs_are_refused(name, plain, spec, tmp_path):
    if name != "scripted.pt":
        (tmp_path / name).write_bytes(plain(name).read_bytes()[:900])
        with pytest.raises(DetoxError, match="cannot be read as"):
            Study(replace(spec, model=tmp_path / name))
        with pytest.raises(DetoxError, match=r"3 × 20 × 20.*--image-size"):
            Study(replace(spec, model=plain(name), image_size=20))
    if name != "model.onnx":
        training = seeded(lambda: nn.Sequential(biased_module(), nn.BatchNorm1d(2))).train()
        with pytest.raises(DetoxError, match="training mode"):
            Study(replace(spec, model=write(tmp_path / name, training)))


@pytest.mark.parametrize(
    ("method", "name", "threshold"), [("leace", "saved.zip", 0.3), ("group-thresholds", "saved", None)]
)
@pytest.mark.slow
def test_an_export_is_audited_afresh_with_the_same_predictions(
    method, name, threshold, planted_files, tmp_path
):
    result = Study(
        replace(planted_files, model=write_model(tmp_path / "model", "resnet"), threshold=threshold)
    ).debias(method)
    study = Study(replace(planted_files, model=result.save(tmp_path / name)))
    expected = detox_core.load(tmp_path / name).predict(planted_files.data).table["prediction"]
    rows = study.rows("all")
    assert list(rows) == list(study.dataset.rows("test"))
    assert list(np.array(study.dataset.classes)[study.predictions(rows)]) == list(expected[rows])
    assert study.audit("test").accuracy.value == result.after.accuracy.value != result.before.accuracy.value

    shutil.copytree(Path(planted_files.data).parent, table := tmp_path / "renamed")
    pd.read_csv(table / "labels.csv").replace({"yes": "up", "no": "down"}).to_csv(
        table / "labels.csv", index=False
    )
    with pytest.raises(DetoxError, match="are not the target's classes"):
        Study(replace(study.spec, data=table / "labels.csv", positive="up"))


def test_8_bit_pixels_are_not_scaled_to_black(spec, tmp_path):
    module = Dressed(before=lambda x: x.float() / 255).eval()
    example = torch.zeros(2, 3, 16, 16, dtype=torch.uint8)
    write(path := tmp_path / "model.pt2", module, example)
    with pytest.raises(DetoxError, match="plain 8-bit"):
        Study(replace(spec, model=path, mean=0, std=1))
