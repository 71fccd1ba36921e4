"""Probes by layer, on altered pictures, and their errors."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from detox_core.present.charts.base import Chart
from detox_core.studies.representations.probes import VIEWS, Probes, ProbeSettings, tables
from detox_core.studies.representations.probes.charts import by_layer, compared
from pages.widgets.figures import draw
from pages.widgets.representations.choosing import Choice, one_model
from pages.widgets.representations.running import offer, probed, with_layers
from pages.widgets.text import notes, plain, warnings


def show_probes(choice: Choice, settings: ProbeSettings) -> None:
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
            runs[f"{model}, before" if after else model] = original
            if after and (corrected := probed(after, own, f"after-{model}")):
                runs[f"{model}, after"], originals[corrected] = corrected, original
            waiting.empty()
    if not runs:
        return
    for corrected, original in originals.items():
        st.info("\n\n".join(map(plain, corrected.against(original))), icon=":material/compare_arrows:")
    found = next(iter(originals or runs.values()))
    backbones = {name: run for name, run in runs.items() if several and run not in originals.values()}
    detailed = found
    if len(runs) > 1:
        _side_by_side(runs)
        st.subheader("One run, with its controls", anchor=False)
        name = st.selectbox("Run", list(runs), list(runs.values()).index(found), width=320)
        detailed = runs[name]
    _in_detail(detailed)
    offer(found, before=originals.get(found), backbones=backbones)


def _in_detail(found: Probes) -> None:
    st.caption(plain(found.subject.name))
    st.markdown("\n".join(f"- {plain(sentence)}" for sentence in found.verdicts()))
    _charts(found, lambda attribute: by_layer(found, attribute))
    st.caption(
        "Trust the held-out line; its band is a 95% interval. A training line far above it is memorising. "
        "With shuffled labels there is nothing to find, so that line should stay at chance."
    )
    warnings(found.warnings())
    with st.expander("All figures"):
        st.dataframe(tables.accuracies(found.table), hide_index=True)
    notes([*found.subject.notes, *found.notes()])


def _charts(found: Probes, chart: Callable[[str], Chart]) -> None:
    for first in range(0, len(found.attributes), 2):
        pair = found.attributes[first : first + 2]
        for column, attribute in zip(st.columns(len(pair)), pair, strict=True):
            with column:
                st.markdown(f"**{plain(attribute)}**")
                draw(chart(attribute))


def _side_by_side(runs: dict[str, Probes]) -> None:
    _charts(next(iter(runs.values())), lambda attribute: compared(runs, attribute))
    st.dataframe(tables.side_by_side(runs), hide_index=True)
    st.caption("Held-out class-balanced accuracy with 95% intervals. The table takes each run's best layer.")


def show_views(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    settings = with_layers(settings, before)
    st.markdown(
        "The same probes on altered pictures. What falls when they are **blurred** rests on texture, in "
        "**greyscale** on colour, and with the **centre only** on hair and background. The network was not "
        "trained on such pictures, which may itself cost something."
    )
    if after:
        st.caption("This shows the corrected model.")
    runs: dict[str, Probes] = {}
    for view, title in VIEWS.items():
        # One after another, so that Cancel stops them all.
        if (found := probed(after or before, replace(settings, view=view), view)) is None:
            break
        runs[title] = found
    if runs:
        _side_by_side(runs)
        original = runs[VIEWS["original"]]
        notes(original.notes())
        if len(runs) == len(VIEWS):
            offer(original, views=runs)


def show_errors(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    if (found := probed(after or before, with_layers(settings, before), "errors")) is None:
        return
    layer = st.selectbox("Errors at", found.layers, None, placeholder="The best layer", width=320)
    st.caption(f"The probes' mistakes on held-out pictures{', after the correction' if after else ''}.")
    if not (errors := tables.errors(found, layer)):
        st.markdown("The probes made no mistake here.")
    for title, rows in errors.items():
        st.subheader(plain(title), anchor=False)
        st.dataframe(rows, hide_index=True)
    warnings(found.warnings())
    offer(found)
