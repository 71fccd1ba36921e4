"""Choose a data set and a model, and see what the current study is made of."""

import streamlit as st

from pages.widgets.frame import begin
from pages.widgets.session import current_study, loading, spec_in_use
from pages.widgets.setup import overview as show
from pages.widgets.setup.cache import cache_panel
from pages.widgets.setup.form import form
from pages.widgets.setup.preview import first_look, preview

begin("Setup", "Choose the data, the task and the model that every other page works on.", shows_loading=True)
choices, current = st.columns([2, 3], gap="large")

with choices:
    st.subheader("Choose a study", anchor=False)
    wanted = form(spec := spec_in_use())

# Drawn before the study, so that it is there even when a full disk stops the study.
cache_panel()

with current:
    is_chosen = wanted == spec and loading() is None
    if wanted is not None and not wanted.scores and wanted != spec and loading() is None:
        preview(wanted)
    st.subheader("Current study", anchor=False)
    if not is_chosen:
        st.caption("The other pages still work on this one, until you press **Use this set-up**.")
    study = current_study()
    show.summary(study, is_chosen=is_chosen)
    if is_chosen or wanted is None:
        first_look(study)
    show.groups(study)
    show.splits(study)
    show.model(study)
    show.intake(study)
