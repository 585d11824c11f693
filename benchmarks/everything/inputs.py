"""Writes data sets of any size, from a few phantoms that each film moves and shades anew."""

import functools
import sys
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid

from jcxr.data.phantoms.radiograph import Phantom, make_phantom
from jcxr.imaging import geometry
from jcxr.io.masks import write_greys, write_mask
from jcxr.io.tables import write_table
from jcxr.runtime.parallel import map_films

ORGANS = ("left_lung", "right_lung", "heart")


@functools.cache
def phantom(index: int, size: int) -> Phantom:
    """Returns the same phantom for each `index`, which is made once."""
    return make_phantom((7, index), size=size)


def write_dicom(path: Path, pixels: np.ndarray) -> None:
    """Writes pixels from 0 to 1 as a 12-bit DICOM with a spacing."""
    film = pydicom.Dataset()
    film.set_pixel_data((4095 * pixels).astype(np.uint16), "MONOCHROME2", 12)
    film.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    film.StudyInstanceUID, film.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    film.Modality, film.ImagerPixelSpacing = "DX", [round(400 / len(pixels), 3)] * 2
    path.parent.mkdir(parents=True, exist_ok=True)
    film.save_as(path, enforce_file_format=True)


def write(folder: Path, films: int, side: int, structures: int) -> None:
    """Writes a data set in which every other film is a DICOM.

    `labels/` has the organs as label maps, for `import`. Any more structures are bands of those.
    """

    def write_film(index: int) -> dict[str, object]:
        rng = np.random.default_rng(index)
        source = phantom(index % 20, min(side, 256))
        degrees, right, down = rng.uniform(-1, 1, 3) * (5, 0.04, 0.04)

        def placed(plane: np.ndarray) -> np.ndarray:
            plane = plane.astype(np.float32)
            moved = geometry.rotate_and_shift(plane, degrees=degrees, right=right, down=down)
            return geometry.resize(moved, (side, side))

        pixels = placed(source.image ** rng.uniform(0.7, 1.4))
        pixels = np.clip(pixels + 0.01 * rng.standard_normal(pixels.shape, np.float32), 0, 1)
        if index % 2:
            write_dicom(folder / f"images/{index}.dcm", pixels)
        else:
            write_greys(folder / f"images/{index}.png", pixels)
        masks = {name: placed(source.masks[name]) > 0.5 for name in ORGANS}
        labels = np.max([n * masks[name] for n, name in enumerate(ORGANS, 1)], axis=0)
        write_greys(folder / f"labels/{index}.png", labels / 255)
        bands = np.arange(side)[:, None] * (structures - 3) // side
        for n in range(structures - 3):
            masks[f"zone_{n}"] = (bands == n) & (labels > 0)
        for name, mask in masks.items():
            write_mask(folder / f"masks/{name}/{index}.png", mask)
        return {"id": index, "split": ("test", "val", "train", "train", "train")[index % 5]}

    rows = map_films(write_film, range(films), "Inputs")
    write_table(folder / "cases.csv", ["id", "split"], rows)


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
