"""Which pictures are judged, by which estimators, and how the results are cut."""

from dataclasses import dataclass
from typing import Any

import streamlit as st

from detox_core.data.sources import open_source
from detox_core.data.spec import Spec
from detox_core.models.choice import PRESET_BACKBONES
from detox_core.studies.ages import (
    DEFAULT_BACKBONE,
    OUTLIER_YEARS,
    Ages,
    AgeSpec,
    audit_ages,
)
from pages.state.kinds import LONG, READING
from pages.widgets.controls import KEPT
from pages.widgets.setup.fields import Fields
from pages.widgets.waiting import finished, required

IN_SESSION: dict[str, Any] = {"persist_state": "session"}
_OWN, _PATH, _READING, _JUDGED = "own_portraits", "portraits_path", "portraits_reading", "judged_portraits"


@dataclass(frozen=True)
class View:
    generator: str
    threshold: float


def audited() -> tuple[Ages, View]:
    """Draws the sidebar. The page ends here until there is a result."""
    spec, reading = AgeSpec(), 0
    viewing = st.sidebar.container()
    hint = "A table that names each picture and its prompted age. Off: the demo."
    if st.sidebar.toggle("Use your own pictures", help=hint, key=_OWN, **IN_SESSION):
        with st.sidebar:
            _own_form()
        if _JUDGED not in st.session_state:
            st.info(
                "Describe your pictures in the sidebar, then press **Estimate ages**.",
                icon=":material/arrow_back:",
            )
            st.stop()
        spec, reading = st.session_state[_JUDGED]
    ages = required(LONG, (spec, reading), lambda: audit_ages(spec), slot="ages")
    with viewing:
        generator = ages.generators[0]
        if len(ages.generators) > 1:
            generator = st.selectbox("Generator", ages.generators, key="generator", **IN_SESSION)
        hint = "An outlier's estimated age is more than this many years from the prompted one."
        threshold = st.slider(
            "Outlier threshold", 1, 40, int(OUTLIER_YEARS), help=hint, key="outliers", **KEPT
        )
    return ages, View(generator, threshold)


def judge_next(table: str) -> None:
    """A button's callback: turn to the results, with this table filled in."""
    st.session_state.update({_OWN: True, _PATH: table, "portraits": "Results"})
    st.session_state.pop(_JUDGED, None)
    _read_again()


def _read_again() -> None:
    # A new object, so that no other tab's earlier reading of the same path is taken for this one.
    st.session_state[_READING] = object()


def _own_form() -> None:
    hint = "A table, or the folder or zip that holds it. Picture paths are absolute or start at the table."
    path = st.text_input("Table or folder", help=hint, key=_PATH, **IN_SESSION).strip()
    if not path:
        return
    st.button(
        "Read again", icon=":material/refresh:", help="After the files have changed.", on_click=_read_again
    )
    reading = st.session_state.setdefault(_READING, object())
    if (
        source := finished(READING, ("portraits", path, reading), lambda: open_source(path), slot="portraits")
    ) is None:
        return
    columns, fields = list(source.columns), Fields(("portraits", Spec(data=path).key))
    prompted = fields.one(
        "Prompted age", columns, "prompted_age", "The column of the ages that were asked for."
    )
    groups = fields.several("Groups", columns, ("gender", "region"), "The columns to compare by.")
    hint = "The column that says which model drew each picture."
    generator = fields.one_or_none("Generator column", columns, "generator", hint, "(automatic)")
    estimates = fields.several("Columns of estimates", columns, (), "Ages from another tool, such as MiVOLO.")
    models = st.multiselect(
        "Models",
        list(dict.fromkeys([DEFAULT_BACKBONE, *PRESET_BACKBONES.values()])),
        accept_new_options=True,
        help="A pretrained network gets an age head, fitted on the real photographs. You can also type a "
        "name on the hub, or the path of a checkpoint that outputs an age or age brackets.",
        key="age_models",
        **IN_SESSION,
    )
    hint = (
        "A table of real faces with a column `age`, and the same columns of estimates if you use any. It "
        "gives each estimator's own error and the calibration."
    )
    real = st.text_input("Real photographs", help=hint, key="real_photographs", **IN_SESSION).strip()
    with st.expander("Model options"):
        size = fields.number("Image size", None, "Automatic", "Pictures are resized to this.")
        hint = "A checkpoint's architecture, such as resnet18."
        arch = st.text_input("Architecture", placeholder="Guessed", help=hint, key="age_arch", **IN_SESSION)
        hint = "What each of a checkpoint's outputs stands for, in order: 0-9, 10-19, …, 70+."
        brackets = st.text_input("Age brackets", help=hint, key="age_brackets", **IN_SESSION)
    spec = AgeSpec(
        data=path,
        prompted=prompted,
        groups=groups,
        generator=generator or None,
        estimates=estimates,
        models=tuple(models),
        arch=arch.strip() or None,
        image_size=size,
        brackets=tuple(filter(None, map(str.strip, brackets.split(",")))),
        real=real or None,
    )
    estimators = len(estimates) + len(models)
    if estimators < 2:
        st.caption("Choose two or more estimators, from columns or models, to see whether they agree.")
    if st.button("Estimate ages", type="primary", disabled=not (prompted and estimators), width="stretch"):
        st.session_state[_JUDGED] = (spec, reading)
    if st.session_state.get(_JUDGED, (spec, reading)) != (spec, reading):
        st.caption("The results still show the earlier choices.")
