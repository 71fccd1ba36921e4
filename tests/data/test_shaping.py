import numpy as np
import pandas as pd
import pytest

from detox_core import DetoxError, Spec, Study, load
from detox_core.data.sources import open_source


@pytest.fixture
def people(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "y": random.choice(["no", "yes"], 1500),
            "g": random.choice(["a", "b", "c", "d", ""], 1500, p=[0.3, 0.3, 0.2, 0.15, 0.05]),
            "age": random.integers(10, 80, 1500),
            "pet": random.choice(["cat", "dog", "eel", ""], 1500),
        }
    )
    lean = (table.y == "yes") * 0.25 + table.g.isin(["a", "b"]) * 0.15 + (table.age < 40) * 0.15
    table["score"] = (lean + random.random(1500) * 0.4).round(4)
    table.to_csv(tmp_path / "people.csv", index=False)

    def study(**fields):
        usual = {"data": tmp_path / "people.csv", "target": "y", "groups": "g", "scores": "score"}
        return Study(Spec(**usual | fields))

    study.table, study.path = table, tmp_path / "people.csv"
    return study


def test_merges_follow_binning_and_filters_follow_merging(people):
    shape = {
        "bins": {"age": (30, 60)},
        "merges": {"AGE": {"under 30": "outer", "60 and over": "Outer"}, "g": {"A": "ab", "b": "ab"}},
        "filters": {"age": ["outer"]},
    }
    dataset = people(**shape).dataset
    expected = people.table.query("age < 30 or age >= 60").g.replace({"a": "ab", "b": "ab", "": "(missing)"})
    assert list(dataset.attributes.g) == list(expected)
    assert set(dataset.intake.excluded.reason) == {"the filter on 'age' does not keep it"}
    source = open_source(str(people.path))
    assert source.values("age", dataset.spec) == ["outer", "30–59"]
    assert source.values("age", dataset.spec, merged=False) == ["under 30", "30–59", "60 and over"]
    assert source.edges("age") == people().dataset.bins["age"]
    assert source.edges("g") is None


def test_a_target_is_merged_or_filtered_into_two_classes(people):
    merged = people(target="pet", merges={"pet": {"cat": "furry", "dog": "furry"}}).dataset
    assert merged.classes == ("eel", "furry")
    assert merged.labels.sum() == people.table.pet.isin(["cat", "dog"]).sum()
    assert people(target="pet", filters={"pet": ("eel", "cat")}).dataset.classes == ("cat", "eel")


def test_renaming_keeps_the_order_of_a_checkpoints_outputs(scored):
    dataset = scored({"merges": {"y": {"0": "young", "1": "old"}}}, y=["1", "0"])
    assert dataset.classes == ("young", "old")
    assert list(dataset.labels[:2]) == [1, 0]


def test_predicted_classes_follow_the_targets_merges(scored):
    columns = {"y": ["cat", "dog", "eel", "eel"], "score": ["dog", "eel", "eel", "cat"]}
    dataset = scored({"merges": {"y": {"cat": "furry", "dog": "furry"}}}, **columns)
    assert [dataset.classes[at] for at in dataset.logits.argmax(1)] == ["furry", "eel", "eel", "furry"]
    with pytest.raises(DetoxError, match="predicts 'eel', which the filter"):
        scored({"filters": {"y": ("cat", "dog")}}, **columns)
    with pytest.raises(DetoxError, match="before merging or after"):
        scored({"merges": {"y": {"1": "0", "2": "1"}}}, y=["0", "1", "2"], score=["0", "1"])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"merges": {"g": {"z": "a"}}}, "no value 'z' to merge"),
        ({"merges": {"g": {"a": "x", "A": "y"}}}, "two different"),
        ({"merges": {"y": {"no": "yes"}}}, "needs from 2"),
        ({"filters": {"pet": ["fox"]}}, "no value 'fox' to keep"),
        ({"filters": {"pet": []}}, "keeps no value"),
        ({"filters": {"colour": ["red"]}}, "no column 'colour'"),
        ({"sample": 0}, "sample size"),
        ({"skew": 90}, "from 0.5"),
        ({"skew": 0.9, "filters": {"g": ["a"]}}, "needs two values"),
    ],
)
def test_refusals(people, fields, cause):
    with pytest.raises(DetoxError, match=cause):
        people(**fields)


def test_a_sample_is_seeded_and_stratified(people):
    whole, part = people().audit("all"), people(sample=150)
    assert len(part.dataset) == 150
    assert np.abs(part.audit("all").cells[1] - whole.cells[1] / 10).max() < 1
    assert list(part.dataset.names) == list(people(sample=150).dataset.names)
    assert list(part.dataset.names) != list(people(sample=150, seed=1).dataset.names)


def test_pictures_outside_the_sample_are_not_read(pictured, draw, tmp_path):
    files = draw(*(f"{number}.png" for number in range(20)))
    sampled = set(pictured({"sample": 6}, file=files).names)
    for name in set(files) - sampled:
        (tmp_path / name).write_bytes(b"damaged")
    assert set(pictured({"sample": 6}, file=files).intake.excluded.reason) == {"it is not in the sample"}


@pytest.mark.parametrize("skew", [0.5, 0.9])
def test_a_skew_is_planted_outside_the_test_split(people, skew):
    plain, study = people(filters={"g": ("a", "b")}), people(filters={"g": ("a", "b")}, skew=skew)
    rows = people.table.iloc[study.dataset.names.astype(int) - 2]
    for role in ("fit", "tune"):
        together = ((rows.y == "yes") == (rows.g == "a"))[study.dataset.splits == role].mean()
        assert max(together, 1 - together) == pytest.approx(skew, abs=0.01)
    assert list(study.dataset.names[study.rows("test")]) == list(plain.dataset.names[plain.rows("test")])
    assert (study.audit().counts == plain.audit("test").counts).all()
    assert "planted for teaching" in study.warnings("test", study.audit())[0]
    assert not plain.warnings("test", plain.audit("test"))


@pytest.mark.slow
def test_group_counts_and_exclusions_add_up_under_any_shaping(people):
    options = {
        "target": ["y", "pet"],
        "groups": ["g", "age", ("g", "age")],
        "merges": [{}, {"g": {"a": "b", "c": ""}}, {"pet": {"cat": "dog"}}, {"g": {"(missing)": "a"}}],
        "filters": [{}, {"g": ("b", "d", "(missing)")}, {"pet": ("dog", "eel"), "g": ("a", "d")}],
        "sample": [None, 7, 400, 10**6],
        "skew": [None, 0.5, 0.8, 1.0],
    }
    random, loaded = np.random.default_rng(1), 0
    for seed in range(60):
        try:
            study = people(
                seed=seed, **{k: found[random.integers(len(found))] for k, found in options.items()}
            )
        except DetoxError:
            continue
        loaded += 1
        intake = study.dataset.intake
        assert study.audit("all").group_table().n.sum() + len(intake.excluded) == intake.rows_read == 1500
        assert sorted([*study.dataset.names.astype(int), *intake.excluded.row]) == list(range(2, 1502))
        assert intake.excluded.reason.notna().all()
    assert loaded >= 30


def test_saved_thresholds_find_merged_groups_in_an_unmerged_table(people, tmp_path):
    merges = {"g": {"a": "ab", "b": "ab", "c": "cd", "d": "cd", "": "cd"}, "age": {"under 20": "20–39"}}
    study = people(groups=("g", "age"), bins={"age": (20, 40)}, merges=merges)
    result, test = study.debias("group-thresholds"), study.rows("test")
    predicted = load(result.save(tmp_path / "rule")).predict(people.path)
    expected = result.trial.logits("test", 1.0).argmax(axis=1)
    assert predicted.fallbacks == 0
    assert ((predicted.table.prediction == "yes").to_numpy()[test] == expected).all()
    assert (expected != study.predictions(test)).any()
