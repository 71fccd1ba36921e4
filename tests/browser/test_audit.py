"""Every control of the Audit page."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from detox_core.spec import Spec
from tests.browser.driver import (
    add_choice,
    choose,
    drawn_text,
    main_text,
    metric,
    move_slider,
    navigate,
    open_page,
    press,
    settle,
    slider_text,
)
from tests.browser.studies import at
from tests.cli.test_adjusting import clinic


def test_the_threshold_holds_across_pages_and_a_reload(page, server, demo):
    open_page(page, server, "audit")
    move_slider(page, "Threshold", -30)
    moved = demo.at(0.2)
    expected = f"{moved.audit().accuracy.value:.1%}"
    assert metric(page, "Plain accuracy") == expected != f"{demo.audit().accuracy.value:.1%}"
    navigate(page, "Debias")
    page.reload()
    settle(page)
    assert "for scores above 0.2." in main_text(page)
    corrected = moved.debias().change("tune").after.mean_cell_accuracy
    assert metric(page, "Group-balanced accuracy") == f"{corrected.value:.1%}"
    navigate(page, "Audit")
    assert (slider_text(page, "Threshold"), metric(page, "Plain accuracy")) == ("0.2", expected)
    page.get_by_role("button", name="Reset the threshold").click()
    settle(page)
    assert slider_text(page, "Threshold") == "0.5" and "threshold" not in page.url
    open_page(page, server, "audit?threshold=7")
    assert "which this study cannot use" in main_text(page)


def test_the_details_of_the_demo(page, server):
    open_page(page, server, "audit")
    press(page, "Intersections")
    choose(page, "Split further by", "age")
    choose(page, "Look inside", "necktie")
    page.reload()
    settle(page)
    assert "Inside “necktie”" in main_text(page) and "go with necktie" in main_text(page)
    press(page, "Scores")
    add_choice(page, "Groups to draw", "necktie")
    assert page.get_by_test_id("stVegaLiteChart").count() == 3
    press(page, "All figures")
    assert "as a ratio" in main_text(page)


def test_a_click_on_a_ranked_column_slices_by_it_and_a_gap_can_be_adjusted(page, server, tmp_path):
    clinic(0, idle=2).to_csv(tmp_path / "t.csv", index=False)
    open_page(page, server, at("audit", Spec(data=tmp_path / "t.csv", target="y", groups="age")))
    assert "Part of the gap goes with “site”" in main_text(page)
    press(page, "Same mix")
    assert drawn_text(page.get_by_test_id("stVegaLiteChart"), "At the same mix")
    press(page, "What hurts it")
    page.locator(".mark-rect.role-mark path").first.click(position={"x": 5, "y": 3})
    page.wait_for_url("**=site**")
    settle(page)
    assert "in “b”, against" in page.locator(".dx-answer").inner_text()


# Tables are drawn on a canvas, so this notes each piece of text, and whether it passes its cell's edge.
WATCH_THE_CANVAS = """
window.drawn = {};
const canvas = CanvasRenderingContext2D.prototype, {rect, fillText} = canvas;
canvas.rect = function (x, y, width, height) { this.edge = x + width; rect.call(this, x, y, width, height) };
canvas.fillText = function (text, x, y) {
  window.drawn[text] = x + this.measureText(text).width <= this.edge;
  fillText.call(this, text, x, y);
};
"""
CUT_OFF = """charts => charts.flatMap(chart => [...chart.querySelectorAll('text')].filter(text =>
  text.textContent.endsWith('…')
  || text.getBoundingClientRect().right > chart.getBoundingClientRect().right + 1
).map(text => text.textContent))"""


def test_names_stay_whole_when_attributes_are_added(page, server):
    page.add_init_script(WATCH_THE_CANVAS)
    open_page(page, server, "audit")
    page.wait_for_function("'no necktie' in window.drawn")
    assert [fits for text, fits in page.evaluate("window.drawn").items() if "worst served" in text] == [True]
    for attribute in ("glasses", "skin tone", "age"):
        add_choice(page, "Slice by", attribute)
    names = {text: fits for text, fits in page.evaluate("window.drawn").items() if text.count(" · ") == 3}
    assert names and all(names.values())
    assert not page.get_by_test_id("stVegaLiteChart").evaluate_all(CUT_OFF)
    press(page, "Scores")
    page.locator(".role-legend").first.wait_for()
    assert not page.get_by_test_id("stVegaLiteChart").evaluate_all(CUT_OFF)


def test_many_classes_and_many_labels(page, server, tmp_path):
    random, names = np.random.default_rng(0), np.array([f"kind{letter}" for letter in "abcdefghijklmno"])
    labels, group = random.integers(15, size=900), random.choice(["x", "y", "z"], 900)
    logits = np.eye(15)[labels] * np.where((labels == 4) & (group == "y"), -1, 4)[:, None] + random.normal(
        size=(900, 15)
    )
    table = pd.DataFrame(softmax(logits, axis=1), columns=np.char.add("prob_", names))
    table.assign(label=names[labels], group=group).to_csv(tmp_path / "classes.csv", index=False)
    spec = {"data": str(tmp_path / "classes.csv"), "target": "label", "groups": ["group"]}
    open_page(page, server, at("audit", Spec(**spec)))
    assert "Of the pictures labelled “kinde”" in main_text(page)
    press(page, "Classes")
    assert drawn_text(page.get_by_test_id("stVegaLiteChart"), "kinde")
    press(page, "Scores")
    choose(page, "Class", "kindb")
    assert drawn_text(page.get_by_test_id("stVegaLiteChart").last, "not kindb")

    present = random.random((900, 2)) < 0.4
    scores = expit(3 * present - 1.5 + random.normal(size=(900, 2)) - np.outer(group == "y", [0, 2]))
    table = pd.DataFrame(np.c_[present, scores], columns=["Edema", "Mass", "prob_Edema", "prob_Mass"])
    table.assign(group=group).to_csv(tmp_path / "labels.csv", index=False)
    spec |= {"data": str(tmp_path / "labels.csv"), "target": "Edema,Mass"}
    open_page(page, server, at("audit", Spec(**spec)))
    assert "differ in 1 of 2 labels: “Mass”" in main_text(page)
    press(page, "Work on this label")
    assert "is more than chance explains" in page.locator(".dx-answer").inner_text()
