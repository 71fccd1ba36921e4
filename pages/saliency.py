"""Where the model looks, before and after the correction."""

import streamlit as st

from detox_core import Result
from detox_core.methods import STRENGTHS
from detox_core.present.markup import THRESHOLD_NOTE, Averages, MapGrid, evidence_moved, frames, map_kinds
from detox_core.present.readable import SPLIT_NAMES
from pages.state.kinds import LIVE, VIEW
from pages.widgets import sticky
from pages.widgets.controls import correction_controls, split_control
from pages.widgets.debias.correction import current_trial
from pages.widgets.frame import begin
from pages.widgets.picture_set import chosen_pictures, group_control, pictures_key, show_grid
from pages.widgets.session import grouped_study
from pages.widgets.slider import send_frames, stage
from pages.widgets.text import notes, plain, warnings
from pages.widgets.waiting import finished, required, started

_MIDDLE = (0.3, 0.3, 0.7, 0.7)


def pictures_view() -> None:
    bar = st.container(horizontal=True, vertical_alignment="bottom")
    pictures = chosen_pictures(bar, study, split, [result])
    taken = sticky.flag(bar.toggle, "Show what was taken away", key="difference")

    view = trial, kind, opacity, taken, *pictures_key(pictures)

    def at_rest() -> tuple[str, str]:
        grid = MapGrid.of(study, pictures, kind, opacity)
        return grid.frames(trial, [strength], taken=taken)[0], grid.backdrops

    def every_strength() -> list[str]:
        grid = MapGrid.of(study, pictures, kind, opacity)
        return frames(STRENGTHS, lambda at: grid.frames(trial, [at], taken=taken)[0])

    drawn = len(pictures) and show_grid(
        study, pictures, (*view, strength), at_rest, lambda found: stage("strength", view, *found)
    )
    if drawn and trial.is_linear and not kinds[kind].slow:
        send_frames("strength", view, started(LIVE.of(study), view, every_strength, slot="frames"))
    if drawn and strength and trial.correction.changes_network and not kinds[kind].slow:
        with sentence:
            moved = finished(
                VIEW.of(study), ("moved", *asked), lambda: evidence_moved(result, kind, split), slot="moved"
            )
            st.markdown(plain(moved or ""))


def averages() -> Averages:
    return required(VIEW.of(study), ("averages", *asked), lambda: Averages(result, kind, split), slot="maps")


def averages_view() -> None:
    hint = "Evidence for and against can cancel in an average. This shows its size alone (absolute values)."
    absolute = sticky.flag(st.toggle, "Ignore for and against", help=hint, key="absolute")
    st.html(averages().html(absolute=absolute, opacity=opacity))


def region_view() -> None:
    found = averages()
    start, edges = [round(100 * edge) for edge in found.region or _MIDDLE], []
    *places, last = st.columns(3, gap="medium")
    for place, title, name, span in zip(
        places, ("Left to right", "Top to bottom"), "xy", (start[::2], start[1::2]), strict=True
    ):
        key = sticky.of_study(name, study.dataset.spec)
        edges.append(sticky.span(place.slider, title, 0, 100, (span[0], span[1]), format="%d%%", key=key))
    with last:
        code = group_control(study, split, "region-group", found.group)
    (left, right), (top, bottom) = edges
    region = (left / 100, top / 100, right / 100, bottom / 100)
    st.html(found.html(absolute=True, opacity=opacity, region=region))
    st.html(found.measures(region, code))


VIEWS = {"Pictures": pictures_view, "Averages": averages_view, "Region": region_view}

begin("Saliency", "Which parts of a picture the model uses, before and after the correction.")
study = grouped_study()
if study.predictor.inputs is None:
    st.info("Saliency maps need the model itself, and this study has only its scores. Give a model on Setup.")
    st.stop()
kinds, obstacles = map_kinds(study)
with st.sidebar:
    settings, strength = correction_controls(study)
    split = split_control()
    kind = sticky.one(
        st.selectbox, "Kind of map", list(kinds), format_func=lambda k: kinds[k].title, key="map"
    )
    notes([kinds[kind].description, *obstacles])
    opacity = sticky.number(st.slider, "Opacity", 0.0, 1.0, 0.75, step=0.05, key="opacity")
with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
    view = sticky.one(
        st.radio, "Show", list(VIEWS), horizontal=True, label_visibility="collapsed", key="maps"
    )
    applied = st.empty()

with st.container():
    trial = current_trial(study, settings, split)
    result, asked = Result(trial, strength), (trial, strength, kind, split)
    applied.caption(plain(f"After: {trial.method.title}. Shown: {SPLIT_NAMES[split]}."))
    warnings(study.cautions())
    if not trial.correction.changes_network:
        st.info(THRESHOLD_NOTE)
sentence = st.container(key="at-rest")
VIEWS[view]()
