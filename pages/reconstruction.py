"""Does a generative model serve dark skin worse?"""

import streamlit as st

from detox_core.studies.reconstruction import PAPER, Experiment, show_answer, show_deviation, show_errors
from pages.widgets.frame import begin
from pages.widgets.reconstruction import results
from pages.widgets.reconstruction.choosing import tone_data, training_controls
from pages.widgets.reconstruction.training import current_runs, show_curves
from pages.widgets.research import PAGE, part_control, question
from pages.widgets.text import notes

PARTS = ("Error", "Uncertainty", "Confounds", "Pictures", "Training")

begin("Reconstruction")
question(*PAPER)
# Containers keep what follows in place while progress bars come and go.
with st.container():
    data = tone_data()
    with st.sidebar:
        settings = training_controls(data)
    runs = current_runs(data, settings)
if not runs.runs:
    st.stop()

analysis = runs.analysis
show_answer(PAGE, runs)
results.show_findings(analysis, whole=runs.complete)

part = part_control(PARTS, "vae_part")
with st.container():
    if part == "Error":
        show_errors(PAGE, analysis)
    elif part == "Uncertainty":
        show_deviation(PAGE, analysis, results.mix_control(analysis))
    elif part == "Confounds":
        results.show_confounds(analysis)
    elif part == "Pictures":
        results.show_gallery(runs)
    else:
        show_curves(runs.curves, runs.settings)
        notes(Experiment(data, runs.settings).notes)
results.offer(runs)
