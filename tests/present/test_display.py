"""What pages and reports are built from."""

import altair as alt
import numpy as np
import pandas as pd
import pytest

from detox_core import Spec, Study
from detox_core.evaluation.words.sentences import percent
from detox_core.explain.gallery import confusion_rows, telling_rows
from detox_core.live.previews import preview, ready_trial, refine
from detox_core.methods.registry import Settings
from detox_core.metrics.grouping import group_rows
from detox_core.present import readable
from detox_core.present.charts.change import before_and_after
from detox_core.present.charts.groups import heat_map
from detox_core.present.charts.strengths import strength_curve
from detox_core.present.markup import confusion_tables
from tests.metrics.builders import change_rows


def change_of(groups, labels, before, after):
    grouping = group_rows(pd.DataFrame({"group": groups}), ["group"])
    classes = tuple("abc"[: max(labels) + 1])
    return change_rows(labels, before, after, grouping, classes)


def test_the_heat_map_holds_each_groups_own_rate(demo):
    audit = demo.audit("tune", by=["necktie", "age", "glasses"])
    table = heat_map(audit, "true_positive_rate").table.set_index("group")
    rows = demo.rows("tune")
    smiling = rows[demo.dataset.labels[rows] == demo.dataset.positive]
    found = pd.Series(demo.predictions(smiling) == demo.dataset.positive)
    names = np.array(audit.grouping.labels)[demo.grouping(audit.grouping.columns).codes[smiling]]
    counts = found.groupby(names).agg(lambda own: f"{own.sum()}/{len(own)}")
    assert audit.estimated and table["counted"][counts.index].tolist() == counts.tolist()
    assert table["value"].to_numpy() == pytest.approx(audit.pooled.cells[0][:, audit.positive], nan_ok=True)
    large = demo.audit("tune")
    counted = large.cells[0][:, large.positive] / large.cells[1][:, large.positive]
    alarms = 1 - large.cells[0][:, 1 - large.positive] / large.cells[1][:, 1 - large.positive]
    assert heat_map(large, "true_positive_rate").table["value"].tolist() == pytest.approx([*counted, *alarms])
    assert not table.duplicated(["down", "across"]).any()


def test_charts_are_valid_and_take_more_than_five_thousand_rows(demo):
    labels = np.arange(12_000) % 3
    change = change_of([f"g{row // 6}" for row in range(12_000)], labels, labels, labels)
    curve = ready_trial(demo, Settings(), "tune").curve("tune", "accuracy")
    charts = [heat_map(change.after, "mean_cell_accuracy"), before_and_after(change)]
    assert len(charts[0].table) == 6000
    for chart in [*charts, strength_curve(curve, "accuracy", 1.0)]:
        alt.LayerChart.validate(chart.spec | {"data": {"name": "table"}})


def test_a_gap_closed_by_a_useless_model_gets_no_good_colour():
    groups, labels = ["x"] * 400 + ["y"] * 400, np.arange(800) % 2
    biased = np.where(np.arange(800) < 400, labels, 0)
    tone = {
        name: readable.change_headlines(change_of(groups, labels, biased, after), "equalized_odds")[1].tone
        for name, after in (("constant", 0 * labels), ("perfect", labels))
    }
    assert tone == {"constant": "neutral", "perfect": "good"}


def test_rounding_never_claims_all_or_none():
    assert [percent(share) for share in (0, 0.002, 0.5, 0.998, 1)] == [
        "0%",
        "<1%",
        "50%",
        ">99%",
        "100%",
    ]


def test_group_names_stay_text_in_confusion_tables():
    audit = change_of(["<b>x</b>"] * 2 + ["y"] * 2, [0, 1] * 2, [0] * 4, [0] * 4).before
    assert "&lt;b&gt;x&lt;/b&gt;" in confusion_tables(audit, [0, 1])


def test_galleries_match_the_counts(demo):
    audit, rows = demo.audit("tune"), telling_rows(demo, "tune", 6)
    assert (demo.predictions(rows) == demo.dataset.labels[rows]).tolist() == [False] * 3 + [True] * 3
    for (code, label, predicted), size in np.ndenumerate(audit.counts):
        inside = confusion_rows(
            demo, "tune", by=demo.spec.groups, code=code, label=label, predicted=predicted
        )
        assert len(inside) == size


def test_a_deeper_layer_is_a_preview_until_it_has_been_run(demo):
    def is_exact(trial):
        return preview(trial, "tune", 0.35, demo.spec.groups).exact

    deeper = ready_trial(demo, Settings(layer=demo.layers[-3]), "tune")
    assert is_exact(ready_trial(demo, Settings(), "tune")) and not is_exact(deeper)
    refine(deeper, "tune", (0.35,))
    assert is_exact(deeper)


def test_a_tables_training_rows_are_flagged_wherever_they_are_dealt(tmp_path):
    random = np.random.default_rng(0)
    table = {
        "label": random.integers(2, size=300),
        "sex": random.choice(["f", "m"], 300),
        "score": random.random(300),
    }
    pd.DataFrame(table | {"split": ["train", "train", "test"] * 100}).to_csv(tmp_path / "a.csv", index=False)
    study = Study(Spec(data=tmp_path / "a.csv", target="label", groups="sex", scores="score"))
    assert "training pictures" in study.warnings("tune", study.audit("tune"))[0]
    assert not study.warnings("test", study.audit("test"))


def test_the_summary_tells_of_the_gap_that_was_asked_for(demo):
    assert "selection gap" in demo.debias(criterion="demographic_parity").summary()
    assert "error gap" in demo.debias().summary()
