"""Backbones by name. Every hub here is a folder or a loopback port that the test sets up."""

import contextlib
import errno
import json
import socket
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import torchvision
from huggingface_hub import constants, file_download
from safetensors.torch import save_file

from detox_core import DetoxError, Preprocessing, Study
from detox_core.models.choice import PRESET_BACKBONES
from detox_core.models.formats import architectures, transformers_models
from detox_core.models.loading import load_module
from tests.builders import seeded, write_planted

COLOURS = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.1, 0.2, 0.3]}
DINO = {"model_type": "dinov2", "hidden_act": "gelu", "hidden_size": 384, "num_attention_heads": 6}


@pytest.fixture(autouse=True)
def closed_port(tmp_path, monkeypatch):
    """An empty cache, and a hub that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{held.getsockname()[1]}"
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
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
        load_module("timm/resnet18.a1_in1k", None, None, 2)
    assert load_module("demo", None, None, 2)[1] == "demo"


def test_torchvision_with_no_network(closed_port, monkeypatch):
    monkeypatch.setattr(torchvision.models.ResNet18_Weights.DEFAULT.value, "url", f"{closed_port}/w.pth")
    with pytest.raises(DetoxError, match="Check the network"):
        load_module("torchvision/resnet18", None, None, 2)


@contextlib.contextmanager
def answering(monkeypatch, status, headers):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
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
        load_module(name, None, None, 2)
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
        load_module("a/b", None, None, 2)


def test_a_timm_backbone_keeps_its_features_and_gets_a_fitted_head(tmp_path):
    original = seeded(lambda: timm.create_model("test_resnet"))
    own = original.pretrained_cfg | {"input_size": [3, 32, 32], "crop_pct": 0.8, "mean": [0.1, 0.2, 0.3]}
    config = {"architecture": "test_resnet", "pretrained_cfg": own}
    files = publish(tmp_path, "someone/small", original.state_dict(), config=config)
    spec = replace(write_planted(tmp_path, np.r_[:80, 600:640, 1500:1520, 1800:1860]), model="someone/small")
    study, rows = Study(spec), np.arange(4)
    assert (study.model.preprocessing.resize, study.model.preprocessing.mean) == (40, (0.1, 0.2, 0.3))
    with torch.no_grad():
        features = original.forward_features(study.model.store.inputs.tensor(rows)).mean((2, 3))
    np.testing.assert_allclose(study.model.store.pooled("head", rows), features, atol=1e-5)
    assert study.audit("train").balanced_accuracy.value > 0.75

    for name, message in (("model.safetensors", "usable model"), ("config.json", "damaged")):
        (files / name).write_text("cut short")
        with pytest.raises(DetoxError, match=message):
            Study(spec)


def in_transformers_spelling(state):
    spelling = {
        "cls_token": "embeddings.cls_token",
        "pos_embed": "embeddings.position_embeddings",
        "patch_embed.proj": "embeddings.patch_embeddings.projection",
        "blocks": "encoder.layer",
        "attn.proj": "attention.output.dense",
        "ls1.gamma": "layer_scale1.lambda1",
        "ls2.gamma": "layer_scale2.lambda1",
        "norm.": "layernorm.",
    }
    for key, value in state.items():
        for ours, theirs in spelling.items():
            key = key.replace(ours, theirs)
        if "qkv" in key:
            for part, third in zip(("query", "key", "value"), value.chunk(3), strict=True):
                yield key.replace("attn.qkv", f"attention.attention.{part}"), third
        else:
            yield key, value


def test_dinov2_in_the_transformers_format_loads_and_can_be_restored(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)  # as if it were not installed
    state = seeded(lambda: timm.create_model("vit_small_patch14_dinov2", img_size=28)).state_dict()
    crop = {"do_center_crop": True, "crop_size": {"height": 28}, "size": {"shortest_edge": 32}, "resample": 3}
    saved = dict(in_transformers_spelling(state))
    publish(tmp_path, "a/dino", saved, config=DINO | {"patch_size": 14}, preprocessor_config=crop | COLOURS)
    module, arch, preprocessing = load_module("a/dino", None, None, 2)
    torch.testing.assert_close({key: module.state_dict()[key] for key in state}, dict(state))
    assert preprocessing == Preprocessing(28, 32, "bicubic", (0.5, 0.4, 0.3), (0.1, 0.2, 0.3))
    assert architectures.identify(module.state_dict(), None, None) == arch


@pytest.mark.parametrize(
    ("config", "installed", "message"),
    [
        ({"model_type": "bert"}, True, "neither a timm model nor"),
        (DINO | {"patch_size": 14, "hidden_act": "relu"}, False, "needs the transformers library"),
    ],
)
def test_other_transformers_models_are_refused(config, installed, message, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers_models, "installed", lambda: installed)
    publish(tmp_path, "a/other", {}, config=config)
    with pytest.raises(DetoxError, match=message):
        load_module("a/other", None, None, 2)


def test_the_presets_name_weights_that_timm_publishes():
    names = {name.removeprefix("timm/") for name in PRESET_BACKBONES.values() if name.startswith("timm/")}
    assert len(names) == 4
    assert names <= set(timm.list_pretrained())
