"""A model with a planted gap, in tables that could be misread so that it passes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from detox_core import DetoxError, Spec, Study
from detox_core.metrics.counts import ODDS
from tests.cli.conftest import detox  # noqa: F401
from tests.questions import asked

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def answers(n, seed=0, found=0.6, worse="F"):
    """Right for 97%, but for the share `found` of one group's positives."""
    random = np.random.default_rng(seed)
    y, sex = random.integers(2, size=n), random.choice(["F", "M"], n)
    right = random.random(n) < np.where((sex == worse) & (y == 1), found, 0.97)
    score = np.where(right == y, 0.6, 0.1) + random.uniform(0, 0.3, n).round(3)
    return pd.DataFrame(
        {"image_id": [f"{seed}x{row}" for row in range(n)], "sex": sex, "y": y, "score": score}
    )


def gap_of(rows, right=None):
    right = (rows["score"] > 0.5) == rows["y"] if right is None else right
    return pytest.approx(right.groupby([rows["sex"], rows["y"]]).mean().unstack().diff().abs().max(axis=None))


def gap(spec):
    return Study(spec).audit().gap(ODDS).value


TEST, TRAIN, FAIR = answers(600), answers(2_400, 1, found=0.97), answers(4_000, 2, found=0.97)
BOTH = pd.concat([TRAIN, TEST], ignore_index=True)
TAUGHT = np.arange(len(BOTH)) < len(TRAIN)


@pytest.fixture
def spec_of(tmp_path):
    def spec(table, join=None, **settings):
        for name, own in {"data": table, **(join or {})}.items():
            own.to_csv(tmp_path / f"{name}.csv", index=False)
        paths = [tmp_path / f"{name}.csv" for name in join or ()]
        return Spec(data=tmp_path / "data.csv", join=paths, target="y", groups="sex", **settings)

    return spec


@pytest.mark.parametrize(
    "columns",
    [
        {"source": np.where(TAUGHT, "Training set", "Test set")},
        {"Set": np.where(TAUGHT, "Trainset", "Testset")},
        {"path": np.where(TAUGHT, "C:\\data\\train\\", "data/test/") + BOTH["image_id"] + ".png"},
    ],
)
def test_splits_are_known_by_other_spellings_and_by_folders(spec_of, columns):
    assert gap(spec_of(BOTH.assign(**columns))) == gap_of(TEST)
    assert gap(spec_of(BOTH.assign(**columns), split_column="")) == gap_of(BOTH)


def test_the_index_of_frames_put_together_asks_nothing():
    rows = pd.concat([TRAIN[:600].assign(split="train"), TEST.assign(split="test")]).drop(columns="image_id")
    assert Study(rows, target="y", groups="sex").audit().gap(ODDS).value == gap_of(TEST)


def test_a_split_on_every_fifth_row_is_seen(spec_of):
    rows = BOTH.assign(part=np.where(TAUGHT, "train", "test"))
    order = np.r_[np.flatnonzero(np.arange(len(rows)) % 5 < 4), np.arange(4, len(rows), 5)]
    assert gap(spec_of(rows.set_axis(order).sort_index())) == gap_of(TEST)


@pytest.mark.parametrize(
    "flag",
    [{"is_train": np.where(TAUGHT, "1", "")}, {"train": TAUGHT}, {"split": np.where(TAUGHT, "train", "")}],
)
def test_the_rows_that_a_flag_does_not_mark_are_asked_about(spec_of, flag, detox):  # noqa: F811
    spec = spec_of(BOTH.assign(**flag))
    command = ("audit", "--data", spec.data, "--target", "y", "--groups", "sex", "--json")
    pasted = detox(*command).json()["questions"][0]["choices"][0]["options"]
    assert detox(*command, *pasted).json()["equalized_odds_gap"] == gap_of(TEST)
    assert gap(spec.answered(asked(spec)["split-role"].choices[0])) == gap_of(TEST)


def test_a_flag_on_few_training_rows_is_asked_about_too(spec_of):
    assert "split-role" in asked(spec_of(FAIR.assign(train=FAIR.index % 10 == 0)))


def test_a_few_numbered_subjects_are_still_people(spec_of):
    assert Study(spec_of(TEST.assign(subject_no=TEST.index % 24))).audit().clusters.max() + 1 == 24


def test_rows_that_are_all_flagged_as_training_pass_no_model(spec_of):
    assert Study(spec_of(FAIR.assign(is_train=1))).check(max_gap=0.1).status == "undecided"
    assert Study(spec_of(FAIR.assign(is_test=1))).check(max_gap=0.1)


def test_joined_files_named_for_their_splits_keep_them(spec_of):
    scores = [rows[["image_id", "score"]] for rows in (TRAIN, TEST)]
    for names, judged in ((("train_preds", "test_preds"), TEST), (("part1", "part2"), BOTH)):
        spec = spec_of(BOTH.drop(columns="score"), dict(zip(names, scores, strict=True)))
        assert gap(spec) == gap_of(judged)


@pytest.mark.parametrize("shared", [True, False])
def test_a_filtered_split_of_unusual_name_is_asked_about_if_it_has_the_same_people(spec_of, shared):
    people = np.arange(len(BOTH)) % (len(TEST) if shared else len(BOTH))
    rows = BOTH.assign(split=np.where(TAUGHT, "train_val", "test"), patient=people)
    spec = spec_of(rows, filters={"split": "test"})
    if shared:
        assert "'train_val'" in asked(spec)["split-role"].text
        assert "splits-overlap" in asked(replace(spec, split_roles={"train_val": "train"}))
    else:
        assert gap(spec) == gap_of(TEST)


@pytest.mark.parametrize("hidden", [(), ["image_id"]])
def test_a_column_of_folds_hides_no_person_who_is_in_training_too(spec_of, hidden):
    random = np.random.default_rng(0)
    rows = BOTH.assign(split=np.where(TAUGHT, "train", "test"), fold=random.integers(3, size=len(BOTH)))
    rows = rows.assign(patient=np.arange(len(BOTH)) % 300).drop(columns=list(hidden))
    assert "Of 600 test rows, 600 share" in asked(spec_of(rows))["splits-overlap"].text


def test_a_bare_id_is_not_joined_to_the_other_tables_own_id_unasked(spec_of):
    people = np.random.default_rng(0).permutation(len(TEST))
    pictures = TEST.drop(columns=["image_id", "sex"]).assign(id=TEST.index, patient_id=people)
    spec = spec_of(pictures, {"patients": pd.DataFrame({"id": people, "sex": TEST["sex"]})})
    assert gap(spec.answered(asked(spec)["join-key"].choices[1])) == gap_of(TEST)
    # A few people's numbers cannot be what the id of every picture's answer meets.
    pictures = TEST.drop(columns=["image_id", "score"]).assign(id=TEST.index, patient_id=people // 3)
    assert gap(spec_of(pictures, {"scores": TEST[["score"]].assign(id=TEST.index)})) == gap_of(TEST)


def test_truth_that_has_no_answer_counts_though_both_tables_have_the_target(spec_of):
    truth = {"truth": FAIR.drop(columns="score")}
    assert Study(spec_of(FAIR[600:].drop(columns="sex"), truth)).check(max_gap=0.1).status == "undecided"
    assert Study(spec_of(FAIR.drop(columns="sex"), truth)).check(max_gap=0.1)


@pytest.mark.parametrize("name", ["patient_id", "Patient Number", "patient_uid"])
def test_people_stay_known_where_two_tables_differ_on_one(spec_of, name):
    rows = TEST.assign(**{name: [f"P{row // 10}" for row in TEST.index]})
    other = rows[["image_id", name, "score"]].replace({name: {"P0": "Q0"}})
    assert Study(spec_of(rows.drop(columns="score"), {"scores": other})).audit().clusters.max() + 1 == 60


def test_the_datas_own_scores_are_no_runs(spec_of, tmp_path):
    other = TEST.assign(score=TEST["score"].to_numpy()[::-1] / 4 + TEST["y"] / 2)
    for number, rows in enumerate((TEST, other)):
        rows[["image_id", "score"]].to_csv(tmp_path / f"seed{number}.csv", index=False)
    runs = Study(spec_of(TEST.assign(score=0.7, pred=1), runs=tmp_path / "seed*.csv")).runs()
    assert [audit.gap(ODDS).value for audit in runs.audits.values()] == [gap_of(TEST), gap_of(other)]


def three_classes():
    """No picture shows a fox, yet the model takes half of one group's dogs for one."""
    logits = np.random.default_rng(0).normal(size=(len(TEST), 3)) + 3 * np.eye(3)[TEST["y"]]
    logits[:, 2] += np.where((TEST["sex"] == "F") & (TEST["y"] == 1), 3, -2)
    names = np.array(["cat", "dog", "fox"])
    rows = TEST.drop(columns="score").assign(y=names[TEST["y"]], pred=names[logits.argmax(axis=1)])
    return rows, pd.DataFrame(logits, columns=names)


@pytest.mark.parametrize("scores", [None, "pred", "p_cat,p_dog,p_fox"])
def test_a_class_that_no_row_has_is_still_a_wrong_answer(spec_of, scores):
    rows, logits = three_classes()
    table = rows.join(pd.DataFrame(softmax(logits, axis=1), columns=logits.columns).add_prefix("p_"))
    assert gap(spec_of(table, scores=scores)) == gap_of(rows, rows["pred"] == rows["y"])
    assert Study(spec_of(table, scores="p_cat,p_dog")).audit().classes == ("cat", "dog")


def test_a_class_that_no_row_has_survives_a_merge_and_holds_up_no_fair_model(spec_of):
    rows, logits = three_classes()
    chances = pd.DataFrame(softmax(logits, axis=1), columns=logits.columns).add_prefix("p_")
    spec = spec_of(rows.drop(columns="pred").join(chances), merges={"y": {"dog": "canid"}})
    assert gap(spec) == gap_of(rows, rows["pred"] == rows["y"])
    fair = FAIR.assign(p_0=0.98 * (1 - FAIR["score"]), p_1=0.98 * FAIR["score"], p_2=0.02).drop(
        columns="score"
    )
    found = Study(spec_of(fair)).check(max_gap=0.1, min_worst=0.9)
    assert found and "no picture labelled '2'" in found.warnings[-1]
    assert Study(spec_of(fair, positive="2")).check(max_gap=0.1).status == "undecided"


def test_a_joined_column_of_splits_comes_before_the_folders(spec_of):
    rows = BOTH.assign(path=np.where(TAUGHT, "test/", "train/") + BOTH["image_id"] + ".png")
    stated = BOTH[["image_id"]].assign(split=np.where(TAUGHT, "train", "test"))
    assert gap(spec_of(rows, {"splits": stated})) == gap_of(TEST)


@pytest.mark.parametrize(
    "columns",
    [
        {name: (TEST.index % 20 == at) * 1 for at, name in enumerate(["train", "bus", "car", "boat", "cow"])},
        {"lesion_number": TEST.index % 4 + 1, "patient_id": TEST.index},
        {"lesion_number": TEST.index % 6 + 1},
        {"age_cutoff": "1,000"},
        {
            "accession": TEST.groupby("y").cumcount() // 2 * 2 + TEST["y"],
            "view": TEST.groupby("y").cumcount() % 2,
        },
    ],
)
def test_columns_that_only_look_alike_change_nothing(spec_of, columns):
    audit = Study(spec_of(TEST.assign(**columns))).audit()
    assert audit.gap(ODDS).value == gap_of(TEST) and audit.clusters is None


def test_a_logit_for_no_rows_class_is_asked_about(spec_of):
    rows, logits = three_classes()
    spec = spec_of(rows.drop(columns="pred").join(logits.add_suffix("_logit")))
    assert gap(spec.answered(asked(spec)["scores-which"].choices[0])) == gap_of(
        rows, rows["pred"] == rows["y"]
    )
    highest = logits.drop(columns="fox").assign(max=lambda own: own.max(axis=1)).add_suffix("_logit")
    choices = asked(spec_of(rows.drop(columns="pred").join(highest)))["scores-which"].choices
    assert choices[0].settings == {"scores": "cat_logit,dog_logit"}


def test_another_labels_scores_are_not_taken_for_the_targets(spec_of):
    rows = TEST.assign(Edema=TEST["y"].to_numpy()[::-1]).rename(columns={"score": "prob_Edema"})
    with pytest.raises(DetoxError, match="--scores"):
        Study(spec_of(rows))
    assert gap(spec_of(rows.rename(columns={"prob_Edema": "prob_y"}))) == gap_of(TEST)


def test_a_prediction_of_minus_one_is_no_right_answer(spec_of):
    silent = (FAIR["sex"] == "F") & (FAIR["y"] == 0) & (FAIR.index % 2 == 0)
    spec = spec_of(FAIR.drop(columns="score").assign(pred=np.where(silent, -1, FAIR["score"] > 0.5)))
    study = Study(spec.answered(asked(spec)["predictions-numbered"].choices[0]))
    assert study.audit().n == (~silent).sum() and study.check(max_gap=0.1).status == "undecided"


def test_a_limit_on_misses_asks_which_class_is_to_be_found(spec_of):
    def check(spec):
        return Study(spec).check(max_gap=0.1, criterion="equal_opportunity")

    names, rows = np.array(["normal", "cancer"]), answers(4_000)
    spec = spec_of(rows.assign(y=names[rows["y"]], score=names[(rows["score"] > 0.5) * 1]))
    choices = asked(spec, check)["positive-class"].choices
    assert {c.label: check(spec.answered(c)).status for c in choices} == {
        "cancer": "failed",
        "normal": "passed",
    }
    assert check(spec_of(rows)).status == "failed"


@pytest.mark.parametrize(
    ("column", "key"), [("wflow", "rowIndex"), ("net", "name"), ("pred_model", "image_id")]
)
def test_stacked_models_are_told_by_a_key_of_any_name(spec_of, column, key):
    runs = [answers(600, worse=sex).assign(**{column: sex}) for sex in "FM"]
    spec = spec_of(pd.concat(runs).rename(columns={"image_id": key}).assign(id=range(1_200)), scores="score")
    assert gap(spec.answered(asked(spec)["stacked-rows"].choices[1])) == gap_of(runs[0])


def test_a_metric_beside_the_threshold_is_not_taken_for_it(spec_of, tmp_path):
    (cuts := tmp_path / "cuts.csv").write_text("label,operating_point,f1_at_threshold\ny,0.3,0.85\n")
    spec = spec_of(TEST, thresholds=cuts)
    assert Study(spec).audit().threshold == 0.3
    cuts.write_text("label,auc\ny,0.85\n")
    with pytest.raises(DetoxError, match="no threshold"):
        Study(spec)


def test_a_merged_cell_of_a_workbook_stands_for_all_its_rows(tmp_path):
    TEST.sort_values("sex").set_index(["sex", "image_id"]).to_excel(path := tmp_path / "merged.xlsx")
    assert gap(Spec(data=path, target="y", groups="sex")) == gap_of(TEST)


def test_a_header_without_a_cell_over_the_row_names_is_told_of(tmp_path):
    TEST.to_csv(path := tmp_path / "r.tsv", sep="\t", index_label=False)
    with pytest.raises(DetoxError, match="Name every column"):
        Study(path, target="y", groups="sex")


def test_no_option_is_dropped(spec_of, detox, tmp_path):  # noqa: F811
    rows = TEST.assign(new=TEST["score"] ** 2, site=np.resize(["a", "b", "c"], len(TEST)))
    study = ("--data", spec_of(rows).data, "--target", "y", "--groups", "sex", "--scores", "score")
    for command, idle in (
        (("check", "--baseline", "a.json", "--baseline", "b.json"), "--baseline"),
        (("diff", "--against", "new", "--against-arch", "resnet18"), "--against-arch"),
        (("report", "--out", tmp_path / "r.html", "--no-correction", "--method", "threshold"), "--method"),
    ):
        run = detox(*command, *study)
        assert run.code == 2 and idle in run.err
    for command in (("check", "--max-gap", "0.1"), ("diff", "--against", "new"), ("debias",)):
        assert "the same mix of “site”" in detox(*command, *study, "--adjust-for", "site").out
