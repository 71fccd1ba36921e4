"""The offer of FairFace, beside the drawn demo."""

import streamlit as st

from detox_core.present.drafting import fairface
from pages.widgets.session import load
from pages.widgets.text import plain


def offer_real_faces() -> None:
    """One click downloads and loads it. The current study stays until that has succeeded."""
    spec = fairface.spec()
    facts = (
        f"{fairface.ROWS:,} photographs under {fairface.LICENCE}. Downloads {fairface.SIZE_MB} "
        f"MB and a pretrained network, then tests it on {spec.target}, by {' × '.join(spec.groups)}."
    )
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.button("Try real faces", icon=":material/download:", on_click=load, args=(spec,))
        st.caption(f"**{plain(fairface.CREDIT)}.** {plain(facts)}")
