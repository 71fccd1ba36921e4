"""The study that this browser tab is looking at."""

import streamlit as st

from detox_core import live
from detox_core.errors import DetoxError
from detox_core.live import study_job
from detox_core.spec import Spec
from detox_core.study import Study
from pages.widgets.text import warnings
from pages.widgets.waiting import follow

__all__ = ["choose", "chosen_spec", "current_study", "study_job"]


def chosen_spec() -> Spec:
    if "spec" not in st.session_state:
        try:
            choose(live.recall(st.query_params.get("study")))
        except DetoxError as error:
            warnings([str(error)])
            choose(live.launch_spec())
    spec: Spec = st.session_state["spec"]
    _keep_in_address(spec)
    return spec


def choose(spec: Spec) -> None:
    st.session_state["spec"] = spec
    live.remember(spec)
    _keep_in_address(spec)


def _keep_in_address(spec: Spec) -> None:
    if spec == live.launch_spec() == Spec():
        st.query_params.pop("study", None)
    elif st.query_params.get("study") != spec.key:
        st.query_params["study"] = spec.key


def current_study() -> Study:
    """The page ends here, showing progress or the reason, until the study is loaded."""
    spec = chosen_spec()
    job = study_job(spec)
    if not follow(job, lambda: live.unload(spec)):
        if job.state == "failed":
            st.page_link("pages/setup.py", label="Change the set-up", icon=":material/tune:")
        st.stop()
    return job.result
