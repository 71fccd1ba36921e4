import contextlib
import functools
import os
import signal
import sys
from collections import Counter

import numpy as np
import psutil
import pytest

from detox_core.data.dataset import load_dataset
from detox_core.errors import DetoxError
from detox_core.models.activations import ray_engine
from tests.builders import study_of, write_planted
from tests.conftest import unavailable

ROWS = np.arange(40)


def dying_once(marker):
    """The engine's task, except that the first worker to finish row 20 is killed before it can answer."""

    def task(*arguments):
        from detox_core.models.activations.ray_engine import _pooled

        values = _pooled(*arguments)
        if any(name == "20.png" for _, name, _ in arguments[-1]) and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return values

    return task


def stored_digests(store):
    shelf = store._pooled
    shards = [np.fromfile(shard, shelf._record)["digest"] for shard in shelf.folder.glob("*.shard")]
    return Counter(np.concatenate(shards).astype(str).tolist())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
@pytest.mark.slow
def test_ray_gives_the_local_features_once_each_though_a_worker_is_killed(tmp_path, monkeypatch):
    try:
        import ray
    except ImportError:
        unavailable("Ray is not installed")
    dataset = load_dataset(write_planted(tmp_path, ROWS))
    local, remote = (study_of(dataset, cache_root=tmp_path / name).model.store for name in ("local", "ray"))
    remote.batch_size = 6
    monkeypatch.setattr(ray_engine, "_pooled", dying_once(tmp_path / "killed"))
    monkeypatch.setattr(ray, "init", functools.partial(ray.init, num_cpus=1, object_store_memory=80 << 20))
    others = set(psutil.Process().children(recursive=True))
    earlier = {(link.laddr, link.raddr) for link in psutil.Process().net_connections()}  # Other tests' own.
    with ray_engine.connected(None):
        assert remote.fill([*ROWS, *ROWS[:5]], ray_engine.RayEngine()) == len(ROWS)
        hosts, commands = set(), ""
        for process in {psutil.Process(), *psutil.Process().children(recursive=True)} - others:
            with contextlib.suppress(psutil.NoSuchProcess):
                commands += " ".join(process.cmdline())
                for ends in {(link.laddr, link.raddr) for link in process.net_connections()} - earlier:
                    hosts |= {end.ip.removeprefix("::ffff:") for end in ends if end}
    assert (tmp_path / "killed").exists()
    assert hosts - {"::1"} == {"127.0.0.1"}
    assert "raylet" in commands
    assert "dashboard.py" not in commands  # the process that would ask the clouds' metadata addresses
    assert stored_digests(remote) == Counter(map(dataset.pictures.digest, ROWS))
    assert remote.fill(ROWS, ray_engine.RayEngine()) == 0
    for layer in local.network.layers:
        np.testing.assert_allclose(remote.pooled(layer, ROWS), local.pooled(layer, ROWS), atol=1e-5)


@pytest.mark.parametrize(
    ("wanted", "gpus", "expected"),
    [
        ("auto", 0, ("cpu", 0, 8)),
        ("auto", 2, ("auto", 1, 2)),
        ("cuda:1", 2, ("cuda", 1, 2)),
        ("cpu", 2, ("cpu", 0, 8)),
    ],
)
def test_workers_take_the_clusters_gpus_unless_told_otherwise(wanted, gpus, expected, monkeypatch):
    monkeypatch.setenv("DETOX_DEVICE", wanted)
    assert ray_engine._placement({"CPU": 8.0, "GPU": gpus}) == expected
    monkeypatch.setenv("DETOX_DEVICE", "cuda")
    with pytest.raises(DetoxError, match="no GPU"):
        ray_engine._placement({"CPU": 8.0})
