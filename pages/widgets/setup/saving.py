"""Saving the current study to a file, and reopening one."""

import streamlit as st

from detox_core.base.errors import DetoxError
from detox_core.methods import METHODS
from detox_core.methods.registry import Settings, all_options
from detox_core.storage import saved_study
from detox_core.study import Study
from pages.widgets.session import OPENING, load
from pages.widgets.text import plain


def save_button(study: Study) -> None:
    correction = _debias_settings(study)
    also = f", and the Debias settings ({correction[0].method})" if correction else ""
    st.download_button(
        "Save this study",
        lambda: saved_study.dumps(study, correction),
        "study.json",
        "application/json",
        help=f"A small file with the whole set-up{also}. It names the data and the model, and holds neither.",
        on_click="ignore",
        icon=":material/save:",
    )


def _debias_settings(study: Study) -> tuple[Settings, float] | None:
    """What the Debias page would show, if it has been used and its method suits this study."""
    names = ["method", "layer", "strength", *all_options()]
    state = {name: st.session_state[name] for name in names if name in st.session_state}
    state |= st.session_state.get(OPENING, {})
    if (method := METHODS.get(state.get("method", ""))) is None or study.obstacle(method):
        return None
    strength = round(state.pop("strength", 1.0), 2)
    if not method.has_layer or state.get("layer") not in study.layers:
        state["layer"] = None
    settings = Settings(**state)
    return study.settled(settings).but(criterion=settings.criterion), strength


def reopen() -> None:
    with st.expander("Reopen a saved study"), st.form("reopen", clear_on_submit=True, border=False):
        path = st.text_input("Saved study", placeholder="Type a path, or upload below").strip().strip("\"'")
        upload = st.file_uploader("Upload: Saved study", ["json"], label_visibility="collapsed")
        if not st.form_submit_button("Reopen"):
            return
        try:
            if not upload and not path:
                raise DetoxError("Give the path of a saved study, or upload one.")
            found = saved_study.loads(upload.getvalue()) if upload else saved_study.read(path)
        except DetoxError as error:
            st.error(plain(error), icon=":material/error:")
            return
    load(found.spec, (found.settings, found.strength) if found.settings else None)
