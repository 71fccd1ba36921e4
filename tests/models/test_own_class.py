"""A checkpoint of the user's own class, named as FILE.py:NAME."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from torchvision import transforms

from detox_core import DetoxError, Preprocessing, Spec, Study, load, saved
from detox_core.explain.saliency.explainers import EXPLAINERS
from detox_core.explain.saliency.shown import Shown
from detox_core.live import studies as live
from detox_core.models import consent
from detox_core.models.linear import Scaler, logistic
from detox_core.models.network.extraction import Extractor
from detox_core.present.command_line import study_flags
from tests.builders import PREPROCESSING, TinyNet, biased_module, planted_dataset, seeded, write_planted
from tests.cli.conftest import detox  # noqa: F401
from tests.models import own_networks

# The class, the set-up, and the logit of "yes" over "no" from what its forward code returns.
KINDS = {
    "Mlp": ({}, lambda out: out[:, 1] - out[:, 0]),
    "Cosine": ({}, lambda out: out[:, 1] - out[:, 0]),
    "CosineChances": ({}, lambda out: out[:, 1].log() - out[:, 0].log()),
    # In grey, the red mark is the clearer one.
    "Grey": ({"image_size": (24, 16), "groups": "tint"}, lambda out: out[:, 1] - out[:, 0]),
    "Tasks": ({"output": "heads.1"}, lambda out: out["heads"][1].diff()[:, 0]),
    "Findings": ({"outputs": (2,)}, lambda out: out[:, 2].logit()),
    "Untraceable": ({}, lambda out: out[:, 1] - out[:, 0]),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    spec = write_planted(tmp_path_factory.mktemp("planted"), np.r_[600:1000, 1500:1540, 1800:2600])
    return replace(spec, image_size=16, mean=0.4, std=0.2)


def batch(pictures, grey=False, size=(16, 16)):
    steps = [
        transforms.Grayscale() if grey else nn.Identity(),
        transforms.Resize(size, transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize(0.4, 0.2),
    ]
    return torch.stack([transforms.Compose(steps)(picture) for picture in pictures])


def trained(name):
    """The biased body, with this class's head fitted on the skewed train split."""
    module = seeded(lambda: getattr(own_networks, name)(*[2] * (name == "Mlp")))
    dataset, body = planted_dataset(), biased_module().state_dict()
    if name == "Grey":
        body["block1.0.weight"] = body["block1.0.weight"].sum(dim=1, keepdim=True) * 3
    module.load_state_dict({key: value for key, value in body.items() if "block" in key}, strict=False)
    rows = dataset.rows("train")
    pictures = batch(
        map(dataset.pictures.open, rows), name == "Grey", (24, 16) if name == "Grey" else (16, 16)
    )
    with torch.no_grad():
        features, head = module.features(pictures), module.fc
        if name == "Mlp":
            features, head = head[:-1](features), head[-1]
        if name.startswith("Cosine"):
            features = nn.functional.normalize(features - head.bias.mean())
        scaler = Scaler(features.numpy())
        fitted = logistic(scaler(features.numpy()), dataset.labels[rows], np.ones(len(rows)), 0.1)
        weight, bias = (torch.from_numpy(values).float() for values in scaler.fold(*fitted))
        weight, bias = weight[1] - weight[0], bias[1] - bias[0]
        if name.startswith("Cosine"):  # It has no bias, but its features all point much the same way.
            weight = weight + bias * features.mean(dim=0) / features.mean(dim=0).square().sum()
            head.weight.copy_(torch.stack([-weight, weight]))
        else:
            yes = 2 if name == "Findings" else 1
            head.weight[0], head.bias[0], head.weight[yes], head.bias[yes] = 0, 0, weight, bias
    return module


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.slow
def test_each_kind_gives_its_own_logits_and_is_corrected_explained_and_exported(name, data, tmp_path):
    (options, margin), module = KINDS[name], trained(name)
    torch.save(module.state_dict(), tmp_path / "model.pt")
    arch = f"{own_networks.__file__}:{name}"
    study = Study(replace(data, model=tmp_path / "model.pt", arch=arch, **options))
    rows = study.rows("test")
    files = [Image.open(Path(data.data).with_name(file)) for file in study.dataset.names[rows]]
    pictures = batch(files, name == "Grey", options.get("image_size", (16, 16)))
    with torch.no_grad():
        np.testing.assert_allclose(np.diff(study.logits(rows))[:, 0], margin(module(pictures)), atol=2e-3)
    assert not study.model.notes

    result = study.debias("leace")
    before, after = (audit.to_dict()["equalized_odds_gap"] for audit in (result.before, result.after))
    assert before > 0.3 and after < before / 2
    assert study.layers[:2] == ("block1", "block2")
    deep = study.debias("p-clarc", layer="block2")
    for kind in EXPLAINERS.keys() - {"lrp"}:  # LRP has no rule for a mean.
        shown = Shown.of_rows(study, rows[:1], kind)
        assert shown.maps().any() and (shown.maps() != shown.maps(deep)).any()
    answers = load(result.save(tmp_path / "saved"), arch).predict(pictures).table["prediction"]
    expected = result.trial.logits("test", 1.0).argmax(axis=1)
    assert list(answers == "yes") == list(expected == 1)


SOURCE = """
from pathlib import Path
from tests.builders import TinyNet
from own_settings import SCALE

print("Chatter")
Path(__file__).with_name("ran").touch()

class Net(TinyNet):
    def features(self, pictures):
        return SCALE * super().features(pictures)
"""


@pytest.fixture
def own(data, tmp_path):
    (tmp_path / "net.py").write_text(SOURCE)
    (tmp_path / "own_settings.py").write_text("SCALE = 1")
    torch.save(biased_module().state_dict(), tmp_path / "model.pt")
    return replace(data, model=tmp_path / "model.pt", arch=f"{tmp_path / 'net.py'}:Net")


@pytest.mark.slow
def test_code_runs_only_when_named_at_first_hand(own, detox, tmp_path):  # noqa: F811
    figures = detox("audit", *study_flags(own), "--json").json()
    assert detox("save", *study_flags(own), "--out", tmp_path / "study.json").code == 0
    assert detox("debias", *study_flags(own), "--out", tmp_path / "saved").code == 0
    (mark := tmp_path / "ran").unlink()

    predict = ["predict", tmp_path / "saved", "--data", own.data, "--out", tmp_path / "out.csv"]
    for arguments in (
        ["audit", "--study", tmp_path / "study.json"],
        ["--study", tmp_path / "study.json"],
        predict,
    ):
        run = detox(*arguments)
        assert run.code == 2 and "--arch" in run.err and "net.py:Net" in run.err
    with pytest.raises(DetoxError, match="--arch"):
        Study.open(tmp_path / "study.json")
    job = live.study_job(own)  # As from a page's fields, or an address.
    job.wait()
    assert "--arch" in str(job.error)
    assert not mark.exists()

    moved = Path(shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved")))
    arch = f"{moved / 'net.py'}:Net"
    assert detox("audit", "--study", moved / "study.json", "--arch", arch, "--json").json() == figures
    assert Study.open(moved / "study.json", code=arch).spec.arch == arch
    assert detox(*predict, "--arch", arch).code == 0
    assert len(pd.read_csv(tmp_path / "out.csv")) == 1240


def passes(monkeypatch):
    seen, pooled = [], Extractor.pooled
    monkeypatch.setattr(
        Extractor, "pooled", lambda self, batch: seen.append(len(batch)) or pooled(self, batch)
    )
    return seen


def test_the_cache_lasts_until_the_code_or_what_it_imports_changes(own, tmp_path, monkeypatch):
    rows, first = np.arange(8), Study(own)
    logits = first.logits(rows)
    first.save(tmp_path / "study.json")
    seen = passes(monkeypatch)
    assert (Study(own).logits(rows) == logits).all() and not seen
    (tmp_path / "own_settings.py").write_text("SCALE = 1.5")
    edited = Study.open(tmp_path / "study.json", code=own.arch)
    assert not np.allclose(edited.logits(rows), logits)
    assert "model differs" in edited.changes_since_saved[0]


def test_a_module_in_memory_shares_the_cache_only_where_all_of_it_can_be_keyed(data, monkeypatch):
    class Scaled(TinyNet):
        def __init__(self, scale):
            super().__init__()
            self.scale = torch.tensor(scale)  # In no state dict.

        def features(self, pictures):
            return self.scale * super().features(pictures)

    def logits(build):
        return Study(data, module=seeded(build), preprocessing=PREPROCESSING).logits(np.arange(8))

    first, _, seen = logits(lambda: Scaled(1.0)), logits(own_networks.Untraceable), passes(monkeypatch)
    assert (logits(lambda: Scaled(1.0)) == first).all() and not seen
    assert not np.allclose(logits(lambda: Scaled(2.0)), first)
    seen.clear()
    logits(own_networks.Untraceable)
    assert seen


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        ("class Other: ...", "Net", "no class or function called “Net”.*Other"),
        ("import torch\nimport absent_package", "Net", "at line 2: ModuleNotFoundError"),
        ("raise SystemExit(2)", "Net", "training code"),
        ("def Net(depth): ...", "Net", "needs arguments"),
        ("def Net(): return 3", "Net", "gives a int"),
        ("from torch.nn import Identity", "Identity", "does not fit net.py:Identity"),
        ("from tests.models.own_networks import Tasks", "Tasks", "(?s)output='heads.0'.*output='heads.1'"),
    ],
)
def test_bad_code_is_refused_with_its_cause(own, tmp_path, source, name, cause):
    (tmp_path / "net.py").write_text(source)
    with pytest.raises(DetoxError, match=cause):
        Study(replace(own, arch=own.arch.replace(":Net", f":{name}")))


def test_the_new_options_survive_a_saved_study_and_a_reported_command(detox, monkeypatch):  # noqa: F811
    spec = Spec(
        image_size=(24, 16),
        mean=(0.1, 0.2, 0.3),
        std=2,
        bgr=True,
        output=1,
        weights_key="ema",
        phrases=("a, b", "c"),
    )
    text = saved.dumps(spec)
    assert saved.loads(text).spec == spec and json.loads(text)["version"] == saved.VERSION
    monkeypatch.setattr("detox_core.cli.dashboard._serve", lambda *_, **__: None)
    monkeypatch.setenv("DETOX_STUDY", "")
    assert detox(*study_flags(spec)).code == 0
    assert live.launch_spec() == spec


def test_released_preprocessing_keeps_its_cache_key():
    assert repr(Preprocessing(224, 256)) == (
        "Preprocessing(size=224, resize=256, interpolation='bicubic', mean=(0.485, 0.456, 0.406), "
        "std=(0.229, 0.224, 0.225))"
    )


def test_code_that_a_study_names_but_never_needed_gains_no_consent(own, tmp_path):
    unused = f"{tmp_path / 'other.py'}:Net"
    with pytest.raises(DetoxError, match="Leave --arch out"):
        Study(Spec(model="demo", arch=unused))
    assert not consent.has_run(unused) and not consent.has_run(own.arch)
    Study(own)
    assert consent.has_run(own.arch) and not consent.has_run(unused)
