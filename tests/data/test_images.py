import hashlib
import io
import os
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from detox_core.base import jobs
from detox_core.data import limits
from detox_core.data.dataset import load_dataset, load_pictures
from detox_core.data.pictures.decoding import decode
from detox_core.errors import DetoxError
from detox_core.spec import Spec
from tests.questions import asked

ORANGE = (200, 100, 50)


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation_is_applied_once(kind):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = decode(saved(Image.fromarray(np.rot90(upright)), kind, exif=exif), "x")
    assert picture.size == (16, 32)
    assert np.abs(np.asarray(picture, int) - upright).mean() < 4
    assert 0x0112 not in picture.getexif()


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_16_bits_are_rescaled_by_depth(kind):
    content = saved(Image.fromarray(np.array([[0, 257 * 10, 257 * 128]], np.uint16)), kind)
    assert np.asarray(decode(content, "x"))[0, :, 0].tolist() == [0, 10, 128]


@pytest.mark.parametrize(
    ("mode", "kind", "colour"),
    [
        ("CMYK", "JPEG", ORANGE),
        ("L", "PNG", (124,) * 3),
        ("P", "GIF", ORANGE),
        ("RGB", "WEBP", ORANGE),
        ("RGB", "TIFF", ORANGE),
        ("RGBA", "PNG", ORANGE),
    ],
)
def test_modes_and_formats(mode, kind, colour):
    image = Image.new("RGB", (30, 10), ORANGE).convert(mode, palette=Image.Palette.ADAPTIVE)
    picture = decode(saved(image, kind), "x")
    assert (picture.mode, picture.size) == ("RGB", (30, 10))
    assert picture.getpixel((5, 5)) == pytest.approx(colour, abs=4)


@pytest.mark.parametrize(
    ("image", "options", "grey"),
    [
        (Image.new("RGBA", (2, 2), (0, 0, 0, 128)), {}, 127),
        (Image.new("LA", (2, 2), (0, 0)), {}, 255),
        (Image.new("P", (2, 2), 0), {"transparency": 0}, 255),
    ],
)
def test_transparency_lies_on_white(image, options, grey):
    assert decode(saved(image, "PNG", **options), "x").getpixel((0, 0)) == (grey,) * 3


def test_bad_files_are_left_out_and_listed(tmp_path, draw, pictured):
    names = draw("a.jpg", "b.jpg", "cut.jpg", "cut.png")
    for name in names[2:]:
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-150])
    (tmp_path / "text.jpg").write_text("Not found")
    steps = []
    with jobs.listening(lambda step, _: steps.append(step)):
        dataset = pictured(file=[*names, "text.jpg", "gone.jpg", ""])
    assert list(dataset.names) == ["a.jpg", "b.jpg"]
    assert dataset.intake.excluded.set_index("name")["reason"].to_dict() == {
        "cut.jpg": "the picture is truncated or damaged",
        "cut.png": "the picture is truncated or damaged",
        "text.jpg": "the file is not a picture in a known format",
        "gone.jpg": "the file is missing",
        "": "no file is named",
    }
    assert dataset.intake.rows_read == 7
    assert "Checking pictures" in steps


def test_no_usable_picture_is_refused(pictured):
    with pytest.raises(DetoxError, match=r"the file is missing.*relative to the table"):
        pictured(file=["a.jpg", "b.jpg"])


@pytest.mark.parametrize("limit", ["MAX_PIXELS", "MAX_PICTURE_BYTES", "MAX_PICTURES"])
def test_limits(monkeypatch, draw, pictured, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(DetoxError, match="limit"):
        pictured(file=draw("a.png", "b.png"))


def test_a_plain_folder_ignores_hidden_files(tmp_path, draw):
    draw("b.png", "sub/a.jpg", "__MACOSX/b.png", "._b.png")
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    (tmp_path / "notes.txt").write_text("hello")
    names, pictures, table, intake = load_pictures(str(tmp_path))
    assert list(names) == list(table["file"]) == ["b.png", "sub/a.jpg"]
    assert (len(pictures), intake.rows_read, list(intake.excluded["name"])) == (2, 3, ["notes.txt"])


def test_pictures_of_a_table_with_no_target(draw, write):
    path = write(photo=["gone.png", *draw("a.png")], site=["north", "south"])
    names, pictures, table, _ = load_pictures(str(path))
    assert (list(names), pictures.name(0), list(table["site"])) == (["a.png"], "a.png", ["south"])


@pytest.mark.parametrize(
    "written",
    [
        r"images\One.jpg",
        "images/One",
        "IMAGES/one.JPG",
        "One.jpg",
        "one",
        r"C:\Data\images\One.jpg",
        "absolute",
    ],
)
def test_paths_are_resolved(tmp_path, draw, pictured, written):
    draw("images/One.jpg", "images/two.jpg")
    file = tmp_path / "images/One.jpg"
    dataset = pictured(file=[str(file) if written == "absolute" else written, "images/two.jpg"])
    assert dataset.pictures.digest(0) == hashlib.sha256(file.read_bytes()).hexdigest()


def test_a_chosen_images_folder(draw, pictured):
    draw("crops/a.png", "crops/b.png")
    assert len(pictured({"images_folder": "crops"}, file=["a", "b"])) == 2
    with pytest.raises(DetoxError, match="does not exist"):
        pictured({"images_folder": "crop"}, file=["a", "b"])


def test_a_doubtful_name_is_never_given_another_picture(draw, pictured):
    draw("a.png", "b.png", "c.png", "c.jpg")
    dataset = pictured(file=["a", "b", "c", "val/a.png"])
    assert list(dataset.intake.excluded["reason"]) == ["the name fits several files", "the file is missing"]


def test_take_selects_and_reorders(draw, pictured):
    pictures = pictured(file=draw("a.png", "b.png", "c.png")).pictures
    taken = pictures.take([2, 0])
    assert (len(taken), taken.name(0), taken.digest(0)) == (2, "c.png", pictures.digest(2))
    assert taken.open(1).tobytes() == pictures.open(0).tobytes() != pictures.open(2).tobytes()


def test_an_edited_picture_is_never_opened_under_its_old_digest(tmp_path, draw, pictured):
    dataset = pictured(file=draw("a.bmp", "b.bmp"))
    before = (tmp_path / "a.bmp").stat()
    assert not dataset.changed_on_disk()
    draw("a.bmp")
    os.utime(tmp_path / "a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (tmp_path / "a.bmp").stat().st_size == before.st_size
    with pytest.raises(DetoxError, match="has changed"):
        dataset.pictures.take([0]).open(0)
    assert dataset.changed_on_disk()
    assert pictured(file=["a.bmp", "b.bmp"]).digest != dataset.digest


def test_a_missing_picture_that_arrives_is_a_change(draw, pictured):
    dataset = pictured(file=[*draw("a.png", "b.png"), "late"])
    assert not dataset.changed_on_disk()
    draw("images/late.png")
    assert dataset.changed_on_disk()


def test_a_mistyped_exif_tag_does_not_stop_the_turn():
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 255
    # Orientation 6, and an XResolution that is text where a fraction belongs.
    tags = struct.pack("<HHHIIHHI4sI", 2, 0x0112, 3, 1, 6, 0x011A, 2, 3, b"72", 0)
    content = saved(Image.fromarray(np.rot90(upright)), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    with pytest.raises((TypeError, struct.error)):
        ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert np.abs(np.asarray(decode(content, "x"), int) - upright).mean() < 4


@pytest.mark.parametrize("folders", [("images_256", "images_512"), ("set/small", "set/large")])
@pytest.mark.parametrize("doubled", [3, 5])
def test_each_picture_at_two_sizes_asks_which_folder(tmp_path, draw, write, folders, doubled):
    draw(*(f"{folders[0]}/{n}.png" for n in range(5)), *(f"{folders[1]}/{n}.png" for n in range(doubled)))
    table = write(image_id=[*"01234"], y=["no", "yes"], g=["a"])
    spec = Spec(data=table, target="y", groups="g", model="any")
    choices = {choice.label: choice for choice in asked(spec, load_dataset)["pictures-folder"].choices}
    assert [len(load_dataset(spec.answered(choices[folder]))) for folder in folders] == [5, doubled]


@pytest.mark.parametrize(
    "boxes",
    [
        {
            "bounding_box": [
                '{"x": 1.5, "y": 2, "width": 9, "height": 9}',
                '{"x": 7, "y": 2, "width": 4, "height": 9}',
            ]
        },
        {"bbox": ["[1, 2, 9, 9]", "[7, 2, 4, 9]"]},
        {"x_min": [1, 7], "y_min": [2, 3], "x_max": [9, 11], "y_max": [9, 8]},
    ],
)
def test_rows_that_are_parts_of_a_picture_are_refused(draw, pictured, scored, boxes):
    first, second = draw("a.png", "b.png")
    with pytest.raises(DetoxError, match="parts of a picture"):
        pictured(file=[first, first, second, second], **boxes)
    assert len(pictured(file=[first, second], **boxes)) == 2
    assert len(scored(file=[first, first, second, "c.png"], **boxes)) == 4
