"""Statistics, calibration, loading and export, on columns of estimates."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from detox_core.errors import DetoxError
from detox_core.studies.ages import DECADE, AgeSpec, audit_ages, figures
from detox_core.studies.ages.faces import output_ages, read_years
from detox_core.studies.portraits import PRESETS

# The estimator shrinks ages, and differently for each group: (slope, intercept).
LINES = {"woman": (0.6, 12), "man": (0.8, 12)}


def people(count, draw, *, offset=0, column="prompted_age", lines=LINES, noise=4):
    """Women look `offset` years older than the table says."""
    gender = np.resize(list(lines), count)
    age = draw.integers(20, 80, count)
    slope, intercept = np.array([lines[name] for name in gender]).T
    seen = slope * (age + offset * (gender == "woman")) + intercept + draw.normal(0, noise, count)
    return pd.DataFrame({column: age, "gender": gender, "tool": seen})


@pytest.fixture
def draw():
    return np.random.default_rng(0)


@pytest.fixture
def audit(tmp_path):
    def run(made, real=None, /, estimates="tool", **options):
        made.to_csv(tmp_path / "made.csv", index=False)
        if real is not None:
            real.to_csv(tmp_path / "real.csv", index=False)
            options["real"] = tmp_path / "real.csv"
        return audit_ages(AgeSpec(data=tmp_path / "made.csv", estimates=estimates, **options))

    return run


def ends(row, name):
    return [row[f"{name}_low"], row[f"{name}_high"]]


def test_every_slice_agrees_with_scipy(audit, draw):
    made = people(600, draw).assign(generator=draw.choice(["A", "B"], 600))
    made["region"] = draw.choice(["north", "south", "east"], 600)
    table = audit(made).slices(threshold=7)
    assert len(table) == 12
    for row in table.to_dict("records"):
        own = made[made["generator"] == row["generator"]]
        inside = (own["gender"] == row["values"][0]) & (own["region"] == row["values"][1])
        x, y, errors = own["prompted_age"][inside], own["tool"][inside], own["tool"] - own["prompted_age"]
        error, line, r = errors[inside], stats.linregress(x, y), stats.pearsonr(x, y)
        t, zero = stats.t.ppf(0.975, len(x) - 2) * np.array([-1, 1]), stats.ttest_1samp(error, 0)
        assert (row["n"], row["outliers"]) == (len(x), (error.abs() > 7).sum())
        np.testing.assert_allclose(
            [row[name] for name in ("mae", "rmse", "pearson", "slope", "intercept", "off_p", "differs_p")],
            [
                *(error.abs().mean(), np.sqrt((error**2).mean()), r.statistic, line.slope, line.intercept),
                *(zero.pvalue, stats.ttest_ind(error, errors[~inside], equal_var=False).pvalue),
            ],
        )
        expected = {
            "mae": stats.ttest_1samp(error.abs(), 0).confidence_interval(),
            "mean_error": zero.confidence_interval(),
            "pearson": r.confidence_interval(),
            "slope": line.slope + t * line.stderr,
            "intercept": line.intercept + t * line.intercept_stderr,
        }
        for name, interval in expected.items():
            np.testing.assert_allclose(ends(row, name), interval)


def test_holm_silences_chance_findings_and_keeps_a_planted_one(audit, draw):
    made = people(4000, draw, lines={f"group {n}": (1, 5 * (n == 7)) for n in range(100)})
    table = audit(made).slices()
    assert (table["off_p"] < 0.05).sum() > 2
    assert list(table["group"][table["off"]]) == list(table["group"][table["differs"]]) == ["group 7"]


def test_a_few_pictures_that_agree_by_luck_make_no_verdict(audit, draw):
    def said(count):
        rare = people(count, draw, lines={"rare": (1, -21)}, noise=0.1)
        found = audit(pd.concat([people(300, draw, lines={"usual": (1, 0)}), rare]))
        return found.slices().set_index("group").loc["rare"], found.verdicts()[0]

    row, verdict = said(3)
    assert not row["off"] and not row["differs"]
    assert row["mean_error_high"] - row["mean_error"] > 1.96 * 4 / np.sqrt(3)
    assert "rare" not in verdict and "under 10 pictures each, 1 of the 2 groups" in verdict
    row, verdict = said(12)
    assert row["off"] and "“rare” looks 21.0 years too young" in verdict and "on only 12 pictures" in verdict


def test_a_drift_that_tiny_groups_hide_is_told_of_the_whole(audit, draw):
    for drift in (0, 6):
        (verdict,) = audit(people(150, draw, lines={f"land {n}": (1, drift) for n in range(50)})).verdicts()
        assert ("as a whole look" in verdict) == bool(drift)
        assert "no group by" not in verdict and "50 of the 50 groups" in verdict


def on_the_default_grid(draw, women, men):
    made = PRESETS["quick"].prompts()
    drift = np.where(made["gender"] == "female", women, men)
    return made.assign(tool=made["prompted_age"] + drift + draw.normal(0, 5, len(made)))


def test_each_column_is_tested_alone_too(audit, draw):
    (verdict,) = audit(on_the_default_grid(draw, -3, 2)).verdicts()
    named = re.findall(r"“(.*?)” looks [\d.]+ years too (\w+)", verdict)
    assert sorted(named) == [("female", "young"), ("male", "old")]
    (verdict,) = audit(on_the_default_grid(draw, -9, 0)).verdicts()
    assert re.findall("“(.*?)”", verdict) == ["female"], "every region drifts too, through its women"
    (verdict,) = audit(on_the_default_grid(draw, 0, 0)).verdicts()
    assert "no group by gender or region, alone or combined, is clearly" in verdict


def test_the_sentence_and_the_table_agree_on_a_close_call(audit, draw):
    made = on_the_default_grid(draw, 0, 0)
    errors = (made["tool"] - made["prompted_age"]).groupby([made["gender"], made["prompted_age"]])
    noise = errors.transform(lambda cell: (cell - cell.mean()) / cell.std())
    for t, named in ((2.3, False), (4, True)):
        drift = (made["gender"] == "female") * t * noise.std() / np.sqrt(84)
        found = audit(made.assign(tool=made["prompted_age"] + noise + drift))
        assert found.slices(["gender"])["off_p"][0] < 0.025
        assert found.slices(["gender"])["off"].tolist() == [named, False]
        assert ("“female” looks" in found.verdicts(["gender"])[0]) == named


def test_a_drift_with_age_is_the_headline_although_it_cancels_out(audit, draw):
    made = on_the_default_grid(draw, 0, 0)
    found = audit(made := made.assign(tool=made["tool"] - 0.4 * (made["prompted_age"] - 45)))
    said = re.match(
        r".*: the error drifts.* from (.*) years too old at 15 to (.*) years too young at 75",
        found.verdicts()[0],
    )
    np.testing.assert_allclose([float(said[1]), float(said[2])], 12, atol=1.5)
    design = np.c_[made["prompted_age"], pd.get_dummies(made["gender"] + made["region"])].astype(float)
    slope = np.linalg.lstsq(design, made["tool"] - made["prompted_age"])[0][0]
    assert found.to_dict()["drifts"][0]["drift"] == pytest.approx(10 * slope)


def test_a_drift_that_bends_is_told_by_decade(audit, draw):
    made = on_the_default_grid(draw, 0, 0)
    (verdict,) = audit(made.assign(tool=made["tool"] + 12 * (made["prompted_age"] == 45))).verdicts()
    assert re.match(r".*: by prompted age, “[^”]*40–49” looks 1\d.\d years too old", verdict)


def test_a_status_of_unknown_meaning_is_asked_about(audit, draw):
    made = people(90, draw).assign(status=["ok", "retried", "failed"] * 30)
    with pytest.raises(DetoxError) as asked:
        audit(made)
    (question,) = asked.value.questions
    assert [len(audit(made, **choice.settings).audited) for choice in question.choices] == [30, 60]
    assert len(audit(made.replace("retried", "filtered")).audited) == 30
    with pytest.raises(DetoxError, match="No row has the status 'fine'"):
        audit(made, made="fine")


def test_a_group_that_cannot_be_calibrated_is_named_with_its_raw_error(audit, draw):
    made = people(400, draw, lines={"woman": (1, -20), "man": (1, 0)})
    for slope, uncalibrated in ((0, True), (1, False)):
        real = people(400, draw, column="age", lines={"woman": (slope, 50 - 50 * slope), "man": (1, 0)})
        (verdict,) = audit(made, real).verdicts()
        verb, years = re.search(r"“woman” (looks|is estimated) ([\d.]+) years too young", verdict).groups()
        assert abs(float(years) - 20) < 1.5 and "“man”" not in verdict
        assert (verb == "is estimated") == ("Not calibrated" in verdict) == uncalibrated


def test_the_tests_are_told_in_words(audit, draw):
    found = audit(people(800, draw, offset=8), people(800, draw, column="age"))
    shown = figures.errors(found.slices(), 11).set_index("Group")["Clearly off"]
    assert shown.to_dict() == {"woman": "yes", "man": "only uncalibrated"}


def test_the_examples_span_the_ages_and_groups_whatever_their_errors(audit, draw):
    made = people(400, draw)
    shown = audit(made).examples("All pictures", "tool", 8)
    assert shown["group"].tolist() == ["man", "woman"] * 4
    assert shown["prompted"].min() < 35 and shown["prompted"].max() > 65
    other = audit(made.assign(tool=draw.permutation(made["tool"])))
    assert other.examples("All pictures", "tool", 8)["row"].tolist() == shown["row"].tolist()


def test_an_edit_of_either_table_is_noticed(audit, draw, tmp_path):
    for name in ("made.csv", "real.csv"):
        found = audit(people(60, draw), people(60, draw, column="age"))
        assert not found.tables_changed()
        (tmp_path / name).write_text("age\n1\n")
        assert found.tables_changed()


def test_calibration_separates_the_generator_from_the_estimator(audit, draw):
    found = audit(people(800, draw, offset=8), people(800, draw, column="age"))
    table = found.slices().set_index("group")
    assert table.loc["woman", "mean_error"] < 0, "the raw error even has the wrong sign"
    np.testing.assert_allclose(table.loc[["woman", "man"], "calibrated_error"], [8, 0], atol=1.2)
    assert list(table.loc[["woman", "man"], "calibrated_off"]) == [True, False]
    assert table["calibrated_differs"].all()
    assert "“woman” looks" in found.verdicts()[0]
    assert "“man”" not in found.verdicts()[0]


def test_intervals_cover_and_include_the_uncertainty_of_the_line(audit, draw):
    """Many independent audits at once: each group has its own 60 real photographs."""
    lines = {f"group {n}": (0.6, 20) for n in range(400)}
    made, real = people(400 * 100, draw, lines=lines), people(400 * 60, draw, column="age", lines=lines)
    found = audit(made, real)
    table = found.slices()
    covered = (table["calibrated_error_low"] < 0) & (table["calibrated_error_high"] > 0)
    assert 0.925 <= covered.mean() <= 0.98
    errors = found.points().groupby("group")["calibrated_error"]
    assert (errors.mean().abs() < 2 * errors.sem()).mean() < 0.85, "treating the line as exact would not do"
    rmse = np.sqrt(np.mean((20 - 0.4 * np.arange(20, 80)) ** 2) + 16)
    assert 0.92 <= ((table["rmse_low"] < rmse) & (rmse < table["rmse_high"])).mean() <= 0.98


def test_an_estimator_that_flattens_at_old_age_is_not_blamed_on_the_generator(audit, draw):
    made, real = (people(3000, draw, column=name, lines={"man": (1, 0)}) for name in ("prompted_age", "age"))
    found = audit(*(table.assign(tool=table["tool"].clip(0, 60)) for table in (made, real)))
    table = found.slices([DECADE])
    assert table["calibrated_error"].iloc[-1] < -5
    assert not table["calibrated_off"].any()
    assert any("straight line" in warning for warning in found.warnings())


def test_a_flat_line_is_refused_and_an_unknown_group_falls_back(audit, draw):
    lines = {"woman": (0.02, 40), "man": (0.9, 5)}
    real = people(600, draw, column="age", lines=lines).query("age < 70")
    found = audit(people(300, draw, lines=lines | {"other": (0.5, 20)}), real.replace({"man": "MAN "}))
    table = found.calibration().set_index("group")
    assert table["refused"].to_dict() == {"man": False, "other": False, "woman": True}
    assert table["fitted_on"].to_dict() == {"man": "man", "other": "everyone", "woman": "woman"}
    assert list(found.slices()["calibrated_error"].isna()) == [False, False, True]
    assert found.overall()["calibrated_error"].isna().all()
    said = " ".join(found.warnings())
    for words in ("not calibrated for 'woman'", "other → everyone", "ages 20 to 69"):
        assert words in said


def test_without_real_photographs_the_own_error_is_unknown(audit, draw):
    for real in (None, people(100, draw, column="age").drop(columns="tool")):
        found = audit(people(100, draw), real)
        assert found.own_errors()["n"].tolist() == [0]
        assert found.to_dict()["results"][0]["groups"][0]["calibrated_error"] is None
        assert "own error of tool is unknown" in found.warnings()[0]


def test_agreement_uses_the_pictures_that_both_estimate(audit, draw):
    made = people(100, draw)
    made["other"] = (made["tool"] + draw.normal(2, 1, 100)).mask(made.index < 10)
    row, both = audit(made, estimates=("tool", "other")).agreement().iloc[0], made.dropna()
    assert row["n"] == 90
    paired = stats.ttest_rel(both["tool"], both["other"]).confidence_interval()
    np.testing.assert_allclose(ends(row, "mean_difference"), paired)


@pytest.fixture
def mixed(audit, tmp_path):
    for name in "abcd":
        Image.new("RGB", (8, 8), (ord(name), 0, 0)).save(tmp_path / f"{name}.jpg")
    (tmp_path / "broken.jpg").write_bytes(b"no picture")
    rows = [
        ("a.jpg", 30, 33, "ok", "A"),
        ("b.jpg", 30, 50, "ok", "A"),
        ("c.jpg", 40, -1, "ok", "A"),
        ("d.jpg", 50, 38, "ok", "A"),
        ("broken.jpg", 30, 30, "ok", "A"),
        ("a.jpg", "old", 30, "ok", "A"),
        ("a.jpg", 30, 30, "filtered", "A"),
        ("", 30, "", "failed", "B"),
    ]
    return audit(
        pd.DataFrame(rows, columns=["file", "prompted_age", "tool", "status", "generator"]).assign(
            gender="=1+1"
        )
    )


def test_every_row_is_scored_or_counted(mixed):
    (row,) = mixed.overall().to_dict("records")
    assert (row["n"], row["unestimated"], row["mae"]) == (4, 1, pytest.approx(35 / 4)), (
        "also without its picture"
    )
    assert mixed.left_out().groupby("generator")["n"].sum().to_dict() == {"A": 2, "B": 1}
    assert mixed.left_out()["reason"].is_unique
    assert list(mixed.outliers()["name"]) == ["b.jpg", "d.jpg"]
    assert list(mixed.outliers(threshold=12)["name"]) == ["b.jpg"]


def test_export_copies_the_pictures_within_the_tolerance(mixed, tmp_path):
    folder = mixed.export(tmp_path / "kept", 12)
    table = pd.read_csv(folder / "portraits.csv")
    assert list(table["gender"]) == ["'=1+1"] * 3
    for copy, original in zip(table["file"].dropna(), ("a.jpg", "d.jpg"), strict=True):
        assert (folder / copy).read_bytes() == (tmp_path / original).read_bytes()
    assert audit_ages(AgeSpec(data=folder, estimates="tool")).overall()["n"].tolist() == [3]
    for archive in (io.BytesIO(mixed.zipped(mixed.within(3))), mixed.export(tmp_path / "kept.zip", 3)):
        assert zipfile.ZipFile(archive).namelist() == ["images/00001-a.jpg", "portraits.csv"]
    with pytest.raises(DetoxError, match="left alone"):
        mixed.export(folder)


def test_ages_are_read_from_numbers_and_brackets():
    cells = pd.Series(["34", "20-29", "more than 70", "19-Oct", "0–2", "", "-1", "999", "adult"], name="age")
    years, brackets = read_years(cells)
    np.testing.assert_array_equal(years, [34, 24.5, 75, 14.5, 1, *[np.nan] * 4])
    assert brackets == 4
    assert list(output_ages(["3..5"])) == [3, 4, 5]


def told_of(audit, draw, error):
    age, female = draw.integers(20, 80, 1200), draw.random(1200) < 0.5
    table = pd.DataFrame({"prompted_age": age, "gender": np.where(female, "female", "male")})
    (said,) = audit(table.assign(tool=age + error(age, female) + draw.normal(0, 4, 1200))).verdicts()
    return said


def test_a_line_that_the_decades_rule_out_is_not_told(audit, draw):
    said = told_of(audit, draw, lambda age, _: -15 * (age >= 70))
    assert "drifts" not in said and re.search(r"70–79” looks 1[45]\.\d years too young", said)
    assert "drifts" in told_of(audit, draw, lambda age, _: -0.3 * (age - 50))


def test_opposite_drifts_of_two_groups_do_not_cancel(audit, draw):
    said = told_of(audit, draw, lambda age, female: np.where(female, 0.4, -0.4) * (age - 50))
    assert re.search(
        r"in “female” from 1\d.\d years too young at 20.*in “male” from 1\d.\d years too old", said
    )
