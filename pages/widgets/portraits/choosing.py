"""Which pictures are judged, by which estimators, and how the results are cut."""

from dataclasses import dataclass
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from detox_core.present.drafting import PRESET_BACKBONES, Source
from detox_core.studies.ages import DEFAULT_BACKBONE, OUTLIER_YEARS, Ages, AgeSpec, audit_ages, statuses
from pages.state.kinds import LONG
from pages.widgets import address, research, sticky
from pages.widgets.waiting import found, required, retry

PART = "portraits"
_OWN, _PATH, _SEEN = "own_portraits", "portraits_path", "portraits_seen"


@dataclass(frozen=True)
class View:
    generator: str
    threshold: float


def audited() -> tuple[Ages, View]:
    """Draws the sidebar. The page ends here until there is a result, so what needs one follows the form."""
    hint = "A table that names each picture and its prompted age. Off: the demo."
    if own := sticky.flag(st.sidebar.toggle, "Use your own pictures", help=hint, key=_OWN):
        ages = _on_request(place := st.container(horizontal=True))
    else:
        ages, place = _estimated(AgeSpec()), st.sidebar
    generator = ages.generators[0]
    if len(ages.generators) > 1:
        look: dict[str, Any] = {"label_visibility": "collapsed", "width": 360} if own else {}
        generator = sticky.one(place.selectbox, "Generator", ages.generators, key="generator", **look)
    hint = "An outlier's estimated age is more than this many years from the prompted one."
    threshold = sticky.number(
        st.sidebar.slider, "Outlier threshold", 1, 40, int(OUTLIER_YEARS), help=hint, key="outliers"
    )
    return ages, View(generator, threshold)


def _estimated(spec: AgeSpec) -> Ages:
    return required(LONG, spec, lambda: audit_ages(spec), slot="ages")


def _on_request(row: DeltaGenerator) -> Ages:
    """The button is apart from the form and never disabled, so that no choice moves it from under a click."""
    pressed = row.button("Estimate ages", type="primary")
    with st.sidebar:
        path = research.table_control("Picture paths are absolute, or start at the table.", _PATH)
    if not path:
        research.ask("Give your table in the sidebar.")
    if pressed:
        sticky.allow(path)
    source = research.opened(path)
    with st.sidebar:
        spec = _own_form(source, path)
    if pressed:
        retry(LONG, spec)
        sticky.allow(spec)
    if not sticky.is_allowed(spec):
        research.ask("Choose columns of estimates or models in the sidebar, then press **Estimate ages**.")
    if st.session_state.get(_SEEN) != spec:
        st.session_state[_SEEN] = spec
        if (job := found(LONG, spec)) and job.state == "done" and job.result.tables_changed():
            retry(LONG, spec)
    ages = _estimated(spec)
    # Not read again by itself: a generator at work rewrites its table faster than models can judge it.
    if ages.tables_changed():
        st.warning(
            "A table has changed since these figures. Press the button again.", icon=":material/warning:"
        )
    return ages


def judge_next(table: str) -> None:
    """A button's callback: turn to the results, with this table filled in."""
    sticky.allow(table)
    address.update({_OWN: True, _PATH: table, PART: None})


def _own_form(source: Source, path: str) -> AgeSpec:
    columns, states, made = source.columns, statuses(source), []

    def own(name: str, hint: str) -> dict[str, Any]:
        return {"key": research.of_table(name, path), "help": hint}

    hint = "The column of the ages that were asked for."
    prompted = research.one_or_none("Prompted age", columns, "prompted_age", "(none)", **own("asked", hint))
    hint = "Ages from another tool, such as MiVOLO. With two or more estimators you see whether they agree."
    estimates = sticky.several(st.multiselect, "Columns of estimates", columns, **own("estimates", hint))
    models = research.several_or_typed(
        "Model",
        list(dict.fromkeys([DEFAULT_BACKBONE, *PRESET_BACKBONES.values()])),
        help="A pretrained network gets an age head, fitted on the real photographs. You can also type a "
        "name on the hub, or the path of a checkpoint that outputs an age or age brackets. With no columns "
        "of estimates and no model, the first one is used.",
        key="age_models",
    )
    hint = (
        "A table of real faces with a column `age`, and the same columns of estimates if you use any. It "
        "gives each estimator's own error and the calibration."
    )
    real = research.path_control("Real photographs", hint, "real_photographs")
    hint = "The columns to compare by. Each is tested alone, and so are their combinations."
    groups = sticky.several(
        st.multiselect, "Groups", columns, ("gender", "region"), **own("age_groups", hint)
    )
    hint = "The column that says which model drew each picture."
    generator = research.one_or_none("Generator column", columns, None, "(automatic)", **own("maker", hint))
    if states:
        hint, usual = "Rows with any other status are left out.", [state for state in states if states[state]]
        made = sticky.several(st.multiselect, "Made", list(states), usual, **own("made", hint))
    with st.expander("Model options"):
        size = sticky.number(
            st.number_input, "Image size", 16, 1024, None, placeholder="Automatic", key="age_size"
        )
        hint = "A checkpoint's architecture, such as resnet18."
        arch = sticky.text(st.text_input, "Architecture", placeholder="Its own", help=hint, key="age_arch")
        hint = "What each of a checkpoint's outputs stands for, in order: 0-9, 10-19, …, 70+."
        brackets = sticky.text(st.text_input, "Age brackets", help=hint, key="age_brackets")
    return AgeSpec(
        data=path,
        prompted=prompted or None,
        groups=tuple(groups),
        generator=generator or None,
        made=tuple(made),
        estimates=tuple(estimates),
        models=models,
        arch=arch.strip() or None,
        image_size=size,
        brackets=tuple(filter(None, map(str.strip, brackets.split(",")))),
        real=real or None,
    )
