"""Screens that could make a result look better, or surer, than it is."""

from dataclasses import replace

from detox_core.correction import Correction, Thresholds
from detox_core.methods import METHODS
from detox_core.present.charts.comparison import standings
from detox_core.present.readable import ungrouped_headlines
from tests.builders import planted_study


def test_a_study_with_no_groups_gets_no_figure_of_a_group():
    change = planted_study(()).debias("afr").change("tune")
    balanced, plain = ungrouped_headlines(change)
    assert plain.value == f"{change.after.accuracy.value:.1%}"
    assert "group" not in f"{balanced.label} {plain.label}".lower()


def test_a_constant_model_is_marked_and_ranked_below_every_other_correction(monkeypatch):
    never = replace(METHODS["threshold"], fit=lambda *_: Correction(thresholds=Thresholds(1e6)))
    monkeypatch.setitem(METHODS, "threshold", never)
    found = planted_study().compare(["threshold", "group-thresholds"])
    table = standings(found, found.entries, [], "tune")
    assert [name.startswith("No use") for name in table["name"]] == [False, True, False]
    assert table["gap"][1] == 0
