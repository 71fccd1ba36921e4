"""What callers of `Study` receive."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest

import detox_core
from detox_core import DetoxError, Notice, Spec, Study
from detox_core.evaluation.words.glossary import GLOSSARY
from detox_core.metrics.counts import CRITERIA
from detox_core.present.tables import groups_table
from pages.widgets.text import plain
from tests.builders import planted_study


@pytest.fixture
def scores(tmp_path):
    random = np.random.default_rng(0)
    ill, north = random.random((2, 600)) < 0.5
    score = 1 / (1 + np.exp(1.5 - 2 * ill - north + random.normal(size=600)))
    table = {"ill": np.where(ill, "yes", "no"), "region": np.where(north, "north", "south"), "score": score}
    pd.DataFrame(table).to_csv(tmp_path / "labels.csv", index=False)
    return Study(Spec(data=tmp_path / "labels.csv", target="ill", groups="region", scores="score"))


def test_a_dropped_study_is_freed_with_its_results():
    study = planted_study()
    result, gone = study.debias("leace"), weakref.ref(study)
    del study
    gc.collect()
    assert result.after.n == len(gone().rows("test"))
    del result
    gc.collect()
    assert gone() is None


def test_one_column_can_be_named_by_a_string():
    result = planted_study().debias()
    assert (
        result.change(by="tint").to_dict()
        == result.change(by=["tint"]).to_dict()
        != result.change().to_dict()
    )


def test_scores_get_a_rule_by_default(scores):
    assert scores.debias().settings() == scores.debias("group-thresholds").settings()


def test_an_opened_study_keeps_its_correction(scores, tmp_path):
    result = scores.debias("threshold", strength=0.5, criterion="equal_opportunity")
    again = Study.open(scores.save(tmp_path / "first.json", result))
    assert again.debias().to_dict() == result.to_dict()
    assert again.debias(strength=0).strength == 0 and again.debias("threshold").strength == 1
    assert Study.open(again.save(tmp_path / "second.json")).debias().settings() == result.settings()


def test_equal_specs_hash_alike():
    bins = {"age": (30.0,), "size": (2.0,)}
    assert len({Spec(bins=bins), Spec(bins=dict(reversed(bins.items()))), Spec(), Spec(seed=1)}) == 3


def test_the_types_that_callers_receive_are_exported(scores, tmp_path):
    comparison = scores.compare(["group-thresholds"])
    result = comparison.entries[1].result
    loaded = detox_core.load(result.save(tmp_path / "rule"))
    gaps = result.after.gap("accuracy"), result.after.chance("accuracy")
    received = [comparison, comparison.recommended, result, result.change(), result.after, *gaps, loaded]
    received += [loaded.predict(scores.spec.data), scores.dataset, scores.dataset.intake]
    assert all(getattr(detox_core, type(value).__name__) is type(value) for value in received)


def test_a_remedy_names_a_flag_in_the_terminal_and_a_field_on_a_page():
    error = DetoxError("The column '{arch} --arch' is odd.", "Set {image_size} to {size}.", size="{64}")
    assert str(error) == "The column '{arch} --arch' is odd. Set --image-size to {64}."
    assert plain(error) == plain("The column '{arch} --arch' is odd. Set “Image size” to {64}.")
    copied = pickle.loads(pickle.dumps(Notice("odd", "It is {odd}.", "Try {seed} {n}.", n=2)))
    assert (copied.code, copied) == ("odd", "It is {odd}. Try --seed 2.")


def test_the_terminal_and_a_page_show_one_table(scores):
    table = groups_table(audit := scores.audit())
    found = audit.group_table()["true_positive_rate"]
    assert table.frame()["Found (sensitivity), %"].tolist() == pytest.approx(100 * found, abs=0.05)
    assert all(
        f"{rate:.3f} [" in line for rate, line in zip(found, table.text().splitlines()[1:], strict=True)
    )


def test_no_two_quantities_share_a_name():
    titles = [about.title for about in (*GLOSSARY.values(), *CRITERIA.values())]
    assert len(set(titles)) == len(titles)
