"""Targets and groups whose cells could mean several things, and ordinary ones that ask nothing."""

import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from detox_core import DetoxError, Spec, Study
from detox_core.data.columns.categories import MISSING
from detox_core.data.dataset import load_dataset
from detox_core.errors import with_code
from tests.questions import asked


@pytest.fixture
def table(write):
    def spec(settings=None, **columns):
        path = write(**{"y": ["no", "yes"], "g": list("aabb"), "score": [0.2, 0.8] * 60} | columns)
        return Spec(**{"data": path, "target": "y", "groups": "g"} | (settings or {}))

    return spec


def followed(spec, code):
    return [load_dataset(spec.answered(choice)) for choice in asked(spec)[code].choices]


def groups(dataset, column="g"):
    return list(dataset.attributes[column].cat.categories)


@pytest.mark.parametrize("both", ["dog; cat", "dog, cat", "dog|cat", "cat+dog"])
def test_a_cell_that_may_hold_two_labels(table, both):
    cells = ["cat", both, "none", "dog" if "+" in both else "none"]
    spec = table({"positive": "cat"}, y=cells, score=[0.9, 0.9, 0.1, 0.1] * 30)
    if "|" in both:  # A bar leaves no doubt.
        assert Study(spec).audit().accuracy.value == 1
        return
    found = followed(spec, "one-label-or-several")
    assert [np.mean(one.logits.argmax(1) == one.labels) for one in found] == [1, 0.75]


def test_blank_cells_among_labels(table):
    spec = table({"positive": "cat"}, y=["cat|dog", "", "cat", "dog"], score=[0.9, 0.1] * 60)
    assert [len(one) for one in followed(spec, "target-uncertain")] == [120, 90]


def test_a_chexpert_target(table):
    spec = table(y=["1.0", "0.0", "-1.0", "", "", ""], score=[0.9, 0.1, 0.6, 0.2, 0.2, 0.2] * 20)
    found = {(len(one), int(one.labels.sum())) for one in followed(spec, "target-uncertain")}
    assert found == {(120, 20), (60, 20), (120, 40), (60, 40), (100, 20), (40, 20)}
    assert len(load_dataset(table(y=[-1, 1]))) == 120


def test_one_answer_serves_every_listed_column(table):
    columns = {
        "Edema": [1, 0, -1, 0],
        "Mass": [1, -1, 0, 1],
        "p_Edema": [0.9, 0.1, 0.5, 0.3],
        "p_Mass": [0.9, 0.2, 0.3, 0.7],
    }
    spec = table({"target": "Edema,Mass"}, **columns, g=list("aaaabbbb"))
    (question,) = asked(spec).values()
    assert list(Study(spec.answered(question.choices[0])).by_label()) == ["Edema", "Mass"]


@pytest.mark.parametrize("names", [["mel", "nv", "unknown"], ["0", "1", "2", "-1"]])
def test_a_class_that_may_mean_no_label(table, names):
    left_out, kept = followed(table({"scores": "pred"}, y=names, pred=names[:2] * 60), "unknown-values")
    assert (len(left_out.classes), len(kept.classes)) == (len(names) - 1, len(names))


@pytest.mark.parametrize("codes", [range(1, 41), range(100, 4100, 100)])
def test_numbers_that_may_be_codes(table, codes):
    apart, binned = followed(table({"groups": "ward"}, ward=codes), "amounts-or-codes")
    assert (len(groups(apart, "ward")), len(groups(binned, "ward")) < 8) == (40, True)
    assert len(groups(load_dataset(table({"groups": "PatientAge"}, PatientAge=codes)), "PatientAge")) < 8
    # Bins of a column that was not in use are no answer.
    assert "amounts-or-codes" in asked(replace(load_dataset(table(ward=codes)).spec, groups="ward"))


@pytest.mark.parametrize(
    "values",
    [
        ["ASIAN", "WHITE", "UNABLE TO OBTAIN"],
        ["f", "m", "Prefer not to say"],
        ["20-29", "30-39", "None"],
        [*range(20, 79), 999],
    ],
)
def test_a_value_that_may_mean_unknown(table, values):
    spec = table({"groups": "age"}, age=values)
    unknown, kept = followed(spec, "unknown-values")
    assert (groups(unknown, "age")[-1], MISSING in groups(kept, "age")) == (MISSING, False)
    assert f"'{values[-1]}'" in with_code(unknown.intake.notes, "unknown-marked")[0]


def test_the_user_says_exactly_which_values_are_unknown(table):
    values = ["Hispanic", "not Hispanic", "unknown", "None"]
    assert groups(load_dataset(table(g=values))) == ["Hispanic", "None", "not Hispanic", MISSING]
    said = load_dataset(table({"unknown": {"G": "none"}}, g=values))
    assert groups(said) == ["Hispanic", "not Hispanic", "unknown", MISSING]


@pytest.mark.parametrize(
    ("column", "values"), [("age_gap", [-2, -1, 0, 1]), ("age_gap", [-1, 0]), ("age", [-2, -1, 0])]
)
def test_minus_one_is_a_value_where_numbers_can_be_negative(table, column, values):
    dataset = load_dataset(table({"groups": column}, **{column: values}))
    assert groups(dataset, column) == list(map(str, values))


@pytest.mark.parametrize(
    "respelt", [lambda text: unicodedata.normalize("NFD", text), str.lower, "{}\u200b".format]
)
def test_one_cell_in_another_form_changes_nothing(table, respelt):
    cells = ["Zèbre", "autre"] * 60
    clean = load_dataset(table(y=cells))
    other = load_dataset(table(y=[respelt(cells[0]), *cells[1:]]))
    assert (other.classes, other.positive, other.digest) == (clean.classes, clean.positive, clean.digest)


@pytest.mark.parametrize(("name", "form"), [("age", "{}"), ("age", "{} years"), ("hba", "{}"), ("y", "{}.5")])
def test_regression_is_refused(table, name, form):
    spec = table({"target": name}, **{name: [form.format(n) for n in range(20, 80)]})
    with pytest.raises(DetoxError, match=r"does not audit regression.*--bins"):
        load_dataset(spec)
    assert len(load_dataset(replace(spec, bins={name: (45,)})).classes) == 2


def test_many_numbered_classes_are_no_regression(table):
    assert len(load_dataset(table({"scores": "pred"}, y=range(40), pred=range(40))).classes) == 40


CLASSES = np.arange(120) % 3
SAID = np.where(np.arange(120) < 90, CLASSES, (CLASSES + 1) % 3)
HOT, CHANCES = np.eye(3, dtype=int)[CLASSES], 0.1 + 0.7 * np.eye(3)[SAID]


@pytest.mark.parametrize("prefix", ["", "label_"])
def test_one_hot_columns_are_one_class_a_picture(table, prefix):
    names = ["NV", "MEL", "BCC"]
    columns = {prefix + name: HOT[:, at] for at, name in enumerate(names)}
    target = ",".join(columns)
    columns |= {f"prob_{name}": CHANCES[:, at] for at, name in enumerate(names)}
    study = Study(table({"target": target, "hidden": "score"}, **columns))
    assert (study.dataset.classes, study.audit().accuracy.value) == (tuple(names), 0.75)
    assert (study.has_several_labels, Study(study.spec).dataset.digest) == (False, study.dataset.digest)
    columns[prefix + "NV"] = HOT[:, 0] | HOT[:, 1]
    scored = {f"prob_{prefix}{name}": columns[prefix + name] * 0.8 + 0.1 for name in names}
    assert Study(table({"target": target, "scores": ",".join(scored)}, **columns | scored)).has_several_labels


@pytest.mark.parametrize(
    "form",
    [str, lambda row: str(row.tolist()), lambda row: str(row * 1.0), lambda row: "|".join(map(str, row))],
)
def test_one_hot_cells_are_one_class_a_picture(table, form):
    study = Study(table(y=[form(row) for row in HOT], score=[str(row.tolist()) for row in CHANCES]))
    assert (study.dataset.classes, study.audit().accuracy.value) == (("0", "1", "2"), 0.75)
