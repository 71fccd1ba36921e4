"""The four parts of the page, and the runs behind them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from detox_core.studies import probes, topomaps
from detox_core.studies.probes import VIEWS, Probes, ProbeSettings, Subject
from pages.state.kinds import LONG, VIEW
from pages.widgets import sticky
from pages.widgets.reporting import MakeSection, add_to_report
from pages.widgets.representations.choosing import Choice, one_model
from pages.widgets.research import PAGE, findings_button
from pages.widgets.text import plain
from pages.widgets.waiting import finished, required


def show_probes(choice: Choice, settings: ProbeSettings) -> None:
    with st.container():
        runs, originals = _runs(choice, settings)
    if not runs:
        return
    latest = {name: run for name, run in runs.items() if run not in originals.values()}
    with st.container():
        PAGE.answer(_answers(latest, originals, settings))
    found = next(iter(originals or runs.values()))
    if len(runs) > 1:
        probes.show_runs(PAGE, runs, table=len(latest) > 1)
        for after, before in originals.items():
            probes.show_change(PAGE, before, after)
        PAGE.heading("One run, with its controls")
        first = next(name for name, run in runs.items() if run is found)
        found = runs[sticky.one(st.selectbox, "Run", list(runs), first, width=320, key="probed_run")]
    probes.show_layers(PAGE, found)
    _offer(found, before=originals.get(found), backbones=latest if len(latest) > 1 else {})


def _runs(choice: Choice, settings: ProbeSettings) -> tuple[dict[str, Probes], dict[Probes, Probes]]:
    """The finished runs by name, and for a corrected one the same run before the correction."""
    runs: dict[str, Probes] = {}
    originals: dict[Probes, Probes] = {}
    several = len(choice.models) > 1
    for model in choice.models:
        with st.container():
            waiting = st.empty()
            if several:
                waiting.caption(plain(model))
            if (subjects := choice.subjects(model)) is None:
                continue
            before, after = subjects
            own = settings if several else _with_layers(settings, before)
            if (original := _probed(before, own, model)) is None:
                continue
            runs[(f"{model}, before" if several else "Before") if after else model] = original
            if after and (corrected := _probed(after, own, f"after-{model}")):
                runs[f"{model}, after" if several else "After"], originals[corrected] = corrected, original
            waiting.empty()
    return runs, originals


def _answers(
    latest: dict[str, Probes], originals: dict[Probes, Probes], settings: ProbeSettings
) -> list[str]:
    sentences = []
    for name, run in latest.items():
        said = [run.answer()]
        if run in originals:
            said = run.against(originals[run])[: len(run.subject.columns)]
        sentences += [f"{name}: {' '.join(said)}"] if len(latest) > 1 else said
    if len(latest) > 1:
        return sentences
    alike = finished(
        VIEW.of(run.subject),
        ("alike", settings),
        lambda: topomaps.who_looks_alike(run.subject, settings),
        slot="alike",
    )
    return [*sentences, alike] if alike else sentences


def show_views(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    settings, runs = _with_layers(settings, before), {}
    with st.container():
        for view, title in VIEWS.items():
            # One after another, so that Cancel stops them all.
            if (found := _probed(after or before, replace(settings, view=view), view)) is None:
                break
            runs[title] = found
    if runs:
        probes.show_views(PAGE, runs)
        PAGE.note("This is after the correction." * bool(after), *runs[VIEWS["original"]].notes())
    if len(runs) == len(VIEWS):
        _offer(runs[VIEWS["original"]], views=runs)


def show_errors(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    with st.container():
        found = _probed(after or before, _with_layers(settings, before), "errors")
    if found is not None:
        layer = _layer("Layer to look into", before, found.layers, found.best_layer(), "errors_at")
        probes.show_errors(PAGE, found, layer)
        PAGE.limits(found.warnings())
        _offer(found, errors_at=layer)


def show_maps(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    with st.container(horizontal=True):
        layer = _layer("Layer to map", before, before.layers, before.layers[-1], "map_layer")
        hint = "How similar channels are brought together. UMAP needs the `umap` extra."
        layout = sticky.one(
            st.selectbox, "Layout", topomaps.embeddings(), help=hint, width=140, key="embedding"
        )
    work = partial(topomaps.layer_maps, before, layer, settings, embedding=layout)
    atlas = required(VIEW.of(before), (before, layer, settings, layout), work, slot="maps")
    if after is not None:
        work = partial(topomaps.with_correction, atlas, after)
        atlas = required(VIEW.of(after), (atlas, after), work, slot="maps-after")
    topomaps.show_maps(PAGE, atlas)
    PAGE.note(probes.about(subject := after or before))
    _offer_section("activation maps", atlas, lambda _: topomaps.maps_section(atlas, subject), subject)


def _layer(label: str, subject: Subject, layers: Sequence[str], usual: str, key: str) -> str:
    return sticky.one(st.selectbox, label, layers, usual, format_func=subject.named, width=320, key=key)


def _with_layers(settings: ProbeSettings, subject: Subject) -> ProbeSettings:
    layers = sticky.several(
        st.sidebar.multiselect,
        "Layers to probe",
        subject.layers,
        format_func=subject.named,
        placeholder="All",
        key="probed_layers",
    )
    return replace(settings, layers=tuple(layers))


def _probed(subject: Subject, settings: ProbeSettings, slot: str) -> Probes | None:
    return finished(
        LONG.of(subject), (subject, settings), lambda: probes.probe(subject, settings), slot=f"probe-{slot}"
    )


def _offer(found: Probes, **more: Probes | dict[str, Probes] | str | None) -> None:
    """Each part of the page adds to the same section, for as long as it is about the same run."""
    earlier, known = st.session_state.get("offered_probes", (None, {}))
    parts = (known if earlier is found else {}) | more
    st.session_state["offered_probes"] = (found, parts)
    runs = [run for part in parts.values() for run in (part.values() if isinstance(part, dict) else [part])]
    _offer_section("probes", (found, *runs), lambda _: probes.section(found, **parts), found.subject)


def _offer_section(name: str, identity: object, make: MakeSection, subject: Subject) -> None:
    add_to_report(name, identity, make, subject.result)
    findings_button("Representations", lambda: make(False), (), name)
