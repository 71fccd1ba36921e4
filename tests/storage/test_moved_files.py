"""A saved study beside files that only share its files' names."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision

from detox_core import Study, saved
from detox_core.spec import Spec
from tests.builders import seeded, write_planted


def write_scores(folder, seed):
    folder.mkdir()
    random = np.random.default_rng(seed)
    rows = {"label": random.choice(["ill", "well"], 60), "site": random.choice(["a", "b"], 60)}
    rows["score"] = random.random(60)
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)
    return str(folder / "labels.csv")


@pytest.mark.parametrize("changed", [False, True])
def test_the_table_with_the_saved_digest_is_loaded(tmp_path, changed):
    own, unrelated = write_scores(tmp_path / "own", 0), write_scores(tmp_path / "other", 1)
    Study(Spec(data=own, target="label", groups="site", scores="score")).save(tmp_path / "own/study.json")
    shutil.copy(tmp_path / "own/study.json", tmp_path / "other")
    if changed:
        shutil.copy(write_scores(tmp_path / "third", 2), own)
    study = Study.open(tmp_path / "other/study.json")
    assert (study.spec.data, bool(study.changes_since_saved)) == (unrelated if changed else own, changed)


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("loaded", [True, False])
def test_runs_and_thresholds_go_with_the_study(tmp_path, monkeypatch, relocate, loaded):
    (old := tmp_path / "old, first").mkdir()
    for run in (1, 2):
        write_scores(old / f"run{run}", run)
        (old / f"run{run}/cuts.csv").write_text(f"label,threshold\nlabel,0.{run}\n")
    monkeypatch.chdir(old)
    files = {"data": "run1/labels.csv", "runs": "run*/labels.csv", "thresholds": "run*/cuts.csv"}
    spec = Spec(target="label", groups="site", scores="score", **files)
    gaps = Study(spec).runs().spread
    saved.write(Study(spec) if loaded else spec, "study.json")
    monkeypatch.chdir(tmp_path)
    new = relocate(old, tmp_path / "new, second")
    study = Study.open(new / "study.json")
    assert (study.runs().spread, study.changes_since_saved) == (gaps, [])
    assert [audit.threshold for audit in study.runs().audits.values()] == [0.1, 0.2]
    assert "old, first" not in repr(study.spec)


@pytest.mark.slow
def test_the_model_with_the_saved_digest_is_loaded_except_in_a_copy_of_the_folder(tmp_path):
    for seed, name in enumerate(("own", "other")):
        (tmp_path / name).mkdir()
        module = seeded(lambda: torchvision.models.shufflenet_v2_x0_5(num_classes=2), seed)
        torch.save(module.state_dict(), tmp_path / name / "model.pt")
    spec = replace(write_planted(tmp_path / "own", range(1800, 1840)), model=str(tmp_path / "own/model.pt"))
    Study(replace(spec, arch="shufflenet_v2_x0_5", image_size=32)).save(tmp_path / "own/study.json")
    path = shutil.copy(tmp_path / "own/study.json", tmp_path / "other")
    assert saved.read(path).spec.model == spec.model

    write_planted(tmp_path / "other", range(1800, 1835))
    assert saved.read(path).spec.model == str(tmp_path / "other/model.pt")
