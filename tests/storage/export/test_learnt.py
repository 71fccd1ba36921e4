"""An export knows the pictures that it learnt from, whatever its format and the later set-up."""

import base64
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors import torch as safetensors

import detox_core
from detox_core import DetoxError, Study
from detox_core.models import learnt
from tests.builders import PREPROCESSING, biased_module, write_planted
from tests.questions import asked

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RAMP_SCORES = [0.002877, 0.001844, 0.00615]
CODE = "from tests.builders import TinyNet\n"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A correction fitted on a table with no splits, its set-up, and the names of its test pictures."""
    spec = write_planted(folder := tmp_path_factory.mktemp("learnt"), range(1800, 2100))
    pd.read_csv(spec.data).drop(columns="split").to_csv(spec.data, index=False)
    (folder / "net.py").write_text(CODE)
    safetensors.save_file(biased_module().state_dict(), folder / "net.safetensors")
    fed = {"image_size": 16, "mean": 0.4, "std": 0.2, "arch": f"{folder}/net.py:TinyNet"}
    study = Study(replace(spec, model=folder / "net.safetensors", **fed))
    result = study.debias("dfr")
    result.save(folder / "out")
    return result, study.spec, folder, set(study.dataset.names[study.rows("test")])


def judged(study, split=None):
    names = set(study.dataset.names[study.rows(split or study.default_split)])
    assert study.audit(split).n == len(names)
    return names


def closed(spec, model):
    return replace(spec, model=model, arch=None, image_size=None, mean=None, std=None)


@pytest.mark.parametrize(
    "name",
    [
        "out",
        "out.zip",
        "alone.safetensors",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("m.onnx", "m.pt2")),
    ],
)
def test_no_format_is_judged_on_what_it_learnt_from(made, name):
    result, spec, folder, test = made
    if name == "alone.safetensors":
        shutil.copy(folder / "out/drop-in.safetensors", folder / name)
    elif name != "out":
        (result.save_program if name == "m.pt2" else result.save)(folder / name)
    own = closed(spec, folder / name) if name[0] == "m" else replace(spec, model=folder / name)
    same = Study(own)
    assert judged(same) == judged(same, "all") == test
    assert same.audit().counts.tolist() == result.after.counts.tolist()
    for change in ({"seed": 5}, {"groups": "tint"}):
        other = Study(replace(own, **change))
        assert judged(other) == test and judged(other, "test") < test
        assert other.check(min_worst=0.1).to_dict()["metrics"]["n"] == len(test)
        with pytest.raises(DetoxError, match="learnt from"):
            other.audit("fit")
    assert Study(spec).audit().n == 300


def test_it_goes_by_content_and_holds_no_name(made, tmp_path):
    result, spec, folder, test = made
    table = pd.read_csv(spec.data)
    for name in table["file"]:
        shutil.copy(folder / name, tmp_path / f"copy-{name}")
    table.assign(file="copy-" + table["file"], split="test").iloc[::-1].to_csv(
        tmp_path / "t.csv", index=False
    )
    moved = replace(spec, data=tmp_path / "t.csv", model=folder / "out", split_column=None)
    assert judged(Study(moved)) == {f"copy-{name}" for name in test}
    assert ".png" not in (folder / "out/detox.json").read_text()
    table[~table["file"].isin(test)].to_csv(folder / "learnt.csv", index=False)
    with pytest.raises(DetoxError, match="learnt from every one"):
        Study(replace(spec, data=folder / "learnt.csv", model=folder / "out")).audit()
    module = Study(closed(replace(spec, seed=5), None), module=result.model, preprocessing=PREPROCESSING)
    assert judged(module) == test


def test_a_comparison_counts_only_what_neither_learnt_from(made):
    _, spec, folder, test = made
    original = Study(replace(spec, seed=5))
    export = Study(replace(spec, seed=7, model=folder / "out"))
    for found in (original.diff(folder / "out", split="all"), original.diff(export), export.diff(original)):
        assert set(original.dataset.names[found.rows]) == test and found.before.n == found.after.n == len(
            test
        )
        assert "180 pictures" in " ".join(found.warnings()) and found.unpaired().empty


def test_a_second_correction_remembers_the_firsts_pictures(made, tmp_path):
    _, spec, folder, test = made
    again = Study(replace(spec, seed=5, model=folder / "out/drop-in.safetensors"))
    result = again.debias("threshold")
    assert (
        judged(Study(replace(spec, model=result.save(tmp_path / "second")))) == judged(again, "test") < test
    )
    with pytest.raises(DetoxError, match="holds an input"):
        result.save(folder / "out")
    assert (folder / "out/drop-in.safetensors").is_file()


def test_only_the_drop_in_file_loads_under_the_users_keys(made):
    folder = made[2]
    own = biased_module().state_dict()
    for path in (folder / "out").glob("*.safetensors"):
        keys = safetensors.load_file(path)
        assert any(key.endswith(tuple(own)) for key in keys) == (path.name == "drop-in.safetensors")
    served = safetensors.load_file(folder / "out/drop-in.safetensors")
    assert not served["fc.weight"].equal(own["fc.weight"])


def test_an_export_that_cannot_know_its_pictures_asks(planted_files):
    spec = replace(planted_files, model=Path(__file__).with_name("version-1.zip"), outputs=(0, 1))
    choices = asked(spec)["learnt-rows"].choices
    assert [Study(spec.answered(choice)).audit("all").n for choice in choices] == [450, 200]


def test_version_3_opens_with_its_record(planted_files):
    """The demo's network with a threshold, fitted on 250 pictures."""
    saved = detox_core.load(path := Path(__file__).with_name("version-3.zip"))
    assert len(base64.b64decode(saved.manifest["learnt"]["pictures"])) == 8 * 250
    ramps = torch.linspace(-2, 2, 3 * 3 * 64 * 64).reshape(3, 3, 64, 64)
    np.testing.assert_allclose(saved.predict(ramps).table["score"], RAMP_SCORES, rtol=1e-3)
    assert Study(replace(planted_files, model=path)).audit("test").n == 200


def test_other_pictures_of_the_people_that_it_learnt_from_do_not_count(made):
    _, spec, folder, test = made
    table = pd.read_csv(spec.data)
    new = table[spec.image_column].isin(test).to_numpy()
    people = np.arange(len(table))
    people[np.flatnonzero(new)[:20]] = np.flatnonzero(~new)[:20]
    table.assign(patient=people).to_csv(path := Path(spec.data).with_name("people.csv"), index=False)
    own = replace(spec, data=path, model=folder / "out", identity_column="patient")
    assert judged(Study(own), "all") == set(table[spec.image_column][new][20:])


def test_another_white_makes_no_picture_new(made):
    _, spec, folder, test = made
    table, deep = pd.read_csv(spec.data), Path(spec.data).with_name("deep.png")
    Image.fromarray(np.full((16, 16), 4000, np.uint16)).save(deep)
    table = pd.concat([table, table[:1].assign(**{spec.image_column: deep.name})])
    table.to_csv(path := deep.with_suffix(".csv"), index=False)
    assert judged(Study(replace(spec, data=path, model=folder / "out", white=4095)), "all") == {
        *test,
        deep.name,
    }


def test_weights_copied_into_a_models_folder_bring_their_record(made, tmp_path):
    shutil.copy(made[2] / "out/drop-in.safetensors", tmp_path / "model.safetensors")
    assert learnt._manifest(tmp_path) == learnt._manifest(tmp_path / "model.safetensors") is not None


def test_an_export_is_paired_with_the_originals_baseline_on_the_pictures_that_are_new_to_it(made, tmp_path):
    _, spec, folder, test = made
    detox_core.save_baseline(Study(spec), path := tmp_path / "b.json")
    (ruling,) = Study(replace(spec, model=folder / "out")).check(baseline=path).rulings[-1:]
    assert "could not be matched" not in ruling.reason and "having gone" not in ruling.reason
    assert ruling.figure.n < len(test)


@pytest.mark.parametrize("idle", [{"weights_key": "ema"}, {"assume": "negative-output"}, {"image_size": 32}])
def test_an_option_that_an_export_cannot_take_is_refused(made, idle):
    _, spec, folder, _ = made
    with pytest.raises(DetoxError, match="Leave"):
        Study(replace(spec, model=folder / "out", **idle))


@pytest.mark.slow
def test_a_threshold_replaces_the_one_built_into_an_onnx_file(made):
    _, spec, folder, _ = made
    result = Study(replace(spec, threshold=0.9)).debias("dfr")
    own = closed(spec, result.save(folder / "barred.onnx"))
    counts = [Study(replace(own, threshold=cut)).audit().counts.tolist() for cut in (None, 0.9, 0.1)]
    assert counts[0] == counts[1] == result.after.counts.tolist() != counts[2]
