"""What the `detox` command and `Study.dashboard` hand to the dashboard: its settings and its study."""

import contextlib
import json
import os
import runpy
import socket
import sys
import threading
import uuid
import webbrowser
from dataclasses import replace
from typing import Any

from detox_core.base import paths
from detox_core.data.limits import MAX_UPLOAD_BYTES
from detox_core.errors import DetoxError
from detox_core.models import consent
from detox_core.spec import Spec

STUDY_VARIABLE, SAVED_VARIABLE = "DETOX_STUDY", "DETOX_SAVED_STUDY"
LOOPBACK = "127.0.0.1"
# As flags, these outrank every Streamlit config file and environment variable.
FIXED_SETTINGS = {
    "server.address": LOOPBACK,
    "browser.serverAddress": LOOPBACK,
    "browser.gatherUsageStats": "false",
    "server.showEmailPrompt": "false",
    "server.enableCORS": "true",
    "server.enableXsrfProtection": "true",
    "server.fileWatcherType": "none",
    "server.maxUploadSize": str(MAX_UPLOAD_BYTES // 2**20),
}
# Begins the name that stands for a model which only this process has.
IN_MEMORY = "in memory: "

shown: dict[str, tuple[Spec, Any]] = {}  # Each study from Python, by the key of the set-up that it goes by.
_consents = contextlib.ExitStack()
_ports: list[int] = []


def require_free(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise DetoxError(f"Cannot listen on port {port}: {reason}.", "Choose another {port}.") from error


def show(study: Any, port: int | None, browser: bool, wait: bool | None) -> str:
    """Serve a loaded study from a thread. A process has one server, which later studies share."""
    spec: Spec = study.spec
    if not spec.model and not spec.scores:
        spec = replace(spec, model=IN_MEMORY + uuid.uuid4().hex[:8])
    if not _ports:
        _ports.append(_start(port))
    elif port not in (None, _ports[0]):
        raise DetoxError(f"This process already serves the dashboard on port {_ports[0]}. Leave `port` out.")
    _consents.enter_context(consent.named(*filter(consent.has_run, (spec.model, spec.arch))))
    shown[spec.key] = spec, study
    os.environ[STUDY_VARIABLE], os.environ[SAVED_VARIABLE] = json.dumps(spec.to_dict()), ""
    address = f"http://{LOOPBACK}:{_ports[0]}/audit?study={spec.key}"
    print(f"The dashboard is at {address}", flush=True)
    if browser:
        webbrowser.open(address)
    interactive = hasattr(sys, "ps1") or sys.flags.interactive or "ipykernel" in sys.modules
    with contextlib.suppress(KeyboardInterrupt):
        while not interactive if wait is None else wait:
            threading.Event().wait(1)
    return address


def _start(port: int | None) -> int:
    """The server is the dashboard's own script, which is run by its path as app.py is."""
    if port:
        require_free(port)
    return int(runpy.run_path(str(paths.APP_ROOT / "pages" / "state" / "server.py"))["start"](port))
