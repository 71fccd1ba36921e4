"""The Setup form's controls. Each starts from a given value and keeps its choice across pages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from detox_core.present.drafting import uploads


@dataclass(frozen=True)
class Fields:
    """Controls that share a `scope`: the choices they depend on. In a new scope they start afresh."""

    scope: tuple[str | None, ...]

    def under(self, choice: str | None) -> "Fields":
        return Fields((*self.scope, choice))

    def _kept(self, label: str) -> dict[str, Any]:
        return {"key": f"setup {(*self.scope, label)!r}", "persist_state": "session"}

    def fill(self, label: str, value: str | list[str]) -> None:
        """From a callback."""
        st.session_state[self._kept(label)["key"]] = value

    def kind(self, label: str, names: dict[str, str], start: str, help: str) -> str:
        """One key of `names`, shown by its value."""
        options = list(names)
        return st.radio(
            label,
            options,
            options.index(start),
            format_func=names.__getitem__,
            horizontal=True,
            help=help,
            **self._kept(label),
        )

    def one(
        self,
        label: str,
        options: Sequence[str],
        start: str | None,
        help: str | None = None,
        shown: Callable[[str], str] = str,
    ) -> str | None:
        index = options.index(start) if start in options else None
        return st.selectbox(label, options, index, format_func=shown, help=help, **self._kept(label))

    def one_or_none(
        self, label: str, options: Sequence[str], start: str | None, help: str | None, none: str = "(none)"
    ) -> str:
        """One of `options`, or "" for none."""
        return self.one(label, ["", *options], start or "", help, lambda option: option or none) or ""

    def several(self, label: str, options: Sequence[str], start: Sequence[str], help: str) -> tuple[str, ...]:
        usable = [option for option in start if option in options]
        return tuple(st.multiselect(label, options, usable, help=help, **self._kept(label)))

    def text(
        self, label: str, start: str | None, placeholder: str, help: str | None, *, disabled: bool = False
    ) -> str:
        """The text without the spaces and quotation marks that come with a pasted path."""
        typed = st.text_input(
            label, start or "", placeholder=placeholder, help=help, disabled=disabled, **self._kept(label)
        )
        return typed.strip().strip("\"'")

    def file(
        self, label: str, start: str | None, placeholder: str, help: str, suffixes: Sequence[str]
    ) -> str:
        """A path, typed or filled in by an upload. The path outlives the upload control's page."""
        key, box = self._kept(label)["key"], st.container()
        upload = st.file_uploader(
            f"Upload: {label}",
            [suffix for suffix in suffixes if suffix in uploads.SUFFIXES],
            key=f"{key} upload",
            on_change=lambda: st.session_state.update({key: ""}),
            label_visibility="collapsed",
        )
        # On every run, because the one that stores a large file may be interrupted by the next click.
        if upload:
            st.session_state[key] = _stored(upload.file_id, upload)
        with box:
            return self.text(label, start, placeholder, help, disabled=upload is not None)

    def switch(self, label: str, start: bool, help: str) -> bool:
        return st.toggle(label, start, help=help, **self._kept(label))

    def share(self, label: str, start: float, least: float, help: str) -> float:
        return st.slider(label, least, 1.0, start, 0.01, format="percent", help=help, **self._kept(label))

    def number(self, label: str, start: int | None, placeholder: str, help: str) -> int | None:
        """A whole number. The core, not the control, says which are usable."""
        kept = self._kept(label)
        # Only a control whose own default is None can be emptied again.
        st.session_state.setdefault(kept["key"], start)
        return st.number_input(label, value=None, step=1, placeholder=placeholder, help=help, **kept)

    def decimal(self, label: str, start: float | None, placeholder: str, help: str) -> float | None:
        kept = self._kept(label)
        st.session_state.setdefault(kept["key"], start)
        return st.number_input(label, value=None, format="%g", placeholder=placeholder, help=help, **kept)


@st.cache_resource(max_entries=32, show_spinner="Keeping the upload", validate=lambda old: Path(old).exists())
def _stored(file_id: str, _upload: UploadedFile) -> str:
    return str(uploads.store(_upload.name, _upload.getvalue()))
