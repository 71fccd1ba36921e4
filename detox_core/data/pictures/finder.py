"""Finding the file that a table names."""

import contextlib
import filecmp
import os
import re
import threading
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from detox_core.base.questions import ask
from detox_core.data import limits
from detox_core.data.archives import is_zip, unzip
from detox_core.data.files import Stamp, is_hidden, stamp, walk
from detox_core.data.pictures.decoding import PICTURE_SUFFIXES, BadPicture, decode
from detox_core.errors import Choice, DetoxError

_PICTURE_FOLDER = re.compile(r"(images?|imgs?|pictures?|pics|photos?|data|faces)([-_ ].*)?")
TABLE_FOLDER = re.compile(r"anno(tations?)?|labels?|meta(data)?|csvs?|tables?", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_SPLIT = re.compile(r"(train|val|test|dev)[a-z]*\d*")
_DERIVED = re.compile(r"(masks|segmentations?|thumb(nail)?s)[^/]*/", re.IGNORECASE)
SEVERAL = "the name fits several files"
_MOST_OTHER_FILES = 20_000
_MOST_TRIED, _MOST_FOLDERS = 2_000, 8
# Unlike Path.is_file, this does not raise on an over-long name or a forbidden folder.
_is_file = os.path.isfile


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _stem(name: str) -> str:
    key = _key(name)
    return key.rpartition(".")[0] if key.endswith(PICTURE_SUFFIXES) else key


def _parts(name: str) -> list[str]:
    return [
        part for part in name.replace("\\", "/").removeprefix("file://").split("/") if part not in ("", ".")
    ]


def _size(path: Path) -> str:
    with contextlib.suppress(OSError, BadPicture):
        return ", such as one of {} × {}".format(*decode(path.read_bytes(), path.name).size)
    return ""


class SeveralFiles(BadPicture):
    def __init__(self, name: str, paths: Iterable[Path]) -> None:
        super().__init__(name, SEVERAL)
        self.paths = sorted(paths)


class Finder:
    """Looks for pictures in `images_folder` (or zip), beside the table, then in folders such as `images`.

    Failing those, it searches, unless most of a `sample` of the names need no search: the namesake of a
    picture that is simply missing may be a mask. `searched` holds the names that only a search could find.
    """

    def __init__(self, folder: Path, images_folder: str | None = None, sample: Sequence[str] = ()) -> None:
        self.folder, self.images_folder, self.sample = folder, images_folder, sample
        self.stamps: dict[Path, Stamp] = {}
        self.listed: dict[str, Stamp] = {}  # Each folder that was looked into, as it was then.
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._roots = [folder]
        self.searched: set[str] = set()
        self._index: dict[str, list[str]] | None = None
        self._lock = threading.Lock()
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
        self._top = self._roots[0 if images_folder else -1]

    @property
    def places(self) -> list[Path]:
        """Where it looks, in order."""
        return self._roots + self._usual

    def _picture_folders(self, folder: Path) -> list[Path]:
        """Those with a usual name; failing that, a lone one of any name, if no picture lies beside it."""
        entries = {key: folder / names[0] for key, names in self._listing(folder).items()}
        usual = [place for key, place in entries.items() if _PICTURE_FOLDER.fullmatch(key)]
        if usual or any(key.endswith(PICTURE_SUFFIXES) for key in entries):
            return usual
        others = [place for key, place in entries.items() if not is_hidden(key) and place != self.folder]
        others = list(filter(os.path.isdir, others))
        return others if len(others) == 1 else []

    def find(self, name: str, *, search: bool = True) -> tuple[Path, bool]:
        """The file, and whether it is exactly where the table says."""
        if not name:
            raise BadPicture(name, "no file is named")
        if _is_file(self._roots[0] / name):
            return self._roots[0] / name, True
        written = name.replace("\\", "/").removeprefix("file://")
        parts = _parts(name)
        attempts = [([root], parts) for root in self._roots] + [(self._usual, parts)]
        if _ABSOLUTE.match(written):
            # The table may come from another machine, where only the end of each path was the same.
            tails = [parts[start:] for start in range(1, len(parts))]
            attempts = [([Path("/")], parts), *(([root], tail) for tail in tails for root in self._roots)]
        for roots, tail in attempts:
            found = {path for root in roots for path in self._matches(root, tail)}
            if len(found) > 1:
                raise SeveralFiles(name, found)
            if found:
                return found.pop(), False
        if not (search and parts and (fitting := self._search(parts))):
            raise BadPicture(name, "the file is missing")
        with contextlib.suppress(OSError):
            if all(filecmp.cmp(fitting[0], other, shallow=False) for other in fitting[1:]):
                self.searched.add(name)
                return fitting[0], False
        raise SeveralFiles(name, fitting)

    def exists(self, name: str, *, search: bool = True) -> bool:
        try:
            self.find(name, search=search)
        except BadPicture as error:
            return isinstance(error, SeveralFiles)
        return True

    def ask_folder(self, names: Sequence[str], doubtful: Sequence[str]) -> None:
        """Ask, if one of the folders that share the `doubtful` names would give more of `names` a picture."""
        folders: dict[Path, Path] = {}
        for name in doubtful[:: max(1, len(doubtful) // _MOST_TRIED)]:
            with contextlib.suppress(BadPicture):
                try:
                    self.find(name)
                except SeveralFiles as error:
                    top = Path(os.path.commonpath(error.paths))
                    own = {top / path.relative_to(top).parts[0]: path for path in error.paths}
                    folders |= {folder: path for folder, path in own.items() if folder != path}
        tried = names[:: max(1, len(names) // _MOST_TRIED)]
        finders = {f: Finder(self.folder, str(f), self.sample) for f in sorted(folders)[:_MOST_FOLDERS]}
        found = {folder: finder._count(tried) for folder, finder in finders.items()}
        if max(found.values(), default=0) <= self._count(tried):
            return
        choices = (
            Choice(
                os.path.relpath(folder, self.folder),
                {"images_folder": str(folder.absolute())},
                f"{found[folder] / len(tried):.0%} of the pictures{_size(folders[folder])}",
            )
            for folder in sorted(found, key=lambda folder: -found[folder])
        )
        text = f"Different files have the name '{doubtful[0]}'. Which folder holds the pictures to use?"
        ask("pictures-folder", text, *choices)

    def path_of(self, name: str) -> str | None:
        """None unless exactly one file is found."""
        with contextlib.suppress(BadPicture):
            return str(self.find(name)[0])
        return None

    def _count(self, names: Sequence[str]) -> int:
        return sum(self.path_of(name) is not None for name in names)

    def unnamed(self, names: Iterable[str]) -> list[str]:
        """The pictures that are left over once each of `names` has one of its own name."""
        named = [_parts(name) for name in names]
        uses = Counter(_stem(parts[-1]) for parts in named if parts)
        spare = [
            (files, len(files) - uses[stem])
            for stem, files in self._by_stem().items()
            if len(files) > uses[stem]
        ]
        exact = {"/".join(parts) for parts in named}
        return sorted(file for files, size in spare for file in sorted(files, key=exact.__contains__)[:size])

    @cached_property
    def _as_written(self) -> bool:
        return 2 * sum(self.exists(name, search=False) for name in self.sample) > len(self.sample)

    def _search(self, parts: list[str]) -> list[Path]:
        """The files at this path but for its extension, or for the folders that it begins with."""
        own = {_key(place.name) for place in (self._top, self.folder)}
        tails = [parts]
        for start in range(1, 0 if self._as_written else len(parts)):
            # `val/1.png` is not `1.png`, nor is `val/cat/1.png` the `cat/1.png` of another split.
            if (dropped := _key(parts[start - 1])) in own or (
                start < len(parts) - 1 and not _SPLIT.fullmatch(dropped)
            ):
                tails.append(parts[start:])
            else:
                break
        for tail in tails:
            for last in (tail[-1], _stem(tail[-1])):
                places = (path for root in self.places for path in self._matches(root, [*tail[:-1], last]))
                if found := sorted(set(places)):
                    return found
        files = [] if self._as_written else self._by_stem().get(_stem(parts[-1]), [])
        if not _DERIVED.search("/".join(parts)):
            files = [file for file in files if not _DERIVED.search(file)]
        for tail in tails:
            end = _key("/".join(["", *tail[:-1]]))
            below = [file for file in files if _key(f"/{file}").rpartition("/")[0].endswith(end)]
            if below := [file for file in below if _key(file).endswith(_key(tail[-1]))] or below:
                return [self._top / file for file in below]
        return []

    def _by_stem(self) -> dict[str, list[str]]:
        """Every picture below the top folder. None, if that is a place such as a home folder."""
        with self._lock:
            if self._index is None:
                index, pictures, others = defaultdict(list), 0, 0
                for place, files in walk(self._top):
                    found = [name for name in files if name.lower().endswith(PICTURE_SUFFIXES)]
                    for name in sorted(found):
                        index[_stem(name)].append(place + name)
                    pictures, others = pictures + len(found), others + 1 + len(files) - len(found)
                    if others > _MOST_OTHER_FILES + 3 * pictures or pictures > limits.MAX_PICTURES:
                        index.clear()
                        break
                self._index = dict(index)
            return self._index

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
            entries, self.listed[str(folder)] = defaultdict(list), stamp(folder)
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
