"""The Setup form's details, without a browser."""

import json
import threading

import numpy as np
import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from detox_core import saved
from detox_core.base.paths import APP_ROOT
from detox_core.data.layouts import fairface
from detox_core.errors import DetoxError
from detox_core.live import studies as live
from detox_core.methods.registry import Settings
from detox_core.spec import Spec
from pages.widgets.text import plain
from tests.release.test_addresses import live_sliders

KINDS = ["cat", "dog", "fox"]
WITH_FOX = "With 'fox', as classes that no row has"


@pytest.fixture
def table(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "label": random.choice(KINDS, 600),
            "age": random.integers(18, 80, 600),
            "site": random.choice(["north", "south", "west"], 600),
            "score": random.random(600),
            "prediction": random.choice(KINDS, 600),
        }
    )
    rows.to_csv(tmp_path / "labels.csv", index=False)
    return rows, str(tmp_path / "labels.csv")


def start(spec, page="setup"):
    app = AppTest.from_file(APP_ROOT / "app.py", default_timeout=60)
    live.remember(spec)
    app.query_params["study"] = spec.key
    live.study_job(spec).wait()
    return visit(app.run(), page)


def settle(app):
    """Run the page until no job is at work."""
    for _ in range(600):
        # AppTest may run a page without app.py, as a new server does with a deep link.
        if "routed" in app.session_state:
            del app.session_state["routed"]
        assert not app.run().exception, app.exception
        if not app.get("progress"):
            return app
    raise AssertionError("The page is still busy.")


def visit(app, page):
    return settle(app.switch_page(f"pages/{page}.py"))


def control(place, kind, label):
    return next(found for found in getattr(place, kind) if found.label == label)


def fill(app, kind, label, value, tab=None):
    control(app if tab is None else control(app, "tabs", tab), kind, label).set_value(value)
    settle(app)


def press(app, label):
    control(app, "button", label).click()
    return settle(app)


def spec_of(app):
    return live.recall(app.query_params.get("study"))


def study_of(app):
    return live.study_job(spec_of(app)).result


def scores(path, **more):
    return Spec(**{"data": path, "target": "label", "groups": ("age",), "scores": "score"} | more)


def test_bins_merges_and_filters_give_the_rows_that_pandas_does(table):
    rows, path = table
    app = start(scores(path))
    fill(app, "multiselect", "Merge", ["cat"], "label")
    fill(app, "text_input", "Call the rest", "other", "label")
    fill(app, "selectbox", "Positive class", "cat")
    fill(app, "text_input", "Bin edges", "forty", "age")
    assert "must be one or more numbers" in app.error[0].value
    fill(app, "text_input", "Bin edges", "40", "age")
    fill(app, "multiselect", "Other columns to change", ["site"])
    fill(app, "multiselect", "Keep only", ["north", "west"], "site")
    dataset = study_of(press(app, "Use this set-up")).dataset

    kept = rows[rows["site"] != "south"]
    assert list(dataset.labels == dataset.positive) == list(kept["label"] == "cat")
    assert list(dataset.attributes["age"] == "under 40") == list(kept["age"] < 40)
    assert len(dataset.intake.excluded) == len(rows) - len(kept)
    assert "These choices are in use." in [caption.value for caption in app.caption]


def test_a_sample_a_skew_and_unknown_groups_reach_the_study(table):
    app = start(scores(table[1], groups=("site",), positive="fox"))
    fill(app, "number_input", "Rows for a quick look", 400)
    fill(app, "toggle", "Plant a skew, for teaching", True)
    fill(app, "slider", "Rows that follow the skew", 0.8)
    fill(app, "toggle", "Count “(missing)” in the gaps", True)
    study = study_of(press(app, "Use this set-up"))
    assert (study.spec.sample, study.spec.skew, study.spec.include_missing) == (400, 0.8, True)
    assert len(study.dataset) < 400


def test_a_saved_study_reopens_with_its_debias_settings(table, tmp_path):
    spec = scores(table[1], positive="fox", bins={"age": (50,)})
    saved.write(spec, tmp_path / "study.json", (Settings(method="group-thresholds"), 0.5))
    app = start(scores(table[1]))
    control(app, "text_input", "Saved study").set_value(table[1])
    assert "not a saved study" in press(app, "Reopen").error[0].value

    control(app, "text_input", "Saved study").set_value(str(tmp_path / "study.json"))
    assert spec_of(press(app, "Reopen")) == spec
    visit(app, "debias")
    assert control(app, "selectbox", "Method").value == "group-thresholds"
    assert live_sliders(app)["strength"] == 0.5


def test_a_set_up_becomes_current_on_another_page(table, monkeypatch):
    app, go, load = start(scores(table[1], positive="fox")), threading.Event(), live._load
    monkeypatch.setattr(live, "_load", lambda spec: go.wait(60) and load(spec))
    fill(app, "multiselect", "Groups", ["site"])
    control(app, "button", "Use this set-up").click().run()
    app.switch_page("pages/audit.py").run()
    assert spec_of(app).groups == ("age",)
    go.set()
    assert spec_of(settle(app)).groups == ("site",)


def test_only_the_study_that_the_form_holds_is_offered_for_audit(table):
    table[0].query("label != 'fox'").to_csv(table[1], index=False)
    app = start(scores(table[1], groups=("site",)))
    assert app.get("page_link")
    fill(app, "selectbox", "Positive class", "cat")
    assert not app.get("page_link")
    assert press(app, "Use this set-up").get("page_link")


def test_a_failed_download_leaves_the_demo_running(monkeypatch):
    def refuse(path):
        raise DetoxError("No network")

    monkeypatch.setattr(fairface, "_download", refuse)
    demo = Spec(sample=40)
    app = press(start(demo), "Try real faces")
    assert (app.error[0].value, spec_of(app)) == ("No network", demo)
    assert not press(app, "Keep the current study").error


@pytest.mark.parametrize("column", ["score", "prediction"])
def test_three_classes_without_a_model_work_on_audit_and_debias(table, column):
    app = start(scores(table[1], scores=column, positive="fox" if column == "score" else None), "audit")
    assert "Error gap" in shown(app) and not app.error
    visit(app, "debias")
    if column == "score":
        assert app.metric and not app.error


def shown(app):
    return " ".join(node.proto.body for node in app.get("html"))


def test_a_question_is_a_step_with_buttons(table):
    rows, path = table
    right = (rows["label"] == "fox") * 0.8 + 0.1
    rows.assign(label=rows["label"] == "fox", score_old=rows.pop("score"), score_new=right).drop(
        columns="prediction"
    ).to_csv(path, index=False)
    app = start(Spec(data=path, target="label", groups="site"), "audit")
    assert "Error gap" not in shown(app) and not app.error
    next(button for button in app.button if "new" in button.label).click()
    assert "100.0%" in shown(settle(app)) and spec_of(app).scores == "score_new"


def test_slicing_by_codes_asks_and_then_keeps_the_slice(table):
    rows, path = table
    rows.assign(ward=np.arange(600) % 40 + 1).to_csv(path, index=False)
    app = start(scores(path, positive="fox"), "audit")
    fill(app, "multiselect", "Slice by", ["ward"])
    press(app, plain("Codes, each a group"))
    assert control(app, "multiselect", "Slice by").value == ["ward"] and "Error gap" in shown(app)


def test_tables_are_joined_on_setup(table, tmp_path):
    rows, path = table
    rows = rows.assign(image_id=[f"p{number}" for number in range(600)])
    rows.drop(columns="site").to_csv(path, index=False)
    people = rows[["image_id", "site"]].replace("west", "vestå").sample(frac=1, random_state=0)
    people.to_csv(tmp_path / "people.csv", index=False, encoding="cp1252")
    app = start(scores(path, positive="fox"))
    fill(app, "text_input", "Table to join", str(tmp_path / "people.csv"))
    next(button for button in app.button if button.key.startswith("choice")).click()
    fill(settle(app), "selectbox", "Positive class", "fox")
    fill(app, "multiselect", "Groups", ["site"])
    fill(app, "multiselect", "Column of scores", ["score"])
    joined = study_of(press(app, "Use this set-up")).dataset.attributes["site"]
    assert list(joined) == list(rows["site"].replace("west", "vestå"))


def test_setup_keeps_a_threshold_that_was_moved(table):
    app = start(scores(table[1], positive="fox"), "audit")
    app.query_params["threshold"] = "0.3"
    del app.session_state["view"]
    assert control(visit(app, "setup"), "number_input", "Threshold").value == 0.3
    fill(app, "multiselect", "Groups", ["site"])
    assert study_of(press(app, "Use this set-up")).audit().threshold == 0.3


def test_a_bookmark_of_the_demo_opens_it_on_a_server_with_other_data(table, monkeypatch):
    bookmark = start(Spec(), "label").query_params["study"]
    monkeypatch.setenv("DETOX_STUDY", json.dumps(scores(table[1], positive="fox").to_dict()))
    assert live.recall(bookmark) == Spec() != live.recall(None)


def test_options_can_be_copied_from_a_page():
    assert "\u2060" not in plain('--arch net.py:Net --merge "ill:-1=0"')
    assert all("\u2060" in plain(text) for text in ("a -- b", "a -> b", "a >= 1", ":smile:", "http://a"))


def test_the_operating_point_is_set_on_setup(table):
    app = start(scores(table[1], positive="fox"))
    fill(app, "number_input", "Threshold", 0.3)
    fill(app, "number_input", "Sensitivity", 0.9)
    assert plain("one of “Threshold”, “File of thresholds” and “Sensitivity”") in app.error[0].value
    fill(app, "number_input", "Sensitivity", None)
    assert study_of(press(app, "Use this set-up")).audit().threshold == 0.3


def own_table(tmp_path, **columns):
    pd.DataFrame(columns | {"sex": np.resize(["f", "f", "m", "m"], 600)}).to_csv(
        tmp_path / "t.csv", index=False
    )
    app = start(Spec())
    fill(app, "radio", "Data set", "own")
    fill(app, "text_input", "Label table, folder or zip", str(tmp_path / "t.csv"))
    return app


def test_another_target_takes_its_own_scores(tmp_path):
    edema, mass = np.random.default_rng(0).integers(2, size=(2, 600))
    noise = np.linspace(0.1, 0.3, 600)
    app = own_table(
        tmp_path, Edema=edema, Mass=mass, prob_Edema=edema / 2 + noise, prob_Mass=mass / 2 + noise
    )
    assert control(app, "multiselect", "Column of scores").value == ["prob_Edema"]
    fill(app, "selectbox", "Target", "Mass")
    assert control(app, "multiselect", "Column of scores").value == ["prob_Mass"]


def test_the_form_asks_which_scores_and_then_compares_every_class(tmp_path):
    label = np.resize([0, 1], 600)
    logits = np.random.default_rng(0).normal(size=(600, 3)) + 2 * np.eye(3)[label]
    columns = {f"logit_{name}": own for name, own in zip(KINDS, logits.T, strict=True)}
    app = press(own_table(tmp_path, label=np.array(KINDS)[label], **columns), plain(WITH_FOX))
    assert control(app, "multiselect", "Column of scores").value == list(columns)
    study = live.study_job(loaded(app)).result
    assert study.audit().classes == tuple(KINDS) and study.audit().every_class


def loaded(app):
    return live.recall(press(app, "Use this set-up").session_state["view"].view["study"][0])


@pytest.mark.parametrize(
    ("answer", "change"),
    [
        ({"scores": "low", "read_as": {"low": "negative"}}, ("selectbox", "Positive class", "cat")),
        ({"scores": "percent", "threshold": 50}, ("multiselect", "Column of scores", ["high"])),
        ({"scores": "high,low", "outputs": (1, 0)}, ("multiselect", "Column of scores", ["low", "high"])),
        ({"scores": "high", "unseen": "all"}, ("multiselect", "Column of scores", ["blunt"])),
    ],
)
def test_an_answer_goes_with_what_it_was_about(tmp_path, answer, change):
    label = np.resize([0, 1], 600)
    high = 0.1 + label / 2 + np.linspace(0, 0.3, 600)
    columns = {"high": high, "low": 1 - high, "percent": 100 * high, "blunt": high.round(1)}
    rows = pd.DataFrame(columns | {"label": np.array(KINDS)[label], "sex": np.resize(list("ffmm"), 600)})
    rows.assign(site=np.resize(list("abc"), 600)).to_csv(path := tmp_path / "t.csv", index=False)
    app = start(spec := Spec(data=path, target="label", positive="dog", groups="sex", **answer))
    (name,) = answer.keys() - {"scores"}
    fill(app, "multiselect", "Groups", ["site"])
    assert getattr(loaded(app), name) == getattr(spec, name)
    fill(app, *change)
    assert (
        getattr(now := loaded(app), name) is None and live.study_job(now).result.audit().accuracy.value == 1
    )
