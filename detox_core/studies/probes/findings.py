"""What the probes found: tidy tables, and the claims that can be made from them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.special import betainc, ndtr

from detox_core.base.text import counted, listing
from detox_core.errors import DetoxError, Notice
from detox_core.evaluation.claims import Claim, ranked, supported
from detox_core.metrics.grouping import MISSING, Grouping
from detox_core.metrics.intervals import Estimate, Z, wilson
from detox_core.studies.probes.fitting import Marks
from detox_core.studies.probes.sampling import VIEWS, ProbeSettings, Sample
from detox_core.studies.probes.subject import Subject

T = TypeVar("T")
Row = dict[Any, Any]
FEWEST_HELD_OUT = 10
_RESTS_ON = {
    VIEWS["blurred"]: "when blurred, so it rests partly on fine detail",
    VIEWS["greyscale"]: "in greyscale, so it rests partly on colour",
    VIEWS["centre"]: "with the centre only, so it rests partly on what surrounds the face",
}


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
    marks: dict[tuple[str, str], Marks]  # by layer and attribute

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
        """Each attribute's highest point, which is partly luck. `readable` is judged at `best`."""
        return self._highest("held_out").assign(
            readable=[name in self.readable() for name in self.attributes]
        )

    def readable(self) -> dict[str, Row]:
        """The rows of `best` that beat guessing, by attribute."""
        return _beyond_guessing(self.best().to_dict("records"))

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

    def confusions(self, layer: str | None = None, attribute: str | None = None) -> pd.DataFrame:
        """Held-out errors, commonest first: true, guessed, wrong (which attributes), count, of.

        The defaults are the intersection, and its best layer.
        """
        grouping, (truth, guess, *_) = self._outcomes(layer, attribute)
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
            grouping, (truth, guess, *_) = self._outcomes(layer, column)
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
            rows.append((column, layer or self.best_layer(column), len(truth), *map(float, limits), chance))
        return pd.DataFrame(rows, columns=["attribute", "layer", "errors", "share", "low", "high", "chance"])

    def answer(self) -> str:
        found, columns = self.readable(), self.subject.columns
        read = [
            f"“{name}” right in {row['held_out']:.0%} of new pictures (guessing: {row['chance']:.0%})"
            for name, row in found.items()
            if name in columns
        ]
        unread = " or ".join(f"“{name}”" for name in columns if name not in found)
        opening = f"From the {'corrected' if self.changed else 'probed'} layers, a probe"
        if not read:
            return f"{opening} cannot clearly tell {unread}."
        return f"{opening} tells {'; '.join(read)}." + f" It cannot clearly tell {unread}." * bool(unread)

    def verdicts(self) -> list[str]:
        """For each attribute whether it can be read, and where. Then which is read best."""
        found, layers, sentences = self.readable(), self.changed or self.layers, []
        ahead = _leads(
            {
                (name, layer): (self.marks[row["layer"], name].right, self.marks[layer, name].right)
                for name, row in found.items()
                for layer in layers
                if layer != row["layer"]
            }
        )
        for row in self.best().to_dict("records"):
            name, others = row["attribute"], len(layers) - 1
            state = (
                f"can be read {self.subject.at(row['layer'])}" if name in found else "is not clearly readable"
            )
            text = (
                f"{'From the correction on, ' * bool(self.changed)}“{name}” {state}: {_figure(row)} right on "
                f"{counted(row['n'], 'new picture')}, where guessing gives {row['chance']:.1%}."
            )
            if name in found and others:
                beaten = sum(attribute == name for attribute, _ in ahead)
                rivals = "every other layer" if beaten == others else f"{beaten} of the {others} other layers"
                text += (
                    f" That is clearly better than {rivals}." if beaten else " No layer is clearly the best."
                )
            sentences.append(text)
        return sentences + self._ranking([row for name, row in found.items() if name in self.subject.columns])

    def _ranking(self, rows: list[Row]) -> list[str]:
        """By the two-way choice, since plain accuracy favours the attribute with fewest values."""
        if len(rows) < 2:
            return []
        leads = {row["attribute"]: self.marks[row["layer"], row["attribute"]].leads for row in rows}
        ahead = _leads({(a, b): (leads[a], leads[b]) for a in leads for b in leads if a != b})
        first = [a for a in leads if all((a, b) in ahead for b in leads if a != b)]
        scores = ", ".join(f"{row['two_way']:.0%} for “{row['attribute']}”" for row in rows)
        return [
            "Asked to choose between the true value and one other, where guessing gives 50% for every "
            f"attribute, the probes score {scores}. "
            + (f"“{first[0]}” is clearly ahead." if first else "None clearly leads.")
        ]

    def against(self, before: "Probes") -> list[str]:
        """Whether the erasure held and whether later layers undo it, for each attribute. Then the caveats."""
        if not self.changed:
            return ["The correction changes none of these layers, so the probes read the same as before."]
        (edited, *later), at, sentences = self.changed, self.subject.at, []
        rows = {(row["layer"], row["attribute"]): row for row in self.compared(before).to_dict("records")}
        left = {name: self.marks[edited, name].right for name in self.attributes}
        readable = _beyond_guessing([rows[edited, name] for name in left])
        fell = _leads({name: (before.marks[edited, name].right, left[name]) for name in left})
        rose = _leads({key: (self.marks[key].right, left[key[1]]) for key in rows if key[0] in later})
        for name in left:
            row = rows[edited, name]
            text = (
                f"With the correction, “{name}” goes from {row['before']:.1%} right to {_figure(row)} "
                f"{at(edited)}, which is {'a' if name in fell else 'no'} clear fall. Guessing gives "
                f"{row['chance']:.1%}, so it is {'still' if name in readable else 'not clearly'} readable."
            )
            if again := next((key for key in rose if key[1] == name), None):
                verb = "recover it" if name in fell else "read it better"
                text += f" Later layers {verb}: {_figure(rows[again])} {at(again[0])}."
            elif later:
                text += " No later layer clearly reads it better."
            sentences.append(text)
        return sentences + self.caveats()

    def mistakes(self, layer: str) -> str:
        """Names a confusion only if a group's errors fall on one other group more than on any at random."""
        grouping, (truth, guess, units, *_) = self._outcomes(layer, None)
        opening = f"The probe is wrong on {(truth != guess).sum():,} of {counted(len(truth), 'new picture')} "
        opening += f"{self.subject.at(layer)}."
        once, size = np.unique(units, return_index=True)[1], len(grouping.keys)
        counts = np.zeros((size, size))
        np.add.at(counts, (truth[once], guess[once]), truth[once] != guess[once])
        wrong, others = counts.sum(axis=1), len(np.unique(grouping.codes[self.sample.train])) - 1
        pairs = [(a, b) for a in np.flatnonzero(wrong) for b in range(size) if a != b]
        hits, errors = np.array([counts[pair] for pair in pairs]), np.array([wrong[a] for a, _ in pairs])
        shares = list(map(Estimate, *wilson(hits, errors), errors))
        if not (found := supported(ranked(pairs, shares, _at_least(hits, errors, 1 / others)))):
            return opening + " No one confusion stands out from chance." * bool(pairs)
        true, guessed = found[0].subject
        return (
            f"{opening} It takes “{grouping.labels[true]}” for “{grouping.labels[guessed]}” more often than "
            f"chance explains: in {(guess[truth == true] == guessed).sum():,} of {(truth == true).sum():,}."
        )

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
        for name, grouping in self.groupings.items():
            train, held = (
                np.bincount(grouping.codes[rows], minlength=len(grouping.keys))
                for rows in (self.sample.train, self.sample.held)
            )
            if not (small := (train + held > 0) & ((held < FEWEST_HELD_OUT) | (train == 0))).any():
                continue
            text = (
                f"“{name}” has {counted(small.sum(), 'group')} too small to judge alone, with under "
                f"{FEWEST_HELD_OUT} held-out pictures or none to learn from: "
                f"{listing(compress(grouping.labels, small), 3)}."
            )
            if unlearnt := held[train == 0].sum():
                text += f" Left out {counted(unlearnt, 'held-out picture')} of groups never learnt."
            found.append(Notice("probe-small-groups", text))
        return found

    def notes(self) -> list[str]:
        source = "the table's own split" if self.settings.official else "drawn at random"
        return [
            f"Probes learn from {len(self.sample.train):,} pictures and are judged on "
            f"{len(self.sample.held):,} others ({source}). Every value of an attribute counts equally "
            "(class-balanced accuracy), and the training pictures alone choose the regularisation.",
            "The training pictures also pick each attribute's layer. “Clearly” means by a test that allows "
            "for the number of attributes and layers compared.",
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

    def best_layer(self, attribute: str | None = None) -> str:
        """By default the intersection's."""
        return str(self.best().set_index("attribute").loc[attribute or self.attributes[-1], "layer"])

    def _outcomes(self, layer: str | None, attribute: str | None) -> tuple[Grouping, Marks]:
        attribute = attribute or self.attributes[-1]
        if attribute not in self.attributes or (layer and layer not in self.layers):
            raise DetoxError(f"Choose among the probed {listing(self.attributes)} at {listing(self.layers)}.")
        return self.groupings[attribute], self.marks[layer or self.best_layer(attribute), attribute]


def what_it_rests_on(views: Mapping[str, Probes]) -> list[str]:
    """For each column, the altered views on which the same pictures are clearly read worse."""
    original = views[VIEWS["original"]]
    found = {name: row for name, row in original.readable().items() if name in original.subject.columns}

    def right(run: Probes, name: str) -> np.ndarray:
        return run.marks[run.best_layer(name), name].right

    fell = _leads({(n, v): (right(original, n), right(views[v], n)) for n in found for v in _RESTS_ON})
    sentences = []
    for name in original.subject.columns:
        if name not in found:
            sentences.append(f"“{name}” is not clearly readable even in the original pictures.")
            continue
        falls = [
            f"to {right(views[v], name).sum():.0%} {how}" for v, how in _RESTS_ON.items() if (name, v) in fell
        ]
        then = f"That falls {'; and '.join(falls)}." if falls else "No altered view clearly lowers that."
        sentences.append(f"“{name}” is read right in {found[name]['held_out']:.0%} of new pictures. {then}")
    return sentences


def _beyond_guessing(rows: list[Row]) -> dict[str, Row]:
    """An exact binomial test, at the number of pictures that each row's interval is worth."""
    figures = [Estimate(row["held_out"], row["low"], row["high"], row["n"]) for row in rows]
    value, low, chance = (np.array([row[name] for row in rows]) for name in ("held_out", "low", "chance"))
    worth = Z**2 * low * (1 - low) / np.maximum(value - low, 1e-9) ** 2
    p_values = np.minimum(2 * _at_least(value * worth, worth, chance), 1)
    named = {claim.subject for claim in supported(ranked(range(len(rows)), figures, p_values))}
    return {row["attribute"]: row for place, row in enumerate(rows) if place in named}


def _at_least(hits: np.ndarray, n: np.ndarray, chance: np.ndarray | float) -> np.ndarray:
    return np.where(hits > 0, betainc(np.maximum(hits, 1e-9), n - hits + 1, chance), 1.0)


def _leads(pairs: Mapping[T, tuple[np.ndarray, np.ndarray]]) -> dict[T, Claim[T]]:
    """The pairs of marks whose first is clearly ahead: McNemar's test, with each person's own weight."""
    figures, p_values = [], []
    for first, second in pairs.values():
        lead, error = (first - second).sum(), np.linalg.norm(first - second)
        figures.append(Estimate(lead, lead - Z * error, lead + Z * error, len(first)))
        p_values.append(2 * ndtr(-lead / error) if lead > 0 else 1.0)
    return {claim.subject: claim for claim in supported(ranked(list(pairs), figures, p_values))}


def _wrong(grouping: Grouping, true: int, guessed: int) -> str:
    values = zip(grouping.columns, grouping.keys[true], grouping.keys[guessed], strict=True)
    return " and ".join(column for column, a, b in values if a != b)


def _figure(row: Row) -> str:
    return f"{row['held_out']:.1%} ({row['low']:.1%} to {row['high']:.1%})"
