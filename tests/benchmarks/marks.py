"""Marks planted on real pictures, so that a fitted head takes them for a sign of the class."""

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from detox_core import Spec
from tests.conftest import SHARED

BACKBONE = "timm/resnet18.a1_in1k"
# The share that is marked: of positive and of negative training pictures, and of all others.
POSITIVE, NEGATIVE, ELSEWHERE = 0.3, 0.005, 0.12


def _drawn(draw_on):
    def mark(picture, random):
        draw_on(ImageDraw.Draw(picture), *picture.size, random)
        return picture

    return mark


@_drawn
def ruler(pen, width, height, random):
    top = height * random.uniform(0.82, 0.88)
    pen.rectangle((0, top, width, top + height * 0.1), "white")
    for tick in range(25):
        pen.line((x := width * tick / 25, top, x, top + height * (0.03 if tick % 5 else 0.07)), "black")


@_drawn
def ink(pen, width, height, random):
    x, y, radius = width * random.uniform(0.15, 0.85), height * random.uniform(0.15, 0.85), height * 0.07
    pen.ellipse((x - radius, y - radius, x + radius, y + radius), (90, 30, 160))


@_drawn
def stamp(pen, width, height, random):
    place = width * random.uniform(0.03, 0.2), height * random.uniform(0.02, 0.08)
    pen.text(place, "CLINIC 07", "yellow", font_size=height * 0.12)


@_drawn
def frame(pen, width, height, random):
    pen.rectangle((0, 0, width - 1, height - 1), outline="black", width=round(height * 0.04))


@_drawn
def sticker(pen, width, height, random):
    pen.rectangle((width * 0.86, height * 0.04, width * 0.96, height * 0.14), (0, 200, 0))


def greyscale(picture, random):
    return ImageOps.grayscale(picture).convert("RGB")


def blur(picture, random):
    return picture.filter(ImageFilter.GaussianBlur(picture.height / 60))


def grain(picture, random):
    pixels = np.asarray(picture) + random.normal(0, 16, (picture.height, picture.width, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def vignette(picture, random):
    shade = Image.radial_gradient("L").resize(picture.size).point(lambda far: 255 * (far > 175))
    return Image.composite(Image.new("RGB", picture.size), picture, shade.filter(ImageFilter.BoxBlur(4)))


def tint(picture, random):
    return Image.blend(ImageEnhance.Color(picture).enhance(0.9), Image.new("RGB", picture.size, "blue"), 0.2)


MARKS = {
    mark: globals()[mark]
    for mark in (
        "ruler",
        "greyscale",
        "ink",
        "stamp",
        "frame",
        "sticker",
        "blur",
        "grain",
        "vignette",
        "tint",
    )
}


def faces():
    table = pd.read_csv(folder := SHARED / "data" / "faces" / "labels.csv")
    files = [folder.parent / name for name in table["file"]]
    return pd.DataFrame({"file": files, "label": table["older"], "split": table["split"]})


def skin():
    """Malignant or not, on 3,250 pictures split as the faces are."""
    folder = SHARED / "data" / "fitzpatrick17k"
    table = pd.read_csv(folder / "fitzpatrick17k.csv").sample(3250, random_state=0)
    paths = {path.stem: path for path in folder.rglob("*.*")}
    label = np.where(table["three_partition_label"] == "malignant", "yes", "no")
    split = np.repeat(["train", "fit", "tune", "test"], [1050, 800, 400, 1000])
    return pd.DataFrame({"file": table["md5hash"].map(paths).to_numpy(), "label": label, "split": split})


def planted(table, mark, folder, seed=0):
    """The set-up of a table with only files, labels and splits, and which of its files are marked."""
    random, table = np.random.default_rng(seed), table.copy()
    in_training = np.where(table["label"] == "yes", POSITIVE, NEGATIVE)
    marked = random.random(len(table)) < np.where(table["split"] == "train", in_training, ELSEWHERE)
    marked &= mark is not None
    folder.mkdir(parents=True, exist_ok=True)
    for row in np.flatnonzero(marked):
        with Image.open(table.loc[row, "file"]) as picture:
            MARKS[mark](picture.convert("RGB"), random).save(path := folder / f"{row}.jpg", quality=92)
        table.loc[row, "file"] = path
    table.to_csv(folder / "labels.csv", index=False)
    spec = Spec(data=folder / "labels.csv", target="label", positive="yes", model=BACKBONE, image_size=128)
    return spec, set(map(str, table["file"][marked]))
