"""Where in the network the attributes are encoded."""

import streamlit as st

from detox_core.studies.probes import PAPER
from pages.widgets.frame import begin
from pages.widgets.representations.choosing import folder_choice, other_pictures, probe_controls, study_choice
from pages.widgets.representations.parts import show_errors, show_maps, show_probes, show_views
from pages.widgets.research import ask, part_control, question
from pages.widgets.session import current_study

PARTS = {"Probes": show_probes, "Is it the face?": show_views, "Errors": show_errors, "Maps": show_maps}

begin("Representations")
question(*PAPER)
part = part_control(list(PARTS), "part")
with st.sidebar:
    elsewhere = other_pictures()
with st.container():
    if elsewhere:
        choice = folder_choice()
    else:
        study = current_study()
        with st.sidebar:
            choice = study_choice(study)
if not (choice.columns and choice.models):
    ask("Choose at least one column under “Groups”, and open one model, in the sidebar.")
with st.sidebar:
    settings = probe_controls(choice, fits_probes=part != "Maps")
PARTS[part](choice, settings)
