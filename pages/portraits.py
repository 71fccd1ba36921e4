"""Do text-to-image models draw the age that they were asked for?"""

import streamlit as st

from detox_core.studies.ages import PAPER, show_limits
from pages.widgets.frame import begin
from pages.widgets.research import PAGE, ages, part_control, prompts, question

JUDGING = {
    "Results": ages.show_results,
    "Groups": ages.show_groups,
    "Estimators": ages.show_estimators,
    "Outliers": ages.show_outliers,
    "Export": ages.show_export,
}
MAKING = {"Prompts": prompts.show_prompts, "Generate": prompts.show_generation}

begin("Portraits")
question(*PAPER)
part = part_control([*JUDGING, *MAKING], ages.PART)
if part in MAKING:
    MAKING[part]()
    st.stop()

# The container keeps what follows in place while progress bars come and go.
with st.container():
    audit, view = ages.audited()
JUDGING[part](audit, view)
show_limits(PAGE, audit)
ages.offer(audit, view)
