"""The guided tour."""

import streamlit as st

from detox_core.methods.registry import Settings
from detox_core.result import Result
from detox_core.spec import DEMO
from pages.state import tour
from pages.state.kinds import LIVE, VIEW
from pages.widgets.auditing import current_audit
from pages.widgets.controls import strength_control
from pages.widgets.correction import current_trial
from pages.widgets.figures import headlines
from pages.widgets.frame import begin
from pages.widgets.real_faces import offer_real_faces
from pages.widgets.reporting import report_button
from pages.widgets.session import grouped_study
from pages.widgets.text import notes, plain, warnings
from pages.widgets.touring import step_control, ways_on
from pages.widgets.waiting import required

begin("Does this model treat groups alike?")
study = grouped_study()
number, beside = step_control()
beside.caption(tour.shown(study, "test" if number == 4 else tour.SPLIT))
heading, body = st.container(), st.container()
audit = current_audit(study, tour.SPLIT, study.spec.groups)

left, right = body.columns(((1, 4), (2, 3), (1, 1), (2, 3), (4, 1))[number], gap="medium")
result = None
if number < 3:
    work = (tour.overall, tour.failures, tour.attention)[number]
    with body:
        step = required(VIEW.of(study), ("tour", number), lambda: work(study))
else:
    with left if number == 3 else right:
        # Fixed on the last step, so that nobody tunes it on the test pictures.
        strength = strength_control(disabled=number == 4)
    with body:
        result = corrected = Result(
            current_trial(study, Settings(method=study.usual_method), tour.SPLIT), strength
        )
        finish = tour.correcting if number == 3 else tour.outcome
        step = required(LIVE.of(study), ("tour", number, strength), lambda: finish(corrected), slot="tour")

heading.subheader(step.title, anchor=False)
heading.markdown(plain(step.text))
if step.figures:
    with right:
        headlines(step.figures)
for column, html in ((left, step.left), (right, step.right)):
    if html:
        column.html(html)
warnings(
    study.warnings("test", result.before) if number == 4 and result else study.warnings(tour.SPLIT, audit)
)

if number == 0:
    notes([f"Data: {study.dataset.layout}."])
    if study.spec.data == DEMO:
        offer_real_faces()
if number == 4 and result:
    report_button(study, result, "tour")
    ways_on()
