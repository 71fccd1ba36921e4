"""The offer of FairFace, beside the drawn demo."""

import streamlit as st

from detox_core.data import fairface_hub
from detox_core.spec import DEMO
from pages.widgets.session import chosen_spec, load, loading
from pages.widgets.text import plain


def offer_real_faces() -> None:
    """One click downloads and loads it. The demo stays until that has succeeded."""
    if chosen_spec().data != DEMO:
        return
    spec = fairface_hub.spec()
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.button(
            "Try real faces",
            icon=":material/download:",
            on_click=load,
            args=(spec,),
            disabled=loading() == spec,
        )
        facts = (
            f"{fairface_hub.ROWS:,} photographs, a {fairface_hub.SIZE_MB} MB download, plus a pretrained "
            f"network. Task: predict {spec.target}, by {' × '.join(spec.groups)}. "
            f"{fairface_hub.CREDIT.rstrip('.')}. Licence: {fairface_hub.LICENCE}."
        )
        st.caption(f"**FairFace.** {plain(facts)}")
