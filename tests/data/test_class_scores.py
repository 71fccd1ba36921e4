import numpy as np
import pytest
from scipy.special import softmax

import detox_core
from detox_core.data.dataset import load_dataset
from detox_core.data.sources import open_source
from detox_core.errors import DetoxError, with_code
from detox_core.spec import Spec

DX = ["bcc", "mel", "nv"]
CHANCES = np.random.default_rng(0).dirichlet([1, 1, 1], 12)


def named(pattern, values=CHANCES, names=DX):
    return {pattern.format(name): list(values[:, at]) for at, name in reversed(list(enumerate(names)))}


def load(write, columns, **spec):

    path = write(**{"y": DX, "g": ["a", "b"], **columns})
    return load_dataset(Spec(data=path, target="y", groups="g", **spec))


@pytest.mark.parametrize(
    ("pattern", "values"),
    [
        ("prob_{}", CHANCES),
        ("P({})", CHANCES * 100),
        ("{} score, net", CHANCES),
        ("{}", CHANCES),
        ("logits.{}", np.log(CHANCES) + 9),
        ("score_{}", np.log(CHANCES)),
    ],
)
@pytest.mark.parametrize("positive", [None, "mel"])
def test_each_column_goes_to_the_class_in_its_name(write, pattern, values, positive):
    dataset = load(write, named(pattern, values), positive=positive)
    assert softmax(dataset.logits, 1) == pytest.approx(CHANCES)
    assert (dataset.classes, list(dataset.attributes)) == (tuple(DX), ["g"])
    assert (dataset.every_class, dataset.spec.positive) == (positive is None, positive)
    assert not with_code(dataset.intake.notes, "positive-guessed")
    assert (
        load(write, named(pattern, values), positive=positive, scores=dataset.spec.scores).digest
        == dataset.digest
    )


def test_the_form_starts_from_every_class(write):
    spec = open_source(str(write(label=DX, sex=["f", "m"], **named("prob_{}")))).suggested
    assert (spec.positive, spec.scores) == (None, "prob_bcc,prob_mel,prob_nv")


def test_numbered_columns_follow_a_stated_order(write):
    dataset = load(write, named("prob_{}", names="012"))
    assert softmax(dataset.logits, 1) == pytest.approx(CHANCES)
    assert "'prob_1' as 'mel'" in with_code(dataset.intake.notes, "scores-in-order")[0]


def test_merged_classes_add_their_probabilities(write):
    dataset = load(write, named("prob_{}"), merges={"y": {"bcc": "malignant", "mel": "malignant"}})
    assert dataset.classes == ("malignant", "nv")
    assert softmax(dataset.logits, 1)[:, 1] == pytest.approx(CHANCES[:, 2])


@pytest.mark.parametrize("names", [("a", "b"), ("score_0", "score_1"), ("prob_yes", "prob_yes_v2")])
def test_two_models_scores_are_refused(scored, names):
    columns = {names[0]: [0.1, 0.8, 0.3, 0.9], names[1]: [0.2, 0.7, 0.1, 0.6]}
    with pytest.raises(DetoxError, match="model"):
        scored({"scores": ",".join(names)}, y=[0, 1] if "0" in names[0] else ["no", "yes"], **columns)


def test_a_column_of_another_class_is_never_taken_for_the_positive_one(write, scored):
    with pytest.raises(DetoxError, match="score of 'bcc'"):
        load(write, named("prob_{}"), scores="prob_bcc", positive="mel")
    with pytest.raises(DetoxError, match="named for 'nv'"):
        load(write, named("prob_{}"), scores="prob_bcc,prob_mel")
    assert load(write, named("prob_{}"), scores="prob_bcc").classes == ("not bcc", "bcc")
    assert load(write, named("prob_{}", names=DX[:2]), positive="bcc").spec.scores == "prob_bcc"
    reversed_ = scored({"scores": "prob_no"}, prob_no=[0.9, 0.2])
    assert softmax(reversed_.logits, 1)[:2, 1] == pytest.approx([0.1, 0.8])


@pytest.mark.parametrize("score", ["confidence", "score"])
@pytest.mark.parametrize("classes", [["no", "yes"], DX])
def test_a_confidence_gives_way_to_the_predictions_beside_it(write, score, classes):
    random = np.random.default_rng(1)
    truth = np.arange(60) % len(classes)
    said = np.where(np.arange(60) < 48, truth, (truth + 1) % len(classes))
    columns = {"y": classes, "predicted_label": np.take(classes, said), score: random.uniform(0.5, 1, 60)}
    dataset = load(write, columns, positive=classes[1])
    assert (dataset.logits.argmax(1) == dataset.labels).mean() == 0.8
    with pytest.raises(DetoxError, match="The predictions in 'predicted_label': 80% right"):
        load(write, columns, positive=classes[1], scores=score)


def test_a_faulty_cell_does_not_leave_a_part_of_the_columns_in_use(write):
    columns = named("prob_{}")
    columns["prob_bcc"][3] = "#VALUE!"
    with pytest.raises(DetoxError, match="Row 5 of column 'prob_bcc'"):
        load(write, columns)


def test_a_saved_rule_reads_new_scores_as_its_study_did(write, tmp_path):
    def saved(**columns):
        study = detox_core.Study(
            Spec(data=write(y=["no", "yes"], g="aabb", **columns), target="y", groups="g")
        )
        study.debias("group-thresholds").save(folder := tmp_path / next(iter(columns)))
        return detox_core.load(folder)

    logits = np.random.default_rng(0).normal(0, 3, 200)
    chances = 1 / (1 + np.exp(-logits))
    one = saved(logit=logits)
    wanted = one.predict(tmp_path / "labels.csv").table["score"]
    both = saved(prob_yes=chances, prob_no=1 - chances).predict(tmp_path / "labels.csv").table["score"]
    assert list(both) == pytest.approx(list(wanted))
    for other in (chances, 100 * chances):
        with pytest.raises(DetoxError, match="fitted on logits"):
            one.predict(write(g="ab", logit=other))
