"""Topographic maps of one layer, and the numbers behind them."""

import streamlit as st

from detox_core.studies.probes import ProbeSettings
from detox_core.studies.topomaps import embeddings, layer_maps, report, with_correction
from detox_core.studies.topomaps.charts import similarity_matrix
from detox_core.studies.topomaps.markup import map_grid
from pages.state.kinds import VIEW
from pages.widgets import sticky
from pages.widgets.figures import draw
from pages.widgets.representations.choosing import Choice, one_model
from pages.widgets.representations.running import offer_section
from pages.widgets.research import answer
from pages.widgets.text import notes
from pages.widgets.waiting import required


def show_maps(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    layers, said = before.layers, st.container()
    with st.container(horizontal=True):
        layer = layers[-1]
        if len(layers) > 1:
            layer = sticky.one(
                st.selectbox,
                "Layer to map",
                layers,
                layer,
                format_func=before.named,
                width=320,
                key="map_layer",
            )
        hint = "How similar channels are brought together. UMAP needs the `umap` extra."
        embedding = sticky.one(st.selectbox, "Layout", embeddings(), help=hint, width=140, key="embedding")
    key = (before, layer, settings, embedding)
    atlas = original = required(
        VIEW.of(before), key, lambda: layer_maps(before, layer, settings, embedding=embedding), slot="maps"
    )
    if after is not None:
        atlas = required(
            VIEW.of(after), (original, after), lambda: with_correction(original, after), slot="maps-after"
        )

    with said:
        answer(report.answers(atlas))
    st.html(map_grid(atlas))
    notes([*report.map_notes(atlas), f"Model: {before.name}"])
    st.subheader("What each attribute explains", anchor=False)
    st.dataframe(report.variation_rows(atlas), hide_index=True)
    notes([report.VARIATION])
    st.subheader("Which groups look alike", anchor=False)
    versions = atlas.versions
    version = next(iter(versions))
    if after:
        version = sticky.one(st.radio, "Correction", list(versions), horizontal=True, key="alike")
    notes([report.SIMILARITY])
    draw(similarity_matrix(atlas, versions[version]))
    offer_section(
        "activation maps", atlas, lambda _: report.maps_section(atlas, after or before), after or before
    )
