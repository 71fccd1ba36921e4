"""A user's own class or function, named as FILE.py:NAME."""

import contextlib
import hashlib
import inspect
import re
import sys
import sysconfig
import threading
import traceback
import types
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from detox_core.base import jobs
from detox_core.errors import DetoxError
from detox_core.models import consent
from detox_core.models.formats.loaded_module import private_copy
from detox_core.spec import Spec, own_class

_PACKAGE = "detox_own_code"
_CLASS_COUNT = re.compile(r"(num|n|nb)_(classes|labels|outputs)|classes")
_INSTALLED = [
    *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")),
    Path(__file__).resolve().parents[2],
]
_importing = threading.Lock()


@dataclass(frozen=True)
class Built:
    """The module as built with no arguments, and with the number of classes. `key` digests its source."""

    modules: list[nn.Module]
    name: str
    key: str


def build(spec: Spec, n_classes: int) -> Built:
    """Runs the file that `spec.arch` names, afresh each time, so that an edit is never missed."""
    consent.require(spec, "arch")
    file, name = own_class(spec.arch) or ("", "")
    if not (path := Path(file).expanduser().resolve()).is_file():
        raise DetoxError(f"There is no file {file}.", "Check the path in {arch}.")
    sources = [path.read_bytes()]
    with jobs.holding(_importing), _importable(path, sources) as namespace:
        try:
            # Its printing would spoil the JSON on standard output.
            with contextlib.redirect_stdout(sys.stderr):
                exec(compile(sources[0], path, "exec", dont_inherit=True), namespace)
                modules = _instances(namespace, name, path, n_classes)
        except DetoxError:
            raise
        except (Exception, SystemExit) as error:  # The user's code can fail in any way.
            lines = [
                at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == str(path)
            ]
            where = f" at line {lines[-1]}" if lines else ""
            raise DetoxError(
                f"{path.name} failed{where}: {type(error).__name__}: {str(error)[:300]}. Correct the file, "
                'and keep any training code under `if __name__ == "__main__":`.'
            ) from error
    digests = [hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest() for source in sources]
    return Built(modules, f"{path.name}:{name}", " ".join([name, *sorted(digests)]))


@contextlib.contextmanager
def _importable(path: Path, sources: list[bytes]) -> Iterator[dict[str, Any]]:
    """The file's namespace. What it imports of the user's own is added to `sources`, and then forgotten."""
    root = next((folder for folder in path.parents if not (folder / "__init__.py").is_file()), path.parent)
    folders, known = [str(folder) for folder in (path.parent, root, Path.cwd())], set(sys.modules)
    package, module = types.ModuleType(_PACKAGE), types.ModuleType(f"{_PACKAGE}.__file__")
    package.__path__, module.__file__, module.__package__ = folders[:1], str(path), _PACKAGE
    sys.modules.update({_PACKAGE: package, module.__name__: module})
    sys.path[:0] = folders
    try:
        yield vars(module)
    finally:
        del sys.modules[_PACKAGE], sys.modules[module.__name__]
        new = {name: getattr(sys.modules[name], "__dict__", {}) for name in set(sys.modules) - known}
        places = {name: own.get("__file__") or _first_folder(own) for name, own in new.items()}
        for name, place in places.items():
            if place and _is_own(found := Path(place)) and not name.startswith("pages."):
                sources += [found.read_bytes()] if found.is_file() else []
                del sys.modules[name]
        for folder in folders:
            with contextlib.suppress(ValueError):
                sys.path.remove(folder)


def _first_folder(namespace: dict[str, Any]) -> str | None:
    """Of a package with no __init__.py."""
    return next(iter(getattr(namespace.get("__spec__"), "submodule_search_locations", None) or ()), None)


def _is_own(path: Path) -> bool:
    installed = "site-packages" in path.parts or any(map(path.resolve().is_relative_to, _INSTALLED))
    is_source = path.is_dir() or (path.is_file() and path.suffix == ".py")
    return is_source and not installed and "_remote_module" not in path.name  # torch generates that one.


def _instances(namespace: dict[str, Any], name: str, path: Path, n_classes: int) -> list[nn.Module]:
    if not callable(maker := namespace.get(name)):
        own = namespace["__name__"]
        names = [key for key, value in namespace.items() if getattr(value, "__module__", None) == own]
        raise DetoxError(
            f"{path.name} has no class or function called “{name}”.",
            "Write {arch} as FILE.py:NAME. It defines: {names}.",
            names=", ".join(names) or "nothing",
        )
    if isinstance(maker, nn.Module):
        return [private_copy(maker)]
    signature, modules = inspect.signature(maker), []
    counts = filter(_CLASS_COUNT.fullmatch, signature.parameters)
    for arguments in ({}, *({count: n_classes} for count in counts)):
        try:
            signature.bind(**arguments)
        except TypeError:
            continue
        if not isinstance(module := maker(**arguments), nn.Module):
            raise DetoxError(f"{name} gives a {type(module).__name__}. Let it return a torch.nn.Module.")
        modules.append(private_copy(module))
    if not modules:
        raise DetoxError(
            f"{name}{signature} needs arguments that Detox does not know.",
            "Add a function with no arguments that builds it, and name that in {arch}.",
        )
    return modules
