"""One rule for every output: Detox replaces only what it wrote and nobody has changed, and never an input.

A format with room for it holds its own digest, in place of `SEAL`, and so is known on any machine. The cache
remembers the digests of the others, such as tables.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from filelock import FileLock

from detox_core.base.cache import (
    PARTIAL_SUFFIX,
    atomic,
    cache_dir,
    delete,
    partial_beside,
    prefix,
    write_error,
)
from detox_core.errors import DetoxError

Place = str | os.PathLike[str]
Files = Iterable[tuple[str, bytes]]
SEAL = "detox-seal:" + "0" * 64
_ANY_SEAL = re.compile(rb"detox-seal:[0-9a-f]{64}")


def _seal(content: bytes, kind: str) -> bytes:
    """Git may change the line ends of a file that is committed."""
    blank = _ANY_SEAL.sub(SEAL.encode(), content, 1).replace(b"\r\n", b"\n")
    return b"detox-seal:" + hashlib.sha256(kind.encode() + blank).hexdigest().encode()


def sealed(content: bytes, kind: str) -> bytes:
    return content.replace(SEAL.encode(), _seal(content, kind), 1)


class Output:
    """A place for a `kind` of output, such as "a report". It is checked now, and again when it is written.

    `kind` is part of the digest, so its wording must stay. `intact` is for a format with its own checksums.
    """

    def __init__(
        self,
        place: Place,
        kind: str,
        inputs: Iterable[Place] = (),
        *,
        folder: bool = False,
        intact: Callable[[Path], object] = lambda _: False,
    ) -> None:
        self._kind, self.folder, self._intact = kind, folder, intact
        try:
            self.path = path = _real(place)  # A link is the user's, so it is written through.
            recover(path)
            self._check(inputs)
            above = next(filter(os.path.lexists, path.parents))
            if not above.is_dir() or not os.access(above, os.W_OK | os.X_OK):
                raise DetoxError(
                    f"Cannot write {path}: {above} is not a writable folder. Choose another place."
                )
            with contextlib.suppress(FileNotFoundError):
                path.lstat()  # Raises for a name that the disk cannot hold.
        except OSError as error:
            raise write_error(Path(place), error) from error
        except ValueError as error:
            raise DetoxError(f"{os.fspath(place)!a} cannot be the name of a file. Choose another.") from error

    def _check(self, inputs: Iterable[Place] = ()) -> None:
        if not os.path.lexists(path := self.path):
            return
        if path.is_dir() and not self.folder:
            raise DetoxError(f"{path} is a folder, so it was left alone. Name a file.")
        if path == Path.cwd():
            raise DetoxError(f"{path} is the working folder, so it was left alone. Name a folder of its own.")
        for given in inputs:
            with contextlib.suppress(OSError, ValueError):
                if any(map(path.samefile, (real := _real(given), *real.parents))):
                    verb = "is" if path.samefile(real) else "holds"
                    raise DetoxError(f"{path} {verb} an input, so it was left alone. Choose a new name.")
        if not self._is_own():
            raise DetoxError(
                f"{path} exists and is not {self._kind} just as this Detox wrote it, so it was left alone. "
                "Choose a new name, or delete it."
            )

    def _is_own(self) -> bool:
        if self.folder:
            return self.path.is_dir() and (not any(self.path.iterdir()) or bool(self._intact(self.path)))
        if not self.path.is_file():
            return False
        seal = _seal(content := self.path.read_bytes(), self._kind)
        return not content or seal in content or _mark(seal).exists() or bool(self._intact(self.path))

    def write(self, content: str | bytes | Files) -> Path:
        """It appears whole or not at all. A folder takes two renames, and `recover` undoes a lone first."""
        with _turn(self.path), atomic(self.path) as fresh:
            self._check()
            if isinstance(content, str | bytes):
                raw = sealed(content.encode() if isinstance(content, str) else content, self._kind)
                fresh.write_bytes(raw)
                if (seal := _seal(raw, self._kind)) not in raw:
                    with contextlib.suppress(OSError):
                        _mark(seal).touch()
                return self.path
            for name, raw in content:
                (fresh / name).parent.mkdir(parents=True, exist_ok=True)
                (fresh / name).write_bytes(raw)
            if self.path.exists():
                self._check()
                self.path.rename(_earlier(self.path))
        return self.path


def _real(place: Place) -> Path:
    return Path(os.path.realpath(os.path.expanduser(place)))  # noqa: PTH111


def _mark(seal: bytes) -> Path:
    return cache_dir() / "written" / seal[-64:].decode()


def recover(place: Place) -> None:
    """Put back what a killed save had moved aside, and delete what else it left."""
    with contextlib.suppress(OSError, ValueError):
        if any((path := _real(place)).parent.glob(f"{prefix(path)}*")):
            with _turn(path):
                pass


def _earlier(path: Path) -> Path:
    return path.with_name(f"{prefix(path)}earlier")


@contextlib.contextmanager
def _turn(path: Path) -> Iterator[None]:
    """One writer at a time, who tidies up afterwards. Saving does not depend on a writable cache."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):
            lock = cache_dir() / "written" / f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}.lock"
            lock.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock))
        stack.callback(_tidy, path)
        yield


def _tidy(path: Path) -> None:
    with contextlib.suppress(OSError):
        if (earlier := _earlier(path)).exists():
            # Renamed before it is deleted, so that half a folder is never put back.
            earlier.rename(partial_beside(path) if path.exists() else path)
        for leftover in list(path.parent.glob(f"{prefix(path)}*{PARTIAL_SUFFIX}")):
            delete(leftover)
