"""Scores on other scales: in a study, and given to a saved rule."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import detox_core
from detox_core import DetoxError, Spec, Study


@pytest.fixture
def rewritten(table):
    rows = pd.read_csv(table)

    def write(change, name="score", suffix="csv"):
        changed = rows.drop(columns="score").assign(**{name: rows["score"].map(change)})
        path = table.with_name(f"{len(list(table.parent.iterdir()))}.{suffix}")
        if suffix == "jsonl":
            changed.to_json(path, orient="records", lines=True)
        else:
            getattr(changed, f"to_{suffix}")(path, index=False)
        return path

    return write


def study_of(path, column="score", **more):
    return Study(Spec(data=path, target="ill", positive="yes", groups="region", scores=column, **more))


def pair(p):
    return [1 - p, p]


@pytest.mark.parametrize(
    ("change", "name", "suffix"),
    [
        (logit, "score", "csv"),
        (lambda p: -logit(p), "logit_no", "csv"),
        (lambda p: 1 - p, "prob_no", "csv"),
        (np.log, "log_prob", "csv"),
        (lambda p: np.log(1 - p), "logProb_no", "csv"),
        (pair, "probs", "csv"),
        (pair, "probs", "parquet"),
        (pair, "probs", "jsonl"),
        (lambda p: str(np.log(pair(p))), "output", "csv"),
        (lambda p: f"tensor([[{1 - p:.4f}, {p:.4f}]], device='cuda:0')", "output", "csv"),
        (lambda p: f"tensor({p}, grad_fn=<SigmoidBackward0>)", "score", "csv"),
        (lambda p: [p], "score", "csv"),
    ],
)
def test_each_way_of_writing_a_score_gives_the_same_answers(change, name, suffix, rewritten, table, tmp_path):
    plain, study = study_of(table), study_of(path := rewritten(change, name, suffix), name)
    assert (study.audit().counts == plain.audit().counts).all()
    assert ("[1]' as 'yes'" in " ".join(study.dataset.intake.notes)) == (name in ("probs", "output"))
    saved, expected = (
        detox_core.load(one.debias("group-thresholds").save(tmp_path / place))
        for one, place in ((study, "rule"), (plain, "plain"))
    )
    assert saved.predict(path).table["prediction"].equals(expected.predict(table).table["prediction"])


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        (np.log, "Log-probabilities: above -0.693"),
        (lambda p: [p, p, p], "lists of 3 numbers"),
        (lambda p: [p, p], "not one model's"),
        (lambda p: pair(p) if p > 0.5 else [p], "differ in length"),
    ],
)
def test_what_cannot_be_read_is_refused_with_a_remedy(change, remedy, rewritten):
    with pytest.raises(DetoxError, match=remedy):
        study_of(rewritten(change))


SCALES = {
    "probabilities": (float, {}),
    "logits": (logit, {}),
    "percentages": (lambda p: 100 * p, {"threshold": 50}),
}


@pytest.mark.parametrize("fitted", SCALES)
def test_a_rule_refuses_scores_on_another_scale(fitted, rewritten, tmp_path):
    change, options = SCALES[fitted]
    rule = detox_core.load(study_of(rewritten(change), **options).debias().save(tmp_path / "rule"))
    assert set(rule.predict(rewritten(change)).table["prediction"]) == {"no", "yes"}
    for other in ({"probabilities", "percentages", "logits"} if fitted == "probabilities" else {
        "probabilities", "percentages"
    }) - {fitted}:  # fmt: skip
        with pytest.raises(DetoxError, match="The rule was fitted on"):
            rule.predict(rewritten(SCALES[other][0]))


def test_a_rule_on_logits_says_how_it_reads_a_few_rows(rewritten, tmp_path):
    rule = detox_core.load(study_of(rewritten(logit)).debias().save(tmp_path / "rule"))
    (tmp_path / "one.csv").write_text("region,score\nnorth,0.9\n")
    assert "'score' is read as logits" in " ".join(rule.predict(tmp_path / "one.csv").notes())
