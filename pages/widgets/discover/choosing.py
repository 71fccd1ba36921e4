"""What the Discover page asks, and what it has added to the study."""

import streamlit as st

from detox_core.data import added_attributes as added
from detox_core.explain.discovery import PHRASES, WORDS_MODEL
from detox_core.spec import DEMO, Spec
from detox_core.study import Study
from pages.widgets import sticky
from pages.widgets.session import amend, load
from pages.widgets.text import plain

_NEXT = {"audit": "Audit", "debias": "Debias", "compare": "Compare", "saliency": "Saliency"}


def phrases_control(study: Study) -> tuple[str, ...]:
    if study.dataset.pictures is None:
        st.caption("This study has no pictures, so only its columns are tried.")
        return ()
    typed = sticky.text(
        st.text_area,
        "Phrases",
        ", ".join(PHRASES),
        height=160,
        help="Things that can be seen, with commas between them. Each is read as “a photo with …”.",
        key="words",
    )
    wanted = sticky.flag(st.toggle, "Try the phrases too", key="with_words")
    st.caption(plain(f"This downloads {WORDS_MODEL} (0.8 GB) once, and takes a few minutes without a GPU."))
    wanted = wanted and sticky.after_click("Try the phrases now", WORDS_MODEL)
    return tuple(filter(None, map(str.strip, typed.replace("\n", ",").split(",")))) if wanted else ()


def offer_hidden_necktie(study: Study) -> None:
    if study.spec.data != DEMO or "necktie" not in study.dataset.table:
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
    if used := [name for name in names if name in study.spec.groups]:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.markdown(plain(f"The study's groups are now by “{' × '.join(used)}”. Next:"), width="content")
            for page, title in _NEXT.items():
                st.page_link(f"pages/{page}.py", label=title, icon=":material/arrow_forward:")
    st.sidebar.subheader("Added attributes", anchor=False)
    for name in names:
        st.sidebar.button(
            plain(f"Remove “{name}”"),
            icon=":material/close:",
            on_click=amend,
            args=(study, added.without(study.spec, name)),
            key=f"remove-{name}",
        )
