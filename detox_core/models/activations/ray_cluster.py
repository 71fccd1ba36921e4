"""Start or join Ray without letting it contact any host but the cluster."""

import contextlib
import importlib.util
import logging
import os
import re
import sys
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from detox_core.base import jobs
from detox_core.errors import DetoxError

LOOPBACK = "127.0.0.1"
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0"}
# Despite its name this holds on Linux too: Ray then binds to loopback, and does not look for its own
# address by opening a socket towards a public DNS server.
_ONE_MACHINE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def check(address: str | None) -> None:
    if address is not None and not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address):
        raise DetoxError(f"“{address}” is not the address of a Ray cluster. Write it as in head-node:6379.")
    if "ray" not in sys.modules and importlib.util.find_spec("ray") is None:
        raise DetoxError('Ray is not installed. Run: pip install "detox-dashboard[ray]"')


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the caller has made already is used, and left open."""
    if jobs.publisher.get():
        raise RuntimeError("Ray is set up through the process's environment, so a job must not start it.")
    with patch.dict(os.environ, _QUIET if address else _QUIET | _ONE_MACHINE):
        import ray

        if ray.is_initialized():
            yield ray
            return
        try:
            try:
                _join(ray, address) if address else _start(ray)
            except Exception as error:  # Ray raises a bare one when its start times out.
                cause = str(error).strip().partition("\n")[0][:300]
                failed, remedy = (
                    (f"Cannot join Ray at {address}", "Check the address, and that the Ray versions match")
                    if address
                    else (
                        "Ray did not start",
                        "Try again when the machine is less busy, or set {engine} to local",
                    )
                )
                raise DetoxError(f"{failed} ({cause}).", f"{remedy}.") from error
            yield ray
        finally:
            ray.shutdown()


# These use Ray's internals. Should one be renamed, `patch` fails, and Ray is not started.


def _start(ray: Any) -> None:
    with (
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
    own_address = ray._private.services.node_ip_address_from_perspective
    # This machine's address as the cluster sees it, and not as a public DNS server would.
    with patch(
        "ray._private.services.node_ip_address_from_perspective",
        lambda seen=None: own_address(seen or address),
    ):
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
