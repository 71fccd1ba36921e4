import json
from types import SimpleNamespace

import pytest

from detox_core.cli import main

# Rows for each of (label, score), in every split.
PLANTED = {"north": (18, 2, 10, 10), "south": (8, 12, 2, 18)}
OUTCOMES = (("yes", 0.9), ("yes", 0.4), ("no", 0.6), ("no", 0.1))


def refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


@pytest.fixture
def detox(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(
            code=stop.value.code,
            out=out,
            err=err,
            json=lambda: json.loads(out, parse_constant=refuse_constant),
        )

    return run


@pytest.fixture
def table(tmp_path):
    rows = [
        f"{label},{region},{score},{split}"
        for split in ("fit", "tune", "test")
        for region, sizes in PLANTED.items()
        for (label, score), size in zip(OUTCOMES, sizes, strict=True)
        for _ in range(size)
    ]
    path = tmp_path / "labels.csv"
    path.write_text("\n".join(["ill,region,score,split", *rows, ""]))
    return path


@pytest.fixture
def study(table):
    return ["--data", str(table), "--target", "ill", "--groups", "region", "--scores", "score"]
