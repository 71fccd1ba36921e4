"""Studies of data frames, embeddings, Datasets and batches."""

import gc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import detox_core
from detox_core import DetoxError, Spec, Study
from detox_core.present import serving
from tests.builders import PREPROCESSING, biased_module, planted_dataset, write_planted
from tests.models.test_own_model import GROUPS, IMAGES, LABELS, NAMES, biased_model, gaps, loader
from tests.pages.test_setup_page import start, visit

ROWS = range(0, 3000, 31)
EMBEDDINGS = IMAGES.mean((2, 3)) + 0.4 * torch.randn(600, 3, generator=torch.Generator().manual_seed(1))


def scored(frame, **more):
    return Study(frame, **{"target": "ill", "groups": "region", "scores": "score"} | more)


def test_a_frame_is_corrected_as_its_file_is_and_later_edits_do_not_reach_it(frame, tmp_path):
    frame.to_csv(tmp_path / "labels.csv", index=False)
    study, filed = scored(frame, scores=frame["score"].to_numpy()), scored(tmp_path / "labels.csv")
    frame.loc[:, "score"] = 0.0
    gc.collect()
    assert study.debias().to_dict() == filed.debias().to_dict()
    assert Study(replace(study.spec, groups="age")).audit().to_dict() == filed.audit(by="age").to_dict()
    rule = detox_core.load(scored(pd.read_csv(filed.spec.data)).debias().save(tmp_path / "rule"))
    assert len(rule.predict(filed.spec.data).table) == 600
    with pytest.raises(DetoxError, match="in memory"):
        study.save(tmp_path / "study.json")
    assert not (tmp_path / "study.json").exists()


@pytest.mark.slow
def test_a_frame_may_name_or_hold_its_pictures(tmp_path):
    spec, own = write_planted(tmp_path, ROWS), {"module": biased_module(), "preprocessing": PREPROCESSING}
    table, expected = pd.read_csv(spec.data), Study(spec, **own).audit().to_dict()
    held = table.assign(file=[planted_dataset().pictures.open(row) for row in ROWS])
    for frame, more in ((table, {"images_folder": tmp_path}), (held, {})):
        assert Study(frame, target="label", groups="badge", **own, **more).audit().to_dict() == expected
    held.loc[3, "file"] = None
    assert Study(held, target="label", **own).dataset.intake.excluded["row"].tolist() == [3]


@pytest.mark.slow
def test_a_hugging_face_dataset_keeps_its_class_numbers(tmp_path):
    datasets = pytest.importorskip("datasets")
    spec, own = write_planted(tmp_path, ROWS), {"module": biased_module(), "preprocessing": PREPROCESSING}
    table, expected = pd.read_csv(spec.data), Study(spec, **own).audit("all")
    columns = {"image": [str(tmp_path / name) for name in table["file"]], "badge": table["badge"].tolist()}
    data = datasets.Dataset.from_dict(columns | {"label": (table["label"] == "yes").astype(int).tolist()})
    data = data.cast_column("image", datasets.Image()).shuffle(seed=0)
    data = data.cast_column("label", datasets.ClassLabel(names=["well", "ill"]))  # Not in name order.

    def prepare(batch):
        frames = [PREPROCESSING.frame(picture) for picture in batch.pop("image")]
        return batch | {"pixel_values": PREPROCESSING.tensor(frames)}

    prepared = data.with_transform(prepare)
    logits = own["module"](torch.stack([row["pixel_values"] for row in prepared])).tolist()
    task = {"target": "label", "groups": "badge", "positive": "ill"}
    for study in (
        Study(data, **task, **own),
        Study(prepared, **task, module=own["module"]),
        Study(data.add_column("logits", logits), **task, scores="logits"),
    ):
        assert study.dataset.classes == ("well", "ill")
        assert study.audit("all").counts.tolist() == expected.counts.tolist()
    with pytest.raises(DetoxError, match="Give one"):
        Study(datasets.DatasetDict(test=data), **task)


def test_datasets_and_dict_batches_give_what_tuples_do():
    expected = detox_core.debias(biased_model(), loader(NAMES)).after.counts.tolist()
    records = [
        {"pixel_values": image, "mask": image[0], "labels": label, "side": side, "id": number}
        for number, (image, label, side) in enumerate(zip(IMAGES, LABELS, NAMES, strict=True))
    ]
    batches = DataLoader(records, 50, shuffle=True, generator=torch.Generator().manual_seed(0))
    for result in (
        detox_core.debias(biased_model(), batches, groups="side"),
        Study(TensorDataset(IMAGES, LABELS), module=biased_model(), groups=NAMES).debias(),
        Study(TensorDataset(IMAGES, LABELS, 1 - GROUPS), module=biased_model()).debias(),
    ):
        assert result.after.counts.tolist() == expected
        assert gaps(result) == pytest.approx([1, 0], abs=0.1)
    with pytest.raises(DetoxError, match="may shuffle"):
        Study(batches, module=biased_model(), groups=NAMES)


@pytest.mark.parametrize("method", ["leace", "dfr"])
def test_a_head_on_embeddings_is_corrected(method, tmp_path):
    head, data = biased_model()[-1], {"labels": LABELS, "groups": NAMES, "embeddings": EMBEDDINGS}
    study = Study(**data, module=head)
    result, rows = study.debias(method), study.rows("test")
    assert gaps(result)[0] > 0.7 and gaps(result)[1] < 0.15
    said = result.model(EMBEDDINGS).argmax(1)
    assert (said == LABELS)[rows].float().mean() == pytest.approx(result.after.accuracy.value)
    opened = detox_core.load(result.save(tmp_path / "head"), nn.Linear(3, 2, bias=False))
    assert opened.predict(EMBEDDINGS).table["prediction"].astype(int).tolist() == said.tolist()
    recovered = Study(**data, scores=head(EMBEDDINGS).softmax(1)).debias(method)
    assert recovered.before.counts.tolist() == result.before.counts.tolist()
    assert gaps(recovered) == pytest.approx(gaps(result), abs=0.03)


def test_embeddings_alone_get_a_head_that_is_judged_on_other_rows():
    spoilt = EMBEDDINGS.clone()
    spoilt[7, 0] = torch.nan
    study = Study(labels=LABELS, groups=NAMES, embeddings=spoilt)
    found = study.audit()
    assert (found.split, found.left_out, found.warnings[0].code) == ("test", 1, "head-fitted")
    assert found.accuracy.value > 0.95
    with pytest.raises(DetoxError, match="No linear head"):
        Study(labels=LABELS, groups=NAMES, embeddings=EMBEDDINGS, scores=EMBEDDINGS.prod(1).sigmoid())
    with pytest.raises(DetoxError, match="only the model's head"):
        Study(labels=LABELS, groups=NAMES, embeddings=EMBEDDINGS, module=biased_model())


@pytest.mark.parametrize("kind", ["frame", "embeddings"])
@pytest.mark.slow
def test_the_dashboard_shows_data_in_memory(kind, frame, monkeypatch):
    monkeypatch.setattr(serving, "_ports", [1])  # As if its server ran. AppTest stands in for it.
    monkeypatch.setattr(serving, "shown", {})
    for name in (serving.STUDY_VARIABLE, serving.SAVED_VARIABLE):
        monkeypatch.setenv(name, "")
    study = scored(frame) if kind == "frame" else Study(labels=LABELS, groups=NAMES, embeddings=EMBEDDINGS)
    study.dashboard(browser=False, wait=False)
    ((spec, _),) = serving.shown.values()
    app = start(Spec.from_dict(spec.to_dict()), "audit")
    assert app.get("html") and not app.exception
    for page in ("debias", "saliency", "setup"):
        assert not visit(app, page).exception and not app.error, page


@pytest.mark.parametrize("wrong", [3.5j, object(), [[1], 2], np.ones((2, 2))], ids=lambda v: type(v).__name__)
def test_a_wrong_type_gets_a_remedy(wrong, frame):
    study = scored(frame)
    result, names = study.debias(), [name for name in vars(Spec()) if name != "second_hand"]
    calls = [(Spec, name) for name in names]
    calls += [(Study, name) for name in ("spec", "module", "preprocessing", "device", "labels")]
    calls += [(lambda **one: scored(frame, **one), name) for name in (*names, "embeddings", "identities")]
    calls += [(study.audit, "split"), (study.audit, "by"), (study.at, "threshold"), (study.diff, "against")]
    calls += [(study.debias, name) for name in ("method", "layer", "strength", "criterion", "refit")]
    calls += [(study.compare, name) for name in ("methods", "criterion", "accuracy_loss", "aim", "floor")]
    calls += [(call, "path") for call in (study.save, Study.open, result.save, detox_core.load)]
    calls += [(study.discover, "words"), (study.dashboard, "port"), (result.change, "by")]
    calls += [(lambda model: detox_core.debias(model, loader()), "model"), (study.check, "max_gap")]
    calls += [(lambda batches: detox_core.debias(biased_model(), batches), "batches")]
    calls += [(lambda subject: detox_core.save(subject, "unwritten"), "subject")]
    calls += [(getattr(result.after, name), "criterion") for name in ("gap", "chance", "summary")]
    calls += [
        (detox_core.Preprocessing, "size"),
        (lambda mean: detox_core.Preprocessing(8, mean=mean), "mean"),
    ]
    escaped = []
    for call, name in calls:
        try:
            escaped.append((name, call(**{name: wrong})))
        except DetoxError:
            continue
        except Exception as error:
            escaped.append((name, error))
    assert not escaped
