import numpy as np
import pytest

from detox_core.metrics import intervals


def over_every_pair(limits, side):
    value, low, high = limits
    table = intervals.difference((value[:, None], low[:, None], high[:, None]), limits)[side]
    return table[~np.eye(len(value), dtype=bool)].max()


@pytest.mark.parametrize("groups", [2, 3, 5, 120])
@pytest.mark.parametrize("largest", [2, 12, 900])
def test_skipping_hopeless_pairs_changes_no_limit(groups, largest):
    random = np.random.default_rng(groups * largest)
    for _ in range(25):
        n = random.integers(1, largest + 1, groups)
        hits = random.binomial(n, random.random())
        plain = intervals.wilson(hits, n)
        adjusted = intervals.exact(hits, n, intervals.ALPHA / (groups * (groups - 1)))
        found = intervals.widest_difference([(hits, n)])
        assert (found.value, found.low, found.high) == pytest.approx(
            (over_every_pair(plain, 0), over_every_pair(adjusted, 1), over_every_pair(plain, 2)), abs=1e-12
        )
