import pandas as pd
import pytest

from detox_core.data.columns.categories import MISSING
from detox_core.data.columns.numbers import parse_numbers
from detox_core.errors import DetoxError

AGES = ["0-2", "3-9", "10-19", "20-29", "more than 70"]


def categories(dataset, column="g"):
    assert dataset.attributes[column].cat.ordered
    return list(dataset.attributes[column].cat.categories)


def noted(dataset, text):
    return any(text in note for note in dataset.intake.notes)


def test_spellings_are_one_group_with_a_note(scored):
    dataset = scored(g=["Female", "female ", "FEMALE.", "Female", "Male"])
    assert dataset.attributes["g"].value_counts().to_dict() == {"Female": 4, "Male": 1}
    assert noted(dataset, "Merged")
    assert not noted(scored(g=["Female", "Male"]), "Merged")


def test_none_na_and_leading_zeros_are_kept(scored):
    values = ["None", "NA", "007", "7"]
    assert list(scored({"unknown": {"g": ()}}, g=values).attributes["g"]) == values
    assert list(scored(g=[*values[:3], "Hindu"]).attributes["g"]) == [*values[:3], "Hindu"]
    codes = [f"{number:03}" for number in range(30)]
    assert categories(scored(g=codes)) == codes


def test_a_whole_number_is_one_value_however_written(scored):
    assert categories(scored(g=["1", "1.0", "1", "2"])) == ["1", "2"]


def test_an_empty_group_value_is_counted_and_last(scored):
    dataset = scored(g=["z", "", "a", " "])
    assert categories(dataset) == ["a", "z", MISSING]
    assert len(dataset) == 4
    assert noted(dataset, "2 rows")


def test_an_empty_target_is_left_out_and_listed(scored):
    dataset = scored(id=["p", "q", "r", "s"], y=["yes", "", "no", "no"])
    assert dataset.intake.excluded.to_numpy().tolist() == [[3, "q", "the target is empty"]]
    assert list(dataset.names) == ["p", "r", "s"]
    assert "1 because the target is empty" in dataset.intake.summary()


@pytest.mark.parametrize(
    "dates",
    [
        ("9-Mar", "19-Oct"),
        ("03-Sep", "Oct-19"),
        ("2024-03-09 00:00:00", "2024-10-19"),
        ("03/09/2024", "01/10/2019"),
        ("03. Sep", "Okt 19"),
        ("45360", "43739"),
    ],
)
def test_ranges_turned_into_dates_are_repaired_and_sorted(scored, dates):
    dataset = scored(g=["more than 70", "20-29", *dates, "0-2"])
    assert list(dataset.attributes["g"]) == ["more than 70", "20-29", "3-9", "10-19", "0-2"]
    assert categories(dataset) == AGES
    assert noted(dataset, "Repaired")


def test_real_dates_and_unclear_ones_are_left_alone(scored):
    assert categories(scored(g=["2024-03-09", "2024-10-19"])) == ["2024-03-09", "2024-10-19"]
    unclear = scored(g=["2019-10-01", "20-29"])
    assert "2019-10-01" in categories(unclear)
    assert noted(unclear, "unclear")


@pytest.mark.parametrize(
    "order", [["<18", "18-64", "65+"], ["-2", "3", "10"], ["type 2", "type 10"], ["light", "medium", "dark"]]
)
def test_order(scored, order):
    assert categories(scored(g=order[::-1])) == order


def test_minus_one_is_unknown_skin_but_no_in_celeba(scored):
    dataset = scored(
        {"groups": ("fitzpatrick_scale",)}, fitzpatrick_scale=["-1", "1", "6"], Pale_Skin=[-1, 1]
    )
    assert categories(dataset, "fitzpatrick_scale") == ["1", "6", MISSING]
    assert categories(dataset, "Pale_Skin") == ["-1", "1"]
    celeba = scored(y=["1", "-1"])
    assert (celeba.classes, celeba.positive, len(celeba)) == (("-1", "1"), 1, 4)
    binned = scored({"groups": ("skin type",), "bins": {"skin type": (3,)}}, **{"skin type": [-1, 1, 6, 2]})
    assert list(binned.attributes["skin type"]) == [MISSING, "under 3", "3 and over", "under 3"]


def test_numbers_are_binned_with_editable_edges(scored):
    ages = list(range(18, 80))
    dataset = scored(g=ages)
    assert dataset.bins == dataset.spec.bins == {"g": (30, 40, 50, 60, 70)}
    chosen = scored({"bins": {" G": (60, 30)}}, g=[*ages, "", "NA"])
    assert categories(chosen) == ["under 30", "30–59", "60 and over", MISSING]
    expected = pd.cut(ages, [0, 30, 60, 200], right=False).codes
    assert list(chosen.attributes["g"].cat.codes[:-2]) == list(expected)
    with pytest.raises(DetoxError, match="no numbers"):
        scored({"bins": {"g": (1,)}})


def test_commas_in_numbers():
    assert list(parse_numbers(["0,125", "1,250"], "x")) == [0.125, 1.25]
    assert list(parse_numbers(["1,250.5", "1,250"], "x")) == [1250.5, 1250]
    with pytest.raises(DetoxError, match="decimals or thousands"):
        parse_numbers(["1,250", "900"], "x")


def test_markup_and_formulas_stay_text(scored):
    values = ["=1+1", "<b>x</b>", "*a*"]
    dataset = scored({"groups": ("skin.tone[0]",)}, **{"skin.tone[0]": values})
    assert list(dataset.attributes["skin.tone[0]"][:3]) == values


@pytest.mark.parametrize(
    ("values", "wanted", "classes", "positive"),
    [
        (["yes", "no"], None, ("no", "yes"), 1),
        (["yes", "no"], " NO ", ("no", "yes"), 0),
        (["True", "Unsure"], None, ("True", "Unsure"), 0),
        (["10", "9", "2"], None, ("2", "9", "10"), 2),
        (["1.0", "0.0"], "1", ("0.0", "1.0"), 1),
        (["cat", "Dog"], None, ("Dog", "cat"), 1),
        (["3-9", "10-19"], "10-19", ("10-19", "3-9"), 0),
    ],
)
def test_classes_are_in_a_training_scripts_order(scored, values, wanted, classes, positive):
    dataset = scored({"positive": wanted}, y=values, score=values)
    assert (dataset.classes, dataset.positive) == (classes, positive)
    assert [classes[label] for label in dataset.labels[: len(values)]] == values
