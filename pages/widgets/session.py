"""The study that this browser tab is looking at, and the one that is loading to replace it."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import streamlit as st

from detox_core import Choice, DetoxError, Settings, Spec, Study
from detox_core.base import scheduler
from detox_core.base.scheduler import Job
from detox_core.live import studies as live
from detox_core.live.studies import STUDY, at_threshold, study_job
from detox_core.methods import MAX_STRENGTH
from pages.widgets import address, sticky
from pages.widgets.controls import as_controls
from pages.widgets.partial import partial_audit
from pages.widgets.text import plain, warnings
from pages.widgets.waiting import follow, found, is_awaited, retry, this_tab

_STUDY, _SPECS = "study", "set-ups"
# A study's own choices whose names do not carry its mark.
_OWN = ("method", "layer", "methods", "result", "rows")
_LOADING, _LAUNCHED, _THRESHOLD = "loading", "launch_correction", "threshold"


class _Loading(NamedTuple):
    spec: Spec
    job: Job[Study]
    correction: tuple[Settings, float] | None


def chosen_spec() -> Spec:
    """The set-up that the view names."""
    key, is_new = address.get(_STUDY), _SPECS not in st.session_state
    # The cache may be unwritable, so a tab also remembers its own set-ups, for Back.
    known: dict[str, Spec] = st.session_state.setdefault(_SPECS, {})
    if key in known:
        return known[key]
    if key is None and any(sticky.is_of(name, Spec()) for name in address.names()):
        key = Spec().key  # A bookmark may name the demo only by the marks on its choices.
    if is_new and key is None and address.get("method") is None:
        st.session_state[_LAUNCHED] = live.launch_correction()
    try:
        spec = live.recall(key)
    except DetoxError as error:
        warnings([error.notice])
        spec = live.launch_spec()
    address.update(_naming(spec))
    return spec


def choose(spec: Spec) -> None:
    """Choices that were the earlier study's own go with it."""
    st.session_state.pop(_LAUNCHED, None)
    if (earlier := chosen_spec()).key != spec.key:
        address.update(
            {name: None for name in address.names() if name in _OWN or sticky.is_of(name, earlier)}
        )
    address.update(_naming(spec) | {_THRESHOLD: None})


def _naming(spec: Spec) -> dict[str, str | None]:
    if spec.key not in st.session_state[_SPECS]:
        live.remember(spec)
    st.session_state[_SPECS][spec.key] = spec
    return {_STUDY: spec.key}


def current_study() -> Study:
    """The page ends here, showing progress or the reason, until the study is loaded."""
    spec = chosen_spec()
    job = study_job(spec, this_tab())
    if not follow(job, meanwhile=partial_audit, answer=answer):
        if job.state == "failed":
            st.page_link("pages/setup.py", label="Change the set-up", icon=":material/tune:")
        st.stop()
    if correction := st.session_state.pop(_LAUNCHED, None):
        _open_debias_on(job.result, *correction)
    return _at_threshold(job.result)


def loaded_study() -> Study:
    """Once `current_study` has returned: the same, wherever the Threshold slider stands."""
    return study_job(chosen_spec(), this_tab()).result


def answer(choice: Choice) -> None:
    """It is the same study, so its correction and threshold stay."""
    address.update(_naming(chosen_spec().answered(choice)))


def spec_in_use() -> Spec:
    """The chosen set-up, with any threshold that this tab has moved to."""
    spec = chosen_spec()
    with contextlib.suppress(DetoxError, ValueError):  # `current_study` says what is wrong with it.
        if (moved := address.get(_THRESHOLD)) is not None:
            return dataclasses.replace(spec, threshold=float(moved), thresholds=None, sensitivity=None)
    return spec


def grouped_study(otherwise: Callable[[Study], None] = lambda study: None) -> Study:
    """As `current_study`. The page also ends here if there are no groups, with what it can do `otherwise`."""
    if not (study := current_study()).spec.groups:
        st.info("This page compares groups, and the study has none yet.", icon=":material/group:")
        with st.container(horizontal=True):
            st.page_link("pages/discover.py", label="Discover groups", icon=":material/search:")
            st.page_link("pages/label.py", label="Label a few pictures", icon=":material/label:")
            st.page_link("pages/setup.py", label="Choose a column as the groups", icon=":material/tune:")
        otherwise(study)
        st.stop()
    return study


def move_threshold(threshold: float | None) -> None:
    """For the chosen set-up. None gives it its own again."""
    address.update({_THRESHOLD: threshold})


def _at_threshold(study: Study) -> Study:
    if (threshold := address.get(_THRESHOLD)) is None:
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
    job = study_job(chosen_spec(), this_tab())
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
    point = {name: getattr(study.spec, name) for name in ("threshold", "thresholds", "sensitivity")}
    spec = dataclasses.replace(spec, **point)
    load(dataclasses.replace(spec, model=spec.model or chosen_spec().model))


def loading() -> Spec | None:
    return st.session_state[_LOADING].spec if _LOADING in st.session_state else None


def follow_loading() -> None:
    """Show how the loading of another set-up goes, if one was asked for."""
    if _LOADING not in st.session_state:
        return
    spec, job, correction = st.session_state[_LOADING]
    with st.container():
        if follow(
            job,
            lambda: load(spec, correction),
            patience=0.1,
            answer=lambda choice: load(spec.answered(choice), correction),
        ):
            choose(spec)
            study_job(spec, this_tab())
            scheduler.vacate(this_tab(), _LOADING)
            if correction:
                _open_debias_on(job.result, *correction)
            # Last, since a newer run can end this one at any Streamlit call, and must then find it.
            del st.session_state[_LOADING]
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
    address.update(as_controls(settled, strength))
