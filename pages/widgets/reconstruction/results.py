"""What the finished runs show."""

import streamlit as st

from detox_core.studies import reconstruction
from detox_core.studies.reconstruction import (
    Analysis,
    Runs,
    findings,
    gallery,
    mix_name,
    picture_rows,
    section,
)
from pages.widgets import sticky
from pages.widgets.download import csv_button
from pages.widgets.reporting import add_to_report
from pages.widgets.research import PAGE, findings_button
from pages.widgets.text import plain

# Colour alone would not tell them apart for every reader.
_BADGES = {
    "Reproduced": ":blue-badge[:material/check_circle: Reproduced]",
    "Partly reproduced": ":violet-badge[:material/contrast: Partly reproduced]",
    "Not reproduced": ":orange-badge[:material/cancel: Not reproduced]",
    "Undecided": ":gray-badge[:material/help: Undecided]",
}


def show_findings(analysis: Analysis, *, whole: bool) -> None:
    st.subheader("Do the paper's findings hold here?" + ("" if whole else " So far"), anchor=False)
    found = findings(analysis)
    for column, finding in zip(st.columns(len(found), border=True), found, strict=True):
        column.markdown(f"{plain(finding.meaning)}  \n{_BADGES[finding.outcome]}")
    with st.expander("The evidence for each"):
        PAGE.say(*map(str, found))


def mix_control(analysis: Analysis) -> float:
    return sticky.one(
        st.radio,
        "Mix to look into",
        analysis.shares,
        analysis.most_even,
        format_func=mix_name,
        horizontal=True,
        key="vae_mix",
    )


def show_confounds(analysis: Analysis) -> None:
    share, names, levels = mix_control(analysis), analysis.levels, []
    if names:
        levels = [
            sticky.one(
                st.selectbox, "Label level", list(names), format_func=names.__getitem__, key="vae_level"
            )
        ]
    else:
        st.caption(
            "To allow for diagnoses, choose their columns under “Groups and diagnoses” in the sidebar."
        )
    reconstruction.show_confounds(PAGE, analysis, share, levels)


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
        findings_button("Reconstruction", lambda: section(runs), runs.data.intake.excluded["name"])
        csv_button("Download each picture's error", lambda: picture_rows(runs), "detox-reconstruction.csv")
