"""The data half of the Setup form: where the data set is, and what its columns are for."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from detox_core.data.sources import Source, open_source
from detox_core.data.splits import ROLES
from detox_core.errors import DetoxError
from detox_core.spec import DEMO, Spec
from pages.widgets.setup.fields import Fields
from pages.widgets.text import plain

_ROLE_CHOICES = (*ROLES, "fit+tune", "train+fit+tune")
_MOST_SPLITS = 12


def _by_path(fields: Fields, current: Spec) -> str:
    return fields.text(
        "Label table or folder",
        "" if current.data == DEMO else current.data,
        "path/to/labels.csv",
        "A CSV, TSV, xlsx or Parquet table with one row for each picture, the folder that holds it, or a "
        "folder in FairFace's layout. The path is on the machine that runs Detox.",
    )


# Each way to give data: its name, and the controls that lead to a path ("" until there is one).
_ORIGINS: dict[str, tuple[str, Callable[[Fields, Spec], str]]] = {
    "demo": ("Drawn demo", lambda fields, current: DEMO),
    "path": ("Label table or FairFace", _by_path),
}


@st.cache_resource(max_entries=4, show_spinner="Reading the table", validate=lambda old: old.unchanged())
def _opened(path: str) -> Source:
    return open_source(path)


def choose_source(fields: Fields, current: Spec) -> Source | None:
    origin = fields.kind(
        "Data set",
        {origin: name for origin, (name, _) in _ORIGINS.items()},
        "demo" if current.data == DEMO else "path",
        "The demo's portraits are drawn by Detox. Your own data is read in place and stays on this machine.",
    )
    if not (path := _ORIGINS[origin][1](fields, current)):
        st.caption("Give a path and press Enter. Detox then guesses what the columns are for.")
        return None
    source = _opened(path)
    st.caption(plain(f"{source.layout}: {len(source.table):,} rows, {len(source.columns)} columns"))
    return source


def choose_task(fields: Fields, source: Source, start: Spec) -> Spec:
    """`start` with the chosen target, positive class and groups, any of which may still be missing."""
    left, right = st.columns(2)
    with left:
        target = fields.one("Target", source.columns, start.target, "The column that the model predicts.")
    classes, positive, problem = [], None, None
    try:
        if target:
            classes, positive = source.classes(target, start)
    except DetoxError as error:
        problem = error
    with right:
        positive = fields.under(target).one(
            "Positive class", classes, positive, "The answer that counts as “yes” in hits and false alarms."
        )
    groups = fields.several(
        "Groups",
        source.columns,
        start.groups,
        "The protected attributes, whose groups should be treated alike. With several columns, each "
        "combination of their values is a group. Numbers are put into bins.",
    )
    if problem:
        raise problem
    return replace(start, target=target, positive=positive, groups=groups)


def choose_details(fields: Fields, source: Source, spec: Spec) -> Spec:
    """`spec` with the choices that the guesses usually get right."""
    if source.path == DEMO:
        return spec
    with st.expander("More: pictures and splits"):
        image = fields.one_or_none(
            "Image column", source.columns, spec.image_column, "The column that names each picture's file."
        )
        folder = fields.text(
            "Images folder",
            spec.images_folder,
            "beside the table",
            "Needed only if the file names are neither absolute nor relative to the table.",
        )
        split = fields.one_or_none(
            "Split column", source.columns, spec.split_column, "With none, Detox deals the rows by seed."
        )
        roles = _choose_roles(fields.under(split), source, split, spec) if split else {}
        identity = fields.one_or_none(
            "Identity column",
            source.columns,
            spec.identity_column,
            "Rows with one value, such as pictures of one person, are dealt into the same split.",
        )
        seed = fields.number("Seed", spec.seed, "0", "Decides how rows are dealt into splits.")
    return replace(
        spec,
        image_column=image,
        images_folder=folder or None,
        split_column=split,
        split_roles=roles,
        identity_column=identity,
        seed=seed or 0,
    )


def _choose_roles(fields: Fields, source: Source, column: str, spec: Spec) -> dict[str, str]:
    given = spec.split_roles if column == spec.split_column else {}
    try:
        names = source.values(column)
    except DetoxError:
        return given  # Loading reports it; raising here would hide the rest of the form.
    if len(names) > _MOST_SPLITS:
        return given
    options = list(dict.fromkeys([*_ROLE_CHOICES, *given.values()]))
    roles = {}
    for name, side in zip(names, itertools.cycle(st.columns(2))):
        with side:
            label = f"Role of “{plain(name)}”"
            roles[name] = fields.one_or_none(label, options, given.get(name), None, "automatic")
    return {name: role for name, role in roles.items() if role}
