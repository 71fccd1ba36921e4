"""Files and folders that users ask for: checked before any work, and never put in the place of another's."""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from filelock import FileLock

from detox_core.base.cache import PARTIAL_SUFFIX, cache_dir, delete, write_error
from detox_core.errors import DetoxError

Place = str | os.PathLike[str]
_START_BYTES = 2**20


def destination(
    place: Place,
    kind: str,
    is_own: Callable[[Path], object],
    *,
    folder: bool = False,
    inputs: Iterable[Place] = (),
) -> Path:
    """Where to write a `kind`, such as "a Detox report".

    What lies there already must be empty or pass `is_own`, and be none of the `inputs`.
    """
    path = Path(os.path.abspath(os.path.expanduser(place)))  # noqa: PTH100, PTH111
    try:
        if path.is_symlink():  # The link is the user's, so it is written through.
            path = Path(os.path.realpath(path))
        recover(path)
        if os.path.lexists(path):
            _check_replaceable(path, kind, is_own, folder, inputs)
        above = next(filter(os.path.lexists, path.parents))
        if not above.is_dir() or not os.access(above, os.W_OK | os.X_OK):
            raise DetoxError(f"Cannot write {path}: {above} is not a writable folder. Choose another place.")
        with contextlib.suppress(FileNotFoundError):
            path.lstat()  # Raises for a name that the disk cannot hold.
    except OSError as error:
        raise write_error(path, error) from error
    except ValueError as error:
        raise DetoxError(f"{str(path)!a} cannot be the name of a file. Choose another.") from error
    return path


def _check_replaceable(
    path: Path, kind: str, is_own: Callable[[Path], object], folder: bool, inputs: Iterable[Place]
) -> None:
    if path.is_dir() and not folder:
        raise DetoxError(f"{path} is a folder, so it was left alone. Name a file.")
    for given in map(os.path.expanduser, inputs):
        with contextlib.suppress(OSError, ValueError):
            if path.samefile(given):
                raise DetoxError(f"{path} is an input, so it was left alone. Choose a new name.")
    if folder:
        replaceable = path.is_dir() and (not any(path.iterdir()) or is_own(path))
    else:
        replaceable = path.is_file() and (not path.stat().st_size or is_own(path))
    if not replaceable:
        raise DetoxError(f"{path} exists and is not {kind}, so it was left alone. Choose a new name.")


def start_of(path: Path) -> bytes:
    """Enough of a file to know its kind by."""
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def remember(path: Path) -> None:
    """For a file that nothing in it tells from a user's own."""
    with contextlib.suppress(OSError):
        (mark := _mark(path)).parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def is_remembered(path: Path) -> bool:
    return _mark(path).exists()


def _mark(path: Path) -> Path:
    with path.open("rb") as file:
        return cache_dir() / "written" / hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a place to make a file or folder at, which replaces `path` only if the block succeeds.

    A folder takes two renames. Should the process be killed between them, `recover` undoes the first.
    """
    fresh = _leftover(path)
    with _turn(path):
        try:
            _recover(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            yield fresh
            if fresh.is_dir() and path.exists():
                path.rename(_earlier(path))
            fresh.replace(path)
        except OSError as error:
            raise write_error(path, error) from error
        finally:
            _recover(path)


def recover(place: Place) -> None:
    """Put back what a killed save had moved aside, and delete what else it left."""
    with contextlib.suppress(OSError, ValueError):
        path = Path(os.path.realpath(os.path.expanduser(place)))  # noqa: PTH111
        if any(path.parent.glob(f"{_prefix(path)}*")):
            with _turn(path):
                _recover(path)


def _recover(path: Path) -> None:
    with contextlib.suppress(OSError):
        if (earlier := _earlier(path)).exists():
            # Renamed before it is deleted, so that half a folder is never put back.
            earlier.rename(_leftover(path) if path.exists() else path)
        for leftover in list(path.parent.glob(f"{_prefix(path)}*{PARTIAL_SUFFIX}")):
            delete(leftover)


def _prefix(path: Path) -> str:
    return f".detox-{_short_digest(path.name)}."


def _earlier(path: Path) -> Path:
    return path.with_name(f"{_prefix(path)}earlier")


def _leftover(path: Path) -> Path:
    return path.with_name(f"{_prefix(path)}{uuid.uuid4().hex}{PARTIAL_SUFFIX}")


def _short_digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


@contextlib.contextmanager
def _turn(path: Path) -> Iterator[None]:
    """Tells a writer that is at work from one that was killed. Saving does not depend on a writable cache."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):
            lock = cache_dir() / "written" / f"{_short_digest(os.path.realpath(path))}.lock"
            lock.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock))
        yield
