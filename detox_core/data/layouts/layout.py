"""What every reader returns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from detox_core.base.text import listing
from detox_core.data import column_roles
from detox_core.data.files import Stamp
from detox_core.data.pictures.finder import Finder
from detox_core.data.pictures.images import FilePictures, Pictures
from detox_core.data.pictures.tensors import Tensors
from detox_core.data.splits import speaks_of_split, split_names
from detox_core.data.tables.reading import TEXT
from detox_core.errors import Notice
from detox_core.spec import Spec

_SHARD_NUMBER = re.compile(r"-\d+-of-\d+.*|(?<=[-_./])\d+$")


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout:
    """What a reader found: a table of text, where its pictures are, and any task that comes with it."""

    name: str
    table: pd.DataFrame
    notes: list[Notice] = field(default_factory=list)
    folder: Path | None = None
    picture_folder: Path | None = None  # where the layout keeps its pictures, if not in `folder`
    image_column: str | None = None  # if the layout itself says which
    stamps: dict[Path, Stamp] = field(default_factory=dict)
    task: Spec | None = None
    own_pictures: Pictures | None = None
    tensors: Tensors | None = None  # from Python, in place of pictures, by row number
    class_order: Mapping[str, Sequence[str]] = field(default_factory=dict)  # where Python numbers them
    measured: tuple[str, ...] = ()  # columns that the reader worked out from the pictures
    advice: str = ""  # what to do, where the data itself lacks a target or a group

    def finder(self, spec: Spec) -> Finder:
        usual = None if self.picture_folder in (None, self.folder) else str(self.picture_folder)
        names = column_roles.sample(self.table[spec.image_column]) if spec.image_column in self.table else []
        return Finder(self.folder or Path(), spec.images_folder or usual, names)

    def pictures(self, spec: Spec) -> Pictures | None:
        """One picture for each row of the table, none of them read yet."""
        if self.own_pictures is not None or self.folder is None or not spec.image_column:
            return self.own_pictures and self.own_pictures.with_white(spec.white)
        names = self.table[spec.image_column].to_numpy(object)
        return FilePictures(names, self.finder(spec)).with_white(spec.white)


def text_table(columns: Mapping[str, Any] | pd.DataFrame) -> pd.DataFrame:
    """Columns as a table of text, with rows numbered from 1."""
    table = pd.DataFrame(columns).astype(TEXT).fillna("")
    table.index = pd.RangeIndex(1, len(table) + 1)
    return table


def shard_splits(files: Sequence[Path], root: Path) -> list[str]:
    """Each file's split, from names such as train-00000-of-00002 or test/metadata; or none at all."""
    stems = [file.relative_to(root).with_suffix("").as_posix() for file in files]
    names = split_names([PurePosixPath(_SHARD_NUMBER.sub("", stem)) for stem in stems])
    # On the hub, whatever comes before the shard's number is a split.
    of_hub = len(set(names)) > 1 and all("-of-" in stem for stem in stems)
    return [name or "other" for name in names] if of_hub or any(map(speaks_of_split, names)) else []


def order_note(column: str, names: Sequence[str]) -> list[Notice]:
    """How the data numbers its classes, if that is not their order of name."""
    if list(names) == sorted(names):
        return []
    text = f"The data numbers '{column}' as {listing(names, 4)}, but Detox puts classes in order of name."
    remedy = "For a checkpoint that was trained on those numbers, {outputs} gives the order of its outputs."
    return [Notice("class-order", text, remedy, columns=[column])]
