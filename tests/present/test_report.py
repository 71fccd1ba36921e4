import base64
import html
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from detox_core import Spec, Study
from detox_core.cli import main
from detox_core.explain.gallery import telling_rows
from detox_core.explain.saliency.overlay import data_uri, thumbnail
from detox_core.explain.saliency.samples import preset_region, sample
from detox_core.live import tour
from detox_core.present.command_line import command, study_flags
from detox_core.present.markup.glance import Dots
from detox_core.present.markup.maps import outlined
from detox_core.present.markup.pictures import frame
from detox_core.present.report import report
from detox_core.present.report.blocks import Section, document
from detox_core.studies.topomaps import sections
from tests.builders import PREPROCESSING, biased_module, write_planted


def scores_spec(folder, lean, **options):
    random, n = np.random.default_rng(0), 3000
    ill, site = random.integers(2, size=n), random.choice(["<script>x</script>", "a, b", "c"], n)
    table = {
        "ill": np.where(np.arange(n) < 7, "", ill.astype(str)),
        "site": site,
        "age": random.integers(18, 90, n),
        "score": 3 * ill - 1.5 - lean * (site == "c") + random.normal(size=n),
    }
    pd.DataFrame(table).to_csv(folder / "my labels.csv", index=False)
    return Spec(data=folder / "my labels.csv", target="ill", groups="site", scores="score", **options)


def detox(*words):
    with pytest.raises(SystemExit) as ending:
        main([str(word) for word in words])
    return ending.value.code


def test_the_reports_own_command_writes_the_same_report(tmp_path, monkeypatch):
    shaping = {
        "bins": {"age": (40.0, 60.5)},
        "merges": {"site": {"a, b": "=1+1"}},
        "filters": {"site": ("=1+1", "c", "<script>x</script>")},
    }
    study = Study(scores_spec(tmp_path, 1.5, positive="1", seed=3, **shaping))
    result = study.debias("group-thresholds", strength=0.8, criterion="equal_opportunity")
    written = report(study, result, by=["site", "age"])
    assert "<script>" not in written and "&lt;script&gt;x" in written
    assert "7 were left out" in written and result.summary() in html.unescape(written)

    monkeypatch.chdir(tmp_path)
    assert detox(*shlex.split(html.unescape(re.search("<pre>detox (.*)</pre>", written)[1]))) == 0
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == written


def first_page(written):
    page = re.search("<section.*?</section>", written, re.DOTALL)[0]
    parts = re.split("<h3>(.*?)</h3>", page)[1:]
    return {title: html.unescape(text) for title, text in zip(parts[::2], parts[1::2], strict=True)}


def test_the_first_page_answers_what_a_reader_must_decide(tmp_path):
    study = Study(scores_spec(tmp_path, 2))
    result, audit = study.debias("group-thresholds"), study.audit("test")
    page = first_page(report(study, result, use="Sorting <b>post</b>"))
    tested, finding, explanation, verdict, done, worse, unknown = page.values()
    assert "Intended use: Sorting <b>post</b>." in tested and "No other column" in explanation
    assert "Only if" in verdict
    assert f"{audit.n:,} test pictures in 3 groups" in tested and audit.summary() in finding
    assert "narrowed from" in done and "must be told each person's group" in done
    assert worse.count("Clearly worse") == result.change().worse()["clearly_worse"].sum() > 0
    assert "7 rows left out" in unknown and "what it looks at is unknown" in unknown
    assert "may be among the hardest" in unknown
    idle = first_page(report(study, study.debias(strength=0)))
    assert "No. It did not help" in idle["Whether to use the correction"]
    assert "No group got worse" in idle["Who got worse"]
    alone = first_page(report(study))
    assert "Nothing." in alone["What was done"] and "worst on “c”" in alone["Who got worse"]


def test_odd_characters_stay_inside_their_names(tmp_path):
    spec = scores_spec(
        tmp_path, 2, merges={"site": {"c": "be\x07ll\uffff", "a, b": "\u202eabc \u05d0\u05d1\u200f"}}
    )
    study = Study(spec)
    written = report(study, study.debias())
    charts = [base64.b64decode(svg).decode() for svg in re.findall(r'svg\+xml;base64,([^"]+)', written)]
    for text in (written, charts[0]):
        assert "be\\x07ll" in text and "\\u202eabc \u2067\u05d0\u05d1\u200f\u2069" in text
        assert not {*"\x07\u202e"} & {*text}


@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
def test_a_command_is_quoted_for_its_own_machine(monkeypatch):
    words = ["a b", "it's\x07\u200f\\n", "", "$HOME"]
    echo = 'detox() { printf "%s\\0" "$@"; }; ' + command("report", *words)
    assert subprocess.check_output(["bash", "-c", echo]).decode().split("\0")[1:-1] == words
    monkeypatch.setattr(sys, "platform", "win32")
    quoted = command("report", r"C:\data\a.csv", "C:\\My pictures\\", 'a="b,c"', "R&D", "")
    assert quoted == r'''detox report C:\data\a.csv "C:\My pictures\\" "a=""b,c""" "R&D" ""'''


def test_a_report_replaces_only_a_report(tmp_path):
    words = ["report", *study_flags(scores_spec(tmp_path, 0)), "--no-correction", "--out"]
    (own := tmp_path / "index.html").write_text("<p>mine</p>")
    assert detox(*words, own) == 2 and own.read_text() == "<p>mine</p>"
    assert detox(*words, tmp_path / "r.html") == detox(*words, tmp_path / "r.html") == 0


@pytest.mark.slow
def test_peoples_pictures_can_be_left_out(demo):
    portrait = data_uri(thumbnail(frame(demo, telling_rows(demo, "test", 6)[0])))
    assert portrait in (shown := report(demo, demo.debias()))
    without = report(demo, demo.debias(), pictures=False)
    assert portrait not in without and "drawn-0" not in without
    found = sample(demo.debias(), "grad-cam", "test")
    for average in found.mean_pictures.values():
        tile = data_uri(outlined(average, preset_region(demo)))
        assert tile in shown and tile not in without


def test_a_default_report_shows_and_names_nobody_and_no_folder(tmp_path):
    (folder := tmp_path / "Jane Doe" / "clinic").mkdir(parents=True)
    spec = write_planted(folder, range(0, 3000, 11))
    table = pd.read_csv(spec.data)
    (folder / table["file"][0]).rename(folder / "Ann O'Neil.png")
    (folder / "Cy Young.png").write_bytes((folder / "Ann O'Neil.png").read_bytes())
    table.loc[:2, "file"] = ["Ann O'Neil.png", "Bob Lost.png", str(folder / "Cy Young.png")]
    table.to_csv(spec.data, index=False)
    study = Study(spec, module=biased_module(), preprocessing=PREPROCESSING)
    result = study.debias("threshold")
    portrait = data_uri(thumbnail(frame(study, telling_rows(study, "test", 6)[0])))
    default, asked = (html.unescape(report(study, result, **given)) for given in ({}, {"pictures": True}))
    for private in (portrait, "Ann", "Neil", "Bob Lost", "Cy Young", "Jane Doe", str(tmp_path)):
        text = default if private == portrait else re.sub('data:image[^"]+', "", default)
        assert private in asked and private not in text
    assert "labels.csv" in default and "A copy of an earlier picture" in default


def test_a_filter_names_nobody_in_a_default_report(tmp_path):
    table = pd.read_csv(path := (spec := scores_spec(tmp_path, 1)).data)
    table.assign(patient_id=[f"MRN{row % 90}" for row in table.index]).to_csv(path, index=False)
    spec = replace(spec, filters={"patient_id": [f"MRN{number}" for number in range(1, 60)]})
    assert "MRN" not in report(Study(spec)) and "MRN1,MRN2" in report(Study(spec), pictures=True)


def test_any_section_loses_ids_and_folders_but_keeps_other_text(tmp_path):
    (tmp_path / "Jane Doe").mkdir()
    told = (
        f"From {tmp_path}/Jane Doe/a.csv and C:\\Users\\jane\\m.pt: 'p-17', 'N/A' and timm/resnet18, 3 / 4."
    )
    page = html.unescape(document("", [Section("", [told])], names=["p-17"]))
    assert "From a.csv and m.pt: '…', 'N/A' and timm/resnet18, 3 / 4." in page


def test_probes_join_the_report_and_its_command(demo, tmp_path):
    written = report(demo, demo.debias(), pictures=False, probes=True, extra=sections(demo, demo.debias()))
    assert "Before and after the correction" in written and "Activation maps " in written
    assert re.search("Correction: [^.]*p-clarc", written, re.IGNORECASE) and "--probes --out" in written
    scores = study_flags(scores_spec(tmp_path, 0))
    assert detox("report", *scores, "--probes", "--out", tmp_path / "r.html") == 2


def test_a_study_that_cannot_be_corrected_still_gets_a_report(tmp_path, capsys):
    table = pd.DataFrame(
        {"ill": ["y", "n"] * 100, "sex": ["f", "m"] * 100, "said": ["y", "n", "n", "n"] * 50}
    )
    table.to_csv(tmp_path / "a.csv", index=False)
    study = ["--data", tmp_path / "a.csv", "--target", "ill", "--groups", "sex", "--scores", "said"]
    assert detox("report", *study, "--out", tmp_path / "r.html") == 0
    assert "No correction" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert detox("report", *study, "--method", "threshold", "--out", tmp_path / "r.html") == 2
    assert detox("report", *study, "--out", tmp_path / "a.csv") == 2
    assert "not the name of an HTML file" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("lean", "title"), [(2, "It fails these people"), (0, "No group clearly fares worse")]
)
def test_the_tour_claims_a_failure_only_where_there_is_one(tmp_path, lean, title):
    study = Study(scores_spec(tmp_path, lean))
    step = tour.failures(study)
    assert step.title.startswith(title) and not step.right
    assert not lean or "“c”, labelled “ill”" in step.left
    assert "only the model's scores" in tour.attention(study).text
    assert "must be told" in tour.outcome(study.debias(study.usual_method)).text


def test_the_tour_does_not_take_a_hard_label_for_a_gap_between_groups(tmp_path):
    random, n = np.random.default_rng(0), 8000
    ill, site = random.integers(2, size=n), random.choice(["a", "b"], n)
    right = random.random(n) < np.where(ill, 0.4, np.where(site == "a", 0.95, 0.65))
    table = {"ill": ill, "site": site, "score": np.where(right == ill, 2, -2) + random.random(n)}
    pd.DataFrame(table).to_csv(tmp_path / "a.csv", index=False)
    study = Study(Spec(data=tmp_path / "a.csv", target="ill", groups="site", scores="score"))
    assert list(dict.fromkeys(re.findall("“(.)”, labelled “(.+?)”", tour.failures(study).left))) == [
        ("b", "not ill"),
        ("a", "not ill"),
    ]


def test_dots_never_hide_a_mistake_or_inflate_a_small_group():
    counted = [Dots("", "", right, n) for right, n in ((999, 1000), (1, 1000), (31, 100), (3, 4))]
    assert [(dots.filled, dots.total) for dots in counted] == [(99, 100), (1, 100), (31, 100), (3, 4)]
