"""Pictures to stored activations, against a plain loop: `python -m tests.benchmarks.embedding FOLDER MODEL`.

MODEL is a torchvision ResNet-18 checkpoint. Both sides read, decode and resize the same files. Detox also
checks and hashes them first, keeps every layer's features, and writes them to an empty cache.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from torchvision import transforms

from detox_core.data.pictures.finder import Finder
from detox_core.data.pictures.images import FilePictures
from detox_core.models.activations.store import ActivationStore
from detox_core.models.loading import open_backbone
from detox_core.models.preprocessing import IMAGENET_MEAN, IMAGENET_STD, PictureInputs

BATCH = 32


def plain_loop(module, files, size):
    prepare = transforms.Compose(
        [
            transforms.Resize((size, size), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD),
        ]
    )
    features = []
    with torch.no_grad():
        for start in range(0, len(files), BATCH):
            batch = [prepare(Image.open(file).convert("RGB")) for file in files[start : start + BATCH]]
            features.append(module(torch.stack(batch)))
    return torch.cat(features).numpy()


def stored(model, folder, files):
    pictures = FilePictures([str(file) for file in files], Finder(folder))
    pictures.check()
    with tempfile.TemporaryDirectory() as cache:
        store = ActivationStore(model.network, PictureInputs(pictures, model.preprocessing), Path(cache))
        return store.pooled("head", range(len(files)))


def measure(folder, checkpoint, *, pictures=320, rounds=3, sizes=(128, 224)):
    """By size: `ratio` is how many times as fast Detox is, from the medians of alternating rounds."""
    folder = Path(folder).absolute()
    files = sorted(folder.rglob("*.jpg"))[:pictures]
    module = torchvision.models.resnet18().eval()
    module.fc = torch.nn.Identity()
    state = torch.load(checkpoint, weights_only=True)
    module.load_state_dict({name: value for name, value in state.items() if not name.startswith("fc.")})
    figures = {}
    for size in sizes:
        model = open_backbone(str(checkpoint), FilePictures([], Finder(folder)), size, "resnet18")
        sides = {
            "plain": lambda chosen, size=size: plain_loop(module, chosen, size),
            "detox": lambda chosen, model=model: stored(model, folder, chosen),
        }
        seconds, features = {name: [] for name in sides}, {}
        for run in sides.values():
            run(files[:BATCH])
        for _ in range(rounds):
            for name, run in sides.items():
                wall, processor = time.perf_counter(), time.process_time()
                features[name] = run(files)
                seconds[name].append((time.perf_counter() - wall, time.process_time() - processor))
        np.testing.assert_allclose(features["detox"], features["plain"], rtol=1e-4, atol=1e-4)
        plain, detox = (np.median(seconds[name], axis=0).tolist() for name in sides)
        figures[size] = {
            "ratio": plain[0] / detox[0],
            "cpu_time_ratio": plain[1] / detox[1],
            "plain_pictures_per_second": len(files) / plain[0],
            "detox_pictures_per_second": len(files) / detox[0],
            "largest_difference": float(np.abs(features["detox"] - features["plain"]).max()),
        }
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:]), indent=1))
