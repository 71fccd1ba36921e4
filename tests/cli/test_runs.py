"""Several runs, stacked or as files, and a threshold for each label."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from detox_core import DetoxError, Spec, Study
from detox_core.evaluation.runs import Runs
from detox_core.metrics.counts import ODDS
from detox_core.present.charts.rankings import runs_chart
from tests.questions import asked

N = 400
PICTURES = pd.DataFrame(
    {"image_id": [f"p{n}" for n in range(N)], "y": np.arange(N) % 2, "g": list("aabb") * (N // 4)}
)


def run(worse, missed):
    """A model that misses this share of one group's positives, and is otherwise right."""
    wrong = (PICTURES["g"] == worse) & (np.arange(N) < missed * N)
    return PICTURES.assign(score=np.where((PICTURES["y"] == 1) & ~wrong, 0.9, 0.2))


@pytest.fixture
def stacked(tmp_path):
    def spec(column, runs, drop=()):
        rows = pd.concat([own.assign(**{column: name}) for name, own in runs.items()])
        rows.drop(columns=list(drop)).sample(frac=1, random_state=0).to_csv(tmp_path / "t.csv", index=False)
        return Spec(data=tmp_path / "t.csv", target="y", groups="g")

    return spec


@pytest.mark.parametrize(("column", "drop"), [("model", ()), ("model", ["image_id"]), ("net", ())])
def test_two_models_opposite_gaps_do_not_cancel(stacked, column, drop):
    spec = stacked(column, {"old": run("a", 0.4), "new": run("b", 0.4)}, drop)
    question = asked(spec)["stacked-rows"]
    assert f"'{column}'" in question.text
    study = Study(spec.answered(question.choices[0]))
    assert [audit.gap(ODDS).value for audit in study.runs().audits.values()] == pytest.approx([0.4, 0.4])
    with pytest.raises(DetoxError, match="one label and one run"):
        study.check(max_gap=0.9)
    assert Study(spec.answered(question.choices[1])).check(max_gap=0.1).status == "failed"


@pytest.mark.parametrize("key", ["image_id", "id", "file"])
def test_two_models_that_no_column_names_ask_too(tmp_path, key):
    def spec(*runs):
        pd.concat(runs).rename(columns={"image_id": key}).to_csv(tmp_path / "t.csv", index=False)
        return Spec(data=tmp_path / "t.csv", target="y", groups="g")

    both = spec(run("a", 0.4), run("b", 0.4)[10:])
    question = asked(both)["stacked-rows"]
    assert f"'{key}' has 2 rows" in question.text
    assert Study(both.answered(question.choices[0])).audit().clusters.max() + 1 == N
    # Plain copies hide no other model, and neither do a few people with a second picture.
    assert Study(spec(run("a", 0.4), run("a", 0.4))).audit().gap(ODDS).value == pytest.approx(0.4)
    assert Study(spec(run("a", 0.4), run("b", 0.4)[:100])).audit().n == N + 100
    assert Study(spec(run("a", 0.4), run("b", 0.4).assign(g="c"))).audit().n == 2 * N


@pytest.mark.parametrize(
    ("column", "cells", "offered"),
    [
        ("threshold", 0.1, [0.1, 0.5]),
        ("bestThresh", 0.95, [0.95, 0.5]),
        ("cut_off", np.resize([0.1, 0.1, 0.95, 0.95], N), [0.5]),
        ("threshold", 0.5, None),
        ("above_threshold", np.arange(N) % 2, None),
        ("otsu_threshold", np.linspace(0.1, 0.9, N), None),
    ],
)
def test_a_threshold_in_the_table_is_not_ignored(tmp_path, column, cells, offered):
    run("a", 0).assign(**{column: cells}).to_csv(tmp_path / "t.csv", index=False)
    spec = Spec(data=tmp_path / "t.csv", target="y", groups="g")
    if not offered:
        assert Study(spec).audit().threshold == 0.5
        return
    choices = asked(spec)["threshold-unknown"].choices
    audits = [Study(spec.answered(choice)).audit() for choice in choices]
    assert [audit.threshold for audit in audits] == offered
    assert [choice.evidence for choice in choices] == [f"{own.accuracy.value:.0%} right" for own in audits]


def test_a_stated_threshold_is_of_the_column_as_it_is_written(tmp_path):
    rows = run("a", 0).assign(y=lambda own: np.where(own["y"], "ill", "well"), threshold=0.85)
    rows.assign(prob_well=1 - rows.pop("score")).to_csv(tmp_path / "t.csv", index=False)
    spec = Spec(data=tmp_path / "t.csv", target="y", positive="ill", groups="g", scores="prob_well")
    audit = Study(spec.answered(asked(spec)["threshold-unknown"].choices[0])).audit()
    assert audit.threshold == 0.15 and audit.confusion()[:, audit.positive].sum() == N


def test_seeds_never_count_as_more_pictures(stacked, tmp_path, detox):
    missed = [0.1, 0.2, 0.3, 0.4, 0.5]
    spec = stacked("seed", {seed: run("a", share) for seed, share in enumerate(missed)})
    assert "'seed'" in asked(spec)["stacked-rows"].text
    study = Study(replace(spec, runs="seed"))
    runs = study.runs()
    assert runs.spread == pytest.approx({"mean": 0.3, "sd": np.std(missed, ddof=1), "min": 0.1, "max": 0.5})
    run("a", 0.3).to_csv(tmp_path / "one.csv", index=False)
    alone = Study(replace(spec, data=tmp_path / "one.csv")).audit()
    assert (runs.audits["2"].n, runs.audits["2"].gap(ODDS)) == (N, alone.gap(ODDS))
    assert list(Study.open(study.save(tmp_path / "s.json")).by_run()) == list("01234")
    command = ("audit", "--data", spec.data, "--target", "y", "--groups", "g", "--runs", "seed")
    printed = detox(*command, "--json").json()
    assert [own["equalized_odds_gap"] for own in printed["runs"]] == pytest.approx(missed)
    assert (printed["n"], printed["spread"]["equalized_odds_gap"]["max"]) == (N, pytest.approx(0.5))


def test_different_pictures_of_several_cameras_are_not_runs(stacked):
    parts = {"Canon": run("a", 0.4)[:121], "Nikon": run("a", 0.4)[121:]}
    assert Study(stacked("model", parts)).audit().n == N


@pytest.mark.parametrize(
    "content",
    [
        "label,bestthr\nMass,0.95\nEdema,0.1\n",
        "Edema,Mass\n0.1,0.95\n",
        ",f1,threshold,name\n0,0.7,0.1,prob_Edema\n1,0.6,0.95,prob_Mass\n",
    ],
)
def test_each_label_has_its_own_threshold(tmp_path, content):
    scores = run("a", 0)["score"]
    rows = PICTURES.assign(
        Edema=PICTURES["y"], Mass=PICTURES["y"], prob_Edema=scores, prob_Mass=scores, other=scores
    )
    rows.to_csv(tmp_path / "t.csv", index=False)
    (cuts := tmp_path / "cuts.csv").write_text(content)
    study = Study(Spec(data=tmp_path / "t.csv", target="Edema,Mass", groups="g", thresholds=cuts))
    audits = [own.audit() for own in study.by_label().values()]
    assert [(audit.threshold, audit.confusion()[:, 1].sum()) for audit in audits] == [(0.1, N), (0.95, 0)]
    assert study.at(0.5).audit().accuracy.value == 1
    with pytest.raises(DetoxError, match="no threshold for 'y'"):
        Study(replace(study.spec, target="y", positive=None, scores="other"))
    with pytest.raises(DetoxError, match="two operating points"):
        replace(study.spec, threshold=0.5)


def test_stacked_runs_have_their_own_thresholds(stacked, tmp_path):
    spec = stacked("seed", {1: run("a", 0), 2: run("a", 0)})
    (cuts := tmp_path / "cuts.csv").write_text("seed,label,threshold\n2,y,0.3\n1,y,0.6\n")
    runs = Study(replace(spec, runs="seed", thresholds=cuts)).runs()
    assert {name: audit.threshold for name, audit in runs.audits.items()} == {"1": 0.6, "2": 0.3}


@pytest.mark.slow
def test_the_published_rates_of_five_runs(shared_data, detox):
    nih = shared_data / "nih"
    settings = {"data": nih / "True.csv", "join": nih / "Data_Entry_2017_v2020.csv", "target": "No Finding"}
    settings |= {"runs": nih / "results*/preds.csv", "thresholds": nih / "results*/Threshold.csv"}
    settings |= {"groups": "Patient Gender"}
    printed = detox(
        "audit", *(word for name, value in settings.items() for word in (f"--{name}", value)), "--json"
    ).json()
    assert [own["run"] for own in printed["runs"]] == ["11", "37", "45", "62", "76"]
    for own in printed["runs"]:
        published = pd.read_csv(nih / f"results{own['run']}" / "FPRFNR_NF_sex.csv").iloc[0]
        assert own["n"] == 6373
        for group in own["groups"]:
            sex = group["group"]["Patient Gender"]
            rates = group["fp"] / (group["fp"] + group["tn"]), group["fn"] / (group["fn"] + group["tp"])
            assert rates == pytest.approx((published[f"FPR_{sex}"], published[f"FNR_{sex}"]), abs=0.001)
    drawn = runs_chart(Study(Spec(**settings)).runs()).table
    assert drawn.groupby("measure")["run"].nunique().tolist() == [5] * 5


def test_a_report_leads_with_all_runs_and_warns_of_each(stacked, tmp_path, detox):
    silent = run("a", 0.4).assign(score=lambda own: own["score"].mask((own["g"] == "a") & (own.index < 200)))
    spec = stacked("seed", {1: run("a", 0), 2: run("a", 0.5), 3: silent})
    detox(
        "report",
        "--data",
        spec.data,
        "--target",
        "y",
        "--groups",
        "g",
        "--runs",
        "seed",
        "--out",
        tmp_path / "r.html",
    )
    first_page = (tmp_path / "r.html").read_text().partition("Every run")[0]
    assert "Over 3 runs" in first_page and "Run 3:" in first_page


def test_a_second_model_takes_a_files_threshold_only_in_the_same_units(tmp_path):
    rows = run("a", 0).assign(other=lambda own: 10 * own["score"] - 5)
    rows.to_csv(tmp_path / "t.csv", index=False)
    (cuts := tmp_path / "cuts.csv").write_text("label,threshold\ny,0.7\n")
    study = Study(Spec(data=tmp_path / "t.csv", target="y", groups="g", scores="score", thresholds=cuts))
    with pytest.raises(DetoxError, match="other units"):
        study.diff("other")
    assert study.diff("other", threshold=0).disagreements().empty


def test_runs_that_harm_opposite_groups_say_so(stacked):
    def told(*worse):
        spec = stacked("seed", {seed: run(group, 0.4) for seed, group in enumerate(worse)})
        return Study(replace(spec, runs="seed")).runs().summary()

    assert "disagree on who is worse off: “a” in 2 and “b” in 1" in told("a", "a", "b")
    assert "disagree" not in told("a", "a")


def test_a_wide_gap_is_clear_however_many_runs_show_it():
    audit = Study(run("a", 0.6), target="y", groups="g").audit()
    assert "chance in 60 of them" in Runs(dict.fromkeys(map(str, range(60)), audit), ODDS, True).summary()
