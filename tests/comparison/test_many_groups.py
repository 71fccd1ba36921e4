"""What a verdict says of many groups and rare classes holds on fresh rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr, softmax

from detox_core import Spec, Study
from tests import builders


def study_of(tmp_path, **columns):
    pd.DataFrame(columns).to_csv(tmp_path / "labels.csv", index=False)
    return Study(Spec(data=tmp_path / "labels.csv", target="label", groups="group"))


def test_a_rule_for_each_of_many_groups_is_not_flattered(tmp_path):
    random = np.random.default_rng(0)
    label, group, shifts = (
        random.integers(2, size=3000),
        random.integers(30, size=3000),
        np.linspace(-1, 1, 30),
    )
    score = expit(2 * label - 1 + shifts[group] + random.normal(size=3000))
    study = study_of(tmp_path, label=label, group=np.char.add("g", group.astype(str)), score=score)
    entry = study.compare(["group-thresholds"], allow_groups=True).entries[1]
    bars = entry.strength * entry.result.trial.correction.thresholds.of([(f"g{code}",) for code in range(30)])
    truth = max(np.ptp(ndtr(side + shifts - bars.reshape(30))) for side in (-1, 1))
    assert not entry.settings.refit and entry.evidence.after.gap > truth / 2


def test_a_rare_class_keeps_its_answers_under_class_offsets(tmp_path):
    random = np.random.default_rng(0)
    split = np.repeat(["fit", "tune", "test"], 600)
    label, group = random.integers(3, size=1800), random.integers(2, size=1800)
    label[[0, 1, 600, *range(1200, 1225)]] = 3
    logits = 2.5 * np.eye(4)[label] + random.normal(size=(1800, 4)) + 2 * np.outer(group, [1, 0, 0, 0])
    scores = {f"prob_c{k}": column for k, column in enumerate(softmax(logits, axis=1).T)}
    names = np.char.add("c", label.astype(str))
    study = study_of(tmp_path, label=names, group=np.array(["x", "y"])[group], split=split, **scores)
    for method in ("threshold", "group-thresholds"):
        result = study.debias(method)
        before, after = (audit.confusion()[3, 3] for audit in (result.before, result.after))
        assert after >= before - 3 > 10


@pytest.mark.parametrize(("step", "same_rows"), [(1, False), (11, True)])
def test_where_gaps_are_estimates_trained_methods_are_judged_on_the_same_rows(step, same_rows):
    dataset = builders.planted_dataset(("badge", "tint") if same_rows else "badge")
    splits = np.where(np.arange(len(dataset)) % step == 0, dataset.splits, "train")
    found = builders.study_of(replace(dataset, splits=splits)).compare(["p-clarc", "finetune"]).entries[1:]
    assert found[0].evidence.estimated == same_rows
    assert (found[0].evidence.n == found[1].evidence.n) == same_rows
