"""What the finished runs show."""

import streamlit as st

from detox_core.studies.reconstruction import Runs, charts, verdicts
from detox_core.studies.reconstruction.analysis import Analysis
from detox_core.studies.reconstruction.report import gallery, section
from pages.widgets.figures import draw
from pages.widgets.reconstruction.charts import relative_gaps
from pages.widgets.reporting import add_to_report
from pages.widgets.text import notes, plain


def show_findings(analysis: Analysis, *, whole: bool) -> None:
    st.subheader(
        "The paper's findings" + ("" if whole else ", so far"), anchor=False, help="arXiv 2501.11752"
    )
    found = verdicts.findings(analysis)
    for column, finding in zip(st.columns(len(found), border=True), found, strict=True):
        column.markdown(f"**{finding.claim}**  \n:gray-badge[{finding.outcome}]")
        column.caption(plain(finding.evidence))


def show_errors(analysis: Analysis) -> None:
    st.subheader("Error by mix and tone", anchor=False, help="Mean squared error, with pixels from 0 to 1.")
    _beside_gaps(analysis, "mse")
    notes([f"Rings are single repeats. {verdicts.interval_note(analysis)}"])
    st.dataframe(verdicts.gap_rows(analysis), hide_index=True)


def _beside_gaps(analysis: Analysis, measure: str) -> None:
    for column, chart in zip(st.columns(2), (charts.by_mix, charts.gaps), strict=True):
        with column:
            draw(chart(analysis, measure))


def mix_control(analysis: Analysis) -> float:
    first = analysis.shares.index(analysis.most_even)
    return st.radio("Mix to look into", analysis.shares, first, verdicts.mix_name, horizontal=True)


def show_deviation(analysis: Analysis) -> None:
    st.subheader("Does uncertainty warn of the gap?", anchor=False)
    notes([verdicts.DEVIATION])
    _beside_gaps(analysis, "latent_std")
    share = mix_control(analysis)
    st.markdown(plain(verdicts.deviation_and_error(analysis, share)))
    draw(charts.error_by_deviation(analysis, share))


def show_confounds(analysis: Analysis) -> None:
    share = mix_control(analysis)
    st.subheader("Is it the diagnoses?", anchor=False)
    if analysis.levels:
        names = analysis.levels
        level = st.selectbox("Label level", list(names), format_func=names.__getitem__, width=320)
        st.markdown(plain(verdicts.diagnosis_verdict(analysis, share, level)))
        mix, within = st.columns(2)
        with mix:
            notes([verdicts.mix_summary(analysis, level)])
            draw(charts.diagnosis_mix(analysis, level))
        with within:
            notes(["The adjusted gap weighs every diagnosis equally. Errors are pooled over the test folds."])
            draw(charts.within_diagnoses(analysis, share, level))
    else:
        st.caption("To find out, choose diagnosis columns under “Groups and diagnoses” in the sidebar.")
    st.subheader("Is it the contrast?", anchor=False)
    st.markdown(plain(verdicts.contrast_verdict(analysis, share)))
    draw(relative_gaps(analysis))
    notes([verdicts.CONTRAST, verdicts.interval_note(analysis)])


def _consent(runs: Runs) -> str:
    """Asked anew for each data set, and kept out of the address so that no link can give it."""
    return f"show-pictures-{runs.data.spec.key}"


def _may_show(runs: Runs) -> bool:
    return runs.data.pictures.drawn or st.session_state.get(_consent(runs), False)


def show_gallery(runs: Runs) -> None:
    if not runs.data.pictures.drawn:
        st.toggle("Show the pictures", key=_consent(runs), persist_state="session")
        st.caption("They may show skin disease. While this is off they stay out of this page and the report.")
    if _may_show(runs):
        repeats = sorted({run.repeat for run in runs.runs})
        repeat = st.radio("Repeat", repeats, format_func=lambda repeat: str(repeat + 1), horizontal=True)
        st.html(gallery(runs, repeat))


def offer(runs: Runs) -> None:
    shown = _may_show(runs)
    identity = (runs.data, runs.settings, len(runs.runs), shown)
    add_to_report("reconstruction", identity, lambda pictures: section(runs, pictures=pictures and shown))
