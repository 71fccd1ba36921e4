"""The part of the Setup form that shapes a table into a task: bins, merges, filters, sample and skew."""

import itertools
from dataclasses import replace

import streamlit as st

from detox_core import Spec
from detox_core.base.text import listing
from detox_core.present import drafting
from detox_core.present.drafting import MISSING, Source
from pages.widgets.setup.fields import Fields
from pages.widgets.text import plain

_USUAL_SKEW = 0.9


def choose_values(fields: Fields, source: Source, start: Spec) -> Spec:
    """`start` with the bins, merges and filters of its target, its groups and any other chosen column."""
    shown = [column for column in source.columns if column not in (start.hidden or ())]
    main = [str(column) for column in dict.fromkeys([start.target, *start.groups]) if column in shown]
    spec = replace(start, bins={}, merges={}, filters={}, unknown=None)
    with st.expander("Bin, merge or filter values"):
        place = st.container()
        others = fields.several(
            "Other columns to change",
            [column for column in shown if column not in main],
            list(start.bins | start.merges | start.filters | (start.unknown or {})),
            "Choose a column to filter rows by it, or to bin it for “Slice by”.",
        )
        columns = [*main, *others]
        tabs = place.tabs([plain(column) for column in columns]) if columns else []
        for column, tab in zip(columns, tabs, strict=True):
            with tab:
                here = fields.under(column).under("target" if column == start.target else None)
                spec = _unknown(here, source, column, start, spec)
                here = here.under(repr((spec.unknown or {}).get(column)))
                spec = _bin(here, source, column, start, spec)
                here = here.under(repr(spec.bins.get(column)))
                spec = _merge(here, source, column, start, spec)
                spec = _filter(here, source, column, start, spec)
    return spec


def _unknown(fields: Fields, source: Source, column: str, start: Spec, spec: Spec) -> Spec:
    written, marked = source.unknowns(column, start)
    hint = "A row of unknown group counts in no gap, and one of unknown target is left out."
    chosen = fields.several("Means unknown", written, marked, hint)
    if column not in (start.unknown or ()) and set(chosen) == set(marked):
        return spec
    given = (start.unknown or {}).get(column, chosen) if set(chosen) == set(marked) else chosen
    return replace(spec, unknown=(spec.unknown or {}) | {column: given})


def _bin(fields: Fields, source: Source, column: str, start: Spec, spec: Spec) -> Spec:
    given = start.bins.get(column)
    usual = None if start.reading(column) == "codes" else source.edges(column, spec)
    if not given and not usual:
        return spec
    # Numbers in a target may be classes, so they are binned only on request.
    automatic = None if column in (spec.target, spec.scores, spec.split_column) else usual
    text = fields.text(
        "Bin edges",
        drafting.edges_text(given or automatic or ()),
        f"{'automatic:' if automatic else 'such as'} {drafting.edges_text(usual or given or ())}",
        "Each number starts a new bin, so a single one makes two bins. Write decimals with a point.",
    )
    edges = drafting.read_edges(text.rpartition("=")[2], column) if text else None
    if edges is None or (edges == automatic and not given):
        return spec
    return replace(spec, bins=spec.bins | {column: edges})


def _merge(fields: Fields, source: Source, column: str, start: Spec, spec: Spec) -> Spec:
    free = [*source.values(column, spec, merged=False), MISSING]
    given = drafting.merged_sets(start.merges.get(column, {}), free, spec.bins.get(column))
    merges: dict[str, str] = {}
    for number in itertools.count():
        name, members = given[number] if number < len(given) else ("", [])
        left, right = st.columns([3, 2])
        with left:
            chosen = fields.under(str(number)).several(
                "Also merge" if number else "Merge", free, members, "These values become one."
            )
        with right:
            name = fields.under(str(number)).text("Call them", name, "a name", None)
        merges |= dict.fromkeys(chosen, name or " or ".join(chosen))
        free = [value for value in free if value not in chosen]
        if not chosen and number >= len(given):
            break
    hint = "Merges all other values into one, which leaves a target or group of two. Empty cells stay empty."
    if merges and (rest := fields.text("Call the rest", None, "leave them as they are", hint)):
        merges |= {value: rest for value in free if value != MISSING}
    return replace(spec, merges=spec.merges | {column: merges})


def _filter(fields: Fields, source: Source, column: str, start: Spec, spec: Spec) -> Spec:
    values = source.values(column, spec)
    options = [*values, MISSING]
    kept = fields.under(repr(spec.merges.get(column))).several(
        "Keep only",
        options,
        drafting.among(start.filters.get(column, ()), options, spec.bins.get(column)),
        "Rows with any other value are left out, and listed. With none chosen, all rows stay.",
    )
    st.caption(plain(f"Values: {listing(kept or values, 12)}."))
    return replace(spec, filters=spec.filters | {column: kept}) if kept else spec


def choose_rows(fields: Fields, spec: Spec) -> Spec:
    """`spec` with the choices of which rows count."""
    with st.expander("Quick look, planted skew and unknown groups"):
        sample = fields.number(
            "Rows for a quick look",
            spec.sample,
            "all rows",
            "A sample drawn by the seed, in proportion to each class, group and split.",
        )
        hint = (
            "Leaves out rows so that the target goes together with the first group column, outside the test "
            "split. A backbone's head then learns that shortcut; a trained model does not change."
        )
        skew = None
        if fields.switch("Plant a skew, for teaching", spec.skew is not None, hint):
            hint = "At 50% class and group are unrelated; at 100% the group gives the class away."
            skew = fields.share("Rows that follow the skew", spec.skew or _USUAL_SKEW, 0.5, hint)
        include_missing = fields.switch(
            f"Count “{MISSING}” in the gaps",
            spec.include_missing,
            "Rows whose group is unknown are always shown. This treats them as a group like any other.",
        )
        infer = fields.switch(
            "Learn from guessed groups",
            bool(spec.infer_groups),
            "Where few pictures have a group, corrections also learn from the others, by a guess. Gaps are "
            "still measured on given groups.",
        )
    return replace(spec, sample=sample, skew=skew, include_missing=include_missing, infer_groups=infer)
