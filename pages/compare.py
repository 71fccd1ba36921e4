"""Try every method, and find the best."""

import streamlit as st

from detox_core import Entry
from detox_core.present import charts, readable
from detox_core.present.markup import THRESHOLD_NOTE, MapGrid
from detox_core.present.readable import ORIGINAL_TITLE, entry_name, method_title
from detox_core.present.tables import comparison_table
from pages.widgets import another_model, sticky
from pages.widgets.audit.threshold import threshold_note
from pages.widgets.comparing import comparison_controls, current_comparison, open_in_debias, pins
from pages.widgets.controls import split_control
from pages.widgets.figures import draw, headlines, show_table
from pages.widgets.frame import begin
from pages.widgets.picture_set import chosen_pictures, show_grid, versions_key
from pages.widgets.reporting import report_button
from pages.widgets.session import grouped_study
from pages.widgets.takeaway import takeaway
from pages.widgets.text import notes, plain, warnings

_TICKED = 3


def two_figures(entry: Entry) -> list[str]:
    """The accuracy, and what the aim is about. They are the headline's own."""
    accuracy, gap, worst, *_ = readable.change_headlines(entry.change(split), goal.criterion)
    figures = [f"{figure.label}: {figure.value}" for figure in (accuracy, gap if goal.closes_gap else worst)]
    return figures + ["Needs each person's group"] * entry.needs_groups + ["Recommended"] * (entry is best)


def same_pictures(ranked: list[Entry]) -> None:
    """Pinned corrections always have a row."""
    tried = list(dict.fromkeys([*methods, *(entry.method for entry in ranked if not entry.pinned)]))
    bar = st.container(horizontal=True, vertical_alignment="bottom")
    with bar.popover("Methods to show"):
        leading = [entry.method for entry in ranked if not entry.pinned][:_TICKED]
        ticked = sticky.several(
            st.pills, "Tick methods", tried, leading, format_func=method_title, key="rows"
        )
    rows = [entry for entry in ranked if entry.pinned or entry.method in ticked]
    results = {entry_name(entry): entry.result for entry in rows if entry.result}
    if not len(pictures := chosen_pictures(bar, study, split, list(results.values()))):
        return
    versions = {ORIGINAL_TITLE: None, **results}
    beside = {entry_name(entry): two_figures(entry) for entry in (entries[0], *rows)}
    counted = f"Figures: {change.after.n:,} {readable.SPLIT_NAMES[split]}."
    key = (repr(beside), *versions_key(list(results.values())))
    if show_grid(
        study, pictures, key, lambda: MapGrid.of(study, pictures).html(versions, beside=beside), st.html
    ):
        bar.download_button(
            "Download as a picture",
            lambda: MapGrid.of(study, pictures).slide(versions, beside, counted),
            "methods.png",
            "image/png",
            on_click="ignore",
            icon=":material/download:",
        )
        ruled = any(not own.trial.correction.changes_network for own in results.values())
        notes([f"{counted} {THRESHOLD_NOTE * ruled}"])


begin("Compare", "Every method on the same pictures, and the one that Detox recommends.")
study = grouped_study()
if another_model.is_chosen():
    another_model.show(study)
    st.stop()
with st.sidebar:
    methods, goal = comparison_controls(study)
    split = split_control()
    if pinned := pins(study.dataset.spec):
        st.button(f"Clear {len(pinned)} pinned", icon=":material/keep_off:", on_click=pinned.clear)

comparison, whole = current_comparison(study, methods, goal)
entries, best = comparison.entries, comparison.recommended
change, level = best.change(split), charts.leaders(comparison, split)
table = charts.standings(comparison, entries, level.tied, split)
warnings(study.warnings(split, change.before))
by_name = {entry.name: entry for entry in entries if entry.result}
with st.container():
    if study.predictor.inputs is not None and change.before.compared_cells.any():
        same_pictures([by_name[name] for name in table["entry"] if name in by_name])

st.info(("" if whole else "**So far:** ") + plain(comparison.verdict(split)), icon=":material/recommend:")
chosen_here = "Settings were chosen on these, so they tend to look better here than on the test pictures."
shown = f"Shown: {change.after.n:,} {readable.SPLIT_NAMES[split]}."
st.caption(f"{shown} {chosen_here if split == 'tune' else 'The recommendation never sees these.'}")
threshold_note(study)
headlines(readable.change_headlines(change, goal.criterion))
if not change.before.compared_cells.any():
    notes([change.summary(goal.criterion)])
    st.stop()

st.subheader("Every method", anchor=False)
st.markdown(plain(level.sentences()))
for column, chart in zip(st.columns([5, 2]), charts.ranking_pair(table, goal.criterion), strict=True):
    with column:
        draw(chart)
estimates = " Figures are estimates, as some groups are small." * change.estimated
st.caption(f"Thin bars are 95% intervals.{estimates}")
with st.expander("All figures, with layers and strengths"):
    show_table(comparison_table(comparison, entries, split), height="content")
with st.expander("Accuracy against gap, in one chart"):
    draw(charts.trade_off(table, goal.criterion))
    st.caption(
        "Point at a result for its name. The dashed line joins those that no other beats on both counts "
        "(the Pareto front). Hold Shift and scroll to zoom."
    )
for entry in entries:
    if entry.error:
        st.error(f"{plain(entry_name(entry))} failed. {plain(entry.error)}", icon=":material/error:")

if not by_name:
    st.stop()

st.subheader("Who gains and who loses", anchor=False)
draw(charts.group_changes(entries, split))
st.caption("Change in right answers, in points, for the groups and labels that moved most surely.")

st.subheader("Open or take away a result", anchor=False)
usable = {entry.name: entry for entry in entries if not entry.error}
with st.container(horizontal=True, vertical_alignment="bottom"):
    # The key changes with the recommendation, so that an early leader does not stay chosen.
    names = {name: entry_name(entry) for name, entry in usable.items()}
    entry = usable[sticky.one(st.selectbox, "Result", names, best.name, width=480, key=f"result-{best.name}")]
    if st.button("Open in Debias", icon=":material/tune:", disabled=not entry.result) and entry.result:
        open_in_debias(entry.result)
if result := entry.result:
    notes([result.change(split).summary(goal.criterion), *result.trial.notes(split), *entry.setbacks])
    if result.trial.settings.refit:
        st.caption(
            "This result has “Learn from tuning pictures too” on, so it differs from Debias's default."
        )
takeaway(result or study, "compare")
report_button(study, result, "compare")
