import numpy as np
import pytest
from scipy import stats

from detox_core.metrics.counts import CRITERIA, count, gap
from detox_core.metrics.significance import holm, mcnemar, worse_than_the_rest
from tests.metrics.builders import audit_cells, audit_rows, grouped, random_rows


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_chance_matches_shuffling_the_rows(criterion, classes):
    labels, _, predictions, codes = random_rows(5, rows=400, classes=classes)
    random = np.random.default_rng(0)
    grouping = grouped(np.where(random.random(400) < 0.3, labels, random.permutation(codes)))
    strata = labels if criterion.startswith("equal") else np.zeros(400)
    tables = []
    for _ in range(1000):
        order = np.empty(400, dtype=int)
        order[np.argsort(strata)] = np.argsort(strata + random.random(400))
        tables.append(
            count(labels=labels, predictions=predictions, grouping=grouping.take(order), n_classes=classes)
        )
    gaps = gap(np.array(tables), grouping.counted, criterion, 1)
    audit = audit_rows(labels, predictions, grouping, tuple("abc"[:classes]))
    chance = audit.chance(criterion)
    assert (chance.typical, chance.high) == pytest.approx(np.quantile(gaps, [0.5, 0.95]), rel=0.12)


@pytest.mark.parametrize("right", [30, 33, 36, 39])
def test_with_two_equal_groups_the_p_value_is_fishers(right):
    chance = audit_cells([[50, right], [50, 42]], 50).chance("equal_opportunity")
    expected = stats.fisher_exact([[right, 50 - right], [42, 8]]).pvalue
    assert chance.p_value == pytest.approx(expected, abs=3 * np.sqrt(expected / 1000) + 0.002)


def test_false_alarms_are_rare_when_only_the_class_mix_differs():
    random = np.random.default_rng(0)
    n = np.array([[90, 10], [10, 90], [50, 50], [3, 2], [20, 5]])
    audits = [audit_cells(random.binomial(n, [0.95, 0.6]), n) for _ in range(200)]
    assert np.mean([audit.chance("equalized_odds").exceeded for audit in audits]) <= 0.08
    assert np.mean([audit.stands_out.any() for audit in audits]) <= 0.08
    pooled = [[part.sum(axis=1, keepdims=True) for part in audit.cells] for audit in audits[:40]]
    assert np.mean([holm(worse_than_the_rest(*cells)).any() for cells in pooled]) > 0.8


@pytest.mark.parametrize(
    ("n", "others", "corrects"), [(20, 170, range(8, 20)), (10**5, 8 * 10**5, range(79600, 79900, 25))]
)
def test_one_class_reduces_to_fishers_exact_test(n, others, corrects):
    verdicts = set()
    for correct in corrects:
        table = [[correct, n - correct], [others, 10 * n - others]]
        expected = stats.fisher_exact(table, alternative="less").pvalue <= 0.05 / 2
        found = holm(worse_than_the_rest(np.array([[correct], [others]]), np.array([[n], [10 * n]])))
        assert found.tolist() == [expected, False]
        verdicts.add(expected)
    assert verdicts == {True, False}


def test_a_fall_is_judged_by_the_exact_binomial_test():
    for broken in range(3, 16):
        expected = stats.binomtest(broken, broken + 3, alternative="greater").pvalue
        found = mcnemar(fixed=np.array([3, 0]), broken=np.array([broken, 0]))
        assert found.tolist() == pytest.approx([expected, np.nan], nan_ok=True)


def test_holm_steps_down_and_stops():
    assert holm(np.array([0.04, np.nan, 0.01, 0.02])).tolist() == [True, False, True, True]
    assert holm(np.array([0.04, 0.01, 0.03])).tolist() == [False, True, False]
