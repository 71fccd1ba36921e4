"""Where in the network the attributes are encoded."""

import streamlit as st

from detox_core.studies.probes import PAPER
from pages.widgets.frame import begin
from pages.widgets.research import ask, part_control, question
from pages.widgets.research import representations as parts
from pages.widgets.session import current_study

PARTS = {
    "Probes": parts.show_probes,
    "Is it the face?": parts.show_views,
    "Errors": parts.show_errors,
    "Maps": parts.show_maps,
}

begin("Representations")
question(*PAPER)
part = part_control(list(PARTS), "part")
with st.sidebar:
    elsewhere = parts.other_pictures()
with st.container():
    if elsewhere:
        choice = parts.folder_choice()
    else:
        study = current_study()
        with st.sidebar:
            choice = parts.study_choice(study)
if not (choice.columns and choice.models):
    ask("Choose at least one column under “Groups”, and open one model, in the sidebar.")
with st.sidebar:
    settings = parts.probe_controls(choice, fits_probes=part != "Maps")
PARTS[part](choice, settings)
