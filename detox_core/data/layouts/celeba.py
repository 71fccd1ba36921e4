"""CelebA, as its original text files or as CSVs, with its partitions and identities if they are there."""

import re
from pathlib import Path

import pandas as pd

from detox_core.base.text import counted, find_column, fold
from detox_core.data.files import stamp
from detox_core.data.intake import Notes
from detox_core.data.layouts.layout import Layout
from detox_core.data.tables.reading import read_spaced_table, read_table
from detox_core.errors import DetoxError
from detox_core.spec import Spec

_ATTRIBUTES = "list_attr_celeba"
_EXTRAS = {"partition": "list_eval_partition", "identity": "identity_celeba"}
_PICTURE_FOLDERS = (
    "img_align_celeba/img_align_celeba",
    "img_align_celeba",
    "img_align_celeba_png",
    "img_celeba",
)
_OWN_FOLDERS = ("anno", "eval", "celeba")


def read_celeba(path: Path, spec: Spec) -> Layout | None:
    if not path.is_dir() and path.stem.lower() != _ATTRIBUTES:
        return None
    root = path if path.is_dir() else path.parent
    root = root.parent if root.name.lower() == "anno" else root
    files = _files_by_stem(root)
    source = files.get(_ATTRIBUTES) if path.is_dir() else path
    if source is None:
        return None
    stamps = {source: stamp(source)}
    table, notes = _read(source, None, spec)
    table = table.rename(columns={_file_column(table, source): "image_id"})
    for column, stem in _EXTRAS.items():
        if (file := files.get(stem)) and column not in table:
            stamps[file] = stamp(file)
            extra, extra_notes = _read(file, ["image_id", column], spec)
            table[column] = (
                table["image_id"].map(_by_picture(extra, file)).fillna("").astype(table["image_id"].dtype)
            )
            notes += extra_notes
            if absent := int((table[column] == "").sum()):
                notes.add("extras-absent", f"{file.name} gives no {column} for {counted(absent, 'picture')}.")
    notes.add("celeba-coding", "In CelebA's attributes, 1 means yes and -1 means no.")
    places = (top / name for top in (source.parent, root, root / "Img") for name in _PICTURE_FOLDERS)
    folder = next((place for place in places if place.is_dir()), source.parent)
    return Layout(
        name="CelebA",
        table=table,
        notes=notes,
        folder=source.parent,
        picture_folder=folder,
        stamps=stamps,
        task=celeba_task(table),
    )


def celeba_task(table: pd.DataFrame) -> Spec | None:
    """Blond hair by sex, the usual benchmark of a spurious correlation."""
    columns = {fold(column): column for column in table.columns}
    if not {"blond_hair", "male"} <= columns.keys():
        return None
    return Spec(target=columns["blond_hair"], groups=(columns["male"],))


def _files_by_stem(root: Path) -> dict[str, Path]:
    folders = [
        entry for entry in sorted(root.iterdir()) if entry.name.lower() in _OWN_FOLDERS and entry.is_dir()
    ]
    files = [file for folder in (*folders, root) for file in sorted(folder.iterdir())]
    return {file.stem.lower(): file for file in files if file.suffix.lower() in (".txt", ".csv")}


def _read(path: Path, header: list[str] | None, spec: Spec) -> tuple[pd.DataFrame, Notes]:
    return read_spaced_table(path, header, spec) if path.suffix.lower() == ".txt" else read_table(path, spec)


def _file_column(table: pd.DataFrame, path: Path) -> str:
    for column in table.columns:
        if re.fullmatch(r".*\.(jpg|png)", table[column].iloc[0], re.IGNORECASE):
            return str(column)
    return find_column("image_id", list(table.columns), f"CelebA's picture in {path.name}")


def _by_picture(extra: pd.DataFrame, path: Path) -> pd.Series:
    key = _file_column(extra, path)
    others = [column for column in extra.columns if column != key and not column.startswith("(column")]
    if len(others) != 1 or not (pairs := extra[[key, *others]].drop_duplicates())[key].is_unique:
        raise DetoxError(f"{path.name} must give one value for each picture. Restore CelebA's own file.")
    return pairs.set_index(key)[others[0]]
