"""Tests DICOM's grey-scale pipeline, transfer syntaxes, spacing and view."""

import shutil
import subprocess

import numpy as np
import pydicom
import pydicom.examples
import pytest

import jcxr
from benchmarks.forms import ENCODERS, lut, write_dicom
from tests.support import picture

STORED = np.array([[0, 1000, 2000, 4000]], np.uint16)
LINEAR = [0, 0.25, 0.5, 1]


def write(path, stored=STORED, *others, **tags):
    return write_dicom(path, stored, *others, **tags)


def eight_bit_lut(first, entries):
    (item,) = lut(first, entries)
    item.LUTDescriptor, item.LUTData = [len(entries), first, 8], bytes(entries)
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
        ({"RescaleSlope": None, "RescaleIntercept": None}, LINEAR),
        ({"RescaleSlope": 0, "RescaleIntercept": 0}, LINEAR),
        (
            {"RescaleIntercept": -1000, "WindowCenter": 500.5, "WindowWidth": 2001},
            [0, 0.25, 0.75, 1],
        ),
        (
            {"WindowCenter": 1500, "WindowWidth": 2000, "VOILUTFunction": "LINEAR_EXACT"},
            [0, 0.25, 0.75, 1],
        ),
        ({"WindowCenter": [9, 1500.5], "WindowWidth": [0, 2001]}, [0, 0.25, 0.75, 1]),
        ({"ModalityLUTSequence": lut(999, [0, 30, *[40] * 2000, 100])}, [0, 0.3, 0.4, 1]),
        ({"VOILUTSequence": eight_bit_lut(0, [k // 20 for k in range(2002)])}, [0, 0.5, 1, 1]),
        (
            {"VOILUTSequence": lut(2**16 - 1000, range(2001)), "RescaleIntercept": -1000},
            [0, 0.5, 1, 1],
        ),
        ({"PresentationLUTSequence": lut(0, [0, 80, 100])}, [0, 0.4, 0.8, 1]),
        (
            {"PresentationLUTSequence": lut(0, [100, 0]), "photometric": "MONOCHROME1"},
            [1, 0.75, 0.5, 0],
        ),
        (
            {
                "stored": (STORED * 16 + np.uint16([0, 15, 3, 7])).view(np.int16),
                "PixelRepresentation": 0,
                "BitsStored": 12,
                "HighBit": 15,
            },
            LINEAR,
        ),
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


def test_bits_above_the_stored_ones_are_not_pixels(tmp_path):
    header = pydicom.dcmread(write(tmp_path / "a"))
    header.PixelData = (STORED | np.uint16([0x8000, 0, 0x1000, 0])).tobytes()
    header.save_as(tmp_path / "a")
    assert jcxr.read(tmp_path / "a").pixels.tolist() == [LINEAR]


def test_a_window_may_clip_a_marker_but_not_the_chest(tmp_path):
    stored = np.tile(np.arange(1000, 1640, 10, dtype=np.uint16), (64, 1))
    stored[:4, :16] = np.arange(3900, 3964).reshape(4, 16)
    plain = jcxr.read(write(tmp_path / "a", stored)).pixels
    fitted = jcxr.read(write(tmp_path / "b", stored, WindowCenter=1315.5, WindowWidth=631)).pixels
    np.testing.assert_allclose(fitted[9], np.linspace(0, 1, 64), atol=1e-6)
    for centre, width in ((1600, 600), (2550, 2900)):  # The second spares the middle, for no gain.
        hiding = jcxr.read(write(tmp_path / "c", stored, WindowCenter=centre, WindowWidth=width))
        np.testing.assert_array_equal(hiding.pixels, plain)


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_compressed_pixels_are_read_whole_or_refused(syntax, tmp_path):
    grey = picture(0, (64, 48))
    path = write(tmp_path / "a", grey.astype(np.uint16) * 16, syntax=syntax)
    lossy = syntax == pydicom.uid.JPEGExtended12Bit
    np.testing.assert_allclose(jcxr.read(path).pixels, grey / 255, atol=0.005 if lossy else 1e-6)
    header = pydicom.dcmread(path)
    stream = next(pydicom.encaps.generate_frames(header.PixelData, number_of_frames=1))
    for frame, rows in ((stream[: len(stream) // 2], 64), (stream, 8), (stream, 99)):
        header.PixelData, header.Rows = pydicom.encaps.encapsulate([frame]), rows
        header.save_as(path)
        with pytest.raises(jcxr.InputError, match="cut short or damaged"):
            jcxr.read(path)


@pytest.mark.skipif(not shutil.which("dcmcjpeg"), reason="no DCMTK on PATH")
@pytest.mark.parametrize(
    "call",
    [
        "dcmcjpeg +e1",
        "dcmcjpeg +el",
        "dcmcjpls",
        "dcmcrle",
        "dcmconv +tb",
        "dcmconv +td",
        "dcmconv +ti -F",
        "dcmconv +te -F",
    ],
)
@pytest.mark.parametrize("signed", [False, True])
def test_files_that_dcmtk_has_encoded(call, signed, tmp_path):
    stored = picture(0, (41, 33)).astype(np.uint16) * 16
    stored = stored.astype(np.int16) - 2000 if signed else stored
    path = write(tmp_path / "a", stored, BitsStored=12, HighBit=11)
    subprocess.run([*call.split(), path, tmp_path / "b"], check=True)
    np.testing.assert_array_equal(jcxr.read(tmp_path / "b").pixels, jcxr.read(path).pixels)


def code_sequence(value):
    item = pydicom.Dataset()
    item.CodeValue = value
    return [item]


@pytest.mark.parametrize(
    ("tags", "view"),
    [
        ({"ViewPosition": "", "ViewCodeSequence": code_sequence("399348003")}, "AP"),
        ({"SeriesDescription": "Thorax a.p. im Liegen"}, "AP"),
        ({"ViewPosition": "PA", "SeriesDescription": "CHEST AP"}, "PA"),
        ({"SeriesDescription": "CHEST PA AND LAT"}, ""),
        ({"SeriesDescription": "anteroposterior"}, "AP"),
        ({"SeriesDescription": "Postero-anterior chest"}, "PA"),
        ({"SeriesDescription": "Chest lat"}, "LATERAL"),
        ({"PatientOrientation": ["A", "F"]}, "LATERAL"),
        ({"ViewPosition": "JANE DOE"}, "UNCLEAR"),
        ({"ViewCodeSequence": code_sequence("1234567")}, "UNCLEAR"),
        ({"ViewPosition": "AP LLD"}, "LLD"),
        ({"ViewPosition": "PA", "ViewCodeSequence": code_sequence("399135007")}, "LAO"),
        ({"ViewCodeSequence": code_sequence("399356000")}, "RAO"),
        ({"ViewCodeSequence": code_sequence("399006002")}, "LPO"),
        ({"ViewCodeSequence": code_sequence("399038007")}, "RPO"),
        ({"ViewCodeSequence": code_sequence("399182000")}, "OBLIQUE"),
        ({"ViewCodeSequence": code_sequence("399312000")}, "OBLIQUE"),
        ({"SeriesDescription": "Chest PA Oblique"}, "OBLIQUE"),
        ({"SeriesDescription": "CHEST SUPINE"}, "AP"),
        ({"SeriesDescription": "Chest Portable"}, "AP"),
        ({"StudyDescription": "XR CHEST AP"}, "AP"),
        ({"ProtocolName": "Chest_AP"}, "AP"),
        ({"StudyDescription": "CHEST PORTABLE", "ViewPosition": "PA"}, "PA"),
        ({"StudyDescription": "Chest, check port-a-cath"}, ""),
    ],
)
def test_the_view_comes_from_the_best_element_that_names_one(tags, view, tmp_path):
    assert jcxr.read(write(tmp_path / "a", **tags)).view == view


def test_size_and_kind_are_refused_from_the_header(tmp_path):
    with pytest.raises(jcxr.InputError, match="9000x9000 pixels, past the limit"):
        jcxr.read(write(tmp_path / "a", Rows=9000, Columns=9000))
    with pytest.raises(jcxr.InputError, match="2 frames"):
        jcxr.read(write(tmp_path / "a", picture(0), Rows=16))
    with pytest.raises(jcxr.InputError, match="not a film, but DICOM's RT Plan"):
        jcxr.read(pydicom.examples.get_path("rt_plan"))
