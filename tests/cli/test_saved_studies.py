import copy
import json
import random
import shutil
from pathlib import Path

import pandas as pd
import pytest

from detox_core import DetoxError, Spec, Study, saved
from detox_core.cli import dashboard
from detox_core.live import studies as live
from detox_core.methods.registry import Settings

VERSION_1 = Path(__file__).with_name("study-version-1.json")
SHAPE = ("--merge", "region:north=up", "--sample", "200", "--seed", "3")
RULE = ("--method", "group-thresholds", "--strength", "0.8")


@pytest.fixture
def file(detox, study, table):
    path = table.with_name("study.json")
    assert detox("save", *study, *SHAPE, *RULE, "--out", path).code == 0
    return path


def test_the_same_numbers_everywhere(detox, study, file, monkeypatch):
    typed = detox("audit", *study, *SHAPE, "--json").json()
    assert typed["n"] in (66, 67)
    assert detox("audit", "--study", file, "--json").json() == typed
    assert detox("debias", "--study", file).out == detox("debias", *study, *SHAPE, *RULE).out != ""
    monkeypatch.setenv("DETOX_STUDY", "")
    monkeypatch.setenv("DETOX_SAVED_STUDY", "")
    monkeypatch.setattr(dashboard, "_serve", lambda *_, **__: None)
    assert detox("--study", file).code == 0
    assert live.launch_correction() == (Settings(method="group-thresholds"), 0.8)
    for opened in (Study.open(file), Study(live.launch_spec())):
        assert opened.audit().to_dict().items() <= typed.items()


def test_options_override_the_file(detox, study, file):
    again = detox("audit", "--study", file, "--seed", "0", "--sample", "999", "--json").json()
    assert again == detox("audit", *study, *SHAPE[:2], "--json").json()
    swapped = detox(
        "audit",
        "--study",
        file,
        "--target",
        "region",
        "--groups",
        "ill",
        "--read-as",
        "score=positive",
        "--json",
    )
    assert swapped.json()["classes"] == ["up", "south"]
    assert detox("debias", "--study", file, "--strength", "1", "--json").json()["strength"] == 1
    assert detox("debias", "--study", file, "--method", "threshold", "--json").json()["strength"] == 1


def test_a_copy_reads_its_own_data_and_warns_of_changes(detox, file, table, tmp_path_factory):
    moved = shutil.copytree(file.parent, tmp_path_factory.mktemp("elsewhere") / "copy")
    assert "differs" not in detox("audit", "--study", moved / file.name).err
    (moved / table.name).write_text(table.read_text().replace("0.9", "0.3"))
    assert "Warning: The data differs" in detox("audit", "--study", moved / file.name).err
    assert "differs" not in detox("audit", "--study", file).err
    (moved / table.name).unlink()
    assert Study.open(moved / file.name).spec.data == str(table)


def test_a_changed_model_is_noticed(tmp_path):
    path = Study(Spec(sample=40)).save(tmp_path / "demo.json")
    assert Study.open(path).changes_since_saved == []
    content = json.loads(path.read_text())
    content["digests"]["model"] = "another"
    (warning,) = Study(saved.loads(json.dumps(content)).spec).changes_since_saved
    assert "The model differs" in warning


def test_other_files_are_never_replaced(detox, study, table):
    before = table.read_text()
    assert "left alone" in detox("save", *study, "--out", table).err
    assert table.read_text() == before


def test_version_1_still_opens(table):
    found = saved.read(shutil.copy(VERSION_1, table.parent))
    assert (found.settings, found.strength) == (Settings(method="group-thresholds"), 0.8)
    study = Study(found.spec)
    assert (study.grouping().labels[0], len(study.dataset), study.changes_since_saved) == ("up", 200, [])


def test_version_3_opens_with_its_answers(table):
    found = saved.read(shutil.copy(VERSION_1.with_stem("study-version-3"), table.parent))
    assert (found.settings.method, found.strength) == ("group-thresholds", 0.8)
    assert (found.spec.unknown, found.spec.read_as) == ({"region": ()}, {"score": "positive"})
    study = Study(found.spec)
    assert (study.audit("all").n, study.changes_since_saved) == (len(pd.read_csv(table)), [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": saved.VERSION + 1, "novelty": 1}, "newer Detox"),
        ({"format": "other"}, "not a saved study"),
        ({"setup": {"data": "x", "sede": 1}}, "unknown entry 'sede'"),
        ({"setup": {"data": "x", "seed": True}}, "invalid 'seed'"),
        ({"setup": {}}, "does not name its data"),
        ({"correction": {"strength": -1}}, "0 or more"),
    ],
)
def test_refusals(change, cause):
    with pytest.raises(DetoxError, match=cause):
        saved.loads(json.dumps(json.loads(VERSION_1.read_text()) | change))


ODD = [
    *(None, True, 0, -1, 2, 0.7, 10**400, 1e308, float("nan"), "", " ", "ill", "region", "score", "split"),
    *("\0", "\ud800", "x" * 5000, "~nobody-here/x", ".", [], [""], [1], ["region", "region"], [[]], {}),
    *({"region": []}, {"region": [1]}, {"score": [1e308, -1e308]}, {"ill": ["yes"]}, {"ill": {"yes": ""}}),
    *({"score": {"0.9": "x"}}, {"split": {"fit": "test"}}, {"split": ["fit"]}, {"fit": "test"}, {"": ""}),
]


@pytest.mark.slow
def test_no_damaged_or_odd_file_ends_in_a_traceback(file):
    text, chance, outcomes = file.read_bytes(), random.Random(0), []
    whole = json.loads(text)
    texts = [b"", b"[" * 100_000, b"\xff\xfe\x00", *(text[: chance.randrange(len(text))] for _ in range(20))]
    for _ in range(100):
        at = chance.randrange(len(text))
        texts.append(text[:at] + bytes([chance.randrange(256)]) + text[at + 1 :])
    for part in (None, "setup", "relative_paths", "digests", "correction"):
        for name in whole.get(part, whole):
            for value in ODD:
                content = copy.deepcopy(whole)
                content.get(part, content)[name] = value
                texts.append(json.dumps(content))
    for odd in texts:
        try:
            found = saved.loads(odd, file.parent)
            study = Study(found.spec)
            if found.settings:
                study.settled(found.settings)
            outcomes.append(study.audit().n > 0)
        except DetoxError as error:
            outcomes.append(not str(error))
    assert 50 < sum(outcomes) < len(outcomes) - 500
