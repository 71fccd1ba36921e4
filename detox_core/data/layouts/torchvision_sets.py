"""CIFAR and Caltech-101, from the folders that torchvision downloads. Neither has groups of its own."""

from pathlib import Path

import numpy as np
from PIL import Image

from detox_core.base import jobs
from detox_core.data.files import stamp
from detox_core.data.layouts.layout import Layout, text_table
from detox_core.data.pictures.images import ArrayPictures
from detox_core.errors import DetoxError, Notice
from detox_core.spec import Spec

_CIFARS = {"cifar-10-batches-py": "CIFAR10", "cifar-100-python": "CIFAR100"}
_CALTECH = "caltech101/101_ObjectCategories"


def read_cifar(path: Path, _: Spec | None = None) -> Layout | None:
    found = [place for place in (path, *(path / name for name in _CIFARS)) if place.name in _CIFARS]
    found = [place for place in found if place.is_dir()]
    if not found:
        return None
    if len(found) > 1:
        raise DetoxError(f"{path} holds both CIFAR-10 and CIFAR-100. Give the folder of one.")
    from torchvision import datasets

    folder, kind = found[0], _CIFARS[found[0].name]
    name = kind.replace("CIFAR", "CIFAR-")
    stamps = {file: stamp(file) for file in folder.iterdir()}
    try:
        # The batches are pickles. torchvision checks each against its published checksum before opening it.
        train, test = (getattr(datasets, kind)(folder.parent, train=train) for train in (True, False))
    except RuntimeError as error:
        raise DetoxError(
            f"The files in {folder} are not all {name} as published, so none was opened. Download it again."
        ) from error
    pixels = np.concatenate([train.data, test.data])
    brightness = pixels.mean(axis=(1, 2, 3))
    sizes = {"train": len(train.data), "test": len(test.data)}
    table = text_table(
        {
            "id": [f"{split}-{row}" for split, size in sizes.items() for row in range(size)],
            "class": [train.classes[code] for code in (*train.targets, *test.targets)],
            "brightness": np.where(brightness < np.median(brightness), "darker", "lighter"),
            "split": np.repeat(list(sizes), list(sizes.values())),
        }
    )
    return Layout(
        name=name,
        table=table,
        notes=[
            Notice(
                "column-added",
                f"{name} has no groups, so Detox added 'brightness': "
                "darker or lighter than the median picture.",
            )
        ],
        measured=("brightness",),
        stamps=stamps,
        task=Spec(target="class", groups=("brightness",), image_column=""),
        own_pictures=ArrayPictures(table["id"].to_numpy(object), pixels),
    )


def read_caltech101(path: Path, _: Spec | None = None) -> Layout | None:
    roots = (root for root in (path, *path.parents[:2]) if (root / _CALTECH).is_relative_to(path))
    root = next((root for root in roots if (root / _CALTECH).is_dir()), None)
    if root is None:
        return None
    from torchvision.datasets import Caltech101

    try:
        listed = Caltech101(root)
    except (RuntimeError, ValueError, NotADirectoryError) as error:
        raise DetoxError(
            f"{root / _CALTECH} is not Caltech-101 as published: a folder is absent, or a stray file lies "
            "among them. Download it again, or rename the folder to read it as one folder for each class."
        ) from error
    classes = [listed.categories[code] for code in listed.y]
    files = [f"{name}/image_{number:04d}.jpg" for name, number in zip(classes, listed.index, strict=True)]
    shapes: list[str] = []
    for file in files:
        jobs.report("Measuring pictures", len(shapes), len(files))
        shapes.append(_shape(root / _CALTECH / file))
    return Layout(
        name="Caltech-101",
        table=text_table({"file": files, "class": classes, "shape": shapes}),
        notes=[
            Notice(
                "column-added",
                "Caltech-101 has no groups, so Detox added 'shape': "
                "whether a picture is wider than it is tall.",
            ),
            Notice("folder-unread", "The folder BACKGROUND_Google is not a class, and was not read."),
        ],
        measured=("shape",),
        folder=root / _CALTECH,
        task=Spec(target="class", groups=("shape",), image_column="file"),
    )


def _shape(path: Path) -> str:
    try:
        with Image.open(path, formats=["JPEG"]) as image:
            return "wide" if image.width > image.height else "tall or square"
    except (OSError, Image.DecompressionBombError):
        return ""  # The check of the pictures says what is wrong with it.
