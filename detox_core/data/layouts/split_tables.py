"""A table for each split, such as `train/metadata.csv` beside `test/metadata.csv`, read as one."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from detox_core.base.text import counted, listing, words
from detox_core.data import column_roles
from detox_core.data.files import stamp
from detox_core.data.intake import Notes
from detox_core.data.layouts.folders import folder_columns
from detox_core.data.layouts.layout import Layout, text_table
from detox_core.data.pictures.finder import Finder
from detox_core.data.splits import usual_split
from detox_core.data.tables.reading import TEXT, read_table
from detox_core.errors import DetoxError
from detox_core.spec import Spec


def split_of(table: Path, root: Path) -> str:
    """The one split that a table's name or folders speak of, or ""."""
    said = words(" ".join(table.relative_to(root).with_suffix("").parts)).split()
    found = {word for word in said if word.isalpha() and usual_split(word)}
    return found.pop() if len(found) == 1 else ""


def join_tables(root: Path, paths: Sequence[Path]) -> Layout:
    """One table, whose files are named from `root` and whose rows are numbered straight through."""
    stamps, notes = {path: stamp(path) for path in paths}, Notes()
    names = [path.relative_to(root).as_posix() for path in paths]
    spelling: dict[str, str] = {}
    parts = []
    for path in paths:
        table, own = read_table(path)
        table = table.rename(columns={name: spelling.setdefault(words(name), name) for name in table.columns})
        if not table.columns.is_unique:
            raise DetoxError(f"Two columns of {path.name} have nearly the same name. Rename one.")
        parts.append(table)
        notes += own
    image = column_roles.image_column(parts[0], Finder(paths[0].parent))
    split = next(filter(None, map(column_roles.split_column, parts)), "split")
    for at, (path, table) in enumerate(zip(paths, parts, strict=True)):
        if image in table and (folder := _pictures_of(path, table[image])) != root:
            table = table.assign(**{image: _from_root(table[image], folder.relative_to(root))})
        if not column_roles.split_column(table) and all(split_of(path, root) for path in paths):
            table = table.assign(**{split: split_of(path, root)})
        if lacking := [name for name in spelling.values() if name not in table]:
            text = f"{names[at]} lacks {listing(lacking)}, which counts as empty there."
            notes.add("columns-absent", text, columns=lacking)
        parts[at] = table
    table = text_table(pd.concat(parts, ignore_index=True))
    sizes = ", ".join(
        f"{name} ({counted(len(part), 'row')})" for name, part in zip(names[:6], parts, strict=False)
    )
    notes.add(
        "tables-joined", f"Read {counted(len(paths), 'table')}, and numbered the rows through: {sizes}."
    )
    # Folders by class and group keep their meaning beside a table.
    levels = folder_columns(list(table[image])) if image and paths[0].parent != root else {}
    added = {
        name: pd.array(cells, TEXT) for name, cells in levels.items() if name not in (*spelling, "split")
    }
    task = Spec(target="class", groups=("group",)) if {"class", "group"} <= added.keys() else None
    return Layout(
        name="Label tables", table=table.assign(**added), notes=notes, folder=root, stamps=stamps, task=task
    )


def _pictures_of(table: Path, files: pd.Series) -> Path:
    """`train/` beside `train.csv` if that holds its pictures, since another split may reuse their names."""
    names = [name for name in column_roles.sample(files) if name and not Path(name).is_absolute()]
    places = (table.parent, table.with_suffix(""), table.with_name(f"{table.stem}_images"))
    found = (place for place in places if any(os.path.isfile(place / name) for name in names))  # noqa: PTH113
    return next(found, table.parent)


def _from_root(files: pd.Series, folder: Path) -> pd.Series:
    """Names relative to the table's own `folder`, unless they are absolute or begin with it already."""
    prefix = f"{folder.as_posix()}/"
    whole = files.str.replace("\\", "/").str.match(rf"$|/|[A-Za-z]:/|file://|(\./)?{re.escape(prefix)}")
    return files.where(whole, prefix + files)
