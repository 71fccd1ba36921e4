"""A reloaded model predicts as the study did, for every kind of correction and network."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import detox_core
from detox_core import DetoxError, Spec, Study
from detox_core.correction import Correction, Edit, Thresholds
from detox_core.metrics.decisions import decide, scores
from detox_core.models.corrected import Corrected
from detox_core.models.formats import published
from detox_core.models.formats.loaded_module import LoadedModule
from detox_core.models.saved_model.packing import pack, unpack
from tests.builders import SIZE, TinyNet, planted_dataset, planted_study, seeded, study_of, write_planted


def assert_same(predictions, study, logits):
    dataset = study.dataset
    assert predictions.table["prediction"].tolist() == [
        dataset.classes[place] for place in decide(logits, dataset.positive)
    ]
    np.testing.assert_allclose(predictions.table["score"], scores(logits, dataset.positive), atol=1e-4)


@pytest.mark.parametrize(
    ("method", "layer", "n_classes"),
    [
        ("p-clarc", None, 2),
        ("leace", "block2", 2),
        ("dfr", None, 2),
        ("threshold", None, 2),
        ("group-thresholds", None, 2),
        ("p-clarc", "block3", 3),
    ],
)
def test_own_module_reloads(method, layer, n_classes, tmp_path):
    study = planted_study(n_classes=n_classes)
    result, rows = study.debias(method, layer=layer, strength=0.8), study.rows("test")
    path, blank = result.save(tmp_path / "model.zip"), seeded(lambda: TinyNet(n_classes), 5)
    untouched = blank.fc.weight.clone()
    saved = detox_core.load(path, blank)
    predictions = saved.predict(study.model.store.inputs.tensor(rows), study.dataset.attributes.iloc[rows])
    assert_same(predictions, study, result.trial.logits("test", 0.8))
    assert not np.allclose(result.trial.logits("test", 0.8), study.logits(rows), atol=1e-3)
    assert torch.equal(blank.fc.weight, untouched)
    assert saved.manifest["metrics"]["after"] == result.after.to_dict()


class Functional(TinyNet):
    """A cut that is no module's input or output, a head with no bias and a softmax."""

    def __init__(self):
        super().__init__(5)
        self.block3, self.fc = nn.Conv2d(24, 32, 1), nn.Linear(32, 5, bias=False)

    def forward(self, pictures):
        maps = torch.relu(self.block3(self.block2(self.block1(pictures))))
        return self.fc(maps.mean((2, 3))).softmax(1)


class Untraceable(TinyNet):
    def forward(self, pictures):
        return {"logits": super().forward(pictures if pictures.shape[1] == 3 else -pictures)}


class Headless(TinyNet):
    def __init__(self):
        super().__init__()
        self.fc = nn.Conv2d(32, 1, 1)

    def forward(self, pictures):
        return self.fc(self.block3(self.block2(self.block1(pictures)))).mean((1, 2, 3))


@pytest.mark.parametrize(("build", "outputs"), [(Functional, (3, 1)), (Untraceable, None), (Headless, None)])
def test_an_edit_with_new_weights_at_every_layer(build, outputs):
    study = study_of(planted_dataset(), seeded(build), outputs=outputs)
    network, random = study.model.network, np.random.default_rng(0)
    pictures = study.model.store.inputs.tensor(range(8))
    for cut in network.cuts:
        width = cut.channels
        edit = Edit(*(random.normal(size=shape) / 3 for shape in ((width, 1), (1, width), width)))
        tail = network.tail_parameters(cut.name)
        weights = {name: own.numpy() + random.normal(0, 0.1, own.shape) for name, own in tail.items()}
        correction = Correction(layer=cut.name, edit=edit, weights=weights)
        reloaded = unpack(*pack(study.model, correction, 0.7, None), seeded(build, 1))
        expected = Corrected(network, correction, 0.7).segment(None, None)(pictures)
        torch.testing.assert_close(reloaded(pictures), expected, atol=1e-4, rtol=1e-4)


def test_a_missing_or_different_module_is_refused(planted, tmp_path):
    class Doubled(TinyNet):
        def features(self, pictures):
            return 2 * super().features(pictures)

    path = planted.debias().save(tmp_path / "model")
    for module, reason in ((None, "own module"), (TinyNet(3), "do not fit"), (Doubled(), "other results")):
        with pytest.raises(DetoxError, match=reason):
            detox_core.load(path, module)


def test_the_original_is_saved_uncorrected(planted, tmp_path):
    saved, rows = detox_core.load(detox_core.save(planted, tmp_path / "m"), TinyNet()), planted.rows("tune")
    assert_same(saved.predict(planted.model.store.inputs.tensor(rows)), planted, planted.logits(rows))
    assert saved.manifest["settings"]["method"] == "original"


def test_unseen_groups_get_the_common_threshold_and_are_counted(planted, tmp_path):
    result = planted_study().debias("group-thresholds")
    result.trial.correction = Correction(thresholds=Thresholds(1.0, {("plain",): -2.0, ("marked",): 3.0}))
    saved = detox_core.load(result.save(tmp_path / "model"), TinyNet())
    batch = planted.model.store.inputs.tensor([0] * 4)
    predictions = saved.predict(batch, {"badge": ["PLAIN ", "marked", "new", None]})
    assert_same(predictions, planted, planted.logits(np.zeros(4, int)) - [[0, -2], [0, 3], [0, 1], [0, 1]])
    assert predictions.fallbacks == 2
    with pytest.raises(DetoxError, match="no column 'badge'"):
        saved.predict(batch)


def test_class_offsets_reload(tmp_path):
    study = planted_study(n_classes=3)
    result, batch = study.debias("p-clarc", strength=0.5), study.model.store.inputs.tensor([0, 0])
    result.trial.correction = Correction(thresholds=Thresholds([2, 0, -4], {("plain",): [0, 6, 2]}))
    saved = detox_core.load(result.save(tmp_path / "model"), TinyNet(3))
    predictions = saved.predict(batch, {"badge": ["plain", "new"]})
    assert_same(predictions, study, study.logits(np.zeros(2, int)) - [[0, 3, 1], [1, 0, -2]])
    assert predictions.fallbacks == 1


def test_a_backbone_reloads_without_its_source(tmp_path, monkeypatch, detox):
    from detox_core.models.formats.demo_net import load_demo_net
    from tests.builders import PREPROCESSING

    spec = write_planted(tmp_path, np.arange(0, 3000, 7))
    with monkeypatch.context() as patch:
        patch.setattr(published, "current_config", lambda *_: {})
        patch.setattr(
            published,
            "_from_torchvision",
            lambda *_: LoadedModule(load_demo_net(), PREPROCESSING, "", "demo"),
        )
        study = Study(Spec.from_dict(spec.to_dict() | {"model": "some/backbone", "image_size": SIZE}))
    result = study.debias(layer="block3")
    path, out = result.save(tmp_path.parent / "backbone"), tmp_path.parent / "predictions.csv"
    expected = result.trial.logits_of(study.rows("all"), 1.0)
    assert_same(detox_core.load(path).predict(spec.data), study, expected)

    (tmp_path / "labels.csv").unlink()
    (tmp_path / "broken.png").write_text("not a picture")
    run = detox("predict", path, "--data", tmp_path, "--out", out)
    assert run.code == 0
    assert "'broken.png'" in run.err
    written = pd.read_csv(out)
    assert list(written) == ["file", "score", "prediction"]
    by_file = written.set_index("file")["score"]
    np.testing.assert_allclose(by_file[study.dataset.names], scores(expected, 1), atol=1e-4)


def test_a_rule_on_scores_from_the_command_line(table, tmp_path, detox):
    study = ["--data", table, "--target", "ill", "--groups", "region", "--scores", "score"]
    run = detox("debias", *study, "--method", "group-thresholds", "--out", tmp_path / "rule", "--json")
    assert detox("predict", tmp_path / "rule", "--data", table, "--out", tmp_path / "out.csv").code == 0
    rows = pd.read_csv(table).join(pd.read_csv(tmp_path / "out.csv")["prediction"]).query("split == 'test'")
    hits = rows.query("ill == 'yes' and prediction == 'yes'").groupby("region").size().to_dict()
    before, after = (
        {g["group"]["region"]: g["tp"] for g in run.json()[at]["groups"]} for at in ("before", "after")
    )
    assert hits == after != before
    assert detox("predict", tmp_path / "rule", "--data", table, "--out", table).code == 2


def test_new_rows_keep_the_scale_and_bins_of_the_study(tmp_path):
    random = np.random.default_rng(0)
    age, label = random.integers(20, 60, 600), random.integers(2, size=600)
    logit = 2.0 * label - 1 + (age >= 40) + random.normal(size=600)
    pd.DataFrame({"y": label, "age": age, "score": logit}).to_csv(tmp_path / "old.csv", index=False)
    spec = Spec(data=tmp_path / "old.csv", target="y", groups="age", scores="score", bins={"age": (40,)})
    result = Study(spec).debias("group-thresholds")
    young, old = result.trial.correction.thresholds.by_group.values()
    (tmp_path / "new.csv").write_text("age,score\n39.5,0.25\n40,0.5\n41,\n")
    predictions = detox_core.load(result.save(tmp_path / "rule")).predict(tmp_path / "new.csv")
    np.testing.assert_allclose(predictions.table["score"], 1 / (1 + np.exp([young - 0.25, old - 0.5])))
    assert (predictions.fallbacks, len(predictions.intake.excluded)) == (0, 1)


def test_a_file_of_thresholds_replaces_an_exports_own_as_one_threshold_does(tmp_path):
    spec = replace(write_planted(tmp_path, range(1800, 1900)), model="demo")
    export = detox_core.save(Study(replace(spec, threshold=0.9)), tmp_path / "export")
    (tmp_path / "cuts.csv").write_text("name,threshold\nlabel,0.3\n")
    own, given, from_file = (
        Study(replace(spec, model=export, **point)).logits(np.arange(20))
        for point in ({}, {"threshold": 0.3}, {"thresholds": tmp_path / "cuts.csv"})
    )
    np.testing.assert_array_equal(from_file, given)
    assert not np.allclose(own, given)
