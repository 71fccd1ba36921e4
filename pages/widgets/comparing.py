"""Settings that travel between Debias and Compare, and the comparison that runs in the background."""

import secrets

import streamlit as st

from detox_core import Comparison, Goal, Result, Settings, Spec, Study
from detox_core.live import studies as live
from detox_core.methods import AIM, CRITERION, FLOOR, METHODS
from detox_core.present.readable import method_name, method_title
from pages.state.kinds import LONG
from pages.widgets import address, sticky
from pages.widgets.controls import as_controls, criterion_control
from pages.widgets.text import plain
from pages.widgets.waiting import follow, found, started

_FLOOR = "floor"


@st.cache_resource(max_entries=256, show_spinner=False)
def _pinboard(name: str) -> dict[str, list[tuple[Settings, float]]]:
    return {}


def pins(spec: Spec) -> list[tuple[Settings, float]]:
    """The address names this tab's pinboard, so that a refresh finds the pins and their comparison again."""
    name = address.get("pins") or st.session_state.setdefault("pinboard", secrets.token_hex(4))
    pinned = _pinboard(name).setdefault(spec.key, [])
    if pinned:
        address.update({"pins": name})
    return pinned


def pin_button(result: Result) -> None:
    pinned, this = pins(result.evaluator.samples.spec), (result.trial.settings, result.strength)
    if this in pinned:
        st.button("Unpin from Compare", icon=":material/keep_off:", on_click=pinned.remove, args=(this,))
    else:
        st.button("Pin for Compare", icon=":material/keep:", on_click=pinned.append, args=(this,))


def open_in_debias(result: Result) -> None:
    """The measure stays the page's, unless the method itself was fitted to one."""
    controls = as_controls(result.trial.settings, result.strength)
    if CRITERION not in result.trial.method.options:
        del controls[CRITERION.name]
    address.go("pages/debias.py", controls)


def usual_methods(study: Study) -> tuple[str, ...]:
    usual = Comparison(study).methods
    return tuple(name for name in METHODS if name in usual)


def comparison_controls(study: Study) -> tuple[tuple[str, ...], Goal]:
    usable = [name for name, method in METHODS.items() if not study.obstacle(method)]
    with st.expander("Methods to try"):
        methods = sticky.several(
            st.pills,
            "Methods",
            usable,
            usual_methods(study),
            format_func=method_name,
            key="methods",
            label_visibility="collapsed",
        )
    aims = {**AIM.choices, _FLOOR: "Find enough in every group"}
    if study.dataset.every_class:
        del aims[_FLOOR]
    aim = sticky.one(st.selectbox, AIM.title, aims, help=AIM.help, key="goal")
    floor = 0
    if aim == _FLOOR:
        floor = sticky.number(
            st.slider, "Share to find", 50, 99, 90, format="%d%%", help=FLOOR.help, key="to_find"
        )
    criterion = criterion_control(study)
    loss = sticky.number(
        st.slider,
        "Accuracy you would give up",
        0,
        20,
        round(100 * Goal().accuracy_loss),
        format="%d points",
        help="A correction that costs more group-balanced accuracy than this is not recommended.",
        key="accuracy_loss",
    )
    allow_groups = sticky.flag(
        st.toggle,
        "Allow methods that need the group",
        help="They must be told each person's group whenever they decide, which is often not allowed.",
        key="allow_groups",
    )
    return tuple(name for name in usable if name in methods), Goal(
        criterion, loss / 100, allow_groups, "gap" if floor else aim, floor / 100
    )


def current_comparison(
    study: Study, methods: tuple[str, ...], goal: Goal, *, now: bool = False
) -> tuple[Comparison, bool]:
    """The comparison so far, and whether it is whole. The page ends here until there is one."""
    key, mine = (study, methods, goal, tuple(pins(study.dataset.spec))), f"comparing-{study.spec.key}"
    if not methods and not key[-1]:
        st.info("Choose at least one of the **Methods to try**, or pin a correction on the Debias page.")
        st.stop()
    place = st.empty()
    if not now and mine not in st.session_state and found(LONG.of(study), key) is None:
        with place.container():
            st.markdown(
                "Detox searches each method's layers and strengths without looking at the test pictures, "
                "and recommends one."
            )
            tried = "; ".join(map(method_title, methods)) or "none"
            st.caption(plain(f"Methods to try: {tried}. Pinned: {len(key[-1])}."))
            if not st.button("Run the comparison", type="primary", icon=":material/play_arrow:"):
                st.stop()
        place.empty()
    with st.container():
        st.session_state[mine] = True
        job = started(LONG.of(study), key, lambda: live.compare(*key), slot="compare")
        whole = follow(job, watch=lambda: job.partial and job.partial.entries)
    # The original alone would read as a verdict, before anything has been tried.
    if not job.partial or (not whole and len(job.partial.entries) < 2):
        st.stop()
    return job.partial, whole
