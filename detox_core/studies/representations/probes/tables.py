"""The probes' tables as text for people, shared by the page, the report and the command line."""

from collections.abc import Mapping

import pandas as pd

from detox_core.studies.representations.probes.findings import Probes, with_interval

_percent = "{:.1%}".format


def _intervals(rows: pd.DataFrame, value: str, prefix: str = "") -> list[str]:
    return [with_interval(*row) for row in rows[[value, f"{prefix}low", f"{prefix}high"]].to_numpy()]


def accuracies(rows: pd.DataFrame) -> pd.DataFrame:
    """From `Probes.table` or `Probes.best()`."""
    return pd.DataFrame(
        {
            "Attribute": rows["attribute"],
            "Layer": rows["layer"],
            "Held out": _intervals(rows, "held_out"),
            "Training": rows["train"].map(_percent)
            + rows["memorises"].map({True: " (memorises)", False: ""}),
            "Shuffled": rows["shuffled"].map(_percent),
            "Chance": rows["chance"].map(_percent),
            "Two-way choice": _intervals(rows, "two_way", "two_way_"),
            "n": rows["n"],
        }
    )


def side_by_side(named: Mapping[str, Probes]) -> pd.DataFrame:
    """Each run's best layer for each attribute."""
    parts = [accuracies(probes.best()).assign(Run=name) for name, probes in named.items()]
    rows = pd.concat(parts).sort_index(kind="stable", ignore_index=True)
    return rows[["Attribute", "Run", "Layer", "Held out", "Shuffled", "Chance", "n"]]


def errors(probes: Probes, layer: str | None = None, most: int = 10) -> dict[str, pd.DataFrame]:
    """The error tables that have any rows, by title."""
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
            "Layer": near["layer"],
            "Errors": near["errors"],
            "Next bracket": _intervals(near, "share"),
            "By chance": near["chance"].map(_percent),
        },
    }
    return {title: table for title, columns in tables.items() if len(table := pd.DataFrame(columns))}
