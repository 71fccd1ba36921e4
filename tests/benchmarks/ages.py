"""`python -m tests.benchmarks.ages` times slicing at the paper's scale. Or add `backbones` or `planted`."""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from detox_core.data.dataset import load_pictures
from detox_core.studies.ages import DECADE, AgeSpec, audit_ages
from tests.conftest import SHARED

BACKBONES = {"timm/resnet18.a1_in1k": 128, "timm/resnet50.a1_in1k": 128, "facebook/dinov2-small": 112}
SLICES = ([DECADE], ["gender"], ["region"], ["country"], [DECADE, "gender", "region"], ["country", "gender"])


def timed(name, work):
    wall, processor = time.perf_counter(), time.process_time()
    result = work()
    print(f"{name}: {time.perf_counter() - wall:.2f} s, {time.process_time() - processor:.2f} s of CPU")
    return result


def slicing(folder):
    """Three generators × 12,960 prompts and two estimators. Each slice fits its own calibration lines."""
    draw = np.random.default_rng(0)
    grid = itertools.product("ABC", np.linspace(10, 78, 30).round(), range(216), ("woman", "man"))
    table = pd.DataFrame(grid, columns=["generator", "age", "country", "gender"])
    table = table.assign(region=[f"region {n % 12}" for n in table["country"]])
    table["country"] = [f"country {n}" for n in table["country"]]
    for name in ("one", "two"):
        table[name] = 10 + 0.8 * table["age"] + draw.normal(0, 4, len(table))
    table.rename(columns={"age": "prompted_age"}).to_csv(folder / "made.csv", index=False)
    table.sample(10_000, random_state=0).to_csv(folder / "real.csv", index=False)
    spec = AgeSpec(data=folder / "made.csv", real=folder / "real.csv", estimates=("one", "two"))
    found = timed(f"Loading {len(table):,} rows", lambda: audit_ages(spec))
    for by in SLICES:
        timed(" × ".join(by), lambda by=by: (found.slices(by), found.overall(), found.outliers()))


def backbones(folder):
    """Cross-validated error on 1,200 faces from outside the test split."""
    faces = SHARED / "data" / "faces"
    table = load_pictures(str(faces / "labels.csv"))[2]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(table["split"] != "test"))[:1200]
    table = table.iloc[rows].assign(file=lambda chosen: f"{faces}/" + chosen["file"])
    table.to_csv(path := folder / "faces.csv", index=False)
    for name, size in BACKBONES.items():
        spec = AgeSpec(data=path, prompted="age", real=path, models=name, image_size=size)
        own = timed(name, lambda spec=spec: audit_ages(spec)).own_errors().iloc[0]
        print(f"  MAE {own.mae:.2f} [{own.mae_low:.2f}, {own.mae_high:.2f}], slope {own.slope:.2f}")


def planted(folder):
    """Real faces stand in for generated ones, with women prompted 8 years younger than they are."""
    faces = SHARED / "data" / "faces"
    table = pd.read_csv(faces / "labels.csv").assign(file=lambda rows: f"{faces}/" + rows["file"])
    for deal in range(5):
        shuffled = table.sample(frac=1, random_state=deal)
        real, made = shuffled[: len(table) // 2], shuffled[len(table) // 2 :]
        real.to_csv(folder / "real.csv", index=False)
        made = made.assign(prompted_age=made["age"] - 8 * (made["gender"] == "female"))
        made.to_csv(folder / "made.csv", index=False)
        found = audit_ages(AgeSpec(data=folder / "made.csv", real=folder / "real.csv")).slices()
        print(
            found.filter(regex="^group|^mean_error$|calibrated_(error|off$)").round(1).to_string(header=False)
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        chosen = {"backbones": backbones, "planted": planted}.get(sys.argv[-1], slicing)
        chosen(Path(temporary))
