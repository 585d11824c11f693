"""Writes phantoms as a data set folder."""

import functools
from pathlib import Path

import numpy as np

from jcxr.data.folder import new_dataset
from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.io.masks import write_greys, write_mask
from jcxr.io.tables import write_table
from jcxr.runtime.parallel import map_films

# The splits of each ten phantoms in a row.
_SPLITS = ("train", "test", "val", "train", "train", "test", "train", "train", "train", "train")


def write_phantoms(
    folder: Path, count: int, *, seed: int = 0, size: int = 256, lesions: bool = False
) -> None:
    """Writes a new data set of phantoms, whole or not at all.

    Args:
        folder: the data set to make. Its `targets/` holds each film without its bones.
        count: the number of phantoms. Of each ten, seven are train, one val and two test.
        seed: decides each phantom, together with the phantom's index.
        size: the side of each film, in pixels.
        lesions: whether half of each split has lesions. The rest get an empty `lesion` mask.
    """
    with new_dataset(folder) as draft:
        write = functools.partial(_write_phantom, draft, seed=seed, size=size, lesions=lesions)
        rows = list(map_films(write, range(count), "Making phantoms"))
        write_table(draft / "cases.csv", list(rows[0]), rows)


def _write_phantom(
    folder: Path, index: int, *, seed: int, size: int, lesions: bool
) -> dict[str, object]:
    """Writes one phantom's film, target and masks, and returns its row of `cases.csv`."""
    name = f"synthetic_{index:04}"
    cycle, position = divmod(index, len(_SPLITS))
    # Alternating by cycle as well as by position gives lesions to half of every split.
    has_lesions = lesions and (cycle + position) % 2 == 1
    phantom = make_phantom((seed, index), size=size, lesions=has_lesions)
    write_greys(folder / "images" / f"{name}.png", phantom.image)
    write_greys(folder / "targets" / f"{name}.png", phantom.bone_free)
    empty_masks = {"lesion": np.zeros((size, size), bool)} if lesions else {}
    for structure, mask in (empty_masks | phantom.masks).items():
        write_mask(folder / "masks" / structure / f"{name}.png", mask)
    return {
        "id": name,
        "split": _SPLITS[position],
        "view": "PA",
        "ctr": phantom.ctr,
        "synthetic": "yes",
    }
