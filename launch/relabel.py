"""Copies a data set, and gives its training films hearts and lung masks of one convention.

python launch/relabel.py DATASET PREDICTED COPY

PREDICTED is what `jcxr predict DATASET/images` wrote. Validation and test films stay as they are.
"""

import collections
import shutil
import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import center_of_mass

from jcxr.data.case import load_case
from jcxr.data.folder import load_datasets
from jcxr.imaging.structures import Masks
from jcxr.io.masks import read_mask, write_mask
from jcxr.io.new_folder import new_folder
from jcxr.io.tables import read_table

_MIN_QUALITY = 0.9  # Of a prediction whose heart serves as a label.
_MAX_OVERLAP = 0.15  # The fraction of the heart in a lung mask that follows the heart's outline.


def relabel(
    masks: Masks, predicted_heart: Path | None, tally: collections.Counter[str]
) -> dict[str, np.ndarray | None]:
    """Returns the masks of one film to write, with None for one to remove.

    Args:
        predicted_heart: the mask to use if the film has none of its heart, if any is good enough.
        tally: counts each kind of change.
    """
    changes: dict[str, np.ndarray | None] = {}
    heart = masks.get("heart")
    if heart is None and predicted_heart:
        heart = changes["heart"] = read_mask(str(predicted_heart))
        tally["model-labelled hearts"] += 1
    elif heart is not None and center_of_mass(heart)[1] > center_of_mass(masks["left_lung"])[1]:
        tally["hearts swapped with the left lung"] += 1
        return {"heart": masks["left_lung"], "left_lung": heart}
    if heart is None:
        return changes
    lungs = ("left_lung", "right_lung") if "left_lung" in masks else masks.keys() & {"lungs"}
    for name in lungs:
        if (masks[name] & heart).sum() > _MAX_OVERLAP * heart.sum():
            changes[name] = None
            tally["lung masks dropped for running behind the heart"] += 1
    return changes


def main(dataset: Path, predicted: Path, copy: Path) -> None:
    """Writes the relabelled `copy`, whole or not at all, and prints a count of its changes."""
    rows = {row["id"]: row for row in read_table(predicted / "results.csv").values()}
    tally: collections.Counter[str] = collections.Counter()
    with new_folder(copy) as draft:
        for path in dataset.rglob("*.*"):
            (draft / path.relative_to(dataset)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, draft / path.relative_to(dataset))
        for case in load_datasets([dataset]):
            if case.split != "train":
                continue
            row = rows[case.id]
            is_trusted = row["ctr"] and float(row["quality"]) >= _MIN_QUALITY
            heart = predicted / "masks/heart" / f"{case.id}.png" if is_trusted else None
            _, masks = load_case(case)
            for name, mask in relabel(masks, heart, tally).items():
                path = draft / "masks" / name / f"{case.id}.png"
                if mask is None:
                    path.unlink()
                else:
                    write_mask(path, mask)
    print(dataset.name, dict(tally))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
