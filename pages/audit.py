"""How the model does for each group."""

import streamlit as st

from detox_core.metrics.glossary import GROUP_MEASURES
from detox_core.present import readable
from detox_core.present.charts.groups import heat_map
from detox_core.present.markup import confusion_tables
from detox_core.present.markup.confusion import worst_first
from detox_core.present.tables import groups_table
from pages.widgets.auditing import confusion_browser, current_audit
from pages.widgets.controls import KEPT, criterion_control, slice_control
from pages.widgets.figures import draw, headlines, show_table
from pages.widgets.frame import begin
from pages.widgets.session import current_study
from pages.widgets.text import notes, plain, warnings

begin("Audit", "How the original model does for each group, and whether the differences could be chance.")
study = current_study()
with st.sidebar:
    by = slice_control(study)
    criterion = criterion_control()
    splits = list(readable.SPLIT_NAMES)
    split = st.selectbox(
        "Pictures",
        splits,
        splits.index(study.default_split),
        format_func=lambda name: readable.SPLIT_NAMES[name].capitalize(),
        key=f"split-{study.spec.key[:4]}",
        **KEPT,
    )

audit = current_audit(study, split, by)
notes([f"{audit.n:,} {readable.SPLIT_NAMES[split]}, by {' × '.join(by)}.", *readable.class_view(audit)])
warnings([*study.warnings(split, audit), *readable.too_fine(audit)])
st.info(plain(audit.summary(criterion)), icon=":material/lightbulb:")
headlines(readable.gap_headlines(audit))
headlines(readable.accuracy_headlines(audit))

st.subheader("Group by group", anchor=False)
measure = st.segmented_control(
    "Colour shows",
    list(GROUP_MEASURES),
    default="mean_cell_accuracy",
    required=True,
    format_func=lambda name: GROUP_MEASURES[name].title,
    help="\n\n".join(f"**{m.title}.** {m.help}" for m in GROUP_MEASURES.values()),
    key="measure",
    **KEPT,
)
draw(heat_map(audit, measure))
st.caption("A star marks a small group, whose figure is rough. A dash means no pictures to measure it on.")
show_table(groups_table(audit))
notes(["The worst-served groups come first. Intervals are 95%. Click a heading to sort.", *audit.notes()])

st.subheader(
    "Answers and their pictures", anchor=False, help="Confusion tables. Choose a cell to see its pictures."
)
confusion_browser(study, split, audit)
if (every := st.expander("Every group's table", key="every_table", on_change="rerun")).open:
    every.html(confusion_tables(audit, worst_first(audit)))
