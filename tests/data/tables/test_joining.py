"""Joined tables, against pandas' merge."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from detox_core import DetoxError, Spec, Study, saved
from detox_core.data.sources import open_source
from detox_core.errors import with_code
from detox_core.present.command_line import study_flags
from tests.questions import asked

N = 60
RANDOM = np.random.default_rng(0)
TRUTH = pd.DataFrame(
    {"file": [f"im{n}.png" for n in range(N)], "ill": RANDOM.integers(2, size=N), "pid": np.arange(N) // 2}
)
SCORES = pd.DataFrame({"file": TRUTH["file"], "score": RANDOM.random(N).round(3)}).sample(
    frac=1, random_state=1
)
PEOPLE = pd.DataFrame({"pid": range(N // 2), "sex": RANDOM.choice(["f", "m"], N // 2)})[::-1]
MERGED = TRUTH.merge(SCORES).merge(PEOPLE)


@pytest.fixture
def joined(tmp_path):
    def spec_of(data=TRUTH, *tables, **settings):
        paths = [tmp_path / f"t{number}.csv" for number in range(len(tables) + 1)]
        for path, table in zip(paths, (data, *tables), strict=True):
            table.to_csv(path, index=False)
        task = {"target": "ill", "groups": "sex", "scores": "score"}
        return Spec(data=paths[0], join=paths[1:], **task | settings)

    return spec_of


def counts(spec):
    return Study(spec).audit().counts.tolist()


def expected(table=MERGED):
    found = np.zeros((2, 2, 2), int)
    np.add.at(found, ((table["sex"] == "m") * 1, table["ill"], (table["score"] > 0.5) * 1), 1)
    return found.tolist()


@pytest.mark.parametrize(
    "key",
    [SCORES["file"], "C:\\scans\\" + SCORES["file"], SCORES["file"].str[:-4], SCORES["file"].str.upper()],
)
def test_rows_are_matched_by_key_however_it_is_spelt(joined, key):
    scores = SCORES.assign(file=key).rename(columns={"file": "Image Index"})
    assert counts(joined(TRUTH, scores, PEOPLE.astype({"pid": float}))) == expected()
    assert expected() != expected(MERGED.assign(score=SCORES["score"].to_numpy()))


def test_files_of_another_folder_are_other_files(joined):
    truth, scores = TRUTH.assign(file="train/" + TRUTH["file"]), SCORES.assign(file="test/" + SCORES["file"])
    with pytest.raises(DetoxError, match="No column"):
        open_source(joined(truth, scores))


def test_unmatched_and_repeated_rows_are_accounted_for(joined):
    stranger = pd.DataFrame({"file": ["new.png"], "score": [0.5]})
    study = Study(joined(TRUTH, pd.concat([SCORES[3:], SCORES[-2:], stranger]), PEOPLE))
    assert set(study.dataset.intake.excluded["name"]) == set(SCORES["file"][:3])
    assert study.audit().counts.tolist() == expected(MERGED[MERGED["file"].isin(SCORES["file"][3:])])
    note = with_code(study.dataset.intake.notes, "table-joined")[0]
    assert all(part in note for part in ("57 of 60", "'new.png'", "2 exact repeats"))


def test_a_key_with_two_answers_is_refused(joined):
    with pytest.raises(DetoxError, match=r"different values for the same key.*rows 2 and 62"):
        open_source(joined(TRUTH, pd.concat([SCORES, SCORES[:1].assign(score=0.123)])))


def test_numbers_under_other_names_are_asked_about(joined):
    spec = joined(TRUTH, SCORES, PEOPLE.rename(columns={"pid": "subject"}))
    (choice,) = asked(spec)["join-key"].choices
    assert choice.settings == {"join_on": ("file", "file", "pid=subject")}
    assert counts(spec.answered(choice)) == expected()


def test_two_keys_that_disagree_are_asked_about_and_a_saved_index_is_no_key(joined):
    truth = TRUTH.merge(PEOPLE)
    spec = joined(truth.assign(id=range(N)), SCORES.assign(id=range(N)))
    assert len(asked(spec)["join-key"].choices) == 2
    assert counts(replace(spec, join_on="file")) == expected() != counts(replace(spec, join_on="id"))
    assert counts(joined(truth.assign(index=range(N)), SCORES.assign(index=range(N)))) == expected()


def test_a_column_that_both_tables_have_is_never_taken_from_one_unsaid(joined):
    assert counts(joined(TRUTH, SCORES.merge(TRUTH.astype({"ill": float})), PEOPLE)) == expected()
    with pytest.raises(DetoxError, match=r"ill \(t0.csv\).*ill \(t1.csv\)"):
        Study(joined(TRUTH, SCORES.assign(ill=1), PEOPLE))


def test_parts_of_one_table_are_stacked(joined):
    assert counts(joined(TRUTH, SCORES[:20], PEOPLE, SCORES[20:])) == expected()


def test_stacked_runs_each_get_every_row(joined):
    runs = pd.concat([SCORES.assign(seed="a"), SCORES.assign(seed="b", score=1 - SCORES["score"])[1:]])
    spec = joined(TRUTH, runs, PEOPLE)
    assert open_source(spec).table["seed"].value_counts().to_dict() == {"a": N, "b": N}
    assert counts(replace(spec, filters={"seed": "a"})) == expected()


@pytest.mark.parametrize("settings", [{"join_on": "file"}, {"encoding": "nonesuch"}, {"sheet": "Labels"}])
def test_a_setting_that_cannot_apply_is_refused(joined, settings):
    with pytest.raises(DetoxError):
        Study(joined(MERGED, **settings))


def test_a_saved_study_moves_with_its_tables(joined, tmp_path, tmp_path_factory):
    study = Study(joined(TRUTH, SCORES, PEOPLE))
    study.save(tmp_path / "study.json")
    assert study_flags(study.spec).count("--join") == 2
    assert not study.dataset.changed_on_disk()
    SCORES[1:].to_csv(tmp_path / "t1.csv", index=False)
    assert study.dataset.changed_on_disk()
    SCORES.to_csv(tmp_path / "t1.csv", index=False)
    moved = shutil.move(tmp_path, tmp_path_factory.mktemp("elsewhere") / "study")
    again = Study(saved.read(moved / "study.json").spec)
    assert (again.audit().counts.tolist(), again.changes_since_saved) == (expected(), [])


def test_the_published_nih_files_join_untouched(shared_data):
    nih = shared_data / "nih"
    files = [nih / "True.csv", nih / "results11/preds.csv", nih / "Data_Entry_2017_v2020.csv"]
    table = open_source(Spec(data=files[0], join=files[1:])).table
    bar = pd.read_csv(nih / "results11/Threshold.csv").set_index("label")["bestthr"]["No Finding"]
    ill = table[table["No Finding"] == "0.0"]
    rates = (ill["prob_No Finding"].astype(float) > bar).groupby(ill["Patient Gender"]).mean()
    published = pd.read_csv(nih / "results11/FPRFNR_NF_sex.csv").iloc[0]
    assert rates.tolist() == pytest.approx([published["FPR_F"], published["FPR_M"]], abs=0.001)
