"""Where in the network the attributes are encoded."""

import streamlit as st

from pages.widgets.controls import KEPT
from pages.widgets.frame import begin
from pages.widgets.representations.choosing import folder_choice, other_pictures, study_choice
from pages.widgets.representations.maps import show_maps
from pages.widgets.representations.probes import show_errors, show_probes, show_views
from pages.widgets.representations.running import probe_controls
from pages.widgets.session import current_study

PARTS = {"Probes": show_probes, "Is it the face?": show_views, "Errors": show_errors, "Maps": show_maps}

begin("Representations", "What each layer of a network knows about attributes such as age, gender and race.")
with st.sidebar:
    elsewhere = other_pictures()
study = None if elsewhere else current_study()
with st.sidebar:
    choice = folder_choice() if study is None else study_choice(study)

# Not tabs: those would all compute, seen or not.
part = st.segmented_control(
    "Show", list(PARTS), default="Probes", required=True, label_visibility="collapsed", key="part", **KEPT
)
if choice is None or not choice.columns or not choice.models:
    wanted = "a data path" if choice is None else "at least one attribute and one model"
    st.info(f"Give {wanted} in the sidebar.", icon=":material/arrow_back:")
    st.stop()
with st.sidebar:
    settings = probe_controls(choice, fits_probes=part != "Maps")
PARTS[part](choice, settings)
