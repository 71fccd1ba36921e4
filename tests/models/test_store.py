import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from detox_core.data.dataset import load_dataset
from detox_core.errors import DetoxError
from detox_core.models.activations.shards import ShardFolder
from detox_core.models.preprocessing import PictureInputs
from tests.builders import (
    biased_module,
    plain_forward,
    planted_dataset,
    planted_study,
    study_of,
    write_planted,
)

ROWS = np.arange(300)
KILLED_WHILE_WRITING = """
import os, signal, sys
from pathlib import Path
import numpy as np
from detox_core.models.activations.shards import ShardFolder

def half_then_die(path, content):
    with path.open("wb") as file:
        file.write(bytes(content)[:40])
    os.kill(os.getpid(), signal.SIGKILL)

shelf = ShardFolder(Path(sys.argv[1]), (2,))
shelf.put(["first"], np.array([[1, 2]]))
Path.write_bytes = half_then_die
shelf.put(["second"], np.array([[3, 4]]))
"""


@pytest.fixture
def shown(monkeypatch):
    """The rows whose pictures were decoded for a model."""
    biased_module()  # Its first call decodes the training pictures.
    rows, frame = [], PictureInputs.frame
    monkeypatch.setattr(PictureInputs, "frame", lambda self, row: rows.append(row) or frame(self, row))
    return rows


def map_bytes(root):
    return sum(shard.stat().st_size for shard in root.glob("*/maps-*/*"))


def test_a_second_study_runs_the_model_only_on_new_pictures(tmp_path, shown):
    first = planted_study(cache_root=tmp_path).logits(ROWS)
    second = planted_study(cache_root=tmp_path).logits(np.arange(310))
    assert shown == list(range(310))
    np.testing.assert_allclose(second[:300], first)


@pytest.mark.parametrize(("part", "passes"), [("block2.0.bias", 2), ("fc.bias", 1)])
def test_other_weights_are_never_served_old_results(part, passes, tmp_path, shown):
    planted_study(cache_root=tmp_path).logits(ROWS)
    module = biased_module().requires_grad_(False)
    module.get_parameter(part).add_(0.1)
    study = study_of(planted_dataset(), module, cache_root=tmp_path)
    logits = study.logits(ROWS)
    assert len(shown) == passes * len(ROWS)
    np.testing.assert_allclose(logits, plain_forward(module, study, ROWS), atol=1e-3)


def test_a_picture_edited_on_disk_is_run_again(tmp_path, shown):
    spec, rows = write_planted(tmp_path, range(40)), np.arange(40)
    stale = study_of(load_dataset(spec), cache_root=tmp_path / "cache")
    before = stale.logits(rows)
    assert not stale.dataset.changed_on_disk()
    with Image.open(tmp_path / "7.png") as picture:
        ImageOps.invert(picture).save(tmp_path / "7.png")
    assert stale.dataset.changed_on_disk()
    after = study_of(load_dataset(spec), cache_root=tmp_path / "cache").logits(rows)
    assert shown[40:] == np.flatnonzero(~np.isclose(before, after).all(axis=1)).tolist() == [7]


def test_a_label_edited_on_disk_moves_one_count(tmp_path):
    spec, table = write_planted(tmp_path, range(40)), tmp_path / "labels.csv"
    stale = study_of(load_dataset(spec))
    table.write_text(table.read_text().replace(",7.png,yes", ",7.png,no"))
    assert stale.dataset.changed_on_disk()
    moved = study_of(load_dataset(spec)).audit("all").confusion() - stale.audit("all").confusion()
    assert moved.sum(axis=1).tolist() == [1, -1]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
def test_a_writer_that_is_killed_loses_only_its_last_batch(tmp_path):
    command = [sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], check=False).returncode == -signal.SIGKILL
    shelf, values = ShardFolder(tmp_path, (2,)), np.zeros((2, 2))
    assert shelf.read(["first", "second"], values).tolist() == [True, False]
    shelf.put(["second"], np.array([[3, 4]]))
    assert shelf.read(["first", "second"], values).all()
    assert values.tolist() == [[1, 2], [3, 4]]
    (leftover,) = tmp_path.glob(".*.partial")
    os.utime(leftover, (0, 0))
    ShardFolder(tmp_path, (2,))
    assert not leftover.exists()


DAMAGE = {
    "one bit": lambda shard, content: shard.write_bytes(
        content[:-2] + bytes([content[-2] ^ 64]) + content[-1:]
    ),
    "truncated": lambda shard, content: shard.write_bytes(content[:1000]),
    "empty": lambda shard, content: shard.write_bytes(b""),
    "deleted": lambda shard, content: shard.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("restarted", [False, True])
def test_a_corrupt_cache_file_is_recomputed(damage, restarted, tmp_path, shown):
    store = planted_study(cache_root=tmp_path).model.store
    pooled, whole = store.pooled("block3", ROWS), store.whole("block2", ROWS)
    for shard in list(tmp_path.rglob("*.shard")):
        DAMAGE[damage](shard, shard.read_bytes())
    if restarted:
        store = planted_study(cache_root=tmp_path).model.store
    np.testing.assert_array_equal(store.pooled("block3", ROWS), pooled)
    np.testing.assert_array_equal(store.whole("block2", ROWS), whole)
    assert len(shown) == 4 * len(ROWS)


@pytest.mark.parametrize("kind", ["pooled", "whole"])
def test_a_full_disk_is_explained_and_earlier_work_survives(kind, tmp_path, monkeypatch, shown):
    def half_then_full(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    read = getattr(planted_study(cache_root=tmp_path).model.store, kind)
    earlier = read("block2", ROWS[:100])
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half_then_full)
        with pytest.raises(DetoxError, match=r"is full\. Free some space"):
            read("block2", ROWS)
    assert not list(tmp_path.rglob("*.partial"))
    shown.clear()
    np.testing.assert_array_equal(read("block2", ROWS)[:100], earlier)
    assert shown == ROWS[100:].tolist()


@pytest.mark.parametrize("megabytes", [0, 2])
def test_maps_stay_within_the_budget_and_results_do_not_change(megabytes, tmp_path, monkeypatch):
    layers, rows = ("block1", "block2", "block3", "block1"), np.arange(400)
    roomy = planted_study(cache_root=tmp_path / "roomy").model.store
    expected = {layer: roomy.whole(layer, rows) for layer in layers}
    assert map_bytes(tmp_path / "roomy") > 2 << 20
    monkeypatch.setenv("DETOX_CACHE_MB", str(megabytes))
    tight = planted_study(cache_root=tmp_path / "tight").model.store
    for layer in layers:
        torch.testing.assert_close(tight.whole(layer, rows), expected[layer])
        assert megabytes << 18 <= map_bytes(tmp_path / "tight") <= megabytes << 20


def test_a_budget_that_is_no_number_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("DETOX_CACHE_MB", "2GB")
    with pytest.raises(DetoxError, match="whole number of megabytes"):
        planted_study(cache_root=tmp_path).model.store.whole("block1", ROWS)
