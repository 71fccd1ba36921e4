"""A published model's files, from its folder or from the Hugging Face hub. Free of torch."""

import contextlib
import errno
import json
import time
from pathlib import Path
from typing import Any

from detox_core.base import jobs
from detox_core.base.failures import blaming
from detox_core.errors import DetoxError

ANSWER_SECONDS = 10
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS)
_RETRY_SECONDS = 60
_unanswered: dict[str, float] = {}  # When the hub last failed to answer for a model.


class NoSuchFile(DetoxError):
    """Another file may serve in its place."""


def _folder(name: str) -> Path | None:
    place = Path(name).expanduser()
    return place if (place / "config.json").is_file() else None


def at_hand(name: str, filename: str) -> Path | None:
    """The file, if it needs no download."""
    if folder := _folder(name):
        return folder / filename if (folder / filename).is_file() else None
    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(name, filename)
    except hub.errors.HFValidationError:
        return None
    return Path(cached) if isinstance(cached, str) else None


def revision(name: str) -> str | None:
    """Of a hub model's files at hand."""
    return None if _folder(name) or not (config := at_hand(name, "config.json")) else config.parent.name


def refresh(name: str) -> None:
    """Move a cached model on to the hub's current revision. With no answer, the cached one stays."""
    if not (cached := revision(name)) or time.monotonic() < _unanswered.get(name, 0):
        return
    import huggingface_hub as hub

    try:
        url = hub.hf_hub_url(name, "config.json")
        if hub.get_hf_file_metadata(url, timeout=ANSWER_SECONDS).commit_hash != cached:
            hub.hf_hub_download(name, "config.json")
    except Exception:  # The HTTP library, and so its errors, differ between hub versions.
        _unanswered[name] = time.monotonic() + _RETRY_SECONDS


def blaming_files(name: str) -> contextlib.AbstractContextManager[None]:
    remedy = "Save or download them again, or upgrade the library that wrote them."
    return blaming(f"The files of “{name}” do not make a usable model", remedy)


def hub_file(name: str, *filenames: str) -> Path:
    """From a model's folder or the local hub cache, downloaded first if need be. Any of the files serves."""
    if found := next(filter(None, (at_hand(name, filename) for filename in filenames)), None):
        return found
    absent = []
    for filename in filenames:
        try:
            return _download(name, filename)
        except NoSuchFile as error:
            absent.append(error)
    raise absent[0]


def _download(repository: str, filename: str) -> Path:
    if _folder(repository):
        raise NoSuchFile(
            f"The folder {repository} has no {filename}.",
            "Save the model into it again, with save_pretrained or timm's save_for_hf.",
        )
    import huggingface_hub as hub

    jobs.report(step := f"Fetching {repository}", 0, 1)
    try:
        # One plain request first: the download itself would retry a dead network for a long time.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, filename), timeout=ANSWER_SECONDS)
        return Path(jobs.awaiting(step, lambda: hub.hf_hub_download(repository, filename)))
    except Exception as error:  # The HTTP library, and so its errors, differ between hub versions.
        raise _refusal(repository, filename, error) from error


def settings(name: str, *filenames: str) -> dict[str, Any]:
    path = hub_file(name, *filenames)
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        remedy = "Save the model again." if _folder(name) else "Delete {path} and try again."
        raise DetoxError(f"The settings of “{name}” are damaged ({path.name}).", remedy, path=path) from error


def _causes(error: BaseException | None) -> list[BaseException]:
    return [] if error is None else [error, *_causes(error.__cause__ or error.__context__)]


def _refusal(repository: str, filename: str, error: Exception) -> DetoxError:
    from huggingface_hub import errors

    causes = _causes(error)
    answers = (getattr(cause, "response", None) for cause in causes)
    answer = next((answer for answer in answers if answer is not None), None)
    status, headers = getattr(answer, "status_code", 0), getattr(answer, "headers", {})
    reason, failed = headers.get("X-Error-Code"), f"“{repository}” could not be downloaded"
    if reason == "GatedRepo":
        return DetoxError(
            f"“{repository}” is gated: its authors let only accounts that accepted their terms download it.",
            "Accept them on the model's page on the Hugging Face hub, then log in with `hf auth login`.",
            code="hub-gated",
        )
    if status == 429:
        wait = headers.get("Retry-After", "")
        return DetoxError(
            f"{failed}: the Hugging Face hub has had too many requests from here (HTTP 429).",
            "Try again in {wait}. Logging in with `hf auth login` raises the limit.",
            code="hub-busy",
            wait=f"{wait} seconds" if wait.isdigit() else "a few minutes",
        )
    if status >= 500:
        return DetoxError(f"{failed}: the Hugging Face hub has a fault (HTTP {status}).", "Try again later.")
    if status == 401 and "credentials" in headers.get("X-Error-Message", ""):
        cause = f"{failed}: the Hugging Face hub does not accept your token."
        return DetoxError(cause, "Log in again with `hf auth login`, or unset HF_TOKEN.")
    if status == 403:  # Mirrors answer so for files that they lack.
        return NoSuchFile(
            f"{failed}: access is forbidden (HTTP 403), by the hub or by a proxy on the way.",
            "Check that your token may read it, or download it elsewhere and give its folder as {model}.",
        )
    if reason == "EntryNotFound":
        cause = f"“{repository}” on the Hugging Face hub has no file {filename}."
        return NoSuchFile(cause, "Choose another {model}, such as timm/resnet18.a1_in1k.")
    if status in (401, 404) or isinstance(error, errors.HFValidationError):
        return NoSuchFile(
            f"The Hugging Face hub has no public model “{repository}” with a file {filename}.",
            "Check the name (for example timm/resnet18.a1_in1k), or give the path of a checkpoint. "
            "For a private model, log in with `hf auth login`.",
        )
    if disk := next((c for c in causes if isinstance(c, OSError) and c.errno in _DISK_FAULTS), None):
        cause = f"{failed}: the Hugging Face cache cannot be written ({disk.strerror})."
        return DetoxError(cause, "Free some disk space, or set HF_HOME to another folder.")
    why = "HF_HUB_OFFLINE is set" if isinstance(error, errors.OfflineModeIsEnabled) else str(causes[-1])
    return DetoxError(
        f"{failed} from the Hugging Face hub ({why[:200] or type(error).__name__}).",
        "Check the network (a proxy may need SSL_CERT_FILE), or use a checkpoint. The demo needs no network.",
    )
