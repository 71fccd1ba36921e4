"""What is known of picture files from an earlier check, so that unchanged ones need not be read again."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import PIL

from detox_core.base.memos import Memo
from detox_core.data.files import Stamp, is_settled, stamp, unchanged
from detox_core.data.pictures.decoding import Depth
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
        self._finder, self._since = finder, time.time_ns()
        places = [str(place.absolute()) for place in finder.places]
        self._memo = Memo("pictures", PIL.__version__, os.getcwd(), *places, "\0".join(names))  # noqa: PTH109
        self._listed: dict[str, Stamp] = {}

    def unchanged(self) -> tuple[dict[str, Seen], dict[str, Depth]]:
        """The files that are as they were, by name, and the depth of those with more than 8 bits."""
        if not (stored := self._memo.read()):
            return {}, {}
        files, depths, searched, folders = json.loads(stored["json"].tobytes())
        listed: dict[str, Stamp] = {folder: tuple(old) for folder, old in folders.items()}
        # A new file can take a name that was found elsewhere, but only by changing a folder.
        settled = files.keys() - set(searched) if (same_folders := unchanged(listed)) else set()
        self._listed, seen = listed if same_folders else {}, {}
        for name, (path, exact, old, digest) in files.items():
            if stamp(path) == tuple(old) and (exact or name in settled or self._finder.path_of(name) == path):
                seen[name] = Seen(path, exact, tuple(old), digest)
        return seen, {name: Depth(*depth) for name, depth in depths.items() if name in seen}

    def keep(self, usable: Mapping[str, Seen], depths: Mapping[str, Depth]) -> None:
        files = {name: seen for name, seen in usable.items() if is_settled(seen.stamp, self._since)}
        folders = {
            folder: found if is_settled(found, self._since) else ()
            for folder, found in (self._finder.listed | self._listed).items()
            if found
        }
        text = json.dumps([files, depths, list(self._finder.searched), folders])
        self._memo.write({"json": np.frombuffer(text.encode(), np.uint8)})
