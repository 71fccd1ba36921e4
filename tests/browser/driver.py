"""What a user does in the dashboard, for tests and benchmarks. Controls are found by their labels."""

import re
from pathlib import Path

from tests.browser.launch import VIEWPORT

RESEARCH = ("Representations", "Reconstruction", "Portraits")
PATIENCE_MS = 120_000
_WATCH = Path(__file__).with_name("watch.js")
_QUIET_LOOKS = 6


def new_profile(browser, *, color_scheme="light", viewport=VIEWPORT):
    context = browser.new_context(viewport=viewport, color_scheme=color_scheme, reduced_motion="reduce")
    context.set_default_timeout(30_000)
    context.add_init_script(path=_WATCH)
    return context


def new_tab(browser, **options):
    """A page in a browser profile of its own. Close it with `page.context.close()`."""
    return new_profile(browser, **options).new_page()


def exceptions(page):
    """Every traceback shown since the page was opened, however briefly."""
    return page.evaluate("[...window.exceptionsShown ?? []]")


def settle(page):
    """Wait until the server has answered, no script runs and no progress bar shows."""
    page.evaluate("window.looksAtRest(true)")
    page.wait_for_function(f"window.looksAtRest() >= {_QUIET_LOOKS}", polling=25, timeout=PATIENCE_MS)
    assert not exceptions(page), exceptions(page)


def open_page(page, server, path=""):
    page.goto(f"{server.url}/{path.lstrip('/')}")
    settle(page)


def navigate(page, title, *, wait=True):
    """Change page by the top navigation, which keeps the session."""
    link = page.get_by_test_id("stTopNavLink").filter(has=page.get_by_text(title, exact=True))
    if title in RESEARCH:
        page.get_by_test_id("stTopNavSection").filter(visible=True).click()
        link = page.get_by_test_id("stTopNavDropdownLink").filter(has_text=title)
    link.filter(visible=True).last.click()
    if wait:
        settle(page)


def reload(page):
    page.reload()
    settle(page)


def go_back(page):
    page.go_back()
    settle(page)


def main_text(page):
    return page.get_by_test_id("stMain").inner_text()


def drawn_text(part, awaited):
    """The text of a chart or table, once it holds `awaited`. These are drawn after the page is at rest."""
    part.filter(has_text=awaited).wait_for()
    return part.text_content()


def widget(page, kind, label):
    """The element with Streamlit's test id `kind` and exactly this label."""
    return page.get_by_test_id(kind).filter(has=page.get_by_text(label, exact=True)).first


def metric(page, label):
    """A headline figure, whether it follows a held slider or not."""
    figures = page.locator("[data-testid=stMetric], .dx-figures > div")
    own = figures.filter(has=page.get_by_text(label, exact=True)).first
    return own.locator("[data-testid=stMetricValue], .dx-count").inner_text()


def metric_number(page, label):
    """The first number in a metric, with 67.2% read as 0.672."""
    number, percent = re.search(r"(-?[\d,]*\.?\d+)\s*(%?)", metric(page, label).replace("−", "-")).groups()
    return float(number.replace(",", "")) / (100 if percent else 1)


def slider_box(page, label):
    boxes = page.locator("[data-testid=stSlider], .dx-slider")
    return boxes.filter(has=page.get_by_text(label, exact=True)).first


def slider(page, label):
    return slider_box(page, label).get_by_role("slider")


def slider_text(page, label):
    return slider_box(page, label).locator("[data-testid=stSliderThumbValue], output").first.inner_text()


def hold(page, label, share):
    """Press the mouse on a slider, and drag it to this share of its width without letting go."""
    box = slider(page, label).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + 8 + share * (box["width"] - 16), box["y"] + box["height"] / 2, steps=3)


def await_frames(page, name):
    page.wait_for_function(
        """name => window.detoxSliders?.[name]?.view === document.querySelector('.dx-live').dataset.view""",
        arg=name,
        timeout=PATIENCE_MS,
    )
    settle(page)


def move_slider(page, label, steps, *, wait=True):
    """Press an arrow key `steps` times: right if positive, left if negative."""
    slider(page, label).focus()
    for _ in range(abs(steps)):
        page.keyboard.press("ArrowRight" if steps > 0 else "ArrowLeft")
    if wait:
        settle(page)


def choose(page, label, option, *, wait=True):
    """Pick the first option of a select box whose text contains `option`, an exact match before others."""
    _pick(page, widget(page, "stSelectbox", label), option)
    if wait:
        settle(page)


def chosen(page, label):
    return widget(page, "stSelectbox", label).get_by_role("combobox").input_value()


def add_choice(page, label, option):
    """Add an option to a multiselect."""
    _pick(page, widget(page, "stMultiSelect", label), option)
    page.keyboard.press("Escape")
    settle(page)


def _pick(page, box, option):
    box.get_by_role("combobox").click()
    box.get_by_role("combobox").fill(option)
    options = page.get_by_role("option", name=option)
    options.first.wait_for()
    exact = page.get_by_role("option", name=option, exact=True)
    (exact if exact.count() else options).first.click()


def type_into(page, label, text):
    field = page.get_by_label(label, exact=True).and_(page.locator("input"))
    field.fill(str(text))
    field.press("Enter")
    settle(page)


def press(page, text, *, wait=True):
    """Click the button, radio option, tab or expander that shows exactly this text."""
    controls = page.get_by_test_id("stMain").locator("button, label, summary, a, [role=tab]")
    controls.filter(has=page.get_by_text(text, exact=True)).filter(visible=True).first.click()
    if wait:
        settle(page)
