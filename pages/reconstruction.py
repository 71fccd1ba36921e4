"""Does a generative model serve dark skin worse?"""

import streamlit as st

from detox_core.studies.reconstruction import PAPER, Experiment, show_answer, show_deviation, show_errors
from pages.widgets.frame import begin
from pages.widgets.research import PAGE, part_control, question, reconstruction
from pages.widgets.text import notes

PARTS = ("Error", "Uncertainty", "Confounds", "Pictures", "Training")

begin("Reconstruction")
question(*PAPER)
# Containers keep what follows in place while progress bars come and go.
with st.container():
    data = reconstruction.tone_data()
    with st.sidebar:
        settings = reconstruction.training_controls(data)
    runs = reconstruction.current_runs(data, settings)
if not runs.runs:
    st.stop()

analysis = runs.analysis
show_answer(PAGE, runs)
reconstruction.show_findings(analysis, whole=runs.complete)

part = part_control(PARTS, "vae_part")
with st.container():
    if part == "Error":
        show_errors(PAGE, analysis)
    elif part == "Uncertainty":
        show_deviation(PAGE, analysis, reconstruction.mix_control(analysis))
    elif part == "Confounds":
        reconstruction.show_confounds(analysis)
    elif part == "Pictures":
        reconstruction.show_gallery(runs)
    else:
        reconstruction.show_curves(runs.curves, runs.settings)
        notes(Experiment(data, runs.settings).notes)
reconstruction.offer(runs)
