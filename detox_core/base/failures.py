"""A library's or a user's code can fail in any way. Its failure becomes a cause and a remedy."""

import contextlib
from collections.abc import Iterator

from detox_core.errors import DetoxError


@contextlib.contextmanager
def blaming(cause: str, remedy: str) -> Iterator[None]:
    """What the failure itself says follows `cause`, in brackets."""
    try:
        yield
    except (DetoxError, MemoryError):
        raise
    except Exception as error:
        said = " ".join(str(error).split())[:300]
        raise DetoxError(f"{cause} ({type(error).__name__}: {said}).", remedy) from error
