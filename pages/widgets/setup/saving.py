"""Saving the current study to a file, and reopening one."""

import streamlit as st

from detox_core import DetoxError, Study, saved
from detox_core.present.readable import method_title
from pages.widgets.controls import chosen_correction
from pages.widgets.frame import errors_explained
from pages.widgets.session import load


def save_button(study: Study) -> None:
    correction = chosen_correction(study)
    also = f", and the Debias settings ({method_title(correction[0].method)})" if correction else ""
    st.download_button(
        "Save this study",
        lambda: saved.dumps(study, correction),
        "study.json",
        "application/json",
        help=f"A small file with the whole set-up{also}. It names the data and the model, and holds neither.",
        on_click="ignore",
        icon=":material/save:",
    )


def reopen() -> None:
    with st.expander("Reopen a saved study"), st.form("reopen", clear_on_submit=True, border=False):
        path = st.text_input("Saved study", placeholder="Type a path, or upload below").strip().strip("\"'")
        upload = st.file_uploader("Upload: Saved study", ["json"], label_visibility="collapsed")
        if not st.form_submit_button("Reopen"):
            return
        with errors_explained():
            if not upload and not path:
                raise DetoxError("Give the path of a saved study, or upload one.")
            found = saved.loads(upload.getvalue()) if upload else saved.read(path)
            load(found.spec, (found.settings, found.strength) if found.settings else None)
