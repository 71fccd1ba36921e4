"""A finding as a card, with the click that makes it the study's groups."""

import streamlit as st

from detox_core.errors import DetoxError
from detox_core.explain.discovery import Finding
from detox_core.explain.discovery.findings import INSIDE, OUTSIDE
from detox_core.present import discovery as told
from detox_core.study import Study
from pages.widgets.figures import show_table
from pages.widgets.session import amend
from pages.widgets.text import plain

_PICTURES = 4


def card(study: Study, finding: Finding) -> None:
    key, kept = finding.key, finding.added_as
    with st.container(border=True):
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
            clicked = st.button(
                "In use as the groups" if in_use else "Use as the groups",
                icon=":material/check:" if in_use else ":material/add:",
                type="secondary" if in_use else "primary",
                help="Audit, Debias, Compare, Saliency and the report then set these rows against the rest.",
                key=f"use-{key}",
            )
        if clicked and not in_use:
            _use(study, finding, name)
        st.markdown(plain(told.what_goes_wrong(finding)))
        st.caption(plain(told.about(finding)))
        if study.dataset.pictures is not None:
            titles = {INSIDE: "Typical inside", OUTSIDE: "Typical outside"}
            for column, side in zip(st.columns(2, gap="large"), titles, strict=True):
                column.markdown(f"**{titles[side]}**")
                column.container(key=f"typical-{titles[side]}-{key}").html(
                    told.strip(study, told.typical_rows(finding, side, _PICTURES))
                )
        with st.expander("The counts"):
            show_table(told.errors_table(finding))


def _use(study: Study, finding: Finding, name: str) -> None:
    try:
        amend(study, finding.as_groups(name))
    except DetoxError as error:
        st.error(plain(error), icon=":material/error:")
        return
    st.rerun()
