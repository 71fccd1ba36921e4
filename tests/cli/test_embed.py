import os

import pytest

from detox_core import DetoxError, Spec, Study
from detox_core.base.cache import cache_dir
from detox_core.cli import dashboard
from detox_core.models.formats import published
from detox_core.models.formats.loaded_module import LoadedModule
from detox_core.models.network.extraction import Extractor
from tests.builders import PREPROCESSING, TinyNet, seeded, write_planted

BACKBONE = "timm/resnet18.a1_in1k"


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    """Options for 120 pictures and a tiny backbone, with an empty cache."""
    monkeypatch.setenv("DETOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(published, "current_config", lambda name: {})
    monkeypatch.setattr(
        published, "_from_torchvision", lambda *_: LoadedModule(seeded(TinyNet), PREPROCESSING, "", "tiny")
    )
    write_planted(tmp_path, range(0, 3000, 25))
    return ["--data", tmp_path / "labels.csv", "--model", BACKBONE]


@pytest.mark.parametrize("task", [[], ["--groups", "badge"], ["--target", "label", "--groups", "badge"]])
def test_a_study_needs_no_pass_after_embed_until_the_cache_is_cleared(detox, pictures, task, monkeypatch):
    assert detox("embed", *pictures, *task, "--json").json()["computed"] == 120
    assert "0 had to be computed" in detox("embed", *pictures, *task).out
    with monkeypatch.context() as patch:
        patch.delattr(Extractor, "pooled")
        assert (
            Study(Spec(data=pictures[1], target="label", groups="badge", model=BACKBONE)).audit("all").n
            == 120
        )
    shards = {shard: shard.stat().st_size for shard in cache_dir().glob("activations/*/*/*.shard")}
    assert detox("cache", "--json").json()["used"] == sum(shards.values())
    pooled = sum(size for shard, size in shards.items() if shard.parent.name == "pooled")
    assert pooled == 120 * (64 + 4 * (16 + 24 + 32 + 32))
    assert detox("cache", "--clear", "--json").json()["used"] == 0
    assert detox("embed", *pictures, *task, "--json").json()["computed"] == 120


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--engine", "spark"], "Choose local or ray"),
        (["--address", "127.0.0.1:1"], "Add --engine ray"),
        (["--engine", "ray", "--address", "no port"], "not the address"),
        (["--sample", "10"], "Give --target or --groups"),
        (["--device", "tpu"], "no device"),
        (["--device", "cuda:99"], "does not offer"),
    ],
)
def test_bad_options_are_refused(detox, pictures, options, message):
    run = detox("embed", *pictures, *options)
    assert (run.code, message in run.err) == (2, True), run.err


def test_a_cache_too_small_to_keep_the_result_is_refused(detox, pictures, monkeypatch):
    monkeypatch.setenv("DETOX_CACHE_MB", "0")
    assert "Set DETOX_CACHE_MB to 1 or more" in detox("embed", *pictures).err


def test_device_counts_before_or_after_the_command_and_outranks_the_variable(detox, pictures, monkeypatch):
    monkeypatch.setenv("DETOX_DEVICE", "cuda:98")
    assert "“cuda:98”" in detox("embed", *pictures).err
    assert (
        "“cuda:99”"
        in detox("--device", "cuda:99", "audit", *pictures, "--target", "label", "--groups", "tint").err
    )
    assert detox("--device", "cuda:99", "embed", *pictures, "--device", "cpu").code == 0
    assert os.environ["DETOX_DEVICE"] == "cuda:98"


def test_the_launcher_hands_the_device_to_the_dashboard(detox, monkeypatch):
    served = []
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(dashboard, "_serve", lambda *_, **__: served.append(os.environ["DETOX_DEVICE"]))
    assert (detox("--device", "mps").code, served) == (0, ["mps"])


def test_a_study_runs_on_its_own_device_whatever_the_variable_says(pictures, monkeypatch):
    spec = Spec(data=pictures[1], target="label", groups="badge", model=BACKBONE)
    with pytest.raises(DetoxError, match="“cuda:99”"):
        Study(spec, device="cuda:99")
    monkeypatch.setenv("DETOX_DEVICE", "cuda:98")
    assert Study(spec, device="cpu").audit("all").n == 120
