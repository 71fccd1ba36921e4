from dataclasses import replace

import pytest
import torch

from detox_core.data.demo.sitters import Sitter, demo_traits
from detox_core.models.formats.demo_net import load_demo_net
from detox_core.models.train_demo import _draw_inputs
from detox_core.study import Study
from tests.data.demo.figures import necktie_gap, random_erasure, relevance_shares


@pytest.fixture(scope="module")
def study():
    return Study()


@pytest.fixture(scope="module")
def original_shares(study):
    return relevance_shares(study, study.debias(strength=0).corrected())


@pytest.mark.slow
def test_the_gap_follows_the_necktie_and_not_glasses(study):
    audit = study.audit("test")
    assert audit.gap("equalized_odds").low > 0.25
    assert audit.chance("equalized_odds").exceeded
    assert audit.balanced_accuracy.low > 0.75
    assert study.audit("test", by="glasses").gap("equalized_odds").value < 0.1


def test_putting_a_necktie_on_the_same_sitter_raises_the_smile_score():
    def margins(**changed):
        sitters = [Sitter(False, replace(demo_traits(row), **changed)) for row in range(60)]
        with torch.no_grad():
            return load_demo_net()(_draw_inputs(sitters)).diff()

    plain = margins(necktie=False, glasses=False)
    by_necktie = margins(necktie=True, glasses=False) - plain
    by_glasses = margins(necktie=False, glasses=True) - plain
    assert by_necktie.min() > 0
    assert by_necktie.mean() > 5 * by_glasses.mean().abs()


@pytest.mark.parametrize(
    ("spared", "hit", "margin"),
    [
        ("under 40", "60 and over", 0.08),
        ("feminine", "masculine", 0.08),
        ("feminine, under 40", "masculine, 60 and over", 0.2),
    ],
)
def test_the_bias_is_uneven(study, spared, hit, margin):
    assert necktie_gap(study, hit).value > necktie_gap(study, spared).value + margin


@pytest.mark.slow
def test_p_clarc_removes_most_of_the_gap_and_gains_accuracy(study):
    change = study.debias("p-clarc").change("tune")
    assert change.after.gap("equalized_odds").value < change.before.gap("equalized_odds").value / 4
    assert change.accuracy_change.low > 0.05
    assert not change.levelled_down("equalized_odds")


@pytest.mark.slow
def test_p_clarc_moves_relevance_from_the_necktie_to_the_mouth(study, original_shares):
    shares = relevance_shares(study, study.debias("p-clarc").corrected())
    assert original_shares["necktie"] > 0.3  # the region is 11% of the picture
    assert shares["necktie"] < original_shares["necktie"] / 4
    assert shares["mouth"] > original_shares["mouth"] + 0.1


@pytest.mark.parametrize("seed", [None, *range(4)])
def test_erasing_a_random_direction_leaves_relevance_on_the_necktie(study, original_shares, seed):
    control = study.debias("random-direction").corrected() if seed is None else random_erasure(study, seed)
    shares = relevance_shares(study, control)
    assert shares["necktie"] > 0.8 * original_shares["necktie"]
