"""Choosing what to label, how far it has come, and putting it to use."""

import streamlit as st

from detox_core import Samples, Study
from detox_core.evaluation.labelling import Queues
from detox_core.storage.label_sheets import Labels, Sheet
from pages.widgets import address, sticky
from pages.widgets.download import csv_button
from pages.widgets.frame import errors_explained
from pages.widgets.session import amend
from pages.widgets.text import plain

_SHEET = "attribute"


def chosen_sheet(samples: Samples) -> Sheet:
    """The page ends here until there is one."""
    Sheet(samples, "")  # A study without pictures is told so first.
    if not (names := Sheet.names(samples)):
        st.markdown(
            "Name something that you can see in the pictures, and sort about a hundred of them with a click "
            "each. Detox guesses the rest. Your labels stay on this machine, and your table is not changed."
        )
        with st.container(width=520):
            _new_sheet(samples)
        st.stop()
    with st.sidebar:
        sheet = Sheet(samples, sticky.one(st.selectbox, "Attribute", names, key=_SHEET))
        with st.expander("Add a group"), st.form("more-groups", clear_on_submit=True, border=False):
            value = st.text_input("Group")
            if st.form_submit_button("Add"):
                with errors_explained():
                    sheet.offer([value])
        with st.expander("Label something else"):
            _new_sheet(samples)
    return sheet


def _new_sheet(samples: Samples) -> None:
    with st.form("new-sheet", border=False):
        name = st.text_input("What to label", placeholder="glasses", max_chars=60)
        values = st.text_input("Its groups, with commas between them", placeholder="yes, no", max_chars=300)
        if st.form_submit_button("Start labelling", type="primary"):
            with errors_explained():
                (sheet := Sheet(samples, name)).offer(values.split(","))
                named = {Sheet(samples, each).path: each for each in Sheet.names(samples)}
                address.update({_SHEET: named[sheet.path]})  # An earlier sheet keeps its spelling.
                st.rerun()


def standing(labels: Labels, queues: Queues) -> None:
    given = labels.codes(queues.learning)
    found, (first, second, third) = queues.accuracy(given), st.columns(3)
    first.metric("Labelled to learn from", f"{(given != queues.unknown).sum():,}")
    first.caption("About 100 give most of the gain.")
    second.metric(
        "Guessed right",
        f"{found.value:.0%}" if found.defined else "–",
        help="Each of your labels is hidden in turn and guessed from the others (cross-validation), with "
        "every group in every class weighed equally. Half of the pictures shown are the doubtful ones, so "
        "the rest tend to be guessed a little better.",
    )
    if found.defined:
        blind = 1 / len(set(given.tolist()) - {queues.unknown})
        second.caption(f"95% interval {found.low:.0%} to {found.high:.0%}. Chance gives about {blind:.0%}.")
    elif queues.can_guess:
        second.caption(f"Label {queues.fewest} pictures each of two groups.")
    else:
        second.caption("Guessing needs a model whose layers can be read.")
    third.metric("Labelled to test with", f"{(labels.codes(queues.test) != queues.unknown).sum():,}")
    third.caption("Test gaps rest on these alone.")


def takeaway(study: Study, sheet: Sheet, labels: Labels, queues: Queues) -> None:
    in_use = study.dataset.spec.groups == (sheet.name,)
    infer = st.toggle(
        "Learn from guessed groups",
        queues.can_guess and (bool(study.spec.infer_groups) or not in_use),
        help="Corrections also learn from the pictures that you did not label. Guesses never count in a gap.",
        disabled=not queues.can_guess,
    )
    if st.button("Use as the study's groups", type="primary", width="stretch", disabled=not labels.by_row):
        with errors_explained():
            amend(study, sheet.as_groups(infer=infer))
            st.rerun()
    if in_use:
        is_current = sheet.is_in(study.dataset.spec) and infer == bool(study.spec.infer_groups)
        later = "" if is_current else " Press the button again to bring in your changes."
        st.caption(f"The study's groups are “{plain(sheet.name)}”.{later}")
        st.page_link("pages/audit.py", label="Audit these groups", icon=":material/query_stats:")
        st.page_link("pages/compare.py", label="Find a correction", icon=":material/recommend:")
    csv_button(
        "Download the labels", sheet.table, "detox-labels.csv", width="stretch", disabled=not labels.by_row
    )
