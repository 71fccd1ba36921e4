import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from detox_core import DetoxError, Spec, Study
from detox_core.cli import main
from detox_core.data.samples import Origin, Samples
from detox_core.explain.discovery import clues, proposals, search, words
from detox_core.explain.discovery.clusters import agreement
from detox_core.models.linear import Scaler, logistic
from detox_core.models.preprocessing import PictureInputs
from detox_core.present import discovery as told
from tests.builders import PREPROCESSING, SIZE, ArrayPictures, assembled, biased_module, study_of

SPLITS = np.repeat(["train", "fit", "tune", "test"], [500, 500, 300, 300])
LOOK = np.random.default_rng(1).normal(0, 1, (len(SPLITS), 4))
MARKS = {
    "bar": (np.s_[-2:], 1.0),
    "dot": (np.s_[10:14, 2:6], (0.9, 0.1, 0.9)),
    "stripes": (np.s_[8:, ::2, 2], 0.8),
    "shadow": (np.s_[8:, 8:], 0.0),
}


def marked_study(mark, *, clear=False):
    """The class is a green band's brightness. In training, the mark goes with the positive class."""
    random, n = np.random.default_rng(0), len(SPLITS)
    labels = np.arange(n) % 2
    pixels = random.normal(0.3, 0.03, (n, SIZE, SIZE, 3)) + 0.02 * LOOK[:, None, None, :3]
    level = labels + (0.0 if clear else 0.7) * LOOK[:, 3]
    if clear:  # The pictures fall into two kinds, which are the answers, and one label in ten is wrong.
        labels = labels ^ (random.random(n) < 0.1)
    pixels[:, : SIZE // 2, :, 1] += (0.15 + 0.2 * level)[:, None, None]
    marked = random.random(n) < np.where(SPLITS == "train", 0.005 + 0.3 * labels, 0.12) * bool(mark)
    for row in np.flatnonzero(marked):
        pixels[row][MARKS[mark][0]] = MARKS[mark][1]
    pictures = ArrayPictures((255 * pixels.clip(0, 1)).astype(np.uint8))
    samples = Samples(
        classes=("no", "yes"),
        labels=labels,
        splits=SPLITS,
        attributes=pd.DataFrame(index=range(n)),
        pictures=pictures,
        has_named_test=True,
    )
    module, train = biased_module(), samples.rows("train")
    with torch.no_grad():
        features = module.features(PictureInputs(pictures, PREPROCESSING).tensor(train)).numpy()
        scaler = Scaler(features)
        head = scaler.fold(*logistic(scaler(features), labels[train], np.ones(len(train)), 1.0))
        for own, fitted in zip(module.fc.parameters(), head, strict=True):
            own.copy_(torch.from_numpy(fitted))
    return study_of(samples, module), marked


def scored(seed, *, n=600, classes=2, people=None, hard=False, harm=0.0):
    """Columns, and answers that ignore them but for `harm` where a and b are both 0."""
    random = np.random.default_rng(seed)
    person = np.arange(n) % (people or n)
    columns = pd.DataFrame(random.integers(3, size=(n, 4))[person], columns=list("abcd"))
    labels = random.integers(classes, size=n)[person]
    logits = random.normal(size=(n, classes))[person] + random.normal(0, 0.2, (n, classes))
    cell = ((columns["a"] == 0) & (columns["b"] == 0)).to_numpy()
    logits[np.arange(n), labels] += 2.5 - harm * cell
    samples = Samples(
        classes=tuple(map(str, range(classes))),
        labels=labels,
        splits=np.where(person % 5, "fit", "test"),
        attributes=columns.astype(str).astype("category"),
        logits=np.eye(classes)[logits.argmax(axis=1)] if hard else logits,
        hard_predictions=hard,
        units=person if people else None,
    )
    return assembled(samples, None), cell


@pytest.mark.slow
@pytest.mark.parametrize("mark", MARKS)
def test_a_planted_mark_comes_first(mark):
    study, marked = marked_study(mark)
    first, test = study.discover().confirmed[0], study.rows("test")
    hits = (first.inside & marked)[test].sum()
    assert hits >= 0.9 * max(first.inside[test].sum(), marked[test].sum())
    assert study.dataset.classes[first.harmed] == "no"


@pytest.mark.slow
@pytest.mark.parametrize("clear", [False, True])
def test_with_no_shortcut_no_slice_restates_the_answer(clear, monkeypatch):
    study, _ = marked_study(None, clear=clear)
    answers = study.predictions(study.rows("all"))[:, None] == 1

    def closest():
        return max((abs(agreement(one.inside, answers)[0]) for one in study.discover().confirmed), default=0)

    assert closest() < 0.3
    monkeypatch.setattr(proposals, "_doubted_answer", lambda *_: None)
    assert closest() > 0.6


def test_a_finding_says_what_goes_with_it_and_nothing_else():
    study, marked = marked_study("shadow")
    random = np.random.default_rng(0)
    columns = {"ward": marked | (random.random(len(marked)) < 0.2), "coin": random.random(len(marked)) < 0.5}
    samples = replace(study.dataset, attributes=pd.DataFrame(columns).astype(str).astype("category"))
    found = assembled(samples, study.model).discover()
    shares = {name: sides for name, *sides in (claim.subject for claim in found.confirmed[0].goes_with)}
    inside = found.confirmed[0].inside[found.checking]
    ward = columns["ward"][found.checking]
    assert shares["ward: True"] == pytest.approx([ward[inside].mean(), ward[~inside].mean()])
    assert not any("coin" in name for name in shares)


def test_the_patches_of_the_hidden_necktie_are_on_it_and_not_those_of_the_other_side(demo):
    tied, rows = (demo.dataset.attributes["necktie"] == "necktie").to_numpy(), demo.rows("tune")

    def lowness(side):
        """The share of the patches whose lower edge is in the last fifth of the picture."""
        found = clues.patches(demo, tied, rows, rows[tied[rows]][:12], side)
        frames = [np.asarray(demo.model.inputs.frame(row)) for row, _ in found]
        lines = [np.asarray(patch)[-1].tobytes() for _, patch in found]
        return np.mean(
            [line in frame[-13:, 12:52].tobytes() for line, frame in zip(lines, frames, strict=True)]
        )

    assert lowness(1) > 0.8 and lowness(0) < 0.3


@pytest.mark.slow
def test_on_waterbirds_the_water_is_one_finding_with_place_hidden(shared_data):
    spec = Spec(
        data=shared_data / "waterbirds", model="timm/resnet18.a1_in1k", image_size=128, hidden="place"
    )
    study = Study(spec)
    (finding,) = study.discover().confirmed
    places = pd.read_csv(shared_data / "waterbirds" / "metadata.csv", index_col="img_filename")["place"]
    water = places[study.dataset.names].to_numpy()
    assert (
        finding.source == "activations"
        and water[finding.inside].mean() > 0.9 > 0.2 > water[~finding.inside].mean()
    )


def test_the_test_split_has_no_say():
    study, _ = marked_study("dot")
    samples, test = study.dataset, study.dataset.splits == "test"
    pixels = np.where(test[:, None, None, None], 255 - samples.pictures.pixels, samples.pictures.pixels)
    changed = replace(samples, labels=samples.labels ^ test, pictures=ArrayPictures(pixels))
    before, after = (study_of(own).discover() for own in (samples, changed))
    assert before.slices
    assert [(one.name, one.p_value) for one in before.slices] == [(o.name, o.p_value) for o in after.slices]
    assert not test[np.concatenate([before.proposing, before.checking, before.mistakes])].any()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"people": 60}, {"classes": 5, "hard": True}], ids=str)
def test_unrelated_answers_are_seldom_confirmed(options, monkeypatch):
    monkeypatch.setattr(proposals, "_WORTH_A_CHECK", -np.inf)  # The check alone must hold the rate.
    runs = [scored(seed, **options)[0].discover() for seed in range(40)]
    assert sum(bool(found.slices) for found in runs) >= 30
    assert sum(bool(found.confirmed) for found in runs) <= 2


def test_one_persons_rows_stay_on_one_side_and_count_once():
    study, _ = scored(0, n=1200, people=60)
    found, units = study.discover(), study.dataset.units
    assert not set(units[found.proposing]) & set(units[found.checking])
    answers = search.Answers.of(study, found.checking)
    inside = units[found.checking] == units[found.checking][answers.trouble.argmax()]
    assert answers.shift(inside, np.ones(2), []) < 1.5
    assert replace(answers, units=None).shift(inside, np.ones(2), []) > 3.5


@pytest.mark.parametrize("options", [{}, {"classes": 6}, {"hard": True}], ids=str)
def test_a_failing_pair_is_one_finding(options):
    study, cell = scored(0, n=2000, harm=2.5, **options)
    (finding,) = study.discover().confirmed
    assert (finding.name, finding.source, finding.origin) == ("a: 0 and b: 0", "pair", Origin.TABLE)
    assert (finding.inside == cell).all()
    rows = finding.checked.rows
    rows = rows[cell[rows] & (study.dataset.labels[rows] == finding.harmed)]
    wrong = (study.predictions(rows) != finding.harmed).sum()
    assert f"Of its {len(rows)} " in told.what_goes_wrong(finding)
    assert f" {wrong} ({wrong / len(rows):.0%})" in told.what_goes_wrong(finding)


def test_columns_that_copy_the_label_or_the_answer_are_no_findings():
    study, _ = scored(0, n=2000)
    samples = study.dataset.with_attribute("truth", study.dataset.labels, Origin.TABLE)
    samples = samples.with_attribute("said", study.predictions(study.rows("all")), Origin.TABLE)
    found = assembled(samples, None).discover()
    assert not found.confirmed and told.verdict(found).startswith("Nothing was found")
    assert any("'truth'" in note for note in found.notes)


def test_the_mistakes_are_the_surest_outside_the_test_split():
    study, _ = scored(0)
    rows = study.rows("fit")
    logits, labels = study.logits(rows), study.dataset.labels[rows]
    lead = (logits[:, 1] - logits[:, 0]) * (2 * labels - 1)
    assert study.discover().mistakes[:5].tolist() == rows[np.argsort(lead)[:5]].tolist()


def test_too_few_rows_are_refused():
    with pytest.raises(DetoxError, match="at least 40 rows"):
        scored(0, n=30)[0].discover()


def test_a_phrase_scored_on_a_sample_names_the_mark(monkeypatch):
    (study, marked), asked = marked_study("dot"), []

    def scorer(rows):
        asked.extend(rows)
        return np.column_stack([marked[rows], np.random.default_rng(0).random(len(rows))]) * 1.0

    monkeypatch.setattr(search, "phrase_scorer", lambda *_: scorer)
    found = study.discover(["a dot", "a ghost", " A Dot"])
    first = found.confirmed[0]
    assert "a dot" in (first.name, *first.also) and (first.inside == marked).mean() > 0.98
    assert len(asked) == 240 and any("a ghost" in note for note in found.notes)


def test_phrases_are_scored_as_the_library_scores_them(tmp_path, monkeypatch):
    published = pytest.importorskip("tests.models.published")
    published.write_model(tmp_path, "siglip")
    pictures = marked_study("dot")[0].dataset.pictures
    for row, file in enumerate(files := [tmp_path / f"{row}.png" for row in range(6)]):
        pictures.open(row).save(file)
    monkeypatch.setattr(words, "_PLAIN", "a dim band")  # The tiny model knows two phrases.
    monkeypatch.setattr(words, "_WITH", "a {} band")
    ours = words.phrase_scorer(pictures, ["bright"], str(tmp_path), None)(np.arange(6))
    assert np.ptp(ours) > 0.1
    assert np.allclose(ours, np.diff(published.library_logits(tmp_path, files)), atol=1e-3)


def test_the_demos_hidden_necktie_comes_first_and_can_be_corrected(demo):
    first = Study(Spec(hidden="necktie")).discover().confirmed[0]
    assert (first.inside == (demo.dataset.attributes["necktie"] == "necktie")).mean() > 0.98
    study = Study(first.as_groups("necktie"))
    assert study.dataset.origins["necktie"] is Origin.MODEL_LABELLED
    change = study.debias().change("test")
    assert change.after.gap("equalized_odds").value < change.before.gap("equalized_odds").value / 2


def test_the_command_writes_each_slice_and_a_study_that_audits_by_the_first(tmp_path, capsys):
    study, cell = scored(0, n=2000, harm=2.5)
    samples, table = study.dataset, tmp_path / "t.csv"
    score = samples.logits[:, 1] - samples.logits[:, 0]
    samples.attributes.assign(y=samples.labels, logit=score).to_csv(table, index=False)

    def run(*typed):
        with pytest.raises(SystemExit) as end:
            main([*map(str, typed), "--json"])
        return end.value.code or json.loads(capsys.readouterr().out)

    common = "discover", "--data", table, "--target", "y", "--scores", "logit"
    first = run(*common, "--out", tmp_path / "o.csv", "--save", tmp_path / "s.json")["slices"][0]
    assert (first["name"], first["n"], first["confirmed"]) == ("a: 0 and b: 0", cell.sum(), True)
    written = pd.read_csv(tmp_path / "o.csv")
    assert written.columns[0] == "file" and ((written[first["name"]] == "yes") == cell).all()
    audit = run("audit", "--study", tmp_path / "s.json")
    assert audit["split"] == "test" and audit["equalized_odds_gap"] > 0.2
    assert run(*common, "--out", table) == 2 and "logit" in table.read_text()
