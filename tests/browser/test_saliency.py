from detox_core.data.demo.sitters import draw_demo
from detox_core.present.readable import method_name
from tests.browser.driver import (
    choose,
    chosen,
    main_text,
    move_slider,
    navigate,
    open_page,
    press,
    reload,
    settle,
)


def sources(page):
    return page.locator(".dx-zoom > *").evaluate_all("tiles => tiles.map(tile => tile.title || tile.src)")


def test_chosen_pictures_outlast_another_method_and_a_reload(page, server):
    open_page(page, server, "saliency?which=Fixed+by+the+correction")
    assert main_text(page).count("✗ says") == main_text(page).count("✓ says") == 6

    choose(page, "Which pictures", "By label and answer")
    choose(page, "Group", "no necktie")
    first, box = sources(page)[:6], page.get_by_test_id("stNumberInputField").filter(visible=True)
    box.fill("3")
    box.press("Enter")
    settle(page)
    third = sources(page)[:6]
    choose(page, "Method", "(dfr)")
    assert box.input_value() == "3" and sources(page)[:6] == third != first
    reload(page)
    assert box.input_value() == "3" and sources(page)[:6] == third


def test_uploads_and_the_rectangle(page, server, tmp_path):
    open_page(page, server, "saliency?which=Uploaded")
    for number, name in enumerate(("mine.png", "yours.png")):
        draw_demo(number).save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("No picture")
    page.locator("input[type=file]").set_input_files(sorted(tmp_path.iterdir()))
    page.locator(".dx-zoom").first.wait_for()
    settle(page)
    assert len(sources(page)) == 6 and "“notes.txt” was skipped" in main_text(page)
    press(page, "Remove yours.png")
    page.locator("input[type=file]").set_input_files(
        {"name": "mine.png", "mimeType": "image/png", "buffer": (tmp_path / "yours.png").read_bytes()}
    )
    press(page, "Remove another mine.png")
    choose(page, "Kind of map", "LRP")
    reload(page)
    assert len(sources(page)) == 3 and "show no real people" not in main_text(page)

    press(page, "Region")
    assert "covers 11% of the picture" in main_text(page)
    page.get_by_test_id("stMain").get_by_role("slider").last.press("Home")
    settle(page)
    assert "must cover part of the picture" in main_text(page)

    move_slider(page, "Opacity", -2)
    choose(page, "Method", "(threshold)")
    assert "A threshold cannot change a map" in main_text(page)
    navigate(page, "Debias")
    assert chosen(page, "Method") == method_name("threshold")
