"""The probes' tables as text for people, shared by the page, the report and the command line."""

from collections.abc import Mapping

import pandas as pd

from detox_core.studies.probes.findings import Probes

_percent = "{:.1%}".format


def _intervals(rows: pd.DataFrame, value: str, prefix: str = "") -> list[str]:
    figures = rows[[value, f"{prefix}low", f"{prefix}high"]].to_numpy()
    return [f"{share:.1%} [{low:.1%}, {high:.1%}]" for share, low, high in figures]


def accuracies(probes: Probes, rows: pd.DataFrame | None = None) -> pd.DataFrame:
    """Those `rows` of `probes.table`; by default all, attribute by attribute."""
    if rows is None:
        rows = probes.table.set_index("attribute").loc[probes.attributes].reset_index()
    return pd.DataFrame(
        {
            "Attribute": rows["attribute"],
            "Layer": rows["layer"].map(probes.subject.named),
            "New pictures": _intervals(rows, "held_out"),
            "Training": rows["train"].map(_percent)
            + rows["memorises"].map({True: " (memorises)", False: ""}),
            "Shuffled": rows["shuffled"].map(_percent),
            "Guessing": rows["chance"].map(_percent),
            "Two-way choice": _intervals(rows, "two_way", "two_way_"),
        }
    )


def side_by_side(named: Mapping[str, Probes]) -> pd.DataFrame:
    """Each run's highest point for each attribute."""
    parts = [accuracies(probes, probes.peaks()).assign(Run=name) for name, probes in named.items()]
    rows = pd.concat(parts).sort_index(kind="stable", ignore_index=True)
    return rows[["Attribute", "Run", "Layer", "New pictures", "Guessing"]]


def before_and_after(before: Probes, after: Probes) -> pd.DataFrame:
    """Layer by layer from the correction on. Ahead of it the two are the same."""
    rows = after.compared(before)
    rows = rows.iloc[rows["attribute"].map(after.attributes.index).argsort(kind="stable")]
    shown = accuracies(after, rows).assign(Before=_intervals(rows, "before", "before_"))
    return shown.rename(columns={"New pictures": "After"})[
        ["Attribute", "Layer", "Before", "After", "Guessing"]
    ]


def error_layer(probes: Probes) -> str:
    """Where the errors are shown unless another layer is asked for: the intersection's highest point."""
    return str(probes.peaks()["layer"].iloc[-1])


def errors(probes: Probes, layer: str | None = None, most: int = 10) -> dict[str, pd.DataFrame]:
    """The error tables of one layer that have any rows, by title."""
    layer = layer or error_layer(probes)
    common, kinds = probes.confusions(layer).head(most), probes.error_kinds(layer)
    near = probes.near_misses(layer)
    tables: dict[str, dict[str, pd.Series | list[str]]] = {
        "Commonest confusions": {
            "True group": common["true"],
            "Taken for": common["guessed"],
            "Wrong in": common["wrong"],
            "Pictures": [f"{count} of {of}" for count, of in common[["count", "of"]].to_numpy()],
        },
        "Which attribute was wrong": {
            "Wrong in": kinds["wrong"],
            "Errors": kinds["count"],
            "Share of errors": _intervals(kinds, "share"),
        },
        "Errors that land in the next bracket": {
            "Attribute": near["attribute"],
            "Errors": near["errors"],
            "Next bracket": _intervals(near, "share"),
            "By chance": near["chance"].map(_percent),
        },
    }
    return {title: table for title, columns in tables.items() if len(table := pd.DataFrame(columns))}
