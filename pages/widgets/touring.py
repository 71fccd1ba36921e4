"""Moving through the guided tour."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from detox_core.live.tour import GLOSSARY, STEPS
from pages.widgets import address, sticky


def step_control() -> tuple[int, DeltaGenerator]:
    """The current step, counted from 0, and the place beside its buttons."""
    with (bar := st.container(horizontal=True, vertical_alignment="center")):
        chosen = sticky.one(st.segmented_control, "Step", STEPS, key="step", label_visibility="collapsed")
        number = STEPS.index(chosen)
        for label, goal in (("Back", number - 1), ("Next", number + 1)):
            st.button(
                label,
                type="primary" if goal > number else "secondary",
                disabled=not 0 <= goal < len(STEPS),
                on_click=address.update,
                args=({"step": STEPS[goal % len(STEPS)]},),
            )
        with st.popover("Glossary", icon=":material/menu_book:"):
            st.markdown("\n\n".join(f"**{word}.** {meaning}" for word, meaning in GLOSSARY.items()))
    return number, bar


def ways_on() -> None:
    with st.container(horizontal=True):
        st.page_link("pages/audit.py", label="See every group", icon=":material/grid_on:")
        st.page_link("pages/discover.py", label="Find groups nobody labelled", icon=":material/search:")
        st.page_link("pages/compare.py", label="Find the best correction", icon=":material/recommend:")
        st.page_link("pages/setup.py", label="Use your own data and model", icon=":material/folder_open:")
