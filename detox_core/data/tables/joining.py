"""More columns from other tables, matched to the rows by a key."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from detox_core.base.questions import ask
from detox_core.base.text import counted, listing, words
from detox_core.data import limits
from detox_core.data.intake import Notes
from detox_core.data.pictures.decoding import PICTURE_SUFFIXES
from detox_core.data.splits import speaks_of_split, split_names
from detox_core.data.tables.reading import TEXT
from detox_core.errors import Choice, DetoxError

_ROW_NUMBERS = re.compile(r"\(column \d+\)|unnamed: 0|index( level 0)?|row")
_SUFFIX = "(" + "|".join(map(re.escape, PICTURE_SUFFIXES)) + ")$"
_MOST_CHOICES = 6
_MOST_RUNS = 100


class Part(NamedTuple):
    name: str
    table: pd.DataFrame
    paths: tuple[Path, ...] = ()


class Key(NamedTuple):
    """A column that could be a key. `stems` are its values at their barest, for a quick first look."""

    stems: pd.Series
    unique: bool  # Whether it tells most rows apart


def _among(keys: pd.Series, others: pd.Series) -> np.ndarray:
    """An empty key matches nothing. On Arrow's text, `isin` itself is very slow."""
    return keys.astype(object).isin(others.to_numpy(object)).to_numpy() & (keys != "").to_numpy(bool)


class Match(NamedTuple):
    """A column of the rows so far and one of the joined table, with their cells in a common spelling."""

    left: str
    right: str
    ours: pd.Series
    theirs: pd.Series

    @property
    def found(self) -> np.ndarray:
        return _among(self.ours, self.theirs)

    @property
    def partners(self) -> np.ndarray:
        """For each row, the first of the joined table with its key, or -1."""
        first = self.theirs.reset_index(drop=True).drop_duplicates()
        places = pd.Index(first).get_indexer(pd.Index(self.ours))
        return np.where(self.found, first.index.to_numpy()[places], -1)


def join(
    data: Part,
    files: Sequence[tuple[Path, pd.DataFrame]],
    keys: Sequence[str],
    notes: Notes,
    has_splits: bool,
) -> tuple[pd.DataFrame, np.ndarray]:
    """The table with the files' columns, and for each of its rows the place in `data` that it comes from.

    `keys` has the key's name in `data`, then in each file. `A=B` matches a file's B to another column, A.
    """
    table, places = data.table, np.arange(len(data.table))
    known = {words(column) for part in (table, *(own for _, own in files)) for column in part}
    for key in keys:
        if words(key) not in known and not set(map(words, key.split("="))) <= known:
            raise DetoxError(f"None of the tables has a column '{key}'.", "Correct {join_on}.")
    settled: dict[int, Match] = {}
    for members, part in _stacked(files, has_splits):
        own = keys[members[0] + 1 : members[0] + 2]
        match = _named(table, part, own, keys) or _found(table, part, members, settled)
        settled |= dict.fromkeys(members, match)
        table, rows = _attached(Part(data.name, table), part, match, notes)
        places = places[rows]
    return table, places


def _stacked(
    files: Sequence[tuple[Path, pd.DataFrame]], has_splits: bool
) -> Iterator[tuple[list[int], Part]]:
    """Files with the same columns are parts of one table. Each comes with its files' places.

    Unless some table `has_splits`, names such as `train_preds` and `test_preds` give them.
    """
    alike = defaultdict(list)
    for at, (_, table) in enumerate(files):
        alike[frozenset(table.columns)].append(at)
    for members in alike.values():
        paths, tables = zip(*(files[at] for at in members), strict=True)
        shared = os.path.commonpath([path.parent for path in paths])
        splits = split_names([path.relative_to(shared).with_suffix("") for path in paths])
        differ = len({re.sub(r"\d", "", name) for name in splits}) > 1  # Unlike test1 and test2.
        if not has_splits and differ and all(map(speaks_of_split, splits)):
            named = zip(tables, splits, strict=True)
            tables = tuple(own.assign(split=pd.array([name] * len(own), TEXT)) for own, name in named)
        yield members, Part(" with ".join(dict.fromkeys(p.name for p in paths)), pd.concat(tables), paths)


def _column(table: pd.DataFrame, names: Sequence[str]) -> str | None:
    return next((column for name in names for column in table if words(column) == words(name)), None)


def _named(table: pd.DataFrame, part: Part, own: Sequence[str], keys: Sequence[str]) -> Match | None:
    """The match that the user named for this file, if any."""
    firsts, seconds = [keys[0]] if keys else [], [*own, *keys]
    if pairs := [key.split("=", 1) for key in own or keys[:1] if "=" in key and key not in part.table]:
        firsts, seconds = pairs[0][:1], pairs[0][1:]
    if (right := _column(part.table, seconds)) is None:
        return None
    lefts = filter(None, (_column(table, [name]) for name in (*firsts, right, *keys)))
    for match in (_match(table, part.table, left, right) for left in lefts):
        if match.found.any():
            return match
    raise DetoxError(
        f"No row has a key that is in '{right}' of {part.name}, which holds {listing(part.table[right], 3)}.",
        "Give {join_on} the key's name in each table, in the order of the tables.",
    )


def _found(table: pd.DataFrame, part: Part, members: list[int], settled: dict[int, Match]) -> Match:
    """The one way to match the rows. Numbers prove nothing unless their columns have one name."""
    ours, theirs = _possible_keys(table), _possible_keys(part.table)
    pairs = [
        (left, right)
        for left, one in ours.items()
        for right, other in theirs.items()
        if (one.unique or other.unique) and _among(one.stems, other.stems).any()
    ]
    matches = [m for pair in pairs if (m := _match(table, part.table, *pair)).found.any()]
    matches.sort(key=lambda m: (not _is_evident(m), -m.found.sum()))
    evident = [match for match in matches if _is_evident(match)]
    # A key for each row outranks one that several rows share, such as the patient.
    evident = [match for match in evident if ours[match.left].unique] or evident
    evident += [match for match in matches if evident and _is_as_likely(match, evident[0])]
    if evident and all((match.partners == evident[0].partners).all() for match in evident):
        return evident[0]
    if not matches:
        raise DetoxError(
            f"No column of {part.name} names the same rows as a column of the data. "
            f"It has {listing(part.table.columns)}, and the data has {listing(table.columns)}.",
            "Give both tables a column with each picture's file or id, and name it with {join_on}.",
        )

    def choice(match: Match) -> Choice:
        every = [m for _, m in sorted((settled | dict.fromkeys(members, match)).items())]
        names = [m.right if m.left == every[0].left else f"{m.left}={m.right}" for m in every]
        label = f"'{match.left}' is its '{match.right}'"
        evidence = f"{match.found.sum():,} of {counted(len(table), 'row')} match"
        return Choice(label, {"join_on": (every[0].left, *names)}, evidence)

    text = f"Which columns say which row of {part.name} belongs to which row of the data?"
    return ask("join-key", text, *map(choice, (evident or matches)[:_MOST_CHOICES]))


def _possible_keys(table: pd.DataFrame) -> dict[str, Key]:
    found = {}
    for column, cells in table.items():
        if cells.iloc[:200].str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*(e.*)?|-?\d(\.\d+)?e-\d+").any():
            continue
        distinct = (filled := cells[cells != ""]).drop_duplicates()
        if len(distinct) > 2 or len(distinct) == len(table):
            stems = distinct.str.lower().str.replace(rf"^.*[/\\]|{_SUFFIX}", "", regex=True)
            found[str(column)] = Key(_plain_numbers(stems), len(distinct) > 0.6 * len(filled))
    return found


def _is_evident(match: Match) -> bool:
    shared = match.ours[match.found]
    if 2 * shared.nunique() <= min(match.ours.nunique(), match.theirs.nunique()):
        return False
    if not shared.str.fullmatch(r"-?\d+").all():
        return True
    return words(match.left) == words(match.right) and not _ROW_NUMBERS.fullmatch(words(match.left))


def _is_as_likely(match: Match, named: Match) -> bool:
    """A bare `id` numbers each table's own rows, so a column such as `patient_id` may be what meets it."""
    if words(named.left) != "id" or not named.ours.str.fullmatch(r"-?\d*").all():
        return False
    other = {words(match.left), words(match.right)} - {"id"}
    covers = [(own.found.sum(), own.ours[own.found].nunique()) for own in (match, named)]
    is_id = len(other) == 1 and words(match.left) != words(match.right) and other.pop().endswith("id")
    return bool(is_id and covers[0][0] >= covers[1][0] and covers[0][1] >= 0.8 * covers[1][1])


def _match(table: pd.DataFrame, other: pd.DataFrame, left: str, right: str) -> Match:
    """As written, or else as two programs may spell one key, provided that no two keys become one."""
    exact = Match(left, right, table[left], other[right])
    if exact.found.all():
        return exact
    sides = [cells.str.replace("\\", "/").str.lower() for cells in exact[2:]]
    # Only folders that the other table does not give are dropped: train/1.png is not test/1.png.
    depth = min(int(cells.str.removeprefix("./").str.count("/").max()) for cells in sides)
    sides = [cells.str.replace(rf"^.*/((?:[^/]*/){{{depth}}}[^/]*)$", r"\1", regex=True) for cells in sides]
    if not all(cells.iloc[:200].str.count(_SUFFIX).any() for cells in sides):
        sides = [_plain_numbers(cells.str.replace(_SUFFIX, "", regex=True)) for cells in sides]
    loose = Match(left, right, *sides)
    apart = all(new.nunique() == old.nunique() for new, old in zip(sides, exact[2:], strict=True))
    return loose if apart and loose.found.sum() > exact.found.sum() else exact


def _plain_numbers(cells: pd.Series) -> pd.Series:
    return cells.str.replace(r"^0*(\d+)(?:\.0+)?$", r"\1", regex=True)


def _attached(data: Part, part: Part, match: Match, notes: Notes) -> tuple[pd.DataFrame, np.ndarray]:
    used = _among(match.theirs, match.ours)
    other = part.table[[c for c in part.table if c == match.right or not _ROW_NUMBERS.fullmatch(words(c))]]
    copies = other.duplicated().to_numpy() & used if match.theirs[used].duplicated().any() else used & False
    other, keys = other[used & ~copies], match.theirs[used & ~copies]
    rows, wanted, run = np.arange(len(data.table)), [match.ours.to_numpy(object)], None
    index = [keys.to_numpy(object)]
    if not keys.is_unique:
        if len(part.paths) > 1:
            text = (
                f"{len(part.paths)} joined files have the same columns, and other values for the same rows."
            )
            runs = {"runs": ",".join(map(str, part.paths))}
            ask("join-runs", f"{text} What are they?", Choice("Several runs, each audited apart", runs))
        run = _run_column(other, keys, part.name)
        index.append(other[run].to_numpy(object))
        if same := _column(data.table, [run]):
            wanted.append(data.table[same].to_numpy(object))
        else:
            each = np.asarray(other[run].unique(), object)
            if len(each) * len(rows) > limits.MAX_ROWS:
                raise DetoxError(f"Joining {part.name} gives over {limits.MAX_ROWS:,} rows. Join fewer runs.")
            wanted = [np.tile(wanted[0], len(each)), each.repeat(len(rows))]
            rows = np.tile(rows, len(each))
    places = pd.MultiIndex.from_arrays(index).get_indexer(pd.MultiIndex.from_arrays(wanted))
    table, found = data.table.iloc[rows], places >= 0
    added = {str(c): cells.array.take(places, allow_fill=True, fill_value="") for c, cells in other.items()}
    if run:
        added[run] = pd.array(wanted[1], TEXT)

    said = f"Joined {part.name} by '{match.right}'" + f" and '{match.left}'" * (match.left != match.right)
    said += f": {found.sum():,} of {counted(len(found), 'row')} found a partner."
    if not found.all():
        said += f" Its columns are empty for {listing(table[match.left][~found], 3)}."
    if not used.all():
        spare = listing(part.table[match.right][~used], 3)
        said += f" The data has no row for {(~used).sum():,} of its own: {spare}."
    said += f" Skipped {counted(int(copies.sum()), 'exact repeat')} of a row." * bool(copies.any())
    unmatched = [*table[match.left][~found].unique()[:3], *part.table[match.right][~used].unique()[:3]]
    spares = part.table[match.right][~used].nunique()
    notes.add("table-joined", said, named=unmatched, brings=[*map(words, added)], spare=spares)

    for column in list(added):
        if (twin := _column(table, [column])) is None:
            continue
        cells = pd.Series(added.pop(column), table.index)
        differ = (_plain_numbers(cells).array != _plain_numbers(table[twin]).array) & found
        if differ.any() and (twin, column) != (match.left, match.right):
            names = f"{twin} ({data.name})", f"{column} ({part.name})"
            said = f"Both tables have '{column}', and {differ.sum():,} of its cells differ"
            notes.add("column-renamed", f"{said}, so the columns are now {listing(names)}.")
            added[names[1]] = cells.array
            table = table if twin == match.left else table.rename(columns={twin: names[0]})
    return table.assign(**added), rows


def _run_column(other: pd.DataFrame, keys: pd.Series, name: str) -> str:
    """Keys may repeat only as runs do: once for each value of one column."""
    for column, cells in reversed(list(other.items())):
        runs = cells.nunique()
        complete = runs <= _MOST_RUNS and len(other) >= 0.8 * runs * keys.nunique()
        if complete and pd.MultiIndex.from_arrays([keys, cells]).is_unique:
            return str(column)
    repeated = keys[keys.duplicated(keep=False)]
    rows = repeated.index[(repeated == repeated.iloc[0]).to_numpy(bool)]
    raise DetoxError(
        f"{name} gives different values for the same key, for {counted(repeated.nunique(), 'key')}: "
        f"'{repeated.iloc[0]}' is on rows {rows[0]} and {rows[1]}.",
        "Keep one row for each key, or name another key with {join_on}.",
        code="join-key-repeated",
    )
