import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from detox_core import DetoxError, Spec, Study
from detox_core.base.cache import cache_dir
from detox_core.cli import main
from detox_core.data import added_attributes
from detox_core.data.samples import Origin
from detox_core.data.sources import open_source
from detox_core.present.command_line import study_flags


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.setenv("DETOX_CACHE", str(tmp_path / "cache"))
    random = np.random.default_rng(0)
    table = {
        "id": [f"r{row}" for row in range(200)],
        "y": random.choice(["no", "yes"], 200),
        "site": random.choice(["a", "b", "c"], 200),
        "score": random.random(200),
    }
    pd.DataFrame(table).to_csv(tmp_path / "t.csv", index=False)
    return Spec(data=tmp_path / "t.csv", target="y", scores="score")


def marked(study):
    inside = np.arange(200) % 3 == 0
    return inside, added_attributes.adding(study.dataset, "dark", inside, Origin.MODEL_LABELLED, picked=True)


@pytest.mark.parametrize("work", [Study.audit, Study.debias, Study.compare])
def test_a_study_without_groups_loads_and_says_what_to_do(spec, work):
    study = Study(spec)
    with pytest.raises(DetoxError, match=r"--groups|[Dd]iscover"):
        work(study)
    assert study.audit(by="site").n == 200


@pytest.mark.parametrize("groups", [(), ("site",)])
def test_adding_an_attribute_moves_no_row_to_another_split(spec, groups):
    before = Study(replace(spec, groups=groups))
    inside, wider = marked(before)
    after = Study(wider)
    assert (after.dataset.splits == before.dataset.splits).all()
    assert ((after.dataset.attributes["dark"] == "yes") == inside).all()
    assert after.spec.groups == ("dark",) and after.default_split == "test"
    assert any("model-labelled" in warning for warning in after.warnings("test", after.audit()))
    assert added_attributes.without(after.spec, "dark") == before.spec


def test_a_saved_study_carries_the_values_to_an_empty_cache(spec, tmp_path):
    study = Study(marked(Study(spec))[1])
    path = study.save(tmp_path / "s.json")
    shutil.rmtree(cache_dir())
    with pytest.raises(DetoxError, match="not stored on this machine"):
        Study(study.spec)
    again = Study.open(path)
    assert again.dataset.digest == study.dataset.digest and not again.changes_since_saved
    path.write_text(path.read_text().replace('"r3"', '"r4"'))
    with pytest.raises(DetoxError, match="damaged"):
        Study.open(path)


def test_values_follow_their_rows_when_the_table_is_sorted(spec):
    wider = added_attributes.adding(
        Study(spec).dataset, "hat", {"r1": "cap", "r7": "none at all"}, Origin.GIVEN
    )
    pd.read_csv(spec.data)[::-1].to_csv(spec.data, index=False)
    samples = Study(wider).dataset
    hats = dict(zip(samples.names, samples.attributes["hat"], strict=True))
    assert (hats["r1"], hats["r7"], hats["r2"]) == ("cap", "none at all", "(missing)")
    assert any("2 of 200" in note for note in samples.intake.notes)


def test_the_command_in_a_report_gives_the_same_study(spec, capsys):
    study = Study(marked(Study(replace(spec, groups=("site",))))[1])
    with pytest.raises(SystemExit) as end:
        main(shlex.split(shlex.join(["audit", *study_flags(study.spec), "--json"])))
    assert not end.value.code
    assert json.loads(capsys.readouterr().out)["groups"] == study.audit().to_dict()["groups"]


def test_a_hidden_column_is_gone_and_its_name_is_free(spec):
    samples = Study(replace(spec, hidden=("Site",))).dataset
    assert "site" not in samples.attributes
    again = added_attributes.adding(samples, "site", np.arange(200) < 50, Origin.GIVEN)
    assert open_source(spec.data).starting_from(again).groups == ("site",)
    with pytest.raises(DetoxError, match="taken"):
        added_attributes.adding(Study(spec).dataset, "Site", np.ones(200, bool), Origin.GIVEN)
    with pytest.raises(DetoxError, match="both in use and hidden"):
        Study(replace(spec, hidden=("site",), groups=("site",)))


def test_values_stored_in_version_1_open(spec, tmp_path):
    path = shutil.copy(Path(__file__).parent / "added-version-1.json", tmp_path)
    hats = Study.open(path).dataset.attributes["hat"]
    assert hats[:4].tolist() == ["(missing)", "cap", "helmet", "cap"]
