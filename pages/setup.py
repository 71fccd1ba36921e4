"""Choose a data set and a model, and see what the current study is made of."""

import streamlit as st

from pages.widgets.frame import begin
from pages.widgets.session import chosen_spec, current_study
from pages.widgets.setup import overview as show
from pages.widgets.setup.cache import cache_panel
from pages.widgets.setup.form import form

begin("Setup", "Choose the data, the task and the model that every other page works on.", shows_loading=True)
choices, current = st.columns([2, 3], gap="large")

with choices:
    st.subheader("Choose a study", anchor=False)
    form(chosen_spec())

# Drawn before the study, so that it is there even when a full disk stops the study.
cache_panel()

with current:
    st.subheader("Current study", anchor=False)
    study = current_study()
    show.summary(study)
    show.pictures(study)
    show.groups(study)
    show.splits(study)
    show.model(study)
    show.intake(study)
