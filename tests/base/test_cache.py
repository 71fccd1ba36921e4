import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from detox_core.base import cache_space
from detox_core.base.cache_space import Space
from detox_core.data.archives import unzip
from detox_core.models.activations.shards import ShardFolder

MB = 1 << 20
WRITER = """
import sys
import numpy as np
from detox_core.base.cache_space import Space
from detox_core.models.activations.shards import ShardFolder

space, own = Space(), int(sys.argv[1])
shelf = ShardFolder(space.activations / "model" / "pooled", (4096,))
print(flush=True)
input()
seen = 0
for number in range(own, 400, 2):
    shelf.put([str(number)], np.full((1, 4096), number))
    space.add(shelf.row_bytes)
    numbers, values = np.arange(400), np.zeros((400, 4096), np.float32)
    if number % 20 < 2:
        found = shelf.read(list(map(str, numbers)), values)
        assert (values[found] == numbers[found, None]).all()
        seen += found.sum()
assert seen
"""
READER = """
import sys
from pathlib import Path
from detox_core.data.archives import unzip

print(unzip(Path(sys.argv[1]))[0], flush=True)
input()
"""


@pytest.fixture(autouse=True)
def space(tmp_path, monkeypatch):
    monkeypatch.setenv("DETOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DETOX_CACHE_MB", "1")
    return Space()


def python(script, argument):
    command, pipe = [sys.executable, "-c", script, str(argument)], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=Path(__file__).parents[2])


def shelve(space, name, kilobytes):
    shelf = ShardFolder(space.activations / name / "pooled", (256 * kilobytes,))
    shelf.put(["picture"], np.ones((1, 256 * kilobytes)))
    space.add(shelf.row_bytes)
    return lambda: shelf.read(["picture"], np.empty((1, 256 * kilobytes)))[0]


def zipped(folder):
    with zipfile.ZipFile(folder / "data.zip", "w") as archive:
        archive.writestr("a.bin", bytes(400 << 10))
    return folder / "data.zip"


def test_the_least_recently_used_goes_and_not_the_oldest(space):
    first, second = shelve(space, "first", 400), shelve(space, "second", 400)
    for age, name in enumerate(("first", "second")):
        os.utime(space.activations / name / "pooled", (age, age))
    assert first()
    third = shelve(space, "third", 400)
    assert (first(), second(), third()) == (True, False, True)


def test_users_work_is_neither_counted_nor_evicted_nor_cleared(space):
    kept = [space.folder / name / "key" / "file" for name in ("uploads", "addresses", "reconstruction")]
    for path in kept:
        path.parent.mkdir(parents=True)
        path.write_bytes(bytes(MB))
    shelve(space, "first", 800)
    assert shelve(space, "second", 800)()
    assert space.clear() == "Cleared 0.8 MB."
    assert all(path.exists() for path in kept)
    assert (space.usage().used, space.usage().kept) == (0, 3 * MB)


def test_an_archive_stays_while_another_process_reads_it_and_no_longer(space, tmp_path):
    with python(READER, zipped(tmp_path)) as reader:
        folder = Path(reader.stdout.readline().strip())
        shelve(space, "first", 800)
        assert "0.4 MB stay" in space.clear()
        assert (folder / "a.bin").exists()
        reader.kill()
    assert shelve(space, "second", 800)()
    assert not folder.exists()


def test_an_archive_stays_while_this_process_reads_it(space, tmp_path):
    (folder,) = unzip(zipped(tmp_path))
    space.clear()
    assert (folder / "a.bin").exists()
    assert space.usage().data == 400 << 10


def test_two_processes_write_read_and_evict_at_once(space):
    with python(WRITER, 0) as even, python(WRITER, 1) as odd:
        for writer in (even, odd):
            writer.stdout.readline()
        for writer in (even, odd):
            print(file=writer.stdin, flush=True)
        assert (even.wait(), odd.wait()) == (0, 0)
    assert 0.8 * MB < sum(shard.stat().st_size for shard in space.folder.rglob("*.shard")) <= MB


@pytest.mark.parametrize("megabytes", ["1", "100"])
def test_files_listed_grow_in_proportion_to_the_batches(space, megabytes, monkeypatch):
    monkeypatch.setenv("DETOX_CACHE_MB", megabytes)
    listed, glob = [], Path.glob
    monkeypatch.setattr(Path, "glob", lambda *given: [listed.append(path) or path for path in glob(*given)])
    shelf, values = ShardFolder(space.activations / "model" / "pooled", (1024,)), np.ones((1, 1024))
    for number in range(600):
        assert not shelf.read([str(number)], values)[0]
        shelf.put([str(number)], values)
        space.add(shelf.row_bytes)
    assert 0 < len(listed) < 20 * 600  # A listing for each batch would give 120,000 or more.


def test_a_damaged_tally_is_measured_again(space):
    shelve(space, "first", 800)
    (space.folder / ".tally").write_text("nonsense")
    shelve(space, "second", 800)
    assert 0 < space.usage().used <= cache_space.cap()


def test_setup_shows_the_size_and_clears_it(space):
    stored = shelve(space, "first", 512)
    app = AppTest.from_string("from pages.widgets.setup.cache import cache_panel; cache_panel()")
    app.session_state["cache_panel"] = True
    assert r"holds 0\.5 MB of at most 1 MB" in app.run(timeout=60).caption[0].value
    app.button[0].click()
    app.session_state["cache_panel"] = True
    assert "holds 0 MB" in app.run(timeout=60).caption[0].value
    assert not stored()
