import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import griddata
from scipy.spatial.distance import cdist, pdist

from detox_core.errors import DetoxError
from detox_core.metrics.grouping import group_rows
from detox_core.present.report.blocks import document
from detox_core.studies.probes import ProbeSettings, Subject
from detox_core.studies.topomaps import atlas_of, layer_maps, maps_section
from detox_core.studies.topomaps.atlas import explained
from detox_core.studies.topomaps.figures import map_grid, similarity_matrix
from detox_core.studies.topomaps.layout import PIXELS, lay_out, spread
from detox_core.study import Study


def people(seed=0, n=600, effect=2.0):
    """Age drives the first 10 of 40 channels. Hair goes with age, and drives nothing."""
    rng = np.random.default_rng(seed)
    age = rng.integers(0, 4, n)
    hair = np.where(rng.random(n) < 0.8, age >= 2, age < 2)
    features = rng.normal(size=(n, 40)).astype(np.float32)
    features[:, :10] += effect * (age[:, None] - 1.5)
    table = pd.DataFrame({"age": age, "hair": np.where(hair, "<b>grey", "dark")})
    return features, group_rows(table, ["age", "hair"])


@pytest.fixture(scope="module")
def planted():
    return atlas_of(*people(), embedding="t-SNE")


def test_profiles_are_group_means_less_their_plain_mean(planted):
    features, grouping = people()
    means = pd.DataFrame(features).groupby(grouping.codes).mean()
    np.testing.assert_allclose(planted.before.real, means - means.mean(), atol=1e-4)
    cosines = 1 - cdist(planted.before.real, planted.before.real, "cosine")
    np.testing.assert_allclose(planted.before.similarity, cosines, atol=1e-5)


def test_real_groups_outshine_random_ones_only_when_there_is_an_effect(planted):
    noise = atlas_of(*people(effect=0), embedding="PCA").before
    assert planted.before.real.std() > 4 * planted.before.random.std()
    assert 0.7 < noise.real.std() / noise.random.std() < 1.4


def test_channels_that_act_alike_lie_together_and_the_seed_fixes_them(planted):
    points = planted.layout.points
    assert pdist(points[:10]).mean() < 0.6 * cdist(points[:10], points[10:]).mean()
    np.testing.assert_array_equal(points, atlas_of(*people(), embedding="t-SNE").layout.points)


def test_spreading_follows_the_published_formula():
    start = np.random.default_rng(0).random((150, 2))
    points = start.copy()
    for u in np.linspace(-3, 6, 5):
        d = np.maximum(cdist(points, points), 0.01)
        force = 1.5 / (1 + d) ** 3 - 15 * np.exp(-d / 2)
        points = points + (1 + np.tanh(u)) / 4 * (force[..., None] * (points - points[:, None])).mean(axis=1)
    np.testing.assert_allclose(spread(start, 5), points, atol=1e-3)


def test_maps_are_linear_interpolations(planted):
    axis, values = np.linspace(0, 1, PIXELS), planted.before.real
    expected = griddata(planted.layout.points, values[3], tuple(np.meshgrid(axis, axis)))
    np.testing.assert_allclose(planted.layout.paint(values)[3], expected, atol=1e-5)


def test_dead_channels_still_get_places_of_their_own():
    assert pdist(lay_out(np.zeros((30, 5)), "t-SNE").points).min() > 0.01


def test_the_share_is_what_a_regression_gains_from_the_attribute():
    features, grouping = people()
    keys = pd.DataFrame(np.array(grouping.keys)[grouping.codes])

    def unexplained(columns):
        design = pd.get_dummies(keys[columns]).to_numpy(float)
        return np.square(features - design @ np.linalg.lstsq(design, features)[0]).sum()

    total = np.square(features - features.mean(axis=0)).sum()
    expected = [(unexplained([other]) - unexplained([0, 1])) / total for other in (1, 0)]
    found = explained(features, grouping)
    np.testing.assert_allclose(found["share"], expected, rtol=1e-3)
    assert found["p"][0] == 0.005 and found["share"][0] > 50 * found["chance"][0]


def test_an_attribute_that_only_goes_with_the_cause_is_rarely_significant():
    p = np.array([explained(*people(seed, n=120), seed)["p"] for seed in range(60)])
    assert (p[:, 0] <= 0.05).all()
    assert (p[:, 1] <= 0.05).mean() < 0.13 and 0.38 < p[:, 1].mean() < 0.62


def test_after_a_correction_the_layout_and_scale_stay(planted):
    both = planted.corrected(people(effect=0)[0])
    assert both.layout is planted.layout and both.limit == planted.limit
    before, after = both.variation.query("attribute == 'age'")["share"]
    assert after < 0.01 < 0.3 < before
    assert map_grid(both).count("<img") == 4 * 8
    assert len(similarity_matrix(both, both.after).table) == 8 * 8


def test_small_groups_are_marked_and_names_stay_text():
    atlas = atlas_of(*people(n=120), embedding="PCA")
    html = document("Maps", [maps_section(atlas)])
    assert 0 < (atlas.sizes < 10).sum() < 8
    assert html.count('">⚠ ') == 2 * (atlas.sizes < 10).sum()
    assert "<b>" not in html and "&lt;b&gt;grey" in html and "placed by PCA" in html


def test_one_group_and_unknown_layouts_are_refused():
    features, grouping = people()
    one = grouping.codes == 0
    with pytest.raises(DetoxError, match="between 2 and"):
        atlas_of(features[one], grouping.take(one))
    with pytest.raises(DetoxError, match="not available"):
        atlas_of(features, grouping, embedding="spiral")


def test_the_demo_s_shortcut_fades_only_from_the_corrected_layer_on():
    study = Study()
    subject = Subject.of(study, result=study.debias("leace", within_class=False))
    settings = ProbeSettings(cap=60)
    before, after = layer_maps(subject, settings=settings, embedding="PCA").variation["share"]
    # Some remains: the target goes with the attribute differently in these splits than in the fit split.
    assert before > 0.1 and after < before / 2
    early = layer_maps(subject, study.layers[1], settings, embedding="PCA")
    np.testing.assert_array_equal(early.before.real, early.after.real)
    assert not np.isin(early.rows, study.rows("fit")).any()
