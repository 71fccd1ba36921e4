import os
import signal

import pandas as pd

from tests.browser import driver


def tiles(page):
    return page.get_by_test_id("stColumn").filter(has=page.get_by_test_id("stImage"))


def click(page, place, value):
    tiles(page).nth(place).get_by_text(value, exact=True).click()


def test_a_new_server_has_a_frame_and_labels_survive_its_kill(page, server, fresh_server):
    doomed = fresh_server(DETOX_CACHE=server.cache)
    # A new server shows its frame while it starts, and a click there is not lost.
    page.goto(doomed.url)
    page.get_by_test_id("stTopNavLink").filter(visible=True).first.wait_for()
    assert not page.get_by_test_id("stSidebarNav").count()
    driver.navigate(page, "Label")
    page.get_by_label("What to label").fill("mood")
    page.get_by_label("Its groups").fill("*calm*, tense")
    driver.press(page, "Start labelling")
    for place in range(8):
        click(page, place, ("*calm*", "tense")[place % 2])
    driver.settle(page)
    assert driver.metric(page, "Labelled to learn from") == "8"
    assert "95% interval" in driver.main_text(page)
    driver.press(page, "To test with")
    click(page, 0, "tense")
    click(page, 1, "Can't tell")
    driver.settle(page)

    os.kill(doomed.pid, signal.SIGKILL)
    driver.open_page(page, server, "label")
    assert [driver.metric(page, f"Labelled to {use}") for use in ("learn from", "test with")] == ["8", "1"]
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the labels").click()
    table = pd.read_csv(download.value.path(), keep_default_na=False)
    assert table["mood"].value_counts().to_dict() == {"tense": 5, "*calm*": 4, "": 1}
    page.get_by_role("button", name="Use as the study's groups").click()
    page.get_by_role("link", name="Audit these groups").click(timeout=driver.PATIENCE_MS)
    driver.settle(page)
    assert "labelled by hand on 9 of" in driver.main_text(page)
