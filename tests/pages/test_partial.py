"""Figures from a growing sample, work ahead of the Layer slider, and the picture of every pair."""

import contextvars
from dataclasses import replace

import numpy as np
import pytest

from detox_core import Study
from detox_core.base import jobs
from detox_core.data.pictures import images
from detox_core.evaluation.growing import growing_audits, sampling_order
from detox_core.live import previews
from detox_core.live.previews import ready_trial
from detox_core.methods.registry import Settings
from detox_core.models.activations import store
from detox_core.present.charts.strengths import pair_grids
from tests.builders import planted_study, write_planted

ODDS = "equalized_odds"


def published(work):
    """What the work offered a page as it ran, and its result."""
    offers, context = [], contextvars.copy_context()
    context.run(jobs.publisher.set, offers.append)
    return offers, context.run(work)


def test_every_sample_holds_each_cell_in_proportion():
    evaluator = planted_study(("badge", "tint"))
    rows, order = evaluator.rows("fit"), sampling_order(evaluator, "fit")
    cells = (2 * evaluator.grouping().codes + evaluator.samples.labels)[rows]
    assert sorted(order) == list(range(len(rows)))
    for size in (48, 96):
        expected = np.bincount(cells) * size / len(rows)
        assert np.abs(np.bincount(cells[order[:size]], minlength=len(expected)) - expected).max() < 2


def test_an_audit_grows_with_narrowing_ranges_and_ends_exact():
    study = planted_study()
    offers, audit = published(lambda: previews.growing_audit(study, "test", ("badge",)))
    assert [offer.audit.n for offer in offers][:3] == [48, 96, 192]
    assert {offer.total for offer in offers} == {audit.n}
    ranges = [own.accuracy for own in (*(offer.audit for offer in offers), audit)]
    assert np.all(np.diff([own.high - own.low for own in ranges]) < 0)
    assert audit.to_dict()["groups"] == planted_study().audit("test").to_dict()["groups"]
    assert list(growing_audits(study, "test")) == []


@pytest.mark.parametrize(("long_check", "sizes"), [(0.05, [48, 96]), (0.01, [])])
def test_a_long_check_of_pictures_is_preceded_by_a_glimpse(tmp_path, monkeypatch, long_check, sizes):
    monkeypatch.setattr(images, "_CHECKED_AT_ONCE", 8)
    monkeypatch.setattr(previews, "_LONG_CHECK", long_check)
    monkeypatch.setattr(previews, "_GLIMPSED_ROWS", 200)
    spec = replace(write_planted(tmp_path, np.r_[600:680, 1500:1520, 1800:2000]), model="demo")
    offers, study = published(lambda: previews.with_glimpse(spec, lambda: Study(spec)))
    assert [(offer.audit.n, offer.total) for offer in offers] == [(size, None) for size in sizes]
    assert len(study.dataset) == 300


def test_a_deep_correction_grows_into_its_exact_result():
    study, settings = planted_study(), Settings(method="leace", layer="block2")
    exact = planted_study().trial(settings).logits("test", 1.0)
    trial = study.trial(settings)
    assert trial.grow("test") == 48
    sample, first = trial.sample_change("test", 1.0), sampling_order(study, "test")[:48]
    np.testing.assert_array_equal(sample.after.predictions, exact[first].argmax(axis=1))
    assert sample.fixed > 0 == trial.sample_change("test", 0.0).fixed
    assert not trial.is_exact("test", 1.0)
    offers, _ = published(lambda: ready_trial(study, study.settled(settings), "test"))
    assert offers[0] is trial
    np.testing.assert_allclose(trial.logits("test", 1.0), exact, atol=1e-4)


def test_work_ahead_goes_to_the_nearest_layers_first_and_leaves_each_ready(monkeypatch):
    study, asked = planted_study(), []
    trial_of, settings = study.trial, study.settled(Settings(layer="block2"))
    monkeypatch.setattr(study, "trial", lambda own: asked.append(own.layer) or trial_of(own))
    previews.run_ahead(study, settings, "tune")
    assert asked[:4] == ["block2", "block3", "block1", "head"]
    assert all(trial_of(settings.but(layer=layer)).is_exact("tune", 1.0) for layer in study.layers)


def test_work_on_many_layers_keeps_its_maps_to_a_share_of_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "cap", lambda: 8 << 20)
    study, sizes = planted_study(cache_root=tmp_path), []
    for work in (previews.run_ahead, ready_trial):
        work(study, study.settled(Settings(layer="block1")), "test" if sizes else "tune")
        sizes.append(sum(shard.stat().st_size for shard in tmp_path.glob("*/maps-*/*.shard")))
    assert 0 < sizes[0] <= 1 << 20 < sizes[1]


def test_every_pair_fills_in_and_ends_with_what_the_sliders_give():
    study = planted_study()
    settings = study.settled(Settings())
    offers, found = published(lambda: previews.every_pair(study, settings, "tune", ODDS, ("badge",)))
    assert len(offers[0].pairs) == len(previews.GRID_STRENGTHS)
    assert not all(pair.exact for pair in offers[3].pairs)
    assert len(found.pairs) == len(previews.GRID_STRENGTHS) * len(study.layers)
    fresh = planted_study()
    for pair in found.pairs[::5]:
        after = fresh.debias(layer=pair.layer, strength=pair.strength).change("tune").shown[1]
        assert pair.exact
        assert (pair.accuracy, pair.gap) == (after.mean_cell_accuracy.value, after.gap(ODDS).value)
    names = {layer: layer for layer in study.layers}
    table = pair_grids(offers[2].table(study.layers), names, ("a", "b"), ("head", 1.0))[0].table.set_index(
        "layer"
    )
    assert set(table.loc["block1", "text"]) == {""}
    assert [text.endswith("?") for text in table.loc["block2", "text"]] == [0, 1, 1, 1, 0, 1, 1]
    assert table["chosen"].sum() == 1
    constant = previews.EveryPair((previews.Pair("head", 1.0, 0.5, 0.0, True, True),)).table(study.layers)
    assert "0 ✗" in list(pair_grids(constant, names, ("a", "b"), ("head", 1.0))[1].table["text"])
