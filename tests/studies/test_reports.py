"""What every study's report leaves out."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from detox_core.present.report import blocks
from tests.cli.conftest import detox  # noqa: F401

# ruff: noqa: F811


@pytest.mark.parametrize(
    "command",
    [
        "ages --prompted age --estimates tool --real {table}",
        "probe --groups tone --model demo --layers head",
        "vae --perceptual none --image-size 16 --epochs 1 --repeats 1 --shares 0.5",
    ],
)
def test_rows_are_named_only_when_asked_also_without_a_suffix(detox, tmp_path, monkeypatch, command):
    monkeypatch.setattr(blocks, "chart", lambda drawn, description: description)
    names = [f"patient{row}" for row in range(40)]
    pixels = np.random.default_rng(0).integers(0, 255, (40, 16, 16, 3), np.uint8)
    pixels[3] = pixels[1]
    for name, picture in zip(names[1:], pixels[1:], strict=True):
        Image.fromarray(picture).save(tmp_path / f"{name}.png")
    table, report, ages = tmp_path / "labels.csv", tmp_path / "report.html", [None, *range(21, 60)]
    columns = {"file": [*names[:-1], names[-2]], "tone": ["light", "dark"] * 20, "age": ages, "tool": 30}
    pd.DataFrame(columns).to_csv(table, index=False)
    words = [word.format(table=table) for word in command.split()]
    for more in ([], ["--pictures"]):
        run = detox(*words, "--data", table, "--report", report, *more)
        assert run.code == 0, run.err
        assert ("patient" in report.read_text(encoding="utf-8")) == bool(more)
