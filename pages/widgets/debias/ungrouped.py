"""Debias for a study with no groups: the methods that need none, and no claim about a gap."""

import streamlit as st

from detox_core import Result, Settings, Study
from detox_core.methods import METHODS
from detox_core.present import readable
from pages.state.kinds import LIVE
from pages.widgets.controls import about, method_control, own_options, split_control, strength_control
from pages.widgets.debias.correction import current_trial
from pages.widgets.figures import headlines
from pages.widgets.takeaway import takeaway
from pages.widgets.text import notes, warnings
from pages.widgets.waiting import required

_BLIND = "Without groups, nobody can tell whether this makes the model fairer. The figures are for everyone."


def correct_without_groups(study: Study) -> None:
    if not (usable := [name for name, method in METHODS.items() if not study.obstacle(method)]):
        return
    with st.sidebar:
        method = method_control(study, usable)
        strength, options, split = strength_control(), own_options(method), split_control()
        about(method)
    st.subheader("Correct it without groups", anchor=False)
    result = Result(current_trial(study, Settings(method=method.name).but(**options), split), strength)
    key = ("without groups", result.trial, strength, split)
    change = required(LIVE.of(study), key, lambda: result.change(split), slot="ungrouped")
    warnings([_BLIND, *study.warnings(split, change.before)])
    headlines(readable.ungrouped_headlines(change))
    notes([f"Shown: {change.after.n:,} {readable.SPLIT_NAMES[split]}.", *result.trial.notes(split)])
    takeaway(result, "debias")
