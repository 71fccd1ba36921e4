from detox_core.data.demo import draw_demo
from tests.browser.driver import choose, chosen, main_text, move_slider, navigate, open_page, press, settle


def test_maps_uploads_and_the_rectangle(page, server, tmp_path):
    open_page(page, server, "saliency?which=Fixed+by+the+correction")
    assert main_text(page).count("✗ says") == main_text(page).count("✓ says") == 6

    choose(page, "Which pictures", "Uploaded")
    draw_demo(0).save(tmp_path / "mine.png")
    page.locator("input[type=file]").set_input_files(tmp_path / "mine.png")
    page.locator(".dx-grid").wait_for()
    choose(page, "Kind of map", "LRP")
    assert page.locator(".dx-grid img").count() == 3
    assert "show no real people" not in main_text(page)

    press(page, "Region")
    assert "covers 11% of the picture" in main_text(page)
    page.get_by_test_id("stMain").get_by_role("slider").last.press("Home")
    settle(page)
    assert "must cover part of the picture" in main_text(page)

    move_slider(page, "Opacity", -2)
    choose(page, "Method", "threshold")
    assert "A threshold cannot change a map" in main_text(page)
    navigate(page, "Debias")
    assert chosen(page, "Method") == "threshold"
