"""A page shows one state, and says truly what it shows."""

import threading

import pytest
from streamlit.testing.v1 import AppTest

from detox_core import Spec
from detox_core.data.dataset import load_dataset
from detox_core.evaluation.trial import Trial
from detox_core.storage.label_sheets import Sheet
from tests.pages.test_setup_page import control, fill, press, settle, shown, start, study_of, visit

SMALL = Spec(sample=200)


def said(app: AppTest):
    return " ".join(node.value for node in (*app.caption, *app.info))


def test_pictures_behind_a_cell_are_captioned_with_that_slice():
    app = start(SMALL, "audit")
    fill(app, "multiselect", "Slice by", ["glasses", "skin tone", "gender presentation"])
    app.button_group(key="details").set_value("Answers")
    group = control(settle(app), "selectbox", "Group").options[0]
    strip = shown(app).partition("dx-strip")[2]
    assert group.count(" · ") == 2 and group in strip and "necktie" not in strip


def test_a_cancelled_preview_promises_no_exact_result(monkeypatch):
    app, go, logits_of = start(SMALL, "debias"), threading.Event(), Trial.logits_of

    def held_up(trial, rows, strength):
        assert strength != 0.35 or go.wait(60)
        return logits_of(trial, rows, strength)

    monkeypatch.setattr(Trial, "logits_of", held_up)
    app.query_params.update(layer="block3", strength="0.35")
    del app.session_state["view"]
    while "The exact result follows" not in said(app):
        assert not app.run().exception
    control(app, "button", "Cancel").click().run()
    go.set()
    assert "Cancelled" in said(app) and "Preview" in said(app) and "result follows" not in said(app)


@pytest.mark.slow
def test_given_labels_become_the_groups_at_the_same_threshold():
    sheet = Sheet(samples := load_dataset(SMALL), "scarf")
    sheet.offer(["yes", "no"])
    Sheet(samples, "hat").offer(["yes", "no"])
    for row in range(40):
        sheet.put(row, "yes" if row % 2 else "no")
    app = start(SMALL, "audit")
    app.query_params.update(threshold="0.3", attribute="scarf")
    del app.session_state["view"]
    study = study_of(press(visit(app, "label"), "Use as the study's groups"))
    assert (study.spec.groups, study.spec.threshold, len(study.dataset)) == (("scarf",), 0.3, len(samples))
