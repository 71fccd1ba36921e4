"""The prompt grid, and drawing it with a text-to-image model."""

from functools import partial
from pathlib import Path

import pandas as pd
import streamlit as st

from detox_core import DetoxError
from detox_core.studies.portraits import (
    OK,
    PRESETS,
    Drawing,
    Grid,
    check_installed,
    generate,
    parse_ages,
    read_folder,
)
from pages.state.kinds import DRAWING
from pages.widgets import sticky
from pages.widgets.download import csv_button
from pages.widgets.research import preset_control, several_or_typed
from pages.widgets.research.ages import judge_next
from pages.widgets.text import plain
from pages.widgets.waiting import follow, retry, started, watched

_LATEST_SHOWN = 6


@st.cache_data(max_entries=4, show_spinner=False)
def _prompts(grid: Grid) -> pd.DataFrame:
    return grid.prompts()


def _grid() -> Grid:
    """Draws the sidebar. Each preset keeps its own edits."""
    with st.sidebar:
        hint = "Full has the scale of the published study: 30 ages, 212 nationalities and 2 genders."
        name = preset_control(PRESETS, hint, "grid")
        start, key = PRESETS[name], f"grid_{name}_{{}}".format
        hint = "Use {age}, {gender}, and {nationality} or {country}."
        area = partial(sticky.text, st.text_area, height="content")
        template = area("Template", start.template, help=hint, key=key("template"))
        hint = "Ages and ranges with a step, such as 10, 18, 20-70:5."
        ages = area("Ages", ", ".join(map(str, start.ages)), help=hint, key=key("ages"))
        countries = several_or_typed(
            "Countries",
            sorted(start.countries),
            placeholder=f"All {len(start.countries)}",
            help="To add one, or to change its region, type Name=Nationality=Region.",
            key=key("countries"),
        )
        genders = several_or_typed("Genders", start.genders, start.genders, key=key("genders"))
        hint = "A sample with equal numbers of each age and gender, in which regions take turns. 0 keeps all."
        sample = sticky.number(
            st.number_input, "Most prompts", 0, None, start.sample or 0, step=12, help=hint, key=key("sample")
        )
        seed = sticky.number(st.number_input, "Seed", 0, 2**32 - 1, start.seed, key=key("seed"))
    return Grid(template, parse_ages(ages), countries or start.countries, genders, sample or None, seed)


def show_prompts() -> None:
    prompts = _prompts(_grid())
    st.markdown(f"**{len(prompts):,} prompts**, each with its own seed. Edit them in the sidebar.")
    st.dataframe(prompts[["prompt", "region", "seed"]].rename(columns=str.capitalize), hide_index=True)
    csv_button(
        "Download the prompts",
        lambda: prompts,
        "prompts.csv",
        help="To draw them with another tool. Add a column `file`, and the table can be judged here.",
    )


def show_generation() -> None:
    grid = _grid()
    check_installed()
    left, right = st.columns(2)
    hint = "A diffusers text-to-image pipeline: a name on the Hugging Face hub, or a folder. Most need a GPU."
    generator = sticky.text(left.text_input, "Generator", help=hint, key="drawn_by").strip()
    hint = "Give the same folder again to resume, or to add another generator's pictures."
    out = sticky.text(
        right.text_input, "Output folder", "~/detox-portraits", help=hint, key="drawn_to"
    ).strip()
    steps, size, guidance = st.columns(3)
    optional = partial(sticky.number, default=None, placeholder="The model's own")
    drawing = Drawing(
        optional(steps.number_input, "Steps", 1, 1000, key="drawn_steps"),
        optional(size.number_input, "Picture size", 8, 4096, step=64, key="drawn_size"),
        optional(guidance.number_input, "Guidance", 0.0, 50.0, step=0.5, key="drawn_guidance"),
    )

    def start() -> None:
        retry(DRAWING, out)
        started(DRAWING, out, lambda: generate(generator, grid, out, drawing))

    # The key is the folder, so that any tab finds the run again.
    job = watched(DRAWING, out)
    busy = job is not None and not job.wait(0.4) and not job.cancelling
    label = f"Draw {len(_prompts(grid)):,} portraits"
    # Not disabled for an empty field, nor with a callback: the click may be what sends the typed name.
    if st.button(label, type="primary", disabled=busy):
        if not (generator and out):
            raise DetoxError("Give a generator and an output folder first.")
        start()
        st.rerun()
    st.caption("Drawing goes on while you are on another page. Pictures in the folder are not drawn again.")
    if job and follow(job, start, patience=0):
        (st.success if job.result.pictures else st.warning)(plain(job.result.summary()))
        _show_folder(job.result.table)


def _show_folder(table: Path) -> None:
    rows = read_folder(table.parent)
    done, lost = rows[rows["status"] == OK], rows[rows["status"] != OK]
    if len(done):
        st.button("Judge these pictures", icon=":material/insights:", on_click=judge_next, args=(str(table),))
        latest = done.tail(_LATEST_SHOWN)
        captions = [plain(f"{row.prompted_age}, {row.gender}, {row.country}") for row in latest.itertuples()]
        st.image([str(table.parent / name) for name in latest["file"]], captions, width=140)
    if len(lost):
        st.dataframe(lost[["generator", "prompt", "status", "reason"]], hide_index=True)
