from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression

from detox_core import DetoxError, Spec, Study
from detox_core.base import jobs
from detox_core.comparison import plan
from detox_core.comparison.entry import better, helps, recommend
from detox_core.comparison.goal import Goal
from detox_core.comparison.judging import Evidence, Headlines, lowest_found
from detox_core.comparison.search import Comparison
from detox_core.correction import Correction, Thresholds
from detox_core.data.samples import Samples
from detox_core.methods import METHODS, training
from detox_core.methods.families import combined
from detox_core.methods.registry import Settings
from tests.builders import assembled, biased_module, planted_dataset, planted_study, study_of

QUICK = ["p-clarc", "leace", "threshold", "group-thresholds", "random-direction"]


@pytest.fixture(scope="module")
def comparison():
    return planted_study().compare([*QUICK, "erase-retrain"])


@pytest.fixture(scope="module", autouse=True)
def no_deep_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "TRAINING_BUDGET", 0)
        yield


def scores_study(*, lean, n_groups=2, n=2400, seed=0):
    """Scores that rise by `lean` in every second group."""
    random = np.random.default_rng(seed)
    labels, groups = random.integers(2, size=n), random.integers(n_groups, size=n)
    margins = 2 * labels - 1 + lean * (groups % 2 - 0.5) + random.normal(size=n)
    dataset = Samples(
        classes=("no", "yes"),
        labels=labels,
        attributes=pd.DataFrame({"group": pd.Categorical(groups.astype(str))}),
        splits=np.resize(["fit", "fit", "tune", "test"], n),
        spec=Spec(data="made up", target="label", groups="group", scores="score"),
        logits=np.column_stack([np.zeros(n), margins]),
    )
    return assembled(dataset, None)


def add_rule(monkeypatch, name, fit):
    monkeypatch.setitem(METHODS, name, replace(METHODS["threshold"], name=name, fit=fit))


def test_the_recommendation_removes_a_planted_bias(comparison):
    change = comparison.recommended.change("test")
    assert change.after.gap("equalized_odds").value < change.before.gap("equalized_odds").value / 4
    assert change.accuracy_change.low > 0
    assert comparison.recommended.name in comparison.verdict()
    assert [entry.name for entry in comparison.entries[:2]] == ["original", "p-clarc"]
    assert not any(entry.error or entry.setbacks for entry in comparison.entries)


def test_shuffling_the_test_labels_changes_no_choice_but_shuffling_tune_does():
    def choices(shuffled_split):
        dataset = planted_dataset()
        labels, rows = dataset.labels.copy(), dataset.splits == shuffled_split
        labels[rows] = np.random.default_rng(0).permutation(labels[rows])
        found = study_of(replace(dataset, labels=labels)).compare(["p-clarc", "erase-retrain", "threshold"])
        return found.verdict(), [(e.name, e.layer, e.strength, e.evidence) for e in found.entries]

    plain = choices(None)
    assert plain[0].startswith("Recommended")
    assert choices("test") == plain
    assert choices("tune")[0] != plain[0]


@pytest.mark.parametrize("split", ["tune", "test"])
def test_the_front_is_what_no_other_entry_dominates(comparison, split):
    audits = {entry: entry.change(split).after for entry in comparison.entries}
    points = {e: (a.gap("equalized_odds").value, -a.mean_cell_accuracy.value) for e, a in audits.items()}
    free = {
        p
        for p in points.values()
        if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points.values())
    }
    assert [points[entry] for entry in comparison.front(split)] == sorted(free)


def test_a_failure_is_reported_and_the_rest_go_on(monkeypatch):
    add_rule(monkeypatch, "broken", lambda *_: 1 / 0)
    found = scores_study(lean=2).compare(["broken", "p-clarc", "group-thresholds"], allow_groups=True)
    errors = {result["method"]: result["error"] for result in found.to_dict()["results"]}
    assert "ZeroDivisionError" in errors["broken"]
    assert "only its scores" in errors["p-clarc"]
    assert found.recommended.method == "group-thresholds"


def test_cancelling_is_not_taken_for_a_failure():
    def cancel(step, fraction):
        raise jobs.Cancelled

    found = Comparison(scores_study(lean=2))
    with jobs.listening(cancel), pytest.raises(jobs.Cancelled):
        found.run()
    assert [entry.name for entry in found.entries] == ["original"]


def test_a_constant_is_never_recommended_for_its_zero_gap(monkeypatch):
    add_rule(monkeypatch, "constant", lambda *_: Correction(thresholds=Thresholds(1e3)))
    found = scores_study(lean=3).compare(["constant"], accuracy_loss=1)
    constant = found.entries[1]
    assert constant.evidence.gain > 3 * constant.evidence.gain_noise
    assert found.recommended.method == "original"
    assert constant not in found.front("test")


def test_the_control_is_never_recommended_even_if_it_works(monkeypatch):
    monkeypatch.setitem(METHODS, plan.CONTROL, replace(METHODS["p-clarc"], name=plan.CONTROL))
    assert planted_study().compare([plan.CONTROL]).recommended.method == "original"
    assert planted_study().compare(["p-clarc"]).recommended.method == "p-clarc"


def test_methods_that_need_groups_wait_for_permission():
    study = scores_study(lean=2)
    refused = study.compare(["group-thresholds"])
    assert refused.recommended.method == "original"
    assert "must be told each picture's group" in refused.verdict()
    assert study.compare(allow_groups=True).recommended.needs_groups


def test_the_accuracy_to_give_up_is_a_limit():
    study = scores_study(lean=2)
    thrifty, generous = (
        study.compare(["group-thresholds"], accuracy_loss=loss, allow_groups=True) for loss in (0, 0.2)
    )
    assert thrifty.entries[1].result.trial is generous.entries[1].result.trial
    # A single threshold can narrow this gap only by saying yes to nearly everyone.
    costs = [
        study.compare(["threshold"], criterion="equal_opportunity", accuracy_loss=loss).recommended
        for loss in (0, 0.2)
    ]
    assert costs[0].method == "original"
    assert -0.2 <= costs[1].evidence.accuracy_change < 0


@pytest.mark.parametrize("n_groups", [2, 63])
@pytest.mark.parametrize("seed", range(3))
def test_nothing_wins_where_the_gap_is_noise(n_groups, seed):
    found = scores_study(lean=0, n_groups=n_groups, n=900, seed=seed).compare(allow_groups=True)
    assert found.recommended.method == "original"
    assert found.verdict().startswith("Nothing beats the original")


def test_pins_keep_their_settings_and_get_names_of_their_own(comparison):
    pins = [(Settings(method="leace", layer="block1"), 0.3), (Settings(method="leace"), 0.6)]
    _, *entries = Comparison(comparison.evaluator, [], pinned=pins).run().entries
    assert [(e.name, e.layer, e.strength, e.pinned) for e in entries] == [
        ("leace (pin 1)", "block1", 0.3, True),
        ("leace (pin 2)", "head", 0.6, True),
    ]


def forgetful_study():
    """The last block keeps only the blue mark, which the earlier ones see beside the class."""
    module = biased_module()
    with torch.no_grad():
        features = module.block2(module.block1(planted_study().model.inputs.tensor(np.arange(1800, 2400))))
        marks = planted_dataset().attributes["badge"].cat.codes[1800:2400]
        reader = LinearRegression().fit(features.mean(dim=(2, 3)), marks)
        module.block3[0].weight[:] = (
            torch.tensor(reader.coef_)[:, None, None] * torch.linspace(0.5, 1, 32)[:, None, None, None]
        )
        module.block3[0].bias.fill_(10)
        module.fc.weight[:] = torch.tensor([[-1.0], [1.0]])
        middle = module.features(planted_study().model.inputs.tensor(np.arange(1800, 2400))).mean(dim=0)
        module.fc.bias[:] = -module.fc.weight @ middle
    return study_of(planted_dataset(), module)


def test_it_goes_deeper_only_where_a_probe_promises_a_gain():
    assert planted_study().compare(["erase-retrain"], head_only=True).prospect is None
    found = forgetful_study().compare(["leace", "erase-retrain"], head_only=True)
    at_the_head = found.entries[1].change().after.mean_cell_accuracy.value
    assert {entry.layer for entry in found.entries} == {None, "head"}
    assert "2,400 pictures" in str(found.prospect)
    layer, best = found.prospect.layer, found.go_deeper().recommended
    assert (best.name, best.layer, best.settings.bypass) == ("erase-retrain", layer, True)
    assert best.change().after.mean_cell_accuracy.value > at_the_head + 0.1
    assert found.entries[2].layer == "head" and found.prospect is None


@pytest.mark.parametrize("budget", [0, 1e12])
def test_layers_that_cannot_be_bypassed_are_trained_within_the_budget(monkeypatch, budget):
    trained = []
    monkeypatch.setattr(plan, "TRAINING_BUDGET", budget)
    monkeypatch.setattr(training, "bypassed", lambda *_: 1 / 0)
    monkeypatch.setattr(combined, "_trained_body", lambda seen, layer, mirror: trained.append(layer) or {})
    assert forgetful_study().compare(["erase-retrain"]).entries[1].setbacks or trained
    assert bool(trained) == bool(budget)


@pytest.mark.parametrize(("behind", "takes_over"), [(0.01, True), (0.03, False)])
def test_between_layers_accuracy_decides_only_within_the_noise(comparison, behind, takes_over):
    head = replace(comparison.entries[2], evidence=replace(comparison.entries[2].evidence, gain_noise=0.02))
    after = replace(head.evidence.after, accuracy=head.evidence.after.accuracy + 0.01)
    deep = replace(head, evidence=replace(head.evidence, gain=head.evidence.gain - behind, after=after))
    assert (better(head, deep, Goal()) is deep) == takes_over


@pytest.mark.parametrize(("lead", "winner"), [(0.03, "erase-retrain"), (0.05, "dfr")])
def test_another_method_must_beat_the_favourite_beyond_doubt(comparison, lead, winner):
    original, favourite = comparison.entries[0], comparison.entries[2]
    evidence = replace(favourite.evidence, gain_noise=0.02)
    rival = replace(favourite, name="dfr", evidence=replace(evidence, gain=evidence.gain + lead))
    assert recommend([original, replace(favourite, evidence=evidence), rival], Goal()).name == winner


@pytest.mark.parametrize(
    ("groups", "judged_on"), [(("race", "gender"), ["tune"]), (("gender",), ["fit", "tune"])]
)
def test_the_verdict_gives_the_audits_figures_and_obeys_its_limit(shared_data, groups, judged_on):
    study = Study(Spec(data=shared_data / "faces/labels.csv", target="older", groups=groups, scores="score"))
    found = study.compare(allow_groups=True)
    best, rows = found.recommended, np.concatenate([study.rows(split) for split in judged_on])
    assert f"On {len(rows):,} " in found.verdict()
    logits = study.logits(rows), best.result.trial.logits_of(rows, best.strength)
    old, new = (study.audit_of(rows, side).shown for side in logits)
    gaps = [100 * side.gap("equalized_odds").value for side in (old, new)]
    accuracies = [side.mean_cell_accuracy.value for side in (old, new)]
    assert "from {:.1f} to {:.1f} points".format(*gaps) in found.verdict()
    assert "accuracy goes from {:.1%} to {:.1%}".format(*accuracies) in found.verdict()
    assert ("estimates" in found.verdict()) == (len(groups) == 2)
    assert gaps[1] < gaps[0] / 2 and accuracies[1] >= accuracies[0] - 0.02
    assert found.to_dict()["recommended"]["evidence"]["after"]["accuracy"] == pytest.approx(accuracies[1])


def test_the_worst_group_is_raised_on_pictures_that_played_no_part():
    found = scores_study(lean=2).compare(aim="worst-group", allow_groups=True)
    change = found.recommended.change("test")
    assert change.after.worst_cell_accuracy.value > change.before.worst_cell_accuracy.value + 0.2
    assert "raise the worst-served group" in found.verdict()
    assert scores_study(lean=0).compare(aim="worst-group", allow_groups=True).recommended.method == "original"


def test_a_floor_is_met_or_its_price_is_named():
    study = scores_study(lean=2)
    assert lowest_found(study.audit("test")).value < 0.6
    for allowed in (False, True):
        found = study.compare(floor=0.9, accuracy_loss=0.2, allow_groups=allowed)
        assert found.recommended.needs_groups == allowed
        assert found.recommended.evidence.after.found >= 0.9
        assert lowest_found(found.recommended.change("test").after).value > 0.86
    assert "would, if you gave up more" in study.compare(["threshold"], floor=0.9).verdict()
    assert "already finds" in scores_study(lean=0).compare(floor=0.7).verdict()


def test_when_nothing_helps_the_verdict_says_what_data_would(monkeypatch):
    add_rule(monkeypatch, "idle", lambda *_: Correction(thresholds=Thresholds(0.0)))
    assert "would take about" in scores_study(lean=0, n=400).compare().verdict()
    assert "More pictures would help most of" in scores_study(lean=2).compare(["idle"]).verdict()


@pytest.mark.parametrize(
    "bad",
    [{"aim": "best"}, {"floor": 90}, {"criterion": "nice"}, {"accuracy_loss": 2}, {"accuracy_loss": np.nan}],
)
def test_a_bad_goal_is_refused(bad):
    with pytest.raises(DetoxError):
        Goal(**bad)


def test_a_gap_closed_at_the_worst_groups_expense_is_not_recommended(shared_data):
    spec = Spec(data=shared_data / "faces/labels.csv", target="older", groups="gender", scores="score")
    study = Study(spec)
    harm = study.debias("threshold").change("tune")
    assert harm.after.worst_cell_accuracy.value < harm.before.worst_cell_accuracy.value - 0.1
    found = study.compare()
    assert (
        found.recommended.change("tune").after.worst_cell_accuracy.value
        >= harm.before.worst_cell_accuracy.value - 0.02
    )
    assert "must be told each picture's group" in found.verdict()


def test_rare_diagnoses_block_no_correction(shared_data, reference_model):
    """The reference model is asked for only so that the backbone is at hand."""
    task = {"target": "label", "groups": "fitzpatrick_scale", "sample": 800}
    study = Study(
        Spec(data=shared_data / "fitzpatrick17k", model="timm/resnet18.a1_in1k", image_size=32, **task)
    )
    sizes = np.bincount(study.dataset.labels[study.rows("fit")], minlength=21)
    assert len(study.dataset.classes) == 21 and sizes.min() < 4
    for method in ("p-clarc", "group-thresholds"):
        assert sum("left as they were" in note for note in study.debias(method).trial.notes("test")) == 1
    # This one learns from the training rows too, where every class has enough.
    trial = study.debias("erase-retrain").trial
    assert np.bincount(trial.problem.labels, minlength=21).min() >= 4
    assert not any("left as they were" in note for note in trial.notes("test"))


@pytest.mark.parametrize(
    ("before", "after", "helped"), [(0.74, 0.71, False), (0.74, 0.6, True), (0.12, 0.09, True)]
)
def test_a_correction_that_leaves_nine_tenths_of_the_gap_does_not_help(before, after, helped):
    sides = [Headlines(accuracy=0.7, gap=gap, worst=0.3, found=0.3) for gap in (before, after)]
    evidence = Evidence(
        n=1000,
        estimated=False,
        before=sides[0],
        after=sides[1],
        gain=0.01,
        gain_noise=0.001,
        clearness=5,
        near_constant=False,
        gap_was_real=True,
    )
    assert helps(evidence, Goal()) == helped
