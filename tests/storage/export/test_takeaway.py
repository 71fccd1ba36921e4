from streamlit.testing.v1 import AppTest

from detox_core.base import scheduler
from pages.state.kinds import DOWNLOAD


def page():
    import streamlit as st

    from pages.widgets.takeaway import takeaway

    takeaway(st.session_state["result"], "try")


def test_a_file_is_made_on_request_and_dropped_when_the_result_changes(planted):
    app = AppTest.from_function(page, default_timeout=60)
    app.session_state["result"] = result = planted.debias("group-thresholds")
    wanted = (DOWNLOAD.of(planted), (result.trial.settings, 1.0, "zip"))
    app.run()
    assert [button.disabled for button in app.button] == [False, True, True, False]
    assert scheduler.find(*wanted) is None

    app.button("prepare-try-zip").click().run()
    scheduler.find(*wanted).wait(60)
    assert scheduler.find(*wanted).result.startswith(b"PK")
    assert len(app.run().get("download_button")) == 1

    app.session_state["result"] = planted.debias("group-thresholds", strength=0.5)
    assert not app.run().get("download_button")
    assert scheduler.find(*wanted) is None
    assert not app.exception
