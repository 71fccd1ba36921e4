from tests.browser import driver

GRID = "[class*=st-key-pairs-1]"


def test_a_click_in_the_picture_of_every_pair_sets_both_sliders(page, server):
    driver.open_page(page, server, "debias")
    driver.press(page, "Other strengths")
    driver.press(page, "Try every layer at every strength")
    page.locator(GRID).wait_for(timeout=driver.PATIENCE_MS)
    driver.settle(page)
    numbers = page.locator(f"{GRID} .mark-text.role-mark text")
    numbers.first.wait_for()
    texts = numbers.all_text_contents()
    assert texts and not any("?" in text for text in texts)
    before = driver.slider_text(page, "Layer")
    place = len(texts) - 7 - 5  # One layer earlier, at 0.5.
    numbers.nth(place).click(force=True)
    page.wait_for_url("**strength=0.5**")
    driver.settle(page)
    assert driver.slider_text(page, "Strength") == "0.50"
    assert driver.slider_text(page, "Layer") != before
    assert f"to {texts[place]} point" in driver.main_text(page)
    page.reload()
    page.locator(GRID).wait_for(timeout=driver.PATIENCE_MS)
    driver.settle(page)
    assert driver.slider_text(page, "Strength") == "0.50"
