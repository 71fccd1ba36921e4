"""Pictures of more than 8 bits, and DICOM."""

import io
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from detox_core import DetoxError, Spec, Study, load
from detox_core.data.dataset import load_dataset, load_pictures
from detox_core.data.pictures.decoding import BadPicture, decode
from tests.questions import asked

RAMP = np.array([[0, 1000, 2000, 3000, 4095]], np.uint16)


def greys(picture):
    return np.asarray(picture)[0, :, 0].tolist()


def colour_png(values):
    """Pillow cannot write 16-bit colours."""

    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    head = struct.pack(">IIBBBBB", values.shape[1], 1, 16, 2, 0, 0, 0)
    rows = zlib.compress(b"\0" + values.repeat(3).astype(">u2").tobytes())
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


@pytest.fixture
def spec(write):
    table = write(file=["1.png", "2.png"], y=["no", "yes"], g=["a"])
    return Spec(data=table, target="y", groups="g", model="any")


@pytest.mark.parametrize("kind", ["grey", "colour", "float"])
def test_twelve_bits_ask_for_white_and_offer_the_range_that_they_fill(tmp_path, spec, kind):
    for n in (1, 2):
        if kind == "colour":
            (tmp_path / f"{n}.png").write_bytes(colour_png(RAMP))
        else:
            Image.fromarray(RAMP.astype(np.float32) if kind == "float" else RAMP).save(
                tmp_path / f"{n}.png", "TIFF" if kind == "float" else "PNG"
            )
    for _ in range(2):  # The second check is remembered.
        choices = asked(spec, load_dataset)["white"].choices
    assert choices[0].settings == {"white": 4095}
    scaled, dark = (load_dataset(replace(spec, white=white)).pictures for white in (4095, 65535))
    assert greys(scaled.open(0)) == [0, 62, 125, 187, 255]
    assert max(greys(dark.open(0))) == 16
    assert scaled.digest(0) != dark.digest(0)


def test_full_sixteen_bits_ask_nothing_and_eight_bits_take_no_white(tmp_path, spec, draw):
    for n in (1, 2):
        Image.fromarray(RAMP * 16).save(tmp_path / f"{n}.png")
    assert greys(load_dataset(spec).pictures.open(0))[-1] == 255
    draw("1.png", "2.png")
    with pytest.raises(DetoxError, match="Leave out --white"):
        load_dataset(replace(spec, white=4095))


@pytest.mark.slow
def test_white_reaches_stored_activations_exports_and_predictions(tmp_path, write):
    import torch

    from detox_core.models.preprocessing import Preprocessing

    levels = np.linspace(200, 4000, 40).astype(np.uint16)
    for n, level in enumerate(levels):
        Image.fromarray(np.full((8, 8), level)).save(tmp_path / f"{n}.png")
    table = write(file=[f"{n}.png" for n in range(40)], y=(levels > 2047) * 1, g=["a", "b"])
    nn = torch.nn
    module = nn.Sequential(nn.Conv2d(3, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2, 2))
    with torch.no_grad():
        module[0].weight.fill_(1), module[0].bias.zero_(), module[3].bias.zero_()
        module[3].weight.copy_(torch.tensor([[-1.0, 0], [0, 1.0]]))
    own = {"module": module, "preprocessing": Preprocessing(8, mean=0.5, std=0.5)}
    dark, study = (Study(table, target="y", groups="g", white=white, **own) for white in (65535, 4095))
    assert not dark.predictions(np.arange(40)).any()
    assert study.predictions(np.arange(40)).tolist() == (levels > 2047).tolist()
    saved = load(study.debias(strength=0).save(tmp_path / "out"), module)
    assert (saved.predict(table).table["prediction"] == "1").tolist() == (levels > 2047).tolist()


def dicom(values, photometric="MONOCHROME2", bits=12, **tags):
    from pydicom import Dataset, uid

    file = Dataset()
    file.SOPClassUID = uid.SecondaryCaptureImageStorage
    file.set_pixel_data(values, photometric, bits)
    file.update(tags)
    file.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


def windowed(values, centre, width):
    """PS3.3 C.11.2.1.2."""
    return np.round(255 * np.clip((values - (centre - 0.5)) / (width - 1) + 0.5, 0, 1))[0].tolist()


def test_dicom_is_rescaled_windowed_and_inverted():
    tags = {"RescaleSlope": 0.5, "RescaleIntercept": -1024, "WindowCenter": [40, 9], "WindowWidth": [1500, 9]}
    wanted = windowed(RAMP * 0.5 - 1024, 40, 1500)
    assert len(set(wanted)) == 5
    assert greys(decode(dicom(RAMP, **tags), "a")) == wanted
    assert greys(decode(dicom(RAMP, "MONOCHROME1", **tags), "a")) == [255 - grey for grey in wanted]
    signed = RAMP.astype(np.int16) - 2000
    assert greys(decode(dicom(signed, bits=16, WindowCenter=0, WindowWidth=3001), "a")) == windowed(
        signed, 0, 3001
    )


def test_dicom_without_a_window_fills_the_range():
    assert greys(decode(dicom(RAMP[:, :3]), "a")) == [0, 62, 125]
    assert greys(decode(dicom(RAMP[:, :3], bits=16), "a")) == [0, 128, 255]
    colours = np.array([[[200, 100, 50], [1, 2, 3]]], np.uint8)
    assert np.array_equal(decode(dicom(colours, "RGB", 8), "a"), colours)


def test_dicom_files_are_found_and_bad_ones_are_listed(tmp_path, write):
    (tmp_path / "1.2.3.dcm").write_bytes(dicom(RAMP))
    (tmp_path / "cut.dcm").write_bytes(dicom(RAMP)[:-6])
    names, _, _, intake = load_pictures(str(write(image=["1.2.3", "cut"])))
    assert (list(names), list(intake.excluded["name"])) == (["1.2.3"], ["cut"])
    with pytest.raises(BadPicture, match="several frames"):
        decode(dicom(np.stack([RAMP, RAMP])), "a")


def test_an_enhanced_dicom_file_has_its_window_in_groups_and_an_empty_tag_is_none():
    from pydicom import Dataset

    def inside(**tags):
        (part := Dataset()).update(tags)
        return [part]

    window = inside(WindowCenter=40, WindowWidth=1500)
    rescale = inside(RescaleSlope=0.5, RescaleIntercept=-1024)
    groups = inside(FrameVOILUTSequence=window, PixelValueTransformationSequence=rescale)
    enhanced = dicom(RAMP, SharedFunctionalGroupsSequence=groups)
    assert greys(decode(enhanced, "a")) == windowed(RAMP * 0.5 - 1024, 40, 1500)
    blank = dicom(RAMP, RescaleSlope=None, RescaleIntercept=None, VOILUTFunction=None)
    assert greys(decode(blank, "a")) == [0, 62, 125, 187, 255]
    assert greys(decode(dicom(RAMP, WindowCenter=1500, WindowWidth=0.5), "a")) == [0, 0, 255, 255, 255]


def test_dicom_values_that_do_not_fill_their_bits_ask_for_white(tmp_path, spec):
    def saved(bits):
        for n in (1, 2):
            (tmp_path / f"{n}.png").write_bytes(dicom(RAMP, bits=bits))
        return spec

    choice = asked(saved(15), load_dataset)["white"].choices[0]
    assert greys(load_dataset(spec.answered(choice)).pictures.open(0)) == [0, 62, 125, 187, 255]
    assert greys(load_dataset(saved(12)).pictures.open(0)) == [0, 62, 125, 187, 255]
