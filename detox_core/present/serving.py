"""The dashboard's server. It runs on a thread of the caller's process, so it can show a model in memory."""

import contextlib
import json
import os
import runpy
import socket
import sys
import threading
import time
import uuid
import webbrowser
from dataclasses import replace
from typing import Any

from detox_core.base import paths
from detox_core.data.limits import MAX_UPLOAD_BYTES
from detox_core.errors import DetoxError
from detox_core.models import consent
from detox_core.spec import IN_MEMORY, Spec

STUDY_VARIABLE, SAVED_VARIABLE = "DETOX_STUDY", "DETOX_SAVED_STUDY"
LOOPBACK = "127.0.0.1"
# Another site can point its own name at this machine, and would then be the dashboard's own origin.
HOSTS = [LOOPBACK, "localhost"]
_USUAL_PORTS = range(8501, 8601)
# These outrank every Streamlit config file and environment variable.
_FIXED_SETTINGS = {
    "server.address": LOOPBACK,
    "server.allowedHosts": HOSTS,
    "browser.serverAddress": LOOPBACK,
    "browser.gatherUsageStats": False,
    "server.headless": True,
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.fileWatcherType": "none",
    "server.maxUploadSize": MAX_UPLOAD_BYTES // 2**20,
}

shown: dict[str, tuple[Spec, Any]] = {}  # Each study from Python, by the key of the set-up that it goes by.
_consents = contextlib.ExitStack()
_ports: list[int] = []


def show(study: Any, port: int | None, browser: bool, wait: bool | None) -> str:
    """Serve a loaded study from a thread. A process has one server, which later studies share."""
    spec: Spec = study.spec
    if not spec.model and not spec.scores:
        spec = replace(spec, model=IN_MEMORY + uuid.uuid4().hex[:8])
    port = serve(port)
    _consents.enter_context(consent.named(*filter(consent.has_run, (spec.model, spec.arch))))
    shown[spec.key] = spec, study
    os.environ[STUDY_VARIABLE], os.environ[SAVED_VARIABLE] = json.dumps(spec.to_dict()), ""
    interactive = hasattr(sys, "ps1") or bool(sys.flags.interactive) or "ipykernel" in sys.modules
    return announce(port, f"/audit?study={spec.key}", browser, not interactive if wait is None else wait)


def announce(port: int, page: str, browser: bool, wait: bool) -> str:
    """Give the address, and perhaps wait for Ctrl+C."""
    address = f"http://{LOOPBACK}:{port}{page}"
    print(f"The dashboard is at {address}", flush=True)
    if browser:
        webbrowser.open(address)
    with contextlib.suppress(KeyboardInterrupt):
        while wait:
            time.sleep(1)
    return address


def serve(port: int | None) -> int:
    """Start this process's one server, unless it runs already. Returns its port."""
    if not _ports:
        _ports.append(_start(_listening(port)))
    elif port not in (None, _ports[0]):
        raise DetoxError(f"This process already serves the dashboard on port {_ports[0]}. Leave `port` out.")
    return _ports[0]


def _listening(port: int | None) -> socket.socket:
    for wanted in [port] if port else _USUAL_PORTS:
        try:
            return socket.create_server((LOOPBACK, wanted))
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
    raise DetoxError(f"Cannot listen on port {wanted}: {reason}.", "Choose another {port}.")


def _start(listener: socket.socket) -> int:
    import streamlit
    import uvicorn
    from starlette.middleware import Middleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from streamlit.web.bootstrap import load_config_options

    port: int = listener.getsockname()[1]
    # Without this, each small message can wait 40 ms for the last one's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sys.path.insert(0, str(paths.APP_ROOT))
    guard = Middleware(TrustedHostMiddleware, allowed_hosts=HOSTS)
    # By its path, since the caller may have a module named `app` too.
    app = streamlit.App(runpy.run_path(str(paths.APP_ROOT / "app.py"))["main"], middleware=[guard])
    load_config_options(_FIXED_SETTINGS | {"server.port": port})
    # A long job can hold up the answer to a ping, which would end the tab's session.
    config = uvicorn.Config(app, log_level="warning", ws_ping_timeout=None, ws_per_message_deflate=False)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="detox-dashboard", daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.02)
    if not server.started:
        raise DetoxError("The dashboard could not start. The lines above say why.")
    return port
