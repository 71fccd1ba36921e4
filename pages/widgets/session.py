"""The study that this browser tab is looking at, and the one that is loading to replace it."""

import dataclasses
from typing import NamedTuple

import streamlit as st

from detox_core.base import scheduler
from detox_core.base.errors import DetoxError
from detox_core.base.scheduler import Job
from detox_core.data.spec import Spec
from detox_core.methods.registry import Settings
from detox_core.models.correction import MAX_STRENGTH
from detox_core.study import Study
from pages.state import live
from pages.state.kinds import STUDY
from pages.state.live import study_job
from pages.state.thresholds import at_threshold
from pages.widgets.text import plain, warnings
from pages.widgets.waiting import follow, found, is_awaited, retry, this_tab

# Values for the Debias page's controls, which it takes up before it next draws them.
OPENING = "opening"
_LOADING, _LAUNCHED, _THRESHOLD = "loading", "launch_correction", "threshold"


class _Loading(NamedTuple):
    spec: Spec
    job: Job[Study]
    correction: tuple[Settings, float] | None


def chosen_spec() -> Spec:
    if "spec" not in st.session_state:
        threshold = st.query_params.get(_THRESHOLD)
        if "study" not in st.query_params:
            st.session_state[_LAUNCHED] = live.launch_correction()
        try:
            choose(live.recall(st.query_params.get("study")))
        except DetoxError as error:
            warnings([error.notice])
            choose(live.launch_spec())
        move_threshold(threshold)
    spec: Spec = st.session_state["spec"]
    _keep_in_address(spec)
    _keep_threshold_in_address()
    return spec


def choose(spec: Spec) -> None:
    st.session_state["spec"] = spec
    live.remember(spec)
    move_threshold(None)
    _keep_in_address(spec)


def _keep_in_address(spec: Spec) -> None:
    if spec == live.launch_spec() == Spec():
        st.query_params.pop("study", None)
    elif st.query_params.get("study") != spec.key:
        st.query_params["study"] = spec.key


def current_study() -> Study:
    """The page ends here, showing progress or the reason, until the study is loaded."""
    spec = chosen_spec()
    job = study_job(spec, this_tab())
    if not follow(job):
        if job.state == "failed":
            st.page_link("pages/setup.py", label="Change the set-up", icon=":material/tune:")
        st.stop()
    if (correction := st.session_state.pop(_LAUNCHED, None)) and spec == live.launch_spec():
        _open_debias_on(job.result, *correction)
    return _at_threshold(job.result)


def grouped_study() -> Study:
    """As `current_study`, and the page ends here too if there are no groups to compare."""
    if not (study := current_study()).spec.groups:
        st.info("This page compares groups, and the study has none yet.", icon=":material/group:")
        with st.container(horizontal=True):
            st.page_link("pages/discover.py", label="Discover groups", icon=":material/search:")
            st.page_link("pages/label.py", label="Label a few pictures", icon=":material/label:")
            st.page_link("pages/setup.py", label="Choose a column as the groups", icon=":material/tune:")
        st.stop()
    return study


def move_threshold(threshold: float | str | None) -> None:
    """For the chosen set-up. None gives it its own again."""
    st.session_state[_THRESHOLD] = threshold
    _keep_threshold_in_address()


def _keep_threshold_in_address() -> None:
    if (threshold := st.session_state.get(_THRESHOLD)) is None:
        st.query_params.pop(_THRESHOLD, None)
    elif st.query_params.get(_THRESHOLD) != str(threshold):
        st.query_params[_THRESHOLD] = str(threshold)


def _at_threshold(study: Study) -> Study:
    if (threshold := st.session_state.get(_THRESHOLD)) is None:
        return study
    try:
        return at_threshold(study, float(threshold))
    except (DetoxError, ValueError):
        warnings(
            [f"The address names a threshold of {threshold}, which this study cannot use, so it has its own."]
        )
        move_threshold(None)
        return study


def reload_if_changed(study: Study) -> None:
    """For a fragment, which reruns without `current_study` and so would miss an edit on disk."""
    job = study_job(st.session_state["spec"], this_tab())
    if job.state != "done" or job.result.dataset is not study.dataset:
        st.rerun()


def load(spec: Spec, correction: tuple[Settings, float] | None = None) -> None:
    """Start loading `spec`. Once loaded it becomes the current study, and Debias opens on `correction`."""
    st.session_state.pop(_LOADING, None)
    # A file may have been mended since this set-up last failed.
    if (job := found(STUDY, spec.key)) and job.state != "done":
        retry(STUDY, spec.key)
    job = study_job(spec, this_tab(), _LOADING)
    if spec.key != chosen_spec().key or correction:
        st.session_state[_LOADING] = _Loading(spec, job, correction)


def amend(study: Study, spec: Spec) -> None:
    """Load a changed `study.spec`, with the threshold and any model from Python that this tab has."""
    spec = dataclasses.replace(spec, threshold=study.spec.threshold, sensitivity=study.spec.sensitivity)
    load(dataclasses.replace(spec, model=spec.model or chosen_spec().model))


def loading() -> Spec | None:
    return st.session_state[_LOADING].spec if _LOADING in st.session_state else None


def follow_loading() -> None:
    """Show how the loading of another set-up goes, if one was asked for."""
    if _LOADING not in st.session_state:
        return
    spec, job, correction = st.session_state[_LOADING]
    with st.container():
        if follow(job, lambda: load(spec, correction), patience=0.1):
            del st.session_state[_LOADING]
            choose(spec)
            study_job(spec, this_tab())
            scheduler.vacate(this_tab(), _LOADING)
            if correction:
                _open_debias_on(job.result, *correction)
            st.rerun()
        if is_awaited(job):
            st.caption("A new set-up is loading. The current study stays until it is ready.")
        else:
            st.button("Keep the current study", on_click=drop_failed_loading)


def drop_failed_loading() -> None:
    job = st.session_state[_LOADING].job if _LOADING in st.session_state else None
    if job and job.state != "done" and not is_awaited(job):
        del st.session_state[_LOADING]


def _open_debias_on(study: Study, settings: Settings, strength: float) -> None:
    try:
        settled = study.settled(settings).but(criterion=settings.criterion)
        if strength > MAX_STRENGTH:
            raise DetoxError("Its controls do not offer that strength.")
    except DetoxError as error:
        st.toast(f"Debias cannot show the saved correction. {plain(error)}", duration="infinite")
        return
    values = settled.to_dict() | {"strength": strength}
    st.session_state[OPENING] = {name: value for name, value in values.items() if value is not None}
