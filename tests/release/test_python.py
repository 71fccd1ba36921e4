"""The import paths, signatures, members and calls that the released manual teaches."""

import importlib
import inspect
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import detox_core
from tests.release.support import differences, recorded

RELEASED, OUTPUTS = recorded("python"), recorded("outputs")
DEMO = {"counts": 4, "figures": 0.015}


def broken_calls(released, function):
    """Why a call that suited the recorded signature, such as `a, b=, *, c=`, may no longer bind."""
    signature = inspect.signature(function)
    before, _, after = released.partition("*")
    positional, keywords = before.replace(",", " ").split(), after.replace(",", " ").split()
    names = [name.rstrip("=") for name in positional]
    wrong = [] if list(signature.parameters)[: len(names)] == names else [f"it is now {signature}"]
    calls = (
        (names, dict.fromkeys(name.rstrip("=") for name in keywords)),
        ((), dict.fromkeys(name.rstrip("=") for name in positional + keywords)),
        ((), dict.fromkeys(name for name in positional + keywords if not name.endswith("="))),
    )
    for values, named in calls:
        try:
            signature.bind(*values, **named)
        except TypeError as error:
            wrong.append(str(error))
    return wrong


def test_the_signature_check_can_fail():
    assert not broken_calls("a, b=, *, c=", lambda a, b=1, new=1, **options: None)
    for changed in (
        lambda b=1, a=1, *, c=1: None,
        lambda a, b, *, c=1: None,
        lambda a, b=1, *, renamed=1: None,
        lambda a, b=1, *, c=1, new: None,
        lambda a, *, b=1, c=1: None,
    ):
        assert broken_calls("a, b=, *, c=", changed)


@pytest.mark.parametrize("path", RELEASED["imports"])
def test_a_taught_import_keeps_its_names_and_signatures(path):
    module = importlib.import_module(path)
    for name, signature in RELEASED["imports"][path].items():
        found = module
        for part in name.split("."):
            found = getattr(found, part)
        assert signature is None or not broken_calls(signature, found), name


def small_module():
    """Calls a red picture ill, and leans on blue."""
    convolution, head = nn.Conv2d(3, 3, 1), nn.Linear(3, 2)
    convolution.load_state_dict({"weight": torch.eye(3)[..., None, None], "bias": torch.full((3,), 3.0)})
    head.load_state_dict({"weight": torch.tensor([[0, 0, 0], [1, 0, 0.5]]), "bias": torch.tensor([4.8, 0])})
    return nn.Sequential(convolution, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


def study_objects():
    from detox_core import Preprocessing, Spec, Study, saved

    study = Study()
    audit, result = study.audit(), study.debias("p-clarc")
    scored = Study(Spec(data="scores.csv", target="ill", groups=("region",), scores="score"))
    comparison = scored.compare(["threshold", "group-thresholds"], allow_groups=True)
    scored.save("study.json", scored.debias("group-thresholds", strength=0.8))
    found = saved.read("study.json")
    result.save("corrected")
    loaded = detox_core.load("corrected")
    predictions = loaded.predict("pictures/")
    return {
        "study": study,
        "scored": scored,
        "spec": study.spec,
        "preprocessing": Preprocessing(224, resize=256, interpolation="bilinear"),
        "audit": audit,
        "estimate": audit.gap("equalized_odds"),
        "chance": audit.chance("equalized_odds"),
        "result": result,
        "change": result.change("test"),
        "comparison": comparison,
        "entry": comparison.recommended,
        "saved": found,
        "settings": found.settings,
        "loaded": loaded,
        "predictions": predictions,
    }


def data_objects():
    from detox_core.data.dataset import load_dataset, load_pictures
    from detox_core.models.loading import open_backbone
    from detox_core.spec import Spec

    dataset = load_dataset(Spec(data="labels.csv", target="ill", groups=("region",)))
    _, pictures, _, intake = load_pictures("labels.csv")
    return {
        "dataset": dataset,
        "intake": intake,
        # The presets need the hub.
        "backbone": open_backbone("demo", pictures),
    }


def method_objects(study):
    """The manual's "Adding a method", which also keeps what `fit` is given."""
    from detox_core.correction import Correction, Edit
    from detox_core.methods import METHODS, Method

    seen = {}

    def fit(problem, layer, settings):
        features, groups = problem.features(layer), problem.groups
        means = np.array([features[groups == group].mean(axis=0) for group in np.unique(groups)])
        channel = (np.ptp(means, axis=0) / (features.std(axis=0) + 1e-9)).argmax()
        direction = np.eye(features.shape[1])[[channel]]
        seen.update(problem=problem)
        return Correction(layer=layer, edit=Edit.projection(direction, features.mean(axis=0)))

    METHODS["one-channel"] = Method(
        name="one-channel",
        title="Silence one channel",
        kind="edit",
        description="Holds the channel that differs most between groups at its mean.",
        source="This manual",
        departures="None.",
        fit=fit,
    )
    try:
        result = study.debias("one-channel")
        assert result.summary()
        return seen | {"one_channel": result.after.to_dict()}
    finally:
        del METHODS["one-channel"]


def research_objects(study, result):
    from detox_core.spec import Spec
    from detox_core.studies.ages import AgeSpec, audit_ages
    from detox_core.studies.portraits import Grid
    from detox_core.studies.probes import ProbeSettings, Subject, probe
    from detox_core.studies.reconstruction import Experiment, VaeSettings, load_tones
    from detox_core.studies.topomaps import layer_maps

    subject = Subject.open(Spec(groups=("necktie", "glasses")))
    probing = ProbeSettings(official=True, cap=32, layers=("head",))
    tiny = {"perceptual": "none", "image_size": 16, "epochs": 1, "training_size": 8, "test_size": 8}
    experiment = Experiment(load_tones(Spec()), VaeSettings(repeats=1, **tiny))
    experiment.run()
    return {
        "subject": Subject.of(study, result=result),
        "probes": probe(subject, probing),
        "atlas": layer_maps(Subject.of(study)),
        "ages": audit_ages(AgeSpec()),
        "grid": Grid(ages=(20, 60), sample=8),
        "experiment": experiment,
        "runs": experiment.finished(),
    }


def taught_objects():
    found = study_objects() | data_objects()
    return found | method_objects(found["study"]) | research_objects(found["study"], found["result"])


@pytest.fixture(scope="module")
def taught(folder):
    return SimpleNamespace(**taught_objects())


@pytest.mark.parametrize("name", RELEASED["members"])
def test_an_object_keeps_its_members(name, taught):
    found = getattr(taught, name)
    for member, signature in RELEASED["members"][name].items():
        value = getattr(found, member)
        assert signature is None or not broken_calls(signature, value), member
        assert signature is not None or not inspect.ismethod(value), member


TABLES = {
    "group_table": lambda it: it.study.audit("tune", by=["necktie", "age"]).group_table(),
    "cell_table": lambda it: it.audit.cell_table(),
    "worse": lambda it: it.change.worse(),
    "per_image": lambda it: it.scored.debias("group-thresholds").per_image(),
    "predictions": lambda it: it.predictions.table,
    "excluded": lambda it: it.predictions.intake.excluded,
    "best": lambda it: it.probes.best(),
    "confusions": lambda it: it.probes.confusions(),
    "variation": lambda it: it.atlas.variation,
    "prompts": lambda it: it.grid.prompts(),
    "overall": lambda it: it.ages.overall(),
    "slices": lambda it: it.ages.slices(["gender"]),
    "own_errors": lambda it: it.ages.own_errors(),
    "calibration": lambda it: it.ages.calibration(),
    "agreement": lambda it: it.ages.agreement(),
    "outliers": lambda it: it.ages.outliers(),
    "left_out": lambda it: it.ages.left_out(),
    "means": lambda it: it.runs.means,
    "pictures": lambda it: it.runs.pictures,
}


@pytest.mark.parametrize("name", TABLES)
def test_a_data_frame_keeps_its_columns(name, taught):
    table = TABLES[name](taught)
    assert isinstance(table, pd.DataFrame)
    assert not set(RELEASED["columns"][name]) - set(table.columns)


def test_the_exports_are_the_taught_classes(taught):
    from detox_core.spec import Spec

    assert set(RELEASED["imports"]["detox_core"]) - {"Study.open"} <= set(detox_core.__all__)
    assert Spec is detox_core.Spec
    assert isinstance(taught.spec, Spec) and isinstance(taught.result, detox_core.Result)
    with pytest.raises(detox_core.DetoxError):
        taught.study.debias("absent")


def test_the_settings_keep_their_defaults():
    for path, defaults in RELEASED["defaults"].items():
        module, _, name = path.rpartition(".")
        found = getattr(importlib.import_module(module), name)()
        values = {field: getattr(found, field) for field in defaults}
        assert {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()} == defaults


def test_the_tables_of_names_keep_their_entries(taught):
    from detox_core.methods import METHODS
    from detox_core.models.choice import PRESET_BACKBONES

    assert set(RELEASED["methods"]) <= set(METHODS)
    assert RELEASED["backbones"].items() <= PRESET_BACKBONES.items()
    assert tuple(taught.study.layers) == ("block1", "block2", "block3", "block4", "head")


def test_python_gives_the_figures_of_the_commands(taught):
    result, released = taught.result, OUTPUTS["debias"]
    found = {"before": taught.audit.to_dict(), "after": result.after.to_dict()}
    found |= {"fixed": taught.change.fixed, "broken": taught.change.broken}
    assert differences({key: released[key] for key in found}, found, **DEMO) == []
    gap = result.before.gap("equalized_odds")
    assert gap.low < gap.value == found["before"]["equalized_odds_gap"] < gap.high
    assert result.after.mean_cell_accuracy.value == found["after"]["mean_cell_accuracy"]
    assert result.model(torch.zeros(2, 3, 64, 64)).shape == (2, 2)


def test_debias_takes_every_released_option(taught):
    options = {"within_class": False, "cav": "signal", "criterion": "equalized_odds", "refit": True}
    result = taught.study.debias("p-clarc", layer="head", strength=0.5, **options)
    assert differences(OUTPUTS["debias as published"]["after"], result.after.to_dict(), **DEMO) == []


def test_sentences_are_text(taught):
    told = (taught.audit, taught.result, taught.entry.change("test"), taught.intake)
    sentences = [*(thing.summary() for thing in told), taught.comparison.verdict(), *taught.probes.verdicts()]
    sentences += [*taught.scored.dataset.intake.notes, *taught.ages.warnings()]
    assert all(isinstance(sentence, str) and sentence for sentence in sentences)


def test_a_method_from_the_manual_gives_the_released_figures(taught):
    assert differences(OUTPUTS["one channel"], taught.one_channel, **DEMO) == []


def test_a_comparison_lists_its_entries_and_saves_the_recommended(taught):
    entries = taught.comparison.entries
    assert {"original", "threshold", "group-thresholds"} <= {entry.name for entry in entries}
    assert all(0.5 < entry.change("test").after.mean_cell_accuracy.value < 1 for entry in entries)
    taught.comparison.save("recommended.zip")
    assert len(detox_core.load("recommended.zip").predict("scores.csv").table) == 900


def test_a_study_is_saved_as_a_file_and_as_text(taught, folder):
    from detox_core import Study, saved

    assert Study.open("study.json").audit().to_dict() == taught.scored.audit().to_dict()
    again = saved.loads(saved.dumps(taught.scored, (taught.saved.settings, 0.8)), folder)
    assert (again.settings.method, again.strength, again.spec.target) == ("group-thresholds", 0.8, "ill")
    assert saved.loads(saved.dumps(detox_core.Spec(seed=3))).settings is None


def test_data_and_features_are_read_as_taught(taught):
    from detox_core.data import splits
    from detox_core.data.dataset import load_pictures

    dataset = taught.dataset
    assert dataset.pictures.open(dataset.rows("test")[0]).size == (16, 16)
    dealt = splits.redeal(dataset, 1).rows("test")
    assert len(dealt) == len(dataset.rows("test")) and set(dealt) != set(dataset.rows("test"))
    names, pictures, table, intake = load_pictures("pictures")
    assert len(names) == len(pictures) == len(table) == intake.rows_kept == 80
    assert taught.backbone.store.pooled("head", range(80)).shape == (80, 32)
    assert "head" in taught.backbone.network.layers


def test_your_own_module_is_studied_with_a_table():
    from detox_core import Preprocessing, Spec, Study

    study = Study(
        Spec(data="labels.csv", target="ill", groups="region"),
        module=small_module(),
        preprocessing=Preprocessing(16, resize=20, interpolation="bilinear"),
    )
    assert differences(OUTPUTS["own module"], study.audit().to_dict()) == []
    detox_core.save(study, "uncorrected")
    assert len(detox_core.load("uncorrected", small_module()).predict(torch.zeros(3, 3, 16, 16)).table) == 3


def test_your_own_module_is_corrected_with_a_loader():
    labels, groups = torch.arange(200) % 2, torch.arange(200) // 2 % 2
    colours = torch.stack([labels - 0.5, torch.linspace(-1, 1, 200), 4.0 * groups - 2], dim=1)
    images = colours[..., None, None].repeat(1, 1, 4, 4)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(images, labels, groups), 50)
    result = detox_core.debias(small_module(), loader, "p-clarc", classes=("no", "yes"), positive=1, seed=0)
    assert (result.before.gap("equalized_odds").value, result.after.gap("equalized_odds").value) == (1, 0)
    assert result.model(images).argmax(dim=1).tolist() == labels.tolist()
    result.save("own.zip")
    table = detox_core.load("own.zip", small_module()).predict(images[:2], groups[:2]).table
    assert table["prediction"].tolist() == ["no", "yes"]
