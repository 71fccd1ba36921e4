"""What the Discover page asks, and what it has added to the study."""

import streamlit as st

from detox_core import Spec, Study
from detox_core.present import discovery as told
from pages.widgets import sticky
from pages.widgets.session import amend, load
from pages.widgets.text import plain


def phrases_control(study: Study) -> tuple[str, ...]:
    if study.dataset.pictures is None:
        st.caption("This study has no pictures, so only its columns are tried.")
        return ()
    typed = sticky.text(
        st.text_area,
        "Phrases",
        told.USUAL_PHRASES,
        height=160,
        help="Things that can be seen, with commas between them. Each is read as “a photo with …”.",
        key="words",
    )
    wanted = sticky.flag(st.toggle, "Try the phrases too", key="with_words")
    st.caption(plain(told.PHRASES_COST))
    wanted = wanted and sticky.after_click("Try the phrases now", told.PHRASES_COST)
    return tuple(filter(None, map(str.strip, typed.replace("\n", ",").split(",")))) if wanted else ()


def offer_hidden_necktie(study: Study) -> None:
    if study.spec.data != Spec().data or "necktie" not in study.dataset.table:
        return
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.button(
            "Hide the necktie column",
            icon=":material/visibility_off:",
            on_click=load,
            args=(Spec(hidden=("necktie",)),),
        )
        st.caption("The demo's table gives its shortcut away. See whether the pictures alone show it.")


def added_attributes(study: Study) -> None:
    if not (names := list(study.spec.added or ())):
        return
    st.sidebar.subheader("Added attributes", anchor=False)
    for name in names:
        st.sidebar.button(
            plain(f"Remove “{name}”"),
            icon=":material/close:",
            on_click=amend,
            args=(study, study.without(name)),
            key=f"remove-{name}",
        )
