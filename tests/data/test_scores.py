import pytest
from scipy.special import softmax

from detox_core.errors import DetoxError


def predicted(dataset):
    return [dataset.classes[place] for place in dataset.logits.argmax(1)]


@pytest.mark.parametrize(("positive", "other"), [("yes", "no"), ("no", "yes")])
def test_a_score_is_the_probability_of_the_positive_class(scored, positive, other):
    dataset = scored({"positive": positive}, score=[0, 0.5, 0.51, 1])
    assert softmax(dataset.logits, 1)[:, dataset.positive] == pytest.approx([0, 0.5, 0.51, 1])
    assert not dataset.logits[:, 1 - dataset.positive].any()
    assert predicted(dataset) == [other, other, positive, positive]
    assert not dataset.hard_predictions


def test_logits_and_marked_percentages(scored):
    dataset = scored(score=[-2.5, 3.1, 0.2, -0.1])
    assert list(dataset.logits[:, 1]) == [-2.5, 3.1, 0.2, -0.1]
    assert any("logits" in note for note in dataset.intake.notes)
    assert predicted(scored(score=["40%", "60 %", "0.9%", "100%"])) == ["no", "yes", "no", "yes"]


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        ([12, 88.5, 40, 61], "Percentages"),
        ([300, 850, 420, 610], "Another scale"),
        ([-0.1, -2.3, -0.7, -4], "Another scale"),
        ([-0.01, *(n / 20 for n in range(20))], "Another scale"),
        ([0.1, 0.9, 0.4, -1], "missing score"),
        (["yes", "no", "maybe", "no"], "Row 4 .* 'maybe'"),
        ([""], "all probabilities"),
    ],
)
def test_scores_with_no_known_threshold_are_refused(scored, scores, cause):
    with pytest.raises(DetoxError, match=cause):
        scored(score=scores)


@pytest.mark.parametrize("point", [{"threshold": 0.5}, {"sensitivity": 0.9}])
@pytest.mark.parametrize(
    "scores",
    [
        [12, 88.5, 0, 61],
        [-0.5, 0.15, 0.85, 1.5],
        [-0.2, 0.1, 0.9, 1.1],
        [-0.4, 3, 7.5, 9],
        [1, 2, 3, 4, 5, 0],
    ],
)
def test_any_scale_asks_for_a_threshold_and_then_stays_as_it_is(scored, scores, point):
    with pytest.raises(DetoxError, match="above which score"):
        scored(score=scores)
    dataset = scored(point, score=scores)
    assert (dataset.score_scale, list(dataset.logits[:, 1])) == ("other", scores)


def test_an_operating_point_does_not_change_a_plain_scale(scored):
    for scores, scale in (([0.1, 0.9], "probability"), ([-0.8, 0.9], "logit"), ([-9.5, 0.4], "logit")):
        with_point, without = scored({"threshold": 0.1}, score=scores), scored(score=scores)
        assert (with_point.score_scale, without.score_scale) == (scale, scale)
        assert with_point.digest == without.digest
    assert scored({"scores": "logit"}, logit=[-0.5, 1.5]).score_scale == "logit"


@pytest.mark.parametrize("scores", [["YES", "no", "No", "yes"], [1, 0, 0, 1], ["1.0", "0.0", "0.0", "1.0"]])
def test_hard_predictions(scored, scores):
    dataset = scored(score=scores)
    assert dataset.hard_predictions
    assert predicted(dataset) == ["yes", "no", "no", "yes"]


def test_predicted_digits_name_classes_whichever_is_positive(scored):
    assert predicted(scored({"positive": "0"}, y=[0, 1], score=[1, 1, 0, 1])) == ["1", "1", "0", "1"]


def test_several_classes(scored):
    animals = ["cat", "dog", "emu", "dog"]
    hard = scored(y=animals, score=animals[::-1])
    assert hard.classes == ("cat", "dog", "emu")
    assert predicted(hard) == animals[::-1]
    soft = scored({"positive": "dog"}, y=animals, score=[0.9, 0.2])
    assert (soft.classes, soft.positive, soft.spec.positive) == (("not dog", "dog"), 1, "dog")
    assert list(soft.labels) == [0, 1, 0, 1]
    assert predicted(soft) == ["dog", "not dog", "dog", "not dog"]


def test_rows_without_a_score_are_listed(scored):
    dataset = scored(score=[0.2, 0.7, "", "NaN"])
    assert list(dataset.intake.excluded["row"]) == [4, 5]
    assert dataset.logits.shape == (2, 2)


def test_a_line_of_totals_does_not_set_the_scale(scored):
    dataset = scored(y=["no", "yes", "yes", ""], score=[0.2, 0.7, 0.6, 1.5])
    assert predicted(dataset) == ["no", "yes", "yes"]
    assert list(dataset.intake.excluded["reason"]) == ["the target is empty"]


def test_no_row_is_lost_for_its_picture(scored, draw):
    dataset = scored(file=[*draw("a.png", "b.png", "c.png"), "gone.png"])
    assert len(dataset) == 4
    assert dataset.pictures.open(0).size == (24, 24)
    with pytest.raises(DetoxError, match="missing"):
        dataset.pictures.open(3)
    assert scored(file=["gone.png"]).pictures is None
