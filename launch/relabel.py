"""Copies a data set, and gives its training films hearts and lung masks of one convention.

python launch/relabel.py DATASET PREDICTED COPY

PREDICTED is what `jcxr predict DATASET/images` wrote. Validation and test films stay as they are.
"""

import collections
import shutil
import sys
from pathlib import Path

from scipy.ndimage import center_of_mass

from jcxr.data.case import load_case
from jcxr.data.folder import load_datasets
from jcxr.io.masks import read_mask, write_mask
from jcxr.io.new_folder import new_folder
from jcxr.io.tables import read_table

_SURE = 0.9  # The least quality of a predicted heart that serves as a label.
_MOST_OVERLAP = 0.15  # Of the heart, by a lung mask that follows the heart's outline.


def relabel(masks, predicted_heart, tally):
    """Returns masks to write, with None for one to remove."""
    changes = {}
    if "heart" not in masks and predicted_heart:
        changes["heart"] = read_mask(predicted_heart)
        tally["model-labelled hearts"] += 1
    elif (
        "heart" in masks
        and center_of_mass(masks["heart"])[1] > center_of_mass(masks["left_lung"])[1]
    ):
        tally["hearts swapped with the left lung"] += 1
        return {"heart": masks["left_lung"], "left_lung": masks["heart"]}
    heart = (masks | changes).get("heart")
    for name in ("left_lung", "right_lung") if "left_lung" in masks else masks.keys() & {"lungs"}:
        if heart is not None and (masks[name] & heart).sum() > _MOST_OVERLAP * heart.sum():
            changes[name] = None
            tally["lung masks dropped for running behind the heart"] += 1
    return changes


def main(dataset, predicted, copy):
    rows = {row["id"]: row for row in read_table(predicted / "results.csv").values()}
    tally = collections.Counter()
    with new_folder(copy) as draft:
        for path in dataset.rglob("*.*"):
            (draft / path.relative_to(dataset)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, draft / path.relative_to(dataset))
        for case in load_datasets([dataset]):
            if case.split != "train":
                continue
            sure = rows[case.id]["ctr"] and float(rows[case.id]["quality"]) >= _SURE
            heart = sure and str(predicted / "masks/heart" / f"{case.id}.png")
            for name, mask in relabel(load_case(case)[1], heart, tally).items():
                path = draft / "masks" / name / f"{case.id}.png"
                path.unlink() if mask is None else write_mask(path, mask)
    print(dataset.name, dict(tally))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
