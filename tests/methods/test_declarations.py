"""A method's declaration is all that its control, its flag, its saved form and the manual need."""

import sys

import pytest
from streamlit.testing.v1 import AppTest

from detox_core import DetoxError, Settings, saved
from detox_core.base.paths import APP_ROOT
from detox_core.comparison.plan import DEFAULT_METHODS
from detox_core.live import studies as live
from detox_core.methods import METHODS, families
from tests import methods_table
from tests.release.support import detox, detox_json

ONE_FILE = """
from detox_core.correction import Correction, Thresholds
from detox_core.methods import Method, Option

BAR = Option(name="bar_height", default=0.0, title="Height of the bar", help="In logits.", bounds=(0, 99))
RAISED = Method(
    name="raised-bar", title="Raise the bar", kind="rule", description="-", source="-", departures="-",
    options=(BAR,),
    fit=lambda problem, layer, settings: Correction(thresholds=Thresholds(settings.bar_height)),
)
"""


@pytest.fixture
def added(tmp_path, monkeypatch):
    (tmp_path / "raised.py").write_text(ONE_FILE)
    monkeypatch.setattr(families, "__path__", [*families.__path__, str(tmp_path)])
    families.load()
    yield
    del METHODS["raised-bar"], sys.modules[f"{families.__name__}.raised"]


def test_a_new_option_is_a_flag_and_is_saved(added, tmp_path):
    assert "--bar-height" in detox("debias --help")
    assert detox_json("debias --method raised-bar")["broken"] == 0
    detox(f"save --method raised-bar --bar-height 90 --out {tmp_path / 'study.json'}")
    found = detox_json(f"debias --study {tmp_path / 'study.json'}")
    assert found["bar_height"] == 90 and sum(group["tp"] for group in found["after"]["groups"]) == 0
    assert saved.read(tmp_path / "study.json").settings.bar_height == 90
    detox("debias --method raised-bar --bar-height 100", status=2)


def test_a_new_option_is_a_control(added):
    live.study_job(live.launch_spec()).wait()
    app = AppTest.from_file(APP_ROOT / "app.py", default_timeout=60).run().switch_page("pages/debias.py")
    assert not app.run().number_input
    app.selectbox(key="method").set_value("raised-bar").run()

    def fixed_and_broken():
        while not (shown := [figure.value for figure in app.run().metric if "broken" in figure.label]):
            assert not app.exception and not app.error
        return shown[0]

    assert fixed_and_broken() == "0.0 / 0.0"
    assert app.number_input(key="bar_height").set_value(90.0).label == "Height of the bar"
    assert fixed_and_broken() != "0.0 / 0.0"


def test_without_that_file_there_is_no_such_option(demo):
    assert "--bar-height" not in detox("debias --help")
    with pytest.raises(DetoxError, match="bar_height"):
        demo.debias(bar_height=1.0)


@pytest.mark.parametrize("options", [{"cav": "lasso"}, {"within_class": "no"}, {"criterion": 3}])
def test_a_value_that_an_option_lacks_is_refused(options):
    with pytest.raises(DetoxError, match=next(iter(options))):
        Settings(**options)


def test_settings_are_equal_whether_or_not_a_default_is_spelt_out():
    assert Settings(cav="signal", refit=True) == Settings(refit=True) != Settings()


def test_the_manual_lists_what_the_methods_declare():
    listed = methods_table.BETWEEN.search(methods_table.PAGE.read_text(encoding="utf-8"))[0]
    assert listed == methods_table.tables(), "Run `python -m tests.methods_table`."


def test_a_comparison_keeps_its_order_which_breaks_ties():
    assert DEFAULT_METHODS[:7] == (
        "p-clarc",
        "erase-retrain",
        "leace",
        "random-direction",
        "threshold",
        "group-thresholds",
        "reject-option",
    )


def test_defaults_that_are_spelt_out_ask_for_no_correction(tmp_path):
    detox(f"save --strength 1 --no-refit --out {tmp_path / 'study.json'}")
    assert saved.read(tmp_path / "study.json").settings is None
    detox(f"save --strength 0.5 --out {tmp_path / 'study.json'}", status=2)
