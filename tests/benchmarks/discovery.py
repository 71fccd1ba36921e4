"""`python -m tests.benchmarks.discovery [marks [DATA-MARK…] | chance | fair | speed]`, on the real data."""

import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from detox_core import Spec, Study
from detox_core.explain.discovery import search
from detox_core.explain.discovery.clusters import agreement
from detox_core.explain.discovery.measures import Measures
from detox_core.models.activations.store import ActivationStore
from detox_core.models.predictor import Model
from tests.benchmarks import marks
from tests.builders import assembled
from tests.conftest import SHARED

RUNS = 200


def reference():
    data = SHARED / "data" / "faces" / "labels.csv"
    return Study(Spec(data=data, target="older", positive="yes", model=marks.BACKBONE, image_size=128))


def planted(folder, *names):
    """The best of the first three confirmed slices against the truth, on test pictures."""
    for name in names or [f"{data}-{mark}" for data in ("faces", "skin") for mark in marks.MARKS]:
        data, mark = name.split("-")
        spec, marked = marks.planted(getattr(marks, data)(), mark, folder / name)
        study = Study(spec)
        found, test = study.discover(), study.rows("test")
        truth = np.isin(study.dataset.names[test], list(marked))
        rated = [
            (hits / max(inside.sum(), 1), hits / truth.sum(), place, finding.source)
            for place, finding in enumerate(found.confirmed[:3], 1)
            for inside in [finding.inside[test]]
            for hits in [(inside & truth).sum()]
        ]
        best = max(rated, key=lambda own: min(own[:2]), default=None)
        said = "precision {:.2f}, recall {:.2f}, place {}, from {}".format(*best) if best else "nothing"
        print(f"{name}: {said}; {len(found.confirmed)} confirmed", flush=True)


def chance(folder):
    """The reference pictures, with the model's answers shuffled within each class."""
    study = reference()
    labels, logits, listed, confirmed = study.dataset.labels, study.logits(study.rows("all")), 0, 0
    # No candidate depends on the answers, so they are made once.
    tried = search._candidates(study, rows := search._halves(study)[0], None, [])
    tried += Measures(study.dataset.pictures).candidates(rows)
    for seed in range(RUNS):
        random, shuffled = np.random.default_rng(seed), logits.copy()
        for label in (0, 1):
            shuffled[labels == label] = random.permutation(logits[labels == label])
        study._logits = shuffled
        with mock.patch.object(search, "_candidates", return_value=list(tried)):
            found = study.discover()
        listed, confirmed = listed + bool(found.slices), confirmed + bool(found.confirmed)
    print(f"Of {RUNS} runs, {listed} put a slice to the check, and {confirmed} confirmed one.")


def fair(folder):
    """Heads with no planted shortcut: how closely each finding follows the model's answer."""
    faces = marks.faces()
    faces = faces[faces["split"] == "test"].reset_index(drop=True)  # where gender says nothing of age
    faces["split"] = np.random.default_rng(0).choice(["train", "fit", "tune"], len(faces), p=[0.4, 0.4, 0.2])
    for name, table in (("faces", faces), ("skin", marks.skin())):
        study = Study(marks.planted(table, None, folder / name)[0])
        found = study.discover()
        answers = study.predictions(found.checking)[:, None] == 1
        ties = [f"{agreement(one.inside[found.checking], answers)[0]:+.2f}" for one in found.confirmed]
        print(f"{name}: {len(ties)} confirmed, correlating with the answer by {', '.join(ties) or '-'}")


def speed(folder):
    study = reference()
    store = ActivationStore(study.model.network, study.model.inputs, folder)
    study = assembled(study.dataset, Model(store, "the reference backbone"))
    times = []
    for work in (lambda: store.fill(study.rows("all")), study.discover):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    print(
        f"The pass: {times[0]:.1f} s of CPU. Discovery: {times[1]:.1f} s, or {times[1] / times[0]:.2f} of it."
    )


if __name__ == "__main__":
    PARTS = {"marks": planted, "chance": chance, "fair": fair, "speed": speed}
    for part in sys.argv[1:2] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch), *sys.argv[2:])
