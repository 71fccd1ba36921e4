import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from detox_core import DetoxError, Spec, Study
from detox_core.evaluation.rival import load_rival
from detox_core.present.diff import diff
from tests.builders import PREPROCESSING, SIZE, assembled, biased_module, write_planted

SAME = ("n", "accuracy", "equalized_odds_gap", "auc", "threshold", "intervals", "groups")


@pytest.fixture
def two(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"ill": random.integers(2, size=600), "region": random.choice(["north", "south"], 600)}
    )
    for name, skill in (("old", 3), ("new", np.where(table["region"] == "south", 0, 3))):
        table[name] = 1 / (1 + np.exp(-skill * (table["ill"] - 0.5) - random.normal(size=600)))
    table["patchy"], table["said"] = table["new"].where(table.index >= 50), (table["new"] > 0.5) * 1
    table["logit"] = np.log(table["new"] / (1 - table["new"]))
    table.to_csv(tmp_path / "two.csv", index=False)
    return table, Spec(data=tmp_path / "two.csv", target="ill", groups="region", scores="old")


def test_two_columns_give_their_own_audits_and_the_counted_changes(detox, two, tmp_path):
    table, spec = two
    study = ["--data", spec.data, "--target", "ill", "--groups", "region", "--json", "--scores"]
    found = detox("diff", *study, "old", "--against", "new", "--out", tmp_path / "d.csv").json()
    for side, column in (("before", "old"), ("after", "new")):
        alone = detox("audit", *study, column).json()
        assert found[side] == {key: alone[key] for key in found[side]}
    old, new = ((table[column] > 0.5) == table["ill"] for column in ("old", "new"))
    assert (found["fixed"], found["broken"]) == ((new & ~old).sum(), (old & ~new).sum())
    assert {cell["group"]["region"] for cell in found["worse"] if cell["clearly_worse"]} == {"south"}
    assert len(pd.read_csv(tmp_path / "d.csv")) == found["disagreements"]["n"] == (old != new).sum()
    text = detox("diff", *study[:-2], "--scores", "old", "--against", "new", "--against-threshold", 0.7)
    assert "clearly worse" in text.out and "above 0.7" in text.out
    typo = detox("diff", *study, "old", "--against", "nwe")
    assert typo.code == 2 and "'new'" in typo.err


def test_rows_that_only_one_answers_are_reported_and_the_splits_stay(two):
    spec = two[1]
    first = Study(spec)
    found = diff(first, "patchy", split="test")
    test = first.rows("test")
    assert list(found.rows) == list(test[test >= 50]) and len(found.unpaired()) == (test < 50).sum()
    assert found.before.n == found.after.n == len(found.rows)
    assert any("because the score is empty" in warning for warning in found.warnings())
    reverse = diff(Study(replace(spec, scores="patchy")), "old")
    assert reverse.before.n == 550 and any(
        "first model has no answer for 50" in warning for warning in reverse.warnings()
    )
    assert not diff(Study(replace(spec, sample=200)), "new").warnings()
    between = diff(first, Study(replace(spec, scores="patchy")), split="test")
    assert between.after.to_dict() == found.after.to_dict()


def test_the_operating_point_is_shared_only_where_it_means_the_same(two):
    spec = replace(two[1], threshold=0.7)
    first = Study(spec)
    assert diff(first, "new").after.threshold == 0.7
    assert diff(first, "said").after.threshold is None
    with pytest.raises(DetoxError, match="--against-threshold"):
        diff(first, "logit")
    own = diff(first, "logit", threshold=np.log(0.7 / 0.3))
    assert (own.after.counts == diff(first, "new").after.counts).all()
    met = replace(two[1], sensitivity=0.9)
    assert diff(Study(met), "new").after.threshold == Study(replace(met, scores="new")).audit().threshold


def test_classes_in_another_order_are_aligned(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.dirichlet([1, 1, 1], 90), columns=["p_cat", "p_dog", "p_hen"])
    table = table.assign(kind=random.choice(["cat", "dog", "hen"], 90), farm=random.choice(["a", "b"], 90))
    table[["q_hen", "q_cat", "q_dog"]] = table[["p_hen", "p_cat", "p_dog"]]
    table.to_csv(tmp_path / "t.csv", index=False)
    study = Study(Spec(data=tmp_path / "t.csv", target="kind", groups="farm", scores="p_cat,p_dog,p_hen"))
    assert not diff(study, "q_hen,q_cat,q_dog").change.changed
    samples, order = study.dataset, [2, 0, 1]
    turned = {"classes": ("hen", "cat", "dog"), "labels": np.argsort(order)[samples.labels]}
    found = diff(study, assembled(replace(samples, logits=samples.logits[:, order], **turned), None))
    assert not found.change.changed and found.after.curves.auc() == found.before.curves.auc()
    with pytest.raises(DetoxError, match="Second model"):
        diff(study, "q_hen")


def test_scores_need_no_torch(two):
    study = f"'--data', {two[1].data!r}, '--target', 'ill', '--groups', 'region', '--scores', 'old'"
    script = f"""
import contextlib, sys
from detox_core.cli import main
for words in (['diff', '--against', 'new'], ['check', '--max-gap', '0.9']):
    with contextlib.suppress(SystemExit):
        main([*words, {study}])
sys.exit('torch' in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, encoding="utf-8")
    assert done.returncode == 0 and "Passed" in done.stdout and "disagree" in done.stdout


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    spec = write_planted(folder, range(0, 3000, 15))
    torch.save(biased_module().state_dict(), folder / "old.pt")
    torch.save(
        {
            name: -w if name.startswith(("head", "fc")) else w
            for name, w in biased_module().state_dict().items()
        },
        folder / "new.pt",
    )
    (folder / "net.py").write_text("from tests.builders import TinyNet\n")
    table = pd.read_csv(folder / "labels.csv")
    table.assign(score=np.linspace(0.01, 0.99, len(table))).to_csv(folder / "labels.csv", index=False)
    fed = {
        "arch": f"{folder / 'net.py'}:TinyNet",
        "image_size": SIZE,
        "mean": PREPROCESSING.mean,
        "std": PREPROCESSING.std,
    }
    return folder, replace(spec, model=str(folder / "old.pt"), **fed)


def same_audit(found, spec):
    alone, after = Study(spec).audit(found.split).to_dict(), found.after.to_dict()
    return all(alone[key] == after[key] for key in SAME)


def test_checkpoints_share_options_unless_given_their_own(networks):
    folder, spec = networks
    first, new = Study(spec), str(folder / "new.pt")
    with pytest.raises(DetoxError) as caught:  # Its head is the first's, negated.
        diff(first, new)
    turned, kept = caught.value.questions[0].choices
    assert (turned.settings, kept.settings) == ({"against_outputs": (1, 0)}, {"against_outputs": (0, 1)})
    found = diff(first, new, **kept.settings)
    assert found.change.changed and same_audit(found, replace(spec, model=new, outputs=(0, 1)))
    assert any("shares the first's arch" in note for note in found.notes())
    assert not diff(first, spec.model).change.changed
    darker = diff(first, spec.model, mean=0.9)
    assert darker.change.changed and same_audit(darker, replace(spec, mean=0.9))


def test_an_option_that_is_only_borrowed_is_checked_for_the_second_model(networks, tmp_path):
    spec, state = networks[1], biased_module().state_dict()
    # The same network, for colours that are normalised by 0.5 and 0.5.
    state["block1.0.bias"] += 0.5 * state["block1.0.weight"].sum(dim=(1, 2, 3))
    state["block1.0.weight"] *= 2.5
    torch.save(state, new := tmp_path / "new.pt")
    first = Study(replace(spec, data=write_planted(tmp_path, range(600, 2000, 3)).data))
    with pytest.raises(DetoxError) as caught:
        diff(first, new)
    better, kept = caught.value.questions[0].choices
    assert better.settings == {"against_mean": (0.5,), "against_std": (0.5,)}
    assert not diff(first, new, **better.settings).change.changed
    assert diff(first, new, **kept.settings).change.changed


def test_an_export_keeps_its_own_preprocessing_and_equals_its_correction(networks):
    folder, spec = networks
    result = Study(spec).debias("leace")
    result.save(folder / "corrected")
    found = diff(Study(replace(spec, mean=0.9)), folder / "corrected")
    assert found.split == "test" and (found.after.counts == result.after.counts).all()


def test_scores_and_models_mix_either_way(networks):
    spec = networks[1]
    scored = replace(spec, model=None, scores="score")
    forth, back = diff(Study(scored), spec.model), diff(Study(spec), "score")
    assert same_audit(forth, spec) and same_audit(back, scored)
    assert (forth.change.fixed, forth.change.broken) == (back.change.broken, back.change.fixed)


def test_code_that_was_not_named_does_not_run(networks, tmp_path):
    folder, spec = networks
    (tmp_path / "other.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    first = Study(replace(spec, model=None, arch=None, scores="score"))
    with pytest.raises(DetoxError, match="holds code"):
        load_rival(first, str(folder / "new.pt"), {"arch": f"{tmp_path / 'other.py'}:Net"})
    assert not (tmp_path / "ran").exists()


def test_rows_reordered_within_their_class_are_not_paired_in_silence(two):
    first, second = (
        Study(
            rows.sort_values("ill", ignore_index=True),
            target="ill",
            groups="region",
            scores="old",
        )
        for rows in (two[0], two[0].sample(frac=1, random_state=0))
    )
    with pytest.raises(DetoxError, match="cannot be paired by number"):
        first.diff(second)
    assert not first.diff(first).warnings()


def test_the_first_threshold_is_not_told_as_that_of_both(detox, two):
    study = ["--data", two[1].data, "--target", "ill", "--groups", "region", "--scores", "old"]
    text = detox("diff", *study, "--threshold", 0.7, "--against", "new", "--against-threshold", 0.4).out
    assert text.count("above 0.7") == text.count("above 0.4") == 1


@pytest.mark.parametrize("classes", [["yes", "no"], ["z", "y", "x"]])
def test_two_equal_columns_of_class_numbers_do_not_differ(classes):
    labels = np.arange(300) % len(classes)
    said = np.where(np.arange(300) < 30, 0, labels)
    frame = pd.DataFrame({"y": labels, "site": np.arange(300) % 5, "old": said, "new": said})
    found = Study(frame, target="y", groups="site", classes=classes, positive=0, predictions="old").diff(
        "new"
    )
    assert found.disagreements().empty


def test_a_second_score_that_speaks_for_the_other_class_is_asked_about(detox, study, table):
    rows = pd.read_csv(table).query("region == 'north' or score in (0.1, 0.9)")
    rows.assign(flipped=1 - rows["score"]).to_csv(table, index=False)
    command = "diff", *study, "--against", "flipped", "--json"
    (question,) = detox(*command).json()["questions"]
    changed = [detox(*command, *choice["options"]).json()["broken"] > 0 for choice in question["choices"]]
    assert changed == [False, True]
