"""Tests unused bits in compressed pixels, JPEG XL, and pixels that are FOR PROCESSING."""

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid

import jcxr
from benchmarks.forms import lut, write_dicom
from jcxr.data.phantoms.radiograph import make_phantom
from tests.support import picture

JPEG_XL = "1.2.840.10008.1.2.4.110"
DEEP = picture(0, (40, 32)).astype(np.uint16) * 16
SIXTEEN_BIT_ENCODERS = {
    uid.JPEGLosslessSV1: lambda x: imagecodecs.jpeg8_encode(x, lossless=True, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda x: imagecodecs.jpeg2k_encode(x, codecformat="j2k"),
    JPEG_XL: lambda x: imagecodecs.jpegxl_encode(x, lossless=True),
}


def write_stream(path, syntax, stream, like=DEEP, **tags):
    """Writes a film with the header of the array `like`, and `stream` for its pixels."""
    header = pydicom.dcmread(write_dicom(path, like, **tags))
    header.PixelData = pydicom.encaps.encapsulate([bytes(stream)])
    header["PixelData"].VR = "OB"
    header["PixelData"].is_undefined_length = True
    header.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(path, header, implicit_vr=False, little_endian=True, force_encoding=True)
    return path


def with_overlay(values):
    marked = values.copy()
    marked[5:9, 3:20] |= 0x8000
    marked[20, ::2] |= 0x1000
    return marked


@pytest.mark.parametrize("syntax", SIXTEEN_BIT_ENCODERS)
@pytest.mark.parametrize(
    ("coded", "tags"),
    [
        (DEEP, {}),
        (with_overlay(DEEP), {}),
        (DEEP | 0xA000, {"WindowCenter": 2040.5, "WindowWidth": 4081}),
        (with_overlay((DEEP - 2048) & 0xFFF), {"PixelRepresentation": 1}),
        (DEEP << 4 | np.arange(32, dtype=np.uint16) % 16, {"HighBit": 15}),
        (DEEP * 16, {}),
        (DEEP + 40, {}),
    ],
    ids=["clean", "overlay", "constant", "signed", "high bit", "understated", "overshoot"],
)
def test_bits_beside_the_stored_ones_are_dropped_unless_they_are_the_picture(
    syntax, coded, tags, tmp_path
):
    path = write_stream(tmp_path / "a", syntax, SIXTEEN_BIT_ENCODERS[syntax](coded), **tags)
    np.testing.assert_allclose(jcxr.read(path).pixels, DEEP / 4080, atol=1e-6)


def test_a_signed_jpeg_2000_stream_loses_its_overlay(tmp_path):
    coded = with_overlay((DEEP - 2048) & 0xFFF).view(np.int16)
    stream = imagecodecs.jpeg2k_encode(coded, codecformat="j2k")
    path = write_stream(tmp_path / "a", uid.JPEG2000Lossless, stream, PixelRepresentation=1)
    np.testing.assert_allclose(jcxr.read(path).pixels, DEEP / 4080, atol=1e-6)


def test_each_kind_of_jpeg_xl_decodes(tmp_path):
    grey = picture(0, DEEP.shape)
    twelve_bits = imagecodecs.jpegxl_encode(DEEP, lossless=True, bitspersample=12)
    recompressed = imagecodecs.jpegxl_encode_jpeg(imagecodecs.jpeg8_encode(grey, 98))
    lossy = imagecodecs.jpegxl_encode(DEEP, distance=0.3, bitspersample=12)
    table = {"VOILUTSequence": lut(0, range(4096))}
    for path, tolerance in [
        (write_stream(tmp_path / "a", JPEG_XL, twelve_bits, **table), 1e-6),
        (write_stream(tmp_path / "b", "1.2.840.10008.1.2.4.111", recompressed, grey), 0.02),
        (write_stream(tmp_path / "c", "1.2.840.10008.1.2.4.112", lossy), 0.02),
    ]:
        np.testing.assert_allclose(jcxr.read(path).pixels, grey / 255, atol=tolerance)


def test_jpeg_xl_that_is_cut_or_of_another_shape_is_refused(tmp_path):
    stream = imagecodecs.jpegxl_encode(DEEP, lossless=True)
    for coded, like in [(stream[:-9], DEEP), (stream, DEEP[:8]), (stream, DEEP.T.copy())]:
        with pytest.raises(jcxr.InputError, match=r"cut short or damaged \(JPEG XL\)"):
            jcxr.read(write_stream(tmp_path / "a", JPEG_XL, coded, like))


def relationship_lut(function, entries):
    (item,) = lut(0, entries)
    item.LUTFunction = function
    return {"PixelIntensityRelationshipLUTSequence": [item]}


def raw(relationship, sign=None, **tags):
    stated = {"PixelIntensityRelationship": relationship, "PixelIntensityRelationshipSign": sign}
    return {"PresentationIntentType": "FOR PROCESSING", **stated, **tags}


TENFOLD = [1, 10, 100, 1000]
LOGGED = [1, 2 / 3, 1 / 3, 0]
UNTOUCHED = [0, 9 / 999, 99 / 999, 1]
FOR_PROCESSING = uid.DigitalXRayImageStorageForProcessing


@pytest.mark.parametrize(
    ("stored", "tags", "expected"),
    [
        (TENFOLD, raw("LIN", 1), LOGGED),
        (TENFOLD, raw("LIN"), LOGGED),
        (TENFOLD, raw("LIN", 1, photometric="MONOCHROME1", PresentationLUTShape="INVERSE"), LOGGED),
        (TENFOLD, raw("LIN", 1, WindowCenter=500, WindowWidth=1000), LOGGED),
        (TENFOLD, raw("LIN", 1, PresentationIntentType="", SOPClassUID=FOR_PROCESSING), LOGGED),
        ([0, 10, 100, 1000], raw("LIN", 1), LOGGED),
        ([51, 60, 150, 1050], raw("LIN", 1, RescaleSlope=1, RescaleIntercept=-50), LOGGED),
        ([4094, 4085, 3995, 3095], raw("LIN", -1), LOGGED),
        ([1022, 1013, 923, 23], raw("LIN", -1), LOGGED),
        ([0, 100, 200, 300], raw("LOG", 1), LOGGED),
        ([300, 200, 100, 0], raw("LOG", -1, photometric="MONOCHROME1"), LOGGED),
        (
            [0, 1, 2, 3],
            raw("LOG", 1, **relationship_lut("TO_LINEAR", [1, 2, 8, 16])),
            [1, 0.75, 0.25, 0],
        ),
        ([3, 2, 1, 0], raw("LOG", -1, **relationship_lut("TO_LINEAR", TENFOLD[::-1])), LOGGED),
        (
            [0, 1, 2, 3],
            raw("LIN", 1, **relationship_lut("TO_LOG", [0, 5, 9, 10])),
            [1, 0.5, 0.1, 0],
        ),
        (TENFOLD, raw("LIN", 1, PresentationIntentType="FOR PRESENTATION"), UNTOUCHED),
        (TENFOLD, raw("LIN", 1, PresentationIntentType=""), UNTOUCHED),
        (TENFOLD, raw(""), UNTOUCHED),
        ([0, 0, 0, 0], raw("LIN", 1), [0, 0, 0, 0]),
    ],
)
def test_raw_pixels_are_converted_by_their_stated_relationship(stored, tags, expected, tmp_path):
    path = write_dicom(tmp_path / "a", np.array([stored], np.uint16), **tags)
    np.testing.assert_allclose(jcxr.read(path).pixels, [expected], atol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_raw_chest_has_the_ratio_of_its_twin(sign, tmp_path):
    image, model = make_phantom(0).image, jcxr.load("default")
    twin = write_dicom(tmp_path / "twin", np.rint(4095 * image).astype(np.uint16))
    exposure = np.rint(5000 * np.exp(-2.5 * image))
    exposure[:60, :8] = 60000  # The beam passes beside the neck,
    exposure[-10:] = np.random.default_rng(0).poisson(3, exposure[-10:].shape)  # and is collimated.
    stored = (exposure if sign > 0 else 65535 - exposure).astype(np.uint16)
    sixteen_bits = {"PixelRepresentation": 0, **raw("LIN", sign)}
    path = write_dicom(tmp_path / "raw", stored.view(np.int16), **sixteen_bits)
    expected = model.predict(jcxr.read(twin)).ctr
    assert model.predict(jcxr.read(path)).ctr == pytest.approx(expected, abs=0.015)
