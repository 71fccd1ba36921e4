"""Text that came from users, shown as text."""

import re
from collections.abc import Iterable

import streamlit as st

from detox_core import DetoxError, Notice
from pages.widgets.field_names import FIELDS

_MARKUP = re.compile(r"[!-/:-@\[-`{-~]")
# Streamlit finds emoji codes, links and arrows after it has removed escapes; a word joiner hides them.
# It goes nowhere else, since it would spoil an option that is copied from the page.
_AFTER_ESCAPES = re.compile(r"(:(?=//|[\w+/-]+:)|(?<=www)\.|@(?=\w)|[-<>~](?=[->=]+(?:\s|$)))")


def plain(text: object) -> str:
    """Text for anywhere that Streamlit reads Markdown. A remedy names the field, not the flag."""
    notice = text.notice if isinstance(text, DetoxError) else text
    worded = notice.naming(FIELDS) if isinstance(notice, Notice) else str(notice)
    guarded = _AFTER_ESCAPES.sub("\\1\u2060", " ".join(worded.split("\n")))
    return _MARKUP.sub(lambda match: "\\" + match[0], guarded)


def notes(lines: Iterable[str]) -> None:
    if text := "  \n".join(map(plain, filter(None, lines))):
        st.caption(text)


def warnings(lines: Iterable[str]) -> None:
    for line in lines:
        st.warning(plain(line), icon=":material/warning:")
