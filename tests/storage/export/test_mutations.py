"""A saved study or an export, changed at random, gives a result or a DetoxError."""

import contextlib
import copy
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detox_core
from detox_core import DetoxError, Spec, Study
from detox_core import saved as saved_study
from detox_core.models.saved_model import bundle
from tests.builders import planted_dataset

GONE = object()
ODD = st.sampled_from(
    [
        *(GONE, None, True, False, 0, 1, -1, 3, 0.5, -2.5, 1e300, 10**30, 2**40, float("nan")),
        *("", " ", "x", "region", "score", "yes", "{a}", "\0", "\ud800", "x" * 5000),
        *([], [0], [1, 2, 3], ["x"], ["region", "region"], [[]], [None], [{}]),
        *({}, {"x": 1}, {"region": {}}, {"region": []}, {"region": [1]}, {"region": {"north": ""}}),
    ]
)


@pytest.fixture(autouse=True)
def confined(monkeypatch, tmp_path):
    """A changed entry may name a model on the hub, or the current folder."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)


def places(value, above=()):
    yield above
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from places(value[key], (*above, key))


def mutated(data, whole, passed_over=()):
    whole = copy.deepcopy(whole)
    for _ in range(data.draw(st.integers(1, 2))):
        found = [place for place in places(whole) if place and not set(place[:-1]) & set(passed_over)]
        *path, last = data.draw(st.sampled_from(found))
        holder = whole
        for key in path:
            holder = holder[key]
        if (value := data.draw(ODD)) is GONE:
            del holder[last]
        else:
            holder[last] = copy.deepcopy(value)
    return whole


def damaged(data, content):
    at, lost = data.draw(st.integers(0, len(content))), data.draw(st.sampled_from([0, 1, 7, len(content)]))
    return content[:at] + data.draw(st.binary(max_size=2)) + content[at + lost :]


@pytest.fixture
def study(table):
    merges, filters = {"region": {"south": "east"}}, {"region": ("north", "east")}
    return Study(
        Spec(
            data=table,
            target="ill",
            groups="region",
            scores="score",
            merges=merges,
            filters=filters,
            threshold=0.45,
        )
    )


@settings(max_examples=120)
@given(data=st.data())
def test_a_saved_study(study, tmp_path, data):
    text = saved_study.dumps(study, (saved_study.Settings(method="group-thresholds"), 0.5), tmp_path)
    if data.draw(st.integers(0, 4)):
        content = json.dumps(mutated(data, json.loads(text))).encode()
    else:
        content = damaged(data, text.encode())
    (tmp_path / "study.json").write_bytes(content)
    with contextlib.suppress(DetoxError):
        opened = Study.open(tmp_path / "study.json")
        assert 0 <= opened.audit().accuracy.value <= 1
        assert 0 <= opened.debias().after.accuracy.value <= 1


@pytest.fixture
def rule(study, tmp_path):
    return study.debias("group-thresholds").save(tmp_path / "rule.zip")


def resealed(data, export, place):
    """With a checksum that fits, as if another program had written it."""
    with zipfile.ZipFile(export) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(files[bundle.MANIFEST])
    del manifest["checksum"]
    manifest = mutated(data, manifest, passed_over=("metrics", "settings", "saved_with", "digests", "notes"))
    files[bundle.MANIFEST] = json.dumps(manifest | {"checksum": bundle._checksum(manifest)}).encode()
    place.write_bytes(bundle.zipped(files))
    return place


@settings(max_examples=120)
@given(data=st.data())
def test_a_rule_with_another_manifest(rule, table, tmp_path, data):
    with contextlib.suppress(DetoxError):
        saved = detox_core.load(resealed(data, rule, tmp_path / "changed.zip"))
        assert set(saved.predict(table).table["prediction"]) <= set(saved.classes)


@settings(max_examples=80)
@given(data=st.data())
def test_a_damaged_rule_predicts_as_before_or_not_at_all(rule, table, tmp_path, data):
    (tmp_path / "changed.zip").write_bytes(damaged(data, rule.read_bytes()))
    with contextlib.suppress(DetoxError):
        assert detox_core.load(tmp_path / "changed.zip").manifest == detox_core.load(rule).manifest


@pytest.fixture
def picture(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    planted_dataset().pictures.open(0).save(folder / "a.png")
    return folder


@settings(max_examples=80)
@given(data=st.data())
def test_a_network_with_another_manifest(picture, tmp_path, data):
    changed = resealed(data, Path(__file__).with_name("version-1.zip"), tmp_path / "changed.zip")
    with contextlib.suppress(DetoxError):
        assert np.isfinite(detox_core.load(changed).predict(picture).table["score"]).all()


def test_unchanged_they_all_give_a_result(study, rule, table, picture, tmp_path):
    assert Study.open(saved_study.write(study, tmp_path / "study.json")).audit().n == study.audit().n
    assert len(detox_core.load(rule).predict(table).table) == 240
    assert len(detox_core.load(Path(__file__).with_name("version-1.zip")).predict(picture).table) == 1
