"""The pictures as a model sees them, and its first answers."""

import streamlit as st

from detox_core import Spec, Study
from detox_core.explain.gallery import sample_rows
from detox_core.live.studies import study_job
from detox_core.present.drafting import model_kind
from detox_core.present.markup import picture_strip
from detox_core.present.overview import model_facts
from detox_core.spec import IN_MEMORY
from pages.state.kinds import VIEW
from pages.widgets.session import load
from pages.widgets.text import notes, plain
from pages.widgets.waiting import finished, follow, this_tab

_PICTURES = 6
_ASKED = "setup-preview"


def first_look(study: Study) -> None:
    if study.dataset.pictures is None:
        st.caption("This study has no pictures, and an audit of scores needs none.")
    else:

        def strip() -> str:
            rows = sample_rows(study, _PICTURES)
            return picture_strip(study, rows, study.predictions(rows))

        if html := finished(VIEW.of(study), "first look", strip):
            st.html(html)


def preview(wanted: Spec) -> None:
    """Loads the set-up without making it current, so that using it afterwards takes no time."""
    with st.container(border=True):
        st.subheader("Preview of your choices", anchor=False, help="Pictures as the model sees them.")
        name = wanted.model or IN_MEMORY
        from_hub = model_kind(name) == "backbone" and not name.startswith(IN_MEMORY)
        if from_hub and st.session_state.get(_ASKED) != name:
            st.caption("A preview downloads the model, and may fit its head.")
            st.button("Show a preview", on_click=lambda: st.session_state.update({_ASKED: name}))
            return
        job = study_job(wanted, this_tab(), "preview")
        job.wait(0.4)
        if job.state == "failed" and not job.questions:
            st.markdown(f"There is no preview. {plain(job.error)}")
        elif follow(job, patience=0, answer=lambda choice: load(wanted.answered(choice))):
            first_look(job.result)
            notes([job.result.dataset.intake.summary(), *model_facts(job.result).values()])
