"""The portraits that miss their age, and the export of those that keep to it."""

import math

import streamlit as st

from detox_core.studies.ages import TOLERANCE_YEARS, Ages
from detox_core.studies.ages.report import gallery
from pages.widgets import research, sticky
from pages.widgets.portraits.choosing import View
from pages.widgets.text import plain

_PER_PAGE = 32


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
