import pytest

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
