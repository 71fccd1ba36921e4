"""Test rows that share a picture or an identity with rows that teach are never judged silently."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from detox_core import DetoxError, Spec, Study
from detox_core.data.dataset import load_dataset
from tests.cli.conftest import detox  # noqa: F401
from tests.questions import asked

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
KNOWN, NEW = 1_600, 400


def rows(split, people, right=1.0):
    """One row for each of `people`, of which the first share `right` are answered rightly."""
    place = np.arange(len(people))
    y = place % 2
    score = np.where((place < right * len(people)) == (y == 1), 0.9, 0.1)
    return pd.DataFrame({"patient": people, "split": split, "y": y, "g": place // 2 % 2, "score": score})


@pytest.fixture
def spec_of(tmp_path):
    def spec(*parts, **settings):
        pd.concat(parts).to_csv(tmp_path / "t.csv", index=False)
        return Spec(data=tmp_path / "t.csv", target="y", groups="g", scores="score", **settings)

    return spec


def leaking(split="train", first=0):
    """The model is right on all the people whom it knows, and on 60% of the others."""
    taught, new = rows(split, range(first, first + KNOWN)), rows("test", range(9_000, 9_000 + NEW), 0.6)
    return taught, rows("test", range(KNOWN)), new


@pytest.mark.parametrize("split", ["train", "val", "fit"])
def test_known_people_cannot_pass_a_model(spec_of, split):
    spec = spec_of(*leaking(split))
    drop, keep = (Study(spec.answered(choice)) for choice in asked(spec)["splits-overlap"].choices)
    assert (drop.audit().n, drop.audit().accuracy.value) == (NEW, pytest.approx(0.6))
    assert len(drop.dataset.intake.excluded) == KNOWN
    assert drop.check(min_worst=0.8).status == "failed"
    assert keep.audit().accuracy.value == pytest.approx(0.92)
    assert "splits-overlap" in [warning.code for warning in keep.audit().warnings]
    assert keep.check(min_worst=0.8).status == "undecided"

    control = spec_of(*leaking(split, first=5_000))
    assert Study(control).check(min_worst=0.8).passed


def test_rows_that_were_dropped_are_set_aside(spec_of, detox):  # noqa: F811
    data = spec_of(*leaking()[:2], rows("test", range(9_000, 9_000 + NEW))).data
    command = ("check", "--data", data, "--target", "y", "--groups", "g", "--min-worst", "0.8")
    assert "--overlap drop" in detox(*command).err
    assert [detox(*command, "--overlap", answer).code for answer in ("drop", "keep")] == [0, 4]


@pytest.mark.parametrize(
    "settings", [{"filters": {"split": "test"}}, {"split_roles": {"train": "none"}}, {"sample": 20}, {}]
)
def test_training_rows_count_although_they_are_left_out(spec_of, settings):
    taught, *test = leaking()
    spec = spec_of(taught if settings else taught.assign(score=None), *test, **settings)
    assert "splits-overlap" in asked(spec, load_dataset)
    if "sample" not in settings:
        assert len(load_dataset(replace(spec, unseen="all")).rows("test")) == KNOWN + NEW


@pytest.mark.parametrize(
    ("column", "settings", "tested"),
    [
        ("round", {"runs": "round"}, 200),
        ("fold", {"filters": {"fold": "0"}}, 200),
        ("cv_fold", {"filters": {"cv_fold": "0"}}, 200),
        ("kfold", {"filters": {"split": "test"}}, 400),
    ],
)
def test_each_fold_may_be_split_in_its_own_way(spec_of, column, settings, tested):
    halves = range(200), range(200, 400)
    folds = [
        rows(split, people).assign(**{column: fold})
        for fold in (0, 1)
        for split, people in (("train", halves[fold]), ("test", halves[1 - fold]))
    ]
    assert len(load_dataset(spec_of(*folds, **settings)).rows("test")) == tested

    leak = rows("train", range(200, 210)).assign(**{column: 0})
    assert "splits-overlap" in asked(spec_of(*folds, leak, **settings), load_dataset)


@pytest.mark.parametrize("filters", [{"fold": "0"}, {"split": "test"}])
def test_folds_that_only_name_the_splits_hide_no_overlap(spec_of, filters):
    parts = rows("test", range(200)).assign(fold=0), rows("train", range(200)).assign(fold=1)
    assert "splits-overlap" in asked(spec_of(*parts, filters=filters), load_dataset)


@pytest.mark.parametrize("key", ["id", "image_id"])
@pytest.mark.parametrize("same_pictures", [False, True])
def test_ids_that_start_afresh_in_each_split_tie_nothing(spec_of, key, same_pictures):
    train, test = (rows(split, range(400)).rename(columns={"patient": key}) for split in ("train", "test"))
    spec = spec_of(train, test if same_pictures else test.assign(y=test["y"].to_numpy()[::-1]))
    spec = spec.answered(asked(spec, load_dataset)["stacked-rows"].choices[-1])
    if same_pictures:
        assert "splits-overlap" in asked(spec, load_dataset)
    else:
        assert len(load_dataset(spec).rows("test")) == 400


def test_a_test_split_with_nobody_new_cannot_be_dropped(spec_of):
    spec = spec_of(*leaking()[:2])
    offered = [choice.settings for choice in asked(spec)["splits-overlap"].choices]
    assert offered == [{"overlap": "keep"}, {"identity_column": ""}]
    with pytest.raises(DetoxError, match="no test row is left"):
        load_dataset(replace(spec, overlap="drop"))
    assert len(load_dataset(replace(spec, identity_column=""))) == 2 * KNOWN


@pytest.mark.parametrize(("first", "status"), [(0, "undecided"), (5_000, "passed")])
def test_validation_rows_of_known_people_cannot_pass_a_model_either(spec_of, first, status):
    parts = rows("train", range(first, first + KNOWN)), rows("val", range(KNOWN)), leaking()[2]
    assert Study(spec_of(*parts)).check(min_worst=0.8, split="held-out").status == status


@pytest.mark.parametrize("again", ["a.png", "copy.png"])
def test_the_same_file_or_bytes_ask_too(tmp_path, draw, write, again):
    files = [*draw("a.png", "b.png", "c.png"), again]
    shutil.copy(tmp_path / "a.png", tmp_path / "copy.png")

    def spec(split):
        table = write(file=files, y=["no", "yes"], g=["a"], split=["train", "test", "test", split])
        return Spec(data=table, target="y", groups="g", model="any")

    assert len(load_dataset(spec("train"))) == 4
    drop = asked(spec("test"), load_dataset)["splits-overlap"].choices[0]
    assert list(load_dataset(spec("test").answered(drop)).intake.excluded["name"]) == [again]
