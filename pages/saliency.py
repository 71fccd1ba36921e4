"""Where the model looks, before and after the correction."""

import streamlit as st

from detox_core.errors import is_limit
from detox_core.explain.saliency.explainers import EXPLAINERS, offered
from detox_core.present.markup.maps import THRESHOLD_NOTE
from detox_core.present.readable import SPLIT_NAMES
from detox_core.result import Result
from pages.widgets import sticky
from pages.widgets.controls import correction_controls, split_control
from pages.widgets.correction import current_trial
from pages.widgets.frame import begin
from pages.widgets.saliency_views import averages_view, pictures_view, region_view
from pages.widgets.session import grouped_study
from pages.widgets.text import notes, warnings

VIEWS = {"Pictures": pictures_view, "Averages": averages_view, "Region": region_view}

begin("Saliency", "Which parts of a picture the model uses, before and after the correction.")
study = grouped_study()
if study.predictor.inputs is None:
    st.info("Saliency maps need the model itself, and this study has only its scores. Give a model on Setup.")
    st.stop()
with st.sidebar:
    settings, strength = correction_controls(study)
    split = split_control()

kinds, obstacles = offered(study.predictor)
notes(obstacles)
first, second, third = st.columns([3, 2, 2], gap="medium")
view = sticky.one(first.radio, "Show", list(VIEWS), horizontal=True, key="maps")
kind = sticky.one(
    second.selectbox, "Kind of map", kinds, format_func=lambda k: EXPLAINERS[k].title, key="map"
)
opacity = sticky.number(third.slider, "Opacity", 0.0, 1.0, 0.85, step=0.05, key="opacity")

with st.container():
    trial = current_trial(study, settings, split)
    applied = f"After: {trial.method.title} at strength {strength:.2f}. Shown: {SPLIT_NAMES[split]}."
    notes([f"{EXPLAINERS[kind].description} {applied}"])
    warnings(note for note in study.dataset.intake.notes if is_limit(note))
    if not trial.correction.changes_network:
        st.info(THRESHOLD_NOTE)
VIEWS[view](Result(trial, strength), kind, split, opacity)
