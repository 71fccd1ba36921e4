"""Pictures that a user uploads to see their maps. They are held in memory, and outlast a reload."""

import secrets

import streamlit as st

from detox_core.data.pictures.decoding import BadPicture, decode
from pages.widgets import address
from pages.widgets.text import plain, warnings

_TRAY, _ROUND, _SKIPPED = "pictures", "own-pictures-round", "own-pictures-skipped"


@st.cache_resource(max_entries=16, show_spinner=False)
def _tray(name: str) -> dict[str, bytes]:
    return {}


def own_pictures(most: int) -> list[tuple[str, bytes]]:
    """(name, content) of the latest `most`. The uploader only hands files over, as it forgets them."""
    key = f"own-pictures-{st.session_state.get(_ROUND, 0)}"
    if uploads := st.file_uploader("Your pictures", accept_multiple_files=True, key=key):
        address.update({_TRAY: (name := address.get(_TRAY) or secrets.token_hex(8))})
        st.session_state[_SKIPPED] = _add(_tray(name), {file.name: file.getvalue() for file in uploads}, most)
        st.session_state[_ROUND] = st.session_state.get(_ROUND, 0) + 1
        st.rerun()
    warnings(st.session_state.get(_SKIPPED, ()))
    tray = _tray(address.get(_TRAY) or "")
    with st.container(horizontal=True):
        for name in list(tray):
            st.button(plain(f"Remove {name}"), icon=":material/close:", on_click=_remove, args=(tray, name))
    return list(tray.items())


def _add(tray: dict[str, bytes], files: dict[str, bytes], most: int) -> list[str]:
    """Returns what was left out, and why."""
    left_out = []
    for name, content in files.items():
        try:
            decode(content, name)
            tray[name] = content
        except BadPicture as error:
            left_out.append(f"“{name}” was skipped: {error.reason}.")
    if earlier := list(tray)[:-most]:
        left_out.append(f"Only the last {most} of {len(tray):,} pictures are kept.")
    for name in earlier:
        del tray[name]
    return left_out


def _remove(tray: dict[str, bytes], name: str) -> None:
    tray.pop(name, None)
    st.session_state.pop(_SKIPPED, None)
