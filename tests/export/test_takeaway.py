from streamlit.testing.v1 import AppTest


def page():
    import streamlit as st

    from pages.widgets.takeaway import takeaway

    takeaway(st.session_state["result"], "try")


def test_a_file_is_made_on_request_and_dropped_when_the_result_changes(planted):
    app = AppTest.from_function(page, default_timeout=60)
    app.session_state["result"] = planted.debias("group-thresholds")
    runner = app.run().session_state["takeaway-try"][1]
    assert [button.disabled for button in app.button] == [False, True, False]
    assert runner.find("zip") is None

    app.button("prepare-try-zip").click().run()
    runner.find("zip").wait(60)
    assert runner.find("zip").result.startswith(b"PK")
    assert len(app.run().get("download_button")) == 1

    app.session_state["result"] = planted.debias("group-thresholds", strength=0.5)
    assert not app.run().get("download_button")
    assert runner.find("zip") is None
    assert not app.exception
