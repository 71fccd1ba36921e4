"""Does a generative model serve dark skin worse?"""

import streamlit as st

from detox_core.studies.reconstruction.analysis import analyse
from detox_core.studies.reconstruction.verdicts import what_was_trained
from pages.widgets.controls import KEPT
from pages.widgets.frame import begin
from pages.widgets.reconstruction import results
from pages.widgets.reconstruction.choosing import tone_data, training_controls
from pages.widgets.reconstruction.training import current_runs, show_curves
from pages.widgets.text import notes

PARTS = ("Error", "Uncertainty", "Confounds", "Pictures", "Training")

begin("Reconstruction", "Whether a generative model redraws dark skin worse than light skin, and why.")
# Containers keep what follows in place while progress bars come and go.
with st.container():
    data = tone_data()
    with st.sidebar:
        settings = training_controls(data)
    experiment, runs = current_runs(data, settings)
if not runs.runs:
    st.stop()

analysis = analyse(runs)
results.offer(runs)
notes([what_was_trained(runs)])
results.show_findings(analysis, whole=runs.complete)

part = st.segmented_control(
    "Show", PARTS, default="Error", required=True, label_visibility="collapsed", key="vae_part", **KEPT
)
if part == "Error":
    results.show_errors(analysis)
elif part == "Uncertainty":
    results.show_deviation(analysis)
elif part == "Confounds":
    results.show_confounds(analysis)
elif part == "Pictures":
    results.show_gallery(runs)
else:
    show_curves(runs.curves, settings)
    notes(experiment.notes)
