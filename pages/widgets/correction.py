"""The current correction, kept live."""

import streamlit as st

from detox_core.evaluation.trial import Trial
from detox_core.explain.erased import erased
from detox_core.live.previews import ready_trial
from detox_core.methods.registry import Settings
from detox_core.present.markup.erased import erased_ends
from detox_core.study import Study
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
    """Nothing is shown for a correction that erases no direction."""
    evaluator = trial.evaluator
    if trial.correction.edit is None or evaluator.predictor.inputs is None:
        return

    def ends() -> str:
        return erased_ends(evaluator, found, AT_EACH_END) if (found := erased(trial, split)) else ""

    if html := finished(VIEW.of(evaluator), ("erased", trial, split), ends, slot="erased"):
        st.markdown(
            "The correction erases a direction inside the model. What differs between the pictures at its "
            "two ends is what it takes out."
        )
        st.html(html)
