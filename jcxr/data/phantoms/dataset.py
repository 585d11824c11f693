"""Phantoms as a data set folder."""

from pathlib import Path

import numpy as np
from PIL import Image

from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.io.files import new_folder
from jcxr.io.masks import write_mask
from jcxr.io.tables import write_table
from jcxr.parallel import map_films

_SPLITS = ("train", "test", "val", "train", "train", "test", "train", "train", "train", "train")


def write_phantoms(
    folder: Path, count: int, *, seed: int = 0, size: int = 256, lesions: bool = False
) -> None:
    """Makes `folder`, whole or not at all. `targets/` holds the bone-free twins.

    With `lesions`, every other film has some, and the rest have an empty `lesion` mask.
    """
    with new_folder(folder) as draft:

        def write(index: int) -> dict[str, object]:
            name = f"synthetic_{index:04}"
            phantom = make_phantom((seed, index), size=size, lesions=lesions and index % 2 == 1)
            for kind, pixels in (("images", phantom.image), ("targets", phantom.bone_free)):
                (draft / kind).mkdir(parents=True, exist_ok=True)
                picture = Image.fromarray(np.rint(255 * pixels).astype(np.uint8))
                picture.save(draft / kind / f"{name}.png")
            absent = {"lesion": np.zeros((size, size), bool)} if lesions else {}
            for structure, mask in (absent | phantom.masks).items():
                write_mask(draft / "masks" / structure / f"{name}.png", mask)
            split = _SPLITS[index % len(_SPLITS)]
            return {
                "id": name,
                "split": split,
                "view": "PA",
                "ctr": phantom.ctr,
                "synthetic": "yes",
            }

        rows = list(map_films(write, range(count), "Making phantoms"))
        write_table(draft / "cases.csv", list(rows[0]), rows)
