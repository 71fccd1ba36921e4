"""A wrong set-up is a question, and a sound or useless model raises none."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from detox_core import DetoxError, Preprocessing, Spec, Study
from detox_core.data.samples import Samples
from detox_core.models import checkup
from detox_core.models.predictor import Predictor
from tests.builders import PREPROCESSING, ArrayPictures, biased_module, planted_dataset, write_planted
from tests.questions import asked

SOUND = Preprocessing(128)


class Simulated(Predictor):
    """`separation` gives a preprocessing's signal and shift. Class c speaks through output `order[c]`."""

    preprocessing, guessed = SOUND, ("size", "colours")

    def __init__(self, labels, separation, random, order):
        self.labels, self.separation, self.random, self.order = labels, separation, random, order
        self.outputs, self.noise, self.seen = tuple(range(len(order))), {}, set()

    def logits(self, rows):
        return self.logits_under(SOUND, rows)

    def logits_under(self, preprocessing, rows):
        self.seen |= {(preprocessing, row) for row in rows}
        (signal, shift), eye = self.separation(preprocessing), np.eye(len(self.order))
        if preprocessing not in self.noise:
            self.noise[preprocessing] = self.random.normal(size=(len(self.labels), len(eye)))
        return (self.noise[preprocessing] + signal * eye[self.order][self.labels] + shift * eye[0])[rows]


def simulated(separation, *, seed=0, share=0.5, order=(0, 1), outside=600, **settings):
    """The questions, and the preprocessings and rows that were tried."""
    random, width = np.random.default_rng(seed), len(order)
    labels = (random.random(900) < share).astype(int) if width == 2 else np.arange(900) % width
    samples = Samples(
        classes=tuple("abcdefghijklmnopqrst"[:width]),
        labels=labels,
        attributes=pd.DataFrame(index=range(900)),
        splits=np.repeat(["fit", "test"], [outside, 900 - outside]),
        spec=Spec(positive="b", **settings),
        pictures=ArrayPictures(np.broadcast_to(np.uint8(0), (900, 200, 200, 3))),
    )
    model = Simulated(labels, separation, random, list(order))
    try:
        checkup.load_and_check(samples, lambda _: model)
    except DetoxError as error:
        return error.questions, model.seen
    return (), model.seen


@pytest.mark.parametrize(
    "changes",
    [
        {"image_size": 64},
        {"mean": (0.5,), "std": (0.5,)},
        {"bgr": True},
        {"image_size": 224, "mean": (0.0,), "std": (1.0,)},
    ],
)
def test_the_true_set_up_is_offered_from_rows_outside_the_test_split(changes):
    true = SOUND.under(Spec(**changes))

    def separation(tried):
        wrong = sum(getattr(tried, name) != getattr(true, name) for name in ("size", "std", "bgr"))
        return 3 * (1 - min(wrong / len({*changes} - {"std"}), 1)) ** 1.5, 0

    (question,), seen = simulated(separation)
    better, kept = question.choices
    assert better.settings == changes and better.evidence.startswith("9")
    assert max(row for _, row in seen) < 600
    assert not simulated(separation, **kept.settings)[0]
    assert not simulated(separation, image_size=128, mean=SOUND.mean, bgr=False)[0]


def test_a_fair_model_is_asked_about_a_set_up_that_makes_it_excellent():
    (question,), _ = simulated(lambda tried: (4 if tried.mean[0] == 0.5 else 1.1, 0), image_size=128)
    assert question.choices[0].settings == {"mean": (0.5,), "std": (0.5,)}


@pytest.mark.parametrize(("width", "signal"), [(2, 1), (6, 4), (6, 2), (20, 5)])
def test_two_swapped_outputs_are_found_among_any_number(width, signal):
    order = (*range(width - 2), width - 1, width - 2)
    (question,), seen = simulated(lambda _: (signal, 0), order=order)
    assert [choice.settings["outputs"] for choice in question.choices] == [order, tuple(range(width))]
    assert max(row for _, row in seen) < 600
    assert not simulated(lambda _: (signal, 0), order=order, outputs=range(width))[0]


def false_questions(seeds):
    """Of useless, weak and lopsided models whose set-up is right: how many ask, and how many were tried."""
    kinds = [(signal, 0, 0.5, width) for signal in (0, 0.5, 1) for width in (2, 5)]
    kinds += [(1.5, 3.5, 0.08, 2), (1, 2, 0.5, 5)]
    found = [
        simulated(lambda _, own=(signal, shift): own, seed=seed, share=share, order=range(width))[0]
        for signal, shift, share, width in kinds
        for seed in range(seeds)
    ]
    return sum(map(bool, found)), len(found)


@pytest.mark.slow
def test_sound_but_weak_models_ask_nothing():
    assert false_questions(3) == (0, 24)


@pytest.mark.slow
def test_under_one_in_a_hundred_sound_but_weak_models_asks():
    false, tried = false_questions(100)
    print(f"{false} of {tried}")
    assert false < tried / 100


def test_a_sound_model_of_a_rare_class_is_not_offered_a_mere_shift():
    for seed in range(5):
        assert not simulated(lambda tried: (1.5, 3.5 * (tried == SOUND)), seed=seed, share=0.08)[0]


def test_an_excellent_model_costs_a_few_pictures_that_a_correction_needs_anyway():
    questions, seen = simulated(lambda _: (4, 0))
    assert not questions and len(seen) <= 32 and {tried for tried, _ in seen} == {SOUND}


def test_with_only_test_rows_an_unknown_size_is_asked_and_not_tried():
    (question,), seen = simulated(lambda _: (4, 0), outside=0)
    assert {"image_size": 64} in [choice.settings for choice in question.choices]
    assert not any(choice.evidence for choice in question.choices) and {row for _, row in seen} == {0}
    assert not simulated(lambda _: (4, 0), outside=0, image_size=128, mean=0.5)[0]


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return write_planted(tmp_path_factory.mktemp("planted"), np.r_[600:800, 1500:1520, 1800:1840])


def with_module(module, preprocessing=PREPROCESSING):
    return lambda spec: Study(spec, module=module, preprocessing=preprocessing)


def test_an_own_module_is_asked_about_colours_that_were_not_given(spec):
    module = nn.Sequential(nn.Conv2d(3, 3, 1, groups=3), biased_module())
    with torch.no_grad():  # So that it takes colours from 0 to 255.
        module[0].weight.fill_(5 / 255)
        module[0].bias.fill_(-2)
    question = asked(spec, with_module(module, Preprocessing(16)))["preprocessing"]
    assert question.choices[0].settings == {"mean": (0.0,), "std": (0.003922,)}
    assert with_module(module, Preprocessing(16, mean=0.5, std=0.5))(spec).model.preprocessing.mean[0] == 0.5


def one_output(scale, offset=0):
    module = biased_module()
    weight, bias = (own.detach().diff(dim=0) for own in module.fc.parameters())
    module.fc = nn.Linear(32, 1)
    module.fc.weight.data, module.fc.bias.data = scale * weight, scale * bias + offset
    return module


def test_one_output_that_speaks_for_the_other_class_is_asked_and_turned(spec):
    turned = asked(spec, opened := with_module(one_output(-1)))["output-order"].choices[0]
    study, sound = opened(spec.answered(turned)), with_module(one_output(1))(spec)
    rows = study.rows("test")
    np.testing.assert_allclose(np.diff(study.logits(rows)), np.diff(sound.logits(rows)), atol=1e-4)
    corrected = (np.diff(own.debias("leace").trial.logits("test", 1)) for own in (study, sound))
    np.testing.assert_allclose(*corrected, atol=1e-2)


def test_a_network_that_outputs_years_is_refused(spec):
    with pytest.raises(DetoxError, match=r"does not audit regression.*bin them"):
        with_module(one_output(2, 45))(spec)
    assert with_module(one_output(2, 45))(replace(spec, assume="logits")).audit().n


def test_a_module_on_a_loader_is_checked_too():
    dataset, module, rows = planted_dataset(), biased_module(), np.arange(600, 900)
    pictures = PREPROCESSING.tensor([dataset.pictures.open(row) for row in rows])
    batches = torch.utils.data.TensorDataset(
        pictures, torch.tensor(dataset.labels[rows]), torch.tensor(rows % 5)
    )
    assert Study(batches, module=module).audit().accuracy.value > 0.7
    module.fc.weight.data, module.fc.bias.data = module.fc.weight.flip(0), module.fc.bias.flip(0)
    with pytest.raises(DetoxError, match=r"outputs=\(1, 0\)"):
        Study(batches, module=module)


@pytest.mark.parametrize("order", ["as text", "shuffled", "two swapped", "right"])
def test_class_folders_1_to_12_in_another_order(order, tmp_path):
    names, random = [str(number) for number in range(1, 13)], np.random.default_rng(0)
    for place, name in enumerate(names):
        for number in range(20):
            pixels = random.integers(0, 40, (16, 16, 3), np.uint8)
            pixels[place] = 255
            (folder := tmp_path / name / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{number}.png")
    outputs = {
        "as text": sorted(names),
        "shuffled": list(random.permutation(names)),
        "two swapped": [names[1], names[0], *names[2:]],
    }.get(order, names)
    module = nn.Sequential(nn.AdaptiveAvgPool2d((16, 1)), nn.Flatten(), nn.Linear(48, 12, bias=False))
    module[2].weight.data = torch.eye(48)[[names.index(name) for name in outputs]]
    spec, opened = Spec(data=tmp_path), with_module(module, Preprocessing(16))
    if order != "right":
        spec = spec.answered(asked(spec, opened)["output-order"].choices[0])
    study = opened(spec)
    assert (study.predictions(study.rows("all")) == study.dataset.labels).all()


@pytest.mark.slow
def test_the_reference_checkpoint_asks_for_its_size(shared_data, reference_model):
    task = {"target": "older", "positive": "yes", "groups": "gender", "arch": "resnet18"}
    spec = Spec(data=shared_data / "faces/labels.csv", model=reference_model, **task)
    better, kept = asked(spec, Study)["preprocessing"].choices
    print(better, kept)
    assert better.settings == {"image_size": 128}
    assert int(better.evidence[:2]) > int(kept.evidence[:2]) + 15
    assert not Study(spec.answered(better)).model.notes
