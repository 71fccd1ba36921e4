import numpy as np
import pytest

from detox_core.data.dataset import load_dataset
from detox_core.data.labels import label_specs
from detox_core.errors import DetoxError, with_code
from detox_core.spec import Spec

FINDINGS = [["Effusion"], ["Mass", "Effusion"], ["Mass"], ["No Finding"], ["Edema", "Mass"], ["Edema"]]
LABELS = ["Edema", "Effusion", "Mass"]
HAS = {label: [int(label in found) for found in FINDINGS] for label in LABELS}
SCORES = {f"{label}_prob": [0.1 + 0.8 * has for has in HAS[label]] for label in reversed(LABELS)}
CELLS = ["|".join(found) for found in FINDINGS]


def spec(path, target="y", **more):
    return Spec(data=path, target=target, groups="g", **more)


def noted(spec, code):
    return with_code(load_dataset(spec).intake.notes, code)[0]


def is_perfect(dataset, label):
    return list(dataset.labels) == list(dataset.logits.argmax(1)) == HAS[label]


@pytest.mark.parametrize("joined", ["|".join, " | ".join, ";".join, ", ".join, str])
def test_a_label_stands_against_its_absence(scored, joined):
    dataset = scored({"positive": "effusion"}, y=[*map(joined, FINDINGS)], score=SCORES["Effusion_prob"])
    assert (dataset.classes, dataset.spec.positive) == (("not Effusion", "Effusion"), "Effusion")
    assert is_perfect(dataset, "Effusion")
    assert load_dataset(dataset.spec).digest == dataset.digest


@pytest.mark.parametrize(
    "names", [["melanoma, NOS", "nevus, NOS", "wart"], ["[20, 30]", "[30, 40]"], ["very dark", "dark"]]
)
def test_a_name_with_a_comma_is_one_class(scored, names):
    assert scored(y=names, score=names).classes == tuple(sorted(names))


@pytest.mark.parametrize(
    ("target", "columns"),
    [
        ("y", {"y": CELLS, **SCORES}),
        ("y", {"y": CELLS, "pred": CELLS}),
        ("edema,Effusion,Mass", HAS | SCORES),
    ],
)
def test_each_label_gets_its_own_scores(write, target, columns):
    whole = spec(write(g=["a", "b"], **columns), target)
    specs = label_specs(whole)
    assert list(specs) == LABELS
    assert all(is_perfect(load_dataset(own), label) and not label_specs(own) for label, own in specs.items())
    first = load_dataset(whole)
    assert is_perfect(first, "Edema")
    assert "without 'Effusion', 'Mass'" in with_code(first.intake.notes, "first-label")[0]


def test_one_label_takes_the_column_with_its_name(write):
    path = write(g=["a", "b"], y=CELLS, **HAS, **SCORES)
    assert is_perfect(load_dataset(spec(path, "Effusion")), "Effusion")
    assert is_perfect(load_dataset(spec(path, positive="Effusion")), "Effusion")
    narrowed = load_dataset(spec(path, positive="Edema", scores=",".join(SCORES)))
    assert (is_perfect(narrowed, "Edema"), narrowed.spec.scores) == (True, "Edema_prob")
    with pytest.raises(DetoxError, match="named for 'Edema'"):
        load_dataset(spec(path, positive="Edema", scores="Mass_prob"))
    assert "'Edema', 'Effusion'" in noted(spec(path, scores="Mass_prob"), "labels-unscored")


def test_one_unnamed_score_asks_which_label_it_is_for(scored):
    with pytest.raises(DetoxError, match="Which of the 3 labels"):
        scored(y=CELLS)


def test_outputs_follow_a_stated_order_and_a_label_with_no_positive_is_passed_over(write, draw):
    path = write(file=draw(*(f"{row}.png" for row in range(6))), g=["a"], y=CELLS, never=[0], **HAS)
    assert [own.outputs for own in label_specs(spec(path, model="any")).values()] == [(0,), (1,), (2,)]
    assert "0 is 'Edema', 1 is 'Effusion'" in noted(spec(path, model="any"), "label-order")
    dataset = load_dataset(spec(path, "never,Mass", model="any", outputs=(3, 7)))
    assert dataset.spec.outputs == (7,)
    assert np.array_equal(dataset.labels, HAS["Mass"])
