"""Which pictures the VAE learns from, and how it is trained."""

from dataclasses import replace

import streamlit as st

from detox_core.data.sources import Source, open_source
from detox_core.data.spec import DEMO, Spec
from detox_core.studies.reconstruction import (
    PERCEPTUAL,
    PRESETS,
    ToneData,
    Tones,
    VaeSettings,
    load_tones,
    suggest_tones,
)
from pages.state.kinds import READING
from pages.widgets.controls import KEPT
from pages.widgets.waiting import required

_SOURCES = {"demo": "Demo portraits", "own": "Fitzpatrick17k or your own"}


def tone_data() -> ToneData:
    """The page ends here until the pictures and their two groups are known."""
    with st.sidebar:
        kind = st.radio("Pictures", list(_SOURCES), format_func=_SOURCES.__getitem__, key="vae_data", **KEPT)
        path = DEMO if kind == "demo" else _path()
    if not path:
        _ask("Give the path of Fitzpatrick17k, or of any table of pictures, in the sidebar.")
    key = ("tones", path, st.session_state.get("vae_readings", 0))
    source = required(READING, key, lambda: open_source(path), slot="vae-source")
    usual = suggest_tones(source)
    with st.sidebar.expander("Groups and diagnoses", expanded=not usual.dark):
        tones = _tones(source, usual, Spec(data=path).key[:4])
    if not (tones.light and tones.dark):
        _ask("Choose the tone column in the sidebar, and which of its values count as light and as dark.")
    return required(READING, (key, tones), lambda: load_tones(Spec(data=path), tones), slot="vae-data")


def _ask(request: str) -> None:
    st.info(request, icon=":material/arrow_back:")
    st.stop()


def _path() -> str:
    hint = "Fitzpatrick17k's folder, a table of labels, or any other layout that Setup reads."
    path = st.text_input("Data path", help=hint, key="vae_path", **KEPT).strip()
    if path and st.button("Read again", icon=":material/refresh:", help="After the files have changed."):
        st.session_state["vae_readings"] = st.session_state.get("vae_readings", 0) + 1
    return path


def _tones(source: Source, usual: Tones, data_key: str) -> Tones:
    column = st.selectbox(
        "Tone column",
        source.columns,
        source.columns.index(usual.column) if usual.column else None,
        help="Any two-way grouping will do. The charts call its sides light and dark.",
        key=f"tone-{data_key}",
        **KEPT,
    )
    if column is None:
        return Tones()
    guess, values = suggest_tones(source, Tones(column=column)), source.values(column, Spec())
    key = f"{data_key}-{source.columns.index(column)}"
    light = st.multiselect("Light", values, guess.light, key=f"light-{key}", **KEPT)
    dark = st.multiselect("Dark", values, guess.dark, key=f"dark-{key}", **KEPT)
    others = [name for name in source.columns if name != column]
    conditions = st.multiselect(
        "Diagnosis columns",
        others,
        [name for name in guess.conditions or () if name != column],
        help="What else may differ between the groups (confounders), the finest first.",
        key=f"diagnoses-{key}",
        **KEPT,
    )
    return Tones(column=column, light=tuple(light), dark=tuple(dark), conditions=tuple(conditions))


def training_controls(data: ToneData) -> VaeSettings:
    hint = "Quick takes minutes on a CPU. Full follows the published sizes, and is meant for a GPU."
    preset = st.radio(
        "Preset", list(PRESETS), format_func=str.capitalize, horizontal=True, help=hint, key="preset", **KEPT
    )
    usual = PRESETS[preset]
    shares = st.multiselect(
        "Dark share of training",
        range(0, 101, 5),
        [round(100 * share) for share in usual.dark_shares],
        format_func="{}%".format,
        help="A model is trained for each share, on the same number of pictures.",
        key="shares",
        **KEPT,
    )
    hint = "Each repeat trains afresh and tests on other pictures. More repeats narrow the intervals."
    repeats = st.number_input("Repeats", 1, 100, usual.repeats, help=hint, key=f"repeats-{preset}", **KEPT)
    perceptual = st.selectbox(
        "Perceptual network",
        list(PERCEPTUAL),
        list(PERCEPTUAL).index(usual.perceptual),
        format_func=PERCEPTUAL.__getitem__,
        help="A pretrained network that judges likeness in training. It is downloaded when first used.",
        key=f"perceptual-{preset}",
        **KEPT,
    )
    matched = st.toggle(
        "Match training sets on diagnosis",
        help="Every mix gets the same diagnoses, so only the tone differs. Needs a diagnosis column.",
        disabled=not data.levels,
        key="matched",
        **KEPT,
    )
    with st.expander("Sizes and seed"):
        epochs = st.number_input("Epochs", 1, 100_000, usual.epochs, key=f"epochs-{preset}", **KEPT)
        size = st.select_slider(
            "Picture size", range(16, 257, 16), usual.image_size, key=f"pixels-{preset}", **KEPT
        )
        seed = st.number_input("Seed", 0, 2**32 - 1, usual.seed, key="vae_seed", **KEPT)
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
