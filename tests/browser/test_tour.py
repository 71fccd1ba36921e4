import re

from detox_core.evaluation.words.changes import PLAIN_GAP, brief, in_plain_words
from detox_core.evaluation.words.glossary import ACCURACY
from detox_core.live.tour import STEPS
from tests.browser.driver import chosen, main_text, metric, move_slider, open_page, press, settle, slider_text

JARGON = re.compile(r"tuning|\bclass|clarc|direction|balanced|saliency", re.IGNORECASE)
OVERFLOW = """() => {
  const parts = document.querySelectorAll('[data-testid=stMain] [data-testid=stElementContainer]');
  return Math.max(...[...parts].map(part => part.getBoundingClientRect().bottom)) - innerHeight;
}"""


def told(result):
    return in_plain_words(result.change(), "equalized_odds")


def test_a_slider_left_at_0_still_leads_to_the_corrections_result(page, server, demo):
    open_page(page, server, "?step=4+Correct+it&strength=0")
    assert "No prediction changed" in main_text(page)
    press(page, "Next")
    assert told(demo.debias()) in main_text(page).replace("\u2060", "")


def test_the_tour_fits_a_projector_and_ends_in_a_report_that_opens_offline(
    page, new_page, server, demo, tmp_path
):
    page.set_viewport_size({"width": 1280, "height": 720})
    open_page(page, server)
    overall = demo.audit("tune").mean_cell_accuracy.value
    assert metric(page, "Right answers") == f"{100 * overall:.0f} of every 100"
    for title in ("The model looks good", "It fails these people", "It looks at the necktie"):
        assert title in main_text(page) and page.locator("[data-testid=stMain] img").count() >= 4
        assert page.evaluate(OVERFLOW) <= 0 and not JARGON.search(main_text(page)), title
        press(page, "Next")
    move_slider(page, "Strength", -6)
    result = demo.debias(strength=0.7)
    assert brief(result.change("tune"), "equalized_odds", PLAIN_GAP) in main_text(page)
    assert page.evaluate(OVERFLOW) <= 0 and not JARGON.search(main_text(page))
    press(page, "Next")
    page.reload()
    settle(page)
    assert STEPS[4] in main_text(page) and told(result) in main_text(page).replace("\u2060", "")
    assert page.evaluate(OVERFLOW) <= 0 and not JARGON.search(main_text(page))

    press(page, "Prepare the report")
    with page.expect_download() as download:
        press(page, "Download the report", wait=False)
    download.value.save_as(path := tmp_path / "report.html")
    reader, asked = new_page(), []
    reader.context.set_offline(True)
    reader.on("request", lambda request: asked.append(request.url))
    reader.goto(path.as_uri())
    assert result.summary() in reader.inner_text("body")
    widths = reader.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) > 20 and min(widths) > 0
    assert [url for url in asked if not url.startswith("data:")] == [path.as_uri()]


def tab_to(page, name):
    """Press Tab until the control of that name has the focus."""
    label = "e => (e.getAttribute('aria-label') ?? e.innerText ?? '').trim()"
    for _ in range(120):
        if page.evaluate(f"({label})(document.activeElement)") == name:
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {name}")


def keys(page, name, *pressed):
    tab_to(page, name)
    for key in pressed:
        page.keyboard.press(key)
    settle(page)


def test_the_tour_and_debias_work_by_keyboard_alone(page, server, demo):
    open_page(page, server)
    for _ in range(3):
        keys(page, "Next", "Enter")
    keys(page, "Strength", "ArrowLeft", "ArrowLeft")
    keys(page, "Next", "Enter")
    assert told(demo.debias(strength=0.9)) in main_text(page).replace("\u2060", "")

    open_page(page, server, "debias")
    tab_to(page, "Method")
    page.keyboard.press("Control+a")
    page.keyboard.type("(leace)")
    page.get_by_role("option", name="(leace)").wait_for()
    keys(page, "Method", "Enter")
    assert "(leace)" in chosen(page, "Method")
    keys(page, "Strength", *["ArrowLeft"] * 4)
    keys(page, "Use the test pictures", "Space")
    expected = demo.debias("leace", strength=0.8).after.mean_cell_accuracy.value
    assert (slider_text(page, "Strength"), metric(page, ACCURACY)) == ("0.80", f"{expected:.1%}")
    keys(page, "Prepare the predictions", "Enter")
    assert "Download the predictions" in main_text(page)
