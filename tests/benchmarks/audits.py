"""Audits of scores alone: intervals beside Fairlearn, and a million rows."""

import numpy as np
import pandas as pd

from detox_core import Spec, Study
from detox_core.evaluation.audit import Audit
from detox_core.metrics.counts import CRITERIA
from detox_core.metrics.grouping import group_rows
from detox_core.present import readable
from detox_core.present.charts.groups import heat_map
from detox_core.present.charts.rankings import ranked_columns
from detox_core.present.tables import groups_table
from tests.benchmarks.bench import Row, duration, faster, median_seconds, timed, within

VALUES = {"race": 7, "gender": 2, "age": 9, "site": 12}
GROUPS = ["race", "gender", "age"]
USUAL_RESAMPLES = 1000
SLICINGS = (("race",), ("race", "gender"), ("age", "site"), tuple(GROUPS), tuple(VALUES))


def scored_table(rows):
    """Made-up scores whose errors grow from one `race` to the next."""
    random = np.random.default_rng(0)
    codes = {name: random.integers(size, size=rows) for name, size in VALUES.items()}
    label = random.integers(2, size=rows)
    logit = 2 * label - 1 + random.normal(size=rows) * (0.8 + codes["race"] / 10)
    columns = {
        name: np.array([f"{name} {code}" for code in range(size)], dtype=object)[codes[name]]
        for name, size in VALUES.items()
    }
    return pd.DataFrame(columns | {"label": label, "score": (1 / (1 + np.exp(-logit))).round(6)})


def write_scores(bench, rows):
    path = bench.new_folder() / "scores.csv"
    scored_table(rows).to_csv(path, index=False)
    return path


def intervals(bench):
    from fairlearn import metrics
    from sklearn.metrics import accuracy_score

    table, resamples = scored_table(10_954), bench.size(10, quick=2)
    labels, predictions = table["label"].to_numpy(), (table["score"] > 0.5).to_numpy(int)
    rates = {"accuracy": accuracy_score} | {
        name: getattr(metrics, name)
        for name in ("true_positive_rate", "false_positive_rate", "selection_rate")
    }

    def ours(_):
        grouping = group_rows(table, GROUPS)
        audit = Audit(labels, predictions, grouping, ("0", "1"), 1)
        return audit.group_table(), [audit.gap(criterion) for criterion in CRITERIA]

    def peer(**bootstrap):
        return metrics.MetricFrame(
            metrics=rates, y_true=labels, y_pred=predictions, sensitive_features=table[GROUPS], **bootstrap
        )

    frame = peer()
    by_group = ours(None)[0].sort_values("code")[list(rates)]
    np.testing.assert_allclose(by_group, frame.by_group[list(rates)].astype(float))
    measured, _ = timed(peer, n_boot=resamples, ci_quantiles=[0.025, 0.975], random_state=0)
    # The point values are one more pass of the same work.
    scaled = measured / (resamples + 1) * USUAL_RESAMPLES
    than = f"Fairlearn, {USUAL_RESAMPLES:,} resamples, scaled from {resamples} in {duration(measured)}"
    work = f"Intervals, {len(table):,} rows in {len(by_group)} groups"
    yield faster(work, median_seconds(ours, range(9)), scaled, than=than, target=500)


def audit_page(study, by, criterion="equalized_odds"):
    """What pages/audit.py asks of the core for one slicing."""
    split = study.default_split
    audit = study.audit(split, by=by)
    return (
        (readable.class_view(audit, criterion), study.warnings(split, audit), readable.too_fine(audit)),
        (audit.summary(criterion), audit.findings(criterion), readable.audit_headlines(audit, criterion)),
        (heat_map(audit, "mean_cell_accuracy"), groups_table(audit).frame(), audit.notes()),
    )


def reslicing(bench):
    """Every cell is small at 1,400 rows and some are at 10,954, so both are pooled."""
    for rows in (1400, 10_954):
        spec = Spec(
            data=write_scores(bench, rows), target="label", positive="1", groups="gender", scores="score"
        )
        audit_page(study := Study(spec), ("race", "gender"))
        seconds = median_seconds(lambda at, study=study: audit_page(study.at(at), GROUPS), (0.4, 0.5, 0.6))
        yield within(f"Re-slice {rows:,} rows to 126 groups, with estimates", seconds, 0.5)


def ranking(bench):
    random, table = np.random.default_rng(1), scored_table(20_000)
    for number in range(40 - len(VALUES)):
        table[f"column {number}"] = random.choice(list("abcdefgh")[: 2 + number % 7], len(table))
    study = Study(table, target="label", positive="1", groups="gender", scores="score")

    def rank(threshold):
        found = study.at(threshold).rank()
        return found.summary(), found.to_list(), ranked_columns(found)

    yield within("Rank 40 columns of 20,000 rows", median_seconds(rank, (0.4, 0.5, 0.6)), 2)


def million(bench):
    rows = bench.size(1_000_000, quick=20_000)
    spec = Spec(data=write_scores(bench, rows), target="label", positive="1", groups="gender", scores="score")
    loading, study = timed(Study, spec)
    first, _ = timed(audit_page, study, spec.groups)
    yield Row(f"Load {rows:,} scored rows from CSV, and audit them", duration(loading + first))
    slowest, by = max((timed(audit_page, study, by)[0], by) for by in SLICINGS)
    groups = len(study.grouping(by).keys)
    yield within(f"Re-slice them: the slowest of {len(SLICINGS)} slicings ({groups:,} groups)", slowest, 1)
