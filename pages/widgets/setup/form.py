"""The Setup form, and the loading that must succeed before it replaces the current study."""

from dataclasses import replace

import streamlit as st

from detox_core import Spec
from detox_core.present.drafting import answerer, fairface, without_stale_answers
from detox_core.spec import DEMO
from pages.widgets.frame import errors_explained
from pages.widgets.session import drop_failed_loading, follow_loading, load, loading
from pages.widgets.setup.data import choose_data
from pages.widgets.setup.fields import Fields
from pages.widgets.setup.model import choose_model
from pages.widgets.setup.saving import reopen
from pages.widgets.setup.shaping import choose_rows
from pages.widgets.setup.task import choose_details, choose_operating_point, choose_task

_WANTED = "setup-wanted"
_ROUND = "setup-round"


def form(current: Spec) -> Spec | None:
    """Returns the set-up that the fields hold, unless it is unfinished or faulty."""
    top, wanted = st.container(), None
    with errors_explained():
        wanted = _filled_in(_fields(current), current)
    # A failure is old news once the form has changed.
    if wanted != st.session_state.get(_WANTED, wanted):
        drop_failed_loading()
    st.session_state[_WANTED] = wanted
    bottom = st.container(key="in-view")
    if wanted is not None:
        with bottom:
            # Never disabled: text that is still being typed arrives together with the click.
            if st.button("Use this set-up", type="primary", width="stretch"):
                _start_loading(wanted, current)
            elif loading() is None:
                st.caption(
                    "These choices are in use." if wanted == current else "These choices are not in use yet."
                )
    reopen()
    # Progress shows near the button that started it.
    with top if loading() == fairface.spec() else bottom:
        follow_loading()
    return wanted if wanted is None or wanted == current or not _lacking(wanted) else None


def _fields(current: Spec) -> Fields:
    """The form starts afresh whenever the study changes, even to one that it has shown before."""
    key, number = st.session_state.get(_ROUND, (None, 0))
    number += key != current.key
    st.session_state[_ROUND] = (current.key, number)
    return Fields((str(number),))


def _filled_in(fields: Fields, current: Spec) -> Spec | None:
    if (draft := choose_data(fields, current)) is None:
        return None
    source, start = draft.source, draft.starting_from(current)
    fields = fields.under(source.path).under(draft.folder).under(repr(source.opened_with))
    spec = choose_task(fields, source, replace(start, images_folder=draft.folder))
    spec = without_stale_answers(source, choose_model(fields, source, spec), start)
    answers = fields.under(repr(answerer(source, spec)))
    spec = choose_rows(fields, choose_operating_point(fields, answers, spec))
    spec = choose_details(fields, answers, source, spec)
    # A study that is only spelt differently is not loaded a second time.
    if source.path == DEMO and spec == source.suggested:
        return Spec()
    if start is draft.suggested:
        return spec
    classes, usual = source.classes(str(start.target), start)
    spelt_out = replace(start, positive=start.positive or usual) if len(classes) == 2 else start
    return current if spec in (start, spelt_out) else spec


def _lacking(wanted: Spec) -> list[str]:
    needed = {
        "a target": wanted.target,
        "a model or a column of scores": wanted.model or wanted.scores,
    }
    return [] if wanted == Spec() else [name for name, choice in needed.items() if not choice]


def _start_loading(wanted: Spec, current: Spec) -> None:
    if (lacking := _lacking(wanted)) and wanted != current:
        st.error(f"Choose {' and '.join(lacking)} first.", icon=":material/error:")
        return
    load(current if wanted == current else wanted)
    if wanted == current:
        st.toast("This set-up is already in use.")
