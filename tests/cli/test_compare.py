import shlex

import pytest

from detox_core.comparison import plan
from detox_core.comparison.search import Comparison

KEYS = {"method", "layer", "strength", "needs_groups", "seconds", "error", "tune", "test"}


def test_json_holds_every_result_and_a_failure(detox, study):
    run = detox("compare", *study, "--methods", "threshold,leace", "--json")
    results = {result["method"]: result for result in run.json()["results"]}
    assert (run.code, set(results)) == (0, {"original", "threshold", "leace"})
    assert all(set(result) >= KEYS for result in results.values())
    assert results["original"]["test"]["equalized_odds_gap"] == pytest.approx(0.5)
    assert results["leace"]["test"] is None
    assert "leace failed" in run.err
    assert run.json()["recommended"] == results["threshold"]


def test_the_original_is_saved_when_nothing_wins(detox, study, tmp_path):
    run = detox("compare", *study, "--methods", "group-thresholds", "--out", tmp_path / "kept")
    assert run.code == 0, run.err
    assert "Nothing beats the original" in run.out
    assert any((tmp_path / "kept").iterdir())


@pytest.mark.parametrize("bad", [("--methods", "magic"), ("--methods", ","), ("--accuracy-loss", "5")])
def test_bad_options_exit_before_any_work(detox, study, bad):
    run = detox("compare", *study, *bad)
    assert (run.code, run.out) == (2, "")
    assert "Read" not in run.err


@pytest.mark.slow
def test_a_model_is_corrected_in_two_commands_without_group_labels(detox, tmp_path):
    found = detox("discover", "--hide", "necktie", "--save", tmp_path / "found it.json")
    name, *words = shlex.split(found.err.partition("run: ")[2].splitlines()[0])
    assert (name, words[-2]) == ("detox", "--out")
    assert detox(*words[:-1], tmp_path / "corrected", "--methods", "erase-retrain").code == 0
    before, after = (
        detox("audit", *model, "--split", "test", "--json").json()["worst_cell_accuracy"]
        for model in ((), ("--model", tmp_path / "corrected"))
    )
    assert after > before + 0.15


@pytest.mark.slow
@pytest.mark.parametrize("head_only", [False, True])
def test_the_heads_recommendation_is_saved_before_going_deeper(detox, tmp_path, monkeypatch, head_only):
    out, saved_by_then, go_deeper = tmp_path / "corrected", [], Comparison.go_deeper
    monkeypatch.setattr(plan, "prospect", lambda _: plan.Prospect("block3", 3000))
    monkeypatch.setattr(plan, "TRAINING_BUDGET", 0)
    monkeypatch.setattr(
        Comparison, "go_deeper", lambda own: saved_by_then.append(out.exists()) or go_deeper(own)
    )
    run = detox("compare", "--methods", "erase-retrain", "--out", out, *["--head-only"] * head_only)
    assert run.code == 0 and "3,000 pictures" in run.err, run.err
    assert saved_by_then == ([] if head_only else [True])
