import itertools
import math

import numpy as np
import pytest
from scipy import stats

from detox_core.metrics import pairs
from detox_core.metrics.counts import Contrast


def contrast(hits, n):
    return Contrast("true_positive_rate", 1, np.arange(len(n)), np.array(hits), np.array(n), np.ones(len(n)))


@pytest.mark.parametrize(
    ("hits", "n"),
    [
        ([3, 0], [77, 104]),
        ([23, 63], [37, 149]),
        ([990, 0], [1000, 1]),
        ([6, 6], [6, 30]),
        ([0, 0], [5, 9]),
        ([80300, 79600], [10**5, 10**5]),
        ([40, 3], [50, 20]),
    ],
)
def test_the_p_value_is_fishers_and_the_interval_agrees_with_it(hits, n):
    expected = stats.fisher_exact([hits, np.subtract(n, hits)], alternative="greater").pvalue
    for among in (1, 20):
        (pair,) = pairs.tested([contrast(hits, n)], among)
        assert pair.p_value == pytest.approx(min(2 * among * expected, 1), rel=0.02)
        assert (pair.gap.low > 0) == (pair.p_value <= 0.05)


def test_the_lower_limit_is_a_quantile_of_the_two_rates_difference():
    random = np.random.default_rng(0)
    drawn = random.beta(40, 11, 400_000) - random.beta(4, 17, 400_000)
    (pair,) = pairs.tested([contrast([40, 3], [50, 20])], 2)
    assert pair.gap.low == pytest.approx(np.quantile(drawn, 0.0125), abs=0.003)


def test_the_surest_pair_is_the_best_of_all_pairs():
    random = np.random.default_rng(0)
    for _ in range(25):
        n = random.integers(1, 300, 7)
        groups = contrast(random.binomial(n, random.uniform(0.4, 0.95, 7)), n)
        every = [groups.only(np.array(two)) for two in itertools.permutations(range(7), 2)]
        best = max(
            pair.gap.low for pair in pairs.tested([two for two in every if np.diff(two.rates) <= 0], 21)
        )
        assert pairs.surest([groups], 21).gap.low == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("n", [[500] * 6, [500, 400, *[1] * 30], [30, *[2, 3, 4, 5] * 7], [1, 1]])
def test_no_more_pairs_can_pass_than_are_allowed_for(n):
    among = pairs.testable_pairs([contrast(n, n)])
    able = sum(1 / math.comb(a + b, a) <= 0.025 / among for a, b in itertools.combinations(n, 2))
    assert able <= among <= math.comb(len(n), 2)
    assert among < 100 or min(n) > 100
