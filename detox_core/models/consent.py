"""Code runs only when named on the command line or passed in Python. Free of torch."""

import contextlib
import os
from collections.abc import Iterator

from detox_core.errors import DetoxError
from detox_core.spec import Spec, own_class

_named: list[str] = []
_allowed: set[str] = set()


def resolved(name: str) -> str:
    """A file, or a FILE.py:NAME, however its path is spelt."""
    if own := own_class(name):
        return f"{os.path.realpath(os.path.expanduser(own[0]))}:{own[1]}"  # noqa: PTH111
    return os.path.realpath(os.path.expanduser(name))  # noqa: PTH111


@contextlib.contextmanager
def named(*names: str | os.PathLike[str] | None) -> Iterator[None]:
    """Meanwhile any set-up in this process may run these, which the user gave at first hand."""
    added = [resolved(os.fspath(name)) for name in names if name]
    _named.extend(added)
    try:
        yield
    finally:
        for name in added:
            _named.remove(name)


def require(spec: Spec, setting: str) -> None:
    """Call this before running the code that the `setting` ("model" or "arch") of `spec` names."""
    name = getattr(spec, setting)
    if spec.second_hand and resolved(name) not in _named:
        # The flag is spelt out, since a page's field cannot stand in for it.
        raise DetoxError(
            f"{name} holds code, which runs only when you name it on the command line or in Python. If you "
            f"trust it, start detox with --{setting} {name}, or give it to Study.open as `code`.",
            code="code-not-named",
        )
    _allowed.add(resolved(name))


def has_run(name: str | None) -> bool:
    """Whether this process has run it. A set-up can name code that it never needed."""
    return name is not None and resolved(name) in _allowed
