"""Apply a correction, and see what it changes."""

import streamlit as st

from detox_core.evaluation.change import Change
from detox_core.evaluation.words.changes import NOBODY_FELL
from detox_core.methods import METHODS
from detox_core.present import overview, readable
from detox_core.present.charts.change import MOST_CELLS, before_and_after
from detox_core.present.markup import confusion_tables
from detox_core.present.markup.confusion import worst_first
from detox_core.present.tables import changed_cells_table
from detox_core.result import Result
from pages.charts.strength import strength_curve
from pages.widgets import sticky
from pages.widgets.comparing import pin_button
from pages.widgets.controls import about, method_controls, slice_control, split_control, strength_control
from pages.widgets.correction import saliency_pairs, what_was_removed
from pages.widgets.figures import draw, headlines, let_the_browser_paint, show_table
from pages.widgets.frame import begin, errors_explained
from pages.widgets.pairs import layers_by_strengths
from pages.widgets.previewing import live_preview
from pages.widgets.reporting import report_button
from pages.widgets.session import grouped_study, reload_if_changed
from pages.widgets.takeaway import takeaway
from pages.widgets.text import notes, plain, warnings
from pages.widgets.ungrouped import correct_without_groups

TABLES = 2

begin("Debias", "Pick a method and move the sliders. Everything on the page compares before with after.")
study = grouped_study(otherwise=correct_without_groups)
with st.sidebar:
    settings, strength_place = method_controls(study, links_to_probes=True)
    by = slice_control(study)
    split = split_control()
    pin_place = st.container()
    about(METHODS[settings.method])
criterion = settings.criterion


def pictures_and_tables(result: Result, change: Change) -> None:
    trial, strength = result.trial, result.strength
    left, right = st.columns([5, 6])
    with left.container(gap=None):
        draw(before_and_after(change))
        if change.estimated:
            st.caption(
                "Small groups set the counted gap at every strength, so there is no curve. Move the slider."
            )
        else:
            draw(strength_curve(trial.curve(split, criterion, by), criterion, strength))
        if not change.estimated and not trial.is_linear:
            st.caption("At this layer the curve is estimated between the strengths that were run.")
    groups = worst_first(change.before)
    with right:
        with st.container():
            saliency_pairs(result, split)
        st.html(confusion_tables(change.after, groups[:TABLES], change.before))
        st.caption("Answers before → after, the least accurate groups first (confusion tables).")
    if len(groups) > TABLES:
        other = sticky.one(
            st.selectbox,
            "Another group",
            groups[TABLES:],
            format_func=change.before.grouping.labels.__getitem__,
            key=sticky.of_study("other_group", study.dataset.spec),
        )
        st.html(confusion_tables(change.after, [other], change.before))


def who_got_worse(result: Result, change: Change) -> None:
    st.subheader("Who got worse", anchor=False)
    if len(worse := change.worse()):
        show_table(changed_cells_table(worse, change.before))
    else:
        st.markdown(NOBODY_FELL)
    if (change.before.cells[1] > 0).sum() > MOST_CELLS:
        notes([f"The chart shows {MOST_CELLS} of the weakest and hardest hit; this list covers all."])
    notes([*readable.class_view(change.after, criterion), *result.trial.notes(split), *change.after.notes()])


# A Strength move reruns this part alone, and the headline figures come first.
@st.fragment
@errors_explained()
def at_this_strength() -> None:
    with strength_place:
        strength = strength_control()
    trial, change = live_preview(study, settings, strength, split, by)
    result = Result(trial, strength, criterion)
    headlines(readable.change_headlines(change, criterion))
    let_the_browser_paint()
    with st.container():
        notes([overview.operating_point(study)])
        warnings(study.warnings(split, change.before))
    st.markdown(plain(" ".join([change.summary(criterion), *readable.too_fine(change.after)])))
    with pin_place:
        pin_button(result)
    if grouped := change.before.compared_cells.any():
        pictures_and_tables(result, change)
    with st.container():
        what_was_removed(trial, split)
    if grouped:
        with st.container():
            layers_by_strengths(study, result, split, by)
        who_got_worse(result, change)
    st.subheader("Take it away", anchor=False)
    takeaway(result, "debias")
    report_button(study, result, "debias", by)
    reload_if_changed(study)


at_this_strength()
