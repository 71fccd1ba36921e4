"""The figures of a correction at the slider's strength, as soon as they can be had."""

import streamlit as st

from detox_core import Change, Settings, Study, Trial
from detox_core.base import scheduler
from detox_core.live.previews import PREVIEW_KNOTS, note_move, preview, ready_trial, refine, run_ahead
from detox_core.present.readable import change_headlines
from pages.state.kinds import LIVE
from pages.widgets.figures import headlines
from pages.widgets.partial import mark_as_partial
from pages.widgets.text import warnings
from pages.widgets.waiting import follow, is_awaited, started, this_tab

_LAYERS = "layers"


def live_preview(
    study: Study, settings: Settings, strength: float, split: str, by: tuple[str, ...]
) -> tuple[Trial, Change]:
    """The figures at this strength. Where they are an estimate, a line says so."""
    with st.container():
        note_move()
        trial = _trial_or_sample(study, settings, strength, split, by)
        shown, live = preview(trial, split, strength, by), LIVE.of(study)
        if not shown.exact:
            scheduler.vacate(this_tab(), _LAYERS)
            job = started(
                live, (trial, split, strength), lambda: refine(trial, split, (strength,)), slot="exact"
            )
            follows = " The exact result follows." * is_awaited(job)
            st.caption(f":orange-badge[Preview] These figures are estimated from other strengths.{follows}")
            if follow(job, patience=0):
                st.rerun()
        else:
            # In the same slot, so that it gives way to the next move.
            started(live, (trial, split), lambda: refine(trial, split, PREVIEW_KNOTS), slot="exact")
            if trial.method.kind == "edit":
                view = trial.settings, split
                started(live, (_LAYERS, *view), lambda: run_ahead(study, *view), slot=_LAYERS)
    return trial, shown.change


def _trial_or_sample(
    study: Study, settings: Settings, strength: float, split: str, by: tuple[str, ...]
) -> Trial:
    """The page ends here until the whole split has been run, with the figures of a sample meanwhile."""

    def meanwhile(trial: Trial) -> None:
        change = trial.sample_change(split, strength, by)
        estimated = " Estimated from strength 1." * (strength != 1)
        mark_as_partial(change.after.n, len(study.rows(split)), split, estimated)
        headlines(change_headlines(change, settings.criterion))
        warnings(study.cautions())

    settled = study.settled(settings)
    job = started(LIVE.of(study), (settled, split), lambda: ready_trial(study, settled, split), slot="trial")
    if not job.wait(0.02):
        scheduler.vacate(this_tab(), _LAYERS)
    if not follow(job, patience=0.6, meanwhile=meanwhile):
        st.stop()
    return job.result
