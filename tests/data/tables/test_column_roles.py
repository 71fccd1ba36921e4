"""Splits and repeated pictures are noticed under whatever name a table gives them."""

import numpy as np
import pandas as pd
import pytest

from detox_core import Spec, Study
from tests.questions import asked

N = 1_200
RANDOM = np.random.default_rng(0)
Y, TRAINING = RANDOM.integers(2, size=N), np.arange(N) < 900
RIGHT = TRAINING | (RANDOM.random(N) < 0.6)
TABLE = pd.DataFrame({"y": Y, "sex": RANDOM.choice(["f", "m"], N), "score": np.where(RIGHT == Y, 0.9, 0.1)})


@pytest.fixture
def spec_of(tmp_path):
    def spec(table, **settings):
        table.to_csv(tmp_path / "t.csv", index=False)
        return Spec(data=tmp_path / "t.csv", target="y", groups="sex", scores="score", **settings)

    return spec


@pytest.mark.parametrize("column", ["mode", "dataset_type", "Teil"])
def test_training_rows_cannot_pass_a_model_whatever_their_column_is_called(spec_of, column):
    study = Study(spec_of(TABLE.assign(**{column: np.where(TRAINING, "train", "test")})))
    assert study.audit().accuracy.value == pytest.approx(RIGHT[~TRAINING].mean())
    assert study.check(min_worst=0.8).status == "failed"
    assert Study(spec_of(TABLE.assign(mode=np.where(TRAINING, "train", "bus")))).check(min_worst=0.8)


@pytest.mark.parametrize("column, flags", [("is_train", TRAINING), ("is_valid", ~TRAINING * 1)])
def test_a_flag_of_training_rows_asks(spec_of, column, flags):
    assert f"'{column}'" in asked(spec_of(TABLE.assign(**{column: flags})))["split-role"].choices[-1].label


def test_0_means_training_only_among_0_1_and_2(spec_of):
    roles = {"1": "train", "0": "test"}
    assert Study(spec_of(TABLE.assign(is_train=TRAINING * 1), split_roles=roles)).check(min_worst=0.3)


@pytest.mark.parametrize("column", ["id", "uid", "sample_id"])
def test_rows_with_one_id_count_as_one_picture(spec_of, column):
    def width(table):
        gap = Study(spec_of(table)).audit().mean_cell_accuracy
        return gap.high - gap.low

    once = TABLE.assign(**{column: range(N)})
    assert width(pd.concat([once] * 4)) == pytest.approx(width(once), rel=0.1)
    assert width(pd.concat([TABLE] * 4)) == pytest.approx(width(once) / 2, rel=0.1)


def test_an_id_that_starts_afresh_in_each_split_ties_nothing(spec_of):
    table = TABLE.assign(id=[*range(900), *range(300)], split=np.where(TRAINING, "train", "test"))
    assert Study(spec_of(table)).audit().n == 300


def test_an_index_beside_one_column_is_no_title(tmp_path):
    TABLE[["y", "sex"]].to_csv(tmp_path / "truth.csv")
    TABLE["score"].sample(frac=1, random_state=0).to_csv(tmp_path / "scores.csv")
    spec = Spec(data=tmp_path / "truth.csv", join=[tmp_path / "scores.csv"], target="y", groups="sex")
    study = Study(spec.answered(asked(spec)["join-key"].choices[0]))
    assert (study.audit().n, study.audit().accuracy.value) == (N, pytest.approx(RIGHT.mean()))
