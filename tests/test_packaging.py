import base64
import http.client
import os
import signal
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pytest
from hatchling.builders.wheel import WheelBuilder

import detox_core
from detox_core.base import paths

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_the_dashboard_inside_its_one_package(installed):
    about = f"detox_dashboard-{detox_core.__version__}.dist-info"
    assert {path.name for path in installed.iterdir()} == {"detox_core", about}
    assert "detox = detox_core.cli:main" in (installed / about / "entry_points.txt").read_text()
    needed = [ROOT / "app.py", ROOT / ".streamlit/config.toml", *ROOT.glob("pages/**/*.py")]
    for path in [*needed, *ROOT.glob("assets/*.*")]:
        assert (installed / "detox_core/_app" / path.relative_to(ROOT)).is_file()


def test_a_checkout_uses_its_own_dashboard():
    assert paths.APP_ROOT == ROOT


def test_every_public_name_resolves():
    assert all(getattr(detox_core, name) for name in detox_core.__all__)
    assert not hasattr(detox_core, "Stud")


def answers(port, path="/_stcore/health", status=200, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status == status
    except OSError:
        return False
    finally:
        connection.close()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_the_installed_dashboard_stays_on_loopback_and_stops_cleanly(installed, tmp_path):
    (tmp_path / ".streamlit").mkdir()
    # A server that obeyed either of these would listen on a socket file instead.
    elsewhere = f"unix://{tmp_path}/socket"
    (tmp_path / ".streamlit/config.toml").write_text(f'[server]\naddress = "{elsewhere}"\n')
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen(
        [sys.executable, "-m", "detox_core.cli", "--no-browser", "--port", str(port)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed), "STREAMLIT_SERVER_ADDRESS": elsewhere},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell makes its background jobs ignore the signal, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        deadline = time.monotonic() + 120
        while not answers(port) and server.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
        assert server.poll() is None, server.stdout.read()
        sockets = psutil.Process(server.pid).net_connections()
        assert [tuple(s.laddr) for s in sockets if s.status == psutil.CONN_LISTEN] == [("127.0.0.1", port)]
        socket_request = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        socket_request["Sec-WebSocket-Key"] = base64.b64encode(bytes(16)).decode()
        for name, is_own in (("localhost", True), ("127.0.0.1", True), ("another.example", False)):
            named = {"Host": f"{name}:{port}", "Origin": f"http://{name}:{port}"}
            assert answers(port, "/", **named) == is_own
            assert answers(port, "/_stcore/stream", 101, **named, **socket_request) == is_own
        server.send_signal(signal.SIGINT)
        said = server.communicate(timeout=60)[0]
    finally:
        server.kill()
    assert server.returncode in (0, 130)
    assert f"127.0.0.1:{port}" in said
    assert "Traceback" not in said
