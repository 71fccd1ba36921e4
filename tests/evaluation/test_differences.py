"""With a real effect planted in one place, how often a claim is made of another, and how often of that one.

`python -m tests.evaluation.test_differences` prints a longer run.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from detox_core.evaluation import differences
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.ranking import Labels
from detox_core.evaluation.words import advice, changes
from detox_core.metrics.counts import ODDS
from tests.metrics.builders import CLASSES, audit_cells, grouped

# People in each cell (groups, classes), and pictures of each person. Real effects lie in g0's second class.
DESIGNS = {
    "2 equal groups": (np.full((2, 2), 150), 1),
    "5 very unequal groups": (np.array([[400, 300], [900, 900], [60, 150], [12, 10], [5, 3]]), 1),
    "30 small groups": (np.array([[40, 80], [60, 80], *[[6, 5]] * 28]), 1),
    "4 groups, 8 pictures a person": (np.array([[60, 90], [90, 90], [20, 25], [4, 5]]), 8),
}
USUAL = np.array([0.6, 0.9])


def drawn(random, design, harm=0.6):
    """Each row's group, label, person and luck (alike for one person's pictures), and the true rates."""
    people, each = DESIGNS[design]
    units = np.repeat(np.arange(people.sum()), each)
    codes, labels = np.divmod(np.repeat(np.arange(people.size), people.ravel())[units], 2)
    luck = np.sqrt(0.6) * random.normal(size=people.sum())[units] + np.sqrt(0.4) * random.normal(
        size=len(units)
    )
    rates = np.tile(USUAL, (len(people), 1))
    rates[0, 1] = harm
    return (codes, labels, units, luck), rates


def audit_of(rows, rates):
    codes, labels, units, luck = rows
    answers = np.where(luck < ndtri(rates[codes, labels]), labels, 1 - labels)
    return Audit(labels, answers, grouped(codes), CLASSES, 1, units=units)


def of_pairs(random, design):
    """Among unequal groups the real gap is narrower than those that luck gives the small ones."""
    rows, rates = drawn(random, design, harm=0.77 if "unequal" in design else 0.6)
    audit, true, false = audit_of(rows, rates), [], []
    headline = differences.headline(audit, ODDS)
    for claim in (headline, differences.widest(audit, ODDS)):
        worse, better = rates[claim.subject.codes, audit.label_of(claim.subject.rate, 1)]
        true.append(claim.beyond_chance and worse < better)
        false.append(claim.beyond_chance and worse >= better)
        if claim is headline:
            held = claim.figure.low <= better - worse <= claim.figure.high
    marked = {claim.subject for claim in differences.behind(audit)}
    return {
        "pair: false": any(false),
        "pair: found": true[0],
        "pair: held": held,
        "mark: false": bool(marked - {(0, 1), (0, None)}),
        "mark: found": (0, 1) in marked,
        "control, the widest pair on the groups' verdict": audit.chance(ODDS).exceeded and worse >= better,
    }


def of_the_worst(random, design):
    rows, rates = drawn(random, design, harm=0.3)
    worst = differences.worst_served(audit_of(rows, rates))
    return {"worst: false": (0, 1) not in (worst.cell, *worst.rivals), "worst: found": worst.cell == (0, 1)}


def of_falls(random, design):
    """Everywhere a third of the people are drawn anew, which changes answers but harms only one cell."""
    rows, rates = drawn(random, design, harm=USUAL[1])
    (*_, units, other), harmed = drawn(random, design, harm=0.5)
    again = (*rows[:3], np.where((random.random(units.max() + 1) < 1 / 3)[units], other, rows[3]))
    change = Change(audit_of(rows, rates), audit_of(again, harmed))
    named = {claim.subject for claim in changes.falls(change) if claim.beyond_chance}
    return {
        "fall: false": bool(named - {(0, 1)}),
        "fall: found": (0, 1) in named,
        "cost: false": change.moved("false_positive_rate", 1)[1] <= 0.05,
    }


def of_labels(random, design):
    audits = {f"l{k}": audit_of(*drawn(random, design, USUAL[1] if k else 0.5)) for k in range(5)}
    differing = Labels(audits).differing
    return {"label: false": bool(differing - {"l0"}), "label: found": "l0" in differing}


def of_causes(random, design):
    """The scores of g0 are shifted, and rank as well as the others'."""
    (codes, labels, units, luck), _ = drawn(random, design)
    scores = 1.5 * labels - 0.75 + luck - 0.9 * (codes == 0)
    logits = np.column_stack([0 * scores, scores])
    cause = advice.cause(Audit(labels, scores > 0, grouped(codes), CLASSES, 1, logits=logits, units=units))
    return {"cause: false": bool(cause and cause.kind != "threshold"), "cause: found": bool(cause)}


KINDS = {of_pairs: 200, of_the_worst: 100, of_falls: 300, of_labels: 100, of_causes: 100}


def rates_of(kind, design, runs):
    random = np.random.default_rng(0)
    return pd.DataFrame([kind(random, design) for _ in range(runs)]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_false_claim_is_rare_and_the_real_one_is_usually_made(kind, design):
    found = rates_of(kind, design, runs := KINDS[kind])
    luck = 2 * np.sqrt(0.05 * 0.95 / runs)
    assert (found.filter(like="false") <= 0.05 + luck).all() and (found.filter(like="found") > 0.5).all(), (
        found
    )
    assert (found.filter(like="held") >= 0.95 - luck).all(), found


def test_the_control_that_names_the_widest_pair_is_often_wrong():
    found = rates_of(of_pairs, "5 very unequal groups", 30)
    assert found.filter(like="control").item() > 0.25 and found["pair: false"] <= 0.1


def test_a_wide_gap_that_is_sure_leads_a_narrow_one_that_is_surer():
    n = np.array([[10**5, 10**5], [10**5, 10**5], [40, 40]])
    claim = differences.headline(audit_cells([[90000, 90000], [88000, 90000], [36, 16]], n), ODDS)
    assert claim.beyond_chance and claim.subject.codes[0] == 2 and claim.figure.value == pytest.approx(0.5)


def test_the_headline_can_be_held_to_one_kind_of_error():
    audit = audit_cells([[180, 100], [150, 180]], 200)
    told = {
        key: differences.headline_json(audit, key) for key in ("equal_opportunity", "predictive_equality")
    }
    assert [
        (each["class"], each["groups"][0]["team"], round(each["value"], 2)) for each in told.values()
    ] == [
        ("smiling", "g0", 0.4),
        ("neutral", "g1", 0.15),
    ]


def test_no_group_is_worst_served_on_the_evidence_of_the_other_class():
    """All do badly on the first class, and only the second tells the groups apart."""

    def worst(first_class):
        return differences.worst_served(audit_cells(np.column_stack([first_class, [950, 800]]), 1000))

    assert (worst([490, 510]).cell, worst([490, 510]).named) == ((0, 0), False)
    assert worst([430, 510]).named


def test_one_of_very_many_labels_can_differ():
    """Shuffles give no p-value under 0.001, which alone could never pass among 60."""
    audits = {f"l{k}": audit_cells([[180, 180 if k else 100], [180, 180]], 200) for k in range(60)}
    assert Labels(audits).differing == {"l0"}


if __name__ == "__main__":
    print(pd.DataFrame({d: pd.concat([rates_of(k, d, 1000) for k in KINDS]) for d in DESIGNS}).to_string())
