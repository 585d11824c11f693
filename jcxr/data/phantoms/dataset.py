"""Phantoms as a data set folder."""

from pathlib import Path

import numpy as np

from jcxr.data.folder import new_dataset
from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.io.masks import write_greys, write_mask
from jcxr.io.tables import write_table
from jcxr.runtime.parallel import map_films

_SPLITS = ("train", "test", "val", "train", "train", "test", "train", "train", "train", "train")


def write_phantoms(
    folder: Path, count: int, *, seed: int = 0, size: int = 256, lesions: bool = False
) -> None:
    """Makes `folder`, whole or not at all. `targets/` holds the bone-free twins.

    With `lesions`, half of each split has some, and the rest have an empty `lesion` mask.
    """
    with new_dataset(folder) as draft:

        def write(index: int) -> dict[str, object]:
            name = f"synthetic_{index:04}"
            sick = lesions and sum(divmod(index, len(_SPLITS))) % 2 == 1
            phantom = make_phantom((seed, index), size=size, lesions=sick)
            for kind, pixels in (("images", phantom.image), ("targets", phantom.bone_free)):
                write_greys(draft / kind / f"{name}.png", pixels)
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
