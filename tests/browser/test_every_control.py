"""Every control on every page, for three unlike studies. `settle` fails on any traceback."""

import shutil

import pytest

from detox_core.data.dataset import load_dataset
from detox_core.storage.label_sheets import Sheet
from tests.browser import studies
from tests.browser.walker import walk

# These fetch from the internet, train for minutes or empty the shared cache. Other tests cover them.
NEVER = (
    "Try real|^Draw |Try the phrases|Show a preview|Start training|Estimate ages|Judge these|Clear the cache"
    "|^Open$"
)
# Files are made on Debias alone, and another test opens every method there. One stands for the whole list.
ELSEWHERE = "Prepare|Open in Debias|Methods: (?!One new threshold)"
# For each page, its address and a control that only a thorough walk reaches.
PAGES = {
    "tour": ("", "Strength"),
    "setup": ("setup", "Keep only"),
    "audit": ("audit", "Look inside"),
    "discover": ("discover", "The most confident mistakes"),
    "label": ("label", "Next pictures"),
    "debias": ("debias", "Pin for Compare"),
    "compare": ("compare?methods=group-thresholds&methods=dfr", "Result"),
    "saliency": ("saliency", "Top to bottom"),
    "representations": ("representations?cap=32", "Layout"),
    "reconstruction": ("reconstruction", "Epochs"),
    "portraits": ("portraits", "Tolerance"),
}
WITHOUT_A_STUDY = ("reconstruction", "portraits")
NEED_PICTURES = ("label", "saliency", "representations")


@pytest.mark.parametrize("kind", ["demo", "scores", "many_classes"])
def test_no_control_leads_to_an_exception(page, server, tmp_path, kind):
    spec = studies.SMALL_DEMO if kind == "demo" else getattr(studies, kind)(tmp_path)
    if kind != "scores":
        Sheet(load_dataset(spec), "hat").offer(["yes", "no"])
    for name, (path, deep) in PAGES.items():
        if kind == "demo" or name not in WITHOUT_A_STUDY:
            leave = NEVER if name == "debias" and kind != "many_classes" else f"{NEVER}|{ELSEWHERE}"
            worked = walk(page, server, studies.at(path, spec), leave)
            assert deep in worked or (kind == "scores" and name in NEED_PICTURES), (name, worked)
    shutil.rmtree(server.cache / "labels", ignore_errors=True)
