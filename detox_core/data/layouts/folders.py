"""Data with no table, whose labels are in the names of its folders or files."""

import re
from collections import Counter
from pathlib import Path

from detox_core.base.text import counted, listing
from detox_core.data.files import Stamp, stamp, visible_files
from detox_core.data.intake import Notes
from detox_core.data.layouts.layout import Layout, order_note, text_table
from detox_core.data.pictures.decoding import PICTURE_SUFFIXES
from detox_core.data.splits import are_splits
from detox_core.errors import Notice
from detox_core.spec import Spec

_NO_GROUP = (
    "These folders give each picture a class but no group to compare. Add a level of folders, as in "
    "class/group/picture.jpg, or a label table with the file, the class and the group of each picture."
)

_UTK_NAME = re.compile(r"(\d{1,3})_(\d?)_(\d?)_\d{8,}\D.*", re.ASCII)
_UTK_GENDERS = {"0": "male", "1": "female"}
_UTK_RACES = {"0": "White", "1": "Black", "2": "Asian", "3": "Indian", "4": "Other"}


def read_utkface(path: Path, _: Spec | None = None) -> Layout | None:
    """Files named age_gender_race_time. A few of the published names lack a part."""
    files = visible_files(path) if path.is_dir() else []
    matches = [_UTK_NAME.fullmatch(name.rpartition("/")[2]) for name in files]
    if 2 * sum(map(bool, matches)) <= len(_pictures(files)) or not any(matches):
        return None
    # With a part absent there is no telling which, so such a name gives no label at all.
    ages, genders, races = zip(*(match.groups() if match else ("", "", "") for match in matches), strict=True)
    table = text_table(
        {
            "file": files,
            "age": ages,
            "gender": [_UTK_GENDERS.get(code, "") for code in genders],
            "race": [_UTK_RACES.get(code, "") for code in races],
            **folder_columns(files),
        }
    )
    notes = Notes(order_note("gender", list(_UTK_GENDERS.values())))
    if len(malformed := table["file"][(table == "").any(axis=1)]):
        notes.add(
            "names-malformed",
            f"UTKFace's pattern does not fit {counted(len(malformed), 'file name')}, so labels are empty "
            f"for {listing(malformed, 3)}.",
        )
    task = Spec(target="gender", groups=("race",), image_column="file")
    return Layout(
        name="UTKFace", table=table, notes=notes, folder=path, stamps=_stamps(path, files), task=task
    )


def read_class_folders(path: Path, _: Spec | None = None) -> Layout | None:
    """class/, or class/group/, with or without a level of train, val and test folders."""
    files = visible_files(path) if path.is_dir() else []
    levels = folder_columns(files)
    if "class" not in levels:
        return None
    notes = Notes([Notice("folders-read", f"The folder names were read as {'/'.join(levels)}.")])
    if stray := [name for name, label in zip(files, levels["class"], strict=True) if not label]:
        notes.add(
            "files-unclassed",
            f"There is no class for {counted(len(stray), 'file')} higher up: {listing(stray, 3)}.",
        )
    groups = ("group",) if "group" in levels else ()
    return Layout(
        name="Class folders",
        folder=path,
        stamps=_stamps(path, files),
        table=text_table({"file": files, **levels}),
        notes=notes,
        task=Spec(target="class", groups=groups, image_column="file"),
        advice="" if groups else _NO_GROUP,
    )


def _pictures(files: list[str]) -> list[str]:
    return [name for name in files if name.lower().endswith(PICTURE_SUFFIXES)]


def folder_columns(files: list[str]) -> dict[str, list[str]]:
    """Each file's folders, as columns. They are empty for a file above the depth of most pictures."""
    pictured = [name.split("/")[:-1] for name in _pictures(files)]
    depths = Counter(len(folders) for folders in pictured)
    depth = max(filter(None, depths), key=depths.__getitem__, default=0)
    levels = _name_levels([folders for folders in pictured if len(folders) == depth], depth)
    places = [name.split("/")[:-1] for name in files]
    return {
        column: [folders[level] if len(folders) >= depth else "" for folders in places]
        for column, level in levels.items()
    }


def _name_levels(places: list[list[str]], depth: int) -> dict[str, int]:
    """The column that each level of folders gives. A level with one name tells nothing apart."""
    levels: dict[str, int] = {}
    for level in range(depth):
        names = {folders[level] for folders in places}
        if "split" not in levels and are_splits(names):
            levels["split"] = level
        elif len(names) > 1:
            column = next((name for name in ("class", "group") if name not in levels), f"folder {level + 1}")
            levels[column] = level
    return levels


def _stamps(root: Path, files: list[str]) -> dict[Path, Stamp]:
    """Of every folder, whose stamp changes when a file is added to it or removed."""
    parents = {Path(parent) for parent in {file.rpartition("/")[0] for file in files}}
    folders = {root / folder for parent in parents for folder in (parent, *parent.parents)}
    return {folder: stamp(folder) for folder in folders}
