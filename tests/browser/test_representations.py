from tests.browser.driver import main_text, move_slider, open_page, press, settle, slider_text


def maps(page):
    return page.locator(".dx-maps img").evaluate_all("maps => maps.map(map => map.src)")


def test_debias_leads_to_probes_and_maps_before_and_after(page, server):
    open_page(page, server, "debias")
    page.get_by_role("link", name="What each layer knows").click()
    page.wait_for_url("**/representations*")
    settle(page)
    assert "can be read best at" in main_text(page) and "goes from" in main_text(page)

    press(page, "Maps")
    shown = maps(page)
    assert len(shown) >= 8 and shown[: len(shown) // 2] != shown[len(shown) // 2 :]
    move_slider(page, "Layer to map", -2)
    shown = maps(page)
    assert f"does not change {slider_text(page, 'Layer to map')}" in main_text(page)
    assert shown[: len(shown) // 2] == shown[len(shown) // 2 :]
