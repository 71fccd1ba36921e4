"""What the finished runs show."""

import streamlit as st

from detox_core.studies.reconstruction import Runs, charts, verdicts
from detox_core.studies.reconstruction.analysis import Analysis
from detox_core.studies.reconstruction.report import gallery, picture_rows, section
from pages.widgets import sticky
from pages.widgets.download import csv_button
from pages.widgets.figures import draw
from pages.widgets.reconstruction.charts import relative_gaps
from pages.widgets.reporting import add_to_report
from pages.widgets.research import bullets, findings_button
from pages.widgets.text import notes, plain

# Colour alone would not tell them apart for every reader.
_BADGES: dict[verdicts.Outcome, str] = {
    "Reproduced": ":blue-badge[:material/check_circle: Reproduced]",
    "Partly reproduced": ":violet-badge[:material/contrast: Partly reproduced]",
    "Not reproduced": ":orange-badge[:material/cancel: Not reproduced]",
    "Undecided": ":gray-badge[:material/help: Undecided]",
}


def show_findings(analysis: Analysis, *, whole: bool) -> None:
    st.subheader("Do the paper's findings hold here?" + ("" if whole else " So far"), anchor=False)
    found = verdicts.findings(analysis)
    for column, finding in zip(st.columns(len(found), border=True), found, strict=True):
        column.markdown(f"{plain(finding.meaning)}  \n{_BADGES[finding.outcome]}")
    with st.expander("The evidence for each"):
        bullets(map(str, found))


def show_errors(analysis: Analysis) -> None:
    st.subheader("Error by mix and tone", anchor=False, help="Mean squared error, with pixels from 0 to 1.")
    _beside_gaps(analysis, "mse")
    notes([f"Rings are single repeats. {verdicts.interval_note(analysis)}"])
    st.dataframe(verdicts.gap_rows(analysis).drop(columns=verdicts.DEVIATION_GAP), hide_index=True)


def _beside_gaps(analysis: Analysis, measure: str) -> None:
    for column, chart in zip(st.columns(2), (charts.by_mix, charts.gaps), strict=True):
        with column:
            draw(chart(analysis, measure))


def mix_control(analysis: Analysis) -> float:
    return sticky.one(
        st.radio,
        "Mix to look into",
        analysis.shares,
        analysis.most_even,
        format_func=verdicts.mix_name,
        horizontal=True,
        key="vae_mix",
    )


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
        level = sticky.one(
            st.selectbox,
            "Label level",
            list(names),
            format_func=names.__getitem__,
            width=320,
            key="vae_level",
        )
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
        repeats = sorted({run.repeat + 1 for run in runs.runs})
        st.html(gallery(runs, sticky.one(st.radio, "Repeat", repeats, horizontal=True, key="vae_repeat") - 1))


def offer(runs: Runs) -> None:
    shown = _may_show(runs)
    identity = (runs.data, runs.settings, len(runs.runs), shown)
    add_to_report("reconstruction", identity, lambda pictures: section(runs, pictures=pictures and shown))
    with st.container(horizontal=True):
        findings_button("Reconstruction", lambda: section(runs))
        csv_button("Download each picture's error", lambda: picture_rows(runs), "detox-reconstruction.csv")
