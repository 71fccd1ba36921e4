from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from detox_core import DetoxError, Spec
from detox_core.data.samples import Origin
from detox_core.evaluation.few_labels import UNKNOWN, Guesser, lean_p_value
from detox_core.methods.families.last_layer import afr_weights
from tests.builders import planted_dataset, study_of, write_planted
from tests.release.support import detox, detox_json


def blanked(groups=("badge",), labels=80, *, on_test=0, infer=True, dataset=None):
    """Grouped by copies of the columns, each of which is known on its own few rows."""
    samples, random = dataset or planted_dataset(), np.random.default_rng(0)
    learning = np.flatnonzero(np.isin(samples.splits, ("fit", "tune")))
    for column in groups:
        kept = [*random.permutation(learning)[:labels], *samples.rows("test")[:on_test]]
        known = samples.attributes[column].where(np.isin(np.arange(len(samples)), kept))
        samples = samples.with_attribute(f"known {column}", known, Origin.TABLE)
    names = tuple(f"known {column}" for column in groups)
    return replace(samples, spec=replace(samples.spec, groups=names, infer_groups=infer))


def gap(audit):
    return audit.gap("equalized_odds").value


def codes(notes):
    return {getattr(note, "code", None) for note in notes}


@pytest.mark.parametrize("groups", [("badge",), ("tint", "badge")], ids=str)
def test_a_few_labels_are_enough_to_choose_a_correction(groups):
    study = study_of(blanked(groups))
    comparison = study.compare(["p-clarc"])
    change = comparison.recommended.result.change(by=groups)
    assert gap(change.after) < gap(change.before) / 2.5
    assert len(study.problem(refit=True).rows) == 1200
    assert "guessed groups" in comparison.verdict() and "nan" not in comparison.verdict()
    assert comparison.recommended.to_dict()["evidence"]["guessed_groups"]
    assert "learnt-from-guesses" in codes(comparison.recommended.notes)


def test_without_the_switch_only_given_groups_are_learnt_from():
    study = study_of(blanked(infer=False))
    assert len(study.problem(refit=True).rows) == 80
    assert "--infer-groups" in " ".join(study.debias().trial.notes("test"))


@pytest.mark.parametrize(("on_test", "code"), [(0, "no-given-groups"), (200, "groups-guessed")])
def test_figures_rest_on_given_groups(on_test, code):
    study = study_of(blanked(on_test=on_test))
    after = study.debias().after
    assert after.counts[after.grouping.counted].sum() == on_test
    assert np.isnan(gap(after)) == (not on_test)
    assert code in codes(study.warnings("test", after))


@pytest.mark.parametrize(("split", "refit"), [("test", True), ("tune", False)])
def test_rows_that_judge_play_no_part_in_a_guess(split, refit):
    samples = blanked(on_test=200)
    judged, attributes = samples.splits == split, samples.attributes.copy()
    attributes.loc[judged, "known badge"] = "marked"
    changed = replace(
        samples, labels=np.where(judged, 1 - samples.labels, samples.labels), attributes=attributes
    )
    first, second = (study_of(each).problem(refit=refit) for each in (samples, changed))
    np.testing.assert_array_equal(first.grouping.codes, second.grouping.codes)


def test_a_group_rule_is_never_applied_by_a_guess():
    study = study_of(blanked())
    rows = study.rows("fit")
    blank = rows[~study.grouping().counted[study.grouping().codes[rows]]]
    moved = study.debias("group-thresholds").trial.logits_of(blank, 1.0) - study.logits(blank)
    assert np.ptp(moved, axis=0).max() < 1e-9


@pytest.mark.parametrize("visible", [True, False])
def test_the_estimate_of_the_guesses_holds_what_they_get_right(visible):
    random = np.random.default_rng(0)
    classes = random.integers(2, size=1500)
    truth = np.where(random.random(1500) < 0.6, classes, random.integers(3, size=1500))
    features = random.normal(size=(1500, 30)) + classes[:, None] + 2 * visible * np.eye(30)[truth]
    guesser, given = Guesser(features, classes), np.where(np.arange(1500) < 150, truth, UNKNOWN)
    right, found = (guesser.guess(given) == truth)[150:], guesser.accuracy(given)
    cells = (3 * classes + truth)[150:]
    real = np.mean(np.bincount(cells, right) / np.bincount(cells))
    assert found.low < real < found.high
    assert (found.low > 1 / 3) == visible  # The class alone would get most rows right.
    assert set(guesser.most_useful(given)) == set(range(150, 1500))


def test_a_lean_is_seldom_found_where_there_is_none():
    random, labels = np.random.default_rng(0), np.arange(60) % 2

    def found(shift):
        groups = np.where(random.random(60) < 0.6, labels, random.integers(2, size=60))
        margins = 2 * labels + shift * groups + random.normal(size=60)
        return lean_p_value(np.column_stack([0 * margins, margins]), labels, groups, 0) <= 0.05

    assert np.mean([found(0) for _ in range(100)]) <= 0.1 < 0.8 < np.mean([found(2) for _ in range(20)])


def test_afr_weights_follow_the_formula():
    sure = np.array([0.9, 0.2, 0.5, 0.7, 0.6])
    labels = np.array([1, 1, 1, 0, 0])
    positive = np.where(labels, sure, 1 - sure)
    weights = afr_weights(np.log(np.column_stack([1 - positive, positive])), labels, 3.0)
    assert weights[1] / weights[0] == pytest.approx(np.exp(3 * 0.7))
    assert weights[:3].sum() == pytest.approx(weights[3:].sum())


def test_afr_runs_and_saves_with_no_groups(tmp_path):
    study = study_of(planted_dataset(()))
    result = study.debias("afr")
    plain, stressed = (each.change(by="badge").after for each in (study.debias("afr", gamma=0), result))
    assert gap(stressed) < gap(plain) - 0.1
    assert result.summary() and result.to_dict() and result.save(tmp_path / "afr").exists()
    assert result.per_image()["learnt_from"].sum() == 900
    with pytest.raises(DetoxError, match="groups"):
        study.compare(["afr"])


@pytest.mark.parametrize("labels", [80, 1200])
def test_afr_is_recommended_only_where_groups_show_a_gain(labels):
    samples = planted_dataset()
    assert study_of(blanked(("badge",), labels)).compare(["afr"]).recommended.method == "afr"
    for seed in range(3):
        samples.attributes["coin"] = np.random.default_rng(seed).permutation(samples.attributes["badge"])
        fair = study_of(blanked(("coin",), labels, dataset=samples))
        assert fair.compare(["afr"]).recommended.method == "original"


def test_the_flag_works_on_a_table_with_blank_groups(tmp_path):
    assert Spec(infer_groups=False).key == Spec().key != Spec(infer_groups=True).key
    spec = write_planted(tmp_path, range(0, 3000, 11))
    table = pd.read_csv(spec.data)
    table.assign(badge=table["badge"].where((table.index % 3 == 0) & (table["split"] != "test"))).to_csv(
        spec.data, index=False
    )
    options = f"--data {spec.data} --target label --positive yes --groups badge --model demo"
    found = detox_json(f"debias {options} --infer-groups")
    assert any("with a guess" in note for note in found["notes"])
    detox(f"report {options} --infer-groups --method afr --out {tmp_path / 'report.html'}")
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "--infer-groups" in report and "None of these pictures has a given group" in report
