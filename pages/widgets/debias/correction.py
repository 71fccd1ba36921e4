"""The current correction, kept live."""

import streamlit as st

from detox_core import Settings, Study, Trial
from detox_core.live.previews import ready_trial
from detox_core.present.markup import erased_ends
from pages.state.kinds import LIVE, VIEW
from pages.widgets.waiting import finished, required

AT_EACH_END = 4


def current_trial(study: Study, settings: Settings, split: str) -> Trial:
    """The page ends here until the correction is fitted."""
    settled = study.settled(settings)
    return required(
        LIVE.of(study), (settled, split), lambda: ready_trial(study, settled, split), slot="trial"
    )


def about_maps(trial: Trial) -> str:
    if trial.evaluator.predictor.inputs is None:
        return "Saliency maps need a model that takes pictures, and this study has none."
    rule = " A threshold cannot change a map." * (not trial.correction.changes_network)
    return f"Up to half of the pictures are picked from the original's mistakes.{rule}"


def what_was_removed(trial: Trial, split: str) -> None:
    kind = VIEW.of(trial.evaluator)
    if html := finished(
        kind, ("erased", trial, split), lambda: erased_ends(trial, split, AT_EACH_END), slot="erased"
    ):
        st.markdown(
            "The correction erases a direction inside the model. What differs between the pictures at its "
            "two ends is what it takes out."
        )
        st.html(html)
