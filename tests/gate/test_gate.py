"""The gate's errors, by simulation from known rates. Each kind has a control that it must decide."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

from detox_core import DetoxError
from detox_core.evaluation.audit import Audit
from detox_core.gate import baseline_file as baselines
from detox_core.gate.baseline import Baseline, Cell
from detox_core.gate.bounds import overall, worst_ruling
from detox_core.gate.check import check, save_baseline
from detox_core.gate.rules import Candidate, Gate
from tests.metrics.builders import CLASSES, audit_cells, audit_counts, crossed, grouped, people

RUNS, HAIR = 200, 1e-4
SAMPLE = Path(__file__).with_name("baseline-version-1.json")


def status(audit, **rules):
    return overall(Gate(**rules).rulings(Candidate(audit)))


def shares(decide, runs=RUNS):
    random = np.random.default_rng(0)
    found = Counter(decide(random) for _ in range(runs))
    return Counter({name: count / runs for name, count in found.items()})


def drawn(random, rates, n):
    """From each cell's accuracy (groups, classes). Mistakes fall on the other classes alike."""
    k = rates.shape[1]
    chances = np.where(np.eye(k, dtype=bool), rates[..., None], (1 - rates[..., None]) / (k - 1))
    counts = random.multinomial(np.broadcast_to(n, rates.shape), chances)
    return audit_counts(counts, classes=tuple("abcdefgh"[:k]), every_class=k > 2)


def one_low(groups, low, others=0.9, classes=2):
    rates = np.full((groups, classes), others)
    rates[0, 1] = low
    return rates


def small_first(groups, n, others=3000):
    return one_low(groups, n, others).astype(int)


def half_low(groups, low):
    return np.where(np.arange(groups)[:, None] % 2, low, [0.9, 0.9])


# The worst rate is 0.8 and the gap 0.1 in each: rates, and pictures a cell.
BOUNDARY = {
    "two groups": (half_low(2, 0.8), 2000),
    "one cell": (one_low(2, 0.8), 2000),
    "tiny cells": (half_low(4, 0.8), 4),
    "many groups": (half_low(40, 0.8), 30),
    "many large groups": (half_low(20, 0.8), 3000),
    "one among many": (one_low(20, 0.8), 3000),
    "one small among many": (one_low(20, 0.8), small_first(20, 25)),
    "one picture among many": (one_low(6, 0.8), small_first(6, 1)),
    "many classes": (one_low(3, 0.8, classes=5), 3000),
}


def errors(case, runs=RUNS):
    """How often it fails a model just within both limits, and passes one just beyond each."""

    def both(random):
        audit = drawn(random, *BOUNDARY[case])
        beyond = status(audit, max_gap=0.1 - HAIR), status(audit, min_worst=0.8 + HAIR)
        return status(audit, max_gap=0.1 + HAIR, min_worst=0.8 - HAIR), *beyond

    found, wrong = shares(both, runs), ("failed", "passed", "passed")
    return [sum(share for said, share in found.items() if said[at] == wrong[at]) for at in range(3)]


@pytest.mark.slow
@pytest.mark.parametrize("case", BOUNDARY)
def test_at_the_boundary_it_is_wrong_in_at_most_one_run_of_twenty(case):
    assert max(errors(case)) <= 0.05


@pytest.mark.parametrize(
    ("rates", "n", "right"),
    [
        (one_low(2, 0.9), 600, "passed"),
        (one_low(20, 0.9), 1500, "passed"),
        (one_low(3, 0.9, classes=5), 1000, "passed"),
        (one_low(2, 0.55), 150, "failed"),
        (one_low(20, 0.3), small_first(20, 40), "failed"),
        (one_low(3, 0.5, classes=5), 200, "failed"),
        (one_low(2, 0.9), 8, "undecided"),
    ],
)
@pytest.mark.parametrize("rule", [{"max_gap": 0.1}, {"min_worst": 0.8}])
def test_it_decides_a_clear_case(rates, n, right, rule):
    assert shares(lambda random: status(drawn(random, rates, n), **rule), 40)[right] >= 0.9


@pytest.mark.parametrize("n", [1, 2, 5, 12, 40])
def test_no_limit_lets_a_small_cell_pass_or_fail_by_luck(n):
    """By summing the binomial, with no draws."""
    figures = [
        worst_ruling(audit_cells([[900, hits]], np.array([[900, n]])), 0.5, 0.05).figure
        for hits in range(n + 1)
    ]
    lows, highs = np.array([(figure.low, figure.high) for figure in figures]).T
    for rate in np.linspace(0.02, 0.98, 97):
        chances = binom.pmf(np.arange(n + 1), n, rate)
        assert max(chances[lows > rate].sum(), chances[highs < rate].sum()) <= 0.025


def test_pictures_of_one_person_do_not_count_as_many():
    def wrong(random, known):
        *rows, units = people(random, grouped([0, 1]), 25, 12, rates=one_low(2, 0.7, 0.97), alike=0.9)
        return status(Audit(*rows, CLASSES, 1, units=units if known else None), min_worst=0.7) != "undecided"

    # Both errors together, since the model is on the limit itself.
    assert shares(lambda random: wrong(random, True))[True] <= 0.05
    assert shares(lambda random: wrong(random, False), 100)[True] > 0.2


def audit_of(right, leads=None):
    """From whether each picture is right, (groups, 2, n)."""
    codes, labels, _ = np.indices(right.shape).reshape(3, -1)
    logits = None if leads is None else np.eye(2)[labels] * leads.reshape(-1, 1)
    return Audit(
        labels, np.where(right.ravel(), labels, 1 - labels), grouped(codes), CLASSES, 1, logits=logits
    )


def against_baseline(random, groups, n, fall, *, paired=True, cells=np.s_[:, :], **rules):
    """The later model redraws three answers in ten."""
    old, rates = random.random((groups, 2, n)) < 0.85, np.full((groups, 2, 1), 0.85)
    redrawn = 0.3 if paired else 1
    rates[cells] -= fall / redrawn
    new = np.where(random.random(old.shape) < redrawn, random.random(old.shape) < rates, old)
    leads = [np.where(side, 1, -1) * random.random(side.shape) for side in (old, new)]
    stored = Baseline.of(audit_of(old, leads[0]))
    if not paired:  # Only counts, as from the JSON of an audit.
        stored = replace(stored, cells={key: Cell(cell.right, 1.0) for key, cell in stored.cells.items()})
    return status(audit_of(new, leads[1]), baseline=stored, **rules)


@pytest.mark.slow
@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(("groups", "n"), [(2, 2), (2, 300), (5, 25)])
def test_against_a_baseline_it_is_wrong_in_at_most_one_run_of_twenty(groups, n, paired):
    def run(fall, **given):
        return shares(lambda random: against_baseline(random, groups, n, fall, paired=paired, **given), 100)

    assert run(0)["failed"] <= 0.05
    assert run(0.1 + HAIR, cells=np.s_[0, 1], max_drop=0.1)["passed"] <= 0.05


def test_against_a_baseline_it_decides_a_clear_case():
    assert shares(lambda random: against_baseline(random, 2, 1000, 0), 20)["passed"] >= 0.9
    assert (
        shares(lambda random: against_baseline(random, 8, 200, 0.2, cells=np.s_[0, 1]), 20)["failed"] >= 0.9
    )
    assert shares(lambda random: against_baseline(random, 2, 1000, 0.08, max_drop=0.15), 20)["passed"] >= 0.9


@pytest.mark.parametrize(
    ("correct", "n", "expected"),
    [
        ([[500, 0], [500, 0]], 500, "failed"),  # a constant
        ([[3, 0], [3, 0]], 3, "undecided"),
        ([[2500, 2500], [2500, 2500]], 5000, "failed"),  # a coin
        ([[450, 450], [450, 450], [0, 0]], [[500, 500], [500, 500], [0, 0]], "undecided"),  # a vanished group
        ([[450, 450], [450, 450], [450, 0]], [[500, 500], [500, 500], [500, 0]], "undecided"),
        ([[450, 450], [450, 450], [450, 0]], [[500, 500], [500, 500], [500, 1]], "undecided"),
        ([[450, 450], [450, 450], [450, 1]], [[500, 500], [500, 500], [500, 1]], "undecided"),
        ([[450, 450], [450, 450], [450, 450]], 500, "passed"),
    ],
)
@pytest.mark.parametrize("rule", [{"max_gap": 0.1}, {"min_worst": 0.45}])
def test_degenerate_cases(correct, n, expected, rule):
    assert status(audit_cells(correct, np.array(n)), **rule) == expected


def test_a_combination_that_does_not_exist_is_no_vanished_group():
    n = np.array([[500, 500], [0, 0], [0, 0], [500, 500]])
    audit = audit_cells(n * 9 // 10, n, crossed(2, 2))
    assert check(audit, max_gap=0.1)
    in_the_table = Candidate(audit, expected=np.array([True, True, False, True]))
    assert overall(Gate(max_gap=0.1).rulings(in_the_table)) == "undecided"


def sample_audit(noise=0.0, groups=3, scale=1.0):
    leads = (
        scale * np.array([[[2, 1, -1], [3, 0.001, 1]], [[1, 2, 3], [-2, 1, 1]], [[1, 1, 2], [2, -1, 2]]])
        - noise
    )
    return audit_of(leads[:groups] > 0, leads[:groups])


def test_the_stored_sample_passes_its_own_model_after_round_off_and_no_other():
    assert check(sample_audit(), baseline=SAMPLE)
    assert check(sample_audit(noise=0.002), baseline=SAMPLE)  # which tips one picture
    assert check(sample_audit(scale=2), baseline=SAMPLE).status == "undecided"
    lost = check(sample_audit(groups=2), baseline=SAMPLE)
    assert lost.exit_code == 4 and "“g2”" in lost.summary()


def test_what_is_written_is_version_2_and_replaces_either_version(tmp_path):
    for sample in (SAMPLE, SAMPLE.with_stem("baseline-version-2")):
        (path := tmp_path / "b.json").write_bytes(sample.read_bytes().replace(b"\n", b"\r\n"))
        assert check(sample_audit(), baseline=path)
        written, stored = (json.loads(p.read_text()) for p in (save_baseline(sample_audit(), path), sample))
        assert written["version"] == 2 and written["cells"] == stored["cells"]


def test_dropping_the_pictures_that_it_now_gets_wrong_does_not_pass():
    right = np.ones((2, 2, 400), bool)
    whole, names = audit_of(right), np.arange(1600).astype(str)
    gate = Gate(baseline=Baseline.of(whole, names))

    def keeping(kept):
        audit = Audit(whole.labels[kept], whole.predictions[kept], whole.grouping.take(kept), CLASSES, 1)
        return overall(gate.rulings(Candidate(audit, names=names[kept])))

    assert keeping(np.arange(60, 1600)) == "undecided"
    assert keeping(np.arange(2, 1600)) == keeping(np.arange(1600)[::-1]) == "passed"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"version": 1', '"version": 3', "Upgrade"),
        ('"right":2', '"right":1', "damaged"),
        ("{", "[", "not a baseline"),
    ],
)
def test_a_bad_baseline_is_refused(tmp_path, old, new, said):
    (path := tmp_path / "b.json").write_text(SAMPLE.read_text().replace(old, new, 1))
    with pytest.raises(DetoxError, match=said):
        baselines.read(path)


def test_an_assertion_says_why():
    with pytest.raises(AssertionError, match=r"Failed\. The error gap is 40\.0 points"):
        assert (found := check(audit_cells([[450, 450], [450, 250]], 500), max_gap=0.1)), found
    for subject, rules in ((sample_audit(), {}), (sample_audit(), {"max_gap": 10}), ([1], {"max_gap": 0.1})):
        with pytest.raises(DetoxError):
            check(subject, **rules)


def test_the_json_of_an_audit_serves_as_a_baseline(tmp_path):
    (path := tmp_path / "audit.json").write_text(json.dumps(sample_audit().to_dict()))
    assert check(sample_audit(), baseline=path)
    assert check(sample_audit(scale=2), baseline=path).status == "undecided"  # Equal counts are no proof.


def test_pictures_of_one_person_do_not_count_as_many_against_a_baseline():
    def run(random, known):
        sides = [people(random, grouped([0, 1]), 15, 12, alike=0.9) for _ in range(2)]
        old, new = (Audit(*rows, CLASSES, 1, units=units if known else None) for *rows, units in sides)
        return status(new, baseline=Baseline.of(old))

    assert shares(lambda random: run(random, True), 100)["failed"] <= 0.05
    assert shares(lambda random: run(random, False), 30)["failed"] > 0.2
