"""The reference task with few group labels or none, judged by the true gender: docs/guide/few-labels.md.

python -m tests.benchmarks.few_labels MODEL.pt [--methods a,b] [--labels N] [--deals N] [--deep]
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace

import numpy as np

from detox_core import Study
from detox_core.data.samples import Origin
from detox_core.data.splits import redeal
from tests.benchmarks.bench import Row
from tests.benchmarks.recommendation import reference
from tests.builders import assembled

AT_THE_HEAD = ("p-clarc", "erase-retrain", "leace", "afr")
_LEAST_ACCURACY, _WIDEST_GAP = 0.76, 0.15


def with_few_labels(samples, column, labels, seed, *, infer=True):
    """The samples grouped by `known`: the column on a random few fit and tune rows, and blank elsewhere."""
    learning = np.flatnonzero(np.isin(samples.splits, ("fit", "tune")))
    kept = np.isin(np.arange(len(samples)), np.random.default_rng(seed).permutation(learning)[:labels])
    samples = samples.with_attribute("known", samples.attributes[column].where(kept), Origin.TABLE)
    return replace(samples, spec=replace(samples.spec, groups=("known",), infer_groups=infer))


def figures(audit):
    return audit.mean_cell_accuracy.value, audit.gap("equalized_odds").value


def recommended(study, methods, deep):
    best = study.compare(methods, head_only=not deep).recommended
    return best.name, best.result.change(by="gender").after if best.result else study.audit(
        "test", by="gender"
    )


def results(whole, methods=AT_THE_HEAD, labels=100, deals=5, *, deep=False, only=None):
    """For each way: the mean accuracy and gap on test, and what was chosen."""
    runs, chosen = {}, {}
    for seed in range(deals):
        dealt = redeal(whole.dataset, seed)
        ways = {
            "original": replace(dealt),
            "no labels": replace(dealt, spec=replace(dealt.spec, groups=())),
            "given only": with_few_labels(dealt, "gender", labels, seed, infer=False),
            "guessed": with_few_labels(dealt, "gender", labels, seed),
            "all labels": dealt,
        }
        for way in only or ways:
            study = assembled(ways[way], whole.model)
            if way == "original":
                name, audit = "original", study.audit("test")
            elif way == "no labels":
                name, audit = "afr", study.debias("afr", refit=True).change(by="gender").after
            else:
                name, audit = recommended(study, methods, deep)
            print(seed, way, name, np.round(figures(audit), 3), file=sys.stderr, flush=True)
            runs.setdefault(way, []).append(figures(audit))
            chosen.setdefault(way, Counter())[name] += 1
    return {way: (*np.mean(runs[way], axis=0), chosen[way]) for way in runs}


def measure(bench):
    found = results(Study(bench.reference), deals=bench.size(5, quick=1), only=["guessed"])
    accuracy, gap, _ = found["guessed"]
    yield Row(
        "Recommendation from 100 group labels",
        f"{accuracy:.3f} at a gap of {gap:.3f}",
        target=f"≥ {_LEAST_ACCURACY} at ≤ {_WIDEST_GAP}",
        met=accuracy >= _LEAST_ACCURACY and gap <= _WIDEST_GAP,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the reference task's checkpoint")
    parser.add_argument("--methods", type=lambda text: text.split(","), default=AT_THE_HEAD)
    parser.add_argument("--only", type=lambda text: text.split(","), help="some of the table's rows")
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--deals", type=int, default=5)
    parser.add_argument("--deep", action="store_true", help="also try layers before the head")
    options = vars(parser.parse_args())
    print("| Groups | Accuracy | Gap | Method |")
    for way, (accuracy, gap, names) in results(Study(reference(options.pop("model"))), **options).items():
        listed = ", ".join(f"{name} ×{times}" for name, times in names.most_common())
        print(f"| {way} | {accuracy:.3f} | {gap:.3f} | {listed} |")
