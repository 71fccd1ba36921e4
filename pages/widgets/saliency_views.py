"""The three views of the Saliency page. Only the maps are jobs, so a change of drawing is instant."""

import numpy as np
import streamlit as st

from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.saliency import samples
from detox_core.explain.saliency.overlay import thumbnail
from detox_core.present.markup import MapGrid
from detox_core.present.markup.maps import average_maps, outlined
from detox_core.present.markup.pictures import frame
from detox_core.present.markup.regions import region_table
from detox_core.present.names import spoken_classes
from detox_core.result import Result
from pages.state.kinds import LIVE, VIEW
from pages.state.view import as_texts
from pages.widgets import sticky
from pages.widgets.own_pictures import own_pictures
from pages.widgets.waiting import required

CHOICES = {
    "all": "Any",
    "cell": "By label and answer",
    "fixed": "Fixed by the correction",
    "broken": "Broken by the correction",
    "uploaded": "Uploaded",
}
SHOWN = 6
_MIDDLE = (0.3, 0.3, 0.7, 0.7)


def _group(evaluator: Evaluator, codes: np.ndarray, key: str, first: int | None = None) -> int | None:
    options, names = [-1, *np.unique(codes).tolist()], evaluator.grouping().labels
    code = sticky.one(
        st.selectbox,
        "Group",
        options,
        first,
        format_func=lambda code: "Everyone" if code < 0 else names[code],
        key=sticky.of_study(key, evaluator.samples.spec),
    )
    return None if code < 0 else code


def _class(evaluator: Evaluator, title: str) -> int:
    classes, key = (
        spoken_classes(evaluator.samples),
        sticky.of_study(f"maps-{title.split()[-1].lower()}", evaluator.samples.spec),
    )
    return sticky.one(st.selectbox, title, range(len(classes)), format_func=classes.__getitem__, key=key)


def pictures_view(result: Result, kind: str, split: str, opacity: float) -> None:
    evaluator, version = result.evaluator, (result.trial, result.strength)
    bar = st.container(horizontal=True, vertical_alignment="bottom")
    choice = sticky.one(
        bar.selectbox, "Which pictures", list(CHOICES), format_func=CHOICES.__getitem__, key="which"
    )
    difference = sticky.flag(bar.toggle, "Show the difference", key="difference")
    pictures: np.ndarray | list[tuple[str, bytes]]
    if choice == "uploaded":
        if not (files := own_pictures(SHOWN)):
            return
        pictures, named = files, tuple(map(hash, files))
    else:
        with bar:
            code = _group(evaluator, evaluator.grouping().codes[evaluator.rows(split)], "maps-group")
            which = (
                (_class(evaluator, "Labelled"), _class(evaluator, "Original says"))
                if choice == "cell"
                else choice
            )
        wanted = ("map rows", version, split, code, which)
        rows = required(
            LIVE.of(evaluator), wanted, lambda: samples.matching_rows(result, split, code, which), slot="rows"
        )
        if not len(rows):
            st.info("No picture matches this choice.")
            return
        pages = -(-len(rows) // SHOWN)
        place = "-".join(
            [sticky.of_study("maps-page", evaluator.samples.spec), *as_texts([split, code, which])]
        )
        page = sticky.number(
            bar.number_input, f"Page ({len(rows):,} pictures)", 1, pages, 1, width=170, key=place
        )
        pictures = rows[(page - 1) * SHOWN : page * SHOWN]
        named = tuple(pictures)

    def grid() -> str:
        versions = {"Before": None, "After": result}
        return MapGrid.of(evaluator, pictures, kind, opacity).html(versions, taken=difference)

    st.html(
        required(
            LIVE.of(evaluator), ("maps", version, kind, named, opacity, difference), grid, slot="saliency"
        )
    )


def _sample(result: Result, kind: str, split: str) -> samples.Sample:
    key = ("map sample", result.trial, result.strength, kind, split)
    return required(
        VIEW.of(result.evaluator), key, lambda: samples.sample(result, kind, split), slot="saliency"
    )


def averages_view(result: Result, kind: str, split: str, opacity: float) -> None:
    hint = "Evidence for and against can cancel in an average. This shows its size alone (absolute values)."
    absolute = sticky.flag(st.toggle, "Ignore for and against", help=hint, key="absolute")
    st.html(average_maps(result.evaluator, _sample(result, kind, split), absolute=absolute, opacity=opacity))


def region_view(result: Result, kind: str, split: str, opacity: float) -> None:
    evaluator = result.evaluator
    start = [round(100 * edge) for edge in samples.preset_region(evaluator) or _MIDDLE]
    controls, measures = st.columns([1, 3], gap="medium")
    with controls:
        picture = st.empty()
        (left, right), (top, bottom) = (
            sticky.span(
                st.slider,
                title,
                0,
                100,
                (low, high),
                format="%d%%",
                key=sticky.of_study(key, evaluator.samples.spec),
            )
            for title, key, low, high in (
                ("Left to right", "x", start[0], start[2]),
                ("Top to bottom", "y", start[1], start[3]),
            )
        )
        rows = evaluator.rows(split)
        codes = evaluator.grouping().codes[rows]
        code = _group(evaluator, codes, "region-group", samples.preset_group(evaluator))
    region = (left / 100, top / 100, right / 100, bottom / 100)
    example = rows[0] if code is None else rows[codes == code][0]
    picture.image(outlined(thumbnail(frame(evaluator, int(example))), region), width="stretch")
    with measures:
        found = _sample(result, kind, split)
        if table := region_table(evaluator, found, region, code):
            st.html(table)
        else:
            st.info(
                f"Maps are drawn for the {samples.MOST_GROUPS} largest groups, and this is not one of them."
            )
    st.html(average_maps(evaluator, found, absolute=True, opacity=opacity, region=region))
