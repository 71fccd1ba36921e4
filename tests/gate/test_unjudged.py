"""The gate passes only if every row was judged, or was set aside by the user."""

import json

import numpy as np
import pandas as pd
import pytest

from detox_core import DetoxError, Study, audit, check, save_baseline
from detox_core.gate import baseline_file
from tests.cli.conftest import detox  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def rows(site, n, right, start=0):
    """`n` rows of each class, of which the first share `right` are answered rightly."""
    ill, place = np.indices((2, n)).reshape(2, -1)
    sure = 0.6 + 0.39 * place / n
    score = np.where((place < round(right * n)) == (ill == 1), sure, 1 - sure)
    ids = [f"{site}-{start + row}" for row in range(2 * n)]
    return pd.DataFrame({"id": ids, "site": site, "ill": ill.astype(str), "score": score})


def study(*more, right=0.95, **settings):
    table = pd.concat([rows("north", 1500, right), rows("south", 1500, right), *more], ignore_index=True)
    return Study(table, target="ill", groups="site", scores="score", **settings)


@pytest.fixture
def baseline(tmp_path):
    return save_baseline(study(), tmp_path / "b.json")


@pytest.fixture(params=["max_gap", "min_worst", "baseline"])
def limit(request, baseline):
    return {request.param: {"max_gap": 0.1, "min_worst": 0.8, "baseline": baseline}[request.param]}


def test_a_group_that_the_baseline_lacks_is_held_to_its_worst_group(baseline):
    found = check(study(rows("east", 500, 0)), baseline=baseline)
    assert found.status == "failed" and "0 of 500" in found.summary()
    assert check(study(rows("east", 3, 1)), baseline=baseline).status == "undecided"
    assert check(study(rows("east", 500, 0.96)), baseline=baseline)
    assert check(study(rows("east", 500, 0.88)), baseline=baseline, min_worst=0.8)


def test_new_pictures_of_an_old_group_count_against_the_baseline(baseline):
    assert not check(study(rows("south", 500, 0, start=9000)), baseline=baseline)
    assert check(study(rows("south", 500, 0.95, start=9000)), baseline=baseline)


@pytest.mark.parametrize("n", [1000, 100, 10])
def test_rows_of_unknown_group_are_judged(limit, n):
    poor = study(rows("", n, 0.2))
    for subject in (poor, poor.audit()):
        assert not (found := check(subject, **limit)) and "unknown group" in found.summary()
    assert check(poor, **limit, set_aside="unknown-group")
    assert check(study(rows("", n, 1 if n < 1000 else 0.95)), **limit) or n == 100


@pytest.mark.parametrize(
    ("column", "kind"), [("score", "no-answer"), ("ill", "no-label"), ("split", "no-split")]
)
@pytest.mark.parametrize("site", ["south", ""])
def test_rows_that_were_left_out_must_be_too_few_to_matter(limit, column, kind, site):
    def with_blank(n):
        table = pd.concat([rows("north", 1500, 0.95), rows("south", 1500, 0.95)]).assign(split="test")
        lost = rows(site, n, 0, start=9000).assign(split="test").assign(**{column: None})
        whole = pd.concat([table, lost, rows("north", 5, 1, 5000).assign(split="val")], ignore_index=True)
        return Study(whole, target="ill", groups="site", scores="score")

    many = with_blank(500)
    assert (found := check(many, **limit)).status == "undecided" and kind in found.summary()
    assert (found := check(many, **limit, set_aside=[kind])) and kind in found.markdown()
    assert (found := check(with_blank(2), **limit)) and "the 4 rows left out" in found.summary()


def test_what_a_filter_or_a_sample_leaves_out_was_set_aside():
    assert check(study(rows("east", 500, 0), filters={"site": ["north", "south"]}), min_worst=0.8)
    assert check(study(sample=2000), min_worst=0.8)
    with pytest.raises(DetoxError, match="no kind of row"):
        check(study(), min_worst=0.8, set_aside="hard")


def test_training_rows_cannot_pass_a_model(limit):
    table = pd.concat([rows("north", 1500, 0.95), rows("south", 1500, 0.95)]).assign(split="train")
    task = {"target": "ill", "groups": "site", "scores": "score"}
    for split in (None, "test"):
        found = check(Study(table, **task), **limit, split=split)
        assert not found and "training pictures" in found.summary()
    assert check(Study(table, **task, unseen="all"), **limit)


def test_a_correction_is_checked_only_on_the_test_split():
    with pytest.raises(DetoxError, match="test split"):
        check(study().debias(), min_worst=0.8, split="all")


def test_small_falls_add_up_against_the_best_accepted(detox, baseline, tmp_path):  # noqa: F811
    def step(right):
        pd.concat([rows("north", 1500, right), rows("south", 1500, right)]).to_csv(tmp_path / "t.csv")
        task = ["--data", tmp_path / "t.csv", "--target", "ill", "--groups", "site", "--scores", "score"]
        return detox(
            "check", *task, "--max-drop", 0.025, "--baseline", baseline, "--save-baseline", baseline
        ).code

    def stored():
        return {cell["right"] / cell["n"] for cell in json.loads(baseline.read_text())["cells"]}

    assert [step(0.95 - 0.012 * falls) == 0 for falls in range(1, 5)] == [True, False, False, False]
    assert stored() == {0.95}
    assert check(study(right=0.98), baseline=baseline, save_baseline=baseline) and stored() == {0.98}


def test_a_moving_baseline_does_not_fail_equally_good_models_for_its_own_luck(tmp_path):
    random, path, failed = np.random.default_rng(0), tmp_path / "b.json", []
    for _ in range(6):
        labels, groups, hard = (
            random.integers(2, size=8000),
            random.integers(4, size=8000),
            random.normal(size=8000),
        )
        path.unlink(missing_ok=True)
        for release in range(21):
            said = 1.2 * (2 * labels - 1) + hard + random.normal(0, 0.5, 8000) > 0
            model = audit(labels=labels, predictions=said * 1, groups=groups)
            if release:
                failed.append(check(model, baseline=path, save_baseline=path).status == "failed")
            else:
                save_baseline(model, path)
    assert np.mean(failed) <= 0.05 and json.loads(path.read_text())["cells"][0]["best_of"] > 5


def test_a_cell_that_an_export_wholly_learnt_stays_in_the_baseline(baseline):
    left = baseline_file.read(baseline).without(rows("south", 1500, 1)["id"][1000:]).cells
    assert [len(left[("south",), label].right) for label in "01"] == [1000, 1500]
