"""Which pictures the VAE learns from, and how it is trained."""

from dataclasses import replace

import streamlit as st

from detox_core import DetoxError, Spec
from detox_core.present.drafting import Source
from detox_core.spec import DEMO
from detox_core.studies.reconstruction import (
    MOST_REPEATS,
    PERCEPTUAL,
    PRESETS,
    ToneData,
    Tones,
    VaeSettings,
    load_tones,
    suggest_tones,
)
from pages.state.kinds import READING
from pages.widgets import research, sticky
from pages.widgets.waiting import required

_SOURCES = {"demo": "Demo portraits", "own": "Fitzpatrick17k or your own"}


def tone_data() -> ToneData:
    """The page ends here until the pictures and their two groups are known."""
    with st.sidebar:
        kind = sticky.one(
            st.radio, "Pictures", list(_SOURCES), format_func=_SOURCES.__getitem__, key="vae_data"
        )
        hint = "Fitzpatrick17k's folder, or any other layout that Setup reads."
        path = DEMO if kind == "demo" else research.table_control(hint, "vae_path")
    if not path:
        research.ask("Give the path of Fitzpatrick17k, or of any table of pictures, in the sidebar.")
    usual = suggest_tones(source := research.opened(path))
    with st.sidebar.expander("Groups and diagnoses", expanded=not usual.dark):
        tones = _tones(source, usual, path)
    if not (tones.light and tones.dark):
        research.ask(
            "Choose the tone column in the sidebar, and which of its values count as light and as dark."
        )
    spec, answer = research.answered(Spec(data=path))
    key = (tones, spec.key)
    return required(READING.of(source), key, lambda: load_tones(spec, tones), slot="vae-data", answer=answer)


def _tones(source: Source, usual: Tones, path: str) -> Tones:
    hint = "Any two-way grouping will do. The charts call its sides light and dark."
    key = research.of_table("tone", path)
    if not (
        column := research.one_or_none(
            "Tone column", source.columns, usual.column, "(none)", help=hint, key=key
        )
    ):
        return Tones()

    def of_column(name: str) -> str:
        return f"{research.of_table(name, path)}-{source.columns.index(column)}"

    guess, values = suggest_tones(source, Tones(column=column)), source.values(column, Spec())
    light = sticky.several(st.multiselect, "Light", values, guess.light, key=of_column("light"))
    dark = sticky.several(st.multiselect, "Dark", values, guess.dark, key=of_column("dark"))
    conditions = sticky.several(
        st.multiselect,
        "Diagnosis columns",
        [name for name in source.columns if name != column],
        guess.conditions or (),
        help="What else may differ between the groups (confounders), the finest first.",
        key=of_column("diagnoses"),
    )
    return Tones(column=column, light=tuple(light), dark=tuple(dark), conditions=tuple(conditions))


def training_controls(data: ToneData) -> VaeSettings:
    hint = "Quick takes minutes on a CPU. Full follows the published sizes, and is meant for a GPU."
    preset = sticky.one(
        st.radio,
        "Preset",
        list(PRESETS),
        format_func=str.capitalize,
        horizontal=True,
        help=hint,
        key="preset",
    )
    usual = PRESETS[preset]
    shares = sticky.several(
        st.multiselect,
        "Dark share of training",
        range(0, 101, 5),
        [round(100 * share) for share in usual.dark_shares],
        format_func="{}%".format,
        help="A model is trained for each share, on the same number of pictures.",
        key="shares",
    )
    hint = (
        "Each repeat trains afresh and tests on other pictures. More repeats narrow the intervals. Above "
        "three, each number deals the pictures anew, so it needs runs of its own."
    )
    repeats = sticky.number(
        st.number_input, "Repeats", 1, MOST_REPEATS, usual.repeats, help=hint, key=f"repeats-{preset}"
    )
    perceptual = sticky.one(
        st.selectbox,
        "Perceptual network",
        list(PERCEPTUAL),
        usual.perceptual,
        format_func=PERCEPTUAL.__getitem__,
        help="A pretrained network that judges likeness in training. It is downloaded when first used.",
        key=f"perceptual-{preset}",
    )
    matched = sticky.flag(
        st.toggle,
        "Match training sets on diagnosis",
        help="Every mix gets the same diagnoses, so only the tone differs. Needs a diagnosis column.",
        disabled=not data.levels,
        key="matched",
    )
    with st.expander("Sizes and seed"):
        epochs = sticky.number(st.number_input, "Epochs", 1, 100_000, usual.epochs, key=f"epochs-{preset}")
        size = sticky.one(
            st.select_slider, "Picture size", range(16, 257, 16), usual.image_size, key=f"pixels-{preset}"
        )
        seed = sticky.number(st.number_input, "Seed", 0, 2**32 - 1, usual.seed, key="vae_seed")
    if not shares:
        raise DetoxError("Choose at least one “Dark share of training”.")
    return replace(
        usual,
        dark_shares=tuple(share / 100 for share in shares),
        repeats=repeats,
        perceptual=perceptual,
        match_diagnoses=matched and bool(data.levels),
        epochs=epochs,
        image_size=size,
        seed=seed,
    )
