"""The pass over the pictures on Ray. Workers get the network and pictures as bytes, and write nothing."""

import contextlib
import importlib.util
import logging
import os
import re
import sys
import uuid
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from detox_core.base import jobs
from detox_core.base.device import wanted_device
from detox_core.base.failures import blaming
from detox_core.data.pictures.decoding import decode
from detox_core.data.pictures.images import FilePictures, Pictures
from detox_core.errors import DetoxError
from detox_core.models.activations.store import PASS_STEP, ActivationStore
from detox_core.models.network.extraction import Extractor
from detox_core.models.preprocessing import PictureInputs, Preprocessing

Parcel = tuple[bytes, str, float | None] | Image.Image

_RETRIES = 3
_IN_FLIGHT_PER_WORKER, _MOST_IN_FLIGHT = 2, 256
_POLL_SECONDS = 0.5
# In a worker: the network of the current run, built once.
_extractors: dict[str, Extractor] = {}
LOOPBACK = "127.0.0.1"
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0"}
# Despite its name this holds on Linux too: Ray then binds to loopback, and does not look for its own
# address by opening a socket towards a public DNS server.
_ONE_MACHINE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class RayEngine:
    """An `Engine` on the cluster at `address`, or on one of its own."""

    def __init__(self, address: str | None = None) -> None:
        if address is not None and not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address):
            raise DetoxError(
                f"“{address}” is not the address of a Ray cluster. Write it as in head-node:6379."
            )
        if "ray" not in sys.modules and importlib.util.find_spec("ray") is None:
            raise DetoxError('Ray is not installed. In Detox\'s folder, run: pip install ".[ray]"')
        self._address = address

    def __call__(
        self, store: ActivationStore, batches: Sequence[np.ndarray]
    ) -> Generator[tuple[int, np.ndarray], None, None]:
        if not isinstance(inputs := store.inputs, PictureInputs):
            raise DetoxError("Ray takes pictures, not a loader's tensors. Use the local engine.")
        jobs.report("Starting Ray", 0, 1)
        with connected(self._address) as ray:
            device, gpus, workers = _placement(ray.cluster_resources(), store.device)
            # Ray runs a task again if its worker dies. Only its one result reaches the store.
            task = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=_RETRIES, max_calls=0)(_pooled)
            # In a list, so that Ray hands over the reference and a worker fetches the network only once.
            setting = (uuid.uuid4().hex, [ray.put(store.network.body)], device, inputs.preprocessing)
            waiting, flying = enumerate(batches), dict[Any, int]()
            room = min(_IN_FLIGHT_PER_WORKER * workers, _MOST_IN_FLIGHT)
            for done in range(len(batches)):
                for number, rows in islice(waiting, room - len(flying)):
                    flying[task.remote(*setting, [_parcel(inputs.pictures, row) for row in rows])] = number
                while not (ready := ray.wait(list(flying), timeout=_POLL_SECONDS)[0]):
                    jobs.report(PASS_STEP, done, len(batches))
                yield flying.pop(ready[0]), _result(ray, ready[0])


def _placement(resources: dict[str, float], device: str | None = None) -> tuple[str, int, int]:
    """The workers' device, the GPUs that each takes, and how many can run at once."""
    wanted, gpus = wanted_device(device), int(resources.get("GPU", 0))
    if wanted.startswith("cuda") and not gpus:
        raise DetoxError("The Ray cluster has no GPU.", "Set {device} to cpu.")
    if gpus and wanted != "cpu":
        # Ray also counts Apple's GPU, and cards that torch cannot use, so `auto` is left to each worker.
        return wanted.partition(":")[0], 1, gpus
    return "cpu" if wanted == "auto" else wanted, 0, max(int(resources.get("CPU", 0)), 1)


def _parcel(pictures: Pictures, row: int) -> Parcel:
    """Files travel as they are, so that decoding is shared out too."""
    if isinstance(pictures, FilePictures):
        return pictures.content(row), pictures.name(row), pictures.white
    return pictures.open(row)


def _pooled(
    run: str, body: list[Any], device: str, preprocessing: Preprocessing, parcels: list[Parcel]
) -> np.ndarray:
    import ray

    if run not in _extractors:
        torch.set_num_threads(1)
        _extractors.clear()
        _extractors[run] = Extractor(ray.get(body[0]), device)
    pictures = (decode(*parcel) if isinstance(parcel, tuple) else parcel for parcel in parcels)
    try:
        frames = [preprocessing.frame(picture) for picture in pictures]
    except DetoxError as error:
        raise DetoxError(str(error)) from None  # A BadPicture does not survive pickling.
    return _extractors[run].pooled(preprocessing.tensor(frames))


def _result(ray: Any, reference: Any) -> np.ndarray:
    try:
        return np.asarray(ray.get(reference))
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", None), DetoxError):
            raise cause from error
        last = str(cause or error).strip().rpartition("\n")[2][:300]
        raise DetoxError(
            f"Ray could not finish a batch ({last}). Check that every worker has this version of Detox and "
            "enough memory, then run the command again: finished batches are kept."
        ) from error


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """The `ray` module, connected. It contacts no host but the cluster. An open connection is reused."""
    if jobs.publisher.get():
        raise RuntimeError("Ray is set up through the process's environment, so a job must not start it.")
    with patch.dict(os.environ, _QUIET if address else _QUIET | _ONE_MACHINE):
        import ray

        if ray.is_initialized():
            yield ray
            return
        try:
            _join(ray, address) if address else _start(ray)
            yield ray
        finally:
            ray.shutdown()


# These use Ray's internals. Should one be renamed, `patch` fails, and Ray is not started.


def _start(ray: Any) -> None:
    with (
        blaming("Ray did not start", "Try again when the machine is less busy, or set {engine} to local."),
        # Even with no dashboard and no statistics, this server asks the clouds' metadata addresses
        # where it runs. Tasks do not need it.
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # in case Ray was imported earlier
    ):
        ray.init(
            address="local",
            include_dashboard=False,
            _node_ip_address=LOOPBACK,
            resources={"TPU": 0},  # A TPU that Ray finds is looked up at a metadata address.
            logging_level=logging.ERROR,
            log_to_driver=False,
        )


def _join(ray: Any, address: str) -> None:
    with blaming(f"Cannot join Ray at {address}", "Check the address, and that the Ray versions match."):
        own_address = ray._private.services.node_ip_address_from_perspective
        # This machine's address as the cluster sees it, and not as a public DNS server would.
        with patch(
            "ray._private.services.node_ip_address_from_perspective",
            lambda seen=None: own_address(seen or address),
        ):
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
