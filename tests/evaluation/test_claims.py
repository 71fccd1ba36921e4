import math

import numpy as np
import pytest

from detox_core.evaluation.claims import ranked, supported
from detox_core.metrics.intervals import Estimate

FIGURE = Estimate(0.2, 0.1, 0.3, 100)


def test_claims_come_best_supported_first_with_holms_allowance():
    claims = ranked("abcd", [FIGURE] * 4, [0.04, math.nan, 0.01, 0.03])
    assert [claim.subject for claim in claims] == ["c", "d", "a", "b"]
    assert [claim.p_value for claim in claims[:3]] == pytest.approx([0.03, 0.06, 0.06])
    assert [claim.subject for claim in supported(claims)] == ["c"]
    assert claims[0].among == 3
    assert claims[-1].to_dict()["p_value"] is None


def test_the_best_of_many_idle_candidates_is_seldom_named():
    p_values = np.random.default_rng(0).random((1000, 20))
    assert np.mean(p_values.min(axis=1) <= 0.05) > 0.5  # without the allowance
    assert np.mean([bool(supported(ranked(range(20), [FIGURE] * 20, row))) for row in p_values]) < 0.065
