"""Unpacking zips, and other files that hold pictures, into the cache: once, and whole or not at all."""

import contextlib
import errno
import functools
import hashlib
import lzma
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

from detox_core.base import jobs
from detox_core.base.cache import atomic, cache_dir
from detox_core.base.cache_space import Space
from detox_core.base.text import listing
from detox_core.data import limits
from detox_core.data.files import is_hidden, stamp
from detox_core.errors import DetoxError

_CHUNK_BYTES = 2**20
_DEEPEST = 50
_LONGEST_NAME = 255
_ENCRYPTED, _UTF8 = 0x1, 0x800
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, RuntimeError, OverflowError)


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and stamp(path) is not None and not path.is_dir()


def unpack_once(origins: Sequence[Path], fill: Callable[[Path], None], part: str = "") -> Path:
    """The folder that `fill` wrote for this `part` of the files as they now are. It replaces their last."""
    paths, state = (
        hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
        for facts in ([*map(str, origins), part], [stamp(path) for path in origins])
    )
    folder = cache_dir().absolute() / "unpacked" / f"{paths}-{state}"
    space = Space()
    space.hold(folder)
    if folder.is_dir():
        return folder
    try:
        with atomic(folder) as partial:
            partial.mkdir()
            fill(partial)
    except DetoxError:
        if not folder.is_dir():  # Another job may have finished first.
            raise
    for stale in set(folder.parent.glob(f"{paths}-*")) - {folder}:
        space.discard(stale)
    space.add_folder(folder)
    return folder


def unzip(path: Path) -> list[Path]:
    """The folder of a zip's files, followed by each lone folder that merely wraps the rest."""
    folders = [unpack_once([path], lambda folder: _extract(path, folder))]
    while len(entries := list(folders[-1].iterdir())) == 1 and entries[0].is_dir():
        folders.append(entries[0])
    return folders


def stored_file(path: str, folder: Path) -> str:
    """The path of a file that Hugging Face names, which may be zip://inner.jpg::outer.zip."""
    inner, zipped, outer = path.removeprefix("zip://").rpartition("::")
    places = (folder / outer, folder / Path(outer).name)  # The zip may have travelled with its table.
    archive = next(filter(is_zip, places), None) if zipped else None
    return str(_unzipped(archive, stamp(archive), cache_dir()) / inner) if archive else path


@functools.lru_cache(16)
def _unzipped(path: Path, *_: object) -> Path:
    return unzip(path)[0]


def check_expansion(name: str, unpacked: int, packed: int, limit: int) -> None:
    if unpacked > limit:
        raise DetoxError(
            f"{name} unpacks to {unpacked // 10**6:,} MB; the limit is {limit // 10**6:,} MB. "
            "Keep only what you need in it."
        )
    if unpacked > max(limits.FREELY_UNPACKED_BYTES, limits.MAX_EXPANSION * packed):
        raise DetoxError(
            f"{name} unpacks to more than the limit of {limits.MAX_EXPANSION} times its size. "
            "If you trust it, unpack it yourself and give the path of what it holds."
        )


def _extract(path: Path, folder: Path) -> None:
    damaged = f"{path.name} is damaged, or not a zip that Detox can read. Pack it again, or give a folder."
    try:
        with zipfile.ZipFile(path) as archive:
            entries = _checked_entries(archive, path)
            total, done = sum(entry.file_size for entry in entries.values()), 0
            for name, entry in entries.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                # zipfile stops at an entry's stated size, so the sizes that were checked do hold.
                with archive.open(entry) as source, (folder / name).open("xb") as file:
                    while chunk := source.read(_CHUNK_BYTES):
                        done += file.write(chunk)
                        jobs.report("Unpacking the zip", done, total)
    except (FileExistsError, NotADirectoryError) as error:
        raise _refusal(path, name, "has the same name as another entry") from error
    except _DAMAGE as error:
        raise DetoxError(damaged) from error
    except OSError as error:
        if error.filename == str(path):
            raise DetoxError(f"Cannot read {path}: {error.strerror}. Check its access rights.") from error
        if error.errno in (None, errno.EINVAL):  # bad bzip2 data, or an offset before the file's start
            raise DetoxError(damaged) from error
        raise


def _checked_entries(archive: zipfile.ZipFile, path: Path) -> dict[str, zipfile.ZipInfo]:
    """The files to write, by relative path. Every refusal comes before anything is unpacked."""
    if len(archive.infolist()) > limits.MAX_ARCHIVE_FILES:
        raise DetoxError(
            f"{path.name} holds more than the limit of {limits.MAX_ARCHIVE_FILES:,} files. Pack fewer."
        )
    entries = {}
    for entry in archive.infolist():
        name = _written_name(entry)
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if name.startswith("/") or any(re.fullmatch(r"\.\.[. ]*|[A-Za-z]:.*", part) for part in parts):
            raise _refusal(path, name, "would land outside the zip's folder")
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise _refusal(path, name, "is a link")
        if not parts or name.endswith("/") or any(map(is_hidden, parts)):
            continue
        if entry.flag_bits & _ENCRYPTED:
            raise _refusal(path, name, "needs a password")
        if len(parts) > _DEEPEST or any(len(part.encode()) > _LONGEST_NAME for part in parts):
            raise _refusal(path, name, "has too long a path")
        if "/".join(parts) in entries:
            raise _refusal(path, name, "has the same name as another entry")
        entries["/".join(parts)] = entry
    if not entries:
        raise DetoxError(f"{path.name} holds no files. Pack the pictures, with their table if they have one.")
    size = sum(entry.file_size for entry in entries.values())
    check_expansion(path.name, size, path.stat().st_size, limits.MAX_UNPACKED_BYTES)
    return entries


def _written_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _UTF8:  # macOS writes UTF-8 without saying so.
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _refusal(path: Path, name: str, fault: str) -> DetoxError:
    return DetoxError(
        f"{path.name} was not unpacked: its entry {listing([name])} {fault}. "
        "Pack the files again from inside their folder, or give the path of that folder."
    )
