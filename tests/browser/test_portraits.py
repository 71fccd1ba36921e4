import re

import numpy as np
import pandas as pd

from detox_core.studies.portraits import PRESETS
from tests.browser.driver import main_text, metric_number, open_page, press, settle, type_into, widget


def write_estimates(path, women, men):
    """Each gender's errors are its drift, give or take five years."""
    rows = PRESETS["quick"].prompts().sort_values(["gender", "region"])
    drift = np.where(rows["gender"] == "female", women, men) + np.resize([-5, 5], len(rows))
    rows.assign(tool=rows["prompted_age"] + drift).to_csv(path, index=False)


def test_portraits_come_first_and_a_table_of_ones_own_is_judged_edited_and_kept(page, server, tmp_path):
    open_page(page, server, "portraits")
    assert "“feminine” looks" in main_text(page) and "arXiv 2502.03420" in main_text(page)
    box = page.locator(".dx-strip img").last.bounding_box()
    assert box["y"] + box["height"] < 720

    write_estimates(table := tmp_path / "ages.csv", -3, 2)
    page.get_by_text("Use your own pictures").click()
    type_into(page, "Label table, folder or zip", table)
    assert "press Open" in main_text(page)
    press(page, "Estimate ages")
    assert "“Real photographs”" in main_text(page) and "--" not in main_text(page)

    # At the button's earlier place, and with no pause after the choice.
    button = page.get_by_role("button", name="Estimate ages").bounding_box()
    widget(page, "stMultiSelect", "Columns of estimates").get_by_role("combobox").click()
    page.get_by_role("option", name="tool", exact=True).click()
    page.mouse.click(button["x"] + 20, button["y"] + 10)
    settle(page)
    assert "“female” looks 3.0 years too young" in main_text(page)
    assert "“male” looks 2.0 years too old" in main_text(page)

    write_estimates(table, 20, 0)
    press(page, "Estimate ages")
    assert metric_number(page, "Years off") == 12.5

    real = pd.DataFrame({"age": np.arange(20, 80).repeat(2), "gender": ["female", "male"] * 60})
    real["tool"] = real["age"].where(real["gender"] == "male", 50)
    real.to_csv(tmp_path / "real.csv", index=False)
    page.get_by_role("textbox", name="Real photographs").fill(str(tmp_path / "real.csv"))
    press(page, "Estimate ages")
    named = re.search("Not calibrated.*“female” is estimated 20.0 years too old.*", main_text(page))[0]

    press(page, "Prompts", wait=False)
    type_into(page, "Most prompts", 28)
    page.reload()
    settle(page)
    assert "28 prompts" in main_text(page)
    press(page, "Results")
    assert named in main_text(page)
