"""Try every method, and find the best."""

import streamlit as st

from detox_core.evaluation.words.sentences import NO_GROUPS
from detox_core.present import overview, readable
from detox_core.present.leaders import leaders
from detox_core.present.names import entry_name
from detox_core.present.tables import comparison_table
from pages.charts.comparison import MOST_CELLS, group_changes, rankings, standings, trade_off
from pages.widgets import another_model, sticky
from pages.widgets.comparing import comparison_controls, current_comparison, open_in_debias, pins
from pages.widgets.controls import split_control
from pages.widgets.correction import saliency_rows
from pages.widgets.figures import draw, headlines, show_table
from pages.widgets.frame import begin
from pages.widgets.reporting import report_button
from pages.widgets.session import grouped_study
from pages.widgets.takeaway import takeaway
from pages.widgets.text import notes, plain, warnings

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
st.info(("" if whole else "**So far:** ") + plain(comparison.verdict(split)), icon=":material/recommend:")
chosen_here = "Settings were chosen on these, so they tend to look better here than on the test pictures."
shown = f"Shown: {best.change(split).after.n:,} {readable.SPLIT_NAMES[split]}."
st.caption(f"{shown} {chosen_here if split == 'tune' else 'The recommendation never sees these.'}")
notes([overview.operating_point(study)])
warnings(study.warnings(split, best.change(split).before))
headlines(readable.change_headlines(best.change(split), goal.criterion))
if not best.change(split).before.compared_cells.any():
    notes([NO_GROUPS])
    st.stop()

st.subheader("Every method", anchor=False)
level = leaders(comparison, split)
st.markdown(plain(level.sentences()))
table = standings(comparison, entries, level.tied, split)
for column, chart in zip(st.columns([5, 2]), rankings(table, goal.criterion), strict=True):
    with column:
        draw(chart)
estimates = " Figures are estimates, as some groups are small." * best.change(split).estimated
st.caption(f"Thin bars are 95% intervals.{estimates}")
with st.expander("All figures, with layers and strengths"):
    show_table(comparison_table(comparison, entries, split), height="content")
with st.expander("Accuracy against gap, in one chart"):
    draw(trade_off(table, goal.criterion))
    st.caption(
        "Point at a result for its name. The dashed line joins those that no other beats on both counts "
        "(the Pareto front). Hold Shift and scroll to zoom."
    )
for entry in entries:
    if entry.error:
        st.error(f"{plain(entry_name(entry))} failed. {plain(entry.error)}", icon=":material/error:")

results = {entry_name(entry): entry.result for entry in entries if entry.result}
if not results:
    st.stop()

st.subheader("Who gains and who loses", anchor=False)
draw(group_changes(entries, split))
st.caption(
    f"Change in right answers, in points, for up to {MOST_CELLS} groups and labels that moved most surely."
)

st.subheader("Open or take away a result", anchor=False)
usable = {entry.name: entry for entry in entries if not entry.error}
with st.container(horizontal=True, vertical_alignment="bottom"):
    # The key changes with the recommendation, so that an early leader does not stay chosen.
    names, key = {name: entry_name(entry) for name, entry in usable.items()}, f"result-{best.name}"
    entry = usable[
        sticky.one(
            st.selectbox, "Result", list(names), best.name, format_func=names.__getitem__, width=480, key=key
        )
    ]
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

st.subheader("What each one looks at", anchor=False, help="Saliency maps of the same pictures.")
saliency_rows(study, results, split)
