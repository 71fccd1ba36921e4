"""The size of the cache, and clearing it."""

import streamlit as st

from detox_core.present.drafting import Space
from pages.widgets.frame import errors_explained
from pages.widgets.text import notes, plain


@st.fragment
def cache_panel() -> None:
    panel = st.expander("Disk space", key="cache_panel", on_change="rerun", icon=":material/hard_drive:")
    if not panel.open:
        return
    with panel, errors_explained():
        figures, space = st.container(), Space()
        if st.button("Clear the cache", help="Studies then take longer to open. No result changes."):
            st.success(plain(space.clear()))
        with figures:
            notes(space.usage().lines())
