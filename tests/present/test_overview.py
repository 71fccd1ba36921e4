import numpy as np
import pandas as pd
import pytest

from detox_core.present import overview
from detox_core.spec import Spec
from detox_core.study import Study


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    choices = {
        "label": ["no", "yes"],
        "site": ["north", "south"],
        "shift": ["day", "night"],
        "split": ["train", "val"],
        "score": [0.2, 0.7],
    }
    table = pd.DataFrame({name: random.choice(values, 300) for name, values in choices.items()})
    return table.query("site == 'north' or shift == 'day'")


def study_of(table, folder, **choices):
    table.to_csv(folder / "labels.csv", index=False)
    return Study(Spec(data=folder, target="label", groups=("site", "shift"), scores="score", **choices))


def test_group_sizes_match_a_cross_tabulation_and_keep_the_empty_group(table, tmp_path):
    sizes = overview.group_sizes(study_of(table, tmp_path, positive="no")).set_index("group")
    expected = pd.crosstab(table["site"] + " · " + table["shift"], table["label"])
    filled = sizes.loc[expected.index]
    assert filled[["label: no", "label: yes"]].to_numpy().tolist() == expected.to_numpy().tolist()
    assert filled["positive_share"].tolist() == pytest.approx(list(expected["no"] / expected.sum(axis=1)))
    assert sizes["rows"].sum() == len(table)
    assert sizes.loc["south · night", "rows"] == 0
    assert np.isnan(sizes.loc["south · night", "positive_share"])


def test_splits_say_where_their_rows_come_from(table, tmp_path):
    named = overview.split_sizes(study_of(table, tmp_path)).set_index("split")
    assert named["origin"].to_dict() == {
        "fit": "part of the table's 'train'",
        "tune": "part of the table's 'train'",
        "test": "the table's 'val'",
    }
    assert named.loc["test", "rows"] == (table["split"] == "val").sum()

    dealt = overview.split_sizes(study_of(table, tmp_path, split_column="", seed=3))
    assert set(dealt["origin"]) == {"dealt by seed 3"}
    assert dealt["rows"].sum() == len(table)
