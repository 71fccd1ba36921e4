"""What the default comparison recommends, on test rows: the table in docs/guide/comparing-methods.md."""

import sys
import time
from collections import Counter
from dataclasses import replace

import numpy as np

from detox_core import Spec, Study
from detox_core.data.splits import redeal
from detox_core.models.activations.store import ActivationStore
from tests.benchmarks.bench import Row, UnavailableError
from tests.benchmarks.corrections import oxonfair_audit
from tests.builders import assembled
from tests.conftest import SHARED

_BACKGROUND = ("place", "background", "place_filename")
_TIMED_PICTURES = 100


def reference(model):
    network = {"model": model, "arch": "resnet18", "image_size": 128}
    table = SHARED / "data/faces/labels.csv"
    return Spec(data=table, target="older", positive="yes", groups="gender", **network)


def cpu_timed(work, *args, **kwargs):
    started = time.process_time()
    result = work(*args, **kwargs)
    return time.process_time() - started, result


def told(audit):
    worst = audit.worst_cell_accuracy
    interval = f"{worst.value:.3f} ({worst.low:.3f} to {worst.high:.3f})"
    return f"mean {audit.mean_cell_accuracy.value:.3f}, worst {interval}"


def worst_group(work, entry, audit, against, least):
    met = audit.worst_cell_accuracy.value >= least
    return Row(work, f"`{entry.name}`: {told(audit)}", against, target=f"≥ {least:.3f}", met=met)


def first_pass_seconds(study, folder):
    """From a sample of the pictures, so that stored features need not be made again."""
    store = ActivationStore(study.model.network, study.model.inputs, folder)
    store.fill(np.arange(store.batch_size))
    seconds, pictures = cpu_timed(store.fill, store.batch_size + np.arange(_TIMED_PICTURES))
    return seconds * len(study.dataset) / pictures


def waterbirds(bench):
    if not (folder := SHARED / "data/waterbirds").is_dir():
        raise UnavailableError("Waterbirds is not at ../shared/data")
    backbone = bench.size(("timm/resnet50.a1_in1k", 224), quick=("timm/resnet18.a1_in1k", 32))
    study = Study(spec := Spec(data=folder, model=backbone[0], image_size=backbone[1]))
    study.model.store.fill(np.arange(len(study.dataset)))
    to_head, comparison = cpu_timed(study.compare, aim="worst-group", head_only=True)
    to_end = to_head + cpu_timed(comparison.go_deeper)[0]
    best, original = comparison.recommended, f"original: {told(study.audit())}"
    yield worst_group("Waterbirds, groups known", best, best.change().after, original, 0.885)

    whole = first_pass_seconds(study, bench.new_folder())
    for work, seconds, most in (("the head's recommendation", to_head, 0.03), ("the end", to_end, 0.2)):
        share, against = seconds / whole, f"first pass: {whole:,.0f} s"
        yield Row(
            f"CPU time to {work}", f"{seconds:.0f} s", against, f"{share:.1%}", f"≤ {most:.0%}", share <= most
        )

    found = Study(replace(spec, hidden=_BACKGROUND)).discover().confirmed[0]
    blind = Study(found.as_groups()).compare(aim="worst-group").recommended
    rows = study.rows("test")
    logits = blind.result.trial.logits("test", blind.strength) if blind.result else study.logits(rows)
    yield worst_group("Waterbirds, no group labels", blind, study.audit_of(rows, logits), original, 0.87)

    theirs = oxonfair_audit(bench, study, "worst-group")
    against, to_beat = f"OxonFair: {told(theirs)}", theirs.worst_cell_accuracy.value
    yield worst_group("Waterbirds, beside OxonFair", best, best.change().after, against, to_beat)


def faces(bench):
    for groups, least, widest in ((("gender",), 0.81, 0.06), (("gender", "race"), 0.78, 0.1)):
        whole, runs, chosen = Study(replace(bench.reference, groups=groups)), [], Counter()
        for seed in range(bench.size(5, quick=1)):
            study = assembled(redeal(whole.dataset, seed), whole.model)
            best = study.compare().recommended
            before = study.audit("test", by="gender")
            sides = before, best.result.change(by="gender").after if best.result else before
            runs.append([(side.mean_cell_accuracy.value, side.gap("equalized_odds").value) for side in sides])
            chosen[f"`{best.method}` at `{best.layer}`"] += 1
            print(seed, best, np.round(runs[-1][1], 3), file=sys.stderr, flush=True)
        before, (accuracy, gap) = np.mean(runs, axis=0)
        names = ", ".join(f"{name} ×{times}" for name, times in chosen.items())
        yield Row(
            f"Faces, corrected by {' × '.join(groups)} and judged by gender, {len(runs)} re-deals",
            f"{names}: {accuracy:.3f}, gap {gap:.3f}",
            "original: {:.3f}, gap {:.3f}".format(*before),
            target=f"≥ {least} at ≤ {widest}",
            met=accuracy >= least and gap <= widest,
        )
