"""The guided tour."""

from functools import partial

import streamlit as st

from detox_core import Result, Settings
from detox_core.live import tour
from detox_core.live.tour import weakest_rows
from detox_core.spec import DEMO
from pages.state.kinds import LIVE, VIEW
from pages.widgets.audit.answers import current_audit
from pages.widgets.controls import chosen_strength, strength_control
from pages.widgets.debias.correction import current_trial
from pages.widgets.debias.glance import Glance
from pages.widgets.figures import headlines
from pages.widgets.frame import begin
from pages.widgets.real_faces import offer_real_faces
from pages.widgets.reporting import report_button
from pages.widgets.session import grouped_study
from pages.widgets.text import plain, warnings
from pages.widgets.touring import step_control, ways_on
from pages.widgets.waiting import required

begin("Does this model treat groups alike?")
study = grouped_study()
number, beside = step_control()
beside.caption(tour.shown(study, "test" if number == 4 else tour.SPLIT))
heading, body = st.container(), st.container()
audit = current_audit(study, tour.SPLIT, study.spec.groups)

if number < 3:
    work = (tour.overall, tour.failures, tour.attention)[number]
    with body:
        step = required(VIEW.of(study), ("tour", number), lambda: work(study))
else:
    with body:
        trial = current_trial(study, Settings(method=study.usual_method), tour.SPLIT)
    # The last step has no slider, so that nobody tunes it on the test pictures.
    result = Result(trial, chosen_strength() or 1.0)
    finish = partial(tour.correcting, trial) if number == 3 else partial(tour.outcome, result)
    with body:
        step = required(LIVE.of(study), ("tour", number, trial, result.strength), finish, slot="tour")

heading.subheader(step.title, anchor=False)
words, beside_them = heading.columns([3, 2], gap="large") if number == 3 else (heading, heading)
words.markdown(plain(step.text))
with body:
    if number == 3:
        with beside_them:
            strength = strength_control()
        draw = partial(tour.correction_frame, study)
        glance = Glance(trial, tour.SPLIT, study.spec.groups, weakest_rows(study, 6), "tour", draw)
        glance.show(strength, Result(trial, strength).change(tour.SPLIT))
        glance.follow_the_hand()
    elif step.right or step.figures:
        left, right = st.columns((1, 4) if step.figures else (2, 3), gap="medium")
        left.html(step.left)
        with right:
            if step.figures:
                headlines(step.figures)
            if step.right:
                st.html(step.right)
    elif step.left:
        st.html(step.left)
warnings(result.before.warnings if number == 4 else audit.warnings)

if number == 0 and study.spec.data == DEMO:
    offer_real_faces()
if number == 4:
    report_button(study, result, "tour")
    ways_on()
