import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from detox_core.errors import DetoxError
from detox_core.live.previews import PREVIEW_KNOTS
from detox_core.methods import METHODS
from detox_core.methods.registry import Settings
from detox_core.metrics.decisions import decide
from tests.builders import LAYERS, assembled, planted_dataset, planted_study, study_of


def grouped_by(values):
    dataset = planted_dataset("made")
    dataset.attributes["made"] = values
    return study_of(dataset)


def scores_only():
    study = planted_study()
    return assembled(replace(study.dataset, logits=study.logits(study.rows("all")), pictures=None), None)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_the_order_of_two_columns_changes_no_correction(method):
    first, second = (
        planted_study(groups).debias(method) for groups in (("tint", "badge"), ("badge", "tint"))
    )
    np.testing.assert_allclose(first.trial.logits("test", 1), second.trial.logits("test", 1), atol=1e-6)
    assert first.after.gap("equalized_odds").value == second.after.gap("equalized_odds").value


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "layer"), [*((m, None) for m in METHODS), *(("leace", at) for at in LAYERS)]
)
def test_strength_zero_gives_exactly_the_original(method, layer):
    study = planted_study()
    result = study.debias(method, layer=layer, strength=0)
    np.testing.assert_array_equal(result.trial.logits("test", 0), study.logits(study.rows("test")))
    assert result.change().fixed == result.change().broken == 0
    assert not np.array_equal(result.trial.logits("test", 1), result.trial.logits("test", 0))


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_second_run_gives_the_same_numbers(method, tmp_path):
    runs = [planted_study("tint", cache_root=tmp_path).debias(method).to_dict() for _ in ("cold", "warm")]
    assert json.dumps(runs[0], allow_nan=False) == json.dumps(runs[1])


def test_methods_that_run_at_once_match_their_solo_results(tmp_path):
    study = planted_study(cache_root=tmp_path)
    choices = [("leace", "block1"), ("p-clarc", "block1"), ("dfr", None), ("group-thresholds", None)]

    def logits(study, method, layer):
        return study.debias(method, layer=layer).trial.logits("tune", 1)

    with ThreadPoolExecutor(len(choices)) as pool:
        running = {choice: pool.submit(logits, study, *choice) for choice in choices}
    for choice, job in running.items():
        np.testing.assert_allclose(job.result(), logits(planted_study(), *choice), atol=1e-3)


def test_a_group_that_the_fit_never_saw_gets_the_common_threshold_and_is_counted():
    dataset = planted_dataset()
    badges = dataset.attributes["badge"].astype(str)
    badges.iloc[dataset.rows("test")[:37]] = "new"
    study = grouped_by(badges)
    trial = study.debias("group-thresholds").trial
    applied = (trial.logits("test", 0) - trial.logits("test", 1))[:, 1]
    own = trial.correction.thresholds.by_group
    assert set(own) == {("plain",), ("marked",)}
    np.testing.assert_allclose(applied[:37], np.mean(list(own.values())))
    np.testing.assert_allclose(applied[37:], [own[badge,] for badge in badges[study.rows("test")[37:]]])
    assert any(note.startswith("37 pictures") and "common" in note for note in trial.notes("test"))
    assert not any("common" in note for note in trial.notes("tune"))


def test_before_the_head_one_run_makes_every_strength_exact():
    trial = planted_study().trial(Settings())
    trial.logits("tune", 0.3)
    assert trial.curve("tune", "equalized_odds")["exact"].all()


def test_a_deeper_layer_is_a_marked_preview_until_that_strength_has_run():
    study = planted_study()
    trial = study.trial(Settings(method="leace", layer="block1"))
    assert np.isfinite(trial.estimate("test", 0.2)).all()
    for knot in PREVIEW_KNOTS:
        trial.logits("test", knot)
    preview, curve = trial.estimate("test", 0.75), trial.curve("test", "equalized_odds").set_index("strength")
    assert not trial.is_exact("test", 0.75)
    assert curve.index[curve["exact"]].tolist() == [0, 0.5, 1, 1.5]
    assert curve.loc[1.0, "gap"] == study.debias("leace", layer="block1").after.gap("equalized_odds").value
    exact = trial.logits("test", 0.75)
    assert trial.is_exact("test", 0.75)
    assert not np.array_equal(preview, exact)
    assert (decide(preview, 1) == decide(exact, 1)).mean() > 0.97


def test_a_refit_never_scores_a_tune_picture_with_a_copy_that_saw_it(monkeypatch):
    fitted_on, method = [], METHODS["leace"]
    watched = replace(
        method, fit=lambda problem, *rest: fitted_on.append(problem) or method.fit(problem, *rest)
    )
    monkeypatch.setitem(METHODS, "leace", watched)
    study = planted_study()
    trial, tune = study.debias("leace", refit=True).trial, study.rows("tune")
    logits = trial.logits("tune", 1)
    whole, *folds = fitted_on
    assert np.isin(tune, whole.rows).all()
    assert (sum(~np.isin(tune, fold.rows) for fold in folds) == 1).all()
    for fold in folds:
        unseen = ~np.isin(tune, fold.rows)
        expected = study.corrected_logits(method.fit(fold, "head", trial.settings), 1, tune[unseen])
        np.testing.assert_allclose(logits[unseen], expected, atol=1e-4)


def test_scores_alone_serve_an_audit_and_thresholds():
    assert (
        scores_only().debias("group-thresholds").to_dict()
        == planted_study().debias("group-thresholds").to_dict()
    )
    with pytest.raises(DetoxError, match="only its scores"):
        scores_only().debias("leace")


def test_groups_that_determine_the_target_are_flagged_and_refused():
    study = grouped_by(np.array(["young", "old"])[planted_dataset().labels])
    assert "determine the target" in study.warnings("test", study.audit())[0]
    with pytest.raises(DetoxError, match="determine the target"):
        study.debias()


def test_training_pictures_are_flagged():
    study = planted_study()
    assert study.warnings("test", study.audit()) == []
    assert study.warnings("all", study.audit("all"))[0].startswith("The table calls 600 of these")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "Choose from: .*leace"),
        ({"layer": "layer9"}, "Choose from: block1"),
        ({"method": "dfr", "layer": "block1"}, "last layer only"),
        ({"method": "group-thresholds", "layer": "head"}, "has no layer"),
        ({"strength": -1}, "Choose 0"),
        ({"strength": float("nan")}, "Choose 0"),
        ({"criterion": "fairness"}, "not a value of criterion"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(DetoxError, match=message):
        planted_study().debias(**options)


def test_group_thresholds_cannot_become_a_module():
    with pytest.raises(DetoxError, match="needs each picture's group"):
        _ = planted_study().debias("group-thresholds").model
