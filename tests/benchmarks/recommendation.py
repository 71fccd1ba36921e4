"""The recommendation's test results over re-deals, as rows of the table in docs/guide/comparing-methods.md.

python -m tests.benchmarks.recommendation MODEL.pt [--tasks a,b] [--methods a,b] [--deals N] [--shallow]
"""

import argparse
import sys
import time
from collections import Counter
from dataclasses import replace

import numpy as np

from detox_core import Spec, Study
from detox_core.comparison import plan
from detox_core.data.splits import redeal
from tests.builders import assembled
from tests.conftest import SHARED


def tasks(model):
    faces = Spec(
        data=SHARED / "data/faces/labels.csv",
        target="older",
        positive="yes",
        groups="gender",
        model=model,
        arch="resnet18",
        image_size=128,
    )
    backbone = {"model": "timm/resnet18.a1_in1k", "image_size": 128}
    fairface = Spec(data=SHARED / "data/fairface", target="gender", groups="race", **backbone)
    return {
        "reference": faces,
        "demo": Spec(),
        "reference-scores": replace(faces, model=None, arch=None, image_size=None, scores="score"),
        "reference-gender-race": replace(faces, groups=("gender", "race")),
        "ages": replace(
            faces, target="age", positive=None, bins={"age": (30, 45, 60)}, arch=None, **backbone
        ),
        "fitzpatrick": Spec(
            data=SHARED / "data/fitzpatrick17k",
            target="three_partition_label",
            groups="fitzpatrick_scale",
            **backbone,
        ),
        "faces-race": replace(faces, groups="race"),
        "faces-gender": replace(
            faces, target="gender", positive="male", groups="older", arch=None, **backbone
        ),
        "fairface-race": fairface,
        "fairface-race-age": replace(fairface, groups=("race", "age")),
    }


def figures(entry):
    """As the Audit page shows them. A correction by gender × race is judged by gender."""
    audit = entry.change("test").after
    shown = (audit.by("gender") if "gender" in audit.grouping.columns else audit).shown
    return shown.mean_cell_accuracy.value, shown.gap("equalized_odds").value


def measure(spec, methods, deals):
    """One table row: before, after, what was chosen, and the mean seconds."""
    whole, runs, chosen = Study(spec), [], Counter()
    for seed in range(deals):
        study = assembled(redeal(whole.dataset, seed), whole.model)
        wall, processor = time.perf_counter(), time.process_time()
        comparison = study.compare(methods)
        seconds = time.perf_counter() - wall, time.process_time() - processor
        best = comparison.recommended
        runs.append((*figures(comparison.entries[0]), *figures(best), *seconds))
        chosen[f"{best.method} at {best.layer}" if best.layer else best.method] += 1
        print(seed, comparison.verdict(), file=sys.stderr)
        for entry in comparison.entries:
            outcome = entry.error or np.round([entry.strength, *figures(entry), entry.seconds], 3).tolist()
            print(seed, "*" * (entry is best), entry.name, entry.layer, outcome, file=sys.stderr, flush=True)
    means = np.mean(runs, axis=0)
    names = ", ".join(f"{name} ×{times}" for name, times in chosen.most_common())
    return [*(f"{value:.3f}" for value in means[:4]), names, *(f"{value:.0f}" for value in means[4:])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the reference task's checkpoint")
    for listed in ("--tasks", "--methods"):
        parser.add_argument(listed, type=lambda text: text.split(","))
    parser.add_argument("--deals", type=int, default=5)
    parser.add_argument("--shallow", action="store_true", help="try nothing before the head")
    options = parser.parse_args()
    if options.shallow:
        plan.DEEP_BUDGET = 0
    specs = tasks(options.model)
    print("| Task | Accuracy before | Gap before | Accuracy | Gap | Recommended | Seconds | CPU seconds |")
    for task in options.tasks or specs:
        print("|", " | ".join([task, *measure(specs[task], options.methods, options.deals)]), "|", flush=True)
