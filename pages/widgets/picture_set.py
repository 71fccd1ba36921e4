"""The pictures that a user filters, picks or uploads. Uploads are held in memory, and outlast a reload."""

import secrets
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from detox_core import Result, Study
from detox_core.explain.gallery import SHOWN, matching_rows
from detox_core.present.markup import MapGrid
from detox_core.present.readable import spoken_classes
from pages.state.kinds import LIVE
from pages.state.view import as_texts
from pages.widgets import address, sticky
from pages.widgets.text import plain, warnings
from pages.widgets.waiting import finished

T = TypeVar("T")
Pictures = np.ndarray | list[tuple[str, bytes]]  # rows, or files' names and contents
_TRAY, _ROUND, _SKIPPED = "pictures", "own-pictures-round", "own-pictures-skipped"
_CHOICES = {
    "all": "Any",
    "cell": "By label and answer",
    "fixed": "Fixed by the correction",
    "broken": "Broken by the correction",
    "disputed": "Where the methods disagree",
    "picked": "Picked",
    "uploaded": "Uploaded",
}


def chosen_pictures(bar: DeltaGenerator, study: Study, split: str, results: Sequence[Result]) -> Pictures:
    """The controls go in `bar`. Where there are no pictures, the page says why."""
    choices = {name: label for name, label in _CHOICES.items() if name != "disputed" or len(results) > 1}
    choice = sticky.one(bar.selectbox, "Which pictures", choices, key="which")
    if choice == "uploaded":
        return _uploaded()
    if choice == "picked":
        if not (picked := _picked(study)):
            st.info("Nothing is picked yet. Show other pictures, and press a number under them.")
        return np.array(picked, int)
    with bar:
        code = group_control(study, split, "maps-group")
        which = (_class(study, "Labelled"), _class(study, "Original says")) if choice == "cell" else choice
    key = ("matching", split, which, code, *versions_key(results))
    rows = finished(
        LIVE.of(study), key, lambda: matching_rows(study, split, which, code, results), slot="rows"
    )
    if rows is None or not len(rows):
        if rows is not None:
            st.info("No picture matches this choice.")
        return []
    place = "-".join([sticky.of_study("maps-page", study.dataset.spec), *as_texts([split, code, which])])
    pages = -(-len(rows) // SHOWN)
    page = sticky.number(
        bar.number_input, f"Page ({len(rows):,} pictures)", 1, pages, 1, width=170, key=place
    )
    return rows[(page - 1) * SHOWN : page * SHOWN]


def versions_key(results: Sequence[Result]) -> list[Hashable]:
    return [(result.trial, result.strength) for result in results]


def pictures_key(pictures: Pictures) -> list[int]:
    return pictures.tolist() if isinstance(pictures, np.ndarray) else list(map(hash, pictures))


def show_grid(
    study: Study,
    pictures: Pictures,
    key: Sequence[Hashable],
    html: Callable[[], T],
    draw: Callable[[T], object],
) -> bool:
    """Whether it is drawn. Under it, each of the study's pictures can be picked for later."""
    if not (
        drawn := finished(
            LIVE.of(study), ("maps", *key, *pictures_key(pictures)), html, slot="maps", patience=0.8
        )
    ):
        return False
    with st.container(key="numbered"):
        draw(drawn)
    if isinstance(pictures, np.ndarray):
        picked, name = _picked(study), sticky.of_study("picked", study.dataset.spec)
        with st.container(horizontal=True, vertical_alignment="center"):
            for number, row in enumerate(pictures.tolist(), 1):
                then = [own for own in picked if own != row] if row in picked else [*picked, row]
                st.button(
                    f"{'Unpick' if row in picked else 'Pick'} {number}",
                    disabled=len(then) > SHOWN,
                    on_click=address.update,
                    args=({name: ".".join(map(str, then)) or None},),
                )
            st.caption(f"{len(picked)} of {SHOWN} picked. See them under **Which pictures**.")
    return True


def _picked(study: Study) -> list[int]:
    texts = (address.get(sticky.of_study("picked", study.dataset.spec)) or "").split(".")
    rows = dict.fromkeys(int(text[:12]) for text in texts if text.isdecimal())
    return [row for row in rows if row < len(study.dataset)][:SHOWN]


def group_control(study: Study, split: str, key: str, first: int | None = None) -> int | None:
    grouping = study.grouping()
    groups = {code: grouping.labels[code] for code in np.unique(grouping.codes[study.rows(split)]).tolist()}
    key = sticky.of_study(key, study.dataset.spec)
    code = sticky.one(st.selectbox, "Group", {-1: "Everyone"} | groups, first, key=key)
    return None if code < 0 else code


def _class(study: Study, title: str) -> int:
    key = sticky.of_study(f"maps-{title.split()[-1].lower()}", study.dataset.spec)
    return sticky.one(st.selectbox, title, dict(enumerate(spoken_classes(study.dataset))), key=key)


@st.cache_resource(max_entries=16, show_spinner=False)
def _tray(name: str) -> dict[str, bytes]:
    return {}


def _uploaded() -> list[tuple[str, bytes]]:
    """The latest few. The uploader only hands files over, as it forgets them."""
    key = f"own-pictures-{st.session_state.get(_ROUND, 0)}"
    if uploads := st.file_uploader("Your pictures", accept_multiple_files=True, key=key):
        address.update({_TRAY: (name := address.get(_TRAY) or secrets.token_hex(8))})
        st.session_state[_SKIPPED] = _add(_tray(name), [(file.name, file.getvalue()) for file in uploads])
        st.session_state[_ROUND] = st.session_state.get(_ROUND, 0) + 1
        st.rerun()
    warnings(st.session_state.get(_SKIPPED, ()))
    tray = _tray(address.get(_TRAY) or "")
    with st.container(horizontal=True):
        for name in list(tray):
            st.button(plain(f"Remove {name}"), icon=":material/close:", on_click=_remove, args=(tray, name))
    return list(tray.items())


def _add(tray: dict[str, bytes], files: list[tuple[str, bytes]]) -> list[str]:
    """Returns what was left out, and why."""
    left_out = []
    for name, content in files:
        if problem := MapGrid.unreadable(name, content):
            left_out.append(f"“{name}” was skipped: {problem}.")
            continue
        while tray.setdefault(name, content) != content:
            name = f"another {name}"
    if earlier := list(tray)[:-SHOWN]:
        left_out.append(f"Only the last {SHOWN} of {len(tray):,} pictures are kept.")
    for name in earlier:
        del tray[name]
    return left_out


def _remove(tray: dict[str, bytes], name: str) -> None:
    tray.pop(name, None)
    st.session_state.pop(_SKIPPED, None)
