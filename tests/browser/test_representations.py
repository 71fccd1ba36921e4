import html
import re

from tests.browser.driver import choose, drawn_text, main_text, open_page, press, settle, type_into, widget


def maps(page):
    return page.locator(".dx-maps img").evaluate_all("maps => maps.map(map => map.src)")


def test_words_tables_and_download_agree_and_other_pictures_outlast_a_reload(page, server):
    quick = "cap=16&embedding=PCA&probed_layers=block3&probed_layers=head&probed_backbones=demo"
    open_page(page, server, f"debias?{quick}")
    page.get_by_role("link", name="What each layer knows").click()
    page.wait_for_url("**/representations*")
    settle(page)
    assert "expression" in widget(page, "stMultiSelect", "Groups").inner_text()
    assert re.search(r"“necktie” goes from .*? just before the answer \(head\)", main_text(page))
    assert "“expression” can be read just before the answer (head)" in main_text(page)
    assert "block3" not in drawn_text(page.get_by_test_id("stDataFrame").first, "(head)")

    press(page, "Errors", wait=False)
    choose(page, "Layer to look into", "block3")
    said = re.search(r"The probe.*\(block3\)\.", main_text(page))[0]
    with page.expect_download() as download:
        press(page, "Download the probes", wait=False)
    assert said in html.unescape(download.value.path().read_text(encoding="utf-8"))

    press(page, "Maps")
    shown = maps(page)
    assert "partly explained by" in main_text(page) and shown[: len(shown) // 2] != shown[len(shown) // 2 :]
    choose(page, "Layer to map", "block3")
    shown = maps(page)
    assert "changes nothing after" in main_text(page) and shown[: len(shown) // 2] == shown[len(shown) // 2 :]

    page.get_by_text("Use other pictures").click()
    type_into(page, "Label table, folder or zip", "demo")
    shown = main_text(page)
    page.reload()
    settle(page)
    assert "“necktie”" in shown and "“expression”" not in shown and main_text(page) == shown
