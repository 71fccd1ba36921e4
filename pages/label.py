"""Sort a few pictures into groups by hand, and let Detox guess the rest."""

import streamlit as st

from detox_core.evaluation.labelling import Queues
from pages.state.kinds import VIEW
from pages.widgets.frame import begin
from pages.widgets.labelling.grid import grid
from pages.widgets.labelling.sheets import chosen_sheet, standing, takeaway
from pages.widgets.session import current_study
from pages.widgets.text import warnings
from pages.widgets.waiting import required

begin("Label", "Sort about a hundred pictures into groups, and Detox guesses the rest to correct the model.")
study = current_study()
sheet = chosen_sheet(study.dataset)
queues = required(VIEW.of(study), "labelling", lambda: Queues(study))
labels = sheet.read()
with st.sidebar:
    takeaway(study, sheet, labels, queues)
with st.container():
    warnings(labels.notes)
standing(labels, queues)
grid(sheet, labels, queues)
