import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detox_core.data.splits import deal, redeal
from detox_core.errors import DetoxError

SHARES = {"fit": 0.4, "tune": 0.2, "test": 0.4}


def blocks(*names):
    return [name for name in names for _ in range(40)]


def roles_by_value(dataset, values):
    return {value: set(dataset.splits[np.array(values) == value]) for value in values}


@settings(max_examples=40)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=120), st.integers(0, 99))
def test_every_stratum_gets_its_shares_to_within_one_row(strata, seed):
    strata = np.array(strata)
    dealt = deal(strata, SHARES, seed)
    for stratum in set(strata):
        for name, share in SHARES.items():
            assert abs((dealt[strata == stratum] == name).sum() - share * (strata == stratum).sum()) <= 1


def test_the_seed_decides_and_tiny_strata_favour_no_split():
    strata = np.arange(3_000)
    dealt = deal(strata, SHARES, 0)
    assert (dealt == deal(strata, SHARES, 0)).all()
    assert (dealt != deal(strata, SHARES, 1)).any()
    assert pd.Series(dealt).value_counts(normalize=True).to_dict() == pytest.approx(SHARES, abs=0.03)


def test_units_stay_together():
    strata, units = np.arange(300) % 2, np.arange(300) // 3
    assert pd.Series(deal(strata, SHARES, 0, units)).groupby(units).nunique().max() == 1
    assert pd.Series(deal(strata, SHARES, 0)).groupby(units).nunique().max() > 1


def test_made_splits_are_stratified_and_have_train_only_if_needed(scored):
    dataset = scored(id=range(200))
    counts = pd.crosstab([dataset.labels, dataset.attributes["g"]], dataset.splits)
    assert counts[["fit", "tune", "test"]].to_numpy().tolist() == [[20, 10, 20]] * 4
    assert not dataset.has_named_test
    headed = scored(id=range(200), needs_train=True)
    assert 0 < len(headed.rows("train")) == 200 - len(headed.rows("held-out"))


def test_two_columns_deal_as_the_same_two_joined(scored):
    first, second = np.random.default_rng(0).choice(["a", "b", "c"], (2, 100))
    apart = scored({"groups": ("g", "h")}, g=first, h=second)
    assert (apart.splits == scored(g=np.char.add(second, first)).splits).all()


@pytest.mark.parametrize(
    ("needs_train", "expected"),
    [
        (False, {"train": {"train"}, "fit": {"fit"}, "tune": {"tune"}, "test": {"test"}}),
        (False, {"Train": {"train"}, "val": {"fit", "tune"}, "TEST": {"test"}}),
        (True, {"0": {"train"}, "1": {"fit", "tune"}, "2": {"test"}}),
        (False, {"train": {"fit", "tune"}, "validation": {"test"}}),
        (True, {"train": {"train", "fit", "tune"}, "test": {"test"}}),
        (False, {"val": {"fit", "tune"}, "test": {"test"}}),
    ],
)
def test_a_tables_splits_are_mapped_and_the_mapping_shown(scored, needs_train, expected):
    values = blocks(*expected)
    dataset = scored(split=values, needs_train=needs_train)
    assert roles_by_value(dataset, values) == expected
    assert all(role in dataset.split_mapping[value] for value in expected for role in expected[value])
    assert dataset.has_named_test
    warned = any("will look better" in note for note in dataset.intake.notes)
    assert warned == (expected.get("train") == {"fit", "tune"})


def test_chosen_roles_override(scored):
    values = blocks("A", "B")
    with pytest.raises(DetoxError, match=r"(?s)split 'A'.*split 'B'"):
        scored(split=values)
    dataset = scored({"split_roles": {"a": "fit+tune", "B": "test"}}, split=values)
    assert roles_by_value(dataset, values) == {"A": {"fit", "tune"}, "B": {"test"}}
    assert not scored({"split_column": ""}, split=values).has_named_test
    with pytest.raises(DetoxError, match="not a role"):
        scored({"split_roles": {"A": "exam"}}, split=values)


def test_a_head_is_never_fitted_on_named_fit_rows(scored):
    with pytest.raises(DetoxError, match="Which rows may teach it"):
        scored(split=blocks("fit", "tune", "test"), needs_train=True)


def test_an_empty_split_is_listed(scored):
    assert list(scored(split=["train", "test", "", "test"]).intake.excluded["row"]) == [4]


def test_duplicates_and_identities_are_reported_and_share_a_split(tmp_path, draw, pictured):
    names = draw(*(f"{number}.png" for number in range(12)))
    shutil.copy(tmp_path / "1.png", tmp_path / "copy.png")
    people = [f"p{number}" for number in range(14)]
    people[2] = people[13]
    for seed in range(6):
        dataset = pictured({"seed": seed}, file=[*names, "0.png", "copy.png"], identity=people)
        assert len(set(dataset.splits[[0, 12]])) == len(set(dataset.splits[[1, 13, 2]])) == 1
    assert len(set(dataset.units)) == 11
    for phrase in ("named again on 1 row", "'copy.png' is '1.png'", "identity ('identity')"):
        assert any(phrase in note for note in dataset.intake.notes)


@pytest.mark.parametrize("people", [range(160), [number // 8 * 4 + number % 4 for number in range(160)]])
def test_a_redeal_keeps_train_identities_and_every_cells_counts(scored, people):
    dataset = scored(split=blocks("train", "fit", "tune", "test"), identity=people)
    again = redeal(dataset, 1)
    cells = [dataset.labels, dataset.attributes["g"]]
    assert pd.crosstab(cells, again.splits).equals(pd.crosstab(cells, dataset.splits))
    assert list(again.rows("train")) == list(range(40))
    assert pd.Series(again.splits).groupby(np.array(people)).nunique().max() == 1
    assert (again.splits != dataset.splits).mean() > 0.3
    assert (again.splits == redeal(dataset, 1).splits).all()
    assert again.digest != dataset.digest
