"""Measurements of the demo. `python -m tests.data.demo.figures` prints those in docs/guide/demo.md."""

import numpy as np

from detox_core.correction import Correction, Edit
from detox_core.data.demo.drawing import NECKTIE_REGION
from detox_core.data.demo.sitters import demo_traits
from detox_core.evaluation.audit import Audit
from detox_core.explain.saliency.gradcam import first_layer_needed, grad_cam
from detox_core.explain.saliency.regions import within
from detox_core.models.corrected import Corrected
from detox_core.study import Study

SUBGROUPS = {
    "under 40": lambda traits: traits.age < 40,
    "60 and over": lambda traits: traits.age >= 60,
    "feminine": lambda traits: traits.feminine,
    "masculine": lambda traits: not traits.feminine,
    "feminine, under 40": lambda traits: traits.feminine and traits.age < 40,
    "masculine, 60 and over": lambda traits: not traits.feminine and traits.age >= 60,
}


def rows_where(study, split, wanted):
    return np.array([row for row in study.rows(split) if wanted(demo_traits(row))])


def necktie_gap(study, subgroup):
    """The equalised-odds gap by necktie among some of the test pictures."""
    rows = rows_where(study, "test", SUBGROUPS[subgroup])
    dataset, grouping = study.dataset, study.grouping().take(rows)
    audit = Audit(dataset.labels[rows], study.predictions(rows), grouping, dataset.classes, dataset.positive)
    return audit.gap("equalized_odds")


def relevance_shares(study, corrected):
    """Mean shares of absolute Grad-CAM relevance on the necktie and the mouth, for tune's necktie wearers."""
    rows = rows_where(study, "tune", lambda traits: traits.necktie)
    activations = study.model.store.whole(first_layer_needed(corrected), rows)
    maps = grad_cam(corrected, activations, study.dataset.positive)
    regions = {"necktie": NECKTIE_REGION, "mouth": (0.32, 0.40, 0.68, 0.64)}
    return {name: float(within(maps, region)["RRF"].mean()) for name, region in regions.items()}


def random_erasure(study, seed):
    """What p-clarc does, along a direction that means nothing."""
    fitted = study.debias().trial.correction
    direction = np.random.default_rng(seed).normal(size=(1, len(fitted.edit.centre)))
    edit = Edit.projection(direction / np.linalg.norm(direction), fitted.edit.centre)
    return Corrected(study.model.network, Correction(layer=fitted.layer, edit=edit), 1.0)


def _shown(figure):
    return f"{figure.value:.3f} ({figure.low:.3f}–{figure.high:.3f}), n = {figure.n}"


if __name__ == "__main__":
    demo = Study()
    for split in ("tune", "test"):
        change = demo.debias().change(split)
        for side, found in (("before", change.before), ("after", change.after)):
            print(split, side, _shown(found.mean_cell_accuracy), "gap", _shown(found.gap("equalized_odds")))
    for group in SUBGROUPS:
        print(group, _shown(necktie_gap(demo, group)))
    for strength in (0, 1):
        print("strength", strength, relevance_shares(demo, demo.debias(strength=strength).corrected()))
    for number in range(5):
        print("random direction", relevance_shares(demo, random_erasure(demo, number)))
