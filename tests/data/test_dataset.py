import numpy as np
import pandas as pd
import pytest

from detox_core.data.dataset import load_dataset
from detox_core.data.pictures import images
from detox_core.data.samples import Samples
from detox_core.data.sources import open_source
from detox_core.errors import DetoxError
from detox_core.spec import Spec


def test_suggestions_decode_no_picture(tmp_path, draw, write, monkeypatch):
    monkeypatch.delattr(images, "decode")
    write(Sex=["M", "f", "F"], Label=["ill", "well"], prob=[0.5], img=list("abcd"), patient_id=range(4))
    assert open_source(str(tmp_path)).suggested.scores == "prob"
    draw("images/a.png")
    source = open_source(str(tmp_path))
    guess = source.suggested
    assert (guess.target, guess.positive, guess.groups, guess.scores) == ("Label", "well", ("Sex",), None)
    assert (guess.image_column, guess.split_column, guess.identity_column) == ("img", "", "patient_id")
    assert source.values(" sex", Spec()) == ["f", "M"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"target": None}, "Name the target.*'y', 'g'"),
        ({"groups": ("sex",)}, "no column 'sex'.*'y', 'g', 'score'"),
        ({"groups": ("y",)}, "both the target and a group"),
        ({"positive": "maybe"}, "no value 'maybe'.*'no', 'yes'"),
        ({"target": "score"}, "needs from 2"),
        ({"scores": None, "model": "any"}, "names picture files"),
        ({"model": "any"}, "Both a model and"),
        ({"data": "nowhere.csv"}, "no file or folder"),
        ({"seed": -1}, "seed"),
    ],
)
def test_refusals_say_what_there_is(scored, spec, cause):
    with pytest.raises(DetoxError, match=cause):
        scored(spec)


def test_with_no_groups_whatever_needs_them_says_what_there_is(scored):
    with pytest.raises(DetoxError, match=r"Name the groups.*'g'"):
        scored({"groups": ()}).require_groups()


def test_a_folder_must_hold_one_table(tmp_path, write):
    with pytest.raises(DetoxError, match="no label table"):
        open_source(str(tmp_path))
    write("a.csv", x=[1], y=[2])
    write("b.csv", x=[1], y=[2])
    with pytest.raises(DetoxError, match=r"(?s)Which has the labels.*a\.csv.*b\.csv"):
        open_source(str(tmp_path))


def test_the_filled_spec_loads_the_same_data_from_anywhere(tmp_path, monkeypatch, scored):
    monkeypatch.chdir(tmp_path)
    typed = {"data": "labels.csv", "target": " Y", "groups": ("AGE",), "scores": None}
    dataset = scored(typed, id=range(60), age=range(20, 80), comment=[f"text {n}" for n in range(60)])
    spec = dataset.spec
    assert (spec.target, spec.groups, spec.positive, spec.scores) == ("y", ("age",), "yes", "score")
    assert list(dataset.attributes) == ["g", "age"]
    monkeypatch.chdir(tmp_path.parent)
    again = load_dataset(spec)
    assert (again.spec, again.digest) == (spec, dataset.digest)


@pytest.mark.parametrize("edit", [{"y": ["yes", "no"]}, {"g": ["a", "b", "b", "b"]}, {"score": ["0.26"]}])
def test_an_edited_table_is_noticed(scored, edit):
    dataset = scored()
    assert not dataset.changed_on_disk()
    assert scored().digest == dataset.digest != scored(**edit).digest
    assert dataset.changed_on_disk()


def test_a_dataset_can_be_built_directly():
    dataset = Samples(
        classes=("a", "b"),
        labels=np.array([0, 1]),
        attributes=pd.DataFrame({"g": ["x", "y"]}),
        splits=np.array(["train", "test"]),
    )
    assert (list(dataset.names), dataset.intake.rows_kept, len(dataset.digest)) == (["0", "1"], 2, 64)
    assert list(dataset.rows("held-out")) == [1]
    with pytest.raises(DetoxError, match="no split 'val'"):
        dataset.rows("val")


def test_the_demo_supplies_its_task():
    from detox_core.data.demo.sitters import demo_digest, draw_demo

    dataset = load_dataset(Spec())
    assert (dataset.spec.model, dataset.spec.groups) == ("demo", ("necktie",))
    assert dataset.classes[dataset.positive] == "smiling"
    taken = dataset.pictures.take([5, 9]).take([1])
    assert taken.drawn
    assert (taken.digest(0), taken.open(0).tobytes()) == (demo_digest(9), draw_demo(9).tobytes())


def test_the_reference_task_has_its_published_figures(shared_data):
    spec = Spec(data=str(shared_data / "faces"), target="older", groups=("gender",), scores="score")
    dataset = load_dataset(spec)
    assert [len(dataset.rows(role)) for role in ("train", "fit", "tune", "test")] == [1050, 800, 400, 1000]
    right = dataset.logits.argmax(1) == dataset.labels
    assert right[dataset.rows("test")].mean() == pytest.approx(0.672)


def test_fairface(shared_data):
    folder = shared_data / "fairface"
    dataset = load_dataset(Spec(data=str(folder)))
    assert (dataset.layout, dataset.spec.target, len(dataset)) == ("FairFace", "gender", 1402)
    assert dataset.attributes.groupby(list(dataset.spec.groups), observed=True).ngroups == 63
    assert [name.startswith("val/") for name in dataset.names] == list(dataset.splits == "test")
    assert open_source(str(folder / "fairface_label_val.csv")).table.equals(open_source(str(folder)).table)


def test_fitzpatrick17k_has_six_skin_types(shared_data):
    source = open_source(str(shared_data / "fitzpatrick17k"))
    assert (source.suggested.image_column, source.suggested.groups) == ("md5hash", ("fitzpatrick_scale",))
    assert source.values("fitzpatrick_scale", Spec()) == list("123456")
