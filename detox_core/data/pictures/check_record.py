"""What is known of picture files from an earlier check, so that unchanged ones need not be read again."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import PIL

from detox_core.base.memos import Memo
from detox_core.data.files import Stamp, is_settled, stamp
from detox_core.data.pictures.decoding import BadPicture, Depth
from detox_core.data.pictures.finder import Finder


class Seen(NamedTuple):
    """A file as it was when first read. It is `exact` if it lies just where the table says."""

    path: str
    exact: bool
    stamp: Stamp
    digest: str


class EarlierCheck:
    """The usable pictures among `names`. Make it before any of them is read."""

    def __init__(self, names: Sequence[str], finder: Finder) -> None:
        self._names, self._finder, self._since = names, finder, time.time_ns()
        places = [str(place.absolute()) for place in finder.places]
        self._memo = Memo("pictures", PIL.__version__, os.getcwd(), *places, "\0".join(names))  # noqa: PTH109
        self._listed: dict[str, Stamp] = {}

    def unchanged(self) -> tuple[dict[str, Seen], dict[str, Depth]]:
        """The files that are as they were, by name, and the depth of those with more than 8 bits."""
        if not (stored := self._memo.read()):
            return {}, {}
        listed = dict(
            zip(_lines(stored["folders"]), map(tuple, stored["folder_stamps"].tolist()), strict=True)
        )
        same_folders = all(stamp(folder) == old for folder, old in listed.items())
        self._listed.update(listed if same_folders else {})
        names, seen = [self._names[row] for row in stored["rows"].tolist()], {}
        for name, path, (exact, searched), old, digest in zip(
            names,
            _lines(stored["paths"]),
            stored["flags"].tolist(),
            map(tuple, stored["stamps"].tolist()),
            _lines(stored["digests"]),
            strict=True,
        ):
            # A new file can take a name that was found elsewhere, but only by changing a folder.
            if stamp(path) == old and (exact or (same_folders and not searched) or self._is_at(name, path)):
                seen[name] = Seen(path, exact, old, digest)
        depths = zip(names, stored["depths"].tolist(), strict=True)
        return seen, {name: Depth(*depth) for name, depth in depths if depth[1] and name in seen}

    def _is_at(self, name: str, path: str) -> bool:
        try:
            return str(self._finder.find(name)[0]) == path
        except BadPicture:
            return False

    def keep(self, usable: Mapping[str, Seen], depths: Mapping[str, Depth]) -> None:
        listed = {folder: found for folder, found in (self._finder.listed | self._listed).items() if found}
        rows = [
            row
            for row, name in enumerate(self._names)
            if name in usable and is_settled(usable[name].stamp, self._since)
        ]
        names = [self._names[row] for row in rows]
        seen, searched = [usable[name] for name in names], self._finder.searched
        folder_stamps = [found if is_settled(found, self._since) else (0,) * 4 for found in listed.values()]
        flags = [(usable[name].exact, name in searched) for name in names]
        self._memo.write(
            {
                "rows": np.array(rows, np.int64),
                "paths": _packed([one.path for one in seen]),
                "digests": _packed([one.digest for one in seen]),
                "stamps": np.array([one.stamp for one in seen], np.int64),
                "flags": np.array(flags, bool).reshape(-1, 2),
                "depths": np.array([depths.get(name, (0, 0)) for name in names], float).reshape(-1, 2),
                "folders": _packed(list(listed)),
                "folder_stamps": np.array(folder_stamps, np.int64),
            }
        )


def _packed(lines: Sequence[str]) -> np.ndarray:
    return np.frombuffer(os.fsencode("\0".join([*lines, ""])), np.uint8)


def _lines(packed: np.ndarray) -> list[str]:
    return os.fsdecode(packed.tobytes()).split("\0")[:-1]
