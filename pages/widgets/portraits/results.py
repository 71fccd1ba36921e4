"""The parts that show an age audit."""

import math
from functools import partial
from itertools import combinations

import streamlit as st

from detox_core.studies import ages as study
from detox_core.studies.ages import TOLERANCE_YEARS, Ages, agreement_chart, gallery, section
from pages.state.view import Options, Several
from pages.widgets import address, research, sticky
from pages.widgets.download import csv_button
from pages.widgets.figures import draw
from pages.widgets.portraits.choosing import View
from pages.widgets.reporting import add_to_report
from pages.widgets.research import PAGE, findings_button
from pages.widgets.text import plain

_PER_PAGE, _SLICES = 32, "age_slices"


def show_results(ages: Ages, view: View) -> None:
    study.show_results(PAGE, ages, view.generator, view.threshold, pictures=True)
    study.show_method(PAGE, ages)


def _usual_slices(ages: Ages) -> list[str]:
    return list(ages.spec.groups[:1] or ages.columns[:1])


def show_groups(ages: Ages, view: View) -> None:
    hint = "Choose several for their intersections."
    by = sticky.several(st.multiselect, "Slice by", ages.columns, _usual_slices(ages), help=hint, key=_SLICES)
    if not by:
        st.info("Choose at least one column to slice by.")
        return
    study.show_groups(PAGE, ages, view.generator, view.threshold, by)
    csv_button(
        "Download these figures",
        lambda: ages.slices(by, view.threshold).drop(columns="values"),
        "detox-ages.csv",
        help="For every generator.",
    )


def show_estimators(ages: Ages, view: View) -> None:
    study.show_estimators(PAGE, ages)
    if pairs := list(combinations(ages.estimators, 2)):
        label = "First and second estimator"
        pair = sticky.one(st.selectbox, label, pairs, format_func=" and ".join, key="age_pair")
        draw(agreement_chart(ages, view.generator, *pair))


def show_outliers(ages: Ages, view: View) -> None:
    row = st.container(horizontal=True, vertical_alignment="bottom")
    estimator = sticky.one(row.selectbox, "Estimator", ages.estimators, width=360, key="outliers_by")
    found = ages.outliers(view.generator, estimator, view.threshold)
    pages = math.ceil(len(found) / _PER_PAGE)
    page = (
        sticky.number(row.number_input, f"Page, of {pages:,}", 1, pages, 1, width=160, key="outliers_page")
        if pages > 1
        else 1
    )
    st.markdown(
        f"**{len(found):,} of {len(ages.points(view.generator, estimator)):,} pictures** by "
        f"{plain(view.generator)} are estimated more than {view.threshold:g} years from the prompted age."
    )
    if len(found):
        st.caption("Worst first, by raw error. The estimator may be the one that is wrong, so look.")
        st.html(gallery(ages, found.iloc[(page - 1) * _PER_PAGE : page * _PER_PAGE]))


def show_export(ages: Ages, view: View) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="large"):
        hint = "Keep the pictures whose estimated age is within this many years of the prompted one."
        tolerance = sticky.number(
            st.slider, "Tolerance", 1, 20, int(TOLERANCE_YEARS), help=hint, width=360, key="within"
        )
        chosen = research.one_or_none(
            "According to", ages.estimators, None, "Every estimator", width=360, key="within_by"
        )
    estimator = chosen or None
    close = ages.within(tolerance, view.generator, estimator)
    st.markdown(f"**{len(close):,} pictures** by {plain(view.generator)} are within {tolerance} years.")
    st.caption(
        "What is kept reflects the estimator too: the ages and groups that it judges badly are thinned out."
    )
    st.download_button(
        "Download them as a zip",
        lambda: ages.export_bytes(tolerance, view.generator, estimator),
        "detox-portraits.zip",
        "application/zip",
        disabled=close.empty,
        on_click="ignore",
        type="primary",
        icon=":material/download:",
    )
    st.dataframe(close, hide_index=True)


def offer(ages: Ages, view: View) -> None:
    by = tuple(address.read(_SLICES, Several(_usual_slices(ages), Options.of(ages.columns, str))))
    make = partial(section, ages, by=by, threshold=view.threshold)
    add_to_report("portraits", (ages, by, view.threshold), lambda pictures: make(pictures=pictures))
    findings_button("Portraits", make, ages.names_left_out)
