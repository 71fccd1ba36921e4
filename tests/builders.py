"""A study with a planted bias that builds in about a second.

The class is the brightness of a green band at the top of a small picture, which is noisy. Two marks
at the bottom, a red `tint` (three values) and a blue `badge` (two), are clear and go with the class
in every split but test, so a network trained on them leans on the marks.
"""

import copy
import hashlib
from functools import cache

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn

from detox_core.data.pictures.images import Pictures
from detox_core.data.samples import Samples
from detox_core.evaluation.evaluator import Evaluator
from detox_core.models.activations.store import ActivationStore
from detox_core.models.linear import Scaler, logistic
from detox_core.models.network.stages import Network
from detox_core.models.predictor import Model, ScoreColumn
from detox_core.models.preprocessing import PictureInputs, Preprocessing
from detox_core.spec import Spec
from detox_core.study import Study

SIZE = 16
PREPROCESSING = Preprocessing(SIZE, mean=(0.4, 0.4, 0.4), std=(0.2, 0.2, 0.2))
LAYERS = ("block1", "block2", "block3", "head")
ATTRIBUTES = {"tint": ("dark", "medium", "bright"), "badge": ("plain", "marked")}
# Rows, and the share of marks that are set by the class and not by chance.
_SPLITS = {"train": (600, 0.8), "fit": (900, 0.4), "tune": (300, 0.4), "test": (1200, 0.0)}


class ArrayPictures(Pictures):
    def __init__(self, pixels):
        self.pixels = pixels

    def __len__(self):
        return len(self.pixels)

    def open(self, row):
        return Image.fromarray(self.pixels[row])

    def digest(self, row):
        return hashlib.sha256(self.pixels[row].tobytes()).hexdigest()

    def name(self, row):
        return f"{row}.png"

    def take(self, rows):
        return ArrayPictures(self.pixels[rows])


class TinyNet(nn.Module):
    def __init__(self, n_outputs=2):
        super().__init__()
        self.block1 = nn.Sequential(nn.Conv2d(3, 16, 2, stride=2), nn.ReLU(inplace=True))
        self.block2 = nn.Sequential(nn.Conv2d(16, 24, 2, stride=2), nn.ReLU(inplace=True))
        self.block3 = nn.Sequential(nn.Conv2d(24, 32, 1), nn.ReLU(inplace=True))
        self.fc = nn.Linear(32, n_outputs)

    def features(self, pictures):
        return self.block3(self.block2(self.block1(pictures))).mean(dim=(2, 3))

    def forward(self, pictures):
        return self.fc(self.features(pictures))


def seeded(build, seed=0):
    """A module with repeatable starting weights, leaving the global generator as it was."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return build().eval()


@cache
def _planted(n_classes):
    random = np.random.default_rng(0)
    sizes, skews = zip(*_SPLITS.values(), strict=True)
    splits, skew = np.repeat(list(_SPLITS), sizes), np.repeat(skews, sizes)
    n = len(splits)
    labels = np.arange(n) % n_classes
    pixels = random.normal(0.3, 0.03, (n, SIZE, SIZE, 3))
    level = (labels + random.normal(0, 0.45, n)) / (n_classes - 1)
    pixels[:, : SIZE // 2, :, 1] += (0.15 + 0.2 * level)[:, None, None]
    attributes = {}
    for (column, values), channel, left in zip(ATTRIBUTES.items(), (0, 2), (0, SIZE // 2), strict=True):
        top = len(values) - 1
        codes = np.where(
            random.random(n) < skew, labels * top // (n_classes - 1), random.integers(top + 1, size=n)
        )
        pixels[:, SIZE // 2 :, left : left + SIZE // 2, channel] += (0.4 * codes / top)[:, None, None]
        attributes[column] = pd.Categorical.from_codes(codes, values, ordered=True)
    return (255 * pixels.clip(0, 1)).astype(np.uint8), labels, pd.DataFrame(attributes), splits


def planted_dataset(groups="badge", *, n_classes=2):
    pixels, labels, attributes, splits = _planted(n_classes)
    return Samples(
        classes=("no", "yes", "very")[:n_classes],
        labels=labels,
        attributes=attributes.copy(),
        splits=splits,
        spec=Spec(data="planted", target="label", positive="yes", groups=groups),
        pictures=ArrayPictures(pixels),
        has_named_test=True,
    )


@cache
def _trained(n_classes):
    dataset = planted_dataset(n_classes=n_classes)
    rows = dataset.rows("train")
    pictures = PictureInputs(dataset.pictures, PREPROCESSING).tensor(rows)
    module = seeded(lambda: TinyNet(n_classes))
    # Only the head is fitted. Trained whole, so small a network keeps one feature, and any erasure ends it.
    with torch.no_grad():
        for block in (module.block1, module.block2, module.block3):
            nn.init.orthogonal_(block[0].weight, 2**0.5, torch.Generator().manual_seed(0))
            block[0].bias.fill_(0.5)
        features = module.features(pictures).numpy()
        scaler = Scaler(features)
        head = scaler.fold(*logistic(scaler(features), dataset.labels[rows], np.ones(len(rows)), 0.1))
        for own, fitted in zip(module.fc.parameters(), head, strict=True):
            own.copy_(torch.from_numpy(fitted))
    return module


def biased_module(n_classes=2):
    """A fresh copy of the network that was trained on the skewed train split."""
    return copy.deepcopy(_trained(n_classes))


def study_of(dataset, module=None, *, cache_root=None, **network_options):
    """A study of any data set with `module` (by default the biased one), which it takes over."""
    n_classes = len(dataset.classes)
    module = biased_module(n_classes) if module is None else module
    network = Network(
        module, (3, SIZE, SIZE), n_classes=n_classes, positive=dataset.positive, **network_options
    )
    store = ActivationStore(network, PictureInputs(dataset.pictures, PREPROCESSING), cache_root)
    return assembled(dataset, Model(store, "a tiny network", preprocessing=PREPROCESSING))


def planted_study(groups="badge", *, n_classes=2, cache_root=None):
    """A new study. `groups` is "badge", "tint" or both; activations are shared unless `cache_root` is set."""
    return study_of(planted_dataset(groups, n_classes=n_classes), cache_root=cache_root)


def plain_forward(module, study, rows, batch_size=256):
    """The module's outputs on the pictures themselves, with no stored activations involved."""
    with torch.no_grad():
        batches = study.model.store.inputs.tensor(rows).split(batch_size)
        return torch.cat([module(batch) for batch in batches]).numpy()


def write_planted(folder, rows):
    """Some rows as picture files and a label table. Returns their set-up."""
    dataset = planted_dataset()
    names = [dataset.pictures.name(row) for row in rows]
    for row, name in zip(rows, names, strict=True):
        dataset.pictures.open(row).save(folder / name)
    labels = np.array(dataset.classes)[dataset.labels[rows]]
    table = dataset.attributes.iloc[rows].assign(file=names, label=labels, split=dataset.splits[rows])
    table.to_csv(folder / "labels.csv", index=False)
    return Spec(data=folder / "labels.csv", target="label", positive="yes", groups="badge")


def assembled(samples, model):
    """A study of samples that a test has made or changed. With no model, their own scores are audited."""
    study = Study.__new__(Study)
    Evaluator.__init__(study, samples, model or ScoreColumn(samples))
    return study
