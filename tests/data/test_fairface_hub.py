import http.server
import re
import threading

import huggingface_hub
import pytest

from detox_core import saved
from detox_core.base import jobs
from detox_core.data.dataset import load_dataset
from detox_core.data.layouts import fairface
from detox_core.data.sources import open_source
from detox_core.errors import DetoxError
from detox_core.models.formats import hub_files


@pytest.fixture
def hub(tmp_path, monkeypatch, hub_file):
    """A stand-in for the hub on loopback, serving twelve faces."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(whole[: server.sent])))
            self.send_header("X-Repo-Commit", self.path.split("/")[5])
            self.send_header("ETag", '"faces"')
            self.end_headers()

        def do_GET(self):
            server.asked.append(self.path)
            self.do_HEAD()
            server.released.wait(60)
            self.wfile.write(whole[: server.sent])

        def log_message(self, *_):
            pass

    whole = hub_file().read_bytes()
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.status, server.sent = [], 200, None
    server.released = threading.Event()
    server.released.set()
    endpoint, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(fairface, "ROWS", 12)
    monkeypatch.setenv("DETOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_it_is_downloaded_once_and_has_a_ready_task(hub):
    heard = []
    with jobs.listening(lambda *progress: heard.append(progress)):
        dataset = load_dataset(fairface.spec())
    assert ("Downloading FairFace", 0) in heard
    assert (dataset.spec.data, dataset.classes, len(dataset)) == ("fairface", ("Female", "Male"), 12)
    assert dataset.spec.split_column == ""  # not service_test
    assert load_dataset(dataset.spec).digest == dataset.digest
    assert open_source("fairface").starting_from(dataset.spec).image_size == 128
    assert hub.asked == [
        "/datasets/HuggingFaceM4/FairFace/resolve/54d573cdb8b5af490ba8da9da2799628f6e5c496/"
        "0.25/validation-00000-of-00001-951dbd63c8724ee1.parquet"
    ]


@pytest.mark.parametrize(
    ("fault", "value", "cause"), [("status", 404, "404"), ("sent", 500, "not the whole")]
)
def test_a_failed_download_leaves_nothing(hub, fault, value, cause):
    setattr(hub, fault, value)
    with pytest.raises(DetoxError, match=cause):
        open_source("fairface")
    assert not fairface.local_path().exists()


def test_a_stalled_download_can_be_cancelled_and_taken_up_again(hub):
    def cancel(*_):
        if hub.asked:
            raise jobs.Cancelled

    hub.released.clear()
    with jobs.listening(cancel), pytest.raises(jobs.Cancelled):
        fairface.fetch()
    assert not fairface.local_path().exists()
    hub.released.set()
    assert len(load_dataset(fairface.spec())) == 12


def test_a_local_folder_of_that_name_comes_first(hub, draw):
    draw("fairface/cat/1.png", "fairface/dog/2.png")
    assert (open_source("fairface").layout, hub.asked) == ("Class folders", [])


def test_a_saved_study_names_the_download_and_no_path(hub, tmp_path):
    spec = load_dataset(fairface.spec()).spec
    reopened = saved.read(saved.write(spec, tmp_path / "study.json")).spec
    assert reopened.data == "fairface"
    assert len(load_dataset(reopened)) == 12


def test_offline_is_said_plainly(hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(DetoxError, match=r"could not be downloaded.*offline"):
        open_source("fairface")
    assert not hub.asked


def test_a_certificate_that_cannot_be_verified_is_named_as_the_cause():
    wrapped = RuntimeError("Connection error")
    wrapped.__cause__ = OSError("[SSL: CERTIFICATE_VERIFY_FAILED] self-signed certificate")
    assert re.search("self-signed.*SSL_CERT_FILE", str(hub_files._refusal("a/b", "config.json", wrapped)))
