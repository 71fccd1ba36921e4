"""The figures and charts of an age audit."""

from collections.abc import Iterator

import pandas as pd
import streamlit as st

from detox_core.base.notices import with_code
from detox_core.present.report.blocks import Section, document
from detox_core.studies.ages import Ages, charts, tables
from detox_core.studies.ages.report import section
from pages.widgets.download import csv_button
from pages.widgets.figures import draw, headlines
from pages.widgets.portraits.choosing import IN_SESSION, View
from pages.widgets.portraits.figures import agreement_chart, main_figures
from pages.widgets.reporting import add_to_report
from pages.widgets.text import notes, plain, warnings

_MOST_ROWS_UNSCROLLED = 16


def _slicing_key(ages: Ages) -> str:
    return f"age-slices-{ages.columns}"


def show_cautions(ages: Ages, *, spelt_out: bool) -> None:
    """Those of the audit's own groups. Another slicing adds its own beside its figures."""
    found = ages.warnings()
    warnings(planted := with_code(found, "drift-planted"))
    if lines := [line for line in found if line not in planted]:
        with st.expander(
            f"Cautions about these figures ({len(lines)})", spelt_out, icon=":material/warning:"
        ):
            st.markdown("\n".join(f"- {plain(line)}" for line in lines))


def show_results(ages: Ages, view: View) -> None:
    verdicts = ages.verdicts(generator=view.generator)
    st.info("  \n".join(map(plain, verdicts)), icon=":material/insights:")
    overall = ages.overall(view.threshold)
    for estimator in _side_by_side(ages):
        headlines(main_figures(ages, overall, view.generator, estimator))
        draw(charts.estimated_against_prompted(ages, view.generator, estimator))
    st.caption(tables.SCATTER_KEY)
    _table(tables.figures(overall, view.threshold))
    if len(left_out := ages.left_out()):
        st.subheader("Not scored", anchor=False)
        _table(tables.left_out(left_out))
    with st.expander("How this was measured"):
        notes(ages.notes())


def show_groups(ages: Ages, view: View) -> None:
    hint = "Choose several for their intersections."
    usual, key = ages.spec.groups[:1] or ages.columns[:1], _slicing_key(ages)
    if not (by := st.multiselect("Slice by", ages.columns, usual, help=hint, key=key, **IN_SESSION)):
        st.info("Choose at least one column to slice by.")
        return
    shown = ages.warnings()
    warnings(line for line in ages.warnings(by) if line not in shown)
    slices = ages.slices(by, view.threshold)
    chosen = slices[slices["generator"] == view.generator]
    for estimator in _side_by_side(ages):
        draw(charts.group_errors(chosen, view.generator, estimator))
    st.caption(tables.GROUPS_KEY)
    _table(tables.figures(chosen, view.threshold).drop(columns="Generator"))
    csv_button(
        "Download these figures",
        lambda: slices.drop(columns="values"),
        "detox-ages.csv",
        help="For every generator.",
    )


def show_estimators(ages: Ages, view: View) -> None:
    st.subheader("Each estimator's own error", anchor=False)
    st.caption(tables.OWN_KEY)
    _table(tables.own_errors(ages.own_errors()))
    st.subheader("Do they agree?", anchor=False)
    pairs = ages.agreement()
    if (chosen := pairs[pairs["generator"] == view.generator]).empty:
        st.caption("Agreement needs two or more estimators.")
    else:
        _table(tables.agreement(pairs))
        options = list(zip(chosen["first"], chosen["second"], strict=True))
        first, second = st.selectbox("First and second estimator", options, format_func=" and ".join)
        draw(agreement_chart(ages, view.generator, first, second))
    if len(lines := ages.calibration()):
        st.subheader("Calibration", anchor=False)
        st.caption(tables.CALIBRATION_KEY)
        _table(tables.calibration(lines))


def offer(ages: Ages, view: View) -> None:
    by = tuple(st.session_state.get(_slicing_key(ages), ()))

    def make(pictures: bool) -> Section:
        return section(ages, by=by, threshold=view.threshold, pictures=pictures)

    add_to_report("portraits", (ages, by, view.threshold), make)
    st.download_button(
        "Download the findings",
        lambda: document("Portraits", [make(False)]),
        "detox-portraits.html",
        "text/html",
        help="One HTML file without portraits. The report on Debias and Compare can include it too.",
        on_click="ignore",
        icon=":material/download:",
    )


def _side_by_side(ages: Ages) -> Iterator[str]:
    """Each estimator, while inside its own titled column."""
    for start in range(0, len(ages.estimators), 2):
        columns = st.columns(min(2, len(ages.estimators)), gap="large")
        for column, estimator in zip(columns, ages.estimators[start:], strict=False):
            with column:
                st.subheader(plain(estimator), anchor=False)
                yield estimator


def _table(rows: pd.DataFrame) -> None:
    # Columns keep their first width, so one for groups must allow for intersections.
    st.dataframe(
        rows,
        hide_index=True,
        height="content" if len(rows) <= _MOST_ROWS_UNSCROLLED else 560,
        column_config={"Group": {"width": 200}},
    )
