"""How often a fair model raises an alarm, and intervals hold, when people have many pictures each.

`python -m tests.metrics.test_alarms` prints a longer run.
"""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.words.summary import worst_served
from tests.metrics.builders import CLASSES, crossed, grouped, people

pytestmark = pytest.mark.slow

# Groups, people in a cell, and pictures of each.
SETTINGS = {
    "2 groups, 1 picture": (crossed(2), 100, 1),
    "2 groups, 20 pictures": (crossed(2), 15, 20),
    "63 groups, 1 picture": (crossed(7, 9), 5, 1),
    "63 groups, 20 pictures": (crossed(7, 9), 3, 20),
}


def fair_audits(setting, runs, *, aware=True, **options):
    random = np.random.default_rng(0)
    for _ in range(runs):
        *rows, units = people(random, *SETTINGS[setting], **options)
        yield Audit(*rows, CLASSES, 1, units=units if aware else None)


def alarms(audits):
    return np.mean([audit.chance("equalized_odds").exceeded for audit in audits])


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_fair_model_raises_an_alarm_in_about_one_run_of_twenty(setting):
    assert 0.015 <= alarms(fair_audits(setting, 400)) <= 0.08


def test_the_control_taking_pictures_for_people_raises_many():
    assert alarms(fair_audits("2 groups, 20 pictures", 60, aware=False)) > 0.3


def test_video_frames_in_one_group_alone_raise_no_more():
    random, found = np.random.default_rng(0), []
    units = np.r_[np.repeat(np.arange(400), 5), np.repeat(np.arange(400, 440), 20)]
    for _ in range(200):
        right = np.where(units < 400, random.random(len(units)), random.random(440)[units]) < 0.8
        labels, grouping = units % 2, grouped((units >= 400) * 1)
        found.append(Audit(labels, np.where(right, labels, 1 - labels), grouping, CLASSES, 1, units=units))
    assert alarms(found) <= 0.09


def test_a_failing_group_of_two_people_is_named_worst():
    labels, predictions, grouping, units = people(
        np.random.default_rng(0), crossed(3), 10, 20, rates=[[0.9], [0.9], [0]]
    )
    units = np.where(grouping.codes == 2, 1000 + labels, units)
    audit = Audit(labels, predictions, grouping, CLASSES, 1, units=units)
    assert audit.worst_cell[0] == 2 and "“au”" in worst_served(audit).split(":")[0]


def test_the_estimated_accuracy_allows_for_people_in_many_groups():
    random, units, held = np.random.default_rng(0), np.repeat(np.arange(40), 10), []
    for _ in range(100):
        labels, right = units % 2, (random.random(40) < 0.75)[units]
        audit = Audit(
            labels, np.where(right, labels, 1 - labels), grouped(np.arange(400) % 10), CLASSES, 1, units=units
        )
        held.append(
            audit.estimated
            and audit.shown.mean_cell_accuracy.low <= 0.75 <= audit.shown.mean_cell_accuracy.high
        )
    assert np.mean(held) >= 0.9


def test_text_json_and_marks_follow_one_verdict():
    verdicts = set()
    for audit in fair_audits("2 groups, 20 pictures", 60, rates=[[0.8, 0.8], [0.8, 0.65]]):
        verdicts.add(exceeded := audit.to_dict()["chance"]["equalized_odds_gap"]["exceeded"])
        assert ("no more than chance" not in audit.summary()) == exceeded
        assert exceeded or not (
            audit.stands_out.any() or {f.code for f in audit.findings()} - {"more-pictures"}
        )
    assert verdicts == {True, False}


def coverage(runs, *, aware=True, **options):
    """A correction that mends some people wholly, and so is clustered too."""
    random, held, rates = np.random.default_rng(1), defaultdict(list), np.array([[0.8, 0.8], [0.8, 0.5]])
    for _ in range(runs):
        labels, before, grouping, units = people(random, crossed(2), 20, 20, rates=rates, **options)
        after = np.where((random.random(80) < 0.3)[units], labels, before)
        audits = [
            Audit(labels, side, grouping, CLASSES, 1, units=units if aware else None)
            for side in (before, after)
        ]
        change, audit = Change(*audits), audits[0]
        figures = {
            "accuracy": (audit.accuracy, rates.mean()),
            "mean cell": (audit.mean_cell_accuracy, rates.mean()),
            "worst cell": (audit.worst_cell_accuracy, 0.5),
            "gap": (audit.gap("equalized_odds"), 0.3),
            "accuracy change": (change.accuracy_change, 0.3 * (1 - rates.mean())),
            "gap change": (change.gap_change("equalized_odds"), -0.09),
        }
        for name, (figure, truth) in figures.items():
            held[name].append(figure.low <= truth <= figure.high)
    return {name: np.mean(hits) for name, hits in held.items()}


@pytest.mark.parametrize("both_classes", [False, True])
def test_intervals_hold_the_truth(both_classes):
    # With 500 runs, a true 89% passes this in one case of thirty.
    assert {
        name: held for name, held in coverage(500, both_classes=both_classes).items() if held < 0.916
    } == {}


def test_the_control_without_identities_covers_too_little():
    assert max(coverage(60, aware=False).values()) < 0.85


def test_copies_of_every_picture_change_nothing():
    labels, predictions, grouping, units = people(np.random.default_rng(0), crossed(3), 40, 1)
    once = Audit(labels, predictions, grouping, CLASSES, 1)
    rows = np.repeat(units, 7)
    copied = Audit(labels[rows], predictions[rows], grouping.take(rows), CLASSES, 1, units=rows)
    assert copied.chance("equalized_odds") == once.chance("equalized_odds")
    assert np.allclose(copied.gap("equalized_odds").limits, once.gap("equalized_odds").limits)


@pytest.mark.parametrize("classes", [3, 21])
def test_the_gap_over_every_class_has_its_own_chance_level(classes):
    random, found = np.random.default_rng(0), []
    for _ in range(200 if classes == 3 else 60):
        labels, codes = random.integers(classes, size=1200), random.integers(4, size=1200)
        predictions = np.where(random.random(1200) < 0.7, labels, random.integers(classes, size=1200))
        audit = Audit(
            labels, predictions, grouped(codes), tuple(map(str, range(classes))), 0, every_class=True
        )
        chance = audit.chance("equalized_odds")
        found.append([chance.exceeded, audit.gap("equalized_odds").value, chance.typical])
    exceeded, gap, typical = np.transpose(found)
    assert exceeded.mean() <= 0.1 and np.median(gap) == pytest.approx(typical.mean(), rel=0.1)


if __name__ == "__main__":
    for alike in (0.2, 0.6, 0.95):
        print(
            alike, {setting: float(alarms(fair_audits(setting, 1000, alike=alike))) for setting in SETTINGS}
        )
    print(pd.DataFrame({both: coverage(2000, both_classes=both) for both in (False, True)}))
