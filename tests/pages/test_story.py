"""One yardstick, plain words, and claims that rest on measurement."""

import re

import numpy as np
import pandas as pd
import pytest

from detox_core.comparison.search import Comparison
from detox_core.evaluation.words.sentences import shares
from detox_core.explain.saliency.samples import marked_share
from detox_core.live import tour
from detox_core.methods.registry import Settings
from detox_core.present import readable
from detox_core.present.charts.groups import heat_map
from detox_core.present.leaders import leaders
from detox_core.present.markup import confusion_tables
from detox_core.spec import Spec
from detox_core.study import Study
from tests.present.test_display import change_of


def skewed_change(copies):
    """The common cells lose 10 of every 100, and the rare ones gain 50."""
    cells = [("m", 1, 100 * copies, 95, 85), ("f", 0, 100 * copies, 95, 85)]
    cells += [("m", 0, 100, 30, 80), ("f", 1, 100, 30, 80)]
    groups, labels = (np.repeat([cell[at] for cell in cells], [cell[2] for cell in cells]) for at in (0, 1))
    before, after = (
        np.where(np.concatenate([np.arange(cell[2]) % 100 < cell[at] for cell in cells]), labels, 1 - labels)
        for at in (3, 4)
    )
    return change_of(groups, labels, before, after)


def test_fixed_and_broken_do_not_depend_on_the_mix_of_a_split():
    even, skewed = skewed_change(1), skewed_change(9)
    assert skewed.broken > skewed.fixed and even.broken < even.fixed
    for change in (even, skewed):
        assert change.weighed == pytest.approx((0.25, 0.05))
        assert readable.change_headlines(change, "equalized_odds")[-1].value == "25.0 / 5.0"
    assert skewed.summary().startswith("It misses 40 more of 1,000 pictures labelled “b”, and wrongly says")
    assert even.summary().startswith("It misses 40 fewer of 200 pictures")


def test_with_tiny_groups_they_add_up_to_the_estimated_change_and_one_picture_sets_neither():
    groups = np.array(["a"] * 200 + ["b"] * 200 + ["c"] * 2)
    labels = np.arange(402) % 2
    before = np.where(np.arange(402) < 60, 1 - labels, labels)
    after = np.where(np.arange(402) == 401, 0, labels)
    change = change_of(groups, labels, before, after)
    fixed, broken = change.weighed
    assert change.estimated and fixed - broken == pytest.approx(change.shown_accuracy_change.value)
    assert 0 < min(fixed, broken) < 0.05  # Counting would give one of six cells as wholly broken.


def test_a_sentence_keeps_to_one_scale():
    assert shares((7, 20), (340, 400)) == ["7 of 20", "340 of 400"]
    assert shares((52, 80), (319, 320)) == ["65 of every 100", "over 99 of every 100"]
    assert shares((70, 200), (340, 400)) == ["35 of every 100", "85 of every 100"]


def test_the_worst_served_group_is_named_before_and_after():
    groups, labels, place = np.repeat(["x", "y"], 200), np.arange(400) % 2, np.arange(400)
    before, after = np.where(place < 100, 0, labels), np.where(place >= 360, 1, labels)
    worst = readable.change_headlines(change_of(groups, labels, before, after), "equalized_odds")[2]
    assert (worst.value, worst.beside) == ("80.0%", "up from 50.0%")
    assert worst.detail.startswith("“y, a”: 80 of 100 right") and worst.detail.endswith("it was “x, b”")


def test_no_screen_answers_yes_or_no(tmp_path):
    random, n = np.random.default_rng(0), 3000
    older, male = random.integers(2, size=(2, n))
    table = {"older": np.where(older, "yes", "no"), "sex": np.where(male, "m", "f")}
    table["score"] = 2 * older + 2 * male - 2 + random.normal(size=n)
    pd.DataFrame(table).to_csv(tmp_path / "a.csv", index=False)
    study = Study(Spec(data=tmp_path / "a.csv", target="older", groups="sex", scores="score"))
    result, audit = study.debias(study.usual_method), study.audit()
    steps = [tour.overall(study), tour.failures(study), tour.correcting(result.trial), tour.outcome(result)]
    said = " ".join(
        [*(step.text + step.left for step in steps), audit.summary(), confusion_tables(audit, [0])]
    )
    assert "says not older" in said and not re.search(r"(labelled|says) “?(yes|no)\b", said)
    assert audit.to_dict()["classes"] == ["no", "yes"]


def test_the_tour_opens_and_ends_by_the_same_measure(demo):
    opening = re.search(r"right for (\d+) of every 100", tour.overall(demo).text)[1]
    assert int(opening) == round(100 * demo.audit("tune").mean_cell_accuracy.value)
    ending = re.search(r"counting the same, rose from (\S+) to", tour.outcome(demo.debias()).text)[1]
    assert float(ending) == pytest.approx(100 * demo.audit("test").mean_cell_accuracy.value, abs=0.5)


def test_yes_and_no_groups_are_named_as_a_person_would():
    signs = np.resize([1, -1], 200)
    groups = {
        "Wearing_Necktie": signs,
        "Wearing_Hat": np.repeat([1, -1], 100),
        "Bald": np.resize([1, 1, -1], 200),
    }
    audit = Study(labels=np.arange(200) // 2 % 2, predictions=np.arange(200) // 2 % 2, groups=groups).audit()
    assert audit.grouping.labels[0] == "no Necktie · no Hat · not Bald"
    assert set(heat_map(audit).table["down"]) == {"no Necktie", "Necktie"}
    assert audit.to_dict()["groups"][0]["group"]["Wearing_Necktie"] == "-1"


def test_the_necktie_is_blamed_only_where_the_maps_show_it(demo):
    assert tour.attention(demo).title == "It looks at the necktie"
    assert not marked_share(demo, "tune", demo.debias()).clear
    by_glasses = demo.regrouped(demo.grouping("glasses"))
    assert marked_share(by_glasses, "tune") is None


def test_only_results_close_to_the_recommended_one_are_called_tied(demo):
    search = Comparison(
        demo, ["threshold", "random-direction"], pinned=[(Settings(), at) for at in (1, 0.95, 0.2)]
    ).run()
    level = leaders(search, "tune")
    assert {entry.strength for entry in (search.recommended, *level.tied)} == {1, 0.95} and not level.unranked
    assert "Flatten the group direction (p-clarc, pin" in level.sentences()
