"""Data sets of any size, from a few phantoms that are moved and shaded anew for each film."""

import functools
import sys
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid

from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.imaging import geometry
from jcxr.io.masks import write_greys, write_mask
from jcxr.io.tables import write_table
from jcxr.runtime.parallel import map_films

ORGANS = ("left_lung", "right_lung", "heart")


@functools.cache
def phantom(index):
    return make_phantom((7, index), size=256)


def write_dicom(path, pixels):
    film = pydicom.Dataset()
    film.set_pixel_data(np.uint16(4095 * pixels), "MONOCHROME2", 12)
    film.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    film.StudyInstanceUID, film.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    film.Modality, film.ImagerPixelSpacing = "DX", [round(400 / len(pixels), 3)] * 2
    path.parent.mkdir(parents=True, exist_ok=True)
    film.save_as(path, enforce_file_format=True)


def write(folder, films, side, structures):
    """Every other film is a DICOM. `labels/` has the organs as label maps, for `import`."""

    def one(index):
        rng, source = np.random.default_rng(index), phantom(index % 20)
        degrees, right, down = rng.uniform(-1, 1, 3) * (5, 0.04, 0.04)

        def placed(plane):
            moved = geometry.move(plane, degrees=degrees, right=right, down=down)
            return geometry.resize(moved, (side, side))

        pixels = placed(np.float32(source.image ** rng.uniform(0.7, 1.4)))
        pixels = np.clip(pixels + 0.01 * rng.standard_normal(pixels.shape, np.float32), 0, 1)
        if index % 2:
            write_dicom(folder / f"images/{index}.dcm", pixels)
        else:
            write_greys(folder / f"images/{index}.png", pixels)
        masks = {name: placed(np.float32(source.masks[name])) > 0.5 for name in ORGANS}
        labels = np.max([n * masks[name] for n, name in enumerate(ORGANS, 1)], axis=0)
        write_greys(folder / f"labels/{index}.png", labels / 255)
        bands = np.arange(side)[:, None] * (structures - 3) // side
        for n in range(structures - 3):
            masks[f"zone_{n}"] = (bands == n) & (labels > 0)
        for name, mask in masks.items():
            write_mask(folder / f"masks/{name}/{index}.png", mask)
        return {"id": index, "split": ("test", "val", "train", "train", "train")[index % 5]}

    write_table(folder / "cases.csv", ["id", "split"], map_films(one, range(films), "Inputs"))


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
