"""Tables that hold predicted classes, with no pictures and no model."""

import re
from dataclasses import replace

import pandas as pd
import pytest

from detox_core import Spec, Study, load


@pytest.fixture
def pets(tmp_path):
    rows = [
        f"{pet},{home},{'cat' if (pet, home) == ('dog', 'flat') else pet}"
        for pet in ("cat", "dog", "eel")
        for home in ("flat", "farm")
    ]
    (tmp_path / "pets.csv").write_text("\n".join(["pet,home,guess", *rows * 30]))
    return ["--data", tmp_path / "pets.csv", "--target", "pet", "--groups", "home", "--scores", "guess"]


def test_confusion_tables_and_a_named_view(detox, pets):
    text = " ".join(detox("audit", *pets, "--positive", "dog").out.split())
    assert "'dog' against the rest" in text
    assert "all rows: True \\ predicted cat dog eel cat 60 0 0 dog 30 30 0 eel 0 0 60" in text
    assert "flat: True \\ predicted cat dog eel cat 30 0 0 dog 30 0 0 eel 0 0 30" in text
    gaps = [detox("audit", *pets, "--positive", pet, "--json").json() for pet in ("dog", "eel")]
    assert [found["equalized_odds_gap"] for found in gaps] == [1, 0]


def test_two_merged_classes_need_no_such_view(detox, pets):
    run = detox("audit", *pets, "--merge", "pet:cat,dog=furry")
    assert run.code == 0
    assert "Confusion" not in run.out
    assert "against the rest" not in run.out


def test_a_filter_keeps_the_named_values(detox, pets):
    run = detox("audit", *pets, "--filter", "pet=cat", "--filter", "pet=Dog", "--json")
    assert (run.json()["classes"], run.json()["n"]) == (["cat", "dog"], 120)
    assert "60 because the filter on 'pet'" in run.err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("debias --method threshold --merge pet:cat,eel=other", "Give a column of probabilities"),
        ("debias --method group-thresholds", "two classes"),
        ("compare", "two classes"),
    ],
)
def test_rules_that_do_not_suit(detox, pets, command, cause):
    run = detox(*command.split(), *pets)
    assert run.code == 2
    assert cause in run.err


@pytest.fixture
def guessed(tmp_path):
    """Hit rates of 0.9 in the north and 0.6 in the south, so parity flips a third of the north's “yes”."""
    sizes = {"north": (1800, 200, 300, 1700), "south": (1200, 800, 200, 1800)}
    rows = [
        f"{region},{outcome}"
        for region, counts in sizes.items()
        for outcome, count in zip(("yes,yes", "yes,no", "no,yes", "no,no"), counts, strict=True)
        for _ in range(count)
    ]
    (tmp_path / "guessed.csv").write_text("\n".join(["region,ill,guess", *rows]))
    return Spec(data=str(tmp_path / "guessed.csv"), target="ill", groups=("region",), scores="guess")


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_mixing_flips_a_share_whatever_the_truth(guessed, positive):
    study = Study(replace(guessed, positive=positive))
    result = study.debias("group-thresholds")
    assert study.audit("all").gap("equalized_odds").value == pytest.approx(0.3)
    assert result.change("all").after.gap("equalized_odds").value < 0.12
    table = result.per_image()
    assert list(table["prediction_before"]) == list(pd.read_csv(guessed.data)["guess"])
    assert table[["score_before", "score_after"]].isna().all(axis=None)
    north = table.query("region == 'north' and prediction_before == 'yes'")
    flipped = (north["prediction_after"] == "no").groupby(north["label"]).mean()
    stated = re.search(
        r"partly random.* (\d+)% of the “yes” answers in “north”", result.trial.notes("test")[0]
    )
    assert [*flipped, int(stated[1]) / 100] == pytest.approx([0.3] * 3, abs=0.08)
    untouched = study.debias("group-thresholds", strength=0).per_image()
    assert untouched["prediction_after"].equals(table["prediction_before"])


def test_mixing_is_repeated_by_a_saved_study_and_not_saved_as_a_rule(detox, guessed, tmp_path):
    study = Study(guessed)
    result = study.debias("group-thresholds")
    path = study.save(tmp_path / "study.json", result)
    assert detox("debias", "--study", path, "--json").json().items() >= result.to_dict().items()
    refused = detox("debias", "--study", path, "--out", tmp_path / "rule")
    assert (refused.code, "at random" in refused.err, (tmp_path / "rule").exists()) == (2, True, False)


def test_compare_tries_mixing_alone(guessed):
    study = Study(guessed)
    found = study.compare(allow_groups=True, accuracy_loss=0.1)
    assert [entry.method for entry in found.entries] == ["original", "group-thresholds"]
    assert "partly random" in found.recommended.notes[0]
    assert study.compare().recommended.method == "original"


def test_a_rule_on_scores_says_that_it_cannot_correct_classes(table, tmp_path):
    study = Study(Spec(data=str(table), target="ill", groups=("region",), scores="score"))
    rule = load(study.debias("group-thresholds").save(tmp_path / "rule"))
    (tmp_path / "new.csv").write_text("region,score\nnorth,yes\nsouth,no\n")
    assert "cannot correct" in " ".join(rule.predict(tmp_path / "new.csv").notes())
    assert "cannot correct" not in " ".join(rule.predict(table).notes())
