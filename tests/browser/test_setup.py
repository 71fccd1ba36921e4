import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.browser.driver import (
    choose,
    chosen,
    main_text,
    metric,
    navigate,
    open_page,
    press,
    type_into,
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
    assert (chosen(page, "Target"), chosen(page, "Column of scores")) == ("label", "score")
    choose(page, "Positive class", "ill")
    navigate(page, "Start")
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


def test_bad_choices_are_explained_and_lose_nothing(page, server, tmp_path):
    random = np.random.default_rng(0)
    for number in range(24):
        Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8)).save(tmp_path / f"{number}.png")
    rows = [(f"{number}.png", number % 2, "fm"[number // 12]) for number in range(24)]
    pd.DataFrame(rows, columns=["file", "label", "sex"]).to_csv(tmp_path / "labels.csv", index=False)

    open_page(page, server, "setup")
    give_path(page, tmp_path / "absent.csv")
    assert "There is no file or folder" in main_text(page)
    type_into(page, PATH, tmp_path)
    press(page, "Checkpoint", wait=False)
    press(page, USE)
    assert "Choose a model" in main_text(page)

    (tmp_path / "model.pt").write_text("not weights")
    type_into(page, "Checkpoint file", tmp_path / "model.pt")
    press(page, USE)
    assert "model.pt" in page.get_by_role("alert").inner_text()
    assert (chosen(page, "Target"), metric(page, "Rows")) == ("label", "3,000")
