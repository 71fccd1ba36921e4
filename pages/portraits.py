"""Do text-to-image models draw the age that they were asked for?"""

import streamlit as st

from detox_core.studies.ages import PAPER, show_limits
from pages.widgets.frame import begin
from pages.widgets.portraits.choosing import PART, audited
from pages.widgets.portraits.making import show_generation, show_prompts
from pages.widgets.portraits.results import (
    offer,
    show_estimators,
    show_export,
    show_groups,
    show_outliers,
    show_results,
)
from pages.widgets.research import PAGE, part_control, question

JUDGING = {
    "Results": show_results,
    "Groups": show_groups,
    "Estimators": show_estimators,
    "Outliers": show_outliers,
    "Export": show_export,
}
MAKING = {"Prompts": show_prompts, "Generate": show_generation}

begin("Portraits")
question(*PAPER)
part = part_control([*JUDGING, *MAKING], PART)
if part in MAKING:
    MAKING[part]()
    st.stop()

# The container keeps what follows in place while progress bars come and go.
with st.container():
    ages, view = audited()
JUDGING[part](ages, view)
show_limits(PAGE, ages)
offer(ages, view)
