"""Sentences, badges and marks say what the figures beside them show, on real and on awkward data."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from detox_core import Study
from detox_core.comparison.search import Comparison
from detox_core.comparison.verdict import outdoes
from detox_core.evaluation.ranking import Labels
from detox_core.evaluation.words import summary
from detox_core.evaluation.words.sentences import NO_GROUPS
from detox_core.live import tour
from detox_core.methods.registry import Settings
from detox_core.metrics.counts import ODDS
from detox_core.present import readable, tables
from detox_core.present.charts.comparison import ranking_pair, standings
from detox_core.present.charts.groups import heat_map
from detox_core.present.report import report
from tests.metrics.builders import audit_cells, change_cells
from tests.present.test_report import detox

NUMBER = r"(\d+(?:\.\d)?)"


@pytest.fixture(scope="module")
def chest(shared_data, tmp_path_factory):
    """Run 11 of the published model, joined to its truth and its patients."""
    folder, path = shared_data / "nih", tmp_path_factory.mktemp("nih") / "joined.csv"
    names = {"Image Index": "path", "Patient ID": "patient_id", "Patient Age": "age", "Patient Gender": "sex"}
    patients = pd.read_csv(folder / "Data_Entry_2017_v2020.csv")[list(names)].rename(columns=names)
    table = (
        pd.read_csv(folder / "True.csv").merge(pd.read_csv(folder / "results11/preds.csv")).merge(patients)
    )
    table.drop(columns="path").to_csv(path, index=False)
    return path


def faces(shared_data, *groups):
    return Study(
        shared_data / "faces/labels.csv", target="older", positive="yes", scores="score", groups=groups
    )


def by_age(chest):
    bins, task = {"age": [20, 40, 60, 80]}, {"target": "No Finding", "scores": "prob_No Finding"}
    return Study(chest, **task, groups="age", bins=bins, threshold=0.3271227777004242).audit()


def test_the_headline_is_the_pair_and_rate_that_the_test_supports(chest):
    audit = by_age(chest)
    headline, (first, second) = audit.to_dict()["headline"], audit.summary().split("The widest")
    (worse, of_worse), (better, of_better) = headline["counts"]
    assert headline["beyond_chance"] and headline["class"] == audit.classes[audit.positive]
    assert stats.fisher_exact([[worse, of_worse - worse], [better, of_better - better]]).pvalue < 1e-6
    assert 0 < headline["low"] < headline["value"] == pytest.approx(better / of_better - worse / of_worse)
    assert "more than chance" in first and "80 and over" not in first
    assert "20 points" in second and "80 and over" in second and "may be luck" in second
    assert readable.audit_headlines(audit, ODDS)[0].beside != "more than chance"


def test_three_found_of_77_against_none_of_104_is_no_clear_difference(chest, capsys):
    labels = [name for name in pd.read_csv(chest, nrows=0).columns[:15] if name != "No Finding"]
    assert not detox("audit", "--data", chest, "--target", ",".join(labels), "--groups", "sex", "--json")
    found = json.loads((run := capsys.readouterr()).out)
    assert [each["label"] for each in found["labels"] if each["differs"]] == ["Infiltration"]
    thickening = next(each for each in found["labels"] if each["label"] == "Pleural_Thickening")
    assert sorted(group["tp"] for group in thickening["groups"]) == [0, 3]
    assert not thickening["chance"]["equalized_odds_gap"]["exceeded"]
    assert "Pleural" not in found["summary"] and "alone, without" not in run.out + run.err


def test_one_cell_is_worst_served_with_its_own_range_and_its_rivals(shared_data):
    audit = faces(shared_data, "gender", "race").audit()
    said, tile = summary.worst_served(audit), readable.audit_headlines(audit, ODDS)[1]
    own = 100 * np.array(stats.binomtest(34, 122).proportion_ci(method="wilson"))
    for text in (said, tile.detail):
        assert "male · White" in text.split(":")[0] and "34 of 122" in text
        assert np.array(re.search(f"likely {NUMBER} to {NUMBER}", text).groups(), float) == pytest.approx(
            own, abs=2
        )
        assert re.search("could (also )?be last: “", text)
    notes = tables.groups_table(audit).frame().set_index("Group")["Note"]
    assert notes["male · White"] == "worst served, clearly worse on “not older”"
    assert notes["female · White"] == "clearly worse on “older”"


def test_the_heat_map_and_the_first_columns_show_the_gap(shared_data):
    audit = faces(shared_data, "gender", "race").audit()
    tiles, rows = heat_map(audit).table, tables.groups_table(audit).frame()
    gap = audit.shown.gap(ODDS).value
    assert gap > 0.6 and np.ptp(tiles["value"]) == pytest.approx(gap) and np.ptp(tiles["shade"]) > 0.9
    assert np.ptp(rows.iloc[:, 1]) == pytest.approx(100 * gap, abs=0.1)
    assert (
        all(f"“{group}”" in audit.summary() for group in tiles["group"][tiles["told"]])
        and tiles["told"].sum() == 2
    )


@pytest.mark.parametrize("by", [("gender",), ("race",), ("gender", "race"), ("age", "gender"), None])
@pytest.mark.parametrize(
    "criterion", ["equalized_odds", "equal_opportunity", "predictive_equality", "accuracy"]
)
def test_an_audits_sentence_gives_the_figures_of_its_table(shared_data, chest, by, criterion):
    audit = faces(shared_data, *by).audit() if by else by_age(chest)
    text, rows = (
        audit.summary(criterion),
        tables.groups_table(audit, criterion, most=12).frame().set_index("Group"),
    )
    tile = float(readable.audit_headlines(audit, criterion)[0].value.strip("≈ points"))
    gaps = re.findall(rf"(?:gap of|is|estimated) {NUMBER} points", text)
    assert float(gaps[-1]) == pytest.approx(tile, abs=0.6)
    told = re.findall(rf"(?:([\d,]+ of [\d,]+) \()?{NUMBER}(?:%\)| of every 100) in “(.+?)”", text)
    assert len(told) == 2 * ("That gap" in text) and (told or "“" not in text)
    for counted, rate, group in told:
        hits, n = (int(part.replace(",", "")) for part in rows.loc[group].iloc[2].split(" of "))
        assert counted in ("", rows.loc[group].iloc[2]) and float(rate) == pytest.approx(
            100 * hits / n, abs=0.5
        )
        assert counted or float(rate) == pytest.approx(rows.loc[group].iloc[0], abs=0.55)
    assert not told or abs(float(told[0][1]) - float(told[1][1])) == pytest.approx(float(gaps[0]))


def adds_up(change):
    """The accuracies, and the fixed and broken answers, of the sentence and of the tiles."""
    pattern = rf"(?:from {NUMBER} to|at) {NUMBER} of every 100.*? about "
    pattern += rf"{NUMBER} of every 100 answers were fixed and {NUMBER}"
    old, new, fixed, broken = re.search(pattern, change.summary()).groups()
    told = np.array([old or new, new, fixed, broken], float)
    mean, *_, moved = readable.change_headlines(change, ODDS)
    before = mean.beside if "from" in mean.beside else mean.value
    tiles = np.array(re.findall(NUMBER, f"{before} {mean.value} {moved.value}"), float)
    for old, new, fixed, broken in (told, tiles):
        assert new - old == pytest.approx(fixed - broken)
    assert told == pytest.approx(tiles, abs=0.7)


@pytest.mark.parametrize("by", [("gender",), ("gender", "race")])
def test_a_corrections_sentence_gives_the_figures_of_its_tables(shared_data, by):
    result = faces(shared_data, *by).debias("group-thresholds")
    for split in ("tune", "test"):
        change = result.change(split)
        adds_up(change)
        text, (before, after) = change.summary(), (side.confusion() for side in (change.before, change.after))
        more = after[1, 0] - before[1, 0]
        assert f"misses {abs(more)} {'more' if more > 0 else 'fewer'} of {before[1].sum()} pictures" in text
        gap = readable.change_headlines(change, ODDS)[1]
        tiles = np.array(re.findall(NUMBER, f"{gap.beside} {gap.value}"), float)
        assert np.array(
            re.search(f"from {NUMBER} to {NUMBER} points", text).groups(), float
        ) == pytest.approx(tiles, abs=0.55)
        rows = tables.changed_cells_table(change.worse(), change.before).frame().set_index(["Group", "Label"])
        named = re.findall("(clearly )?(?:worse )?for “([^”]+)” pictures labelled “(.+?)”", text)
        assert len(named) == min(len(rows), 3) > 0
        assert all(
            (rows.loc[(group, label), "Note"] == "clearly worse") == bool(sure)
            for sure, group, label in named
        )


def test_rounded_figures_add_up():
    random = np.random.default_rng(0)
    for _ in range(40):
        adds_up(change_cells(*random.integers(120, 190, (2, 2, 2)), n=193))


def test_where_nothing_beats_chance_nothing_is_named():
    audit = audit_cells([[80, 71], [76, 78], [7, 5]], np.array([[100, 100], [100, 100], [9, 9]]))
    tiles = readable.audit_headlines(audit, ODDS)
    said = [audit.summary(), summary.worst_served(audit), *(tile.detail for tile in tiles)]
    assert "no more than chance" in said[0] and not re.search(r"g\d", " ".join(said))
    assert (
        set(tables.groups_table(audit).frame()["Note"]) == {"", "small"}
        and not heat_map(audit).table["told"].any()
    )
    assert not audit.to_dict()["headline"]["beyond_chance"]
    assert not tables.labels_table(Labels({"a": audit, "b": audit})).frame()["Who"].any()


@pytest.mark.slow
def test_no_method_does_better_unless_its_figures_do(demo):
    comparison = demo.compare(["group-thresholds", "zhang"])
    for split in ("tune", "test"):
        verdict, chosen = comparison.verdict(split), comparison.recommended
        mine, other = (entry.change(split).after for entry in (chosen, comparison.entries[1]))
        assert comparison.entries[1].needs_groups and "does better" not in verdict
        assert other.gap(ODDS).value > mine.gap(ODDS).low
        for tile in readable.change_headlines(chosen.change(split), ODDS)[:3]:
            assert re.search("from {}%? to {}".format(*re.findall(NUMBER, tile.beside + tile.value)), verdict)
    for chart in ranking_pair(standings(comparison, comparison.entries, [], "test"), ODDS):
        _, point, label = chart.spec["layer"]
        assert label["encoding"]["x"]["field"] == point["encoding"]["x"]["field"]


def test_a_method_that_is_clearly_ahead_is_said_to_be(demo):
    comparison = Comparison(demo, ["group-thresholds"], pinned=[(Settings(), 0.5)]).run()
    claim = outdoes(comparison.entries, comparison.recommended, comparison.goal, "test")
    assert claim.beyond_chance and "(group-thresholds) does better" in comparison.verdict("test")


def test_test_pictures_without_a_group_get_plain_accuracy_and_no_claim_on_groups():
    random, n = np.random.default_rng(0), 1800
    ill, site, split = (
        random.integers(2, size=n),
        random.choice(["a", "b"], n),
        np.resize(["fit", "tune", "test"], n),
    )
    score = 1 / (1 + np.exp(1.5 - 3 * ill + 2 * (site == "b") - random.normal(size=n)))
    table = pd.DataFrame(
        {"ill": ill, "site": np.where(split == "test", None, site), "score": score, "split": split}
    )
    study = Study(table, target="ill", groups="site", scores="score")
    result = study.debias("threshold")
    change, written = result.change(), html.unescape(report(study, result))
    assert change.changed and NO_GROUPS in result.summary() and NO_GROUPS in result.before.summary()
    assert "Plain accuracy rose" in result.summary()
    tiles = [*readable.change_headlines(change, ODDS), *readable.audit_headlines(change.before, ODDS)]
    assert not any("undefined" in tile.value or "roup" in tile.label for tile in tiles)
    for text in (written, change._repr_html_(), tour.outcome(result).text):
        assert "No group got worse" not in text and "svg+xml" not in text.split("Beyond one threshold")[0]


def test_the_tours_last_step_names_who_fell_and_adds_up(demo):
    result = demo.debias()
    text, change = tour.outcome(result).text, result.change()
    adds_up(change)
    assert change.summary().partition("of every 100:")[2] in text and len(change.worse()) > 1
    assert all(f"“{group}” pictures labelled" in text for group in change.worse()["group"])


def test_confident_mistakes_are_given_no_cause(shared_data, capsys):
    words = ["--data", shared_data / "faces/labels.csv", "--target", "older", "--scores", "score"]
    assert not detox("discover", *words)
    out = capsys.readouterr().out
    assert "mistakes" in out and "wrong label" not in out
