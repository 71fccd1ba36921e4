"""The Portraits page's age audit: which pictures are judged, and the parts that show it."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from detox_core.present.drafting import PRESET_BACKBONES, Source
from detox_core.studies import ages as study
from detox_core.studies.ages import DEFAULT_BACKBONE, OUTLIER_YEARS, Ages, AgeSpec, audit_ages, statuses
from pages.state.kinds import LONG
from pages.state.view import Options, Several
from pages.widgets import address, research, sticky
from pages.widgets.download import csv_button, file_button
from pages.widgets.figures import draw
from pages.widgets.reporting import add_to_report
from pages.widgets.research import PAGE, findings_button
from pages.widgets.text import plain
from pages.widgets.waiting import found, required, retry

PART = "portraits"
_OWN, _PATH, _SEEN = "own_portraits", "portraits_path", "portraits_seen"
_PER_PAGE, _SLICES = 32, "age_slices"


@dataclass(frozen=True)
class View:
    generator: str
    threshold: float


def audited() -> tuple[Ages, View]:
    """Draws the sidebar. The page ends here until there is a result, so what needs one follows the form."""
    hint = "A table that names each picture and its prompted age. Off: the demo."
    if own := sticky.flag(st.sidebar.toggle, "Use your own pictures", help=hint, key=_OWN):
        ages = _on_request(place := st.container(horizontal=True))
    else:
        ages, place = required(LONG, AgeSpec(), audit_ages, slot="ages"), st.sidebar
    generator = ages.generators[0]
    if len(ages.generators) > 1:
        look: dict[str, Any] = {"label_visibility": "collapsed", "width": 360} if own else {}
        generator = sticky.one(place.selectbox, "Generator", ages.generators, key="generator", **look)
    hint = "An outlier's estimated age is more than this many years from the prompted one."
    threshold = sticky.number(
        st.sidebar.slider, "Outlier threshold", 1, 40, int(OUTLIER_YEARS), help=hint, key="outliers"
    )
    return ages, View(generator, threshold)


def _on_request(row: DeltaGenerator) -> Ages:
    """The button is apart from the form and never disabled, so that no choice moves it from under a click."""
    pressed = row.button("Estimate ages", type="primary")
    with st.sidebar:
        path = research.table_control("Picture paths are absolute, or start at the table.", _PATH)
    if not path:
        research.ask("Give your table in the sidebar.")
    if pressed:
        sticky.allow(path)
    source = research.opened(path)
    with st.sidebar:
        spec = _own_form(source, path)
    if pressed:
        retry(LONG, spec)
        sticky.allow(spec)
    if not sticky.is_allowed(spec):
        research.ask("Choose columns of estimates or models in the sidebar, then press **Estimate ages**.")
    if st.session_state.get(_SEEN) != spec:
        st.session_state[_SEEN] = spec
        if (job := found(LONG, spec)) and job.state == "done" and job.result.tables_changed():
            retry(LONG, spec)
    ages = required(LONG, spec, lambda: audit_ages(spec), slot="ages")
    # Not read again by itself: a generator at work rewrites its table faster than models can judge it.
    if ages.tables_changed():
        st.warning(
            "A table has changed since these figures. Press the button again.", icon=":material/warning:"
        )
    return ages


def judge_next(table: str) -> None:
    """A button's callback: turn to the results, with this table filled in."""
    sticky.allow(table)
    address.update({_OWN: True, _PATH: table, PART: None})


def _own_form(source: Source, path: str) -> AgeSpec:
    columns, states, made = source.columns, statuses(source), []

    def own(name: str, hint: str) -> dict[str, Any]:
        return {"key": research.of_table(name, path), "help": hint}

    hint = "The column of the ages that were asked for."
    prompted = research.one_or_none("Prompted age", columns, "prompted_age", "(none)", **own("asked", hint))
    hint = "Ages from another tool, such as MiVOLO. With two or more estimators you see whether they agree."
    estimates = sticky.several(st.multiselect, "Columns of estimates", columns, **own("estimates", hint))
    models = research.several_or_typed(
        "Model",
        list(dict.fromkeys([DEFAULT_BACKBONE, *PRESET_BACKBONES.values()])),
        help="A pretrained network gets an age head, fitted on the real photographs. You can also type a "
        "name on the hub, or the path of a checkpoint that outputs an age or age brackets. With no columns "
        "of estimates and no model, the first one is used.",
        key="age_models",
    )
    hint = (
        "A table of real faces with a column `age`, and the same columns of estimates if you use any. It "
        "gives each estimator's own error and the calibration."
    )
    real = research.path_control("Real photographs", hint, "real_photographs")
    hint = "The columns to compare by. Each is tested alone, and so are their combinations."
    groups = sticky.several(
        st.multiselect, "Groups", columns, ("gender", "region"), **own("age_groups", hint)
    )
    hint = "The column that says which model drew each picture."
    generator = research.one_or_none("Generator column", columns, None, "(automatic)", **own("maker", hint))
    if states:
        hint, usual = "Rows with any other status are left out.", [state for state in states if states[state]]
        made = sticky.several(st.multiselect, "Made", list(states), usual, **own("made", hint))
    with st.expander("Model options"):
        size, arch = research.model_options("age")
        hint = "What each of a checkpoint's outputs stands for, in order: 0-9, 10-19, …, 70+."
        brackets = sticky.text(st.text_input, "Age brackets", help=hint, key="age_brackets")
    return AgeSpec(
        data=path,
        prompted=prompted or None,
        groups=tuple(groups),
        generator=generator or None,
        made=tuple(made),
        estimates=tuple(estimates),
        models=models,
        arch=arch,
        image_size=size,
        brackets=tuple(filter(None, map(str.strip, brackets.split(",")))),
        real=real or None,
    )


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
        draw(study.agreement_chart(ages, view.generator, *pair))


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
        st.html(study.gallery(ages, found.iloc[(page - 1) * _PER_PAGE : page * _PER_PAGE]))


def show_export(ages: Ages, view: View) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="large"):
        hint = "Keep the pictures whose estimated age is within this many years of the prompted one."
        tolerance = sticky.number(
            st.slider, "Tolerance", 1, 20, int(study.TOLERANCE_YEARS), help=hint, width=360, key="within"
        )
        chosen = research.one_or_none(
            "According to", ages.estimators, None, "Every estimator", width=360, key="within_by"
        )
    close = ages.within(tolerance, view.generator, chosen or None)
    st.markdown(f"**{len(close):,} pictures** by {plain(view.generator)} are within {tolerance} years.")
    st.caption(
        "What is kept reflects the estimator too: the ages and groups that it judges badly are thinned out."
    )
    file_button(
        "Download them as a zip",
        lambda: ages.zipped(close),
        "detox-portraits.zip",
        "application/zip",
        disabled=close.empty,
        type="primary",
    )
    st.dataframe(close, hide_index=True)


def offer(ages: Ages, view: View) -> None:
    by = tuple(address.read(_SLICES, Several(_usual_slices(ages), Options.of(ages.columns, str))))
    make = partial(study.section, ages, by=by, threshold=view.threshold)
    add_to_report("portraits", (ages, by, view.threshold), lambda pictures: make(pictures=pictures))
    findings_button("Portraits", make)
