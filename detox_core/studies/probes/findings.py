"""What the probes found, as tidy tables and plain sentences."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base.text import counted, listing
from detox_core.errors import DetoxError, Notice
from detox_core.metrics.grouping import MISSING, Grouping
from detox_core.metrics.intervals import wilson
from detox_core.studies.probes.sampling import Sample
from detox_core.studies.probes.settings import ProbeSettings
from detox_core.studies.probes.subject import Subject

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

    @property
    def changed(self) -> list[str]:
        """The probed layers that the correction reaches, if there is one."""
        return [layer for layer in self.layers if self.subject.changes(layer)]

    def best(self) -> pd.DataFrame:
        """Each attribute's layer as the training rows choose it, so that held_out is not flattered."""
        return self._highest("cross_validated")

    def peaks(self) -> pd.DataFrame:
        """Each attribute's highest point in its chart. `readable` is judged at `best`, without luck."""
        best = self.best()
        return self._highest("held_out").assign(readable=best["low"] > best["chance"])

    def _highest(self, figure: str) -> pd.DataFrame:
        """After a correction, the layers ahead of it are not in the running: they say nothing about it."""
        rows = self.table[self.table["layer"].isin(self.changed or self.layers)]
        ranked = rows.sort_values([figure, "cross_validated"], ascending=False, kind="stable")
        first = ranked.drop_duplicates("attribute").set_index("attribute", drop=False)
        return first.loc[self.attributes].reset_index(drop=True)

    def compared(self, before: "Probes") -> pd.DataFrame:
        """The rows of `table` from the correction on, with the figure `before` it (and its low and high)."""
        names = {"held_out": "before", "low": "before_low", "high": "before_high"}
        earlier = before.table[["layer", "attribute", *names]].rename(columns=names)
        return self.table[self.table["layer"].isin(self.changed)].merge(earlier, on=["layer", "attribute"])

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
        peaks = self.peaks()
        pairs = zip(peaks.to_dict("records"), self.best().to_dict("records"), strict=True)
        sentences = [self._verdict(peak, best) for peak, best in pairs]
        single = peaks[peaks["attribute"].isin(self.subject.columns)].sort_values("two_way", ascending=False)
        if len(single) > 1:
            ranked = ", ".join(f"{b:.0%} for “{a}”" for a, b in single[["attribute", "two_way"]].to_numpy())
            clear = single["two_way_low"].iloc[0] > single["two_way_high"].iloc[1:].max()
            lead = "The first is clearly ahead." if clear else "The intervals overlap, so none clearly leads."
            sentences.append(
                "Asked to choose between the true value and one other, where guessing gives 50% for every "
                f"attribute, the probes score {ranked}. {lead}"
            )
        return sentences

    def _verdict(self, peak: dict[Any, Any], best: dict[Any, Any]) -> str:
        name, at = peak["attribute"], self.subject.at
        opening = f"From the correction on, “{name}”" if self.changed else f"“{name}”"
        found = "can be read best" if peak["readable"] else "is not clearly readable, even"
        text = (
            f"{opening} {found} {at(peak['layer'])}: {_figure(peak)} right on "
            f"{counted(peak['n'], 'new picture')}, where guessing gives {peak['chance']:.1%}."
        )
        rows = self.table[
            (self.table["attribute"] == name) & self.table["layer"].isin(self.changed or self.layers)
        ]
        if peak["readable"] and (close := int((rows["high"] >= peak["held_out"] - 1e-9).sum()) - 1):
            text += f" The margin of error of {counted(close, 'other layer')} reaches as high."
        if best["layer"] != peak["layer"]:
            text += (
                " The highest of several is partly luck: the layer that the training pictures alone pick "
                f"gives {_figure(best)}."
            )
        return text

    def against(self, before: "Probes") -> list[str]:
        """Whether the erasure held and whether later layers undo it, for each attribute. Then the caveats."""
        if not self.changed:
            return ["The correction changes none of these layers, so the probes read the same as before."]
        sentences, at = [], self.subject.at
        for name, rows in self.compared(before).groupby("attribute", sort=False):
            first, *later = rows.to_dict("records")
            state = "is still readable" if first["low"] > first["chance"] else "is not clearly readable"
            text = (
                f"With the correction, “{name}” goes from {first['before']:.1%} right to {_figure(first)} "
                f"{at(first['layer'])}. Guessing gives {first['chance']:.1%}, so it {state}."
            )
            if later:
                top = max(later, key=lambda row: row["held_out"])
                # Only what was taken away can be recovered.
                better = "recover it" if first["before"] > first["high"] else "read it better"
                verb = better if top["low"] > first["high"] else "do not clearly read it better"
                text += f" Later layers {verb}: {_figure(top)} {at(top['layer'])}."
            sentences.append(text)
        return sentences + self.caveats()

    def caveats(self) -> list[str]:
        """Of a corrected model's probes."""
        if not self.changed or self.subject.result is None:
            return []
        sentences = []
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
                f"The probe for “{name}” mostly memorises, at {len(rows)} of "
                f"{counted(len(self.layers), 'layer')}: under a quarter of its training lead over guessing "
                "carries over to new pictures."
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
            f"{len(self.sample.held):,} others ({source}). Every value of an attribute counts equally "
            "(class-balanced accuracy), and the training pictures alone choose the regularisation.",
            *self.sample.notes,
            "That an attribute can be read does not show that the model uses it.",
        ]

    def to_dict(self) -> dict[str, Any]:
        tables = {"results": self.table, "best": self.best(), "peaks": self.peaks()}
        tables |= {
            "error_kinds": self.error_kinds(),
            "near_misses": self.near_misses(),
            "confusions": self.confusions().head(20),
        }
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


def _figure(row: dict[Any, Any]) -> str:
    return f"{row['held_out']:.1%} ({row['low']:.1%} to {row['high']:.1%})"
