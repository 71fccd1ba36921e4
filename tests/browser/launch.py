"""Start the dashboard and a browser. Free of pytest, so that benchmarks can use it too."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VIEWPORT = {"width": 1366, "height": 768}
_START_SECONDS = 90
_QUIET_BROWSER = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    cache: Path
    log: Path


def chromium_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(script="app.py", **env):
    """A new server on loopback that has had no page request. Its cache is empty unless `env` names one."""
    with tempfile.TemporaryDirectory(prefix="detox-server-") as folder:
        port, log = free_port(), Path(folder, "server.log")
        env = {"DETOX_CACHE": str(Path(folder, "cache"))} | {name: str(value) for name, value in env.items()}
        command = [sys.executable, "-m", "streamlit", "run", script, f"--server.port={port}"]
        command += ["--server.address=127.0.0.1", "--server.headless=true", "--server.fileWatcherType=none"]
        if script == "app.py" and "DETOX_STUDY" not in env:
            command = [sys.executable, "-m", "detox_core.cli", "--no-browser", f"--port={port}"]
        with log.open("w") as output:
            process = subprocess.Popen(command, cwd=ROOT, env=os.environ | env, stdout=output, stderr=output)
        try:
            server = Server(f"http://127.0.0.1:{port}", process.pid, Path(env["DETOX_CACHE"]), log)
            wait_until_healthy(server, process)
            yield server
        finally:
            process.kill()
            process.wait()


def wait_until_healthy(server, process):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), direct.open(f"{server.url}/_stcore/health", timeout=5):
            return
        time.sleep(0.1)
    raise RuntimeError(f"The server did not start:\n{server.log.read_text()}")


@contextlib.contextmanager
def browsing():
    """The system's Chromium, headless."""
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium_path(), args=_QUIET_BROWSER) as browser,
    ):
        yield browser
