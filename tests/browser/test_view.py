"""A tab keeps its view through Back, a reload, an early click and a change of study."""

import shutil

from detox_core import Study, saved
from detox_core.methods import METHODS
from detox_core.methods.registry import Settings
from detox_core.present.readable import method_name
from tests.browser import studies
from tests.browser.driver import (
    choose,
    chosen,
    go_back,
    main_text,
    move_slider,
    navigate,
    open_page,
    press,
    reload,
    settle,
    slider_text,
    type_into,
)
from tests.browser.studies import SMALL_DEMO, at

LEACE = (method_name("leace"), "0.50")
AFTER_THE_RESULT = "xpath=//button[.//*[.='Open in Debias']]/following::*[@data-testid='stCaptionContainer']"


def correction(page):
    return chosen(page, "Method"), slider_text(page, "Strength")


def figures(page):
    return page.get_by_test_id("stMetricValue").all_inner_texts()


def pictures(page):
    return page.locator(".dx-strip img").evaluate_all("images => images.map(image => image.src)")


def reopen(page, path):
    navigate(page, "Setup")
    press(page, "Reopen a saved study")
    page.get_by_label("Saved study", exact=True).and_(page.locator("input")).fill(str(path))
    press(page, "Reopen")


def test_back_and_forward_take_one_step_a_page(page, server):
    open_page(page, server, at("debias", SMALL_DEMO))
    entries = page.evaluate("history.length")
    choose(page, "Method", "(leace)")
    move_slider(page, "Strength", -10)
    shown = figures(page)
    assert correction(page) == LEACE
    navigate(page, "Saliency")
    assert correction(page) == LEACE
    choose(page, "Method", "(dfr)")
    assert page.evaluate("history.length") == entries + 1
    go_back(page)
    assert "/debias?" in page.url and (correction(page), figures(page)) == (LEACE, shown)
    page.go_forward()
    settle(page)
    assert "/saliency?" in page.url and correction(page) == (method_name("dfr"), "0.50")

    # A page with none of these controls still carries them through a reload.
    navigate(page, "Audit")
    reload(page)
    navigate(page, "Debias")
    assert correction(page) == (method_name("dfr"), "0.50")


def test_a_click_before_the_page_is_drawn_loses_nothing(page, server):
    page.add_init_script("""new MutationObserver((_, watch) => {
      const link = document.querySelector('[data-testid=stTopNavLink][href$=saliency]');
      if (!link) return;
      watch.disconnect();
      window.controlsAtClick = document.querySelectorAll('[data-testid=stSelectbox]').length;
      link.click();
    }).observe(document, {childList: true, subtree: true})""")
    open_page(page, server, at("debias?method=leace&strength=0.5", SMALL_DEMO))
    assert page.evaluate("window.controlsAtClick") == 0
    assert "/saliency?" in page.url and correction(page) == LEACE
    choose(page, "Method", "(dfr)", wait=False)
    navigate(page, "Debias")
    assert chosen(page, "Method") == method_name("dfr")


def test_a_reload_keeps_the_cell_of_an_audit_and_a_broken_address_gives_a_page(page, server):
    open_page(page, server, "audit?details=Answers")
    choose(page, "Group", "no necktie")
    page.locator(".st-key-confusion-0-0 button").click()
    settle(page)
    type_into(page, page.get_by_text("Page (1 to").inner_text(), 2)
    shown = pictures(page)
    reload(page)
    assert (chosen(page, "Group"), pictures(page)) == ("no necktie", shown) and shown

    address, _, query = page.url.partition("?")
    names = [pair.partition("=")[0] for pair in query.split("&") if not pair.startswith("details")]
    names += ["threshold", "strength", "layer", "method", "criterion", "by-3054", "pins", "study"]
    page.goto(f"{address}?details=Answers&" + "&".join(f"{name}=-9e99%00%ff" for name in names))
    settle(page)
    assert chosen(page, "Group") == "necktie" and pictures(page) != shown
    navigate(page, "Debias")
    assert correction(page) == (method_name("p-clarc"), "1.00")


def test_a_reopened_study_finds_its_own_table_and_keeps_its_correction(page, server, tmp_path):
    (own := tmp_path / "own").mkdir()
    study = Study(studies.scores(own))
    saved.write(study, own / "study.json", (Settings(method="reject-option"), 0.5))
    studies.scores(tmp_path, rows=90)
    open_page(page, server, "audit")
    reopen(page, shutil.copy(own / "study.json", tmp_path))
    assert figures(page)[0] == "400" and "differs" not in main_text(page)
    navigate(page, "Debias")
    shown = figures(page)
    reload(page)
    assert (correction(page), figures(page)) == ((method_name("reject-option"), "0.50"), shown)
    go_back(page)
    go_back(page)
    assert "/audit" in page.url and "by necktie" in main_text(page)


def test_each_study_compares_its_own_methods(page, server, tmp_path):
    open_page(page, server, at("compare?methods=", studies.scores(tmp_path)))
    assert "Choose at least one" in main_text(page) and "Run the comparison" not in main_text(page)
    page.get_by_text("Methods to try", exact=True).first.click()
    page.get_by_text(method_name("threshold")).click()
    settle(page)
    press(page, "Run the comparison")
    assert "1 correction tried" in main_text(page)
    saved.write(SMALL_DEMO, tmp_path / "demo.json")
    reopen(page, tmp_path / "demo.json")
    navigate(page, "Compare")
    assert all(METHODS[name].title in main_text(page) for name in ("p-clarc", "leace", "threshold"))


def test_every_method_opens_in_debias_with_the_same_figures(page, server):
    methods = "&".join(f"methods={name}" for name in METHODS)
    open_page(page, server, at(f"compare?{methods}&allow_groups=true", SMALL_DEMO))
    press(page, "Run the comparison")
    for name in METHODS:
        choose(page, "Result", method_name(name))
        told = page.locator(AFTER_THE_RESULT).first.inner_text().splitlines()[0]
        press(page, "Open in Debias")
        assert chosen(page, "Method") == method_name(name)
        assert told.endswith(".") and told in main_text(page), name
        go_back(page)
