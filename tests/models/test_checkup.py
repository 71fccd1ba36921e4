"""A wrong set-up is caught, and a sound or useless model raises no offer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from detox_core import Preprocessing, Spec, Study
from detox_core.data.samples import Samples
from detox_core.errors import with_code
from detox_core.models import checkup
from tests.builders import ArrayPictures, biased_module, write_planted

SOUND = Preprocessing(128)


def simulated(separation, *, seed=0, share=0.5, n_classes=2, spec=None):
    """Offers and the rows asked for. `separation` gives a preprocessing's signal and shift."""
    random, asked = np.random.default_rng(seed), []
    labels = (random.random(900) < share).astype(int) if n_classes == 2 else np.arange(900) % n_classes
    samples = Samples(
        classes=tuple("abcdefgh"[:n_classes]),
        labels=labels,
        attributes=pd.DataFrame(index=range(900)),
        splits=np.repeat(["fit", "test"], [600, 300]),
        spec=spec or Spec(positive="b"),
        pictures=ArrayPictures(np.broadcast_to(np.uint8(0), (900, 200, 200, 3))),
    )
    noise = {}

    def under(preprocessing, rows):
        asked.extend((preprocessing, row) for row in rows)
        signal, shift = separation(preprocessing)
        own = noise.setdefault(preprocessing, random.normal(size=(900, n_classes)))
        return (own + signal * np.eye(n_classes)[labels] + shift * np.eye(n_classes)[0])[rows]

    subject = checkup.Subject(lambda rows: under(SOUND, rows), range(n_classes), SOUND, under)
    return checkup.offers(samples, subject), set(asked)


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
        wrong = sum(getattr(tried, name) != getattr(true, name) for name in ("size", "mean", "bgr"))
        return 3 * (1 - min(wrong / len({*changes} - {"std"}), 1)) ** 1.5, 0

    (offer,), asked = simulated(separation)
    assert offer.values["changes"] == changes
    assert max(row for _, row in asked) < 600


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("signal", [0, 0.5])
def test_a_useless_or_weak_model_raises_no_offer(signal, n_classes):
    assert not any(simulated(lambda _: (signal, 0), seed=s, n_classes=n_classes)[0] for s in range(8))


def test_a_sound_model_of_a_rare_class_is_not_offered_a_mere_shift():
    for seed in range(5):
        assert not simulated(lambda tried: (1.5, 3.5 * (tried == SOUND)), seed=seed, share=0.08)[0]


@pytest.mark.parametrize(("signal", "most"), [(4, 32), (1.5, 96)])
def test_a_sound_set_up_costs_a_few_pictures_that_a_correction_needs_anyway(signal, most):
    offers, asked = simulated(lambda _: (signal, 0))
    assert not offers and len(asked) <= most and {tried for tried, _ in asked} == {SOUND}


def test_a_real_network_with_the_wrong_normalisation_gets_the_option_and_is_not_switched(tmp_path):
    spec = write_planted(tmp_path, np.r_[600:800, 1500:1520, 1800:1840])
    module = nn.Sequential(nn.Conv2d(3, 3, 1, groups=3), biased_module())
    with torch.no_grad():  # So that it takes pictures normalised by 0.5 and 0.5.
        module[0].weight.fill_(2.5)
        module[0].bias.fill_(0.5)
    study = Study(spec, module=module, preprocessing=Preprocessing(16, mean=0, std=1))
    (offer,) = with_code(study.warnings("test", study.audit()), checkup.CODE)
    assert "--mean 0.5 --std 0.5" in offer and study.model.preprocessing.mean == (0, 0, 0)
    mended = replace(spec, **offer.values["changes"])
    assert not Study(mended, module=module, preprocessing=study.model.preprocessing).model.notes


@pytest.mark.parametrize("order", ["as text", "shuffled", "right"])
def test_class_folders_1_to_12_in_another_order(order, tmp_path):
    names, random = [str(number) for number in range(1, 13)], np.random.default_rng(0)
    for place, name in enumerate(names):
        for number in range(10):
            pixels = random.integers(0, 40, (16, 16, 3), np.uint8)
            pixels[place] = 255
            (folder := tmp_path / name / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{number}.png")
    outputs = {"as text": sorted(names), "shuffled": list(random.permutation(names)), "right": names}[order]
    module = nn.Sequential(nn.AdaptiveAvgPool2d((16, 1)), nn.Flatten(), nn.Linear(48, 12, bias=False))
    module[2].weight.data = torch.eye(48)[[names.index(name) for name in outputs]]
    notes = Study(Spec(data=tmp_path), module=module, preprocessing=Preprocessing(16)).model.notes
    option = "--outputs " + ",".join(str(outputs.index(name)) for name in names)
    assert [option in note for note in notes] == [True] * (order != "right")
