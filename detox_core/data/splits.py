"""The four roles of a row, and dealing rows among them."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from detox_core.base.questions import Pending, ask
from detox_core.base.text import counted, listing, words
from detox_core.data.columns.categories import MISSING, YES_LIKE, Cleaned, value_key
from detox_core.data.intake import CHOSEN, NO_SPLIT, Ledger, Notes
from detox_core.data.samples import ROLES, Samples
from detox_core.errors import Choice, DetoxError, Notice
from detox_core.spec import Spec

SHARES = {"train": 2.0, "fit": 2.0, "tune": 1.0, "test": 2.0}

NO_ROLE = "none"

Plan = dict[str, tuple[str, ...]]

_MOST_ASKED = 12
_TRAINING_FLAG = re.compile(r"((is|in|for) )?(train|training)( set| image)?")
_SPELLINGS = {
    "train": ("train", "training", "trn", "0"),
    "val": ("val", "valid", "validation", "validate", "dev", "1"),
    "test": ("test", "testing", "tst", "holdout", "hold-out", "eval", "evaluation", "2"),
    "fit": ("fit",),
    "tune": ("tune",),
}


def usual_split(value: str) -> str | None:
    """Which of train, val, test, fit and tune a table's split name stands for."""
    key = re.sub(r"(?<=[a-z])[ _-]?(set|data|split)$", "", value_key(value))
    return next((name for name, spellings in _SPELLINGS.items() if key in spellings), None)


def speaks_of_split(name: str) -> bool:
    """Such as `test`, `ood_test` or `val2`."""
    return any(usual_split(word) for word in re.findall(r"[^\W\d_]+", name))


def are_splits(names: Iterable[str]) -> bool:
    """Whether these are the names of splits, though perhaps not all usual ones. `train` may be a vehicle."""
    spoken = [speaks_of_split(name) for name in set(names)]
    return sum(spoken) > 1 or (bool(spoken) and all(spoken))


def split_names(files: Sequence[PurePath]) -> list[str]:
    """What tells each file's split from the others', given its relative path without the shard's number."""
    folders = [next((p for p in file.parts[:-1] if p.isalpha() and usual_split(p)), "") for file in files]
    if all(folders) and len(set(folders)) > 1:
        return folders
    said = [dict.fromkeys(words(" ".join(file.parts)).split()) for file in files]
    common = {word for word in said[0] if all(word in own for own in said) and not speaks_of_split(word)}
    return ["_".join(word for word in own if word not in common) for own in said]


def all_roles(*, needs_train: bool) -> tuple[str, ...]:
    return ROLES if needs_train else ROLES[1:]


class TableSplits:
    """The table's own splits: `plan` has the roles of each, and `codes` each row's place in it.

    A table with no splits has one, named "". Rows whose split is empty are left out of `ledger`.
    """

    def __init__(self, named: Cleaned | None, spec: Spec, ledger: Ledger, *, needs_train: bool) -> None:
        self._spec = spec
        if named is None or not named.names:
            if spec.split_roles:
                raise DetoxError(
                    "Roles were given for splits, but the table has none.", "Set {split_column}."
                )
            self.codes, self.plan = np.zeros(len(ledger.names), int), {"": all_roles(needs_train=needs_train)}
            roles = describe(self.plan[""])
            ledger.notes.add(
                "splits-dealt", f"The table has no splits, so seed {spec.seed} dealt it into {roles}."
            )
            return
        self.codes = named.values.codes
        sizes = np.bincount(self.codes[ledger.kept], minlength=len(named.names))
        rows = dict(zip(named.names, sizes.tolist(), strict=False))
        if len(rows) == 1 and (unmarked := len(ledger.kept) - sum(rows.values())) and not spec.split_roles:
            _ask_of_unmarked(named.names[0], unmarked, spec)
        self.plan, notes = plan_roles(rows, spec, needs_train=needs_train)
        unused = self._where(lambda _, roles: not roles)
        ledger.exclude(unused, "the filter on splits gives it no role", CHOSEN)
        ledger.exclude(np.asarray(named.values == MISSING), "the split is empty", NO_SPLIT)
        if any(roles != (name,) for name, roles in self.plan.items()):
            mapping = "; ".join(f"'{name}' is {roles}" for name, roles in self.mapping().items())
            ledger.notes.add("splits-mapped", f"Splits: {mapping}.")
        ledger.notes += named.notes + notes

    def mapping(self) -> dict[str, str]:
        return {name: describe(roles) for name, roles in self.plan.items() if name}

    @property
    def tested(self) -> np.ndarray:
        """Whether the table sets each of its rows aside for the test."""
        return self._where(lambda _, roles: roles == ("test",))

    @property
    def training(self) -> np.ndarray:
        """Whether each row is in a split for training, by its name or its role, and not for the test."""
        return self._where(lambda usual, roles: "train" in (usual, *roles) and "test" not in roles)

    @property
    def borrowed(self) -> np.ndarray:
        """Whether the table calls each row a training row, though its split has other roles."""
        return self._where(lambda usual, roles: usual == "train" and roles != ("train",))

    def ask_of_left_out(self, tied: np.ndarray) -> None:
        """A split that a filter removes needs no role, unless some of its rows are `tied` to test rows."""
        told = _chosen_roles(names := list(self.plan), self._spec.split_roles)
        unknown = tied & self._where(lambda usual, roles: not (usual or roles))
        sizes = {names[code]: int((self.codes == code).sum()) for code in np.unique(self.codes[unknown])}
        _ask_roles({name: n for name, n in sizes.items() if name not in told}, self._spec, has_test=True)

    def deal(self, kept: np.ndarray, strata: np.ndarray, seed: int, units: np.ndarray) -> np.ndarray:
        """The role of each row of the table, or "" unless it is `kept`. `strata` cover the kept rows."""
        splits = np.full(len(self.codes), "", "U5")
        for roles in set(self.plan.values()) - {()}:
            own = np.array([given == roles for given in self.plan.values()])[self.codes[kept]]
            shares = {role: SHARES[role] for role in roles}
            splits[kept[own]] = deal(strata[own], shares, seed, units[kept[own]])
        return splits

    def _where(self, holds: Callable[[str | None, tuple[str, ...]], bool]) -> np.ndarray:
        """For each row, whether this `holds` of its split's usual name and roles; with none, False."""
        usual = _usual_splits(list(self.plan), self._spec)
        return np.array([*(holds(usual[name], roles) for name, roles in self.plan.items()), False])[
            self.codes
        ]


def plan_roles(rows: Mapping[str, int], spec: Spec, *, needs_train: bool) -> tuple[Plan, list[Notice]]:
    """The roles among which each of a table's splits is dealt, and notes. `rows` has their sizes."""
    chosen = _chosen_roles(values := list(rows), spec.split_roles)
    if len(values) == 1 and not chosen:
        note = f"Every row is in the split '{values[0]}', so Detox made splits of its own."
        return {values[0]: all_roles(needs_train=needs_train)}, [Notice("splits-dealt", note)]
    usual = _usual_splits(values, spec)
    chosen = {value: () for value in values if not usual[value] and not rows[value]} | chosen
    present = {usual[value] for value in values if chosen.get(value) != ()}
    if unclear := [value for value in values if not usual[value] and value not in chosen]:
        tested = present & {"test", "val"} or any("test" in roles for roles in chosen.values())
        _ask_roles({value: rows[value] for value in unclear}, spec, has_test=bool(tested))
    # A split that the user calls test frees `val` from standing in for one.
    if any(roles == ("test",) and usual[value] != "val" for value, roles in chosen.items()):
        present.add("test")
    roles_of: dict[str | None, tuple[str, ...]] = {role: (role,) for role in ROLES}
    working = all_roles(needs_train=needs_train)[:-1]
    if present & {"fit", "tune"}:
        roles_of["val"] = tuple(role for role in ROLES[1:] if role not in present) or ("tune",)
    elif {"val", "test"} <= present:
        roles_of["val"] = ("fit", "tune") if "train" in present else working
    else:
        roles_of.update({"train": working, "val": ("test",)})
    plan = {value: chosen[value] if value in chosen else roles_of[usual[value]] for value in values}

    notes = Notes()
    reused = [value for value in values if usual[value] == "train" and {"fit", "tune"} & {*plan[value]}]
    if reused and not needs_train:
        notes.add(
            "train-rows-reused",
            f"Corrections are fitted and tuned on rows of the split {listing(reused)}. A model that was "
            "trained on those rows will look better there than on new pictures, "
            "so judge by the test split.",
        )
    given = {role for roles in plan.values() for role in roles}
    if needs_train and "train" not in given:
        choices = [
            Choice(f"Part of '{value}'", {"split_roles": {value: "+".join(("train", *roles))}})
            for value, roles in plan.items()
            if roles and roles != ("test",)
        ] or [Choice(f"Part of '{v}'", {"split_roles": {v: "+".join(ROLES)}}) for v in values if plan[v]]
        text = (
            "A head must be fitted for this backbone, and no split is for training. Which rows may teach it?"
        )
        ask("split-for-head", text, *choices)
    if absent := [role for role in ROLES[1:] if role not in given]:
        notes.add(
            "role-absent",
            f"No split has the role {listing(absent)}. Correcting a model needs fit, tune and test.",
        )
    return plan, notes


def _usual_splits(values: Sequence[str], spec: Spec) -> dict[str, str | None]:
    """Like `usual_split`, but None for numbers other than 0, 1 and 2, and for two names of one split."""
    if _TRAINING_FLAG.fullmatch(words(spec.split_column or "")) and not are_splits(values):
        return {value: "train" if value_key(value) in YES_LIKE else None for value in values}
    numbers = {key for value in values if (key := value_key(value)).isdigit()}
    numbered = "2" in numbers and numbers <= {"0", "1", "2"}
    usual = {value: usual_split(value) if numbered or not value[:1].isdigit() else None for value in values}
    names = list(usual.values())
    return {v: name if names.count(name) == 1 or value_key(v) == name else None for v, name in usual.items()}


def _ask_of_unmarked(value: str, unmarked: int, spec: Spec) -> None:
    """A column that marks one split may leave the other's cells empty."""
    if _usual_splits([value], spec)[value] in ("val", "test"):
        return

    def marking(role: str, other: str) -> dict[str, object]:
        roles = {value: role, "unmarked": other}
        return {"merges": {spec.split_column: {MISSING: "unmarked"}}, "split_roles": roles}

    ask(
        "split-role",
        f"'{spec.split_column}' is '{value}', or else empty on {counted(unmarked, 'row')}. What are those?",
        Choice("The test rows: the others are for training", marking("train", "test")),
        Choice("Training rows: the others are for testing", marking("test", "train")),
        Choice("Rows of unknown split: leave them out", {"split_roles": {value: "fit+tune+test"}}),
        Choice(f"The column '{spec.split_column}' holds no splits", {"split_column": ""}),
    )


def _ask_roles(rows: Mapping[str, int], spec: Spec, *, has_test: bool) -> None:
    labels = {
        "test": "Testing: report results on it",
        "fit+tune": "Validation: fit and tune corrections on it",
        "train": "Training: the model has seen it",
        NO_ROLE: "Nothing: leave it out",
    }
    pending = Pending()
    none = Choice(f"The column '{spec.split_column}' holds no splits", {"split_column": ""})
    for value, size in list(rows.items())[:_MOST_ASKED]:
        roles = list(labels) if has_test or len(rows) > 1 else ["test"]
        choices = [Choice(labels[role], {"split_roles": {value: role}}) for role in roles]
        choices += [none] * (not spec.split_roles)
        with pending.step():
            ask("split-role", f"What is the split '{value}', with {counted(size, 'row')}, for?", *choices)
    pending.ask()


def _chosen_roles(values: Sequence[str], overrides: Mapping[str, str]) -> Plan:
    value_of = {value_key(value): value for value in values}
    chosen = {}
    for name, text in overrides.items():
        if value_key(name) not in value_of:
            raise DetoxError(
                f"The table has no split '{name}' to give a role. It has {listing(values)}.",
                "Correct {split_role}.",
            )
        named = set(re.findall(r"\w+", text.lower())) - {"and"}
        if not named or not (named <= set(ROLES) or named == {NO_ROLE}):
            raise DetoxError(
                f"'{text}' is not a role for the split '{name}'.",
                "In {split_role}, choose from {roles}, or join several, as in 'fit+tune'.",
                roles=listing((*ROLES, NO_ROLE)),
            )
        chosen[value_of[value_key(name)]] = tuple(role for role in ROLES if role in named)
    return chosen


def describe(roles: Sequence[str]) -> str:
    """Such as `test` or `fit (67%) and tune (33%)`."""
    if len(roles) < 2:
        return roles[0] if roles else "left out"
    total = sum(SHARES[role] for role in roles)
    *parts, last = (f"{role} ({SHARES[role] / total:.0%})" for role in roles)
    return f"{', '.join(parts)} and {last}"


def strata_of(labels: np.ndarray, groups: pd.DataFrame) -> np.ndarray:
    """(N,) numbers of the label × group cells, in order of first appearance."""
    strata = pd.factorize(labels)[0]
    for column in groups:
        codes, distinct = pd.factorize(groups[column], use_na_sentinel=False)
        strata = pd.factorize(strata * len(distinct) + codes)[0]
    return strata


def deal(
    strata: np.ndarray, shares: dict[str, float], seed: int, units: np.ndarray | None = None
) -> np.ndarray:
    """(N,) names from `shares`, dealt in those proportions within each value of `strata` (N,).

    Rows with equal `units` (N,) get the same name. Without units, every count is within one of its share.
    """
    weights = np.array(list(shares.values()), float)
    names = np.array(list(shares))
    if not len(strata):
        return names[:0]
    random = _generator(seed)
    unit, first, sizes = _units(units, len(strata))
    stratum = pd.factorize(np.asarray(strata)[first], use_na_sentinel=False)[0]
    order = shuffled_within(stratum, random)
    stratum, sizes = stratum[order], sizes[order]
    totals = np.bincount(stratum, sizes)
    before = np.cumsum(sizes) - sizes - (np.cumsum(totals) - totals)[stratum]
    # A random offset for each stratum stops the rounding from always favouring one split.
    position = (before + random.random(len(totals))[stratum] * sizes) / totals[stratum]
    choice = np.empty(len(order), np.intp)
    choice[order] = np.searchsorted(np.cumsum(weights)[:-1] / weights.sum(), position, side="right")
    return names[choice[unit]]


def redeal(dataset: Samples, seed: int) -> Samples:
    """Shuffle fit, tune and test among the rows of each label × group cell. Train rows stay.

    Each cell keeps its counts exactly, unless tied rows, which move together, make that impossible.
    """
    rows = dataset.rows("held-out")
    strata = strata_of(dataset.labels, dataset.attributes[list(dataset.spec.groups)])[rows]
    unit, first, sizes = _units(None if dataset.units is None else dataset.units[rows], len(rows))
    # Units swap only with units of about their own size.
    kinds = strata[first] * 64 + np.ceil(np.log2(sizes)).astype(int)
    roles = dataset.splits[rows][first]
    dealt = np.empty_like(roles)
    dealt[shuffled_within(kinds, _generator(seed))] = roles[np.argsort(kinds, kind="stable")]
    splits = dataset.splits.copy()
    splits[rows] = dealt[unit]
    digest = hashlib.sha256(f"{dataset.digest} re-dealt by {seed}".encode()).hexdigest()
    return replace(dataset, task=replace(dataset.require_task(), splits=splits), digest=digest)


def _generator(seed: int) -> np.random.Generator:
    if seed < 0:
        raise DetoxError(f"The seed must be 0 or more, not {seed}.", "Correct {seed}.")
    return np.random.default_rng(seed)


def _units(units: np.ndarray | None, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's unit, and each unit's first row and size."""
    if units is None:
        return np.arange(size), np.arange(size), np.ones(size, int)
    unit = pd.factorize(np.asarray(units), use_na_sentinel=False)[0]
    _, first, sizes = np.unique(unit, return_index=True, return_counts=True)
    return unit, first, sizes


def shuffled_within(kinds: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """An order that sorts by `kinds`, and is random within each."""
    order = random.permutation(len(kinds))
    return order[np.argsort(kinds[order], kind="stable")]
