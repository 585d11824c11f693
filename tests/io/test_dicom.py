import numpy as np
import pydicom
import pytest

import jcxr

STORED = np.array([[0, 1000, 2000, 4000]], np.uint16)
LINEAR = [0, 0.25, 0.5, 1]


def write(path, stored=STORED, photometric="MONOCHROME2", syntax=None, **tags):
    header = pydicom.Dataset()
    header.SOPClassUID = pydicom.uid.DigitalXRayImageStorageForPresentation
    header.set_pixel_data(stored, photometric, 12 if stored.dtype == np.uint16 else 16)
    header.update(tags)
    if syntax:
        header.compress(syntax)
    header.save_as(path, enforce_file_format=True)
    return path


def lut(first, entries):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, 16])
    item.add_new("LUTData", "OW", np.array(entries, "<u2").tobytes())
    return [item]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, LINEAR),
        ({"syntax": pydicom.uid.RLELossless}, LINEAR),
        ({"photometric": "MONOCHROME1"}, [1, 0.75, 0.5, 0]),
        ({"photometric": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}, [1, 0.75, 0.5, 0]),
        ({"RescaleSlope": -2, "RescaleIntercept": 50}, [1, 0.75, 0.5, 0]),
        ({"WindowCenter": 1500.5, "WindowWidth": 2001}, [0, 0.25, 0.75, 1]),
        ({"WindowCenter": [1500.5, 9], "WindowWidth": [2001, 9]}, [0, 0.25, 0.75, 1]),
        (
            {"WindowCenter": 1500.5, "WindowWidth": 2001, "photometric": "MONOCHROME1"},
            [1, 0.75, 0.25, 0],
        ),
        (
            {
                "WindowCenter": 500.5,
                "WindowWidth": 2001,
                "RescaleSlope": 1,
                "RescaleIntercept": -1000,
            },
            [0, 0.25, 0.75, 1],
        ),
        (
            {"WindowCenter": 2000, "WindowWidth": 4000, "VOILUTFunction": "SIGMOID"},
            [0, 0.196612, 0.5, 1],
        ),
        ({"WindowCenter": 0, "WindowWidth": 0}, LINEAR),
        ({"WindowCenter": 60000, "WindowWidth": 10}, LINEAR),
        (
            {"VOILUTSequence": lut(1000, range(0, 40000, 20)), "WindowCenter": 9, "WindowWidth": 9},
            [0, 0, 20000 / 39980, 1],
        ),
        ({"stored": np.array([[-2000, -1000, 0, 2000]], np.int16)}, LINEAR),
    ],
)
def test_pixel_pipeline_by_hand(tags, expected, tmp_path):
    film = jcxr.read(write(tmp_path / "1.2.840.1", **tags))
    np.testing.assert_allclose(film.pixels, [expected], atol=1e-5)


def test_padding_is_black_and_outside_the_range(tmp_path):
    header = pydicom.dcmread(write(tmp_path / "a.dcm"))
    header.add_new("PixelPaddingValue", "US", 4000)
    header.save_as(tmp_path / "a.dcm")
    assert jcxr.read(tmp_path / "a.dcm").pixels.tolist() == [[0, 0.5, 1, 0]]


@pytest.mark.parametrize(
    ("tags", "spacing"),
    [
        ({}, None),
        ({"PixelSpacing": [0.2, 0.1], "ImagerPixelSpacing": [9, 9]}, (0.2, 0.1)),
        ({"PixelSpacing": [0, 0], "ImagerPixelSpacing": [0.14, 0.15]}, (0.14, 0.15)),
        ({"PixelSpacing": [0, 0]}, None),
    ],
)
def test_spacing_and_view(tags, spacing, tmp_path):
    film = jcxr.read(write(tmp_path / "a.dcm", ViewPosition="AP", **tags))
    assert (film.spacing_mm, film.view) == (spacing, "AP")


def test_damaged_and_multi_frame_files(tmp_path):
    path = write(tmp_path / "a.dcm", np.zeros((64, 64), np.uint16))
    for length in (4000, 300):
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(jcxr.InputError, match=r"a\.dcm.*Export"):
            jcxr.read(path)
    with pytest.raises(jcxr.InputError, match="3 frames"):
        jcxr.read(write(path, np.zeros((3, 4, 4), np.uint16)))


@pytest.mark.parametrize("name", ["RG1_J2KI.dcm", "nih_chestxray14_dx.dcm"])
def test_real_films_have_a_bright_spine_between_dark_lungs(name, real_data):
    pixels = jcxr.read(real_data / "dicom" / name).pixels
    height, width = pixels.shape
    band = pixels[height // 3 : height // 2]
    right, spine, left = (
        band[:, int(x * width) : int((x + 0.08) * width)].mean() for x in (0.25, 0.46, 0.7)
    )
    assert spine > max(right, left) + 0.1
