"""The figures and charts of an age audit."""

from collections.abc import Iterator

import streamlit as st

from detox_core.errors import with_code
from detox_core.present.report.blocks import Section
from detox_core.studies.ages import Ages, charts, tables
from detox_core.studies.ages.report import gallery, section
from pages.state.view import Options, Several
from pages.widgets import address, sticky
from pages.widgets.download import csv_button
from pages.widgets.figures import draw, headlines
from pages.widgets.portraits.choosing import View
from pages.widgets.portraits.figures import agreement_chart, main_figures
from pages.widgets.reporting import add_to_report
from pages.widgets.research import answer, bullets, findings_button, table
from pages.widgets.text import notes, plain, warnings

_EXAMPLES, _SLICES = 8, "age_slices"


def show_cautions(ages: Ages, *, spelt_out: bool) -> None:
    """Those of the audit's own groups. Another slicing adds its own beside its figures."""
    found = ages.warnings()
    warnings(planted := with_code(found, "drift-planted"))
    if lines := [line for line in found if line not in planted]:
        with st.expander(
            f"Cautions about these figures ({len(lines)})", spelt_out, icon=":material/warning:"
        ):
            bullets(lines)


def show_results(ages: Ages, view: View) -> None:
    answer(ages.verdicts(generator=view.generator))
    if ages.pictures and len(examples := ages.examples(view.generator, ages.estimators[0], _EXAMPLES)):
        with st.container(gap=None):
            st.html(gallery(ages, examples))
            notes([f"Picked by prompted age and group, not by error. Estimates by {ages.estimators[0]}."])
    show_cautions(ages, spelt_out=not ages.drawn)
    overall = ages.overall(view.threshold)
    for estimator in _side_by_side(ages):
        headlines(main_figures(ages, overall, view.generator, estimator))
        draw(charts.estimated_against_prompted(ages, view.generator, estimator))
    st.caption(tables.SCATTER_KEY)
    with st.expander("All figures"):
        for rows in tables.narrow(tables.figures(overall, view.threshold)):
            table(rows)
    if len(left_out := ages.left_out()):
        st.subheader("Not scored", anchor=False)
        table(tables.left_out(left_out))
    with st.expander("How this was measured"):
        notes(ages.notes())


def _usual_slices(ages: Ages) -> list[str]:
    return list(ages.spec.groups[:1] or ages.columns[:1])


def show_groups(ages: Ages, view: View) -> None:
    hint = "Choose several for their intersections."
    if not (
        by := sticky.several(
            st.multiselect, "Slice by", ages.columns, _usual_slices(ages), help=hint, key=_SLICES
        )
    ):
        st.info("Choose at least one column to slice by.")
        return
    answer(ages.verdicts(by, generator=view.generator))
    shown = ages.warnings()
    warnings(line for line in ages.warnings(by) if line not in shown)
    slices = ages.slices(by, view.threshold)
    chosen = slices[slices["generator"] == view.generator]
    for estimator in _side_by_side(ages):
        draw(charts.group_errors(chosen, view.generator, estimator))
    st.caption(tables.GROUPS_KEY)
    errors, accuracy = tables.narrow(tables.figures(chosen, view.threshold).drop(columns="Generator"))
    table(errors)
    with st.expander("How closely the estimates follow the prompted age"):
        table(accuracy)
    csv_button(
        "Download these figures",
        lambda: slices.drop(columns="values"),
        "detox-ages.csv",
        help="For every generator.",
    )


def show_estimators(ages: Ages, view: View) -> None:
    st.subheader("Each estimator's own error", anchor=False)
    st.caption(tables.OWN_KEY)
    own = tables.own_errors(ages.own_errors())
    table(own.drop(columns=["What it is", "Root mean square", "Intercept"]))
    notes(f"{name} is {what}." for name, what in own[["Estimator", "What it is"]].to_numpy())
    st.subheader("Do they agree?", anchor=False)
    pairs = ages.agreement()
    if (chosen := pairs[pairs["generator"] == view.generator]).empty:
        st.caption("Agreement needs two or more estimators.")
    else:
        table(tables.agreement(chosen).drop(columns="Generator"))
        options = list(zip(chosen["first"], chosen["second"], strict=True))
        first, second = sticky.one(
            st.selectbox, "First and second estimator", options, format_func=" and ".join, key="age_pair"
        )
        draw(agreement_chart(ages, view.generator, first, second))
    if len(lines := ages.calibration()):
        st.subheader("Calibration", anchor=False)
        st.caption(tables.CALIBRATION_KEY)
        table(tables.calibration(lines))


def offer(ages: Ages, view: View) -> None:
    by = tuple(address.read(_SLICES, Several(_usual_slices(ages), Options.of(ages.columns, str))))

    def make(pictures: bool) -> Section:
        return section(ages, by=by, threshold=view.threshold, pictures=pictures)

    add_to_report("portraits", (ages, by, view.threshold), make)
    findings_button("Portraits", lambda: make(False))


def _side_by_side(ages: Ages) -> Iterator[str]:
    """Each estimator, while inside its own titled column."""
    for start in range(0, len(ages.estimators), 2):
        columns = st.columns(min(2, len(ages.estimators)), gap="large")
        for column, estimator in zip(columns, ages.estimators[start:], strict=False):
            with column:
                st.subheader(plain(estimator), anchor=False)
                yield estimator
