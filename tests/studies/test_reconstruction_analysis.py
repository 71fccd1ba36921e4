import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats
from streamlit.testing.v1 import AppTest

from detox_core.data.columns.categories import MISSING
from detox_core.present.report import blocks
from detox_core.spec import Spec
from detox_core.studies.reconstruction import Experiment, Tones, VaeSettings, load_tones, section, verdicts
from detox_core.studies.reconstruction.analysis import Analysis, excess, gap

LEVELS = {"label": "Diagnosis"}


def errors(
    *, tone=0.0, diagnosis=0.0, contrast=0.0, scarcity=0.0, warning=0.0, repeats=3, shares=(0, 0.5, 1)
):
    """600 pictures in rotated folds. The hard diagnosis has 80% of the dark ones and 20% of the light."""
    rng, row = np.random.default_rng(0), np.arange(600)
    dark = row % 2 == 1
    hard = (row // 2 % 5 == 0) != dark
    own = 0.005 + tone * dark + diagnosis * hard + rng.normal(0, 0.0005, 600)
    pictures = pd.DataFrame(
        {
            "row": row,
            "unit": row,
            "repeat": row // 10 % repeats,
            "tone": np.where(dark, "dark", "light"),
            "label": np.where(hard, "hard", "easy"),
            "contrast": 0.03 * (1 + contrast * dark),
        }
    )
    return pd.concat(
        pictures.assign(
            dark_share=share,
            mse=own * (1 + contrast * dark)
            + scarcity * np.where(dark, 1 - share, share)
            + rng.normal(0, 0.0001, 600),
            latent_std=0.5 + warning * dark + rng.normal(0, 0.01, 600),
        )
        for share in shares
    )


def outcomes(table):
    return [finding.outcome for finding in verdicts.findings(Analysis(table))]


def test_a_gap_from_the_diagnosis_mix_vanishes_after_adjustment():
    analysis = Analysis(errors(diagnosis=0.003), LEVELS)
    found = analysis.adjusted(0.5, "label")
    assert found.unadjusted.low < 0.003 * (0.8 - 0.2) < found.unadjusted.high and found.unadjusted.sign == 1
    assert -0.0005 < found.gap.low < 0 < found.gap.high < 0.0005
    assert analysis.mix_difference("label") == pytest.approx(0.6)
    assert "neither tone clearly fares worse" in verdicts.confounds(analysis)[0]


def test_a_gap_from_tone_survives_adjustment():
    analysis = Analysis(errors(tone=0.001, diagnosis=0.003), LEVELS)
    found = analysis.adjusted(0.5, "label")
    assert 0 < found.gap.low < 0.001 < found.gap.high < found.unadjusted.low
    assert found.gap.value == pytest.approx(np.mean([within.value for within in found.within.values()]))
    assert "dark pictures fare worse" in verdicts.confounds(analysis)[0]


def test_rare_and_missing_diagnoses_are_counted_by_picture():
    table = errors()
    table.loc[table["row"] < 30, "label"] = "rare"
    table.loc[table["row"] == 31, "label"] = MISSING
    analysis = Analysis(pd.concat([table, table.assign(repeat=table["repeat"] + 3)]), LEVELS)
    found = analysis.adjusted(0.5, "label")
    assert (found.diagnoses_left_out, found.pictures_left_out) == (1, {"light": 15, "dark": 16})
    assert found.gap.n == 569 and analysis.diagnosis_mix("label")["n"].sum() == 600
    assert "cannot be adjusted" in verdicts.confounds(Analysis(table[table["row"] < 30], LEVELS))[0]


def test_only_a_gap_from_contrast_vanishes_relative_to_contrast():
    analysis = Analysis(errors(contrast=0.5))
    assert (analysis.gap(0.5).sign, analysis.relative_gap(0.5).sign) == (1, 0)
    table = errors(tone=0.001)
    table.loc[table["row"] == 0, "contrast"] = 0
    relative = Analysis(table).relative_gap(0.5)
    assert 0 < relative.low < 0.001 / 0.03 < relative.high and relative.n == 599


def test_one_repeat_gives_welchs_interval_and_testing_again_does_not_narrow_it():
    rows = errors(tone=0.001, repeats=1, shares=[0.5]).head(41)
    light, dark = (rows.loc[rows["tone"] == tone, "mse"] for tone in ("light", "dark"))
    expected = tuple(stats.ttest_ind(dark, light, equal_var=False).confidence_interval())
    again = pd.concat([rows.assign(repeat=repeat) for repeat in range(5)], ignore_index=True)
    for found in (gap(rows, rows["mse"]), gap(again, again["mse"])):
        assert (found.low, found.high) == pytest.approx(expected) and found.n == 41
    copies = gap(again.assign(repeat=0, row=again.index), again["mse"])
    assert (copies.low, copies.high) == pytest.approx(expected)


@pytest.mark.parametrize("folds", [1, 2, 3])
@pytest.mark.parametrize("training_noise", [0, 0.4])
@pytest.mark.slow
def test_intervals_cover_pictures_and_training(folds, training_noise):
    rng, row = np.random.default_rng(1), np.arange(240)
    pictures = pd.DataFrame({"row": row, "unit": row, "tone": np.where(row % 2, "dark", "light")})
    rows = pd.concat([pictures[row // 2 % folds == r % folds].assign(repeat=r) for r in range(3)])
    dark, covered, naive = rows["tone"] == "dark", [], []
    for draw in range(500):
        luck = rng.normal(0, training_noise, 3)[rows["repeat"]] * dark
        values = luck + rng.exponential(1, 240)[rows["row"]] + rng.normal(0, 0.2, len(rows))
        covered.append(gap(rows, values).sign == 0)
        if draw < 100:
            naive.append(gap(rows.assign(repeat=0, unit=range(len(rows))), values).sign == 0)
    assert np.mean(covered) >= 0.92
    if training_noise or folds == 1:
        assert np.mean(naive) < 0.88


def test_the_verdicts_follow_what_was_planted():
    assert outcomes(errors(tone=0.002, scarcity=0.001)) == ["Reproduced"] * 3
    assert outcomes(errors(tone=-0.002, scarcity=-0.001, warning=-0.05)) == ["Not reproduced"] * 3
    assert outcomes(errors()) == ["Undecided"] * 3
    assert outcomes(errors(tone=0.002, scarcity=0.001, repeats=1)) == ["Undecided"] * 3
    assert outcomes(errors(tone=0.002, shares=[0.25]))[:2] == ["Undecided"] * 2


def test_the_answer_gives_the_planted_excess_and_doubts_one_that_is_absent():
    table = errors(tone=0.0014, scarcity=0.002)
    said, means = verdicts.answer(Analysis(table)), table.groupby(["dark_share", "tone"])["mse"].mean()
    expected = [f"{means[share, 'dark'] / means[share, 'light'] - 1:.0%}" for share in (0.5, 0)]
    assert re.findall(r"makes (\d+%) more", said) == expected
    found = Analysis(table).excess(0.5)
    assert found.low < 0.0014 / 0.006 < found.high
    assert "more error on dark skin than on light skin (from" in said
    assert "luck" not in said and "contrast" not in said
    assert "may be luck" in verdicts.answer(Analysis(errors()))
    assert "less error on dark skin" in verdicts.answer(Analysis(errors(tone=-0.001)))
    assert "contrast, that gap is not confirmed" in verdicts.answer(Analysis(errors(contrast=0.5)))
    names = Tones(column="necktie", light=("no",), dark=("yes",)).names
    assert "on “yes” pictures than" in verdicts.answer(Analysis(errors(repeats=1, shares=[0.25])), names)


@pytest.mark.slow
def test_the_page_tells_the_verdicts_apart_by_colour_and_by_icon():
    def page(analysis):
        from pages.widgets.research.reconstruction import show_findings

        show_findings(analysis, whole=True)

    looks = set()
    for table in (errors(tone=0.002, scarcity=0.001), errors(tone=-0.002)):
        shown = AppTest.from_function(page, args=(Analysis(table),), default_timeout=60).run().markdown
        looks |= set(re.findall(r":(\w+)-badge\[:material/(\w+): (.*?)\]", " ".join(m.value for m in shown)))
    assert [len(set(part)) for part in zip(*looks, strict=True)] == [3, 3, 3]


def test_one_repeat_gives_welchs_p_value():
    rows = errors(tone=0.0004, repeats=1, shares=[0.5]).head(41)
    light, dark = (rows.loc[rows["tone"] == tone, "mse"] for tone in ("light", "dark"))
    expected = stats.ttest_ind(dark, light, equal_var=False).pvalue
    assert gap(rows, rows["mse"]).p_value == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("repeats", [2, 3])
@pytest.mark.slow
def test_the_interval_of_the_excess_is_possible_and_covers(repeats):
    rng, rows, covered = np.random.default_rng(0), errors(repeats=repeats, shares=[0.5]).head(120), []
    dark = rows["tone"] == "dark"
    for _ in range(100):
        luck = rng.lognormal(0, 0.15, (repeats, 2))[rows["repeat"], dark.astype(int)]
        found = excess(rows, luck * rng.gamma(4, 1, len(rows)) * (1 + 0.4 * dark))
        assert -1 < found.low < found.value < found.high < np.inf
        covered.append(found.low < 0.4 < found.high)
    assert np.mean(covered) >= 0.92


def test_two_repeats_that_disagree_never_give_no_error_at_all():
    table = errors(repeats=2)
    table["mse"] *= 1 + 2.0 * ((table["tone"] == "dark") & (table["repeat"] == 0))
    said = verdicts.answer(Analysis(table))
    assert said.startswith("No gap in error beats chance") and "100% less" not in said


def test_latent_deviation_is_related_to_error_within_a_tone():
    unrelated = errors(tone=0.002, warning=0.05)
    assert "no clear link" in verdicts.deviation_and_error(Analysis(unrelated), 0.5)
    related = Analysis(errors().assign(latent_std=lambda table: 1 - table["mse"]))
    assert related.correlation(0.5).value == pytest.approx(-1)
    assert "goes with a smaller error" in verdicts.deviation_and_error(related, 0.5)
    bands = related.error_by_deviation(0.5)
    assert bands["n"].sum() == 600 and bands[bands["tone"] == "dark"]["value"].is_monotonic_decreasing


def test_the_report_holds_clinical_pictures_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "chart", lambda drawn, description: f"{len(drawn.table)} {description}")
    rng = np.random.default_rng(0)
    for row in range(18):
        Image.fromarray(rng.integers(0, 255, (16, 16, 3), np.uint8)).save(tmp_path / f"{row}.png")
    labels = {"file": [f"{row}.png" for row in range(18)], "tone": ["light", "dark"] * 9, "<b>": "rash"}
    pd.DataFrame(labels).to_csv(tmp_path / "labels.csv", index=False)
    data = load_tones(Spec(data=str(tmp_path / "labels.csv")), Tones(conditions=("<b>",)))
    data.intake.notes.append("Two files are copies.")
    settings = VaeSettings(dark_shares=(0.5,), repeats=1, perceptual="none", image_size=16, epochs=1)
    runs = Experiment(data, settings).run()
    hidden, shown = (blocks.document("", [made]) for made in (section(runs), section(runs, pictures=True)))
    assert (hidden.count("data:image/jpeg"), shown.count("data:image/jpeg")) == (0, 6 * 3)
    assert "Diagnoses: &lt;b&gt;" in hidden and "None (pixels only)" in hidden
    assert "Two files are copies." in hidden and "light is light" not in hidden
