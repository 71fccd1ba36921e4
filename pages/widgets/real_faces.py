"""The offer of FairFace, beside the drawn demo."""

import streamlit as st

from detox_core.data.layouts import fairface_hub
from pages.widgets.session import load
from pages.widgets.text import plain


def offer_real_faces() -> None:
    """One click downloads and loads it. The current study stays until that has succeeded."""
    spec = fairface_hub.spec()
    facts = (
        f"{fairface_hub.ROWS:,} photographs under {fairface_hub.LICENCE}. Downloads {fairface_hub.SIZE_MB} "
        f"MB and a pretrained network, then audits a {spec.target} classifier by {' × '.join(spec.groups)}."
    )
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.button("Try real faces", icon=":material/download:", on_click=load, args=(spec,))
        st.caption(f"**{plain(fairface_hub.CREDIT)}.** {plain(facts)}")
