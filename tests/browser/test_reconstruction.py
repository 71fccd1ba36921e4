import re
from urllib.parse import urlencode

import numpy as np
import pandas as pd
from PIL import Image

from tests.browser.driver import main_text, navigate, open_page, press, settle, type_into


def clinic(folder):
    rng, lines = np.random.default_rng(0), []
    for row in range(48):
        tone, level = ("dark", 40) if row % 2 else ("light", 170)
        Image.fromarray(rng.integers(level, level + 50, (16, 16, 3), np.uint8)).save(folder / f"{row}.png")
        lines.append({"file": f"{row}.png", "tone": tone})
    pd.DataFrame(lines).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def test_runs_outlast_a_page_change_more_repeats_and_a_reload(page, server, tmp_path):
    received = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: received.append(frame)))
    view = {"vae_data": "own", "vae_path": clinic(tmp_path), "vae_part": "Pictures", "shares": ["0%", "100%"]}
    view |= {"epochs-quick": 1, "repeats-quick": 2, "pixels-quick": 16, "perceptual-quick": "none"}
    open_page(page, server, f"reconstruction?{urlencode(view, doseq=True)}")
    page.get_by_test_id("stSidebar").get_by_text("Open", exact=True).click()
    settle(page)
    press(page, "Start training", wait=False)
    page.get_by_text("Start training").wait_for(state="detached")
    navigate(page, "Setup")
    received.clear()
    page.go_back()
    settle(page)
    assert "From 4 runs" in main_text(page)
    assert received and not any(b"data:image/jpeg" in frame for frame in received)
    press(page, "Show the pictures")
    assert page.locator(".dx-redrawn img").count() == 8 * (1 + 2 * 2)
    assert any(b"data:image/jpeg" in frame for frame in received)

    with page.expect_download() as download:
        press(page, "Download each picture's error", wait=False)
    errors = pd.read_csv(download.value.path()).query("dark_share == 0").groupby("tone")["mse"].mean()
    more = errors["dark"] / errors["light"] - 1
    said = f"{abs(more):.0%} {'more' if more > 0 else 'less'} error on dark skin"
    assert said in main_text(page)
    assert re.search(r"help\s+Undecided", main_text(page)), "each verdict has an icon of its own"

    type_into(page, "Repeats", 4)
    page.reload()
    settle(page)
    assert "your 4 finished runs with 2 repeats" in main_text(page) and "8 runs to train" in main_text(page)
    assert said in main_text(page) and page.locator(".dx-redrawn img").count() == 0
