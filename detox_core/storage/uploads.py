"""Uploaded files, kept under their content's digest so that a saved study finds them again."""

import hashlib
import re
from pathlib import Path

from detox_core.base.cache import atomic, cache_dir, sweep
from detox_core.base.text import listing
from detox_core.data import limits
from detox_core.data.tables.reading import TABLE_SUFFIXES
from detox_core.errors import DetoxError

SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".zip", ".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".tar", ".onnx")

_LONGEST_STEM = 50  # characters, of up to four bytes each
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # Windows reserves these


def store(name: str, content: bytes) -> Path:
    """Keep a table, zip or checkpoint. The same upload always gives the same, untouched, file."""
    safe = _safe_name(name)
    if not content:
        raise DetoxError(f"{safe} is empty. Save it again, then upload it.")
    if len(content) > limits.MAX_UPLOAD_BYTES:
        raise DetoxError(
            f"{safe} is larger than the upload limit of {limits.MAX_UPLOAD_BYTES // 10**6:,} MB. "
            "Give its path instead."
        )
    path = cache_dir().absolute() / "uploads" / hashlib.sha256(content).hexdigest()[:24] / safe
    if not (path.is_file() and path.stat().st_size == len(content)):
        sweep(path.parent)
        with atomic(path) as partial:
            partial.write_bytes(content)
    return path


def _safe_name(name: str) -> str:
    stem, dot, ending = re.split(r"[/\\]", name.strip())[-1].rpartition(".")
    suffix = (dot + ending).lower()
    if suffix not in SUFFIXES:
        raise DetoxError(f"Detox cannot use {listing([name])}. Upload one of {listing(SUFFIXES)}.")
    if suffix == ".tar" and not stem.lower().endswith((".pt", ".pth", ".ckpt")):
        raise DetoxError(f"Detox cannot unpack {listing([name])}. Pack the files as a zip.")
    stem = re.sub(r"[^\w.-]+", "_", stem)[:_LONGEST_STEM].strip("._-")
    return (f"upload_{stem}".rstrip("_") if not stem or _DEVICE.fullmatch(stem) else stem) + suffix
