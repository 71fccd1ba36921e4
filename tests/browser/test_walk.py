import json
import re

import numpy as np
import pandas as pd
import psutil

from detox_core.evaluation.words.changes import brief
from detox_core.present.readable import method_name
from tests.browser.driver import (
    add_choice,
    await_frames,
    choose,
    chosen,
    drawn_text,
    hold,
    main_text,
    metric,
    move_slider,
    navigate,
    open_page,
    press,
    settle,
    slider,
    slider_text,
)

ACCURACY, GAP = "Group-balanced accuracy", "Error gap"
WATCH_FOR_A_LIST_OF_FILES = """new MutationObserver(() => {
  window.listedFiles ||= !!document.querySelector('[data-testid=stSidebarNav]');
}).observe(document, {childList: true, subtree: true})"""


def shown(page):
    return metric(page, ACCURACY), metric(page, GAP)


def expected(audit):
    mark, figures = "≈" * audit.estimated, audit.shown
    gap = figures.gap("equalized_odds").value
    return f"{mark}{figures.mean_cell_accuracy.value:.1%}", f"{mark}{100 * gap:.1f} points"


def after(study, method, split="tune", **options):
    return expected(study.debias(method, **options).change(split).after)


def maps(page):
    return (
        page.locator(".dx-live .dx-grid").first.locator("img").evaluate_all("all => all.map(one => one.src)")
    )


def live_text(page):
    return page.locator(".dx-live").inner_text()


def test_the_first_screen_follows_a_held_slider_and_rests_on_the_same_frame(page, server, demo):
    page.set_viewport_size({"width": 1280, "height": 720})
    open_page(page, server, "debias")
    await_frames(page, "strength")
    parts = page.locator(".dx-live :is(.dx-answer, .dx-bars, .dx-confusion, .dx-zoom img)").all()
    assert len(parts) == 12 and all(
        box["y"] + box["height"] <= 720 for box in (p.bounding_box() for p in parts)
    )
    assert page.locator(".dx-zoom img").first.bounding_box()["width"] >= 120
    full = maps(page)
    page.context.set_offline(True)
    hold(page, "Strength", 0.2)
    held, change = (live_text(page), maps(page)), demo.debias(strength=0.3).change("tune")
    page.context.set_offline(False)
    assert brief(change, "equalized_odds") in held[0] and held[1] != full and "strength" not in page.url
    assert f"{change.before.confusion(0)[0, 1]} → {change.after.confusion(0)[0, 1]}" in held[0]
    page.mouse.up()
    settle(page)
    assert "strength=0.3" in page.url and (live_text(page), maps(page)) == held
    assert shown(page) == after(demo, "p-clarc", strength=0.3)

    navigate(page, "Audit")
    await_frames(page, "threshold")
    hold(page, "Threshold", 0.1)
    threshold = float(slider_text(page, "Threshold"))
    assert threshold < 0.2 and shown(page) == expected(demo.at(threshold).audit()) != expected(demo.audit())
    page.mouse.up()
    settle(page)
    assert f"threshold={threshold}" in page.url and shown(page) == expected(demo.at(threshold).audit())


def test_setup_audit_and_debias_show_the_cores_figures(page, server, demo):
    open_page(page, server, "setup")
    navigate(page, "Audit")
    assert shown(page) == expected(demo.audit())
    worst = demo.audit().confusion(demo.audit().group_table()["code"][0])
    press(page, "Answers")
    page.locator(".st-key-confusion-1-1 button").click()
    settle(page)
    assert f"{worst[1, 1]} labelled “smiling” where the model says “smiling”" in main_text(page)
    assert page.locator(".dx-strip img").count() == 15
    add_choice(page, "Slice by", "age")
    assert shown(page) == expected(demo.audit(by=["necktie", "age"]))

    open_page(page, server, "debias")
    assert shown(page) == after(demo, "p-clarc") != expected(demo.audit("tune"))
    corrected = maps(page)
    assert len(corrected) == 8 and corrected[:4] != corrected[4:]
    move_slider(page, "Strength", -20)
    assert shown(page) == expected(demo.audit("tune"))
    assert maps(page)[:4] == corrected[:4] == maps(page)[4:]


def test_choices_survive_a_page_change_and_a_refresh(page, server, demo):
    open_page(page, server, "debias")
    choose(page, "Method", "(leace)")
    move_slider(page, "Strength", -7)
    move_slider(page, "Layer", -1)
    page.get_by_text("Use the test pictures").click()
    settle(page)
    wanted = after(demo, "leace", "test", strength=0.65, layer=demo.layers[-2])
    assert shown(page) == wanted and "Preview" not in main_text(page)

    navigate(page, "Audit")
    navigate(page, "Debias")
    assert (chosen(page, "Method"), slider_text(page, "Strength"), shown(page)) == (
        method_name("leace"),
        "0.65",
        wanted,
    )
    page.reload()
    settle(page)
    assert shown(page) == wanted


def test_two_tabs_each_match_their_solo_result(page, new_page, server, demo):
    tabs = {"dfr": page, "group-thresholds": new_page()}
    for method, tab in tabs.items():
        open_page(tab, server, "debias")
        choose(tab, "Method", f"({method})")
    for tab in tabs.values():
        move_slider(tab, "Strength", -10, wait=False)
    for method, tab in tabs.items():
        settle(tab)
        assert shown(tab) == after(demo, method, strength=0.5)
        assert slider(tab, "Layer").is_disabled()
    assert "A threshold cannot change a map" in main_text(tabs["group-thresholds"])


def test_a_hundred_moves_leave_flat_memory_and_the_current_result(page, server, demo):
    open_page(page, server, "debias")
    track = thumb = slider(page, "Strength").bounding_box()

    def click_about(times):
        # A click is sent at once, so most of these interrupt the rerun of the one before.
        for place in np.random.default_rng(times).uniform(0.1, 0.9, times):
            page.mouse.click(track["x"] + place * track["width"], thumb["y"] + thumb["height"] / 2)
        settle(page)
        return psutil.Process(server.pid).memory_info().rss

    warm = click_about(20)
    assert click_about(100) - warm < 100 << 20
    strength = float(slider_text(page, "Strength"))
    assert strength != 1 and shown(page) == after(demo, "p-clarc", strength=strength)


def test_a_first_deep_link_large_tables_markup_and_an_edit_on_disk(page, fresh_server, tmp_path):
    random, rows = np.random.default_rng(0), 12_000
    table = pd.DataFrame(
        {
            "label": random.choice(["a", "b", "c"], rows),
            "skin.tone[0]": random.choice(["=1+1", "<b>x</b>", "*a*", ":smile:"], rows),
            "site": [f"site {number}" for number in random.integers(0, 12, rows)],
        }
    )
    table.assign(said=table["label"]).to_csv(path := tmp_path / "labels.csv", index=False)
    spec = {"data": str(path), "target": "label", "groups": ["skin.tone[0]", "site"], "scores": "said"}
    page.add_init_script(WATCH_FOR_A_LIST_OF_FILES)
    open_page(page, fresh_server(DETOX_STUDY=json.dumps(spec)), "audit")
    assert not page.evaluate("window.listedFiles")
    assert page.get_by_test_id("stTopNavLink").filter(visible=True).count() >= 4
    assert metric(page, "Plain accuracy") == "100.0%"
    chart = drawn_text(page.get_by_test_id("stVegaLiteChart"), "skin.tone[0]")
    assert all(name in chart for name in ("skin.tone[0]", "<b>x</b>", "*a*", "=1+1"))
    press(page, "Answers")
    page.get_by_text("Every group's table").click()
    settle(page)
    assert all(name in main_text(page) for name in ("<b>x</b> · site 3", ":smile: · site 3"))

    table.assign(said=["a", *table["label"][1:].map({"a": "a", "b": "b", "c": "a"})]).to_csv(
        path, index=False
    )
    page.reload()
    settle(page)
    assert re.fullmatch(r"6\d\.\d%", metric(page, "Plain accuracy"))
