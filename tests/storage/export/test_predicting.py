"""`detox predict`, and what a report says of a correction that did not help."""

import numpy as np
import pandas as pd
import pytest

import detox_core
from detox_core import Spec, Study
from detox_core.correction import Correction, Thresholds
from detox_core.present.report.first_page import no_help
from detox_core.storage.spreadsheet import csv_bytes
from tests.builders import TinyNet, planted_study


@pytest.fixture
def study(table):
    return Study(Spec(data=table, target="ill", groups="region", scores="score"))


def test_only_earlier_predictions_are_replaced(study, table, tmp_path, detox):
    rule, out = study.debias().save(tmp_path / "rule"), tmp_path / "out.csv"
    assert [detox("predict", rule, "--data", table, "--out", out).code for _ in range(2)] == [0, 0]
    (tmp_path / "other.csv").write_bytes(table.read_bytes())
    (tmp_path / "theirs.csv").write_bytes(b"file,score,prediction\na.png,0.5,no\n")
    (tmp_path / "annotated.csv").write_bytes(csv_bytes(pd.read_csv(out).assign(checked="yes")))
    for name in (
        "labels.csv",
        "other.csv",
        "theirs.csv",
        "annotated.csv",
        "rule/detox.json",
        "rule/README.md",
    ):
        content = (tmp_path / name).read_bytes()
        # With no model to open, only a check that comes first can name the file.
        for saved in (rule, tmp_path / "absent"):
            run = detox("predict", saved, "--data", table, "--out", tmp_path / name)
            assert (run.code, (tmp_path / name).read_bytes()) == (2, content)
            assert "left alone" in " ".join(run.err.split())
    assert (
        "not a writable" in detox("predict", tmp_path / "absent", "--data", table, "--out", table / "x").err
    )


def test_three_classes_get_a_column_each(tmp_path):
    study = planted_study(n_classes=3)
    saved = detox_core.load(study.debias("leace").save(tmp_path / "model"), TinyNet(3))
    table = saved.predict(study.model.inputs.tensor(range(30))).table
    each = table.filter(like="probability_").rename(columns=lambda name: name.partition("_")[2])
    assert list(each) == sorted(set(table["prediction"]), key=list(each).index) == ["no", "yes", "very"]
    assert each.idxmax(axis=1).tolist() == table["prediction"].tolist()
    np.testing.assert_allclose(each["yes"], table["score"])


@pytest.mark.parametrize("new", ["unknown", "N/A", ""])
def test_an_unknown_group_is_read_as_in_the_study(new, table, tmp_path):
    table.write_text(table.read_text().replace("south", "Unknown"))
    merges = {"region": {"(missing)": "elsewhere"}}
    result = Study(Spec(data=table, target="ill", groups="region", scores="score", merges=merges)).debias()
    result.trial.correction = Correction(thresholds=Thresholds(0.0, {("north",): 1.0, ("elsewhere",): -2.0}))
    (tmp_path / "new.csv").write_text(f"region,score\n{new},0.5\n")
    predictions = detox_core.load(result.save(tmp_path / "rule")).predict(tmp_path / "new.csv")
    assert predictions.fallbacks == 0
    assert predictions.table["score"][0] == pytest.approx(1 / (1 + np.exp(-2)))


def test_a_report_says_when_the_correction_did_not_help(table, tmp_path, detox, planted):
    assert no_help(planted.debias("leace"), "equalized_odds") == ""
    assert "changed no prediction" in no_help(planted.debias(strength=0), "equalized_odds")
    # The test split is fair, so a rule from the other splits can only open a gap there.
    rows = pd.read_csv(table)
    north = rows.query("split == 'test' and region == 'north'")
    pd.concat([rows.query("split != 'test'"), north, north.assign(region="south")]).to_csv(table, index=False)
    study = ["--data", table, "--target", "ill", "--groups", "region", "--scores", "score"]
    run = detox("report", *study, "--out", tmp_path / "report.html")
    for text in (run.err, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "did not help: the gap widened" in text
