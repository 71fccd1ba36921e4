"""What a study is made of, as small tables and sentences. Nothing here runs the model."""

import re

import numpy as np
import pandas as pd

from detox_core.base.text import listing
from detox_core.data.splits import ROLES
from detox_core.errors import is_limit
from detox_core.evaluation.evaluator import Evaluator
from detox_core.present.readable import spoken_classes

PURPOSES = {
    "train": "Trains the model or its head. Corrections never use it.",
    "fit": "Corrections learn from it.",
    "tune": "Shown while you choose a method, layer and strength.",
    "test": "Kept apart for the final figures.",
}
_MOST_CLASS_COLUMNS = 12


def group_sizes(evaluator: Evaluator) -> pd.DataFrame:
    """Rows of all splits for each group, empty groups included: in all, by class, and the positive share."""
    samples, grouping = evaluator.samples, evaluator.grouping()
    cells = np.zeros((len(grouping.keys), len(samples.classes)), int)
    np.add.at(cells, (grouping.codes, samples.labels), 1)
    table = pd.DataFrame({"group": grouping.labels, "rows": cells.sum(axis=1)})
    shown = range(len(samples.classes)) if len(samples.classes) <= _MOST_CLASS_COLUMNS else [samples.positive]
    for place in shown:
        table[f"{evaluator.spec.target}: {samples.classes[place]}"] = cells[:, place]
    table["positive_share"] = cells[:, samples.positive] / table["rows"].where(table["rows"] > 0)
    return table


def split_sizes(evaluator: Evaluator) -> pd.DataFrame:
    """Each split's rows, where they come from and what they are for. An empty train split is left out."""
    samples = evaluator.samples
    return pd.DataFrame(
        {
            "split": role,
            "rows": rows,
            "origin": _origin(evaluator, role) if rows else "",
            "purpose": PURPOSES[role],
        }
        for role in ROLES
        if (rows := len(samples.rows(role))) or role != "train"
    )


def _origin(evaluator: Evaluator, role: str) -> str:
    origins = [
        f"{'the' if roles == role else 'part of the'} table's {listing([name])}"
        for name, roles in evaluator.samples.split_mapping.items()
        if role in re.findall(r"[a-z]+", roles)
    ]
    return " and ".join(origins) or f"dealt by seed {evaluator.spec.seed}"


def model_facts(evaluator: Evaluator) -> dict[str, str]:
    """Sentences on where the predictions come from, by heading."""
    if (model := evaluator.predictor).inputs is None and evaluator.model:
        return {"Model": f"The predictions come from {model.description}. Saliency maps need pictures."}
    if model.inputs is None:
        hard = evaluator.samples.hard_predictions
        kind, rules = ("predictions", "group-thresholds") if hard else ("scores", "threshold methods")
        return {
            "Model": f"None: the {kind} come from the column “{evaluator.spec.scores}”. "
            f"Audits and {rules} work; the other corrections and saliency maps need the model."
        }
    said = [f"The predictions come from {model.description}."]
    said += [note.text for note in model.notes if not is_limit(note)]
    if evaluator.model is None:
        said.append(
            "Detox can run it but cannot cut it into layers. Audits, threshold methods and occlusion maps "
            "work; the other corrections and maps, and probes, need the checkpoint that it was made from."
        )
    facts = {"Model": " ".join(said)}
    if model.preprocessing:
        facts["Preprocessing"] = model.preprocessing.describe()
    return facts


def operating_point(evaluator: Evaluator) -> str:
    """Empty unless one was chosen."""
    samples, share, point = evaluator.samples, evaluator.spec.sensitivity, evaluator.operating_point
    if point.bar is None:
        return ""
    why = (
        ""
        if share is None
        else f", which finds {100 * share:.4g}% of the real cases outside the test pictures"
    )
    answer = spoken_classes(samples)[samples.positive]
    return f"The answer is “{answer}” for scores above {point.threshold:.4g}{why}."
