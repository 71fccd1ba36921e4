"""The reference task: corrections beside DetoxAI and OxonFair, and activations beside a plain loop."""

import functools
import json
import sys
from pathlib import Path

import numpy as np

from detox_core import Study
from detox_core.data.splits import redeal
from detox_core.present import readable
from tests.benchmarks.bench import (
    DETOX,
    Row,
    UnavailableError,
    faces_folder,
    faster,
    flags,
    median_seconds,
    run,
    timed,
)
from tests.builders import assembled

PEER_VERSION = "0.3.8"
# P-ClArC is first, so that its time holds one whole fit and evaluation.
THREE = {"p-clarc": "PCLARC", "leace": "LEACE", "threshold": "NT"}
EMBEDDING_TARGETS = {128: 1, 224: 1.5}


@functools.cache
def detoxai(bench, methods):
    """Seconds for the whole process, and what it reported."""
    if not bench.peer:
        raise UnavailableError("give --peer, the folder that DetoxAI is installed in")
    spec, home = bench.reference, bench.new_folder()
    command = [sys.executable, "-P", Path(__file__).with_name("detoxai_run.py"), spec.data, spec.model]
    places = {"PYTHONPATH": bench.peer.resolve(), "DETOXAI_ROOT_PATH": home}
    seconds, done = timed(run, *command, home / "out.json", *methods, cwd=home, **places)
    report = json.loads((home / "out.json").read_text())
    if report["version"] != PEER_VERSION:
        raise UnavailableError(f"DetoxAI is version {report['version']}, not {PEER_VERSION}")
    # DetoxAI logs a method's failure and goes on.
    if not all(report["metrics"][name] for name in methods):
        raise RuntimeError(f"A method of DetoxAI failed:\n{done.stderr[-3000:]}")
    return seconds, report


def commands(bench):
    peer, _ = detoxai(bench, tuple(THREE.values()))
    debias, cache = [*DETOX, "debias", *flags(bench.reference), "--json"], bench.new_folder()
    ours = sum(timed(run, *debias, f"--method={name}", DETOX_CACHE=cache)[0] for name in THREE)
    work = "`p-clarc`, `leace` and `threshold` as three commands, cold cache"
    yield faster(work, ours, peer, than="DetoxAI", target=3)


def strength(bench):
    peer = detoxai(bench, tuple(THREE.values()))[1]["seconds"]["PCLARC"]
    study = Study(bench.reference)

    def evaluate(strength):
        change = study.debias("p-clarc", strength=strength).change("test")
        return readable.change_headlines(change, "equalized_odds"), change.after.group_table()

    evaluate(1.0)
    ours = median_seconds(evaluate, np.linspace(0.03, 1.47, 25).tolist())
    yield faster("One more strength, with metrics and intervals", ours, peer, than="DetoxAI", target=1000)


def all_methods(bench):
    peer, report = detoxai(bench, ())
    compare = [*DETOX, "compare", *flags(bench.reference), "--json"]
    ours, done = timed(run, *compare, DETOX_CACHE=bench.new_folder())
    answer = json.loads(done.stdout)
    theirs = {
        name: (metrics["Balanced_accuracy"], metrics["Equalized_odds"])
        for name, metrics in report["metrics"].items()
        if metrics and name != "Vanilla"
    }
    finished = {result["method"] for result in answer["results"] if not result["error"]} - {"original"}
    than = f"DetoxAI, {len(theirs)} finished"
    yield faster(f"All methods, {len(finished)} finished, cold cache", ours, peer, than=than, target=8)

    best, chosen = max(theirs, key=lambda name: np.subtract(*theirs[name])), answer["recommended"]
    figures = chosen["test"]["balanced_accuracy"], chosen["test"]["equalized_odds_gap"]
    lead = np.subtract(*figures) - np.subtract(*theirs[best])
    yield Row(
        "Best result on test: balanced accuracy, equalised-odds gap",
        "{}: {:.3f}, {:.3f}".format(chosen["method"], *figures),
        "{}: {:.3f}, {:.3f}".format(best, *theirs[best]),
        f"{lead:+.3f} in accuracy minus gap",
        "> 0",
        lead > 0,
    )


def oxonfair_audit(bench, study, aim="gap"):
    """The test audit of OxonFair's thresholds on inferred groups, fitted on fit and tune.

    The group is guessed by a logistic head on the same features, out of fold for the fitted rows.
    """
    if not bench.peer or not (bench.peer / "oxonfair").is_dir():
        raise UnavailableError("give --peer, a folder that OxonFair is installed in")
    sys.path.append(str(bench.peer))
    import oxonfair
    from oxonfair import group_metrics
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    problem, rows = study.problem(refit=True), study.rows("test")
    guesser, features = make_pipeline(StandardScaler(), LogisticRegression(C=0.01)), problem.features("head")
    guessed = cross_val_predict(guesser, features, problem.groups, method="predict_proba")[:, 1]
    fair = oxonfair.DeepFairPredictor(
        problem.labels, np.column_stack([problem.margins, guessed]), problem.groups
    )
    if aim == "gap":
        fair.fit(group_metrics.balanced_accuracy, group_metrics.equalized_odds, 0.02)
    else:
        fair.fit(group_metrics.min_accuracy.min)
    guessed = guesser.fit(features, problem.groups).predict_proba(study.model.store.pooled("head", rows))[
        :, 1
    ]
    answers = fair.predict(np.column_stack([np.diff(study.logits(rows))[:, 0], guessed]))
    return study.audit_of(rows, np.eye(2)[np.asarray(answers, int)])


def beside_oxonfair(bench):
    whole, runs = Study(bench.reference), []
    for seed in range(bench.size(5, quick=1)):
        study = assembled(redeal(whole.dataset, seed), whole.model)
        audits = study.debias("erase-retrain", refit=True).after, oxonfair_audit(bench, study)
        runs.append([(audit.mean_cell_accuracy.value, audit.gap("equalized_odds").value) for audit in audits])
    ours, theirs = np.mean(runs, axis=0)
    lead = np.subtract(*ours) - np.subtract(*theirs)
    yield Row(
        f"Accuracy and gap from the head alone, {len(runs)} re-deals (`oxonfair`)",
        "`erase-retrain`: {:.3f}, {:.3f}".format(*ours),
        "OxonFair: {:.3f}, {:.3f}".format(*theirs),
        f"{lead:+.3f} in accuracy minus gap",
        "> 0",
        lead > 0,
    )


def activations(bench):
    from tests.benchmarks import embedding

    sizes = bench.size({}, quick={"pictures": 4, "rounds": 1}) | {"sizes": tuple(EMBEDDING_TARGETS)}
    for size, figures in embedding.measure(faces_folder(), bench.model, **sizes).items():
        ours, plain = (1 / figures[f"{side}_pictures_per_second"] for side in ("detox", "plain"))
        work = f"Pictures to stored activations at {size} px, per picture"
        yield faster(work, ours, plain, than="plain loop", target=EMBEDDING_TARGETS[size])
