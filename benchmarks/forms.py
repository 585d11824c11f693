"""Saves real test films in every form, and compares each form's masks with the clean one's.

python -m benchmarks.forms DATA [--every 4]
"""

import argparse
import functools
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

import jcxr
from benchmarks.films import SETS, dice, read_split

# Writes a uint8 film to a path that ends in .img, which only JSRT's form needs.
Writer = Callable[[Path, np.ndarray], object]


def write_dicom(
    path: Path,
    stored: np.ndarray,
    photometric: str = "MONOCHROME2",
    syntax: uid.UID | None = None,
    **tags: Any,
) -> Path:
    """Writes `stored` pixels as a DICOM with `tags`, and returns `path`.

    Args:
        stored: of which uint16 has 12 bits.
        syntax: RLE or one of `ENCODERS`, or None for no compression.
    """
    header = pydicom.Dataset()
    header.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    header.set_pixel_data(
        stored, photometric, 12 if stored.dtype == np.uint16 else 8 * stored.itemsize
    )
    for keyword, value in tags.items():
        setattr(header, keyword, value)
    if syntax == uid.RLELossless:
        header.compress(syntax)
    elif syntax:
        header.PixelData = encapsulate([bytes(ENCODERS[syntax](stored))])
        header["PixelData"].VR = "OB"
        header.file_meta.TransferSyntaxUID = syntax
    header.save_as(path, enforce_file_format=True)
    return path


ENCODERS: dict[uid.UID, Callable[[np.ndarray], Any]] = {
    uid.JPEGLosslessSV1: lambda x: imagecodecs.jpeg8_encode(x, lossless=True, bitspersample=12),
    uid.JPEGExtended12Bit: lambda x: imagecodecs.jpeg8_encode(x, 98, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda x: imagecodecs.jpeg2k_encode(x, codecformat="j2k"),
}


def lut(first: int, entries: np.ndarray | Sequence[int]) -> list[pydicom.Dataset]:
    """Returns a DICOM LUT sequence that maps stored values from `first` on to 16-bit `entries`."""
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, 16])
    item.add_new("LUTData", "OW", np.array(entries, "<u2").tobytes())
    return [item]


def _picture(
    path: Path, array: np.ndarray, kind: str = "PNG", mode: str | None = None, **options: Any
) -> None:
    Image.fromarray(array).convert(mode).save(path, kind, **options)


def _to_12_bits(film: np.ndarray) -> np.ndarray:
    """Scales a uint8 film to 12 bits."""
    return film.astype(np.uint16) * 16


def _palette(path: Path, film: np.ndarray) -> None:
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[film])
    image.putpalette(np.repeat(order, 3).tobytes())
    image.save(path, "PNG")


def _exif(path: Path, film: np.ndarray) -> None:
    exif = Image.Exif()
    exif[0x0112] = 6
    _picture(path, np.rot90(film), "JPEG", quality=95, exif=exif)


def _voi_lut(path: Path, film: np.ndarray) -> None:
    stored = np.rint(4095 * np.sqrt(film / 255)).astype(np.uint16)
    table = lut(0, 65535 * np.linspace(0, 1, 4096) ** 2)
    write_dicom(path, stored, VOILUTSequence=table, WindowCenter=300, WindowWidth=200)


def _resized(film: np.ndarray, width: int, height: int) -> np.ndarray:
    return np.asarray(Image.fromarray(film).resize((width, height), Image.Resampling.BICUBIC))


def _jsrt(path: Path, film: np.ndarray) -> None:
    (4095 - _to_12_bits(_resized(film, 2048, 2048))).astype(">u2").tofile(path)


def _dicom(**options: Any) -> Writer:
    return lambda path, film: write_dicom(path, _to_12_bits(film), **options)


def _negative_dicom(**tags: Any) -> Writer:
    return lambda path, film: write_dicom(path, 4095 - _to_12_bits(film), "MONOCHROME1", **tags)


BORDERS = ((40, 90), (120, 25))


def _grainy_borders(path: Path, film: np.ndarray) -> None:
    grain = np.random.default_rng(0).normal(240, 4, np.pad(film, BORDERS).shape).clip(0, 255)
    inside = np.pad(np.ones(film.shape, bool), BORDERS)
    _picture(path, np.where(inside, np.pad(film, BORDERS), grain).astype(np.uint8))


# The first forms hold the same picture, and the others change it.
EXACT: dict[str, Writer] = {
    "16-bit PNG": lambda path, film: _picture(path, film.astype(np.uint16) * 257),
    "12-in-16-bit TIFF": lambda path, film: _picture(path, _to_12_bits(film), "TIFF"),
    "12-in-16-bit RGB PNG": lambda path, film: path.write_bytes(
        imagecodecs.png_encode(np.dstack([_to_12_bits(film)] * 3))
    ),
    "RGBA": functools.partial(_picture, mode="RGBA"),
    "shuffled palette": _palette,
    "EXIF-rotated JPEG": _exif,
    "MONOCHROME1": _negative_dicom(),
    "MONOCHROME1 with INVERSE": _negative_dicom(PresentationLUTShape="INVERSE"),
    "off-centre window": _dicom(WindowCenter=2900, WindowWidth=2400),
    "VOI LUT beside a window": _voi_lut,
    "window of width 0": _dicom(WindowCenter=0, WindowWidth=0),
    "rescale": _dicom(RescaleSlope=2, RescaleIntercept=-999, WindowCenter=3096, WindowWidth=8192),
    **{syntax.keyword: _dicom(syntax=syntax) for syntax in (uid.RLELossless, *ENCODERS)},
    "JSRT": _jsrt,
}
ALTERED: dict[str, Writer] = {
    "negative": lambda path, film: _picture(path, 255 - film),
    "black borders": lambda path, film: _picture(path, np.pad(film, BORDERS)),
    "white borders": lambda path, film: _picture(path, np.pad(film, BORDERS, constant_values=255)),
    "grainy borders": _grainy_borders,
    "low contrast": lambda path, film: _picture(path, film // 5 + 100),
    "non-square": lambda path, film: _picture(path, _resized(film, 700, 1000)),
}


def compare(
    model: "jcxr.Model[jcxr.Prediction]",
    film: np.ndarray,
    path: Path,
    forms: Mapping[str, Writer],
    ignored: str = "",
) -> Iterator[tuple[str, float, float]]:
    """Yields each form's name, the least Dice of any of its masks, and its change in the CTR.

    Args:
        film: uint8 (H, W), whose own prediction is the reference.
        path: where each form is written in turn.
        ignored: a word in the names of the structures to leave out, if any.
    """
    clean = model.predict(jcxr.Film(film / np.float32(255)))
    for name, write in forms.items():
        write(path, film)
        read = jcxr.read(path)
        result = model.predict(read)
        scores = []
        for structure, mask in result.masks.items():
            if ignored and ignored in structure:
                continue
            assert mask.shape == read.pixels.shape
            if "borders" in name:
                mask = mask[tuple(slice(before, -after) for before, after in BORDERS)]
            mask = _resized(255 * mask.astype(np.uint8), *film.shape[::-1]) > 127
            scores.append(dice(mask, clean.masks[structure]))
        yield name, min(scores), abs((result.ctr or 0) - (clean.ctr or 0))


def main(argv: Sequence[str] | None = None) -> None:
    """Prints a line for each form."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=4)
    parser.add_argument("--split", default="test")
    args = parser.parse_args(argv)
    model = jcxr.load("default")
    results: dict[str, list[list[float]]] = {name: [] for name in EXACT | ALTERED}
    films = [film for name in SETS for film, _ in read_split(args.data / name, args.split)]
    with tempfile.TemporaryDirectory() as folder:
        for film in films[:: args.every]:
            grey = np.rint(255 * film.pixels).astype(np.uint8)
            for name, *scores in compare(model, grey, Path(folder, "a.img"), EXACT | ALTERED):
                results[name].append(scores)
    print(f"{len(films[:: args.every])} films: least and mean Dice, largest change of the CTR")
    for name, rows in results.items():
        overlap, change = np.transpose(rows)
        print(f"{name:26} {overlap.min():.4f} {overlap.mean():.4f} {change.max():.4f}")


if __name__ == "__main__":
    main()
