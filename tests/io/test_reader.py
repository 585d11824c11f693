"""Tests reading films from PNG, JPEG and TIFF files."""

import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

import jcxr
from jcxr.io import film
from tests.support import picture, save

GREY = picture(0, (40, 56))


def scrambled_palette(path):
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[GREY])
    image.putpalette(np.repeat(order, 3).tobytes())
    image.save(path, "PNG")


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(path, np.rot90(GREY), format="JPEG", quality=100, exif=exif)


FORMS = {
    "8-bit PNG": lambda p: save(p, GREY, format="PNG"),
    "16-bit PNG": lambda p: save(p, GREY.astype(np.uint16) * 257, format="PNG"),
    "12 bits in 16": lambda p: save(p, GREY.astype(np.uint16) * 16, format="PNG"),
    "RGB": lambda p: save(p, np.dstack([GREY] * 3), format="PNG"),
    "RGBA": lambda p: save(p, np.dstack([GREY] * 3 + [GREY * 0 + 255]), format="PNG"),
    "palette": scrambled_palette,
    "JPEG": lambda p: save(p, GREY, format="JPEG", quality=100),
    "JPEG with EXIF rotation": rotated,
    "16-bit TIFF": lambda p: tifffile.imwrite(p, GREY.astype(">u2") * 100, byteorder=">"),
    "float TIFF": lambda p: tifffile.imwrite(p, GREY / np.float32(9) - 3),
    "white-is-zero TIFF": lambda p: tifffile.imwrite(p, ~GREY, photometric="miniswhite"),
    "16-bit white-is-zero TIFF": lambda p: tifffile.imwrite(
        p, (~GREY).astype(np.uint16) * 257, photometric="miniswhite"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_film(form, tmp_path):
    FORMS[form](tmp_path / "no extension")
    result = jcxr.read(tmp_path / "no extension")
    assert result.pixels.dtype == np.float32
    assert result.spacing_mm is None
    np.testing.assert_allclose(result.pixels, GREY / 255, atol=0.012 if "JPEG" in form else 1e-6)


def truncated(path):
    path.write_bytes(save(path, GREY).read_bytes()[:300])


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda p: None, "No such file"),
        (lambda p: p.touch(), "is empty"),
        (lambda p: p.write_text("a note"), "not a picture"),
        (truncated, "truncated"),
        (lambda p: tifffile.imwrite(p, np.stack([GREY] * 2)), "2 frames"),
        (lambda p: tifffile.imwrite(p, np.full((4, 4), np.nan, np.float32)), "NaN"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(write, cause, tmp_path):
    write(tmp_path / "film.png")
    with pytest.raises(jcxr.InputError, match=f"film.png.*{cause}"):
        jcxr.read(tmp_path / "film.png")


def test_a_film_past_the_limit_is_refused_from_its_header(tmp_path, monkeypatch):
    truncated(tmp_path / "film.png")
    monkeypatch.setattr(film, "MAX_PIXELS", 2000)
    with pytest.raises(jcxr.InputError, match="56x40 pixels, past the limit"):
        jcxr.read(tmp_path / "film.png")


@pytest.mark.parametrize("channels", [2, 3, 4])
@pytest.mark.parametrize("planar", [None, "contig", "separate"], ids=["png", "tiff", "planar tiff"])
def test_deep_colour_keeps_all_its_bits(channels, planar, tmp_path):
    grey = picture(0, (20, 30))
    stack = np.dstack([grey.astype(np.uint16)] * channels)
    if planar and channels > 2:
        stack = np.moveaxis(stack, -1, 0) if planar == "separate" else stack
        options = {"extrasamples": ["unassalpha"]} if channels == 4 else {}
        tifffile.imwrite(tmp_path / "a", stack, photometric="rgb", planarconfig=planar, **options)
    else:
        (tmp_path / "a").write_bytes(imagecodecs.png_encode(stack))
    np.testing.assert_allclose(jcxr.read(tmp_path / "a").pixels, grey / 255, atol=1e-6)


def test_a_tiffs_preview_is_not_a_second_frame(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(picture(0))
        file.write(picture(0)[::4, ::4], subfiletype=1)
    np.testing.assert_allclose(jcxr.read(tmp_path / "a.tif").pixels, picture(0) / 255, atol=1e-6)


def metadata_chunk(kind, keyword, content):
    """Encodes a PNG chunk of a profile or text, compressed if its kind can be."""
    between = {b"tEXt": b"\0", b"iTXt": b"\0\1\0en\0\0"}.get(kind, b"\0\0")
    data = keyword + between + (content if kind == b"tEXt" else zlib.compress(content, 1))
    return struct.pack(">I4s", len(data), kind) + data + struct.pack(">I", zlib.crc32(kind + data))


def write_png(path, pixels, chunk, *, last=False):
    """Writes a PNG that has `chunk` after its header, or else after its pixels."""
    content = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
    at = -12 if last else 33
    path.write_bytes(content[:at] + chunk + content[at:])
    return path


@pytest.mark.parametrize("deep_colour", [False, True])
@pytest.mark.parametrize(
    ("kind", "last"), [(b"iCCP", False), (b"zTXt", False), (b"zTXt", True), (b"iTXt", True)]
)
def test_a_png_with_a_large_profile_or_text_is_read(kind, last, deep_colour, tmp_path, capfd):
    pixels = np.dstack([GREY.astype(np.uint16)] * 3) if deep_colour else GREY
    chunk = metadata_chunk(kind, b"Comment", b"x" * 1_200_000)
    path = write_png(tmp_path / "a.png", pixels, chunk, last=last)
    np.testing.assert_allclose(jcxr.read(path).pixels, GREY / 255, atol=1e-6)
    assert not capfd.readouterr().err
    assert PngImagePlugin.MAX_TEXT_CHUNK == 2**20


@pytest.mark.parametrize("megabytes", [0, 2, 20])
@pytest.mark.parametrize("kind", [b"tEXt", b"zTXt", b"iTXt"])
@pytest.mark.parametrize("keyword", [b"XML:com.adobe.xmp", b"Raw profile type exif"])
def test_a_pngs_text_turns_it_upright_however_long(keyword, kind, megabytes, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    text = b'tiff:Orientation="6"'
    if keyword.endswith(b"exif"):
        text = b"\nexif\n0\n" + exif.tobytes().hex().encode()
    text += (b"\n" + b"0" * 72) * (15_000 * megabytes)
    path = write_png(tmp_path / "a.png", np.rot90(GREY), metadata_chunk(kind, keyword, text))
    np.testing.assert_allclose(jcxr.read(path).pixels, GREY / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "keyword"), [(b"iCCP", b"sRGB"), (b"zTXt", b"Note"), (b"iTXt", b"XML:com.adobe.xmp")]
)
def test_a_pngs_metadata_is_not_inflated_without_bound(kind, keyword, tmp_path):
    chunk = metadata_chunk(kind, keyword, bytes(200_000_000))
    path = write_png(tmp_path / "a.png", GREY, chunk * 3)
    tracemalloc.start()
    try:
        assert jcxr.read(path).pixels.shape == GREY.shape
        assert tracemalloc.get_traced_memory()[1] < 150_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kept", [45, 60, 300])
def test_a_png_with_text_that_is_cut_short_is_refused(kept, tmp_path):
    chunk = metadata_chunk(b"zTXt", b"XML:com.adobe.xmp", b"some text")
    path = write_png(tmp_path / "a.png", GREY, chunk)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(jcxr.InputError, match=r"a\.png"):
        jcxr.read(path)
