from pages.state.tour import STEPS
from tests.browser.driver import main_text, metric, move_slider, open_page, press, settle

OVERFLOW = """() => {
  const parts = document.querySelectorAll('[data-testid=stMain] [data-testid=stElementContainer]');
  return Math.max(...[...parts].map(part => part.getBoundingClientRect().bottom)) - innerHeight;
}"""


def test_the_tour_fits_a_projector_and_ends_in_a_report_that_opens_offline(
    page, new_page, server, demo, tmp_path
):
    open_page(page, server)
    assert metric(page, "Plain accuracy") == f"{100 * demo.audit('tune').accuracy.value:.0f} of every 100"
    for title in ("The model looks good", "It fails these people", "What it looks at"):
        assert title in main_text(page) and page.locator("[data-testid=stMain] img").count() >= 4
        assert page.evaluate(OVERFLOW) <= 0, title
        press(page, "Next")
    move_slider(page, "Strength", -6)
    result = demo.debias(strength=0.7)
    assert f"puts {result.change('tune').fixed} wrong answers right" in main_text(page)
    assert page.evaluate(OVERFLOW) <= 0
    press(page, "Next")
    page.reload()
    settle(page)
    assert STEPS[4] in main_text(page) and result.summary() in main_text(page).replace("\u2060", "")
    assert page.evaluate(OVERFLOW) <= 0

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
