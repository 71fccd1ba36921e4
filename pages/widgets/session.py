"""The study that this browser tab is looking at, and the one that is loading to replace it."""

import streamlit as st

from detox_core import live
from detox_core.errors import DetoxError
from detox_core.live import study_job
from detox_core.spec import Spec
from detox_core.study import Study
from pages.widgets.text import warnings
from pages.widgets.waiting import follow

_LOADING = "loading"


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


def load(spec: Spec) -> None:
    """Start loading `spec`. It becomes the current study once it has loaded, on whichever page."""
    current = chosen_spec()
    earlier, job = st.session_state.pop(_LOADING, (None, None))
    if job and earlier not in (spec, current):
        job.cancel()
    # A file may have been mended since this set-up last failed.
    if (job := study_job(spec)).state in ("failed", "cancelled") or job.cancelling:
        live.unload(spec)
    if spec != current:
        st.session_state[_LOADING] = (spec, study_job(spec))


def loading() -> Spec | None:
    return st.session_state.get(_LOADING, (None, None))[0]


def follow_loading() -> None:
    """Show how the loading of another set-up goes, if one was asked for."""
    if _LOADING not in st.session_state:
        return
    spec, job = st.session_state[_LOADING]
    with st.container(border=True):
        if follow(job, lambda: load(spec), patience=0.1):
            del st.session_state[_LOADING]
            choose(spec)
            st.rerun()
        if job.state == "running":
            st.caption("A new set-up is loading. The current study stays until it is ready.")
        else:
            st.button("Keep the current study", on_click=drop_failed_loading)


def drop_failed_loading() -> None:
    if _LOADING in st.session_state and st.session_state[_LOADING][1].state in ("failed", "cancelled"):
        del st.session_state[_LOADING]
