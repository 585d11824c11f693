"""Tests that `jcxr.read` gives one film for one picture, in whatever form it is passed."""

import copy
import dataclasses
import gzip
import io
import os
import subprocess
import sys
import tracemalloc

import imagecodecs
import jax
import jax.numpy as jnp
import numpy as np
import pydicom
import pydicom.examples
import pytest
import tifffile
from PIL import Image
from pydicom import uid

import jcxr
from benchmarks.forms import lut, write_dicom
from tests.io.test_reader import FORMS, GREY, metadata_chunk, write_png
from tests.support import picture, save

DEEP = GREY.astype(np.uint16) * 16
COLOUR = np.dstack([picture(seed, GREY.shape) for seed in range(4)])
EXPECTED = GREY / np.float32(255)
TAGS = {
    "photometric": "MONOCHROME1",
    "WindowCenter": 2040.5,
    "WindowWidth": 4081,
    "ImagerPixelSpacing": [0.14, 0.15],
    "ViewPosition": "AP",
    "Modality": "DX",
    "PatientOrientation": ["R", "F"],
}


def write_turned_tiff(path):
    tifffile.imwrite(path, np.rot90(DEEP), extratags=[(274, "H", 1, 6)])


def write_tiff_with_preview(path):
    with tifffile.TiffWriter(path) as file:
        file.write(GREY)
        file.write(GREY[::4, ::4], subfiletype=1)


def write_without_preamble(path):
    dataset = pydicom.dcmread(write_dicom(path, DEEP, **TAGS))
    del dataset.file_meta
    dataset.preamble = None
    pydicom.dcmwrite(path, dataset, implicit_vr=True, little_endian=True)


def write_jsrt(path):
    density = np.resize(DEEP, (2048, 2048)).astype(">u2")
    density[0, 0] = 0x0800  # DICOM with no preamble starts so too.
    density.tofile(path)


PICTURES = FORMS | {
    "colour": lambda p: save(p, COLOUR, format="PNG"),
    "GIF": lambda p: save(p, GREY, format="GIF"),
    "BMP": lambda p: save(p, GREY, format="BMP"),
    "turned TIFF": write_turned_tiff,
    "TIFF with a preview": write_tiff_with_preview,
    "PNG with text": lambda p: write_png(p, GREY, metadata_chunk(b"zTXt", b"Note", b"text")),
}
DEEP_COLOUR = {
    "deep colour PNG": lambda p: p.write_bytes(imagecodecs.png_encode(COLOUR * np.uint16(3))),
    "deep colour TIFF": lambda p: tifffile.imwrite(p, COLOUR[..., :3] * np.uint16(3)),
}
DICOMS = {
    "DICOM": lambda p: write_dicom(p, DEEP, **TAGS),
    "large DICOM": lambda p: write_dicom(p, np.tile(DEEP, (20, 20)), **TAGS),
    "JPEG-LS": lambda p: write_dicom(p, DEEP, syntax=uid.JPEGLSLossless, **TAGS),
    "RLE": lambda p: write_dicom(p, DEEP, syntax=uid.RLELossless, **TAGS),
    "VOI LUT": lambda p: write_dicom(p, DEEP, VOILUTSequence=lut(0, np.arange(4096) ** 1.2)),
    "RGB DICOM": lambda p: write_dicom(p, COLOUR[..., :3].copy(), "RGB"),
    "no preamble": write_without_preamble,
}
FILES = PICTURES | DEEP_COLOUR | DICOMS | {"JSRT": write_jsrt}


class Unseekable:
    """Has only `read`, as some network responses do."""

    def __init__(self, content):
        self.read = io.BytesIO(content).read


class Tensor:
    """Converts to NumPy as a torch tensor does, or fails with `error`."""

    def __init__(self, array, error=None):
        self.array, self.shape, self.error = array, array.shape, error

    def __array__(self, dtype=None, copy=None):
        if self.error:
            raise self.error
        return self.array


def assert_same(film, expected):
    assert film.pixels.dtype == np.float32
    assert film.pixels.flags.c_contiguous
    np.testing.assert_array_equal(film.pixels, expected.pixels)
    for field in ("spacing_mm", "view", "spacing_source", "modality", "mirrored"):
        assert getattr(film, field) == getattr(expected, field)


@pytest.mark.parametrize("form", FILES)
def test_bytes_and_file_objects_equal_the_path(form, tmp_path):
    path = tmp_path / "film.img"
    FILES[form](path)
    expected, content = jcxr.read(path=path), path.read_bytes()
    zipped = gzip.open(io.BytesIO(gzip.compress(content, 1)))  # noqa: SIM115
    for source in (content, bytearray(content), memoryview(content), Unseekable(content), zipped):
        film = jcxr.read(source)
        assert_same(film, expected)
        assert film.source == ""
    with path.open("rb") as file:
        assert_same(jcxr.read(file), expected)
        assert jcxr.read(file).source == expected.source == str(path)


def test_a_file_object_is_read_from_its_start_and_left_where_it_was():
    file = io.BytesIO()
    Image.fromarray(GREY).save(file, "PNG")
    end = file.tell()
    for _ in range(2):
        np.testing.assert_array_equal(jcxr.read(file).pixels, EXPECTED)
        assert file.tell() == end


def test_a_pipe_is_read_once():
    reading, writing = os.pipe()
    with open(writing, "wb") as file:
        file.write(imagecodecs.png_encode(GREY))
    with open(reading, "rb") as file:
        np.testing.assert_array_equal(jcxr.read(file).pixels, EXPECTED)
        with pytest.raises(jcxr.InputError, match=r"read already.*Open it again"):
            jcxr.read(file)


def test_a_file_object_that_cannot_be_read_gives_the_fix(tmp_path):
    path = save(tmp_path / "film.png", GREY)
    for mode, cause in (("r", "text mode"), ("ab", "cannot be read")):
        with path.open(mode) as file, pytest.raises(jcxr.InputError, match=f'{cause}.*"rb"'):
            jcxr.read(file)
    with pytest.raises(jcxr.InputError, match=r"film\.png.*closed"):
        jcxr.read(file)


@pytest.mark.parametrize("form", PICTURES | DEEP_COLOUR)
def test_a_pil_image_equals_its_file(form, tmp_path):
    FILES[form](path := tmp_path / "film")
    with Image.open(path) as image:
        for _ in range(2):
            assert_same(jcxr.read(image), jcxr.read(path))
        image.load()
    if form in PICTURES:
        assert_same(jcxr.read(image), jcxr.read(path))
    else:
        assert jcxr.read(image).pixels.shape == GREY.shape


def test_a_pil_image_is_read_as_it_is_now(tmp_path):
    with Image.open(save(tmp_path / "film.tif", GREY)) as image:
        image.paste(0, (0, 0, 9, 9))
        edited = np.array(image)
        assert_same(jcxr.read(image), jcxr.read(edited))
        np.testing.assert_array_equal(image, edited)
    assert_same(jcxr.read(Image.fromarray(DEEP + GREY // 16)), jcxr.read(DEEP + GREY // 16))


def test_a_pil_image_that_is_closed_or_of_several_frames_is_refused(tmp_path):
    with Image.open(save(tmp_path / "film.png", GREY)) as image:
        pass
    with pytest.raises(jcxr.InputError, match="closed"):
        jcxr.read(image)
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([~GREY, GREY]))
    with Image.open(tmp_path / "stack.tif") as image:
        image.seek(1)
        with pytest.raises(jcxr.InputError, match=r"several frames.*predict_many"):
            jcxr.read(image)
        np.testing.assert_array_equal(jcxr.read(image.copy()).pixels, EXPECTED)


@pytest.mark.parametrize("form", DICOMS)
@pytest.mark.parametrize("defer_size", [None, 100])
def test_a_dataset_equals_its_file_and_is_not_changed(form, defer_size, tmp_path):
    DICOMS[form](path := tmp_path / "film")
    dataset, untouched = (pydicom.dcmread(path, defer_size, force=True) for _ in range(2))
    assert_same(jcxr.read(dataset), jcxr.read(path))
    assert dataset == untouched
    assert dataset.file_meta == untouched.file_meta


def built_dataset(**tags):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(DEEP, "MONOCHROME2", 12)
    del dataset.file_meta
    dataset.update(tags)
    return dataset


@pytest.mark.filterwarnings("ignore:A value of type")
@pytest.mark.parametrize("holder", [bytes, bytearray, io.BytesIO])
def test_a_dataset_built_in_memory_needs_no_file_meta(holder):
    content = (DEEP | 0x8000).tobytes()
    dataset = built_dataset(ViewPosition="AP", PixelSpacing=[0.2, 0.1])
    dataset["PixelData"].value = holder(content)
    film = jcxr.read(dataset)
    np.testing.assert_allclose(film.pixels, EXPECTED, atol=1e-6)
    assert (film.view, film.spacing_mm, film.source) == ("AP", (0.2, 0.1), "")
    assert not hasattr(dataset, "file_meta")
    kept = dataset.PixelData
    assert (kept.read() if holder is io.BytesIO else bytes(kept)) == content


def test_a_faulty_dataset_is_refused_without_quoting_it(tmp_path):
    path = write_dicom(tmp_path / "a", DEEP, syntax=uid.JPEGLSLossless, PatientName="DOE^JANE")
    compressed = pydicom.dcmread(io.BytesIO(path.read_bytes()))
    del compressed.file_meta
    sizeless = built_dataset(PatientName="DOE^JANE")
    del sizeless.Rows, sizeless.SamplesPerPixel
    for dataset, cause in [
        (compressed, "compressed.*TransferSyntaxUID"),
        (sizeless, "lacks Rows, SamplesPerPixel"),
        (pydicom.dcmread(path, stop_before_pixels=True), "no PixelData"),
        (pydicom.Dataset(), "no PixelData"),
        (pydicom.examples.rt_plan, "not a film, but DICOM's RT Plan"),
        (built_dataset(NumberOfFrames=3), "3 frames"),
        (built_dataset(Rows=9000, Columns=9000), "past the limit"),
        (built_dataset(PixelData=b"DOE^JANE"), "cut short or damaged"),
    ]:
        with pytest.raises(jcxr.InputError, match=cause) as caught:
            jcxr.read(dataset)
        assert "DOE" not in str(caught.value)


ARRAYS = {
    **{dtype: GREY.astype(dtype) for dtype in ("u1", "i2", ">u2", "i4", "u8", "f2", "f4", "f8")},
    "int8": (GREY.astype(int) - 128).astype(np.int8),
    "12 bits": DEEP,
    "negative": GREY - 1000.0,
    "int32 far from zero": GREY.astype(np.int32) + 2**30,
    "int64 far from zero": GREY.astype(np.int64) - 2**62,
    "float64 far from zero": GREY + 1e12,
    "huge": (GREY - 128.0) * 2.0**1016,
    "huge float32": np.float32((GREY - 128.0) * 2.0**120),
    "tiny": GREY * 2.0**-900,
    "Fortran order": np.asfortranarray(GREY),
    "(H, W, 1)": GREY[..., None],
    "(1, H, W)": GREY[None],
    "(1, 1, 1, H, W)": GREY[None, None, None],
    "(1, H, W, 3)": np.dstack([GREY] * 3)[None],
    "(1, 3, H, W)": np.stack([np.float32(GREY)] * 3)[None],
    "(H, W, 4)": np.dstack([GREY + 0.5] * 3 + [GREY * 0]),
    "lists": GREY.tolist(),
    "memoryview": memoryview(GREY),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ARRAYS)
def test_an_array_of_any_dtype_range_and_layout(form):
    before = np.array(ARRAYS[form])
    film = jcxr.read(ARRAYS[form])
    assert_same(film, jcxr.Film(EXPECTED))
    np.testing.assert_array_equal(ARRAYS[form], before)
    assert not np.shares_memory(film.pixels, ARRAYS[form])


def test_other_libraries_arrays_and_booleans():
    for array in (jnp.asarray(GREY), jnp.asarray(GREY, jnp.bfloat16), Tensor(GREY[None])):
        assert_same(jcxr.read(array), jcxr.Film(EXPECTED))
    np.testing.assert_array_equal(jcxr.read(GREY > 99).pixels, GREY > 99)
    assert not jcxr.read(np.full((4, 5), 7.5)).pixels.any()


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_colour_array_equals_the_same_png(channels, dtype):
    array = COLOUR[..., :channels].astype(dtype, order="C")
    expected = jcxr.read(imagecodecs.png_encode(array))
    assert_same(jcxr.read(array), expected)
    assert_same(jcxr.read(np.moveaxis(array[..., :3], -1, 0)), expected)
    if dtype == np.uint8:
        assert_same(jcxr.read(array.astype(np.float32)), expected)
        np.testing.assert_allclose(jcxr.read(array / 255).pixels, expected.pixels, atol=0.01)


def with_one(value, array=EXPECTED):
    changed = array.astype(np.float32)
    changed[3, 4] = value
    return changed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.stack([GREY] * 2), "several films.*predict_many"),
        (np.stack([GREY] * 4), "several films.*predict_many"),
        (np.stack([GREY] * 3)[..., None], "several films.*predict_many"),
        ([GREY] * 3, "list.*predict_many"),
        (["a.png", "b.png"], "list.*predict_many"),
        (iter(["a.png"]), "predict_many"),
        (os.path.dirname(__file__), "is a folder.*predict_many"),
        (np.dstack([GREY] * 2), "2 channels"),
        (GREY.ravel(), r"shape \(2240,\).*\(H, W\)"),
        (np.float32(3), r"shape \(\)"),
        (GREY[:0], "no pixels"),
        (Image.new("L", (0, 5)), "no pixels"),
        (with_one(np.nan), "NaN or infinite"),
        (with_one(-np.inf), "NaN or infinite"),
        (with_one(np.inf, COLOUR), "NaN or infinite"),
        (GREY * 1j, "complex128.*Convert"),
        (GREY.astype(object), "object.*Convert"),
        (GREY.astype(str), "dtype <U3"),
        (GREY.astype("m8[s]"), "timedelta"),
        ([[1, 2], [3]], "rectangular"),
        (Tensor(GREY, RuntimeError("It requires grad.")), r"requires grad.*detach\(\)"),
        (np.zeros((1, 70_000)), "on a side"),
        (None, "None is not a film. Pass a path"),
        (3, "type int is not a film"),
        ({"image": GREY}, "type dict is not a film"),
        (b"", "bytes is empty"),
        (io.BytesIO(), "file object is empty"),
        (b"a note", "not a picture"),
        ("PNG\0", "not a path"),
        (bytes(imagecodecs.png_encode(GREY))[:300], "truncated"),
        (jcxr.Film(with_one(np.nan)), "Film's array holds NaN"),
        (jcxr.Film(np.stack([EXPECTED] * 2)), "several films"),
        (jcxr.Film(EXPECTED[:0]), "no pixels"),
        (jcxr.Film("a.png"), "must be an array, not str"),
        (jcxr.Film(EXPECTED, (0, 0.1)), "spacing_mm"),
        (jcxr.Film(EXPECTED, "AP"), "spacing_mm"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_not_one_film_is_refused_with_the_cause(source, message):
    with pytest.raises(jcxr.InputError, match=message):
        jcxr.read(source)


def test_a_tracer_is_refused():
    with pytest.raises(jcxr.InputError, match="outside `jit`"):
        jax.eval_shape(jcxr.read, GREY)


def test_too_many_pixels_are_refused_before_any_copy():
    huge = np.broadcast_to(np.float32(0), (9000, 9000))
    tracemalloc.start()
    try:
        for source in (huge, jcxr.Film(huge), Tensor(huge, AssertionError("It was converted."))):
            with pytest.raises(jcxr.InputError, match="9000x9000 pixels, past the limit"):
                jcxr.read(source)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("view", ["", "PA", "LL", "UNCLEAR"])
def test_a_valid_film_is_returned_as_it_is(view):
    film = jcxr.Film(EXPECTED / 2, (0.1, 0.2), view)
    assert jcxr.read(film) is film


@pytest.mark.parametrize(
    "pixels", [GREY, GREY / 255, np.float32(GREY), DEEP[None], EXPECTED, Image.fromarray(GREY)]
)
def test_a_film_that_a_user_built_is_put_right(pixels):
    built = jcxr.Film(copy.copy(pixels), 0.14, "ap", "ward 3", modality="DX")
    film = jcxr.read(built)
    assert_same(film, jcxr.Film(EXPECTED, (0.14, 0.14), "AP", modality="DX"))
    assert (film.source, built.view) == ("ward 3", "ap")
    np.testing.assert_array_equal(built.pixels, pixels)
    assert jcxr.read(film) is film


def test_a_films_floats_from_0_to_1_are_not_stretched():
    dim = jcxr.Film(EXPECTED / 2)
    for pixels in (np.float64(dim.pixels), jnp.asarray(dim.pixels), dim.pixels[..., None]):
        assert_same(jcxr.read(dataclasses.replace(dim, pixels=pixels)), dim)
    rounded = jcxr.read(jcxr.Film(with_one(-1e-7, dim.pixels)))
    np.testing.assert_array_equal(rounded.pixels, with_one(0, dim.pixels))


def test_reading_an_array_imports_no_heavy_library():
    script = (
        "import sys, jcxr, numpy; jcxr.read(numpy.eye(9));"
        "assert not {'pydicom', 'jax', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
