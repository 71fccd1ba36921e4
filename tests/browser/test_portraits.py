import re

import pandas as pd

from tests.browser import driver
from tests.browser.driver import main_text, metric_number, move_slider, open_page, press, settle


def outliers(page):
    return int(re.search(r"([\d,]+) of [\d,]+ pictures", main_text(page))[1].replace(",", ""))


def test_the_demo_opens_and_a_table_of_estimates_replaces_it(page, server, tmp_path):
    open_page(page, server, "portraits")
    assert "planted" in main_text(page)
    press(page, "Outliers")
    before = outliers(page)
    move_slider(page, "Outlier threshold", -3)
    assert outliers(page) > before and page.locator(".dx-strip img").count() > 0

    rows = pd.DataFrame({"prompted_age": range(20, 80), "gender": ["female", "male"] * 30})
    rows.assign(tool=rows["prompted_age"] + [2, 6] * 30).to_csv(tmp_path / "ages.csv", index=False)
    press(page, "Results")
    page.get_by_text("Use your own pictures").click()
    settle(page)
    driver.type_into(page, "Table or folder", tmp_path / "ages.csv")
    driver.add_choice(page, "Columns of estimates", "tool")
    page.get_by_role("button", name="Estimate ages").click()
    settle(page)
    assert metric_number(page, "Years off") == 4 and "planted" not in main_text(page)

    press(page, "Prompts")
    assert "168 prompts" in main_text(page)
