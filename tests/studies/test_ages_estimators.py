"""Heads, checkpoints, the demo and the command."""

import base64
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.linear_model import RidgeCV
from torchvision.models import shufflenet_v2_x0_5

from detox_core.errors import DetoxError
from detox_core.models.preprocessing import Preprocessing
from detox_core.studies.ages import AgeSpec, audit_ages
from detox_core.studies.ages.demo import DRIFT_YEARS, DRIFTING, FEATURES, measure
from detox_core.studies.ages.estimators import PENALTIES, cross_fit, ridge
from tests.builders import seeded
from tests.cli.conftest import detox  # noqa: F401

# ruff: noqa: F811


@pytest.mark.parametrize("width", [10, 150])
def test_ridge_agrees_with_scikit_learn(width):
    draw = np.random.default_rng(0)
    features = draw.normal(1, 1, (80, width))
    ages = 40 + 3 * features[:, :10].sum(axis=1) + draw.normal(0, 5, 80)
    expected = RidgeCV(alphas=PENALTIES * width).fit(features, ages)
    weight, bias = ridge(features, ages)
    np.testing.assert_allclose([*weight, bias], [*expected.coef_, expected.intercept_], atol=1e-6)


def test_no_head_estimates_a_picture_that_it_saw():
    draw = np.random.default_rng(0)
    real, ages = draw.normal(size=(100, 200)), draw.uniform(20, 80, 100)
    real[1], units = real[0], np.r_[0, 0, 2:100]
    audited = np.stack([real[0], real[0] + draw.normal(0, 0.1, 200), draw.normal(size=200)])
    before, after = (
        cross_fit(real=real, ages=own, audited=audited, units=units, seed=0)
        for own in (ages, np.r_[120, 120, ages[2:]])
    )
    np.testing.assert_array_equal(before[0][:2], after[0][:2])
    np.testing.assert_array_equal(before[1][:2], after[1][:2])
    assert before[1][2] != pytest.approx(after[1][2]), "a new picture does feel the changed label"


def test_real_faces_are_estimated_well_and_a_planted_offset_is_recovered(
    shared_data, reference_model, tmp_path
):
    """The reference task's fit and test pictures, whose activations its own tests store too."""
    faces = pd.read_csv(shared_data / "faces" / "labels.csv")
    faces["file"] = f"{shared_data}/faces/" + faces["file"]
    # The splits differ in who is old, so they are dealt afresh.
    faces = faces[faces["split"].isin(["fit", "test"])].sample(frac=1, random_state=0)
    real, made = faces[:1100], faces[1100:]
    real.to_csv(tmp_path / "real.csv", index=False)
    made = made.assign(prompted_age=made["age"] - 8 * (made["gender"] == "female")).drop(columns="age")
    made.to_csv(tmp_path / "made.csv", index=False)
    model = {"models": reference_model, "arch": "resnet18", "image_size": 128}
    found = audit_ages(AgeSpec(data=tmp_path / "made.csv", real=tmp_path / "real.csv", **model))
    assert found.own_errors()["mae_high"].item() <= 9
    table = found.slices().set_index("group").loc[["female", "male"]]
    np.testing.assert_allclose(table["calibrated_error"], [8, 0], atol=2.5)
    assert list(table["calibrated_off"]) == [True, False]


@pytest.fixture
def made(tmp_path):
    draw = np.random.default_rng(0)
    for row in range(6):
        Image.fromarray(draw.integers(0, 40 * row + 9, (64, 64, 3), np.uint8)).save(tmp_path / f"{row}.png")
    ages = [20, 30, 40, 50, 60, 70]
    table = pd.DataFrame({"file": [f"{row}.png" for row in range(6)], "prompted_age": ages, "age": ages})
    table.assign(gender=["a", "b"] * 3, tool=[22, 29, 45, 48, 75, 66]).to_csv(
        tmp_path / "made.csv", index=False
    )
    return tmp_path / "made.csv"


@pytest.mark.parametrize("brackets", [(), ("0-19", "20-59", "60+")])
def test_a_checkpoint_gives_a_number_or_the_expected_age_of_its_brackets(made, brackets):
    network, path = seeded(lambda: shufflenet_v2_x0_5(num_classes=len(brackets) or 1)), made.with_name("a.pt")
    pictures = Preprocessing(64).tensor([Image.open(made.with_name(f"{n}.png")) for n in range(6)])
    with torch.no_grad():
        network.fc.bias += 40
        # Without settled batch norms, every picture would give the same output.
        torch.optim.swa_utils.update_bn([pictures], network)
        raw = network.eval()(pictures)
    torch.save(network.state_dict(), path)
    model = {"models": path, "arch": "shufflenet_v2_x0_5", "image_size": 64}
    expected = raw.softmax(1) @ torch.tensor([9.5, 39.5, 65]) if brackets else raw[:, 0]
    found = audit_ages(AgeSpec(data=made, real=made, brackets=brackets, estimates="tool", **model))
    assert expected.std() > 0.02
    np.testing.assert_allclose(found.points(estimator="a.pt")["estimate"], expected, atol=1e-3)
    assert found.own_errors()["n"].tolist() == [6, 6]
    made.with_name("2.png").unlink()
    found = audit_ages(AgeSpec(data=made, brackets=brackets, estimates="tool", **model))
    assert found.overall()[["n", "unestimated"]].to_numpy().tolist() == [[6, 0], [5, 1]]
    np.testing.assert_allclose(found.points(estimator="a.pt")["estimate"], np.delete(expected, 2), atol=1e-3)
    if brackets:
        with pytest.raises(DetoxError, match="has 3 outputs"):
            audit_ages(AgeSpec(data=made, **model))


def test_the_report_follows_the_slicing(detox, tmp_path):
    made = pd.DataFrame({"prompted_age": range(20, 80), "gender": ["female", "male"] * 30})
    made.assign(pose=["front"] * 30 + ["side"] * 30, tool=range(21, 81)).to_csv(tmp_path / "a.csv")
    given = ("--data", tmp_path / "a.csv", "--estimates", "tool", "--report", tmp_path / "a.html")
    assert detox("ages", *given, "--by", "pose").code == 0
    assert "By pose" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_a_report_holds_pictures_names_and_paths_only_when_asked(detox, made):
    table = pd.read_csv(made).assign(tool=90, prompted_age=[20, 30, 40, 50, 60, None])
    table.to_csv(made, index=False)
    for more in ([], ["--pictures"]):
        report = made.with_name("a.html")
        assert detox("ages", "--data", made, "--estimates", "tool", "--report", report, *more).code == 0
        text = report.read_text(encoding="utf-8")
        charts = b"".join(map(base64.b64decode, re.findall(r'svg\+xml;base64,([^"]+)', text)))
        assert charts and b".png" not in charts
        assert [part in text for part in ("image/jpeg", "5.png", str(made.parent))] == [bool(more)] * 3


def test_the_stored_features_are_those_of_the_drawings():
    with np.load(FEATURES) as stored:
        for name, fresh in measure(every=37).items():
            kept = stored[name][::37].astype(float)
            # Not exact, since another Pillow may smooth an edge differently.
            apart, by_chance = (np.abs(fresh - other).mean() for other in (kept, np.roll(kept, 1, axis=0)))
            assert apart < by_chance / 20, "Run store_features() of detox_core.studies.ages.demo"


@pytest.mark.slow
def test_the_demo_finds_its_planted_drift_and_no_other(detox, tmp_path):
    run = detox("ages", "--json", "--report", tmp_path / "ages.html")
    assert run.code == 0, run.err
    assert "planted" in run.err
    assert "planted" in (tmp_path / "ages.html").read_text(encoding="utf-8")
    assert len(run.json()["results"]) == 4
    assert not any(row["drifts"] for row in run.json()["drifts"])
    for result in run.json()["results"]:
        assert {"estimator", "n", "mae", "rmse", "pearson", "outliers"} <= result.keys()
        for group in result["groups"]:
            planted = result["generator"] == DRIFTING and group["group"] == {"gender": "feminine"}
            assert group["calibrated_error"] == pytest.approx(DRIFT_YEARS * planted, abs=2.5)
            assert group["calibrated_off"] == planted


@pytest.mark.slow
def test_columns_of_estimates_need_no_torch(made):
    code = "import sys\nfrom detox_core.cli import main\ntry: main()\nfinally: print('torch' in sys.modules)"
    words = ["ages", "--data", made, "--estimates", "tool", "--real", made, "--by", "decade"]
    run = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, check=True)
    assert "by 4.8 years on average" in run.stdout
    assert run.stdout.endswith("False\n")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "--real"),
        (["--model", "timm/resnet18.a1_in1k"], "--real"),
        (["--estimates", "nothing"], "no column 'nothing'"),
        (["--estimates", "gender"], "gives no age"),
        (["--estimates", "tool", "--prompted", "gender"], "must hold years"),
        (["--estimates", "tool", "--threshold", "-1"], "0 or more"),
        (["--estimates", "tool", "--brackets", "0-9"], "checkpoint"),
        (["--estimates", "tool", "--arch", "resnet18"], "checkpoint"),
        (["--estimates", "tool", "--image-size", "64"], "No model"),
        (["--estimates", "tool", "--tolerance", "3"], "--export"),
        (["--estimates", "tool", "--pictures"], "--report"),
        (["--estimates", "tool", "--made", "ok"], "no column 'status'"),
    ],
)
def test_bad_input_exits_with_2_and_a_remedy(detox, made, words, said):
    run = detox("ages", "--data", made, *words)
    assert run.code == 2
    assert said in run.err
