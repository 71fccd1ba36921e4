from tests.browser.driver import main_text, metric_number, navigate, open_page, press, settle, type_into

ACCURACY = "Group-balanced accuracy"


def test_an_export_is_compared_on_a_click_and_code_is_refused(page, server, demo, tmp_path):
    export, ran = demo.debias("leace").save(tmp_path / "corrected"), tmp_path / "ran"
    (tmp_path / "own.py").write_text(f"open({str(ran)!r}, 'w').close()\n")
    expected = demo.diff(export)

    open_page(page, server, "compare?methods=threshold")
    press(page, "Another model")
    type_into(page, "The other model", export)
    assert "Who gains" not in main_text(page)
    press(page, "Compare the two")
    assert abs(metric_number(page, ACCURACY) - expected.after.mean_cell_accuracy.value) < 6e-4
    broken = page.locator(".dx-zoom > *").evaluate_all("all => all.map(tile => tile.title || tile.src)")
    assert len(broken) == 24 and broken[:6] == broken[12:18] and broken[6:12] != broken[18:]
    press(page, "Fixed")
    page.reload()
    settle(page)
    navigate(page, "Audit")
    page.go_back()
    settle(page)
    assert f"6 of {expected.change.fixed:,}," in main_text(page)

    page.get_by_text("Its own options").click()
    type_into(page, "Its architecture", f"{tmp_path / 'own.py'}:Net")
    press(page, "Compare the two")
    assert "holds code" in main_text(page) and not ran.exists()
