"""FairFace's validation faces, downloaded once from the Hugging Face hub."""

import http.client
import os
import urllib.error
import urllib.request
from pathlib import Path
from ssl import SSLError

import pyarrow as pa

from detox_core.base import certificates, jobs
from detox_core.base.cache import atomic, cache_dir, sweep
from detox_core.base.cache_space import Space
from detox_core.errors import DetoxError
from detox_core.spec import Spec

NAME = "fairface"
SIZE_MB = 63
ROWS = 10_954
LICENCE = "CC BY 4.0"
CREDIT = "FairFace (Kärkkäinen and Joo, 2021)"

_REPOSITORY = "HuggingFaceM4/FairFace"
_REVISION = "54d573cdb8b5af490ba8da9da2799628f6e5c496"
_FILE = "0.25/validation-00000-of-00001-951dbd63c8724ee1.parquet"
_ANSWER_SECONDS = 8
_CHUNK_BYTES = 2**18


def spec() -> Spec:
    """The ready task. Nothing is downloaded until its data is opened."""
    return Spec(
        data=NAME, target="gender", groups=("race", "age"), model="timm/resnet18.a1_in1k", image_size=128
    )


def is_named(data: str) -> bool:
    """Whether `data` means this download. A local file or folder of the same name comes first."""
    return data == NAME and not os.path.lexists(data)


def local_path() -> Path:
    """Where the file is, or will be."""
    return cache_dir().absolute() / "downloads" / f"fairface-{_REVISION[:12]}" / Path(_FILE).name


def fetch() -> Path:
    """The file, downloaded unless a whole copy is already here."""
    path, space = local_path(), Space()
    space.hold(path.parent)
    if not _is_whole(path):
        sweep(path.parent)
        with atomic(path) as partial:
            _download(partial)
            if not _is_whole(partial):
                raise _failure(f"what arrived is not the whole file of {ROWS:,} faces")
        space.add_folder(path.parent)
    return path


def _is_whole(path: Path) -> bool:
    import pyarrow.parquet as pq

    try:
        return bool(pq.read_metadata(path).num_rows == ROWS)
    except (OSError, pa.ArrowException):
        return False


def _download(path: Path) -> None:
    # hf_hub_download can be neither followed nor cancelled, and retries for long without a network.
    from huggingface_hub import constants, hf_hub_url

    if constants.HF_HUB_OFFLINE:
        raise _failure("HF_HUB_OFFLINE is set")
    url = hf_hub_url(_REPOSITORY, _FILE, repo_type="dataset", revision=_REVISION)
    step, size = "Downloading FairFace", SIZE_MB * 10**6
    jobs.report(step, 0, size)
    try:
        opened = urllib.request.urlopen(url, timeout=_ANSWER_SECONDS, context=certificates.trusting())
        with opened as response, path.open("wb") as file:
            total = response.length or size
            while chunk := response.read1(_CHUNK_BYTES):
                file.write(chunk)
                if file.tell() > 2 * size:
                    raise _failure(f"the hub sent far more than {SIZE_MB} MB")
                jobs.report(step, file.tell(), total)
    except urllib.error.HTTPError as error:
        raise _failure(f"the hub answered {error.code} ({error.reason})") from error
    except (
        urllib.error.URLError,
        http.client.HTTPException,
        ConnectionError,
        TimeoutError,
        SSLError,
    ) as error:
        cause = getattr(error, "reason", None) or error
        refusal = certificates.unverified("FairFace could not be downloaded", [cause, error])
        raise refusal or _failure(f"the Hugging Face hub cannot be reached ({cause})") from error


def _failure(cause: str) -> DetoxError:
    return DetoxError(
        f"FairFace could not be downloaded: {cause}. Check the network and try again, or give the path of "
        "a copy of FairFace. The demo needs no network."
    )
