"""The figures of a correction at the slider's strength, as soon as they can be had."""

import streamlit as st

from detox_core.base import scheduler
from detox_core.evaluation.change import Change
from detox_core.evaluation.trial import PREVIEW_KNOTS, Trial
from detox_core.methods.registry import Settings
from detox_core.present.names import method_name
from detox_core.present.readable import SPLIT_NAMES, change_headlines
from detox_core.study import Study
from pages.state.kinds import LIVE
from pages.state.layers import note_move, run_ahead
from pages.state.preview import Preview, ahead, preview, ready_trial, refine
from pages.widgets.figures import headlines
from pages.widgets.partial import mark_as_partial
from pages.widgets.text import plain, warnings
from pages.widgets.waiting import finished, follow, started, this_tab

_LAYERS = "layers"


def live_preview(
    study: Study, settings: Settings, strength: float, split: str, by: tuple[str, ...]
) -> tuple[Trial, Change]:
    """The figures at this strength, under a line that says what they are."""
    with st.container():
        note_move()
        trial = _trial_or_sample(study, settings, strength, split, by)
        shown = _worked_ahead(trial, split, settings.criterion, by).get(strength)
        shown = shown or preview(trial, split, strength, by)
        where = f"{shown.change.after.n:,} {SPLIT_NAMES[split]}, by {' × '.join(by)}"
        removed = " × ".join(study.spec.groups)
        applied = f"{method_name(settings.method)}, against {removed}"
        status = f"{applied}, at strength {strength:.2f}. Shown: {where}."
        mark = "" if shown.exact else ":orange-badge[Preview] Estimated; the exact result follows. "
        st.caption(mark + plain(status))
        live = LIVE.of(study)
        if not shown.exact:
            scheduler.vacate(this_tab(), _LAYERS)
            key = (trial, split, strength)
            if finished(live, key, lambda: refine(trial, split, (strength,)), slot="exact", patience=0):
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


def _worked_ahead(trial: Trial, split: str, criterion: str, by: tuple[str, ...]) -> dict[float, Preview]:
    if not trial.is_linear:
        return {}
    view = (trial, split, criterion, by)
    job = started(LIVE.of(trial.evaluator), ("ahead", *view), lambda: ahead(*view), slot="ahead")
    return job.result if job.state == "done" else {}
