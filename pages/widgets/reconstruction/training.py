"""Training in the background, with its loss curve, and the runs that have finished."""

import pandas as pd
import streamlit as st

from detox_core.base.scheduler import Job
from detox_core.base.text import counted
from detox_core.studies.reconstruction import Experiment, Runs, ToneData, VaeSettings, loss_curves
from pages.state.kinds import LONG, READING
from pages.widgets.figures import draw
from pages.widgets.text import notes
from pages.widgets.waiting import follow, found, is_awaited, required, retry, started, watched

_LAST_STARTED = "vae_training"


def current_runs(data: ToneData, settings: VaeSettings) -> Runs:
    """The runs so far. Only the button starts training, and only it or Cancel stops one under way."""
    experiment = required(
        READING.of(data), (data, settings), lambda: _planned(data, settings), slot="vae-plan"
    )
    runs = _followed(experiment)
    earlier = None if runs.complete else experiment.finished_with_other_repeats()
    if earlier is None or len(earlier.runs) <= len(runs.runs):
        return runs
    st.warning(
        f"Below are your {counted(len(earlier.runs), 'finished run')} with "
        f"{counted(earlier.settings.repeats, 'repeat')}, which stay stored. With {settings.repeats}, the "
        "pictures are dealt anew, so none of them can be reused.",
        icon=":material/warning:",
    )
    return earlier


def _followed(experiment: Experiment) -> Runs:
    job = watched(LONG, experiment.key)
    if job and job.state == "done":
        # The job may have begun with other coarse diagnoses, which training does not depend on.
        return job.result if job.result.data is experiment.data else experiment.finished()
    if job is None:
        runs = experiment.finished()
        _other_training()
        if not runs.complete:
            _invite(experiment, runs)
        return runs
    with st.container():
        follow(job, lambda: _start(experiment), patience=0, watch=lambda: _runs_done(job))
        if is_awaited(job):
            _live_curve(job, experiment.settings)
        elif job.state == "done":
            st.rerun()
    return experiment.finished()


def _planned(data: ToneData, settings: VaeSettings) -> Experiment:
    """Off the page's thread, since naming the experiment reads every picture."""
    experiment = Experiment(data, settings)
    _ = experiment.plan, experiment.key
    return experiment


def _runs_done(job: Job[Runs]) -> int | None:
    return len(job.partial.finished.runs) if job.partial else None


def _start(experiment: Experiment) -> None:
    retry(LONG, experiment.key)
    st.session_state[_LAST_STARTED] = experiment.key
    started(LONG, experiment.key, experiment.run, slot="vae")


def _other_training() -> None:
    if (job := found(LONG, st.session_state.get(_LAST_STARTED))) and is_awaited(job):
        with st.container():
            st.caption("Training with your earlier choices goes on. Starting another stops it.")
            follow(job, patience=0)


def _invite(experiment: Experiment, runs: Runs) -> None:
    with st.container():
        st.markdown(
            "A variational autoencoder (VAE) squeezes a picture into a short code and redraws it. Detox "
            "trains one on each mix of light and dark pictures, and measures how well it redraws others."
        )
        row = st.container(horizontal=True, vertical_alignment="center")
        # No callback, which would train with the choices from before a number was typed.
        if row.button("Start training", type="primary", icon=":material/play_arrow:"):
            _start(experiment)
            st.rerun()
        row.caption(
            f"{counted(runs.planned - len(runs.runs), 'run')} to train. Runs with other settings stay "
            "stored, and show again with those settings."
        )
        with st.expander("Which pictures are used"):
            notes(experiment.notes)


@st.fragment(run_every=1)
def _live_curve(job: Job[Runs], settings: VaeSettings) -> None:
    if job.partial:
        show_curves(job.partial.curves, settings)


def show_curves(curves: pd.DataFrame, settings: VaeSettings) -> None:
    # The caption also keeps the chart's toolbar from covering Cancel.
    st.caption("Training loss, with a line for each run.")
    draw(loss_curves(curves, settings.dark_shares, settings.epochs))
