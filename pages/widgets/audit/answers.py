"""An audit on a page, and the pictures behind its confusion tables."""

import streamlit as st

from detox_core import Audit, Choice, Study
from detox_core.explain.gallery import confusion_rows
from detox_core.live.previews import growing_audit
from detox_core.metrics.counts import ODDS
from detox_core.present.markup import commonest_mistake, confusion_tables, picture_strip, worst_first
from detox_core.present.tables import mistakes_table
from pages.state.kinds import VIEW
from pages.state.view import Number
from pages.widgets import address, sticky
from pages.widgets.controls import ASKED_SLICE
from pages.widgets.figures import show_table
from pages.widgets.partial import partial_audit
from pages.widgets.session import answer
from pages.widgets.text import plain
from pages.widgets.waiting import follow, started

PER_PAGE = 15
MOST_CLASSES_AS_BUTTONS, MOST_CLASSES_IN_TABLE = 3, 6


def current_audit(study: Study, split: str, by: tuple[str, ...], criterion: str = ODDS) -> Audit:
    """The page ends here until the model has seen the pictures, with the figures of some meanwhile."""
    job = started(VIEW.of(study), ("audit", split, by), lambda: growing_audit(study, split, by))

    def answered(choice: Choice) -> None:
        answer(choice)
        st.session_state[ASKED_SLICE] = by

    with st.container():
        job.wait(0.25)  # Stored answers come at once, and need no partial figures to flash by.
        if not follow(job, meanwhile=lambda partial: partial_audit(partial, criterion), answer=answered):
            st.stop()
    return job.result


def confusion_browser(study: Study, split: str, audit: Audit) -> None:
    by = audit.grouping.columns
    view = "-".join([sticky.of_study("", study.dataset.spec), *by])
    left, right = st.columns([2, 3], gap="medium")
    with left:
        groups = {code: audit.grouping.labels[code] for code in worst_first(audit)} | {-1: "Everyone"}
        code = sticky.one(st.selectbox, "Group", groups, key=f"group{view}")
        group = None if code < 0 else code
        choose = _cell_buttons if len(audit.classes) <= MOST_CLASSES_AS_BUTTONS else _cell_lists
        label, predicted = choose(audit, group, f"{view}-{code}")
    with right:
        rows = confusion_rows(study, split, by=by, code=group, label=label, predicted=predicted)
        names = audit.spoken[label], audit.spoken[predicted]
        st.markdown(plain("{:,} labelled “{}” where the model says “{}”".format(len(rows), *names)))
        page = 1
        if (pages := -(-len(rows) // PER_PAGE)) > 1:
            key = f"page{view}-{code}-{label}-{predicted}-{split}"
            page = sticky.number(st.number_input, f"Page (1 to {pages:,})", 1, pages, 1, key=key, width=150)
        if len(rows):
            st.html(picture_strip(study, rows[(page - 1) * PER_PAGE : page * PER_PAGE], by=by))


def _cell_buttons(audit: Audit, group: int | None, key: str) -> tuple[int, int]:
    names, last = (f"labelled{key}", f"says{key}"), len(audit.classes) - 1
    row, place = (
        address.read(name, Number(int(first), 0, last))
        for name, first in zip(names, commonest_mistake(audit, group), strict=True)
    )
    chosen = row, place
    counts, width = audit.confusion(group), len(audit.classes) + 1
    for column, name in zip(st.columns(width, vertical_alignment="bottom")[1:], audit.spoken, strict=True):
        column.caption(plain(f"says {name}"), text_alignment="center")
    for label, name in enumerate(audit.spoken):
        head, *columns = st.columns(width, vertical_alignment="center")
        head.caption(plain(f"labelled {name}"))
        for predicted, column in enumerate(columns):
            column.button(
                f"{'✓' if label == predicted else '✗'} {counts[label, predicted]:,}",
                key=f"confusion-{label}-{predicted}",
                type="primary" if (label, predicted) == chosen else "secondary",
                width="stretch",
                on_click=address.update,
                args=(dict(zip(names, (label, predicted), strict=True)),),
            )
    return chosen


def _cell_lists(audit: Audit, group: int | None, key: str) -> tuple[int, int]:
    if len(audit.classes) <= MOST_CLASSES_IN_TABLE:
        st.html(confusion_tables(audit, [group]))
    else:
        show_table(mistakes_table(audit, group))
    classes, (label, predicted) = dict(enumerate(audit.spoken)), commonest_mistake(audit, group)
    return (
        sticky.one(st.selectbox, "Labelled", classes, label, key=f"labelled{key}"),
        sticky.one(st.selectbox, "Model says", classes, predicted, key=f"says{key}"),
    )
