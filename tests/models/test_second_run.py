"""A stored study is audited and corrected again without torch, and never from what is out of date."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from detox_core import DetoxError, Study
from detox_core.data.dataset import load_dataset
from detox_core.data.pictures import images
from detox_core.models import remembered
from detox_core.models.corrected import Corrected
from detox_core.models.formats.demo_net import load_demo_net
from tests.builders import planted_study, write_planted

ROWS = np.r_[600:720, 1500:1540, 1800:1860]


def settle():
    time.sleep(0.12)  # A file that has only just been written is not trusted to keep its stamp.


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.setenv("DETOX_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "data").mkdir()
    torch.save(load_demo_net().state_dict(), tmp_path / "model.pt")
    spec = replace(write_planted(folder, ROWS), model=tmp_path / "model.pt", arch="demo")
    settle()
    return spec


@pytest.fixture
def as_a_new_process(monkeypatch):
    monkeypatch.setattr(remembered, "_has_torch", lambda: False)


@pytest.fixture
def decoded(monkeypatch):
    names, examine = [], images.examine
    monkeypatch.setattr(images, "examine", lambda content, name: names.append(name) or examine(content, name))
    return names


def is_remembered(study):
    return isinstance(study.model.outline, remembered.Remembered)


@pytest.mark.slow
def test_the_commands_give_the_same_figures_again_without_torch(spec):
    study = Study(spec)
    expected = study.audit().to_dict(), study.debias("leace", strength=0.7).after.to_dict()
    flags = [
        f"--data={spec.data}",
        "--target=label",
        "--positive=yes",
        "--groups=badge",
        f"--model={spec.model}",
        "--arch=demo",
    ]
    found = []
    for command in (["audit"], ["debias", "--method=leace", "--strength=0.7"]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "detox_core.cli", *command, *flags, "--json"],
            capture_output=True,
            text=True,
            check=True,
        )
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "pandas" in imported
        assert "torch" not in imported
        found.append(json.loads(done.stdout))
    for own, wanted in zip((found[0], found[1]["after"]), expected, strict=True):
        assert own["groups"] == json.loads(json.dumps(wanted["groups"]))


def test_a_remembered_model_is_the_same_and_loads_when_a_layer_is_needed(spec, as_a_new_process):
    first, second = Study(spec), Study(replace(spec, groups="tint"))
    assert (is_remembered(first), is_remembered(second)) == (False, True)
    assert second.model.digest == first.model.digest
    assert [(type(note), note) for note in second.model.notes] == [(type(n), n) for n in first.model.notes]
    deep = [study.debias(layer=first.layers[-3]).trial.logits("test", 1) for study in (first, Study(spec))]
    np.testing.assert_allclose(*deep, atol=1e-5)


def test_another_model_or_set_up_is_not_taken_for_the_remembered_one(spec, as_a_new_process):
    spec = replace(spec, assume="preprocessing")
    before = Study(spec).audit().to_dict()
    assert not is_remembered(Study(replace(spec, image_size=48)))
    assert not is_remembered(Study(replace(spec, outputs=(1, 0))))
    opened = Study(spec)
    state, status = torch.load(spec.model), os.stat(spec.model)  # noqa: PTH116
    torch.save(
        {
            name: value.flip(0) if len(value.shape) and len(value) == 2 else value
            for name, value in state.items()
        },
        spec.model,
    )
    os.utime(spec.model, ns=(status.st_atime_ns, status.st_mtime_ns))
    settle()
    assert Study(spec).audit().to_dict()["groups"] != before["groups"]
    with pytest.raises(DetoxError, match="has changed since"):
        opened.debias(layer=opened.layers[0]).summary()


def test_a_damaged_memo_is_worked_out_again(spec, tmp_path, as_a_new_process):
    before = Study(spec).audit().to_dict()
    memos = list(tmp_path.glob("cache/activations/memos/*/*.shard"))
    assert len(memos) == 2
    for memo in memos:
        content = bytearray(memo.read_bytes())
        content[len(content) // 2 : len(content) // 2 + 200] = bytes(range(200))
        memo.write_bytes(content)
    assert Study(spec).audit().to_dict() == before


def test_only_a_changed_picture_is_read_again(spec, tmp_path, decoded):
    before = load_dataset(spec)
    assert len(decoded) == len(ROWS)
    decoded.clear()
    assert load_dataset(spec).digest == before.digest
    assert decoded == []
    changed, damaged = (tmp_path / "data" / name for name in before.names[:2])
    status = changed.stat()
    Image.open(changed).rotate(90).save(changed)
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    damaged.write_bytes(bytes(damaged.stat().st_size))
    after = load_dataset(spec)
    assert sorted(decoded) == sorted(before.names[:2])
    assert after.pictures.digest(0) != before.pictures.digest(0)
    assert list(after.names) == [before.names[0], *before.names[2:]]


def test_a_new_file_takes_a_name_that_was_found_in_another_folder(spec, tmp_path, decoded):
    folder = tmp_path / "data"
    (folder / "images").mkdir()
    for picture in list(folder.glob("*.png")):
        picture.rename(folder / "images" / picture.name)
    settle()
    before = load_dataset(spec)
    assert load_dataset(spec).intake.notes == before.intake.notes
    assert len(decoded) == len(ROWS)
    Image.new("RGB", (16, 16)).save(folder / before.names[0])
    assert load_dataset(spec).pictures.digest(0) != before.pictures.digest(0)


@pytest.mark.parametrize("method", ["leace", "dfr"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_correction_at_the_head_gives_in_numpy_what_it_gives_in_torch(method, n_classes):
    study = planted_study(n_classes=n_classes)
    correction, rows = study.debias(method).trial.correction, study.rows("test")
    expected = Corrected(study.model.network, correction, 0.7).outputs(study.model.store, rows)
    np.testing.assert_allclose(study.model.corrected_logits(correction, 0.7, rows), expected, atol=2e-3)
    assert not np.allclose(study.logits(rows), expected, atol=0.1)
