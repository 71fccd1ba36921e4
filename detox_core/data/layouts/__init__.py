"""The ways a data set can lie on disk. Each reader returns None for a path that is not its own."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from detox_core.data.archives import is_zip, unzip
from detox_core.data.demo.sitters import demo_table
from detox_core.data.files import stamp, visible_files
from detox_core.data.layouts.celeba import read_celeba
from detox_core.data.layouts.fairface import read_fairface
from detox_core.data.layouts.folders import read_class_folders, read_utkface
from detox_core.data.layouts.hub_parquet import read_hub_parquet
from detox_core.data.layouts.label_tables import read_label_table
from detox_core.data.layouts.layout import Layout, text_table
from detox_core.data.layouts.torchvision_sets import read_caltech101, read_cifar
from detox_core.data.pictures.images import DemoPictures
from detox_core.errors import Notice
from detox_core.spec import DEMO, Spec

__all__ = ["LAYOUTS", "Layout", "read_demo"]


def read_demo() -> Layout:
    table = text_table(demo_table().astype(str))
    return Layout(
        name="Demo (drawn portraits)",
        table=table,
        task=Spec(target="expression", positive="smiling", groups=("necktie",), model=DEMO, image_column=""),
        own_pictures=DemoPictures(table["id"].to_numpy(object), np.arange(len(table))),
    )


def read_zip(path: Path, spec: Spec) -> Layout | None:
    """Whatever a zip holds; failing any layout, its files."""
    if not is_zip(path):
        return None
    before, folder = stamp(path), unzip(path)[-1]
    found = next(filter(None, (read(folder, spec) for read in LAYOUTS)), None) or Layout(
        name="Pictures",
        table=text_table({"file": visible_files(folder)}),
        folder=folder,
        advice=Notice(
            "no-labels",
            f"{path.name} holds neither a label table nor a folder for each class.",
            "Add either, or give a table as {data} and this zip as {images_folder}.",
        ),
    )
    return dataclasses.replace(found, stamps={**found.stamps, path: before})


# Tried in order, so the most particular comes first.
LAYOUTS: tuple[Callable[[Path, Spec], Layout | None], ...] = (
    read_zip,
    read_fairface,
    read_celeba,
    read_cifar,
    read_caltech101,
    read_hub_parquet,
    read_label_table,
    read_utkface,
    read_class_folders,
)
