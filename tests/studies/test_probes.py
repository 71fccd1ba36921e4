import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch import nn

from detox_core.errors import DetoxError, with_code
from detox_core.models.activations.store import ActivationStore
from detox_core.models.network.cuts import Cut
from detox_core.models.network.stages import Network
from detox_core.models.predictor import Model
from detox_core.present.report import blocks
from detox_core.studies.probes import (
    ProbeSettings,
    Subject,
    figures,
    probe,
    probe_views,
    section,
    what_it_rests_on,
)
from detox_core.studies.probes.fitting import Components, discriminant
from detox_core.studies.probes.sampling import draw
from detox_core.studies.probes.subject import _shrunk, target_name, usual_columns
from tests.builders import LAYERS, planted_study, seeded

N = 900


class Vectors:
    def __init__(self, values):
        self.values, self.recipe = torch.tensor(values, dtype=torch.float32), "vectors"

    def digest(self, row):
        return f"{row:064}"

    def tensor(self, rows):
        return self.values[rows]


class Unfolding(nn.Module):
    """Only the second block's ReLU turns the size of the first input into something linear."""

    def __init__(self, width):
        super().__init__()
        self.first = nn.Linear(width, width, bias=False)
        self.second = nn.Sequential(nn.Linear(width, 2 * width, bias=False), nn.ReLU())
        self.third = nn.Linear(2 * width, 4)
        self.fc = nn.Linear(4, 2)
        with torch.no_grad():
            self.first.weight.copy_(torch.eye(width))
            self.second[0].weight.copy_(torch.cat([torch.eye(width), -torch.eye(width)]))
            self.third.weight[:, [0, width]] = 0

    def forward(self, x):
        return self.fc(self.third(self.second(self.first(x))))


def subject_of(values, root, units=None, **columns):
    width = values.shape[1]
    network = Network(seeded(lambda: Unfolding(width)), (width,))
    model = Model(ActivationStore(network, Vectors(values), root), "vectors")
    attributes = pd.DataFrame({name: pd.Categorical(cells) for name, cells in columns.items()})
    return Subject(model=model, name="vectors", attributes=attributes, columns=tuple(columns), units=units)


def at(probes, layer, attribute):
    return probes.table.set_index(["layer", "attribute"]).loc[layer, attribute]


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    random = np.random.default_rng(0)
    values = random.normal(size=(N, 6))
    planted, noise = abs(values[:, 0]) > 0.675, random.choice(["a", "b", "c"], N, p=[0.7, 0.2, 0.1])
    return subject_of(values, tmp_path_factory.mktemp("folded"), planted=planted, noise=noise)


@pytest.fixture(scope="module")
def study():
    return planted_study()


def test_a_planted_attribute_is_found_at_its_layer_and_noise_nowhere(folded):
    found = probe(folded, ProbeSettings(cap=N))
    assert found.best().set_index("attribute").loc["planted", "layer"] == "second"
    assert at(found, "second", "planted")["held_out"] > 0.9
    assert at(found, "first", "planted")["held_out"] < 0.6
    assert at(found, "head", "planted")["held_out"] < 0.6
    noise = found.table.query("attribute == 'noise'")
    assert np.allclose(noise["held_out"], 1 / 3, atol=0.12)
    assert np.allclose(noise["chance"], 1 / 3)
    assert np.allclose(noise["two_way"], 0.5, atol=0.1)
    assert np.allclose(found.table["shuffled"], found.table["chance"], atol=0.1)
    assert "can be read" in found.verdicts()[0]


def test_sentence_table_and_chart_follow_the_layer_that_training_picks(folded):
    found = probe(folded, ProbeSettings(cap=N, seed=2))  # How often noise is named: test_claims.py
    assert "tells “planted” right in 9" in found.answer() and "cannot clearly tell “noise”" in found.answer()
    line = figures.by_layer(found, "planted").table.query("line == 'New pictures'")
    assert line["layer"][line["best"]].tolist() == ["second"]
    assert re.search(r"can be read after .*?\(second\).*every other layer", found.verdicts()[0])
    assert figures.side_by_side({"": found})["Layer"][0].endswith("(second)")
    assert not figures.by_layer(found, "noise").table["best"].any()
    for layer, name in found.marks:
        marks, row = found.marks[layer, name], at(found, layer, name)
        assert (marks.right.sum(), marks.leads.sum() + 0.5) == pytest.approx(
            (row["held_out"], row["two_way"])
        )

    # The highest point is then of no use: it was picked by the pictures that would judge it.
    found = replace(found, table=found.table.assign(cross_validated=1.0 * (found.table["layer"] == "first")))
    assert found.peaks()["layer"][0] == "second" and "cannot clearly tell “planted”" in found.answer()


def test_one_probed_layer_is_not_called_the_best(folded):
    found = probe(folded, ProbeSettings(cap=N, layers=("second",)))
    said = " ".join([found.answer(), *found.verdicts()])
    assert "“planted” can be read" in said and not re.search("best|better|two|choose", said)


def test_the_download_holds_the_errors_of_the_layer_asked_for(folded, monkeypatch):
    monkeypatch.setattr(blocks, "chart", lambda drawn, description: description)
    found = probe(folded, ProbeSettings(cap=100))
    for asked, layer in ((None, "second"), ("first", "first")):
        parts = section(found, errors_at=asked).blocks
        assert found.mistakes(layer) in parts
        assert blocks.table(figures.errors(found, layer)["Commonest confusions"]) in parts


def test_the_target_can_be_probed(study):
    target = target_name(study)
    assert usual_columns(study) == ("badge", target)
    subject = Subject.of(study, columns=[target])
    assert np.array_equal(subject.grouping.codes, study.dataset.labels)
    (row,) = probe(subject, ProbeSettings(layers=("head",))).table.itertuples()
    assert row.low > 0.7 and row.shuffled < 0.65


@pytest.mark.slow
def test_noise_is_seldom_called_readable(folded):
    random, verdicts = np.random.default_rng(4), []
    for seed in range(40):
        noise = pd.DataFrame({"noise": random.choice(3, N, p=[0.7, 0.2, 0.1])})
        subject = replace(folded, attributes=noise, columns=("noise",))
        verdicts += probe(subject, ProbeSettings(cap=N, layers=("first",), seed=seed)).verdicts()
    assert sum("not clearly readable" in verdict for verdict in verdicts) >= 36


def test_the_non_linear_probe_reads_what_the_linear_one_cannot(folded):
    found = probe(replace(folded, columns=("planted",)), ProbeSettings(kind="mlp", cap=N, layers=("first",)))
    assert at(found, "first", "planted")["held_out"] > 0.85
    assert at(found, "first", "planted")["shuffled"] < 0.6


def test_held_out_labels_choose_nothing(folded):
    official = np.arange(N) % 3 == 0
    settings = ProbeSettings(cap=N, official=True)
    honest = replace(folded, columns=("planted",), official=official)
    flipped = folded.attributes.assign(planted=folded.attributes["planted"].astype(bool) ^ official)
    first, second = probe(honest, settings), probe(replace(honest, attributes=flipped), settings)
    assert set(first.sample.held) == set(np.flatnonzero(official))
    assert first.table["cross_validated"].equals(second.table["cross_validated"])
    assert np.allclose(first.table["held_out"], 1 - second.table["held_out"])


@pytest.mark.parametrize("width", [8, 200])
def test_the_linear_probe_is_shrunk_discriminant_analysis(width):
    random = np.random.default_rng(1)
    labels = random.choice(3, 120, p=[0.6, 0.3, 0.1])
    train, other = random.normal(size=(120, width)) + labels[:, None] / 3, random.normal(size=(30, width))
    space = Components(train, other)
    ours = discriminant(space, labels, 0.01)(space.other)

    train, other = ((part - train.mean(0)) / train.std(0) / width**0.5 for part in (train, other))
    oracle = LinearDiscriminantAnalysis(solver="lsqr").fit(train, labels)
    weight = np.linalg.solve(oracle.covariance_ + 0.01 * np.eye(width), oracle.means_.T)
    assert np.allclose(ours, other @ weight - np.diag(oracle.means_ @ weight) / 2, atol=1e-3)


def test_twins_never_straddle_the_split(tmp_path):
    random = np.random.default_rng(2)
    twins = np.repeat(np.arange(100), 4)
    values, labels = random.normal(size=(100, 150))[twins], random.integers(2, size=100)[twins]
    subject, settings = (
        subject_of(values, tmp_path, twins, coin=labels),
        ProbeSettings(cap=N, layers=("first",)),
    )
    honest = probe(subject, settings)
    leaking = probe(replace(subject, units=None), settings)
    assert at(honest, "first", "coin")["low"] < 0.5
    assert at(honest, "first", "coin")["high"] - at(honest, "first", "coin")["low"] > 0.3  # 30 people
    assert "memorises" in honest.warnings()[0]
    assert at(leaking, "first", "coin")["held_out"] > 0.9
    assert not leaking.warnings()

    official = np.arange(400) < 102
    sample = draw(replace(subject, official=official), replace(settings, official=True))
    assert sample.train.min() == 104
    assert "Left out 2 pictures" in sample.notes[0]


def test_the_cap_and_small_groups(folded):
    found = probe(folded, ProbeSettings(cap=20, layers=("second",)))
    used = np.concatenate([found.sample.train, found.sample.held])
    assert np.bincount(folded.grouping.codes[used]).tolist() == [20] * 6
    assert any("780 pictures beyond the cap" in note for note in found.notes())
    (small,) = with_code(found.warnings(), "probe-small-groups")
    assert small.startswith("“planted × noise” has 6 groups too small")


def test_errors_are_put_down_to_the_blurred_attribute_and_the_next_bracket(tmp_path):
    random = np.random.default_rng(3)
    age, side, values = random.integers(6, size=N), random.integers(2, size=N), random.normal(size=(N, 4))
    values[:, 0] += 2 * age
    values[:, 1] += 20 * side
    subject = subject_of(values, tmp_path, age=[f"{a}0-{a}9" for a in age], side=np.array(["l", "r"])[side])
    found = probe(subject, ProbeSettings(layers=("first",)))
    wrong = (found.marks["first", "age × side"].guesses != subject.grouping.codes[found.sample.held]).sum()
    assert found.error_kinds()[["wrong", "count"]].to_numpy().tolist() == [["age", wrong]]
    (near,) = found.near_misses().itertuples()
    assert near.share > 0.95
    assert 0.2 < near.chance < 0.4
    assert len(figures.errors(found)) == 3
    assert not figures.errors(probe(replace(subject, columns=("side",)), ProbeSettings(layers=("first",))))


def test_after_published_leace_a_linear_probe_is_near_chance(study):
    subject = Subject.of(study, result=study.debias("leace", layer="head", within_class=False))
    settings = ProbeSettings(cap=2000, layers=("block3", "head"))
    before, after = probe(subject.before, settings), probe(subject, settings)
    assert at(before, "head", "badge")["held_out"] > 0.95
    assert at(after, "head", "badge")["held_out"] == pytest.approx(0.5, abs=0.08)
    assert at(after, "block3", "badge").equals(at(before, "block3", "badge"))
    assert np.array_equal(before.sample.held, after.sample.held)
    assert not np.isin([*after.sample.train, *after.sample.held], study.rows("fit")).any()
    assert "just before the answer (head)" in after.against(before)[0]
    assert set(figures.before_and_after(before, after)["Layer"]) == {"Just before the answer (head)"}
    assert set(after.best()["layer"]) == set(after.peaks()["layer"]) == {"head"}, (
        "block3 is ahead of the edit"
    )
    drawn = figures.compared({"Before": before, "After": after}, "badge").table
    assert drawn.query("line == 'After'")["value"].tolist() == after.table["held_out"].tolist()


def test_corrected_activations_are_those_of_the_corrected_model(study):
    result = study.debias("leace", layer="block2", strength=0.7)
    subject, rows = Subject.of(study, result=result), np.array([5, 3, 2000, 3])
    weight, bias = study.model.network.class_head()
    expected = result.trial.logits_of(rows, 0.7)
    assert np.allclose(subject.pooled("head", rows) @ weight.T + bias, expected, atol=1e-3)
    original = subject.before.pooled("block2", rows)
    edited = original + 0.7 * (result.trial.correction.edit(original) - original)
    assert np.allclose(subject.pooled("block2", rows), edited, atol=1e-4)
    assert not np.allclose(original, edited, atol=1e-2)
    for layer in LAYERS:
        assert np.allclose(subject.maps(layer, rows).mean((2, 3)), subject.pooled(layer, rows), atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "small"),
    [((5, 16, 16), (5, 8, 8)), ((7, 7, 5), (5, 7, 7)), ((17, 5), (5, 4, 4)), ((5,), (5, 1, 1))],
)
def test_maps_are_at_most_eight_by_eight(shape, small):
    assert _shrunk(Cut("layer", shape), torch.zeros(2, *shape)).shape == (2, *small)


def test_views_are_stored_apart_and_maps_can_be_probed(study):
    subject = Subject.of(study, columns=["tint"])
    found = probe_views(subject, ProbeSettings(cap=60, layers=("block1",)))
    accuracy = {title: probes.table["held_out"][0] for title, probes in found.items()}
    assert accuracy["Original"] > 0.95
    assert accuracy["Greyscale"] < accuracy["Original"] - 0.15
    (said,) = what_it_rests_on(found)
    assert "rests partly on colour" in said and "fine detail" not in said
    features = [
        subject.viewed(probes.settings.view).pooled("head", [0]).tobytes() for probes in found.values()
    ]
    assert len(set(features)) == 4
    assert probe(subject, ProbeSettings(kind="maps", cap=60, layers=("block1",))).table["held_out"][0] > 0.9


def test_bad_input_is_refused(folded):
    for options in (
        {"kind": "deep"},
        {"view": "upside-down"},
        {"cap": 1},
        {"official": True},
        {"layers": ["x"]},
    ):
        with pytest.raises(DetoxError):
            probe(folded, ProbeSettings(**options))
    with pytest.raises(DetoxError, match="nothing to tell apart"):
        probe(replace(folded, attributes=folded.attributes.assign(noise="same")))
