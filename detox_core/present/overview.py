"""What a study is made of, as small tables and sentences. Nothing here runs the model."""

import re

import numpy as np
import pandas as pd

from detox_core.base.text import listing
from detox_core.data.splits import ROLES
from detox_core.study import Study

PURPOSES = {
    "train": "Trains the model or its head. Corrections never use it.",
    "fit": "Corrections learn from it.",
    "tune": "Shown while you choose a method, layer and strength.",
    "test": "Kept apart for the final figures.",
}
_MOST_CLASS_COLUMNS = 12


def group_sizes(study: Study) -> pd.DataFrame:
    """Rows of all splits for each group, empty groups included: in all, by class, and the positive share."""
    dataset, grouping = study.dataset, study.grouping()
    cells = np.zeros((len(grouping.keys), len(dataset.classes)), int)
    np.add.at(cells, (grouping.codes, dataset.labels), 1)
    table = pd.DataFrame({"group": grouping.labels, "rows": cells.sum(axis=1)})
    shown = range(len(dataset.classes)) if len(dataset.classes) <= _MOST_CLASS_COLUMNS else [dataset.positive]
    for place in shown:
        table[f"{study.spec.target}: {dataset.classes[place]}"] = cells[:, place]
    table["positive_share"] = cells[:, dataset.positive] / table["rows"].where(table["rows"] > 0)
    return table


def split_sizes(study: Study) -> pd.DataFrame:
    """Each split's rows, where they come from and what they are for. An empty train split is left out."""
    dataset = study.dataset
    return pd.DataFrame(
        {
            "split": role,
            "rows": rows,
            "origin": _origin(study, role) if rows else "",
            "purpose": PURPOSES[role],
        }
        for role in ROLES
        if (rows := len(dataset.rows(role))) or role != "train"
    )


def _origin(study: Study, role: str) -> str:
    origins = [
        f"{'the' if roles == role else 'part of the'} table's {listing([name])}"
        for name, roles in study.dataset.split_mapping.items()
        if role in re.findall(r"[a-z]+", roles)
    ]
    return " and ".join(origins) or f"dealt by seed {study.spec.seed}"


def model_facts(study: Study) -> dict[str, str]:
    """Sentences on where the predictions come from, by heading."""
    if study.model is None:
        hard = study.dataset.hard_predictions
        kind, rules = ("predictions", "group-thresholds") if hard else ("scores", "threshold methods")
        return {
            "Model": f"None: the {kind} come from the column “{study.spec.scores}”. "
            f"Audits and {rules} work; the other corrections and saliency maps need the model."
        }
    facts = {"Model": f"The predictions come from {study.model.description}."}
    if study.model.preprocessing:
        facts["Preprocessing"] = study.model.preprocessing.describe()
    return facts
