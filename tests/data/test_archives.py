import contextlib
import random
import stat
import zipfile

import pytest

from detox_core.base import jobs
from detox_core.data import limits
from detox_core.data.dataset import load_dataset, load_pictures
from detox_core.data.sources import open_source
from detox_core.errors import DetoxError
from detox_core.spec import Spec
from detox_core.storage import uploads

TABLE = "file,y,g\n" + "".join(f"{row}.png,{row % 2},{'ab'[row // 3]}\n" for row in range(6))
TASK = {"target": "y", "groups": ("g",), "model": "any"}


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    monkeypatch.setenv("DETOX_CACHE", str(tmp_path / "cache"))
    return lambda: list((tmp_path / "cache").glob("unpacked/*"))


@pytest.fixture
def pack(tmp_path, draw):
    """Zips six pictures under `folder`, and further entries."""
    names = draw(*(f"{row}.png" for row in range(6)))

    def write_zip(entries, folder="", compression=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(tmp_path / "set.zip", "w", compression) as archive:
            for name, content in [
                *((folder + n, (tmp_path / n).read_bytes()) for n in names),
                *entries.items(),
            ]:
                entry = name if isinstance(name, zipfile.ZipInfo) else zipfile.ZipInfo(name)
                archive.writestr(entry, content, compression)
        return str(tmp_path / "set.zip")

    return write_zip


def test_a_zip_gives_what_its_folder_gives(tmp_path, pack, unpacked):
    (tmp_path / "labels.csv").write_text(TABLE)
    path = pack({"set/labels.csv": TABLE, "__MACOSX/set/._0.png": "x", ".DS_Store": "x"}, "set\\images\\")
    dataset = load_dataset(Spec(data=path, **TASK))
    assert dataset.digest == load_dataset(Spec(data=tmp_path / "labels.csv", **TASK)).digest
    assert dataset.spec.data == path
    with jobs.listening(lambda step, _: pytest.fail(step) if "Unpacking" in step else None):
        open_source(path)
    assert not dataset.changed_on_disk()
    pack({"labels.csv": TABLE.replace(",a", ",c")})
    assert dataset.changed_on_disk()
    assert (open_source(path).values("g", Spec()), len(unpacked())) == (["b", "c"], 1)


@pytest.mark.parametrize("folder", ["", "photos/", "set/images/"])
def test_an_uploaded_zip_serves_an_uploaded_table(tmp_path, pack, folder):
    pack({}, folder)
    pictures = uploads.store("set.zip", (tmp_path / "set.zip").read_bytes())
    table = uploads.store("labels.csv", TABLE.encode())
    assert len(load_dataset(Spec(data=table, images_folder=pictures, **TASK))) == 6


def test_a_zip_of_bare_pictures_can_be_predicted_but_not_audited(pack):
    assert len(load_pictures(pack({}))[0]) == 6
    with pytest.raises(DetoxError, match="neither a label table"):
        load_dataset(Spec(data=pack({})))


def link():
    entry = zipfile.ZipInfo("link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        *((name, "outside") for name in ("../x", "a/../../x", "..\\x", "C:/x", "{tmp}/x")),
        (link(), "is a link"),
        ("./0.png", "same name"),
        ("0.png/x", "same name"),
        ("x" * 300, "too long"),
    ],
)
def test_bad_entries_are_refused_and_nothing_is_left(tmp_path, pack, unpacked, entry, cause):
    with pytest.raises(DetoxError, match=cause):
        open_source(pack({entry.format(tmp=tmp_path) if isinstance(entry, str) else entry: "x"}))
    assert not unpacked()
    assert not list(tmp_path.rglob("x"))


@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_FILES", "MAX_UNPACKED_BYTES", "FREELY_UNPACKED_BYTES"])
def test_limits_refuse_before_unpacking(monkeypatch, pack, limit):
    path = pack({"zeros": bytes(5_000_000)})
    with monkeypatch.context() as patch:
        patch.setattr(limits, limit, 3)
        with jobs.listening(lambda step, _: pytest.fail(step)), pytest.raises(DetoxError, match="limit"):
            open_source(path)
    assert len(open_source(path).table) == 7


def test_cancelling_leaves_nothing(pack, unpacked):
    def cancel(*_):
        raise jobs.Cancelled

    with jobs.listening(cancel), pytest.raises(jobs.Cancelled):
        open_source(pack({}))
    assert not unpacked()


@pytest.mark.parametrize("kind", ["deflated", "bzip2", "lzma", "parquet"])
def test_a_damaged_file_loads_with_every_row_accounted_for_or_is_refused(tmp_path, pack, hub_file, kind):
    if kind == "parquet":
        path, task = hub_file(), {"model": "any"}
    else:
        path, task = tmp_path / "set.zip", TASK
        pack({"labels.csv": TABLE}, compression=getattr(zipfile, f"ZIP_{kind.upper()}"))
    whole, chance, loaded = path.read_bytes(), random.Random(0), 0
    for attempt in range(40):
        content = bytearray(whole)
        for _ in range(chance.randint(1, 3)):  # Both formats keep their index at the end.
            content[-chance.randint(1, chance.choice([450, len(whole)]))] = chance.randrange(256)
        (damaged := path.with_stem(f"damaged{attempt}")).write_bytes(content)
        with contextlib.suppress(DetoxError):
            dataset = load_dataset(Spec(data=damaged, **task))
            counts = dataset.attributes[dataset.spec.groups[0]].value_counts()
            assert counts.sum() + len(dataset.intake.excluded) == dataset.intake.rows_read
            loaded += 1
    assert 0 < loaded < 40


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("../../My labels.CSV", "My_labels.csv"),
        ("C:\\x\\.a.pt", "a.pt"),
        ("nul.zip", "upload_nul.zip"),
        ("é" * 400 + ".pt", "é" * 50 + ".pt"),
    ],
)
def test_uploads_are_kept_by_content_under_safe_names(tmp_path, name, safe):
    path = uploads.store(name, b"one")
    written = path.stat().st_ctime_ns
    assert (path.name, path.parents[1]) == (safe, tmp_path / "cache" / "uploads")
    assert uploads.store(name, b"two") != path == uploads.store(name, b"one")
    assert (path.read_bytes(), path.stat().st_ctime_ns) == (b"one", written)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("a.exe", b"x", "one of"), ("a.csv", b"", "empty"), ("a.csv", b"xxxx", "limit")],
)
def test_refused_uploads(monkeypatch, name, content, cause):
    monkeypatch.setattr(limits, "MAX_UPLOAD_BYTES", 3)
    with pytest.raises(DetoxError, match=cause):
        uploads.store(name, content)
