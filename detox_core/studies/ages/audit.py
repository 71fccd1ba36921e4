"""An age audit: its figures, with their sentences and their JSON."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from detox_core.data.sources import open_source
from detox_core.errors import DetoxError
from detox_core.models.choice import model_kind
from detox_core.spec import DEMO
from detox_core.studies.ages import wording
from detox_core.studies.ages.demo import demo
from detox_core.studies.ages.estimators import NEEDS_REAL, from_column, from_models
from detox_core.studies.ages.faces import read_portraits, read_real
from detox_core.studies.ages.findings import Findings
from detox_core.studies.ages.settings import (
    DECADE,
    DEFAULT_BACKBONE,
    OUTLIER_YEARS,
    AgeSpec,
)
from detox_core.studies.ages.verdicts import verdicts


class Ages(Findings):
    verdicts = verdicts
    warnings = wording.warnings
    notes = wording.notes

    def to_dict(self, threshold: float = OUTLIER_YEARS, by: Sequence[str] | None = None) -> dict[str, Any]:
        results = {(row["generator"], row["estimator"]): row for row in _records(self.overall(threshold))}
        for key, columns in (("groups", self.settled(by)), ("decades", (DECADE,))):
            for row in _records(self.slices(columns, threshold)):
                row["group"] = dict(zip(columns, row.pop("values"), strict=True))
                results[row.pop("generator"), row.pop("estimator")].setdefault(key, []).append(row)
        return {
            "results": list(results.values()),
            "outlier_threshold": threshold,
            "own_errors": _records(self.own_errors()),
            "calibration": _records(self.calibration(by)),
            "agreement": _records(self.agreement()),
            "left_out": _records(self.left_out()),
            "drawn": self.drawn,
            "verdicts": self.verdicts(by),
            "warnings": self.warnings(by),
        }


def audit_ages(spec: AgeSpec | None = None, *, device: str | None = None) -> "Ages":
    """Load the pictures and run every estimator. Long work: run it as a job."""
    spec = spec or AgeSpec()
    if spec.data == DEMO:
        return Ages(*demo(spec))
    models = spec.models or (() if spec.estimates else (DEFAULT_BACKBONE,))
    if spec.real is None and any(model_kind(name) != "checkpoint" for name in models):
        raise DetoxError(
            "There are no estimates yet.",
            NEEDS_REAL + " Or give {estimates}, or an age checkpoint as {model}.",
        )
    if spec.brackets and not any(model_kind(name) == "checkpoint" for name in models):
        raise DetoxError(
            "Brackets describe the outputs of a checkpoint.", "Give one, or leave {brackets} out."
        )
    known = None if spec.real is None else open_source(spec.real)
    audited = read_portraits(open_source(spec.data), replace(spec, models=tuple(dict.fromkeys(models))))
    real = read_real(known, list(audited.attributes), needs_pictures=bool(models)) if known else None
    columns = [from_column(column, audited, real) for column in audited.age_spec.estimates]
    return Ages(audited, real, columns + from_models(audited, real, device))


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")
