"""Each command still gives its JSON keys, its files and its counted values."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.release.support import SCORES, detox, detox_json, differences, recorded

RELEASED = recorded("outputs")
EXACT = {"counts": 0, "figures": 1e-6}
# Another machine's round-off may tip a few of the demo's 1,200 test pictures; a cell holds 300.
DEMO = {"counts": 4, "figures": 0.015}
YEARS = {"counts": 1, "figures": 0.05}
ANIMALS = "--data animals.csv --target kind --groups region --scores answer"
SHAPED = "--groups age --bins age=30,50 --merge region:south,west=rest --filter region=rest --sample 400"
TINY_VAE = "--perceptual none --image-size 16 --epochs 1 --training-size 8 --test-size 8 --repeats 1"

CASES = {
    "audit": ("audit", DEMO),
    "audit by two columns": ("audit --groups necktie,glasses --split tune", DEMO),
    "debias": ("debias", DEMO),
    "debias as published": ("debias --across-classes --cav signal --strength 0.5 --refit", DEMO),
    "leace in a block": ("debias --method leace --layer block4 --strength 0.8", DEMO),
    "dfr": ("debias --method dfr", DEMO),
    "thresholds on a model": ("debias --method group-thresholds", DEMO),
    "compare": ("compare --methods threshold,group-thresholds", DEMO),
    "probe": ("probe --by necktie,glasses --layers head", {"counts": 0, "figures": 0.05}),
    "probe a correction": ("probe --method leace --layers head --cap 32", {"counts": 0, "figures": 0.12}),
    "ages": ("ages", YEARS),
    "vae": (f"vae {TINY_VAE}", {"counts": 0, "figures": 0.005}),
    "scores": (f"audit {SCORES}", EXACT),
    "scores, shaped": (f"audit {SCORES} {SHAPED} --positive no --read-as score=positive --seed 3", EXACT),
    "scores, corrected": (f"debias {SCORES}", EXACT),
    "scores, one threshold": (f"debias {SCORES} --method threshold --criterion demographic_parity", EXACT),
    "scores, reject option": (f"debias {SCORES} --method reject-option", EXACT),
    "three classes": (f"audit {ANIMALS} --positive dog", EXACT),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_json_is_as_released(name):
    line, tolerance = CASES[name]
    assert differences(RELEASED[name], detox_json(line), **tolerance) == []


def test_the_comparison_with_a_record_can_fail():
    record = {"n": 5, "tp": 3, "gap": 0.5, "notes": "<texts>", "groups": [{"name": "a"}]}
    same = record | {"notes": ["Reworded."], "groups": [{"name": "b"}, {"name": "a", "new": 1}], "new": 1}
    assert differences(record, same | {"tp": 4, "gap": 0.51}, **DEMO) == []
    changes = {"n": 6}, {"tp": 8}, {"gap": 0.52}, {"gap": None}, {"notes": [{}]}, {"groups": []}
    for change in (*changes, {"groups": [{"title": "a"}]}):
        assert differences(record, same | change, **DEMO), change


def test_embed_computes_each_picture_once_and_cache_counts_it():
    detox("embed")
    assert differences({"pictures": 3000, "computed": 0, "engine": "local"}, detox_json("embed")) == []
    usage = detox_json("cache")
    sizes = dict.fromkeys(("activations", "data", "kept", "used"), "<number>")
    assert differences(sizes | {"folder": "<text>", "cap": 8192 * 2**20}, usage) == []
    assert usage["used"] >= usage["activations"] > 0


def test_the_environment_moves_and_caps_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DETOX_CACHE", str(tmp_path))
    monkeypatch.setenv("DETOX_CACHE_MB", "3")
    assert differences({"folder": str(tmp_path), "cap": 3 * 2**20, "used": 0}, detox_json("cache")) == []


def test_a_saved_study_holds_the_defaults_and_gives_the_same_figures():
    detox("save --method p-clarc --out demo.json")
    written = json.loads(Path("demo.json").read_text(encoding="utf-8"))
    assert differences(RELEASED["saved study"], written) == []
    assert differences(RELEASED["debias"], detox_json("debias --study demo.json"), **DEMO) == []


@pytest.mark.parametrize(
    ("name", "study", "data"), [("demo", "", "pictures"), ("scores", SCORES, "scores.csv")]
)
def test_predict_writes_the_released_table(name, study, data):
    detox(f"debias {study} --out {name}.zip")
    detox(f"predict {name}.zip --data {data} --out predictions.csv --device cpu")
    table = pd.read_csv("predictions.csv", dtype={"file": str}, keep_default_na=False)
    assert list(table)[:3] == ["file", "score", "prediction"]
    found = {"n": len(table), "first": table.head(6).to_dict("list")}
    assert differences(RELEASED[f"predict {name}"], found, figures=0.002) == []


def test_portraits_writes_the_released_prompts():
    detox("portraits --out prompts")
    table = pd.read_csv("prompts/prompts.csv")
    assert differences(RELEASED["prompts"], {"n": len(table), "first": table.head(2).to_dict("list")}) == []


def test_report_writes_a_page():
    detox(f"report {SCORES} --by age --no-pictures --out report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert page.lower().startswith("<!doctype html")
    assert all(region in page for region in ("north", "south", "west"))


@pytest.mark.parametrize("line", ["audit --data absent.csv", "debias --method absent", "audit --absent"])
def test_bad_input_ends_with_status_2(line):
    assert detox(line, status=2) == ""
