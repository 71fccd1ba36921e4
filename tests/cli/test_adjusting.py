"""Adjusted gaps, the columns that are named unasked, and the ranking of columns."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from detox_core import DetoxError, Study
from detox_core.metrics.counts import ODDS


def clinic(seed, n=2400, harm=0.0, site_effect=0.3, idle=0, copies=1):
    """The old are mostly seen at site b, where false alarms are commoner. `harm` is theirs alone."""
    random, people = np.random.default_rng(seed), n // copies
    old, sick = random.random(people) < 0.4, random.random(people) < 0.25
    at_b = random.random(people) < np.where(old, 0.8, 0.2)
    table = pd.DataFrame(
        {"age": np.where(old, "old", "young"), "site": np.where(at_b, "b", "a"), "y": sick * 1}
        | {"risk": np.where(sick, 0.8, 0.15 + site_effect * at_b + harm * old), "luck": random.random(people)}
        | {f"idle{number}": random.choice(list("pqr"), people) for number in range(idle)}
    )
    table = table.assign(patient_id=[f"p{number}" for number in range(people)]).loc[
        table.index.repeat(copies)
    ]
    luck = np.where(random.random(len(table)) < 0.8, table.pop("luck"), random.random(len(table)))
    return table.assign(score=np.where(luck < table.pop("risk"), 0.9, 0.1)).reset_index(drop=True)


def study(table, **more):
    return Study(table, target="y", groups="age", scores="score", **more)


def test_adjusted_rates_agree_with_direct_standardisation():
    table = clinic(0, harm=0.1, idle=1)
    found = study(table, adjust_for=["site", "idle0"]).audit().to_dict()["adjusted"]
    expected = {}
    for name, label in (("found", 1), ("false_alarms", 0)):
        rows = table[table["y"] == label].assign(hit=lambda own: own["score"] > 0.5)
        mix = rows.groupby(["site", "idle0"]).size() / len(rows)
        expected[name] = rows.pivot_table("hit", ["site", "idle0"], "age").mul(mix, axis=0).sum()
        assert {own["group"]["age"]: own[name] for own in found["groups"]} == pytest.approx(
            dict(expected[name])
        )
    assert found["equalized_odds_gap"] == pytest.approx(max(np.ptp(rates) for rates in expected.values()))
    assert (found["for"], found["hardly_overlap"]) == (["site", "idle0"], False)


@pytest.mark.parametrize("harm", [0.0, 0.15])
def test_confounding_adjusts_away_and_a_real_gap_survives(harm):
    audit = study(clinic(1, n=30_000, harm=harm, idle=3)).audit()
    assert audit.gap(ODDS).value == pytest.approx(0.18 + harm, abs=0.02)
    assert audit.adjusted("site").gap().value == pytest.approx(harm, abs=0.025)
    assert audit.adjusted("idle0").gap().value == pytest.approx(0.18 + harm, abs=0.02)
    assert [own.columns for own in audit.confounders()] == [("site",)]
    assert "goes with “site”" in audit.findings()[0] and "site" not in audit.summary()


def test_a_rate_that_leaves_a_small_group_out_says_so():
    children = clinic(1, n=400).assign(age="child", patient_id=lambda own: "c" + own["patient_id"])
    few_sick = pd.concat([children.query("y == 0"), children.query("y == 1").head(10).assign(score=0.1)])
    told, whole = (
        study(pd.concat([clinic(0), own], ignore_index=True)).audit().at_the_same_mix(["site"])
        for own in (few_sick, children)
    )
    assert told.count("among only 2 of the 3 groups") == 1 and "among only" not in whole


@pytest.mark.slow
@pytest.mark.parametrize("copies", [1, 4])
def test_intervals_cover_also_with_repeated_people(copies):
    rates, gaps = [], []
    for seed in range(300):
        adjusted = study(clinic(seed, harm=0.15, copies=copies)).audit().adjusted("site")
        alarms = adjusted.rates().query("rate == 'false_positive_rate'")
        truth = 0.15 + 0.3 * (0.4 * 0.8 + 0.6 * 0.2) + np.array([0.15, 0])
        rates += list((alarms["adjusted_low"] <= truth) & (truth <= alarms["adjusted_high"]))
        gaps.append(adjusted.gap().low <= 0.15 <= adjusted.gap().high)
    print(np.mean(rates), np.mean(gaps))
    assert 0.92 <= np.mean(rates) <= 0.98 and np.mean(gaps) >= 0.94


@pytest.mark.slow
def test_idle_columns_are_rarely_named_and_the_real_one_is():
    idle, real, ranked = [], [], []
    for seed in range(100):
        own = study(clinic(seed, harm=0.15, site_effect=0.3 * (seed % 2), idle=40))
        named = {found.columns[0] for found in own.audit().confounders()}
        idle.append(bool(named - {"site"} if seed % 2 else named))
        real += ["site" in named] * (seed % 2)
        ranked.append(any(name.startswith("idle") for name in own.rank().differing))
    print(np.mean(idle), np.mean(real), np.mean(ranked))
    assert np.mean(idle) <= 0.05 and np.mean(real) > 0.8 and np.mean(ranked) <= 0.08


def test_groups_that_do_not_overlap_are_not_adjusted():
    table = clinic(2).assign(ward=lambda own: own["age"] + " ward")
    audit = study(table, adjust_for="ward").audit()
    assert audit.to_dict()["adjusted"]["equalized_odds_gap"] is None
    assert "no value of “ward” in common" in audit.findings()[0]
    table.loc[::60, "ward"] = table["ward"][::60].map({"old ward": "young ward", "young ward": "old ward"})
    audit = study(table, adjust_for="ward").audit()
    assert "hardly overlap" in audit.findings()[0]
    assert [own.columns for own in audit.confounders()] == [("site",)]


def test_the_gate_judges_the_crude_gap():
    assert study(clinic(1, n=30_000), adjust_for="site").check(max_gap=0.1).status == "failed"


@pytest.mark.parametrize("column", ["age", "y", "absent"])
def test_a_column_that_cannot_be_held_equal_is_refused(column):
    with pytest.raises(DetoxError, match=column):
        study(clinic(0), adjust_for=column)


def test_the_command_ranks_slices_and_adjusts(tmp_path, detox):
    table = clinic(3, idle=2).assign(copy=lambda own: own["y"].map({0: "well", 1: "ill"}))
    table.to_csv(path := tmp_path / "t.csv", index=False)
    command = "audit", "--data", path, "--target", "y", "--groups", "age"
    found = detox(*command, "--rank", "--adjust-for", "site", "--json").json()
    ranked = [(own["column"], own["beyond_chance"]) for own in found["ranked"]]
    assert ranked[:2] == [("site", True), ("age", True)] and set(ranked[2:]) == {
        ("idle0", False),
        ("idle1", False),
    }
    by_site = detox(*command, "--by", "site", "--json").json()
    assert by_site["equalized_odds_gap"] == found["ranked"][0]["equalized_odds_gap"]
    assert found["confounders"] == [
        {"column": "site", "equalized_odds_gap": found["adjusted"]["equalized_odds_gap"]}
    ]
    assert found["headline"]["class"] == "0"
    assert not detox(*command, "--criterion", "equal_opportunity", "--json").json()["headline"][
        "beyond_chance"
    ]


@pytest.mark.slow
def test_the_view_of_a_chest_x_ray(shared_data):
    nih = shared_data / "nih"
    own = Study(
        nih / "True.csv",
        join=[nih / "results11/preds.csv", nih / "Data_Entry_2017_v2020.csv"],
        thresholds=nih / "results11/Threshold.csv",
        target="No Finding",
        groups="Patient Gender",
        adjust_for="View Position",
    )
    groups = own.audit().to_dict()["adjusted"]["groups"]
    assert [group["false_alarms"] for group in groups] == pytest.approx([0.496, 0.511], abs=0.001)
    assert "View Position" in own.rank().differing


@pytest.mark.slow
def test_the_report_on_skin_lesions_names_the_way_of_diagnosis(shared_data, tmp_path, detox):
    command = (
        f"--data {shared_data}/ham10000 --target dx --merge dx:akiec,bcc,bkl,df,nv,vasc=other --positive mel"
    )
    command += (
        " --groups age --bins age=45,65 --model timm/resnet18.a1_in1k --image-size 96 --sensitivity 0.85"
    )
    found = detox("audit", *command.split(), "--adjust-for", "dx_type", "--json").json()
    alarms = [group["false_alarms"] for group in found["adjusted"]["groups"]]
    assert alarms == pytest.approx([0.29, 0.35, 0.39], abs=0.02)
    detox("report", *command.split(), "--out", tmp_path / "r.html")
    first_page = (tmp_path / "r.html").read_text().partition("What remains unknown")[0]
    assert "goes with “dx_type”" in first_page
    assert re.search(r"misses \d+ more of 168 pictures labelled “mel”", first_page)


def test_a_column_cut_from_the_score_explains_nothing():
    table = clinic(4, harm=0.3, site_effect=0)
    table["score"] += np.random.default_rng(0).uniform(-0.09, 0.09, len(table))
    table["referred"] = np.where(table["score"] > 0.5, "yes", "no")
    table["band"] = pd.cut(table["score"], [0, 0.1, 0.9, 1], labels=["low", "middle", "high"])
    own = study(table)
    assert not own.audit().confounders() and set(own.rank().audits) == {"age", "site"}


def test_ranking_sees_missing_values_and_a_name_that_only_holds_the_word_loss():
    table = clinic(5, site_effect=0.4)
    table["scanner"] = np.where(table["site"] == "b", None, np.resize(["p", "q"], len(table)))
    assert {"scanner", "hair_loss"} <= study(table.rename(columns={"site": "hair_loss"})).rank().differing


def test_two_rows_of_a_third_group_do_not_adjust_a_real_gap_away():
    table = clinic(6, n=6000, site_effect=0)
    table.loc[(table["age"] == "old") & (table["site"] == "b") & (table["y"] == 0), "score"] = 0.9
    extra = pd.DataFrame({"age": "child", "site": "a", "y": [0, 1], "score": 0.1, "patient_id": ["x", "z"]})
    alone, beside = (
        study(own).audit().adjusted("site") for own in (table, pd.concat([table, extra], ignore_index=True))
    )
    assert beside.gap().value == alone.gap().value > 0.3 and (alone.left_out, beside.left_out) == (0, 2)


def test_without_groups_only_the_ranking_is_given(tmp_path, detox):
    clinic(7, idle=3).to_csv(path := tmp_path / "t.csv", index=False)
    found = detox("audit", "--data", path, "--target", "y", "--rank", "--json").json()
    assert "headline" not in found and found["ranked"][0]["column"] == "site"


@pytest.mark.parametrize("command", ["audit", "check --max-gap 0.9", "compare", "debias"])
def test_a_gap_of_one_class_needs_that_class(tmp_path, detox, command):
    labels = np.resize(list("abc"), 300)
    pd.DataFrame({"y": labels, "pred": labels, "g": np.resize(["f", "m"], 300)}).to_csv(
        tmp_path / "t.csv", index=False
    )
    options = (
        "--data",
        tmp_path / "t.csv",
        "--target",
        "y",
        "--groups",
        "g",
        "--criterion",
        "predictive_equality",
    )
    run = detox(*command.split(), *options)
    assert run.code == 2 and "Name the class with --positive" in run.err


def test_a_joined_truth_without_answers_stops_the_gate_and_its_keys_stay_out_of_the_report(tmp_path, detox):
    table = clinic(8).rename(columns={"patient_id": "mrn"})
    right = table[(table["score"] > 0.5) == table["y"]]
    right[["mrn", "score"]].assign(file=[f"{n}.png" for n in range(len(right))]).to_csv(
        tmp_path / "said.csv", index=False
    )
    table.drop(columns="score").to_csv(tmp_path / "truth.csv", index=False)
    options = (
        "--data",
        tmp_path / "said.csv",
        "--join",
        tmp_path / "truth.csv",
        "--target",
        "y",
        "--groups",
        "age",
    )
    assert detox("check", *options, "--min-worst", 0.8).code == 4
    assert detox("check", *options, "--min-worst", 0.8, "--set-aside", "no-answer").code == 0
    spare = table["mrn"][~table["mrn"].isin(right["mrn"])].iloc[0]
    assert f"'{spare}'" in detox("report", *options, "--out", tmp_path / "r.html").err
    assert f"'{spare}'" not in html.unescape((tmp_path / "r.html").read_text())


def test_a_rate_with_no_stratum_in_common_keeps_its_counted_gap():
    table = clinic(9)
    table["site"] = table["site"].mask(table["y"] == 1, table["age"])
    audit = study(table, adjust_for="site").audit()
    assert "misses of “1” cannot be adjusted" in audit.findings()[0]
    assert audit.adjusted().gap().value >= audit.gap("equal_opportunity").value


def graded(seed, n=6000):
    """Scores of many values, which tell the classes apart far less well for the old."""
    random = np.random.default_rng(seed)
    y, old = random.integers(2, size=n), random.random(n) < 0.5
    score = 1 / (1 + np.exp(-np.where(old, 0.8, 2.2) * (2 * y - 1) - random.normal(0, 1.2, n)))
    return pd.DataFrame({"y": y, "age": np.where(old, "old", "young"), "score": score})


def test_a_loss_or_an_entropy_under_any_name_explains_nothing():
    table = graded(0)
    score, noise = table["score"], np.random.default_rng(1).normal(0, 0.5, len(table))
    made = {"nll": -np.log(np.where(table["y"], score, 1 - score)), "doubt": score * (1 - score)}
    made |= {"match": (score > 0.5) == table["y"]}
    own = study(table.assign(**made, blur=made["nll"] + noise))
    assert set(own.rank().audits) == {"age", "blur"}
    assert {found.columns for found in own.audit().confounders()} == {("blur",)}


def test_a_gap_that_turns_round_is_named_and_said_to():
    audit = study(clinic(0, n=20_000, harm=-0.12, site_effect=0.45)).audit()
    assert "goes with “site”" in audit.findings()[0] and "the other way round" in audit.findings()[0]
    assert "other way" not in study(clinic(0, n=20_000, harm=0.12)).audit().at_the_same_mix(["site"])


def test_the_report_says_which_columns_it_could_not_examine():
    table = clinic(2, harm=0.3, site_effect=0)
    assert study(table).audit().why_unexplained(ODDS).startswith("No other column")
    apart = study(table.assign(ward=table["age"] + " ward")).audit()
    assert "too little in “ward”" in apart.why_unexplained(ODDS)
    assert "not examined" in apart.why_unexplained("accuracy")


def test_a_stratum_that_a_third_group_lacks_does_not_take_a_real_gap_with_it_unsaid():
    table = clinic(3, n=12_000, site_effect=0)
    table["site"] = np.where(table.index % 7 == 0, "b", "a")
    table.loc[(table["age"] == "old") & (table["site"] == "b") & (table["y"] == 0), "score"] = 0.9
    assert not study(table).audit().adjusted("site").hardly_overlap
    table.loc[(table["site"] == "a") & (table.index % 5 == 0), "age"] = "child"
    assert study(table).audit().adjusted("site").hardly_overlap


def test_a_column_in_bins_or_often_unknown_is_not_said_to_be_held_quite_equal():
    table = clinic(4).assign(size=np.random.default_rng(0).exponential(size=2400))
    audit = study(table.assign(scanner=table["site"].mask(table.index % 2 == 0))).audit()
    told = [
        "Only bins or known values" in audit.at_the_same_mix([name]) for name in ("size", "scanner", "site")
    ]
    assert told == [True, True, False]


def test_a_shortcut_that_moves_every_score_is_no_record_of_the_scores():
    table = graded(1)
    ruler = np.random.default_rng(2).random(len(table)) < np.where(table["age"] == "old", 0.7, 0.2)
    table = table.assign(ruler=ruler, score=0.1 + 0.2 * table["score"] + 0.25 * ruler + 0.12 * table["y"])
    assert "ruler" in study(table).rank().differing
