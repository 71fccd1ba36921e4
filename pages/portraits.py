"""Do text-to-image models draw the age that they were asked for?"""

import streamlit as st

from pages.widgets.controls import KEPT
from pages.widgets.frame import begin
from pages.widgets.portraits.choosing import audited
from pages.widgets.portraits.making import show_generation, show_prompts
from pages.widgets.portraits.pictures import show_export, show_outliers
from pages.widgets.portraits.results import offer, show_cautions, show_estimators, show_groups, show_results

JUDGING = {
    "Results": show_results,
    "Groups": show_groups,
    "Estimators": show_estimators,
    "Outliers": show_outliers,
    "Export": show_export,
}
MAKING = {"Prompts": show_prompts, "Generate": show_generation}

begin("Portraits", "Whether text-to-image models draw the age that they were asked for.")
# Not tabs: those would all compute, seen or not.
part = st.segmented_control(
    "Show",
    [*JUDGING, *MAKING],
    default="Results",
    required=True,
    label_visibility="collapsed",
    key="portraits",
    **KEPT,
)
if part in MAKING:
    MAKING[part]()
    st.stop()

ages, view = audited()
show_cautions(ages, spelt_out=part == "Results" and not ages.drawn)
JUDGING[part](ages, view)
offer(ages, view)
