"""The part of the Setup form that says where the data set is."""

import itertools
from typing import Any

import streamlit as st

from detox_core import Choice, Spec
from detox_core.present import drafting
from detox_core.present.drafting import TABLE_SUFFIXES, Draft, join_columns, run_files, split_names
from detox_core.spec import DEMO
from pages.state.kinds import READING
from pages.widgets.questions import Answer
from pages.widgets.real_faces import offer_real_faces
from pages.widgets.setup.fields import Fields
from pages.widgets.text import plain
from pages.widgets.waiting import finished, found, retry

_PATIENCE_SECONDS = 1.5
_USUAL = "Found, or asked for"
_LABELS = {"join_on": "Key columns", "sheet": "Sheets", "encoding": "Encoding"}


def choose_data(fields: Fields, current: Spec) -> Draft | None:
    """The chosen data, or None while the page shows why there is none yet."""
    origin = fields.kind(
        "Data set",
        {DEMO: "Drawn demo", "own": "Your own data"},
        DEMO if current.data == DEMO else "own",
        "The demo's portraits are drawn by Detox. Your own data stays on this machine.",
    )
    if origin == DEMO:
        offer_real_faces()
        return _opened(Spec(), "")
    path = fields.file(
        "Label table, folder or zip",
        "" if current.data == DEMO else current.data,
        "Type a path, or upload below",
        "A table with one row for each picture; a folder or zip that holds one, or a folder for each class; "
        "or a well-known data set such as FairFace or CelebA. A path is on the machine that runs Detox.",
        (*TABLE_SUFFIXES, ".zip"),
    )
    if not path:
        st.caption("Detox then guesses what the columns are for.")
        return None
    opening, answer = _opening(fields.under(path), path, current if path == current.data else Spec())
    with st.container(key="in-view-opening"):
        draft = _opened(opening, "", answer)
    if draft is None:
        return None
    source = draft.source
    st.caption(plain(f"{source.layout}: {len(source.table):,} rows, {len(source.columns)} columns"))
    given = draft.starting_from(current).images_folder
    if draft.has_pictures and not given:
        return draft
    with st.expander("Pictures kept elsewhere", expanded=bool(given) or not draft.suggested.scores):
        folder = fields.under(path).file(
            "Folder or zip of pictures",
            given,
            "Type a path, or upload below",
            "Needed if the file names are neither absolute nor relative to the table.",
            (".zip",),
        )
        draft = _opened(opening, folder)
        if draft and not draft.has_pictures:
            st.caption("None of the pictures was found yet. A column of scores needs none.")
    return draft


def _opening(fields: Fields, path: str, start: Spec) -> tuple[Spec, Answer]:
    """What it takes to read the tables, and where the answers on their keys, sheets and encoding go."""
    joined: list[str] = []
    with st.expander("Join other tables, sheets and encoding", expanded=bool(start.join)):
        hint = "More columns, such as predictions or patients, in any order of rows. A key matches them."
        starts = itertools.chain(start.join or (), itertools.repeat(""))
        for number, given in enumerate(starts, 1):
            label = "Table to join" if number == 1 else f"Table to join ({number})"
            if not (file := fields.file(label, given, "Type a path, or upload below", hint, TABLE_SUFFIXES)):
                break
            joined.append(file)
        hint = "Several models' or seeds' answers on the same pictures, a file for each."
        runs = fields.text("Files of runs", start.runs if run_files(start) else "", "run*/preds.csv", hint)
        fields = fields.under(repr((joined, runs)))
        start = start if tuple(joined) == (start.join or ()) else Spec()
        keys = fields.text("Key columns", _spelt(start.join_on), _USUAL, "The key's name in each table.")
        sheets = fields.text("Sheets", _spelt(start.sheet), _USUAL, "The sheet to read of each workbook.")
        encoding = fields.text("Encoding", start.encoding, "UTF-8", "Of a text table, such as cp1252.")

    def answer(choice: Choice) -> None:
        for name, value in choice.settings.items():
            fields.fill(_LABELS[name], _spelt(value))

    lists: dict[str, Any] = {"join": joined, "join_on": split_names(keys), "sheet": split_names(sheets)}
    return Spec(data=path, runs=runs or None, encoding=encoding or None, **lists), answer


def _spelt(value: str | tuple[str, ...] | None) -> str:
    return value if isinstance(value, str) else join_columns(value or ())


def _opened(opening: Spec, folder: str, answer: Answer | None = None) -> Draft | None:
    key, slot = drafting.draft_key(opening, folder), "pictures" if folder else "data"
    if (job := found(READING, key)) and job.state == "done" and not job.result.source.unchanged():
        retry(READING, key)
    return finished(
        READING, key, lambda: Draft(opening, folder), slot=slot, patience=_PATIENCE_SECONDS, answer=answer
    )
