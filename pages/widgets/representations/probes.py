"""Probes by layer, on altered pictures, and their errors."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from detox_core.present.charts.base import Chart
from detox_core.studies.probes import VIEWS, Probes, ProbeSettings, answers, charts, tables
from detox_core.studies.topomaps.mapping import who_looks_alike
from pages.state.kinds import VIEW
from pages.widgets import sticky
from pages.widgets.figures import draw
from pages.widgets.representations.choosing import Choice, one_model
from pages.widgets.representations.running import offer, probed, with_layers
from pages.widgets.research import answer, bullets, table
from pages.widgets.text import notes, plain, warnings
from pages.widgets.waiting import finished

_PROBE = "A probe is a small classifier that guesses an attribute from one layer."


def show_probes(choice: Choice, settings: ProbeSettings) -> None:
    with st.container():
        runs, originals = _runs(choice, settings)
    if not runs:
        return
    latest = {name: run for name, run in runs.items() if run not in originals.values()}
    with st.container():
        answer(_answers(latest, originals, settings))
    found = next(iter(originals or runs.values()))
    if len(runs) > 1:
        _charts(found, lambda attribute: charts.compared(runs, attribute))
        notes([f"{_PROBE} {charts.key(found)}"])
        for after, before in originals.items():
            if after.changed:
                table(tables.before_and_after(before, after))
            notes(after.caveats())
        if len(latest) > 1:
            table(tables.side_by_side(latest))
        st.subheader("One run, with its controls", anchor=False)
        first = next(name for name, run in runs.items() if run is found)
        found = runs[sticky.one(st.selectbox, "Run", list(runs), first, width=320, key="probed_run")]
    _in_detail(found)
    offer(found, before=originals.get(found), backbones=latest if len(latest) > 1 else {})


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
            own = settings if several else with_layers(settings, before)
            if (original := probed(before, own, model)) is None:
                continue
            runs[(f"{model}, before" if several else "Before") if after else model] = original
            if after and (corrected := probed(after, own, f"after-{model}")):
                runs[f"{model}, after" if several else "After"], originals[corrected] = corrected, original
            waiting.empty()
    return runs, originals


def _answers(
    latest: dict[str, Probes], originals: dict[Probes, Probes], settings: ProbeSettings
) -> list[str]:
    sentences = []
    for name, run in latest.items():
        said = answers.what_changed(originals[run], run) if run in originals else [answers.what_is_known(run)]
        sentences += [f"{name}: {' '.join(said)}"] if len(latest) > 1 else said
    if len(latest) > 1:
        return sentences
    alike = finished(
        VIEW.of(run.subject),
        ("alike", settings),
        lambda: who_looks_alike(run.subject, settings),
        slot="alike",
    )
    return [*sentences, alike] if alike else sentences


def _in_detail(found: Probes) -> None:
    _charts(found, lambda attribute: charts.by_layer(found, attribute))
    notes([f"{_PROBE} {charts.key(found)} {charts.CONTROLS_KEY}"])
    bullets(found.verdicts())
    warnings(found.warnings())
    with st.expander("All figures"):
        table(tables.accuracies(found))
    with st.expander("How this was measured"):
        notes([f"Model: {found.subject.name}", *found.subject.notes, *found.notes()])


def _charts(found: Probes, chart: Callable[[str], Chart]) -> None:
    for first in range(0, len(found.attributes), 2):
        pair = found.attributes[first : first + 2]
        for column, attribute in zip(st.columns(len(pair)), pair, strict=True):
            with column:
                st.markdown(f"**{plain(attribute)}**")
                draw(chart(attribute))


def show_views(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    settings = with_layers(settings, before)
    runs: dict[str, Probes] = {}
    with st.container():
        for view, title in VIEWS.items():
            # One after another, so that Cancel stops them all.
            if (found := probed(after or before, replace(settings, view=view), view)) is None:
                break
            runs[title] = found
        if whole := len(runs) == len(VIEWS):
            answer(answers.what_it_rests_on(runs))
    if not runs:
        return
    original = runs[VIEWS["original"]]
    _charts(original, lambda attribute: charts.compared(runs, attribute))
    altered = (
        f"The same probes on altered pictures{', after the correction' if after else ''}. The network was "
        "not trained on such pictures, which may itself cost something."
    )
    notes([f"{altered} {charts.key(original)}"])
    table(tables.side_by_side(runs))
    notes(original.notes())
    if whole:
        offer(original, views=runs)


def show_errors(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    with st.container():
        found = probed(after or before, with_layers(settings, before), "errors")
    if found is None:
        return
    said = st.container()
    hint = "It starts at the highest point of the last chart under Probes."
    layer = sticky.one(
        st.selectbox,
        "Layer to look into",
        found.layers,
        tables.error_layer(found),
        format_func=found.subject.named,
        help=hint,
        width=320,
        key="errors_at",
    )
    with said:
        answer([answers.commonest_mistake(found, layer) + " This is after the correction." * bool(after)])
    for title, rows in tables.errors(found, layer).items():
        st.subheader(plain(title), anchor=False)
        table(rows)
    warnings(found.warnings())
    offer(found, errors_at=layer)
