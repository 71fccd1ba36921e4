from PIL import Image

from tests.browser.driver import (
    choose,
    chosen,
    main_text,
    metric,
    move_slider,
    navigate,
    open_page,
    press,
    reload,
    settle,
    slider_text,
)

ACCURACY = "Group-balanced accuracy"


def test_a_floor_reaches_the_verdict_and_debias(page, server):
    open_page(page, server, "compare?methods=group-thresholds&allow_groups=true&accuracy_loss=20")
    choose(page, "Aim", "Find enough")
    move_slider(page, "Share to find", 5)
    press(page, "Run the comparison")
    page.reload()
    settle(page)
    assert "find at least 95% in every group" in main_text(page)
    recommended = metric(page, ACCURACY)
    press(page, "Open in Debias")
    page.reload()
    settle(page)
    assert metric(page, ACCURACY) == recommended


def test_methods_are_ticked_and_pictures_filtered_picked_opened_and_downloaded(page, server):
    def rows():
        return len(page.locator(".dx-beside").all()) - 2

    def pictures():
        return page.locator(".dx-zoom span").evaluate_all("spans => spans.map(span => span.title)")

    open_page(page, server, "compare?methods=dfr&methods=threshold")
    press(page, "Run the comparison")
    choose(page, "Which pictures", "disagree")
    answers = page.locator(".dx-scroll > .dx-grid > figure > figcaption").all_inner_texts()[12:]
    assert rows() == 2 and all(one != other for one, other in zip(answers[:6], answers[6:], strict=True))
    shown = pictures()
    press(page, "Pick 5")
    press(page, "Pick 2")
    choose(page, "Which pictures", "Picked")
    press(page, "Methods to show")
    page.get_by_test_id("stPopoverBody").get_by_text("One new threshold").click()
    settle(page)
    reload(page)
    assert rows() == 1 and pictures() == [shown[4], shown[1]]

    with page.expect_download() as download:
        press(page, "Download as a picture")
    assert Image.open(download.value.path()).width > 1000
    page.get_by_role("button", name="Open large").last.click()
    large = page.locator(".dx-large:popover-open")
    assert "Taken away" in large.inner_text() and large.locator("img").first.bounding_box()["width"] > 280


def test_pins_join_the_comparison_and_results_open_in_debias(page, server):
    open_page(page, server, "compare?methods=p-clarc&methods=erase-retrain&methods=threshold")
    navigate(page, "Debias")
    choose(page, "Method", "leace")
    move_slider(page, "Strength", -9)
    pinned = metric(page, ACCURACY)
    page.get_by_role("button", name="Pin for Compare").click()
    settle(page)
    choose(page, "Method", "dfr")

    navigate(page, "Compare")
    press(page, "Run the comparison", wait=False)
    navigate(page, "Audit")
    navigate(page, "Compare")
    page.reload()
    settle(page)
    assert "So far" not in main_text(page)
    recommended, columns = metric(page, ACCURACY), page.locator(".dx-beside").all_inner_texts()
    assert columns[1].startswith("The original model") and len(columns) == 6
    assert recommended in next(text for text in columns if "Recommended" in text)

    press(page, "Open in Debias")
    assert metric(page, ACCURACY) == recommended
    navigate(page, "Compare")
    choose(page, "Result", "pin 1")
    press(page, "Open in Debias")
    page.reload()
    settle(page)
    assert (chosen(page, "Method"), slider_text(page, "Strength"), metric(page, ACCURACY)) == (
        "Erase with the least change (leace)",
        "0.55",
        pinned,
    )
