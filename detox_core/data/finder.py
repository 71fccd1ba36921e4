"""Finding the file that a table names."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from detox_core.base.errors import DetoxError
from detox_core.data.archives import is_zip, unzip
from detox_core.data.decoding import PICTURE_SUFFIXES, BadPicture
from detox_core.data.files import Stamp, is_hidden, stamp

_PICTURE_FOLDER = re.compile(r"(images?|imgs?|pictures?|pics|photos?|data|faces)([-_ ].*)?")
TABLE_FOLDER = re.compile(r"anno(tations?)?|labels?|meta(data)?|csvs?|tables?", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
# Unlike Path.is_file, this does not raise on an over-long name or a forbidden folder.
_is_file = os.path.isfile


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Finder:
    """Looks for pictures in `images_folder` (or zip), beside the table, then in folders such as `images`."""

    def __init__(self, folder: Path, images_folder: str | None = None) -> None:
        self.folder, self.images_folder = folder, images_folder
        self.stamps: dict[Path, Stamp] = {}
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._roots = [folder]
        self._usual: list[Path] = []
        chosen = folder / os.path.expanduser(images_folder or "")  # noqa: PTH111
        if not images_folder:
            self._roots += [folder.parent] if TABLE_FOLDER.fullmatch(folder.name) else []
            self._usual = [place for root in self._roots for place in self._picture_folders(root)]
        elif is_zip(chosen):
            self.stamps[chosen] = stamp(chosen)
            unpacked = unzip(chosen)
            self._roots, self._usual = unpacked[::-1], self._picture_folders(unpacked[-1])
        elif os.path.isdir(chosen):  # noqa: PTH112
            self._roots = [chosen, folder]
        else:
            raise DetoxError(f"The images folder {chosen} does not exist.", "Correct {images_folder}.")

    def _picture_folders(self, folder: Path) -> list[Path]:
        """Those with a usual name; failing that, a lone one of any name, if no picture lies beside it."""
        entries = {key: folder / names[0] for key, names in self._listing(folder).items()}
        usual = [place for key, place in entries.items() if _PICTURE_FOLDER.fullmatch(key)]
        if usual or any(key.endswith(PICTURE_SUFFIXES) for key in entries):
            return usual
        others = [place for key, place in entries.items() if not is_hidden(key) and place != self.folder]
        others = list(filter(os.path.isdir, others))
        return others if len(others) == 1 else []

    def find(self, name: str) -> tuple[Path, bool]:
        """The file, and whether it is exactly where the table says."""
        if not name:
            raise BadPicture(name, "no file is named")
        if _is_file(self._roots[0] / name):
            return self._roots[0] / name, True
        written = name.replace("\\", "/").removeprefix("file://")
        parts = [part for part in written.split("/") if part not in ("", ".")]
        attempts = [([root], parts) for root in self._roots] + [(self._usual, parts)]
        if _ABSOLUTE.match(written):
            # The table may come from another machine, where only the end of each path was the same.
            tails = [parts[start:] for start in range(1, len(parts))]
            attempts = [([Path("/")], parts), *(([root], tail) for tail in tails for root in self._roots)]
        for roots, tail in attempts:
            found = {path for root in roots for path in self._matches(root, tail)}
            if len(found) > 1:
                raise BadPicture(name, "the name fits several files")
            if found:
                return found.pop(), False
        raise BadPicture(name, "the file is missing")

    def exists(self, name: str) -> bool:
        try:
            self.find(name)
        except BadPicture:
            return False
        return True

    def _matches(self, root: Path, parts: list[str]) -> list[Path]:
        if _is_file(root.joinpath(*parts)):
            return [root.joinpath(*parts)]
        places = [root]
        for part in parts:
            places = [
                place / entry
                for place in places
                for entry in ([part] if part == ".." else self._listing(place).get(_key(part), ()))
            ]
        return [place for place in places if _is_file(place)]

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        """A folder's entries by caseless name, and its pictures also by name without the extension."""
        if folder not in self._listings:
            entries = defaultdict(list)
            try:
                names = sorted(os.listdir(folder))  # noqa: PTH208
            except (OSError, ValueError):
                names = []
            for name in names:
                key = _key(name)
                entries[key].append(name)
                if key.endswith(PICTURE_SUFFIXES):
                    entries[key.rpartition(".")[0]].append(name)
            self._listings[folder] = dict(entries)
        return self._listings[folder]
