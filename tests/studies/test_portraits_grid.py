from dataclasses import replace

import pandas as pd
import pytest

from detox_core.cli import main
from detox_core.errors import DetoxError
from detox_core.studies.portraits import PRESETS, Grid
from detox_core.studies.portraits.grid import parse_ages

KEY = ["prompted_age", "country", "gender"]


@pytest.fixture(scope="module")
def full():
    return PRESETS["full"].prompts()


def test_the_full_preset_has_the_papers_scale(full):
    assert full[KEY].nunique().tolist() == [30, 212, 2]
    assert len(full.drop_duplicates(KEY)) == len(full) == 12_720
    assert (full["prompted_age"].min(), full["prompted_age"].max()) == (10, 78)


def test_a_template_is_filled_in():
    grid = Grid(
        "{gender}, {age}, {nationality}, from {country}", (40,), ("netherlands", "Wales=Welsh=Isles"), ("x",)
    )
    assert set(grid.prompts()[["country", "region", "prompt"]].itertuples(index=False, name=None)) == {
        ("Netherlands", "Europe", "x, 40, Dutch, from the Netherlands"),
        ("Wales", "Isles", "x, 40, Welsh, from Wales"),
    }


def test_a_rows_seed_outlasts_other_edits_but_not_another_seed(full):
    edited = Grid("{age} {gender} {country}", (78, 10), ("Peru", "Japan"), sample=4)
    same, other = (grid.prompts().merge(full, on=KEY) for grid in (edited, replace(edited, seed=1)))
    assert len(same) == 4 and (same["seed_x"] == same["seed_y"]).all()
    assert (other["seed_x"] != other["seed_y"]).all()
    assert full["seed"].nunique() > 12_700


@pytest.mark.parametrize(("sample", "kept"), [(60, 60), (500, 480), (720, 720)])
def test_a_sample_is_balanced(sample, kept):
    rows = Grid(sample=sample).prompts()
    assert len(rows.drop_duplicates(KEY)) == len(rows) == kept
    assert pd.crosstab(rows["prompted_age"], rows["gender"]).stack().nunique() == 1
    assert rows["region"].value_counts().tolist() == [kept // 6] * 6
    by_age = pd.crosstab(rows["prompted_age"], rows["region"]).to_numpy()
    assert by_age.max() - by_age.min() <= 2
    pd.testing.assert_frame_equal(rows, Grid(sample=sample).prompts())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"template": "{gender} {country}"}, "lacks {age}"),
        ({"template": "{age} {gender}"}, "lacks {nationality}"),
        ({"template": "{age.real} {age}"}, "holds {age.real}"),
        ({"countries": ("Atlantis",)}, "not in the list"),
        ({"ages": (300,)}, "between 1 and"),
        ({"genders": ()}, "empty"),
        ({"sample": 10}, "at least 60"),
    ],
)
def test_a_bad_grid_is_explained(changes, message):
    with pytest.raises(DetoxError) as raised:
        Grid(**changes).prompts()
    assert message in str(raised.value)


def test_ages_are_read_as_lists_and_ranges():
    assert parse_ages("7, 20-30:5, 40-41") == (7, 20, 25, 30, 40, 41)
    for bad in ("ten", "30-20", "1-9:0"):
        with pytest.raises(DetoxError, match="not an age"):
            parse_ages(bad)


def test_the_command_exports_prompts_as_text(tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["portraits", "--out", str(tmp_path), "--template", "={age} {gender} {country}"])
    prompts = pd.read_csv(tmp_path / "prompts.csv")["prompt"]
    assert len(prompts) == 168 and prompts.str.startswith("'=").all()


def test_the_command_replaces_its_own_prompts_but_not_a_table_that_was_added_to(tmp_path):
    path, words = tmp_path / "prompts.csv", ["portraits", "--out", str(tmp_path), "--sample"]
    for sample in ("14", "28"):
        with pytest.raises(SystemExit, match="0"):
            main([*words, sample])
    pd.read_csv(path).assign(file="a.png").to_csv(path, index=False)
    with pytest.raises(SystemExit, match="2"):
        main([*words, "14"])
    assert pd.read_csv(path)["file"].tolist() == ["a.png"] * 28


def test_the_article_follows_the_word_that_is_filled_in():
    ages = Grid("A {age} or an {age}", (1, 8, 11, 18, 19, 80, 110), ("Peru",), ("x",)).prompts()
    assert set(ages["prompt"]) == {f"An {n} or an {n}" for n in (8, 11, 18, 80)} | {
        f"A {n} or a {n}" for n in (1, 19, 110)
    }
    lands = Grid("{age}: a {nationality} sofa {gender}", (30,), ("India", "Uganda"), ("agender",)).prompts()
    assert set(lands["prompt"]) == {"30: an Indian sofa agender", "30: a Ugandan sofa agender"}
