"""Apply a correction, and see what it changes."""

import streamlit as st

from detox_core import Change, Result
from detox_core.explain.gallery import telling_rows
from detox_core.methods import METHODS
from detox_core.present import overview, readable
from detox_core.present.charts import before_and_after, strength_curve
from detox_core.present.markup import change_glance, confusion_tables, worst_first
from detox_core.present.readable import method_name
from detox_core.present.tables import changed_cells_table
from pages.widgets import address, sticky
from pages.widgets.comparing import pin_button
from pages.widgets.controls import about, method_controls, slice_control, split_control, strength_control
from pages.widgets.debias.correction import about_maps, what_was_removed
from pages.widgets.debias.glance import Glance
from pages.widgets.debias.pairs import layers_by_strengths
from pages.widgets.debias.previewing import live_preview
from pages.widgets.debias.ungrouped import correct_without_groups
from pages.widgets.figures import draw, headlines, show_table
from pages.widgets.frame import begin, errors_explained
from pages.widgets.reporting import report_button
from pages.widgets.session import grouped_study, reload_if_changed
from pages.widgets.takeaway import takeaway
from pages.widgets.text import notes, plain, warnings

PICTURES = 4

begin("Debias", "Pick a method and move the sliders. Everything on the page compares before with after.")
study = grouped_study(otherwise=correct_without_groups)
with st.sidebar:
    settings, strength_place = method_controls(study, links_to_probes=True)
    by = slice_control(study)
    split = split_control()
    pin_place = st.container()
    about(METHODS[settings.method])
criterion = settings.criterion


def figures(result: Result, change: Change) -> None:
    headlines(readable.change_headlines(change, criterion))
    st.markdown(plain(" ".join([change.summary(criterion), *readable.too_fine(change.after)])))
    if change.before.compared_cells.any():
        draw(before_and_after(change))
        show_table(changed_cells_table(change.cell_table(), change.before))
    notes([*readable.class_view(change.after, criterion), *change.after.notes()])


def every_table(result: Result, change: Change) -> None:
    groups = {code: change.before.grouping.labels[code] for code in worst_first(change.before)}
    code = sticky.one(st.selectbox, "Group", groups, key=sticky.of_study("other_group", study.dataset.spec))
    st.html(confusion_tables(change.after, [None, code], change.before))


def other_strengths(result: Result, change: Change) -> None:
    if change.estimated:
        st.caption(
            "Some groups are so small that a curve would show only their luck. Move the slider instead."
        )
    else:
        draw(strength_curve(result.trial.curve(split, criterion, by), criterion, result.strength))
    if not change.estimated and not result.trial.is_linear:
        st.caption("At this layer the curve is estimated between the strengths that were run.")
    layers_by_strengths(study, result, split, by)


def details(result: Result, change: Change) -> None:
    grouped = change.before.compared_cells.any()
    removed = result.trial.correction.edit is not None and study.predictor.inputs is not None
    views = {
        "Figures": (figures, True),
        "Confusion tables": (every_table, True),
        "Other strengths": (other_strengths, grouped),
        "What was removed": (lambda *_: what_was_removed(result.trial, split), removed),
    }
    names = [name for name, (_, suits) in views.items() if suits]
    first = "Other strengths" if address.get("pairs") == "true" else None
    chosen = sticky.one(st.segmented_control, "More", names, first, label_visibility="collapsed", key="more")
    views[chosen][0](result, change)


# A Strength move reruns this part alone.
@st.fragment
@errors_explained()
def at_this_strength() -> Glance:
    with strength_place:
        strength = strength_control()
    trial, change = live_preview(study, settings, strength, split, by)
    result, rows = Result(trial, strength, criterion), telling_rows(study, split, PICTURES)
    shown = Glance(trial, split, by, rows, criterion, lambda own, maps: change_glance(own, criterion, maps))
    shown.show(strength, change)
    where = f"{change.after.n:,} {readable.SPLIT_NAMES[split]}, by {' × '.join(by)}"
    applied = f"{method_name(settings.method)}, against {' × '.join(study.spec.groups)}. Shown: {where}."
    notes([f"{applied} {overview.operating_point(study)}", about_maps(trial), *trial.notes(split)])
    warnings(study.warnings(split, change.before))
    with pin_place:
        pin_button(result)
    with st.container(key="at-rest"):
        details(result, change)
        st.subheader("Take it away", anchor=False)
        takeaway(result, "debias")
        report_button(study, result, "debias", by)
    reload_if_changed(study)
    return shown


if glance := at_this_strength():
    glance.follow_the_hand()
