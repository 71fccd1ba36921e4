"""The saved folder, the torch.export file and the tables."""

import csv
import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import detox_core
from detox_core import DetoxError, Study
from detox_core.base.outputs import Output
from detox_core.models.saved_model import bundle
from detox_core.storage.export.program import _exported_elsewhere
from detox_core.storage.spreadsheet import csv_bytes
from tests.builders import PREPROCESSING, biased_module

# The demo's network with p-clarc at block3. It stands for users' files: never write it again.
VERSION_1 = Path(__file__).with_name("version-1.zip")
# A tiny transformers ViT with leace, at a threshold of 0.3. The same holds for it.
VERSION_2 = VERSION_1.with_name("version-2.zip")
RAMPS = torch.linspace(-2, 2, 5 * 3 * 64 * 64).reshape(5, 3, 64, 64)
RAMP_SCORES = [0.422827, 0.343035, 0.279336, 0.179108, 0.362769]

TORCH_ALONE = """
import sys
sys.modules.update(dict.fromkeys(["detox_core", "timm", "torchvision"]))
import torch
model = torch.export.load(sys.argv[1]).module()
ramps = torch.linspace(-2, 2, 5 * 3 * 64 * 64).reshape(5, 3, 64, 64)
print(torch.cat([model(ramps[:1]), model(ramps[1:])]).softmax(1)[:, 1].tolist())
"""


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(VERSION_1, tmp_path / "model")
    return tmp_path / "model"


def test_version_1_opens_however_it_is_packed(folder):
    rezipped = shutil.make_archive(folder, "zip", folder.parent, folder.name)
    for path in (VERSION_1, folder, rezipped):
        np.testing.assert_allclose(
            detox_core.load(path).predict(RAMPS).table["score"], RAMP_SCORES, rtol=1e-3
        )


def test_version_2_opens():
    saved, ramps = detox_core.load(VERSION_2), torch.linspace(-2, 2, 3 * 3 * 16 * 16).reshape(3, 3, 16, 16)
    assert (saved.manifest["version"], saved.manifest["operating_point"]["threshold"]) == (2, 0.3)
    np.testing.assert_allclose(saved.logits(ramps)[:, 1], [-40.487, -18.323, 9.426], rtol=1e-3)
    assert saved.predict(ramps).table["prediction"].tolist() == ["no", "no", "yes"]


@pytest.mark.parametrize("name", [bundle.MANIFEST, bundle.WEIGHTS, bundle.ADDITIONS])
def test_a_damaged_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-4] + b"0000")
    with pytest.raises(DetoxError, match=f"damaged.*{name}"):
        detox_core.load(folder)


@pytest.mark.parametrize(
    ("change", "reason"), [({"version": bundle.VERSION + 1}, "newer Detox"), ({"positive": 0}, "damaged")]
)
def test_a_newer_or_changed_manifest_is_refused(folder, change, reason):
    path = folder / bundle.MANIFEST
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(DetoxError, match=reason):
        detox_core.load(folder)


def test_only_an_earlier_export_is_replaced(planted, tmp_path):
    folder = planted.debias().save(tmp_path / "model")
    planted.debias("dfr").save(folder)
    assert bundle.read(folder)[0]["settings"]["method"] == "dfr"
    assert list(tmp_path.iterdir()) == [folder]
    for mine, target in ((folder / "notes.txt", folder), (tmp_path / "photos.zip",) * 2):
        mine.write_text("mine")
        with pytest.raises(DetoxError, match="left alone"):
            planted.debias().save(target)
        assert mine.read_text() == "mine"


def test_a_failed_write_keeps_the_earlier_export(planted, tmp_path):
    folder = planted.debias("p-clarc").save(tmp_path / "model")
    with pytest.raises(DetoxError, match="Cannot write"):
        bundle.write({bundle.MANIFEST: b"{}", "x" * 300: b""}, bundle.destination(folder))
    assert bundle.read(folder)[0]["settings"]["method"] == "p-clarc"
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.slow
def test_the_program_runs_with_torch_alone_on_any_batch_size(folder):
    path = folder.with_name("alone.pt2")
    path.write_bytes(_exported_elsewhere(folder))
    run = subprocess.run([sys.executable, "-c", TORCH_ALONE, path], capture_output=True, check=True)
    np.testing.assert_allclose(json.loads(run.stdout), RAMP_SCORES, rtol=1e-3)


@pytest.mark.slow
def test_onnx_runtime_gives_the_same_predictions(planted_files, tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    study = Study(replace(planted_files, threshold=0.3), module=biased_module(), preprocessing=PREPROCESSING)
    result, path, rows = study.debias("leace", layer="block2"), tmp_path / "model.onnx", study.rows("test")
    path.write_bytes(b"the user's own")
    with pytest.raises(DetoxError, match="left alone"):
        result.save(path)
    path.unlink()
    session = onnxruntime.InferenceSession(result.save(path), providers=["CPUExecutionProvider"])
    batches = study.model.inputs.tensor(rows).split([1, len(rows) - 1])
    logits = np.concatenate([session.run(["logits"], {"pictures": batch.numpy()})[0] for batch in batches])
    at_point = result.trial.logits("test", 1.0) - [0, np.log(0.3 / 0.7)]
    np.testing.assert_allclose(logits, at_point, atol=1e-3)
    assert (
        Study(replace(planted_files, model=path)).audit("test").counts.tolist()
        == result.after.counts.tolist()
    )
    assert bundle.destination(path).path == path
    assert __file__.partition("tests")[0].encode() not in path.read_bytes()


def test_the_program_holds_a_common_threshold_but_none_by_group(planted, tmp_path):
    result = planted.debias("threshold")
    result.save_program(tmp_path / "model.pt2")
    assert Output(tmp_path / "model.pt2", "a torch.export file")
    torch.save({}, theirs := tmp_path / "theirs.pt2")
    with pytest.raises(DetoxError, match="left alone"):
        result.save_program(theirs)
    pictures = planted.model.store.inputs.tensor(planted.rows("tune"))
    logits = torch.export.load(tmp_path / "model.pt2").module()(pictures)
    np.testing.assert_allclose(logits, result.trial.logits("tune", 1.0), atol=1e-4)
    with pytest.raises(DetoxError, match="needs each picture's group"):
        planted.debias("group-thresholds").save_program(tmp_path / "model.pt2")


@pytest.mark.parametrize(
    ("method", "refit", "learnt"), [("group-thresholds", False, {"fit"}), ("p-clarc", True, {"fit", "tune"})]
)
def test_the_per_image_table_adds_up_to_the_audits(planted, method, refit, learnt):
    result = planted.debias(method, refit=refit, strength=0.7)
    table = result.per_image()
    assert set(table.query("learnt_from")["split"]) == learnt
    for moment, audit in (("before", result.before), ("after", result.after)):
        hits = table.query(f"split == 'test' and label == prediction_{moment} == 'yes'")["badge"]
        expected = {group["group"]["badge"]: group["tp"] for group in audit.to_dict()["groups"]}
        assert hits.value_counts().to_dict() == expected


def test_formulas_stay_text_and_numbers_stay_numbers():
    texts = ["=1+1", " @SUM(A1)", "-2+3", "-1", "a\r=b", "Zoë"]
    table = pd.DataFrame({"=name": pd.Categorical(texts), "value": -0.5})
    rows = list(csv.reader(io.StringIO(csv_bytes(table).decode("utf-8-sig"), newline="")))
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "' @SUM(A1)", "'-2+3", "-1", "a\r=b", "Zoë"]
    assert rows[1][1] == "-0.5"
