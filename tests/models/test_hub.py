"""Backbones by name. Every hub here is a folder or a loopback port that the test sets up."""

import contextlib
import errno
import hashlib
import json
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import torchvision
from huggingface_hub import constants, file_download
from PIL import Image
from safetensors.torch import save_file

import detox_core
from detox_core import DetoxError, Spec, Study
from detox_core.models.choice import PRESET_BACKBONES
from detox_core.models.formats import hub_files
from detox_core.models.loading import read_model
from tests.builders import seeded, write_planted


def load(name):
    return read_model(Spec(model=name), 2)


@pytest.fixture(autouse=True)
def closed_port(tmp_path, monkeypatch):
    """An empty cache, and a hub that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{held.getsockname()[1]}"
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hub_files, "_unanswered", {})
        monkeypatch.setenv("TORCH_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        point_hub_at(address, monkeypatch)
        yield address


def point_hub_at(address, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", address)
    template = address + "/{repo_id}/{revision}/{filename}"
    # Older releases of the client keep a copy of it.
    for module in (constants, file_download):
        monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)


def publish(cache, repository, state, **settings):
    root = cache / f"models--{repository.replace('/', '--')}"
    for folder in (root / "refs", files := root / "snapshots" / "abc"):
        folder.mkdir(parents=True)
    (root / "refs" / "main").write_text("abc")
    save_file({key: value.clone() for key, value in state.items()}, files / "model.safetensors")
    for name, content in settings.items():
        (files / f"{name}.json").write_text(json.dumps(content))
    return files


@pytest.mark.parametrize("offline", [False, True])
def test_with_no_network_the_message_says_so_and_the_demo_still_loads(offline, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
    with pytest.raises(DetoxError, match="Check the network"):
        load("timm/resnet18.a1_in1k")
    assert load("demo").arch == "demo"


def test_torchvision_with_no_network(closed_port, monkeypatch):
    monkeypatch.setattr(torchvision.models.ResNet18_Weights.DEFAULT.value, "url", f"{closed_port}/w.pth")
    with pytest.raises(DetoxError, match="Check the network"):
        load("torchvision/resnet18")


def answering(monkeypatch, status, headers):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    return serving(monkeypatch, Handler)


@contextlib.contextmanager
def serving(monkeypatch, handler):
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_hub_at(address := f"http://127.0.0.1:{server.server_port}", monkeypatch)
        try:
            yield address
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("name", "status", "headers", "cause", "remedy"),
    [
        ("nobody/nothing", 404, {}, "has no public model", "Check the name"),
        ("not a/name/at all", 404, {}, "has no public model", "Check the name"),
        ("a/private", 401, {"X-Error-Code": "RepoNotFound"}, "has no public model", "hf auth login"),
        ("a/b", 401, {"X-Error-Code": "GatedRepo"}, "is gated", "Accept them"),
        ("a/b", 403, {"X-Error-Code": "GatedRepo"}, "is gated", "hf auth login"),
        ("a/b", 401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "token", "again"),
        ("a/b", 403, {}, "forbidden", "token"),
        ("a/b", 404, {"X-Error-Code": "EntryNotFound"}, "has no file config.json", "another"),
        ("a/b", 429, {"Retry-After": "90"}, "too many requests", "90 seconds"),
        ("a/b", 429, {}, "HTTP 429", "a few minutes"),
        ("a/b", 503, {}, "has a fault", "later"),
    ],
)
def test_the_hubs_refusal_is_named(name, status, headers, cause, remedy, monkeypatch):
    with answering(monkeypatch, status, headers), pytest.raises(DetoxError) as caught:
        load(name)
    notice = caught.value.notice
    assert cause in notice.text
    assert remedy in notice.removeprefix(notice.text)
    assert "disk" not in notice


def test_a_full_disk_is_not_blamed_on_the_network(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", full)
    with pytest.raises(DetoxError, match=r"No space left on device.*Free some disk space"):
        load("a/b")


def timm_folder(folder, name="test_resnet", seed=0, safe=True, config=None, **options):
    model = seeded(lambda: timm.create_model(name, **options), seed)
    timm.models.save_for_hf(model, folder, model_config=config, safe_serialization=safe)
    return model


def timms_logits(folder, files):
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model(torch.stack([transform(Image.open(file)) for file in files])).detach().numpy()


def edit_config(folder, edit):
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))


SMALL = {"input_size": (3, 32, 32), "crop_pct": 0.8, "mean": (0.1, 0.2, 0.3)}


@pytest.mark.parametrize(
    ("name", "options", "stale"),
    [
        ("test_resnet", {"pretrained_cfg_overlay": SMALL}, {}),
        ("test_resnet", {"pretrained_cfg_overlay": SMALL, "safe": False}, {"num_classes": 1000}),
        ("vit_tiny_patch16_224", {"img_size": 32, "depth": 1}, {"input_size": [3, 224, 224]}),
    ],
)
def test_a_fine_tuned_timm_folder_gives_timms_own_logits(name, options, stale, planted_files, tmp_path):
    timm_folder(folder := tmp_path / "tuned", name, num_classes=2, **options)
    edit_config(folder, lambda config: config["pretrained_cfg"].update(stale))
    study, rows = Study(replace(planted_files, model=folder, outputs=(0, 1))), np.arange(5)
    assert study.model.preprocessing.size == 32 and not study.model.fitted_head
    expected = timms_logits(folder, [Path(planted_files.data).with_name(f"{row}.png") for row in rows])
    np.testing.assert_allclose(study.logits(rows), expected, atol=1e-4)
    saved = detox_core.load(detox_core.save(study, tmp_path / "saved"))
    np.testing.assert_allclose(saved.logits(study.model.inputs.tensor(rows)), expected, atol=1e-4)


def test_a_timm_backbone_keeps_its_features_and_gets_a_fitted_head(tmp_path):
    original = timm_folder(files := publish(tmp_path, "someone/small", {}), pretrained_cfg_overlay=SMALL)
    spec = replace(write_planted(tmp_path, np.r_[:80, 600:640, 1500:1520, 1800:1860]), model="someone/small")
    study, rows = Study(spec), np.arange(4)
    assert (study.model.preprocessing.resize, study.model.preprocessing.mean) == (40, (0.1, 0.2, 0.3))
    with torch.no_grad():
        features = original.forward_features(study.model.store.inputs.tensor(rows)).mean((2, 3))
    np.testing.assert_allclose(study.model.store.pooled("head", rows), features, atol=1e-5)
    assert study.audit("train").balanced_accuracy.value > 0.75
    with pytest.raises(DetoxError, match="Leave --arch out"):
        Study(replace(spec, arch="resnet18"))

    short = {key: value for key, value in original.state_dict().items() if "layer4" not in key}
    save_file(short, files / "model.safetensors")
    with pytest.raises(DetoxError, match=r"usable model.*layer4"):
        Study(spec)
    for name in ("model.safetensors", "config.json"):
        (files / name).write_text("cut short")
        with pytest.raises(DetoxError, match="damaged"):
            Study(spec)


def test_new_weights_on_the_hub_are_used_and_named(tmp_path, monkeypatch, closed_port):
    models = {
        letter: timm_folder(tmp_path / (letter * 40), seed=seed, pretrained_cfg_overlay=SMALL)
        for seed, letter in enumerate("ab")
    }
    current = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = (tmp_path / current[-1] / self.path.rpartition("/")[2]).read_bytes()
            self.send_response(200)
            self.send_header("X-Repo-Commit", current[-1])
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    def is_of(letter):
        loaded = load("a/b")
        same = loaded.module.conv1[0].weight.equal(models[letter].conv1[0].weight)
        return same and f"revision {letter * 7}" in loaded.description

    with serving(monkeypatch, Hub):
        for letter in "ab":
            current.append(letter * 40)
            assert is_of(letter)
    point_hub_at(closed_port, monkeypatch)
    assert is_of("b")


def test_a_transformers_model_of_text_is_refused(tmp_path):
    publish(tmp_path, "a/other", {}, config={"model_type": "bert"})
    with pytest.raises(DetoxError, match="neither a timm model nor"):
        load("a/other")


def test_the_presets_name_weights_that_timm_publishes():
    names = {name.removeprefix("timm/") for name in PRESET_BACKBONES.values() if name.startswith("timm/")}
    assert len(names) == 4
    assert names <= set(timm.list_pretrained())
