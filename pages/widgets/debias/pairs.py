"""The picture of every layer at every strength, in which a click sets both sliders."""

import functools

import streamlit as st

from detox_core import Result, Settings, Study
from detox_core.base import scheduler
from detox_core.evaluation.words.glossary import ACCURACY
from detox_core.live.previews import GRID_STRENGTHS, EveryPair, every_pair
from detox_core.metrics.counts import CRITERIA
from detox_core.present.charts import pair_grids
from detox_core.present.readable import layer_name
from pages.state.kinds import LONG
from pages.widgets import address, sticky
from pages.widgets.figures import clicked
from pages.widgets.text import notes, warnings
from pages.widgets.waiting import follow, is_awaited, started, this_tab

_SLOT = "pairs"


def layers_by_strengths(study: Study, result: Result, split: str, by: tuple[str, ...]) -> None:
    method, (settings, strength) = result.trial.method, result.chosen
    slow = " This method trains anew at each layer, which can take many minutes." * (method.kind == "trained")
    hint = f"Accuracy and gap for each pair of layer and strength. A click sets both sliders.{slow}"
    offered = method.has_layer and len(study.layers) > 1
    if not (offered and sticky.flag(st.toggle, "Try every layer at every strength", help=hint, key="pairs")):
        scheduler.vacate(this_tab(), _SLOT)
        return
    # The same work, wherever the Layer slider stands.
    view = result.trial.settings.but(layer=study.layers[-1]), split, settings.criterion, by
    job = started(LONG.of(study), (_SLOT, *view), lambda: every_pair(study, *view), slot=_SLOT)
    if split == "test":
        warnings(["The best of so many test figures looks better than it is. Choose on the tuning pictures."])
    draw = functools.partial(_grids, study, settings, strength)
    if follow(job, patience=0, meanwhile=draw) or (job.partial and not is_awaited(job)):
        draw(job.partial)


def _grids(study: Study, settings: Settings, strength: float, found: EveryPair) -> None:
    names = {layer: layer_name(study.layers, layer) for layer in study.layers}
    titles = f"{ACCURACY}, %", f"{CRITERIA[settings.criterion].title}, points"
    charts = pair_grids(found.table(study.layers), names, titles, (settings.layer, strength))
    for number, (column, chart) in enumerate(zip(st.columns(2), charts, strict=True)):
        with column:
            pair = clicked(chart, f"{_SLOT}-{number}")
        if pair.get("layer") in names and pair.get("strength") in GRID_STRENGTHS:
            address.update({"layer": pair["layer"], "strength": float(pair["strength"])})
            st.rerun()
    text = "Click a cell to set both sliders. A figure with “?” is an estimate, until its turn comes."
    useless = "“✗” marks a model that is no use: it gives nearly always one answer, or does no better."
    notes([text, *[useless] * any(pair.useless for pair in found.pairs), *found.failures])
