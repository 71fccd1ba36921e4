"""Running a command, and comparing what it gives with a record."""

import contextlib
import io
import json
import shlex
from pathlib import Path

from detox_core.cli import main

RECORDED = Path(__file__).parent / "recorded"
SCORES = "--data scores.csv --target ill --groups region --scores score"

# In a record, these stand for a value that may change but not change its kind.
KINDS = {
    "<number>": lambda value: type(value) in (int, float),
    "<boolean>": lambda value: isinstance(value, bool),
    "<text>": lambda value: isinstance(value, str),
    "<texts>": lambda value: isinstance(value, list) and all(isinstance(item, str) for item in value),
    "<any>": lambda value: True,
}


def recorded(name):
    return json.loads((RECORDED / f"{name}.json").read_text(encoding="utf-8"))


def detox(line, status=0):
    """What the command prints on stdout."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(shlex.split(line))
        except SystemExit as stop:
            code = stop.code or 0
    assert code == status, err.getvalue()
    return out.getvalue()


def detox_json(line):
    return json.loads(detox(f"{line} --json"))


def differences(expected, found, counts=0, figures=1e-6, path="$"):
    """Where `found` lacks or contradicts the record. It may have more keys, and more objects in a list.

    Whole numbers may be off by `counts`, except for any `n`, and other numbers by `figures`.
    """
    if isinstance(expected, dict) and isinstance(found, dict):
        wrong = [f"{path}.{key} is gone" for key in expected if key not in found]
        for key in expected.keys() & found.keys():
            wrong += differences(expected[key], found[key], counts, figures, f"{path}.{key}")
        return wrong
    if isinstance(expected, list) and isinstance(found, list) and expected and found:
        if isinstance(expected[0], dict):
            tried = ([differences(e, f, counts, figures, f"{path}[]") for f in found] for e in expected)
            return [line for candidates in tried for line in min(candidates, key=len)]
        if len(expected) == len(found):
            pairs = zip(expected, found, strict=True)
            return [line for e, f in pairs for line in differences(e, f, counts, figures, f"{path}[]")]
    if isinstance(expected, str) and expected in KINDS:
        agrees = KINDS[expected](found)
    elif type(expected) is int:
        agrees = type(found) is int and abs(found - expected) <= (0 if path.endswith(".n") else counts)
    elif type(expected) is float:
        # A better estimator may move an interval's limits, or the gap of chance, a little.
        estimated = path.endswith(("low", "high", "typical"))
        allowed = max(figures, 0.03) if estimated else figures
        agrees = type(found) in (int, float) and abs(found - expected) <= allowed
    else:
        agrees = type(found) is type(expected) and found == expected
    return [] if agrees else [f"{path} was {expected!r}, and is {found!r}"]
