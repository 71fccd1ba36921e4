"""The pictures to label. Neither a class nor a guess is shown, as either would sway the answer."""

import streamlit as st

from detox_core import DetoxError
from detox_core.evaluation.labelling import Queues
from detox_core.storage.label_sheets import UNSURE, Labels, Sheet
from pages.widgets import sticky
from pages.widgets.text import plain

_ACROSS, _AT_ONCE, _PIXELS = 6, 12, 320
_LEARN, _TEST, _DONE = "To learn from", "To test with", "Labelled"
_WHY = {
    _LEARN: "Pictures that Detox is least sure of alternate with random ones. Each click is stored at once.",
    _TEST: "Gaps are measured on test pictures that you labelled, never on guesses. These come at random, "
    "since pictures picked for being hard would distort the gap. Label them in order and skip none; a few "
    "hundred give a useful figure.",
    _DONE: "The latest first. Click another group to change a label, or the same one to take it back.",
}
_BATCHES, _FAILURE = "label-batches", "label-failure"


def grid(sheet: Sheet, labels: Labels, queues: Queues) -> None:
    view = sticky.one(
        st.segmented_control, "Pictures", list(_WHY), default=_LEARN, label_visibility="collapsed", key="pile"
    )
    with st.container():
        st.caption(_WHY[view] if queues.can_guess or view != _LEARN else "Each click is stored at once.")
        if failure := st.session_state.pop(_FAILURE, None):
            st.error(f"That label was not stored. {plain(failure)}", icon=":material/error:")
    # A batch stays put while it is labelled, so that no picture moves from under the pointer.
    batches, key = st.session_state.setdefault(_BATCHES, {}), (sheet.samples.digest, sheet.name, view)
    if key not in batches:
        batches.clear()
        batches[key] = _waiting(view, labels, queues)
    if not (rows := batches[key][:_AT_ONCE]):
        st.info("Nothing is labelled yet." if view == _DONE else "No such picture is left to label.")
        batches.clear()
        return
    for start in range(0, len(rows), _ACROSS):
        for column, row in zip(st.columns(_ACROSS), rows[start : start + _ACROSS], strict=False):
            with column:
                _tile(sheet, labels, row)
    if st.button("Next pictures", icon=":material/arrow_forward:"):
        waiting = _waiting(view, labels, queues)
        # Test pictures that were passed over come again at once. Others wait until the queue has run out.
        ahead = set(waiting if view == _TEST else batches[key][_AT_ONCE:])
        batches[key] = [row for row in waiting if row in ahead] or waiting
        st.rerun()


def _waiting(view: str, labels: Labels, queues: Queues) -> list[int]:
    if view == _DONE:
        return list(reversed(labels.by_row))
    if view == _TEST:
        return queues.to_test_with(labels.by_row)
    return queues.to_learn_from(labels.codes(queues.learning), labels.by_row)


def _tile(sheet: Sheet, labels: Labels, row: int) -> None:
    name, key = plain(sheet.samples.names[row]), f"label-{sheet.path.stem}-{row}"
    try:
        st.image(sheet.picture(row, _PIXELS), width="stretch")
    except DetoxError as error:
        st.caption(plain(error))
        return
    # The file decides, as another tab may have written to it. Setting it always would undo a quick click.
    if st.session_state.get(key) != labels.by_row.get(row):
        st.session_state[key] = labels.by_row.get(row)
    st.pills(
        f"Group of {name}",
        [*labels.values, UNSURE],
        format_func=lambda value: plain(value) or "Can't tell",
        label_visibility="collapsed",
        wrap=True,
        key=key,
        on_change=_store,
        args=(sheet, row, key),
    )


def _store(sheet: Sheet, row: int, key: str) -> None:
    try:
        sheet.put(row, st.session_state[key])
    except DetoxError as error:
        st.session_state[_FAILURE] = error
