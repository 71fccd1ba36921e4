import numpy as np
import pandas as pd
from PIL import Image

from tests.browser.driver import choose, main_text, navigate, open_page, press, settle, type_into


def clinic(folder):
    rng, lines = np.random.default_rng(0), []
    for row in range(48):
        tone, level = ("dark", 40) if row % 2 else ("light", 170)
        Image.fromarray(rng.integers(level, level + 50, (16, 16, 3), np.uint8)).save(folder / f"{row}.png")
        lines.append({"file": f"{row}.png", "tone": tone})
    pd.DataFrame(lines).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def test_training_outlasts_a_page_change_and_pictures_wait_to_be_asked_for(page, server, tmp_path):
    received = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: received.append(frame)))
    open_page(page, server, "reconstruction?epochs-quick=1&repeats-quick=2&pixels-quick=16")
    page.get_by_text("Fitzpatrick17k or your own").click()
    type_into(page, "Data path", clinic(tmp_path))
    choose(page, "Perceptual network", "None")
    press(page, "Start training", wait=False)
    navigate(page, "Setup")
    navigate(page, "Reconstruction")
    assert "Perceptual network: None (pixels only). 6 runs" in main_text(page)
    assert "Error follows representation" in main_text(page)

    received.clear()
    press(page, "Pictures")
    assert received and not any(b"data:image/jpeg" in frame for frame in received)
    press(page, "Show the pictures")
    assert any(b"data:image/jpeg" in frame for frame in received)
    assert page.locator(".dx-redrawn img").count() == 8 * (1 + 2 * 3)

    page.reload()
    settle(page)
    assert "6 runs" in main_text(page) and page.locator(".dx-redrawn img").count() == 0
