import numpy as np
import pandas as pd
import pytest

from detox_core.errors import DetoxError
from detox_core.metrics.grouping import MISSING, determines_target, group_rows
from tests.metrics.builders import grouped


def table(**columns):
    return pd.DataFrame({name: pd.Categorical(values, ordered=True) for name, values in columns.items()})


def test_keys_are_the_full_product_in_category_order():
    rows = table(age=pd.Categorical(["old", "young", "young"], ["young", "old"]), tie=["no", "no", "yes"])
    grouping = group_rows(rows, ["age", "tie"])
    assert grouping.keys == (("young", "no"), ("young", "yes"), ("old", "no"), ("old", "yes"))
    assert grouping.codes.tolist() == [2, 0, 1]
    assert grouping.labels[:2] == ["young · not tie", "young · tie"]
    assert grouping.take([2, 0]).codes.tolist() == [1, 2]
    assert grouping.take([0]).keys == grouping.keys


@pytest.mark.parametrize("blank", [None, MISSING])
def test_missing_values_form_an_uncounted_group(blank):
    rows = table(hair=["red", blank, "grey"])
    grouping = group_rows(rows, ["hair"])
    assert grouping.counted[grouping.codes].tolist() == [True, False, True]
    assert grouping.labels[grouping.codes[1]] == "hair: (missing)"
    assert group_rows(rows, ["hair"], include_missing=True).counted.all()


def test_labels_are_unambiguous():
    assert len(set(group_rows(table(a=["p · q", "p"], b=["r", "q · r"]), ["a", "b"]).labels)) == 4
    shared = group_rows(table(hair=["black", "red"], eyes=["black", "blue"]), ["hair", "eyes"])
    assert shared.labels[1] == "hair: black · eyes: blue"


def test_a_huge_product_keeps_the_groups_that_occur():
    columns = {f"c{i}": [f"v{(row + i) % 50:02}" for row in range(100)] for i in range(14)}
    grouping = group_rows(table(**columns), list(columns))
    assert len(grouping.keys) == 50
    assert [grouping.keys[code] for code in grouping.codes] == list(zip(*columns.values(), strict=True))


@pytest.mark.parametrize(
    ("columns", "message"), [(["id"], "2,001 groups"), (["nope"], "Choose from: id"), ([], "at least one")]
)
def test_bad_columns_are_refused(columns, message):
    with pytest.raises(DetoxError, match=message):
        group_rows(table(id=range(2001)), columns)


@pytest.mark.parametrize(
    ("cells", "determined"),
    [
        ([[500, 0], [300, 0], [0, 400]], True),
        ([[500, 2], [3, 500]], True),
        ([[950, 50], [50, 950]], False),
        ([[995, 5], [1000, 0]], False),
        ([[200, 200], [9, 0], [0, 2], [0, 0]], False),
        ([[10, 0], [10, 0]], False),
    ],
)
def test_determines_target(cells, determined):
    codes, labels = np.divmod(np.repeat(np.arange(np.size(cells)), np.ravel(cells)), 2)
    assert determines_target(labels, grouped(codes, len(cells))) is determined
