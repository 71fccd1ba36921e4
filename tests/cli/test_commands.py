import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import typer
from PIL import Image
from torchvision.models import resnet18

from detox_core import Spec, Study
from detox_core.cli import app

FLAG_OF = {"hidden": "hide"}
ROOT = Path(__file__).resolve().parents[2]


def test_audit_counts_the_planted_outcomes(detox, study):
    run = detox("audit", *study, "--json")
    figures = run.json()
    outcomes = {g["group"]["region"]: (g["tp"], g["fn"], g["fp"], g["tn"]) for g in figures["groups"]}
    assert (run.code, figures["n"], figures["split"]) == (0, 80, "test")
    assert outcomes == {"north": (18, 2, 10, 10), "south": (8, 12, 2, 18)}
    assert figures["equalized_odds_gap"] == pytest.approx(18 / 20 - 8 / 20)
    assert "Read 240 rows" in run.err
    assert detox("audit", *study, "--split", "all", "--json").json()["n"] == 240


def test_audit_text_gives_the_gap_and_the_worst_group_first(detox, study):
    out = detox("audit", *study).out
    assert re.search(r"equalised odds\) +0\.500 \[", out)
    assert re.findall(r"^(north|south) ", out, re.MULTILINE) == ["south", "north"]


def test_an_undefined_gap_is_null_and_cells_cannot_steer_the_terminal(detox, study, table):
    table.write_text("ill,region,score\nyes,a\x1b[2Jb,0.9\nno,a\x1b[2Jb,0.1\nno,south,0.2\n,south,0.2\n")
    assert detox("audit", *study, "--json").json()["equal_opportunity_gap"] is None
    run = detox("audit", *study)
    assert "undefined" in run.out
    assert "\x1b" not in run.out + run.err
    assert "1 because the target is empty" in run.err


def test_an_override_of_direction_stays_inside_its_name(detox, study, table):
    rows = pd.read_csv(table).replace({"north": "nor\u202eth"})
    rows.assign(other=rows["score"] ** 2).to_csv(table, index=False)
    for run in (detox("audit", *study), detox("diff", *study, "--against", "other")):
        assert "\u202e" not in run.out + run.err and "nor\\u202eth" in run.out


def test_data_given_twice_points_to_join(detox, study, table):
    run = detox("audit", *study, "--data", table.with_name("more.csv"))
    assert (run.code, run.out) == (2, "") and "--join" in run.err


def test_debias_removes_the_planted_gap_unless_the_strength_is_zero(detox, study):
    command = ("debias", *study, "--method", "group-thresholds")
    fixed, untouched = (detox(*command, "--strength", strength, "--json").json() for strength in (1, 0))
    assert fixed["after"]["equalized_odds_gap"] < fixed["before"]["equalized_odds_gap"] - 0.3
    assert untouched["after"] == untouched["before"] == fixed["before"]
    assert re.search(r"equalised odds\) +0\.500 \[.*\] +-0\.\d+ \[", detox(*command).out)


@pytest.mark.parametrize(
    ("command", "extra", "remedy"),
    [
        ("audit", "--join nowhere.csv", "no file or folder"),
        ("audit", "--data another.csv", "--join"),
        ("audit", "--groups colour", "'region'"),
        ("audit", "--positive maybe", "'yes'"),
        ("audit", "--split valid", "tune"),
        ("audit", "--model model.pt", "one of them"),
        ("audit", "--seed -1", "whole number"),
        ("audit", "--seed one", "--seed"),
        ("audit", "--bins age", "age=30,45"),
        ("audit", "--outputs a,b", "--outputs 0,1"),
        ("debias", "--method threshold --cav ridge", "Leave out --cav"),
        ("debias", "--method magic", "p-clarc"),
        ("debias", "--method leace", "only its scores"),
        ("debias", "--method group-thresholds --strength nan", "strength"),
    ],
)
def test_bad_input_exits_2_with_a_remedy(detox, study, command, extra, remedy):
    run = detox(command, *study, *extra.split(), "--json")
    assert (run.code, run.out) == (2, "")
    assert remedy in run.err


@pytest.mark.parametrize(("failure", "code"), [(KeyboardInterrupt(), 130), (KeyError("oops"), 1)])
def test_interrupts_and_faults_end_without_a_traceback(detox, study, monkeypatch, failure, code):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr(Study, "audit", fail)
    run = detox("audit", *study)
    assert (run.code, run.out) == (code, "")
    assert "Traceback" not in run.err


def test_heavy_libraries_load_only_when_needed(study):
    script = (
        "import contextlib, sys\n"
        "from detox_core.cli import main\n"
        f"for arguments in (['--help'], {['audit', *study]}):\n"
        "    with contextlib.suppress(SystemExit):\n"
        "        main(arguments)\n"
        "    print('loaded', *sorted({'pandas', 'sklearn', 'streamlit', 'torch'} & set(sys.modules)))\n"
    )
    out = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert re.findall(r"^loaded.*", out, re.MULTILINE) == ["loaded", "loaded pandas"]


def test_the_manual_names_every_option_and_every_field_has_one():
    root = typer.main.get_command(app)
    flags = {flag for command in (root, *root.commands.values()) for p in command.params for flag in p.opts}
    pages = " ".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/**/*.md"))
    manual = set(re.findall(r"--[a-z-]+", pages))
    assert {flag for flag in flags if flag.startswith("--")} <= manual
    for field in vars(Spec()).keys() - {"saved_digests", "second_hand"}:
        assert {
            f"--{name.replace('_', '-')}"
            for name in (field, field.removesuffix("s"), FLAG_OF.get(field, field))
        } & flags


def test_the_manuals_examples_on_scores_run(detox, table, monkeypatch):
    monkeypatch.chdir(table.parent)
    manual = (ROOT / "docs/reference/command-line.md").read_text(encoding="utf-8")
    examples = re.findall(r"^ +detox (\w+ --data labels.csv .*--scores .*)", manual, re.MULTILINE)
    assert [detox(*shlex.split(example)).code for example in examples] == [0, 0]


@pytest.mark.slow
def test_the_readmes_examples_run_on_a_checkpoint(detox, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        torch.save(resnet18(num_classes=2).state_dict(), "model.pt")
    for row, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (60, 8, 8, 3), np.uint8)):
        Image.fromarray(pixels).save(f"{row}.png")
    rows = [f"{row}.png,{row % 2},{'fm'[row // 2 % 2]}" for row in range(60)]
    Path("labels.csv").write_text("\n".join(["file,older,gender", *rows]))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    examples = re.findall(r"^detox ((?:audit|debias) .*)", readme, re.MULTILINE)
    audit, debias = (detox(*shlex.split(example), "--json").json() for example in examples)
    assert (audit["n"], debias["after"]["n"], debias["method"]) == (60, 24, "p-clarc")
