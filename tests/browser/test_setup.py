import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
from PIL import Image

from detox_core import saved
from tests.browser import launch
from tests.browser.driver import (
    add_choice,
    choose,
    chosen,
    main_text,
    metric,
    move_slider,
    navigate,
    open_page,
    press,
    settle,
    type_into,
    widget,
)

PATH = "Label table, folder or zip"
USE = "Use this set-up"
MARKUP = "**a** <b>b</b>"


@pytest.fixture
def table(tmp_path):
    """Sixty rows with scores and no pictures; one has no label."""
    random = np.random.default_rng(0)
    pd.DataFrame(
        {
            "label": ["", *["ill", "well"] * 29, "ill"],
            MARKUP: random.choice(["kept", "sent home"], 60),
            "sex": random.choice(["female", "male", "other"], 60),
            "score": random.random(60),
        }
    ).to_csv(tmp_path / "labels.csv", index=False)
    return tmp_path / "labels.csv"


def give_path(page, path):
    press(page, "Your own data", wait=False)
    type_into(page, PATH, path)


def test_a_table_is_guessed_corrected_and_kept_across_pages(page, server, table):
    open_page(page, server, "setup")
    assert "portraits are drawn" in main_text(page)
    assert page.locator(".dx-strip img").count() == 6

    give_path(page, table)
    assert chosen(page, "Target") == "label"
    assert widget(page, "stMultiSelect", "Column of scores").inner_text().split()[-1] == "score"
    choose(page, "Positive class", "ill")
    navigate(page, "Tour")
    navigate(page, "Setup")
    assert chosen(page, "Positive class") == "ill"
    assert metric(page, "Rows") == "3,000"

    press(page, USE)
    assert [metric(page, name) for name in ("Rows", "Left out", "Groups")] == ["59", "1", "3"]
    assert "the target is empty" in main_text(page)

    open_page(page, server, page.url.removeprefix(server.url))
    assert (chosen(page, "Positive class"), metric(page, "Rows")) == ("ill", "59")
    choose(page, "Target", MARKUP)
    press(page, USE)
    assert f"Target: {MARKUP}" in main_text(page).replace("\u2060", "")


def upload(page, label, path):
    widget(page, "stFileUploader", f"Upload: {label}").locator("input[type=file]").set_input_files(path)
    if label != "Saved study":
        stored = "end => [...document.querySelectorAll('[type=text]')].some(i => i.value.endsWith(end))"
        page.wait_for_function(stored, arg=path.name)
    settle(page)


def download(page, label, path):
    with page.expect_download() as event:
        press(page, label, wait=False)
    event.value.save_as(path)
    return path


def test_uploads_reach_a_study_that_is_saved_with_its_correction(page, server, tmp_path):
    random = np.random.default_rng(0)
    with zipfile.ZipFile(tmp_path / "pictures.zip", "w") as archive:
        for number in range(60):
            with archive.open(f"{number}.png", "w") as file:
                Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8)).save(file, "PNG")
    rows = [(f"{number}.png", number % 2, "fm"[number % 4 // 2]) for number in range(61)]
    pd.DataFrame(rows, columns=["file", "label", "sex"]).to_excel(tmp_path / "labels.xlsx", index=False)
    torch.manual_seed(0)
    torch.save(torchvision.models.resnet18(num_classes=3).half().state_dict(), tmp_path / "model.pt")
    (tmp_path / "broken.pt").write_text("not weights")

    open_page(page, server, "setup")
    give_path(page, tmp_path / "absent.csv")
    assert "There is no file or folder" in main_text(page)
    upload(page, PATH, tmp_path / "labels.xlsx")
    upload(page, "Folder or zip of pictures", tmp_path / "pictures.zip")
    press(page, "Checkpoint")
    type_into(page, "Checkpoint file", tmp_path / "broken.pt")
    assert "broken.pt" in page.get_by_role("alert").inner_text()
    type_into(page, "Image size", 32)
    upload(page, "Checkpoint file", tmp_path / "model.pt")
    assert "resnet18, with 3 outputs" in main_text(page)
    type_into(page, "Architecture", "resnet5O")
    refusal = page.get_by_role("alert").inner_text()
    assert "“Architecture”" in refusal and "--arch" not in refusal
    type_into(page, "Architecture", "")
    add_choice(page, "Outputs", "2")
    add_choice(page, "Outputs", "0")
    press(page, USE)
    assert (metric(page, "Rows"), metric(page, "Left out")) == ("60", "1")
    left_out = pd.read_csv(download(page, "Download the rows left out", tmp_path / "left.csv"))
    assert list(left_out["name"]) == ["60.png"]

    navigate(page, "Debias")
    move_slider(page, "Strength", -2)
    navigate(page, "Setup")
    found = saved.read(download(page, "Save this study", tmp_path / "study.json"))
    assert (found.spec.outputs, found.settings.method, found.strength) == ((2, 0), "p-clarc", 0.9)

    open_page(page, server, "setup")
    press(page, "Reopen a saved study")
    upload(page, "Saved study", tmp_path / "study.json")
    press(page, "Reopen")
    assert metric(page, "Rows") == "60"


SCRIPT = """
import pickle, sys
import numpy as np, torch
from pathlib import Path
from detox_core import Preprocessing, Study
from tests.builders import biased_module, write_planted

class Mine(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = biased_module()

    def forward(self, pictures):
        return self.net(2.5 * pictures + 0.5)

spec = write_planted(Path(sys.argv[1]), np.r_[600:800, 1500:1520, 1800:1900])
study = Study(spec, module=Mine(), preprocessing=Preprocessing(16, mean=0, std=1))
study.dashboard(port=int(sys.argv[2]), browser=False, wait=False)
input()
pickle.dumps(Mine())
"""


def test_a_module_from_python_is_previewed_and_its_set_up_changed(page, tmp_path):
    port, log = launch.free_port(), tmp_path / "log"
    command = [sys.executable, "-c", SCRIPT, tmp_path, str(port)]
    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=launch.ROOT, stdin=subprocess.PIPE, stderr=out) as process,
    ):
        server = launch.Server(f"http://127.0.0.1:{port}", process.pid, tmp_path, log)
        launch.wait_until_healthy(server, process)
        open_page(page, server, "setup")
        assert "Audit this study" in main_text(page)
        button = page.get_by_role("button", name=USE).bounding_box()
        assert button["y"] + button["height"] <= launch.VIEWPORT["height"]

        type_into(page, "Image size", "32x16")
        assert "Preview of your choices" in main_text(page) and "Audit this study" not in main_text(page)
        picture = page.locator(".dx-strip img").first.bounding_box()
        assert round(picture["height"] / picture["width"]) == 2
        assert page.locator(".dx-strip").get_by_text("says").count() == 6
        navigate(page, "Debias")
        assert page.get_by_test_id("stMetric").count()
        process.communicate(b"\n", timeout=60)
    assert process.returncode == 0, log.read_text()
