"""Scores that could be read in several ways give a question or a refusal, and never a figure."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from detox_core import DetoxError, Spec, Study, load
from detox_core.data.scores.selection import read_chosen
from tests.questions import asked

N = 600
RANDOM = np.random.default_rng(0)
Y, G = RANDOM.integers(2, size=N), RANDOM.choice(["a", "b"], N)
P = expit(2.2 * (2 * Y - 1) + 2 * RANDOM.normal(size=N))
OTHER = expit(2 * Y - 1 + 2 * RANDOM.normal(size=N))
RIGHT = np.mean((P > 0.5) == Y)
NAMES = np.array(["bcc", "df", "mel", "nv", "scc", "vasc"])
Y6 = RANDOM.integers(6, size=N)
P6 = softmax(4 * np.eye(6)[Y6] + RANDOM.normal(size=(N, 6)), axis=1)
RIGHT6 = np.mean(P6.argmax(1) == Y6)


@pytest.fixture
def table(write):
    def spec(settings=None, **columns):
        return Spec(data=write(**{"y": Y, "g": G} | columns), target="y", groups="g", **settings or {})

    return spec


def accuracy(spec):
    return Study(spec).audit().accuracy.value


def followed(spec, code):
    """The accuracy that each choice of the one question gives."""
    questions = asked(spec)
    assert list(questions) == [code]
    return [accuracy(spec.answered(choice)) for choice in questions[code].choices]


def lists(rows):
    return [str(row.round(6).tolist()) for row in rows]


@pytest.mark.parametrize(
    "names", [("score_old", "score_new"), ("score", "new_score"), ("score_0", "score_1"), ("prob", "logit_b")]
)
def test_two_models_columns(table, names):
    second = np.log(OTHER / (1 - OTHER)) if "logit" in names[1] else OTHER
    found = followed(table(**{names[0]: P, names[1]: second}), "scores-which")
    assert sorted(found) == pytest.approx([np.mean((OTHER > 0.5) == Y), RIGHT])


def test_a_weight_beside_predictions(table):
    spec = table(score_weight=np.arange(N) % 2, pred=(P > 0.5) * 1)
    assert max(followed(spec, "scores-which")) == pytest.approx(RIGHT)


def test_forms_of_one_models_answers_ask_nothing(table):
    spec = table(
        pred=(P > 0.5) * 1, prob=P.round(3), logit=np.log(P / (1 - P)), confidence=np.maximum(P, 1 - P)
    )
    assert (Study(spec).spec.scores, accuracy(spec)) == ("prob", pytest.approx(RIGHT, abs=0.002))


def test_predictions_made_at_another_threshold(table):
    spec, at_cut = table(pred=(P > 0.2) * 1, score=P), np.mean((P > 0.2) == Y)
    assert followed(spec, "scores-which") == pytest.approx([at_cut, RIGHT, at_cut])
    assert accuracy(table({"threshold": 0.2}, pred=(P > 0.2) * 1, score=P)) == pytest.approx(at_cut)


@pytest.mark.parametrize(
    ("name", "settings"), [("confidence", {}), ("score", {}), ("confidence", {"threshold": 0.8})]
)
def test_a_lone_confidence_is_refused(table, name, settings):
    with pytest.raises(DetoxError, match="the predictions are missing"):
        Study(table(settings, **{name: np.maximum(P, 1 - P)}))
    assert accuracy(table(**{name: P})) == pytest.approx(RIGHT)


def test_scores_by_rank_are_never_read_as_classes(table):
    order, ranked = np.argsort(-P6, axis=1), -np.sort(-P6, axis=1)
    with pytest.raises(DetoxError, match="sorted in every row"):
        Study(table(y=NAMES[Y6], scores=lists(ranked)))
    said, top = (P > 0.5) * 1, np.maximum(P, 1 - P)
    spec = table(index_0=said, index_1=1 - said, prob_0=top, prob_1=1 - top)
    assert followed(spec, "scores-or-confidence")[0] == pytest.approx(RIGHT)
    columns = {
        f"{kind}_{at}": part[:, at] for kind, part in (("index", order), ("prob", ranked)) for at in range(6)
    }
    choice = asked(spec := table(y=Y6, **columns))["scores-or-confidence"].choices[0]
    assert accuracy(spec.answered(choice)) == pytest.approx(RIGHT6)


def test_lists_take_the_order_that_predictions_confirm(table, tmp_path):
    sexes = np.array(["Female", "Male"])
    columns = {"y": sexes[Y], "gender_scores_fair": lists(np.column_stack([P, 1 - P]))}
    named = {"scores": "gender_scores_fair"}
    study = Study(spec := table(named, gender=sexes[(P > 0.5) * 1], **columns))
    assert (study.audit().accuracy.value, study.spec.outputs) == (pytest.approx(RIGHT), (1, 0))
    study.debias("group-thresholds", strength=0).save(tmp_path / "rule")
    assert np.mean(
        load(tmp_path / "rule").predict(spec.data).table["prediction"] == sexes[Y]
    ) == pytest.approx(RIGHT)
    assert followed(table(named, **columns), "scores-order") == pytest.approx([RIGHT, 1 - RIGHT])
    assert accuracy(table(named | {"outputs": (1, 0)}, **columns)) == pytest.approx(RIGHT)
    assert accuracy(table(named | {"outputs": (0, 1)}, **columns)) == pytest.approx(1 - RIGHT)


@pytest.mark.parametrize("pattern", ["prob_{name}", "prob_{at}"])
@pytest.mark.parametrize("order", [[0, 1, 3, 2, 4, 5], [1, 2, 0, 3, 4, 5]])
def test_columns_with_classes_exchanged(table, pattern, order):
    def columns(order):
        return {pattern.format(name=name, at=at): P6[:, order[at]] for at, name in enumerate(NAMES)}

    exchanged, as_read = followed(table(y=NAMES[Y6], **columns(order)), "scores-order")
    assert exchanged == pytest.approx(RIGHT6) and as_read < 0.7
    assert accuracy(table(y=NAMES[Y6], **columns(range(6)))) == pytest.approx(RIGHT6)


@pytest.mark.parametrize(
    ("labels", "said", "code"),
    [
        (Y6 + 1, P6.argmax(1), "predictions-numbered"),
        (Y6, P6.argmax(1) + 1, "predictions-numbered"),
        (NAMES[Y6], P6.argmax(1), "predictions-numbered"),
        (NAMES[Y6], NAMES[[0, 1, 3, 2, 4, 5]][P6.argmax(1)], "predictions-order"),
        (Y + 1, (P > 0.5) * 1, "predictions-order"),
        (Y, (P < 0.5) * 1, "predictions-order"),
    ],
)
def test_predictions_that_count_otherwise(table, labels, said, code):
    spec = table(y=labels, pred=said)
    right = RIGHT if len(set(labels)) == 2 else RIGHT6
    assert accuracy(spec.answered(asked(spec)[code].choices[0])) == pytest.approx(right)


@pytest.mark.parametrize(
    ("score", "settings"), [(1 - P, {}), (np.log(1 / P - 1), {}), (100 - 100 * P, {"threshold": 50})]
)
def test_a_score_that_speaks_for_the_other_class(table, tmp_path, score, settings):
    spec = table(settings, score=score)
    assert followed(spec, "scores-direction") == pytest.approx([RIGHT, 1 - RIGHT])
    study = Study(spec.answered(asked(spec)["scores-direction"].choices[0]))
    study.debias("group-thresholds", strength=0).save(tmp_path / "rule")
    said = load(tmp_path / "rule").predict(spec.data).table["prediction"]
    assert np.mean(said == Y.astype(str)) == pytest.approx(RIGHT)


def test_one_score_among_many_classes(table):
    question = asked(table(y=NAMES[Y6], score=P6[:, 2]))["scores-class"]
    assert question.choices[0].settings == {"positive": "mel"}


def test_a_scale_with_no_known_threshold(table):
    assert followed(table(score=100 * P), "threshold-unknown")[0] == pytest.approx(RIGHT)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"outputs": (1, 0)}, "no outputs to order"),
        ({"outputs": (0, 0), "scores": "score,rest"}, "each place once"),
        ({"read_as": {"score": "classes"}}, "cannot be read as"),
        ({"read_as": {"g": "colours"}}, "cannot be read as"),
        ({"read_as": {"g": "labels"}}, "cannot be read as"),
        ({"read_as": {"g": "amounts"}}, "no numbers"),
        ({"read_as": {"y": "labels"}}, "no cell"),
        ({"read_as": {"absent": "codes"}}, "no column"),
        ({"unknown": {"g": "c"}}, "no value 'c'"),
        ({"runs": "g"}, "cannot tell the runs apart"),
        ({"runs": "absent.csv"}, "no file"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(table, settings, cause):
    with pytest.raises(DetoxError, match=cause):
        Study(table(settings, score=P, rest=1 - P))


def test_all_is_asked_at_once(table):
    spec = table(g=[*range(1, 41)], score=1 - P)
    assert set(asked(spec)) == {"amounts-or-codes", "scores-direction"}


def false_questions(repeats):
    """By form, how many sound but weak models' answers are questioned or refused, and how many were tried."""
    random, found = np.random.default_rng(1), {}
    settings = itertools.product((2, 3, 7), (60, 300, 2000), (0.0, 0.2, 0.5), (1, 4), range(repeats))
    for size, n, strength, skew, _ in settings:
        prior = (shares := np.geomspace(skew, 1, size)) / shares.sum()
        labels, classes = (
            random.choice(size, n, p=prior),
            tuple(NAMES[:size]) if size < 7 else tuple("abcdefg"),
        )
        chances = softmax(
            strength * np.eye(size)[labels] + random.normal(size=(n, size)) + np.log(prior), axis=1
        )
        forms = {
            "one score": {"score": chances[:, 1]},
            "predictions": {"pred": np.take(classes, chances.argmax(1))},
            "columns": {f"prob_{name}": chances[:, at] for at, name in enumerate(classes)},
            "lists": {"scores": lists(chances)},
        }
        for form, columns in forms.items():
            cells = pd.DataFrame({"y": np.take(classes, labels)} | columns).astype(str)
            spec = Spec(target="y", positive=classes[1], scores=",".join(columns))
            try:
                read_chosen(cells, spec, classes, 1, labels)
                found.setdefault(form, []).append(False)
            except DetoxError:
                found.setdefault(form, []).append(True)
    return {form: (sum(own), len(own)) for form, own in found.items()}


@pytest.mark.slow
def test_weak_models_are_seldom_questioned():
    found = false_questions(5)
    print(found)
    assert all(count <= 0.01 * tried for count, tried in found.values()), found
