"""Tables that hold predicted classes, with no pictures and no model."""

import pytest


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


@pytest.mark.parametrize("command", [("debias", "--method", "group-thresholds"), ("compare",)])
def test_rules_ask_for_scores(detox, pets, command):
    run = detox(*command, *pets, "--merge", "pet:cat,eel=other")
    assert run.code == 2
    assert "Give a column of probabilities" in run.err
