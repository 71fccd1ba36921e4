"""A baseline as a JSON file."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from detox_core.base.outputs import SEAL, Output, Place
from detox_core.base.version import __version__
from detox_core.errors import DetoxError
from detox_core.gate.baseline import SIGNATURE, Baseline, Cell, Key

FORMAT, VERSION = "detox-baseline", 2
_MOST_BYTES, _MOST_ROWS = 200_000_000, 50_000_000
_WRITE_ONE = "Write one with `detox check` and {save_baseline}."


def _text(baseline: Baseline) -> str:
    """One line a cell, so that a pull request shows which ones changed."""

    def line(key: Key, cell: Cell) -> str:
        values = {
            "group": dict(zip(baseline.columns, key[0], strict=True)),
            "class": key[1],
            "n": len(cell.right),
            "right": int(cell.right.sum()),
            "design_effect": cell.effect and round(cell.effect, 4),
        }
        if cell.best_of > 1:
            values["best_of"] = cell.best_of
        if cell.ids is not None:
            values["answers"] = "".join(np.where(cell.right, "1", "0"))
            values["pictures"] = " ".join(cell.ids)
        if cell.leads is not None:
            values["leads"] = cell.leads.round(3).tolist()
        return json.dumps(values, allow_nan=False, separators=(",", ":"))

    head = {"format": FORMAT, "version": VERSION, "written_by": __version__, "seal": SEAL}
    head |= {"target": baseline.target, "threshold": baseline.threshold}
    cells = ",\n".join(line(key, cell) for key, cell in baseline.cells.items())
    return f'{json.dumps(head)[:-1]}, "cells": [\n{cells}\n]}}\n'


def _cell(values: dict[str, Any]) -> Cell:
    n, hits, effect = values["n"], values["right"], values.get("design_effect")
    if not (isinstance(n, int) and 0 <= hits <= n and 0 < n <= _MOST_ROWS and 1 <= (effect or 1) <= n):
        raise ValueError("impossible counts")
    best_of = max(int(values.get("best_of", 1)), 1)
    if "answers" not in values:
        signature = tuple(np.array(values["signature"], float)) if "signature" in values else None
        return Cell(np.arange(n) < hits, effect, signature=signature, best_of=best_of)
    right, ids = np.array(list(values["answers"])) == "1", np.array(values["pictures"].split())
    leads = np.array(values["leads"], float) if "leads" in values else None
    if right.sum() != hits or any(part.shape != (n,) for part in (right, ids, leads) if part is not None):
        raise ValueError("answers that do not match the counts")
    return Cell(right, effect, ids, leads, best_of=best_of)


def _cells_of_audit(metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """The JSON of an audit has counts enough, though not the single pictures."""
    classes, cells = metrics["classes"], []
    for group in (group for group in metrics["groups"] if group["counted"]):
        if "confusion" in group:
            counts = [(row[place], sum(row)) for place, row in enumerate(group["confusion"])]
        else:
            counts = [(group["tn"], group["tn"] + group["fp"]), (group["tp"], group["tp"] + group["fn"])]
            counts = counts[::-1] if metrics["positive"] == classes[0] else counts
        signature = [group.get(name) for name in SIGNATURE]
        cells += [
            {"group": group["group"], "class": name, "n": n, "right": right, "signature": signature}
            for name, (right, n) in zip(classes, counts, strict=True)
            if n
        ]
    return cells


def _values(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            values = json.loads(file.read(_MOST_BYTES))
    except OSError as error:
        raise DetoxError(f"Cannot read the baseline {path}: {error.strerror}.", _WRITE_ONE) from error
    except (ValueError, RecursionError):
        return {}
    return values if isinstance(values, dict) else {}


def read(place: Place) -> Baseline:
    """A baseline, or the JSON of `detox audit` or `detox check`."""
    values = _values(path := Path(place).expanduser())
    own, metrics = values.get("format") == FORMAT, values.get("metrics", values)
    if own and values.get("version") not in (1, VERSION):
        raise DetoxError(
            f"{path} is a baseline of version {values.get('version')}, and this Detox reads up to "
            f"{VERSION}. Upgrade Detox."
        )
    try:
        listed = values["cells"] if own else _cells_of_audit(metrics)
        columns = tuple(listed[0]["group"])
        cells = {
            (tuple(str(cell["group"][column]) for column in columns), str(cell["class"])): _cell(cell)
            for cell in listed
        }
        threshold = None if metrics.get("threshold") is None else float(metrics["threshold"])
    except (LookupError, TypeError, ValueError, AttributeError):
        cause = f"The baseline {path} is damaged." if own else f"{path} is not a baseline."
        raise DetoxError(cause, _WRITE_ONE) from None
    return Baseline(columns, cells, values.get("target"), threshold)


def destination(place: Place) -> Output:
    def is_version_1(path: Path) -> bool:
        """It has no seal, and reading checks its counts against its answers."""
        return _values(path).get("format") == FORMAT and _values(path)["version"] == 1 and bool(read(path))

    return Output(place, "a baseline", intact=is_version_1)


def write(baseline: Baseline, output: Output) -> Path:
    if not baseline.cells:
        raise DetoxError("No picture has a group, so a baseline would be empty.", "Change {groups}.")
    return output.write(_text(baseline))
