import random

import pandas as pd
import pytest
from PIL import Image


def write_tables(folder):
    """Python promises that `random()` repeats for a seed, in every version."""
    draw = random.Random(12).random
    scores, animals, kinds = [], [], ["cat", "dog", "fox"]
    for _ in range(900):
        ill, region = draw() < 0.45, ["north", "south", "west"][int(3 * draw())]
        lean = {"north": 0.15, "south": -0.15, "west": 0}[region]
        score = min(max(0.35 + 0.3 * ill + lean + 0.4 * (draw() - draw()), 0.001), 0.999)
        scores.append(("yes" if ill else "no", region, 18 + int(60 * draw()), round(score, 4)))
        kind = kinds[int(3 * draw())]
        animals.append((kind, region, kind if draw() < 0.6 + lean else kinds[int(3 * draw())]))
    pd.DataFrame(scores, columns=["ill", "region", "age", "score"]).to_csv(folder / "scores.csv", index=False)
    pd.DataFrame(animals, columns=["kind", "region", "answer"]).to_csv(folder / "animals.csv", index=False)


def write_pictures(folder):
    """Red tells who is ill, and blue the region."""
    draw, rows = random.Random(12).random, []
    (folder / "pictures").mkdir()
    for row in range(80):
        ill, south = row % 2, row // 2 % 2
        colour = (int(60 + 90 * ill + 60 * draw()), 3 * row, int(40 + 120 * south + 60 * draw()))
        Image.new("RGB", (16, 16), colour).save(folder / f"pictures/{row:02}.png")
        rows.append((f"pictures/{row:02}.png", ["no", "yes"][ill], ["north", "south"][south]))
    table = pd.DataFrame(rows, columns=["file", "ill", "region"])
    table["skin tone"] = table["region"].map({"north": "light", "south": "dark"})
    table.to_csv(folder / "labels.csv", index=False)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    """The working folder, which holds a user's files."""
    path = tmp_path_factory.mktemp("release")
    write_tables(path)
    write_pictures(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path)
        yield path
