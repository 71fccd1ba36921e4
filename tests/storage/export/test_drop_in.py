"""The user's own code, with nothing but other weights, gives the corrected model."""

import copy
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import detox_core
from detox_core import DetoxError, Study
from detox_core.correction import Correction, Edit, Thresholds
from detox_core.models.corrected import Corrected
from detox_core.models.network.heads import parts
from detox_core.models.saved_model import bundle
from detox_core.storage.export.drop_in import drop_in
from tests.builders import PREPROCESSING, TinyNet, biased_module, planted_dataset, seeded, study_of
from tests.models import own_networks
from tests.models.published import library_logits, write_model

ROWS = np.arange(12)


class Served(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone, self.criterion = biased_module(), nn.BCEWithLogitsLoss(pos_weight=torch.tensor([3.0]))


def own_spec(files, model, arch=f"{own_networks.__file__}:TinyNet"):
    return replace(files, model=model, arch=arch, image_size=16, mean=0.4, std=0.2)


@pytest.mark.parametrize(
    ("method", "layer", "dtype"),
    [
        ("p-clarc", None, torch.half),
        ("leace", "block2", torch.float),
        ("dfr", None, torch.double),
        ("threshold", None, torch.float),
    ],
)
def test_the_checkpoints_own_keys_load_strictly(method, layer, dtype, planted_files, tmp_path):
    served = nn.DataParallel(Served()).cpu().to(dtype)
    theirs = copy.deepcopy(served.state_dict())
    averaged = {key: value / 2 for key, value in theirs.items()}
    torch.save({"state_dict_ema": averaged, "state_dict": theirs, "epoch": 3}, tmp_path / "last.ckpt")
    study = Study(own_spec(planted_files, tmp_path / "last.ckpt"), weights_key="state_dict")
    result = study.debias(method, layer=layer, strength=0.8)
    state = load_file(result.save(tmp_path / "out") / "drop-in.safetensors")

    assert {key: value.dtype for key, value in state.items()} == dict.fromkeys(theirs, dtype)
    assert state["module.criterion.pos_weight"] == 3
    served.load_state_dict(state, strict=True)
    found = served.module.backbone.float()(study.model.inputs.tensor(ROWS)).detach()
    wanted, tolerance = result.trial.logits_of(ROWS, 0.8), 2e-2 if dtype == torch.half else 1e-3
    np.testing.assert_allclose(found, wanted, atol=tolerance)
    assert np.abs(wanted - study.logits(ROWS)).max() > 5 * tolerance
    readme = (tmp_path / "out/README.md").read_text()
    assert all(words in readme for words in ("biased", "'state_dict' in last.ckpt", "criterion.pos_weight"))


def test_a_module_from_python_keeps_its_wrappers_keys(planted_files, tmp_path):
    served = nn.DataParallel(biased_module()).cpu()
    study = Study(planted_files, module=served, preprocessing=PREPROCESSING)
    result = study.debias("leace")
    served.load_state_dict(load_file(result.save(tmp_path / "out") / "drop-in.safetensors"), strict=True)
    found = served.module(study.model.inputs.tensor(ROWS)).detach()
    np.testing.assert_allclose(found, result.trial.logits_of(ROWS, 1), atol=1e-3)


def test_the_terminal_says_which_threshold_or_why_not_and_an_export_is_audited(
    planted_files, tmp_path, detox
):
    torch.save(biased_module().state_dict(), tmp_path / "model.pt")
    (code := tmp_path / "net.py").write_text("from tests.builders import TinyNet\n")
    data = [
        "--data",
        planted_files.data,
        "--target",
        "label",
        "--groups",
        "badge",
        "--arch",
        f"{code}:TinyNet",
    ]
    model = ["--model", tmp_path / "model.pt", "--image-size", 16, "--mean", 0.4, "--std", 0.2]
    out = tmp_path / "out"
    run = detox("debias", *data, *model, "--threshold", 0.3, "--out", out)
    for text in (run.err, (out / "README.md").read_text()):
        assert "answer “yes” where its probability is above 0.3." in text

    run = detox("debias", *data, *model, "--method", "group-thresholds", "--out", out, "--json")
    assert "no drop-in weights" in run.err
    assert not (out / "drop-in.safetensors").exists()
    afresh = detox("audit", *data, "--model", out, "--split", "test", "--json").json()
    for key in ("accuracy", "mean_cell_accuracy", "equalized_odds_gap"):
        assert afresh[key] == run.json()["after"][key] != run.json()["before"][key]

    spec = replace(planted_files, model=out, arch=f"{code}:TinyNet")
    with pytest.raises(DetoxError, match="holds code"):
        Study(replace(spec, second_hand=True))
    before = Study(spec).predictor.digest
    code.write_text(code.read_text() + "# edited\n")
    assert Study(spec).predictor.digest != before


def normed(inputs, outputs, size, **options):
    norm = nn.BatchNorm2d(outputs)
    for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        values.data.uniform_(0.5, 1.5)
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, bias=False, **options), norm)


class Mixed(nn.Module):
    """`a` is read by a padded layer, `b` by two with batch norms, `c` by a padded one and `d` flattened."""

    def __init__(self):
        super().__init__()
        self.a, self.b = normed(3, 6, 2, stride=2), nn.Sequential(nn.Conv2d(6, 7, 3, padding=1), nn.ReLU())
        self.c = Fork()
        self.d = nn.Sequential(nn.Conv2d(5, 3, 3, 2, padding=1), nn.ReLU())
        self.e, self.fc = nn.Sequential(nn.Flatten(), nn.Linear(48, 9), nn.ReLU()), nn.Linear(9, 2)

    def forward(self, pictures):
        return self.fc(self.e(self.d(self.c(self.b(self.a(pictures))))))


class Fork(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = normed(7, 5, 1), normed(7, 5, 1)

    def forward(self, maps):
        return torch.relu(self.left(maps) + self.right(maps))


class Headless(TinyNet):
    def __init__(self):
        super().__init__()
        self.fc = nn.Conv2d(32, 1, 1)

    def forward(self, pictures):
        return self.fc(self.block3(self.block2(self.block1(pictures)))).mean((1, 2, 3))


def thresholded(corrected, pictures):
    offsets = corrected.strength * torch.tensor(corrected.correction.thresholds.common)
    return corrected.segment(None, None)(pictures) - offsets


def random_edit(network, layer):
    random, width = np.random.default_rng(0), network.cut(layer).channels
    edit = Edit(*(random.normal(size=shape) / 2 for shape in ((width, 1), (1, width), width)))
    return Correction(layer=layer, edit=edit, thresholds=Thresholds([0.2, 0.7]))


@pytest.mark.parametrize(("build", "refused"), [(Mixed, ["c"]), (Headless, [])])
def test_an_edit_folds_wherever_it_is_exact(build, refused, tmp_path):
    study, failed = study_of(planted_dataset(), seeded(build)), []
    network, pictures = study.model.network, study.model.inputs.tensor(ROWS)
    for layer in network.layers:
        correction, served = random_edit(network, layer), seeded(build, 1)
        try:
            files = drop_in(study, correction, 0.7)[0]
        except DetoxError as error:
            failed.append((layer, "hold the edit exactly" in str(error)))
            continue
        (tmp_path / layer).write_bytes(files[bundle.DROP_IN])
        served.load_state_dict(load_file(tmp_path / layer), strict=True)
        found, wanted = served(pictures), thresholded(Corrected(network, correction, 0.7), pictures)
        torch.testing.assert_close(
            found if found.ndim == 1 else found.diff()[:, 0], wanted.diff()[:, 0], atol=1e-4, rtol=1e-4
        )
    assert failed == [(layer, True) for layer in refused]


def test_a_head_with_no_bias_is_named_as_the_reason():
    module = biased_module()
    module.fc.bias = None
    with pytest.raises(DetoxError, match="linear layer with a bias"):
        drop_in(study_of(planted_dataset(), module), Correction(thresholds=Thresholds(1.0)), 1)


@pytest.mark.parametrize(
    ("method", "layer"), [("leace", None), ("dfr", None), ("leace", "block2"), ("erase-retrain", "block2")]
)
def test_a_many_label_model_keeps_its_other_outputs(method, layer, planted_files, tmp_path):
    module, biased = seeded(own_networks.Findings), biased_module()
    module.load_state_dict({k: v for k, v in biased.state_dict().items() if "block" in k}, strict=False)
    for own, theirs in zip(module.fc.parameters(), biased.fc.parameters(), strict=True):
        own.data[2] = theirs.data[1] - theirs.data[0]
    study = Study(replace(planted_files, outputs=(2,)), module=module, preprocessing=PREPROCESSING)
    result, pictures = study.debias(method, layer=layer), study.model.inputs.tensor(ROWS)
    before, models, out = module(pictures).detach(), [result.model], result.save(tmp_path / "out")
    if layer:
        assert "change the model's other outputs" in (out / "README.md").read_text()
    else:
        module.load_state_dict(load_file(out / "drop-in.safetensors"), strict=True)
        models.append(module)
    wanted = torch.from_numpy(result.trial.logits_of(ROWS, 1)).diff()[:, 0].sigmoid().float()
    for after in (model(pictures) for model in models):
        torch.testing.assert_close(after[:, [0, 1, 3, 4]], before[:, [0, 1, 3, 4]])
        torch.testing.assert_close(after[:, 2], wanted, atol=1e-3, rtol=0)
    assert (wanted - before[:, 2]).abs().max() > 0.05


class Shaped(Mixed):
    def __init__(self, shape):
        super().__init__()
        self.shape = shape

    def forward(self, pixel_values, note="none"):
        return self.shape(super().forward(pixel_values), pixel_values.mean((2, 3)), note)


@pytest.mark.parametrize("layer", ["c", "head"])
@pytest.mark.parametrize(
    "shape",
    [
        lambda logits, colour, note: {"logits": logits, "colour": colour, "note": note},
        lambda logits, colour, note: (logits, [colour, note]),
    ],
)
def test_the_corrected_module_takes_and_returns_what_the_original_does(shape, layer):
    module = seeded(lambda: Shaped(shape))
    study = study_of(planted_dataset(), copy.deepcopy(module))
    corrected = Corrected(study.model.network, random_edit(study.model.network, layer), 1)
    pictures = study.model.inputs.tensor(ROWS)
    old, new = (model(pixel_values=pictures, note="mine") for model in (module, corrected.replacement(1)))
    assert (type(new), list(parts(new))) == (type(old), list(parts(old)))
    logits, colour, note = parts(new).values()
    torch.testing.assert_close(logits, thresholded(corrected, pictures), atol=1e-4, rtol=1e-4)
    assert (note, colour.tolist()) == ("mine", pictures.mean((2, 3)).tolist())


@pytest.mark.slow
def test_a_transformers_model_gets_a_folder(planted_files, tmp_path):
    study = Study(replace(planted_files, model=write_model(tmp_path / "vit", "vit")))
    result, pictures = study.debias("leace"), study.model.inputs.tensor(ROWS)
    files = [f"{planted_files.data}".replace("labels.csv", name) for name in study.dataset.names[ROWS]]
    result.save(tmp_path / "out")
    out = result.save(tmp_path / "out")
    wanted = result.trial.logits_of(ROWS, 1)[:, ::-1]
    np.testing.assert_allclose(library_logits(out / "drop-in", files), wanted, atol=1e-3)
    assert np.abs(library_logits(tmp_path / "vit", files) - wanted).max() > 0.1
    assert (
        load_file(out / "drop-in/model.safetensors").keys()
        == load_file(tmp_path / "vit/model.safetensors").keys()
    )
    for each in (result, study.debias("leace", layer=study.layers[1])):
        found = each.model(pixel_values=pictures).logits
        np.testing.assert_allclose(found, each.trial.logits_of(ROWS, 1)[:, ::-1], atol=1e-3)

    assert detox_core.load(shutil.make_archive(out, "zip", out)).classes == ("no", "yes")
    (out / "drop-in/notes.txt").write_text("mine")
    with pytest.raises(DetoxError, match="left alone"):
        result.save(out)
