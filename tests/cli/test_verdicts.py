"""Inputs on which a verdict is easily wrong or flattering."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, softmax

import detox_core
from detox_core import Spec, Study
from tests.builders import TinyNet, planted_dataset, study_of

HERE = Path(__file__).parent


def written(tmp_path, **columns):
    pd.DataFrame(columns).to_csv(tmp_path / "labels.csv", index=False)
    return ["--data", tmp_path / "labels.csv", "--target", "label", "--groups", "group"]


def test_no_single_picture_sets_a_headline_or_a_rank(detox, shared_data):
    given = ["--data", shared_data / "faces/labels.csv", "--target", "older", "--groups", "gender,race"]
    found = detox("audit", *given, "--scores", "score", "--json").json()
    assert (found["worst_cell_accuracy"], found["equalized_odds_gap"]) == (0, 1)
    worst = min(found["pooled"]["cells"], key=lambda cell: cell["accuracy"])
    assert worst["n"] > 100 and worst["accuracy"] == found["pooled"]["worst_cell_accuracy"] > 0.2
    assert 0.55 < found["pooled"]["equalized_odds_gap"] < 0.8
    assert [driver["attribute"] for driver in found["pooled"]["drivers"] if driver["clear"]] == ["gender"]
    groups = detox("audit", *given, "--scores", "score").out.split("\n\n")[2].splitlines()
    assert groups[1].startswith("male · White") and "estimated" in found["summary"]


def test_a_group_that_swaps_two_classes_has_a_gap_near_one(detox, tmp_path):
    label = np.tile(["a", "b", "c"], 80)
    swapped = np.r_[label[:120], np.tile(["b", "a", "c"], 40)]
    given = written(tmp_path, label=label, group=np.repeat(["x", "y"], 120), prediction=swapped)
    found = detox("audit", *given, "--scores", "prediction", "--json").json()
    assert found["equalized_odds_gap"] == 1 and found["pooled"]["equalized_odds_gap"] > 0.9
    assert {row["class"]: row["equalized_odds_gap"] for row in found["by_class"]} == {"a": 1, "b": 1, "c": 0}
    named = detox("audit", *given, "--scores", "prediction", "--positive", "c", "--json").json()
    assert named["equalized_odds_gap"] == 0 and "Another class has a wider gap" in named["findings"][0]


def planted_on_skin(shared_data, tmp_path, target, failing):
    """Fitzpatrick17k's real mix of classes and skin types, with one class missed on types 5 and 6."""
    table = pd.read_csv(shared_data / "fitzpatrick17k/fitzpatrick17k.csv").query("fitzpatrick_scale > 0")
    labels, classes = pd.factorize(table[target], sort=True)
    missed = (table[target] == failing) & (table["fitzpatrick_scale"] >= 5)
    lead = np.where(missed, -1.0, 3.0)[:, None] * np.eye(len(classes))[labels]
    chances = softmax(lead + np.random.default_rng(0).normal(size=lead.shape), axis=1)
    scores = {f"prob_{name}": column for name, column in zip(classes, chances.T, strict=True)}
    return written(tmp_path, label=table[target], group=table["fitzpatrick_scale"], **scores)


@pytest.mark.parametrize("positive", [[], ["--positive", "malignant"], ["--positive", "benign"]])
def test_the_worst_class_is_named_whichever_is_positive(detox, shared_data, tmp_path, positive):
    given = planted_on_skin(shared_data, tmp_path, "three_partition_label", "benign")
    *tables, verdict = detox("audit", *given, *positive).out.split("\n\n")
    assert "Of the pictures labelled “benign”" in verdict
    assert [line.split()[0] for line in tables[3].splitlines()][:2] == ["Class", "benign"]


def test_twenty_one_classes_fit_one_screen(detox, shared_data, tmp_path):
    out = detox("audit", *planted_on_skin(shared_data, tmp_path, "label", "keloid")).out
    assert len(out.splitlines()) <= 40 and out.split("\n\n")[-1].startswith(
        "Of the pictures labelled “keloid”"
    )


@pytest.mark.slow
def test_a_thousand_classes_do_too(detox, tmp_path):
    random, label = np.random.default_rng(0), np.repeat(np.arange(1000), 40)
    group = np.tile(["x", "y"], 20_000)
    wrong = (random.random(40_000) < 0.1) | ((label == 417) & (group == "y"))
    names = np.char.add("kind ", np.arange(1000).astype(str))
    prediction = names[np.where(wrong, random.integers(1000, size=40_000), label)]
    out = detox(
        "audit",
        *written(tmp_path, label=names[label], group=group, prediction=prediction),
        "--scores",
        "prediction",
    ).out
    verdict = out.split("\n\n")[-1]
    assert len(out.splitlines()) <= 40 and "“kind 417”" in verdict and "no more than chance" not in verdict


def test_an_identity_column_widens_the_intervals(detox, tmp_path):
    random = np.random.default_rng(0)
    person = np.repeat(np.arange(60), 20)
    label, score = (
        person % 2,
        expit(3 * (person % 2 - 0.5) + 2 * random.normal(size=60)[person] + random.normal(size=1200) / 3),
    )
    given = written(tmp_path, label=label, group=np.where(person < 30, "x", "y"), score=score, who=person)
    aware, blind = (
        detox("audit", *given, "--scores", "score", "--identity-column", column, "--json").json()
        for column in ("who", "")
    )
    wide, narrow = (
        np.ptp([found["intervals"]["accuracy"][end] for end in ("low", "high")]) for found in (aware, blind)
    )
    assert wide > 3 * narrow and any("60 different people" in note for note in aware["notes"])


def test_a_group_without_scores_is_named(detox, tmp_path):
    label = np.tile([0, 1], 90)
    score = np.where(np.arange(180) < 120, 0.2 + 0.6 * label, np.nan)
    given = written(tmp_path, label=label, group=np.repeat(["x", "y", "lost"], 60), score=score)
    found = detox("audit", *given, "--scores", "score", "--json").json()
    assert found["left_out"] == 60 and any("lost" in warning for warning in found["warnings"])


@pytest.fixture
def rare(tmp_path):
    """No score reaches 0.5. At 0.1, 18 and 10 of 20 cases are found."""
    cases = np.r_[
        np.linspace(0.12, 0.45, 18), 0.06, 0.07, np.linspace(0.12, 0.4, 10), np.linspace(0.055, 0.09, 10)
    ]
    score = np.r_[cases, np.tile(np.linspace(0.001, 0.05, 400), 2)]
    group = np.r_[np.repeat(["x", "y"], 20), np.repeat(["x", "y"], 400)]
    return [
        *written(tmp_path, label=np.repeat(["yes", "no"], [40, 800]), group=group, score=score),
        "--scores",
        "score",
    ]


def test_a_rare_disease_is_audited_at_its_own_threshold(detox, rare):
    found = detox("audit", *rare, "--threshold", 0.1, "--json").json()
    assert found["equal_opportunity_gap"] == pytest.approx(0.4) and found["threshold"] == 0.1
    assert not found["near_constant"] and not found["warnings"]
    usual = detox("audit", *rare, "--json").json()
    assert usual["threshold"] == 0.5 and "--threshold" in usual["warnings"][0]


@pytest.mark.parametrize(
    "wrong",
    [
        ["--threshold", 1.5],
        ["--threshold", "nan"],
        ["--sensitivity", 0],
        ["--threshold", 0.1, "--sensitivity", 0.9],
    ],
)
def test_an_impossible_operating_point_is_refused(detox, rare, wrong):
    run = detox("audit", *rare, *wrong)
    assert run.code == 2 and wrong[0] in run.err


def test_a_sensitivity_is_met_without_the_test_split(tmp_path):
    random = np.random.default_rng(0)
    label, split = random.integers(2, size=900), np.tile(["fit", "tune", "test"], 300)
    score, thresholds = 20 * (label + random.normal(size=900)).clip(-2, 3) + 40, []
    for test_scores in (score, 100 - score):
        scores = np.where(split == "test", test_scores, score)
        written(tmp_path, label=label, group=np.repeat(["x", "y"], 450), score=scores, split=split)
        spec = Spec(
            data=tmp_path / "labels.csv", target="label", groups="group", scores="score", sensitivity=0.9
        )
        thresholds.append(Study(spec).audit().threshold)
    outside = score[(split != "test") & (label == 1)]
    assert thresholds[0] == thresholds[1]
    assert 0.9 <= (outside > thresholds[0]).mean() < 0.9 + 1 / len(outside)


def test_the_threshold_travels_with_a_saved_study_a_report_and_a_rule(detox, rare, tmp_path):
    detox("save", *rare, "--threshold", 0.1, "--out", saved := tmp_path / "study.json")
    assert json.loads(saved.read_text())["setup"]["threshold"] == 0.1
    found = detox("debias", "--study", saved, "--json", "--out", tmp_path / "rule").json()
    assert found["before"]["threshold"] == 0.1 and not found["before"]["near_constant"]
    assert detox("audit", "--study", saved, "--threshold", 0.2, "--json").json()["threshold"] == 0.2
    detox("report", "--study", saved, "--out", tmp_path / "report.html")
    assert "--threshold 0.1" in (tmp_path / "report.html").read_text()
    predicted = detox_core.load(tmp_path / "rule").predict(tmp_path / "labels.csv").table
    assert (
        predicted["prediction"].tolist()
        == Study.open(saved).debias().per_image()["prediction_after"].tolist()
    )


def test_stored_samples_of_format_2_open(rare, tmp_path):
    (tmp_path / "study.json").write_bytes((HERE / "study-version-2.json").read_bytes())
    study = Study.open(tmp_path / "study.json")
    assert (
        study.audit().gap("equal_opportunity").value == pytest.approx(0.4) and not study.changes_since_saved
    )
    assert json.loads(zipfile.ZipFile(HERE / "rule-version-2.zip").read("detox.json"))["version"] == 2
    predicted = detox_core.load(HERE / "rule-version-2.zip").predict(tmp_path / "labels.csv").table
    assert (predicted["prediction"] == "yes").sum() == 28 and predicted["score"].max() == pytest.approx(0.45)


def at_point(n_classes=2, **point):
    samples = planted_dataset(n_classes=n_classes)
    return study_of(replace(samples, spec=replace(samples.spec, **point)))


def found_share(audit):
    return audit.confusion()[1, 1] / audit.confusion()[1].sum()


@pytest.mark.parametrize("method", ["p-clarc", "dfr", "erase-retrain", "group-thresholds", "savani-rp"])
def test_a_correction_keeps_the_sensitivity(method):
    study = at_point(sensitivity=0.97)
    assert found_share(study.debias(method, refit=method == "erase-retrain").change("tune").after) >= 0.93
    assert found_share(at_point().debias(method).change("tune").after) < 0.93
    assert study.debias(method, strength=0).change().changed == 0


@pytest.mark.parametrize("n_classes", [2, 3])
def test_exports_predict_at_the_operating_point(n_classes, tmp_path):
    study = at_point(n_classes, threshold=0.1)
    result, rows = study.debias("dfr"), study.rows("test")
    pictures, expected = study.model.store.inputs.tensor(rows), result.per_image().iloc[rows]
    assert ((expected["score_after"] > 0.1) == (expected["prediction_after"] == "yes")).all()
    assert (expected["prediction_after"] == "yes").sum() == result.after.confusion()[:, 1].sum()
    table = detox_core.load(result.save(tmp_path / "model"), TinyNet(n_classes)).predict(pictures).table
    assert table["prediction"].tolist() == expected["prediction_after"].tolist()
    np.testing.assert_allclose(result.model(pictures).softmax(1)[:, 1], table["score"], atol=1e-4)
    if n_classes == 3:
        np.testing.assert_allclose(table.filter(like="probability_").sum(axis=1), 1)
        result.save_program(tmp_path / "model.pt2")
        answers = torch.export.load(tmp_path / "model.pt2").module()(pictures).argmax(1)
        assert [study.dataset.classes[at] for at in answers] == table["prediction"].tolist()


@pytest.mark.parametrize("in_cells", [True, False])
def test_several_labels_get_one_overview_with_the_unfair_one_first(detox, tmp_path, in_cells):
    random, names = np.random.default_rng(0), np.array(["Edema", "Effusion", "Mass"])
    present, group = random.random((900, 3)) < 0.4, np.repeat(["x", "y"], 450)
    logits = 3 * present - 1.5 + random.normal(size=present.shape) - np.outer(group == "y", [0, 2, 0])
    columns = {f"prob_{name}": expit(column) for name, column in zip(names, logits.T, strict=True)}
    if in_cells:
        given = written(
            tmp_path, label=["|".join(names[row]) or "No Finding" for row in present], group=group, **columns
        )
    else:
        given = written(tmp_path, **dict(zip(names, present.T * 1, strict=True)), group=group, **columns)
        given[3] = ",".join(names)
    found = detox("audit", *given, "--json").json()
    assert (found["labels"][0]["label"], found["labels"][0]["differs"]) == ("Effusion", True)
    assert sum(each["differs"] for each in found["labels"]) == 1 and len(found["labels"]) == 3
    missed = [(logits[present[:, 1] & (group == side), 1] <= 0).mean() for side in "xy"]
    assert found["equal_opportunity_gap"] == pytest.approx(missed[1] - missed[0])
    assert "differ in 1 of 3 labels: “Effusion”" in detox("audit", *given).out
