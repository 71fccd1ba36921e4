"""What the probes found, as tidy tables and plain sentences."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base.errors import DetoxError
from detox_core.base.notices import Notice
from detox_core.base.text import counted, listing
from detox_core.metrics import Grouping
from detox_core.metrics.grouping import MISSING
from detox_core.metrics.intervals import wilson
from detox_core.studies.representations.probes.sampling import Sample
from detox_core.studies.representations.probes.settings import ProbeSettings
from detox_core.studies.representations.probes.subject import Subject

FEWEST_HELD_OUT = 10


@dataclass(frozen=True, eq=False)
class Probes:
    """`table` has one row for each layer and attribute.

    Its balanced accuracies are held_out (with low and high), train, shuffled, chance and
    cross_validated (within the training rows). two_way is how often the true class beats one other, so
    its chance is a half for every attribute. The other columns are depth (0 to 1), memorises, classes and n.
    """

    subject: Subject
    settings: ProbeSettings
    sample: Sample
    table: pd.DataFrame
    groupings: dict[str, Grouping]
    guesses: dict[tuple[str, str], np.ndarray]  # by layer and attribute, for each held-out row

    @property
    def attributes(self) -> list[str]:
        """Each column, and last their intersection if there are several."""
        return list(self.groupings)

    @property
    def layers(self) -> list[str]:
        return list(self.table["layer"].unique())

    def best(self) -> pd.DataFrame:
        """Each attribute's best layer, chosen on the training rows so that held_out is not flattered."""
        chosen = self.table.groupby("attribute", sort=False)["cross_validated"].idxmax()
        return self.table.loc[chosen].reset_index(drop=True)

    def small_groups(self) -> pd.DataFrame:
        """Groups with too few held-out pictures to judge one by one: attribute, group, train, held_out."""
        tables = []
        for name, grouping in self.groupings.items():
            sizes = {
                part: np.bincount(grouping.codes[rows], minlength=len(grouping.keys))
                for part, rows in (("train", self.sample.train), ("held_out", self.sample.held))
            }
            table = pd.DataFrame({"attribute": name, "group": grouping.labels} | sizes)
            occupied = sizes["train"] + sizes["held_out"] > 0
            tables.append(table[occupied & ((sizes["held_out"] < FEWEST_HELD_OUT) | (sizes["train"] == 0))])
        return pd.concat(tables, ignore_index=True)

    def confusions(self, layer: str | None = None, attribute: str | None = None) -> pd.DataFrame:
        """Held-out errors, commonest first: true, guessed, wrong (which attributes), count, of.

        The defaults are the intersection, and its best layer.
        """
        grouping, truth, guess = self._outcomes(layer, attribute)
        pairs, counts = np.unique(np.c_[truth, guess][truth != guess], axis=0, return_counts=True)
        rows = [
            (grouping.labels[a], grouping.labels[b], _wrong(grouping, a, b), count, (truth == a).sum())
            for (a, b), count in zip(pairs, counts, strict=True)
        ]
        table = pd.DataFrame(rows, columns=["true", "guessed", "wrong", "count", "of"])
        return table.sort_values("count", ascending=False, kind="stable", ignore_index=True)

    def error_kinds(self, layer: str | None = None) -> pd.DataFrame:
        """The intersection's errors by which attributes were wrong: wrong, count, share, low, high."""
        counts = self.confusions(layer).groupby("wrong")["count"].sum().sort_values(ascending=False)
        hits = counts.to_numpy(float)
        share, low, high = wilson(hits, np.full(len(hits), hits.sum()))
        return counts.reset_index().assign(share=share, low=low, high=high)

    def near_misses(self, layer: str | None = None) -> pd.DataFrame:
        """For attributes in numeric brackets, such as age: how often an error lands in the next one.

        Columns: attribute, layer, errors, share, low, high, and chance (a wrong bracket drawn at random).
        """
        rows = []
        for column in self.subject.columns:
            grouping, truth, guess = self._outcomes(layer, column)
            values = [key[0] for key in grouping.keys]
            numbered = np.array([bool(re.search(r"\d", value)) for value in values])
            present = np.unique(grouping.codes[self.sample.train])
            present = present[numbered[present]]
            wrong = (truth != guess) & numbered[truth] & numbered[guess]
            if len(present) < 3 or numbered.sum() < len(set(values) - {MISSING}) or not wrong.any():
                continue
            truth, guess = truth[wrong], guess[wrong]
            limits = wilson(np.array((abs(truth - guess) == 1).sum()), np.array(len(truth)))
            chance = (abs(truth[:, None] - present) == 1).sum(axis=1).mean() / (len(present) - 1)
            rows.append((column, self._layer(layer, column), len(truth), *map(float, limits), chance))
        return pd.DataFrame(rows, columns=["attribute", "layer", "errors", "share", "low", "high", "chance"])

    def verdicts(self) -> list[str]:
        best, sentences = self.best(), []
        for row in best.to_dict("records"):
            found = "can be read best at" if row["low"] > row["chance"] else "is not clearly readable even at"
            sentences.append(
                f"“{row['attribute']}” {found} {row['layer']}: {_figure(row)} held-out class-balanced "
                "accuracy on "
                f"{counted(row['n'], 'picture')}, where chance is {row['chance']:.1%}."
            )
        single = best[best["attribute"].isin(self.subject.columns)].sort_values("two_way", ascending=False)
        if len(single) > 1:
            ranked = ", ".join(f"“{a}” {b:.0%}" for a, b in single[["attribute", "two_way"]].to_numpy())
            clear = single["two_way_low"].iloc[0] > single["two_way_high"].iloc[1:].max()
            sentences.append(
                f"Choosing between the true value and one other, where chance is 50% for all: {ranked}. "
                + (
                    "The first is clearly ahead."
                    if clear
                    else "The intervals overlap, so none clearly leads."
                )
            )
        return sentences

    def against(self, before: "Probes") -> list[str]:
        """Whether the correction's erasure held, and whether later layers recover the attribute."""
        changed = [layer for layer in self.layers if self.subject.changes(layer)]
        if not changed or self.subject.result is None:
            return ["The correction changes none of these layers, so the probes read the same as before."]
        sentences, earlier = [], before.table.set_index(["attribute", "layer"])["held_out"].to_dict()
        for name in self.attributes:
            rows = self.table[(self.table["attribute"] == name) & self.table["layer"].isin(changed)]
            first, *later = rows.to_dict("records")
            state = "is still readable" if first["low"] > first["chance"] else "is not clearly above chance"
            text = (
                f"At {first['layer']}, “{name}” goes from {earlier[name, first['layer']]:.1%} to "
                f"{_figure(first)}, and {state}. Chance is {first['chance']:.1%}."
            )
            if later:
                top = max(later, key=lambda row: row["cross_validated"])
                # Only what was taken away can be recovered.
                better = "recover it" if earlier[name, first["layer"]] > first["high"] else "read it better"
                verb = better if top["low"] > first["high"] else "do not clearly read it better"
                text += f" Later layers {verb}: {_figure(top)} at {top['layer']}."
            sentences.append(text)
        if self.settings.kind == "pooled":
            sentences.append(
                "This probe is linear and sees only channel means. The non-linear probe, or the one on "
                "8 × 8 maps, may still read what it cannot."
            )
        trial = self.subject.result.trial
        if trial.settings.within_class and trial.correction.edit is not None:
            sentences.append(
                "Erasing within classes keeps the target, so an attribute that goes with the target "
                "can stay readable through it."
            )
        return sentences

    def warnings(self) -> list[Notice]:
        found = []
        for name, rows in self.table[self.table["memorises"]].groupby("attribute", sort=False):
            text = (
                f"The probe for “{name}” mostly memorises at {listing(rows['layer'], 6)}: under a quarter of "
                "its training lead over chance carries over to new pictures."
            )
            found.append(Notice("probe-memorises", text))
        for name, rows in self.small_groups().groupby("attribute", sort=False):
            text = (
                f"“{name}” has {counted(len(rows), 'group')} too small to judge alone, with under "
                f"{FEWEST_HELD_OUT} held-out pictures or none to learn from: {listing(rows['group'], 3)}."
            )
            if unlearnt := int(rows["held_out"][rows["train"] == 0].sum()):
                text += f" Left out {counted(unlearnt, 'held-out picture')} of groups never learnt."
            found.append(Notice("probe-small-groups", text))
        return found

    def notes(self) -> list[str]:
        source = "the table's own split" if self.settings.official else "drawn at random"
        return [
            f"Probes learn from {len(self.sample.train):,} pictures and are judged on "
            f"{len(self.sample.held):,} others ({source}). The training pictures alone choose the "
            "regularisation and the best layer.",
            *self.sample.notes,
            "That an attribute can be read does not show that the model uses it.",
        ]

    def to_dict(self) -> dict[str, Any]:
        tables = {"results": self.table, "best": self.best(), "error_kinds": self.error_kinds()}
        tables |= {"near_misses": self.near_misses(), "confusions": self.confusions().head(20)}
        words = {"verdicts": self.verdicts(), "warnings": self.warnings(), "notes": self.notes()}
        records = {name: table.to_dict("records") for name, table in tables.items()}
        return {"model": self.subject.name, "view": self.settings.view} | records | words

    def _layer(self, layer: str | None, attribute: str) -> str:
        return layer or str(self.best().set_index("attribute").loc[attribute, "layer"])

    def _outcomes(self, layer: str | None, attribute: str | None) -> tuple[Grouping, np.ndarray, np.ndarray]:
        attribute = attribute or self.attributes[-1]
        if attribute not in self.attributes or (layer and layer not in self.layers):
            raise DetoxError(f"Choose among the probed {listing(self.attributes)} at {listing(self.layers)}.")
        grouping = self.groupings[attribute]
        truth, guess = (
            grouping.codes[self.sample.held],
            self.guesses[self._layer(layer, attribute), attribute],
        )
        judged = np.isin(truth, grouping.codes[self.sample.train])
        return grouping, truth[judged], guess[judged]


def _wrong(grouping: Grouping, true: int, guessed: int) -> str:
    values = zip(grouping.columns, grouping.keys[true], grouping.keys[guessed], strict=True)
    return " and ".join(column for column, a, b in values if a != b)


def with_interval(value: float, low: float, high: float) -> str:
    return f"{value:.1%} [{low:.1%}, {high:.1%}]"


def _figure(row: dict[Any, Any]) -> str:
    return with_interval(row["held_out"], row["low"], row["high"])
