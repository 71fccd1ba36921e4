"""An address that the release wrote still opens the same view."""

import hashlib
import json
import os
import shutil
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

from tests.release.support import RECORDED, detox

pytestmark = pytest.mark.slow

APP = Path(__file__).resolve().parents[2] / "app.py"
PAGES = ["setup", "audit", "debias", "compare", "saliency", "representations", "reconstruction", "portraits"]
BOOKMARK = RECORDED / "addresses" / "a3a186ac47e51629.json"
# A choice that has no released name but its label, which may be reworded if the old one still selects it.
CHOSEN = object()

# For each address: parameter -> (as the release wrote it, the value that its control then has).
# Streamlit writes a choice's label, not its value, and the suffixes come from a digest of the set-up.
VIEWS = {
    "/": {"step": ("4 Correct it", CHOSEN), "strength": ("0.5", 0.5)},
    "/audit": {
        "by-3054": (["glasses", "skin tone"], ["glasses", "skin tone"]),
        "split-3054": ("Tuning pictures", "tune"),
        "criterion": ("Miss gap", "equal_opportunity"),
        "measure": ("False alarms", "false_positive_rate"),
    },
    "/audit#2": {
        "split-3054": ("Fit, tuning and test pictures", "held-out"),
        "criterion": ("Selection gap", "demographic_parity"),
        "measure": ("Found", "true_positive_rate"),
    },
    "/audit#3": {
        "split-3054": ("Fitting pictures", "fit"),
        "criterion": ("Accuracy gap", CHOSEN),
        "measure": ("Picked", CHOSEN),
    },
    "/debias": {
        "layer": ("block4", "block4"),
        "strength": ("0.5", 0.5),
        "cav": ("Ridge regression", "ridge"),
        "within_class": ("false", False),
        "on_test": ("true", True),
        "by-3054": ("glasses", ["glasses"]),
    },
    "/debias#2": {
        "method": ("group-thresholds (needs the group)", "group-thresholds"),
        "criterion": ("Miss gap", "equal_opportunity"),
        "refit": ("true", True),
    },
    "/compare": {
        "methods": (["leace", "threshold"], ["leace", "threshold"]),
        "accuracy_loss": ("5", 5),
        "allow_groups": ("true", True),
        "criterion": ("Miss gap", "equal_opportunity"),
        "on_test": ("true", True),
    },
    "/saliency": {
        "method": ("leace", "leace"),
        "map": ("LRP", CHOSEN),
        "opacity": ("0.5", 0.5),
        "which": ("Uploaded", CHOSEN),
        "difference": ("true", True),
    },
    "/saliency#2": {"maps": ("Averages", CHOSEN), "absolute": ("true", True)},
    "/saliency#3": {
        "maps": ("Region", CHOSEN),
        "x-3054": (["10", "60"], (10, 60)),
        "y-3054": (["20", "70"], (20, 70)),
    },
    "/representations": {
        "part": ("Errors", CHOSEN),
        "probed-3054": ("glasses", ["glasses"]),
        "probe_kind": ("Non-linear", "mlp"),
        "cap": ("32", 32),
        "official": ("true", True),
        "probe_seed": ("3", 3),
    },
    "/representations#2": {
        "part": ("Maps", CHOSEN),
        "corrected": ("true", True),
        "cap": ("32", 32),
        "map_layer": ("block1", "block1"),
        "embedding": ("PCA", "PCA"),
    },
    "/representations#3": {"other_pictures": ("true", True), "probed_size": ("64", 64)},
    "/reconstruction": {
        "tone-abe7": ("necktie", "necktie"),
        "light-abe7-2": ("no necktie", ["no necktie"]),
        "dark-abe7-2": ("necktie", ["necktie"]),
        "diagnoses-abe7-2": ("glasses", ["glasses"]),
        "preset": ("Full", "full"),
        "shares": (["0%", "25%"], [0, 25]),
        "repeats-full": ("2", 2),
        "perceptual-full": ("None (pixels only)", "none"),
        "matched": ("true", True),
        "epochs-full": ("3", 3),
        "pixels-full": ("32", 32),
        "vae_seed": ("4", 4),
    },
    "/portraits": {"portraits": ("Export", CHOSEN), "outliers": ("7", 7), "within": ("3", 3)},
    "/portraits#2": {"portraits": ("Prompts", CHOSEN)},
}


def settled(app):
    """Run the page until no work is in progress."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        assert not app.run().exception, app.exception
        if not app.get("progress"):
            return app
        time.sleep(0.1)
    raise AssertionError("The page is still busy.")


def visit(address, **parameters):
    app, parts = AppTest.from_file(APP, default_timeout=120), urlsplit(address)
    app.query_params.update(parse_qs(parts.query) | parameters)
    if parts.path != "/":
        # AppTest finds pages only by their files. A browser finds them by this digest of the address.
        app._page_hash = calc_hash(parts.path.removeprefix("/"))
    return settled(app)


def controls(app):
    """The values of the controls that the address keeps, by parameter."""
    bound = ((getattr(getattr(node, "proto", None), "query_param_key", ""), node) for node in app._tree)
    return {parameter: node.value for parameter, node in bound if parameter} | live_sliders(app)


def live_sliders(app):
    given = (json.loads(node.proto.json) for node in app.get("bidi_component"))
    return {data["name"]: data["value"] for data in given if "value" in data}


def slices(app):
    return next(value for parameter, value in controls(app).items() if parameter.startswith("by-"))


def test_every_page_keeps_its_address():
    app = visit("/setup")
    assert not app.error
    assert {"", *PAGES} <= {page["url_pathname"] for page in app._registered_pages.values()}


@pytest.mark.parametrize("address", VIEWS)
def test_an_address_sets_the_controls(address):
    app = visit(address, **{parameter: text for parameter, (text, _) in VIEWS[address].items()})
    found = controls(app)
    for parameter, (_, value) in VIEWS[address].items():
        assert parameter in found
        # None of these is a default, so Streamlit drops it from the address only if it does not know it.
        assert parameter in app.query_params
        assert value is CHOSEN or found[parameter] == value, parameter


def test_a_label_that_no_control_knows_leaves_the_address():
    assert "measure" not in visit("/audit?measure=Absent").query_params


def test_an_address_finds_the_runs_that_the_command_trained():
    detox("vae --data labels.csv --perceptual none --image-size 16 --epochs 1 --repeats 1")
    data = "vae_data=Fitzpatrick17k+or+your+own&vae_path=labels.csv"
    trained = "perceptual-quick=None+(pixels+only)&pixels-quick=16&epochs-quick=1&repeats-quick=1"
    app = visit(f"/reconstruction?{data}&{trained}&vae_part=Training")
    next(button for button in app.button if button.label == "Open").click()
    assert "vae_part" in controls(settled(app)) and "vae_part" in app.query_params


def test_a_bookmark_opens_its_study_and_view():
    stored = Path(os.environ["DETOX_CACHE"], "addresses")
    stored.mkdir(exist_ok=True)
    shutil.copy(BOOKMARK, stored)
    app = visit(f"/audit?study={BOOKMARK.stem}&split-514c=Tuning+pictures")
    assert slices(app) == ["glasses", "age"]
    assert controls(app)["split-514c"] == "tune"
    assert slices(visit("/audit?study=0123456789abcdef")) == ["necktie"]


def upload_place(cache, name, content):
    return cache / "uploads" / hashlib.sha256(content).hexdigest()[:24] / name


@pytest.fixture
def uploaded(folder, tmp_path, monkeypatch):
    """The key of a bookmark to an uploaded table, in a cache laid out as the release did."""
    monkeypatch.setenv("DETOX_CACHE", str(tmp_path))
    content = (folder / "scores.csv").read_bytes()
    table = upload_place(tmp_path, "scores.csv", content)
    table.parent.mkdir(parents=True)
    table.write_bytes(content)
    setup = json.loads(BOOKMARK.read_text(encoding="utf-8"))
    setup |= {"data": str(table), "target": "ill", "groups": ["region"], "scores": "score", "filters": {}}
    key = hashlib.sha256(json.dumps(setup, sort_keys=True).encode()).hexdigest()[:16]
    (tmp_path / "addresses").mkdir()
    (tmp_path / "addresses" / f"{key}.json").write_text(json.dumps(setup), encoding="utf-8")
    return key


def test_a_bookmark_to_an_upload_outlives_clearing_the_cache(uploaded):
    detox("cache --clear")
    assert slices(visit(f"/audit?study={uploaded}")) == ["region"]


def test_an_upload_is_kept_under_its_digest(uploaded, folder, tmp_path):
    app, content = visit(f"/setup?study={uploaded}"), (folder / "animals.csv").read_bytes()
    uploader = next(found for found in app.file_uploader if ".csv" in found.proto.type)
    uploader.set_value(("my animals.CSV", content, "text/csv"))
    settled(app)
    assert upload_place(tmp_path, "my_animals.csv", content).read_bytes() == content
