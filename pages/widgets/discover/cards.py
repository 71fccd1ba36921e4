"""A finding as a card, and the way from it to a corrected model."""

from functools import partial

import streamlit as st

from detox_core import Finding, Goal, Study
from detox_core.present import discovery as told
from detox_core.present import readable
from pages.state.kinds import VIEW
from pages.widgets import address
from pages.widgets.comparing import current_comparison, usual_methods
from pages.widgets.figures import headlines, show_table
from pages.widgets.frame import errors_explained
from pages.widgets.session import amend
from pages.widgets.takeaway import takeaway
from pages.widgets.text import notes, plain, warnings
from pages.widgets.waiting import finished

_NEXT = {"audit": "Audit", "debias": "Debias", "compare": "Compare", "saliency": "Saliency"}
_AIM, _WANTED = "worst-group", "correct_for"


def card(study: Study, finding: Finding) -> None:
    key, kept = finding.key, finding.added_as
    with st.container(border=True):
        draw = partial(told.card_pictures, study, finding)
        with st.container():
            if study.dataset.pictures is not None and (
                html := finished(VIEW.of(study), ("card", key, finding.name), draw)
            ):
                st.html(html)
        st.markdown(plain(f"{told.what_goes_wrong(finding)} {told.goes_with(finding)}"))
        with st.container(horizontal=True, vertical_alignment="bottom"):
            name = st.text_input(
                "Name",
                told.title(finding),
                max_chars=80,
                width=420,
                help="Say what the pictures inside have in common.",
                key=f"name-{key}",
                persist_state="session",
            )
            in_use = study.spec.groups == (kept,) == (" ".join(name.split()),)
            # Never disabled: a name that is still being typed arrives together with the click.
            correct = st.button("Correct the model for this", type="primary", key=f"correct-{key}")
            clicked = st.button(
                "In use as the groups" if in_use else "Use as the groups",
                icon=":material/check:" if in_use else ":material/add:",
                help="Audit, Debias, Compare, Saliency and the report then set these rows against the rest.",
                key=f"use-{key}",
            )
        if correct:
            # With that aim, Compare opens on the same comparison.
            address.update({_WANTED: " ".join(name.split()), "goal": _AIM})
        if correct or clicked:
            with errors_explained():
                if not in_use:
                    amend(study, finding.as_groups(name))
                st.rerun()
        st.caption(plain(told.about(finding)))
        with st.expander("The counts"):
            show_table(told.errors_table(finding))


def next_steps(study: Study) -> None:
    """Once a finding is the groups. The page may end here, until there is a correction."""
    if not (used := [name for name in study.spec.added or () if name in study.spec.groups]):
        return
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(plain(f"The study's groups are now by “{' × '.join(used)}”. See:"), width="content")
            for page, title in _NEXT.items():
                st.page_link(f"pages/{page}.py", label=title, icon=":material/arrow_forward:")
        if (address.get(_WANTED),) != study.spec.groups:
            return
        comparison, whole = current_comparison(study, usual_methods(study), goal := Goal(aim=_AIM), now=True)
        best = comparison.recommended
        st.info(
            ("" if whole else "**So far:** ") + plain(comparison.verdict("test")), icon=":material/recommend:"
        )
        headlines(readable.change_headlines(change := best.change("test"), goal.criterion))
        notes([change.summary(goal.criterion)])
        warnings(study.warnings("test", change.before))
        takeaway(best.result or study, "discover")
