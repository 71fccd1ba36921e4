"""Topographic maps of one layer, and the numbers behind them."""

import streamlit as st

from detox_core.studies.representations.probes import ProbeSettings
from detox_core.studies.representations.topomaps import embeddings, layer_maps, report, with_correction
from detox_core.studies.representations.topomaps.charts import similarity_matrix
from detox_core.studies.representations.topomaps.markup import map_grid
from pages.state.kinds import VIEW
from pages.widgets.controls import KEPT
from pages.widgets.figures import draw
from pages.widgets.representations.choosing import Choice, one_model
from pages.widgets.representations.running import offer_section
from pages.widgets.text import notes
from pages.widgets.waiting import required


def show_maps(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    layers = before.layers
    with st.container(horizontal=True, vertical_alignment="center", gap="large"):
        layer = layers[-1]
        if len(layers) > 1:
            layer = st.select_slider("Layer to map", layers, layer, key="map_layer", **KEPT)
        hint = "How similar channels are brought together. UMAP needs the `umap` extra."
        embedding = st.selectbox("Layout", embeddings(), help=hint, width=140, key="embedding", **KEPT)
    key = (before, layer, settings, embedding)
    atlas = original = required(
        VIEW.of(before), key, lambda: layer_maps(before, layer, settings, embedding=embedding), slot="maps"
    )
    if after is not None:
        atlas = required(
            VIEW.of(after), (original, after), lambda: with_correction(original, after), slot="maps-after"
        )

    st.html(map_grid(atlas))
    notes(report.map_notes(atlas))
    st.subheader("What each attribute explains", anchor=False)
    st.dataframe(report.variation_rows(atlas), hide_index=True)
    notes([report.VARIATION])
    st.subheader("Which groups look alike", anchor=False)
    versions = atlas.versions
    version = st.radio("Model shown", list(versions), horizontal=True) if after else next(iter(versions))
    notes([report.SIMILARITY])
    draw(similarity_matrix(atlas, versions[version]))
    offer_section(
        "activation maps", atlas, lambda _: report.maps_section(atlas, after or before), after or before
    )
