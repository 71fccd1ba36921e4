from tests.browser.driver import chosen, main_text, metric, navigate, open_page, press, settle


def test_the_hidden_necktie_is_found_named_audited_and_kept_in_the_address(page, server):
    open_page(page, server, "discover")
    assert "“with necktie”" in main_text(page)
    press(page, "Hide the necktie column")
    assert "“look-alikes 1”" in main_text(page)
    navigate(page, "Audit")
    assert "the study has none yet" in main_text(page)
    navigate(page, "Debias")
    assert "(afr)" in chosen(page, "Method") and "nobody can tell" in main_text(page)
    assert page.get_by_test_id("stMetric").count() and "gap" not in main_text(page).lower()
    press(page, "Discover groups")

    name = page.get_by_label("Name", exact=True).and_(page.locator("input")).first
    name.fill("glasses")
    press(page, "Use as the groups")
    assert "empty or taken" in main_text(page)
    name.fill("necktie")
    press(page, "Use as the groups")
    assert "In use as the groups" in main_text(page)

    press(page, "Audit")
    page.reload()
    settle(page)
    assert "by necktie" in main_text(page) and "is model-labelled" in main_text(page)


def test_one_click_leads_from_a_finding_to_a_corrected_model(page, server):
    open_page(page, server, "discover")
    press(page, "Hide the necktie column")
    assert page.locator(".dx-many img").count() >= 40
    press(page, "Correct the model for this")
    page.reload()
    settle(page)
    assert "Recommended" in main_text(page) and "is model-labelled" in main_text(page)
    recommended = metric(page, "Worst-served group")
    press(page, "Prepare the model")
    press(page, "Compare")
    assert "Run the comparison" not in main_text(page)
    page.get_by_text("Use the test pictures").click()
    settle(page)
    assert metric(page, "Worst-served group") == recommended
