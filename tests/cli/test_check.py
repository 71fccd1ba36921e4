import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from detox_core import DetoxError, Spec, Study
from detox_core.gate.check import check, save_baseline

GUIDE = Path(__file__).parents[2] / "docs/guide/release-gate.md"


@pytest.fixture
def scored(tmp_path):
    """`old` is right on 90% in each cell, and `worse` on 60% of the south's ill."""
    region, ill, place = np.indices((2, 2, 500)).reshape(3, -1)
    sure = np.random.default_rng(0).uniform(0.6, 0.99, len(ill))

    def scores(right):
        return np.where(right == (ill == 1), sure, 1 - sure)

    table = pd.DataFrame({"id": [f"case{row}" for row in range(len(ill))], "ill": ill})
    table = table.assign(region=np.array(["north", "south"])[region], old=scores(place < 450))
    table = table.assign(worse=scores(place < np.where(region & ill, 300, 450)), better=scores(place < 480))
    table.assign(constant=0.01, patchy=table["old"].where(region == 0)).to_csv(
        tmp_path / "labels.csv", index=False
    )
    return tmp_path / "labels.csv"


@pytest.fixture
def gate(detox, scored):
    return lambda column, *more: detox(
        "check", "--data", scored, "--target", "ill", "--groups", "region", "--scores", column, *more
    )


def test_each_outcome_has_its_status_and_its_reason(gate, scored):
    assert gate("old", "--max-gap", 0.1, "--min-worst", 0.8).code == 0
    assert gate("old", "--max-gap", 0.1, "--sample", 40).code == 4
    assert gate("old", "--min-worst", 0.8, "--threshold", 0.8).code == 3
    assert gate("old").code == gate("old", "--max-gap", 10).code == 2
    constant = gate("constant", "--max-gap", 0.1)
    assert constant.code == 3 and "one answer" in constant.out
    vanished = gate("patchy", "--min-worst", 0.8)
    assert vanished.code == 4 and "1,000 rows left out" in vanished.out
    failed = gate("worse", "--max-gap", 0.1, "--json")
    told = failed.json()
    assert (failed.code, told["status"]) == (3, "failed") and "300 of 500 in “south”" in told["summary"]
    assert told["checks"][0]["value"] == told["metrics"]["equalized_odds_gap"] == pytest.approx(0.3)
    study = Study(Spec(data=scored, target="ill", groups="region", scores="worse"))
    assert check(study, max_gap=0.1).to_dict() == told
    assert check(study.audit(), max_gap=0.1).summary() == told["summary"]
    corrected = study.debias()
    assert check(corrected, max_gap=0.1).to_dict()["metrics"] == corrected.after.to_dict()


def test_a_baseline_stops_only_a_regression(gate, scored, tmp_path):
    stored, table = tmp_path / "baseline.json", pd.read_csv(scored)
    assert gate("old", "--baseline", stored).code == 2
    assert gate("worse", "--max-gap", 0.1, "--save-baseline", stored).code == 3 and not stored.exists()
    assert gate("old", "--save-baseline", stored).code == 0 and "case1" not in stored.read_text()
    table.sample(frac=1, random_state=0).to_csv(scored, index=False)
    codes = [gate(column, "--baseline", stored).code for column in ("old", "better", "worse", "constant")]
    assert codes == [0, 0, 3, 3]
    assert gate("old", "--baseline", stored, "--filter", "region=north").code == 4
    assert gate("worse", "--baseline", stored, "--max-drop", 0.4).code == 0


def test_a_tiny_set_passes_its_own_baseline(gate, tmp_path):
    assert gate("old", "--sample", 4, "--save-baseline", tmp_path / "b.json").code == 0
    assert gate("old", "--sample", 4, "--baseline", tmp_path / "b.json").code == 0


def test_names_stay_text_in_the_summary_and_no_other_file_is_replaced(gate, scored, tmp_path):
    pd.read_csv(scored).replace("south", "@all | <b>[x](y)").to_csv(scored, index=False)
    for _ in range(2):
        assert gate("worse", "--max-gap", 0.1, "--markdown", tmp_path / "pr.md").code == 3
    assert "@\u2060all \\| \\<b\\>\\[x\\](y)" in (tmp_path / "pr.md").read_text(encoding="utf-8")
    before = scored.read_bytes()
    for flag in ("--markdown", "--save-baseline"):
        assert gate("old", "--max-gap", 0.1, flag, scored).code == 2
    assert scored.read_bytes() == before


@pytest.mark.skipif(sys.platform == "win32", reason="the recipe is for a POSIX shell")
def test_the_recipe_in_the_manual(detox, scored, tmp_path, monkeypatch):
    text, table = GUIDE.read_text(encoding="utf-8"), pd.read_csv(scored)
    once, step = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    shell = f'detox() {{ "{sys.executable}" -m detox_core.cli "$@"; }}\n{step}'
    table.assign(score=table["old"]).to_csv("scores.csv")
    assert detox(*once.split()[1:]).code == 0
    for column, code, said in (("better", 0, "passed"), ("worse", 3, "failed")):
        table.assign(score=table[column]).to_csv("scores.csv")
        names = os.environ | {"GITHUB_STEP_SUMMARY": column, "PYTHONPATH": str(GUIDE.parents[2])}
        assert subprocess.run(["sh", "-ec", shell], env=names, capture_output=True).returncode == code
        assert f"Bias check: {said}" in Path(column).read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore:The table has")
def test_the_verdict_tells_of_the_rows_that_it_did_not_judge(scored):
    table = pd.read_csv(scored)
    table = table.assign(ill=table["ill"].mask(table.index % 100 == 0))
    table = table.assign(region=table["region"].mask(table.index % 200 == 1))
    study = Study(table, target="ill", groups="region", scores="old")
    for found in (check(subject, min_worst=0.8) for subject in (study, study.audit())):
        for text in (found.markdown(), " ".join(found.to_dict()["warnings"])):
            assert "20 rows left out because the target is empty and 10 pictures whose group" in text
    chosen = Study(Spec(data=scored, target="ill", groups="region", scores="old", sample=400))
    assert not check(chosen, min_worst=0.8).to_dict()["warnings"]


def test_storing_a_baseline_claims_no_comparison_and_refuses_a_constant(gate, scored, tmp_path):
    stored = tmp_path / "b.json"
    assert gate("old", "--save-baseline", stored, "--markdown", stored).code == 2
    assert gate("constant", "--save-baseline", stored).code == 3
    with pytest.raises(DetoxError, match="one answer"):
        save_baseline(Study(Spec(data=scored, target="ill", groups="region", scores="constant")), stored)
    assert not stored.exists() and "not judged" in gate("old", "--save-baseline", stored).out


def test_a_study_and_its_audit_pair_with_each_others_baselines(scored, tmp_path):
    old, new = (Study(Spec(data=scored, target="ill", groups="region", scores=c)) for c in ("old", "worse"))
    said = {
        check(now, baseline=save_baseline(before, tmp_path / "b.json")).summary()
        for before in (old, old.audit())
        for now in (new, new.audit())
    }
    assert len(said) == 1 and "could not be matched" not in said.pop()


def test_a_gap_of_one_class_among_many_says_so():
    site, labels, _ = np.indices((2, 3, 200)).reshape(3, -1)
    arrays = {"labels": labels, "predictions": np.where((labels == 2) & (site == 1), 1, labels)}
    assert check(Study(**arrays, groups=site), max_gap=0.1).status == "failed"
    narrow = check(Study(**arrays, groups=site, positive="0"), max_gap=0.1)
    assert narrow and "alone of 3 classes" in narrow.summary()


def test_arguments_that_would_mislead_are_refused(scored):
    study = Study(Spec(data=scored, target="ill", groups="region", scores="old"))
    for rules in ({"max_gap": True}, {"min_worst": 0.8, "criterion": "demographic_parity"}):
        with pytest.raises(DetoxError):
            check(study, **rules)
    with pytest.raises(DetoxError, match="path"):
        save_baseline("b.json", study)
    assert '"limit": 0.25' in json.dumps(check(study, max_gap=np.float32(0.25)).to_dict())


def test_blanks_in_another_split_do_not_count_and_python_warns_of_the_rest():
    site, ill, place = np.indices((2, 2, 2000)).reshape(3, -1)

    def checked(blank):
        arrays = {
            "scores": np.where(blank, np.nan, 0.2 + 0.6 * ill),
            "splits": np.where(place % 2, "test", "val"),
        }
        with pytest.warns(UserWarning) as warned:
            found = check(Study(labels=ill, groups=site, **arrays), max_gap=0.1)
        assert any(f"{blank.sum():,} rows left out" in str(warning.message) for warning in warned)
        return found

    assert checked(place < 20) and checked((place < 1200) & (place % 2 == 0))
    assert "could be 30.0%" in checked(place < 600).summary()
