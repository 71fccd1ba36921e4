"""The first page: a result, and where to go next."""

import streamlit as st

from detox_core import readable
from detox_core.gallery import telling_rows
from detox_core.markup import picture_strip
from detox_core.spec import DEMO
from pages.widgets.auditing import current_audit
from pages.widgets.figures import headlines
from pages.widgets.frame import begin
from pages.widgets.real_faces import offer_real_faces
from pages.widgets.session import current_study
from pages.widgets.text import plain, warnings

begin("Does this model treat groups alike?")
study = current_study()
task = f"The model predicts “{study.spec.target}”. Groups: {' × '.join(study.spec.groups)}."
st.caption(plain(f"{study.dataset.layout}. {task}"))
audit = current_audit(study, study.default_split, study.spec.groups)
warnings(study.warnings(study.default_split, audit))
st.info(plain(audit.summary()), icon=":material/lightbulb:")
headlines([*readable.accuracy_headlines(audit)[:2], readable.gap_headline(audit, "equalized_odds")])
rows = telling_rows(study, study.default_split, 10)
st.html(picture_strip(study, rows, study.predictions(rows)))
with st.container(horizontal=True):
    st.page_link("pages/audit.py", label="See every group", icon=":material/grid_on:")
    st.page_link("pages/debias.py", label="Remove the bias", icon=":material/tune:")
    st.page_link("pages/setup.py", label="Use your own data and model", icon=":material/folder_open:")
if study.spec.data == DEMO:
    offer_real_faces()
